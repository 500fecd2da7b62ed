"""Size factors that do not follow the trajectory, and a logarithm of counts whose mean does not follow depth.

When some genes rise, they take a larger share of a cell's total, and every other gene seems to fall. The steady genes
all share that false trend, so it is measured on them and moved into the size factors.
"""

import numba
import numpy as np
from scipy import sparse
from scipy.special import chdtri, exp1

from credtime.arrays import Array
from credtime.blocks import Block, Blocks, csr, nonzeros
from credtime.genes.axis import Axis
from credtime.genes.study import standardised, whitening
from credtime.genes.sums import knot_sums

_FEWEST_GENES = 20
_SMALLEST_STEADY_SHARE = 0.3
_LONGEST_SERIES = 128


def steady_size(values: Blocks, size: Array, time: Array, group: Array | None, nuisance: Array, stride: int) -> Array:
    """Correct ``size`` by a curve along ``time`` for each ``group`` of cells, numbered from 0.

    The curves are learnt from every ``stride``-th cell that has a time.
    """
    group = np.zeros(len(size), int) if group is None else group
    inside, used = np.isfinite(time), np.zeros(len(size), bool)
    used[np.flatnonzero(inside)[::stride]] = True
    n_groups, n_cells = group.max() + 1, int(used.sum())
    one = Axis.of(time, int(np.clip(np.sqrt(n_cells / n_groups) / 6, 4, 32)))
    left = np.where(inside, one.left + len(one.knots) * group, -1).astype(np.int32)
    axis = Axis(np.tile(one.knots, n_groups), left, one.fraction)
    part, known = Axis(axis.knots, left[used], one.fraction[used]), standardised(nuisance[used]) / np.sqrt(n_cells)
    shares = values.rows(used).then(_divide, (1 / size[used]).astype(np.float32))
    first, second, detected, products = knot_sums(shares, [part], np.zeros(values.n_genes), known)
    common = detected >= min(30, n_cells / 2)
    if np.count_nonzero(common) < _FEWEST_GENES:
        return size
    hats, products = part.hats(), products[common]
    overlap = hats.T @ known
    gram = (hats.T @ hats).toarray() - overlap @ overlap.T
    whitener = whitening(gram)
    flat, profiles = gram.sum(axis=0) @ whitener, (first[common] - products @ overlap.T) @ whitener
    trend = _shared_trend(profiles, second[common].sum(axis=1) - (products**2).sum(axis=1), flat, n_cells)
    return size * np.clip(1 + axis.hats() @ (whitener @ (trend - flat)), 0.05, 20)


def _shared_trend(profiles: Array, squares: Array, flat: Array, n_cells: int) -> Array:
    """The curve of mean 1 to which most genes are proportional, in an orthonormal basis in which ``flat`` is 1."""
    mean = profiles @ flat / n_cells
    noise = np.maximum(squares - (profiles**2).sum(axis=1), 0) / max(n_cells - len(flat), 1) + 1e-9 * mean**2
    precision = mean**2 / noise
    capped = np.minimum(precision, np.quantile(precision, 0.9))  # no few abundant genes decide
    relative = profiles / mean[:, None]
    trend = np.median(relative, axis=0)
    for _ in range(20):
        trend *= n_cells / (trend @ flat)
        misfit = ((relative - trend) ** 2).sum(axis=1) * precision
        limit = max(chdtri(max(len(flat) - 1, 1), 0.05), np.quantile(misfit, _SMALLEST_STEADY_SHARE))
        weights = capped * (misfit <= limit)
        trend = weights @ relative / weights.sum()
    return trend


def _divide(block: Block, inverse_size: Array) -> Block:
    indptr, indices, data = nonzeros(block)
    return csr(indptr, indices, data * np.repeat(inverse_size, np.diff(indptr)), block.shape[1])


def thinned_log(block: Block, size: Array) -> Block:
    """The expected value of 1 + 1/2 + … + 1/y, where y keeps each of a cell's counts with probability 1/size.

    The mean of log(1 + count/size) rises with depth, so a flat gene seems to change wherever depth does. The mean of
    this one is `mean_thinned_log` of the gene's rate, whatever the size.
    """
    indptr, indices, data = nonzeros(block)
    logged = np.empty(len(data), np.float32)
    _thinned_log(indptr, data, 1 / size.astype(float), logged)
    result = csr(indptr, indices, logged, block.shape[1])
    return result if sparse.issparse(block) else result.toarray()


def mean_thinned_log(rate: Array) -> Array:
    """For Poisson counts of mean size × rate. It is near the rate where that is low, and log(rate) + γ where high."""
    return exp1(rate) + np.log(rate) + np.euler_gamma


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _thinned_log(indptr: Array, data: Array, kept: Array, logged: Array) -> None:
    series = np.empty(_LONGEST_SERIES + 1)
    for cell in range(len(indptr) - 1):
        # The series Σ (1 − (1 − p)ʲ)/j stays unbiased past p = 1, and diverges past 2.
        chance = min(kept[cell], 1.9)
        series[0], filled, lost = np.log(kept[cell] / chance), 0, 1.0
        for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])):
            count = int(min(data[i], _LONGEST_SERIES))
            while filled < count:
                filled, lost = filled + 1, lost * (1 - chance) if abs(lost) > 1e-20 else 0.0
                series[filled] = series[filled - 1] + (1 - lost) / filled
            logged[i] = series[count]
            if data[i] > _LONGEST_SERIES:
                shift = 0.5 + max(lost, 0.0) / chance
                logged[i] += np.log((data[i] + shift) / (_LONGEST_SERIES + shift))
