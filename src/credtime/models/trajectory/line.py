"""One lineage, open or closed: a penalised spline with a uniform prior on time."""

import numpy as np

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.engine.grid import midpoints, normalise
from credtime.models.trajectory.track import Cloud, Track, expect, maximise

# (spline size, rounds). A stiff curve settles the direction before a supple one could snake through clusters.
_SCHEDULE = ((4, 6), (12, 20))
_STIFFNESS = 1.5e-3
_FEWEST_STEPS, _MOST_STEPS = 32, 256


def fit_line(
    cloud: Cloud, start: Array, *, closed: bool = False, monotone: bool = False, stiff: bool = False
) -> tuple[Track, float]:
    """EM from a first time for each cell. Also returns the gain in log evidence for a cell over a Gaussian cloud."""
    offset = midpoints(_FEWEST_STEPS) - start[:, None]
    if closed:
        offset = (offset + 0.5) % 1 - 0.5
    weights = normalise((-0.5 * (offset / 0.05) ** 2).astype(np.float32))[0]
    for size, rounds in _SCHEDULE[: 1 if stiff else None]:
        bends = np.diff(np.eye(size)[np.arange(size + 2 * closed) % size], 2, axis=0)
        penalty = _STIFFNESS * size**3 * bends.T @ bends
        for _ in range(rounds):
            basis = spline_basis(midpoints(weights.shape[1]), size, periodic=closed)
            track = _on_grid(*maximise(cloud, weights, basis, penalty, monotone=monotone), basis, closed)
            weights, evidence = expect(cloud, track)
    cloud_evidence = -0.5 * np.linalg.slogdet(2 * np.pi * np.e * (cloud.scatter + np.diag(cloud.noise_floor)))[1]
    return track.timed_by(track.posterior(cloud.points, cloud.design)), evidence - cloud_evidence


def _on_grid(coefficients: Array, covariance: Array, shift: Array, basis: Array, closed: bool) -> Track:
    """Lay the curve on a grid whose steps are shorter than the noise."""
    strides = np.diff(basis @ coefficients, axis=0)
    pace = np.sqrt(np.einsum("ij,ji->i", strides, np.linalg.solve(covariance, strides.T)))
    n_steps = int(np.clip(8 * np.ceil(1.2 * pace.mean() * len(basis) / 8), _FEWEST_STEPS, _MOST_STEPS))
    means = spline_basis(midpoints(n_steps), len(coefficients), periodic=closed) @ coefficients
    uniform, everywhere = np.full(n_steps, 1 / n_steps), np.ones((n_steps, 1), bool)
    return Track(
        means,
        covariance,
        shift,
        uniform,
        np.arange(n_steps),
        everywhere,
        np.linspace(0, 1, n_steps + 1),
        np.ones(n_steps),
    )
