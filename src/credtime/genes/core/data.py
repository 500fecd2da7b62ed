"""The genes as every test takes them: with their times, their size factors and what to allow for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array, Scale
from credtime.engine.curve import spline_basis
from credtime.genes.core.bins import MOST_BINS, cut
from credtime.genes.core.depth import (
    Gains,
    depth_gains,
    less_drift,
    size_without_giants,
    steady_detection,
    steady_drift,
    steady_size,
)
from credtime.genes.core.families import FAMILIES, Family
from credtime.genes.core.nuisance import Nuisance
from credtime.genes.core.pseudobulk import Values
from credtime.genes.core.soup import Soup
from credtime.genes.core.times import Times
from credtime.numerics.groups import group_means
from credtime.numerics.products import product
from credtime.numerics.ranks import ranks
from credtime.prepare.genes import MOST_GENES
from credtime.prepare.nuisance.depth import depth_columns, thinned_log
from credtime.prepare.nuisance.modules import leaked_modules
from credtime.prepare.sampling import LARGE_SAMPLE_CELLS, as_mask, by_name, name_hash
from credtime.prepare.values.expression import FEWEST_GENES_FOR_DEPTH, Expression
from credtime.runtime.blocks import Blocks, dense
from credtime.runtime.progress import step


class Sources(NamedTuple):
    """The genes behind some features."""

    genes: "GeneData"
    members: list[Array]  # for each feature, the rows of those that it was computed from


@dataclass(frozen=True)
class GeneData:
    """The chosen genes."""

    expression: Expression  # of all genes
    genes: Array  # positions of the chosen ones
    size: Array  # cells: relative to a typical one
    times: Times  # along which curves are fitted
    test_times: Times  # and genes are tested: the same, unless another tool fitted those to these genes
    nuisance: Nuisance
    gains: Gains | None  # of conditions, where there are no counts to tell their depth
    pooled: Times  # as all folds together have the cells
    borrowed: Array  # for each gene, whether its cells have borrowed from one another
    sources: Sources | None = None
    drift: Array | None = None  # cells: what all residuals share, for each unit of a gene's lowest one
    soup: Soup | None = None  # of the samples that are compared
    lacking: Array | None = None  # samples × genes that their files did not have

    @property
    def overview(self) -> "GeneData":
        """The common genes, whichever were chosen, along the pooled times."""
        if self.sources is not None:
            return self.sources.genes.overview
        genes = np.sort(common_genes(self.expression))
        times = replace(self.pooled, fold_of_gene=np.zeros(len(genes), np.intp))
        return replace(self, genes=genes, times=times, test_times=times)

    @property
    def scale(self) -> Scale:
        return self.expression.scale

    @cached_property
    def keys(self) -> Array:
        """The seed of each gene's own random numbers."""
        return name_hash(self.expression.genes[self.genes], 0)

    @property
    def order(self) -> Array:
        return np.argsort(self.keys, kind="stable")

    @property
    def thinned(self) -> bool:
        """Whether the values are counts at a known depth, which are logged by `thinned_log`."""
        return is_thinned(self.expression)

    @property
    def thinned_by(self) -> float:
        return shallow_size(self.size)

    @property
    def family(self) -> Family:
        return FAMILIES["gaussian" if self.scale == "log" else "nb"]

    @property
    def family_of_samples(self) -> Family:
        return FAMILIES["gaussian" if self.scale == "log" or self.expression.detection else "nb"]

    @property
    def logged(self) -> Blocks:
        logged = logged_values(self.expression, self.genes, self.size)
        if self.drift is None:
            return logged
        return logged.then(partial(less_drift, self.expression.survey.low[self.genes]), self.drift)

    def on_sides(self, names: Sequence[str], parts: Sequence[Sequence[int]]) -> "GeneData":
        """With new lineages, each the union of some of these. The cells stay in their groups, and so in their bins."""
        return replace(self, times=replace(self.times, on_lineage=self.times.on_any(parts), lineages=tuple(names)))

    def values(self, family: Family) -> Values:
        """The counts for a family with a log link, and otherwise their logs."""
        floor = self.expression.survey.low[self.genes] * (self.scale == "log")
        source = (
            self.expression.layer,
            self.scale,
            self.expression.left_out,
            self.genes,
            self.size,
            self.drift,
            family.log_link,
        )
        if family.log_link:
            return Values(self.expression.values.columns(self.genes), family, self.size, floor, self.order, source)
        return Values(self.logged, family, np.ones(len(self.size)), floor, self.order, source)

    def comparable_values(self, family: Family) -> Values:
        """As `values`, for a comparison of the conditions."""
        values = self.values(family)
        if self.soup is not None and family.log_link:
            return values._replace(matrix=self.soup.evened(values.matrix, self.genes, self.size), source=())
        if self.gains is None or family.log_link:
            return values
        return values._replace(matrix=self.gains.evened(values.matrix, self.genes), source=())


def common_genes(expression: Expression) -> Array:
    """The positions of those that are seen in the most cells."""
    order = by_name(expression.genes)
    return order[np.argsort(-expression.survey.detected[order], kind="stable")[:MOST_GENES]]


def is_thinned(expression: Expression) -> bool:
    return bool(expression.scale == "counts" and expression.depth and expression.survey.whole)


