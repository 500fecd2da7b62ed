"""A second opinion on a tree's time.

Where a tree's paths wander among islands or the variety of the first cells, the distance along it says little about
time. It then disagrees with the plain distance through neighbours, and a line through all the cells does better.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credtime.arrays import Array
from credtime.engine.graph import NeighbourGraph
from credtime.models.trajectory.line import line_through, weighted_graph
from credtime.numerics.ranks import ranks

_CELLS = 2000
_AGREES = (0.82, 0.92)  # correlations with the distance through neighbours: from no trust in the tree to full trust
_MOST_PULL = 0.9  # the rest keeps the tree's order within the intervals


@dataclass(frozen=True)
class Guide:
    rows: Array  # the cells that it knows
    points: Array
    graph: NeighbourGraph
    root: Array  # positions among those cells

    @classmethod
    def of(cls, points: Array, root: Array) -> "Guide":
        """The cells are in random order."""
        rows = np.union1d(np.arange(min(len(points), _CELLS)), root[:10])
        return cls(rows, points[rows], weighted_graph(points[rows]), np.flatnonzero(np.isin(rows, root)))

    @cached_property
    def distance(self) -> Array:
        return self.graph.order_from(self.root)

    @cached_property
    def line(self) -> Array:
        return line_through(self.points, self.graph, self.root, self.distance)

    def pull(self, time: Array) -> float:
        """The share that the line should have in the time of a tree, which gives these times to the guide's cells."""
        agreement = np.corrcoef(ranks(time), self.distance)[0, 1]
        return float(np.interp(agreement, _AGREES, [_MOST_PULL, 0]))
