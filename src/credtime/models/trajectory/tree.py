"""A tree of curves: paths of evenly spaced states that share a trunk, with a penalty on bending along each."""

from dataclasses import replace

import numpy as np

from credtime.arrays import Array
from credtime.engine.grid import midpoints
from credtime.models.trajectory.track import Cloud, Track, expect, maximise

APART = 3.0  # noise sd at which two lineages are clearly distinct: cutting one Gaussian in half gives 2.7
_RELEASED = (2, 8)  # states before that point that are set free in each round, so that a split can move either way
_FEWEST_STEPS, _MOST_STEPS = 24, 64
_STEPS_PER_ROUND = 3
_SUPPLE, _STIFF = 1 / 18, 1 / 11  # the reach of the penalty, as a share of the longest lineage


def fit_tree(
    cloud: Cloud,
    paths: list[Array],
    start: Track,
    rounds: int,
    ends: list[Array],
    *,
    final: bool = False,
    supple: bool = False,
) -> Track:
    """EM from a polyline for each lineage, and the noise of ``start``. Cells in ``ends[i]`` keep to lineage i.

    Curves are stiff, so that they do not bend out to clusters beside them; but only ``supple`` ones hold a short
    lineage. Smoothing makes lineages part late and slowly, which keeps noise from unzipping the trunk but
    understates the first fates. So the last round of the ``final`` fit lets them part earlier, and at an angle.
    """
    track = start
    for left in reversed(range(rounds)):
        last = final and not left
        track = _mesh(paths, track, 1.1 if last else 0.8)
        penalty = _bending(track, _SUPPLE if supple else _STIFF, last) * len(cloud.points) / len(track.means)
        off_course = np.zeros((len(cloud.points), len(track.means)), np.float32) if ends else None
        for lineage, cells in enumerate(ends):
            off_course[np.ix_(cells, ~track.lineages[:, lineage])] = -8  # type: ignore[index]
        for _ in range(_STEPS_PER_ROUND):
            weights = expect(cloud, track, off_course)[0]
            means, covariance, shift = maximise(cloud, weights, np.eye(len(penalty)), penalty)
            prior = weights.mean(axis=0) + 0.02 / len(means)
            track = replace(track, means=means, covariance=covariance, shift=shift, prior=prior / prior.sum())
        track = _with_loudness(cloud, weights, track)
        paths = paths_of(track)
    return track.timed_by(track.posterior(cloud.points, cloud.design))


def _with_loudness(cloud: Cloud, weights: Array, track: Track) -> Track:
    """Let the noise grow or shrink smoothly with time, as it does when tight progenitors become varied cells."""
    misfit = np.einsum("ij,ij->j", weights, track.misfit(cloud.points, cloud.design)) * track.loudness[track.step]
    steps = np.arange(len(track.loudness))
    near = np.exp(-0.5 * ((steps[:, None] - track.step) / (0.07 * len(steps))) ** 2)
    loudness = (near @ misfit / misfit.sum() + 0.005) / (near @ track.prior + 0.005)
    return replace(track, loudness=loudness)


def paths_of(track: Track) -> list[Array]:
    return [track.means[on] for on in track.lineages.T]


def splits(track: Track) -> tuple[Array, Array, Array, Array]:
    """For each lineage, the one that it stays with longest, and the time at which they part, with its bounds.

    Lineages can be told apart only some way after they part. The split is no later than that, and no earlier than
    a generous extrapolation of their rate of parting.
    """
    on = track.lineages.astype(int)
    shared = on.T @ on - np.diag(on.sum(axis=0) + 1)
    paths, steps = [path @ track.whiten for path in paths_of(track)], []
    for lineage, other in enumerate(shared.argmax(axis=1)):
        clear, lead = _parting(paths[lineage], paths[other], track.loudness)
        first = shared[lineage, other]
        steps.append([first, min(clear - 1.5 * min(lead, _RELEASED[1]), first - 1), max(clear, first + 1)])
    return shared.argmax(axis=1), *np.interp(steps, np.arange(len(track.edges)), track.edges).T


def _mesh(paths: list[Array], noise: Track, reach: float) -> Track:
    """Respace the paths by arc length in noise sd, so that lineages differ in length, and merge their trunks."""
    whiten = noise.whiten
    arcs = [np.r_[0, np.cumsum(np.linalg.norm(np.diff(path, axis=0) @ whiten, axis=1))] for path in paths]
    longest = max(arc[-1] for arc in arcs) + 1e-9
    stride = longest / np.clip(1.5 * longest, _FEWEST_STEPS, _MOST_STEPS)
    n_steps = round(longest / stride) + 3
    loudness = np.interp(np.arange(n_steps) / n_steps, midpoints(len(noise.loudness)), noise.loudness)
    means: list[Array] = []
    routes: list[list[int]] = []
    for path, arc in zip(paths, arcs, strict=True):
        along = stride * np.arange(max(round(arc[-1] / stride) + 1, 3))
        even = np.column_stack([np.interp(along, arc, coordinate) for coordinate in path.T])
        trunks = [
            route[: _together(even @ whiten, np.array(means)[route] @ whiten, loudness, reach)] for route in routes
        ]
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
    return Track(
        np.array(means), noise.covariance, noise.shift, prior, step, lineages, edges, loudness[: len(edges) - 1]
    )


def _together(path: Array, other: Array, loudness: Array, reach: float) -> int:
    """How many states two paths share. Each keeps at least its tip."""
    clear, lead = _parting(path, other, loudness)
    return int(np.clip(round(clear - np.clip(reach * lead, *_RELEASED)), 1, min(len(path), len(other)) - 1))


def _parting(path: Array, other: Array, loudness: Array) -> tuple[float, float]:
    """The step from which two paths stay clearly apart, and how many steps they need to part that far."""
    size = min(len(path), len(other))
    distance = np.linalg.norm(path[:, None] - other, axis=2)
    gap = np.maximum(distance.min(axis=1)[:size], distance.min(axis=0)[:size]) / np.sqrt(loudness[:size])
    gap = np.minimum.accumulate(gap[::-1])[::-1] + 1e-9 * np.arange(size)
    clear, twice = np.interp([APART, 2 * APART], gap, np.arange(size))
    return clear, twice - clear


def _bending(track: Track, reach: float, sharp_forks: bool) -> Array:
    """Squared second differences along the paths, each counted once."""
    routes = [np.flatnonzero(on) for on in track.lineages.T]
    triples = np.unique(np.concatenate([np.column_stack([r[:-2], r[1:-1], r[2:]]) for r in routes]), axis=0)
    if sharp_forks:
        triples = triples[(track.lineages[triples[:, 1]] == track.lineages[triples[:, 2]]).all(axis=1)]
    bends = np.zeros((len(triples), len(track.means)))
    np.put_along_axis(bends, triples, np.array([[1.0, -2.0, 1.0]]), axis=1)
    return (reach * max(map(len, routes))) ** 4 * bends.T @ bends
