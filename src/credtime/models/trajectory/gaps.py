"""Stretches of a trajectory that have no cells, and whether what they part are stages or unrelated types."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.fit import Diagnostics, Finding
from credtime.models.trajectory.curves import with_neighbours
from credtime.models.trajectory.plan import Plan
from credtime.numerics.distances import distances
from credtime.numerics.groups import group_means, renumbered

_VALLEY = 0.2  # of the lower peak: where the cells thin out further, two islands part
_SMALLEST = 0.03  # of the cells, for an island to count
_WIDE, _VERY_WIDE = 0.5, 0.7  # the share of the way between two islands' middles that is empty
_NO_TRUNK = 0.1  # how much of the way to an end the trunk's cells have come
_BETWEEN, _EMPTY = 0.6, 1 / 3
_MANY_ENDS, _MANY_CELLS = 4, 300  # with fewer cells, those between may simply not have been caught


@dataclass(frozen=True)
class Islands:
    gaps: Array  # along the shortest bridges that join them all, the widest first
    between: float  # the share of the variance along the network that lies between islands
    empty: float  # the share of the network's states that have hardly any cells
    trunk_progress: float

    @classmethod
    def of(cls, plan: Plan) -> "Islands":
        network, points, state = plan.network, plan.points, plan.state
        counts = np.bincount(state, minlength=len(network.states))
        island = renumbered(_islands(network.links, counts)[state])
        middles = group_means(points, island)
        large = np.flatnonzero(np.bincount(island) > _SMALLEST * len(points))
        bridges = csgraph.minimum_spanning_tree(np.triu(distances(middles[large], middles[large]), 1)).tocoo()
        gaps = []
        for first, second in zip(large[bridges.row], large[bridges.col], strict=True):
            way = middles[second] - middles[first]
            across = points @ way / (way @ way)
            gaps.append(np.quantile(across[island == second], 0.1) - np.quantile(across[island == first], 0.9))
        between = middles[island].var(axis=0).sum() / (network.states.means[state].var(axis=0).sum() + 1e-30)
        length = network.distance()
        on_trunk = network.skeleton.is_trunk[network.segment]
        progress = np.average(length, weights=counts * on_trunk + 1e-9) / length[network.skeleton.ends].mean()
        empty = np.mean(counts < counts.mean() / 4)
        return cls(np.sort([*gaps, 0, 0])[::-1].clip(0, 1), float(between), float(empty), float(progress))


def check_gaps(plan: Plan, *, vouched: bool) -> Diagnostics:
    """Unrelated types are islands around no common path. Stages are islands too, but the first lie along a trunk.

    ``vouched`` says that the user asked for a line, named the ends or gave the times of collection.
    """
    if plan.skeleton.shape == "forest":
        return Diagnostics()
    islands = Islands.of(plan)
    widest, second = islands.gaps[:2]
    measures = {"emptiest_gap": float(widest)}
    # Doublets join some types to others, but then the islands hold most of what varies, and lead off in all directions.
    are_scattered = widest > _WIDE and islands.between > _BETWEEN and islands.empty > _EMPTY
    are_scattered &= len(plan.ends) >= _MANY_ENDS and len(plan.points) >= _MANY_CELLS
    if not vouched and islands.trunk_progress < _NO_TRUNK and (second > _VERY_WIDE or are_scattered):
        message = (
            "No trajectory was found: the cells are separate types, with no path of cells between them. Their order "
            "and fates mean nothing. Fit the cells of one process. If the islands are batches, set adjust=, and if "
            "they are stages, capture_time=."
        )
        return Diagnostics([Finding("unreliable", "no_trajectory", message)], measures)
    message = (
        f"The cells form separate islands: {widest:.0%} of the way between two of them is empty. The path across that "
        "gap is a guess. Remove unrelated cell types, set adjust= if the islands are batches, or give capture_time=."
    )
    finding = Finding("caution" if widest > _VERY_WIDE and not vouched else "note", "gap", message)
    return Diagnostics([finding] if widest > _WIDE else [], measures)


def _islands(links: Array, counts: Array) -> Array:
    """Each state's island. Links are joined from the densest down, unless they lie in a deep valley between peaks."""
    density = with_neighbours(counts, links)
    island, peak = np.arange(len(counts)), density.copy()
    for link in links.T[np.argsort(-density[links].min(axis=0), kind="stable")]:
        kept, joined = island[link]
        lower = min(peak[kept], peak[joined])
        if density[link].min() >= _VALLEY * lower or lower < 3:
            island[island == joined], peak[kept] = kept, max(peak[kept], peak[joined])
    return island
