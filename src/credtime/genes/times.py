"""Where the cells lie for each fold of genes: at what time, and on which lineages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from credtime.arrays import Array

_STILL_OPEN = 0.3  # a cell is on each lineage that is at least this likely, relative to its likeliest
_GROUPS_PER_LINEAGE = 3
_CELLS_FOR_DRAWS = 4000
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

    def merged(self, names: Sequence[str], parts: Sequence[Sequence[int]]) -> "Times":
        """With new lineages, each the union of some of these. Cells on none of them are left out."""
        on_lineage = np.column_stack([self.on_lineage[:, list(part)].any(axis=1) for part in parts])
        distinct, which = np.unique(on_lineage, axis=0, return_inverse=True)
        renumbered = np.append(np.where(on_lineage.any(axis=1), which.ravel(), -1), -1).astype(np.int16)
        return replace(self, group=renumbered[self.group], on_lineage=distinct, lineages=tuple(names))

    @cached_property
    def fold_ranges(self) -> Array:
        """Folds × lineages × the first and last time. A lineage of a tree stops with its own cells."""
        ranges = np.tile([0.0, 1.0], (self.time.shape[1], len(self.lineages), 1))
        if self.periodic:
            return ranges
        for fold, lineage in np.ndindex(ranges.shape[:2]):
            time = self.time[self.cells_on(lineage, fold), fold]
            own = self.time[np.append(self.own[:, lineage], False)[self.group[:, fold]], fold]
            if len(time) and np.ptp(time) > 0:
                ranges[fold, lineage] = time.min(), time.max()
            if len(self.lineages) > 1 and len(own) >= 10 and np.quantile(own, 0.99) > time.min():
                ranges[fold, lineage, 1] = np.quantile(own, 0.99)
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
        error = (self.draws[np.ix_(cells, columns)] - self.origin) / self.span - time[:, None]
        error = self._wrapped(np.nan_to_num(error))
        distance = self._wrapped(time - _PLACES[:, None]) / 0.04
        near = np.exp(-0.5 * (distance**2 - (distance**2).min(axis=1, keepdims=True)))
        near /= near.sum(axis=1, keepdims=True)
        return near @ error, np.sqrt(near @ error.var(axis=1))

    def some_cells(self, fold: int) -> Array:
        """Positions of enough of a fold's cells to tell how their draws scatter."""
        cells = np.flatnonzero(self.group[:, fold] >= 0)
        return cells[:: len(cells) // _CELLS_FOR_DRAWS + 1]

    def _wrapped(self, difference: Array) -> Array:
        return (difference + 0.5) % 1 - 0.5 if self.periodic else difference


def lineage_groups(fates: Sequence[Array], time: Array, parted: Array) -> tuple[Array, Array]:
    """`Times.group` and `Times.on_lineage`, from each fold's cells × lineages of fates and its column of ``time``.

    However a cell leans, it is on every lineage that has not yet ``parted`` from its likeliest.
    """
    n_folds, (n_cells, n_lineages) = len(fates), fates[0].shape
    bits = 1 << np.arange(n_lineages, dtype=np.int64)
    codes = np.zeros((n_cells, n_folds), np.int64)
    for fold, of_fold in enumerate(map(np.nan_to_num, fates)):
        codes[:, fold] = (_open_lineages(of_fold) | (time[:, fold, None] < parted[of_fold.argmax(axis=1)])) @ bits
    which, distinct = pd.factorize(codes.ravel())
    patterns = (distinct[:, None] & bits) > 0
    # Doubt makes many rare patterns. Each joins the common one that it is most like.
    priority = np.where(patterns.sum(axis=1) == 1, np.inf, np.bincount(which))
    common = patterns[np.argsort(-priority, kind="stable")[: _GROUPS_PER_LINEAGE * n_lineages]]
    shared = patterns.astype(np.float32) @ common.T.astype(np.float32)
    likeness = shared / (patterns.sum(axis=1)[:, None] + common.sum(axis=1) - shared)
    likeness[np.ix_(patterns.sum(axis=1) > 1, common.sum(axis=1) == 1)] = -1  # a doubtful cell is no lineage's own
    return likeness.argmax(axis=1).astype(np.int16)[which].reshape(n_cells, n_folds), common


def _open_lineages(fates: Array) -> Array:
    """Cells × lineages. On the trunk, fates may be even or may follow the lineages' sizes."""
    for_their_size = fates / np.maximum(fates.mean(axis=0), 0.015) ** 0.75
    likely = [odds >= _STILL_OPEN * odds.max(axis=1, keepdims=True) for odds in (fates, for_their_size)]
    return likely[0] | likely[1]
