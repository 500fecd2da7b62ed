"""The graph of nearest neighbours, whose distances give a curve its start."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.numerics.neighbours import closest, nearest
from credtime.numerics.ranks import ranks

WIDE_GAP = 1.5  # a `NeighbourGraph.gap` worth reporting
_NEIGHBOURS = 20


@dataclass(frozen=True)
class NeighbourGraph:
    """Islands are joined at their nearest cells."""

    points: Array
    neighbours: Array  # cells × k, nearest first, so each cell leads its own row
    lengths: sparse.csr_array
    gap: float  # the longest bridge between islands, in typical distances to a neighbour; 0 for none

    @classmethod
    def of(cls, points: Array, n_neighbours: int = _NEIGHBOURS) -> "NeighbourGraph":
        points = np.ascontiguousarray(points, np.float32)
        return cls.linking(points, nearest(points, points, min(n_neighbours, len(points) // 5 + 2)))

    @classmethod
    def linking(cls, points: Array, neighbours: Array, anchors: Array | None = None) -> "NeighbourGraph":
        """Every cell can be reached from one of the ``anchors`` or, with none, from every other."""
        offsets = points[neighbours] - points[:, None]
        distance = np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))
        rows = np.repeat(np.arange(len(points)), neighbours.shape[1])
        edges = [(distance.ravel(), rows, neighbours.ravel())]
        while True:
            length, start, end = (np.concatenate(part) for part in zip(*edges, strict=True))
            lengths = sparse.csr_array((length + 1e-9, (start, end)), shape=(len(points),) * 2)
            n_islands, island = csgraph.connected_components(lengths, directed=False)
            reached = np.bincount(island).argmax() if anchors is None else island[anchors]
            adrift = np.setdiff1d(np.arange(n_islands), reached)
            if not len(adrift):
                gap = length[rows.size :].max(initial=0) / (np.median(distance[:, -1]) + 1e-30)
                return cls(points, neighbours, lengths, float(gap))
            edges += [_bridge(points, island == each) for each in adrift]

    def core(self, cells: Array) -> Array:
        """The more typical half of these cells, so that a stray one opens no short cut."""
        spread = np.linalg.norm(self.points[cells] - np.median(self.points[cells], axis=0), axis=1)
        return cells[np.argsort(spread, kind="stable")[: (len(cells) + 1) // 2]]

    def distance_from(self, cells: Array) -> Array:
        """Distance along the graph, averaged over each cell's neighbours."""
        distance = csgraph.dijkstra(self.lengths, directed=False, indices=cells, min_only=True)
        return distance[self.neighbours].mean(axis=1)

    def order_from(self, cells: Array) -> Array:
        """The ranks of the distance from the `core` of these cells."""
        return ranks(self.distance_from(self.core(cells)))

    def far_end(self, ends: Sequence[Array] = ()) -> Array:
        """A cell to stand in for a root: one far from these groups of cells, or else at one end of the data."""
        sources = [self.core(cells) for cells in ends]
        sources = sources or [np.argsort(self.points[:, 0], kind="stable")[[-1 - len(self.points) // 50]]]
        return np.argsort(self.distance_from(np.concatenate(sources)), kind="stable")[[-1 - len(self.points) // 100]]


def way_to(node: int, previous: Array) -> list[int]:
    """The nodes from a start to this one. ``previous`` has the node before each, and is negative at a start."""
    way = [node]
    while previous[way[-1]] >= 0:
        way.append(int(previous[way[-1]]))
    return way[::-1]


def _bridge(points: Array, inside: Array) -> tuple[Array, Array, Array]:
    starts = np.flatnonzero(inside)
    ends = np.flatnonzero(~inside)[closest(points[inside], points[~inside])]
    distance = np.linalg.norm(points[starts] - points[ends], axis=1)
    best = [distance.argmin()]
    return distance[best], starts[best], ends[best]
