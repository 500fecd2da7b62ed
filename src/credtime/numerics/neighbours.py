"""Nearest neighbours among a few thousand cells, where comparing all pairs beats a tree."""

import numpy as np

from credtime.arrays import Array, in_parts
from credtime.runtime.kernel import kernel
from credtime.runtime.machine import in_parallel

_ROWS_AT_ONCE = 256
_FEWEST_GROUPS = 64


def nearest(queries: Array, points: Array, k: int) -> Array:
    """The positions of the ``k`` nearest points to each query, the nearest first."""
    n_groups = _FEWEST_GROUPS * (1 + k // 16)
    # One product gives ½|point|² − query·point, which orders the points as their distances do.
    right = np.zeros((points.shape[1] + 1, -(-len(points) // n_groups) * n_groups), np.float32)
    right[-1] = np.finfo(np.float32).max / 2  # the padding is never near
    right[:, : len(points)] = np.vstack([-points.T, np.einsum("ij,ij->i", points, points) / 2])
    left = np.hstack([queries, np.ones((len(queries), 1))], dtype=np.float32)
    found = np.zeros((len(queries), k), np.intp)

    def fill(rows: slice) -> None:
        values = (left[rows] @ right).reshape(-1, right.shape[1] // n_groups, n_groups)
        _find_smallest(values, np.empty(n_groups, np.float32), np.empty(k, np.float32), found[rows])

    list(in_parallel(fill, in_parts(len(queries), _ROWS_AT_ONCE)))
    return found


def closest(queries: Array, points: Array) -> Array:
    """The position of the nearest point to each query."""
    return nearest(queries, points, 1)[:, 0]


@kernel()
def _find_smallest(values: Array, minima: Array, best: Array, found: Array) -> None:
    """``values`` is rows × members × groups. A row's k smallest lie in the k groups with the smallest minima."""
    n_rows, n_members, n_groups = values.shape
    k = len(best)
    for row in range(n_rows):
        for group in range(n_groups):
            minima[group] = np.inf
        for member in range(n_members):
            for group in range(n_groups):
                value = values[row, member, group]
                minima[group] = value if value < minima[group] else minima[group]
        limit = np.float32(-np.inf)
        for group in range(n_groups):
            n_smaller = 0
            for other in range(n_groups):
                n_smaller += minima[other] < minima[group]
            limit = minima[group] if n_smaller < k and minima[group] > limit else limit
        for j in range(k):
            best[j] = np.inf
        for group in range(n_groups):
            for member in range(n_members if minima[group] <= limit else 0):
                value = values[row, member, group]
                if value <= limit and value < best[k - 1]:
                    j = k - 1
                    while j > 0 and best[j - 1] > value:
                        best[j], found[row, j] = best[j - 1], found[row, j - 1]
                        j -= 1
                    best[j], found[row, j] = value, member * n_groups + group
