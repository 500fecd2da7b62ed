"""What uneven depth does to the logs of counts: it shifts them, and leaves a shallow cell less to say of its time."""

from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.prepare.cells import Cells
from credtime.prepare.nuisance.depth import depth_columns, depth_effect
from credtime.prepare.standardised import Scaling, Standardised

_CELLS = 1000
_PROBES = 8
_FLATTER = 1.5  # besides being noisier, the logs of few counts move less with time
_POISSON = 0.5  # the power where all noise is that of counting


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


def depth_power(data: Standardised, size: Array, information: Array, rng: np.random.Generator) -> float:
    """The power of depth with which the error of a cell's time falls. ``information`` is what each gene tells of time.

    Genes added up with random signs lose their signal and keep their noise.
    """
    log_size = depth_columns(size)[:, 0]
    if not np.ptp(log_size):
        return 0.0
    probes = data.times(np.sqrt(information)[:, None] * rng.choice([-1.0, 1.0], (len(information), _PROBES)))
    log_sd, centred = np.log(np.mean(probes**2, axis=1) + 1e-30) / 2, log_size - log_size.mean()
    return float(np.clip(-_FLATTER * (centred @ log_sd) / (centred @ centred + 1), 0, _POISSON))


def by_depth(size: Array, power: float) -> Array:
    """The factor on each cell's error."""
    return np.exp(-power * depth_columns(size)[:, 0])
