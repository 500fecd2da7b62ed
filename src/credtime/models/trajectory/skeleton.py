"""The shape of a trajectory: directed segments between starts, forks, merges and ends."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.models.trajectory.curves import arc_length
from credtime.models.trajectory.tree import Tree

_STUB = 3  # states: a start that is no farther from a loop lies on it


@dataclass(frozen=True)
class Segment:
    source: int
    target: int
    path: Array  # from the one node to the other


@dataclass(frozen=True)
class Skeleton:
    """Nodes are numbered from 0. A segment comes after all that lead to it."""

    segments: list[Segment]
    starts: list[int]
    ends: list[int]  # one for each lineage
    returns: dict[int, int]  # the start to which an end leads back

    @cached_property
    def sources(self) -> Array:
        return np.array([each.source for each in self.segments])

    @cached_property
    def targets(self) -> Array:
        return np.array([each.target for each in self.segments])

    @property
    def n_nodes(self) -> int:
        return 1 + int(max(self.sources.max(), self.targets.max()))

    @property
    def is_first(self) -> Array:
        """Whether each segment leaves a start."""
        return np.isin(self.sources, self.starts)

    @property
    def is_arm(self) -> Array:
        """Whether each segment ends in a merge."""
        return np.bincount(self.targets)[self.targets] > 1

    def leaving(self, node: int) -> list[int]:
        return [number for number, each in enumerate(self.segments) if each.source == node]

    def entering(self, node: int) -> list[int]:
        return [number for number, each in enumerate(self.segments) if each.target == node]

    @cached_property
    def routes(self) -> list[list[int]]:
        """The segments of every way from a start to an end, in the order of the ends."""
        ways: dict[int, list[list[int]]] = defaultdict(list, {start: [[]] for start in self.starts})
        for number, each in enumerate(self.segments):
            ways[each.target] += [[*way, number] for way in ways[each.source]]
        return [way for end in self.ends for way in ways[end]]

    @cached_property
    def on_route(self) -> Array:
        """Segments × routes."""
        return np.array([np.isin(np.arange(len(self.segments)), route) for route in self.routes]).T

    @property
    def route_starts(self) -> Array:
        """Each route's first node."""
        return self.sources[[route[0] for route in self.routes]]

    @cached_property
    def route_ends(self) -> Array:
        """Each route's lineage."""
        return np.array([self.ends.index(self.segments[route[-1]].target) for route in self.routes])

    @cached_property
    def on_lineage(self) -> Array:
        """Segments × lineages."""
        return self.on_route @ np.eye(len(self.ends), dtype=bool)[self.route_ends]

    @cached_property
    def is_trunk(self) -> Array:
        """Whether every route takes each segment."""
        return np.asarray(self.on_route.all(axis=1))

    @cached_property
    def after(self) -> Array:
        """Segments × segments: whether the second can be reached from the first, or is the same."""
        return np.triu(self.on_route @ self.on_route.T)

    @cached_property
    def touches(self) -> Array:
        """Nodes × segments."""
        nodes = np.arange(self.n_nodes)[:, None]
        return (nodes == self.sources) | (nodes == self.targets)

    @cached_property
    def parts(self) -> Array:
        """For each segment, the number of the unconnected process that it belongs to."""
        return csgraph.connected_components(self.touches.T @ self.touches, directed=False)[1]

    def parts_at(self, nodes: Sequence[int]) -> Array:
        return self.parts[self.touches[nodes].argmax(axis=1)]

    def path_along(self, segments: Sequence[int]) -> Array:
        """Of segments that follow one another."""
        paths = [self.segments[number].path for number in segments]
        return np.vstack([paths[0][:1], *(path[1:] for path in paths)])

    @property
    def shape(self) -> str:
        if self.parts.max():
            return "forest"
        if self.returns and len(self.segments) == 1:
            return "loop"
        if self.returns or len(self.routes) > len(self.ends):
            return "graph"
        return "tree" if len(self.ends) > 1 else "line"

    def moved(self, paths: Sequence[Array]) -> "Skeleton":
        segments = [replace(each, path=path) for each, path in zip(self.segments, paths, strict=True)]
        return replace(self, segments=segments)

    def turned(self, end: int) -> "Skeleton":
        """With the ring that this end closes run the other way round. The ways out of it stay as they are."""
        ring = np.flatnonzero(self.on_lineage[:, self.ends.index(end)]).tolist()
        trunk = self.segments[ring[0]]
        # A trunk of no length only says that a way out leaves at the start.
        start = self.returns[end] if np.ptp(trunk.path, axis=0).any() else trunk.target
        swap, segments = {start: end, end: start}, list(self.segments)
        for number in ring[start == trunk.target :]:
            each = segments[number]
            source, target = (swap.get(node, node) for node in (each.target, each.source))
            segments[number] = Segment(source, target, each.path[::-1])
        return _numbered(segments, self.starts, self.ends, self.returns)

    def beside(self, other: "Skeleton") -> "Skeleton":
        shift = self.n_nodes
        return Skeleton(
            self.segments + [Segment(each.source + shift, each.target + shift, each.path) for each in other.segments],
            self.starts + [node + shift for node in other.starts],
            self.ends + [node + shift for node in other.ends],
            self.returns | {end + shift: start + shift for end, start in other.returns.items()},
        )


