"""One tree for the folds' trees: the groups of lineages that stay together, and when they part."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from credtime.arrays import Array
from credtime.labels import TRUNK, segment_name
from credtime.models.trajectory.states import distances
from credtime.models.trajectory.tree import Tree, parting

_GENEROUS, _MOST_LEAD = 4.0, 8  # programmes start slowly, so lineages part earlier than their later rate says


def segment_table(names: Sequence[str], support: Array, trees: Sequence[Tree], times: Sequence[Array]) -> pd.DataFrame:
    """A row for each segment, parents first. ``support`` is each end's, and ``times`` each fold's states'."""
    groups = _common_groups(trees, times)
    rows: list[tuple[Any, ...]] = []

    def descend(group: tuple[int, ...], parent: str, start: Array) -> None:
        taken = [*names, *(row[0] for row in rows)]
        name = segment_name([names[i] for i in group], taken) if parent else TRUNK
        children = _children(group, groups)
        if children:
            end = _fork_time([child[0] for child in children], trees, times).clip(start[0], None)
        else:
            last = np.mean([time[tree.tips[group[0]]] for tree, time in zip(trees, times, strict=True)])
            end = np.full(3, max(last / np.mean([time.max() for time in times]), start[0]))
        lineages = ", ".join(names[i] for i in group)
        bounds = min(start[1], start[0]), max(start[2], start[0])
        rows.append(
            (name, parent, lineages, start[0], end[0], *bounds, groups[group] if children else support[group[0]])
        )
        for child in children:
            descend(child, name, end)

    descend(tuple(range(len(names))), "", np.zeros(3))
    columns = ["segment", "parent", "lineages", "start", "end", "start_lower", "start_upper", "support"]
    return pd.DataFrame(rows, columns=columns).set_index("segment")


def line_table(name: str, support: float) -> pd.DataFrame:
    row = {"parent": "", "lineages": name, "start": 0.0, "end": 1.0, "start_lower": 0.0, "start_upper": 0.0}
    return pd.DataFrame(row | {"support": support}, pd.Index([name], name="segment"))


def segment_lineages(table: pd.DataFrame, names: Sequence[str]) -> Array:
    """Segments × lineages: whether the lineage passes through the segment."""
    on = pd.DataFrame(False, table.index, names)
    for name in names:
        segment = name
        while segment:
            on.loc[segment, name], segment = True, table.at[segment, "parent"]
    return on.to_numpy()


def segment_of_states(tree: Tree, on: Array) -> Array:
    """For each state, the smallest segment that has all of its lineages."""
    lacks = tree.on.astype(int) @ ~on.T > 0
    return np.where(lacks, np.inf, on.sum(axis=1)).argmin(axis=1)


def split_table(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """For each lineage, when it parts from the last of the others, and one of those."""
    on, leaves = segment_lineages(table, names), table.loc[list(names)]
    with_it = on[table.index.get_indexer(leaves["parent"])] & ~np.eye(len(names), dtype=bool)
    columns = {"start": "time", "start_lower": "lower", "start_upper": "upper"}
    nearest = pd.Series(np.array(names)[with_it.argmax(axis=1)], leaves.index, name="parent")
    return pd.concat([nearest, leaves[list(columns)].rename(columns=columns)], axis=1).rename_axis(None)


def _common_groups(trees: Sequence[Tree], times: Sequence[Array]) -> dict[tuple[int, ...], float]:
    """The groups of lineages that share a segment in most folds, with the share of folds."""
    n_lineages = len(trees[0].tips)
    parted = np.median([_last_shared(tree, time) for tree, time in zip(trees, times, strict=True)], axis=0)
    merges = hierarchy.linkage(1 - parted[np.triu_indices(n_lineages, 1)], "average")
    groups: list[tuple[int, ...]] = [(lineage,) for lineage in range(n_lineages)]
    for first, second in merges[:, :2].astype(int):
        groups.append(tuple(sorted(groups[first] + groups[second])))
    in_folds = [{tuple(np.flatnonzero(state)) for state in tree.on} for tree in trees]
    support = {group: float(np.mean([group in fold for fold in in_folds])) for group in groups}
    return {group: share for group, share in support.items() if share > 0.5}


def _last_shared(tree: Tree, time: Array) -> Array:
    n_shared = tree.on.T.astype(int) @ tree.on
    return np.array([time[route[counts - 1]] for route, counts in zip(tree.routes, n_shared, strict=True)])


def _children(group: tuple[int, ...], groups: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
    inside = [set(other) for other in groups if set(other) < set(group)]
    return sorted(tuple(sorted(each)) for each in inside if not any(each < other for other in inside))


def _fork_time(lineages: Sequence[int], trees: Sequence[Tree], times: Sequence[Array]) -> Array:
    """When these lineages part, with bounds.

    They can be told apart only some way after they part. The fork is no later than that, and no earlier than a
    generous extrapolation of their rate of parting.
    """
    found = []
    for tree, time in zip(trees, times, strict=True):
        whitened = tree.states.means @ tree.states.whiten
        for lineage in lineages:
            route = tree.routes[lineage]
            others = np.asarray(tree.on[:, [i for i in lineages if i != lineage]].any(axis=1))
            clear, lead = parting(distances(whitened[route], whitened[others]).min(axis=1))
            fork = others[route].sum() - 0.5
            steps = [fork, min(clear - _GENEROUS * min(lead, _MOST_LEAD), fork - 1), max(clear, fork + 1)]
            found.append(np.interp(steps, np.arange(len(route)), time[route]))
    fork, earliest, latest = np.transpose(found)
    return np.array([np.median(fork), earliest.min(), latest.max()])
