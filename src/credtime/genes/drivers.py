"""Which genes are higher on a lineage than on the others.

Lineages have their own clocks, so the end of one is compared with the ends of the others, whenever those come. An end
is the last quarter of the cells that are on no other lineage.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from credtime.arrays import Array
from credtime.genes.core.bins import Bins
from credtime.genes.core.columns import TESTED, TOO_FEW_CELLS, Columns, only_tested
from credtime.genes.core.null import LEVEL, SMALLEST_P, Z_95
from credtime.genes.core.pseudobulk import Pools, Pseudobulk
from credtime.genes.core.stacks import quadratic_form
from credtime.genes.core.times import Times
from credtime.genes.parting import Courses

FEWEST_OWN_CELLS = 8

_END_SHARE, _END_CELLS = 0.25, 30
_MISPLACED = 0.05
_SHARE_FOR_PULSES = 0.1  # of the test's level


class Level(NamedTuple):
    """Genes × lineages: a mean over some cells."""

    mean: Array
    variance: Array
    half_count: Array  # what half a count would add to the mean; 0 for logs

    def of_others(self, counted: Array) -> "Level":
        """For each lineage, the average of the other ones that are ``counted``."""
        count = np.maximum(counted.sum(axis=1, keepdims=True) - counted, 1)
        mean, variance, half = ((x * counted).sum(axis=1, keepdims=True) - x * counted for x in self)
        return Level(mean / count, np.maximum(variance, 0) / count**2, np.maximum(half, 0) / count**2)

    def highest_z(self, share: Array) -> Array:
        """If m cells carry a gene, however much of it, their all being in one ``share`` has a chance of shareᵐ."""
        carriers = (np.abs(self.mean) + self.half_count + 1e-30) ** 2 / (self.variance + 1e-60)
        return np.sqrt(-2 * carriers * np.log(share))


class Gap(NamedTuple):
    """One level less another, on the scale of the predictor, with its standard error in each direction."""

    value: Array
    down: Array
    up: Array

    @classmethod
    def between(cls, first: Level, second: Level, log_link: bool) -> "Gap":
        if not log_link:
            sd = np.sqrt(first.variance + second.variance + 1e-60)
            return cls(first.mean - second.mean, sd, sd)
        means = [np.maximum(level.mean, 0) + level.half_count + 1e-30 for level in (first, second)]
        relative = [np.sqrt(level.variance) / mean for level, mean in zip((first, second), means, strict=True)]
        # A small count is normal on the scale of its square root, which is lopsided as a logarithm.
        falls = [-np.log1p(-np.minimum(x, 0.95)) for x in relative]
        rises = [np.log1p(x) for x in relative]
        return cls(np.log(means[0] / means[1]), np.hypot(falls[0], rises[1]), np.hypot(rises[0], falls[1]))

    def widened(self, variance: Array) -> "Gap":
        return Gap(self.value, np.sqrt(self.down**2 + variance + 1e-60), np.sqrt(self.up**2 + variance + 1e-60))


def _catching_up(lower: Gap, higher: Gap) -> Array:
    """How much of a gap may be only that one end is a little further along, from the last step of each."""
    return (np.maximum(lower.value - lower.down, 0) + np.maximum(-higher.value - higher.up, 0)) / 2


def find_drivers(times: Times, least: float, fit_curves: Callable[[Pseudobulk], Columns], bulk: Pseudobulk) -> Columns:
    """Genes × lineages of the effect, on the scale of the predictor, with its test against ``least`` and its onset."""
    curves = fit_curves(bulk)
    status = bulk.status()
    last, before, beside = (Pools(bulk, member) for member in _windows(times, bulk.bins))
    usable = np.broadcast_to(last.n_cells >= FEWEST_OWN_CELLS, (len(status), len(times.lineages)))
    status = np.where(usable & (usable[0].sum() > 1), status[:, None], TOO_FEW_CELLS).astype(object)
    if not (status == TESTED).any() or "value" not in curves:
        return {"status": status}
    columns, doubt = _at_the_ends(bulk, last, before, beside, usable, least)
    courses = Courses.of(times, bulk, curves, usable[0])
    columns["time"] = np.tile(times.ranges[:, 1], (len(status), 1))
    for name in ("onset", "onset_lower", "onset_upper"):
        columns[name] = np.full(status.shape, np.nan)
    for lineage in np.flatnonzero(usable[0]).tolist():
        own = {name: values[:, lineage] for name, values in columns.items()}
        _add_pulses(own, courses, lineage, doubt[:, lineage], least)
        found = np.flatnonzero(own["pval_higher"] < LEVEL)
        onsets = courses.onsets(lineage, found, own["time"][found])
        own["onset"][found], own["onset_lower"][found], own["onset_upper"][found] = onsets
    for name in ("time", "onset", "onset_lower", "onset_upper"):
        columns[name] = times.in_units(columns[name])
    return only_tested(columns, status) | {name: curves[name] for name in ("value", "variance")}


def _windows(times: Times, bins: Bins) -> Array:
    """Three masks of bins × lineages: its end, the stretch before that, and other lineages at the time of its end."""
    windows = np.zeros((3, len(bins), len(times.lineages)))
    for lineage, own in enumerate(times.own.T):
        rows = np.flatnonzero(own[bins.group])
        if not len(rows):
            continue
        rows = rows[np.argsort(-bins.time[rows])]
        n_cells = bins.n_cells[rows]
        later = np.cumsum(n_cells) - n_cells / 2
        size = max(_END_SHARE * n_cells.sum(), _END_CELLS, later[0])
        end = rows[later <= size]
        windows[0, end, lineage] = 1
        windows[1, rows[(size < later) & (later <= 2 * size)], lineage] = 1
        meanwhile = (bins.time[end].min() <= bins.time) & (bins.time <= bins.time[end].max())
        windows[2, meanwhile & ~times.on_lineage[bins.group, lineage], lineage] = 1
    return windows


def _level(pools: Pools) -> Level:
    bulk = pools.bulk
    mean = pools.average(bulk.mean)
    count = bulk.precision.inverse_count
    around_zero = pools.variance(bulk.squared_error(np.zeros(1)))
    variance = around_zero - mean * (2 * pools.variance(count * bulk.mean) - mean * pools.precision.inverse_count)
    variance = variance * pools.n_cells / np.maximum(pools.n_cells - 2, 1)
    if not bulk.family.log_link:
        return Level(mean, np.maximum(variance, 0), np.zeros(mean.shape))
    # A few cells can agree by chance, but no better than Poisson counts.
    half_count = np.broadcast_to(pools.precision.inverse_depth / 2, mean.shape)
    return Level(mean, np.maximum(variance, (mean + half_count) * pools.precision.inverse_depth), half_count)


def _at_the_ends(
    bulk: Pseudobulk, last: Pools, before: Pools, beside: Pools, usable: Array, least: float
) -> tuple[Columns, Array]:
    """The comparison of ends, and what doubt about the nuisance adds to its variance."""
    log_link = bulk.family.log_link
    end = _level(last)
    earlier = Level(*np.where(before.n_cells >= FEWEST_OWN_CELLS, _level(before), end))
    others_nuisance = (usable[0] @ last.nuisance - last.nuisance) / (usable[0].sum() - 1)
    doubt = np.column_stack([quadratic_form(bulk.effects.covariance, x) for x in last.nuisance - others_nuisance])
    share = np.maximum(last.n_cells, 1) / last.n_cells.sum()
    own_step = Gap.between(end, earlier, log_link)

    def against(counted: Array) -> tuple[Gap, Gap]:
        """The gap to the others, and their own last step."""
        others = end.of_others(counted)
        gap = Gap.between(end, others, log_link).widened(doubt)
        if log_link:
            down = np.maximum(gap.down, gap.value / end.highest_z(share))
            gap = Gap(gap.value, down, np.maximum(gap.up, -gap.value / others.highest_z(1 - share)))
        return gap, Gap.between(others, earlier.of_others(counted), log_link)

    gap, their_step = against(usable)
    # The gap may go on growing to the very last cell, and cells on the wrong lineage have narrowed it a little.
    growth = np.clip(own_step.value - their_step.value, 0, 0.25 * np.abs(gap.value) + gap.up)
    less = _catching_up(their_step, own_step)
    more = growth + _MISPLACED * np.maximum(gap.value, 0)
    z = (gap.value - less - least) / gap.down
    # A gene that one lineage loses does not drive all the rest.
    place = np.where(usable, end.mean, np.inf).argsort(axis=1).argsort(axis=1)
    strict, strict_step = against(usable & (place >= (usable[0].sum() - 2) // 2))
    strict_z = np.minimum(z, (strict.value - _catching_up(strict_step, own_step)) / strict.down)
    strict_z = np.minimum(strict_z, _z_before_it_is_lost(end, beside, usable, doubt))
    lower_z = (-gap.value - _catching_up(own_step, their_step) - least) / gap.up
    columns = {
        "effect": gap.value,
        "effect_lower": gap.value - less - Z_95 * gap.down,
        "effect_upper": gap.value + more + Z_95 * gap.up,
        "top": np.log(end.mean + end.half_count + 1e-30) if log_link else end.mean,
        "z": (gap.value - less) / gap.down,
        "pval": 2 * ndtr(-strict_z),
        "pval_higher": 2 * ndtr(-z),
        "pval_lower": 2 * ndtr(-lower_z),
    }
    return columns, doubt


def _z_before_it_is_lost(end: Level, beside: Pools, usable: Array, doubt: Array) -> Array:
    """Where longer lineages have more of a gene meanwhile than at their ends, the z against that, or else inf."""
    meanwhile = _level(beside)
    ceiling = np.where(usable, end.mean + Z_95 * np.sqrt(end.variance), -np.inf)
    second, highest = np.sort(ceiling, axis=1)[:, -2:].T[..., None]
    lost_later = meanwhile.mean - np.sqrt(meanwhile.variance) > np.where(ceiling == highest, second, highest)
    gap = Gap.between(end, meanwhile, beside.bulk.family.log_link).widened(doubt)
    return np.where(lost_later & (beside.n_cells >= _END_CELLS), gap.value / gap.down, np.inf)


def _add_pulses(own: Columns, courses: Courses, lineage: int, doubt: Array, least: float) -> None:
    """Join the test of a rise that is over by the end. Where that is the evidence, it gives the effect too."""
    pulse = courses.highest_pulse(lineage, doubt)
    pvalues = pulse.n_looks * 2 * ndtr(-(pulse.margin - least) / pulse.sd) / _SHARE_FOR_PULSES
    is_pulse = (pvalues < LEVEL) & (pvalues < own["pval"]) & (own["pval"] > 1e-3)
    effect = {
        "effect": pulse.effect,
        "effect_lower": pulse.margin - Z_95 * pulse.sd,
        "effect_upper": pulse.effect + Z_95 * pulse.sd,
        "top": pulse.top,
        "z": pulse.margin / pulse.sd,
        "time": pulse.time,
    }
    for name, values in effect.items():
        own[name][is_pulse] = values[is_pulse]
    for name in ("pval", "pval_higher"):
        own[name][:] = np.clip(np.fmin(own[name] / (1 - _SHARE_FOR_PULSES), pvalues), SMALLEST_P, 1)
