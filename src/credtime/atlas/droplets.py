"""Empty droplets: shallow cells that hold a little of everything."""

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.numerics.groups import group_sums
from credtime.prepare.cells import Cells
from credtime.runtime.blocks import dense

SHALLOW = 0.5  # of the typical cell's depth
_LIKE_ALL = 0.5  # of the squared distance from the pooled counts that the nearest group of deep cells has


def empty_groups(sample: Cells, group: Array) -> Array:
    """A mask of the groups whose shallow cells are far more like all the counts together than any deep cells are.

    The sample's values must be logs of normalised counts.
    """
    n_groups, is_shallow = group.max() + 1, sample.size < SHALLOW
    is_mostly_shallow = np.bincount(group, is_shallow) > np.bincount(group) / 2
    if not is_mostly_shallow.any() or is_mostly_shallow.all():
        return np.zeros(n_groups, bool)
    weight = sample.size * (is_shallow == is_mostly_shallow[group])
    counts = sparse.csr_array(sample.matrix, copy=True).expm1() * weight[:, None]
    sums = dense(group_sums(counts.tocsr(), 2 * group + np.arange(len(group)) % 2))
    sums = np.pad(sums, [(0, 2 * n_groups - len(sums)), (0, 0)])
    pooled = sums.sum(axis=0) / sums.sum()
    offsets = (sums / (sums.sum(axis=1, keepdims=True) + 1e-9) - pooled) / np.sqrt(pooled + pooled.mean())
    distance = np.einsum("ij,ij->i", offsets[::2], offsets[1::2])  # the two halves' noise cancels
    return np.asarray(is_mostly_shallow & (np.abs(distance) < _LIKE_ALL * distance[~is_mostly_shallow].min()))
