"""The shapes along time that a test looks for."""

from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit

from credtime.arrays import Array
from credtime.genes.core.bins import Bins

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


def few_shapes(bins: Bins, periodic: bool) -> tuple[Array, Array]:
    """Bins × shapes of variance 1 to test one by one, the likeliest first, and each one's share of the level."""
    share, rank = bins.n_cells / bins.n_cells.sum(), bins.ranks()
    if periodic:
        shapes = np.array([wave(2 * np.pi * turns * rank) for turns in (1, 2) for wave in (np.cos, np.sin)]).T
        weights = np.array([0.4, 0.4, 0.1, 0.1])
    else:
        steps = [expit(20 * (rank - at)) for at in (0.5, 0.75, 0.25)]
        shapes = np.column_stack([steps[0], np.cos(2 * np.pi * rank), *steps[1:], np.cos(3 * np.pi * rank)])
        weights = np.array([0.55, 0.15, 0.15, 0.1, 0.05])
    shapes = shapes - share @ shapes
    shapes /= np.sqrt(share @ shapes**2 + 1e-12)
    # With few distinct times, several shapes are the same or nothing.
    likeness = np.abs(shapes.T @ (share[:, None] * shapes))
    kept = (np.diag(likeness) > 0.5) & (np.triu(likeness, 1).max(axis=0) < 0.99)
    return shapes[:, kept], weights[kept]
