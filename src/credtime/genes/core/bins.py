"""Cells pooled by time, by the lineages that they are on and, for a comparison, by sample."""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.times import Times
from credtime.numerics.groups import members
from credtime.numerics.ranks import ranks

MOST_BINS = 48

_BINS_OF_A_LINEAGE = 12  # at least, so that a rare one has an end apart from its start


@dataclass(frozen=True)
class Bins:
    """One value for each bin."""

    time: Array  # the mean of its cells
    group: Array
    sample: Array
    n_cells: Array

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Array) -> "Bins":
        return Bins(self.time[rows], self.group[rows], self.sample[rows], self.n_cells[rows])

    def ranks(self) -> Array:
        """Each bin's place among the cells, from 0 to 1."""
        weights = self.n_cells / self.n_cells.sum()
        if np.ptp(self.group):  # on a tree half goes by bins, so that a rare lineage's own stretch is not lost
            weights += 1 / len(self)
        return ranks(self.time.round(9), weights)


def cut(times: Times, fold: int, most: int, fewest_cells: int, sample: Array | None = None) -> tuple[Array, Bins]:
    """Each cell's bin, or −1, and the bins. A line gets ``most`` of them for each ``sample``, if it has the cells."""
    time, group = times.time[:, fold], times.group[:, fold]
    by_group = members(group, len(times.on_lineage))
    n_inside, n_samples = sum(map(len, by_group)), 1 if sample is None else int(sample.max()) + 1
    bin_of_cell, parts, n_bins = np.full(len(time), -1, np.int32), [np.zeros((4, 0))], 0
    for number, (cells, is_own) in enumerate(zip(by_group, map(np.any, times.own), strict=True)):
        if not len(cells):
            continue
        count = max(most * np.sqrt(len(cells) / n_inside), min(_BINS_OF_A_LINEAGE, most) if is_own else 2)
        own_time = time[cells]
        code = _pieces(own_time, most, min(count, len(cells) / fewest_cells))
        if sample is not None:
            code = code * n_samples + sample[cells]
        n_cells = np.bincount(code)
        used = np.flatnonzero(n_cells)
        bin_of_cell[cells] = (n_bins - 1 + np.cumsum(n_cells > 0))[code]
        mean_time = np.bincount(code, own_time)[used] / n_cells[used]
        parts.append(np.array([mean_time, np.full(len(used), number), used % n_samples, n_cells[used]]))
        n_bins += len(used)
    mean_time, of_group, of_sample, n_cells = np.hstack(parts)
    return bin_of_cell, Bins(mean_time, of_group.astype(np.int64), of_sample.astype(np.int64), n_cells)


def _pieces(time: Array, most: int, count: float) -> Array:
    distinct, size = np.unique(time, return_counts=True)
    count = max(int(count), 1)
    if len(distinct) > max(count, min(most, len(time) / 2)):
        # Half by rank and half by distance, so that both clumps and thin stretches are resolved.
        place = ((np.cumsum(size) - size / 2) / len(time) + (distinct - distinct[0]) / np.ptp(distinct)) / 2
        distinct = distinct[np.flatnonzero(np.diff((place * count).astype(np.int64), prepend=-1))]  # the first of each
    return distinct[1:].searchsorted(time, "right")
