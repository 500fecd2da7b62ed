"""The bins of a trajectory, and the shares and mean times that follow from how many cells are in each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.labels import ALL, UNDECIDED

_N_STRETCHES = 5
_FEWEST_IN_A_STRETCH = 40
_HARDLY_ANY = 0.1  # of the usual share of decided cells


class Places(NamedTuple):
    """Where each cell is."""

    time: Array  # not finite for a cell that has none
    lineage: Array  # that it has decided on, or −1
    arm: Array  # on which it is on its way to a merge, or −1


class Arm(NamedTuple):
    name: str
    start: float
    end: float
    merge: int


class Outcome(NamedTuple):
    """The mean time of the cells ``among`` some bins, or the share of them that is in the ``counted`` ones."""

    measure: str
    lineage: str
    start: float
    end: float
    among: Array
    counted: Array | None = None


class Sums(NamedTuple):
    """Groups of cells × outcomes."""

    n_cells: Array
    total: Array
    squares: Array


@dataclass(frozen=True)
class Bins:
    """A bin is half a stretch of time, of the undecided cells or of one lineage, on one arm or on none."""

    lineages: tuple[str, ...]  # none where the cells have no choice
    arms: tuple[Arm, ...]
    starts: tuple[Array, ...]  # of the half stretches: for the undecided cells, and then for each lineage
    outcomes: tuple[Outcome, ...]

    @classmethod
    def cut(cls, places: Places, lineages: Sequence[str], arms: Sequence[Arm], *, has_fates: bool) -> "Bins":
        """Stretches hold equally many cells, whatever their conditions."""
        known = np.isfinite(places.time)
        times = [np.sort(places.time[known & (places.lineage == part)]) for part in range(-1, len(lineages))]
        starts = tuple(_quantiles(time, 2 * _n_stretches(time)) for time in times)
        layout = _Layout(lineages, arms, starts, times)
        return cls(tuple(lineages), tuple(arms), starts, tuple(layout.outcomes(has_fates)))

    def __len__(self) -> int:
        return len(self.outcomes[0].among)

    def of(self, places: Places) -> Array:
        """Each cell's bin, or −1."""
        step, first = np.full(len(places.time), -1), 0
        for part, starts in enumerate(self.starts, -1):
            cells = (places.lineage == part) & np.isfinite(places.time)
            step[cells] = first + np.searchsorted(starts[1:], places.time[cells], "right")
            first += len(starts)
        return np.where(step >= 0, step * (len(self.arms) + 1) + places.arm + 1, -1)

    def moments(self, places: Places, group: Array, n_groups: int) -> Array:
        """3 × groups × bins: the cells, the sum of their times, and of the squares. Group −1 is left out."""
        bin_ = self.of(places)
        cells = (bin_ >= 0) & (group >= 0)
        slot, time = group[cells] * len(self) + bin_[cells], places.time[cells]
        sums = [np.bincount(slot, time**power, n_groups * len(self)) for power in range(3)]
        return np.reshape(sums, (3, n_groups, len(self)))

    def sums(self, moments: Array) -> Sums:
        among = np.array([each.among for each in self.outcomes], float).T
        counted = np.array([each.among & (each.counted is not None and each.counted) for each in self.outcomes]).T
        timed = among * [each.counted is None for each in self.outcomes]
        shares = moments[0] @ counted
        return Sums(moments[0] @ among, shares + moments[1] @ timed, shares + moments[2] @ timed)

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame([each[:4] for each in self.outcomes], columns=Outcome._fields[:4])

    @property
    def is_share(self) -> Array:
        return np.array([each.counted is not None for each in self.outcomes])


def takes_no_fate(n_decided: Array, n_cells: Array, usual_share: float) -> Array:
    """Which conditions have hardly any decided cells. Their share of every fate is then none, and not unknown."""
    return n_decided < _HARDLY_ANY * usual_share * n_cells


class _Layout:
    """Each bin's part, arm and first time. ``times`` has the sorted times of each part's cells."""

    def __init__(
        self, lineages: Sequence[str], arms: Sequence[Arm], starts: Sequence[Array], times: Sequence[Array]
    ) -> None:
        self.lineages, self.arms, self.starts, self.times = lineages, arms, starts, times
        self.part = np.repeat(np.arange(-1, len(lineages)), [len(each) * (len(arms) + 1) for each in starts])
        self.arm = np.resize(np.arange(-1, len(arms)), len(self.part))
        self.start = np.repeat(np.concatenate(starts), len(arms) + 1)

    def outcomes(self, has_fates: bool) -> Iterator[Outcome]:
        every = np.ones(len(self.part), bool)
        ends = [time[[0, -1]] for time in self.times if len(time)]
        whole = float(np.min(ends)), float(np.max(ends))
        own = {name: self.part == number for number, name in enumerate(self.lineages)}
        yield Outcome("time", ALL, *whole, every)
        yield from (Outcome("time", name, *whole, bins) for name, bins in own.items())
        if has_fates:
            yield from (Outcome("fate", name, *whole, self.part >= 0, bins) for name, bins in own.items())
            yield from (Outcome("reached", name, *whole, every, bins) for name, bins in own.items())
        for part, name in enumerate([UNDECIDED if own else ALL, *own], -1):
            if len(self.times[part + 1]):
                yield from self._along(part, name)
        for number, arm in enumerate(self.arms):
            rivals = np.isin(self.arm, [i for i, other in enumerate(self.arms) if other.merge == arm.merge])
            yield Outcome("route", arm.name, arm.start, arm.end, rivals, self.arm == number)

    def _along(self, part: int, name: str) -> Iterator[Outcome]:
        """The share of all cells in each stretch, and the share of the part's own that get no further than each bin."""
        time, own, every = self.times[part + 1], self.part == part, np.ones(len(self.part), bool)

        def last_before(limit: float) -> float:
            return float(time[np.searchsorted(time, limit) - 1])

        for start, end in pairwise([*_quantiles(time, _n_stretches(time)), np.inf]):
            inside = own & (start <= self.start) & (self.start < end)
            yield Outcome("density", name, start, last_before(end), every, inside)
        on_the_way = own if part >= 0 else every  # decided cells have passed all the undecided ones
        for start, end in pairwise([*self.starts[part + 1], np.inf]):
            held = own & (self.start < end)
            if (on_the_way & ~held).any():
                yield Outcome("stall", name, start, last_before(end), on_the_way, held)


def _n_stretches(time: Array) -> int:
    return int(np.clip(len(time) // _FEWEST_IN_A_STRETCH, 1, _N_STRETCHES))


def _quantiles(ordered: Array, count: int) -> Array:
    """The first times of ``count`` equal runs. Tied times give fewer, and no time gives one."""
    return np.unique(ordered[np.arange(count) * (len(ordered) - 1) // count]) if len(ordered) else np.zeros(1)
