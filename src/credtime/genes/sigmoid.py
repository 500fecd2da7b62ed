"""The best sigmoid for each gene: mean(t) = baseline + height·expit(slope·(t − onset)), with time from 0 to 1.

Eq. 19 of Campbell (2017) has no baseline, and ``height`` is its 2μ₀. On a cycle, sin(2π(t − onset))/2π stands for
t − onset. Baseline and height have closed forms, so a dictionary of sigmoids finds the basin of the other two, and
Newton's method finishes.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from credtime.arrays import Array
from credtime.genes.polish import polish
from credtime.genes.sums import Binned
from credtime.machine import in_parallel

GENTLEST, STEEPEST = 2.0, 1000.0
GRID_ONSETS = (np.arange(48) + 0.5) / 48
GRID_SLOPES = np.geomspace(3, 96, 9)

_GENES_AT_ONCE = 512
_STEEP = 45
_TOLERANCE = 2e-3  # in twice the log-likelihood


class Sigmoids(NamedTuple):
    """One value for each gene. The slope is positive where there is a baseline, and the height has the sign."""

    onset: Array
    slope: Array
    height: Array
    baseline: Array
    squares: Array  # residual sum of squares

    def at(self, time: Array, periodic: bool) -> Array:
        """Genes × times."""
        return self.baseline[:, None] + self.height[:, None] * unit_sigmoids(time, self.onset, self.slope, periodic)


@dataclass(frozen=True)
class Form:
    """Which family of sigmoids is fitted."""

    baseline: bool
    periodic: bool

    def limits(self) -> Array:
        """The lowest and highest onset, then slope."""
        if not self.baseline:  # without one, a gentle trend is the tail of a sigmoid that switches far away
            return np.array([-1e4, 1e4, -20 * STEEPEST, 20 * STEEPEST])
        return np.array([-1, 2, GENTLEST, STEEPEST] if self.periodic else [0, 1, GENTLEST, STEEPEST], float)

    def dictionary(self, knots: Array) -> tuple[Array, Array]:
        """Onsets and slopes: the regular grid as onsets × slopes, a step in each gap of the knots, then others."""
        onset, slope = (x.ravel() for x in np.meshgrid(GRID_ONSETS, GRID_SLOPES, indexing="ij"))
        gaps = (knots[1:] + knots[:-1]) / 2
        onset, slope = np.r_[onset, gaps], np.r_[slope, np.clip(8 / np.diff(knots), GENTLEST, STEEPEST)]
        if self.baseline:
            return onset, slope
        far_slope, logit = (x.ravel() for x in np.meshgrid(np.geomspace(0.02, 50, 18), [-8, -2, 0, 1, 2, 3, 4, 6]))
        far_onset = np.where(logit > 0, 0, 1) - logit / far_slope
        return np.r_[onset, onset, far_onset, 1 - far_onset], np.r_[slope, -slope, far_slope, -far_slope]


def unit_sigmoids(time: Array, onset: Array, slope: Array, periodic: bool) -> Array:
    """Curves × times, each from 0 to 1."""
    since = time - onset[:, None]
    return expit(slope[:, None] * (np.sin(2 * np.pi * since) / (2 * np.pi) if periodic else since))


class Problem(NamedTuple):
    """Least squares at the knots. A curve s explains (s·sums)² / (sᵀ·gram·s − |overlap·s|²) of ``squares``.

    Every array has a row for each gene, but ``bands`` and ``overlap`` may have one row for all.
    """

    first: Array  # genes × knots: the sums of the values
    second: Array  # and of their squares
    sums: Array  # and of their residuals on the nuisance
    squares: Array
    bands: Array  # rows × 2 × knots: the Gram matrix's diagonal, and the band beside it
    overlap: Array  # rows × nuisance columns × knots

    @classmethod
    def of(cls, binned: Binned, form: Form) -> "Problem":
        sums, squares, overlap = binned.adjusted, binned.residual_squares, binned.overlap
        if not form.baseline:  # the intercept goes back into the data, and the other nuisance columns stay out
            n_cells = max(binned.n_cells, 1)
            mean, intercept = binned.first.sum(axis=1) / n_cells, overlap.sum(axis=0) / np.sqrt(n_cells)
            overlap = overlap - np.outer(overlap @ intercept, intercept)
            sums, squares = sums + np.outer(mean, binned.occupancy), squares + n_cells * mean**2
        bands = np.array([[np.diag(binned.gram), np.r_[np.diag(binned.gram, 1), 0]]])
        return cls(binned.first, binned.second, sums, squares, bands, overlap.T[None])

    @classmethod
    def weighted(cls, first: Array, second: Array, weights: Array, form: Form) -> "Problem":
        """For cells that sit on the knots, with weights for each gene and no nuisance."""
        total = np.maximum(weights.sum(axis=1), 1e-9)
        mean = first.sum(axis=1) / total * form.baseline
        overlap = (weights * (form.baseline / np.sqrt(total))[:, None])[:, None]
        sums, squares = first - mean[:, None] * weights, np.maximum(second.sum(axis=1) - total * mean**2, 1e-30)
        return cls(first, second, sums, squares, np.stack([weights, 0 * weights], axis=1), overlap)

    @property
    def weights(self) -> Array:
        """Rows × knots: the cells at each knot."""
        return self.bands.sum(axis=1) + np.roll(self.bands[:, 1], 1, axis=1)

    def part(self, genes: Array | slice) -> "Problem":
        return Problem(*(x[genes] for x in self[:4]), *(x[genes] if len(x) > 1 else x for x in self[4:]))


def fit_sigmoids(knots: Array, problem: Problem, form: Form) -> tuple[Sigmoids, Array]:
    """The best sigmoids, and the signed root of what each sigmoid of the regular grid explains."""
    onset, slope = form.dictionary(knots)
    curves = unit_sigmoids(knots, onset, slope, form.periodic)
    curves[curves < 1e-15] = 0  # subnormal numbers would slow the products down many times
    shared = _inverse_norms(problem, curves) if len(problem.bands) == 1 else None
    chunks = [problem.part(slice(i, i + _GENES_AT_ONCE)) for i in range(0, len(problem.sums), _GENES_AT_ONCE)]
    results = list(in_parallel(partial(_fit_chunk, knots, form, onset, slope, curves, shared), chunks))
    best, grid = (np.concatenate(parts) for parts in zip(*results, strict=True))
    return Sigmoids(*best.T), grid


def refine(knots: Array, problem: Problem, form: Form, starts: Array) -> Sigmoids:
    """The best of the local optima reached from ``starts``, which is genes × starts × (onset, slope)."""
    n_cells, totals = np.maximum(problem.weights.sum(axis=1), 1e-9), problem.first.sum(axis=1)
    variance = np.maximum(problem.squares - (not form.baseline) * totals**2 / n_cells, 1e-30) / n_cells
    arrays = problem.sums, problem.bands, problem.overlap
    best = polish(knots, *arrays, starts, form.limits(), form.periodic, _TOLERANCE * variance)
    onset, slope, height, explained, curve_total = best.T
    baseline = (totals - height * curve_total) / n_cells * form.baseline
    return Sigmoids(onset, slope, height, baseline, np.maximum(problem.squares - explained, 1e-30))


def _inverse_norms(problem: Problem, curves: Array) -> Array:
    norms = problem.bands[:, 0] @ (curves**2).T + 2 * problem.bands[:, 1, :-1] @ (curves[:, 1:] * curves[:, :-1]).T
    free = norms - sum((column @ curves.T) ** 2 for column in problem.overlap.transpose(1, 0, 2))
    return np.where(free > 1e-9 * norms + 1e-18, np.maximum(free, 1e-18) ** -0.5, 0)


def _fit_chunk(
    knots: Array, form: Form, onset: Array, slope: Array, curves: Array, shared: Array | None, problem: Problem
) -> tuple[Array, Array]:
    precision = np.float32 if form.baseline else np.float64  # the mean is in the sums, and swamps what differs
    scores = problem.sums.astype(precision) @ curves.T.astype(precision)
    scores *= (_inverse_norms(problem, curves) if shared is None else shared).astype(precision)
    # The best gentle and the best steep sigmoid are often in different basins, so both are followed.
    size, kinds = np.abs(scores), [np.abs(slope) <= _STEEP, np.abs(slope) > _STEEP]
    starts = np.column_stack([(size * kind).argmax(axis=1) for kind in kinds])
    starts = np.take_along_axis(starts, np.argsort(-np.take_along_axis(size, starts, axis=1), axis=1), axis=1)
    best = refine(knots, problem, form, np.stack([onset[starts], slope[starts]], axis=2))
    n_grid = GRID_ONSETS.size * GRID_SLOPES.size
    grid = scores[:, :n_grid]
    if not form.baseline:
        grid = np.where(best.slope[:, None] > 0, grid, scores[:, n_grid + len(knots) - 1 :][:, :n_grid])
    return np.column_stack(best), grid
