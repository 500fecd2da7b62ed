"""Time cut into linear pieces."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from credtime.arrays import Array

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

    def products(self, cells: Array, columns: Array) -> tuple[Array, Array]:
        """With H these cells' weights on the knots: the diagonal of HᵀH and the band beside it, and Hᵀ·columns."""
        left, later, size = self.left[cells], self.fraction[cells].astype(float), len(self.knots)
        entries = np.column_stack([1 - later, later]).ravel(), np.column_stack([left, left + 1]).ravel()
        hats = sparse.csc_array((*entries, 2 * np.arange(len(left) + 1)), shape=(size, len(left)))
        beside = np.bincount(left, later * (1 - later), size)
        return np.array([np.bincount(entries[1], entries[0] ** 2, size), beside]), hats @ columns
