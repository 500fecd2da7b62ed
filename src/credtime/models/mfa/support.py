"""Whether a fitted lineage is one. Likelihood cannot tell, since a spare arm always helps.

A spare arm either covers one side of a module, or a bend in another lineage. A module varies from the start, whereas
a fork opens with time, so a lineage must end far from the other arms when measured by the spread of the earliest
cells. An arm that covers a bend lies on the way to another's end, so a lineage must also be a dead end.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.engine.graph import Graph
from credtime.models.mfa.model import Model

_APART = 4.5  # halving a normal, or picking its tails, gives up to about 4
_TRUNK_APART = 3.5
_DEAD_END = 0.12
_SMALLEST_SHARE = 0.02
_FEWEST_CELLS = 5
_EARLY = 0.25
_TIP = 0.1
_STRETCHES = 12


class Support(NamedTuple):
    """The arrays have an entry for each lineage, which is 0 for one that is nearly empty."""

    separation: Array  # noise sds from its last cells to the nearest stretch of another arm
    own_share: Array  # of the way from the start to its end, the share that leads to no other end
    gap: float  # between islands of cells, as in `Graph`

    @property
    def holds(self) -> Array:
        return ((self.separation >= _APART) & (self.own_share >= _DEAD_END)) | (len(self.separation) == 1)


def support(model: Model, scores: Array, arm: Array, position: Array, root: Array | None) -> Support:
    """``root`` is the positions of the cells around the root."""
    order = np.argsort(position, kind="stable")
    points = scores @ _whitening(scores, position, order[: max(int(_EARLY * len(order)), 10)])
    graph = Graph.of(scores)
    members = [order[arm[order] == a] for a in range(model.n_arms)]
    if model.has_trunk:
        members[0] = members[0][::-1]
    separation = _separation(points, members)
    filled = separation[model.lineages] > 0
    if model.branches == 1 or not filled.all():
        return Support(separation[model.lineages], 1.0 * filled, graph.gap)
    start = order[: max(int(_SMALLEST_SHARE * len(order)), _FEWEST_CELLS)] if root is None else root
    own = _own_shares(graph, start, members[model.lineages])
    if root is not None or not model.has_trunk:
        return Support(separation[model.lineages], own[1:], graph.gap)
    # Without a root, two lineages and no trunk to speak of are just one bent line.
    return Support(separation[1:], np.minimum(own[1:], own[0] * (separation[0] >= _TRUNK_APART)), graph.gap)


def _separation(points: Array, members: list[Array]) -> Array:
    """``members`` are each arm's cells, from the junction outwards."""
    result = np.zeros(len(members))
    for a, own in enumerate(members):
        others = [part for b, cells in enumerate(members) if b != a for part in _stretches(cells)]
        if len(own) >= max(_SMALLEST_SHARE * len(points), _FEWEST_CELLS) and others:
            result[a] = min(_distance(points[_tip(own)], points[part]) for part in others)
    return result


def _own_shares(graph: Graph, start: Array, lineages: list[Array]) -> Array:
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


def _stretches(cells: Array) -> list[Array]:
    count = min(len(cells) // _FEWEST_CELLS, _STRETCHES)
    return np.array_split(cells, count) if count else []


def _distance(first: Array, second: Array) -> float:
    """Between the centres, less what noise alone would put there."""
    chance = first.shape[1] * (1 / len(first) + 1 / len(second))
    return float(np.sqrt(max(np.sum((first.mean(axis=0) - second.mean(axis=0)) ** 2) - chance, 0)))


def _whitening(scores: Array, position: Array, early: Array) -> Array:
    """To the scale of the early cells' spread around their own trend."""
    trend = np.column_stack([np.ones(len(early)), position[early]])
    residuals = scores[early] - trend @ np.linalg.lstsq(trend, scores[early], rcond=None)[0]
    variance, axes = np.linalg.eigh(residuals.T @ residuals / len(early))
    # The trend takes the noise of its own direction with it, and few cells understate the smallest variances.
    return axes / np.sqrt(np.maximum(variance, max(np.median(variance), 1e-6 * scores.var(axis=0).sum(), 1e-12)))
