"""Time cut into linear pieces."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from credtime.arrays import Array

_CELLS_FOR_KNOTS = 20_000


@dataclass(frozen=True)
class Axis:
    """Each cell is a mix of two neighbouring knots. A curve is then its values at the knots."""

    knots: Array

    @classmethod
    def of(cls, time: Array, n_knots: int, exact_up_to: int = 0) -> "Axis":
        """Where there are few distinct times, they are the knots, and nothing is approximated."""
        if not len(time):
            return cls(np.array([0.0, 1.0]))
        ordered = np.sort(np.r_[time[:: len(time) // _CELLS_FOR_KNOTS + 1], time.min(), time.max()])
        knots = np.unique(ordered)
        if len(knots) == 1:
            knots = np.r_[knots, knots + 1]
        elif len(knots) > max(n_knots, exact_up_to):
            # Half by rank and half by distance, so that both clumps and thin stretches are resolved.
            place = np.linspace(0, 1, len(ordered)) + (ordered - ordered[0]) / np.ptp(ordered)
            at = np.minimum(np.searchsorted(place, np.linspace(0, 2, n_knots)), len(ordered) - 1)
            knots = np.unique(ordered[at])
        return cls(knots)

    def locate(self, time: Array) -> tuple[Array, Array]:
        """The knot at or before each time, and the weight on the next. No time counts as the first."""
        position = np.interp(np.fmax(time, self.knots[0]), self.knots, np.arange(len(self.knots)))
        left = np.minimum(position.astype(np.int32), len(self.knots) - 2)
        return left, position - left

    def products(self, time: Array, columns: Array) -> tuple[Array, Array]:
        """With H these times' weights on the knots: the diagonal of HᵀH and the band beside it, and Hᵀ·columns."""
        (left, later), size = self.locate(time), len(self.knots)
        entries = np.column_stack([1 - later, later]).ravel(), np.column_stack([left, left + 1]).ravel()
        hats = sparse.csc_array((*entries, 2 * np.arange(len(left) + 1)), shape=(size, len(left)))
        beside = np.bincount(left, later * (1 - later), size)
        return np.array([np.bincount(entries[1], entries[0] ** 2, size), beside]), hats @ columns
