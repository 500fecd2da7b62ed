"""Each gene's switch, with its intervals, in the user's units."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.special import logit

from credtime.arrays import Array
from credtime.genes.depth import mean_thinned_log
from credtime.genes.onset import N_DRAWS, Spread, fit_spread, time_errors
from credtime.genes.sigmoid import STEEPEST, Dictionary, Form, Problem, Sigmoids
from credtime.genes.study import Columns, Study
from credtime.genes.sums import Binned
from credtime.machine import in_parallel

_Z = 1.96
_UNCANCELLED = 0.15
_LARGEST_FOLD = 25  # a gene that is wholly off has no midpoint as a logarithm
_SCALES = np.arange(N_DRAWS) * 0.618 % 1  # from logs to counts: in one draw, the same for every gene
_LOGISTIC_SD = np.pi / np.sqrt(3)


Fitter: TypeAlias = Callable[[Dictionary, Binned], tuple[Sigmoids, Spread, Columns]]


def fit_switches(study: Study, binned: Binned, form: Form, fitter: Fitter, random: np.random.Generator) -> Columns:
    """Fit and describe the sigmoids of one fold's genes."""
    chunks = binned.chunks()
    dictionary = Dictionary.of(binned.axis.knots, form).normalised(Problem.of(binned.part(slice(1)), form))
    fits, spreads, noises = zip(*in_parallel(partial(fitter, dictionary), chunks), strict=True)
    fit, spread = Sigmoids(*np.hstack(fits)), Spread(*map(np.concatenate, zip(*spreads, strict=True)))
    noise = {name: np.concatenate([part[name] for part in noises]) for name in noises[0]}
    return _describe(study, binned.fold, fit, spread, form, random) | noise


def fit_gaussian(dictionary: Dictionary, binned: Binned) -> tuple[Sigmoids, Spread, Columns]:
    problem = Problem.of(binned, dictionary.form)
    fit, grid = dictionary.fit(problem, normalised=True)
    unbiased, variance = fit.squares / max(binned.residual_df - 3, 1), fit.squares / max(binned.n_cells, 1)
    likelihood = {"sigma2": variance, "loglik": -binned.n_cells / 2 * (np.log(2 * np.pi * variance) + 1)}
    return fit, fit_spread(dictionary.knots, problem, fit, grid, unbiased, dictionary.form), likelihood


def _describe(
    study: Study, fold: int, fit: Sigmoids, spread: Spread, form: Form, random: np.random.Generator
) -> Columns:
    """The columns of the table, and under ``"draws"`` joint draws of the switch times."""
    onset, steepness = fit.onset, np.abs(fit.slope)
    below, above = np.maximum(onset - spread.onset[:, 0], 0), np.maximum(spread.onset[:, 1] - onset, 0)
    gentlest, steepest = np.minimum(spread.slope[:, 0], steepness), np.maximum(spread.slope[:, 1], steepness)
    draws = random.permuted(spread.onset[:, 2:], axis=1)
    earliest = latest = np.zeros(len(onset))
    if study.scale != "log" and form.baseline and not form.periodic:
        earliest, latest = _midpoint_range(study, fit)
        draws += np.where(fit.height > 0, earliest, latest)[:, None] + np.outer(
            np.sign(fit.height) * (latest - earliest), _SCALES
        )
    if study.draws is not None and np.isfinite(study.time[:, fold]).any():
        shifts, blur = time_errors(study, fold, onset)
        # Where cells thin out, errors in their times do not cancel, and carry the switch a part of their size.
        moved = _Z**2 * ((shifts**2).mean(axis=1) + (_UNCANCELLED * blur) ** 2)
        below, above = np.sqrt(below**2 + moved), np.sqrt(above**2 + moved)
        draws += shifts
        # Error in the cells' times flattens a switch, so the true one may be steeper than any that fits.
        width = np.maximum(steepest**-2.0 - (blur / _LOGISTIC_SD) ** 2, STEEPEST**-2.0)
        steepest = np.maximum(width**-0.5, steepest)
    lower, upper = onset + earliest - below, onset + latest + above
    if form.periodic:  # report the switch that turns the gene on
        turned = (onset + 0.5 * (fit.height < 0)) % 1 - onset
        onset, lower, upper, draws = onset + turned, lower + turned, upper + turned, draws + turned[:, None]
    elif form.baseline:
        lower, upper = np.maximum(lower, 0), np.minimum(upper, 1)
    draws *= study.span
    draws += study.origin
    flipped = (fit.height < 0) & form.baseline
    sign = np.sign(fit.slope) * np.where(flipped & (not form.periodic), -1, 1) / study.span
    return {
        "mu0": np.where(flipped, -fit.height, fit.height) / 2,
        "k": sign * steepness,
        "t0": study.in_units(onset),
        "t0_lower": study.in_units(lower),
        "t0_upper": study.in_units(upper),
        "k_median": sign * spread.slope[:, 2],
        "k_lower": np.minimum(sign * gentlest, sign * steepest),
        "k_upper": np.maximum(sign * gentlest, sign * steepest),
        "baseline": fit.baseline + fit.height * flipped,
        "draws": draws,
    }


def _midpoint_range(study: Study, fit: Sigmoids) -> tuple[Array, Array]:
    """How much earlier and later than the onset the mean is half way, as a logarithm and as a count.

    A logged count is a log where counts are high and is nearly linear where they are low, and nothing in the data says
    on which scale a gene's course is symmetric.
    """
    means = np.geomspace(1e-3, 1e7, 200)
    logged = mean_thinned_log(means) if study.thinned else np.log1p(means)
    low, high = np.minimum(fit.baseline, fit.baseline + fit.height), np.maximum(fit.baseline, fit.baseline + fit.height)
    top = np.interp(high, logged, means)
    bottom = np.maximum(np.interp(low, logged, means), top / _LARGEST_FOLD)
    levels = np.interp(np.log([bottom, np.sqrt(bottom * top), (bottom + top) / 2, top]), np.log(means), logged)
    share = np.clip((levels[1:3] - levels[0] + 1e-12) / (levels[3] - levels[0] + 2e-12), 0.05, 0.95)
    shifts = logit(share) * np.sign(fit.height) / fit.slope
    return np.minimum(shifts.min(axis=0), 0), np.maximum(shifts.max(axis=0), 0)


def switch_curves(columns: Columns, time: Array, period: float | None) -> Array:
    """Genes × times: the mean that the columns of a table stand for."""
    unit = period or 1.0
    fit = Sigmoids(columns["t0"] / unit, columns["k"] * unit, 2 * columns["mu0"], columns["baseline"], columns["k"])
    return fit.at(time / unit, bool(period))
