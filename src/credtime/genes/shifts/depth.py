"""What sequencing depth does to where cells are placed.

A shallow cell is noisier, and is drawn towards the middle of the tree. So some cells are thinned to a ladder of
depths and placed again, and each sample is compared with what the others would show at its own depth.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from credtime.arrays import Array
from credtime.genes.core.samples import CELLS_FOR_A_DONOR
from credtime.genes.shifts.outcomes import Bins, Places
from credtime.numerics.groups import group_means, renumbered
from credtime.numerics.limits import MOST_ROUNDS
from credtime.prepare.cells import Cells
from credtime.runtime.blocks import csr, nonzeros

_LEAST_STEP, _USUAL_STEP, _MOST_STEPS = 0.3, 0.7, 4  # of the ladder, in log depth
_CELLS_THINNED, _FOR_EACH_COMPARED = 10_000, 8
_CELLS_AT_ONCE = 10_000
_CHANCE = 0.01


def sample_depths(size: Array, bin_: Array, sample: Array, condition: Array) -> Array:
    """Each sample's log depth beside other cells of the same bins, or zeros if they differ only by chance.

    ``condition`` is that of each sample. Cells change in size as they mature, which is why bins are held fixed.
    """
    cells = (bin_ >= 0) & (sample >= 0)
    logged, bin_, sample = np.log(size[cells]), renumbered(bin_[cells]), sample[cells]
    counts = sparse.csr_array((np.ones(len(logged)), (sample, bin_)), (len(condition), bin_.max() + 1))
    n_cells, of_sample, of_bin = (
        counts.sum(axis=1),
        np.bincount(sample, logged, len(condition)),
        np.bincount(bin_, logged),
    )
    depth = np.zeros(len(condition))
    for _ in range(MOST_ROUNDS):
        usual = (of_bin - depth @ counts) / counts.sum(axis=0)
        depth = (of_sample - counts @ usual) / np.maximum(n_cells, 1)
    noise = np.var(logged - usual[bin_] - depth[sample]) * len(logged) + 1e-30
    pooled = np.bincount(condition, n_cells * depth) / np.maximum(np.bincount(condition, n_cells), 1)
    for each, df in ((depth, np.count_nonzero(n_cells) - 1), (pooled[condition], len(pooled) - 1)):
        left = len(logged) - np.count_nonzero(n_cells) - len(usual)
        if min(df, left) > 0 and fdtrc(df, left, n_cells @ each**2 / df / (noise / left)) < _CHANCE:
            return pooled[condition] + (depth - pooled[condition]) * n_cells / (n_cells + CELLS_FOR_A_DONOR)
    return np.zeros(len(condition))


def depth_offsets(
    cells: Cells, locate: Callable[[Cells], Places], bins: Bins, sample: Array, depth: Array, n_compared: int
) -> Array:
    """Samples × outcomes: what each one's ``depth`` adds. ``n_compared`` is the second largest condition."""
    span = max(np.ptp(depth), _LEAST_STEP)
    ladder = depth.max() - np.linspace(span, 0, min(int(np.ceil(span / _USUAL_STEP)), _MOST_STEPS) + 1)
    own = np.append(depth, -np.inf)[sample]
    order = cells.some(len(cells))
    chosen = order[own[order] > ladder[0] + _LEAST_STEP / 2][: max(_CELLS_THINNED, _FOR_EACH_COMPARED * n_compared)]
    weights = np.column_stack([np.interp(depth, ladder, rung) for rung in np.eye(len(ladder))])  # samples × rungs
    gram, moved = np.zeros((len(ladder), len(ladder))), np.zeros((3, len(ladder), len(bins)))
    as_they_are, random = np.zeros((3, 1, len(bins))), np.random.default_rng(0)
    for rows in np.array_split(chosen, len(chosen) // _CELLS_AT_ONCE + 1):
        deep, its_sample = cells.take(rows), sample[rows]
        before = locate(deep)
        as_they_are += bins.moments(before, np.zeros(len(rows), np.intp), 1)
        for number, rung in enumerate(ladder[:-1]):
            some = np.flatnonzero(own[rows] > rung + _LEAST_STEP / 2)
            after = locate(thinned(deep.take(some), np.exp(rung - own[rows][some]), random))
            change = bins.moments(after, its_sample[some], len(depth))
            change -= bins.moments(Places(*(each[some] for each in before)), its_sample[some], len(depth))
            design = np.eye(len(ladder))[number] - weights
            gram += design.T * np.bincount(its_sample[some], minlength=len(depth)) @ design
            moved += design.T @ change
    at_rungs = np.linalg.pinv(gram, 1e-9, hermitian=True) @ moved  # for one cell, up to a constant
    at_rungs -= group_means(weights[sample[chosen]], np.zeros(len(chosen), np.intp)) @ at_rungs
    sums = bins.sums(as_they_are / len(chosen) + at_rungs)
    means = sums.total / np.where(sums.n_cells > 0, sums.n_cells, np.inf)
    offsets = weights @ means
    return offsets - np.average(offsets, 0, np.bincount(sample[sample >= 0], minlength=len(depth)))


def thinned(cells: Cells, kept: Array, random: np.random.Generator) -> Cells:
    """Cells in memory, as if only this share of each one's counts had been read."""
    indptr, indices, logged = nonzeros(cells.matrix)
    block = csr(indptr, indices.copy(), logged.copy(), cells.matrix.shape[1])
    block.sort_indices()  # so that a count's random number does not depend on how the matrix is stored
    lengths = np.diff(block.indptr)
    counts = np.expm1(block.data) * np.repeat(cells.size, lengths)
    left = random.binomial(np.rint(counts).astype(np.int64), np.repeat(kept, lengths))
    size = cells.size * kept
    block.data = np.log1p(left / np.repeat(size, lengths)).astype(np.float32)
    return replace(cells, size=size).holding(block)
