"""Sums over the cells of a dense block whose genes share one time, so that a whole row is added at once."""

from collections.abc import Sequence

import numba
import numpy as np

from credtime.arrays import Array


def dense_sums(
    block: Array, bin_of_cell: Array, n_bins: int, terms: Sequence[tuple[Array, int]], columns: Array
) -> tuple[Array, Array]:
    """Bins × genes × terms of Σ weight·valueᵖ, and genes × columns of Σ value·column. Bin −1 is left out.

    Each term is the cells' weights and p. With p = 0 it counts the values that are not zero.
    """
    weights, powers = np.column_stack([weight for weight, _ in terms]), np.array([power for _, power in terms])
    sums, products = np.zeros((n_bins, len(terms), block.shape[1])), np.zeros((columns.shape[1], block.shape[1]))
    order = np.argsort(bin_of_cell, kind="stable")[np.count_nonzero(bin_of_cell < 0) :]
    weights, columns = np.ascontiguousarray(weights, float), np.ascontiguousarray(columns, float)
    _add_rows(block, order, bin_of_cell.astype(np.intp), weights, powers, columns, sums, products)
    return sums.mT, products.T


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_rows(
    block: Array,
    order: Array,
    bin_of_cell: Array,
    weights: Array,
    powers: Array,
    columns: Array,
    sums: Array,
    products: Array,
) -> None:
    for cell in order:
        for term in range(len(powers)):
            _add_row(block[cell], weights[cell, term], powers[term], sums[bin_of_cell[cell], term])
        for j in range(len(products)):
            _add_row(block[cell], columns[cell, j], 1, products[j])


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_row(row: Array, weight: float, power: int, total: Array) -> None:
    for gene in range(len(row)):
        value = np.float64(row[gene])
        total[gene] += weight * (value if power == 1 else value * value if power == 2 else np.float64(value != 0))
