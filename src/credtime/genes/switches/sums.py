"""One pass over the non-zeros, which leaves all that a least-squares fit along time needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numba
import numpy as np

from credtime.arrays import Array
from credtime.blocks import Block, Blocks, nonzeros
from credtime.genes.algebra import whitening
from credtime.genes.dense_sums import dense_sums
from credtime.genes.switches.axis import Axis
from credtime.genes.times import Times
from credtime.machine import in_parallel


class KnotLayout(NamedTuple):
    """How the genes are summed."""

    times: Times
    lineage_of_gene: Array
    nuisance: Array  # cells × columns, without an intercept
    ridge: Array  # columns: the prior of each one's effect, as a number of cells in which it had none
    exact_up_to: int  # with no more distinct times than this, they are the knots


@dataclass(frozen=True)
class KnotSums:
    """The genes of one fold and lineage. H is the cells' weights on the knots, and Z the whitened nuisance."""

    fold: int
    genes: Array
    knots: Array  # from 0 to 1 along the lineage
    start: float  # a knot's time is start + length × knot
    length: float
    occupancy: Array  # Hᵀ1
    gram: Array  # HᵀH, which is tridiagonal
    overlap: Array  # HᵀZ
    first: Array  # genes × knots: Hᵀy
    second: Array  # genes × knots: Hᵀy²
    products: Array  # genes × columns: Zᵀy

    @property
    def n_cells(self) -> int:
        return round(self.occupancy.sum())

    @property
    def residual_df(self) -> int:
        return max(self.n_cells - self.overlap.shape[1], 1)

    @property
    def adjusted(self) -> Array:
        """Hᵀr, for the residuals r of the values on the nuisance."""
        result = self.products @ -self.overlap.T
        return np.add(result, self.first, out=result)

    @cached_property
    def residual_squares(self) -> Array:
        return np.maximum(self.second.sum(axis=1) - (self.products**2).sum(axis=1), 1e-30)

    def part(self, genes: slice) -> "KnotSums":
        by_gene = "genes", "first", "second", "products"
        return replace(self, **{name: getattr(self, name)[genes] for name in by_gene})

    def chunks(self) -> list["KnotSums"]:
        """So few genes each that all that is computed for them stays in the processor's cache."""
        step = int(np.clip(2**17 // len(self.occupancy), 64, 512))
        return [self.part(slice(start, start + step)) for start in range(0, len(self.genes), step)]


def sum_along_time(values: Blocks, layout: KnotLayout) -> list[KnotSums]:
    """Sum each gene over the cells of its lineage, along the time of its fold. A gene on lineage −1 is skipped."""
    times, n_genes = layout.times, values.n_genes
    n_knots, exact_up_to = 128 if n_genes <= 4096 else 64, min(layout.exact_up_to, 2**23 // n_genes)
    axes = [Axis.of(time, n_knots, exact_up_to) for time in np.where(times.group >= 0, times.time, np.nan).T]
    counted = np.vstack([times.on_lineage.T, np.zeros(len(times.on_lineage), bool)])[layout.lineage_of_gene]
    first, second, products = knot_sums(values, axes, times.fold_of_gene, times.group, counted, layout.nuisance)
    products = np.column_stack([first.sum(axis=1), products])

    def of_fold(fold: int) -> list[KnotSums]:
        result, in_fold, all_hats = [], np.flatnonzero(times.fold_of_gene == fold), axes[fold].hats()
        for lineage in np.setdiff1d(layout.lineage_of_gene[in_fold], [-1]):
            genes, cells = in_fold[layout.lineage_of_gene[in_fold] == lineage], times.cells_on(lineage, fold)
            hats = all_hats if cells.all() else all_hats[cells]
            reached = np.flatnonzero(hats.sum(axis=0) > 0)
            span = slice(reached[0], reached[-1] + 1)
            hats, knots = hats[:, span], axes[fold].knots[span]
            start, length = (0.0, 1.0) if times.periodic else (knots[0], np.ptp(knots) or 1.0)
            nuisance = np.column_stack([np.ones(hats.shape[0]), layout.nuisance[cells]])
            whitener = whitening(nuisance.T @ nuisance + np.diag(np.r_[0, layout.ridge]))
            gram, overlap = (hats.T @ hats).toarray(), hats.T @ nuisance @ whitener
            sums = first[genes, span], second[genes, span], products[genes] @ whitener
            result.append(
                KnotSums(fold, genes, (knots - start) / length, start, length, gram.sum(0), gram, overlap, *sums)
            )
        return result

    return [part for parts in in_parallel(of_fold, [fold for fold, _ in times.folds()]) for part in parts]


def knot_sums(
    values: Blocks, axes: Sequence[Axis], fold_of_gene: Array, group: Array, counted: Array, columns: Array
) -> tuple[Array, Array, Array]:
    """Genes × knots of Σy and of Σy², and products with ``columns``, over the groups ``counted`` for each gene."""
    left, fraction = (np.column_stack([getattr(axis, name) for axis in axes]) for name in ("left", "fraction"))
    on_knots = not (fraction % 1).any()
    if on_knots:
        left = left + (fraction * (left >= 0)).astype(np.int32)
    n_knots = max(len(axis.knots) for axis in axes)
    work = partial(_block_sums, fold_of_gene.astype(np.uint32), np.ascontiguousarray(counted.T), n_knots, on_knots)
    moments, products = values.sum(work, left, fraction, group, columns)
    if on_knots:
        return moments[..., 0].T, moments[..., 1].T, products
    moments[..., :2] -= moments[..., 2:]
    for knot in range(1, n_knots):  # each interval's later share goes to the next knot
        moments[knot, :, :2] += moments[knot - 1, :, 2:]
    return moments[..., 0].T, moments[..., 1].T, products


def _block_sums(
    fold_of_gene: Array,
    counted: Array,
    n_knots: int,
    on_knots: bool,
    block: Block,
    left: Array,
    fraction: Array,
    group: Array,
    columns: Array,
) -> tuple[Array, Array]:
    """Knots × genes × (Σy, Σy²), and unless the cells are ``on_knots`` the next knot's share of both; and products."""
    n_moments, is_fitted = 2 if on_knots else 4, counted.any(axis=0)
    if isinstance(block, np.ndarray) and left.shape[1] == 1 and counted[:, is_fitted].all():
        terms = [(weight, power) for weight in (np.ones(len(block)), fraction[:, 0]) for power in (1, 2)]
        moments, products = dense_sums(block, left[:, 0], n_knots, terms[:n_moments], columns)
        moments[:, ~is_fitted], products[~is_fitted] = 0, 0
        return moments, products
    # Few knots are laid out as they will be read. Many are laid out so that a cell writes to memory in order.
    moments = np.zeros((n_knots, block.shape[1], n_moments), order="F" if on_knots else "C")
    products = np.zeros((block.shape[1], columns.shape[1]))
    order = np.argsort(left.sum(axis=1), kind="stable")  # cells of one time write to the same, cached, memory
    left, fraction, group, columns = map(np.ascontiguousarray, (left, fraction, group, columns))
    _add_sums(*nonzeros(block), fold_of_gene, counted, left, fraction, group, columns, order, moments, products)
    return moments, products


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_sums(
    indptr: Array,
    indices: Array,
    data: Array,
    fold_of_gene: Array,
    counted: Array,
    left: Array,
    fraction: Array,
    group: Array,
    columns: Array,
    order: Array,
    moments: Array,
    products: Array,
) -> None:
    for cell in order.view(np.uint64):  # unsigned: no wraparound check
        for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + np.uint64(1)])):
            gene = np.uint32(indices[i])
            fold = fold_of_gene[gene]
            if left[cell, fold] < 0 or not counted[np.uint32(group[cell, fold]), gene]:
                continue
            knot, value, later = np.uint32(left[cell, fold]), np.float64(data[i]), fraction[cell, fold]
            moments[knot, gene, 0] += value
            moments[knot, gene, 1] += value * value
            if moments.shape[2] > 2:
                moments[knot, gene, 2] += value * later
                moments[knot, gene, 3] += value * value * later
            for j in range(columns.shape[1]):
                products[gene, j] += value * columns[cell, j]
