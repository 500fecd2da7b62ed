"""Where to draw a stored tree or graph and its cells: over time, and on a map that pulls the lineages apart."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csgraph
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.models.trajectory.graph import Graph
from credtime.models.trajectory.skeleton import Skeleton
from credtime.prepare.sampling import name_hash
from credtime.store.clock import graph_on_clock
from credtime.store.records import find_record, read_record
from credtime.store.slots import fit_key, outside_cells, own_entry, own_fates, own_routes

DOUBTFUL = 0.8  # the support under which a segment is dashed

_BEND = 0.06  # the share of the time over which a segment moves between a node's height and its own
_THICKNESS = 0.11  # sd of the cells about their segment, where lanes are 1 apart
_FAN = 2.6  # radians between the outermost lanes on the map
_SHORTEST = 0.25  # of a lineage's last segment on the map, where all time is 1
_MAP_SCATTER, _HEAP = 0.022, 0.03  # sd of the cells about their paths, and of those outside
_MAP_STEPS, _MAP_ROUNDS = 8, 200  # points on each segment of a graph, and how often they are moved


class TreeLayout(NamedTuple):
    """Time runs along x. Each end, and each arm of a merge, has a lane at the height 0, -1, -2 and so on."""

    graph: Graph
    curves: list[Array]  # for each segment, steps × (time, height)
    tips: dict[str, Array]  # for each lineage, its label and the time and height of its end
    ways: dict[str, Array]  # the same for each arm of a merge, and each start if there are several
    junctions: pd.DataFrame  # the forks and merges: time, lower, upper and height
    points: Array  # the cells × (time, height)


def has_tree(adata: AnnData, key: str) -> bool:
    return len((find_record(adata, key) or {}).get("edges", ())) > 1 and own_fates(adata, key) is not None


def has_segments(adata: AnnData, key: str) -> bool:
    return Graph.of(read_record(adata, key)) is not None and own_entry(adata, key, "obs", "segment") is not None


def tree_layout(adata: AnnData, key: str, cells: Array) -> TreeLayout:
    """The segments over time, or over the fit's ages, with the cells at these positions."""
    time_key, key = key, fit_key(adata, key)
    graph, time = _read_graph(adata, key), adata.obs[time_key].to_numpy()[cells]
    graph = graph if key == time_key else graph_on_clock(graph)
    skeleton, times = graph.skeleton, graph.edges[["start", "end"]].to_numpy()
    longest_bend = _BEND * np.ptp(times)
    of_segment, of_node = _heights(skeleton)
    is_last = np.isin([each.target for each in skeleton.segments], skeleton.ends)
    bends = np.clip(np.diff(times)[:, 0] / 2, np.where(is_last, longest_bend / 3, 1e-6), longest_bend)

    def along(segment: int, when: Array) -> Array:
        """A cell that is earlier than its segment is drawn on the one before."""
        own, (start, end) = skeleton.segments[segment], times[segment]
        before, bend = skeleton.entering(own.source), bends[segment]
        height = along(before[0], when) if len(before) == 1 else np.full(len(when), of_node[own.source])
        height += (of_segment[segment] - of_node[own.source]) * eased((when - start) / bend)
        return height + (of_node[own.target] - of_segment[segment]) * eased(1 + (when - end) / bend)

    curves, segments, heights = [], _segments(adata, key, graph, cells), np.zeros(len(cells))
    latest = _latest_cells(adata, key, time_key, graph)
    for segment, (start, end) in enumerate(times):
        bend = np.linspace(0, bends[segment], 12)
        if is_last[segment]:  # it reaches its lane, however short it is, and runs on as far as its cells
            end = np.nanmax([end, start + bend[-1], latest[segment]])
        when = np.sort(np.concatenate([start + bend, end - bend]))
        curves.append(np.column_stack([when, along(segment, when)]))
        heights[segments == segment] = along(segment, time[segments == segment])
    tips = [curves[skeleton.entering(node)[0]][-1] for node in skeleton.ends]
    labels = [f"{name} → {graph.returning[name]}" if name in graph.returning else name for name in graph.lineages]
    ways = {
        graph.segments[arm]: np.array([times[arm].mean(), of_segment[arm]]) for arms in graph.merges for arm in arms
    }
    if len(skeleton.starts) > 1:
        ways |= {
            name: np.array([times.min(), of_node[node]])
            for name, node in zip(graph.starts, skeleton.starts, strict=True)
        }
    sources = pd.Series(skeleton.sources)
    junctions = graph.edges[["start", "start_lower", "start_upper"]].set_axis(["time", "lower", "upper"], axis=1)
    return TreeLayout(
        graph,
        curves,
        dict(zip(labels, tips, strict=True)),
        ways,
        junctions.assign(height=of_node[sources])[~sources.duplicated() & ~skeleton.is_first],
        np.column_stack([time, heights + _THICKNESS * cell_scatter(adata, cells)[:, 0]]),
    )


