"""Many genes regressed on one design at once, a slab of cells at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.blocks import Block, Blocks, dense
from credtime.genes.families import Family, column_sums
from credtime.genes.study import Study

_VALUES_AT_ONCE = 2**17  # a slab and its temporaries stay in the processor's cache
_MATRIX_ENTRIES = 2**22
_DENSE_VALUES = 2**26
_WARM_CELLS = 8_000
_MOST_STEPS = 15
_LONGEST_STEP = 2.0  # in the root mean square of the predictor


class Fitted(NamedTuple):
    coefficients: Array  # genes × columns
    spread: Array
    information: Array  # genes × columns × columns, without the penalty
    dispersion: Array  # the squared scores over their weights

    def widened(self, columns: int) -> "Fitted":
        """As the start of a fit that has more columns after these."""
        extra = columns - self.coefficients.shape[1]
        return self._replace(coefficients=np.pad(self.coefficients, ((0, 0), (0, extra))))


@dataclass(frozen=True)
class Regression:
    """Some genes of one fold, in the cells that this fold tests."""

    values: Blocks
    family: Family
    offset: Array  # cells
    floor: Array  # genes: subtracted from the values
    genes: Array  # positions in the study
    cells: Array  # a mask over the study's cells
    fold: int

    @classmethod
    def each(cls, study: Study, family: Family, tested: Array, columns: int) -> Iterator["Regression"]:
        """Cover the tested genes, so few at a time that their matrices for this many columns stay small."""
        values = study.values if family.log_link else study.logged
        for fold, genes in study.folds():
            genes, cells = genes[tested[genes]], np.isfinite(study.time[:, fold])
            offset = (np.log(study.size[cells] / np.median(study.size)) * family.log_link).astype(np.float32)
            most = int(np.clip(_MATRIX_ENTRIES // columns**2, 16, 2048))
            for part in np.array_split(genes, -(-len(genes) // most)) if len(genes) else ():
                floor = study.floor[part].astype(np.float32)
                chosen = values.columns(part).rows(cells)
                if np.prod(chosen.shape) <= _DENSE_VALUES:  # every pass needs them dense
                    chosen = chosen.then(dense)
                yield cls(chosen.cached(), family, offset, floor, part, cells, fold)

    def sum(
        self, work: Callable[..., tuple[Array, ...]], *per_cell: Array, genes: Array | None = None
    ) -> tuple[Array, ...]:
        """Add up ``work(values, offset, *per_cell)`` over dense float32 slabs of all the genes, or of some."""
        genes = np.arange(len(self.genes)) if genes is None else genes
        return self.values.columns(genes).sum(partial(_over_slabs, work, self.floor[genes]), self.offset, *per_cell)

    def fit(
        self, design: Array, start: Fitted | None = None, penalty: Array | None = None, close: float = 1.0
    ) -> Fitted:
        """Newton's method, until about ``close`` is left to gain. The first column is the intercept.

        ``penalty`` is a prior precision for the coefficients. By default a weak one keeps them finite.
        """
        n_cells, n_columns = design.shape
        if penalty is None:
            penalty = self.weak_penalty(n_columns)
        if start is None:
            start = self._start()
        if n_cells > 3 * _WARM_CELLS and not self.family.exact:  # most steps can be taken on a part of the cells
            part = np.arange(n_cells) % (n_cells // _WARM_CELLS) == 0
            few = replace(self, values=self.values.rows(part).cached(), offset=self.offset[part])
            start = few.fit(design[part], start, penalty + self.weak_penalty(n_columns), close)
        coefficients, spread = start.widened(n_columns).coefficients, start.spread.copy()
        information, dispersion = np.zeros((len(spread), n_columns, n_columns)), np.ones(len(spread))
        gram, design, active = design.T @ design / n_cells, design.astype(np.float32), np.arange(len(spread))
        for _ in range(2 if self.family.exact else _MOST_STEPS):  # a second pass finds the residuals
            work = partial(_newton_sums, self.family, *single(coefficients[active], spread[active]))
            gradient, packed, squares, sums = self.sum(work, design, genes=active)
            information[active] = hessian = unpack(packed, n_columns)
            dispersion[active] = squares / np.maximum(hessian[:, 0, 0], 1e-30) * n_cells / max(n_cells - n_columns, 1)
            gradient -= coefficients[active] @ penalty
            step = self.family.step(gradient, steadied(hessian) + penalty, sums, spread[active])
            length = np.sqrt(np.abs(((step.coefficients @ gram) * step.coefficients).sum(axis=1)))
            scale = np.minimum(_LONGEST_STEP / np.maximum(length, 1e-9), 1) if self.family.log_link else np.ones(1)
            coefficients[active] += scale[:, None] * step.coefficients
            spread[active] = step.spread
            # What a Newton step leaves is of the order of its squared length, which many cells make small.
            left = step.gain * np.minimum((step.gain + 4 * n_columns) / np.maximum(hessian[:, 0, 0], 1e-9), 1)
            active = active if self.family.exact else active[left > close]
            if not len(active):
                break
        return Fitted(coefficients, spread, information, dispersion)

    def weak_penalty(self, n_columns: int) -> Array:
        return np.diag(np.r_[0, np.ones(n_columns - 1)]) * (1e-6 if self.family.exact else 0.25)

    def _start(self) -> Fitted:
        first, second, seen = (total / len(self.offset) for total in self.sum(_moments))
        intercept, spread = self.family.start(first, np.maximum(second - first**2, 0), seen)
        return Fitted(intercept[:, None], spread, np.zeros(0), np.zeros(0))


def single(coefficients: Array, spread: Array) -> tuple[Array, Array]:
    """Columns × genes, and the spread, in the precision of the slabs."""
    return np.ascontiguousarray(coefficients.T, np.float32), spread.astype(np.float32)


def predict(design: Array, coefficients: Array, offset: Array) -> Array:
    predictor = design[:, : len(coefficients)] @ coefficients if len(coefficients) > 1 else design[:, :1] * coefficients
    predictor += offset[:, None]
    return predictor


def pairs(design: Array) -> Array:
    """Each product of two columns, once, as products × cells."""
    columns, size = np.ascontiguousarray(design.T), design.shape[1]
    products, end = np.empty((size * (size + 1) // 2, len(design)), design.dtype), 0
    for i in range(size):
        start, end = end, end + size - i
        np.multiply(columns[i], columns[i:], out=products[start:end])
    return products


def unpack(packed: Array, size: int) -> Array:
    """Genes × size × size, from sums of `pairs` as products × genes."""
    place = np.zeros((size, size), np.intp)
    place[np.triu_indices(size)] = np.arange(len(packed))
    return packed.T[:, np.maximum(place, place.T)]


def steadied(matrices: Array) -> Array:
    """With a diagonal raised past the rounding of single precision, so that each can be inverted."""
    size = matrices.shape[-1]
    return matrices + np.eye(size) * (2e-6 * np.einsum("gii->g", matrices) / size + 1e-12)[:, None, None]


def _over_slabs(
    work: Callable[..., tuple[Array, ...]], floor: Array, block: Block, *per_cell: Array
) -> tuple[Array, ...]:
    step, totals = int(np.clip(_VALUES_AT_ONCE // block.shape[1], 128, 4096)), None
    for start in range(0, max(block.shape[0], 1), 4 * step):
        values = dense(block[start : start + 4 * step] if block.shape[0] > 4 * step else block)
        values = values - floor if floor.any() else values
        for at in range(0, max(len(values), 1), step):
            sums = work(values[at : at + step], *(x[start + at : start + at + step] for x in per_cell))
            if totals is None:
                totals = tuple(np.zeros(x.shape) for x in sums)
            for total, x in zip(totals, sums, strict=True):
                total += x
    assert totals is not None
    return totals


def _moments(values: Array, offset: Array) -> tuple[Array, Array, Array]:
    scaled = values * np.exp(-offset)[:, None]
    return column_sums(scaled), column_sums(scaled, scaled), np.count_nonzero(values, axis=0)


def _newton_sums(
    family: Family, coefficients: Array, spread: Array, values: Array, offset: Array, design: Array
) -> tuple[Array, ...]:
    terms = family.terms(values, predict(design, coefficients, offset), spread)
    squares = column_sums(terms.score, terms.score)
    return terms.score.T @ design, pairs(design) @ terms.weight, squares, family.spread_sums(values, terms, design)
