"""Where the cells lie for each fold of genes: at what time, and on which lineages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.numerics.groups import members
from credtime.numerics.limits import tiles
from credtime.prepare.sampling import SAMPLE_CELLS
from credtime.runtime.machine import in_parallel

_STILL_OPEN = 0.3  # a cell is on each lineage that is at least this likely, relative to its likeliest
_GROUPS_PER_LINEAGE = 3
_PLACES = np.linspace(0, 1, 41)
N_DRAWS = 80


@dataclass(frozen=True)
class Times:
    """Gene ``g`` is set against column ``fold_of_gene[g]``. A group is the cells that are on the same lineages."""

    time: Array  # cells × folds, from 0 to 1
    group: Array  # cells × folds; −1 for a cell that is left out
    on_lineage: Array  # groups × lineages
    lineages: tuple[str, ...]  # a line has one, with no name
    fold_of_gene: Array
    origin: float  # the user's time is origin + span × time
    span: float
    periodic: bool = False
    draws: Array | None = None  # cells × draws, in the user's units; each fold has an equal run of columns
    order: Array | None = None  # of the cells, at random but by their names, for taking samples
    ends: Mapping[str, str] = field(default_factory=dict)  # of the lineages that are routes to a common end
    one_clock: bool = False  # the folds have the same times, and differ only in the cells that they leave out

    def folds(self) -> Iterator[tuple[int, Array]]:
        """Each fold that has genes, with their positions."""
        for fold in np.unique(self.fold_of_gene):
            yield int(fold), np.flatnonzero(self.fold_of_gene == fold)

    def in_units(self, time: Array) -> Array:
        return self.origin + self.span * time

    @property
    def inside(self) -> Array:
        """The cells that some fold uses."""
        return self.group.max(axis=1) >= 0

    @property
    def own(self) -> Array:
        """Groups × lineages: whether the group is on this lineage and on no other."""
        return self.on_lineage & (self.on_lineage.sum(axis=1, keepdims=True) == 1)

    def cells_on(self, lineage: int, fold: int) -> Array:
        return np.append(self.on_lineage[:, lineage], False)[self.group[:, fold]]

    def without(self, left_out: Array) -> "Times":
        """``left_out`` is cells × folds, or cells × 1."""
        return replace(self, group=np.where(left_out, np.int16(-1), self.group))

    def only(self, lineage: int) -> "Times":
        one = self.without(~self.on_lineage[self.group, lineage])
        return replace(one, on_lineage=self.on_lineage[:, [lineage]], lineages=(self.lineages[lineage],))

    def on_any(self, parts: Sequence[Sequence[int]]) -> Array:
        """Groups × parts: whether the group is on any of these lineages."""
        return np.column_stack([self.on_lineage[:, list(part)].any(axis=1) for part in parts])

    def merged(self, names: Sequence[str], parts: Sequence[Sequence[int]]) -> "Times":
        """With new lineages, each the union of some of these. Cells on none of them are left out."""
        on_lineage = self.on_any(parts)
        distinct, which = np.unique(on_lineage, axis=0, return_inverse=True)
        renumbered = np.append(np.where(on_lineage.any(axis=1), which.ravel(), -1), -1).astype(np.int16)
        return replace(self, group=renumbered[self.group], on_lineage=distinct, lineages=tuple(names))

    @cached_property
    def fold_ranges(self) -> Array:
        """Folds × lineages × the first and last time. A lineage stops with the cells that have no other end."""
        if self.one_clock:
            whole = replace(self, time=self.time[:, :1], group=self.group.max(axis=1, keepdims=True), one_clock=False)
            return np.repeat(whole.fold_ranges, self.time.shape[1], axis=0)
        ends = np.array([self.ends.get(name, name) for name in self.lineages])
        is_bound = self.on_lineage & ~(self.on_lineage @ (ends[:, None] != ends))
        ranges = np.tile([0.0, 1.0], (self.time.shape[1], len(self.lineages), 1))
        for fold in range(0 if self.periodic else len(ranges)):
            time = self.time[:, fold]
            by_group = [time[cells] for cells in members(self.group[:, fold], len(self.on_lineage))]
            first = np.array([times.min(initial=np.inf) for times in by_group])
            last = np.array([times.max(initial=-np.inf) for times in by_group])
            for lineage, (groups, own_groups) in enumerate(zip(self.on_lineage.T, is_bound.T, strict=True)):
                start, stop = first[groups].min(initial=np.inf), last[groups].max(initial=-np.inf)
                if stop > start:
                    ranges[fold, lineage] = start, stop
                own = np.concatenate([time[:0], *(by_group[group] for group in np.flatnonzero(own_groups))])
                if len(self.lineages) > 1 and len(own) >= 10 and (end := np.quantile(own, 0.99)) > start:
                    ranges[fold, lineage, 1] = end
        return ranges

    @property
    def ranges(self) -> Array:
        """Lineages × the first and last time, as most folds have them."""
        return np.median(self.fold_ranges, axis=0)

    def draw_errors(self, fold: int, time: Array) -> tuple[Array, Array]:
        """What the time's uncertainty does at these times: their shift in each draw, and the sd of a cell's time.

        A time is a place among the cells. In each draw, of any fold, it moves with the cells around it.
        """
        if fold not in self._errors:
            self._errors[fold] = self._errors_at_places(fold)
        at = np.rint(np.clip(time % 1 if self.periodic else time, 0, 1) * (len(_PLACES) - 1)).astype(int)
        shifts, blur = self._errors[fold]
        return shifts[at], blur[at]

    @cached_property
    def _errors(self) -> dict[int, tuple[Array, Array]]:
        return {}

    def _errors_at_places(self, fold: int) -> tuple[Array, Array]:
        cells = self.some_cells(fold)
        if self.draws is None or not len(cells):
            return np.zeros((len(_PLACES), N_DRAWS)), np.zeros(len(_PLACES))
        columns = np.linspace(0, self.draws.shape[1] - 1, N_DRAWS).astype(int)
        time = self.time[cells, fold]
        error = (self.draws[cells][:, columns] - self.origin) / self.span - time[:, None]
        error = self._wrapped(error if np.isfinite(error.sum()) else np.nan_to_num(error))
        squares = (self._wrapped(time - _PLACES[:, None]) / 0.04) ** 2
        near = np.exp(np.maximum((squares.min(axis=1, keepdims=True) - squares) / 2, -40))
        near /= near.sum(axis=1, keepdims=True)
        return near @ error, np.sqrt(near @ error.var(axis=1))

    def some_cells(self, fold: int = 0, most: int = SAMPLE_CELLS) -> Array:
        """Positions of a sample of a fold's cells, which is the same however the cells are sorted."""
        order = np.arange(len(self.time)) if self.order is None else self.order
        return order[self.group[order, fold] >= 0][:most]

    def _wrapped(self, difference: Array) -> Array:
        return (difference + 0.5) % 1 - 0.5 if self.periodic else difference


