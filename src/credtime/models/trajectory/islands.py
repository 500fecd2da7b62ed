"""Groups of cells with almost no neighbours in common, and the gaps between them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.models.trajectory.skeleton import Skeleton, group_means, group_sums, renumbered
from credtime.models.trajectory.states import distances

WIDE_GAP = 0.5  # the share of the way between two islands' middles that is empty
_SMALLEST = 0.03
_APART, _FIRMLY_JOINED = 0.02, 0.2  # the share of the smaller one's neighbours that lie in the other


@dataclass(frozen=True)
class Islands:
    gaps: Array  # along the shortest bridges that join them all, the widest first
    span: float  # the distance between the two farthest islands, as a multiple of the longest bridge

    @classmethod
    def of(cls, points: Array, skeleton: Skeleton) -> "Islands":
        island = _islands(skeleton.links, np.bincount(skeleton.group))[skeleton.group]
        large = np.flatnonzero(np.bincount(island) > _SMALLEST * len(points))
        if len(large) < 2:
            return cls(np.zeros(1), 1.0)
        middles = group_means(points, island)[large]
        distance = distances(middles, middles)
        bridges, gaps = csgraph.minimum_spanning_tree(np.triu(distance, 1)).tocoo(), []
        for first, second in zip(bridges.row, bridges.col, strict=True):
            across = points @ (middles[second] - middles[first]) / distance[first, second] ** 2
            gaps.append(
                np.quantile(across[island == large[second]], 0.1) - np.quantile(across[island == large[first]], 0.9)
            )
        return cls(np.sort(gaps)[::-1].clip(0, 1), float(distance.max() / bridges.data.max()))

    @property
    def n_wide(self) -> int:
        return int((self.gaps > WIDE_GAP).sum())


def _islands(links: Array, size: Array) -> Array:
    """Each group's island: merge the pair in closest contact until none touches."""
    island = csgraph.connected_components(links > _FIRMLY_JOINED * np.minimum.outer(size, size))[1]
    links, size = group_sums(group_sums(links, island).T, island), np.bincount(island, size)
    np.fill_diagonal(links, 0)
    contact = links / np.minimum.outer(size, size)
    while contact.flat[closest := contact.argmax()] >= _APART:
        kept, merged = divmod(closest, len(size))
        island[island == merged] = kept
        size[kept] += size[merged]
        joined = links[kept] + links[merged]
        joined[kept] = joined[merged] = 0
        for matrix, row in ((links, joined), (contact, joined / np.minimum(size, size[kept]))):
            matrix[kept] = matrix[:, kept] = row
            matrix[merged] = matrix[:, merged] = 0
    return renumbered(island)
