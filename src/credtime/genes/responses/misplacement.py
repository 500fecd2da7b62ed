"""The doubt that comes of counting the cells of a new state at the place that they left from.

That place is a guess, and its error is shared by all those cells. So a gene that changes along the tree there is
granted a gap as large as its course varies over the places that were guessed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.pseudobulk import Values
from credtime.genes.responses.scores import TINY, Baseline, Exposure
from credtime.genes.responses.sums import add_up
from credtime.genes.responses.windows import Windows


def misplacement(values: Values, by_fold: Sequence[Windows], fold: Array, condition: Array, is_moved: Array) -> Array:
    """Conditions × genes: a variance, which for counts is relative. ``fold`` is each gene's."""
    variance = np.zeros((condition.max() + 1, len(fold)), np.float32)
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
