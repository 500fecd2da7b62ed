"""The stages of each side of a comparison, and the cells of the other sides that stand beside them in time.

A stage is a column of weights over one fold's bins.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.bins import Bins
from credtime.genes.core.times import Times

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

    @property
    def marks(self) -> Array:
        """The places that cut it into short steps."""
        return np.linspace(0, self.n_cells, int(np.clip(self.n_cells // _STAGE_CELLS, 1, _MOST_STEPS)) + 1)

    def time_at(self, place: Array | float) -> Array:
        return np.asarray(np.interp(place, (self.edges[:-1] + self.edges[1:]) / 2, self.time))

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

    def end(self) -> Array:
        """Two stages: its last cells, and as many before them."""
        size = min(max(_LEAST_SHARE * self.n_cells, _STAGE_CELLS), self.n_cells)
        start = np.maximum(self.n_cells - size * np.array([1, 2]), 0)
        return self.between(start, start + size)


class Paths(NamedTuple):
    """The cells of the sides of one comparison."""

    bins: Bins
    on_side: Array  # bins × sides
    own: dict[int, Path]  # on no other side; for those sides that have enough

    @classmethod
    def of(cls, times: Times, bins: Bins, sides: Sides) -> "Paths":
        on_side = times.on_any(sides.parts)[bins.group]
        is_own = on_side & (on_side.sum(axis=1, keepdims=True) == 1)
        # A cell that may still take some third lineage has not come to the parting of these.
        is_open = np.delete(times.on_lineage, np.concatenate(sides.parts), axis=1)[bins.group].any(axis=1)
        sure_times = bins.time[is_own.any(axis=1) & ~is_open]
        is_early = is_own.any(axis=1) & (bins.time < (sure_times.min() if len(sure_times) else -np.inf))
        on_side[is_early] = is_own[is_early] = False
        usable = np.flatnonzero(bins.n_cells @ is_own >= FEWEST_OWN_CELLS).tolist()
        return cls(bins, on_side, {side: Path.of(bins, is_own[:, side]) for side in usable if len(usable) > 1})

    def apart(self, side: int, other: int) -> Path:
        """A side since it left the ``other``, with the cells that it still shares with its sisters."""
        is_apart = self.on_side[:, side] & ~self.on_side[:, other]
        return Path.of(self.bins, is_apart & (self.bins.time <= self.own[side].time[-1]))


class _Rival(NamedTuple):
    """Another side, on the clock of the one that is tested."""

    path: Path
    fork: float  # the time at which they part
    pace: float  # how much time passes on it for each unit on the tested side

    @classmethod
    def of(cls, paths: Paths, side: int, other: int, length: float) -> "_Rival":
        own, path = paths.apart(side, other), paths.apart(other, side)
        fork = min(own.time[0], path.time[0])
        if np.isnan(length):
            return cls(path, fork, 1.0)
        mine, theirs = (
            x.time_at(min(share, 1) * x.marks[-2:].mean()) for x, share in ((own, length), (path, 1 / length))
        )
        return cls(path, fork, float((theirs - fork + 1e-6) / (mine - fork + 1e-6)))

    @property
    def last_time(self) -> float:
        return self.fork + (self.path.last_time - self.fork) / self.pace

    def beside(self, time: Array, lag: float) -> Array:
        """Bins × (the same time, earlier, later) × times. Once it has ended, its end stands for it."""
        shifted = np.concatenate([time, time - lag, time + lag])
        near = self.path.around(self.fork + (shifted - self.fork) * self.pace).reshape(-1, 3, len(time))
        near[:, :, time > self.last_time + lag] = self.path.end()[:, :1, None]
        return near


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


def lay_out(paths: Paths, until: Array, lengths: Array) -> dict[int, Stages]:
    """The stages of each side that has cells of its own. ``lengths`` are as `clocks.lengths` gives them."""
    ends = {side: path.end() for side, path in paths.own.items()}
    found = {}
    for side, own in paths.own.items():
        others = [other for other in paths.own if other != side]
        rivals = [_Rival.of(paths, side, other, lengths[side, other]) for other in others]
        their_ends = np.mean([ends[other] for other in others], axis=0)
        found[side] = _stages(own, rivals, until[side], np.stack([ends[side], their_ends], axis=1))
    return found


def _stages(own: Path, rivals: list[_Rival], until: float, ends: Array) -> Stages:
    last_times = np.array([rival.last_time for rival in rivals])
    # What a gene does after all rivals have ended, it might have done on them too.
    reach = min(float(own.place_at(last_times.max())), max(float(own.place_at(until)), own.n_cells / 2))
    reach = min(max(reach, _LEAST_SHARE * own.n_cells, _STAGE_CELLS), own.n_cells)
    cuts = [np.linspace(0, reach, count + 1) for count in (1, 2, 4) if count == 1 or reach >= count * _STAGE_CELLS]
    start, stop = np.concatenate([x[:-1] for x in cuts]), np.concatenate([x[1:] for x in cuts])
    tested = own.between(start, stop)
    lag = _LAG * float(own.time_at(reach) - own.time[0])
    marks = own.marks
    steps = own.between(marks[:-1], marks[1:])

    matched = np.stack([rival.beside(own.time, lag) for rival in rivals], axis=2)
    running = last_times[:, None] >= np.minimum(own.time_at(stop) - lag, last_times.max())
    their_steps = matched[:, 0].mean(axis=1) @ steps[own.rows]
    both = np.stack([steps, their_steps], axis=1)
    return Stages(tested, matched @ tested[own.rows], running, ends, both, own.time_at(marks), own)
