"""Each gene's switch, with its intervals, in the user's units."""

import numpy as np

from credtime.arrays import Array
from credtime.genes.onset import Spread, fit_spread, time_errors
from credtime.genes.sigmoid import STEEPEST, Form, Problem, Sigmoids, fit_sigmoids
from credtime.genes.study import Columns, Study
from credtime.genes.sums import Binned

_Z = 1.96
_LOGISTIC_SD = np.pi / np.sqrt(3)


def gaussian_switches(study: Study, binned: Binned, form: Form, random: np.random.Generator) -> Columns:
    """Fit and describe the sigmoids of one fold's genes, with Gaussian noise."""
    knots, problem = binned.axis.knots, Problem.of(binned, form)
    fit, grid = fit_sigmoids(knots, problem, form)
    spread = fit_spread(knots, problem, fit, grid, fit.squares / max(binned.residual_df - 3, 1), form.periodic)
    variance = fit.squares / max(binned.n_cells, 1)
    likelihood = {"sigma2": variance, "loglik": -binned.n_cells / 2 * (np.log(2 * np.pi * variance) + 1)}
    return describe(study, binned.fold, fit, spread, form, random) | likelihood


def describe(
    study: Study, fold: int, fit: Sigmoids, spread: Spread, form: Form, random: np.random.Generator
) -> Columns:
    """The columns of the table, and under ``"draws"`` joint draws of the switch times."""
    onset, steepness = fit.onset, np.abs(fit.slope)
    below, above = np.maximum(onset - spread.onset[:, 0], 0), np.maximum(spread.onset[:, 1] - onset, 0)
    gentlest, steepest = np.minimum(spread.slope[:, 0], steepness), np.maximum(spread.slope[:, 1], steepness)
    draws = random.permuted(spread.onset[:, 2:], axis=1)
    if study.draws is not None:
        shifts, blur = time_errors(study, fold, onset)
        moved = _Z**2 * (shifts**2).mean(axis=1)
        below, above = np.sqrt(below**2 + moved), np.sqrt(above**2 + moved)
        draws += shifts
        # Error in the cells' times flattens a switch, so the true one may be steeper than any that fits.
        width = np.maximum(steepest**-2.0 - (blur / _LOGISTIC_SD) ** 2, STEEPEST**-2.0)
        steepest = np.maximum(width**-0.5, steepest)
    lower, upper = onset - below, onset + above
    if form.periodic:  # report the switch that turns the gene on
        turned = (onset + 0.5 * (fit.height < 0)) % 1 - onset
        onset, lower, upper, draws = onset + turned, lower + turned, upper + turned, draws + turned[:, None]
    elif form.baseline:
        lower, upper = np.maximum(lower, 0), np.minimum(upper, 1)
    flipped = (fit.height < 0) & form.baseline
    sign = np.sign(fit.slope) * np.where(flipped & (not form.periodic), -1, 1) / study.span
    return {
        "mu0": np.where(flipped, -fit.height, fit.height) / 2,
        "k": sign * steepness,
        "t0": study.in_units(onset),
        "t0_lower": study.in_units(lower),
        "t0_upper": study.in_units(upper),
        "k_lower": np.minimum(sign * gentlest, sign * steepest),
        "k_upper": np.maximum(sign * gentlest, sign * steepest),
        "baseline": fit.baseline + fit.height * flipped,
        "draws": study.in_units(draws),
    }


def switch_curves(columns: Columns, time: Array, period: float | None) -> Array:
    """Genes × times: the mean that the columns of `describe` stand for."""
    unit = period or 1.0
    fit = Sigmoids(columns["t0"] / unit, columns["k"] * unit, 2 * columns["mu0"], columns["baseline"], columns["k"])
    return fit.at(time / unit, bool(period))
