"""A rough map of the cells: small groups of them, and the shortest way from the root to each."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.models.trajectory.states import distances, squared_distances, squared_norms
from credtime.numerics.neighbours import nearest

_NEIGHBOURS = 8
_CELLS_PER_GROUP = 30
_FEWEST_GROUPS, _MOST_GROUPS = 12, 200
_OUTLYING_SEEDS = 0.4  # the share of groups that start from the most unusual cells, so that a rare state gets its own
_FROM_NOISE = 20  # with this many components, the last is taken to be noise
_TOUCHING = 0.05  # the share of the smaller group's neighbours that lie in the other
_LONG_STEP = 2.5  # times the usual distance between neighbouring groups
_LEAP_COST = 3.0


@dataclass(frozen=True)
class Skeleton:
    centres: Array  # groups × coordinates
    parent: Array  # the group before each on the way from the root, which has a negative one
    group: Array  # of each cell
    links: Array  # groups × groups: how many cells' worth of neighbours each has in the other
    smoothed: Array  # each cell's mean with its neighbours
    covariance: Array  # of the cells about their groups

    @classmethod
    def of(cls, points: Array, root: Array) -> "Skeleton":
        """``points`` are principal components of cells in random order, and ``root`` the positions of some."""
        variance = points.var(axis=0) + 1e-30
        signal = np.sqrt(np.clip(1 - 0.8 * variance[-1] / variance, 0.01, 1)) if len(variance) >= _FROM_NOISE else 1
        # A rare state lives on a small component, so those count for more than their variance.
        scale = (signal * variance**-0.2).astype(np.float32)
        neighbours = nearest(points * scale, points * scale, int(np.clip(len(points) // 50, 3, _NEIGHBOURS)))
        smoothed = points.take(neighbours.T, axis=0).mean(axis=0)
        calm = smoothed.take(neighbours.T, axis=0).mean(axis=0)
        count = int(np.clip(len(points) // _CELLS_PER_GROUP, _FEWEST_GROUPS, _MOST_GROUPS))
        outlying = _farthest_first(calm * (signal**2 / np.sqrt(variance)), root[0], int(_OUTLYING_SEEDS * count))
        seeds = np.r_[outlying, np.arange(count - len(outlying))]
        group = _k_means(smoothed * scale, calm[seeds] * scale)
        centres = group_means(smoothed, group)
        start = squared_distances(np.median(calm[root], axis=0, keepdims=True) * scale, centres * scale).argmin()
        links, size = _links(group, neighbours), np.bincount(group)
        parent = _shortest_ways(centres * scale, links / np.minimum.outer(size, size), int(start))
        residuals = points - centres[group]
        covariance = residuals.T @ residuals / max(len(points) - len(centres), 1)
        return cls(centres, parent, group, links, smoothed, covariance)

    def path(self, group: int) -> Array:
        """The centres from the root to this group."""
        route = [group]
        while self.parent[route[-1]] >= 0:
            route.append(self.parent[route[-1]])
        return self.centres[route[::-1]]

    def outer_paths(self) -> list[Array]:
        """The way to each group that lies on the way to no other."""
        return [self.path(group) for group in np.setdiff1d(np.arange(len(self.centres)), self.parent)]

    def path_to(self, cells: Array) -> Array:
        """The way to those of these cells that are farthest from the root."""
        distance = np.linalg.norm(self.smoothed[cells] - self.centres[self.parent < 0], axis=1)
        cells = cells[distance >= np.quantile(distance, 0.5)]
        middle = np.median(self.smoothed[cells], axis=0, keepdims=True)
        held = np.unique(self.group[cells])
        return np.vstack([self.path(held[squared_distances(middle, self.centres[held]).argmin()]), middle])


def group_sums(values: Array, group: Array) -> Array:
    return sparse.csc_array((np.ones(len(group), values.dtype), group, np.arange(len(group) + 1))) @ values


def group_means(values: Array, group: Array) -> Array:
    return group_sums(values, group) / np.bincount(group).astype(values.dtype)[:, None]


def renumbered(group: Array) -> Array:
    """With no number left unused."""
    return (np.cumsum(np.bincount(group) > 0) - 1)[group]


def _farthest_first(points: Array, first: int, count: int) -> Array:
    ones, squares = np.ones(len(points), points.dtype), squared_norms(points)
    left, right = np.column_stack([-2 * points, squares, ones]), np.vstack([points.T, ones, squares])
    chosen, distance = [first], np.full(len(points), np.inf, points.dtype)
    while len(chosen) < count:
        np.minimum(distance, left[chosen[-1]] @ right, out=distance)
        chosen.append(int(distance.argmax()))
    return np.array(chosen)


def _k_means(points: Array, centres: Array) -> Array:
    """Labels after a few of Lloyd's rounds, with no group of one or two stray cells."""
    for _ in range(4):
        group = renumbered(squared_distances(points, centres).argmin(axis=1))
        centres = group_means(points, group)
    centres = centres[np.bincount(group) >= min(3, len(points) // 40)]
    return renumbered(squared_distances(points, centres).argmin(axis=1))


def _links(group: Array, neighbours: Array) -> Array:
    n_groups = group.max() + 1
    pairs = (group[:, None] * n_groups + group[neighbours]).ravel()
    counts = np.bincount(pairs, minlength=n_groups**2).reshape(n_groups, -1)
    return (counts + counts.T) / neighbours.shape[1]


def _shortest_ways(centres: Array, contact: Array, start: int) -> Array:
    """Ways lead through groups that touch. Each island is reached by one leap, the shortest."""
    distance = distances(centres, centres).astype(np.float64)
    distance /= np.median(np.sort(distance, axis=1)[:, :3]) + 1e-30
    # Several short steps beat one long one, above all one that a few doublets bridge.
    touching, stride = contact > _TOUCHING, distance**1.5 * (1 + (distance / _LONG_STEP) ** 3) + 1e-7
    cost = np.where(touching, stride * (1 + _TOUCHING / (contact + 1e-9)), 0)
    leaps = csgraph.minimum_spanning_tree(np.where(touching, 0.5, 1 + distance)).toarray() >= 1
    cost[leaps] = _LEAP_COST * stride[leaps]
    return csgraph.dijkstra(cost, directed=False, indices=start, return_predecessors=True)[1]
