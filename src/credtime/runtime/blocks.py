"""A cells × genes matrix as blocks of cells, the same whether it is in memory, on disk or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from operator import call
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.runtime.dask_tasks import computed, delayed, has_cluster, persisted, total
from credtime.runtime.disk import StoredCsr
from credtime.runtime.kernel import kernel
from credtime.runtime.machine import in_parallel, require_memory

Block: TypeAlias = Any  # a C-ordered float32 ndarray, or a float32 csr_array with int32 indices
R = TypeVar("R")

_CACHE_BYTES = 2**30
_VALUES_IN_A_BLOCK = 1e6, 4e6  # the fewest and the most
_SCATTERED = 100  # with one row wanted in so many, seeking each is quicker than reading them all
_BLOCKS_IN_A_RUN = 4


@dataclass(frozen=True)
class Blocks:
    """Lazy blocks of consecutive cells.

    Every method takes a function of one block and any number of per-cell arrays, which are cut to the block's
    cells. Bind other arguments with `functools.partial`. The function may run on another thread or machine, so
    it returns its result and changes none of its inputs.
    """

    parts: Sequence[Any]  # for each block, a function that loads it or a Dask task
    edges: Array
    n_genes: int
    n_values: int  # stored values, at most
    on_dask: bool = False
    on_disk: bool = False

    @classmethod
    def of(cls, matrix: Any) -> "Blocks":
        """Wrap a NumPy, SciPy, HDF5, Zarr or Dask matrix."""
        n_cells, n_genes = matrix.shape
        if hasattr(matrix, "to_delayed"):
            matrix = matrix.rechunk({1: -1})
            parts = [delayed(_standard)(part) for part in matrix.to_delayed().ravel()]
            return cls(parts, np.cumsum([0, *matrix.chunks[0]]), n_genes, n_cells * n_genes, on_dask=True)
        if getattr(matrix, "format", "csr") != "csr":
            require_memory(16 * _stored(matrix), "Turning a matrix stored by gene into rows", "Save it as CSR.")
            matrix = (matrix if sparse.issparse(matrix) else matrix.to_memory()).tocsr()
        n_values = _stored(matrix)
        # Block edges depend on the data alone, so that sums do not change with the number of threads.
        n_blocks = np.ceil(n_values / np.clip(n_values / 16, *_VALUES_IN_A_BLOCK))
        edges = np.linspace(0, n_cells, int(np.clip(n_blocks, 1, max(n_cells, 1))) + 1).astype(np.int64)
        on_disk = not (sparse.issparse(matrix) or isinstance(matrix, np.ndarray))
        matrix = StoredCsr(matrix.group, n_genes) if hasattr(matrix, "group") else matrix
        parts = [_Read(matrix, range(a, b)) for a, b in pairwise(edges.tolist())]
        return cls(parts, edges, n_genes, n_values, on_disk=on_disk)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.edges[-1]), self.n_genes

    def then(self, step: Callable[..., Any], *per_cell: Array) -> "Blocks":
        """Apply ``step`` to each block whenever it is read. It must treat each cell by itself."""
        spans = zip(self.parts, pairwise(self.edges), strict=True)
        inputs = [(part, [x[a:b] for x in per_cell]) for part, (a, b) in spans]
        if self.on_dask:
            return replace(self, parts=[delayed(step)(part, *columns) for part, columns in inputs])
        return replace(self, parts=[_Step(step, part, columns) for part, columns in inputs])

    def columns(self, genes: Array) -> "Blocks":
        """Keep the genes at these distinct positions, in this order."""
        if np.array_equal(genes, np.arange(self.n_genes)):
            return self
        position = np.full(self.n_genes, -1, np.int32)
        position[genes] = np.arange(len(genes))
        n_values = min(self.n_values, self.shape[0] * len(genes))
        return replace(self.then(partial(_columns, genes, position)), n_genes=len(genes), n_values=n_values)

    def rows(self, keep: Array) -> "Blocks":
        """Keep the cells where the mask is true. Blocks that have none of them are not read."""
        if keep.all():
            return self
        rows = [np.flatnonzero(keep[a:b]) for a, b in pairwise(self.edges)]
        left = [at for at, some in enumerate(rows) if len(some)] or [0]
        only = delayed(_taken) if self.on_dask else _only
        edges = np.cumsum([0, *(len(rows[at]) for at in left)])
        n_values = min(self.n_values, int(edges[-1]) * self.n_genes)
        return replace(self, parts=[only(self.parts[at], rows[at]) for at in left], edges=edges, n_values=n_values)

    def map(self, work: Callable[..., R], *per_cell: Array) -> Iterator[R]:
        """The result for each block, in order."""
        tasks = self.then(work, *per_cell).parts
        return computed(tasks) if self.on_dask else in_parallel(call, tasks, reads=self.on_disk)

    def sum(self, work: Callable[..., R], *per_cell: Array) -> R:
        """Add up the blocks' results, each an array or a tuple of arrays. On a cluster only the total comes back."""
        if self.on_dask:
            return total(_add, self.then(work, *per_cell).parts)
        return reduce(_add, self.map(work, *per_cell))

    def add_up(self, add: Callable[..., R], *per_cell: Array) -> R:
        """As `sum`, for large results: ``add(totals, block, ...)`` adds a block to the totals, or to zeros for None."""
        if self.on_dask:
            return self.sum(partial(add, None), *per_cell)

        def add_run(run: Array) -> Any:
            totals = None
            for at in run:
                totals = add(totals, self.parts[at](), *(x[self.edges[at] : self.edges[at + 1]] for x in per_cell))
            return totals

        n_blocks = len(self.parts)
        runs = np.array_split(np.arange(n_blocks), max(n_blocks // _BLOCKS_IN_A_RUN, min(n_blocks, 2)))
        return reduce(_add, in_parallel(add_run, runs, reads=self.on_disk))

    def stack(self, work: Callable[..., Array], *per_cell: Array) -> Array:
        """Join the blocks' results, each an array with a row for each cell."""
        return np.concatenate(list(self.map(work, *per_cell)))

    def load(self) -> Block:
        """The whole matrix as one block in memory. Cut it down with `rows` and `columns` first."""
        blocks = list(self.map(_standard))
        if len(blocks) == 1:
            return blocks[0]
        return _standard(sparse.vstack(blocks, format="csr")) if sparse.issparse(blocks[0]) else np.concatenate(blocks)

    def cached(self) -> "Blocks":
        """For many passes: keep the prepared blocks where they fit, here or on the cluster's workers."""
        if self.on_dask and has_cluster():
            return replace(self, parts=persisted(self.parts))
        if 8 * self.n_values > _CACHE_BYTES:
            return self
        return replace(
            self, parts=[partial(_same, block) for block in self.map(_standard)], on_dask=False, on_disk=False
        )


@dataclass(frozen=True)
class _Read:
    """Loads these ascending rows of a matrix."""

    matrix: Any
    rows: range | Array

    def __call__(self) -> Block:
        matrix, rows = self.matrix, self.rows
        if isinstance(rows, range):
            return _consecutive(matrix, rows.start, rows.stop)
        if not len(rows):
            return _consecutive(matrix, 0, 0)
        start, stop = int(rows[0]), int(rows[-1]) + 1
        if len(rows) * _SCATTERED < stop - start and not sparse.issparse(matrix):
            if not isinstance(matrix, StoredCsr):
                return _taken(matrix, rows)
            if matrix.seeks_cheaply:
                return csr(*matrix.scattered_rows(rows), matrix.n_genes)
        return _taken(_consecutive(matrix, start, stop), rows - start)


@dataclass(frozen=True)
class _Step:
    """Loads a block, and works on it."""

    work: Callable[..., Any]
    load: Callable[[], Block]
    per_cell: Sequence[Array]

    def __call__(self) -> Any:
        return self.work(self.load(), *self.per_cell)


def _only(part: Callable[[], Block], rows: Array) -> Callable[[], Block]:
    """Loads these rows of the part. The others are left out before any step, and where possible are not read."""
    if isinstance(part, _Step):
        return _Step(part.work, _only(part.load, rows), [column[rows] for column in part.per_cell])
    if isinstance(part, _Read):
        return _Read(part.matrix, rows + part.rows.start if isinstance(part.rows, range) else part.rows[rows])
    return lambda: _taken(part(), rows)


def dense(block: Block) -> Array:
    """The block as an ndarray, which may share its memory."""
    return block.toarray() if sparse.issparse(block) else block


def nonzeros(block: Block) -> tuple[Array, Array, Array]:
    """``indptr``, ``indices`` and ``data`` of a dense or sparse block, for a kernel over the non-zeros."""
    if sparse.issparse(block):
        return block.indptr, block.indices, block.data
    if block.dtype != np.float32 or (block[:1] == 0).any() or (block == 0).any():
        indptr, indices, data = _room(len(block), block.size)
        _compress(block, indptr, indices, data)
        return indptr, indices[: indptr[-1]], data[: indptr[-1]]
    n_cells, n_genes = block.shape  # as after scaling: nothing to leave out, so nothing to copy
    indices = np.tile(np.arange(n_genes, dtype=np.int32), n_cells)
    return np.arange(n_cells + 1, dtype=np.int32) * np.int32(n_genes), indices, block.ravel()


def csr(indptr: Array, indices: Array, data: Array, n_genes: int) -> Block:
    """A sparse block on these very arrays. SciPy's constructor would copy slices of a larger matrix."""
    block = sparse.csr_array((len(indptr) - 1, n_genes), dtype=np.float32)
    block.indptr, block.indices = indptr.astype(np.int32, copy=False), indices.astype(np.int32, copy=False)
    block.data = data.astype(np.float32, copy=False)
    return block


def squared(block: Block) -> Block:
    """It shares the block's indices, so use it only in products: SciPy's ``sum`` may sort them in place."""
    if not sparse.issparse(block):
        return np.square(block)
    return csr(block.indptr, block.indices, np.square(block.data), block.shape[1])


def take_rows(block: Block, rows: Array | slice) -> Block:
    """``block[rows]``. Consecutive rows share the block's memory, where SciPy would copy them."""
    if not (sparse.issparse(block) and isinstance(rows, slice)):
        return block[rows]
    start, stop, _ = rows.indices(block.shape[0])
    span = slice(block.indptr[start], block.indptr[stop])
    return csr(block.indptr[start : stop + 1] - span.start, block.indices[span], block.data[span], block.shape[1])


def _stored(matrix: Any) -> int:
    if sparse.issparse(matrix):
        return int(matrix.nnz)
    return int(matrix.group["data"].shape[0]) if hasattr(matrix, "group") else int(np.prod(matrix.shape))


def _consecutive(matrix: Any, start: int, stop: int) -> Block:
    if isinstance(matrix, StoredCsr):
        return csr(*matrix.rows(start, stop), matrix.n_genes)
    if not sparse.issparse(matrix):
        return _standard(matrix[start:stop])
    return take_rows(matrix, slice(start, stop))


def _standard(block: Any) -> Block:
    # One dtype and layout, so that each kernel compiles once.
    if not sparse.issparse(block):
        return np.require(block, np.float32, ["C", "W", "E"])
    block = block.tocsr()
    return csr(block.indptr, block.indices, block.data, block.shape[1])


def _same(block: Block) -> Block:
    return block


def _add(*results: Any) -> Any:
    if isinstance(results[0], tuple):
        return tuple(_add(*column) for column in zip(*results, strict=True))
    return reduce(np.add, results)


def _taken(block: Block, rows: Array) -> Block:
    return _standard(block[rows])


def _columns(genes: Array, position: Array, block: Block) -> Block:
    if not sparse.issparse(block):
        return np.take(block, genes, axis=1)
    indptr, indices, data = _room(block.shape[0], len(block.data))
    _renumber(*nonzeros(block), position, indptr, indices, data)
    return csr(indptr, indices[: indptr[-1]].copy(), data[: indptr[-1]].copy(), len(genes))


def _room(n_cells: int, n_values: int) -> tuple[Array, Array, Array]:
    """For a kernel that always writes a value, and then advances or not: it has no branch to mispredict."""
    return np.zeros(n_cells + 1, np.int32), np.empty(n_values + 1, np.int32), np.empty(n_values + 1, np.float32)


@kernel()
def _compress(block: Array, indptr: Array, indices: Array, data: Array) -> None:
    n = 0
    for cell in range(block.shape[0]):
        for gene in range(block.shape[1]):
            value = block[cell, gene]
            indices[np.uint32(n)], data[np.uint32(n)] = gene, value
            n += value != 0
        indptr[cell + 1] = n


@kernel()
def _renumber(
    indptr: Array, indices: Array, data: Array, position: Array, new_indptr: Array, new_indices: Array, new_data: Array
) -> None:
    n = 0
    for cell in range(len(indptr) - 1):
        for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])):  # unsigned: no wraparound check
            place = position[np.uint32(indices[i])]
            new_indices[np.uint32(n)], new_data[np.uint32(n)] = place, data[i]
            n += place >= 0
        new_indptr[cell + 1] = n
