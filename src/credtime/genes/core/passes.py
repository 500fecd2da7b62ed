"""The one loop over the matrix that the gene tests share: each value goes to four sums in a slot of its gene."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic

from credtime.arrays import Array, aligned_zeros
from credtime.runtime.blocks import Block, Blocks
from credtime.runtime.kernel import kernel, subroutine


class Slots(NamedTuple):
    """Where the values v of one block's cells are added."""

    slot: Array  # cells × classes of genes; −1 leaves the cell out for that class
    weights: Array  # cells × folds × 4: of v, v, v², and either v² or whether v is not zero
    columns: Array  # cells × columns, whose products with v are summed over all slots


class Genes(NamedTuple):
    """Each gene's column of `Slots.slot`, and of `Slots.weights`."""

    class_: Array
    fold: Array


class SlotSums(NamedTuple):
    """The genes of one class lie side by side, since a cell adds to all of them in one slot."""

    sums: Array  # slots × genes × 4
    products: Array  # genes × columns
    position: Array  # of each gene

    def of(self, genes: Array) -> tuple[Array, Array]:
        """4 × slots × these genes, and these genes × columns."""
        at = self.position[genes]
        is_a_run = (np.diff(at) == 1).all()
        sums = self.sums[:, at[0] : at[-1] + 1] if is_a_run else self.sums.take(at, axis=1)
        return sums.transpose(2, 0, 1), self.products[at]


def slot_sums(
    values: Blocks, genes: Genes, n_slots: int, place: Callable[..., Slots], *per_cell: Array, counting: bool
) -> SlotSums:
    """If ``counting``, the last of the four sums is of the non-zeros.

    ``place`` takes the arrays ``per_cell``, cut to one block. The last of them has the columns.
    """
    position = np.argsort(np.argsort(genes.class_, kind="stable"))
    lookup = np.column_stack([*genes, position]).astype(np.uint32)
    sums, products = values.add_up(partial(_add_block, lookup, n_slots, place, counting), *per_cell)
    columns = products.transpose(1, 0, 2).reshape(len(position), -1)
    return SlotSums(sums[1:], columns[:, : per_cell[-1].shape[1]], position)


def _add_block(
    lookup: Array,
    n_slots: int,
    place: Callable[..., Slots],
    counting: bool,
    totals: tuple[Array, Array] | None,
    block: Block,
    *per_cell: Array,
) -> tuple[Array, Array]:
    n_cells, n_genes = block.shape
    slot, weights, columns = place(*per_cell)
    padded = np.zeros((n_cells, -(-columns.shape[1] // 4) * 4))
    padded[:, : columns.shape[1]] = columns
    totals = totals or (
        aligned_zeros((n_slots + 1, n_genes, 4), float),
        aligned_zeros((padded.shape[1] // 4, n_genes, 4), float),
    )
    last = slot.max(axis=1, initial=-1)
    # In this order, one cell after another writes to the same, cached, memory.
    order = np.argsort(last, kind="stable")[np.count_nonzero(last < 0) :]
    slot = np.ascontiguousarray(slot + 1, np.uint32)  # slot 0 takes what is left out, which spares the loop a branch
    is_dense = isinstance(block, np.ndarray)
    if is_dense:
        rows = np.arange(n_cells + 1) * n_genes, np.arange(n_genes, dtype=np.int32), block.ravel()
    else:
        rows = block.indptr.astype(np.int64), block.indices, block.data
    fours = [array.reshape(-1, 4) for array in (np.ascontiguousarray(weights, float), padded, *totals)]
    _add(*rows, is_dense, counting, order, lookup, slot, weights.shape[1], *fours)
    return totals


def _add(*arguments: Any) -> None:
    """`_add_values`, whose vector instructions save a gene test a fifth of its time, or else its plain twin."""
    if not _plain_twin.cache_info().currsize:
        with suppress(Exception):  # the loop cannot raise, so this numba failed to compile it, and nothing was added
            return _add_values(*arguments)
    return _plain_twin()(*arguments)


@cache
def _plain_twin() -> Any:
    """The same loop, with `_one_by_one` for `_add_four`. A choice inside the loop would slow it by a fifth."""
    loop = FunctionType(_add_values.__wrapped__.__code__, globals() | {"_add_four": _one_by_one})
    return subroutine(nogil=True)(loop)


def _four_at_once(_: Any, totals: Any, at: Any, weights: Any, row: Any, values: Any) -> Any:
    """``totals[at] += weights[row] * values`` in one instruction, where numba has four."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        from llvmlite import ir

        four = ir.VectorType(ir.DoubleType(), 4)

        def address(argument: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, given[argument])
            index = context.cast(builder, given[argument + 1], signature.args[argument + 1], numba.intp)
            return builder.gep(builder.bitcast(array.data, four.as_pointer()), [index])

        vector = ir.Constant(four, None)
        for lane in range(4):
            vector = builder.insert_element(vector, builder.extract_value(given[4], lane), ir.IntType(32)(lane))
        product = builder.fmul(builder.load(address(2), align=8), vector)
        builder.store(builder.fadd(builder.load(address(0), align=8), product), address(0), align=8)

    return numba.void(totals, at, weights, row, values), generate


_add_four: Any = intrinsic(_four_at_once)


@subroutine(forceinline=True)
def _one_by_one(totals: Array, at: int, weights: Array, row: int, values: Any) -> None:
    for lane in range(4):
        totals[at, lane] += weights[row, lane] * values[lane]


@kernel()
def _add_values(
    indptr: Array,
    indices: Array,
    data: Array,
    is_dense: bool,
    counting: bool,
    order: Array,
    lookup: Array,
    slot: Array,
    n_folds: int,
    weights: Array,
    columns: Array,
    sums: Array,
    products: Array,
) -> None:
    """The rows of a dense block all share one run of ``indices``. The last four arrays come as rows of four."""
    n_genes, has_classes = len(lookup), slot.shape[1] > 1
    n_fours = len(products) // n_genes
    for at in range(len(order)):
        cell = np.uint32(order[at])  # unsigned: no wraparound check
        start, length = np.uint64(indptr[cell]), np.uint64(indptr[cell + 1] - indptr[cell])
        first, place, fold = np.uint64(0) if is_dense else start, slot[cell, 0], np.uint32(0)
        for i in range(length):
            gene, value = np.uint32(indices[first + i]), np.float64(data[start + i])
            if has_classes:
                place, fold, gene = slot[cell, lookup[gene, 0]], lookup[gene, 1], lookup[gene, 2]
            terms = value, value, value * value, np.float64(value != 0) if counting else value * value
            _add_four(sums, place * n_genes + gene, weights, cell * n_folds + fold, terms)
            if n_fours:  # the first stands before the loop, whose upkeep would double the time
                value = value if place else np.float64(0)
                values = value, value, value, value
                _add_four(products, gene, columns, cell * n_fours, values)
                for j in range(1, n_fours):
                    _add_four(products, j * n_genes + gene, columns, cell * n_fours + j, values)
