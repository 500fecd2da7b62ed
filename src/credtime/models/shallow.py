"""What uneven depth does to the logs of counts: it shifts them, and leaves a shallow cell less to say of its time."""

from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.prepare.cells import Cells
from credtime.prepare.nuisance.depth import depth_columns, depth_effect
from credtime.prepare.standardised import Scaling

_CELLS = 1000


class DepthShift(NamedTuple):
    """How sequencing alone moves the standardised logs of counts. It holds no biology, even where cells grow."""

    columns: Array  # cells × 2, centred
    effect: Array  # 2 × genes

    @classmethod
    def of(cls, cells: Cells, rows: Array | slice, scaling: Scaling) -> "DepthShift | None":
        """For these ``rows`` of the cells. None where the cells have no depth."""
        if not np.ptp(cells.size):
            return None
        some, columns = cells.take(cells.some(_CELLS)), depth_columns(cells.size[rows])
        return cls(columns - columns.mean(axis=0), depth_effect(some.matrix, some.size) * scaling.inverse_sd)

    def taken_from(self, points: Array, axes: Array) -> Array:
        """The cells' scores on ``axes``, genes × directions, without it."""
        return points - self.columns @ (self.effect @ axes)
