"""What a line, a loop and a tree have in common: states with Gaussian noise.

point[cell] ~ N(means[state], covariance), with a full covariance that absorbs what varies apart from the curves.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credtime.arrays import Array
from credtime.engine.grid import normalise

_TAIL = 8.0  # degrees of freedom of a cell's own noise scale
_OVERRULED_AT = 8.0  # nats: the most that a hint counts for, so that a wrongly named cell goes where it belongs


@dataclass(frozen=True)
class Cloud:
    """The cells that a fit learns from."""

    points: Array  # float32, centred
    noise_floor: Array  # a variance for each coordinate, added to the noise

    def take(self, cells: Array) -> "Cloud":
        """These cells, about the same origin."""
        return replace(self, points=self.points[cells])

    @cached_property
    def scatter(self) -> Array:
        points = self.points.astype(np.float64)
        return points.T @ points / len(points)

    def noise_about(self, means: Array, weights: Array, sums: Array, freedom: float) -> Array:
        """The covariance of the cells about their states. ``sums`` is weightsᵀ·points.

        The curves' own ``freedom`` would otherwise pass for low noise in a small sample.
        """
        n_cells, size = self.points.shape
        cross = means.T @ sums
        squares = n_cells * self.scatter - cross - cross.T + (means.T * weights.sum(axis=0)) @ means
        covariance = squares / max(n_cells - freedom - size, n_cells / 3)
        return (covariance + covariance.T) / 2 + np.diag(self.noise_floor)


@dataclass(frozen=True)
class States:
    """The places at which a cell can be."""

    means: Array  # states × coordinates
    covariance: Array
    prior: Array  # the share of cells at each state
    noise_scale: Array | float = 1.0  # each state's noise variance, as a multiple of ``covariance``
    power: float = 1.0  # to which a cell's likelihood is raised when it is placed

    def __len__(self) -> int:
        return len(self.means)

    @cached_property
    def whiten(self) -> Array:
        return whitening(self.covariance)

    def misfit(self, points: Array) -> Array:
        """Squared distance from each cell to each state, in noise sd."""
        centre = self.means.mean(axis=0).astype(np.float32)
        return squared_distances(
            (points - centre) @ self.whiten, (self.means - centre).astype(np.float32) @ self.whiten
        )

    def posterior(self, points: Array, blank: Array | None = None, log_prior: Array | None = None) -> Array:
        """p(state | cell). A cell far from every state is given more noise, and a ``blank`` one only the prior."""
        size, misfit = len(self.covariance), self.misfit(points)
        if np.ndim(self.noise_scale):
            misfit /= self.noise_scale
        precision = float(self.power) * (_TAIL + size - 2) / (_TAIL - 2 + misfit.min(axis=1, keepdims=True))
        if np.ndim(self.noise_scale):
            misfit += size * np.log(self.noise_scale)
        misfit *= -0.5 * (precision if blank is None else precision * ~blank[:, None])
        misfit += np.log(self.prior).astype(np.float32)
        if log_prior is not None:
            misfit += log_prior
        return normalise(misfit)[0]

    def marginal(self, size: int) -> "States":
        """The states in their first coordinates alone."""
        if size == len(self.covariance):
            return self
        return replace(self, means=self.means[:, :size], covariance=self.covariance[:size, :size])


def whitening(covariance: Array) -> Array:
    """Multiply by this to measure in noise standard deviations."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)


def squared_distances(points: Array, others: Array) -> Array:
    result = points @ (-2 * others.T)
    result += np.einsum("ij,ij->i", others, others)
    result += np.einsum("ij,ij->i", points, points)[:, None]
    return np.maximum(result, 0, out=result)


def hint_cost(cost: Array) -> Array:
    """The log prior that a hint gives to states at this cost."""
    return -np.minimum(cost, _OVERRULED_AT).astype(np.float32)


def rank_edges(weights: Array) -> Array:
    """Put steps of time on the scale of ranks, which is the same for every fold: the share of cells before each."""
    share = weights.sum(axis=0, dtype=np.float64) + 1e-9
    return np.r_[0, np.cumsum(share) / share.sum()].clip(0, 1)
