"""The matrix from which components are learned, and what has been taken out of it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from credtime.arrays import Array
from credtime.blocks import Block, csr, dense, nonzeros
from credtime.data.pca import Spectrum, gene_weights, gram_matrix
from credtime.machine import in_parallel
from credtime.products import PANEL, product

_SPARSE = 0.4  # the share of non-zeros up to which skipping the zeros pays
_CELLS_AT_ONCE = 2000  # keeps a panel in the cache


@dataclass(frozen=True)
class Weighted:
    """values = cell_weights × (logs − mean − effects) × gene_weights, with the cells in random order."""

    values: Array
    mean: Array
    cell_weights: Array
    gene_weights: Array
    covariance: Array  # genes × genes, of the values

    @classmethod
    def of(cls, logged: Block, columns: Array | None = None, effect: Array | None = None) -> "Weighted":
        """With the mean taken out, and any ``columns @ effect``. ``logged`` is used up."""
        logged = compact(logged)
        values = dense(logged)
        n_cells, mean = len(values), _column_means(values)
        columns = np.hstack([np.ones((n_cells, 1)), *([] if columns is None else [columns])], dtype=np.float32)
        effect = np.vstack([mean, *([] if effect is None else [effect])], dtype=np.float32)
        values = subtract(values, columns, effect)
        by_gene = gene_weights(np.einsum("ij,ij->j", values, values) / n_cells).astype(np.float32)
        values *= by_gene
        # Shallow cells and outliers are noisy, and would otherwise have components of their own.
        squares = np.einsum("ij,ij->i", values, values) + 1e-30
        by_cell = np.clip(np.median(squares) / squares, 0.3, 1)
        values *= by_cell[:, None]
        if sparse.issparse(logged):
            covariance = _sparse_gram(values, logged, columns, effect, by_cell, by_gene)
        else:
            covariance = gram_matrix(values)
        covariance /= n_cells
        return cls(values, mean, by_cell, by_gene, covariance)

    def __len__(self) -> int:
        return len(self.values)

    def scores(self, axes: Array, n_cells: int | None = None) -> Array:
        """Where the first cells lie on these axes."""
        return self.values[:n_cells] @ axes / self.cell_weights[:n_cells, None]

    def spectrum(self, seed: int, genes: Array | None = None) -> Spectrum:
        """The components of all genes, or of a mask of them."""
        if genes is None:
            return Spectrum.of(self.covariance, len(self), seed)
        found = Spectrum.of(self.covariance[genes].compress(genes, axis=1), len(self), seed)
        axes = np.zeros((len(genes), found.axes.shape[1]), np.float32)
        axes[genes] = found.axes
        return replace(found, axes=axes)

    def less(self, columns: Array, effect: Array) -> "Weighted":
        """With ``columns @ effect`` taken out. The effect is on weighted genes, and the values are used up."""
        columns = columns * self.cell_weights[:, None]
        half = (columns.T @ self.values - columns.T @ columns @ effect / 2) / len(self)
        covariance = self.covariance - np.vstack([half, effect]).T @ np.vstack([effect, half])
        return replace(self, values=subtract(self.values, columns, effect), covariance=covariance)


def subtract(values: Array, columns: Array, effect: Array) -> Array:
    """values − columns @ effect, in place."""
    return linalg.blas.sgemm(-1, effect.T, columns.T, 1, values.T, overwrite_c=True).T


def compact(block: Block) -> Block:
    """Sparse if most values are zero, and dense if not, so that no result depends on how the user stored them."""
    n_values = block.nnz if sparse.issparse(block) else np.count_nonzero(block)
    return csr(*nonzeros(block), block.shape[1]) if n_values < _SPARSE * np.prod(block.shape) else dense(block)


def _column_means(values: Array) -> Array:
    """Summed in parts, since one long sum in single precision drifts."""
    parts = np.array_split(values, len(values) // 256 + 1)
    return (np.sum([part.sum(axis=0) for part in parts], axis=0, dtype=np.float64) / len(values)).astype(np.float32)


def _sparse_gram(values: Array, logged: Block, columns: Array, effect: Array, by_cell: Array, by_gene: Array) -> Array:
    """valuesᵀ·values, with the first factor written out as in `Weighted`, so that its zeros are skipped."""
    n_cells, n_genes = values.shape
    tiles = [slice(start, start + _CELLS_AT_ONCE) for start in range(0, n_cells, _CELLS_AT_ONCE)]
    transposed = list(in_parallel(lambda rows: logged[rows].tocsc(), tiles))
    gram = np.empty((n_genes, n_genes), np.float32)

    def fill(start: int) -> None:
        """One panel of columns down to the diagonal, and its mirror image."""
        stop = min(start + PANEL, n_genes)
        panel = values[:, start:stop] * by_cell[:, None]
        part = -effect[:, :stop].T @ (columns.T @ panel)
        for rows, tile in zip(tiles, transposed, strict=True):
            part += product(csr(tile.indptr[: stop + 1], tile.indices, tile.data, tile.shape[0]), panel[rows])
        part *= by_gene[:stop, None]
        gram[:stop, start:stop], gram[start:stop, :stop] = part, part.T

    list(in_parallel(fill, range(0, n_genes, PANEL)[::-1]))  # the largest first, so that the threads end together
    return gram
