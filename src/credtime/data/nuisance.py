"""Find directions that are nuisance by their shape, so that they can be projected out before a fit.

The mark of such a direction is that nothing else about a cell predicts it. Time is different: a curve bends, so a
cell's other coordinates tell where along the first it lies.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from credtime.arrays import Array
from credtime.data.breadth import Breadth
from credtime.data.coordinates import LinearMap, principal
from credtime.data.expression import FEWEST_GENES_FOR_DEPTH
from credtime.data.neighbours import nearest

_CELLS = 1000
_FEWEST_CELLS = 100
_MOST_MODULES = 3
_TRIALS = 8
_CLEAN_SPLIT = 4.0  # sd between the two groups; halving a Gaussian gives 2.7, and a uniform 3.5
_TRACKS_DETECTION = 0.85
# Correlations of a cell's value with its neighbours' mean. Depth gets more room, as it also scales the signal.
_INDEPENDENT_MODULE, _INDEPENDENT_DEPTH = 0.25, 0.45


class Settled(NamedTuple):
    mapping: LinearMap
    points: Array
    notes: list[str]  # what was left out


def without_nuisance(
    mapping: LinearMap, points: Array, detected: Array, genes: Callable[[], Array], closed: bool
) -> Settled:
    """A map onto its principal axes, less sequencing depth and on/off modules."""
    finders = {
        "One axis only follows the number of genes detected.": lambda x: _without_depth(x, detected, closed),
        "A module of genes is either on or off, whatever the time.": lambda x: _without_switches(x, genes),
    }
    (mapping, points), notes = principal(mapping, points), []
    for found, finder in finders.items():
        if (keep := finder(points)).shape[1] < len(keep):
            mapping, points = principal(mapping.times(keep), points @ keep)
            notes.append(f"{found} It is left out of the trajectory.")
    return Settled(mapping, points, notes)


def detected_genes(logged: Array) -> Array:
    """Genes seen in each of the first cells. A gene's lowest value stands for zero, as it still does after scaling."""
    few = logged[:_CELLS]
    return np.count_nonzero(few > few.min(axis=0), axis=1) * (few.shape[1] >= FEWEST_GENES_FOR_DEPTH)


def _without_depth(points: Array, detected: Array, closed: bool) -> Array:
    """A matrix that hides the axis of detected genes, where that is only sequencing depth.

    Logs of shallow counts follow depth however they were normalised. The axis stays if it is tied to the rest, since
    many processes change how much a cell transcribes. It never stays in a cycle.
    """
    few, keep = points[:_CELLS] - points[:_CELLS].mean(axis=0), np.eye(points.shape[1])
    if points.shape[1] < 4 or len(points) < _FEWEST_CELLS or np.ptp(detected) == 0:
        return keep
    rise = detected @ few
    fitted = few @ np.linalg.lstsq(few, detected - detected.mean())[0]
    rest = linalg.null_space(rise[None])
    if fitted.std() < _TRACKS_DETECTION * detected.std():
        return keep
    return rest if closed or _predictability(fitted, few @ rest) < _INDEPENDENT_DEPTH else keep


def _without_switches(points: Array, genes: Callable[[], Array]) -> Array:
    """A matrix that hides modules of genes that are on or off whatever the time.

    Such a module doubles the trajectory, which a graph takes for a detour and a tree for a fork. It splits the cells
    cleanly, and fewer genes follow it than follow what is left.
    """
    size = points.shape[1]
    keep, breadth = np.eye(size), None
    if size < 4 or len(points) < _FEWEST_CELLS:
        return keep
    few, spread = points[:_CELLS] - points[:_CELLS].mean(axis=0), points.std(axis=0)
    for axis, middle in _clean_splits(few / spread):
        jump = axis * spread  # from one group to the other
        if size - keep.shape[1] == _MOST_MODULES or np.linalg.norm(jump @ keep) < 0.3 * np.linalg.norm(jump):
            continue  # the same module, reached from another start
        rest = keep @ linalg.null_space((jump @ keep)[None])
        side = few @ (axis / spread) - middle
        # The two sides of a ring or a fork cannot be told from the rest either, but how far apart they are can.
        if max(_predictability(values, few @ rest) for values in (side, np.abs(side))) < _INDEPENDENT_MODULE:
            breadth = breadth or Breadth.of(points, genes())
            if breadth.apart_from(axis) > 1.1 * np.abs(breadth.correlation @ axis).mean():
                keep = rest
    return keep


def _predictability(values: Array, others: Array) -> float:
    others = others.astype(np.float32)
    return float(np.corrcoef(values, values[nearest(others, others, 11)[0][:, 1:]].mean(axis=1))[0, 1])


def _clean_splits(unit: Array) -> list[tuple[Array, float]]:
    """Axes along which two-means, started from each leading component, ends with a clear gap, and where it is."""
    labels = unit[:, :_TRIALS] > 0
    for _ in range(12):
        axes = unit.T @ labels
        axes /= np.linalg.norm(axes, axis=0) + 1e-30
        scores, share = unit @ axes, labels.mean(axis=0).clip(1e-3, 1 - 1e-3)
        high = (scores * labels).mean(axis=0) / share
        low = -high * share / (1 - share)
        labels = scores > (high + low) / 2
    gap = (high - low) / np.sqrt(np.maximum(scores.var(axis=0) + high * low, 1e-9))
    return [
        (axes[:, i], (high[i] + low[i]) / 2)
        for i in np.argsort(-gap)
        if gap[i] > _CLEAN_SPLIT and 0.08 < share[i] < 0.92
    ]
