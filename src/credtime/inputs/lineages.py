"""The lineages on which a gene test runs: a fit's, some of those, the sides of a fork or the user's own labels."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.genes.core.times import Times, lineage_groups
from credtime.genes.stages import Sides
from credtime.labels import MOST_LINEAGES, UNDECIDED
from credtime.models.trajectory.graph import Graph
from credtime.prepare.formula.design import column
from credtime.runtime.reuse import reused
from credtime.timing import Timing

Compared: TypeAlias = Sequence[str | Sequence[str]]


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
    return timing.time, *of_fit, id(timing.draws), _together(timing), cells, *of_labels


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
        if len(names) > MOST_LINEAGES:
            raise InputError(
                f"The fit has {len(names)} routes, and tests follow {MOST_LINEAGES}. Fit with cycle=False."
            )
        group, on_lineage = lineage_groups(timing.fates_by_fold, time, _together(timing))
    if (left_out := ~(np.isfinite(time) & known[:, None])).any():
        group[left_out], time[left_out] = -1, np.nan
    origin, span = 0.0, float(timing.period or 1)
    if not timing.period and not left_out[:, :-1].all():
        origin = float(np.nanmin(time[:, :-1]))
        span = float(np.nanmax(time[:, :-1])) - origin or 1.0
    time -= origin
    time /= span
    common = on_lineage, names, timing.fold_of_gene, origin, span, bool(timing.period)
    ends = timing.graph.ends if timing.graph and of_the_fit else {}
    placed = Placed(
        Times(time[:, :-1], group[:, :-1], *common, timing.draws, ends=ends),
        Times(time[:, -1:], group[:, -1:], *common, ends=ends),
    )
    if not (of_the_fit and timing.absent):
        return placed
    return _joined(placed, {name: [name] for name in timing.present})


def read_lineage(adata: AnnData, timing: Timing, lineage: str | int | None) -> Placed:
    """Every route, those of the named lineage, the named route, or the cells of ``"column=value"``."""
    names = list(timing.lineages)
    if isinstance(lineage, int | np.integer) and str(lineage) not in names and 0 <= lineage < len(names):
        lineage = names[lineage]
    routes = _routes_of(timing.graph, str(lineage))
    if lineage is None or routes == names:
        return place_cells(timing)
    if set(routes) <= set(timing.absent):
        raise InputError(f"lineage={lineage!r}: {describe_absent(timing)} Choose another, or use all the cells.")
    if str(lineage) in names:
        return place_cells(timing).changed(lambda times: times.only(times.lineages.index(str(lineage))))
    if set(routes) <= set(names):
        return _joined(place_cells(timing), {route: [route] for route in routes if route in timing.present})
    name, is_column, wanted = str(lineage).partition("=")
    if not is_column:
        raise InputError(
            f"lineage={lineage!r} is not one of the fit's lineages: {listing(every_name(timing.graph, names))}. "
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
    """The cells on the sides that `read_sides` gives."""
    placed, sides = read_sides(adata, timing, lineages, lineage_key, fork)
    return placed.changed(lambda times: times.merged(sides.names, sides.parts))


def read_sides(
    adata: AnnData, timing: Timing, lineages: Compared | None, lineage_key: str | None, fork: str | None
) -> tuple[Placed, Sides]:
    """All cells, and two or more sides, each of one lineage or several. Where all end alike, the sides are routes."""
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
        return placed, _named_fork(placed, str(fork), timing.graph)
    graph = timing.graph if lineage_key is None else None
    if lineages is None:
        ends = list(dict.fromkeys(graph.ends[route] for route in placed.lineages)) if graph else []
        lineages = ends if len(ends) > 1 else placed.lineages
    listed = [lineages] if isinstance(lineages, str) else lineages
    return placed, _named_sides(placed, [[str(name) for name in np.ravel(side)] for side in listed], graph)


def other_forks(placed: Placed, graph: Graph, compared: Sides) -> list[Sides]:
    """Every fork but one that parts just the ``compared`` sides. A side is named as in "Alpha + Beta at fork 2"."""
    found = []
    for fork, leaving in _forks(graph).items():
        sides, segments = _sides_of(placed, graph, fork, leaving)
        if len(segments) > 1 and set(sides.parts) != set(compared.parts):
            names = tuple(f"{graph.segments[at]} at {graph.edges.at[at, 'from']}" for at in segments)
            found.append(sides._replace(names=names))
    return found


def every_name(graph: Graph | None, routes: Sequence[str]) -> list[str]:
    """The lineages of these routes, and the routes."""
    return list(dict.fromkeys([*(graph.ends[route] for route in routes if graph), *routes]))


def describe_absent(timing: Timing) -> str:
    return f"Of the fit's lineages, too few cells are left of {listing(timing.absent)}."


def _together(timing: Timing) -> Array:
    return np.zeros((0, 2, len(timing.lineages), 0)) if timing.graph is None else timing.graph.together


def _routes_of(graph: Graph | None, name: str) -> list[str]:
    """The routes to a lineage. Any other name stands for itself."""
    return graph.routes_to(name) if graph and name in graph.lineages else [name]


def _labels(adata: AnnData, lineage_key: str) -> pd.Categorical:
    given = column(adata.obs, lineage_key, "lineage_key")
    labels = pd.Categorical(given.where(given.astype(str) != UNDECIDED)).remove_unused_categories()
    if len(labels.categories) > MOST_LINEAGES:
        raise InputError(
            f"lineage_key={lineage_key!r} has {len(labels.categories):,} values. Give at most {MOST_LINEAGES}."
        )
    return labels


def _joined(placed: Placed, sides: Mapping[str, Sequence[str]]) -> Placed:
    parts = [[placed.lineages.index(name) for name in side] for side in sides.values()]
    return placed.changed(lambda times: times.merged(list(sides), parts))


def _named_sides(placed: Placed, sides: Sequence[Sequence[str]], graph: Graph | None) -> Sides:
    known, named = every_name(graph, placed.lineages), [name for side in sides for name in side]
    routes = [[r for name in side for r in _routes_of(graph, name) if r in placed.lineages] for side in sides]
    every = [route for side in routes for route in side]
    if len(sides) < 2 or not all(sides) or len(set(every)) < len(every) or not set(named) <= set(known):
        raise InputError(
            f"Two or more lineages are needed, each named once, out of {listing(known)}; found {listing(named)}."
        )
    return Sides(tuple(map(", ".join, sides)), tuple(tuple(map(placed.lineages.index, side)) for side in routes))


def _forks(graph: Graph) -> dict[str, list[int]]:
    """The segments that end in a fork, each with those that leave it."""
    skeleton = graph.skeleton
    after = {name: skeleton.leaving(each.target) for name, each in zip(graph.segments, skeleton.segments, strict=True)}
    return {name: sides for name, sides in after.items() if len(sides) > 1}


def _named_fork(placed: Placed, fork: str, graph: Graph | None) -> Sides:
    if graph is None:
        raise InputError("fork= needs the tree of ct.tl.trajectory, and this fit has none. Use lineages=.")
    forks = _forks(graph)
    if fork not in forks:
        others = f"Those are {listing(forks)}." if forks else "This fit has none: use lineages=."
        raise InputError(f"fork={fork!r} is not a segment that ends in a fork. {others}")
    sides, segments = _sides_of(placed, graph, fork, forks[fork])
    if len(segments) < 2:
        raise InputError(
            f"Two or more lineages are needed, and after {fork!r} only {listing(sides.names)} has cells left."
        )
    return sides


def _sides_of(placed: Placed, graph: Graph, fork: str, leaving: list[int]) -> tuple[Sides, list[int]]:
    """All that goes down each segment that is ``leaving``, and those of the segments that have cells."""
    names, parts, segments = [], [], []
    for segment in leaving:
        routes = list(compress(graph.routes, graph.skeleton.on_route[segment]))
        if present := [route for route in routes if route in placed.lineages]:
            names.append(graph.side_name(segment) if present == routes else ", ".join(present))
            parts.append(tuple(map(placed.lineages.index, present)))
            segments.append(segment)
    return Sides(tuple(names), tuple(parts), tuple(graph.spans[segments, 1]), fork), segments
