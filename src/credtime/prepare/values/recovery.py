"""Turn normalised, logged or corrected values back into whole counts.

Within a cell, normalised counts are multiples of one number, the cell's `unit`, which stands for one count.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.prepare.sampling import name_hash
from credtime.prepare.values.survey import MANY, Survey, joined, survey_block, tidy
from credtime.runtime.blocks import Block, Blocks, csr, dense, nonzeros
from credtime.runtime.kernel import kernel

ENOUGH_GENES = 20  # the levels of fewer may line up by chance
SMALL_COUNT = 12  # a cell's smallest value is no more, and a lattice is judged up to here

_LARGEST_COUNT = 1e9
_THETA = 100  # scanpy's, for Pearson residuals
_LARGEST_FLOAT = np.finfo(np.float32).max
_ON_THE_LATTICE = 40  # larger counts are blurred by the precision of a file


def _from_base(base: float, values: Array) -> Array:
    return np.expm1(values * np.float32(np.log(base)))


def _from_two_logs(values: Array) -> Array:
    return np.expm1(np.expm1(values))


def _expected_of_zeros(residuals: Array) -> Array:
    """The expected counts at which a zero has these residuals. A count above zero gives less, or 0."""
    squares = np.square(np.minimum(residuals, 0), dtype=float)
    return squares / np.maximum(1 - squares / _THETA, 1e-3)


def expected_counts(residuals: Array) -> Array:
    """For each gene, relative to the sparsest one, whose zeros tell the cells' depths."""
    expected = _expected_of_zeros(residuals)
    depth = expected[:, np.count_nonzero(expected, axis=0).argmax()]
    return (expected[depth > 0] / depth[depth > 0, None]).max(axis=0, initial=1e-12)


def _from_residuals(residuals: Array, expected: Array) -> Array:
    """Most of a cell's rarest genes are zeros, which agree on its depth."""
    rarest = np.argsort(expected)[:ENOUGH_GENES]
    depth = np.quantile(_expected_of_zeros(residuals[:, rarest]) / expected[rarest], 0.75, axis=1, method="higher")
    mean = np.outer(depth, expected).astype(np.float32)
    counts = mean + residuals * np.sqrt(mean + mean**2 / _THETA)
    return np.where(counts > 0.01, counts, 0)


LINEAR = "linear values"
INVERSES: dict[str, Callable[[Array], Array]] = {
    LINEAR: np.asarray,
    "natural logs": np.expm1,
    "logs to base 2": partial(_from_base, 2),
    "logs to base 10": partial(_from_base, 10),
    "square roots": np.square,
    "logs taken twice": _from_two_logs,
}


@dataclass(frozen=True)
class Recovery:
    """The steps from stored values to counts."""

    transform: str = LINEAR  # a key of INVERSES
    unit: Literal["one", "exact", "typical"] = "one"  # of a cell; only exact multiples are rounded to the nearest
    floored: bool = False  # a cell's lowest value stands for zero, as after log(x + 0.1) or centring
    scaling: Array | None = None  # each gene's mean and sd, as 2 × genes, if the values are z-scores
    expected: Array | None = None  # each gene's expected count in some cell, if the values are Pearson residuals

    def linear(self, block: Block, is_counted: Array | None = None) -> tuple[Array, Array, Array]:
        """The non-zeros with the transform undone. Cells that hold counts already are left as they are."""
        if self.scaling is not None:
            mean, sd = self.scaling
            block = dense(block) * sd + mean
            block[block < 0.01 * mean] = 0  # what rounding leaves of a zero
        elif self.expected is not None:
            block = _from_residuals(dense(block), self.expected)
        elif self.floored:
            block = dense(block)
            block = block - block.min(axis=1, keepdims=True)
        indptr, indices, data = nonzeros(block)
        with np.errstate(over="ignore"):
            values = INVERSES[self.transform](np.maximum(data, np.float32(0)))
        if is_counted is not None and is_counted.any():
            values = np.where(np.repeat(is_counted, np.diff(indptr)), data, values)
        return indptr, indices, values

    def units(self, indptr: Array, values: Array) -> Array:
        if self.unit == "one":
            return np.ones(len(indptr) - 1)
        units = np.zeros(len(indptr) - 1)
        if self.unit == "exact":
            _set_common_divisors(*((indptr, values) if self.scaling is None else _repeated(indptr, values)), units)
        if not units.all():
            units[units == 0] = _commonest(indptr, values, units == 0)
        return units


def recover(
    values: Blocks, seen: Survey, recovery: Recovery, cells: pd.Index, genes: pd.Index
) -> tuple[Blocks, Blocks | None, Survey]:
    """The whole counts, the same before rounding if they had fractions, and their survey, from one pass.

    A fraction of a count is rounded up with that probability, which keeps every mean. The lot is drawn from the names
    of the cell and the gene, so that it is the same in every pass and in any company.
    """
    by_chance = recovery.unit != "exact"
    cell_keys = name_hash(cells, 0) if by_chance else np.zeros(len(cells), np.uint64)
    gene_keys = name_hash(genes, 1) if by_chance else np.zeros(0, np.uint64)
    units: list[Array] = []

    def keep_units(found: tuple[Survey, Array]) -> Survey:
        units.append(found[1])
        return found[0]

    counted = joined(map(keep_units, values.map(partial(_first_pass, recovery, gene_keys), seen.is_counted, cell_keys)))
    unit = np.concatenate(units)
    whole = values.then(partial(_counts, recovery, gene_keys), seen.is_counted, cell_keys, unit)
    return whole, values.then(partial(_fractions, recovery), seen.is_counted, unit) if by_chance else None, counted


