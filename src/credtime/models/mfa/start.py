"""A start: the star of rays that lies closest to the cells in their first principal components.

What the user knows of genes on branches (thesis 4.3) then tells the trunk and each lineage from the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtr, ndtri

from credtime.arrays import Array
from credtime.engine.curve import fit_curve, grid_basis
from credtime.engine.graph import NeighbourGraph
from credtime.engine.grid import midpoints
from credtime.models.mfa.damping import without_modules
from credtime.models.mfa.features import Features
from credtime.models.mfa.model import Model
from credtime.models.nuisance import components_beside_cycle, depth_shift
from credtime.numerics.ranks import ranks
from credtime.prepare.cells import Cells
from credtime.prepare.nuisance.depth import depth_columns
from credtime.prepare.standardised import Scaling, Standardised, standardise
from credtime.runtime.blocks import Blocks

_COMPONENTS = 10
_STARTS = 16
_ROUNDS = 20
_STEPS = 24
_MOST_CELLS = 1_000
_ROOT_SHARE = 0.02


@dataclass(frozen=True)
class Start:
    """What the fits of every number of lineages begin from."""

    data: Features  # in memory
    values: Array  # its fitted features
    scores: Array  # cells × PCs, each at its own variance
    root: Array | None  # the positions of the cells around the root
    graph: NeighbourGraph
    signal: float  # the first PC's variance, over the most that pure noise would give
    log_depth: Array  # centred; zeros where the values are not counts

    @classmethod
    def of(cls, data: Features, cells: Cells, root: Array | None, seed: int, *, counts: bool) -> "Start":
        """With ``counts``, the shift that depth gives their logs is taken out."""
        values = data.dense()[0]
        fitted = data.values if values.shape == data.values.shape else _as_it_is(values)
        scores = fitted.leading(min(_COMPONENTS, len(values) - 1), seed)
        loadings = fitted.transposed_times(scores) / len(scores)
        length = np.linalg.norm(loadings, axis=0) + 1e-12
        scores, log_depth = scores * length, np.zeros(len(scores))
        if counts:
            scores -= depth_shift(cells, data.values.scaling, loadings / length)
            log_depth = depth_columns(cells.size)[:, 0]
        beside_cycle = components_beside_cycle(fitted, cells, seed, counts=counts)
        scores = without_modules(scores) if beside_cycle is None else beside_cycle
        variance = np.einsum("ij,ij->j", values, values, dtype=float) / len(values)
        noise = (np.sqrt(variance.max()) + np.sqrt(variance.sum() / len(values))) ** 2  # Marchenko and Pastur
        near = None if root is None else _around_root(scores, root)
        return cls(
            data,
            values,
            scores,
            near,
            NeighbourGraph.of(scores),
            float(length[0] ** 2 / noise),
            log_depth - log_depth.mean(),
        )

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
    points = scores[:_MOST_CELLS]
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


def bent_line(graph: NeighbourGraph, near: Array) -> tuple[Array, Array]:
    """As `star`, for one lineage. The closest two rays would follow a nuisance, so go by the way from the root."""
    way = ranks(graph.distance_from(graph.core(near)))
    # The graph takes detours through modules, which a cubic with correlated noise does not.
    weights = np.eye(_STEPS, dtype=np.float32)[(way * _STEPS).astype(int)]
    curve = fit_curve(graph.points - graph.points.mean(axis=0), weights, grid_basis(_STEPS, 4), _ROUNDS // 2)
    way = ranks(curve.weights @ midpoints(_STEPS)) - 0.5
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


@dataclass(frozen=True)
class BranchGenes:
    lineages: Sequence[str]  # the names of as many as may be fitted
    signs: Array  # features × (trunk, then lineages): 1 rises with time, −1 falls, 0 is flat, NaN was not said

    @property
    def is_stated(self) -> Array:
        """For each feature."""
        return np.isfinite(self.signs).sum(axis=1) > 0

    @property
    def settles_the_trunk(self) -> bool:
        """Whether they say which end is the start: of the trunk itself, or of two lineages."""
        has_genes = np.nansum(np.abs(self.signs), axis=0) > 0
        return bool(has_genes[0] or has_genes[1:].sum() >= min(2, len(self.lineages)))

    def assign(self, model: Model, values: Array, ray: Array, distance: Array, *, rooted: bool) -> tuple[Model, Array]:
        """Give each ray of a star the part that suits its genes best. Returns the model and each cell's new arm.

        Ray 0 stays the trunk where it leads to the root, or where the genes do not say otherwise.
        """
        rays = np.arange(model.branches + 1)
        if not self.is_stated.any():
            return replace(model, names=tuple(self.lineages[: model.branches])), ray
        along = distance[:, None] * (ray[:, None] == rays) / (distance.std() + 1e-12)
        outwards = np.linalg.lstsq(np.column_stack([along, np.ones(len(ray))]), values[:, self.is_stated])[0][:-1]
        signs = self.signs[self.is_stated] * np.r_[-1, np.ones(len(self.lineages))]  # time runs inwards on the trunk
        fit = outwards @ np.nan_to_num(signs) - np.abs(outwards) @ (signs == 0)
        fit -= 1e-6 * np.arange(fit.shape[1])  # of names that are alike, the first
        fit[:, 0] += 1e6  # some ray must be the trunk
        fit[0, 0] += 1e6 if rooted else 1e-3
        part = linear_sum_assignment(fit, maximize=True)[1]
        parts = np.sort(part)
        names = tuple(self.lineages[i - 1] for i in parts[1:])
        signs = self.signs[:, parts if model.has_trunk else parts[1:]]
        return replace(model, names=names, signs=signs), np.searchsorted(parts, part)[ray]
