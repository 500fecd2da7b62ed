"""Tests on samples: of a course that differs between conditions, and of a change with time that donors share."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import stdtr

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.genes.core.bins import few_shapes
from credtime.genes.core.columns import NO_SHARED_TIME, TESTED, TOO_FEW_DONORS, Columns, only_tested
from credtime.genes.core.families import Moments, Precision
from credtime.genes.core.null import LEVEL
from credtime.genes.core.pseudobulk import Pools, Pseudobulk, on_each_lineage
from credtime.genes.core.regression import Residuals, regress
from credtime.genes.core.samples import Coefficients, Estimates, Noise, Samples, best_of, regress_samples
from credtime.genes.core.times import Times
from credtime.numerics.groups import group_means, indicator, renumbered
from credtime.numerics.whitening import extended, with_intercept

_N_WINDOWS = 5
BINS_OF_A_SAMPLE = 3 * _N_WINDOWS
_LEAST_WITHIN = 0.1  # of the variance of time: with less inside the samples, each sample is one point in time


@dataclass(frozen=True)
class Departures:
    """How each sample departs from a curve that all share, on one lineage."""

    bulk: Pseudobulk
    shared: Array  # genes × bins: that curve's predictor
    shifted: Array  # and with each sample at its own level
    weight: Array  # by which a bin's mean counts towards its sample's level
    spread: Array
    excess: Array
    noise: Noise

    @classmethod
    def from_curve(cls, bulk: Pseudobulk, curve: Array, covariates: Array, by_donor: bool) -> "Departures":
        """``curve`` has the intercept and any columns of time, and ``covariates`` a row for each bin."""
        design = extended(curve, covariates)
        fit = regress(bulk, design)
        family = bulk.family
        shared = fit.coefficients @ _without_covariates(design, curve.shape[1], covariates).T
        # At the level of all cells, since the reference may have no counts of a gene at all.
        shared += _shifts(Pools(bulk, np.ones((len(bulk.bins), 1))), shared, fit.spread, exactly=True)
        sample = renumbered(bulk.bins.sample)
        expected = family.moments(shared, fit.spread, bulk.precision)
        pools = Pools(bulk, indicator(sample), expected.slope / expected.variance)
        shifted = fit.predictor + _shifts(pools, fit.predictor, fit.spread)[:, sample]
        unit = np.ones(len(fit.spread)) if family.log_link else (fit.spread * np.sqrt(fit.excess))[:, 0]
        noise = Noise(by_donor, unit, max(bulk.n_cells - design.shape[1], 1), bulk.effects.covariance)
        return cls(bulk, shared, shifted, expected.slope / expected.variance, fit.spread, fit.excess, noise)

    def levels(self, rows: Array) -> Estimates:
        """Each sample's mean departure in these bins. Samples with none of them are left out."""
        bulk = self.bulk.rows(rows)
        family = self.bulk.family
        pools = Pools(bulk, indicator(renumbered(bulk.bins.sample)), self.weight[:, rows])
        shifted = self.shifted[:, rows]
        value = _shifts(pools, self.shared[:, rows], self.spread)
        expected = [family.moments(x, self.spread, bulk.precision).mean for x in (shifted, self.shared[:, rows])]
        own, common = (_pooled_moments(pools, mean, self.spread) for mean in expected)
        # A sample that has a few counts by chance would otherwise seem the more precise for it.
        variance = np.maximum(own.variance / own.slope**2, common.variance / common.slope**2)
        observed = pools.variance(bulk.squared_error(expected[0])) / own.slope**2
        return self._estimates(value, variance, observed, pools.nuisance)

    def slopes(self, contrast: Array) -> Estimates:
        """Each sample's coefficient on a function of time, by one step from its own level."""
        score, weight, observed = self._residuals
        sample = renumbered(self.bulk.bins.sample)
        n_cells = self.bulk.bins.n_cells
        member = indicator(sample)
        plain = contrast - ((n_cells * contrast) @ member / (n_cells @ member))[sample]
        nuisance = (self.bulk.nuisance.T * n_cells * plain) @ member / ((n_cells * plain**2) @ member + 1e-9)
        # Each sample's sums with the powers of the contrast, from which each gene's own centre is then taken out.
        powers = [member * plain[:, None] ** power for power in range(3)]
        (total, first, second), seen_sums = ([x @ power for power in powers] for x in (weight, observed))
        centre = first / total
        information = np.maximum(second - centre * first, 0) + 1e-6 * total.mean(axis=1, keepdims=True)
        value = (score @ powers[1] - centre * (score @ powers[0])) / information
        seen = np.maximum(seen_sums[2] - centre * (2 * seen_sums[1] - centre * seen_sums[0]), 0) / information**2
        return self._estimates(value, 1 / information, seen, nuisance.T)

    def _estimates(self, value: Array, modelled: Array, observed: Array, nuisance: Array) -> Estimates:
        """The cells that weigh most in an estimate may scatter more than the gene's others."""
        ratio = (observed / modelled**2).sum(axis=1, keepdims=True) / (1 / modelled).sum(axis=1, keepdims=True)
        return Estimates(value, modelled * np.maximum(self.excess, ratio), observed, nuisance)

    @cached_property
    def _residuals(self) -> Residuals:
        return Residuals.at(self.bulk, self.bulk.family.moments(self.shifted, self.spread, self.bulk.precision))


