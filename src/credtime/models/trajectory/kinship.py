"""Redraw a tree so that the lineages which the user calls sisters share a segment."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.skeleton import Segment, Skeleton

Clade = frozenset[int]  # lineages

_STEPS = 48  # along each path
_SHORTEST = 3  # of those steps, for a segment


def with_clades(skeleton: Skeleton, given: Sequence[Clade]) -> Skeleton:
    """The data's own clades stay where they agree with those ``given``. Each segment is the mean of its paths."""
    own = [frozenset(np.flatnonzero(on).tolist()) for on in skeleton.on_lineage]
    if set(given) <= set(own):
        return skeleton
    clades = {*given, *(each for each in own if all(_agree(each, other) for other in given))}
    paths, parts_at = _paths(skeleton)
    segments: list[Segment] = []
    ends = [0] * len(paths)

    def grow(clade: Clade, source: int, first: int, origin: Array) -> None:
        inner = [each for each in clades if each < clade]
        children = sorted((each for each in inner if not any(each < other for other in inner)), key=min)
        last = _STEPS
        if children:
            parting = np.median([parts_at[np.ix_([*a], [*b])].max() for a, b in combinations(children, 2)])
            latest = _STEPS - _SHORTEST * _depth(clade, clades)
            last = max(min(max(int(parting), first + _SHORTEST), latest), min(first + 1, _STEPS))
        path = np.vstack([origin, paths[[*clade], min(first + 1, last) : last + 1].mean(axis=0)])
        segments.append(Segment(source, len(segments) + 1, path))
        node = len(segments)
        for child in children:
            grow(child, node, last, path[-1])
        if not children:
            ends[min(clade)] = node

    grow(frozenset(range(len(paths))), 0, 0, paths[0, 0])
    return Skeleton(segments, [0], ends, {})


def _agree(first: Clade, second: Clade) -> bool:
    return first <= second or second <= first or not first & second


def _depth(clade: Clade, clades: set[Clade]) -> int:
    """The most segments that lie beyond its own."""
    return max(sum(lineage in each and each < clade for each in clades) for lineage in clade)


def _paths(skeleton: Skeleton) -> tuple[Array, Array]:
    """Lineages × steps × coordinates, and for each pair the step at which the data has them part."""
    lengths = np.array([len(each.path) - 1 for each in skeleton.segments])
    paths = []
    for route in skeleton.routes:
        points = skeleton.path_along(route)
        steps = np.linspace(0, len(points) - 1, _STEPS + 1)
        paths.append(np.column_stack([np.interp(steps, np.arange(len(points)), column) for column in points.T]))
    shared = (skeleton.on_route.T * lengths) @ skeleton.on_route
    return np.array(paths), _STEPS * shared / np.maximum.outer(np.diag(shared), np.diag(shared))
