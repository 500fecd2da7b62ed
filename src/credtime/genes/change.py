"""The test of a change with time on each lineage, and how it would fare under the posterior draws of time."""

import numpy as np
from scipy.special import ndtr, ndtri

from credtime.arrays import Array
from credtime.genes.core.bins import Bins, Shape, contrasts
from credtime.genes.core.columns import Columns
from credtime.genes.core.null import LEVEL, benjamini_hochberg
from credtime.genes.core.pseudobulk import Pseudobulk, on_each_lineage
from credtime.genes.core.regression import score_test
from credtime.genes.core.times import Times


def change_tests(times: Times, shape: Shape, bulk: Pseudobulk) -> Columns:
    """Genes × lineages of ``pval``, ``statistic`` and ``status``."""

    def test(part: Pseudobulk) -> Columns:
        return dict(zip(("pval", "statistic"), score_test(part, contrasts(part.bins, shape)), strict=True))

    return {"statistic": np.full((len(bulk.genes), len(times.lineages)), np.nan)} | on_each_lineage(times, test, bulk)


def share_significant(times: Times, shape: Shape, pvalues: Array) -> Array:
    """For each gene, the share of its fold's posterior draws under which it would have q < 0.05.

    A draw's contrasts are the tested ones times their correlation, plus an error that the gene had no part in. So the
    gene's z-score under a draw is normal, and no draw needs a pass over the matrix.
    """
    correlation = np.ones(len(pvalues))
    for fold, genes in times.folds():
        correlation[genes] = _agreement(times, fold, shape)
    mean = -ndtri(pvalues / 2) * correlation
    sd = np.sqrt(np.maximum(1 - correlation**2, 1e-6))
    spread = ndtri((np.argsort(np.argsort(pvalues)) * 0.618034 + 0.5) % 1)  # stands for one draw
    found = benjamini_hochberg(2 * ndtr(-np.abs(mean + sd * spread))) < LEVEL
    threshold = -ndtri(LEVEL * max(int(found.sum()), 1) / max(int(np.isfinite(pvalues).sum()), 1) / 2)
    return ndtr((mean - threshold) / sd)


def _agreement(times: Times, fold: int, shape: Shape) -> float:
    """The correlation of the main contrasts between a fold's time and its draws."""
    assert times.draws is not None
    cells = times.some_cells(fold)
    if len(cells) < 2:
        return 1.0
    own = np.array_split(np.arange(times.draws.shape[1]), times.time.shape[1])[fold]
    draws = np.nan_to_num(times.draws[np.ix_(cells, own)])
    draws = draws[np.argsort(times.time[cells, fold])].T.copy()
    none = np.zeros(len(cells), int)
    by_rank = contrasts(Bins(np.arange(len(cells), dtype=float), none, none, np.ones(len(cells))), shape, 2)
    in_draws = by_rank.take(draws.argsort(axis=1), axis=0).mean(axis=0)
    return float(np.vdot(in_draws, by_rank) / np.vdot(by_rank, by_rank))
