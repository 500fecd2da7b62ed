"""The doubt that comes of counting the cells of a new state at the place that they left from.

That place is a guess, and its error is shared by all those cells. So a gene that changes along the tree there is
granted a gap as large as its course varies over the places that were guessed.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from credtime.arrays import Array
from credtime.genes.core.columns import Columns
from credtime.genes.core.null import Z_95
from credtime.genes.core.pseudobulk import Values
from credtime.genes.core.screen import Screen
from credtime.genes.core.times import Times
from credtime.genes.responses.scores import TINY, Baseline, Exposure
from credtime.genes.responses.sums import add_up
from credtime.genes.responses.windows import lay_out


def misplacement(values: Values, times: Times, screen: Screen) -> Array:
    """Conditions × genes: a variance, which for counts is relative."""
    variance = np.zeros((len(screen.names), len(times.fold_of_gene)), np.float32)
    if screen.is_moved is None:
        return variance
    condition, is_moved = screen.condition, screen.is_moved
    used, fold = np.unique(times.fold_of_gene, return_inverse=True)
    by_fold = [lay_out(times.without(condition[:, None] < 0), each) for each in used.tolist()]
    ordinary = [replace(each, bin_of_cell=np.where(is_moved, -1, each.bin_of_cell)) for each in by_fold]
    together = np.zeros(len(condition), np.intp)
    sums = add_up(values.matrix, values.size, ordinary, fold, together)
    for number, windows in enumerate(by_fold):
        genes = np.flatnonzero(fold == number)
        cells = Exposure(*(x + TINY for x in Exposure.of(ordinary[number], together, values.size).of_bins))
        base = Baseline(sums.of(genes, windows).moments, cells, values.family.log_link)
        n_cells = Exposure.of(windows, condition, values.size).n_cells
        n_moved = n_cells - Exposure.of(ordinary[number], condition, values.size).n_cells
        place = n_moved / (n_moved.sum(axis=1, keepdims=True) + TINY)
        share = (place * n_moved / (n_cells + TINY)).sum(axis=1, keepdims=True)
        level = place @ base.mean
        spread = place @ (base.mean**2 - base.squares / cells.w**2) - level**2
        variance[:, genes] = share**2 * np.maximum(spread, 0) / (level**2 + TINY if base.are_counts else 1)
    return variance


def with_doubt(found: Columns, variance: Array) -> Columns:
    """The tests and intervals of differences that each have this much more variance, for genes × lineages."""
    found, variance = dict(found), variance[:, None]
    for suffix in ("", "_level"):
        effect, z = found[f"effect{suffix}"], -ndtri(found[f"pval{suffix}"] / 2)
        found[f"pval{suffix}"] = 2 * ndtr(-z / np.sqrt(1 + z**2 * variance / (effect**2 + TINY)))
        half = np.sqrt((found[f"effect{suffix}_upper"] - effect) ** 2 + Z_95**2 * variance)
        found[f"effect{suffix}_lower"], found[f"effect{suffix}_upper"] = effect - half, effect + half
    return found
