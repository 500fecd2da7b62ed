"""The matrix from which components are learned, and what has been taken out of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from credtime.arrays import Array
from credtime.numerics import limits
from credtime.numerics.pca import Spectrum, gene_weights, gram_matrix
from credtime.numerics.products import PANEL, product, sparse_gram
from credtime.runtime.blocks import Block, csr, dense, nonzeros, squared, take_rows
from credtime.runtime.machine import in_parallel

_SPARSE = 0.5  # the share of non-zeros up to which skipping the zeros pays


class _Tile(NamedTuple):
    """The logs of consecutive cells, stored both ways so that either product skips their zeros."""

    rows: slice
    by_cell: Block
    by_gene: Block

    @classmethod
    def of(cls, logged: Block, rows: slice) -> "_Tile":
        rows = slice(*rows.indices(logged.shape[0]))
        block = take_rows(logged, rows)
        return cls(rows, block, block.T.tocsr() if sparse.issparse(block) else block.T)


@dataclass(frozen=True)
class Weighted:
    """values = cell_weights × (logs − columns @ effect) × gene_weights, with the cells in random order.

    The values are never formed, so sparse logs stay sparse.
    """

    tiles: Sequence[_Tile]
    columns: Array  # the first is all ones
    effect: Array
    mean: Array  # of each gene's logs
    cell_weights: Array
    gene_weights: Array
    covariance: Array  # genes × genes, of the values

    @classmethod
    def of(cls, logged: Block, columns: Array | None = None, effect: Array | None = None) -> "Weighted":
        """With the mean taken out, and any ``columns @ effect``, whose columns are centred."""
        logged = compact(logged)
        n_cells = logged.shape[0]
        if sparse.issparse(logged):
            mean = left_in = np.full(n_cells, 1 / n_cells, np.float32) @ logged
        else:  # a mean may dwarf the spread, and then single precision cannot take it out afterwards
            mean = logged.mean(axis=0, dtype=np.float64).astype(np.float32)
            logged = logged - mean
            left_in = np.zeros_like(mean)
        columns = np.hstack([np.ones((n_cells, 1)), *([] if columns is None else [columns])], dtype=np.float32)
        effect = np.vstack([left_in, *([] if effect is None else [effect])], dtype=np.float32)
        tiles = list(in_parallel(partial(_Tile.of, logged), limits.tiles(n_cells, PANEL)))

        ones = np.ones(n_cells, np.float32)
        squares = sum(in_parallel(lambda t: _row_squares(t.by_gene, effect.T, columns[t.rows].T, ones[t.rows]), tiles))
        by_gene = gene_weights(squares / n_cells).astype(np.float32)
        # Shallow cells and outliers are noisy, and would otherwise have components of their own.
        parts = in_parallel(lambda tile: _row_squares(tile.by_cell, columns[tile.rows], effect, by_gene**2), tiles)
        squares = np.concatenate(list(parts)).clip(1e-30)
        by_cell = np.clip(np.median(squares) / squares, 0.3, 1)

        if sparse.issparse(logged):
            gram = sparse_gram([tile.by_gene for tile in tiles], [by_cell[tile.rows] ** 2 for tile in tiles])
        else:
            gram = gram_matrix(logged * by_cell[:, None])
        twice_weighted = columns * by_cell[:, None] ** 2
        _take_out(gram, _times_logs(twice_weighted, tiles), twice_weighted.T @ columns, effect)
        gram *= by_gene / n_cells
        gram *= by_gene[:, None]
        return cls(tiles, columns, effect, mean, by_cell, by_gene, gram)

    def __len__(self) -> int:
        return len(self.columns)

    def scores(self, axes: Array, n_cells: int | None = None) -> Array:
        """Where the first cells lie on these axes."""
        axes = (self.gene_weights[:, None] * axes).astype(np.float32)
        parts = in_parallel(lambda tile: product(tile.by_cell, axes), _first(self.tiles, n_cells or len(self)))
        return np.concatenate(list(parts))[:n_cells] - self.columns[:n_cells] @ (self.effect @ axes)

    def along(self, directions: Array) -> Array:
        """directionsᵀ @ values, over as many of the first cells as ``directions`` has rows."""
        directions = (directions * self.cell_weights[: len(directions), None]).astype(np.float32)
        taken_out = directions.T @ self.columns[: len(directions)] @ self.effect
        return (_times_logs(directions, self.tiles) - taken_out) * self.gene_weights

    def spectrum(self, seed: int, genes: Array | None = None) -> Spectrum:
        """The components of all genes, or of a mask of them."""
        if genes is None:
            return Spectrum.of(self.covariance, len(self), seed)
        found = Spectrum.of(self.covariance[genes].compress(genes, axis=1), len(self), seed)
        axes = np.zeros((len(genes), found.axes.shape[1]), np.float32)
        axes[genes] = found.axes
        return replace(found, axes=axes)

    def less(self, columns: Array, effect: Array) -> "Weighted":
        """With ``columns @ effect`` taken out as well. The effect is on weighted genes, and this one is used up."""
        weighted = columns * self.cell_weights[:, None]
        _take_out(self.covariance, self.along(weighted) / len(self), weighted.T @ weighted / len(self), effect)
        return replace(
            self,
            columns=np.hstack([self.columns, columns]),
            effect=np.vstack([self.effect, effect / self.gene_weights]),
        )


def compact(block: Block) -> Block:
    """Sparse if most values are zero, and dense if not, so that no result depends on how the user stored them."""
    n_values = block.nnz if sparse.issparse(block) else np.count_nonzero(block)
    return csr(*nonzeros(block), block.shape[1]) if n_values < _SPARSE * np.prod(block.shape) else dense(block)


def _first(tiles: Sequence[_Tile], n_cells: int) -> list[_Tile]:
    return [tile for tile in tiles if tile.rows.start < n_cells]


def _times_logs(directions: Array, tiles: Sequence[_Tile]) -> Array:
    """directionsᵀ @ the logs of the first cells."""
    tiles = _first(tiles, len(directions))
    directions = np.pad(directions, [(0, tiles[-1].rows.stop - len(directions)), (0, 0)])
    return reduce(np.add, in_parallel(lambda tile: product(tile.by_gene, directions[tile.rows]), tiles)).T


def _row_squares(block: Block, left: Array, right: Array, weights: Array) -> Array:
    """For each row of block − left @ right, the weighted sum of its squares."""
    weighted = (right * weights).T
    return squared(block) @ weights + np.einsum(
        "ij,ij->i", left, left @ (right @ weighted) - 2 * product(block, weighted)
    )


def _take_out(gram: Array, cross: Array, own: Array, effect: Array) -> None:
    """Turn XᵀX into the same for X − C @ effect, in place. ``cross`` is CᵀX, and ``own`` CᵀC."""
    half = cross - own @ effect / 2
    linalg.blas.sgemm(-1, np.vstack([half, effect]).T, np.vstack([effect, half]), 1, gram.T, overwrite_c=True)
