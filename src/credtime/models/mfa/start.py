"""A start: the star of rays that lies closest to the cells in their first principal components."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from credtime.arrays import Array
from credtime.engine.graph import Graph
from credtime.models.mfa.features import Features
from credtime.models.mfa.model import Model
from credtime.models.mfa.nuisance import without_modules
from credtime.models.shallow import DepthShift
from credtime.numerics.ranks import ranks
from credtime.prepare.standardised import Scaling, Standardised, standardise
from credtime.runtime.blocks import Blocks

_COMPONENTS = 10
_STARTS = 16
_ROUNDS = 20
_MOST_CELLS = 1_000
_ROOT_SHARE = 0.02


@dataclass(frozen=True)
class Start:
    """What the fits of every number of lineages begin from."""

    data: Features  # in memory
    values: Array  # its fitted features, with the batches regressed out
    scores: Array  # cells × PCs, each at its own variance
    root: Array | None  # the positions of the cells around the root
    graph: Graph
    signal: float  # the first PC's variance, over the most that pure noise would give
    log_depth: Array  # centred; zeros where the values are not counts

    @classmethod
    def of(cls, data: Features, root: Array | None, branches: int, depth: DepthShift | None, seed: int) -> "Start":
        raw = values = np.array(data.dense(np.zeros(0))[0])
        if data.batches.size:
            gram, products = data.batch_sums
            values = data.dense(np.linalg.solve(gram + 1e-3 * np.eye(gram.shape[1]), products[..., None])[..., 0])[0]
        net = data.values if values.shape == data.values.shape and values is raw else _as_it_is(values)
        scores = net.leading(min(_COMPONENTS, len(values) - 1), seed)
        loadings = net.transposed_times(scores) / len(scores)
        length = np.linalg.norm(loadings, axis=0) + 1e-12
        options = [scores * length if depth is None else depth.taken_from(scores * length, loadings / length)]
        if data.batches.size:
            # Batches that differ in stage lie on one fork only if the part of their shifts along it is left in.
            options.append(options[0] + (raw - values) @ (loadings / length))
            options.sort(key=lambda points: star(points, max(branches, 2), None, np.random.default_rng(seed))[2])
        scores = without_modules(options[0])
        variance = np.einsum("ij,ij->j", values, values, dtype=float) / len(values)
        noise = (np.sqrt(variance.max()) + np.sqrt(variance.sum() / len(values))) ** 2  # Marchenko and Pastur
        near = None if root is None else _around_root(scores, root)
        log_depth = np.zeros(len(scores)) if depth is None else depth.columns[:, 0]
        return cls(data, values, scores, near, Graph.of(scores), float(length[0] ** 2 / noise), log_depth)

    @property
    def root_point(self) -> Array | None:
        return None if self.root is None else self.scores[self.root].mean(axis=0)


def _as_it_is(values: Array) -> Standardised:
    unchanged = Scaling(np.zeros((1, values.shape[1])), np.ones(values.shape[1]), np.zeros(0))
    return standardise(Blocks.of(values), None, unchanged)


def _around_root(scores: Array, root: Array) -> Array:
    """Positions of the root's cells, or of their neighbours where they are too few to average out the noise."""
    wanted = max(int(_ROOT_SHARE * len(scores)), 5)
    if root.sum() >= wanted:
        return np.flatnonzero(root)
    return np.argsort(np.sum((scores - scores[root].mean(axis=0)) ** 2, axis=1), kind="stable")[:wanted]


def star(scores: Array, branches: int, root: Array | None, random: np.random.Generator) -> tuple[Array, Array, float]:
    """Each cell's arm and distance from the junction, and the sum of squares that is left.

    The trunk is arm 0, and ends at the point ``root``. Any arm of a star could be its trunk (thesis 4.3).
    Without a root, it is the one that points away from the rest.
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
    arm, reach, left = (x[0] for x in _nearest(scores, lines[None], root is not None))
    directions = lines[1:] / lengths[:, None]
    trunk = 0 if root is not None else np.argmin(directions @ directions.sum(axis=0))
    return (arm - trunk) % (branches + 1), reach * lengths[arm], float(left + np.sum(scores**2))


def bent_line(graph: Graph, near: Array) -> tuple[Array, Array]:
    """As `star`, for one lineage. The closest two rays would follow a nuisance, so go by the way from the root."""
    way = ranks(graph.distance_from(graph.core(near))) - 0.5
    return (way > 0).astype(np.intp), np.abs(way)


def positions(model: Model, arm: Array, distance: Array, early: int) -> tuple[Array, Array]:
    """The model's arms and positions for a `star`, with each ray as long as the prior on time expects.

    In the published model, the trunk's cells go to the lineage ``early``.
    """
    offset = ndtri(np.clip(np.mean(arm > 0), 0.05, 0.95))
    side = np.where(arm > 0, 1, -1)
    ahead = side * offset
    expected = 1 + offset**2 + ahead * np.exp(-(offset**2) / 2) / np.sqrt(2 * np.pi) / ndtr(ahead)
    found = np.bincount(arm, distance**2)[arm] / np.bincount(arm)[arm]
    position = side * distance * np.sqrt(expected / (found + 1e-12))
    if model.has_trunk:
        return arm, position
    return np.where(arm > 0, arm - 1, early), position - offset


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
