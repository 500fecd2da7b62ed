"""A stored table of edges, read back as a graph."""

from dataclasses import dataclass
from itertools import groupby, permutations
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.models.trajectory.skeleton import Segment, Skeleton


@dataclass(frozen=True)
class Graph:
    """The skeleton's segments are the rows of ``edges``. Where nothing merges, a route has its lineage's name."""

    edges: pd.DataFrame
    skeleton: Skeleton
    lineages: tuple[str, ...]
    routes: tuple[str, ...]

    @classmethod
    def of(cls, record: Any) -> "Graph | None":
        """That of a `trajectory` with lineages."""
        if "edges" not in record or not all(record["edges"]["lineages"]):
            return None
        edges = record["edges"].reset_index(drop=True)
        edges = edges.astype(dict.fromkeys(("from", "to", "segment", "lineages", "routes"), object))
        lineages = tuple(map(str, record["state"]["lineages"]))
        routes = tuple(map(str, record["state"].get("routes", lineages)))
        return cls(edges, _skeleton(edges, lineages), lineages, routes)

    @property
    def segments(self) -> list[str]:
        return list(self.edges["segment"])

    @property
    def starts(self) -> list[str]:
        return [self.edges.at[self.skeleton.leaving(node)[0], "from"] for node in self.skeleton.starts]

    @property
    def returning(self) -> dict[str, str]:
        """The lineages that lead back to a start, each with that start."""
        back = self.skeleton.returns
        ends = zip(self.lineages, self.skeleton.ends, strict=True)
        return {name: self.starts[self.skeleton.starts.index(back[end])] for name, end in ends if end in back}

    @property
    def forks(self) -> list[list[int]]:
        """For each fork, the segments that leave it."""
        return [sides for node in range(self.skeleton.n_nodes) if len(sides := self.skeleton.leaving(node)) > 1]

    @property
    def merges(self) -> list[list[int]]:
        """For each merge, the segments that enter it."""
        return [arms for node in range(self.skeleton.n_nodes) if len(arms := self.skeleton.entering(node)) > 1]

    @property
    def spans(self) -> Array:
        """Segments × their first and last time. One that leaves a start, or reaches an end, has no limit there."""
        skeleton = self.skeleton
        spans = self.edges[["start", "end"]].to_numpy(float, copy=True)
        spans[skeleton.is_first, 0] = -np.inf
        spans[~np.isin(skeleton.targets, skeleton.sources), 1] = np.inf
        return spans

    @property
    def together(self) -> Array:
        """Stretches × (since, until) × routes × routes: when two routes run as one. They may do so several times."""
        routes, spans = self.skeleton.routes, self.spans
        together = np.full((1 + len(self.merges), 2, len(routes), len(routes)), np.inf)
        for first, second in permutations(range(len(routes)), 2):
            runs = groupby(routes[first], key=routes[second].__contains__)
            for stretch, run in enumerate(list(run) for is_shared, run in runs if is_shared):
                together[stretch, :, first, second] = spans[run[0], 0], spans[run[-1], 1]
        return together

    @property
    def ends(self) -> dict[str, str]:
        """Each route's lineage."""
        return {route: self.lineages[end] for route, end in zip(self.routes, self.skeleton.route_ends, strict=True)}

    def routes_to(self, lineage: str) -> list[str]:
        return [route for route, end in self.ends.items() if end == lineage]

    def side_name(self, segment: int) -> str:
        """What takes this segment: its lineages, unless they can also go another way."""
        on_route, on_lineage = self.skeleton.on_route[segment], self.skeleton.on_lineage[segment]
        is_the_only_way = (on_route == on_lineage[self.skeleton.route_ends]).all()
        return str(self.edges.at[segment, "lineages" if is_the_only_way else "segment"])


def _skeleton(edges: pd.DataFrame, lineages: tuple[str, ...]) -> Skeleton:
    """An edge comes after all that lead to it, so a node that is left before it is reached is a start."""
    starts: dict[str, int] = {}
    reached: dict[str, int] = {}
    segments, returns = [], {}
    for source, target, its_lineages in edges[["from", "to", "lineages"]].itertuples(index=False):
        if source not in starts and source not in reached:
            starts[source] = len(starts) + len(reached)
        node = reached.setdefault(target, len(starts) + len(reached))
        segments.append(Segment((reached | starts)[source], node, np.zeros((0, 0))))
        if target in starts and target != its_lineages:
            returns[node] = starts[target]
    own_edge = dict(zip(edges["lineages"], segments, strict=True))
    ends = [reached[name] if name in reached else own_edge[name].target for name in lineages]
    return Skeleton(segments, list(starts.values()), ends, returns)
