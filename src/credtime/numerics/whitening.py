"""Matrices that make columns uncorrelated and of one size. Directions that hold nothing are dropped."""

import numpy as np

from credtime.arrays import Array


def whitening(gram: Array, least: float = 1e-9) -> Array:
    """W such that Wᵀ·gram·W is the identity, without the directions under ``least`` times the largest."""
    variance, directions = np.linalg.eigh(gram)
    kept = variance > least * variance[-1:].max(initial=0)
    return directions[:, kept] / np.sqrt(variance[kept])


def noise_whitening(covariance: Array) -> Array:
    """Multiply by this to measure in standard deviations of the noise, whose covariance has full rank."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)


def column_whitening(columns: Array) -> Array:
    """W such that ``columns @ W`` are orthonormal in the mean. What is dropped does not depend on their units."""
    gram = columns.T.astype(float) @ columns / len(columns)
    scale = 1 / (np.sqrt(np.diag(gram)) + 1e-30)
    return scale[:, None] * whitening(scale[:, None] * gram * scale, 1e-7)


def orthonormal(columns: Array) -> Array:
    """A basis of what these columns span."""
    columns = columns.astype(np.float64)
    return (columns @ whitening(columns.T @ columns, 1e-10)[:, ::-1]).astype(np.float32)


def whitened(columns: Array) -> Array:
    """Uncorrelated columns of mean 0 and variance 1 that span the same space beside an intercept."""
    centred = columns - columns.mean(axis=0)
    centred = centred[:, centred.std(axis=0) > 1e-9 * np.abs(columns).max(axis=0, initial=0)]
    return centred @ column_whitening(centred)


def with_intercept(*columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns[0])), whitened(np.hstack(columns))])


def extended(design: Array, columns: Array) -> Array:
    """``design``, whose columns are orthonormal in the mean, followed by what ``columns`` add to it."""
    rest = columns - design @ (design.T @ columns) / len(design)
    return np.hstack([design, whitened(rest[:, rest.std(axis=0) > 1e-7 * np.abs(columns).max(axis=0)])])


def residuals(values: Array, predictors: Array) -> Array:
    """What least squares on an intercept and the ``predictors`` leaves of each column."""
    design = with_intercept(predictors)
    return values - design @ (design.T @ values) / len(design)
