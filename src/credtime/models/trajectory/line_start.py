"""Where a fold's line or loop starts from, and how the folds' loops are brought to one phase."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from credtime.arrays import Array
from credtime.engine.contract import Hints
from credtime.engine.graph import NeighbourGraph
from credtime.errors import InputError
from credtime.models.trajectory.capture import cloud_of
from credtime.models.trajectory.line import Line, fit_line
from credtime.models.trajectory.states import Cloud
from credtime.numerics.circle import on_circle, phase
from credtime.numerics.ranks import ranks
from credtime.prepare.cells import Cells

_MOST_COORDINATES = 15
LINE_CELLS = 3000
_PLANES_AMONG = 5
_RING_CELLS = 1000


def root_cells(hints: Hints) -> Array:
    assert hints.root is not None, "where the user gives no root, the plan has a stand-in"
    return np.flatnonzero(hints.root)


def weighted_graph(points: Array) -> NeighbourGraph:
    return NeighbourGraph.of(points * points.std(axis=0) / points.std(axis=0).max())  # the leading axes count for most


def find_line(
    cells: Cells, hints: Hints, *, closed: bool = False, monotone: bool = False, n_cells: int = LINE_CELLS
) -> tuple[Line, int]:
    """One fold's line or loop, and how many of the cells' coordinates it reads. A line needs a root."""
    size = min(int(np.clip(len(cells) // 8, 2, _MOST_COORDINATES)), cells.points.shape[1])
    everyone = cloud_of(cells, size, closed)
    few = cells.some(n_cells, hints.named)
    cloud, hints, graph = everyone.take(few), hints.take(few), weighted_graph(cells.points[few])
    pull = np.zeros(len(few)) if closed else _pull_to_root(graph, root_cells(hints))
    start = _first_phases(cloud, hints) if closed else _first_times(graph, hints)
    line, _ = fit_line(cloud, start, pull, closed=closed, monotone=monotone)
    return line.timed_by(everyone.points[cells.is_drawn]), size


def line_through(points: Array, graph: NeighbourGraph, root: Array, start: Array) -> Array:
    """The cells' times on one line from the ``root``, with no genes held out."""
    size = min(points.shape[1], _MOST_COORDINATES)
    cloud = Cloud(np.ascontiguousarray(points[:, :size]), np.zeros(size))
    return fit_line(cloud, start, _pull_to_root(graph, root))[0].time_of(cloud.points)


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


def _first_times(graph: NeighbourGraph, hints: Hints) -> Array:
    """The ranks of the distance from the root."""
    start = ranks(graph.distance_from(graph.core(root_cells(hints))))
    if len(hints.ends) == 1:
        (end,) = hints.ends.values()
        start = ranks(start - ranks(graph.distance_from(graph.core(np.flatnonzero(end)))))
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
