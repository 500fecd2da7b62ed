"""Depth where there are no counts: TPM, its logs and scaled values still show how many genes each cell detected."""

import numpy as np
from scipy import ndimage, sparse

from credtime.arrays import Array
from credtime.numerics.pca import orthonormal
from credtime.prepare.coordinates import depth_columns
from credtime.runtime.blocks import Block, dense

_ROUNDS = 15


def detection_effect(logged: Block, size: Array) -> Array:
    """How each gene moves with the `depth_columns` of the number of genes detected.

    A gene's own slope holds biology wherever detection follows the process. Sequencing acts alike on all genes that
    are seen equally often, so each gets the median slope of those, in units of its own step from unseen to seen.
    """
    values = dense(logged)
    seen, columns = values > 0, depth_columns(size)
    n_seen = seen.sum(axis=0)
    above = np.einsum("ij,ij->j", values, seen)
    below = values.sum(axis=0) - above
    step = above / np.maximum(n_seen, 1) - below / np.maximum(len(values) - n_seen, 1)
    slopes = np.linalg.pinv(columns - columns.mean(axis=0)).astype(np.float32) @ values / (step + 1e-12)
    order, window = np.argsort(n_seen, kind="stable"), max(len(step) // 10, 25)
    slopes[:, order] = ndimage.median_filter(slopes[:, order], (1, window), mode="reflect")
    return slopes * step


def steady_depth(values: Array, signal: Array, log_depth: Array) -> Array:
    """How far ``log_depth`` must move along each column of ``signal`` for most genes to follow it and nothing else.

    Detection is a noisy measure of depth, and it rises when many genes switch on. Either leaves a false effect of the
    signal on every flat gene, in proportion to the gene's slope on depth. That proportion is found by trimmed least
    squares over the genes.
    """
    centred = signal - signal.mean(axis=0)
    basis, depth = orthonormal(centred), log_depth - log_depth.mean()
    own = depth - basis @ (basis.T @ depth)
    values = values - values.mean(axis=0)
    products = (np.column_stack([own, basis]).astype(np.float32).T @ values).astype(float)
    slopes, totals = products[0] / (own @ own + 1e-12), products[1:]
    left = np.einsum("cg,cg->g", values, values) - np.square(totals).sum(axis=0) - slopes**2 * (own @ own)
    sd = np.sqrt(np.maximum(left, 1e-12) / len(values))
    effects, slopes = (totals - np.outer(basis.T @ depth, slopes)) / sd, slopes / sd
    squares, weights = np.square(effects).sum(axis=0), slopes
    for _ in range(_ROUNDS):
        shift = effects @ weights / (weights @ weights + 1e-12)
        misfit = squares + slopes * (slopes * (shift @ shift) - 2 * shift @ effects)
        weights = slopes * (misfit <= np.partition(misfit, len(misfit) // 2)[len(misfit) // 2])
    return np.linalg.lstsq(centred, basis @ shift, rcond=1e-6)[0]


def presence(block: Block) -> Block:
    """1 where a gene is detected."""
    marks = (block > 0).astype(np.float32)
    return sparse.csr_array(marks) if sparse.issparse(marks) else marks
