"""Fit a track without each gene fold, each from its own start, and bring them to one direction and labelling."""

from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from credtime.arrays import Array
from credtime.blocks import dense
from credtime.data.breadth import Breadth
from credtime.data.cells import Cells
from credtime.data.ranks import ranks
from credtime.engine.curve import spline_basis
from credtime.engine.graph import Graph
from credtime.errors import InputError
from credtime.machine import in_parallel
from credtime.models.trajectory.line import fit_line
from credtime.models.trajectory.lineages import find_tree, tip_cells
from credtime.models.trajectory.track import Cloud, Track

N_COORDINATES = 15
_FAINT = 0.6  # nats a cell by which a curve beats a Gaussian cloud
_FAINT_TRUST = 0.75
_SMALL_PANEL = 40
_CELL_FOLDS = 10
_PLANES_AMONG = 5
_RING_CELLS = 1000
_CAPTURE_SD = 0.12  # of a capture time's rank about the cell's own, at the least


@dataclass(frozen=True)
class Shape:
    """What the user knows of the trajectory. Cells are given by their positions in the sample."""

    root: Array | None = None
    lineages: int = 1  # at most
    ends: list[Array] = field(default_factory=list)
    closed: bool = False
    monotone: bool = False
    capture: Array | None = None
    measured: Array | None = None  # its `capture_columns`


@dataclass(frozen=True)
class Fold:
    """One fold's fit, with what the checks need to judge it."""

    cloud: Cloud
    start: Array
    gap: float
    track: Track
    named: list[int]  # which of the user's ends the first lineages are
    found: int  # the lineages that it found by itself

    def weights(self) -> Array:
        return self.track.posterior(self.cloud.points, self.cloud.design)

    def time(self) -> Array:
        return self.weights() @ self.track.time


def weighted_graph(points: Array) -> Graph:
    return Graph.of(points * points.std(axis=0) / points.std(axis=0).max())  # trust the leading axes most


def fit_fold(cells: Cells, shape: Shape) -> Fold:
    points, design, fold = cells.points, cells.design[:, :0], cells.fold or 0
    graph = weighted_graph(points)
    cloud = _cloud(points, design, shape, graph)
    start = _start(cloud, shape, graph)
    if shape.lineages > 1:
        # Two lineages may have to pass by other clusters, which takes stiff curves. A short one takes supple ones.
        track, named = find_tree(cloud, start, shape.lineages, shape.ends, supple=shape.lineages > 2)
        if shape.lineages == 2 > track.lineages.shape[1]:
            track, named = find_tree(cloud, start, 2, shape.ends)
        if track.lineages.shape[1] > 1:
            return Fold(cloud, start, graph.gap, track, named, track.lineages.shape[1])

    # Each fold also leaves out some cells, so that the spread of the folds includes the curve's own uncertainty.
    kept = np.flatnonzero((np.arange(len(points)) - fold) % _CELL_FOLDS)

    def line_from(start: Array) -> tuple[Fold, float]:
        track, gain = fit_line(cloud.take(kept), start[kept], closed=shape.closed, monotone=shape.monotone)
        # A faint curve is partly fitted to noise, and its intervals would be too narrow.
        track = replace(track, trust=float(np.interp(gain, [0, _FAINT], [_FAINT_TRUST, 1])))
        return Fold(cloud, start, graph.gap, track.timed_by(track.posterior(cloud.points, cloud.design)), [], 1), gain

    line, gain = line_from(start)
    if (
        gain < _FAINT
        and not shape.closed
        and shape.capture is None
        and (genes := dense(cells.matrix)).shape[1] > _SMALL_PANEL
        and not cells.embedded.size
    ):
        breadth = Breadth.of(points, genes)
        score = breadth.broadest()
        rival, gain = line_from(ranks(score if score[shape.root].mean() < 0 else -score))
        if gain < _FAINT and _breadth_along(breadth, rival.time()) > _breadth_along(breadth, line.time()):
            return rival
    return line


def _breadth_along(breadth: Breadth, time: Array) -> float:
    """The genes' mean multiple correlation with a cubic in this order."""
    basis = np.linalg.qr(spline_basis(ranks(time), 4))[0]
    return float(np.linalg.norm(breadth.correlation @ (breadth.unit.T @ basis), axis=1).mean() / np.sqrt(len(time)))


