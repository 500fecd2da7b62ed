"""Small steps of linear algebra that the gene tests share."""

import numpy as np

from credtime.arrays import Array


def whitening(gram: Array) -> Array:
    """W such that Wᵀ·gram·W is the identity. Directions that hold nothing are dropped."""
    variance, directions = np.linalg.eigh(gram)
    kept = variance > 1e-9 * variance[-1:].max(initial=0)
    return directions[:, kept] / np.sqrt(variance[kept])


def standardised(columns: Array) -> Array:
    """Uncorrelated columns of mean 0 and variance 1 that span the same space beside an intercept."""
    centred = columns - columns.mean(axis=0)
    spread = centred.std(axis=0)
    varies = spread > 1e-9 * np.abs(columns).max(axis=0, initial=0)
    centred = centred[:, varies] / spread[varies]
    return centred @ whitening(centred.T @ centred / len(centred))


def with_intercept(*columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns[0])), standardised(np.hstack(columns))])


def extended(design: Array, columns: Array) -> Array:
    """``design``, whose columns are orthonormal in the mean, followed by what ``columns`` add to it."""
    rest = columns - design @ (design.T @ columns) / len(design)
    return np.hstack([design, standardised(rest[:, rest.std(axis=0) > 1e-7 * np.abs(columns).max(axis=0)])])


def weighted_grams(weights: Array, left: Array, right: Array | None = None) -> Array:
    """leftᵀ·diag(w)·right for each row w of ``weights``, as one matrix product."""
    right = left if right is None else right
    products = (left[:, :, None] * right[:, None]).reshape(len(left), -1)
    return (weights @ products).reshape(len(weights), left.shape[1], right.shape[1])


def steadied(matrices: Array) -> Array:
    """With a diagonal raised past rounding, so that each can be inverted."""
    size = matrices.shape[-1]
    return matrices + np.eye(size) * (1e-10 * np.einsum("gii->g", matrices) / size + 1e-100)[:, None, None]


def solve(matrices: Array, vectors: Array) -> Array:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def quadratic_form(matrices: Array, vectors: Array) -> Array:
    """vᵀ·M·v for each gene. One vector may serve all."""
    return ((matrices @ vectors[..., None])[..., 0] * vectors).sum(axis=1)
