"""Expression as the linear models read it: Y = (logged − nuisance @ shift) / sd, with sparse blocks left sparse."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.runtime.blocks import Block, Blocks, dense, nonzeros
from credtime.runtime.kernel import kernel

R = TypeVar("R")

_SPARE_DIRECTIONS = 6
_POWER_STEPS = 4
_FEW_COLUMNS = 8


@dataclass(frozen=True)
class Scaling:
    """What standardising takes from each gene. Stored, it treats new cells alike."""

    shift: Array  # (1 + nuisance columns) × genes; the first row is the mean
    sd: Array  # of what the nuisance columns leave; 0 where they leave nothing, and then the gene's Y is 0
    centre: Array  # the means of the nuisance columns

    @property
    def mean(self) -> Array:
        return self.shift[0]

    @property
    def inverse_sd(self) -> Array:
        return np.divide(1, self.sd, out=np.zeros(len(self.sd)), where=self.sd > 0)

    def of_genes(self, genes: Array) -> "Scaling":
        return replace(self, shift=self.shift[:, genes], sd=self.sd[genes])

    def slab(self, logged: Block, adjust: Array) -> "Slab":
        """Y for one block of any cells."""
        nuisance = np.column_stack([np.ones(len(adjust)), adjust - self.centre])
        return Slab(_standardise_dense(self, logged, nuisance), nuisance, self)


@dataclass(frozen=True)
class Slab:
    """Y for the cells of one block. Products come back as float64."""

    block: Block  # a dense block is Y itself, and a sparse one is still as logged
    nuisance: Array
    scaling: Scaling

    def times(self, weights: Array) -> Array:
        """Y @ weights, for genes × a few columns."""
        if not sparse.issparse(self.block):
            return (self.block @ weights.astype(np.float32)).astype(float)
        weights = weights * self.scaling.inverse_sd[:, None]
        if weights.shape[1] > _FEW_COLUMNS:
            product = self.block @ weights
        else:
            product = _gather(*nonzeros(self.block), np.ascontiguousarray(weights.T)).T
        return product - self.nuisance @ (self.scaling.shift @ weights)

    def transposed_times(self, design: Array) -> Array:
        """Yᵀ @ design, for cells × a few columns."""
        if not sparse.issparse(self.block):
            return (design.T.astype(np.float32) @ self.block).T.astype(float)
        product = _transposed_times(self.block, design)
        return ((product - design.T @ self.nuisance @ self.scaling.shift) * self.scaling.inverse_sd).T

    def dense(self, cells: slice = slice(None)) -> Array:
        """Y itself, as float32, for a few of the block's cells at a time. Do not write to it."""
        if not sparse.issparse(self.block):
            return self.block[cells]
        return _standardise_dense(self.scaling, dense(self.block[cells]), self.nuisance[cells])


@dataclass(frozen=True)
class Standardised:
    """Y over all cells. As made by `standardise`, each gene that varies has mean 0 and Σ y² = cells.

    `sum`, `map` and `stack` are those of `Blocks`, but ``work`` is given a `Slab`. So one pass can take
    ``slab.times(W)``, work out each cell's state from it, and return ``slab.transposed_times(D)``.
    """

    values: Blocks
    nuisance: Array  # cells × (1 + columns), centred but for the intercept
    scaling: Scaling

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def sum(self, work: Callable[..., R], *per_cell: Array) -> R:
        return self.values.sum(partial(_on_slab, work, self.scaling), self.nuisance, *per_cell)

    def map(self, work: Callable[..., R], *per_cell: Array) -> Iterator[R]:
        return self.values.map(partial(_on_slab, work, self.scaling), self.nuisance, *per_cell)

    def stack(self, work: Callable[..., Array], *per_cell: Array) -> Array:
        return np.concatenate(list(self.map(work, *per_cell)))

    def times(self, weights: Array) -> Array:
        """Y @ weights."""
        return self.stack(partial(Slab.times, weights=weights))

    def transposed_times(self, design: Array) -> Array:
        """Yᵀ @ design."""
        return self.sum(Slab.transposed_times, design)

    def rows(self, keep: Array) -> "Standardised":
        """A few of the cells, held in memory, on the scaling of them all."""
        if keep.all():
            return self
        return replace(self, values=Blocks.of(self.values.rows(keep).load()), nuisance=self.nuisance[keep])

    def columns(self, genes: Array) -> "Standardised":
        """The genes at these positions."""
        if len(genes) == self.shape[1] and (np.diff(genes) > 0).all():
            return self
        return replace(self, values=self.values.columns(genes).cached(), scaling=self.scaling.of_genes(genes))

    def leading(self, count: int, seed: int, apart_from: Array | None = None, spare: int = _SPARE_DIRECTIONS) -> Array:
        """Scores on the first PCs at unit variance, cells × count, after regressing out ``apart_from``.

        A few passes of subspace iteration: good enough for a start. On large data, take `rows` first.
        """
        n_cells, n_genes = self.shape
        known = np.linalg.qr(np.column_stack([np.ones(n_cells), *([] if apart_from is None else [apart_from])]))[0]
        loadings = np.random.default_rng(seed).normal(size=(n_genes, min(count + spare, n_genes)))
        for _ in range(_POWER_STEPS):
            square, shared = self.sum(partial(_power_step, loadings), known)
            loadings = np.linalg.qr(square - shared[0] @ shared[1].T)[0]
        scores = self.times(loadings)
        scores = np.linalg.svd(scores - known @ (known.T @ scores), full_matrices=False)[0][:, :count]
        return scores * np.sign(np.sum(scores**3, axis=0) + 1e-300) * np.sqrt(n_cells)


