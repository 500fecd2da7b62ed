"""Principal components for every gene fold, from one Gram matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from credtime.arrays import Array
from credtime.numerics.limits import MOST_ROUNDS
from credtime.numerics.whitening import orthonormal, whitening
from credtime.runtime.machine import in_parallel

_EXACT_UP_TO = 300
CLEAR_SCORE = 4  # standard errors, which chance does not reach
_BLOCK = 16  # directions that are multiplied at once
_SIZES = (40, 110)  # the second is tried only if the first holds little noise
CLEAR_OF_NOISE = 1.1  # times the most that noise gives, from which a component counts


@dataclass(frozen=True)
class Spectrum:
    """The components that stand above the noise."""

    axes: Array  # genes × components
    variance: Array
    noise: float  # the variance of the first component that noise alone would give

    @classmethod
    def of(cls, covariance: Array, n_cells: int, seed: int) -> "Spectrum":
        for size in _SIZES:
            axes = leading_axes(covariance, min(size, max(n_cells // 4, 2)), seed).astype(np.float32)
            variance = np.einsum("ij,ij->j", covariance @ axes, axes)
            count = 0
            for _ in range(6):  # the genes' own noise is what the components above it leave
                left = np.diag(covariance) - np.square(axes[:, :count]) @ variance[:count]
                noise = noise_edge(left / (1 - count / n_cells) / (1 - count / len(left)), n_cells)
                count = min(int((variance > CLEAR_OF_NOISE * noise).sum()), len(left) // 2)
            if count < size - 5:
                break
        return cls(axes[:, :count], variance[:count], noise)


def noise_edge(variance: Array, n_cells: int) -> float:
    """The top eigenvalue of the sample covariance of independent genes (Silverstein and Choi 1995)."""
    variance = np.maximum(variance.astype(np.float64), 1e-30)
    trial = np.linspace(0.02, 0.999, 60) / variance.max()
    return float((1 / trial + (variance / (1 - np.outer(trial, variance))).sum(axis=1) / n_cells).min())


def noise_ceiling(n_cells: int, n_genes: int) -> float:
    """The largest variance that independent genes of unit variance give any direction (Marchenko and Pastur)."""
    return (1 + np.sqrt(n_genes / n_cells)) ** 2


def gene_weights(variance: Array) -> Array:
    """Halfway to unit variance: a few loud genes cannot lead, and genes that are mostly noise are not blown up."""
    sd = np.sqrt(np.maximum(variance, 0))
    return (sd + 0.3 * np.median(sd) + 1e-12) ** -0.5


def gram_matrix(values: Array) -> Array:
    """valuesᵀ·values."""
    halves = np.array_split(values, 2 if len(values) > values.shape[1] else 1)
    return sum(in_parallel(lambda part: part.T @ part, halves), start=np.zeros((), values.dtype))


def fold_loadings(gram: Array, kept: list[Array], size: int, seed: int, avoid: Array | None = None) -> list[Array]:
    """For each mask of genes, genes × at most ``size`` leading eigenvectors. The other genes' rows are zero.

    They are at right angles to the columns of ``avoid``.
    """
    return list(in_parallel(partial(_without, gram, gram[:, :0] if avoid is None else avoid, size, seed), kept))


def leading_axes(gram: Array, size: int, seed: int = 0) -> Array:
    """The top eigenvectors, less any without variance. Each one's largest entry is positive."""
    # In a shallower span the last axes follow the random start, and so do the ends that are found along them.
    values, vectors = krylov_axes(lambda block: block @ gram, len(gram), size, seed, depth=1.5)
    vectors = vectors[:, values > 1e-6 * max(values[-1], 0)][:, ::-1]
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


def principal_scores(points: Array, size: int) -> Array:
    """Cells × at most ``size`` leading components of a few columns."""
    centred = points - points.mean(axis=0, dtype=float)
    return centred @ leading_axes(centred.T @ centred, size)


def krylov_axes(
    times_gram: Callable[[Array], Array], n_rows: int, size: int, seed: int, depth: float = 1
) -> tuple[Array, Array]:
    """The top eigenvalues, rising, and their vectors, in the span of a random block times the matrix's powers."""
    if n_rows <= _EXACT_UP_TO:
        values, vectors = np.linalg.eigh(times_gram(np.eye(n_rows, dtype=np.float32)).astype(np.float64))
        return values[-size:], vectors[:, -size:]
    block = np.random.default_rng(seed).standard_normal((_BLOCK, n_rows), np.float32)
    span = image = block[:0]
    for _ in range(min(int(depth * (5 + math.ceil(size / 10))), n_rows // _BLOCK - 1)):
        for _ in range(2):  # the second time removes what rounding left
            block = block - block @ span.T @ span
            block = whitening((block @ block.T).astype(np.float64), 1e-6).T.astype(block.dtype) @ block
        span = np.vstack([span, block])
        block = times_gram(block)
        image = np.vstack([image, block])
    values, rotation = np.linalg.eigh((span @ image.T).astype(np.float64))
    return values[-size:], span.T @ rotation[:, -size:]


def _without(gram: Array, avoid: Array, size: int, seed: int, kept: Array) -> Array:
    part = gram[kept].compress(kept, axis=1)
    avoid = orthonormal(avoid[kept])
    if avoid.size:
        half = part @ avoid - avoid @ (avoid.T @ part @ avoid) / 2
        part -= np.hstack([half, avoid]) @ np.hstack([avoid, half]).T
    axes = leading_axes(part, size, seed)
    loadings = np.zeros((len(gram), axes.shape[1]), np.float32)
    loadings[kept] = axes
    return loadings


def varimax(loadings: Array) -> Array:
    """The rotation after which each factor loads on few genes (Kaiser 1958)."""
    rotation = np.eye(loadings.shape[1], dtype=loadings.dtype)
    by_factor = np.ascontiguousarray(loadings.T)
    for _ in range(MOST_ROUNDS):
        rotated = rotation.T @ by_factor
        squares = np.square(rotated)
        left, _, right = np.linalg.svd(by_factor @ (rotated * (squares - squares.mean(axis=1, keepdims=True))).T)
        before = rotation
        rotation = left @ right
        if np.abs(rotation - before).max(initial=0) < 1e-3:
            break
    return rotation
