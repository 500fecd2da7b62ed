"""The least-squares test of change with time, and how it fares over the posterior draws."""

from functools import partial

import numba
import numpy as np

from credtime.arrays import Array
from credtime.blocks import Block, nonzeros
from credtime.genes.axis import Shape, contrasts
from credtime.genes.null import LEVEL, benjamini_hochberg, score_tail
from credtime.genes.study import Study
from credtime.genes.sums import Binned

_N_DRAWS = 20
_N_STEPS = 256
_CELLS_AT_ONCE = 2048


def time_pvalues(binned: Binned, shape: Shape) -> Array:
    """Test the sum of squared products of the residuals with the contrasts."""
    shapes = contrasts(binned.occupancy, shape)
    scores = binned.first @ shapes - binned.products @ (binned.overlap.T @ shapes)
    statistic = (scores**2).sum(axis=1) / _noise(binned, shapes)
    return score_tail(statistic, np.linalg.eigvalsh(shapes.T @ binned.adjusted_gram @ shapes), binned.residual_df)


def _noise(binned: Binned, shapes: Array) -> Array:
    """The residual variance, with each cell counted by its weight in the statistic.

    The statistic over its null mean then cannot pass the number of cells that carry the gene. That is what holds
    the level for sparse genes, and leaves one or two outliers without effect.
    """
    weights = np.column_stack([np.ones(len(shapes)), (shapes**2).sum(axis=1)])
    totals = np.maximum(binned.occupancy @ weights, 1e-30)
    first, second = binned.first @ weights / totals, binned.second @ weights / totals
    plain, weighted = (second - 2 * first[:, :1] * first + first[:, :1] ** 2).T
    least = 0.6 if binned.overlap.shape[1] == 1 else 0.9  # these moments still hold the nuisance's effects
    return binned.residual_squares / binned.residual_df * np.maximum(weighted / np.maximum(plain, 1e-30), least)


def share_significant(study: Study, folds: list[Binned], shape: Shape, tested: Array) -> Array:
    """For each gene, the share of its fold's posterior draws under which it has q < 0.05."""
    assert study.draws is not None
    columns, width = study.draw_columns(_N_DRAWS), 3 if shape == "switch" else 4
    steps = (np.arange(_N_STEPS) + 0.5) / _N_STEPS
    tables = np.zeros((len(columns), _N_STEPS, width), np.float32)
    for binned in folds:
        for j, contrast in enumerate(contrasts(binned.occupancy, shape, width).T):
            tables[binned.fold, :, j] = np.interp(steps, binned.axis.knots, contrast)
    work = partial(_draw_sums, study.fold_of_gene.astype(np.uint32), columns, tables, study.origin, study.span)
    products, overlap, squares = study.logged.sum(work, study.draws, np.isfinite(study.time), study.nuisance)
    pvalues = np.full((len(tested), columns.shape[1]), np.nan)
    for binned in folds:
        shared = overlap[binned.fold] @ binned.whitener
        scores = (products[binned.genes] - binned.products @ shared.T).reshape(len(binned.genes), -1, width)
        weights = (squares[binned.fold] - (shared**2).sum(axis=1)).reshape(-1, width)
        statistic = (scores**2).sum(axis=2) / _noise(binned, contrasts(binned.occupancy, shape, width))[:, None]
        pvalues[binned.genes] = score_tail(statistic, weights, binned.residual_df)
    pvalues[~tested] = np.nan
    return np.where(tested, np.mean([benjamini_hochberg(p) < LEVEL for p in pvalues.T], axis=0), np.nan)


def _draw_sums(
    fold_of_gene: Array,
    columns: Array,
    tables: Array,
    origin: float,
    span: float,
    block: Block,
    draws: Array,
    inside: Array,
    nuisance: Array,
) -> tuple[Array, Array, Array]:
    """Products of every draw's contrasts with the genes, with the nuisance and with themselves."""
    indptr, indices, data = nonzeros(block)
    n_folds, width = len(columns), columns.shape[1] * tables.shape[2]
    padded = -(-width // 32) * 32  # whole vector registers
    products = np.zeros((block.shape[1], padded), np.float32)
    overlap, squares = np.zeros((n_folds * width, nuisance.shape[1])), np.zeros((n_folds, width))
    offset = _N_STEPS * np.arange(n_folds)[:, None]
    for start in range(0, block.shape[0], _CELLS_AT_ONCE):
        cells = slice(start, start + _CELLS_AT_ONCE)
        place = np.nan_to_num(np.take(draws[cells], columns, axis=1) - origin) * (_N_STEPS / span)
        step = np.clip(place, 0, _N_STEPS - 1).astype(np.intp) + offset
        values = np.take(tables.reshape(-1, tables.shape[2]), step, axis=0).reshape(-1, n_folds, width)
        values[~inside[cells]] = 0
        rows = np.zeros((len(values), n_folds, padded), np.float32)
        rows[..., :width] = values
        _add_rows(indptr[start : cells.stop + 1], indices, data, fold_of_gene, rows, products)
        overlap += values.reshape(len(values), -1).T @ nuisance[cells].astype(np.float32)
        squares += np.einsum("cfj,cfj->fj", values, values)
    return products[:, :width].astype(float), overlap.reshape(n_folds, width, -1), squares


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_rows(indptr: Array, indices: Array, data: Array, fold_of_gene: Array, rows: Array, products: Array) -> None:
    for cell in range(len(indptr) - 1):
        for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])):
            gene, value = np.uint32(indices[i]), data[i]
            fold = fold_of_gene[gene]
            for j in range(rows.shape[2]):
                products[gene, j] += value * rows[cell, fold, j]
