"""Stacks of small symmetric matrices, one for each gene.

LAPACK would take them one at a time, at a microsecond each. Here the genes lie side by side in memory, so that each
step of an elimination is done for many at once. The shapes stay genes × rows × columns.
"""

import numpy as np

from credtime.arrays import Array
from credtime.runtime.kernel import kernel

_GENES_AT_ONCE = 128  # whose matrices stay in the processor's cache
_SWEEPS = 4  # of Jacobi's rotations, which leave errors under 10⁻⁴ in six eigenvalues


def weighted_grams(weights: Array, left: Array, right: Array | None = None) -> Array:
    """leftᵀ·diag(w)·right for each row w of ``weights``."""
    return weighted_sums(weights, left[:, :, None] * (left if right is None else right)[:, None])


def weighted_sums(weights: Array, terms: Array) -> Array:
    """Σᵢ w[i]·terms[i] for each row w of ``weights``, as one matrix product."""
    sums = terms.reshape(len(terms), -1).T @ weights.T
    return np.moveaxis(sums.reshape(*terms.shape[1:], len(weights)), -1, 0)


def scaled(matrix: Array, factors: Array) -> Array:
    """One matrix times each gene's factor."""
    return (matrix[:, :, None] * factors).transpose(2, 0, 1)


def product(left: Array, right: Array) -> Array:
    return np.einsum("gij,gjk->gik", left, right)


def applied(matrices: Array, vectors: Array) -> Array:
    return np.einsum("gij,gj->gi", matrices, np.asfortranarray(vectors))


def quadratic_form(matrices: Array, vectors: Array) -> Array:
    """vᵀ·M·v for each gene. One vector may serve all."""
    vectors = np.asfortranarray(np.broadcast_to(vectors, matrices.shape[:2]))
    return np.einsum("gi,gi->g", applied(matrices, vectors), vectors)


def solve(matrices: Array, right: Array) -> Array:
    """M⁻¹·right, for vectors or matrices. No eigenvalue of M may be negative, but one may be zero."""
    return solve_with_determinant(matrices, right)[0]


def inverse(matrices: Array) -> Array:
    return solve(matrices, np.broadcast_to(np.eye(matrices.shape[1]), matrices.shape))


def solve_with_determinant(matrices: Array, right: Array) -> tuple[Array, Array]:
    """`solve`, and genes × pivots, whose product is the determinant."""
    work = _genes_last(matrices)
    solved = _genes_last(np.atleast_3d(right))
    pivots = np.einsum("iig->ig", work)
    pivots += 1e-10 * pivots.sum(axis=0) / max(len(pivots), 1) + 1e-100  # raised past rounding
    _eliminate(work, solved, np.empty(len(matrices)))
    solved = solved.transpose(2, 0, 1)
    return solved if right.ndim == 3 else solved[..., 0], pivots.T


def eigenvalues(matrices: Array) -> Array:
    """In no order."""
    work = _genes_last(matrices)
    _rotate(work, np.empty(len(matrices)), np.empty(len(matrices)))
    return np.einsum("iig->ig", work).T


def _genes_last(matrices: Array) -> Array:
    return np.array(matrices.transpose(1, 2, 0), float, order="C")


@kernel(fastmath=True)
def _eliminate(matrix: Array, right: Array, factor: Array) -> None:
    """Gaussian elimination on the upper triangle, and then substitution back."""
    size, n_right, n_genes = right.shape
    for start in range(0, n_genes, _GENES_AT_ONCE):
        stop = start + _GENES_AT_ONCE if start + _GENES_AT_ONCE < n_genes else n_genes
        genes = range(np.uint64(start), np.uint64(stop))  # unsigned: no wraparound check
        for j in range(size):
            for i in range(j + 1, size):
                for g in genes:
                    factor[g] = matrix[j, i, g] / matrix[j, j, g]
                for k in range(i, size):
                    for g in genes:
                        matrix[i, k, g] -= factor[g] * matrix[j, k, g]
                for k in range(n_right):
                    for g in genes:
                        right[i, k, g] -= factor[g] * right[j, k, g]
        for k in range(n_right):
            for back in range(size):
                j = size - 1 - back
                for g in genes:
                    right[j, k, g] /= matrix[j, j, g]
                for i in range(j):
                    for g in genes:
                        right[i, k, g] -= matrix[i, j, g] * right[j, k, g]


@kernel(fastmath=True)
def _rotate(matrix: Array, cosine: Array, sine: Array) -> None:
    """Jacobi's method: each rotation zeroes one entry off the diagonal."""
    size, _, n_genes = matrix.shape
    for _ in range(_SWEEPS):
        for p in range(size):
            for q in range(p + 1, size):
                for g in range(n_genes):
                    half, off = (matrix[q, q, g] - matrix[p, p, g]) / 2, matrix[p, q, g]
                    reach = np.sqrt(half * half + off * off) + 1e-150
                    tangent = off / (half + reach if half >= 0 else half - reach)
                    cosine[g] = 1 / np.sqrt(1 + tangent * tangent)
                    sine[g] = tangent * cosine[g]
                for k in range(size):
                    for g in range(n_genes):
                        a, b = matrix[p, k, g], matrix[q, k, g]
                        matrix[p, k, g], matrix[q, k, g] = cosine[g] * a - sine[g] * b, sine[g] * a + cosine[g] * b
                for k in range(size):
                    for g in range(n_genes):
                        a, b = matrix[k, p, g], matrix[k, q, g]
                        matrix[k, p, g], matrix[k, q, g] = cosine[g] * a - sine[g] * b, sine[g] * a + cosine[g] * b
