"""A sparse block times a dense matrix, four times as fast as SciPy, which loads and stores a row for every value."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from credtime.arrays import Array, aligned_zeros
from credtime.runtime.blocks import Block, nonzeros
from credtime.runtime.kernel import kernel
from credtime.runtime.machine import in_parallel

_PANEL = 80  # columns whose running sums fit in the processor's registers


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


@intrinsic
def _local_row(_: Any) -> Any:
    """Room for a row on the stack. The compiler keeps that in registers, which it will not do for an array."""

    def allocate(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(numba.float32), size=_PANEL)

    return numba.types.CPointer(numba.float32)(), allocate


@kernel(fastmath={"contract"})
def _add_product(
    indptr: Array, indices: Array, data: Array, panel: Array, result: Array, start: int, width: int
) -> None:
    sums: Any = _local_row()  # type: ignore[call-arg]
    for cell in range(len(result)):
        for j in range(_PANEL):
            sums[j] = 0
        for i in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):  # unsigned: no wraparound check
            value, gene = data[i], np.uint64(indices[i])
            for j in range(_PANEL):
                sums[j] += value * panel[gene, j]
        for j in range(width):
            result[cell, np.uint64(start + j)] += sums[j]
