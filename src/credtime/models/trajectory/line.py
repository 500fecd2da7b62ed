"""One lineage, open or closed: a penalised spline with a uniform prior on time."""

from dataclasses import dataclass, replace

import numpy as np

from credtime.arrays import Array
from credtime.engine.curve import best_coefficients, grid_basis, normal_equations
from credtime.engine.grid import middles, midpoints, normalise
from credtime.models.trajectory.states import Cloud, States, apply_hint, rank_edges, weigh

# (spline size, rounds). A stiff curve settles the direction before a flexible one could snake through clusters.
_SCHEDULE = ((4, 6), (12, 20))
_STIFFNESS = 1.5e-3
_RIDGE = 1e-3
_FEWEST_STEPS, _MOST_STEPS = 32, 256


@dataclass(frozen=True)
class Line:
    """A state for each step of time."""

    states: States
    edges: Array  # the time at which each step starts, and the last ends

    @property
    def time(self) -> Array:
        return middles(self.edges)

    def time_of(self, points: Array) -> Array:
        return self.states.posterior(points) @ self.time

    def timed_by(self, points: Array) -> "Line":
        return replace(self, edges=rank_edges(self.states.posterior(points)))

    def reversed(self) -> "Line":
        states = replace(self.states, means=self.states.means[::-1], prior=self.states.prior[::-1])
        return Line(states, 1 - self.edges[::-1])


def fit_line(
    cloud: Cloud,
    start: Array,
    pull: Array | None = None,
    *,
    closed: bool = False,
    monotone: bool = False,
    stiff: bool = False,
) -> tuple[Line, float]:
    """EM from a first time for each cell. Also returns the gain in log evidence for a cell over a Gaussian cloud.

    ``pull`` is the prior precision with which each cell is held at time 0.
    """
    offset = midpoints(_FEWEST_STEPS) - start[:, None]
    if closed:
        offset = (offset + 0.5) % 1 - 0.5
    weights = normalise((-0.5 * (offset / 0.05) ** 2).astype(np.float32))[0]
    pull = np.zeros(len(start)) if pull is None else pull
    floored = replace(cloud, noise_floor=cloud.noise_floor + _RIDGE * np.diag(cloud.scatter))
    for size, rounds in _SCHEDULE[: 1 if stiff else None]:
        bends = np.diff(np.eye(size)[np.arange(size + 2 * closed) % size], 2, axis=0)
        penalty = _STIFFNESS * size**3 * bends.T @ bends + 1e-4 * np.eye(size)
        for _ in range(rounds):
            states = _maximise(floored, weights, penalty, closed, monotone)
            weights, evidence = _expect(cloud.points, states, pull)
    cloud_evidence = -0.5 * np.linalg.slogdet(2 * np.pi * np.e * (cloud.scatter + np.diag(cloud.noise_floor)))[1]
    return Line(states, np.linspace(0, 1, len(states) + 1)).timed_by(cloud.points), evidence - cloud_evidence


def _expect(points: Array, states: States, pull: Array) -> tuple[Array, float]:
    """p(state | cell), and the mean log evidence."""
    weights, evidence = weigh(states.misfit(points), np.ones(len(points)), states.prior)
    held = np.flatnonzero(pull)
    evidence[held] += np.log(apply_hint(weights, held, 0.5 * pull[held, None] * midpoints(len(states)) ** 2))
    log_volume = np.log(np.sqrt(2 * np.pi) / np.diag(states.whiten)).sum()
    return weights, float(evidence.mean() - log_volume)


def _maximise(cloud: Cloud, weights: Array, penalty: Array, closed: bool, monotone: bool) -> States:
    """The best curve and noise, laid on a grid whose steps are shorter than the noise."""
    size, (occupancy, sums) = len(penalty), cloud.totals(weights)
    basis = grid_basis(len(occupancy), size, periodic=closed)
    gram, moments = normal_equations(basis, occupancy, sums)
    coefficients = best_coefficients(gram + penalty, moments, monotone=monotone)
    covariance = cloud.noise_about(basis @ coefficients, occupancy, sums, min(size, 10))
    strides = np.diff(basis @ coefficients, axis=0)
    pace = np.sqrt(np.einsum("ij,ji->i", strides, np.linalg.solve(covariance, strides.T)))
    n_steps = int(np.clip(8 * np.ceil(1.2 * pace.mean() * len(basis) / 8), _FEWEST_STEPS, _MOST_STEPS))
    means = grid_basis(n_steps, size, periodic=closed) @ coefficients
    return States(means, covariance, np.full(n_steps, 1 / n_steps))
