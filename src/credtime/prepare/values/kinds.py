"""Tell what the values of a matrix are, from the structure of a sample of its cells.

Counts that were normalised or logged still lie on a *lattice*: with the transform undone, a cell's values are whole
multiples of one number. So each `Recovery` is tried in turn, first for an exact lattice and then for a blurred one, as
ambient RNA correction leaves. Values with no trace of counts are told by the shape of their distribution.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from credtime.arrays import Array, Scale
from credtime.prepare.values.borrowing import marks_of_borrowing
from credtime.prepare.values.recovery import ENOUGH_GENES, INVERSES, LINEAR, SMALL_COUNT, Recovery, expected_counts
from credtime.prepare.values.survey import MANY, Survey
from credtime.runtime.blocks import Block, csr, dense

LARGEST_LOG = 50  # above qPCR's 40 cycles and any log2 of a count

_LARGEST_LOGGED_COUNT = 20
_SAMPLE_VALUES = 30_000
_ON_A_LATTICE = 0.04  # of a count; half precision blurs a little less


@dataclass(frozen=True)
class Kind:
    """What a matrix holds."""

    name: str  # as it is told to the user
    scale: Scale | None  # None where it cannot be told
    recovery: Recovery | None = None  # the way back to whole counts
    normalised: bool = False
    one_total: bool = False  # they were normalised over these very genes
    centred: bool = False
    borrowed: bool = False  # cells have borrowed from one another, as their zeros show


@dataclass(frozen=True)
class _Trial:
    """The sample under one guess at how it was made."""

    recovery: Recovery
    sample: Block

    @cached_property
    def linear(self) -> tuple[Array, Array]:
        indptr, _, values = self.recovery.linear(self.sample)
        return indptr, values

    @cached_property
    def units(self) -> Array:
        return self.recovery.units(*self.linear)

    @cached_property
    def counts(self) -> Array:
        indptr, values = self.linear
        return (values / np.repeat(self.units, np.diff(indptr)))[values > 0]

    @cached_property
    def misses(self) -> list[Array]:
        """For each cell, how far its distinct small values lie from whole multiples of its unit."""
        indptr, values = self.linear
        found = []
        for row, unit in zip(np.split(values, indptr[1:-1]), self.units, strict=True):
            counts = np.unique(row[(row > 0) & (row < (SMALL_COUNT + 0.5) * unit)]) / unit
            multiples = counts[1:][counts[1:] > 1.05]
            # Some part of the smallest value divides a few others by chance, so such a cell is no evidence.
            is_chance = len(multiples) and counts[0] > 1.5
            found.append(np.full(1, np.nan) if is_chance else np.abs(multiples - np.rint(multiples)))
        return found

    @cached_property
    def misfit(self) -> float:
        """The miss that four in five multiples stay under."""
        pooled = np.concatenate(self.misses)
        n_cells = sum(len(cell) > 0 for cell in self.misses)
        n_chance = np.isnan(pooled).sum()
        pooled = pooled[~np.isnan(pooled)]
        if n_chance > n_cells / 2 or len(pooled) < MANY or np.mean(self.counts < SMALL_COUNT) < 0.01:
            return 0.5
        return float(np.quantile(pooled, 0.8))

    @cached_property
    def exact_cells(self) -> Array:
        return np.array([len(cell) >= 3 and cell.max() < 1e-3 for cell in self.misses])

    @property
    def coherence(self) -> float:
        """1 if the values of two to four counts are whole, and about 0 if they are smooth."""
        multiples = self.counts[(self.counts > 1.25) & (self.counts < 4.25)]
        return float(np.cos(2 * np.pi * multiples).sum() / (len(multiples) + 10 * MANY))

    @property
    def heaps_at_one(self) -> bool:
        """Whether the values fall away as sparse counts do: zeros, a heap at one, a gap, and a dwindling tail."""
        one, gap, two, more = np.diff([np.count_nonzero(self.counts < edge) for edge in (0.75, 1.15, 1.55, 2.5, 3.5)])
        is_sparse = len(self.counts) < 0.9 * np.prod(self.sample.shape)
        return bool(is_sparse and one > 0.15 * len(self.counts) and one > 2.5 * gap and 1.5 * one > two > more > 0)

    @property
    def one_total(self) -> bool:
        """Whether nearly all cells sum to the same, as they do once normalised."""
        indptr, values = self.linear
        totals = np.array([values[start:stop].sum(dtype=float) for start, stop in pairwise(indptr.tolist())])
        if len(totals) < 5 or not np.isfinite(totals).all():
            return False
        middle = _median(totals)
        return bool(np.mean(np.abs(totals - middle) < 2e-3 * middle) > 0.9)


_CORRECTED = Kind("corrected or estimated counts", "counts", Recovery())


def tell_kind(seen: Survey, scaling: Array | None = None) -> Kind:
    """``scaling`` has the genes' means and sds, if some matrix of the data was scaled by them."""
    if seen.whole:
        rounded = Kind("rounded normalised counts", "counts", Recovery(unit="typical"), normalised=True)
        return rounded if _heaps_above_one(seen.sample) else Kind("counts", "counts")
    if not seen.odd_sample.shape[0]:
        return _CORRECTED  # but for a few cells, all is whole
    sample = _thinned(seen.odd_sample)
    signed = _is_signed(sample.data)
    large = _is_too_large_for_logs(sample)
    mostly_whole = not signed and _is_mostly_whole(sample.data)
    ways = list(_ways(sample, scaling, signed))
    if signed and (way := _from_residuals(seen.odd_sample)):
        return Kind("Pearson residuals of counts", "counts", way, centred=True)
    if treatment := marks_of_borrowing(seen):
        # Filled zeros give logs a long tail too, so only their size tells.
        is_small = treatment == "imputed" and seen.high.max() < _LARGEST_LOGGED_COUNT
        plain = Kind("logs", "log") if is_small else _by_shape(seen, sample, ways, signed, large)
        return replace(plain, name=f"{treatment} {plain.name}", borrowed=True)

    is_partly_corrected = mostly_whole and sample.data.min() < 1
    exact_ways = ways if _has_ties(sample) else [way for way in ways if way.scaling is not None]
    if exact_ways and not is_partly_corrected and (kind := _on_a_lattice(sample, exact_ways)):
        return kind
    if mostly_whole:
        return _CORRECTED

    ways = [way for way in ways if way.transform == LINEAR or not large]
    if trial := _near_a_lattice(sample, ways):
        return _CORRECTED if trial.recovery == Recovery() else _recovered(trial)

    kind = _by_shape(seen, sample, ways, signed, large)
    if kind.scale == "linear" and _totals_follow_depth(seen) and _is_in_the_range_of_counts(sample.data):
        return _CORRECTED
    n_counted = np.count_nonzero(seen.is_counted & (seen.positive >= 5))
    if kind.scale == "log" and n_counted > 0.05 * len(seen.totals):
        return Kind(f"whole counts in {n_counted:,} cells and {kind.name} in the others", None)
    return kind


