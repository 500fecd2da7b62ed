"""The pass over the cells: each gene's moments in each bin, and its totals in each window of each sample."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.responses.windows import Windows
from credtime.runtime.blocks import Block, Blocks, nonzeros
from credtime.runtime.kernel import kernel

_FEW_TOTALS = 2**22  # of which each thread or worker can keep a copy, in double precision


class Sums(NamedTuple):
    """With w a cell's weight, and v its value over its size."""

    moments: Array  # bins × genes × (wv, w²v, w²v², w³v, w³v², w³v³, the non-zeros)
    totals: Array  # windows × samples × genes, of wv

    def of(self, genes: Array, windows: Windows) -> "Sums":
        return Sums(self.moments[: len(windows.of_bin), genes], self.totals[: len(windows)].take(genes, axis=2))


def cell_weights(size: Array) -> Array:
    """Between the best for rare genes, the size itself, and for abundant ones, a constant."""
    return 2 * size / (1 + size)


def add_up(values: Blocks, size: Array, by_fold: Sequence[Windows], fold: Array, sample: Array) -> Sums:
    """``fold`` is each gene's."""
    n_bins = max(len(windows.of_bin) for windows in by_fold)
    window_of_bin = np.array([np.resize(windows.of_bin, n_bins) for windows in by_fold], np.int32)
    shape = int(window_of_bin.max()) + 1, int(sample.max()) + 1, len(fold)
    add = partial(_add_block, shape, fold.astype(np.int32), window_of_bin)
    per_cell = np.column_stack([windows.bin_of_cell for windows in by_fold]), sample.astype(np.int32), size
    if np.prod(shape) <= _FEW_TOTALS:
        return Sums(*values.add_up(add, *per_cell))
    sums = None
    for parts in values.map(_as_given, *per_cell):  # threads and workers only read, and one copy takes it all
        sums = add(sums, *parts)
    assert sums is not None
    return Sums(*sums)


def _as_given(*parts: Block) -> tuple[Block, ...]:
    return parts


def _add_block(
    shape: tuple[int, ...],
    fold: Array,
    window_of_bin: Array,
    sums: tuple[Array, Array] | None,
    block: Block,
    bins: Array,
    sample: Array,
    size: Array,
) -> tuple[Array, Array]:
    precision = np.float64 if np.prod(shape) <= _FEW_TOTALS else np.float32
    sums = sums or (np.zeros((window_of_bin.shape[1], len(fold), 7)), np.zeros(shape, precision))
    order = np.argsort(bins[:, 0], kind="stable")  # one cell after another then reads the same, cached, memory
    indptr, indices, data = nonzeros(block)
    size = size.astype(float)
    about_cells = np.ascontiguousarray(bins, np.int32), sample, 1 / size, cell_weights(size)
    _add_values(indptr.astype(np.int64), indices, data, order, *about_cells, fold, window_of_bin, *sums)
    return sums


@kernel()
def _add_values(
    indptr: Array,
    indices: Array,
    data: Array,
    order: Array,
    bins: Array,
    sample: Array,
    scale: Array,
    weight: Array,
    fold: Array,
    window_of_bin: Array,
    moments: Array,
    totals: Array,
) -> None:
    for cell in order:
        w, own = weight[cell], np.uint32(sample[cell])  # unsigned: no wraparound check
        for i in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            gene = np.uint32(indices[i])
            of_gene = np.uint32(fold[gene])
            if bins[cell, of_gene] < 0:
                continue
            at = np.uint32(bins[cell, of_gene])
            x = w * data[i] * scale[cell]
            moments[at, gene, 0] += x
            moments[at, gene, 1] += w * x
            moments[at, gene, 2] += x * x
            moments[at, gene, 3] += w * w * x
            moments[at, gene, 4] += w * x * x
            moments[at, gene, 5] += x * x * x
            moments[at, gene, 6] += x != 0
            totals[np.uint32(window_of_bin[of_gene, at]), own, gene] += x
