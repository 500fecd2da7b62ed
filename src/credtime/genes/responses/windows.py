"""Bins, in which cells are alike; windows of bins, in which conditions are compared; and looks, which are tested."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.bins import MOST_BINS, cut
from credtime.genes.core.times import Times
from credtime.labels import ALL, UNDECIDED, segment_name
from credtime.numerics.groups import renumbered

_CELLS_IN_A_BIN = 25


@dataclass(frozen=True)
class Windows:
    """Those of one fold of genes. The first look is at all cells."""

    bin_of_cell: Array  # −1 for a cell that is left out
    of_bin: Array  # in rising order
    looks: Array  # looks × windows, of 0 and 1
    share: Array  # of the test's level that each look gets
    lineage: Array  # the name of each look's place
    span: Array  # looks × the first and last time, in the user's units

    def __len__(self) -> int:
        return int(self.looks.shape[1])

    @property
    def of_cell(self) -> Array:
        return np.append(self.of_bin, -1)[self.bin_of_cell]


def lay_out(times: Times, fold: int) -> Windows:
    """The looks are all cells, each lineage from where it leaves the trunk, and each segment, whole and in parts."""
    n_cells = np.count_nonzero(times.group[:, fold] >= 0)
    fewest = int(np.clip(np.sqrt(n_cells), 1, _CELLS_IN_A_BIN))
    bin_of_cell, bins = cut(times, fold, MOST_BINS, fewest)
    quarter = np.zeros(len(bins), np.intp)
    for group in np.unique(bins.group):
        own = bins.group == group
        total = bins.n_cells[own].sum()
        n_parts = 2 ** int(np.log2(np.clip(total / (4 * fewest), 1, 4)))
        quarter[own] = bins[own].ranks() * n_parts // 1 * 4 / n_parts
    of_bin = renumbered(4 * bins.group + quarter)
    first_bin = np.flatnonzero(np.diff(of_bin, prepend=-1))
    size = np.bincount(of_bin, bins.n_cells)
    found = _looks(times, bins.group[first_bin], quarter[first_bin], size, fewest)
    looks = np.array(list(found), np.float32)
    share = np.sqrt(looks @ size) * [weight for _, weight in found.values()]
    names = np.array([name for name, _ in found.values()], object)
    window, time = np.append(of_bin, -1)[bin_of_cell], times.time[:, fold]
    ends = np.array([[(own := time[window == at]).min(), own.max()] for at in range(len(size))])
    span = np.array([[ends[look > 0].min(), ends[look > 0].max()] for look in looks])
    return Windows(bin_of_cell, of_bin, looks, share / share.sum(), names, times.in_units(span))


def _looks(times: Times, group: Array, quarter: Array, size: Array, fewest: int) -> dict[tuple, tuple[str, float]]:
    """For each mask of windows, its name, and how likely a difference is to lie just there."""
    is_tree = len(times.lineages) > 1
    found = {(True,) * len(group): (ALL if is_tree else times.lineages[0], 1.0)}

    def add(windows: Array, name: str, weight: float) -> None:
        if size[windows].sum() >= fewest:
            found.setdefault(tuple(windows), (name, weight))

    for number in np.unique(group):
        on, own = times.on_lineage[number], group == number
        name = UNDECIDED if is_tree and on.all() else segment_name(list(compress(times.lineages, on)), ())
        add(own, name, 2 if on.sum() == 1 else 1 / 2)
        for half in (0, 1):
            add(own & (quarter // 2 == half), name, 1 / 2)
        for part in range(4):
            add(own & (quarter == part), name, 1 / 4)
    for name, on in zip(times.lineages, times.on_lineage.T, strict=True):
        add((on & ~times.on_lineage.all(axis=1))[group], name, 1 / 2)
    return found
