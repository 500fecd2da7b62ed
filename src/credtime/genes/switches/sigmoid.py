"""The best sigmoid for each gene: mean(t) = baseline + height·expit(slope·(t − onset)), with time from 0 to 1.

Eq. 19 of Campbell (2017) has no baseline, and ``height`` is its 2μ₀. On a cycle, sin(2π(t − onset))/2π stands for
t − onset. Baseline and height have closed forms, so a dictionary of sigmoids finds the basin of the other two, and
Newton's method finishes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.switches.polish import Polished, polish
from credtime.genes.switches.sums import KnotSums, Track

GENTLEST, STEEPEST = 2.0, 1000.0

_TOLERANCE = 4e-3  # in twice the log-likelihood


class Sigmoids(NamedTuple):
    """One value for each gene. The slope is positive where there is a baseline, and the height has the sign."""

    onset: Array
    slope: Array
    height: Array
    baseline: Array
    squares: Array  # residual sum of squares

    def at(self, time: Array, periodic: bool, duty: Array | float = 0.5) -> Array:
        """Genes × times, which are shared or have a row for each gene."""
        curves = unit_sigmoids(time, self.onset, self.slope, periodic, duty)
        return self.baseline[:, None] + self.height[:, None] * curves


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


def unit_sigmoids(time: Array, onset: Array, slope: Array, periodic: bool, duty: Array | float = 0.5) -> Array:
    """Curves × times, each from 0 to 1. On a cycle, each is on for the share ``duty`` of the turn."""
    curves = time - onset[:, None]
    if periodic:
        half = np.pi * np.reshape(duty, (-1, 1))
        curves = ((np.cos(2 * np.pi * curves - half) - np.cos(half)) / (2 * np.pi * np.sin(half))).astype(curves.dtype)
    curves *= -slope[:, None]
    np.exp(np.clip(curves, -36, 36, out=curves), out=curves)  # several times faster than SciPy's expit
    curves += 1
    return np.reciprocal(curves, out=curves)


@dataclass(frozen=True)
class Problem:
    """Least squares at the knots. A curve s explains (s·sums)² / (sᵀ·gram·s − |overlap·s|²) of ``squares``.

    Every array has a row for each gene, but ``bands`` and ``overlap`` may have one row for all.
    """

    first: Array  # genes × knots: the sums of the values
    sums: Array  # and of their residuals on the nuisance
    squares: Array
    bands: Array  # rows × (1 or 2) × knots: the Gram matrix's diagonal, and any band beside it
    overlap: Array  # rows × nuisance columns × knots
    knots: Array
    form: Form

    @classmethod
    def of(cls, track: Track, summed: KnotSums, form: Form) -> "Problem":
        first, second, products = summed
        overlap = track.overlap
        if not form.baseline:  # the intercept goes back into the data, and the other nuisance columns stay out
            others = np.linalg.svd(overlap.sum(axis=0)[None])[2][1:].T
            products, overlap = products @ others, overlap @ others
        sums = products @ -overlap.T
        sums += first
        squares = np.maximum(second.sum(axis=1) - (products**2).sum(axis=1), 1e-30)
        return cls(first, sums, squares, track.bands[None], overlap.T[None], track.knots, form)

    @classmethod
    def weighted(cls, first: Array, second: Array, weights: Array, knots: Array, form: Form) -> "Problem":
        """For cells that sit on the knots, with weights for each gene and no nuisance."""
        total = np.maximum(weights.sum(axis=1), 1e-9)
        mean = first.sum(axis=1) / total * form.baseline
        overlap = (weights * (form.baseline / np.sqrt(total))[:, None])[:, None]
        sums = first - mean[:, None] * weights
        squares = np.maximum(second.sum(axis=1) - total * mean**2, 1e-30)
        return cls(first, sums, squares, weights[:, None], overlap, knots, form)

    @cached_property
    def variation(self) -> Array:
        """The part of ``squares`` that a constant leaves."""
        return np.maximum(self.squares - (0 if self.form.baseline else self.total**2 / self.n_cells), 1e-30)

    @cached_property
    def total(self) -> Array:
        return self.first.sum(axis=1)

    @cached_property
    def weights(self) -> Array:
        return cells_at_knots(self.bands)

    @cached_property
    def n_cells(self) -> Array:
        return np.maximum(self.weights.sum(axis=1), 1e-9)


def cells_at_knots(bands: Array) -> Array:
    """Rows × knots: the sums of the Gram matrix's rows."""
    return bands[:, 0] if bands.shape[1] == 1 else bands.sum(axis=1) + np.roll(bands[:, 1], 1, axis=1)


def refine(problem: Problem, starts: Array, *, keep_slope: bool = False) -> Sigmoids:
    """The best of the local optima reached from ``starts``, which is genes × starts × (onset, slope) or NaN."""
    limits = np.tile(problem.form.limits(), (len(starts), 1))
    if keep_slope:
        limits[:, 2:] = starts[:, :1, 1]
    best = _polished(problem, starts, limits, _TOLERANCE * problem.variation / problem.n_cells)
    baseline = (problem.total - best.height * best.total) / problem.n_cells * problem.form.baseline
    return Sigmoids(best.onset, best.slope, best.height, baseline, np.maximum(problem.squares - best.explained, 1e-30))


def gram_at(problem: Problem, fit: Sigmoids, genes: Array) -> Array:
    """The masked ``genes`` × 3 × 3: the products of each sigmoid and its derivatives in the logit and in the slope."""
    starts = np.where(genes, [fit.onset, fit.slope], np.nan).T[:, None]
    gram = _polished(problem, starts, np.zeros((len(genes), 4)), np.full(len(genes), 1e300)).gram  # no step is taken
    return gram[genes][:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]]


def _polished(problem: Problem, starts: Array, limits: Array, tolerance: Array) -> Polished:
    arrays = problem.knots, problem.sums, problem.bands, problem.overlap
    return polish(*arrays, starts, limits, problem.form.periodic, tolerance)
