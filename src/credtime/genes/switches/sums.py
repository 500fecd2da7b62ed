"""One pass over the matrix, which leaves all that a least-squares fit along time needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.genes.core.passes import Genes, Slots, SlotSums, slot_sums
from credtime.genes.core.times import Times
from credtime.numerics.limits import tiles
from credtime.numerics.whitening import whitening
from credtime.runtime.blocks import Blocks, dense
from credtime.runtime.machine import in_parallel

N_KNOTS = 128


@dataclass(frozen=True)
class Axis:
    """Each cell is a mix of two neighbouring knots. A curve is then its values at the knots."""

    knots: Array

    @classmethod
    def of(cls, time: Array, n_knots: int, exact_up_to: int = 0) -> "Axis":
        """Where there are few distinct times, they are the knots, and nothing is approximated."""
        if not len(time):
            return cls(np.array([0.0, 1.0]))
        ordered = np.sort(time)
        knots = np.unique(ordered)
        if len(knots) == 1:
            knots = np.r_[knots, knots + 1]
        elif len(knots) > max(n_knots, exact_up_to):
            # Half by rank and half by distance, so that both clumps and thin stretches are resolved.
            place = np.linspace(0, 1, len(ordered)) + (ordered - ordered[0]) / np.ptp(ordered)
            at = np.minimum(np.searchsorted(place, np.linspace(0, 2, n_knots)), len(ordered) - 1)
            knots = np.unique(ordered[at])
        return cls(knots)

    def locate(self, time: Array) -> tuple[Array, Array]:
        """The knot at or before each time, and the weight on the next. No time counts as the first."""
        position = np.interp(np.fmax(time, self.knots[0]), self.knots, np.arange(len(self.knots)))
        left = np.minimum(position.astype(np.int32), len(self.knots) - 2)
        return left, position - left

    def products(self, left: Array, later: Array, columns: Array) -> tuple[Array, Array]:
        """With H the weights of `locate` on the knots: the diagonal of HᵀH and the band beside it, and Hᵀ·columns."""
        size = len(self.knots)
        entries = np.column_stack([1 - later, later]).ravel(), np.column_stack([left, left + 1]).ravel()
        hats = sparse.csc_array((*entries, 2 * np.arange(len(left) + 1)), shape=(size, len(left)))
        beside = np.bincount(left, later * (1 - later), size)
        return np.array([np.bincount(entries[1], entries[0] ** 2, size), beside]), hats @ columns


class _Located(NamedTuple):
    """Each fold's axis, and folds × cells of what `Axis.locate` gives."""

    axes: Sequence[Axis]
    left: Array
    later: Array

    @classmethod
    def of(cls, times: Times, n_knots: int, exact_up_to: int) -> "_Located":
        def of_fold(fold: int) -> tuple[Axis, Array, Array]:
            time = times.time[:, fold]
            axis = Axis.of(time[times.group[:, fold] >= 0], n_knots, exact_up_to)
            return axis, *axis.locate(time)

        axes, left, later = zip(*in_parallel(of_fold, range(times.time.shape[1])), strict=True)
        return cls(axes, np.array(left), np.array(later))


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
        return np.array_split(self.genes, len(tiles(len(self.genes), max(len(self.knots), N_KNOTS))))


