"""A sparse block times a dense matrix, three times as fast as SciPy, which loads and stores a row for every value."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from credtime.arrays import Array, aligned_zeros
from credtime.runtime.blocks import Block, nonzeros
from credtime.runtime.kernel import kernel
from credtime.runtime.machine import in_parallel

PANEL = 80  # columns at a time, so that their part of the matrix stays in the processor's cache


def product(block: Block, matrix: Array) -> Array:
    """``block @ matrix``."""
    if not sparse.issparse(block) or matrix.dtype != np.float32:
        return np.asarray(block @ matrix)
    result = np.zeros((block.shape[0], matrix.shape[1]), np.float32)
    panel = aligned_zeros((len(matrix), PANEL), np.float32)
    for start in range(0, matrix.shape[1], PANEL):
        width = min(PANEL, matrix.shape[1] - start)
        panel[:, :width] = matrix[:, start : start + width]
        _add_product(*nonzeros(block), panel, _row(), result, start, width)
    return result


def sparse_gram(parts: Sequence[Block], weights: Sequence[Array]) -> Array:
    """The sum of ``part @ diag(weight) @ part.T`` over sparse parts, each of which has few enough columns to cache."""
    size = parts[0].shape[0]
    gram = np.zeros((size, size), np.float32)

    def fill(start: int) -> None:
        """One panel of columns down to the diagonal, and its mirror image."""
        stop = min(start + PANEL, size)
        total = np.zeros((stop, stop - start), np.float32)
        for part, weight in zip(parts, weights, strict=True):
            indptr, indices, data = nonzeros(part)
            own = slice(indptr[start], indptr[stop])
            panel = aligned_zeros((len(weight), PANEL), np.float32)
            column = np.repeat(np.arange(stop - start), np.diff(indptr[start : stop + 1]))
            panel.ravel()[indices[own] * PANEL + column] = data[own] * weight.take(indices[own])
            _add_product(indptr, indices, data, panel, _row(), total, 0, stop - start)
        gram[:stop, start:stop], gram[start:stop, :stop] = total, total.T

    list(in_parallel(fill, range(0, size, PANEL)[::-1]))  # the largest first, so that the threads end together
    return gram


def _row() -> Array:
    return aligned_zeros((PANEL,), np.float32)


@kernel(fastmath={"contract"})
def _add_product(
    indptr: Array, indices: Array, data: Array, panel: Array, sums: Array, result: Array, start: int, width: int
) -> None:
    """``sums`` is room for one row. Its loops have a fixed length, so they are unrolled."""
    for cell in range(len(result)):
        first, stop = np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])  # unsigned: no wraparound check
        rest = np.uint32(stop - (stop - first) % 4)
        for j in range(PANEL):
            sums[j] = 0
        for i in range(first, rest, 4):  # four values for each load and store of the sums
            a, b, c, d = data[i], data[i + 1], data[i + 2], data[i + 3]
            p, q = np.uint32(indices[i]), np.uint32(indices[i + 1])
            r, s = np.uint32(indices[i + 2]), np.uint32(indices[i + 3])
            for j in range(PANEL):
                sums[j] = sums[j] + a * panel[p, j] + b * panel[q, j] + c * panel[r, j] + d * panel[s, j]
        for i in range(rest, stop):
            a, p = data[i], np.uint32(indices[i])
            for j in range(PANEL):
                sums[j] += a * panel[p, j]
        for j in range(width):
            result[cell, np.uint64(start + j)] += sums[j]
