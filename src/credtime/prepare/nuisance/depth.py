"""What sequencing depth does to logged values, told apart from a process in which cells grow.

For counts, it follows from binomial thinning. TPM, its logs and scaled values still show how many genes each cell
detected, and sequencing acts alike on all genes that are seen equally often.
"""

import numpy as np
from scipy import ndimage, sparse
from scipy.special import exp1

from credtime.arrays import Array
from credtime.numerics.limits import tiles
from credtime.prepare.values.expression import Expression
from credtime.runtime.blocks import Block, csr, dense, nonzeros, take_rows
from credtime.runtime.kernel import kernel
from credtime.runtime.machine import in_parallel

_LONGEST_SERIES = 128


def depth_columns(size: Array) -> Array:
    log_size = np.clip(np.log(size), -2, 2)
    return np.column_stack([log_size, log_size**2 / 2])


def learn_depth(expression: Expression, logged: Block, size: Array) -> Array:
    """The `depth_columns`' effects on these genes, from some cells, as far as this kind of values shows them."""
    if expression.scale == "counts" and expression.depth:
        return depth_effect(logged, size)
    return detection_effect(logged, size) if expression.detection else np.zeros((2, logged.shape[1]))


def depth_effect(logged: Block, size: Array) -> Array:
    """How each gene's log(1 + count / size) moves with `depth_columns` when only the sequencing changes.

    Regressing on depth would also remove biology, since depth often follows the process. Under binomial thinning,
    d E[f(x)] / d log(depth) = x·(f(x) − f(x − 1)) − x / (x + size), which holds no biology.
    """
    line = np.column_stack([np.ones(len(size)), depth_columns(size)[:, 0]])

    def slopes_times_line(rows: slice) -> Array:
        indptr, indices, data = nonzeros(take_rows(logged, rows))
        cell_size = np.repeat(size[rows].astype(np.float32), np.diff(indptr))
        count = np.maximum(np.expm1(data) * cell_size, 1)
        slope = count * (np.log1p(1 / (cell_size + count - 1)) - 1 / (cell_size + count))
        return line[rows].T.astype(np.float32) @ csr(indptr, indices, slope, logged.shape[1])

    parts = tiles(len(size), logged.size // len(size))
    return np.linalg.solve(line.T @ line + np.diag([0, 1.0]), sum(in_parallel(slopes_times_line, parts)))


def detection_effect(logged: Block, size: Array) -> Array:
    """How each gene moves with the `depth_columns` of the number of genes detected.

    A gene's own slope holds biology wherever detection follows the process. Sequencing acts alike on all genes that
    are seen equally often, so each gets the median slope of those, in units of its own step from unseen to seen.
    """
    values = dense(logged)
    seen = values > 0
    columns = depth_columns(size)
    n_seen = seen.sum(axis=0)
    above = np.einsum("ij,ij->j", values, seen)
    below = values.sum(axis=0) - above
    step = above / np.maximum(n_seen, 1) - below / np.maximum(len(values) - n_seen, 1)
    slopes = np.linalg.pinv(columns - columns.mean(axis=0)).astype(np.float32) @ values / (step + 1e-12)
    order = np.argsort(n_seen, kind="stable")
    window = max(len(step) // 10, 25)
    slopes[:, order] = ndimage.median_filter(slopes[:, order], (1, window), mode="reflect")
    return slopes * step


def presence(block: Block) -> Block:
    """1 where a gene is detected."""
    marks = (block > 0).astype(np.float32)
    return sparse.csr_array(marks) if sparse.issparse(marks) else marks


def thinned_log(block: Block, size: Array) -> Block:
    """The expected value of 1 + 1/2 + … + 1/y, where y keeps each of a cell's counts with probability 1/size.

    The mean of log(1 + count/size) rises with depth, so a flat gene seems to change wherever depth does. The mean of
    this one is `mean_thinned_log` of the gene's rate, whatever the size.
    """
    indptr, indices, data = nonzeros(block)
    logged = np.empty(len(data), np.float32)
    _thinned_log(indptr, data, 1 / size.astype(float), np.empty(_LONGEST_SERIES + 1), logged)
    result = csr(indptr, indices, logged, block.shape[1])
    return result if sparse.issparse(block) else result.toarray()


def mean_thinned_log(rate: Array) -> Array:
    """For Poisson counts of mean size × rate. It is near the rate where that is low, and log(rate) + γ where high."""
    return exp1(rate) + np.log(rate) + np.euler_gamma


@kernel(fastmath=True)
def _thinned_log(indptr: Array, data: Array, kept: Array, series: Array, logged: Array) -> None:
    for cell in range(len(indptr) - 1):
        # The series Σ (1 − (1 − p)ʲ)/j stays unbiased past p = 1, and diverges past 2.
        chance = kept[cell] if kept[cell] < 1.9 else 1.9
        series[0], filled, lost = np.log(kept[cell] / chance), 0, 1.0
        for i in range(np.uint32(indptr[cell]), np.uint32(indptr[cell + 1])):
            count = np.int64(data[i]) if data[i] < _LONGEST_SERIES else _LONGEST_SERIES
            while filled < count:
                filled, lost = filled + 1, lost * (1 - chance) if lost * lost > 1e-40 else 0.0
                series[filled] = series[filled - 1] + (1 - lost) / filled
            logged[i] = series[count]
            if data[i] > _LONGEST_SERIES:
                shift = 0.5 + (lost > 0) * lost / chance
                logged[i] += np.log((data[i] + shift) / (_LONGEST_SERIES + shift))
