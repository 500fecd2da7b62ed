"""Whether each fitted lineage has an end of its own.

A spare arm either covers one side of a module, or a bend in another lineage. The two sides of a module lie within the
noise of each other, so a lineage must end far from the other arms. An arm that covers a bend lies on the way to
another's end, so a lineage must also be a dead end.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.engine.graph import NeighbourGraph
from credtime.models.mfa.model import Model
from credtime.models.mfa.start import Start

_APART = 3.8  # noise sds. A dead end that is fitted to skewed noise reaches about 3.3
_TRUNK_APART = 3.5
_DEAD_END = 0.12
_SMALLEST_SHARE = 0.02
_FEWEST_CELLS = 5
_TIP = 0.1


class Ends(NamedTuple):
    """The arrays have an entry for each lineage, which is 0 for one that is nearly empty."""

    separation: Array  # noise sds from its end to the nearest other arm
    own_share: Array  # of the way from the start to its end, the share that leads to no other end

    @property
    def are_distinct(self) -> Array:
        return ((self.separation >= _APART) & (self.own_share >= _DEAD_END)) | (len(self.separation) == 1)


def judge_ends(model: Model, start: Start, arm: Array, position: Array, separation: Array, *, directed: bool) -> Ends:
    """``separation`` is that of a `CurvedFork`. ``directed`` says that a root or known genes settle the trunk."""
    order, fewest = np.argsort(position, kind="stable"), max(int(_SMALLEST_SHARE * len(arm)), _FEWEST_CELLS)
    members = [order[arm[order] == own] for own in range(model.n_arms)[model.lineages]]
    filled = np.array([len(cells) >= fewest for cells in members])
    if model.branches == 1 or not filled.all():
        return Ends(separation[1:] * filled, filled.astype(float))
    # Shallow cells stray further, so an end that is made of them is measured in their own counting noise.
    shallowness = [min(start.log_depth[_tip(cells)].mean(), 0) for cells in members]
    separation = separation * np.exp(np.r_[0, shallowness] / 2)
    own = _own_shares(start.graph, order[:fewest] if start.root is None else start.root, members)
    if directed or not model.has_trunk:
        return Ends(separation[1:], own[1:])
    # Otherwise two lineages and no trunk to speak of are just one bent line.
    return Ends(separation[1:], np.minimum(own[1:], own[0] * (separation[0] >= _TRUNK_APART)))


def _own_shares(graph: NeighbourGraph, start: Array, lineages: list[Array]) -> Array:
    """For the start and each lineage: the way from its end to where it meets two others, over the whole way."""
    ends = [graph.core(cells) for cells in (start, *map(_tip, lineages))]
    reach = [graph.distance_from(cells) for cells in ends]
    way = np.array([[np.median(distance[cells]) for cells in ends] for distance in reach])
    # A bent trunk can be fitted as a lineage that runs back towards the root.
    outwards = np.r_[True, way[0, 1:] > [np.median(reach[0][_tip(cells[::-1])]) for cells in lineages]]
    way = (way + way.T - np.add.outer(np.diag(way), np.diag(way))) / 2
    own = [
        min(way[a, b] + way[a, c] - way[b, c] for b, c in combinations(np.delete(np.arange(len(ends)), a), 2)) / 2
        for a in range(len(ends))
    ]
    return outwards * np.array(own) / np.maximum(np.r_[way[0, 1:].min(), way[0, 1:]], 1e-12)


def _tip(cells: Array) -> Array:
    return cells[-max(int(_TIP * len(cells)), _FEWEST_CELLS) :]