def _cloud(points: Array, design: Array, shape: Shape, graph: Graph) -> Cloud:
    points = points[:, : int(np.clip(len(points) // 8, 2, N_COORDINATES))]
    floor, anchors, spread = np.zeros(points.shape[1]), np.zeros(0, np.intp), 1.0
    if shape.root is not None and not shape.closed:
        core = graph.core(shape.root)
        anchors = core if len(core) > 5 else np.unique(graph.neighbours[core])
        spread = max(0.1, len(shape.root) / len(points))
    if shape.measured is not None:
        floor = np.r_[floor, np.full(shape.measured.shape[1], _CAPTURE_SD**2)]
        points = np.hstack([points, shape.measured])
    return Cloud(np.ascontiguousarray(points, np.float32), design, floor, anchors, spread)


def _start(cloud: Cloud, shape: Shape, graph: Graph) -> Array:
    """A first time for each cell: its distance from the root, or its angle in a plane."""
    if shape.closed or shape.root is None:
        return _best_angle(cloud) if shape.capture is None else ranks(shape.capture)
    start = ranks(graph.distance_from(graph.core(shape.root)))
    if len(shape.ends) == 1:
        start = ranks(start - ranks(graph.distance_from(graph.core(shape.ends[0]))))
    return start if shape.capture is None else ranks(ranks(shape.capture) + start / 2)


def _best_angle(cloud: Cloud) -> Array:
    """The angle in whichever plane of two leading components holds the clearest ring."""
    unit = cloud.points[:, :_PLANES_AMONG] / cloud.points[:, :_PLANES_AMONG].std(axis=0)
    if unit.shape[1] < 2:
        raise InputError("cycle=True needs at least two dimensions, and the data varies in one. Fit a line.")
    angles = [ranks(np.arctan2(a, b)) for a, b in combinations(unit.T, 2)]
    few = np.arange(min(len(unit), _RING_CELLS))
    return max(angles, key=lambda angle: fit_line(cloud.take(few), angle[few], closed=True, stiff=True)[1])


def capture_columns(capture_rank: Array, closed: bool) -> Array:
    """The capture time as further coordinates. Its likelihood given the time acts as each cell's prior."""
    rank = capture_rank[:, None]
    columns = np.hstack([np.cos(2 * np.pi * rank), np.sin(2 * np.pi * rank)]) / (2 * np.pi) if closed else rank - 0.5
    return columns.astype(np.float32)


def align(folds: list[Fold], shape: Shape) -> list[Fold]:
    if shape.closed:
        return _align_loops(folds, shape)
    return _align_trees(folds, shape) if shape.lineages > 1 else _align_lines(folds, shape)


def _align_lines(folds: list[Fold], shape: Shape) -> list[Fold]:
    """Point the folds the same way, and then all of them away from the root."""
    times = np.array([fold.time() for fold in folds]) - 0.5
    sign = np.where(times @ times[np.abs(times @ times.T).sum(axis=0).argmax()] < 0, -1, 1)
    if (sign @ times)[shape.root].mean() > 0:
        sign = -sign
    return [f if s > 0 else replace(f, track=f.track.reversed()) for f, s in zip(folds, sign, strict=True)]


def _align_loops(folds: list[Fold], shape: Shape) -> list[Fold]:
    """Turn and mirror each loop onto the capture times or the first loop, and then put the root at phase 0."""

    def on_circle(fold: Fold) -> Array:
        return fold.weights() @ np.exp(2j * np.pi * fold.track.time)

    def turned(fold: Fold, by: float) -> Fold:
        return replace(fold, track=replace(fold.track, edges=fold.track.edges + by))

    guide = on_circle(folds[0]) if shape.capture is None else np.exp(2j * np.pi * ranks(shape.capture))
    aligned = []
    for fold in folds:
        mirrors = [fold, replace(fold, track=fold.track.reversed())]
        overlap = np.array([np.vdot(on_circle(mirror), guide) for mirror in mirrors])
        best = int(np.abs(overlap).argmax())
        aligned.append(turned(mirrors[best], np.angle(overlap[best]) / (2 * np.pi)))
    if shape.root is None:
        return aligned
    at_root = sum(on_circle(fold)[shape.root].sum() for fold in aligned)
    return [turned(fold, -np.angle(at_root) / (2 * np.pi)) for fold in aligned]


def _align_trees(folds: list[Fold], shape: Shape) -> list[Fold]:
    """Take the lineages that most folds find, and give every fold those, in one order."""
    count = int(np.sort([fold.found for fold in folds])[(len(folds) - 1) // 2])
    if count == 1:
        lines = [f if f.found == 1 else replace(f, track=fit_line(f.cloud, f.start)[0], named=[]) for f in folds]
        return _align_lines(lines, shape)
    peers = [fold for fold in folds if fold.found == count]
    tips = [tip_cells(fold.cloud, fold.track) for fold in peers]
    best = int(np.argmax([sum(_match(other, cells) is not None for other in peers) for cells in tips]))
    guide, named = tips[best], peers[best].named
    # The user's ends come first, and then the larger lineages.
    size = peers[best].track.prior @ peers[best].track.fates
    guide = guide[: len(named)] + [guide[i] for i in np.argsort(-size, kind="stable") if i >= len(named)]

    def aligned(fold: Fold) -> Fold:
        order = _match(fold, guide)
        if order is None:
            track = find_tree(fold.cloud, fold.start, count, guide, support=0)[0]
        else:
            track = replace(fold.track, lineages=fold.track.lineages[:, order])
        return replace(fold, track=track, named=named)

    return list(in_parallel(aligned, folds))


def _match(fold: Fold, tips: list[Array]) -> Array | None:
    """The fold's lineage for each group of tip cells, if they pair off."""
    fates = fold.weights() @ fold.track.fates
    share = np.array([fates[cells].mean(axis=0) for cells in tips])
    order = share.argmax(axis=1)
    paired = len(set(order)) == len(tips) == fold.found and share.max(axis=1).min() > 0.7
    return order if paired else None
