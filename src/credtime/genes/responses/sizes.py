"""Size factors under which a condition's steady genes are level with those of the other cells, in every window."""

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.data import GeneData, common_genes
from credtime.genes.responses.scores import TINY, Baseline, Exposure, score
from credtime.genes.responses.sums import add_up
from credtime.genes.responses.windows import lay_out
from credtime.prepare.values.expression import FEWEST_GENES_FOR_DEPTH

_GENES = 5 * FEWEST_GENES_FOR_DEPTH
_CHANGED = 3.0  # standard errors


def steady_sizes(data: GeneData, condition: Array) -> Array:
    """Genes that rise in a condition take a larger share of its totals, and all others would seem to fall."""
    if not data.expression.depth:
        return data.size
    genes = np.sort(common_genes(data.expression)[:_GENES])
    windows = lay_out(data.pooled.without(condition[:, None] < 0), 0)
    sums = add_up(data.expression.values.columns(genes), data.size, [windows], np.zeros(len(genes)), condition)
    cells = Exposure.of(windows, condition, data.size)
    scores = score(sums, Baseline(sums.moments, cells.of_bins, are_counts=True), cells, windows, 0, None)
    ratio = np.maximum(1 + scores.total / (scores.weight + TINY), 0)
    is_steady = np.ones(ratio.shape, bool)
    for _ in range(4):
        weight = scores.weight * is_steady
        factor = ((weight * ratio).sum(axis=2, keepdims=True) + 1) / (weight.sum(axis=2, keepdims=True) + 1)
        z = 3 * np.abs(np.cbrt(ratio / factor) - 1) * np.sqrt(scores.weight)  # cube roots of counts are near normal
        is_steady = z <= _CHANGED * np.maximum(np.median(z, axis=2, keepdims=True) / 0.675, 1)
    return data.size * np.where(windows.bin_of_cell >= 0, factor[windows.of_cell, condition, 0], 1)
