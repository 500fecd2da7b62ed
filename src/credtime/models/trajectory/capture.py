"""The time of collection as further coordinates. Its likelihood given a state acts as each cell's prior."""

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.states import Cloud
from credtime.prepare.cells import Cells

CAPTURE = "capture_rank"  # its name in `Cells.known`
_CAPTURE_SD = 0.12  # of a capture time's rank about the cell's own, at the least


def capture_ranks(capture: Array, among: Array) -> Array:
    """The share of the known times ``among`` that come before each, with ties at their middle. NaN stays NaN."""
    known = np.sort(among[np.isfinite(among)])
    before = np.searchsorted(known, capture, "left") + np.searchsorted(known, capture, "right")
    return np.where(np.isnan(capture), np.nan, before / (2 * len(known)))


def cloud_of(cells: Cells, size: int, closed: bool = False) -> Cloud:
    """The first ``size`` coordinates, and then the capture time's if it is known."""
    points = cells.points[:, :size]
    if CAPTURE not in cells.known:
        return Cloud.of(points)
    rank = cells.known[CAPTURE][:, None]
    columns = np.hstack([np.cos(2 * np.pi * rank), np.sin(2 * np.pi * rank)]) / (2 * np.pi) if closed else rank - 0.5
    floor = np.r_[np.zeros(points.shape[1]), np.full(columns.shape[1], _CAPTURE_SD**2)]
    return Cloud(np.hstack([points, columns], dtype=np.float32), floor)
