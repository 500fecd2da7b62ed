"""The stages of each side of a comparison, and the cells of the other sides that stand beside them in time.

A stage is a column of weights over one fold's bins.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.bins import Bins

FEWEST_OWN_CELLS = 8

_STAGE_CELLS = 30
_LEAST_SHARE = 0.25  # of a side's own cells are tested, however soon the others end. So many are also its end
_LAG = 0.15  # of the tested stretch: how far the sides' clocks may differ
_MOST_STEPS = 12
_PLACES = np.linspace(0.05, 0.95, 7)


class Sides(NamedTuple):
    """Sets of lineages that are compared with each other."""

    names: tuple[str, ...]
    parts: tuple[tuple[int, ...], ...]
    until: tuple[float, ...] | None = None  # at a fork: when each side forks again, in the user's units
    fork: str = ""  # the segment before that fork


@dataclass(frozen=True)
class Path:
    """Some bins in the order of time. A place on it is a number of cells."""

    rows: Array
    time: Array
    edges: Array  # the place at which each bin starts, and the last one ends
    n_bins: int  # of the fold

    @classmethod
    def of(cls, bins: Bins, chosen: Array) -> "Path":
        rows = np.flatnonzero(chosen)
        rows = rows[np.argsort(bins.time[rows], kind="stable")]
        return cls(rows, bins.time[rows], np.append(0, np.cumsum(bins.n_cells[rows])), len(bins))

    @property
    def n_cells(self) -> float:
        return float(self.edges[-1])

    @property
    def width(self) -> float:
        """How many of its cells stand beside a time."""
        return min(max(self.n_cells / 16, _STAGE_CELLS), self.n_cells)

    @property
    def last_time(self) -> float:
        return float(self.time_at(self.n_cells - self.width / 2))

    def time_at(self, place: Array | float) -> Array:
        return np.interp(place, (self.edges[:-1] + self.edges[1:]) / 2, self.time)

    def place_at(self, time: Array | float) -> Array:
        return np.interp(time, self.time, (self.edges[:-1] + self.edges[1:]) / 2)

    def between(self, start: Array, stop: Array) -> Array:
        """Bins × stages: the cells between these places."""
        shares = np.zeros((self.n_bins, len(start)))
        below = np.clip(self.edges[:, None], start, stop)
        shares[self.rows] = (below[1:] - below[:-1]) / (stop - start)
        return shares

    def around(self, time: Array) -> Array:
        """The cells nearest to these times."""
        start = np.clip(self.place_at(time) - self.width / 2, 0, self.n_cells - self.width)
        return self.between(start, start + self.width)

    def continued(self, time: Array, most: float) -> Array:
        """As `around`, but the course goes on straight past its last cells, for at ``most`` so long."""
        beyond = np.clip(time - self.last_time, 0, most)
        here = np.minimum(time, self.last_time)
        return 2 * self.around(here) - self.around(here - beyond)

    def end(self) -> Array:
        """Two stages: its last cells, and as many before them."""
        size = min(max(_LEAST_SHARE * self.n_cells, _STAGE_CELLS), self.n_cells)
        start = np.maximum(self.n_cells - size * np.array([1, 2]), 0)
        return self.between(start, start + size)


class Stages(NamedTuple):
    """Of one side."""

    tested: Array  # bins × stages: its stretch as a whole, then its halves and quarters if it has the cells
    beside: Array  # bins × (the same time, earlier, later) × rivals × stages
    running: Array  # rivals × stages: whether the rival has not ended by then
    ends: Array  # bins × (own, rivals' mean) × (the end, the stretch before it)
    steps: Array  # bins × (own, rivals' mean) × short steps along all of its own cells
    step_times: Array  # the times between which those lie
    own: Path

    @property
    def landmarks(self) -> Array:
        """Times at which the folds can be set beside each other."""
        return self.own.time_at(_PLACES * self.own.n_cells)


def lay_out(bins: Bins, on_side: Array, until: Array) -> dict[int, Stages]:
    """The stages of each side that has cells of its own. ``on_side`` is bins × sides."""
    is_own = on_side & (on_side.sum(axis=1, keepdims=True) == 1)
    usable = np.flatnonzero(bins.n_cells @ is_own >= FEWEST_OWN_CELLS).tolist()
    if len(usable) < 2:
        return {}
    paths = {side: Path.of(bins, is_own[:, side]) for side in usable}
    ends = {side: path.end() for side, path in paths.items()}
    found = {}
    for side, own in paths.items():
        others = [other for other in usable if other != side]
        # Cells that a rival shares with its sisters count for it, up to its own last cell.
        rivals = [
            Path.of(bins, on_side[:, other] & ~on_side[:, side] & (bins.time <= paths[other].time[-1]))
            for other in others
        ]
        their_ends = np.mean([ends[other] for other in others], axis=0)
        found[side] = _stages(own, rivals, until[side], np.stack([ends[side], their_ends], axis=1))
    return found


def _stages(own: Path, rivals: list[Path], until: float, ends: Array) -> Stages:
    last_times = np.array([rival.last_time for rival in rivals])
    # What a gene does after all rivals have ended, it might have done on them too.
    reach = own.place_at(min(last_times.max(), until))
    reach = min(max(reach, _LEAST_SHARE * own.n_cells, _STAGE_CELLS), own.n_cells)
    cuts = [np.linspace(0, reach, count + 1) for count in (1, 2, 4) if count == 1 or reach >= count * _STAGE_CELLS]
    start, stop = np.concatenate([x[:-1] for x in cuts]), np.concatenate([x[1:] for x in cuts])
    tested = own.between(start, stop)
    lag = _LAG * float(own.time_at(reach) - own.time[0])
    marks = np.linspace(0, own.n_cells, int(np.clip(own.n_cells // _STAGE_CELLS, 1, _MOST_STEPS)) + 1)
    steps = own.between(marks[:-1], marks[1:])

    # Bins × (the same time, earlier, later) × rivals × own bins.
    matched = np.stack(
        [[x.around(own.time), x.around(own.time - lag), x.continued(own.time + lag, lag)] for x in rivals], axis=1
    ).transpose(2, 0, 1, 3)
    running = last_times[:, None] >= np.minimum(own.time_at(stop) - lag, last_times.max())
    their_steps = matched[:, 0].mean(axis=1) @ steps[own.rows]
    both = np.stack([steps, their_steps], axis=1)
    return Stages(tested, matched @ tested[own.rows], running, ends, both, own.time_at(marks), own)
