"""Find where lineages end, and keep those that the data supports.

A fork opens up with time, while batches, the cell cycle and on/off modules are there from the start. So a lineage
must stand out against the spread of the earliest cells, as well as against the noise of the whole tree.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.data.neighbours import nearest
from credtime.engine.graph import Graph
from credtime.models.trajectory.line import fit_line
from credtime.models.trajectory.track import Cloud, Track, expect
from credtime.models.trajectory.tree import APART, fit_tree, paths_of

MOST_LINEAGES = 12
AUTO_LINEAGES = 7
SUPPORTED = 4.0  # noise sd between a lineage's late cells and the rest of the tree
_SMALLEST_SHARE = 0.02
_FEWEST_CELLS = 8
_SHORTEST = 1 / 3  # of the longest lineage: less than that is variety among the root's cells
_EARLY = 0.25
_CENTRES = 40
_ROUNDS = 4


def find_tree(
    cloud: Cloud, start: Array, count: int, ends: list[Array], *, support: float = SUPPORTED, supple: bool = True
) -> tuple[Track, list[int]]:
    """A tree of at most ``count`` supported lineages, the named ``ends`` first, and which of those it kept.

    ``support`` is the `separation` that a lineage needs. With 0, all are kept.
    """
    line = fit_line(cloud, start, stiff=True)[0]
    early = _early_noise(cloud, line)
    points = cloud.points - cloud.design @ line.shift
    # A line through a fork takes the fork for noise, so the plain start is given less.
    starts = [(_quietened(points @ early.whiten), early), (points, replace(line, covariance=line.covariance / 4))]
    trees = [
        fit_tree(cloud, _skeleton(space, points, cloud.anchors, count, ends), noise, _ROUNDS, ends, supple=supple)
        for space, noise in starts
    ]
    track = max(trees, key=lambda tree: expect(cloud, tree)[1])
    track = fit_tree(cloud, paths_of(track), track, _ROUNDS, ends, supple=supple)
    named = list(range(len(ends)))
    while support and (size := track.lineages.shape[1]) > 1:
        # The user vouches for a named end, so it only has to be distinct, and it is the last to go.
        is_named = np.arange(size) < len(named)
        margin = separation(cloud, track, early) / np.where(is_named, APART, support)
        if margin.min() >= 1:
            break
        weakest = size - 1 - int(np.where(margin < 1, margin + is_named, np.inf)[::-1].argmin())
        named = [end for i, end in enumerate(named) if i != weakest]
        paths = [path for i, path in enumerate(paths_of(track)) if i != weakest]
        track = fit_tree(cloud, paths, track, 2, [ends[end] for end in named], supple=supple)
    return fit_tree(cloud, paths_of(track), track, 3 if supple else 1, [ends[end] for end in named], final=True), named


def separation(cloud: Cloud, track: Track, early: Track) -> Array:
    """How far each lineage's last cells lie from all other lineages, in noise sd; 0 for a tiny or short one."""
    result = np.zeros(track.lineages.shape[1])
    fewest = max(_SMALLEST_SHARE, _FEWEST_CELLS / len(cloud.points))
    for lineage, on in enumerate(track.lineages.T):
        own = np.flatnonzero(track.own[:, lineage])
        behind = np.cumsum(track.prior[own][::-1])[::-1]
        if behind[0] >= fewest and on.sum() >= _SHORTEST * len(track.loudness):
            tip = own[np.flatnonzero(behind >= fewest / 2)[-1]]
            gaps = np.delete(track.means, own, axis=0) - track.means[tip]
            local = track.whiten / np.sqrt(track.loudness[track.step[tip]])
            result[lineage] = min(np.linalg.norm(gaps @ whiten, axis=1).min() for whiten in (local, early.whiten))
    return result


def tip_cells(cloud: Cloud, track: Track) -> list[Array]:
    """The last few cells of each lineage."""
    weights = track.posterior(cloud.points, cloud.design)
    lateness = weights @ (track.own * (1 + track.time[:, None]))
    counts = np.maximum(weights.sum(axis=0) @ track.own / 5, 3).astype(int)
    return [np.argsort(-column, kind="stable")[:count] for column, count in zip(lateness.T, counts, strict=True)]


def _early_noise(cloud: Cloud, line: Track) -> Track:
    """The line, with the covariance of its earliest cells in place of its own."""
    weights = line.posterior(cloud.points, cloud.design)
    residuals = cloud.points - cloud.design @ line.shift - weights @ line.means
    size = residuals.shape[1]
    early = np.argsort(weights @ line.time, kind="stable")[: max(int(_EARLY * len(weights)), 2 * size)]
    covariance = np.atleast_2d(np.cov(residuals[early], rowvar=False))
    floor = np.median(np.linalg.eigvalsh(line.covariance)) * (0.1 + size / len(early))
    return replace(line, covariance=covariance + floor * np.eye(size) + np.diag(cloud.noise_floor))


def _quietened(whitened: Array) -> Array:
    """Shrink the directions that hold little more than noise."""
    variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(whitened, rowvar=False)))
    return whitened @ (axes * np.clip(1 - 1 / np.maximum(variance, 1e-9), 0.05, 1))


def _skeleton(space: Array, points: Array, anchors: Array, count: int, ends: list[Array]) -> list[Array]:
    """Shortest paths in ``space`` over k-means centres, from the root to the tips that most cells are nearer to."""
    graph = Graph.of(space)
    space = graph.points
    label = _k_means(space, int(np.clip(len(space) // 15, 4, _CENTRES)))
    member = np.eye(label.max() + 1)[label]
    size = member.sum(axis=0)
    centres = member.T @ space / size[:, None]
    distance = np.linalg.norm(centres[:, None] - centres, axis=2)
    contact = member.T @ member[graph.neighbours].mean(axis=1)
    contact = (contact + contact.T) / np.sqrt(np.outer(size, size))
    cost = distance / np.sqrt(contact + 2e-4)  # even a long way round through cells beats a jump

    def centre_of(cells: Array) -> int:
        return int(np.linalg.norm(centres - space[graph.core(cells)].mean(axis=0), axis=1).argmin())

    root = centre_of(anchors)
    length, parent = csgraph.dijkstra(cost + 1e-9, indices=root, return_predecessors=True)
    order = np.argsort(length, kind="stable")
    routes = {root: [root]}
    for centre in order[1:]:
        routes[centre] = [*routes[parent[centre]], centre]
    tips = [centre_of(cells) for cells in ends]
    while len(tips) < count:
        covered = [root, *(centre for tip in tips for centre in routes[tip])]
        open_tips = [centre for centre in order if centre not in covered]
        if not open_tips:
            break
        tips.append(min(open_tips, key=lambda tip: size @ distance[:, covered + routes[tip]].min(axis=1) ** 2))
    return [(member.T @ points / size[:, None])[routes[tip]] for tip in tips or [root]]


def _k_means(points: Array, size: int) -> Array:
    """Labels after a few of Lloyd's rounds. The cells come in random order, so the first few make a fair start."""
    centres = points[:size]
    for _ in range(10):
        label = np.unique(nearest(points, centres, 1)[0][:, 0], return_inverse=True)[1]
        member = np.eye(label.max() + 1, dtype=np.float32)[label]
        centres = member.T @ points / member.sum(axis=0)[:, None]
    return label
