"""Designs of uncorrelated columns."""

import numpy as np

from credtime.arrays import Array
from credtime.numerics.whitening import column_whitening


def standardised(columns: Array) -> Array:
    """Uncorrelated columns of mean 0 and variance 1 that span the same space beside an intercept."""
    centred = columns - columns.mean(axis=0)
    centred = centred[:, centred.std(axis=0) > 1e-9 * np.abs(columns).max(axis=0, initial=0)]
    return centred @ column_whitening(centred)


def with_intercept(*columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns[0])), standardised(np.hstack(columns))])


def extended(design: Array, columns: Array) -> Array:
    """``design``, whose columns are orthonormal in the mean, followed by what ``columns`` add to it."""
    rest = columns - design @ (design.T @ columns) / len(design)
    return np.hstack([design, standardised(rest[:, rest.std(axis=0) > 1e-7 * np.abs(columns).max(axis=0)])])
