"""Tell a process from modules of genes that come and go by themselves, before any curve is fitted."""

import numpy as np

from credtime.arrays import Array
from credtime.data.neighbours import nearest

RICH = 0.5  # the `bend` of a structure that no set of modules would give
_CELLS = 1500
_NEIGHBOURS = 15
_LEADING, _PREDICTORS = 4, 8
_BENDS = 0.35  # independent modules reach 0.2
_FLAT_TOPPED = 2.3  # kurtosis: a Gaussian has 3, and cells spread evenly along a line 1.8


def bend(points: Array) -> float:
    """How well one of the leading components is told by the others, as a share of its typical squared deviation.

    Components are uncorrelated, so only a curve or a tree ties them together. Medians make a few odd cells count for
    nothing.
    """
    points = points[:_CELLS, :_PREDICTORS].astype(np.float32)
    if points.shape[1] < 2 or len(points) < 3 * _NEIGHBOURS:
        return 0.0
    told = []
    for axis, values in enumerate(points.T[:_LEADING]):
        others = np.delete(points, axis, axis=1)
        guess = values[nearest(others, others, _NEIGHBOURS + 1)[0][:, 1:]].mean(axis=1)
        spread = np.median(np.abs(values - np.median(values))) + 1e-30
        told.append(1 - (np.median(np.abs(values - guess)) / spread) ** 2)
    return float(max(told))


def has_path(points: Array) -> bool:
    """Whether the cells spread evenly along a leading component, or lie on something that bends."""
    leading = points[:, :_LEADING] - points[:, :_LEADING].mean(axis=0)
    kurtosis = np.mean(leading**4, axis=0) / (np.mean(leading**2, axis=0) ** 2 + 1e-30)
    return bool((kurtosis < _FLAT_TOPPED).any()) or bend(points) > _BENDS
