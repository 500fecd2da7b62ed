"""How far each sample is from all the cells of the same bins, and how far chance would put it.

A count is Poisson, given a rate that varies between the cells of a bin in whatever way they show. The rate's cumulants
do not depend on depth, so they give those of any sample, however deeply it was read.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.responses.sums import Sums, cell_weights
from credtime.genes.responses.windows import Windows

TINY = np.float32(1e-12)
USUAL_SCATTER = 0.15**2  # between replicates. It only sets their weights


class Exposure(NamedTuple):
    """Sums over cells, with w the weight and s the size. Each is samples × bins."""

    n_cells: Array
    size: Array
    w: Array
    w2: Array
    w2_by_s: Array
    w3: Array
    w3_by_s: Array
    w3_by_s2: Array

    @classmethod
    def of(cls, windows: Windows, sample: Array, size: Array) -> "Exposure":
        inside = windows.bin_of_cell >= 0
        shape = int(sample.max()) + 1, len(windows.of_bin)
        slot = sample[inside].astype(np.intp) * shape[1] + windows.bin_of_cell[inside]
        s = size[inside].astype(float)
        w = cell_weights(s)
        terms = np.ones(len(s)), s, w, w * w, w * w / s, w * w * w, w * w * w / s, w * w * w / (s * s)
        return cls(*(np.bincount(slot, term, shape[0] * shape[1]).reshape(shape) for term in terms))

    @property
    def of_bins(self) -> "Exposure":
        """Bins × 1."""
        return Exposure(*(x.sum(axis=0)[:, None] for x in self))


@dataclass(frozen=True)
class Baseline:
    """What all cells show, as bins × genes."""

    moments: Array  # of `Sums`
    cells: Exposure  # of the bins
    are_counts: bool

    @cached_property
    def mean(self) -> Array:
        return self.moments[..., 0] / self.cells.w

    @cached_property
    def squares(self) -> Array:
        first, second = self.moments[..., 1], self.moments[..., 2]
        squares = np.maximum(second - self.mean * (2 * first - self.mean * self.cells.w2), 0)
        return squares * (squares > 1e-11 * second) * self.cells.n_cells / np.maximum(self.cells.n_cells - 1, 1)

    @cached_property
    def poisson(self) -> Array:
        """The variance that counting gives a cell of size 1. Values that scatter less were not counted in ones."""
        mean = self.mean * self.are_counts
        return mean * np.minimum(2 * self.squares.sum(axis=0) / ((mean * self.cells.w2_by_s).sum(axis=0) + TINY), 1)

    @cached_property
    def variance(self) -> Array:
        """Of the rate."""
        return np.maximum(self.squares - self.poisson * self.cells.w2_by_s, 0) / self.cells.w2

    @cached_property
    def third(self) -> Array:
        """The rate's third cumulant."""
        first, second, third = np.moveaxis(self.moments[..., 3:6], 2, 0)
        cubes = third - self.mean * (3 * second - self.mean * (3 * first - self.mean * self.cells.w3))
        if self.are_counts:
            counted = self.poisson * self.cells.w3_by_s2 + 3 * self.variance * self.cells.w3_by_s
            cubes = np.maximum(cubes - counted, 0)
        return cubes / self.cells.w3

    @cached_property
    def unit(self) -> Array:
        """Genes: what values are divided by. For logs it is their sd within bins."""
        if self.are_counts:
            return np.ones(self.mean.shape[1])
        sd = np.sqrt(self.squares.sum(axis=0) / self.cells.w2.sum())
        return np.where(sd > 0, sd, 1)


class Scores(NamedTuple):
    """Windows × samples × genes, or sums of those. A departure is ``total / weight``, and for counts is relative."""

    weight: Array
    total: Array
    variance: Array  # of the total
    third: Array  # its third cumulant
    expected: Array  # counts


def score(sums: Sums, base: Baseline, cells: Exposure, windows: Windows, between: float, shift: Array | None) -> Scores:
    """``between`` is a variance between samples, which limits their weights. ``shift`` is the nuisance's effect."""
    found = Scores(*np.zeros((5, *sums.totals.shape), np.float32))
    unit = base.unit
    of_bins = base.mean / unit, base.poisson, base.variance / unit**2, base.third / unit**3
    for window in range(len(windows)):
        bins = windows.of_bin == window
        own = Exposure(*(x[:, bins].astype(np.float32) for x in cells))
        mean, poisson, spread, skew = (x[bins].astype(np.float32) for x in of_bins)
        seen, expected = sums.totals[window] / unit.astype(np.float32), own.w @ mean
        variance, third = own.w2 @ spread, own.w3 @ skew
        if base.are_counts:
            variance += own.w2_by_s @ poisson
            third += own.w3_by_s2 @ poisson + 3 * own.w3_by_s @ spread
            if shift is not None:
                factor = np.maximum(1 + shift[window], 0.1)
                expected = expected * factor
                variance, third = variance * np.maximum(factor, 1), third * np.maximum(factor, 1)
            gain = expected / (variance + np.float32(between) * expected**2 + TINY)
            found.weight[window] = gain * expected
            found.expected[window] = own.size @ mean
        else:
            n_cells = own.w.sum(axis=1, keepdims=True)
            moved = 0 if shift is None else n_cells * shift[window] / unit
            expected, gain = expected + moved, 1 / (1 + np.float32(between) * n_cells)
            found.weight[window] = gain * n_cells
        found.total[window] = gain * (seen - expected)
        found.variance[window] = gain * gain * variance
        found.third[window] = gain * gain * gain * third
    return found