def sample_tests(times: Times, samples: Samples, known: Array, least: float, bulk: Pseudobulk) -> Columns:
    """Genes × lineages. Without covariates, the test of time. ``known`` is the nuisance that has one value a sample."""
    compares = samples.covariates.shape[1] > 0
    test = (
        partial(_between_conditions, times, samples, known, least) if compares else partial(_along_time, times, known)
    )
    found = on_each_lineage(times, test, bulk)
    reason = NO_SHARED_TIME if samples.donor is None else TOO_FEW_DONORS
    return only_tested(found, np.where((found["status"] == TESTED) & np.isnan(found["pval"]), reason, found["status"]))


def _along_time(times: Times, known: Array, bulk: Pseudobulk) -> Columns:
    shapes, weights, of_samples, spans_time = _shapes(bulk, times.periodic)
    ones = np.ones((len(bulk.bins), 1))
    known = known[np.unique(bulk.bins.sample)]
    departures = Departures.from_curve(bulk, ones, ones[:, :0], by_donor=True)
    if spans_time:
        mean = np.ones((len(known), 1))
        fits = [regress_samples(departures.slopes(x), departures.noise, None, mean[:, :0], mean) for x in shapes.T]
    else:
        levels = departures.levels(ones[:, 0] > 0)
        block = np.zeros(len(known), np.intp)
        fits = [regress_samples(levels, departures.noise, block, known, x[:, None]) for x in of_samples.T]
    return {"pval": best_of([fit.pval for fit in fits], weights)}


def _between_conditions(times: Times, samples: Samples, known: Array, least: float, bulk: Pseudobulk) -> Columns:
    shapes, weights, of_samples, spans_time = _shapes(bulk, times.periodic)
    size = int(np.clip(bulk.n_cells ** (1 / 3), 5, 12))
    splines = spline_basis(bulk.bins.ranks(), size, periodic=times.periodic)
    curve = with_intercept(splines if spans_time else splines[:, :0])
    departures = Departures.from_curve(bulk, curve, samples.covariates[bulk.bins.sample], samples.donor is not None)
    present = np.unique(bulk.bins.sample)
    noise = departures.noise
    block = samples.blocks(present)
    tested = samples.covariates[present]
    beside = known[present]
    levels = departures.levels(np.ones(len(bulk.bins), bool))
    shared = None
    if spans_time:
        fits = [regress_samples(departures.slopes(x), noise, block, beside[:, :0], tested) for x in shapes.T]
    else:
        # What the shared curve misses passes for a difference, so it gets a third shape where samples allow.
        ramp = group_means(bulk.bins.ranks()[:, None], renumbered(bulk.bins.sample))
        spare = len(present) - block.max() - 2 * tested.shape[1] - 3
        shared = np.hstack([of_samples[:, :2], ramp])[:, : max(spare, 2)]
        with_levels = np.hstack([shared, tested])
        fits = [
            regress_samples(levels, noise, block, beside, tested * x[:, None], with_levels) for x in of_samples.T[:2]
        ]
    level = regress_samples(levels, noise, block, beside, tested, shared)
    columns = {"pval": best_of([fit.pval for fit in fits], weights[: len(fits)]), "pval_level": level.pval}
    columns |= _largest_difference(times, samples, known, least, departures, level)
    if least:
        columns["pval"] = np.maximum(columns["pval"], columns["pval_least"])
    del columns["pval_least"]
    return columns


