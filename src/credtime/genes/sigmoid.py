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
            return np.array([-1e4, 1e4, -10 * STEEPEST, 10 * STEEPEST])
        return np.array([-1, 2, GENTLEST, STEEPEST] if self.periodic else [0, 1, GENTLEST, STEEPEST], float)

    def dictionary(self, knots: Array) -> tuple[Array, Array]:
        """Onsets and slopes. The regular grid comes first, as onsets × slopes; steps between the knots follow."""
        onset, slope = (x.ravel() for x in np.meshgrid(GRID_ONSETS, GRID_SLOPES, indexing="ij"))
        gaps = (knots[1:] + knots[:-1]) / 2
        onset, slope = np.r_[onset, gaps], np.r_[slope, np.clip(8 / np.diff(knots), GENTLEST, STEEPEST)]
        if self.baseline:
            return onset, slope
        far_slope, logit = (x.ravel() for x in np.meshgrid(np.geomspace(0.02, 50, 18), [-8, -2, 0, 1, 2, 3, 4, 6]))
        far_onset = np.where(logit > 0, 0, 1) - logit / far_slope
        onset, slope = np.r_[onset, far_onset], np.r_[slope, far_slope]
        mirrored = np.r_[onset[: -len(logit)], 1 - far_onset]
        return np.r_[onset, mirrored], np.r_[slope, -slope]


def unit_sigmoids(time: Array, onset: Array, slope: Array, periodic: bool) -> Array:
    """Curves × times, each from 0 to 1."""
    since = time - onset[:, None]
    return expit(slope[:, None] * (np.sin(2 * np.pi * since) / (2 * np.pi) if periodic else since))


@dataclass(frozen=True)
class Problem:
    """Least squares at the knots. A curve s explains (s·sums)² / (sᵀ·gram·s − |overlapᵀs|²) of ``squares``."""

    knots: Array
    sums: Array  # genes × knots
    squares: Array
    gram: Array
    overlap: Array  # knots × columns

    @classmethod
    def of(cls, binned: Binned, form: Form) -> "Problem":
        knots, sums, squares = binned.axis.knots, binned.adjusted, binned.residual_squares
        if form.baseline:
            return cls(knots, sums, squares, binned.gram, binned.overlap)
        # The intercept goes back into the data, and the other nuisance columns stay out.
        n_cells = max(binned.n_cells, 1)
        mean, intercept = binned.first.sum(axis=1) / n_cells, binned.overlap.sum(axis=0) / np.sqrt(n_cells)
        overlap = binned.overlap - np.outer(binned.overlap @ intercept, intercept)
        sums, squares = sums + np.outer(mean, binned.occupancy), squares + n_cells * mean**2
        return cls(knots, sums, squares, binned.gram, overlap)


def fit_sigmoids(binned: Binned, form: Form) -> tuple[Sigmoids, Array]:
    """The best sigmoids, and the signed root of what each sigmoid of the regular grid explains."""
    problem = Problem.of(binned, form)
    onset, slope = form.dictionary(problem.knots)
    curves = unit_sigmoids(problem.knots, onset, slope, form.periodic)
    norms = curves**2 @ np.diag(problem.gram) + 2 * (curves[:, 1:] * curves[:, :-1]) @ np.diag(problem.gram, 1)
    free = norms - ((curves @ problem.overlap) ** 2).sum(axis=1)
    curves *= np.where(free > 1e-9 * norms, 1 / np.sqrt(np.maximum(free, 1e-300)), 0)[:, None]
    chunks = [slice(i, i + _GENES_AT_ONCE) for i in range(0, len(binned.genes), _GENES_AT_ONCE)]
    results = list(in_parallel(partial(_fit_chunk, problem, form, onset, slope, curves), chunks))
    best, grid = (np.concatenate(parts) for parts in zip(*results, strict=True))
    onset, slope, height, explained, curve_total = best.T
    baseline = (binned.first.sum(axis=1) - height * curve_total) / max(binned.n_cells, 1) * form.baseline
    return Sigmoids(onset, slope, height, baseline, np.maximum(problem.squares - explained, 1e-30)), grid


def _fit_chunk(
    problem: Problem, form: Form, onset: Array, slope: Array, curves: Array, genes: slice
) -> tuple[Array, Array]:
    sums = np.ascontiguousarray(problem.sums[genes])
    scores = sums @ curves.T
    # The best gentle and the best steep sigmoid are often in different basins, so both are followed.
    starts = _best_of_each(scores, (np.abs(slope) > 45).astype(np.intp))
    bands = np.array([[np.diag(problem.gram), np.r_[np.diag(problem.gram, 1), 0]]])
    points = np.stack([onset[starts], slope[starts]], axis=2)
    overlap = np.ascontiguousarray(problem.overlap.T)
    tolerance = 1e-3 * problem.squares[genes] / max(problem.gram.sum(), 1)
    if not form.baseline:
        tolerance -= 0.999e-3 * sums.sum(axis=1) ** 2 / max(problem.gram.sum(), 1) ** 2
    best = polish(problem.knots, sums, bands, overlap, points, form.limits(), form.periodic, tolerance)
    return best, scores[:, : GRID_ONSETS.size * GRID_SLOPES.size].astype(np.float32)


def _best_of_each(scores: Array, kind: Array) -> Array:
    size = np.abs(scores)
    return np.column_stack([(size * (kind == which)).argmax(axis=1) for which in (0, 1)])
