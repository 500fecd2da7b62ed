"""Principal components for every gene fold, from one Gram matrix."""

from functools import partial

import numpy as np
from scipy import linalg

from credtime.arrays import Array
from credtime.machine import in_parallel

_EXACT_UP_TO = 300
_OVERSAMPLING = 20
_ROUNDS = 6
_ROWS_AT_ONCE = 2000


def gene_weights(variance: Array) -> Array:
    """Halfway to unit variance: a few loud genes cannot lead, and genes that are mostly noise are not blown up."""
    sd = np.sqrt(np.maximum(variance, 0))
    return (sd + 0.3 * np.median(sd) + 1e-12) ** -0.5


def gram_matrix(values: Array) -> Array:
    """valuesᵀ·values."""
    halves = np.array_split(values, 2 if len(values) > _ROWS_AT_ONCE else 1)
    return sum(in_parallel(lambda part: part.T @ part, halves), start=np.zeros((), values.dtype))


def fold_loadings(gram: Array, fold: Array, size: int, seed: int) -> list[Array]:
    """For each fold, genes × at most ``size`` leading eigenvectors of the other genes. Its own rows are zero."""
    return list(in_parallel(partial(_without, gram, size, seed), [fold != f for f in range(fold.max() + 1)]))


def leading_axes(gram: Array, size: int, seed: int = 0) -> Array:
    """The top eigenvectors, less any without variance. Each one's largest entry is positive."""
    if len(gram) <= _EXACT_UP_TO:
        values, vectors = np.linalg.eigh(gram.astype(np.float64))
    else:
        span = np.random.default_rng(seed).standard_normal((len(gram), size + _OVERSAMPLING), np.float32)
        for _ in range(_ROUNDS):
            span = linalg.qr(gram @ span, mode="economic", check_finite=False)[0]
        values, rotation = np.linalg.eigh((span.T @ (gram @ span)).astype(np.float64))
        vectors = span @ rotation
    vectors = vectors[:, values > 1e-6 * max(values[-1], 0)][:, ::-1][:, :size]
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


def _without(gram: Array, size: int, seed: int, kept: Array) -> Array:
    axes = leading_axes(gram[kept].compress(kept, axis=1), size, seed)
    loadings = np.zeros((len(gram), axes.shape[1]), np.float32)
    loadings[kept] = axes
    return loadings
