"""A sparse block times a dense matrix, twice as fast as SciPy, which loads and stores a row for every value."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from credtime.arrays import Array, aligned_zeros
from credtime.runtime.blocks import Block, nonzeros
from credtime.runtime.kernel import kernel
from credtime.runtime.machine import in_parallel

_PANEL = 80  # columns at a time, so that their part of the matrix stays in the processor's cache


def product(block: Block, matrix: Array) -> Array:
    """``block @ matrix``."""
    if not sparse.issparse(block) or matrix.dtype != np.float32:
        return np.asarray(block @ matrix)
    result = np.zeros((block.shape[0], matrix.shape[1]), np.float32)
    panel = aligned_zeros((len(matrix), _PANEL), np.float32)
    for start in range(0, matrix.shape[1], _PANEL):
        width = min(_PANEL, matrix.shape[1] - start)
        panel[:, :width] = matrix[:, start : start + width]
        _add_product(*nonzeros(block), panel, result, start, width)
    return result


def sparse_gram(parts: Sequence[Block], weights: Sequence[Array]) -> Array:
    """The sum of ``part @ diag(weight) @ part.T`` over sparse parts, each of which has few enough columns to cache."""
    size = parts[0].shape[0]
    gram = np.zeros((size, size), np.float32)

    def fill(start: int) -> None:
        """One panel of columns down to the diagonal, and its mirror image."""
        stop = min(start + _PANEL, size)
        total = np.zeros((stop, stop - start), np.float32)
        for part, weight in zip(parts, weights, strict=True):
            indptr, indices, data = nonzeros(part)
            own, panel = slice(indptr[start], indptr[stop]), aligned_zeros((len(weight), _PANEL), np.float32)
            column = np.repeat(np.arange(stop - start), np.diff(indptr[start : stop + 1]))
            panel.ravel()[indices[own] * _PANEL + column] = data[own] * weight.take(indices[own])
            _add_product(indptr, indices, data, panel, total, 0, stop - start)
        gram[:stop, start:stop], gram[start:stop, :stop] = total, total.T

    list(in_parallel(fill, range(0, size, _PANEL)[::-1]))  # the largest first, so that the threads end together
    return gram


@kernel(fastmath={"contract"})
def _add_product(
    indptr: Array, indices: Array, data: Array, panel: Array, result: Array, start: int, width: int
) -> None:
    for cell in range(len(result)):
        sums, first, stop = result[cell, start : start + width], indptr[cell], indptr[cell + 1]
        rest = stop - (stop - first) % 4
        for i in range(first, rest, 4):  # four values for each load and store of the sums
            a, b, c, d = data[i], data[i + 1], data[i + 2], data[i + 3]
            of_a, of_b, of_c, of_d = indices[i], indices[i + 1], indices[i + 2], indices[i + 3]
            for j in range(width):
                sums[j] += a * panel[of_a, j] + b * panel[of_b, j] + c * panel[of_c, j] + d * panel[of_d, j]
        for i in range(rest, stop):
            for j in range(width):
                sums[j] += data[i] * panel[indices[i], j]
