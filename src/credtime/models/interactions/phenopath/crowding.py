"""Where along the line the cells really lie, in place of the normal distribution that PhenoPath assumes.

Genes level off, so on a straight line the earliest and the latest cells pile up. Within a pile the order is noise, and
a normal prior would report that noise as an order. The prior is therefore multiplied by a factor that is learnt from
all the cells, which is empirical Bayes by deconvolution.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from credtime.arrays import Array
from credtime.engine.posterior import OnOwnGrid

_MOST_CELLS = 2_000
_ITERATIONS = 150
_LEAST_FACTOR = 0.02  # so that a new cell can lie where none of the fit's did
_EDGES = np.linspace(-4.5, 4.5, 25)  # of a cell's own grid, in sds
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2


class Crowding(NamedTuple):
    """The factor on the prior, as its integral up to each time."""

    time: Array
    integral: Array

    @classmethod
    def learn(cls, mean: Array, sd: Array, prior_mean: Array, prior_sd: Array) -> "Crowding":
        """By EM, from the cells' normal posteriors and priors."""
        some = np.argsort(mean)[:: math.ceil(len(mean) / _MOST_CELLS)]
        typical = float(np.median(sd))
        low, high = np.quantile(mean, [0.002, 0.998]) + np.array([-2, 2]) * typical
        edges = np.linspace(low, high, int(np.clip(4 * (high - low) / typical, 32, 160)) + 1)
        time, step = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
        posterior = _normals(time, mean[some], np.maximum(sd[some], step))
        prior = _normals(time, prior_mean[some], np.maximum(prior_sd[some], step)).mean(axis=0)
        factor = np.ones(len(time), np.float32)
        for _ in range(_ITERATIONS):
            factor *= (1 / (posterior @ factor)) @ posterior / (len(some) * prior)
        # Few cells would each get a spike of their own.
        factor = gaussian_filter1d(factor * prior, max(1, 1 / (step * np.sqrt(len(some))))) / prior
        return cls(edges, np.r_[0, np.cumsum(factor * step, dtype=float)])

    def reversed(self) -> "Crowding":
        return self._replace(time=-self.time[::-1], integral=-self.integral[::-1])

    def posterior(self, mean: Array, sd: Array) -> OnOwnGrid:
        """From each cell's posterior under the normal prior."""
        within = np.diff(np.interp(mean[:, None] + sd[:, None] * _EDGES, self.time, self.integral), axis=1)
        factor = within / (sd[:, None] * (_EDGES[1] - _EDGES[0])) + _LEAST_FACTOR
        weights = (factor * np.exp(-(_MIDDLES**2) / 2)).astype(np.float32)
        weights /= weights.sum(axis=1, keepdims=True)
        moved = sd * (weights @ _MIDDLES.astype(np.float32))
        return OnOwnGrid(mean + moved, sd * _EDGES[0] - moved, sd * (_EDGES[1] - _EDGES[0]), weights)


def _normals(time: Array, mean: Array, sd: Array) -> Array:
    """Cells × times, each row summing to 1."""
    density = np.exp(-np.minimum(np.square((time - mean[:, None]) / sd[:, None]) / 2, 20), dtype=np.float32)
    return density / density.sum(axis=1, keepdims=True)
