"""The lineages on which a gene test runs: a fit's, some of those, the sides of a fork or the user's own labels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.genes.core.times import Times, lineage_groups
from credtime.labels import UNDECIDED
from credtime.models.trajectory.edges import segment_lineages
from credtime.prepare.formula.design import column
from credtime.runtime.reuse import reused
from credtime.timing import Timing

Compared: TypeAlias = Sequence[str | Sequence[str]]

MOST_LINEAGES = 64

_FEWEST_ON_A_SIDE = 60


class Placed(NamedTuple):
    """The cells as each fold of genes has them, and as all folds together do."""

    by_fold: Times
    pooled: Times

    def changed(self, change: Callable[[Times], Times]) -> "Placed":
        return Placed(change(self.by_fold), change(self.pooled))

    @property
    def lineages(self) -> tuple[str, ...]:
        return self.by_fold.lineages


def place_cells(timing: Timing, cells: Array | None = None, labels: pd.Categorical | None = None) -> Placed:
    """On the fit's lineages, on those of ``labels``, or with a mask of ``cells`` on one line."""
    return reused(partial(_placed, timing, cells, labels), "placed", *_basis(timing, cells, labels))


def _basis(timing: Timing, cells: Array | None, labels: pd.Categorical | None) -> tuple[object, ...]:
    """All that placing the cells rests on."""
    of_labels = () if labels is None else (labels.codes, tuple(labels.categories))
    of_fit = timing.by_fold, timing.fates_by_fold, timing.lineages, timing.absent, timing.fold_of_gene, timing.period
    return timing.time, *of_fit, id(timing.draws), _parting_times(timing), cells, *of_labels


def _placed(timing: Timing, cells: Array | None, labels: pd.Categorical | None) -> Placed:
    known = timing.known if cells is None else timing.known & cells
    names: tuple[str, ...] = ("",)
    # By column, since all that follows works on one fold at a time.
    time = np.empty((len(known), timing.n_folds + 1), order="F")
    time[:, :-1], time[:, -1] = timing.by_fold, timing.time
    group, on_lineage = np.zeros_like(time, np.int16), np.ones((1, 1), bool)
    of_the_fit = labels is None and cells is None and len(timing.lineages) > 1 and bool(timing.present)
    if labels is not None:
        names = tuple(map(str, labels.categories))
        group += (labels.codes + 1).astype(np.int16)[:, None]
        on_lineage = np.vstack([np.ones(len(names), bool), np.eye(len(names), dtype=bool)])
    elif of_the_fit and timing.fates_by_fold is not None:
        names = timing.lineages
        group, on_lineage = lineage_groups(timing.fates_by_fold, time, _parting_times(timing))
    if (left_out := ~(np.isfinite(time) & known[:, None])).any():
        group[left_out], time[left_out] = -1, np.nan
    origin, span = 0.0, float(timing.period or 1)
    if not timing.period and not left_out[:, :-1].all():
        origin = float(np.nanmin(time[:, :-1]))
        span = float(np.nanmax(time[:, :-1])) - origin or 1.0
    time -= origin
    time /= span
    common = on_lineage, names, timing.fold_of_gene, origin, span, bool(timing.period)
    placed = Placed(
        Times(time[:, :-1], group[:, :-1], *common, timing.draws), Times(time[:, -1:], group[:, -1:], *common)
    )
    if not (of_the_fit and timing.absent):
        return placed
    return placed.changed(lambda times: times.merged(timing.present, [[names.index(n)] for n in timing.present]))


def read_lineage(adata: AnnData, timing: Timing, lineage: str | int | None) -> Placed:
    """Every lineage, the named one, or the cells of ``"column=value"``."""
    names = list(timing.lineages)
    if isinstance(lineage, int | np.integer) and str(lineage) not in names and 0 <= lineage < len(names):
        lineage = names[lineage]
    if lineage is None or (len(names) == 1 and str(lineage) in names):
        return place_cells(timing)
    if str(lineage) in timing.absent:
        raise InputError(f"lineage={lineage!r}: {describe_absent(timing)} Choose another, or use all the cells.")
    if str(lineage) in names:
        return place_cells(timing).changed(lambda times: times.only(times.lineages.index(str(lineage))))
    name, is_column, wanted = str(lineage).partition("=")
    if not is_column:
        raise InputError(
            f"lineage={lineage!r} is not one of the fit's lineages: {listing(names)}. "
            "Name one, or choose cells with 'column=value' or 'column=value,value'."
        )
    labels = column(adata.obs, name.strip(), "lineage").astype(str)
    values = [wanted.strip()] if (labels == wanted.strip()).any() else [value.strip() for value in wanted.split(",")]
    if absent := [value for value in values if not (labels == value).any()]:
        raise InputError(f"lineage: no cell has {listing(absent)} in {name!r}, which holds {listing(labels.unique())}.")
    return place_cells(timing, cells=labels.isin(values).to_numpy())


