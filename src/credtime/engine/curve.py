"""Smooth curves through points: mean[state] = basis[state] @ coefficients, with Gaussian noise.

`trajectory` and `pseudogp` share this file, and differ in the prior on the coefficients and in the noise.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.engine.grid import gaussian_log_likelihood, midpoints, normalise

_RIDGE = 0.01  # in cells; it holds the curve where no cell is
_LEAST_NOISE = 1e-4  # of a coordinate's variance


def spline_basis(time: Array, size: int, *, periodic: bool = False) -> Array:
    """Cubic B-splines with even knots on [0, 1], as times × ``size``. Rising coefficients give a rising curve."""
    if periodic:
        offset = (time[:, None] * size - np.arange(size) + size / 2) % size - size / 2
    else:
        offset = time[:, None] * (size - 3) + 1 - np.arange(size)
    distance = np.abs(offset)
    outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    return (outer * outer * outer - 4 * inner * inner * inner) / 6  # NumPy's ** 3 is several times slower


@cache
def grid_basis(n_steps: int, size: int, *, periodic: bool = False) -> Array:
    """`spline_basis` at the `midpoints` of a grid. Do not write to it."""
    return spline_basis(midpoints(n_steps), size, periodic=periodic)


def roughness(size: int, *, periodic: bool = False) -> Array:
    """P such that cᵀ·P·c is the sum of the coefficients' squared second differences."""
    bends = np.diff(np.eye(size)[np.arange(size + 2 * periodic) % size], 2, axis=0)
    return bends.T @ bends


def normal_equations(basis: Array, occupancy: Array, sums: Array) -> tuple[Array, Array]:
    """All that the coefficients need of the data, from the cells at each state and the sum of their points."""
    return basis.T @ (occupancy[:, None] * basis), basis.T @ sums


def best_coefficients(precision: Array, moments: Array, *, monotone: bool = False) -> Array:
    """Minimise ½ cᵀ·precision·c − cᵀ·moments for each column. If ``monotone``, each only rises or only falls."""
    if not monotone:
        return np.linalg.solve(precision, moments)
    from scipy.optimize import nnls

    accumulate = np.tri(len(precision))  # from a level and its steps to the coefficients
    root = np.linalg.cholesky(accumulate.T @ precision @ accumulate).T
    columns = []
    # The root is triangular, so the free level meets the first equation exactly, and the steps answer to the rest.
    for target in np.linalg.solve(root.T, accumulate.T @ moments).T:
        (rise, rise_cost), (fall, fall_cost) = (nnls(root[1:, 1:], sign * target[1:], maxiter=1000) for sign in (1, -1))
        steps = rise if rise_cost <= fall_cost else -fall
        columns.append(np.cumsum(np.append((target[0] - root[0, 1:] @ steps) / root[0, 0], steps)))
    return np.column_stack(columns)


class FittedCurve(NamedTuple):
    means: Array  # states × coordinates
    covariance: Array  # of the noise
    log_joint: Array  # cells × states
    weights: Array  # p(state | cell)
    log_evidence: float  # of a cell, on average


def fit_curve(
    points: Array, weights: Array, basis: Array, n_rounds: int, log_prior: Array | float = 0.0, added_noise: float = 0.0
) -> FittedCurve:
    """EM from these ``weights``, cells × states, with a full covariance for the noise. The points are centred."""
    scatter = points.T.astype(float) @ points
    least_noise = np.diag(_LEAST_NOISE * np.diag(scatter) + added_noise * len(points) + 1e-12)
    for _ in range(n_rounds):
        gram, moments = normal_equations(basis, weights.sum(axis=0), weights.T @ points)
        coefficients = np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), moments)
        covariance = (scatter - coefficients.T @ moments + least_noise) / len(points)
        log_joint = gaussian_log_likelihood(points, basis @ coefficients, covariance)
        log_joint += log_prior
        weights, evidence = normalise(log_joint.copy())
    return FittedCurve(basis @ coefficients, covariance, log_joint, weights, float(evidence.mean()))