def lineage_groups(fates: Array, time: Array, together: Array) -> tuple[Array, Array]:
    """`Times.group` and `Times.on_lineage`, from cells × folds × lineages of fates.

    ``time`` has a column for each fold and a last one for their mean, and so has the group. However a cell leans, it
    is on every lineage that is then ``together`` with its likeliest: stretches × (since, until) × lineages × lineages.
    """
    n_cells, _, n_lineages = fates.shape
    spans = tiles(n_cells, n_lineages)
    shares = sum(in_parallel(lambda span: _with_mean(fates[span]).sum(axis=2), spans)) / n_cells
    find = partial(_patterns, together, np.maximum(shares, 0.015) ** -0.75)
    found = list(in_parallel(lambda span: find(_with_mean(fates[span]), time[span].T), spans))
    codes, position = np.unique(np.concatenate([codes for _, codes, _ in found]), return_inverse=True)
    count = np.bincount(position, np.concatenate([count for *_, count in found]))
    group_of_code, common = _common_patterns(codes[:, None] & _bits(n_lineages) > 0, count)
    return np.hstack([group_of_code[codes.searchsorted(own)][which] for which, own, _ in found]).T, common


def _with_mean(fates: Array) -> Array:
    """(Folds and their mean) × lineages × cells."""
    by_fold = np.ascontiguousarray(fates.transpose(1, 2, 0), np.float32)
    joined = np.concatenate([by_fold, by_fold.mean(axis=0, keepdims=True)])
    return np.nan_to_num(joined, copy=False) if np.isnan(joined[-1]).any() else joined


def _patterns(together: Array, rarity: Array, fates: Array, time: Array) -> tuple[Array, Array, Array]:
    """Which pattern of lineages each cell is on in each fold, the patterns with a bit for each, and their counts."""
    # On the trunk, fates may be even or may follow the lineages' sizes.
    top, weighted = fates.max(axis=1), fates * rarity[:, :, None]
    is_open = fates >= _STILL_OPEN * top[:, None]
    is_open |= weighted >= _STILL_OPEN * weighted.max(axis=1, keepdims=True)
    likeliest, codes = fates.argmax(axis=1), np.zeros(time.shape, np.uint64)
    for lineage, bit in enumerate(_bits(fates.shape[1])):
        for since, until in together[:, :, lineage]:
            is_open[:, lineage] |= (since[likeliest] <= time) & (time < until[likeliest])
        codes += is_open[:, lineage] * bit
    which, distinct = pd.factorize(codes.ravel())
    return which.astype(np.min_scalar_type(len(distinct))).reshape(codes.shape), distinct, np.bincount(which)


def _bits(n_lineages: int) -> Array:
    """One for each lineage, of which there are at most 64."""
    return np.uint64(1) << np.arange(n_lineages, dtype=np.uint64)


def _common_patterns(patterns: Array, count: Array) -> tuple[Array, Array]:
    """Doubt makes many rare patterns. Gives the common one that each is most like, and those."""
    size = patterns.sum(axis=1)
    priority = np.where(size == 1, np.inf, count)
    common = patterns[np.argsort(-priority, kind="stable")[: _GROUPS_PER_LINEAGE * patterns.shape[1]]]
    shared = patterns.astype(np.float32) @ common.T.astype(np.float32)
    likeness = shared / (size[:, None] + common.sum(axis=1) - shared)
    likeness[np.ix_(size > 1, common.sum(axis=1) == 1)] = -1  # a doubtful cell is no lineage's own
    return likeness.argmax(axis=1).astype(np.int16), common
