"""How sure a switch is: the posterior of its time and slope, given the cells' times."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.genes.algebra import quadratic_form
from credtime.genes.switches.sigmoid import (
    GENTLEST,
    GRID_ONSETS,
    GRID_SLOPES,
    STEEPEST,
    Form,
    Problem,
    Sigmoids,
    refine,
    unit_sigmoids,
)
from credtime.genes.times import N_DRAWS

LEVELS = np.r_[0.025, 0.975, (np.arange(N_DRAWS) + 0.5) / N_DRAWS]

_SLOPE_LEVELS = np.array([0.025, 0.975, 0.5])
_CLEAR = 20


class Spread(NamedTuple):
    onset: Array  # genes × LEVELS
    slope: Array  # genes × (lower, upper, median), all positive
    change_sd: Array  # genes: of the curve's range over the knots


def fit_spread(knots: Array, problem: Problem, fit: Sigmoids, grid: Array, variance: Array, form: Form) -> Spread:
    """Quantiles given the times: from the grid of sigmoids, or from the curvature where the grid is too coarse."""
    variance, onset_sd, slope_sd, change_sd = _curvature(knots, problem, fit, variance, form)
    # Only sigmoids that go the gene's way count. On a cycle the others are the same curves, half a turn later.
    weight = grid * (np.sign(fit.height) / np.sqrt(2 * variance)).astype(grid.dtype)[:, None]
    np.square(np.maximum(weight, 0, out=weight), out=weight)
    weight -= weight.max(axis=1, keepdims=True)
    weight = np.exp(np.maximum(weight, -60, out=weight), out=weight).reshape(-1, len(GRID_SLOPES), len(GRID_ONSETS))
    by_onset, by_slope = np.einsum("gso->go", weight), np.einsum("gso->gs", weight)
    step, start = 1 / len(GRID_ONSETS), np.zeros(len(weight), int)
    if form.periodic:  # cut the circle opposite the estimate
        start = np.round((fit.onset - 0.5) / step).astype(int)
        by_onset = np.take_along_axis(by_onset, (start[:, None] + np.arange(len(GRID_ONSETS))) % len(GRID_ONSETS), 1)
    onset = (start[:, None] + _quantiles(by_onset, LEVELS)) * step
    ratio = np.log(GRID_SLOPES[1] / GRID_SLOPES[0])
    slope = GRID_SLOPES[0] * np.exp((_quantiles(by_slope, _SLOPE_LEVELS) - 0.5) * ratio)
    slope[by_slope[:, 0] > 0.05 * by_slope.sum(axis=1), 0] = GENTLEST
    slope[by_slope[:, -1] > 0.05 * by_slope.sum(axis=1), 1] = STEEPEST
    sharp = (onset_sd < 0.7 * step) & (onset[:, 1] - onset[:, 0] < 4 * step) & (slope_sd < 0.5)
    onset[sharp] = fit.onset[sharp, None] + onset_sd[sharp, None] * ndtri(LEVELS)
    sharp = slope_sd < 0.7 * ratio
    slope[sharp] = np.abs(fit.slope[sharp, None]) * np.exp(slope_sd[sharp, None] * ndtri(_SLOPE_LEVELS))
    return Spread(onset, slope, change_sd)


def at_median_slope(knots: Array, problem: Problem, fit: Sigmoids, spread: Spread, form: Form) -> Sigmoids:
    """The best sigmoid of the posterior's median slope. The best of all is often a step between two noisy cells."""
    if not form.baseline:
        return fit
    return refine(knots, problem, form, np.column_stack([fit.onset, spread.slope[:, 2]])[:, None], keep_slope=True)


def _curvature(
    knots: Array, problem: Problem, fit: Sigmoids, variance: Array, form: Form
) -> tuple[Array, Array, Array, Array]:
    """The noise variance near the switch, and the standard errors of the onset, the log slope and the whole change."""
    variance = np.maximum(variance, 1e-12 * problem.squares + 1e-30)
    onset_sd, slope_sd = np.full(len(variance), np.inf), np.full(len(variance), np.inf)
    explained = np.maximum(problem.variation(form) - fit.squares, 0) / variance
    # As if the shape were known, and half as much again since it is not.
    change_sd = 1.5 * np.ptp(fit.at(extremes(fit, form), form.periodic), axis=1) / np.sqrt(explained + 1e-9)
    genes = np.flatnonzero(explained > _CLEAR)  # the rest are wide on any grid
    if not len(genes):
        return variance, onset_sd, slope_sd, change_sd
    part, (onset, slope, height, baseline, _) = problem.part(genes), (x[genes, None] for x in fit)
    weights, curve = part.weights, unit_sigmoids(knots, onset[:, 0], slope[:, 0], form.periodic)
    bend, along, since = curve * (1 - curve), 1.0, knots - onset
    if form.periodic:
        along, since = np.cos(2 * np.pi * since), np.sin(2 * np.pi * since) / (2 * np.pi)
    # Counts are noisier where they are higher, and it is the cells near the switch that place it.
    mean, focus = baseline + height * curve, bend**2 + 1e-12
    local = part.second - mean * (2 * part.first - mean * weights)
    near = np.maximum((focus * weights).sum(axis=1), 1e-30)
    excess = (focus * local).sum(axis=1) / near * weights.sum(axis=1) / np.maximum(local.sum(axis=1), 1e-30)
    overall = variance[genes]
    variance[genes] *= np.clip(1 + (excess - 1) * near / (near + 10 * focus.max(axis=1)), 0.5, 10)
    columns = np.stack([height * slope * bend * along, height * slope * bend * since, curve], axis=1)
    shared = columns @ part.overlap.mT
    information = (columns * weights[:, None]) @ columns.mT - shared @ shared.mT
    information += np.eye(3) * (1e-9 * np.abs(information) + 1e-30)
    inverse, rows = np.linalg.inv(information), np.arange(len(genes))
    onset_sd[genes], slope_sd[genes] = (np.sqrt(np.abs(inverse[:, j, j]) * variance[genes]) for j in (0, 1))
    across = columns[rows, :, curve.argmax(axis=1)] - columns[rows, :, curve.argmin(axis=1)]
    change_sd[genes] = np.sqrt(np.abs(quadratic_form(inverse, across)) * np.maximum(overall, variance[genes]))
    return variance, onset_sd, slope_sd, change_sd


def extremes(fit: Sigmoids, form: Form) -> Array:
    """Genes × 2: the times of the two levels that each switch goes between."""
    return fit.onset[:, None] + np.array([-0.25, 0.25]) if form.periodic else np.tile([0.0, 1.0], (len(fit.onset), 1))


def _quantiles(weight: Array, levels: Array) -> Array:
    """Rows × levels, in units of the bins of these histograms."""
    n_rows, n_bins = weight.shape
    cumulative = np.zeros((n_rows, n_bins + 1))
    cumulative[:, 1:] = np.cumsum(weight, axis=1, dtype=float)
    row = np.arange(n_rows)[:, None]
    cumulative = cumulative / cumulative[:, -1:] + 2 * row  # one rising sequence, for one search
    return np.interp(levels + 2 * row, cumulative.ravel(), np.tile(np.arange(n_bins + 1.0), n_rows))
