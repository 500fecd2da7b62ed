"""The evidence for a number of lineages (thesis 4.5.4.1).

Straight arms with independent genes cannot be compared as they are: one more arm always helps, by following a bend or
a module. So each fit is only the start for a model that has no such need. Its lineages are curves through the leading
PCs, and its noise has a full covariance.
"""

import math
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.engine.grid import gaussian_log_likelihood, midpoints, normalise
from credtime.numerics.ranks import ranks

_STEPS = 32
_SHARED_SPLINES, _OWN_SPLINES = 10, 5
_ITERATIONS = 12
_MOST_CELLS = 1_000
_END = 0.95  # the share of a lineage's cells that come before its end
_DEPARTURE = 0.5  # the prior sd of a lineage's own curve, against that of the shared one


class CurvedFork(NamedTuple):
    log_evidence: float  # with the curves integrated out
    separation: Array  # noise sds from the far end of the trunk, and then of each lineage, to the nearest other arm


def fit_curved(scores: Array, arm: Array, position: Array, branches: int) -> CurvedFork:
    """By EM, from cells on these arms, of which 0 is the trunk."""
    some = np.argsort(position, kind="stable")[:: math.ceil(len(scores) / _MOST_CELLS)]
    points, arm, time = scores[some] - scores[some].mean(axis=0), arm[some], ranks(position[some])
    split, spread = min(float(np.mean(arm == 0)), 0.9), points.var(axis=0) + 1e-12
    basis = _basis(branches, split)
    near = np.exp(-0.5 * ((time[:, None] - midpoints(_STEPS)) * _STEPS) ** 2)
    own = (arm[:, None] == 1 + np.arange(branches)) | (arm[:, None] == 0)
    weights = (own[:, :, None] * near[:, None]).reshape(len(points), -1)
    weights /= weights.sum(axis=1, keepdims=True)
    for _ in range(_ITERATIONS):
        occupancy, sums = weights.sum(axis=0), weights.T @ points
        gram = basis.T * occupancy @ basis
        means = basis @ np.linalg.solve(gram + 0.01 * np.eye(len(gram)), basis.T @ sums)
        left = points.T @ points - sums.T @ means - means.T @ sums + means.T * occupancy @ means
        variance, axes = np.linalg.eigh(left / len(points))
        variance = np.maximum(variance, max(0.5 * spread.min(), 1e-6 * spread.max()))
        joint = gaussian_log_likelihood(points, means, axes * variance @ axes.T)
        weights, by_cell = normalise(joint + np.log((occupancy + 0.1) / (occupancy + 0.1).sum()))
    # Laplace's method. In each direction, the prior on the curves is as wide as what they explain there.
    signal = np.maximum(np.einsum("ij,ik,kj->j", axes, points.T @ points / len(points), axes) / variance - 1, 1e-3)
    occam = np.log1p(np.outer(signal, np.maximum(np.linalg.eigvalsh(gram), 0))).sum() / 2
    curves = (means @ axes / np.sqrt(variance)).reshape(branches, _STEPS, -1)
    return CurvedFork(float(by_cell.sum() - occam), _separation(curves, occupancy.reshape(branches, _STEPS), split))


def _separation(curves: Array, occupancy: Array, split: float) -> Array:
    """``curves`` is lineages × steps × directions, in units of the noise."""

    def distance(lineage: int, level: float, others: Array) -> float:
        end = curves[lineage, np.searchsorted(np.cumsum(occupancy[lineage]), level * occupancy[lineage].sum())]
        return float(np.linalg.norm(curves[others] - end, axis=1).min()) if others.any() else 0.0

    peopled, lineages = occupancy > 0.1 * occupancy.mean(), np.arange(len(curves))
    trunk = distance(int(occupancy.sum(axis=1).argmax()), 1 - _END, peopled & (midpoints(_STEPS) > split))
    return np.array([trunk, *(distance(own, _END, peopled & (lineages[:, None] != own)) for own in range(len(curves)))])


def _basis(branches: int, split: float) -> Array:
    """States × coefficients: a curve that all lineages share, and each one's departure from it after the split."""
    time = midpoints(_STEPS)
    shared = np.tile(spline_basis(time, _SHARED_SPLINES), (branches, 1))
    since = np.maximum(time - split, 0) / (1 - split)
    departure = spline_basis(since, _OWN_SPLINES) - spline_basis(np.zeros(1), _OWN_SPLINES)
    return np.hstack([shared, _DEPARTURE * np.kron(np.eye(branches) - 1 / branches, departure)])
