"""The shortest ways from the starts to every cell, through neighbours, and the peaks at which those ways end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.engine.graph import NeighbourGraph, way_to
from credtime.engine.neighbourhoods import FEWEST_NEIGHBOURS, Neighbourhoods, means_over
from credtime.numerics.distances import medoid
from credtime.numerics.neighbours import nearest
from credtime.runtime.kernel import kernel

_NARROW = 0.7  # the power of a place's sparseness by which a way through it counts as longer
_PERSISTENCE = 0.5  # of the local noise, for a peak to be tried as an end


@dataclass(frozen=True)
class Geodesics:
    points: Array  # principal components
    hoods: Neighbourhoods
    graph: NeighbourGraph  # of the smoothed cells
    starts: Array  # a cell for each start
    height: Array  # the distance from the nearest start
    previous: Array  # the cell before each on the main way there; negative at a start
    shortcut: Array  # the same on the shortest way, along which the height only rises
    territory: Array  # the position of that start

    @classmethod
    def of(cls, points: Array, starts: Sequence[Array]) -> "Geodesics":
        """Each start is given by the positions of its cells."""
        hoods = Neighbourhoods.of(points)
        cells = np.array([medoid(hoods.smoothed, rows) for rows in starts])
        graph = NeighbourGraph.linking(hoods.places, hoods.after, cells)
        height, shortcut, source = _from_nearest(graph.lengths, cells)
        previous = _from_nearest(_by_breadth(graph), cells)[1]
        territory = (source[:, None] == cells).argmax(axis=1)
        return cls(points, hoods, graph, cells, height, previous, shortcut, territory)

    @cached_property
    def local(self) -> Array:
        """Each cell's mean with its few nearest neighbours, in which a rare state still stands out."""
        return means_over(self.points, self.hoods.before[:, : self.n_neighbours // 2])

    @property
    def n_neighbours(self) -> int:
        return int(self.hoods.before.shape[1])

    @property
    def links(self) -> Array:
        """2 × pairs of neighbours, before smoothing or after. Bridges between islands are not among them."""
        neighbours = np.hstack([self.hoods.before[:, 1:], self.graph.neighbours[:, 1:]])
        return np.array([np.repeat(np.arange(len(neighbours)), neighbours.shape[1]), neighbours.ravel()])

    def path_to(self, cell: int) -> Array:
        """The main way as a curve. Smoothing draws an end inwards, so the last step leads out again."""
        return np.vstack([self.path_along(way_to(cell, self.previous)), self.local[cell]])

    def path_to_middle(self, cells: Array) -> Array:
        return self.path_to(medoid(self.hoods.smoothed, cells))

    def path_to_far_side(self, cells: Array) -> Array:
        """To the middle of those of these cells that are farthest from the start."""
        return self.path_to_middle(cells[self.height[cells] >= np.median(self.height[cells])])

    def path_along(self, cells: Sequence[int]) -> Array:
        path = self.hoods.smoothed[cells]
        path[1:-1] = (path[:-2] + path[1:-1] + path[2:]) / 3
        return path

    def peaks(self) -> Array:
        """Cells that lie farther from the start than all around them.

        A peak's persistence is the height that must be given up to reach a higher one (Edelsbrunner et al. 2002).
        """
        n_cells = len(self.height)
        links = (self.graph.lengths + self.graph.lengths.T).tocsr()
        owner, saddle = np.empty(n_cells, np.int64), np.zeros(n_cells)
        falling = np.argsort(-self.height, kind="stable")
        indptr, indices = links.indptr.astype(np.int64), links.indices.astype(np.int64)
        _sweep(falling, indptr, indices, self.height, np.full(n_cells, -1), owner, saddle)
        size = np.bincount(owner, minlength=n_cells)
        peaks = np.flatnonzero(size >= FEWEST_NEIGHBOURS)
        noise = np.sqrt(np.bincount(owner, self.hoods.noise)[peaks] / size[peaks])
        persistence = (self.height - saddle)[peaks] / (noise + 1e-30)
        return np.union1d(peaks[persistence > _PERSISTENCE], falling[:1])


def _from_nearest(lengths: sparse.csr_array, starts: Array) -> tuple[Array, Array, Array]:
    return csgraph.dijkstra(lengths, directed=False, indices=starts, min_only=True, return_predecessors=True)


def _by_breadth(graph: NeighbourGraph) -> sparse.csr_array:
    """Steps are longer where few cells are around, so that the way to a common state is not through a rare one."""
    some, lengths = graph.points[::8], graph.lengths.tocoo()
    farthest = nearest(graph.points, some, min(10, len(some) // 10 + 2))[:, -1]
    radius = np.linalg.norm(graph.points - some[farthest], axis=1)
    cost = np.maximum(radius / (np.median(radius) + 1e-9), 1) ** _NARROW
    return sparse.csr_array((lengths.data * (cost[lengths.row] + cost[lengths.col]), lengths.coords), lengths.shape)


@kernel()
def _sweep(
    falling: Array, indptr: Array, indices: Array, height: Array, union: Array, owner: Array, saddle: Array
) -> None:
    """Union-find from the top down. Where two groups meet, the lower peak dies, and that height is its saddle."""
    for cell in falling:
        highest = -1
        for i in range(indptr[cell], indptr[cell + 1]):
            peak = indices[i]
            if union[peak] < 0:
                continue
            while union[peak] != peak:
                union[peak] = union[union[peak]]
                peak = union[peak]
            if highest < 0:
                highest = peak
            elif peak != highest:
                if height[peak] > height[highest]:
                    peak, highest = highest, peak
                union[peak] = highest
                saddle[peak] = height[cell]
        owner[cell] = cell if highest < 0 else highest
        union[cell] = owner[cell]
