"""The geometry of rings: planes in which the cells surround an empty middle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.numerics.neighbours import nearest
from credtime.prepare.nuisance.paths import N_NEIGHBOURS

_PIXELS = 24
_BLUR = 1.3  # pixels
_DIRECTIONS = 8
_FEWEST_CROSSINGS = 5


class Hole(NamedTuple):
    """The emptiest enclosed spot of a plane."""

    depth: float  # in standard errors, below the thinnest part of its rim
    plane: Array  # cells × 2, about the spot

    @property
    def angle(self) -> Array:
        return np.arctan2(self.plane[:, 1], self.plane[:, 0])


def deepest_holes(points: Array, planes: Sequence[tuple[int, int]], count: int) -> list[Hole]:
    """Pour water on each plane's density of cells, and see where it stands deepest."""
    low, high = np.quantile(points, [0.002, 0.998], axis=0)
    width = (high - low + 1e-30) / (_PIXELS - 2)
    pixel = ((points - low) / width + 1).clip(0, _PIXELS - 1).astype(np.intp).T
    counts = np.array([np.bincount(pixel[i] * _PIXELS + pixel[j], minlength=_PIXELS**2) for i, j in planes], np.float32)
    smooth = ndimage.gaussian_filter(counts.reshape(-1, _PIXELS, _PIXELS), (0, _BLUR, _BLUR), mode="constant")
    ground = 2 * np.sqrt(4 * np.pi * _BLUR**2 * smooth + 0.5)  # a count's noise is 1 on this scale
    water = ground.copy()
    water[:, 1:-1, 1:-1] = ground.max()
    for _ in range(_PIXELS):
        across = np.minimum(water[:, 1:-1, 2:], water[:, 1:-1, :-2])
        along = np.minimum(water[:, 2:, 1:-1], water[:, :-2, 1:-1])
        water[:, 1:-1, 1:-1] = np.maximum(ground[:, 1:-1, 1:-1], np.minimum(across, along))
    depth = (water - ground).reshape(len(planes), -1)
    holes = []
    for best in np.argsort(-depth.max(axis=1), kind="stable")[:count]:
        axes, spot = list(planes[best]), np.array(divmod(depth[best].argmax(), _PIXELS))
        holes.append(Hole(float(depth[best].max()), points[:, axes] - low[axes] - (spot - 0.5) * width[axes]))
    return holes


def mutual_neighbours(points: Array) -> Array:
    """2 × pairs of cells, each of which is among the other's nearest."""
    points = np.ascontiguousarray(points, np.float32)
    neighbours = nearest(points, points, min(N_NEIGHBOURS, len(points)))
    start, end = np.repeat(np.arange(len(points)), neighbours.shape[1]), neighbours.ravel()
    return np.array([start, end])[:, (neighbours[end] == start[:, None]).any(axis=1)]


def goes_around(links: Array, angle: Array) -> bool:
    """Whether one can walk all the way round along the links between `mutual_neighbours`.

    Two branches that cross in a plane enclose a hole, but are apart in the other components, so the walk fails.
    """
    turn = np.abs(_wrapped(angle[links[1]] - angle[links[0]]))
    start, end = links[:, turn < 2 * np.pi / _DIRECTIONS]  # a longer step cuts across the middle
    graph = sparse.csr_array((np.ones(len(start)), (start, end)), shape=(len(angle),) * 2)
    island = csgraph.connected_components(graph, directed=False)[1]
    order, parent = csgraph.breadth_first_order(graph, np.argmax(island == np.bincount(island).argmax()))
    # Unwrap the angle along a spanning tree. A link whose ends then differ by a full turn closes the ring.
    unwrapped = np.full(len(angle), np.nan)
    unwrapped[order[0]] = 0
    for cell, step in zip(order[1:], _wrapped(angle[order[1:]] - angle[parent[order[1:]]]), strict=True):
        unwrapped[cell] = unwrapped[parent[cell]] + step
    return bool(np.sum(unwrapped[end] - unwrapped[start] > np.pi) >= _FEWEST_CROSSINGS)


def roundness(cells: Array, loadings: Array) -> float:
    """From 0 to 1, how evenly both the cells and the genes point in every direction of a plane."""
    return min(_evenness(cells, 1), _evenness(loadings, 2))  # a gene that falls lies on the line of one that rises


def _evenness(plane: Array, turns: int) -> float:
    """The weight of the emptiest direction over the mean. Far points count most."""
    angle = np.arctan2(plane[:, 1], plane[:, 0]) * turns % (2 * np.pi)
    direction = (angle / (2 * np.pi) * _DIRECTIONS).astype(np.intp) % _DIRECTIONS
    weight = np.bincount(direction, np.square(plane).sum(axis=1), _DIRECTIONS)
    return float(weight.min() / (weight.mean() + 1e-30))


def _wrapped(angle: Array) -> Array:
    return (angle + np.pi) % (2 * np.pi) - np.pi
