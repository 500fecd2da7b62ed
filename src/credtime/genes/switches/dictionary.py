"""The sigmoids from which a search starts. One matrix product scores them all, for all genes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credtime.arrays import Array
from credtime.engine.grid import middles
from credtime.genes.switches.sigmoid import GENTLEST, STEEPEST, Form, Problem, Sigmoids, refine, unit_sigmoids

GRID_ONSETS = (np.arange(32) + 0.5) / 32
GRID_SLOPES = np.geomspace(3, 96, 8)

_STEEP_ROWS = 2  # of the grid
_MOST_STEPS = 48


@dataclass(frozen=True)
class Dictionary:
    """Far switches, the regular grid, then steps in the gaps of the knots."""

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
        stride = -(-len(knots) // _MOST_STEPS) if form.baseline else 1
        gaps = middles(knots)[::stride]
        steep = np.clip(8 / (stride * np.diff(knots)[::stride] + 1e-9), GENTLEST, STEEPEST)
        onset = np.r_[np.tile(GRID_ONSETS, len(GRID_SLOPES)), gaps][None]
        slope = np.r_[np.repeat(GRID_SLOPES, len(GRID_ONSETS)), steep][None]
        if not form.baseline:  # a falling curve is then no longer a rising one upside down
            far_slope, logit = (x.ravel() for x in np.meshgrid(np.geomspace(0.03, 40, 14), [-6, 0, 1.5, 3, 5]))
            far_onset = np.where(logit > 0, 0, 1) - logit / far_slope
            onset = np.hstack([[far_onset, 1 - far_onset], np.repeat(onset, 2, axis=0)])
            slope = np.outer([1, -1], np.r_[far_slope, slope[0]])
        end = onset.shape[1] - len(gaps)
        grid = slice(end - GRID_ONSETS.size * GRID_SLOPES.size, end)
        return cls(knots, form, onset, slope, grid, unit_sigmoids(knots, onset.ravel(), slope.ravel(), form.periodic))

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
        if self.form.baseline:
            return scores[:, 0, self.grid]
        return scores[np.arange(len(scores)), (fit.slope < 0).astype(int), self.grid]

    def fit(self, problem: Problem) -> Sigmoids:
        """The best sigmoid of each gene."""
        return self.polished(problem, self.scores(problem))

    def polished(self, problem: Problem, scores: Array) -> Sigmoids:
        return refine(problem, self._starts(self._best_two(scores)))

    def _best_two(self, scores: Array) -> Array:
        """Genes × the best gentle and the best steep curve, the better first. They are often in different basins."""
        n_genes = len(scores)
        split = self.grid.stop - _STEEP_ROWS * len(GRID_ONSETS)
        size = np.abs(scores)
        position = np.arange(self.onset.size).reshape(self.onset.shape)
        best = np.empty((n_genes, 2), np.intp)
        for at, kind in enumerate((slice(split), slice(split, None))):
            best[:, at] = position[:, kind].ravel()[size[..., kind].reshape(n_genes, -1).argmax(axis=1)]
        gentle, steep = np.take_along_axis(size.reshape(n_genes, -1), best, axis=1).T
        return np.where((gentle >= steep)[:, None], best, best[:, ::-1])

    def _starts(self, curves: Array) -> Array:
        return np.column_stack([self.onset.ravel(), self.slope.ravel()])[curves]

    @cached_property
    def _single(self) -> Array:
        return self.curves.astype(np.float32)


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