def read_compared(
    adata: AnnData,
    timing: Timing,
    lineages: Compared | None,
    lineage_key: str | None,
    fork: str | None = None,
) -> Placed:
    """Two or more lineages, each of which may be several of the fit's."""
    if timing.period:
        raise InputError(
            "The times are a cycle, which has one lineage. ct.tl.trends finds the genes that change around it."
        )
    placed = place_cells(timing, labels=None if lineage_key is None else _labels(adata, lineage_key))
    if len(placed.lineages) < 2 and timing.absent and lineage_key is None:
        raise InputError(
            f"Two or more lineages are needed. {describe_absent(timing)} Compare the lineages before choosing cells."
        )
    if len(placed.lineages) < 2:
        raise InputError(
            "Two or more lineages are needed, and there is one lineage. ct.tl.trends finds the genes that change along "
            "it. To compare lineages, fit a tree with ct.tl.trajectory, or name a column of your own with lineage_key=."
        )
    if fork is not None:
        if lineages is not None or lineage_key is not None:
            raise InputError("fork= names the lineages to compare. Leave out lineages= and lineage_key=.")
        return _sides_of(placed, fork, timing.tree)
    if lineages is None:
        return placed
    listed = [lineages] if isinstance(lineages, str) else lineages
    return _merged(placed, [[side] if np.ndim(side) == 0 else list(side) for side in listed])  # type: ignore[list-item]


def describe_absent(timing: Timing) -> str:
    return f"Of the fit's lineages, too few cells are left of {listing(timing.absent)}."


def _parting_times(timing: Timing) -> Array:
    """Lineages × lineages: until when two are one, as far as a tree says so."""
    parted, tree = np.full((len(timing.lineages),) * 2, -np.inf), timing.tree
    if tree is not None and set(timing.lineages) <= set(tree.index):
        for shared, end in zip(segment_lineages(tree, timing.lineages), tree["end"], strict=True):
            parted = np.where(np.outer(shared, shared), np.maximum(parted, end), parted)
    return parted


def _labels(adata: AnnData, lineage_key: str) -> pd.Categorical:
    given = column(adata.obs, lineage_key, "lineage_key")
    labels = pd.Categorical(given.where(given.astype(str) != UNDECIDED)).remove_unused_categories()
    if len(labels.categories) > MOST_LINEAGES:
        raise InputError(
            f"lineage_key={lineage_key!r} has {len(labels.categories):,} values. Give at most {MOST_LINEAGES}."
        )
    return labels


def _merged(placed: Placed, sides: Sequence[Sequence[str]]) -> Placed:
    names, sides = placed.lineages, [[str(name) for name in side] for side in sides]
    named = [name for side in sides for name in side]
    if len(sides) < 2 or not all(sides) or len(set(named)) < len(named) or not set(named) <= set(names):
        raise InputError(
            f"Two or more lineages are needed, each named once, out of {listing(names)}; found {listing(named)}."
        )
    parts = [[names.index(name) for name in side] for side in sides]
    return placed.changed(lambda times: times.merged([", ".join(side) for side in sides], parts))


def _sides_of(placed: Placed, fork: str, tree: pd.DataFrame | None) -> Placed:
    """The segments that leave the end of ``fork``, each as far as its own next fork."""
    if tree is None or not set(placed.lineages) <= set(tree.index):
        raise InputError("fork= needs the tree of ct.tl.trajectory, and this fit has none. Use lineages=.")
    children = tree[(tree["parent"].astype(str) == str(fork)).to_numpy() & bool(str(fork))]
    if len(children) < 2:
        forks = [name for name in tree["parent"].astype(str).unique() if name]
        raise InputError(f"fork={fork!r} is not a segment that ends in a fork. Those are {listing(forks)}.")
    on_segment = segment_lineages(tree, placed.lineages)[tree.index.get_indexer(children.index)]
    has_cells = on_segment.any(axis=1)
    sides = [list(np.array(placed.lineages)[on]) for on in on_segment[has_cells]]
    ends = [np.inf if len(side) == 1 else end for side, end in zip(sides, children["end"][has_cells], strict=True)]
    return _merged(placed, sides).changed(lambda times: _up_to(times, ends))


def _up_to(times: Times, ends: Sequence[float]) -> Times:
    late = np.zeros(times.group.shape, bool)
    for own, end in zip(times.own.T, ends, strict=True):
        cells = np.append(own, False)[times.group]
        if cells.any():
            enough = np.quantile(times.time[cells], min(_FEWEST_ON_A_SIDE * cells.shape[1] / cells.sum(), 1))
            late |= cells & (times.time > max((end - times.origin) / times.span, enough))
    return times.without(late)
