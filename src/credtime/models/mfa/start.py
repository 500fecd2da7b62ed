"""A start: the star of rays that lies closest to the cells in their first principal components."""

import numpy as np
from scipy.special import ndtr, ndtri

from credtime.arrays import Array
from credtime.data.ranks import ranks
from credtime.engine.graph import Graph
from credtime.models.mfa.features import Features
from credtime.models.mfa.model import Model

_COMPONENTS = 10
_STARTS = 16
_ROUNDS = 20
_MOST_CELLS = 1_000
_ROOT_SHARE = 0.02


def principal_scores(data: Features, seed: int) -> Array:
    """Cells × components, each at its own variance."""
    scores = data.values.leading(min(_COMPONENTS, data.values.shape[0] - 1), seed)
    return scores * np.linalg.norm(data.values.transposed_times(scores), axis=0) / len(scores)


def around_root(scores: Array, root: Array) -> Array:
    """Positions of the root's cells, or of their neighbours where they are too few to average out the noise."""
    wanted = max(int(_ROOT_SHARE * len(scores)), 5)
    if root.sum() >= wanted:
        return np.flatnonzero(root)
    return np.argsort(np.sum((scores - scores[root].mean(axis=0)) ** 2, axis=1), kind="stable")[:wanted]


def star(scores: Array, branches: int, root: Array | None, random: np.random.Generator) -> tuple[Array, Array]:
    """Each cell's arm, and its distance from the junction. The trunk is arm 0, and ends at the point ``root``.

    Any arm of a star could be its trunk (thesis 4.3). Without a root, it is the one that points away from the rest.
    """
    points = scores[random.permutation(len(scores))[:_MOST_CELLS]]
    lines = _first_lines(points, branches + 1, root, random)
    for _ in range(_ROUNDS):
        arm, reach, _ = _nearest(points, lines, root is not None)
        design = np.concatenate([np.ones_like(reach)[:, None], reach[:, None] * _one_hot(arm, branches + 1)], axis=1)
        # A little weight on the last lines keeps an empty arm where it was.
        gram, moments = design @ design.swapaxes(1, 2) + 1e-3 * np.eye(branches + 2), design @ points + 1e-3 * lines
        if root is not None:  # as if many cells sat at the trunk's far end
            gram[:, :2, :2] += len(points)
            moments[:, :2] += len(points) * root
        lines = np.linalg.solve(gram, moments)
    lines = lines[np.argmin(_nearest(points, lines, root is not None)[2])]
    lengths = np.linalg.norm(lines[1:], axis=1) + 1e-12
    arm, reach, _ = (x[0] for x in _nearest(scores, lines[None], root is not None))
    directions = lines[1:] / lengths[:, None]
    trunk = 0 if root is not None else np.argmin(directions @ directions.sum(axis=0))
    return (arm - trunk) % (branches + 1), reach * lengths[arm]


def bent_line(scores: Array, near: Array) -> tuple[Array, Array]:
    """As `star`, for one lineage. The closest two rays would follow a nuisance, so go by the way from the root."""
    graph = Graph.of(scores)
    way = ranks(graph.distance_from(graph.core(near))) - 0.5
    return (way > 0).astype(np.intp), np.abs(way)


def positions(model: Model, arm: Array, distance: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """The model's arms and positions for a `star`, with each ray as long as the prior on time expects."""
    offset = ndtri(np.clip(np.mean(arm > 0), 0.05, 0.95))
    side = np.where(arm > 0, 1, -1)
    ahead = side * offset
    expected = 1 + offset**2 + ahead * np.exp(-(offset**2) / 2) / np.sqrt(2 * np.pi) / ndtr(ahead)
    found = np.bincount(arm, distance**2)[arm] / np.bincount(arm)[arm]
    position = side * distance * np.sqrt(expected / (found + 1e-12))
    if model.has_trunk:
        return arm, position
    return np.where(arm > 0, arm - 1, random.integers(model.branches, size=len(arm))), position - offset


def _first_lines(points: Array, n_arms: int, root: Array | None, random: np.random.Generator) -> Array:
    """Starts × (junction, then each arm's direction) × components. Tips are cells far from the tips before them."""
    tips = np.empty((_STARTS, n_arms, points.shape[1]))
    gap = np.tile(np.sum(points**2, axis=1), (_STARTS, 1))
    for arm in range(n_arms):
        chosen = np.argmax(2 * np.log(gap + 1e-12) + random.gumbel(size=gap.shape), axis=1)
        tips[:, arm] = points[chosen] if arm or root is None else root
        distance = np.sum((points - tips[:, arm, None]) ** 2, axis=2)
        gap = np.minimum(gap, distance) if arm else distance
    junction = np.einsum("sa,sap->sp", random.dirichlet(np.full(n_arms, 2.0), _STARTS), tips)[:, None]
    return np.concatenate([junction, tips - junction], axis=1)


def _nearest(points: Array, lines: Array, rooted: bool) -> tuple[Array, Array, Array]:
    """For each start: every point's arm, how far along it lies, and the total squared distance less a constant."""
    inner = lines @ points.T
    gram = lines @ lines.swapaxes(1, 2)
    along = inner[:, 1:] - gram[:, 1:, :1]
    length = np.einsum("sii->si", gram)[:, 1:, None] + 1e-12
    reach = np.maximum(along / length, 0)
    if rooted:
        np.minimum(reach[:, 0], 1, out=reach[:, 0])
    gain = reach * (2 * along - reach * length)
    arm = gain.argmax(axis=1)
    left = len(points) * gram[:, 0, 0] - np.sum(2 * inner[:, 0] + gain.max(axis=1), axis=1)
    return arm, np.take_along_axis(reach, arm[:, None], axis=1)[:, 0], left


def _one_hot(arm: Array, n_arms: int) -> Array:
    return arm[:, None] == np.arange(n_arms)[:, None]
