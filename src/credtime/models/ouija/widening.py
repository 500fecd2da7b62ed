"""How much wider Ouija's intervals must be, because its markers are not independent given time.

Markers may share a module, or the depth of a panel that came without its other genes, and Ouija reads a part of that as
time. A quick Gaussian model of the logs allows for such factors: x = smooth curves(t) + W u + noise. Where it finds
any, the intervals grow by how far its order lies from Ouija's.
"""

from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.engine.grid import midpoints, normalise
from credtime.engine.sampling.orders import even_ranks
from credtime.models.modules import over_noise
from credtime.numerics.pca import noise_ceiling, principal_scores

# For what is shared too faintly to be found, such as the error of a cell's depth. Set on simulations.
_LEAST_FOR_COUNTS = 1.17
_CRUDENESS = 0.004  # the mean squared difference in rank that the Gaussian model leaves where both are right

_STEPS, _SPLINES = 24, 7
_ITERATIONS = 30
_MOST_FACTORS = 8
_MARKERS_A_FACTOR = 4
_MARGIN = 1.25  # over the largest variance that pure noise gives a direction
_MOST_CELLS = 1_000


class _Factored(NamedTuple):
    log_likelihood: float
    time: Array
    confusion: float  # the variance of a time where the factors are not known, over that where they are


def widening(logs: Array, weights: Array, rng: np.random.Generator, *, counts: bool) -> float:
    """From the markers' logs and Ouija's p(state | cell)."""
    least = _LEAST_FOR_COUNTS if counts else 1.0
    logs, weights = logs[:_MOST_CELLS] - logs.mean(axis=0, dtype=float), weights[:_MOST_CELLS]
    if logs.shape[1] < _MARKERS_A_FACTOR or len(logs) < 4 * _SPLINES:
        return least
    occupancy = weights.mean(axis=0)
    rank = np.cumsum(occupancy) - occupancy / 2
    order, variance = even_ranks(weights @ rank), np.mean(weights @ rank**2 - (weights @ rank) ** 2)
    if (first := _fit_factors(logs, order, rng)) is None:
        return least
    without_depth = principal_scores(logs - logs.mean(axis=1, keepdims=True), 1)[:, 0]
    best = max(first, _fit_factors(logs, even_ranks(without_depth), rng) or first, key=lambda fit: fit.log_likelihood)
    apart = min(np.mean((order - even_ranks(sign * best.time)) ** 2) for sign in (1, -1))
    return least * float(np.sqrt(best.confusion + max(apart - _CRUDENESS, 0) / (variance + 1e-9)))


def _fit_factors(logs: Array, time: Array, rng: np.random.Generator) -> _Factored | None:
    """By EM, from a guess at the cells' times on [0, 1]. None where the markers share nothing."""
    (n_cells, n_markers), basis = logs.shape, spline_basis(midpoints(_STEPS), _SPLINES)
    weights = normalise(-0.5 * (_STEPS * (time[:, None] - midpoints(_STEPS)) / 2) ** 2)[0]
    directions = rng.standard_normal((n_markers, min(n_markers // _MARKERS_A_FACTOR, _MOST_FACTORS)))
    loadings, squares = np.zeros((n_markers, 0)), np.einsum("cg,cg->g", logs, logs)
    edge = _MARGIN * noise_ceiling(n_cells, n_markers)
    for _ in range(_ITERATIONS):
        sums = weights.T @ logs
        gram = basis.T * weights.sum(axis=0) @ basis + 1e-3 * np.eye(_SPLINES)
        means = basis @ np.linalg.solve(gram, basis.T @ sums)
        left = (squares - np.sum(sums * means, axis=0)) / n_cells + 1e-9
        noise = np.maximum(left - np.sum(loadings**2, axis=1), 0.2 * left)
        sd = np.sqrt(noise)[:, None]
        for _ in range(2 if loadings.size else 8):  # subspace iteration on the covariance of the residuals
            axes = np.linalg.qr(directions)[0]
            directions = (logs.T @ (logs @ (axes / sd)) - sums.T @ (means @ (axes / sd))) / (n_cells * sd)
        variance, turn = np.linalg.eigh(axes.T @ directions)
        if not (strong := variance > edge).any():
            return None
        loadings = sd * (axes @ turn[:, strong]) * np.sqrt(variance[strong] - 1)
        weighted = over_noise(means.T, 1 / noise, loadings)
        weights, by_cell = normalise(logs @ weighted - np.sum(means.T * weighted, axis=0) / 2)
    volume = np.log(noise).sum() + np.log(variance[strong]).sum()
    log_likelihood = by_cell.sum() - (np.sum(logs.T * over_noise(logs.T, 1 / noise, loadings)) + n_cells * volume) / 2
    slopes = np.diff(means, axis=0).T
    known, unknown = (np.sum(slopes * x, axis=0) for x in (slopes / sd**2, over_noise(slopes, 1 / noise, loadings)))
    return _Factored(float(log_likelihood), weights @ midpoints(_STEPS), float(np.mean(known / (unknown + 1e-12))))
