"""How sure a switch is: the posterior of its time and slope, given the cells' times."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.engine.grid import midpoints, quantiles
from credtime.genes.core.null import LEVEL
from credtime.genes.core.stacks import inverse, quadratic_form
from credtime.genes.core.times import N_DRAWS
from credtime.genes.switches.dictionary import GRID_ONSETS, GRID_SLOPES
from credtime.genes.switches.sigmoid import GENTLEST, STEEPEST, Form, Problem, Sigmoids, gram_at, refine, unit_sigmoids

CLEAR = 20  # a switch that explains less than this many times the noise's variance is wide on any grid

_LEVELS = np.array([LEVEL / 2, 1 - LEVEL / 2, 0.5])
_SLOPE_STEP = np.log(GRID_SLOPES[1] / GRID_SLOPES[0])


class Spread(NamedTuple):
    onset: Array  # genes × (lower, upper, then `N_DRAWS` even quantiles)
    slope: Array  # genes × (lower, upper, median), all positive
    change_sd: Array  # genes: of the curve's range over the knots
    likeliest: Array  # genes: roughly, the best onset at the median slope


def fit_spread(problem: Problem, fit: Sigmoids, grid: Array, variance: Array) -> Spread:
    """Quantiles given the times: from the grid of sigmoids, or from the curvature where the grid is too coarse."""
    variance, onset_sd, slope_sd, change_sd = _curvature(problem, fit, variance)
    # Only sigmoids that go the gene's way count. On a cycle the others are the same curves, half a turn later.
    weight = grid * (np.sign(fit.height) / np.sqrt(2 * variance)).astype(grid.dtype)[:, None]
    np.square(weight.clip(0, np.inf, out=weight), out=weight)
    weight -= weight.max(axis=1, keepdims=True)
    weight = np.exp(weight.clip(-60, 0, out=weight), out=weight).reshape(-1, len(GRID_SLOPES), len(GRID_ONSETS))
    by_onset = np.einsum("gso->go", weight)
    by_slope = weight.reshape(-1, len(GRID_ONSETS)).dot(np.ones(len(GRID_ONSETS), weight.dtype)).reshape(len(grid), -1)
    step = 1 / len(GRID_ONSETS)
    start = np.zeros(len(weight), int)
    if problem.form.periodic:  # cut the circle opposite the estimate
        start = np.round((fit.onset - 0.5) / step).astype(int)
        by_onset = np.take_along_axis(by_onset, (start[:, None] + np.arange(len(GRID_ONSETS))) % len(GRID_ONSETS), 1)
    levels = np.r_[_LEVELS[:2], midpoints(N_DRAWS)]
    onset = _quantiles(by_onset, levels)
    rows = _quantiles(by_slope, _LEVELS)
    onset += start[:, None]
    onset *= step
    slope = GRID_SLOPES[0] * np.exp((rows - 0.5) * _SLOPE_STEP)
    at_a_limit = 0.05 * by_slope.sum(axis=1)
    slope[by_slope[:, 0] > at_a_limit, 0] = GENTLEST
    slope[by_slope[:, -1] > at_a_limit, 1] = STEEPEST
    likeliest = GRID_ONSETS[weight[np.arange(len(weight)), rows[:, 2].astype(int)].argmax(axis=1)]
    sharp = (onset_sd < 0.7 * step) & (onset[:, 1] - onset[:, 0] < 4 * step) & (slope_sd < 0.5)
    onset[sharp] = fit.onset[sharp, None] + onset_sd[sharp, None] * ndtri(levels)
    sharp = slope_sd < 0.7 * _SLOPE_STEP
    slope[sharp] = np.abs(fit.slope[sharp, None]) * np.exp(slope_sd[sharp, None] * ndtri(_LEVELS))
    return Spread(onset, slope, change_sd, np.where(np.isfinite(onset_sd), fit.onset, likeliest))


def at_median_slope(problem: Problem, fit: Sigmoids, spread: Spread) -> Sigmoids:
    """The best sigmoid of the posterior's median slope. The best of all is often a step between two noisy cells."""
    if not problem.form.baseline:
        return fit
    starts = np.column_stack([spread.likeliest, spread.slope[:, 2]])[:, None]
    return refine(problem, starts, keep_slope=True)


def _curvature(problem: Problem, fit: Sigmoids, variance: Array) -> tuple[Array, Array, Array, Array]:
    """The noise variance, and the standard errors of the onset, the log slope and the whole change."""
    variance = np.maximum(variance, 1e-12 * problem.squares + 1e-30)
    onset_sd, slope_sd = np.full(len(variance), np.inf), np.full(len(variance), np.inf)
    explained = np.maximum(problem.variation - fit.squares, 0) / variance
    ends = extremes(fit, problem.form)
    levels = unit_sigmoids(ends, fit.onset, fit.slope, problem.form.periodic)
    # As if the shape were known, and half as much again since it is not.
    change_sd = 1.5 * np.abs(fit.height * (levels[:, 1] - levels[:, 0])) / np.sqrt(explained + 1e-9)
    clear = explained > CLEAR
    if not clear.any():
        return variance, onset_sd, slope_sd, change_sd
    onset, slope, height, ends, levels = (x[clear] for x in (*fit[:3], ends, levels))
    # The covariance of the height, the logit and the slope, but for the last two's factors of the height.
    gram = gram_at(problem, fit, clear)
    scale = 1 / np.sqrt(np.abs(np.einsum("gii->gi", gram)) + 1e-100)
    scale = scale[:, :, None] * scale[:, None]
    covariance = inverse(gram * scale) * scale
    periodic = problem.form.periodic
    pivot = onset if periodic else np.clip(onset, 0, 1)
    of_onset = quadratic_form(covariance[:, 1:, 1:], np.column_stack([np.ones(len(onset)), onset - pivot]))
    for sd, unit in ((onset_sd, of_onset), (slope_sd, covariance[:, 2, 2])):
        sd[clear] = np.sqrt(np.abs(unit) * variance[clear]) / np.abs(height * slope)
    # How the two levels move with each of the three. On a cycle they are the extremes, which the onset only shifts.
    bend = levels * (1 - levels)
    since = np.array([-0.5, 0.5]) / np.pi if periodic else ends - pivot[:, None]
    across = np.hstack([np.diff(x) for x in (levels, np.zeros(bend.shape) if periodic else bend, bend * since)])
    change_sd[clear] = np.sqrt(np.abs(quadratic_form(covariance, across)) * variance[clear])
    return variance, onset_sd, slope_sd, change_sd


def extremes(fit: Sigmoids, form: Form, duty: Array | float = 0.5) -> Array:
    """Genes × 2: the times of the two levels that each switch goes between."""
    if form.periodic:
        return (fit.onset + duty / 2)[:, None] + np.array([-0.5, 0])
    return np.tile([0.0, 1.0], (len(fit.onset), 1))


def _quantiles(weight: Array, levels: Array) -> Array:
    """Rows × levels, in units of the bins of these histograms."""
    return quantiles((weight / weight.sum(axis=1, keepdims=True)).astype(np.float32), np.tile(levels, (len(weight), 1)))
