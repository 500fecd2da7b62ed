"""Cells pooled by time, by the lineages that they are on and, for a comparison, by sample."""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.genes.times import Times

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
        _, which = np.unique(self.time.round(9), return_inverse=True)
        count = np.bincount(which, self.n_cells)
        if np.ptp(self.group):  # on a tree half goes by bins, so that a rare lineage's own stretch is not lost
            count = count / count.sum() + np.bincount(which) / len(which)
        return ((np.cumsum(count) - count / 2) / count.sum())[which]


def cut(times: Times, fold: int, most: int, fewest_cells: int, sample: Array | None = None) -> tuple[Array, Bins]:
    """Each cell's bin, or −1, and the bins. A line gets ``most`` of them for each ``sample``, if it has the cells."""
    time, group = times.time[:, fold], times.group[:, fold]
    inside = np.flatnonzero(group >= 0)
    piece = np.zeros(len(time), np.int64)
    for number in np.unique(group[inside]):
        cells = np.flatnonzero(group == number)
        least = min(_BINS_OF_A_LINEAGE, most) if times.own[number].any() else 2
        count = max(most * np.sqrt(len(cells) / len(inside)), least)
        piece[cells] = number * np.int64(most) + _pieces(time[cells], most, min(count, len(cells) / fewest_cells))
    sample = np.zeros(len(time), np.int64) if sample is None else sample
    n_samples = int(sample.max()) + 1
    codes, which, n_cells = np.unique((piece * n_samples + sample)[inside], return_inverse=True, return_counts=True)
    bin_of_cell = np.full(len(time), -1, np.int32)
    bin_of_cell[inside] = which
    mean_time = np.bincount(which, time[inside], len(codes)) / np.maximum(n_cells, 1)
    return bin_of_cell, Bins(mean_time, codes // n_samples // most, codes % n_samples, n_cells.astype(float))


def _pieces(time: Array, most: int, count: float) -> Array:
    distinct, which, size = np.unique(time, return_inverse=True, return_counts=True)
    count = max(int(count), 1)
    if len(distinct) <= max(count, min(most, len(time) / 2)):
        return which
    # Half by rank and half by distance, so that both clumps and thin stretches are resolved.
    place = ((np.cumsum(size) - size / 2) / len(time) + (distinct - distinct[0]) / np.ptp(distinct)) / 2
    return (place * count).astype(np.int64)[which]