def tree_map(adata: AnnData, key: str, cells: Array) -> Array:
    """Cells × 2. The shape is spread out. In a tree, each cell lies between its lineages' paths as its fates say.

    Cells that are outside lie in a heap below it.
    """
    graph, time = _read_graph(adata, key), adata.obs[key].to_numpy()[cells]
    if graph.skeleton.shape in ("line", "tree"):
        paths, chances = _fan(graph), own_routes(adata, key).to_numpy()[cells]
    else:  # a blend of routes would fill a loop's hole
        paths, chances = _spread(graph), route_weights(adata, key, cells).to_numpy()
    times = np.linspace(graph.edges["start"], graph.edges["end"], _MAP_STEPS, axis=1)
    points = _MAP_SCATTER * cell_scatter(adata, cells)
    for route, chance in zip(graph.skeleton.routes, chances.T, strict=True):
        when, path = times[route].ravel(), paths[route].reshape(-1, 2)
        # The last cells run on a little past the end.
        when, path = np.append(when, 2 * when[-1] - when[-2]), np.vstack([path, 2 * path[-1] - path[-2]])
        points += chance[:, None] * np.column_stack([np.interp(time, when, axis) for axis in path.T])
    is_outside = outside_cells(adata, key)[cells]
    corner = paths.min(axis=(0, 1)) - [0, 6 * _HEAP]
    points[is_outside] = corner + _HEAP * cell_scatter(adata, cells[is_outside])
    return points


def route_weights(adata: AnnData, key: str, cells: Array) -> pd.DataFrame:
    """Cells × routes, to draw each through its cells. Those of a segment are shared out as the routes' sizes are."""
    chances = own_routes(adata, key).iloc[cells]
    if not has_segments(adata, key):
        return chances
    graph = _read_graph(adata, key)
    shares = graph.skeleton.on_route * (chances.mean().fillna(0).to_numpy() + 1e-9)
    shares /= shares.sum(axis=1, keepdims=True)
    segments, time = _segments(adata, key, graph, cells), adata.obs[key].to_numpy()[cells]
    # A cell that is earlier than its segment counts for the one before, so that the routes start together.
    for segment, own in reversed(list(enumerate(graph.skeleton.segments))):
        if len(before := graph.skeleton.entering(own.source)) == 1:
            segments[(segments == segment) & (time < graph.edges.at[segment, "start"])] = before[0]
    return pd.DataFrame(shares[segments], chances.index, chances.columns)


def _read_graph(adata: AnnData, key: str) -> Graph:
    graph = Graph.of(read_record(adata, key))
    if graph is None or own_fates(adata, key) is None:
        raise InputError(
            f"The fit under {key!r} has no tree: it is a loop, or was made with branches=1. Use ct.pl.trajectory."
        )
    return graph


def eased(share: Array) -> Array:
    share = np.clip(share, 0, 1)
    return share**2 * (3 - 2 * share)


def _heights(skeleton: Skeleton) -> tuple[Array, Array]:
    """Of the segments and of the nodes. What follows a merge lies between its first two arms."""
    targets, is_arm = skeleton.targets, skeleton.is_arm
    of_segment, of_node = np.full(len(targets), np.nan), np.full(skeleton.n_nodes, np.nan)
    lanes = iter(range(0, -2 * len(targets), -1))

    def side(segment: int) -> int:
        """A way to a merge keeps to the side of the other ways there, so that they need not cross a third."""
        beyond = skeleton.after[segment]
        merges = set(targets[is_arm & beyond]) & set(targets[~beyond])
        return 0 if not merges else 1 if np.isnan(of_node[list(merges)]).all() else -1

    def place(node: int) -> None:
        leaving = sorted(skeleton.leaving(node), key=side)
        for segment in leaving:
            if is_arm[segment]:
                of_segment[segment] = next(lanes)
            if np.isnan(of_node[targets[segment]]):
                place(targets[segment])
            if not is_arm[segment]:
                of_segment[segment] = of_node[targets[segment]]
        of_node[node] = (of_segment[leaving].min() + of_segment[leaving].max()) / 2 if leaving else next(lanes)

    for start in skeleton.starts:
        place(start)
    return of_segment, of_node