def _first_pass(
    recovery: Recovery, gene_keys: Array, block: Block, is_counted: Array, cell_keys: Array
) -> tuple[Survey, Array]:
    indptr, indices, values = recovery.linear(block, is_counted)
    unit = recovery.units(indptr, values)
    starts, genes, counts = _rounded(indptr, indices, values, unit, cell_keys, gene_keys)
    seen = survey_block(csr(starts, genes, counts, block.shape[1]))
    if len(gene_keys):  # depth need not share the luck of the rounding
        totals = csr(indptr, indices, np.minimum(values, _LARGEST_COUNT), block.shape[1]) @ np.ones(block.shape[1])
        seen = replace(seen, totals=totals / unit)
    return seen, unit


def _fractions(recovery: Recovery, block: Block, is_counted: Array, unit: Array) -> Block:
    indptr, indices, values = recovery.linear(block, is_counted)
    counts = np.minimum(values / np.repeat(unit.astype(np.float32), np.diff(indptr)), _LARGEST_COUNT)
    found = csr(indptr, indices, counts, block.shape[1])
    return found if counts.all() else tidy(found)


def _counts(
    recovery: Recovery, gene_keys: Array, block: Block, is_counted: Array, cell_keys: Array, unit: Array
) -> Block:
    starts, genes, counts = _rounded(*recovery.linear(block, is_counted), unit, cell_keys, gene_keys)
    return csr(starts, genes, counts, block.shape[1])


@kernel()
def _set_common_divisors(indptr: Array, values: Array, units: Array) -> None:
    for cell in range(len(units)):
        units[cell] = _common_divisor(values[indptr[cell] : indptr[cell + 1]])


@kernel()
def _common_divisor(row: Array) -> float:
    """The largest whole part of the smallest value of which all small values are multiples, or 0."""
    smallest = np.inf
    for value in row:
        smallest = min(smallest, value if value > 0 else np.inf)
    n_smallest = n_small = n_seen = 0
    for value in row:
        n_seen += value > 0
        n_smallest += 0 < value < 1.001 * smallest
        n_small += 0 < value < _ON_THE_LATTICE * smallest
    if n_smallest >= max(MANY, 0.05 * n_seen):  # they would not all be seen twice where none is seen once
        return smallest
    if n_small <= 0.002 * n_seen:  # the cell is empty, or its smallest value is a stray
        return 0.0
    for parts in range(1, SMALL_COUNT + 1):
        per_unit, misses = parts / smallest, 0
        for value in row:
            count = value * per_unit
            misses += (count < _ON_THE_LATTICE) & (abs(count - np.rint(count)) > 0.02 + 0.004 * count)
        if not misses:
            return smallest / parts
    return 0.0


def _keys(cells: Array, values: Array) -> Array:
    """Numbers that sort by cell and then by value: the bits of positive floats are in the order of the floats."""
    return cells.astype(np.int64) << 32 | values.astype(np.float32).view(np.int32)


def _in_order(indptr: Array, values: Array, wanted: Array) -> tuple[Array, Array, Array]:
    """``indptr``, values and keys of the wanted cells' positive values, sorted within each cell."""
    cells = np.repeat(np.arange(len(wanted), dtype=np.int32), np.diff(indptr))
    kept = (values > 0) & (values < np.inf) & np.repeat(wanted, np.diff(indptr))
    keys = np.sort(_keys(cells[kept], values[kept]))
    return np.searchsorted(keys, np.arange(len(indptr)) << 32), keys.astype(np.int32).view(np.float32), keys


def _repeated(indptr: Array, values: Array) -> tuple[Array, Array]:
    """With zeros for the values that no other gene shares. One that was clipped after scaling is alone."""
    starts, ordered, keys = _in_order(indptr, values, np.ones(len(indptr) - 1, bool))
    shared = (np.diff(keys >> 32, prepend=-1) == 0) & (ordered < 1.0001 * np.roll(ordered, 1))
    return starts.astype(np.int32), ordered * shared


def _commonest(indptr: Array, values: Array, wanted: Array) -> Array:
    """The middle of each wanted cell's heap of low values. In a droplet, most genes that are seen are seen once."""
    starts, ordered, keys = _in_order(indptr, values, wanted)
    cells = np.flatnonzero(np.diff(starts))
    units = np.ones(len(wanted))
    guess = ordered[starts[cells] + (0.3 * np.diff(starts)[cells]).astype(int)].astype(float)
    low, high = (
        np.searchsorted(keys, _keys(cells, np.minimum(factor * guess, _LARGEST_FLOAT))) for factor in (0.5, 1.5)
    )
    units[cells] = ordered[(low + high) // 2]
    return units[wanted]


@kernel()
def _rounded(
    indptr: Array, indices: Array, values: Array, unit: Array, cell_keys: Array, gene_keys: Array
) -> tuple[Array, Array, Array]:
    """By lot, or with no ``gene_keys`` to the nearest count above zero."""
    new_indptr = np.zeros_like(indptr)
    new_indices, counts = np.empty(len(values) + 1, np.int32), np.empty(len(values) + 1, np.float32)
    n = 0
    for cell in range(len(unit)):
        per_unit = 1 / unit[cell]
        for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])):
            count = min(values[i] * per_unit, _LARGEST_COUNT)
            if len(gene_keys):
                mixed = (cell_keys[cell] ^ gene_keys[np.uint32(indices[i])]) * np.uint64(0x9E3779B97F4A7C15)
                count = np.floor(count + ((mixed >> np.uint64(52)) + 0.5) / 4096)
            elif count > 0:
                count = max(np.rint(count), 1)
            new_indices[n], counts[n] = indices[i], count
            n += count > 0
        new_indptr[cell + 1] = n
    return new_indptr, new_indices[:n], counts[:n]