def shallow_size(size: Array) -> float:
    """The size factor of a shallow cell, to whose depth most cells can be thinned."""
    return float(np.quantile(size, 0.15))


def logged_values(expression: Expression, genes: Array, size: Array, cells: Array | None = None) -> Blocks:
    """Of the genes at these positions, in the masked ``cells``. Both are chosen before any log is taken."""
    if not is_thinned(expression):
        return expression.logged(genes, size, cells)
    values = expression.values
    size = size / shallow_size(size)
    if cells is not None:
        values = values.rows(cells)
        size = size[cells]
    return values.columns(genes).then(thinned_log, size)


class Allowances(NamedTuple):
    size: Array
    nuisance: Nuisance
    n_modules: int = 0
    gains: Gains | None = None
    drift: Array | None = None


def sizes_and_nuisance(
    expression: Expression, pooled: Times, adjust: Array, condition: Array, *, with_modules: bool, seed: int
) -> Allowances:
    """Size factors that follow neither time nor ``condition``, and the nuisance. ``pooled`` has one fold."""
    sample = pooled.some_cells()
    nuisance = Nuisance.of(adjust, cut(pooled, 0, MOST_BINS, 4)[0])
    if len(sample) < 10:
        return Allowances(expression.size, nuisance)
    detected = expression.survey.detected
    common = common_genes(expression)
    size = plain_size = size_without_giants(expression)
    gains = drift = None
    n_modules = 0

    def sizes(most_cells: int) -> Array:
        if not expression.depth:
            return expression.size
        used = as_mask(pooled.some_cells(most=most_cells), len(size))
        with step("Finding the steady genes"):
            found = steady_size(expression.values.columns(common), plain_size, pooled, nuisance, condition, used)
        return found / np.median(found[pooled.inside])

    often_seen = common[detected[common] >= 20]
    has_enough = len(often_seen) >= FEWEST_GENES_FOR_DEPTH and len(sample) >= 50
    in_sample = as_mask(sample, len(size))
    if has_enough and expression.is_of_residuals:
        drift = _drift(expression, often_seen, pooled, in_sample)
    if expression.detection:  # with no counts, depth shows as the genes detected, and acts on each in its own way
        log_depth = np.log(expression.relative_depth)
        if has_enough:
            log_depth[pooled.inside] += _detection_shift(expression, often_seen, pooled, condition, in_sample)
        depth = depth_columns(np.exp(log_depth))
        if has_enough and condition.any():
            gains = depth_gains(expression.logged(), pooled, condition, expression.floor, common)
            apart = np.where(pooled.inside, condition + 1, 0)
            depth -= group_means(depth, apart)[apart]  # what is left is within conditions
        nuisance = nuisance.with_known(depth)
    if with_modules and has_enough and len(sample) >= 100:
        size = sizes(len(sample))
        with step("Looking for nuisance modules"):
            values = np.concatenate(list(logged_values(expression, often_seen, size, in_sample).map(dense)))
            weights = leaked_modules(values, nuisance.columns[in_sample], _signal(pooled, in_sample), seed)
            used = weights.any(axis=1)
            if n_modules := weights.shape[1]:
                activity = logged_values(expression, often_seen[used], size).stack(
                    partial(product, matrix=weights[used])
                )
                nuisance = nuisance.with_known(activity)
        if not n_modules and len(sample) == pooled.inside.sum():
            return Allowances(size, nuisance, drift=drift)
    # The steady genes share their trend, so a part of a large data set is enough to measure it.
    return Allowances(sizes(max(LARGE_SAMPLE_CELLS, len(size) // 4)), nuisance, n_modules, gains, drift)


def _detection_shift(expression: Expression, genes: Array, pooled: Times, condition: Array, sample: Array) -> Array:
    """What takes from the log of detection all that time and ``condition`` add to it, but for depth."""
    groups = condition[pooled.inside]
    signal = np.column_stack([_signal(pooled, pooled.inside), groups[:, None] == np.unique(groups)[1:]])
    values = dense(expression.logged(genes, cells=sample).load())
    shift = steady_detection(values, signal[sample[pooled.inside]], np.log(expression.relative_depth[sample]))
    return (signal - signal.mean(axis=0)) @ shift


def _drift(expression: Expression, genes: Array, pooled: Times, sample: Array) -> Array:
    signal, drift = _signal(pooled, pooled.inside), np.zeros(len(sample))
    values = dense(expression.logged(genes, cells=sample).load())
    course = steady_drift(values, signal[sample[pooled.inside]], expression.survey.low[genes])
    drift[pooled.inside] = (signal - signal.mean(axis=0)) @ course
    return drift


def _signal(pooled: Times, cells: Array) -> Array:
    """These cells × columns that span the courses under test."""
    time = pooled.time[cells, 0]
    on_lineage = pooled.on_lineage[pooled.group[cells, 0]]
    columns = [spline_basis(ranks(time), 8, periodic=pooled.periodic)]
    for own in (on_lineage & ~on_lineage.all(axis=1, keepdims=True)).T:
        if own.sum() >= 10:
            progress = np.zeros(len(time))
            progress[own] = ranks(time[own])
            columns.append((own / on_lineage.sum(axis=1))[:, None] * progress[:, None] ** np.arange(3))
    return np.hstack(columns)
