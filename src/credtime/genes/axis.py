"""Time cut into linear pieces, and the shapes along it that a test looks for."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit

from credtime.arrays import Array
from credtime.data.ranks import ranks
from credtime.engine.curve import spline_basis

Shape: TypeAlias = Literal["switch", "smooth", "periodic"]

_CELLS_FOR_KNOTS = 20_000


@dataclass(frozen=True)
class Axis:
    """Each cell as a mix of two neighbouring knots. A curve is then its values at the knots."""

    knots: Array
    left: Array  # cells: the knot at or before the cell, or −1 for a cell that is left out
    fraction: Array  # cells: the weight on the next knot

    @classmethod
    def of(cls, time: Array, n_knots: int, exact_up_to: int = 0) -> "Axis":
        """Where there are few distinct times, they are the knots, and nothing is approximated."""
        inside = np.isfinite(time)
        known = time[inside]
        if not len(known):
            return cls(np.array([0.0, 1.0]), np.full(len(time), -1, np.int32), np.zeros(len(time), np.float32))
        ordered = np.sort(np.r_[known[:: len(known) // _CELLS_FOR_KNOTS + 1], known.min(), known.max()])
        knots = np.unique(ordered)
        if len(knots) == 1:
            knots = np.r_[knots, knots + 1]
        elif len(knots) > max(n_knots, exact_up_to):
            # Half by rank and half by distance, so that both clumps and thin stretches are resolved.
            place = np.linspace(0, 1, len(ordered)) + (ordered - ordered[0]) / np.ptp(ordered)
            at = np.minimum(np.searchsorted(place, np.linspace(0, 2, n_knots)), len(ordered) - 1)
            knots = np.unique(ordered[at])
        position = np.interp(np.where(inside, time, knots[0]), knots, np.arange(len(knots)))
        left = np.minimum(position.astype(np.int32), len(knots) - 2)
        return cls(knots, np.where(inside, left, -1).astype(np.int32), (position - left).astype(np.float32))

    @property
    def inside(self) -> Array:
        return self.left >= 0

    def hats(self) -> sparse.csr_array:
        """Cells × knots: each cell's two weights."""
        inside = self.inside
        left, fraction = self.left[inside], self.fraction[inside].astype(float)
        indptr = np.r_[0, 2 * np.cumsum(inside)]
        entries = np.column_stack([1 - fraction, fraction]).ravel(), np.column_stack([left, left + 1]).ravel()
        return sparse.csr_array((*entries, indptr), shape=(len(inside), len(self.knots)))


def contrasts(occupancy: Array, shape: Shape, most: int = 8) -> Array:
    """Knots × contrasts: uncorrelated functions of rank time, each scaled by how much of the shape it carries.

    Ranks make a test blind to any monotone warp of time, and keep a few far cells from having much leverage.
    """
    share = occupancy / max(occupancy.sum(), 1)
    rank = (np.cumsum(share) - share / 2)[:, None]
    if shape == "switch":
        family = expit(40 * (rank - np.linspace(0.03, 0.97, 24)))
        scale = np.ones(24)
    elif shape == "smooth":
        family, scale = np.cos(np.pi * rank * np.arange(1, 7)), np.array([1, 0.9, 0.75, 0.6, 0.5, 0.4])
    else:
        angle = 2 * np.pi * rank * np.arange(1, 4)
        family, scale = np.hstack([np.cos(angle), np.sin(angle)]), np.tile([1, 0.6, 0.4], 2)
    family = family - share @ family
    family *= scale / np.sqrt(share @ family**2 + 1e-4)
    variance, directions = np.linalg.eigh(family.T @ (share[:, None] * family))
    kept = np.flatnonzero(variance >= 1e-6 * variance[-1])[::-1][:most]
    result = family @ directions[:, kept] / np.sqrt(max(variance[-1], 1e-12))
    return result * np.where(result[-1] < 0, -1, 1)


def cell_contrasts(time: Array, shape: Shape, most: int = 8) -> Array:
    """Cells × contrasts."""
    hats = Axis.of(time, 128).hats()
    return hats @ contrasts(hats.sum(axis=0), shape, most)


def shared_curve(time: Array, periodic: bool) -> Array:
    """Cells × columns: a spline rich enough that what it misses does not pass for a difference between groups."""
    return spline_basis(ranks(time), int(np.clip(len(time) ** (1 / 3), 5, 14)), periodic=periodic)
