"""The one loop over the matrix that the gene tests share: each value goes to four sums in a slot of its gene."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from credtime.arrays import Array
from credtime.blocks import Block, Blocks


class Slots(NamedTuple):
    """Where the values v of one block's cells are added."""

    slot: Array  # cells × classes of genes; −1 leaves the cell out for that class
    weights: Array  # cells × folds × 4: of v, v, v², and either v² or whether v is not zero
    columns: Array  # cells × columns, whose products with v are summed over all slots


class Genes(NamedTuple):
    """Each gene's column of `Slots.slot`, and of `Slots.weights`."""

    class_: Array
    fold: Array


def slot_sums(
    values: Blocks, genes: Genes, n_slots: int, place: Callable[..., Slots], *per_cell: Array, counting: bool
) -> tuple[Array, Array]:
    """Slots × genes × 4 sums, and genes × products. If ``counting``, the last of the four is of the non-zeros.

    ``place`` takes the arrays ``per_cell``, cut to one block. The last of them has the columns.
    """
    lookup = np.column_stack(genes).astype(np.uint32)
    sums, products = values.add_up(partial(_add_block, lookup, n_slots, place, counting), *per_cell)
    return sums[1:], products[:, : per_cell[-1].shape[1]]


def _add_block(
    lookup: Array,
    n_slots: int,
    place: Callable[..., Slots],
    counting: bool,
    totals: tuple[Array, Array] | None,
    block: Block,
    *per_cell: Array,
) -> tuple[Array, Array]:
    (n_cells, n_genes), (slot, weights, columns) = block.shape, place(*per_cell)
    padded = np.zeros((n_cells, -(-columns.shape[1] // 4) * 4))
    padded[:, : columns.shape[1]] = columns
    totals = totals or (_aligned_zeros(n_slots + 1, n_genes, 4), _aligned_zeros(n_genes, padded.shape[1]))
    last = slot.max(axis=1, initial=-1)
    order = np.argsort(last, kind="stable")[
        np.count_nonzero(last < 0) :
    ]  # neighbours write to the same, cached, memory
    slot = np.ascontiguousarray(slot + 1, np.uint32)  # slot 0 takes what is left out, which spares the loop a branch
    is_dense = isinstance(block, np.ndarray)
    if is_dense:
        rows = np.arange(n_cells + 1) * n_genes, np.arange(n_genes, dtype=np.int32), block.ravel()
    else:
        rows = block.indptr.astype(np.int64), block.indices, block.data
    _add_values(*rows, is_dense, counting, order, lookup, slot, np.ascontiguousarray(weights, float), padded, *totals)
    return totals


def _aligned_zeros(*shape: int) -> Array:
    """No four sums lie across two cache lines."""
    memory = np.zeros(np.prod(shape) + 3)
    return memory[-memory.ctypes.data % 32 // 8 :][: np.prod(shape)].reshape(shape)


@intrinsic
def _add_four(_: Any, totals: Any, at: Any, weights: Any, start: Any, values: Any) -> Any:
    """``totals.flat[at:at + 4] += weights.flat[start:start + 4] * values`` as one instruction, where numba has four."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        four = ir.VectorType(ir.DoubleType(), 4)

        def address(argument: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, given[argument])
            return builder.bitcast(builder.gep(array.data, [given[argument + 1]]), four.as_pointer())

        vector = ir.Constant(four, None)
        for lane in range(4):
            vector = builder.insert_element(vector, builder.extract_value(given[4], lane), ir.IntType(32)(lane))
        product = builder.fmul(builder.load(address(2), align=8), vector)
        builder.store(builder.fadd(builder.load(address(0), align=8), product), address(0), align=8)

    return numba.void(totals, at, weights, start, values), generate


@numba.njit(cache=True, nogil=True)
def _add_values(
    indptr: Array,
    indices: Array,
    data: Array,
    is_dense: bool,
    counting: bool,
    order: Array,
    lookup: Array,
    slot: Array,
    weights: Array,
    columns: Array,
    sums: Array,
    products: Array,
) -> None:
    """The rows of a dense block all share one run of ``indices``."""
    n_genes, n_columns = products.shape
    for at in range(len(order)):
        cell = np.uint32(order[at])  # unsigned: no wraparound check
        first, own = indptr[cell] * is_dense, cell * weights.shape[1]
        for i in range(indptr[cell], indptr[cell + 1]):
            gene, value = np.uint32(indices[np.uint64(i - first)]), np.float64(data[np.uint64(i)])
            place, square = slot[cell, lookup[gene, 0]], value * value
            terms = value, value, square, np.float64(value != 0) if counting else square
            _add_four(sums, 4 * (place * n_genes + gene), weights, 4 * (own + lookup[gene, 1]), terms)
            value *= place > 0
            j = 0
            while j < n_columns:
                _add_four(products, gene * n_columns + j, columns, cell * n_columns + j, (value, value, value, value))
                j += 4
