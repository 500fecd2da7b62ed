"""Matrices that make columns uncorrelated and of one size. Directions that hold nothing are dropped."""

import numpy as np

from credtime.arrays import Array


def whitening(gram: Array, least: float = 1e-9) -> Array:
    """W such that Wᵀ·gram·W is the identity, without the directions under ``least`` times the largest."""
    variance, directions = np.linalg.eigh(gram)
    kept = variance > least * variance[-1:].max(initial=0)
    return directions[:, kept] / np.sqrt(variance[kept])


def column_whitening(columns: Array) -> Array:
    """W such that ``columns @ W`` are orthonormal in the mean. What is dropped does not depend on their units."""
    gram = columns.T.astype(float) @ columns / len(columns)
    scale = 1 / (np.sqrt(np.diag(gram)) + 1e-30)
    return scale[:, None] * whitening(scale[:, None] * gram * scale, 1e-7)
