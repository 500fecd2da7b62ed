"""Size factors that do not follow the trajectory, and a logarithm of counts whose mean does not follow depth.

When some genes rise, they take a larger share of a cell's total, and every other gene seems to fall. The steady genes
all share that false trend, so it is measured on them and moved into the size factors.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from credtime.arrays import Array
from credtime.genes.core.bins import MOST_BINS, cut
from credtime.genes.core.columns import Columns
from credtime.genes.core.families import FAMILIES
from credtime.genes.core.nuisance import Nuisance
from credtime.genes.core.pseudobulk import Pseudobulk, Values, for_each_gene
from credtime.genes.core.times import Times
from credtime.numerics.groups import members
from credtime.prepare.sampling import every_nth
from credtime.runtime.blocks import Blocks

_FEWEST_GENES = 20
_SMALLEST_STEADY_SHARE = 0.1  # of the genes, which count as steady even where many cells show that none quite is


def steady_size(counts: Blocks, size: Array, times: Times, nuisance: Nuisance, condition: Array, stride: int) -> Array:
    """Correct ``size`` by a curve along time for each group of cells and ``condition``. ``times`` has one fold.

    The curves are learnt from every ``stride``-th cell that has a time.
    """
    used = every_nth(times.inside, stride)
    time, group = times.time[:, 0], times.group[:, 0]
    few = replace(times, time=times.time[used], group=times.group[used], fold_of_gene=np.zeros(counts.n_genes, np.intp))
    most = int(np.clip(np.sqrt(used.sum() / (condition.max() + 1)) / 3, 4, MOST_BINS))
    values = Values(counts.rows(used), FAMILIES["nb"], size[used], np.zeros(counts.n_genes))
    nuisance = replace(nuisance, columns=nuisance.columns[used])
    found = for_each_gene(_profiles, values, few, nuisance, sample=condition[used], most_bins=most)
    common = found["detected"] >= min(30, used.sum() / 2)
    if np.count_nonzero(common) < _FEWEST_GENES:
        return size
    _, bins = cut(few, 0, most, nuisance.fewest_cells, condition[used])
    trend = _shared_trend(found["relative"][common], found["precision"][common], bins.n_cells)
    factor = np.ones(len(size))
    by_group = members(group, len(times.on_lineage))
    for number, sample in set(zip(bins.group.tolist(), bins.sample.tolist(), strict=True)):
        cells = by_group[number][condition[by_group[number]] == sample]
        rows = (bins.group == number) & (bins.sample == sample)
        factor[cells] = np.interp(time[cells], bins.time[rows], trend[rows], period=1 if times.periodic else None)
    return size * np.clip(factor, 0.05, 20)


def _profiles(bulk: Pseudobulk) -> Columns:
    """Each gene's bins over its mean, and the precision of that in one cell."""
    mean, variance = bulk.overall
    within = bulk.within @ (1 / bulk.precision.inverse_count[0]) ** 2 / bulk.n_cells
    noise = np.maximum(within, 0.05 * variance[:, 0]) + 1e-9 * mean[:, 0] ** 2 + 1e-30
    return {
        "relative": bulk.mean / np.maximum(mean, 1e-30),
        "precision": mean[:, 0] ** 2 / noise,
        "detected": bulk.detected.sum(axis=1),
    }


def _shared_trend(relative: Array, precision: Array, n_cells: Array) -> Array:
    """The curve of mean 1 to which most genes are proportional."""
    capped = np.minimum(precision, np.quantile(precision, 0.9))  # no few abundant genes decide
    trend = np.median(relative[precision >= np.median(precision)], axis=0) + 1e-9
    squares, by_chance, weights = relative**2 @ n_cells, chdtri(max(len(trend) - 1, 1), 0.05), None
    fewest = int(_SMALLEST_STEADY_SHARE * len(relative))
    for _ in range(20):
        trend *= n_cells.sum() / (trend @ n_cells)
        misfit = (squares - relative @ (2 * trend * n_cells) + trend**2 @ n_cells) * precision
        weights, before = capped * (misfit <= max(by_chance, np.partition(misfit, fewest)[fewest])), weights
        trend = weights @ relative / weights.sum()
        if before is not None and np.array_equal(weights, before):
            break
    return trend
