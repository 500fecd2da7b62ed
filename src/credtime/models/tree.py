"""A tree of curves: paths of evenly spaced states that share a trunk, with a penalty on bending along each."""

from dataclasses import replace

import numpy as np

from credtime.arrays import Array
from credtime.models.track import Cloud, Track, expect, maximise

APART = 2.0  # lineages share their states until they are this many noise sd apart
_RELEASED = 2  # shared states set free in each round, so that a split can move either way
_FEWEST_STEPS, _MOST_STEPS = 24, 64
_STEPS_PER_ROUND = 3
_SMOOTHING = 1 / 16  # the reach of the penalty, as a share of the longest lineage


def fit_tree(cloud: Cloud, paths: list[Array], start: Track, rounds: int, ends: list[Array]) -> Track:
    """EM from a polyline for each lineage, and the noise of ``start``. Cells in ``ends[i]`` keep to lineage i."""
    track = start
    for _ in range(rounds):
        track = _mesh(paths, track)
        penalty = _bending(track) * len(cloud.points) / len(track.means)
        off_course = np.zeros((len(cloud.points), len(track.means)), np.float32) if ends else None
        for lineage, cells in enumerate(ends):
            off_course[np.ix_(cells, ~track.lineages[:, lineage])] = -8  # type: ignore[index]
        for _ in range(_STEPS_PER_ROUND):
            weights = expect(cloud, track, off_course)[0]
            means, covariance, shift = maximise(cloud, weights, np.eye(len(penalty)), penalty)
            prior = weights.mean(axis=0) + 0.02 / len(means)
            track = replace(track, means=means, covariance=covariance, shift=shift, prior=prior / prior.sum())
        paths = paths_of(track)
    return track.timed_by(track.posterior(cloud.points, cloud.design))


def paths_of(track: Track) -> list[Array]:
    return [track.means[on] for on in track.lineages.T]


def splits(track: Track) -> tuple[Array, Array, Array, Array]:
    """For each lineage, the one that it stays with longest, and the time at which they part, with its bounds.

    Lineages can be told apart only some way after they part. The split is no later than that, and its time is found
    by running their rate of parting backwards.
    """
    on = track.lineages.astype(int)
    shared = on.T @ on - np.diag(on.sum(axis=0) + 1)
    paths, steps = [path @ track.whiten for path in paths_of(track)], []
    for lineage, other in enumerate(shared.argmax(axis=1)):
        size = min(len(paths[lineage]), len(paths[other]))
        gap = np.maximum.accumulate(np.linalg.norm(paths[lineage][:size] - paths[other][:size], axis=1))
        clear, twice = np.interp([APART, 2 * APART], gap + 1e-9 * np.arange(size), 0.5 + np.arange(size))
        first = min(shared[lineage, other], 2 * clear - twice)
        steps.append([first, first - (clear - first) / 2, clear])
    return shared.argmax(axis=1), *np.interp(steps, np.arange(len(track.edges)), track.edges).T


def _mesh(paths: list[Array], noise: Track) -> Track:
    """Respace the paths by arc length in noise sd, so that lineages differ in length, and merge their trunks."""
    whiten = noise.whiten
    arcs = [np.r_[0, np.cumsum(np.linalg.norm(np.diff(path, axis=0) @ whiten, axis=1))] for path in paths]
    longest = max(arc[-1] for arc in arcs) + 1e-9
    stride = longest / np.clip(1.5 * longest, _FEWEST_STEPS, _MOST_STEPS)
    means: list[Array] = []
    routes: list[list[int]] = []
    for path, arc in zip(paths, arcs, strict=True):
        along = stride * np.arange(max(round(arc[-1] / stride) + 1, 3))
        even = np.column_stack([np.interp(along, arc, coordinate) for coordinate in path.T])
        trunks = [route[: _together(even @ whiten, np.array(means)[route] @ whiten)] for route in routes]
        trunk = max(trunks, key=len, default=[])
        for state, point in zip(trunk, even, strict=False):
            means[state] = (means[state] + point) / 2
        routes.append(trunk + list(range(len(means), len(means) + len(even) - len(trunk))))
        means.extend(even[len(trunk) :])
    lineages, step = np.zeros((len(means), len(routes)), bool), np.zeros(len(means), np.intp)
    for lineage, route in enumerate(routes):
        lineages[route, lineage], step[route] = True, np.arange(len(route))
    prior = lineages.sum(axis=1) / lineages.sum()
    edges = np.r_[0, np.cumsum(np.bincount(step, prior))]
    return Track(np.array(means), noise.covariance, noise.shift, prior, step, lineages, edges)


def _together(path: Array, other: Array) -> int:
    """How many states two paths share. Each keeps at least its tip."""
    size = min(len(path), len(other))
    distance = np.linalg.norm(path[:, None] - other, axis=2)
    apart = np.maximum(distance.min(axis=1)[:size], distance.min(axis=0)[:size]) > APART
    return int(np.clip(np.r_[apart, True].argmax() - _RELEASED, 1, size - 1))


def _bending(track: Track) -> Array:
    """Squared second differences along the paths, each counted once."""
    routes = [np.flatnonzero(on) for on in track.lineages.T]
    triples = np.unique(np.concatenate([np.column_stack([r[:-2], r[1:-1], r[2:]]) for r in routes]), axis=0)
    bends = np.zeros((len(triples), len(track.means)))
    np.put_along_axis(bends, triples, np.array([[1.0, -2.0, 1.0]]), axis=1)
    return (_SMOOTHING * max(map(len, routes))) ** 4 * bends.T @ bends
