"""The data as the model reads it, with or without zero inflation.

With zero inflation a gene gives two features: its value, which is missing where it is zero, and whether it was seen.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.models.mfa.damping import Damping
from credtime.prepare.standardised import Scaling, Slab, Standardised, standardise
from credtime.runtime.blocks import Block, Blocks, csr, nonzeros


@dataclass(frozen=True)
class Features:
    """Standardised features, less the shifts of any batches. Any detections come after the values."""

    values: Standardised
    plain_squares: Array  # Σy² of each feature, before damping
    positive: Scaling | None = None  # of the values that are not zero, with zero inflation
    detections: bool = True  # false where only the values inform the fit, as published
    damping: Damping | None = None
    damped_away: Array | float = 0.0  # of the squares

    @property
    def masked(self) -> bool:
        return self.positive is not None

    @property
    def n_fitted(self) -> int:
        n_features = self.values.shape[1]
        return n_features // 2 if self.masked and not self.detections else n_features

    @property
    def squares(self) -> Array:
        """Σy² of each fitted feature."""
        return (self.plain_squares - self.damped_away)[: self.n_fitted]

    def damped(self, damping: Damping | None) -> "Features":
        """These features with the nuisance directions shrunk, or with none."""
        if damping is None or not damping.read.size:
            return replace(self, damping=None, damped_away=0.0)
        return replace(self, damping=damping, damped_away=-self.values.sum(damping.change_in_squares))

    def in_memory(self, rows: Array) -> "Features":
        """These cells, in this order and not yet damped, as one dense block for many quick passes."""
        n_cells = self.values.shape[0]
        block = self.values.rows(np.isin(np.arange(n_cells), rows)).stack(Slab.dense)[rows.argsort().argsort()]
        values = replace(self.values, values=_whole(block), nuisance=self.values.nuisance[rows])
        squares = np.einsum("ij,ij->j", block, block, dtype=float)
        squares = np.where(squares > 0, squares, self.plain_squares * len(rows) / n_cells)
        return replace(self, values=values, plain_squares=squares)

    def of_cells(self, cells: Array) -> "Features":
        """Some of the cells in memory, to be summed over."""
        values = replace(self.values, values=_whole(self._block[cells]), nuisance=self.values.nuisance[cells])
        return replace(self, values=values)

    @cached_property
    def _block(self) -> Array:
        return self.values.stack(Slab.dense)

    def dense(self) -> tuple[Array, Array]:
        """The fitted features of cells in memory, damped, and which were seen."""
        values, scaling = self._block, self.values.scaling
        seen = np.ones((1, values.shape[1]), bool)
        if self.masked:
            own = slice(values.shape[1] // 2, None)
            detected = values[:, own] * scaling.sd[own] + self.values.nuisance @ scaling.shift[:, own] > 0.5
            seen = np.hstack([detected, np.ones_like(detected)])
        values = values if self.damping is None else self.damping.applied(values)
        return values[:, : self.n_fitted], seen[:, : self.n_fitted]


def learn_features(
    logged: Blocks,
    design: Array,
    find_shift: Callable[[Standardised], Array],
    *,
    zero_inflated: bool,
    detections: bool = True,
) -> Features:
    """``find_shift`` gives the effect of the ``design`` on standardised features, as columns × features."""
    n_cells, n_genes = logged.shape
    logged, positive = logged.cached(), None
    if zero_inflated:
        positive, counts = _learn_positive(logged, design[:, :0], np.zeros((0, n_genes)))
        logged_genes, logged = logged, _both(logged, positive, design[:, :0])
        # The values are standardised already, and must stay 0 where they are missing.
        share = counts / n_cells
        mean, sd = np.r_[np.zeros(n_genes), share], np.r_[np.ones(n_genes), np.sqrt(share * (1 - share))]
        data = standardise(logged, None, Scaling(mean[None], sd, np.zeros(0)))
        squares = np.r_[counts, np.full(n_genes, n_cells)]
    else:
        data, squares = standardise(logged), np.full(n_genes, float(n_cells))
    if not design.size:
        return Features(data, squares, positive, detections)

    shift, centred = find_shift(data), design - design.mean(axis=0)
    if positive is not None:  # a value is shifted only where it was seen
        by_value = shift[:, :n_genes] * positive.sd / np.maximum(share, 1 / n_cells)
        positive = _learn_positive(logged_genes, design, by_value)[0]
        logged = _both(logged_genes, positive, design)
        shift[:, :n_genes] = 0
    squares = squares - np.sum(shift * (2 * data.transposed_times(centred).T - centred.T @ centred @ shift), axis=0)
    scaling = Scaling(np.vstack([data.scaling.mean, shift * data.scaling.sd]), data.scaling.sd, design.mean(axis=0))
    return Features(standardise(logged, design, scaling), np.maximum(squares, 0), positive, detections)


def with_detections(positive: Scaling, block: Block, design: Array) -> Block:
    """Each value that is not zero, standardised among those, and then a one for each."""
    indptr, indices, data = _shifted(positive.shift[1:], block, design)
    values = ((data - positive.mean[indices]) * positive.inverse_sd[indices]).astype(np.float32)
    parts = [csr(indptr, indices, x, block.shape[1]) for x in (values, np.ones_like(values))]
    both = sparse.hstack(parts, format="csr")
    return csr(both.indptr, both.indices, both.data, both.shape[1])


def times(slab: Slab, by_value: Array, by_presence: Array, masked: bool) -> tuple[Array, Array]:
    """Y @ ``by_value``, and ``by_presence`` summed over the features that each cell has."""
    if not masked:
        return slab.times(by_value), by_presence.sum(axis=0, keepdims=True)
    # The mask is the detections before they were standardised, so one product serves for both.
    n_genes, n_columns = len(slab.scaling.sd) // 2, by_value.shape[1]
    of_values = by_presence[:n_genes]
    weights = np.zeros((2 * n_genes, n_columns + by_presence.shape[1]))
    weights[: len(by_value), :n_columns] = by_value
    weights[n_genes:, n_columns:] = slab.scaling.sd[n_genes:, None] * of_values
    product = slab.times(weights)
    expected = slab.nuisance @ (slab.scaling.shift[:, n_genes:] @ of_values) + by_presence[n_genes:].sum(axis=0)
    return product[:, :n_columns], product[:, n_columns:] + expected


def transposed_times(slab: Slab, design: Array, moments: Array, masked: bool) -> tuple[Array, Array]:
    """Yᵀ @ ``design``, and ``moments`` summed over the cells that have each feature."""
    total = moments.sum(axis=0, keepdims=True)
    if not masked:
        return slab.transposed_times(design), total
    n_genes, n_columns = len(slab.scaling.sd) // 2, design.shape[1]
    product = slab.transposed_times(np.hstack([design, moments]))
    seen = slab.scaling.sd[n_genes:, None] * product[n_genes:, n_columns:]
    seen += slab.scaling.shift[:, n_genes:].T @ (slab.nuisance.T @ moments)
    return product[:, :n_columns], np.vstack([seen, np.repeat(total, n_genes, axis=0)])


def _learn_positive(logged: Blocks, design: Array, shift: Array) -> tuple[Scaling, Array]:
    """The scaling of the values that are not zero, and how many each gene has."""
    counts, sums, squares = logged.sum(partial(_positive_moments, shift), design)
    mean = sums / np.maximum(counts, 1)
    left = squares - mean * sums
    sd = np.sqrt(np.where(left > 1e-5 * squares, left, 0) / np.maximum(counts, 1))
    return Scaling(np.vstack([mean, shift]), sd, np.zeros(len(shift))), counts


def _both(logged: Blocks, positive: Scaling, design: Array) -> Blocks:
    both = logged.then(partial(with_detections, positive), design)
    return replace(both, n_genes=2 * logged.n_genes, n_values=2 * logged.n_values)


def _shifted(shift: Array, block: Block, design: Array) -> tuple[Array, Array, Array]:
    """The block's `nonzeros`, less ``design @ shift``."""
    indptr, indices, data = nonzeros(block)
    for column, by_gene in zip(design.T, shift, strict=True):
        data = data - np.repeat(column, np.diff(indptr)) * by_gene[indices]
    return indptr, indices, data


def _whole(block: Block) -> Blocks:
    return Blocks([partial(np.asarray, block)], np.array([0, len(block)]), block.shape[1], block.size)


def _positive_moments(shift: Array, block: Block, design: Array) -> Array:
    _, indices, data = _shifted(shift, block, design)
    return np.array([np.bincount(indices, data.astype(float) ** power, block.shape[1]) for power in range(3)])
