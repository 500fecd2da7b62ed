"""One pass over the non-zeros, which leaves all that a least-squares fit along time needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numba
import numpy as np

from credtime.arrays import Array
from credtime.blocks import Block, Blocks, nonzeros
from credtime.genes.axis import Axis
from credtime.genes.study import Study, joined, whitening

TESTED = "tested"


@dataclass(frozen=True)
class Binned:
    """The genes of one fold. With H the cells' weights on the knots, and Z an orthonormal basis of the nuisance:"""

    fold: int
    genes: Array
    axis: Axis
    occupancy: Array  # Hᵀ1
    gram: Array  # HᵀH, which is tridiagonal
    overlap: Array  # HᵀZ
    whitener: Array  # Z = nuisance @ whitener
    first: Array  # genes × knots: Hᵀy
    second: Array  # genes × knots: Hᵀy²
    products: Array  # genes × columns: Zᵀy
    detected: Array

    @property
    def n_cells(self) -> int:
        return round(self.occupancy.sum())

    @property
    def residual_df(self) -> int:
        return max(self.n_cells - self.overlap.shape[1], 1)

    @property
    def adjusted(self) -> Array:
        """Hᵀr, for the residuals r of the values on the nuisance."""
        result = self.products @ -self.overlap.T
        return np.add(result, self.first, out=result)

    @property
    def adjusted_gram(self) -> Array:
        return self.gram - self.overlap @ self.overlap.T

    @cached_property
    def residual_squares(self) -> Array:
        return np.maximum(self.second.sum(axis=1) - (self.products**2).sum(axis=1), 1e-30)

    def part(self, genes: slice) -> "Binned":
        by_gene = "genes", "first", "second", "products", "detected"
        return replace(self, **{name: getattr(self, name)[genes] for name in by_gene})

    def chunks(self) -> list["Binned"]:
        """So few genes each that all that is computed for them stays in the processor's cache."""
        step = int(np.clip(2**17 // len(self.occupancy), 64, 512))
        return [self.part(slice(start, start + step)) for start in range(0, len(self.genes), step)]

    def status(self) -> Array:
        """Why each gene cannot be tested, or `TESTED`."""
        squares, n_cells = self.second.sum(axis=1), self.n_cells
        spread = squares - self.first.sum(axis=1) ** 2 / max(n_cells, 1)
        free_time = np.trace(self.adjusted_gram) > 1e-6 * n_cells
        reasons = {
            "too few cells": np.full(len(squares), self.residual_df < 5),
            "all cells at one time": np.full(len(squares), np.count_nonzero(self.occupancy) < 2),
            "time explained by adjust": np.full(len(squares), not free_time),
            "all zero": self.detected == 0,
            "constant": spread <= 1e-11 * squares,
            "seen in too few cells": self.detected < np.clip(n_cells // 4, 3, 10),
            "explained by adjust": self.residual_squares <= 1e-6 * spread,
        }
        return np.select(list(reasons.values()), list(reasons), TESTED).astype(object)


def bin_genes(study: Study, *, exact_up_to: int = 256, values: Blocks | None = None) -> list[Binned]:
    """Sum the logged values, or other ``values``, along the time of each gene's fold."""
    n_genes = len(study.fold_of_gene)
    n_knots, exact_up_to = 128 if n_genes <= 4096 else 64, min(exact_up_to, 2**23 // n_genes)
    axes = [Axis.of(time, n_knots, exact_up_to) for time in study.time.T]
    values = study.logged if values is None else values
    first, second, detected, products = knot_sums(values, axes, study.fold_of_gene, study.nuisance[:, 1:])
    products = np.column_stack([first.sum(axis=1), products])
    result = []
    for fold, genes in study.folds():
        axis = axes[fold]
        hats, nuisance = axis.hats(), study.nuisance if axis.inside.all() else study.nuisance[axis.inside]
        whitener = whitening(nuisance.T @ nuisance)
        own = [
            np.ascontiguousarray(x[:, : len(axis.knots)]) if len(axes) == 1 else x[genes, : len(axis.knots)]
            for x in (first, second)
        ]
        gram, overlap = (hats.T @ hats).toarray(), hats.T @ study.nuisance @ whitener
        sums = own[0], own[1], products[genes] @ whitener, detected[genes]
        result.append(Binned(fold, genes, axis, gram.sum(axis=0), gram, overlap, whitener, *sums))
    return result


def statuses(folds: Sequence[Binned]) -> Array:
    return joined([(binned.genes, {"status": binned.status()}) for binned in folds])["status"]


def knot_sums(
    values: Blocks, axes: Sequence[Axis], fold_of_gene: Array, columns: Array
) -> tuple[Array, Array, Array, Array]:
    """Genes × knots of Σy and of Σy², the non-zeros of each gene, and its products with ``columns``."""
    left, fraction = (np.column_stack([getattr(axis, name) for axis in axes]) for name in ("left", "fraction"))
    on_knots = not (fraction % 1).any()
    if on_knots:
        left = left + (fraction * (left >= 0)).astype(np.int32)
    n_knots, n_genes = max(len(axis.knots) for axis in axes), values.n_genes
    # Few knots are laid out as they will be read. Many are laid out so that a cell writes to memory in order.
    steps = np.array([1, n_knots, n_knots * n_genes] if on_knots else [4 * n_genes, 4, 1], np.uint64)
    work = partial(_block_sums, fold_of_gene.astype(np.uint32), n_knots * n_genes * (2 if on_knots else 4), steps)
    moments, detected, products = values.sum(work, left, fraction, columns)
    if on_knots:
        first, second = moments.reshape(2, n_genes, n_knots)
        return first, second, detected, products
    moments = moments.reshape(n_knots, n_genes, 4)
    moments[..., :2] -= moments[..., 2:]
    for knot in range(1, n_knots):  # each interval's later share goes to the next knot
        moments[knot, :, :2] += moments[knot - 1, :, 2:]
    return moments[..., 0].T, moments[..., 1].T, detected, products


def _block_sums(
    fold_of_gene: Array, size: int, steps: Array, block: Block, left: Array, fraction: Array, columns: Array
) -> tuple[Array, Array, Array]:
    sums = np.zeros(size), np.zeros(block.shape[1]), np.zeros((block.shape[1], columns.shape[1]))
    order = np.argsort(left.sum(axis=1), kind="stable")  # cells of one time write to the same, cached, memory
    _add_sums(*nonzeros(block), fold_of_gene, left, fraction, np.ascontiguousarray(columns), order, steps, *sums)
    return sums


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_sums(
    indptr: Array,
    indices: Array,
    data: Array,
    fold_of_gene: Array,
    left: Array,
    fraction: Array,
    columns: Array,
    order: Array,
    steps: Array,
    moments: Array,
    detected: Array,
    products: Array,
) -> None:
    by_knot, by_gene, by_moment = steps[0], steps[1], steps[2]
    for cell in order:
        for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])):  # unsigned: no wraparound check
            gene = np.uint32(indices[i])
            fold = fold_of_gene[gene]
            if left[cell, fold] < 0:
                continue
            at, value = np.uint64(left[cell, fold]) * by_knot + gene * by_gene, np.float64(data[i])
            moments[at] += value
            moments[at + by_moment] += value * value
            if by_moment == 1:
                moments[at + np.uint64(2)] += value * fraction[cell, fold]
                moments[at + np.uint64(3)] += value * value * fraction[cell, fold]
            detected[gene] += 1
            for j in range(columns.shape[1]):
                products[gene, j] += value * columns[cell, j]