def standardise(logged: Blocks, adjust: Array | None = None, scaling: Scaling | None = None) -> Standardised:
    """Regress the columns ``adjust`` (a `Design`'s matrix) out of each gene, and scale the rest to unit variance.

    With a ``scaling`` from an earlier call, that one is applied and nothing is learned from these cells.
    """
    n_cells = logged.shape[0]
    adjust = np.zeros((n_cells, 0)) if adjust is None else adjust
    centre = adjust.mean(axis=0) if scaling is None else scaling.centre
    nuisance = np.column_stack([np.ones(n_cells), adjust - centre])
    logged = logged.cached()
    if scaling is None:
        sums, squares = logged.sum(_moments, nuisance)
        shift = _solve(nuisance.T @ nuisance, sums)
        left = squares - np.sum(shift * sums, axis=0)
        scaling = Scaling(shift, np.sqrt(np.where(left > 1e-11 * squares, left, 0) / n_cells), centre)
    return Standardised(logged.then(partial(_standardise_dense, scaling), nuisance).cached(), nuisance, scaling)


def _solve(gram: Array, sums: Array) -> Array:
    """Least squares for columns of any size, some of which may be constant or collinear in these cells."""
    size = np.sqrt(np.maximum(np.diag(gram), 1e-300))[:, None]
    return np.linalg.pinv(gram / size / size.T, 1e-12, hermitian=True) / size / size.T @ sums


def _on_slab(work: Callable[..., R], scaling: Scaling, block: Block, nuisance: Array, *per_cell: Array) -> R:
    return work(Slab(block, nuisance, scaling), *per_cell)


def _power_step(loadings: Array, slab: Slab, known: Array) -> tuple[Array, tuple[Array, Array]]:
    scores = slab.times(loadings)
    both = slab.transposed_times(np.hstack([scores, known]))
    return both[:, : scores.shape[1]], (both[:, scores.shape[1] :], scores.T @ known)


def _moments(block: Block, nuisance: Array) -> tuple[Array, Array]:
    if not sparse.issparse(block):
        block = block.astype(float)
        return nuisance.T @ block, np.einsum("ij,ij->j", block, block)
    squares = np.bincount(block.indices, np.square(block.data, dtype=float), block.shape[1])
    return _transposed_times(block, nuisance), squares


def _transposed_times(block: Block, design: Array) -> Array:
    """designᵀ @ block. With many columns, SciPy's loop along them beats one pass along the row for each."""
    if design.shape[1] > _FEW_COLUMNS:
        return (block.T @ design.astype(float, copy=False)).T
    return _scatter(*nonzeros(block), np.ascontiguousarray(design.T, float), block.shape[1])


def _standardise_dense(scaling: Scaling, block: Block, nuisance: Array) -> Block:
    if sparse.issparse(block):
        return block
    result = block - scaling.mean.astype(np.float32)
    if nuisance.shape[1] > 1:
        result -= nuisance[:, 1:].astype(np.float32) @ scaling.shift[1:].astype(np.float32)
    result *= scaling.inverse_sd.astype(np.float32)
    return result


@kernel(fastmath={"reassoc", "contract"})
def _gather(indptr: Array, indices: Array, data: Array, weights: Array) -> Array:
    result = np.empty((len(weights), len(indptr) - 1))
    for cell in range(len(indptr) - 1):
        for k in range(len(weights)):  # the cell's row stays in cache from one column to the next
            total, column = 0.0, weights[k]
            for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])):
                total += data[i] * column[np.uint32(indices[i])]
            result[k, cell] = total
    return result


@kernel(fastmath={"contract"})
def _scatter(indptr: Array, indices: Array, data: Array, design: Array, n_genes: int) -> Array:
    result = np.zeros((len(design), n_genes))
    for cell in range(len(indptr) - 1):
        for k in range(len(design)):
            weight, row = design[k, cell], result[k]
            if weight != 0:
                for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])):
                    row[np.uint32(indices[i])] += weight * data[i]
    return result
