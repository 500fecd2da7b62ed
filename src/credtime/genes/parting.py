"""Where a gene's curve on one lineage parts from its curves on the others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.columns import Columns
from credtime.genes.core.null import Z_95
from credtime.genes.core.pseudobulk import Pseudobulk
from credtime.genes.core.times import Times
from credtime.genes.curves import GRID

_LOOKS = np.array([0.15, 0.3, 0.45, 0.6, 0.75])  # along a lineage's own stretch
_LAG = 6  # steps of the grid by which the lineages' clocks may differ
_FAINT = 0.02  # of a gene's highest count: below it, a ratio is not a parting that anyone would see


class Pulse(NamedTuple):
    """One value for each gene, at the time when it is most surely above all other lineages."""

    effect: Array  # over their mean
    margin: Array  # over the highest that any of them reaches around then
    sd: Array
    top: Array
    time: Array
    n_looks: int


@dataclass(frozen=True)
class Courses:
    """Genes × lineages × `GRID` of curves, on the scale of the predictor."""

    value: Array
    variance: Array
    log_link: bool
    usable: Array  # lineages
    ranges: Array  # lineages × the first and last time, in this fold
    common_ranges: Array  # and as they are reported
    own_start: Array  # lineages: when cells are first on no other
    blur: Array  # lineages: the sd of a cell's time there

    @classmethod
    def of(cls, times: Times, bulk: Pseudobulk, curves: Columns, usable: Array) -> "Courses":
        ranges = times.fold_ranges[bulk.fold]
        starts = np.zeros(len(usable))
        for lineage in np.flatnonzero(usable):
            own = bulk.bins[times.own[bulk.bins.group, lineage]]
            starts[lineage] = np.quantile(own.time, 0.05, weights=own.n_cells, method="inverted_cdf")
        starts = np.clip(starts, ranges[:, 0] + 1e-6, ranges[:, 1] - 1e-6)
        _, blur = times.draw_errors(bulk.fold, starts)
        value = np.nan_to_num(curves["value"])
        variance = np.nan_to_num(curves["variance"], nan=1e6)
        return cls(value, variance, bulk.family.log_link, usable, ranges, times.ranges, starts, blur)

    def highest_pulse(self, lineage: int, doubt: Array) -> Pulse:
        """``doubt`` is each gene's further variance."""
        start, end = self.ranges[lineage]
        place = (self.own_start[lineage] + _LOOKS * (end - self.own_start[lineage]) - start) / (end - start)
        at = np.unique(np.rint(place * (len(GRID) - 1)).astype(int))
        others, matched = self._matched(lineage)
        there = (slice(None), others[:, None], np.rint(matched[:, at]).astype(int))
        nearby = np.clip(there[2] + np.arange(-_LAG, _LAG + 1)[:, None, None], 0, len(GRID) - 1)
        highest = self.value[:, others[:, None], nearby].max(axis=1)
        rival_variance = np.take_along_axis(self.variance[there], highest.argmax(axis=1)[:, None], axis=1)[:, 0]
        own = self.value[:, lineage, at]
        sd = np.sqrt(self.variance[:, lineage, at] + rival_variance + doubt[:, None])
        margin = own - highest.max(axis=1)
        sd = sd + 1e-30
        if self.log_link:  # a huge ratio that a few cells carry is no surer than their number
            sd = np.maximum(sd, margin * np.sqrt(self.variance[:, lineage, at] / 2))
        best = np.arange(len(own)), (margin / sd).argmax(axis=1)
        effect = own - self._mean(self.value[there])
        return Pulse(effect[best], margin[best], sd[best], own[best], self._time(lineage, at[best[1]]), len(at))

    def onsets(self, lineage: int, genes: Array, higher_at: Array) -> tuple[Array, Array, Array]:
        """When these genes start to be higher, with a 95% interval: where their rise, drawn back as a line, is zero."""
        gap, sd = self._gaps(lineage, genes)
        steps = np.arange(len(GRID))
        time = self._time(lineage, steps)
        candidate = (time >= min(self.own_start[lineage], time[-1])) & (time <= higher_at[:, None] + 1e-9)
        peak = np.where(candidate, gap - sd, -np.inf).argmax(axis=1)
        height = np.maximum(gap[np.arange(len(genes)), peak], 1e-9)
        fifth, half = (_last_crossing(gap, share * height, peak) for share in (0.2, 0.5))
        run = np.maximum(half - fifth, 0.3)
        onset = fifth - run * 2 / 3
        noise = sd[np.arange(len(genes)), np.rint(fifth).astype(int)] * run / (0.3 * height)
        step = time[1] - time[0]
        doubt = np.sqrt((Z_95 * noise) ** 2 + (run * 2 / 3) ** 2 + (Z_95 * self.blur[lineage] / step) ** 2 + 1)
        middle, lower, upper = (self._time(lineage, np.clip(onset + x, 0, peak)) for x in (0, -doubt, doubt))
        return middle, lower, upper

    def _time(self, lineage: int, step: Array) -> Array:
        start, end = self.common_ranges[lineage]
        return start + (end - start) * step / (len(GRID) - 1)

    def _matched(self, lineage: int) -> tuple[Array, Array]:
        """The other lineages, and the steps of their grids that match this one's, from what they share to the ends."""
        others = np.flatnonzero(self.usable & (np.arange(len(self.usable)) != lineage))
        (start, end), fork = self.ranges[lineage], self.own_start[lineage]
        steps = []
        for first, last in self.ranges[others]:
            time = np.interp(start + GRID * (end - start), [start, fork, end], [start, min(fork, last), last])
            steps.append(np.clip((time - first) / (last - first), 0, 1) * (len(GRID) - 1))
        return others, np.array(steps)

    def _mean(self, values: Array) -> Array:
        """Over the lineages."""
        return np.log(np.exp(np.clip(values, -40, 40)).mean(axis=1)) if self.log_link else values.mean(axis=1)

    def _gaps(self, lineage: int, genes: Array) -> tuple[Array, Array]:
        """These genes × `GRID`: the curve less the mean of the others, and the sd of that."""
        others, matched = self._matched(lineage)
        left = np.minimum(matched.astype(int), len(GRID) - 2)
        value = self.value[genes]
        variance = self.variance[genes]
        share = matched - left
        theirs = self._mean(value[:, others[:, None], left] * (1 - share) + value[:, others[:, None], left + 1] * share)
        their_variance = variance[:, others[:, None], left].mean(axis=1) / len(others)
        own, own_variance = value[:, lineage], variance[:, lineage]
        if not self.log_link:
            return own - theirs, np.sqrt(own_variance + their_variance)
        faint = own.max(axis=1, keepdims=True) + np.log(_FAINT)
        lifted, their_lifted = np.logaddexp(own, faint), np.logaddexp(theirs, faint)
        total = own_variance * np.exp(2 * (own - lifted)) + their_variance * np.exp(2 * (theirs - their_lifted))
        return lifted - their_lifted, np.sqrt(total)


def _last_crossing(gap: Array, level: Array, peak: Array) -> Array:
    """For each row, the fractional step at which it last rises through ``level`` before its ``peak``."""
    steps = np.arange(gap.shape[1])
    rows = np.arange(len(gap))
    below = np.where((gap < level[:, None]) & (steps < peak[:, None]), steps, 0).max(axis=1)
    low = gap[rows, below]
    high = gap[rows, below + 1]
    return below + np.clip((level - low) / np.maximum(high - low, 1e-12), 0, 1)
