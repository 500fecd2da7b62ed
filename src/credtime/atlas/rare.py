"""Rare states: among the cells that a sample explains badly, groups that share markers of their own."""

import numpy as np

from credtime.arrays import Array
from credtime.atlas.belonging import N_MARKERS, Belonging, moderated_sd
from credtime.atlas.scan import Scan
from credtime.numerics.pca import leading_axes
from credtime.prepare.values.expression import FEWEST_GENES_FOR_DEPTH
from credtime.runtime.blocks import dense

ENOUGH_CELLS = 40  # of a state in the sample, for the search to judge it
MOST_GATHERED = 200  # cells of one state
_MOST_STATES = 8
_MARKED = 1.5  # sd by which a state's markers are higher than in any large group


def excess(belonging: Belonging, values: Array, groups: Array) -> Array:
    """Cells × genes: by how many sd each value is above the highest mean of these ``groups``, a mask."""
    halves = np.repeat(groups, 2)
    ceiling = belonging.means[halves].reshape(groups.sum(), 2, -1).mean(axis=1).max(axis=0)
    return (values - ceiling) / moderated_sd(belonging.variances[halves].mean(axis=0))


def rare_states(belonging: Belonging, scan: Scan, is_large: Array, is_eligible: Array) -> list[Array]:
    """The positions of each one's cells. ``is_large`` is a mask of the groups, and ``is_eligible`` of all cells."""
    rows = np.flatnonzero(is_eligible[scan.suspects])
    if len(rows) < ENOUGH_CELLS // 2 or scan.values.shape[1] < FEWEST_GENES_FOR_DEPTH or not is_large.any():
        return []
    above = excess(belonging, dense(scan.values[rows]), is_large)
    # A marker that some large group has begun to express is that of a common lineage's last cells.
    elsewhere = -excess(belonging, belonging.means.mean(axis=0), is_large) / 2
    high = np.maximum(above - _MARKED, 0)
    states, is_free = [], np.ones(len(rows), bool)
    for axis in leading_axes(high @ high.T, _MOST_STATES).T:
        members = np.argsort(-axis, kind="stable")[: ENOUGH_CELLS // 2]
        for _ in range(2):
            markers = np.argsort(-above[members].mean(axis=0), kind="stable")[: 2 * N_MARKERS]
            # By the median, since each suspect has a gene or two that is high by chance.
            members = np.flatnonzero(is_free & (np.median(above[:, markers], axis=1) > 1))
            if len(members) < ENOUGH_CELLS // 2:
                break
        else:
            is_free[members] = False
            if np.sort(above[members].mean(axis=0) - elsewhere)[-N_MARKERS] > _MARKED:
                states.append(scan.suspects[rows[members]])
    return states
