"""How sure a switch is: the posterior of its time and slope, widened by the uncertainty of the pseudotime."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.genes.sigmoid import GENTLEST, GRID_ONSETS, GRID_SLOPES, STEEPEST, Sigmoids, unit_sigmoids
from credtime.genes.study import Study
from credtime.genes.sums import Binned

N_DRAWS = 100
LEVELS = np.r_[0.025, 0.975, (np.arange(N_DRAWS) + 0.5) / N_DRAWS]

_CELLS_FOR_WARPS = 4000


class Spread(NamedTuple):
    onset: Array  # genes × LEVELS
    slope: Array  # genes × (lower, upper), both positive


def fit_spread(binned: Binned, fit: Sigmoids, grid: Array, periodic: bool) -> Spread:
    """Quantiles given the times: from the grid of sigmoids, or from the curvature where the grid is too coarse."""
    variance, onset_sd, slope_sd = _curvature(binned, fit, periodic)
    # Only sigmoids that go the gene's way count. On a cycle the others are the same curves, half a turn later.
    explained = np.maximum(grid * np.sign(fit.height).astype(np.float32)[:, None], 0) ** 2
    explained -= explained.max(axis=1, keepdims=True)
    explained /= 2 * variance.astype(np.float32)[:, None]
    weight = np.exp(np.maximum(explained, -60)).reshape(-1, len(GRID_ONSETS), len(GRID_SLOPES))
    by_onset, by_slope = weight @ np.ones(len(GRID_SLOPES), np.float32), np.ones(len(GRID_ONSETS), np.float32) @ weight
    step, start = 1 / len(GRID_ONSETS), np.zeros(len(weight), int)
    if periodic:  # cut the circle opposite the estimate
        start = np.round((fit.onset - 0.5) / step).astype(int)
        by_onset = np.take_along_axis(by_onset, (start[:, None] + np.arange(len(GRID_ONSETS))) % len(GRID_ONSETS), 1)
    onset = (start[:, None] + _quantiles(by_onset, LEVELS)) * step
    ratio = np.log(GRID_SLOPES[1] / GRID_SLOPES[0])
    slope = GRID_SLOPES[0] * np.exp((_quantiles(by_slope, LEVELS[:2]) - 0.5) * ratio)
    slope[by_slope[:, 0] > 0.05 * by_slope.sum(axis=1), 0] = GENTLEST
    slope[by_slope[:, -1] > 0.05 * by_slope.sum(axis=1), 1] = STEEPEST
    sharp = (onset_sd < 0.7 * step) & (onset[:, 1] - onset[:, 0] < 4 * step) & (slope_sd < 0.5)
    onset[sharp] = fit.onset[sharp, None] + onset_sd[sharp, None] * ndtri(LEVELS)
    sharp = slope_sd < 0.7 * ratio
    slope[sharp] = np.abs(fit.slope[sharp, None]) * np.exp(slope_sd[sharp, None] * ndtri(LEVELS[:2]))
    return Spread(onset, slope)


def _curvature(binned: Binned, fit: Sigmoids, periodic: bool) -> tuple[Array, Array, Array]:
    """The noise variance near the switch, and the standard errors of the onset and of the log slope."""
    occupancy, knots = binned.occupancy, binned.axis.knots
    n_genes, n_cells = len(fit.onset), max(binned.n_cells, 1)
    variance = fit.squares / max(binned.residual_df - 3, 1)
    onset_sd, slope_sd = np.full(n_genes, np.inf), np.full(n_genes, np.inf)
    clear = np.flatnonzero(binned.residual_squares - fit.squares > 12 * variance)  # the rest are wide on any grid
    onset, slope, height, baseline, _ = (x[clear] for x in fit)
    curve = unit_sigmoids(knots, onset, slope, periodic)
    bend, since = curve * (1 - curve), knots - onset[:, None]
    along, since = (np.cos(2 * np.pi * since), np.sin(2 * np.pi * since) / (2 * np.pi)) if periodic else (1, since)
    # Counts are noisier where they are higher, and it is the cells near the switch that place it.
    mean = baseline[:, None] + height[:, None] * curve
    local = binned.second[clear] - mean * (2 * binned.first[clear] - mean * occupancy)
    focus = bend**2 + 1e-12
    cells = focus @ occupancy / focus.max(axis=1)
    excess = (focus * local).sum(axis=1) / (focus @ occupancy) / np.maximum(local.sum(axis=1) / n_cells, 1e-30)
    variance[clear] *= np.clip(1 + (excess - 1) * cells / (cells + 10), 0.5, 10)
    change = (height * slope)[:, None] * bend
    columns = np.stack([change * along, change * since, curve], axis=1)
    shared = columns @ binned.overlap
    information = (columns * occupancy) @ columns.transpose(0, 2, 1) - shared @ shared.transpose(0, 2, 1)
    information += np.eye(3) * (1e-9 * np.abs(information).max(axis=(1, 2), initial=0) + 1e-30)[:, None, None]
    inverse = np.abs(np.linalg.inv(information))
    onset_sd[clear], slope_sd[clear] = (np.sqrt(inverse[:, j, j] * variance[clear]) for j in (0, 1))
    return variance, onset_sd, slope_sd


def _quantiles(weight: Array, levels: Array) -> Array:
    """Rows × levels, in units of the bins of these histograms."""
    n_rows, n_bins = weight.shape
    cumulative = np.zeros((n_rows, n_bins + 1))
    cumulative[:, 1:] = np.cumsum(weight, axis=1, dtype=float)
    row = np.arange(n_rows)[:, None]
    cumulative = cumulative / cumulative[:, -1:] + 2 * row  # one rising sequence, for one search
    return np.interp(levels + 2 * row, cumulative.ravel(), np.tile(np.arange(n_bins + 1.0), n_rows))


def time_errors(study: Study, fold: int, onset: Array) -> tuple[Array, Array]:
    """What the pseudotime's uncertainty does at each onset: its shift in each draw, and the sd of a cell's time.

    An onset is a place among the cells. In each draw, of any fold, it moves with the cells around it.
    """
    assert study.draws is not None
    cells = np.flatnonzero(np.isfinite(study.time[:, fold]))
    cells = cells[:: len(cells) // _CELLS_FOR_WARPS + 1]
    columns = np.linspace(0, study.draws.shape[1] - 1, N_DRAWS).astype(int)
    time = study.time[cells, fold]
    error = (study.draws[np.ix_(cells, columns)] - study.origin) / study.span - time[:, None]
    places = np.linspace(0, 1, 41)
    distance = _wrapped(time - places[:, None], study.periodic) / 0.04
    near = np.exp(-0.5 * (distance**2 - (distance**2).min(axis=1, keepdims=True)))
    near /= near.sum(axis=1, keepdims=True)
    error = _wrapped(np.nan_to_num(error), study.periodic)
    at = np.round(np.clip(onset % 1 if study.periodic else onset, 0, 1) * (len(places) - 1)).astype(int)
    return (near @ error)[at], np.sqrt(near @ error.var(axis=1))[at]


def _wrapped(difference: Array, periodic: bool) -> Array:
    return (difference + 0.5) % 1 - 0.5 if periodic else difference
