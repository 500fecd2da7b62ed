"""Fit one fold's tree to the ends that were agreed on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.capture import CAPTURE, cloud_of
from credtime.models.trajectory.clock import Clock, set_clock
from credtime.models.trajectory.consensus import Candidate
from credtime.models.trajectory.ends import REACH, STRIDE, Search
from credtime.models.trajectory.states import Cloud
from credtime.models.trajectory.tree import Tree, lay_out, refine
from credtime.numerics.neighbours import nearest
from credtime.prepare.cells import Cells

# (stride in noise sd, reach, rounds). Stiff curves settle in the middle of the cells before finer ones follow them.
_SCHEDULE = ((STRIDE, REACH, 3), (STRIDE, 0.09, 3), (1.0, 0.07, 3))
_SETTLING = (STRIDE, 0.25, 4)  # a single fork can move from the root's group to where the cells part
_CAPTURE_PULL = 0.4  # the share that times of collection have in comparing one lineage's time with another's
_FIRST_CELLS, _HOLDS_ITS_CELLS = 0.02, 0.75  # shares of a named end's cells
_SAME_CELLS = 0.25  # the share of a fold's last cells that must be the agreed ones, or its lineage leads elsewhere
_FEWEST_HELD = 10  # cells that hold a lineage to its end


@dataclass(frozen=True)
class FoundTree:
    tree: Tree
    clock: Clock
    weights: Array  # p(state | cell), of the sample
    named: Array  # a mask of the states that lie among or after the cells of an end that the user named

    @property
    def rising_time(self) -> Array:
        """Each state's time, where need be raised to that of the state before it."""
        time = self.clock.time
        for route in self.tree.routes:
            time[route] = np.maximum.accumulate(time[route])
        return time


def fit_tree(cells: Cells, search: Search, ends: Sequence[Candidate]) -> FoundTree:
    """A lineage for each end. Where this fold found the end by itself, it owes nothing to the other folds' genes."""
    paths, held = zip(*(_start(end, search, cells.fold or 0) for end in ends), strict=True)
    size, covariance = cells.points.shape[1], search.covariance
    cloud = Cloud(np.ascontiguousarray(cells.points), np.zeros(size))
    schedule = (_SETTLING, *_SCHEDULE) if len(ends) == 2 else _SCHEDULE
    for stage, (stride, reach, rounds) in enumerate(schedule):
        tree = refine(cloud, lay_out(paths, covariance, stride, early=stage >= len(schedule) - 2), rounds, reach, held)
        paths, covariance = _lengthened(tree), tree.states.covariance
    if (measured := cloud_of(cells, size)).points.shape[1] > size:
        cloud, tree = measured, refine(measured, _extended(tree, measured), rounds, reach, held)
    named = {lineage: cells for lineage, cells in enumerate(held) if ends[lineage].name is not None}
    tree = _fair_to(named, tree, cloud)
    weights = tree.states.posterior(cloud.points)
    clock = set_clock(tree, weights, size, cells.known.get(CAPTURE), _CAPTURE_PULL)
    reached = np.zeros(len(tree.parent), bool)
    for lineage, rows in named.items():
        reached |= tree.own[:, lineage] & (tree.from_root(weights[rows].mean(axis=0)) > _FIRST_CELLS)
    return FoundTree(tree, clock, weights, reached)


def _fair_to(named: Mapping[int, Array], tree: Tree, cloud: Cloud) -> Tree:
    """Where named ends overlap, a large one would take a small one's cells. Raise the prior of each that loses many."""
    if not named:
        return tree
    for _ in range(8):
        held = {i: (tree.states.posterior(cloud.points[rows]) @ tree.own[:, i]).mean() for i, rows in named.items()}
        weakest = min(held, key=held.__getitem__)
        if held[weakest] > _HOLDS_ITS_CELLS:
            break
        prior = tree.states.prior * np.where(tree.own[:, weakest], 1.5, 1)
        tree = replace(tree, states=replace(tree.states, prior=prior / prior.sum()))
    return tree


def _start(end: Candidate, search: Search, fold: int) -> tuple[Array, Array]:
    """A first path to the end, and the cells that keep to it."""
    own, smoothed = end.found[fold], search.skeleton.smoothed
    if own is not None and end.name is None and np.isin(own.last, end.last).mean() > _SAME_CELLS:
        return own.path, own.last
    if len(end.last) >= _FEWEST_HELD:
        return search.skeleton.path_to(end.last), end.last
    around = np.union1d(end.last, nearest(smoothed[end.last], smoothed, min(_FEWEST_HELD, len(smoothed) // 10)))
    return search.skeleton.path_to(around) if own is None else own.path, around


def _lengthened(tree: Tree) -> tuple[Array, ...]:
    """The paths, each a step longer. A tip only reaches the mean of its cells, which leaves the last ones unordered."""
    return tuple(np.vstack([path, 2 * path[-1] - path[-2]]) for path in tree.paths)


def _extended(tree: Tree, cloud: Cloud) -> Tree:
    """The tree with the cloud's further coordinates, of which it knows nothing yet."""
    size, wanted = len(tree.states.covariance), cloud.points.shape[1]
    covariance = np.eye(wanted)
    covariance[:size, :size] = tree.states.covariance
    means = np.pad(tree.states.means, [(0, 0), (0, wanted - size)])
    return replace(tree, states=replace(tree.states, means=means, covariance=covariance))
