"""Find directions that are nuisance by their shape, so that they can be projected out before a fit.

An on/off module doubles the trajectory into two parallel copies, which a graph takes for a detour and a tree for a
fork. It is known by three marks: it splits the cells cleanly, nothing else about a cell predicts it, and fewer genes
follow it than follow what is left.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from credtime.arrays import Array
from credtime.models.breadth import Breadth
from credtime.models.graph import nearest
from credtime.prepare.expression import FEWEST_GENES_FOR_DEPTH

_MOST = 3
_TRIALS = 8
_CELLS = 1000
_CLEAN_SPLIT = 4.0  # sd between the two groups; halving a Gaussian gives 2.7, and a uniform 3.5
_TRACKS_DETECTION = 0.85
_PREDICTABLE = 0.25  # correlation of a cell's state with its neighbours' mean


def without_switches(points: Array, genes: Callable[[], Array]) -> Array:
    """A matrix that takes principal coordinates to ones in which such modules do not show."""
    size = points.shape[1]
    keep = np.eye(size)
    if size < 4 or len(points) < 100:
        return keep
    unit, spread = points[:_CELLS] / points.std(axis=0), points.std(axis=0)
    unit, breadth = unit - unit.mean(axis=0), None
    for axis in _clean_splits(unit):
        jump = axis * spread  # from one group to the other
        if size - keep.shape[1] == _MOST or np.linalg.norm(jump @ keep) < 0.3 * np.linalg.norm(jump):
            continue  # the same module, reached from another start
        rest = keep @ linalg.null_space((jump @ keep)[None])
        others = (unit * spread @ rest).astype(np.float32)
        state = unit @ axis
        around = state[nearest(others, others, 11)[0][:, 1:]].mean(axis=1)
        if np.corrcoef(state, around)[0, 1] < _PREDICTABLE:
            breadth = breadth or Breadth.of(points, genes())
            if breadth.apart_from(axis) > np.abs(breadth.correlation @ axis).mean():
                keep = rest
    return keep


def without_detection(points: Array, genes: Array, keep: Array) -> Array:
    """Narrow ``keep`` by an axis that only tracks how many genes were detected. That rises, but does not cycle."""
    detected = np.count_nonzero(genes, axis=1)
    if genes.shape[1] < FEWEST_GENES_FOR_DEPTH or keep.shape[1] < 4 or np.ptp(detected) == 0:
        return keep
    covariance = (detected - detected.mean()) @ points / (len(points) * detected.std())
    if np.max(np.abs(covariance) / points.std(axis=0)) < _TRACKS_DETECTION:
        return keep
    return keep @ linalg.null_space((covariance @ keep)[None])


def _clean_splits(unit: Array) -> list[Array]:
    """Axes along which two-means, started from each leading component, ends with a clear gap."""
    labels = unit[:, :_TRIALS] > 0
    for _ in range(12):
        axes = unit.T @ labels
        axes /= np.linalg.norm(axes, axis=0) + 1e-30
        scores, share = unit @ axes, labels.mean(axis=0).clip(1e-3, 1 - 1e-3)
        high = (scores * labels).mean(axis=0) / share
        low = -high * share / (1 - share)
        labels = scores > (high + low) / 2
    gap = (high - low) / np.sqrt(np.maximum(scores.var(axis=0) + high * low, 1e-9))
    return [axes[:, i] for i in np.argsort(-gap) if gap[i] > _CLEAN_SPLIT and 0.08 < share[i] < 0.92]
