"""One lineage, open or closed: a penalised spline with a uniform prior on time, and where its EM starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from credtime.arrays import Array
from credtime.engine.contract import Hints
from credtime.engine.curve import best_coefficients, grid_basis, normal_equations, roughness
from credtime.engine.graph import NeighbourGraph
from credtime.engine.grid import FEWEST_STATES, middles, midpoints, normalise, states_for
from credtime.errors import InputError
from credtime.models.trajectory.breadth import Breadth
from credtime.models.trajectory.capture import cloud_of
from credtime.models.trajectory.states import Cloud, States, apply_hint, rank_edges, weigh
from credtime.numerics.circle import on_circle, phase, wrapped
from credtime.numerics.ranks import ranks
from credtime.prepare.cells import Cells
from credtime.runtime.blocks import dense

# (spline size, rounds). A stiff curve settles the direction before a flexible one could snake through clusters.
_SCHEDULE = ((4, 6), (12, 20))
_STIFFNESS = 1.5e-3
_RIDGE = 1e-3
_MOST_COORDINATES = 15
_LINE_CELLS = 3000
_FAINT = 0.6  # nats a cell by which a curve beats a Gaussian cloud
_SMALL_PANEL = 40
_PLANES_AMONG = 5
_RING_CELLS = 1000


@dataclass(frozen=True)
class Line:
    """A state for each step of time."""

    states: States
    edges: Array  # the time at which each step starts, and the last ends

    @property
    def time(self) -> Array:
        return middles(self.edges)

    def time_of(self, points: Array) -> Array:
        return self.states.posterior(points) @ self.time

    def timed_by(self, points: Array) -> "Line":
        return replace(self, edges=rank_edges(self.states.posterior(points)))

    def reversed(self) -> "Line":
        states = replace(self.states, means=self.states.means[::-1], prior=self.states.prior[::-1])
        return Line(states, 1 - self.edges[::-1])


def fit_line(
    cloud: Cloud,
    start: Array,
    pull: Array | None = None,
    *,
    closed: bool = False,
    monotone: bool = False,
    stiff: bool = False,
) -> tuple[Line, float]:
    """EM from a first time for each cell. Also returns the gain in log evidence for a cell over a Gaussian cloud.

    ``pull`` is the prior precision with which each cell is held at time 0.
    """
    offset = midpoints(FEWEST_STATES) - start[:, None]
    if closed:
        offset = wrapped(offset)
    weights = normalise((-0.5 * (offset / 0.05) ** 2).astype(np.float32))[0]
    pull = np.zeros(len(start)) if pull is None else pull
    floored = replace(cloud, noise_floor=cloud.noise_floor + _RIDGE * np.diag(cloud.scatter))
    for size, rounds in _SCHEDULE[: 1 if stiff else None]:
        penalty = _STIFFNESS * size**3 * roughness(size, periodic=closed) + 1e-4 * np.eye(size)
        for _ in range(rounds):
            states = _maximise(floored, weights, penalty, closed, monotone)
            weights, evidence = _expect(cloud.points, states, pull)
    cloud_evidence = -0.5 * np.linalg.slogdet(2 * np.pi * np.exp(1) * (cloud.scatter + np.diag(cloud.noise_floor)))[1]
    return Line(states, np.linspace(0, 1, len(states) + 1)).timed_by(cloud.points), evidence - cloud_evidence


def _expect(points: Array, states: States, pull: Array) -> tuple[Array, float]:
    """p(state | cell), and the mean log evidence."""
    weights, evidence = weigh(states.misfit(points), np.ones(len(points)), states.prior)
    held = np.flatnonzero(pull)
    evidence[held] += np.log(apply_hint(weights, held, 0.5 * pull[held, None] * midpoints(len(states)) ** 2))
    log_volume = np.log(np.sqrt(2 * np.pi) / np.diag(states.whiten)).sum()
    return weights, float(evidence.mean() - log_volume)


def _maximise(cloud: Cloud, weights: Array, penalty: Array, closed: bool, monotone: bool) -> States:
    """The best curve and noise, laid on a grid whose steps are shorter than the noise."""
    size, (occupancy, sums) = len(penalty), cloud.totals(weights)
    basis = grid_basis(len(occupancy), size, periodic=closed)
    gram, moments = normal_equations(basis, occupancy, sums)
    coefficients = best_coefficients(gram + penalty, moments, monotone=monotone)
    covariance = cloud.noise_about(basis @ coefficients, occupancy, sums, min(size, 10))
    strides = np.diff(basis @ coefficients, axis=0)
    pace = np.sqrt(np.einsum("ij,ji->i", strides, np.linalg.solve(covariance, strides.T)))
    n_steps = states_for(1 / (1.2 * pace.mean() * len(basis) + 1e-9))
    return States.even(grid_basis(n_steps, size, periodic=closed) @ coefficients, covariance)


def weighted_graph(points: Array) -> NeighbourGraph:
    return NeighbourGraph.of(points * points.std(axis=0) / points.std(axis=0).max())  # the leading axes count for most


def find_line(cells: Cells, hints: Hints, *, closed: bool, monotone: bool) -> tuple[Line, int]:
    """One fold's line or loop, and how many of the cells' coordinates it reads. A line needs a root."""
    size = min(int(np.clip(len(cells) // 8, 2, _MOST_COORDINATES)), cells.points.shape[1])
    everyone = cloud_of(cells, size, closed)
    few = cells.some(_LINE_CELLS, hints.named)
    cloud, hints = everyone.take(few), hints.take(few)
    if closed:
        start, pull = _first_phases(cloud, hints), None
    else:
        assert hints.root is not None, "where the user gives no root, the plan has a stand-in"
        graph, root = weighted_graph(cells.points[few]), np.flatnonzero(hints.root)
        start, pull = _first_times(graph, root, hints), _pull_to_root(graph, root)
    line, gain = fit_line(cloud, start, pull, closed=closed, monotone=monotone)
    has_genes = len(cells.genes) > _SMALL_PANEL and not cells.embedded.size
    if gain < _FAINT and not closed and hints.capture is None and has_genes:
        breadth = Breadth.of(cells.points[few], dense(cells.matrix[few]))
        score = breadth.broadest()
        rival, gain = fit_line(cloud, ranks(score if score[root].mean() < 0 else -score), pull, monotone=monotone)
        if gain < _FAINT:
            line = max(line, rival, key=lambda each: breadth.along(each.time_of(cloud.points)))
    return line.timed_by(everyone.points[cells.is_drawn]), size


def line_through(points: Array, graph: NeighbourGraph, root: Array, start: Array) -> Array:
    """The cells' times on one line from the ``root``, with no genes held out."""
    cloud = Cloud.of(points[:, :_MOST_COORDINATES])
    line, _ = fit_line(cloud, start, _pull_to_root(graph, root))
    return line.time_of(cloud.points)


