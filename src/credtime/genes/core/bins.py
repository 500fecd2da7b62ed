"""Cells pooled by time, by the lineages that they are on and, for a comparison, by sample; and shapes along them."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit

from credtime.arrays import Array
from credtime.genes.core.times import Times
from credtime.numerics.groups import members
from credtime.numerics.ranks import ranks

MOST_BINS = 48
FEW_BINS = 12  # enough to show a course, such as that of a rare lineage
Shape: TypeAlias = Literal["switch", "smooth", "periodic"]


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
    n_inside = sum(map(len, by_group))
    n_samples = 1 if sample is None else int(sample.max()) + 1
    bin_of_cell = np.full(len(time), -1, np.int32)
    parts = [np.zeros((4, 0))]
    n_bins = 0
    for number, (cells, is_own) in enumerate(zip(by_group, map(np.any, times.own), strict=True)):
        if not len(cells):
            continue
        count = max(most * np.sqrt(len(cells) / n_inside), min(FEW_BINS, most) if is_own else 2)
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


def contrasts(bins: Bins, shape: Shape, most: int = 6) -> Array:
    """Bins × contrasts: uncorrelated functions of rank time, each scaled by how much of the shape it carries.

    Ranks make a test blind to any monotone warp of time, and keep a few far cells from having much leverage.
    """
    share = bins.n_cells / bins.n_cells.sum()
    rank = bins.ranks()[:, None]
    if shape == "switch":
        family = expit(40 * (rank - np.linspace(0.03, 0.97, 24)))
        scale = np.ones(24)
    elif shape == "smooth":
        family = np.cos(np.pi * rank * np.arange(1, 7))
        scale = np.array([1, 0.9, 0.75, 0.6, 0.5, 0.4])
    else:
        angle = 2 * np.pi * rank * np.arange(1, 4)
        family = np.hstack([np.cos(angle), np.sin(angle)])
        scale = np.tile([1, 0.6, 0.4], 2)
    family = family - share @ family
    family *= scale / np.sqrt(share @ family**2 + 1e-4)
    variance, directions = np.linalg.eigh(family.T @ (share[:, None] * family))
    kept = np.flatnonzero(variance >= 1e-6 * variance[-1])[::-1][:most]
    return family @ directions[:, kept] / np.sqrt(max(variance[-1], 1e-12))


def few_shapes(bins: Bins, periodic: bool) -> tuple[Array, Array]:
    """Bins × shapes of variance 1 to test one by one, the likeliest first, and each one's share of the level."""
    share = bins.n_cells / bins.n_cells.sum()
    rank = bins.ranks()
    if periodic:
        shapes = np.array([wave(2 * np.pi * turns * rank) for turns in (1, 2) for wave in (np.cos, np.sin)]).T
        weights = np.array([0.4, 0.4, 0.1, 0.1])
    else:
        steps = [expit(20 * (rank - at)) for at in (0.5, 0.75, 0.25)]
        shapes = np.column_stack([steps[0], np.cos(2 * np.pi * rank), *steps[1:], np.cos(3 * np.pi * rank)])
        weights = np.array([0.55, 0.15, 0.15, 0.1, 0.05])
    shapes = shapes - share @ shapes
    shapes /= np.sqrt(share @ shapes**2 + 1e-12)
    # With few distinct times, several shapes are the same or nothing.
    likeness = np.abs(shapes.T @ (share[:, None] * shapes))
    kept = (np.diag(likeness) > 0.5) & (np.triu(likeness, 1).max(axis=0) < 0.99)
    return shapes[:, kept], weights[kept]
