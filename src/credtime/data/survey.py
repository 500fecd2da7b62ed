"""One pass that checks every value and tells the scale."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from credtime.arrays import Array, Scale
from credtime.blocks import Block, Blocks, nonzeros
from credtime.errors import InputError

LARGEST_LOG = 50  # above qPCR's 40 cycles and any log2 of a count


@dataclass(frozen=True)
class Survey:
    """Totals by cell, and counts and ranges by gene."""

    totals: Array  # not finite for a cell with a NaN or an infinity
    detected: Array  # cells in which each gene is not zero
    sums: Array  # by gene
    low: Array
    high: Array
    whole: bool  # every value is an integer
    untidy: bool  # a sparse matrix stores zeros, or one entry twice

    @property
    def varies(self) -> Array:
        return self.high > self.low

    def scale(self) -> Scale:
        """Counts are whole and not negative. Other values are logs unless they are large or add up alike."""
        if self.low.min() < 0:
            return "log"
        if self.whole:
            return "counts"
        totals = self.totals[self.totals > 0]
        normalised = np.ptp(totals) < 1e-3 * totals.mean() and self.detected.min() < len(totals)
        return "linear" if self.high.max() > LARGEST_LOG or normalised else "log"


def survey(values: Blocks) -> Survey:
    n_cells, n_genes = values.shape
    totals, detected, faults = [], np.zeros(n_genes, np.int64), np.zeros(2, np.int64)
    sums, low, high = np.zeros(n_genes), np.full(n_genes, np.inf), np.full(n_genes, -np.inf)
    for part in values.map(_survey_block):
        totals.append(part[0])
        detected += part[1]
        with np.errstate(invalid="ignore"):  # infinities are refused by the caller
            sums += part[2]
        low, high = np.minimum(low, part[3]), np.maximum(high, part[4])
        faults += part[5]
    has_zero = detected < n_cells
    low, high = np.where(has_zero, np.minimum(low, 0), low), np.where(has_zero, np.maximum(high, 0), high)
    return Survey(np.concatenate(totals), detected, sums, low, high, whole=not faults[0], untidy=bool(faults[1]))


def tidy(block: Block) -> Block:
    """A sparse block with each non-zero stored once."""
    block = block.copy()
    block.sum_duplicates()
    block.eliminate_zeros()
    return block


def _survey_block(block: Block) -> tuple[Any, ...]:
    indptr, indices, data = nonzeros(block)
    # The kernels do not check bounds, and this pass comes before them all.
    sound = indptr[0] == 0 and indptr[-1] <= min(len(indices), len(data)) and (np.diff(indptr) >= 0).all()
    if not sound or (len(indices) and indices.view(np.uint32).max() >= block.shape[1]):
        raise InputError("The sparse matrix is damaged: its indices point outside it. Write or download it again.")
    return _scan(indptr, indices, data, block.shape[1])


@numba.njit(cache=True, nogil=True)
def _scan(indptr: Array, indices: Array, data: Array, n_genes: int) -> tuple[Any, ...]:
    totals = np.empty(len(indptr) - 1)
    detected, last_cell = np.empty(n_genes, np.int32), np.empty(n_genes, np.int32)
    sums, low, high = np.empty(n_genes), np.empty(n_genes, np.float32), np.empty(n_genes, np.float32)
    for g in range(n_genes):
        detected[g], last_cell[g], sums[g], low[g], high[g] = 0, -1, 0, np.inf, -np.inf
    fractions = untidy = 0
    for cell in range(len(totals)):
        total = 0.0
        for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])):  # unsigned: no wraparound check
            gene, value = np.uint32(indices[i]), data[i]
            total += value
            detected[gene] += 1
            sums[gene] += value
            low[gene], high[gene] = min(low[gene], value), max(high[gene], value)
            fractions += value != np.floor(value)
            untidy += (value == 0) | (last_cell[gene] == cell)
            last_cell[gene] = cell
        totals[cell] = total
    return totals, detected, sums, low, high, (fractions, untidy)
