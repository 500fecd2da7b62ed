"""One pass over the matrix, which leaves all that a least-squares fit along time needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.blocks import Blocks, dense
from credtime.genes.algebra import whitening
from credtime.genes.passes import Genes, Slots, slot_sums
from credtime.genes.switches.axis import Axis
from credtime.genes.times import Times
from credtime.machine import in_parallel

_VALUES_IN_A_CHUNK = 2**17


class KnotLayout(NamedTuple):
    """How the genes are summed."""

    times: Times
    lineage_of_gene: Array  # −1 for a gene that is skipped
    nuisance: Array  # cells × columns, without an intercept
    ridge: Array  # columns: the prior of each one's effect, as a number of cells in which it had none
    exact_up_to: int  # with no more distinct times than this, they are the knots


class KnotSums(NamedTuple):
    """A row for each gene y. H is the cells' weights on the knots, and Z the whitened nuisance."""

    first: Array  # genes × knots: Hᵀy
    second: Array  # genes × knots: Hᵀy²
    products: Array  # genes × columns: Zᵀy


@dataclass(frozen=True)
class Track:
    """The cells of one fold and lineage, and the genes that are fitted along them."""

    fold: int
    genes: Array
    knots: Array  # from 0 to 1 along the lineage
    start: float  # a knot's time is start + length × knot
    length: float
    n_cells: int
    bands: Array  # (1 or 2) × knots: the diagonal of HᵀH, and any band beside it
    overlap: Array  # HᵀZ
    sums: Callable[[Array], KnotSums]  # of the genes at these positions

    @property
    def residual_df(self) -> int:
        return max(self.n_cells - self.overlap.shape[1], 1)

    def chunks(self) -> list[Array]:
        """So few genes each that what is computed for them stays in the processor's cache."""
        most = np.clip(_VALUES_IN_A_CHUNK // len(self.knots), 64, 1024)
        return np.array_split(self.genes, -(-len(self.genes) // most))


def sum_along_time(values: Blocks, layout: KnotLayout) -> list[Track]:
    """Sum each gene over the cells of its lineage, along the time of its fold."""
    times, n_genes = layout.times, values.n_genes
    n_knots, exact_up_to = 128 if n_genes <= 4096 else 64, min(layout.exact_up_to, 2**23 // n_genes)
    axes = [Axis.of(time, n_knots, exact_up_to) for time in np.where(times.group >= 0, times.time, np.nan).T]
    has_few_cells = values.shape[0] <= exact_up_to  # their sums would be larger than the values
    whole: Any = dense(values.load()) if has_few_cells else _interval_sums(values, axes, layout)

    def of_fold(fold: int) -> list[Track]:
        tracks, in_fold, all_hats = [], np.flatnonzero(times.fold_of_gene == fold), axes[fold].hats()
        for lineage in np.setdiff1d(layout.lineage_of_gene[in_fold], [-1]):
            genes, cells = in_fold[layout.lineage_of_gene[in_fold] == lineage], times.cells_on(lineage, fold)
            hats = all_hats if cells.all() else all_hats[cells]
            reached = np.flatnonzero(np.bincount(hats.indices, hats.data))
            span = slice(reached[0], reached[-1] + 1)
            hats, knots = hats[:, span].T, axes[fold].knots[span]
            start, length = (0.0, 1.0) if times.periodic else (knots[0], np.ptp(knots) or 1.0)
            nuisance = np.column_stack([np.ones(hats.shape[1]), layout.nuisance[cells]])
            whitener = whitening(nuisance.T @ nuisance + np.diag(np.r_[0, layout.ridge]))
            gram, white = hats @ hats.T, nuisance @ whitener
            bands = np.array([gram.diagonal(), np.append(gram.diagonal(1), 0)])
            if has_few_cells:
                sums = partial(_from_cells, whole[cells], hats, white)
            else:
                sums = partial(_from_intervals, *whole, span, whitener)
            shared = len(nuisance), bands if bands[1].any() else bands[:1], hats @ white
            tracks.append(Track(fold, genes, (knots - start) / length, start, length, *shared, sums))
        return tracks

    return [track for tracks in in_parallel(of_fold, [fold for fold, _ in times.folds()]) for track in tracks]


def _from_cells(values: Array, hats: Any, nuisance: Array, genes: Array) -> KnotSums:
    values = values.take(genes, axis=1).astype(float)
    return KnotSums((hats @ values).T, (hats @ (values * values)).T, values.T @ nuisance)


def _from_intervals(sums: Array, products: Array, span: slice, whitener: Array, genes: Array) -> KnotSums:
    sums = sums.take(genes, axis=1)
    first, second = sums[..., 0].copy(), sums[..., 2].copy()
    first[1:] += sums[:-1, :, 1]
    second[1:] += sums[:-1, :, 3]
    return KnotSums(first[span].T, second[span].T, np.column_stack([first.sum(axis=0), products[genes]]) @ whitener)


def _interval_sums(values: Blocks, axes: Sequence[Axis], layout: KnotLayout) -> tuple[Array, Array]:
    """Knots × genes × (the shares of Σy at this knot and at the next, then of Σy²), and products with the nuisance."""
    times = layout.times
    left, fraction = (np.column_stack([getattr(axis, name) for axis in axes]) for name in ("left", "fraction"))
    classes, class_of_gene = np.unique(
        np.column_stack([times.fold_of_gene, layout.lineage_of_gene]), axis=0, return_inverse=True
    )
    counted = np.pad(times.on_lineage, (0, 1))[:, classes[:, 1]]  # group −1 and lineage −1 count for nothing
    genes, n_knots = Genes(class_of_gene, times.fold_of_gene), max(len(axis.knots) for axis in axes)
    place = partial(_slots, classes[:, 0], counted)
    return slot_sums(values, genes, n_knots, place, left, fraction, times.group, layout.nuisance, counting=False)


def _slots(fold: Array, counted: Array, left: Array, fraction: Array, group: Array, nuisance: Array) -> Slots:
    """``fold`` is that of each class of genes, and ``counted`` says which groups of cells count for it."""
    slot = np.where(counted[group[:, fold], np.arange(len(fold))], left[:, fold], -1)
    later = fraction.astype(float)
    return Slots(slot, np.stack([1 - later, later] * 2, axis=2), nuisance)
