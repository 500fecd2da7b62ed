"""Nearest neighbours among a few thousand cells, where comparing all pairs beats a tree."""

import numpy as np

from credtime.arrays import Array
from credtime.machine import in_parallel

_ROWS_AT_ONCE = 256
_GROUPS = 256


def nearest(queries: Array, points: Array, k: int) -> Array:
    """The positions of the ``k`` nearest points to each query, the nearest first."""
    n_groups = max(min(_GROUPS, len(points)), k)
    # One product gives ½|point|² − query·point, which orders the points as their distances do.
    right = np.zeros((points.shape[1] + 1, -(-len(points) // n_groups) * n_groups), points.dtype)
    right[-1] = np.finfo(points.dtype).max / 2  # the padding is never near
    right[:, : len(points)] = np.vstack([-points.T, np.einsum("ij,ij->i", points, points) / 2])
    left = np.hstack([queries, np.ones((len(queries), 1), queries.dtype)])
    chunks = np.array_split(left, len(left) // _ROWS_AT_ONCE + 1)
    return np.concatenate(list(in_parallel(lambda chunk: _smallest(chunk @ right, k, n_groups), chunks)))


def _smallest(values: Array, k: int, n_groups: int) -> Array:
    """Each row's k smallest are no larger than the k-th of its groups' minima, which leaves very few to sort."""
    minima = values.reshape(len(values), -1, n_groups).min(axis=1)
    found = np.flatnonzero(values <= np.partition(minima, k - 1, axis=1)[:, k - 1, None])
    row, column = np.divmod(found, values.shape[1])
    place = np.arange(len(row)) - np.searchsorted(row, np.arange(len(values)))[row]
    candidates = np.full((len(values), place.max() + 1), np.inf, values.dtype)
    candidates[row, place] = values.ravel()[found]
    return column[np.flatnonzero(place == 0)[:, None] + candidates.argsort(axis=1, kind="stable")[:, :k]]
