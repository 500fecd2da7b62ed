"""One pass that checks every value, and keeps a few cells from which to tell what the values are."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.runtime.blocks import Block, Blocks, csr, nonzeros
from credtime.runtime.kernel import kernel

MANY = 8  # values that agree, or lie on a lattice, which they would not by chance
_SAMPLE_CELLS = 200


@dataclass(frozen=True)
class Survey:
    """Totals by cell, and counts and ranges by gene."""

    totals: Array  # not finite for a cell with a NaN or an infinity
    positive: Array  # how many of each cell's values are above zero
    is_counted: Array  # whether each cell's values are all whole and not negative
    detected: Array  # cells in which each gene is not zero
    sums: Array  # by gene
    low: Array
    high: Array
    untidy: bool  # a sparse matrix stores zeros, or one entry twice
    sample: Block  # evenly spaced cells

    @property
    def whole(self) -> bool:
        return bool(self.is_counted.all())

    @property
    def odd_sample(self) -> Block:
        """The sample's cells that are not counted."""
        is_counted = self.is_counted[spaced_cells(len(self.totals))]
        return self.sample[np.flatnonzero(~is_counted)] if is_counted.any() else self.sample

    @property
    def varies(self) -> Array:
        return self.high > self.low

    def of_genes(self, position: Array) -> "Survey":
        """The same cells' totals, for these genes. Position -1 gives a gene that is always zero."""
        by_gene = {name: np.append(getattr(self, name), 0)[position] for name in ("detected", "sums", "low", "high")}
        return replace(self, **by_gene)  # type: ignore[arg-type]


def survey(values: Blocks) -> Survey:
    return joined(values.map(survey_block, spaced_cells(values.shape[0])))


def survey_block(block: Block, sampled: Array | None = None) -> Survey:
    n_cells, n_genes = block.shape
    totals = np.empty(n_cells)
    positive = np.empty(n_cells, np.int32)
    is_counted = np.empty(n_cells, bool)
    detected = np.zeros(n_genes, np.int32)
    sums = np.zeros(n_genes)
    last_cell = np.full(n_genes, -1, np.int32)
    low = np.full(n_genes, np.inf, np.float32)
    high = np.full(n_genes, -np.inf, np.float32)
    by_cell = (totals, positive, is_counted)
    rows = np.zeros(0, np.intp) if sampled is None else np.flatnonzero(sampled)
    if sparse.issparse(block):
        untidy = _scan(*nonzeros(check_indices(block)), by_cell, (detected, sums, low, high, last_cell)) > 0
    else:
        untidy = False
        _scan_dense(block, by_cell, (detected, sums, low, high))
    has_zero = detected < n_cells
    low, high = np.where(has_zero, np.minimum(low, 0), low), np.where(has_zero, np.maximum(high, 0), high)
    return Survey(*by_cell, detected, sums, low, high, untidy, csr(*nonzeros(block[rows]), n_genes))


def joined(parts: Iterable[Survey]) -> Survey:
    """The survey of consecutive blocks."""
    by_cell = []
    samples = []
    untidy = False
    detected = np.zeros(1, np.int64)
    sums = np.zeros(1)
    low = np.full(1, np.inf)
    high = np.full(1, -np.inf)
    for part in parts:
        by_cell.append((part.totals, part.positive, part.is_counted))
        samples.append(part.sample)
        with np.errstate(invalid="ignore"):  # infinities are refused by the caller
            detected, sums = detected + part.detected, sums + part.sums
        low = np.minimum(low, part.low)
        high = np.maximum(high, part.high)
        untidy = untidy or part.untidy
    columns: Any = (*map(np.concatenate, zip(*by_cell, strict=True)), detected, sums, low, high)
    return Survey(*columns, untidy=untidy, sample=sparse.vstack(samples, format="csr"))  # type: ignore[misc]


def tidy(block: Block) -> Block:
    """A sparse block with each non-zero stored once."""
    block = block.copy()
    block.sum_duplicates()
    block.eliminate_zeros()
    return block


def check_indices(block: Block) -> Block:
    """The kernels do not check bounds, so this comes before them all."""
    if sparse.issparse(block):
        indptr, indices, data = nonzeros(block)
        sound = indptr[0] == 0 and indptr[-1] <= min(len(indices), len(data)) and (np.diff(indptr) >= 0).all()
        if not sound or (len(indices) and indices.view(np.uint32).max() >= block.shape[1]):
            raise InputError("The sparse matrix is damaged: its indices point outside it. Write or download it again.")
    return block


def spaced_cells(n_cells: int) -> Array:
    sampled = np.zeros(n_cells, bool)
    sampled[np.linspace(0, n_cells - 1, _SAMPLE_CELLS).astype(int)] = True
    return sampled


@kernel()
def _scan(indptr: Array, indices: Array, data: Array, by_cell: tuple[Array, ...], by_gene: tuple[Array, ...]) -> int:
    """Fills in the arrays by cell and by gene, and counts the untidy entries."""
    (totals, positive, is_counted), (detected, sums, low, high, last_cell) = by_cell, by_gene
    untidy = 0
    for cell in range(len(totals)):
        total, above, odd = 0.0, 0, 0
        for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])):  # unsigned: no wraparound check
            gene, value = np.uint32(indices[i]), data[i]
            total += value
            detected[gene] += 1
            sums[gene] += value
            low[gene] = value if value < low[gene] else low[gene]
            high[gene] = value if value > high[gene] else high[gene]
            above += value > 0
            odd += abs(value) != np.floor(value)
            untidy += (value == 0) | (last_cell[gene] == cell)
            last_cell[gene] = cell
        totals[cell], positive[cell], is_counted[cell] = total, above, odd == 0
    return untidy


@kernel(fastmath={"reassoc"})
def _scan_dense(block: Array, by_cell: tuple[Array, ...], by_gene: tuple[Array, ...]) -> None:
    """As `_scan`, several times as fast, since a row's values are taken many at a time."""
    (totals, positive, is_counted), (detected, sums, low, high) = by_cell, by_gene
    for cell in range(len(block)):
        total, above, odd = 0.0, 0, 0
        for gene in range(block.shape[1]):
            value = block[cell, gene]
            total, above, odd = total + value, above + (value > 0), odd + (abs(value) != np.floor(value))
            detected[gene] += value != 0
            sums[gene] += value
            low[gene] = value if value < low[gene] else low[gene]
            high[gene] = value if value > high[gene] else high[gene]
        totals[cell], positive[cell], is_counted[cell] = total, above, odd == 0
