"""Orders as numbers."""

import numpy as np

from credtime.arrays import Array


def ranks(values: Array, weights: Array | None = None) -> Array:
    """From 0 to 1, with ties at their middle: the share of the values, or of their weight, that comes before each."""
    which = np.unique(values, return_inverse=True)[1]
    count = np.bincount(which, weights)
    return ((np.cumsum(count) - count / 2) / count.sum())[which]