def _from_residuals(sample: Block) -> Recovery | None:
    """The way back from analytic Pearson residuals, if it gives mostly whole counts."""
    if sample.shape[1] < ENOUGH_GENES:
        return None
    way = Recovery(expected=expected_counts(dense(sample)))
    counts = way.linear(_thinned(sample))[2]
    return way if np.sum(np.abs(counts - np.rint(counts)) < 0.005) > 0.7 * len(counts) + MANY else None


def _is_signed(values: Array) -> bool:
    """Whether negative values are more than the odd one that a correction leaves."""
    return bool(-values[values < 0].sum(dtype=float) > 0.2 * values[values > 0].sum(dtype=float))


def _is_too_large_for_logs(sample: Block) -> bool:
    cell_of_value = np.repeat(np.arange(sample.shape[0]), np.diff(sample.indptr))
    return bool(len(np.unique(cell_of_value[np.abs(sample.data) > LARGEST_LOG])) > 0.25 * sample.shape[0])


def _is_mostly_whole(values: Array) -> bool:
    """One or two whole values do not count: they are a floor or a cap."""
    whole = values[values == np.floor(values)]
    return len(whole) > 0.3 * len(values) and len(np.unique(whole)) > 2


def _is_in_the_range_of_counts(values: Array) -> bool:
    return bool(np.quantile(values, 0.02) < 1.5 and np.median(values) > 0.3)


def _median(values: Array) -> float:
    """The upper of the two middle values, which a partition finds ten times as fast as `np.median` finds both."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _thinned(sample: Block) -> Block:
    """Evenly spaced cells of a large sample. Deep ones say more each, so fewer are needed."""
    step = max(math.isqrt(sample.nnz // _SAMPLE_VALUES), 1)
    indptr = sample.indptr
    rows = [slice(*span) for span in zip(indptr[:-1:step].tolist(), indptr[1::step].tolist(), strict=True)]
    indices, data = (np.concatenate([x[row] for row in rows]) for x in (sample.indices, sample.data))
    return csr(np.cumsum([0, *np.diff(indptr)[::step]]), indices, data, sample.shape[1])


def _ways(sample: Block, scaling: Array | None, signed: bool) -> Iterator[Recovery]:
    """Every way back to counts that these values allow."""
    starts = [] if signed else [Recovery()]
    if sample.nnz > 0.99 * np.prod(sample.shape):
        starts.append(Recovery(floored=True))
    if scaling is not None:
        starts.append(Recovery(scaling=(scaling * [[signed], [1]]).astype(np.float32)))  # centred or not
    return (replace(start, transform=transform) for start in starts for transform in INVERSES)


def _heaps_above_one(sample: Block) -> bool:
    """Whether, in most cells, the lowest value is not 1 and yet is shared by many genes, as a single count would be."""
    rows = np.split(sample.data, sample.indptr[1:-1])
    heaped = [len(row) >= 30 and row.min() > 1 and np.mean(row == row.min()) > 0.3 for row in rows]
    return bool(np.mean(heaped) > 0.5)


def _has_ties(sample: Block) -> bool:
    """Among many genes, some have the same count. Without that, the search for a lattice can be spared."""
    rows = (np.sort(sample.data[start:stop]) for start, stop in pairwise(sample.indptr.tolist()))
    return any(len(row) < 200 or np.count_nonzero(row[1:] == row[:-1]) > 0.05 * len(row) for row in rows)


def _on_a_lattice(sample: Block, ways: list[Recovery]) -> Kind | None:
    """The way, if any, under which each cell's values are multiples of one number."""
    # Values that were written with few decimals are multiples too, of the last decimal.
    rounded = [10.0**-d for d in (1, 2, 3) if np.allclose(sample.data, sample.data.round(d), rtol=3e-7, atol=0)]
    trials = []
    for way in ways:
        trial = _Trial(replace(way, unit="exact"), sample)
        if np.median(trial.units) > 8 * max(rounded, default=0):
            if trial.exact_cells.all():
                return _recovered(trial) if trial.misfit < _ON_A_LATTICE else None
            trials.append(trial)
    # Samples that were prepared apart and then joined are exact under different ways.
    by_cells = sorted(trials, key=lambda trial: -trial.exact_cells.sum())
    for other in by_cells[1:]:
        if np.sum(other.exact_cells & ~by_cells[0].exact_cells) > max(0.05 * sample.shape[0], 2):
            first = by_cells[0].recovery.transform
            second = other.recovery.transform
            return Kind(f"{first} in some cells and {second} in others", None)
    best = min(trials, key=lambda trial: trial.misfit, default=None)
    return _recovered(best) if best is not None and best.misfit < _ON_A_LATTICE else None


