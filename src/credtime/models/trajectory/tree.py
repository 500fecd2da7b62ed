"""A tree of curves: paths of evenly spaced states that share their beginnings, with a penalty on bending."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from credtime.arrays import Array
from credtime.models.trajectory.states import Cloud, States, apply_hint, whitening

APART = 3.0  # noise sd at which two paths are clearly distinct: cutting one Gaussian in half gives 2.7
_FEWEST_STEPS, _MOST_STEPS = 12, 64  # along the longest path
_LEAST_REACH = 2.0  # noise sd
_ROUNDING = 1e-5  # what float32 can lose of a variance, where the first coordinate's is 1
_NOISE_FLOOR = 0.1  # of the mean variance, in every direction: sparse genes can have almost none about a state


@dataclass(frozen=True)
class Tree:
    states: States
    parent: Array  # of each state, and before it; -1 for the root
    tips: Array  # the last state of each lineage

    @cached_property
    def routes(self) -> list[Array]:
        """Each lineage's states, from the root."""
        routes, parent = [[tip] for tip in self.tips.tolist()], self.parent.tolist()
        for route in routes:
            while route[-1]:
                route.append(parent[route[-1]])
        return [np.array(route[::-1]) for route in routes]

    @cached_property
    def on(self) -> Array:
        """States × lineages: whether the lineage passes through the state."""
        on = np.zeros((len(self.parent), len(self.tips)), bool)
        for lineage, route in enumerate(self.routes):
            on[route, lineage] = True
        return on

    @property
    def own(self) -> Array:
        """States × lineages: whether the state belongs to that lineage alone."""
        return self.on & (self.on.sum(axis=1, keepdims=True) == 1)

    @property
    def paths(self) -> list[Array]:
        return [self.states.means[route] for route in self.routes]

    def lengths(self, size: int | None = None) -> Array:
        """Each state's distance along the tree from the root, in the first ``size`` coordinates."""
        strides = (self.states.means[1:] - self.states.means[self.parent[1:]])[:, :size]
        return self.from_root(np.r_[0, np.linalg.norm(strides, axis=1)])

    def from_root(self, values: Array) -> Array:
        """For each state, the sum over it and the states before it."""
        totals = np.array(values, float)
        for state in range(1, len(totals)):
            totals[state] += totals[self.parent[state]]
        return totals

    def from_tips(self, values: Array) -> Array:
        """For each state, the sum over it and the states after it."""
        totals = np.array(values, float)
        for state in range(len(totals) - 1, 0, -1):
            totals[self.parent[state]] += totals[state]
        return totals


def floored(covariance: Array) -> Array:
    return covariance + (_NOISE_FLOOR * np.trace(covariance) / len(covariance) + _ROUNDING) * np.eye(len(covariance))


def lay_out(paths: Sequence[Array], covariance: Array, stride: float, *, least: float = 0, early: bool = False) -> Tree:
    """Space states ``stride`` noise sd apart along paths from the root, and merge the paths until they part.

    Paths whose ends lie within ``least`` sd of the others are dropped. The rest keep their order. Paths can be told
    apart only some way after they part, so with ``early`` each fork is moved back to where their rate of parting
    puts it.
    """
    whiten = whitening(covariance)
    spaced = _respaced(paths, whiten, stride)
    whitened = [path @ whiten for path in spaced]
    ends = np.array([path[-1] for path in whitened])
    means, parent = [np.mean([path[:1] for path in spaced], axis=0)], [-1]
    places = means[0] @ whiten
    tips: dict[int, int] = {}
    outside = cdist(places, ends)[0]
    while not tips or outside.max() >= least:
        lineage = int(outside.argmax())
        shared, fork = _fork(whitened[lineage], places, parent, early) if tips else (0, 0)
        own = whitened[lineage][shared + 1 :]
        parent += [parent[fork] if fork in tips.values() else fork, *range(len(places), len(places) + len(own) - 1)]
        means.append(spaced[lineage][shared + 1 :])
        places = np.concatenate([places, own])
        tips[lineage] = len(places) - 1
        outside = np.minimum(outside, cdist(own, ends).min(axis=0))
        outside[lineage] = -1
    states = States(np.concatenate(means), covariance, np.full(len(places), 1 / len(places)))
    return Tree(states, np.array(parent), np.array([tips[lineage] for lineage in sorted(tips)]))


