"""Euclidean distances among a few rows."""

import numpy as np

from credtime.arrays import Array


def squared_distances(points: Array, others: Array) -> Array:
    """Points × others, as one product. Rounding can leave a distance of nothing just under zero."""
    size, dtype = points.shape[1], np.result_type(points, others)
    left, right = np.ones((len(points), size + 2), dtype), np.ones((len(others), size + 2), dtype)
    left[:, :size], left[:, size] = -2 * points, squared_norms(points)
    right[:, :size], right[:, size + 1] = others, squared_norms(others)
    return left @ right.T


def squared_norms(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def distances(points: Array, others: Array) -> Array:
    return np.sqrt(np.maximum(squared_distances(points, others), 0))


def rows_near(points: Array, place: Array, count: int) -> Array:
    """The positions of the ``count`` points that are nearest to a place."""
    return np.argsort(squared_norms(points - place), kind="stable")[:count]


def medoid(points: Array, rows: Array) -> int:
    """The most typical of these rows."""
    return int(rows[np.square(points[rows] - np.median(points[rows], axis=0)).sum(axis=1).argmin()])
