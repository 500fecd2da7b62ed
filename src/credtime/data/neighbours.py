"""Nearest neighbours among a few thousand cells."""

import numba
import numpy as np

from credtime.arrays import Array

_ROWS_AT_ONCE = 256


def nearest(queries: Array, points: Array, k: int) -> tuple[Array, Array]:
    """The ``k`` nearest points to each query, and their distances. For a few thousand points this beats a tree."""
    half_norms = np.einsum("ij,ij->i", points, points) / 2
    chunks = np.array_split(queries, len(queries) // _ROWS_AT_ONCE + 1)
    index = np.concatenate([_smallest(half_norms - chunk @ points.T, k) for chunk in chunks])
    return index, np.linalg.norm(queries[:, None] - points[index], axis=2)


@numba.njit(cache=True, nogil=True)
def _smallest(values: Array, k: int) -> Array:
    index, best = np.empty((len(values), k), np.int32), np.empty(k, values.dtype)
    for row in range(len(values)):
        for j in range(k):
            best[j], index[row, j] = np.inf, j
        worst = best[k - 1]
        for column in range(values.shape[1]):
            value = values[row, column]
            if value < worst:
                j = k - 1
                while j > 0 and best[j - 1] > value:
                    best[j], index[row, j] = best[j - 1], index[row, j - 1]
                    j -= 1
                best[j], index[row, j] = value, column
                worst = best[k - 1]
    return index
