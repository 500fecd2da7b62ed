"""The tables of a shape: its edges, and the same as a tree."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.labels import LOOP, ROOT, TRUNK, segment_name
from credtime.models.trajectory.skeleton import Skeleton

TIMES = ("start", "end", "start_lower", "start_upper")  # the columns that hold them


class Labels(NamedTuple):
    starts: Sequence[str]
    lineages: Sequence[str]


def edge_table(skeleton: Skeleton, labels: Labels, support: Array, times: Array) -> pd.DataFrame:
    """A row for each segment. ``times`` is nodes × (estimate, lower, upper)."""
    nodes = _node_names(skeleton, labels)
    segments = _segment_names(skeleton, labels)
    routes = np.array(route_names(skeleton, labels), object)
    source, target = skeleton.sources, skeleton.targets
    columns = {
        "from": nodes[source],
        "to": nodes[target],
        "segment": segments,
        "lineages": [", ".join(np.array(labels.lineages)[on]) for on in skeleton.on_lineage],
        "routes": [", ".join(routes[on]) for on in skeleton.on_route],
        "start": times[source, 0],
        "end": times[target, 0],
        "start_lower": times[source, 1],
        "start_upper": times[source, 2],
        "support": support,
    }
    return pd.DataFrame(columns, np.arange(len(segments)).astype(str))


def single_edge(*, closed: bool) -> pd.DataFrame:
    """The table of a loop, or of a line that the user asked for. Those have no lineages."""
    target, segment = (ROOT, LOOP) if closed else ("end", TRUNK)
    names = {"from": ROOT, "to": target, "segment": segment, "lineages": "", "routes": ""}
    times = {"start": 0.0, "end": 1.0, "start_lower": 0.0, "start_upper": 0.0}
    return pd.DataFrame({**names, **times, "support": 1.0}, ["0"])


def route_names(skeleton: Skeleton, labels: Labels) -> list[str]:
    """A route has its lineage's name and, where others end there too, the way that it comes."""
    segments, names = _segment_names(skeleton, labels), []
    for route, lineage in zip(skeleton.routes, skeleton.route_ends, strict=True):
        merging = [segments[each] for each in route if skeleton.is_arm[each]]
        names.append(" ".join([labels.lineages[lineage], *(["via", " and ".join(merging)] if merging else [])]))
    return names


def tree_table(edges: pd.DataFrame) -> pd.DataFrame:
    """The edges of a tree or a line, by segment, each with its parent."""
    parent = edges["from"].map(dict(zip(edges["to"], edges["segment"], strict=True))).fillna("")
    columns = ["lineages", *TIMES, "support"]
    return pd.concat([edges["segment"], parent.rename("parent"), edges[columns]], axis=1).set_index("segment")


def split_table(tree: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """For each lineage, when it parts from the last of the others, and one of those."""
    on, leaves = _segment_lineages(tree, names), tree.loc[list(names)]
    with_it = on[tree.index.get_indexer(leaves["parent"])] & ~np.eye(len(names), dtype=bool)
    columns = {"start": "time", "start_lower": "lower", "start_upper": "upper"}
    nearest = pd.Series(np.array(names)[with_it.argmax(axis=1)], leaves.index, name="parent")
    return pd.concat([nearest, leaves[list(columns)].rename(columns=columns)], axis=1).rename_axis(None)


def _node_names(skeleton: Skeleton, labels: Labels) -> Array:
    names = dict(zip(skeleton.starts, labels.starts, strict=True))
    names |= {end: names[start] for end, start in skeleton.returns.items()}
    names = dict(zip(skeleton.ends, labels.lineages, strict=True)) | names
    counts = {"fork": 0, "merge": 0}
    for node in sorted(set(range(skeleton.n_nodes)) - names.keys()):
        kind = "merge" if len(skeleton.entering(node)) > 1 else "fork"
        counts[kind] += 1
        names[node] = _unused(f"{kind} {counts[kind]}", names.values())
    return np.array([names[node] for node in range(skeleton.n_nodes)], object)


def _segment_names(skeleton: Skeleton, labels: Labels) -> list[str]:
    """A segment is named after its lineages or, where those do not tell it from others, its start or its number."""
    names: list[str] = []
    n_arms = 0
    for each, on, merges in zip(skeleton.segments, skeleton.on_lineage, skeleton.is_arm, strict=True):
        lineages = list(np.array(labels.lineages)[on])
        taken = [*names, *labels.lineages, TRUNK]
        if each.target in skeleton.ends and not merges:
            name = lineages[0]
        elif each.source in skeleton.starts and len(skeleton.starts) == 1:
            name = TRUNK
        elif each.source in skeleton.starts:
            name = _unused(labels.starts[skeleton.starts.index(each.source)], taken)
        elif merges or len(lineages) == 1:
            n_arms += 1
            name = _unused(f"arm {n_arms}", taken)
        else:
            name = segment_name(lineages, taken)
        names.append(str(name))
    return names


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "'"
    return name


def _segment_lineages(tree: pd.DataFrame, names: Sequence[str]) -> Array:
    """Segments × lineages: whether the lineage passes through the segment."""
    on = pd.DataFrame(False, tree.index, names)
    for name in names:
        segment = name
        while segment:
            on.loc[segment, name], segment = True, tree.at[segment, "parent"]
    return on.to_numpy()
