"""Each gene's mean in each bin, from one pass over the non-zeros."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.bins import MOST_BINS, Bins, cut
from credtime.genes.core.columns import ONE_TIME, TESTED, TOO_FEW_CELLS, Columns, joined, side_by_side
from credtime.genes.core.families import Family, Precision, Tobit
from credtime.genes.core.nuisance import BinSums, Nuisance, NuisanceEffects, NuisanceMoments, estimate_effects
from credtime.genes.core.passes import Genes, Slots, SlotSums, slot_sums
from credtime.genes.core.stacks import quadratic_form
from credtime.genes.core.times import Times
from credtime.runtime.blocks import Blocks
from credtime.runtime.machine import in_parallel
from credtime.runtime.reuse import reused

_SUMS_AT_ONCE = 2**22  # genes × bins in one pass, and genes × nuisance columns² in one batch
_GENES_AT_ONCE = 1024
_MOST_GENES_KEPT = 5000  # the sums of more would take hundreds of megabytes


class Values(NamedTuple):
    """What is pooled: counts with their size factors, or logs with a size of 1."""

    matrix: Blocks
    family: Family
    size: Array  # cells
    floor: Array  # genes: the value at which a Tobit is censored
    order: Array  # of the genes, in which they are dealt into the batches that learn from each other
    source: tuple[Any, ...] = ()  # all that the matrix follows from, if another test may pool the same one


@dataclass(frozen=True)
class Pseudobulk:
    """Some genes of one fold, as genes × bins, with the nuisance taken out."""

    fold: int
    genes: Array  # their positions
    bins: Bins
    family: Family
    mean: Array
    within: Array  # the variance of that mean, from the scatter of the bin's cells
    detected: Array  # cells in which the gene is not zero
    precision: Precision
    nuisance: Array  # bins × columns: the mean of the bin's cells
    effects: NuisanceEffects

    def rows(self, keep: Array) -> "Pseudobulk":
        """With only some of the bins."""
        if keep.dtype == bool and keep.all():
            return self
        by_bin = {name: getattr(self, name)[:, keep] for name in ("mean", "within", "detected")}
        precision = Precision(*(x[:, keep] for x in self.precision))
        return replace(self, bins=self.bins[keep], precision=precision, nuisance=self.nuisance[keep], **by_bin)

    def of_genes(self, keep: Array) -> "Pseudobulk":
        """With only the genes of this mask."""
        if keep.all():
            return self
        count, depth = self.precision
        precision = Precision(count, depth[keep] if len(depth) == len(keep) else depth)
        by_gene = {name: getattr(self, name)[keep] for name in ("genes", "mean", "within", "detected")}
        return replace(self, precision=precision, effects=NuisanceEffects(*(x[keep] for x in self.effects)), **by_gene)

    @cached_property
    def n_cells(self) -> int:
        return round(self.bins.n_cells.sum())

    def squared_error(self, expected: Array) -> Array:
        """The variance of each bin's mean, from its cells' own distances to ``expected``."""
        error = self.mean - expected
        error *= error
        error *= self.precision.inverse_count
        return np.add(error, self.within, out=error)

    @cached_property
    def overall(self) -> tuple[Array, Array]:
        """Each gene's mean, and its variance between cells, as columns."""
        count = 1 / self.precision.inverse_count[0]
        mean = self.mean @ count[:, None] / count.sum()
        return mean, self.squared_error(mean) @ count[:, None] ** 2 / count.sum()

    def nuisance_variance(self, influence: Array) -> Array:
        """What doubt about the nuisance adds to the variance of ``influence`` @ (the bins' predictors)."""
        return quadratic_form(self.effects.covariance, influence @ self.nuisance)

    def status(self) -> Array:
        """Why each gene cannot be tested along these bins, or `TESTED`."""
        if self.n_cells < 6:
            return np.full(len(self.genes), TOO_FEW_CELLS, object)
        if np.ptp(self.bins.time) < 1e-9:
            return np.full(len(self.genes), ONE_TIME, object)
        mean, variance = self.overall
        detected = self.detected.sum(axis=1)
        reasons = {
            "all zero": detected == 0,
            "constant": (variance <= 1e-11 * mean**2)[:, 0],
            "seen in too few cells": detected < np.clip(self.n_cells // 4, 3, 10),
        }
        return np.array([*reasons, TESTED], object)[np.select(list(reasons.values()), range(len(reasons)), -1)]


class _Layout(NamedTuple):
    """What the genes of one fold share."""

    bins: Bins
    weight: Array  # bins: the sum of the cells' weights
    squared_weight: Array
    inverse_depth: Array
    nuisance: NuisanceMoments


class _Batch(NamedTuple):
    """Some genes of one fold."""

    fold: int
    layout: _Layout
    genes: Array
    sums: SlotSums
    among_sums: Array  # the genes' positions


def for_each_gene(
    work: Callable[[Pseudobulk], Columns],
    values: Values,
    times: Times,
    nuisance: Nuisance,
    *,
    sample: Array | None = None,
    most_bins: int = MOST_BINS,
) -> Columns:
    """Pool the cells, and join what ``work`` finds for each batch of genes."""
    passes: Any = _pool(values, times, nuisance, sample, most_bins)
    if values.source and values.matrix.n_genes <= _MOST_GENES_KEPT:
        passes = reused(partial(list, passes), "pseudobulk", *_sources(values, times, nuisance), sample, most_bins)
    parts: list[tuple[Array, Columns]] = []
    for batches in passes:
        parts += in_parallel(partial(_work_on, work, values), batches)
        del batches  # before the next pass's sums are made
    return joined(values.matrix.n_genes, parts)


def shared(
    work: Callable[[Pseudobulk], Columns], name: str, values: Values, times: Times, nuisance: Nuisance
) -> Callable[[Pseudobulk], Columns]:
    """``work``, done once for each batch of genes however many tests of one command ask for it."""
    done: dict[int, Columns] = reused(dict, name, *_sources(values, times, nuisance), times.on_lineage)

    def once(bulk: Pseudobulk) -> Columns:
        if bulk.genes[0] not in done:
            done[bulk.genes[0]] = work(bulk)
        return done[bulk.genes[0]]

    return once


def _sources(values: Values, times: Times, nuisance: Nuisance) -> tuple[Any, ...]:
    """All that the pooled sums follow from."""
    about_cells = times.time, times.group, times.fold_of_gene, values.size, nuisance.columns, nuisance.n_adjusted
    return *values.source, *about_cells


def _pool(
    values: Values, times: Times, nuisance: Nuisance, sample: Array | None, most_bins: int
) -> Iterator[list[_Batch]]:
    """The batches of genes of each pass over the cells."""
    # Between the best weights for rare genes, the size itself, and for abundant ones, a constant.
    size = values.size.astype(float)
    weight = 2 * size / (1 + size)

    def lay_out(fold: int) -> tuple[Array, _Layout]:
        bin_of_cell, bins = cut(times, fold, most_bins, nuisance.fewest_cells, sample)
        return bin_of_cell, _layout(bin_of_cell, bins, weight, size, nuisance)

    by_fold = list(in_parallel(lay_out, range(times.time.shape[1])))
    bin_of_cell = np.column_stack([bins for bins, _ in by_fold])
    layouts = [layout for _, layout in by_fold]
    del by_fold
    n_bins = max(max(len(layout.bins) for layout in layouts), 1)
    at_once = int(np.clip(_SUMS_AT_ONCE // max(nuisance.columns.shape[1] ** 2, n_bins), 16, _GENES_AT_ONCE))
    fold_in_order = times.fold_of_gene[values.order]
    batches = [
        (fold, part) for fold, _ in times.folds() for part in _split(values.order[fold_in_order == fold], at_once)
    ]
    # Fresh memory for the sums costs more than reading a small matrix again.
    n_passes = values.matrix.n_genes * n_bins / np.clip(values.matrix.n_values / 5, _SUMS_AT_ONCE / 4, _SUMS_AT_ONCE)
    for numbers in np.array_split(np.arange(len(batches)), min(int(n_passes) + 1, len(batches))):
        genes = np.sort(np.concatenate([batches[number][1] for number in numbers]))
        folds = times.fold_of_gene[genes]
        per_cell = (bin_of_cell, weight, size, nuisance.columns)
        sums = slot_sums(values.matrix.columns(genes), Genes(folds, folds), n_bins, _slots, *per_cell, counting=True)
        own = (batches[number] for number in numbers)
        yield [_Batch(fold, layouts[fold], part, sums, genes.searchsorted(part)) for fold, part in own]
        del sums


def on_each_lineage(times: Times, test: Callable[[Pseudobulk], Columns], bulk: Pseudobulk) -> Columns:
    """Genes × lineages of ``status``, and of what ``test`` finds for the genes that can be tested there."""
    results = []
    for on_lineage in times.on_lineage.T:
        part = bulk.rows(on_lineage[bulk.bins.group])
        status = part.status()
        tested = status == TESTED
        found = joined(len(status), [(tested, test(part.of_genes(tested)))] if tested.any() else [])
        results.append({"pval": np.full(len(status), np.nan)} | found | {"status": status})
    return side_by_side(results)


def _split(positions: Array, most: int) -> list[Array]:
    return np.array_split(positions, -(-len(positions) // most))


def _layout(bin_of_cell: Array, bins: Bins, weight: Array, size: Array, nuisance: Nuisance) -> _Layout:
    total, squares, poisson = (
        np.bincount(bin_of_cell + 1, x, len(bins) + 1)[1:] for x in (weight, weight**2, weight**2 / size)
    )
    return _Layout(bins, total, squares, poisson / total**2, nuisance.moments(bin_of_cell, bins, weight))


def _work_on(work: Callable[[Pseudobulk], Columns], values: Values, batch: _Batch) -> tuple[Array, Columns]:
    family = values.family
    bins, weight, squared_weight, inverse_depth, nuisance = batch.layout
    by_bin, products = batch.sums.of(batch.among_sums)
    total, first, second, detected = np.ascontiguousarray(by_bin[:, : len(bins)].mT)
    mean = total / weight
    scatter = np.maximum(second - mean * (2 * first - mean * squared_weight), 0)
    # How far a bin's mean moves with the predictor.
    slope = mean if family.log_link else detected / bins.n_cells if isinstance(family, Tobit) else np.ones(mean.shape)
    seen = detected.sum(axis=1) / max(bins.n_cells.sum(), 1)
    effects = estimate_effects(nuisance, BinSums(total, scatter, slope, products, seen), family.log_link)
    within = scatter * effects.unexplained[:, None] / weight**2
    depth = inverse_depth[None]
    if family.log_link and nuisance.mean.size:
        factor = effects.factor(nuisance.mean)
        mean = mean / factor
        within = within / factor**2
        depth = depth / factor
    elif nuisance.mean.size:
        mean = mean - slope * (effects.coefficients @ nuisance.mean.T)
    if isinstance(family, Tobit):
        mean = np.maximum(mean - values.floor[batch.genes, None], 0)
    precision = Precision((squared_weight / weight**2)[None], depth)
    bulk = Pseudobulk(batch.fold, batch.genes, bins, family, mean, within, detected, precision, nuisance.mean, effects)
    return bulk.genes, work(bulk)


def _slots(bin_of_cell: Array, weight: Array, size: Array, nuisance: Array) -> Slots:
    """With w a cell's weight and v its value over its size, the sums are of wv, w²v, w²v² and the non-zeros."""
    scale = weight / size
    weights = np.column_stack([scale, scale * weight, scale**2, np.ones(len(scale))])
    return Slots(bin_of_cell, np.repeat(weights[:, None], bin_of_cell.shape[1], axis=1), scale[:, None] * nuisance)


@dataclass(frozen=True)
class Pools:
    """Results are genes × pools, and 0 for an empty pool."""

    bulk: Pseudobulk
    member: Any  # bins × pools of 0 and 1, dense or sparse
    weight: Array | None = None  # genes × bins; by default each bin counts by its depth

    @cached_property
    def _weight(self) -> Array:
        return 1 / self.bulk.precision.inverse_depth if self.weight is None else self.weight

    @cached_property
    def _total(self) -> Array:
        return np.maximum(self._weight @ self.member, 1e-30)

    def average(self, values: Array) -> Array:
        return (self._weight * values) @ self.member / self._total

    def variance(self, of_bins: Array) -> Array:
        """Of such an average, from the variances of the bins."""
        return (self._weight**2 * of_bins) @ self.member / self._total**2

    @cached_property
    def precision(self) -> Precision:
        return Precision(*(np.maximum(self.variance(x), 1e-30) for x in self.bulk.precision))

    @cached_property
    def n_cells(self) -> Array:
        return self.bulk.bins.n_cells @ self.member

    @property
    def nuisance(self) -> Array:
        """Pools × columns."""
        return ((self.bulk.nuisance.T * self.bulk.bins.n_cells) @ self.member / np.maximum(self.n_cells, 1)).T