def _near_a_lattice(sample: Block, ways: list[Recovery]) -> _Trial | None:
    """As after the removal of ambient RNA, which takes a little off every count."""
    if sample.shape[1] < ENOUGH_GENES or np.mean(sample.data > 0) * sample.nnz > 0.9 * np.prod(sample.shape):
        return None
    ways = [replace(way, unit=unit) for way in ways if not way.floored for unit in ("one", "typical")]
    trials = [trial for trial in (_Trial(way, sample) for way in ways) if trial.heaps_at_one]
    if trials and trials[0].recovery.transform == LINEAR and trials[0].recovery.unit == "one":
        plain = trials[0]  # the values as they stand, which get the benefit of the doubt
        if plain.coherence > 0 and not plain.one_total and plain.coherence > max(t.coherence for t in trials) - 0.3:
            return plain
    best = max(trials, key=lambda trial: trial.coherence + trial.one_total, default=None)
    return best if best is not None and best.coherence + best.one_total > 0.3 else None


def _recovered(trial: _Trial) -> Kind:
    way = trial.recovery
    name = "counts" if way.unit == "exact" else "corrected counts"
    if normalised := bool(np.abs(np.log(trial.units)).mean() > 0.2 or trial.one_total):
        name = f"normalised {name}"
    if way.transform != LINEAR:
        name = f"{way.transform} of {name}"
    if way.scaling is not None:
        name = f"scaled {name}"
    return Kind(name, "counts", way, normalised, trial.one_total, centred=way.scaling is not None)


def _by_shape(seen: Survey, sample: Block, ways: list[Recovery], signed: bool, large: bool) -> Kind:
    """With no trace of counts: linear values have a long tail, and their spread grows in step with their mean."""
    size = np.abs(sample.data)
    if np.mean(sample.data < 0) > 0.001:
        values = dense(sample)
        if signed and np.median(np.abs(values.mean(axis=0)) - 0.4 * values.std(axis=0)) <= 0:
            return Kind("scaled values or residuals", "log", centred=True)
        if large and size.mean() > 2 * np.median(size):
            return Kind(f"values as low as {seen.low.min():g} and as high as {seen.high.max():g}", None)
        return Kind("logs", "log")
    plain = [way for way in ways if way.scaling is None]
    totals = [way.transform for way in plain if not way.floored and _Trial(way, sample).one_total]
    if totals and LINEAR not in totals:
        return Kind(f"{totals[0]} of normalised values, such as TPM", "log")
    long_tail = size.mean() > 1.3 * _median(size)
    if large or (long_tail and (totals or _spread_exponent(dense(sample)) > 0.6)):
        return Kind("linear values, such as TPM", "linear", one_total=bool(totals))
    return Kind("logs", "log")


def _totals_follow_depth(seen: Survey) -> bool:
    """Until cells are normalised, those that detect more genes have much larger totals."""
    filled = seen.totals > 0
    (of_totals, shared), (_, of_genes) = np.cov(np.log(seen.totals[filled]), np.log(seen.positive[filled]), bias=True)
    return bool(shared > max(of_genes, 0.6 * np.sqrt(of_totals * of_genes)))


def _spread_exponent(values: Array) -> float:
    """The power of the mean that the sd follows, among the highest genes: near 1 on a linear scale, 0 for logs."""
    mean, sd = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
    varying = np.flatnonzero(sd > 0)
    highest = varying[np.argsort(-mean[varying])[: max(len(varying) // 20, 15)]]
    x, y = np.log(mean[highest]), np.log(sd[highest])
    return float(np.mean((x - x.mean()) * y) / (x.var() + 1e-12)) if len(x) else 0.0
