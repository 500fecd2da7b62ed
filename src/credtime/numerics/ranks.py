"""Orders as numbers."""

import numpy as np

from credtime.arrays import Array


def ranks(values: Array) -> Array:
    """From 0 to 1, with ties at their middle."""
    _, which, count = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(count) - count / 2) / len(values))[which]
