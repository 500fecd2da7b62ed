"""The error in switch times and strengths that comes from the model, and so does not shrink with more cells.

It has two parts. Time is fixed both by the prior, which spreads the cells evenly, and by the shape of the curves. Where
the fitted cells are not even, the two disagree, and either may be right. And what `Calibration` finds in the cells'
times beyond their posterior may be shared by all the cells about a switch, and then it moves the switch as far.
"""

from typing import NamedTuple, Self

import numpy as np

from credtime.arrays import Array
from credtime.engine.sampling.orders import moments

_DURATION = 4.0  # of a switch, times |k|: that of the straight ramp with its slope at the middle


class Discrepancy(NamedTuple):
    occupancy: Array  # the share of the cells at each step of time
    cell_sd: float  # of the typical cell's time

    @classmethod
    def of(cls, weights: Array) -> Self:
        """From p(state | cell), cells × states."""
        return cls(weights.mean(axis=0), float(np.median(moments(weights)[1])))

    def reversed(self) -> Self:
        return self._replace(occupancy=self.occupancy[::-1])

    def added(self, t0: Array, k: Array, widening: float) -> tuple[Array, Array]:
        """Draws × genes of ``t0`` and ``k`` with this error. ``k`` is NaN for a peak."""
        random = np.random.default_rng(0)
        stretch = random.standard_normal((len(t0), 1))  # one for all genes, so it leaves their order
        error = self.cell_sd * np.sqrt(widening**2 - 1)
        duration = np.fmin(_DURATION / (np.abs(k) + 1e-9), 1)
        uneven = self._to_even(t0 + duration / 2) - self._to_even(t0 - duration / 2)
        # Each end of a switch has the error, and a log-normal factor with that spread keeps the sign of k.
        log_sd = np.sqrt(np.log1p((2 * error**2 + uneven**2) / duration**2))
        moved = t0 + stretch * self._to_even(t0) + error * random.standard_normal(t0.shape)
        return 1 - np.abs(moved % 2 - 1), k * np.exp(log_sd * random.standard_normal(k.shape))

    def _to_even(self, time: Array) -> Array:
        """How far these times would move if the cells were spread evenly."""
        edges = np.linspace(0, 1, len(self.occupancy) + 1)
        return np.interp(time, edges, np.r_[0, np.cumsum(self.occupancy)] - edges)
