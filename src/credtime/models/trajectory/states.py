"""What a line, a loop and a tree have in common: states with Gaussian noise.

point[cell] ~ N(means[state], covariance), with a full covariance that absorbs what varies apart from the curves.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credtime.arrays import Array
from credtime.numerics import simd
from credtime.numerics.distances import squared_distances
from credtime.numerics.whitening import noise_whitening
from credtime.runtime.kernel import kernel

_TAIL = 8.0  # degrees of freedom of a cell's own noise scale
_OVERRULED_AT = 8.0  # nats: the most that a hint counts for, so that a wrongly named cell goes where it belongs


@dataclass(frozen=True)
class Cloud:
    """The cells that a fit learns from."""

    points: Array  # float32, centred
    noise_floor: Array  # a variance for each coordinate, added to the noise

    @classmethod
    def of(cls, points: Array) -> "Cloud":
        """With no floor to the noise."""
        return cls(np.ascontiguousarray(points), np.zeros(points.shape[1]))

    def take(self, cells: Array) -> "Cloud":
        """These cells, about the same origin."""
        return replace(self, points=self.points[cells])

    @cached_property
    def scatter(self) -> Array:
        points = self.points.astype(np.float64)
        return points.T @ points / len(points)

    def totals(self, weights: Array) -> tuple[Array, Array]:
        """For p(state | cell), the cells at each state and the sum of their points."""
        return weights.sum(axis=0).astype(np.float64), weights.T @ self.points

    def noise_about(self, means: Array, occupancy: Array, sums: Array, freedom: float) -> Array:
        """The covariance of the cells about their states. ``occupancy`` and ``sums`` are those of `totals`.

        The curves' own ``freedom`` would otherwise pass for low noise in a small sample.
        """
        n_cells, size = self.points.shape
        cross = means.T @ sums
        squares = n_cells * self.scatter - cross - cross.T + (means.T * occupancy) @ means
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

    @classmethod
    def even(cls, means: Array, covariance: Array) -> "States":
        """With a uniform prior."""
        return cls(means, covariance, np.full(len(means), 1 / len(means)))

    def __len__(self) -> int:
        return len(self.means)

    @cached_property
    def whiten(self) -> Array:
        return noise_whitening(self.covariance)

    @property
    def places(self) -> Array:
        """The means, in noise sd."""
        return self.means @ self.whiten

    def misfit(self, points: Array) -> Array:
        """Squared distance from each cell to each state, in noise sd. It is laid out state by state."""
        return squared_distances(self.means.astype(np.float32) @ self.whiten, points @ self.whiten).T

    def posterior(self, points: Array, blank: Array | None = None) -> Array:
        """p(state | cell). A cell far from every state is given more noise, and a ``blank`` one only the prior."""
        size, misfit = len(self.covariance), self.misfit(points)
        if np.ndim(self.noise_scale):
            misfit /= self.noise_scale
        precision = float(self.power) * (_TAIL + size - 2) / (_TAIL - 2 + misfit.min(axis=1))
        if np.ndim(self.noise_scale):
            misfit += size * np.log(self.noise_scale)
        return weigh(misfit, precision if blank is None else precision * ~blank, self.prior)[0]

    def marginal(self, size: int) -> "States":
        """The states in their first coordinates alone."""
        if size == len(self.covariance):
            return self
        return replace(self, means=self.means[:, :size], covariance=self.covariance[:size, :size])


def weigh(misfit: Array, precision: Array, prior: Array) -> tuple[Array, Array]:
    """p(state | cell) ∝ prior[state] × exp(−precision[cell] × misfit / 2), **in place**. Also the log of each total."""
    top = np.full(len(misfit), -np.inf, np.float32)
    total = np.zeros(len(misfit), np.float32)
    by_state = np.ascontiguousarray(misfit.T, np.float32)
    _weigh(by_state, (-0.5 * precision).astype(np.float32), np.log(prior).astype(np.float32), top, total)
    return by_state.T, top + np.log(total)


def apply_hint(weights: Array, cells: Array, cost: Array) -> Array:
    """Turn these cells, **in place**, away from states at this cost in nats. Returns the share that each keeps."""
    hinted = weights[cells] * np.exp(-np.minimum(cost, _OVERRULED_AT), dtype=np.float32)
    kept = hinted.sum(axis=1)
    weights[cells] = hinted / kept[:, None]
    return kept


def rank_edges(weights: Array) -> Array:
    """Put steps of time on the scale of ranks, which is the same for every fold: the share of cells before each."""
    share = weights.sum(axis=0, dtype=np.float64) + 1e-9
    return np.r_[0, np.cumsum(share) / share.sum()].clip(0, 1)


@kernel(fastmath=simd.FAST)
def _weigh(values: Array, slope: Array, log_prior: Array, top: Array, total: Array) -> None:
    """The inner loops run along the cells, which are many, so that they are done several at a time."""
    n_states, n_cells = values.shape
    for state in range(n_states):
        for cell in range(n_cells):
            log_joint = log_prior[state] + slope[cell] * values[state, cell]
            top[cell] = log_joint if log_joint > top[cell] else top[cell]
    for state in range(n_states):
        for cell in range(n_cells):
            weight = simd.exp(log_prior[state] + slope[cell] * values[state, cell] - top[cell])
            values[state, cell] = weight
            total[cell] += weight
    for state in range(n_states):
        for cell in range(n_cells):
            values[state, cell] /= total[cell]