def _largest_difference(
    times: Times, samples: Samples, known: Array, least: float, departures: Departures, level: Coefficients
) -> Columns:
    """The surest large difference among the terms and the windows of time, and the stretch over which it lasts."""
    bins = departures.bulk.bins
    fits = []
    spans = []
    window = renumbered((bins.ranks() * _N_WINDOWS).astype(int))
    for rows in window == np.arange(window.max() + 1)[:, None]:
        at = np.unique(bins.sample[rows])
        design = samples.blocks(at), known[at], samples.covariates[at]
        fits.append(regress_samples(departures.levels(rows), departures.noise, *design))
        spans.append([bins.time[rows].min(), bins.time[rows].max()])
    if all(np.isnan(fit.pval).all() for fit in fits):  # each window has too few samples
        fits = [level]
        spans = [[bins.time.min(), bins.time.max()]]
    n_looks = max(sum(np.count_nonzero(np.isfinite(fit.value[0])) for fit in fits), 1) * len(times.lineages)
    value, sd, df = (np.stack([getattr(fit, name) for fit in fits], axis=2) for name in ("value", "sd", "df"))
    half = np.stack([fit.half_width(LEVEL / n_looks) for fit in fits], axis=2)  # holds whichever look is chosen
    genes = np.arange(len(value))
    surest = np.nan_to_num(np.abs(value) - half, nan=-np.inf).reshape(len(genes), -1).argmax(axis=1)
    term, best = np.divmod(surest, len(fits))
    effect, width, error = (x[genes, term, best] for x in (value, half, sd))
    # The stretch runs on each side until the difference is under half of its size.
    steps = np.arange(len(fits))
    small = ~(value[genes, term] * effect[:, None] >= effect[:, None] ** 2 / 2)
    first = np.where(small & (steps < best[:, None]), steps + 1, 0).max(axis=1)
    last = np.where(small & (steps > best[:, None]), steps - 1, len(fits) - 1).min(axis=1)
    level_half = level.half_width(LEVEL)[genes, term]
    return {
        "term": term,
        "effect": effect,
        "effect_lower": effect - width,
        "effect_upper": effect + width,
        "effect_start": times.in_units(np.array(spans)[first, 0]),
        "effect_end": times.in_units(np.array(spans)[last, 1]),
        "effect_level": level.value[genes, term],
        "effect_level_lower": level.value[genes, term] - level_half,
        "effect_level_upper": level.value[genes, term] + level_half,
        "pval_least": np.minimum(2 * n_looks * stdtr(df[genes, 0, best], (least - np.abs(effect)) / error), 1),
    }


def _without_covariates(design: Array, n_shared: int, covariates: Array) -> Array:
    """The design as it would be in one condition.

    Its last columns are the covariates less what time foretells of them. Leaving those out would give the curve a
    share of the condition's effect, wherever the conditions differ in their times.
    """
    curve, added = np.hsplit(design, [n_shared])
    centred = covariates - covariates.mean(axis=0)
    rest = centred - curve @ (curve.T @ centred) / len(curve)
    return np.hstack([curve, added - centred @ np.linalg.lstsq(rest, added, rcond=1e-7)[0]])


def _shapes(bulk: Pseudobulk, periodic: bool) -> tuple[Array, Array, Array, bool]:
    """The shapes, their weights, their mean in each sample, and whether samples span time."""
    shapes, weights = few_shapes(bulk.bins, periodic)
    sample = renumbered(bulk.bins.sample)
    share = bulk.bins.n_cells / bulk.bins.n_cells.sum()
    member = indicator(sample)
    of_samples = ((shapes.T * share) @ member / (share @ member)).T
    return shapes, weights, of_samples, bool(share @ (shapes - of_samples[sample])[:, 0] ** 2 >= _LEAST_WITHIN)


def _pooled_moments(pools: Pools, expected: Array, spread: Array) -> Moments:
    """Of each pool's mean, from those that its bins are ``expected`` to have."""
    family = pools.bulk.family
    return family.moments(family.link(pools.average(expected), spread, pools.precision), spread, pools.precision)


def _shifts(pools: Pools, predictor: Array, spread: Array, exactly: bool = False) -> Array:
    """How far each pool's mean is from what ``predictor`` expects, on the scale of the predictor."""
    bulk = pools.bulk
    family = pools.bulk.family
    seen = pools.average(bulk.mean)
    expected = pools.average(family.moments(predictor, spread, bulk.precision).mean)
    precision = Precision(*(x / 1e6 for x in pools.precision)) if exactly else pools.precision
    return family.link(seen, spread, precision) - family.link(expected, spread, precision)


def on_shared_times(times: Times, condition: Array) -> Times:
    """Leave out the cells that have no cells of another condition to be compared with."""
    if times.periodic:
        return times
    group = times.group.copy()
    for fold, number in np.ndindex(group.shape[1], len(times.on_lineage)):
        cells = np.flatnonzero(times.group[:, fold] == number)
        time = times.time[cells, fold]
        reached = np.zeros(len(cells), int)
        for own in (time[condition[cells] == one] for one in np.unique(condition[cells])):
            # A condition's few stray cells do not extend its range.
            reached += (np.quantile(own, 0.005, method="lower") <= time) & (
                time <= np.quantile(own, 0.995, method="higher")
            )
        group[cells[reached < 2], fold] = -1
    return replace(times, group=group)