def sum_along_time(values: Blocks, layout: KnotLayout) -> list[Track]:
    """Sum each gene over the cells of its lineage, along the time of its fold."""
    times = layout.times
    n_genes = values.n_genes
    n_knots = N_KNOTS if n_genes <= 4096 else N_KNOTS // 2
    exact_up_to = min(layout.exact_up_to, 2**23 // n_genes)
    if len(times.time) <= exact_up_to and len(times.time) <= 2 * len(np.unique(times.time[:, 0])):
        track = partial(_on_cells, dense(values.load()))  # their sums would be larger than the values
    else:
        located = _Located.of(times, n_knots, exact_up_to)
        track = partial(_on_knots, _interval_sums(values, located, layout), located)

    def of_class(fold: int, lineage: int) -> Track:
        genes = np.flatnonzero((times.fold_of_gene == fold) & (layout.lineage_of_gene == lineage))
        return track(layout, fold, genes, times.cells_on(lineage, fold))

    classes = sorted(set(zip(times.fold_of_gene.tolist(), layout.lineage_of_gene.tolist(), strict=True)))
    return list(in_parallel(lambda pair: of_class(*pair), [pair for pair in classes if pair[1] >= 0]))


def _on_cells(values: Array, layout: KnotLayout, fold: int, genes: Array, cells: Array) -> Track:
    """Each cell is a knot."""
    time = layout.times.time[:, fold]
    cells = np.flatnonzero(cells)[np.argsort(time[cells])]
    nuisance = _with_intercept(layout, cells)
    values = values[cells]
    nuisance = nuisance @ _whitener(layout, nuisance.T @ nuisance)

    def sums(genes: Array) -> KnotSums:
        first = values.T[genes].astype(float)
        return KnotSums(first, first * first, first @ nuisance)

    knots = _rescaled(layout.times, time[cells])
    return Track(fold, genes, *knots, len(cells), np.ones((1, len(cells))), nuisance, sums)


def _on_knots(sums: SlotSums, located: _Located, layout: KnotLayout, fold: int, genes: Array, cells: Array) -> Track:
    axis, left, later = located.axes[fold], located.left[fold], located.later[fold]

    def products(cells: Array) -> tuple[Array, Array, Array]:
        nuisance = _with_intercept(layout, cells)
        return *axis.products(left[cells], later[cells], nuisance), nuisance.T @ nuisance

    cells = np.flatnonzero(cells)
    parts = (products(cells[rows]) for rows in tiles(len(cells), layout.nuisance.shape[1] + 1))
    bands, overlap, gram = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
    whitener = _whitener(layout, gram)
    reached = np.flatnonzero(bands[0])
    span = slice(reached[0], reached[-1] + 1)
    bands = bands[: 1 + bands[1].any(), span]
    read = partial(_from_intervals, sums, span, whitener)
    knots = _rescaled(layout.times, axis.knots[span])
    return Track(fold, genes, *knots, len(cells), bands, overlap[span] @ whitener, read)


def _with_intercept(layout: KnotLayout, cells: Array) -> Array:
    return np.hstack([np.ones((len(cells), 1)), layout.nuisance.take(cells, axis=0)])


def _whitener(layout: KnotLayout, gram: Array) -> Array:
    return whitening(gram + np.diag(np.r_[0, layout.ridge]))


def _rescaled(times: Times, knots: Array) -> tuple[Array, float, float]:
    """The knots from 0 to 1, and their start and length."""
    start, length = (0.0, 1.0) if times.periodic else (knots[0], np.ptp(knots) or 1.0)
    return (knots - start) / length, start, length


def _from_intervals(sums: SlotSums, span: slice, whitener: Array, genes: Array) -> KnotSums:
    shares, products = sums.of(genes)
    first, second = both = shares[::2].copy()
    both[:, 1:] += shares[1::2, :-1]
    return KnotSums(first[span].T, second[span].T, np.column_stack([first.sum(axis=0), products]) @ whitener)


def _interval_sums(values: Blocks, located: _Located, layout: KnotLayout) -> SlotSums:
    """Knots × genes × (the shares of Σy at this knot and at the next, then of Σy²), and products with the nuisance."""
    times = layout.times
    classes, class_of_gene = np.unique(
        np.column_stack([times.fold_of_gene, layout.lineage_of_gene]), axis=0, return_inverse=True
    )
    counted = np.pad(times.on_lineage, (0, 1))[:, classes[:, 1]]  # group −1 and lineage −1 count for nothing
    genes = Genes(class_of_gene, times.fold_of_gene)
    n_knots = max(len(axis.knots) for axis in located.axes)
    per_cell = located.left.T, located.later.T, times.group, layout.nuisance
    return slot_sums(values, genes, n_knots, partial(_slots, classes[:, 0], counted), *per_cell, counting=False)


def _slots(fold: Array, counted: Array, left: Array, later: Array, group: Array, nuisance: Array) -> Slots:
    """``fold`` is that of each class of genes, and ``counted`` says which groups of cells count for it."""
    slot = np.where(counted[group[:, fold], np.arange(len(fold))], left[:, fold], -1)
    return Slots(slot, np.stack([1 - later, later] * 2, axis=2), nuisance)
