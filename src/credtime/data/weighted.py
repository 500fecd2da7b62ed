"""The matrix from which components are learned, and what has been taken out of it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from credtime.arrays import Array
from credtime.data.pca import Spectrum, gene_weights, gram_matrix


@dataclass(frozen=True)
class Weighted:
    """values = cell_weights × centred logs × gene_weights, with the cells in random order."""

    values: Array
    cell_weights: Array
    gene_weights: Array
    covariance: Array  # genes × genes, of the values

    @classmethod
    def of(cls, centred: Array) -> "Weighted":
        """``centred`` is used up."""
        by_gene = gene_weights(np.einsum("ij,ij->j", centred, centred) / len(centred)).astype(np.float32)
        centred *= by_gene
        # Shallow cells and outliers are noisy, and would otherwise have components of their own.
        squares = np.einsum("ij,ij->i", centred, centred) + 1e-30
        by_cell = np.clip(np.median(squares) / squares, 0.3, 1)
        centred *= by_cell[:, None]
        covariance = gram_matrix(centred)
        covariance /= len(centred)
        return cls(centred, by_cell, by_gene, covariance)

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
