"""The shortest ways from the starts to every cell, through neighbours, and the peaks at which those ways end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.engine.graph import NeighbourGraph
from credtime.engine.neighbourhoods import FEWEST_NEIGHBOURS, Neighbourhoods, means_over
from credtime.numerics.neighbours import nearest
from credtime.runtime.kernel import kernel

_NARROW = 0.7  # the power of a place's sparseness by which a way through it counts as longer
_PERSISTENCE = 0.5  # of the local noise, for a peak to be tried as an end


@dataclass(frozen=True)
class Geodesics:
    points: Array  # principal components
    local: Array  # each cell's mean with its few nearest neighbours, in which a rare state still stands out
    smoothed: Array  # each cell's mean over its neighbours' neighbours
    mixing: Array  # cells × k: the neighbours before smoothing, which leave no hole that the cells do not have
    graph: NeighbourGraph  # of the smoothed cells
    noise: Array  # each cell's squared distance from its smoothed place
    starts: Array  # a cell for each start
    height: Array  # the distance from the nearest start
    previous: Array  # the cell before each on the main way there; negative at a start
    shortcut: Array  # the same on the shortest way
    territory: Array  # the position of that start

    @classmethod
    def of(cls, points: Array, starts: Sequence[Array]) -> "Geodesics":
        """Each start is given by the positions of its cells."""
        hoods = Neighbourhoods.of(points)
        cells = np.array([medoid(hoods.smoothed, rows) for rows in starts])
        graph = NeighbourGraph.linking(hoods.smoothed * hoods.scale, hoods.after, cells)
        height, shortcut, source = _from_nearest(graph.lengths, cells)
        previous = _from_nearest(_by_breadth(graph), cells)[1]
        territory = (source[:, None] == cells).argmax(axis=1)
        local = means_over(points, hoods.before[:, : hoods.before.shape[1] // 2])
        return cls(
            points,
            local,
            hoods.smoothed,
            hoods.before,
            graph,
            hoods.noise,
            cells,
            height,
            previous,
            shortcut,
            territory,
        )

    @property
    def n_neighbours(self) -> int:
        return int(self.mixing.shape[1])

    @property
    def links(self) -> Array:
        """2 × pairs of neighbours, before smoothing or after. Bridges between islands are not among them."""
        neighbours = np.hstack([self.mixing[:, 1:], self.graph.neighbours[:, 1:]])
        return np.array([np.repeat(np.arange(len(neighbours)), neighbours.shape[1]), neighbours.ravel()])

    def way_to(self, cell: int) -> list[int]:
        """The cells from the start to this one."""
        way = [cell]
        while self.previous[way[-1]] >= 0:
            way.append(self.previous[way[-1]])
        return way[::-1]

    def path_to(self, cell: int) -> Array:
        """The same as a curve. Smoothing draws an end inwards, so the last step leads out again."""
        return np.vstack([self.path_along(self.way_to(cell)), self.local[cell]])

    def path_to_far_side(self, cells: Array) -> Array:
        """To the middle of those of these cells that are farthest from the start."""
        far = cells[self.height[cells] >= np.median(self.height[cells])]
        return self.path_to(medoid(self.smoothed, far))

    def path_along(self, cells: Sequence[int]) -> Array:
        path = self.smoothed[cells]
        path[1:-1] = (path[:-2] + path[1:-1] + path[2:]) / 3
        return path

    def peaks(self) -> Array:
        """Cells that lie farther from the start than all around them, the most persistent first.

        A peak's persistence is the height that must be given up to reach a higher one (Edelsbrunner et al. 2002).
        """
        n_cells, links = len(self.height), (self.graph.lengths + self.graph.lengths.T).tocsr()
        owner, saddle = np.empty(n_cells, np.int64), np.zeros(n_cells)
        falling = np.argsort(-self.height, kind="stable")
        indptr, indices = links.indptr.astype(np.int64), links.indices.astype(np.int64)
        _sweep(falling, indptr, indices, self.height, np.full(n_cells, -1), owner, saddle)
        size = np.bincount(owner, minlength=n_cells)
        peaks = np.flatnonzero(size >= FEWEST_NEIGHBOURS)
        noise = np.sqrt(np.bincount(owner, self.noise)[peaks] / size[peaks])
        persistence = (self.height - saddle)[peaks] / (noise + 1e-30)
        order = np.argsort(-persistence, kind="stable")
        return np.union1d(peaks[order[: np.sum(persistence > _PERSISTENCE)]], falling[:1])


def medoid(points: Array, rows: Array) -> int:
    """The most typical of these cells."""
    return int(rows[np.square(points[rows] - np.median(points[rows], axis=0)).sum(axis=1).argmin()])


def _from_nearest(lengths: sparse.csr_array, starts: Array) -> tuple[Array, Array, Array]:
    return csgraph.dijkstra(lengths, directed=False, indices=starts, min_only=True, return_predecessors=True)


def _by_breadth(graph: NeighbourGraph) -> sparse.csr_array:
    """Steps are longer where few cells are around, so that the way to a common state is not through a rare one."""
    some, lengths = graph.points[::8], graph.lengths.tocoo()
    radius = np.linalg.norm(
        graph.points - some[nearest(graph.points, some, min(10, len(some) // 10 + 2))[:, -1]], axis=1
    )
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
