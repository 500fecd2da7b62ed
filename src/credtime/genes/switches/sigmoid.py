"""The best sigmoid for each gene: mean(t) = baseline + height·expit(slope·(t − onset)), with time from 0 to 1.

Eq. 19 of Campbell (2017) has no baseline, and ``height`` is its 2μ₀. On a cycle, sin(2π(t − onset))/2π stands for
t − onset. Baseline and height have closed forms, so a dictionary of sigmoids finds the basin of the other two, and
Newton's method finishes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.switches.polish import polish
from credtime.genes.switches.sums import KnotSums, Track

GENTLEST, STEEPEST = 2.0, 1000.0
GRID_ONSETS = (np.arange(32) + 0.5) / 32
GRID_SLOPES = np.geomspace(3, 96, 8)

_STEEP_ROWS = 2  # of the grid
_MOST_STEPS = 48
_ONE_BASIN = 0.1
_TOLERANCE = 4e-3  # in twice the log-likelihood


class Sigmoids(NamedTuple):
    """One value for each gene. The slope is positive where there is a baseline, and the height has the sign."""

    onset: Array
    slope: Array
    height: Array
    baseline: Array
    squares: Array  # residual sum of squares

    def at(self, time: Array, periodic: bool) -> Array:
        """Genes × times, which are shared or have a row for each gene."""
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


def unit_sigmoids(time: Array, onset: Array, slope: Array, periodic: bool) -> Array:
    """Curves × times, each from 0 to 1."""
    curves = time - onset[:, None]
    if periodic:
        curves = np.sin(2 * np.pi * curves) / (2 * np.pi)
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
    second: Array  # and of their squares
    sums: Array  # and of their residuals on the nuisance
    squares: Array
    bands: Array  # rows × (1 or 2) × knots: the Gram matrix's diagonal, and any band beside it
    overlap: Array  # rows × nuisance columns × knots
    form: Form

    @classmethod
    def of(cls, track: Track, summed: KnotSums, form: Form) -> "Problem":
        (first, second, products), overlap = summed, track.overlap
        if not form.baseline:  # the intercept goes back into the data, and the other nuisance columns stay out
            others = np.linalg.svd(overlap.sum(axis=0)[None])[2][1:].T
            products, overlap = products @ others, overlap @ others
        sums = products @ -overlap.T
        sums += first
        squares = np.maximum(second.sum(axis=1) - (products**2).sum(axis=1), 1e-30)
        return cls(first, second, sums, squares, track.bands[None], overlap.T[None], form)

    @classmethod
    def weighted(cls, first: Array, second: Array, weights: Array, form: Form) -> "Problem":
        """For cells that sit on the knots, with weights for each gene and no nuisance."""
        total = np.maximum(weights.sum(axis=1), 1e-9)
        mean = first.sum(axis=1) / total * form.baseline
        overlap = (weights * (form.baseline / np.sqrt(total))[:, None])[:, None]
        sums, squares = first - mean[:, None] * weights, np.maximum(second.sum(axis=1) - total * mean**2, 1e-30)
        return cls(first, second, sums, squares, weights[:, None], overlap, form)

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


@dataclass(frozen=True)
class Dictionary:
    """The sigmoids from which a search starts: far switches, the regular grid, then steps in the gaps of the knots."""

    knots: Array
    form: Form
    onset: Array  # directions × curves
    slope: Array
    grid: slice  # of the curves
    curves: Array  # all curves × knots
    inverse_norms: Array | None = None  # by which the curves were multiplied, where all genes share a Gram matrix

    @classmethod
    def of(cls, knots: Array, form: Form) -> "Dictionary":
        # Only the published fit reports its best step, which noise may put in any gap.
        gaps = slice(None, None, -(-len(knots) // _MOST_STEPS) if form.baseline else 1)
        middles, steep = (
            (knots[1:] + knots[:-1])[gaps] / 2,
            np.clip(8 / (np.diff(knots)[gaps] * gaps.step + 1e-9), GENTLEST, STEEPEST),
        )
        onset = np.r_[np.tile(GRID_ONSETS, len(GRID_SLOPES)), middles][None]
        slope = np.r_[np.repeat(GRID_SLOPES, len(GRID_ONSETS)), steep][None]
        if not form.baseline:  # a falling curve is then no longer a rising one upside down
            far_slope, logit = (x.ravel() for x in np.meshgrid(np.geomspace(0.03, 40, 14), [-6, 0, 1.5, 3, 5]))
            far_onset = np.where(logit > 0, 0, 1) - logit / far_slope
            onset = np.hstack([[far_onset, 1 - far_onset], np.repeat(onset, 2, axis=0)])
            slope = np.outer([1, -1], np.r_[far_slope, slope[0]])
        end = onset.shape[1] - len(middles)
        grid = slice(end - GRID_ONSETS.size * GRID_SLOPES.size, end)
        return cls(knots, form, onset, slope, grid, unit_sigmoids(knots, onset.ravel(), slope.ravel(), form.periodic))

    @cached_property
    def _single(self) -> Array:
        return self.curves.astype(np.float32)

    def normalised(self, problem: Problem) -> "Dictionary":
        """With curves of length 1 under the Gram matrix that all of this problem's genes share."""
        inverse_norms = _inverse_norms(problem, self.curves)[0]
        return replace(self, curves=self.curves * inverse_norms[:, None], inverse_norms=inverse_norms)

    def scores(self, problem: Problem) -> Array:
        """Genes × directions × curves: the signed root of what each sigmoid explains."""
        curves = self.curves if _needs_double(problem) else self._single
        scores = problem.sums.astype(curves.dtype) @ curves.T
        if self.inverse_norms is None:
            scores *= _inverse_norms(problem, curves)
        return scores.reshape(len(scores), *self.onset.shape)

    def on_grid(self, scores: Array, fit: Sigmoids) -> Array:
        """Genes × the scores of the regular grid, in the direction of each gene's slope."""
        return (
            scores[:, 0, self.grid]
            if self.form.baseline
            else scores[np.arange(len(scores)), 1 * (fit.slope < 0), self.grid]
        )

    def best(self, problem: Problem, scores: Array, clear: float = 0.0) -> Sigmoids:
        """The best sigmoids. One that explains under ``clear`` times the noise's variance is taken as it is listed,
        without its baseline.
        """
        genes, split = np.arange(len(scores)), self.grid.stop - _STEEP_ROWS * len(GRID_ONSETS)
        # The best gentle and the best steep sigmoid are often in different basins, so both are followed.
        size, position = np.abs(scores), np.arange(self.onset.size).reshape(self.onset.shape)
        gentle, steep = (
            position[:, kind].ravel()[size[..., kind].reshape(len(genes), -1).argmax(axis=1)]
            for kind in (slice(split), slice(split, None))
        )
        scores, size = scores.reshape(len(genes), -1), size.reshape(len(genes), -1)
        best = np.where(size[genes, gentle] >= size[genes, steep], [gentle, steep], [steep, gentle])
        starts, score = (
            np.column_stack([self.onset.ravel(), self.slope.ravel()])[best.T],
            scores[genes, best[0]].astype(float),
        )
        if not clear:
            return refine(self.knots, problem, self.form, starts)
        assert self.inverse_norms is not None
        squares, height = np.maximum(problem.squares - score**2, 1e-30), score * self.inverse_norms[best[0]]
        listed, is_faint = (
            (*starts[:, 0].T.copy(), height, 0 * height, squares),
            score**2 * problem.n_cells < clear * squares,
        )
        starts[np.abs(starts[:, 0, 0] - starts[:, 1, 0]) < _ONE_BASIN, 1] = starts[is_faint] = np.nan
        return Sigmoids(*np.where(is_faint, listed, refine(self.knots, problem, self.form, starts)))

    def fit(self, problem: Problem) -> Sigmoids:
        return self.best(problem, self.scores(problem))


