"""Orders as numbers."""

import numpy as np

from credtime.arrays import Array
from credtime.numerics.groups import renumbered


def ranks(values: Array, weights: Array | None = None) -> Array:
    """From 0 to 1, with ties at their middle: the share of the values, or of their weight, that comes before each."""
    which = renumbered(values)
    count = np.bincount(which, weights)
    return ((np.cumsum(count) - count / 2) / count.sum())[which]


def spearman(first: Array, second: Array) -> float:
    """The rank correlation. SciPy's takes longer to import than a small fit takes to run."""
    return float(np.corrcoef(ranks(first), ranks(second))[0, 1])