def _lengths(graph: Graph) -> Array:
    is_last = np.isposinf(graph.spans[:, 1])
    return np.maximum((graph.edges["end"] - graph.edges["start"]).to_numpy(), np.where(is_last, _SHORTEST, 1e-3))


def _fan(graph: Graph) -> Array:
    """Segments × steps × 2: straight lines, each at an angle that follows from its height."""
    skeleton, n_lanes = graph.skeleton, len(graph.lineages)
    angle = _FAN * (0.5 + _heights(skeleton)[0] / max(n_lanes - 1, 1)) * (1 - 0.8 / n_lanes)
    steps = _lengths(graph)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    ends = skeleton.after.T @ steps
    return np.linspace(ends - steps, ends, _MAP_STEPS, axis=1)


def _spread(graph: Graph) -> Array:
    """Segments × steps × 2, about as far apart as they are along the graph, so that its loops lie open."""
    skeleton, n_inner = graph.skeleton, _MAP_STEPS - 2
    inner = skeleton.n_nodes + np.arange(len(skeleton.segments) * n_inner).reshape(-1, n_inner)
    sources = skeleton.sources
    targets = [skeleton.returns.get(each.target, each.target) for each in skeleton.segments]
    used, chains = np.unique(np.column_stack([sources, inner, targets]), return_inverse=True)
    chains = chains.reshape(-1, _MAP_STEPS)
    links, points = np.zeros((len(used),) * 2), np.zeros((len(used), 2))
    links[chains[:, :-1], chains[:, 1:]] = _lengths(graph)[:, None] / (_MAP_STEPS - 1)
    distance = csgraph.dijkstra(links, directed=False)
    depth = distance[np.searchsorted(used, skeleton.starts)].min(axis=0)
    points[chains, 0] = depth[chains]
    of_segment, of_node = _heights(skeleton)
    points[chains, 1] = 0.2 * np.column_stack([of_node[sources], np.tile(of_segment, (n_inner, 1)).T, of_node[targets]])
    for node in skeleton.returns:  # a way back is bent aside, or it would lie on the way out
        points[chains[skeleton.entering(node)[0], 1:-1], 1] -= 0.3 * np.sin(np.linspace(0, np.pi, _MAP_STEPS)[1:-1])
    top = 0.0
    for part in range(skeleton.parts.max() + 1):  # one below another
        own = np.unique(chains[skeleton.parts == part])
        points[own] = _least_stress(points[own], distance[np.ix_(own, own)])
        points[own] += [-points[own, 0].min(), top - points[own, 1].max()]
        top = points[own, 1].min() - _SHORTEST
    return points[chains]


def _least_stress(points: Array, distance: Array) -> Array:
    """Metric scaling by majorisation (SMACOF), from these points. Short distances count for more."""
    weight = 1 / np.maximum(distance, _BEND) ** 2
    inverse = np.linalg.pinv(csgraph.laplacian(weight), hermitian=True, rtol=1e-10)
    for _ in range(_MAP_ROUNDS):
        pull = weight * distance / np.maximum(np.linalg.norm(points[:, None] - points, axis=2), 1e-9)
        points = inverse @ (csgraph.laplacian(pull) @ points)
    return points


def _segments(adata: AnnData, key: str, graph: Graph, cells: Array) -> Array:
    """Format 1 stores none, and the user may have relabelled them. A cell is then drawn along its likeliest route."""
    last = np.array([route[-1] for route in graph.skeleton.routes])
    likeliest = last[own_routes(adata, key).to_numpy()[cells].argmax(axis=1)]
    if (stored := own_entry(adata, key, "obs", "segment")) is None:
        return likeliest
    segments = pd.Index(graph.segments).get_indexer(stored.iloc[cells].to_numpy(object))
    return np.where(segments >= 0, segments, likeliest)


def _latest_cells(adata: AnnData, key: str, time_key: str, graph: Graph) -> Array:
    """For each segment, the time by which nearly all of its cells are past. NaN if it has none."""
    segments = _segments(adata, key, graph, np.arange(adata.n_obs))
    latest = adata.obs[time_key].groupby(segments).quantile(0.98)
    return np.asarray(latest.reindex(range(len(graph.segments))), float)


def cell_scatter(adata: AnnData, cells: Array) -> Array:
    """Two normal numbers for each cell, which follow from its name, so that it has its place in any subset."""
    uniform = [(name_hash(adata.obs_names[cells], seed) >> np.uint64(40)) / 2**24 for seed in (1, 2)]
    return ndtri(np.column_stack(uniform).clip(0.003, 0.997))