def skeleton_of(tree: Tree, n_other_starts: int = 0) -> Skeleton:
    """The tree's first tips are further starts, and the others are ends. Routes that meet and stop add to the ends.

    Each segment runs away from the nearer start. A loop through the only start runs one way round, which is arbitrary.
    """
    starts = [0, *tree.tips[:n_other_starts].tolist()]
    ends = tree.tips[n_other_starts:].tolist()
    means = tree.states.means
    links = [tuple(link) for link in tree.links.T.tolist()]
    returns = {}
    if not n_other_starts and (opening := _opening(tree)):
        start, last = opening
        links = [link for link in links if set(link) != {start, last}] + [(last, len(means))]
        starts, ends, returns = [start], [*ends, len(means)], {len(means): start}
        means = np.vstack([means, means[start]])
    chains = _without_short_bridges(chains_between(links, {*starts, *ends}), {*starts, *ends})
    segments = _with_trunks(_directed(chains, means, starts), starts, len(means))
    sources = {each.source for each in segments}
    ends += [node for node in dict.fromkeys(each.target for each in segments) if node not in {*sources, *ends}]
    return _numbered(segments, starts, ends, returns)


def _numbered(segments: list[Segment], starts: list[int], ends: list[int], returns: dict[int, int]) -> Skeleton:
    segments = _in_order(segments, starts, ends)
    number = {node: i for i, node in enumerate(dict.fromkeys([*starts, *(each.target for each in segments)]))}
    return Skeleton(
        [Segment(number[each.source], number[each.target], each.path) for each in segments],
        [number[node] for node in starts],
        [number[node] for node in ends],
        {number[end]: number[start] for end, start in returns.items()},
    )


def _opening(tree: Tree) -> tuple[int, int] | None:
    """If a loop passes through the start, its state there and the last one on the way round."""
    for out, back in tree.joins.T.tolist():
        there, again = tree.way_to(out), [*tree.way_to(back), out]
        n_shared = len(set(there) & set(again[:-1]))
        if n_shared <= _STUB:
            return there[n_shared - 1], again[n_shared]
    return None


def chains_between(links: Sequence[tuple[int, int]], terminals: Collection[int]) -> list[list[int]]:
    """The runs of states between terminals and junctions. Loose ends are left out."""
    around = defaultdict(set)
    for first, second in links:
        around[first].add(second)
        around[second].add(first)
    while loose := [state for state, others in around.items() if len(others) == 1 and state not in terminals]:
        for state in loose:
            around[around.pop(state).pop()].discard(state)
    nodes = {state for state, others in around.items() if len(others) != 2 or state in terminals}
    chains: list[list[int]] = []
    for node in sorted(nodes):
        for step in sorted(around[node]):
            chain = [node, step]
            while chain[-1] not in nodes:
                chain.append(next(iter(around[chain[-1]] - {chain[-2]})))
            if chain < chain[::-1]:  # each is walked from both sides
                chains.append(chain)
    return chains


def _without_short_bridges(chains: list[list[int]], terminals: Collection[int]) -> list[list[int]]:
    """Two junctions that are a single step apart are one."""
    for bridge in chains:
        if len(bridge) == 2 and not set(bridge) & set(terminals):
            kept, merged = bridge
            others = [
                [kept if state == merged else state for state in chain] for chain in chains if chain is not bridge
            ]
            return _without_short_bridges([chain for chain in others if len(set(chain)) > 1], terminals)
    return chains


def _directed(chains: Sequence[list[int]], means: Array, starts: Sequence[int]) -> list[Segment]:
    """Where both ends of a chain are as near to a start, it is two segments that meet."""
    lengths = sparse.lil_array((len(means),) * 2)
    for chain in sorted(chains, key=lambda chain: -arc_length(means[chain])[-1]):
        lengths[chain[0], chain[-1]] = arc_length(means[chain])[-1] + 1e-9
    distance = csgraph.dijkstra(lengths, directed=False, indices=starts, min_only=True)
    directed = []
    for chain in chains:
        if distance[chain[0]] == distance[chain[-1]] and len(chain) > 2:
            directed += [chain[: len(chain) // 2 + 1], chain[len(chain) // 2 :][::-1]]
        else:
            directed.append(chain if distance[chain[0]] <= distance[chain[-1]] else chain[::-1])
    return [Segment(chain[0], chain[-1], means[chain]) for chain in directed]


def _with_trunks(segments: list[Segment], starts: Sequence[int], unused: int) -> list[Segment]:
    """A start that is itself a fork gets a trunk of no length, which the fit may then draw out."""
    for fork, start in enumerate(starts, unused):
        leaving = [each for each in segments if each.source == start]
        if len(leaving) > 1:
            segments = [replace(each, source=fork) if each.source == start else each for each in segments]
            segments.append(Segment(start, fork, leaving[0].path[[0, 0]]))
    return segments


def _in_order(segments: Sequence[Segment], starts: Sequence[int], ends: Sequence[int]) -> list[Segment]:
    """Depth first, as a tree is drawn, with the way to the first ends first."""

    def first_end(node: int) -> int:
        onwards = [first_end(each.target) for each in segments if each.source == node]
        return min(onwards) if onwards else ends.index(node)

    ordered: list[Segment] = []
    waiting = Counter(each.target for each in segments)

    def descend(node: int) -> None:
        for each in sorted((each for each in segments if each.source == node), key=lambda each: first_end(each.target)):
            ordered.append(each)
            waiting[each.target] -= 1
            if not waiting[each.target]:
                descend(each.target)

    for start in starts:
        descend(start)
    return ordered
