"""Principal components for every gene fold, from one Gram matrix."""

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
MOST_COMPONENTS = 100
_PLAIN_GAP = 1.6
CLEAR_OF_NOISE = 1.1  # times the most that noise gives, from which a component counts


@dataclass(frozen=True)
class Spectrum:
    """The components that stand above the noise."""

    axes: Array  # genes × components
    variance: Array
    noise: float  # the variance of the first component that noise alone would give

    @property
    def gap(self) -> float:
        """The last component's variance over the noise. Real signals mostly run down into it."""
        return float(self.variance[-1] / self.noise) if len(self.variance) else CLEAR_OF_NOISE

    @classmethod
    def of(cls, covariance: Array, n_cells: int, seed: int) -> "Spectrum":
        """The search goes as deep as the components that it finds require."""
        krylov = _Krylov(lambda block: block @ covariance, len(covariance), seed)
        most = min(MOST_COMPONENTS, max(n_cells // 4, 2))
        count = 0
        while krylov.grow(max(2 * count, _BLOCK)):
            variance, axes = _descending(*krylov.axes(most))
            for _ in range(6):  # the genes' own noise is what the components above it leave
                left = np.diag(covariance) - np.square(axes[:, :count]) @ variance[:count]
                noise = noise_edge(left / (1 - count / n_cells) / (1 - count / len(left)), n_cells)
                before = count
                count = min(int((variance > CLEAR_OF_NOISE * noise).sum()), len(left) // 2)
                if count == before:
                    break
        return cls(axes[:, :count].astype(np.float32), variance[:count].astype(np.float32), noise)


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


def fold_loadings(
    gram: Array, kept: list[Array], size: int, seed: int, avoid: Array | None = None, gap: float = _PLAIN_GAP
) -> list[Array]:
    """For each mask of genes, genes × at most ``size`` leading eigenvectors. The other genes' rows are zero.

    They are at right angles to the columns of ``avoid``. ``gap`` is as for `krylov_axes`.
    """
    avoid = gram[:, :0] if avoid is None else avoid
    return list(in_parallel(partial(_without, gram, avoid, size, seed, gap), kept))


def leading_axes(gram: Array, size: int, seed: int = 0, gap: float = _PLAIN_GAP) -> Array:
    """The top eigenvectors, less any without variance. Each one's largest entry is positive."""
    return _descending(*krylov_axes(lambda block: block @ gram, len(gram), size, seed, gap))[1]


def _descending(values: Array, vectors: Array) -> tuple[Array, Array]:
    kept = np.flatnonzero(values > 1e-6 * max(values[-1], 0))[::-1]
    vectors = vectors[:, kept]
    return values[kept], vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(kept))])


def principal_scores(points: Array, size: int) -> Array:
    """Cells × at most ``size`` leading components of a few columns."""
    centred = points - points.mean(axis=0, dtype=float)
    return centred @ leading_axes(centred.T @ centred, size)


def krylov_axes(
    times_gram: Callable[[Array], Array], n_rows: int, size: int, seed: int, gap: float = _PLAIN_GAP
) -> tuple[Array, Array]:
    """The top eigenvalues, rising, and their vectors. Those under ``gap`` times the noise's edge are rough."""
    krylov = _Krylov(times_gram, n_rows, seed)
    krylov.grow(size, gap)
    return krylov.axes(size)


class _Krylov:
    """The span of a random block times a symmetric matrix's powers. That of a small matrix is the whole space."""

    def __init__(self, times_gram: Callable[[Array], Array], n_rows: int, seed: int) -> None:
        self.times_gram = times_gram
        self.block = np.random.default_rng(seed).standard_normal((_BLOCK, n_rows), np.float32)
        self.span = self.image = self.block[:0]
        self.n_blocks = 0

    def grow(self, size: int, gap: float = _PLAIN_GAP) -> bool:
        """Until these axes have converged. Returns whether they had not."""
        n_rows = self.block.shape[1]
        before = self.n_blocks
        if n_rows <= _EXACT_UP_TO:
            if not before:
                self.span = np.eye(n_rows, dtype=np.float32)
                self.image = self.times_gram(self.span)
            self.n_blocks = 1
        else:
            # The error falls as a Chebyshev polynomial grows across the gap (Saad 1980).
            needed = 1 + size / 10 + 5.5 / np.arccosh(2 * gap - 1)
            while self.n_blocks < min(needed, n_rows // _BLOCK - 1):
                self._add_block()
        return self.n_blocks > before

    def axes(self, size: int) -> tuple[Array, Array]:
        values, rotation = np.linalg.eigh((self.span @ self.image.T).astype(np.float64))
        return values[-size:], self.span.T @ rotation[:, -size:]

    def _add_block(self) -> None:
        block = self.block
        for _ in range(2):  # the second time removes what rounding left
            block = block - block @ self.span.T @ self.span
            block = whitening((block @ block.T).astype(np.float64), 1e-6).T.astype(block.dtype) @ block
        self.block = self.times_gram(block)
        self.span = np.vstack([self.span, block])
        self.image = np.vstack([self.image, self.block])
        self.n_blocks += 1


def _without(gram: Array, avoid: Array, size: int, seed: int, gap: float, kept: Array) -> Array:
    part = gram[kept].compress(kept, axis=1)
    avoid = orthonormal(avoid[kept])
    if avoid.size:
        half = part @ avoid - avoid @ (avoid.T @ part @ avoid) / 2
        part -= np.hstack([half, avoid]) @ np.hstack([avoid, half]).T
    axes = leading_axes(part, size, seed, gap)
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