def refine(cloud: Cloud, tree: Tree, rounds: int, reach: float, ends: Sequence[Array] = ()) -> Tree:
    """EM. Curves are smooth over ``reach``, a share of the longest. Cells in ``ends[i]`` keep to lineage i."""
    n_cells, n_states = len(cloud.points), len(tree.parent)
    bound_for = np.full(n_cells, -1)
    for lineage, cells in enumerate(ends):
        bound_for[cells] = lineage
    held = np.flatnonzero(bound_for >= 0)
    cost = np.where(tree.own.T, 0, np.inf)[bound_for[held]]
    states = tree.states
    stride = np.median(np.linalg.norm((states.means[1:] - states.means[tree.parent[1:]]) @ states.whiten, axis=1))
    steps = max(reach * max(map(len, tree.routes)), min(_LEAST_REACH / (stride + 1e-9), 4))
    for _ in range(rounds):
        weights = states.posterior(cloud.points)
        apply_hint(weights, held, cost)
        occupancy, sums = cloud.totals(weights)
        precision = steps**4 * _bending(tree, occupancy) + np.diag(occupancy + 1e-6)
        means = linalg.cho_solve(linalg.cho_factor(precision, check_finite=False), sums, check_finite=False)
        covariance = floored(cloud.noise_about(means, occupancy, sums, n_states / 3))
        states = States(means, covariance, (occupancy / n_cells + 0.02 / n_states) / 1.02)
    return replace(tree, states=states)


def parting(distance: Array) -> tuple[float, float]:
    """The step from which a path keeps `APART` from others, and the steps that it takes to part as far again."""
    rising = np.minimum.accumulate(distance[::-1])[::-1] + 1e-6 * np.arange(len(distance))
    far = min(2 * APART, rising[-1])
    clear, twice = np.interp([far / 2, far], rising, np.arange(len(distance)))
    return clear, twice - clear


def _respaced(paths: Sequence[Array], whiten: Array, stride: float) -> list[Array]:
    """Each path with even steps. They are laid end to end, so that one interpolation serves them all."""
    points, n_points = np.concatenate(paths), np.array([len(path) for path in paths])
    last = np.cumsum(n_points) - 1
    first = last - n_points + 1
    arc = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0) @ whiten, axis=1), dtype=float))
    lengths = arc[last] - arc[first]
    longest = lengths.max() + 1e-9
    stride = float(np.clip(stride, longest / _MOST_STEPS, longest / _FEWEST_STEPS))
    n_steps = np.maximum(np.round(lengths / stride).astype(int), 2)
    starts, path = np.cumsum(n_steps + 1) - n_steps - 1, np.repeat(np.arange(len(paths)), n_steps + 1)
    along = arc[first][path] + (lengths / n_steps)[path] * (np.arange(len(path)) - starts[path])
    position = np.interp(along, arc, np.arange(len(points))).clip(first[path], last[path])
    before, within = position.astype(int), (position % 1)[:, None]
    return np.split(points[before] * (1 - within) + points[np.minimum(before + 1, last[path])] * within, starts[1:])


def _fork(path: Array, means: Array, parent: Sequence[int], early: bool) -> tuple[int, int]:
    """The last step of a whitened path that it shares with the tree, and the state there."""
    distance = cdist(path, means)
    if early:
        clear, lead = parting(distance.min(axis=1))
        step, back = int(clear), round(min(0.8 * lead, 8))
    else:
        step, back = int(np.flatnonzero(distance.min(axis=1) < 0.6 * APART).max(initial=0)), 0
    step = min(step, len(path) - 2)
    state = int(distance[step].argmin())
    while back and step and state:
        step, state, back = step - 1, parent[state], back - 1
    return step, state


def _bending(tree: Tree, occupancy: Array) -> Array:
    """Squared second differences, weighted by the cells nearby: a rare lineage bends as freely as a large one."""
    last = np.flatnonzero(tree.parent > 0)
    triples = np.column_stack([tree.parent[tree.parent[last]], tree.parent[last], last])
    nearby, pairs = occupancy, np.r_[tree.parent[1:], 1 : len(occupancy)]
    for _ in range(2):
        others = np.r_[nearby[1:], nearby[tree.parent[1:]]]
        nearby = (nearby + np.bincount(pairs, others)) / (1 + np.bincount(pairs))
    n_lineages = tree.on.sum(axis=1)
    at_fork = n_lineages[last] < n_lineages[tree.parent[last]]  # where a lineage may turn sharply
    weight = nearby[triples[:, 1:]].min(axis=1) * np.where(at_fork, 0.1, 1) + 0.3
    penalty, stencil = np.zeros((len(occupancy),) * 2), np.outer([1, -2, 1], [1, -2, 1])
    np.add.at(penalty, (triples[:, :, None], triples[:, None, :]), weight[:, None, None] * stencil)
    return penalty
