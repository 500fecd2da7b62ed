"""The shapes along time that a test looks for."""

from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit

from credtime.arrays import Array
from credtime.genes.bins import Bins

Shape: TypeAlias = Literal["switch", "smooth", "periodic"]


def contrasts(bins: Bins, shape: Shape, most: int = 6) -> Array:
    """Bins × contrasts: uncorrelated functions of rank time, each scaled by how much of the shape it carries.

    Ranks make a test blind to any monotone warp of time, and keep a few far cells from having much leverage.
    """
    share, rank = bins.n_cells / bins.n_cells.sum(), bins.ranks()[:, None]
    if shape == "switch":
        family, scale = expit(40 * (rank - np.linspace(0.03, 0.97, 24))), np.ones(24)
    elif shape == "smooth":
        family, scale = np.cos(np.pi * rank * np.arange(1, 7)), np.array([1, 0.9, 0.75, 0.6, 0.5, 0.4])
    else:
        angle = 2 * np.pi * rank * np.arange(1, 4)
        family, scale = np.hstack([np.cos(angle), np.sin(angle)]), np.tile([1, 0.6, 0.4], 2)
    family = family - share @ family
    family *= scale / np.sqrt(share @ family**2 + 1e-4)
    variance, directions = np.linalg.eigh(family.T @ (share[:, None] * family))
    kept = np.flatnonzero(variance >= 1e-6 * variance[-1])[::-1][:most]
    return family @ directions[:, kept] / np.sqrt(max(variance[-1], 1e-12))