def turned_alike(loops: Sequence[Line], points: Sequence[Array], hints: Hints) -> list[Line]:
    """Turn and mirror each loop onto the capture times or the first loop, and then put the root at phase 0."""

    def placed(loop: Line, cells: Array) -> Array:
        return loop.states.posterior(cells) @ on_circle(loop.time)

    guide = placed(loops[0], points[0]) if hints.capture is None else on_circle(ranks(hints.capture))
    aligned = []
    for loop, cells in zip(loops, points, strict=True):
        mirrors = [loop, loop.reversed()]
        overlap = np.array([np.vdot(placed(mirror, cells), guide) for mirror in mirrors])
        best = int(np.abs(overlap).argmax())
        aligned.append(replace(mirrors[best], edges=mirrors[best].edges + phase(overlap[best])))
    if hints.root is None:
        return aligned
    at_root = np.sum([placed(loop, cells[hints.root]).sum() for loop, cells in zip(aligned, points, strict=True)])
    return [replace(loop, edges=loop.edges - phase(at_root)) for loop in aligned]


def _pull_to_root(graph: NeighbourGraph, root: Array) -> Array:
    pull, core = np.zeros(len(graph.points)), graph.core(root)
    pull[core if len(core) > 5 else graph.neighbours[core]] = max(0.1, len(root) / len(pull)) ** -2
    return pull


def _first_times(graph: NeighbourGraph, root: Array, hints: Hints) -> Array:
    """The ranks of the distance from the root."""
    start = graph.order_from(root)
    if len(hints.ends) == 1:
        (end,) = hints.ends.values()
        start = ranks(start - graph.order_from(np.flatnonzero(end)))
    return start if hints.capture is None else ranks(ranks(hints.capture) + start / 2)


def _first_phases(cloud: Cloud, hints: Hints) -> Array:
    """The capture times, or the angle in whichever plane of two leading components holds the clearest ring."""
    if hints.capture is not None:
        return ranks(hints.capture)
    unit = cloud.points[:, :_PLANES_AMONG] / cloud.points[:, :_PLANES_AMONG].std(axis=0)
    if unit.shape[1] < 2:
        raise InputError("cycle=True needs at least two dimensions, and the data varies in one. Fit a line.")
    angles = [ranks(np.arctan2(a, b)) for a, b in combinations(unit.T, 2)]
    few = np.arange(min(len(unit), _RING_CELLS))
    return max(angles, key=lambda angle: fit_line(cloud.take(few), angle[few], closed=True, stiff=True)[1])
