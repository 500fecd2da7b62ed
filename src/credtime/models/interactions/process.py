"""Tell the process from the other trends among the leading PCs, such as depth and gene modules.

The PCs mix trends of like strength, and the first may be a nuisance. So a stiff curve is fitted from each of several
starts, with all else as noise, and the curves are judged by what marks a process.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from credtime.arrays import Array
from credtime.engine.curve import fit_curve
from credtime.engine.grid import midpoints
from credtime.models.interactions.conditions import Starters
from credtime.models.interactions.regression import features
from credtime.models.nuisance import components_beside_cycle, depth_shift
from credtime.numerics.pca import noise_ceiling, principal_scores
from credtime.numerics.ranks import ranks
from credtime.numerics.whitening import residuals
from credtime.prepare.nuisance.depth import depth_columns
from credtime.prepare.nuisance.paths import contingency, independent_sources
from credtime.prepare.standardised import Standardised

N_AXES = 16
FEWEST_GENES, FEWEST_CELLS = 2 * N_AXES, 4 * N_AXES  # in less, a module cannot be told from a few genes' noise

_RIVAL = 0.25  # of the first PC's variance; a weaker trend neither replaces it nor mixes with it
_STARTS = 3  # PCs, and as many independent sources
_STEPS, _ROUNDS = 16, 8
_TIED = 0.3  # mean square contingency; modules reach 0.2
# What counts besides the log of a trend's variance: its gain over a Gaussian cloud, the share of it that follows
# depth, and for each of a few root cells the square of their lateness. One cell says little, as its place is noisy.
_FOR_SHAPE, _FOR_DEPTH, _FOR_ROOT_CELL, _MOST_ROOT_CELLS = 0.75, 0.5, 0.3, 10


class Trends(NamedTuple):
    """The leading PCs of the cells that start a fit."""

    scores: Array  # cells × PCs, at unit variance
    loadings: Array  # genes × PCs

    @classmethod
    def of(cls, data: Standardised, scores: Array) -> "Trends":
        return cls(scores, data.transposed_times(scores) / len(scores))

    @property
    def sd(self) -> Array:
        return np.linalg.norm(self.loadings, axis=0)

    @property
    def noise(self) -> float:
        return noise_ceiling(len(self.scores), len(self.loadings))

    def is_contested(self, terms: Array, root: Array | None) -> bool:
        """Whether anything but the first PC's own bends and interactions comes near it."""
        first = self.scores[:, 0]
        left = residuals(self.scores * self.sd, features(terms, legvander(2 * ranks(first) - 1, 3)))
        rival = np.linalg.eigvalsh(left.T @ left / len(left))[-1]
        return rival > max(self.noise, self.sd[0] ** 2 * min(_RIVAL, np.exp(-_late_root_cost(first, root))))


class Process(NamedTuple):
    time: Array  # a first guess for each cell, from 0 to 1
    may_wind: bool  # the other trends depend on this one, so all may be parts of one winding curve


def has_room_for_modules(data: Standardised) -> bool:
    return data.shape[0] >= FEWEST_CELLS and data.shape[1] >= FEWEST_GENES


def find_process(trends: Trends, few: Starters, seed: int) -> Process:
    """The strongest trend that is curved, does not follow depth and starts at the root, as far as any is."""
    data, cells, root = few.data, few.cells, few.root
    points = components_beside_cycle(data, cells, seed, counts=few.counts)
    points = (_above_the_noise(trends, few) if points is None else points).astype(np.float32)
    sources = independent_sources(points)
    sources = sources[:, np.argsort(-np.linalg.norm(points.T @ sources, axis=0))]

    of_depth = residuals(legvander(depth_columns(cells.size)[:, 0], 3)[:, 1:], data.nuisance)

    def merit(curve: tuple[Array, float]) -> float:
        time, gain = curve
        unit = (time - time.mean()) / (np.linalg.norm(time - time.mean()) + 1e-12)
        follows_depth = 1 - np.sum(residuals(unit, of_depth) ** 2)
        variance = np.sum((unit @ points) ** 2) * (1 - _FOR_DEPTH * follows_depth)
        return np.log(variance + 1e-12) + _FOR_SHAPE * gain - _late_root_cost(time, root)

    starts = [*points.T[:_STARTS], *sources.T[:_STARTS]]
    time = max((_fit_arc(points, start) for start in starts), key=merit)[0]
    others = principal_scores(residuals(points, legvander(2 * time - 1, 3)), _STARTS)
    return Process(time, contingency(np.column_stack([time, others]))[0].max() > _TIED)


def _above_the_noise(trends: Trends, few: Starters) -> Array:
    """Those PCs, without the shift that depth gives the logs of counts."""
    n_signals = max(np.count_nonzero(trends.sd**2 > trends.noise), 2)
    points, axes = (trends.scores * trends.sd)[:, :n_signals], (trends.loadings / trends.sd)[:, :n_signals]
    if few.counts:
        points = residuals(points - depth_shift(few.cells, few.data.scaling, axes), few.data.nuisance)
    return points @ np.linalg.eigh(points.T @ points)[1][:, ::-1]


def _fit_arc(points: Array, start: Array) -> tuple[Array, float]:
    """A few rounds of EM for a parabola with full Gaussian noise: the cells' times, and their mean log evidence.

    A more flexible curve, or more rounds, would reach into the tail of a skewed module.
    """
    basis = legvander(2 * midpoints(_STEPS) - 1, 2)
    weights = np.eye(_STEPS, dtype=np.float32)[(ranks(start) * _STEPS).astype(int)]
    # The start fits its own direction exactly, so the first round adds the noise of a gene.
    weights = fit_curve(points, weights, basis, 1, added_noise=1.0).weights
    curve = fit_curve(points, weights, basis, _ROUNDS - 1)
    return curve.weights @ midpoints(_STEPS), curve.log_evidence


def _late_root_cost(time: Array, root: Array | None) -> float:
    """Nothing for a root at either end of the order, and most for one in the middle."""
    if root is None or not root.any() or root.all():
        return 0.0
    lateness = 1 - abs(2 * ranks(time)[root].mean() - 1) / (1 - root.mean())
    return _FOR_ROOT_CELL * min(root.sum(), _MOST_ROOT_CELLS) * lateness**2