def refine(
    knots: Array,
    problem: Problem,
    form: Form,
    starts: Array,
    *,
    keep_slope: bool = False,
    looseness: Array | float = 1.0,
) -> Sigmoids:
    """The best of the local optima reached from ``starts``, which is genes × starts × (onset, slope) or NaN."""
    limits = np.tile(form.limits(), (len(starts), 1))
    if keep_slope:
        limits[:, 2:] = starts[:, :1, 1]
    tolerance = looseness * _TOLERANCE * problem.variation / problem.n_cells
    best = polish(knots, problem.sums, problem.bands, problem.overlap, starts, limits, form.periodic, tolerance)
    baseline = (problem.total - best.height * best.total) / problem.n_cells * form.baseline
    return Sigmoids(best.onset, best.slope, best.height, baseline, np.maximum(problem.squares - best.explained, 1e-30))


def _needs_double(problem: Problem) -> bool:
    """Whether single precision would round away a unit of log-likelihood. Without a baseline, the mean is in it."""
    return bool((problem.squares * problem.n_cells > 1e6 * problem.variation)[problem.variation > 1e-20].any())


def _inverse_norms(problem: Problem, curves: Array) -> Array:
    bands, overlap = problem.bands.astype(curves.dtype), problem.overlap.astype(curves.dtype)
    norms = bands[:, 0] @ (curves**2).T
    if bands.shape[1] == 2:
        norms = norms + 2 * bands[:, 1, :-1] @ (curves[:, 1:] * curves[:, :-1]).T
    least = 1e3 * np.finfo(curves.dtype).eps * norms + 1e-18
    for column in overlap.transpose(1, 0, 2):
        if column.any():
            shared = column @ curves.T
            norms -= np.square(shared, out=shared)
    is_free = norms > least
    np.sqrt(np.maximum(norms, 1e-18, out=norms), out=norms)
    return np.divide(is_free, norms, out=norms)
