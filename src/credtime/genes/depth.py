"""Size factors that do not follow the trajectory.

When some genes rise, they take a larger share of a cell's total, and every other gene seems to fall. The steady genes
all share that false trend, so it is measured on them and moved into the size factors.
"""

import numpy as np
from scipy.special import chdtri

from credtime.arrays import Array
from credtime.blocks import Block, Blocks, csr, nonzeros
from credtime.genes.axis import Axis
from credtime.genes.study import whitening
from credtime.genes.sums import knot_sums

_FEWEST_GENES = 20
_SMALLEST_STEADY_SHARE = 0.3


def steady_size(values: Blocks, size: Array, time: Array, group: Array | None) -> Array:
    """Correct ``size`` by a curve along ``time`` for each ``group`` of cells, numbered from 0."""
    group = np.zeros(len(size), int) if group is None else group
    n_groups, n_cells = group.max() + 1, np.count_nonzero(np.isfinite(time))
    one = Axis.of(time, int(np.clip(np.sqrt(n_cells / n_groups) / 6, 4, 32)))
    left = np.where(one.inside, one.left + len(one.knots) * group, -1).astype(np.int32)
    axis = Axis(np.tile(one.knots, n_groups), left, one.fraction)
    shares = values.then(_divide, (1 / size).astype(np.float32))
    moments, detected, _ = knot_sums(shares, [axis], np.zeros(values.n_genes), np.zeros((len(size), 0)))
    moments = moments[detected >= min(30, n_cells / 2)]
    if len(moments) < _FEWEST_GENES:
        return size
    hats = axis.hats()
    gram = (hats.T @ hats).toarray()
    whitener = whitening(gram)
    flat = gram.sum(axis=0) @ whitener
    trend = _shared_trend(moments[..., 0] @ whitener, moments[..., 1].sum(axis=1), flat, n_cells)
    return size * np.where(axis.inside, np.clip(hats @ (whitener @ trend), 0.05, 20), 1)


def _shared_trend(profiles: Array, squares: Array, flat: Array, n_cells: int) -> Array:
    """The curve of mean 1 to which most genes are proportional. All curves are in an orthonormal basis."""
    mean = profiles @ flat / n_cells
    noise = (squares - (profiles**2).sum(axis=1)) / max(n_cells - len(flat), 1) + 1e-9 * mean**2
    precision = mean**2 / noise
    precision = np.minimum(precision, np.quantile(precision, 0.9))  # no few abundant genes decide
    relative = profiles / mean[:, None]
    trend = np.median(relative, axis=0)
    for _ in range(20):
        trend *= n_cells / (trend @ flat)
        misfit = ((relative - trend) ** 2).sum(axis=1) * mean**2 / noise
        limit = max(chdtri(max(len(flat) - 1, 1), 0.05), np.quantile(misfit, _SMALLEST_STEADY_SHARE))
        weight = precision * (misfit <= limit)
        trend = weight @ relative / weight.sum()
    return trend


def _divide(block: Block, inverse_size: Array) -> Block:
    indptr, indices, data = nonzeros(block)
    return csr(indptr, indices, data * np.repeat(inverse_size, np.diff(indptr)), block.shape[1])
