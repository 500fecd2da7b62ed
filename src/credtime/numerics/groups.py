"""Sums and means over groups of rows. A group is a number from 0."""

from typing import Any

import numpy as np
from scipy import sparse

from credtime.arrays import Array


def group_sums(values: Array, group: Array) -> Array:
    """Groups × columns."""
    return _sparse_indicator(group, np.result_type(values, np.float32)).T @ values


def group_means(values: Array, group: Array) -> Array:
    """Groups × columns. A group with no rows has zeros."""
    sums = group_sums(values, group)
    return sums / np.maximum(np.bincount(group), 1).astype(sums.dtype)[:, None]


def indicator(group: Array) -> Any:
    """Rows × groups of 0 and 1. It is sparse unless it is small, where dense products are quicker."""
    n_groups = int(group.max()) + 1
    return np.eye(n_groups)[group] if n_groups <= 64 and len(group) <= 6400 else _sparse_indicator(group, float)


def members(group: Array, n_groups: int) -> list[Array]:
    """The positions of each group's rows. Those with −1 are in none."""
    order = np.argsort(group.astype(np.min_scalar_type(-n_groups - 1)), kind="stable")  # small integers sort quickest
    return np.split(order, np.cumsum(np.bincount(group + 1, minlength=n_groups + 1)))[1:-1]


def renumbered(labels: Array) -> Array:
    """Groups in the order of their labels, with no number left unused."""
    return np.unique(labels, return_inverse=True)[1]


def _sparse_indicator(group: Array, dtype: Any) -> Any:
    return sparse.csr_array((np.ones(len(group), dtype), group, np.arange(len(group) + 1)))
