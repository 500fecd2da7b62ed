"""Depth where there are no counts: TPM, its logs and scaled values still show how many genes each cell detected."""

import numpy as np
from scipy import ndimage, sparse

from credtime.arrays import Array
from credtime.blocks import Block, dense
from credtime.data.coordinates import depth_columns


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


def presence(block: Block) -> Block:
    """1 where a gene is detected."""
    marks = (block > 0).astype(np.float32)
    return sparse.csr_array(marks) if sparse.issparse(marks) else marks
