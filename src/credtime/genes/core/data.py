"""The genes as every test takes them: with their times, their size factors and what to allow for."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array, Scale
from credtime.engine.curve import spline_basis
from credtime.genes.core.bins import MOST_BINS, cut
from credtime.genes.core.depth import steady_size
from credtime.genes.core.families import FAMILIES, Family
from credtime.genes.core.gains import Gains, depth_gains
from credtime.genes.core.modules import MOST_CELLS, module_activity
from credtime.genes.core.nuisance import Nuisance
from credtime.genes.core.pseudobulk import Values
from credtime.genes.core.times import Times
from credtime.numerics.groups import group_means
from credtime.numerics.ranks import ranks
from credtime.prepare.nuisance.depth import depth_columns, steady_depth, thinned_log
from credtime.prepare.sampling import every_nth
from credtime.prepare.values.expression import FEWEST_GENES_FOR_DEPTH, Expression
from credtime.runtime.blocks import Blocks, dense
from credtime.runtime.progress import step

_COMMON_GENES = 3000  # the size factors and the modules come from the most often detected ones
_CELLS_FOR_DEPTH, _THINNEST = 30_000, 4
_CELLS_FOR_DETECTION = 5000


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

    @property
    def scale(self) -> Scale:
        return self.expression.scale

    @property
    def thinned(self) -> bool:
        """Whether the values are counts at a known depth, which are logged by `thinned_log`."""
        return is_thinned(self.expression)

    @property
    def thinned_by(self) -> float:
        return shallow_size(self.size)

    @property
    def logged(self) -> Blocks:
        return logged_values(self.expression, self.genes, self.size)

    @property
    def family_of_samples(self) -> Family:
        """Zeros make the noise of logs follow their mean, which matters once curves are compared."""
        return FAMILIES["tobit" if self.scale == "log" or self.expression.detection else "nb"]

    def values(self, family: Family) -> Values:
        """The counts for a family with a log link, and otherwise their logs."""
        floor = self.expression.survey.low[self.genes] * (self.scale == "log")
        source = self.expression.layer, self.scale, self.expression.left_out, self.genes, self.size, family.log_link
        if family.log_link:
            return Values(self.expression.values.columns(self.genes), family, self.size, floor, source)
        return Values(self.logged, family, np.ones(len(self.size)), floor, source)

    def comparable_values(self, family: Family) -> Values:
        """As `values`, for a comparison of the conditions."""
        values = self.values(family)
        if self.gains is None or family.log_link:
            return values
        return values._replace(matrix=self.gains.evened(values.matrix, self.genes), source=())


def is_thinned(expression: Expression) -> bool:
    return bool(expression.scale == "counts" and expression.depth and expression.survey.whole)


def shallow_size(size: Array) -> float:
    """The size factor of a shallow cell, to whose depth most cells can be thinned."""
    return float(np.quantile(size[:: len(size) // 100_000 + 1], 0.15))


def logged_values(expression: Expression, genes: Array, size: Array, cells: Array | None = None) -> Blocks:
    """Of the genes at these positions, in the masked ``cells``. Both are chosen before any log is taken."""
    if not is_thinned(expression):
        return expression.logged(genes, size, cells)
    values, size = expression.values, size / shallow_size(size)
    if cells is not None:
        values, size = values.rows(cells), size[cells]
    return values.columns(genes).then(thinned_log, size)


class Allowances(NamedTuple):
    size: Array
    nuisance: Nuisance
    n_modules: int = 0
    gains: Gains | None = None


def sizes_and_nuisance(
    expression: Expression, pooled: Times, adjust: Array, condition: Array, *, with_modules: bool, seed: int
) -> Allowances:
    """Size factors that follow neither time nor ``condition``, and the nuisance. ``pooled`` has one fold."""
    detected, nuisance = expression.survey.detected, Nuisance.of(adjust, cut(pooled, 0, MOST_BINS, 4)[0])
    common = np.sort(np.argsort(-detected, kind="stable")[:_COMMON_GENES])
    values, n_cells = expression.values.columns(common), int(pooled.inside.sum())
    # The steady genes share their trend, so a part of a large data set is enough to measure it.
    rough, fine = n_cells // MOST_CELLS + 1, min(n_cells // _CELLS_FOR_DEPTH + 1, _THINNEST)
    members = common[detected[common] >= 20]

    def sizes(stride: int) -> Array:
        if not expression.depth:
            return expression.size
        with step("Finding the steady genes"):
            size = steady_size(values, expression.size, pooled, nuisance, condition, stride)
        return size / np.median(size[pooled.inside])

    if n_cells < 10:
        return Allowances(expression.size, nuisance)
    gains, has_enough = None, len(members) >= FEWEST_GENES_FOR_DEPTH and n_cells >= 50
    if expression.detection:  # with no counts, depth shows as the genes detected, and acts on each in its own way
        depth = depth_columns(
            _steady_detection(expression, members, pooled, condition) if has_enough else expression.relative_depth
        )
        if has_enough and condition.any():
            gains = depth_gains(expression.logged(), pooled, condition, expression.floor)
            apart = np.where(pooled.inside, condition + 1, 0)
            depth -= group_means(depth, apart)[apart]  # what is left is within conditions
        nuisance = nuisance.with_known(depth)
    if not with_modules or not has_enough or n_cells < 100:
        return Allowances(sizes(fine), nuisance, gains=gains)
    size = sizes(rough)
    with step("Looking for nuisance modules"):
        logged = partial(logged_values, expression, size=size)
        activity = module_activity(logged, members, pooled.inside, nuisance.columns, partial(_signal, pooled), seed)
    nuisance = nuisance.with_known(activity)
    return Allowances(sizes(fine) if activity.shape[1] or fine < rough else size, nuisance, activity.shape[1])


def _steady_detection(expression: Expression, genes: Array, pooled: Times, condition: Array) -> Array:
    """The relative number of genes detected, less what time and ``condition`` add to it that is not depth."""
    log_depth, inside = np.log(expression.relative_depth), pooled.inside
    groups = condition[inside]
    signal = np.column_stack([_signal(pooled, inside), groups[:, None] == np.unique(groups)[1:]])
    stride = len(signal) // _CELLS_FOR_DETECTION + 1
    read = every_nth(inside, stride)
    values = dense(expression.logged(genes, cells=read).load())
    log_depth[inside] += (signal - signal.mean(axis=0)) @ steady_depth(values, signal[::stride], log_depth[read])
    return np.exp(log_depth)


def _signal(pooled: Times, cells: Array) -> Array:
    """These cells × columns that span the courses under test."""
    time, on_lineage = pooled.time[cells, 0], pooled.on_lineage[pooled.group[cells, 0]]
    columns = [spline_basis(ranks(time), 8, periodic=pooled.periodic)]
    for own in (on_lineage & ~on_lineage.all(axis=1, keepdims=True)).T:
        if own.sum() >= 10:
            progress = np.zeros(len(time))
            progress[own] = ranks(time[own])
            columns.append((own / on_lineage.sum(axis=1))[:, None] * progress[:, None] ** np.arange(3))
    return np.hstack(columns)
