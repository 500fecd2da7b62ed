"""Paths from one start, merged as long as they cannot be told apart. Loops add links that close."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credtime.arrays import Array
from credtime.engine.graph import way_to
from credtime.models.trajectory.curves import arc_length, refine, respaced, stride_for
from credtime.models.trajectory.states import Cloud, States
from credtime.numerics.distances import squared_distances
from credtime.numerics.whitening import noise_whitening

_STRIDE = 1.5  # noise sd between states
NEAR = 2.0  # noise sd within which two paths are one
_REACH, _LONGEST_REACH = 0.15, 3.0  # over which the curves are smooth: of the longest path, and in noise sd
_ROUNDS = 2


@dataclass(frozen=True)
class Tree:
    states: States
    parent: Array  # of each state, and before it; -1 for the start
    tips: Array  # the last state of each path
    joins: Array  # 2 × loops: the two states whose link closes it
    steps: float  # over which it is smooth

    @cached_property
    def on(self) -> Array:
        """States × paths: whether the path passes through the state."""
        on = np.zeros((len(self.parent), len(self.tips)), bool)
        for path, tip in enumerate(self.tips):
            on[self.way_to(tip), path] = True
        return on

    @cached_property
    def on_loop(self) -> Array:
        """A mask of the states that are on a loop, or on the way to one."""
        return np.isin(np.arange(len(self.parent)), [state for end in self.joins.flat for state in self.way_to(end)])

    @property
    def links(self) -> Array:
        return np.hstack([[self.parent[1:], np.arange(1, len(self.parent))], self.joins])

    def way_to(self, state: int) -> list[int]:
        return way_to(state, self.parent)

    def path(self, number: int) -> Array:
        """It is a step longer than the states, since a tip only reaches the mean of its cells."""
        means = self.states.means[self.on[:, number]]
        return np.vstack([means, 2 * means[-1] - means[-2]])

    def loops(self) -> list[Array]:
        return [self.states.means[self.way_to(out) + self.way_to(back)[::-1]] for out, back in self.joins.T]

    def fitted_to(self, cloud: Cloud, held: Sequence[tuple[Array, Array]] = ()) -> "Tree":
        return replace(self, states=refine(cloud, self.states, self.links, _ROUNDS, self.steps, held))


def lay_out(paths: Sequence[Array], loops: Sequence[Array], covariance: Array) -> Tree:
    """Each path leads from the start to a tip, and each loop from the start and back."""
    whiten = noise_whitening(covariance)
    lengths = [arc_length(path @ whiten)[-1] for path in paths]
    longest = max([*lengths, *(arc_length(loop @ whiten)[-1] / 2 for loop in loops)])
    stride = stride_for(longest, _STRIDE)
    growing = _Growing([*paths, *loops][0][0], whiten, stride)
    for loop in loops:
        growing.add_loop(respaced(loop, whiten, stride))
    tips = np.zeros(len(paths), int)
    for number in np.argsort(lengths)[::-1]:
        tips[number] = growing.add_arm(respaced(paths[number], whiten, stride))
    states = States.even(growing.means, covariance)
    steps = max(min(_REACH * longest, _LONGEST_REACH) / stride, 1)
    return Tree(states, np.array(growing.parent), tips, np.array(growing.joins, int).reshape(-1, 2).T, steps)


class _Growing:
    def __init__(self, start: Array, whiten: Array, stride: float) -> None:
        self.whiten, self.near = whiten, max(NEAR, 0.6 * stride)
        self.means, self.parent = start[None].astype(float), [-1]
        self.tips: list[int] = []
        self.joins: list[tuple[int, int]] = []

    def add_arm(self, path: Array) -> int:
        """Every arm gets a state of its own, however near it is to the others."""
        first, _, nearest = self._stretch_apart(path)
        fork = nearest[first - 1]
        self.tips.append(self._extend(self.parent[fork] if fork in self.tips else fork, path[first:]))
        return self.tips[-1]

    def add_loop(self, path: Array) -> None:
        """The way out comes first, so that the way back has something to join."""
        for part in (path[: len(path) // 2], path):
            first, last, nearest = self._stretch_apart(part)
            if last - first >= 2:
                tip = self._extend(nearest[first - 1], part[first : last + 1])
                if last < len(part) - 1:
                    self.joins.append((tip, nearest[last + 1]))

    def _stretch_apart(self, path: Array) -> tuple[int, int, Array]:
        """The first and last steps of the stretch that lies farthest from the tree, and each step's nearest state."""
        squares = squared_distances(path @ self.whiten, self.means @ self.whiten)
        nearest, distance = squares.argmin(axis=1), squares.min(axis=1)
        nearest[0] = 0
        apex = max(int(distance.argmax()), 1)
        is_near = np.flatnonzero(distance < self.near**2) if len(self.means) > 1 else np.zeros(0, int)
        first = is_near[is_near < apex].max(initial=0) + 1
        return first, is_near[is_near > apex].min(initial=len(path)) - 1, nearest

    def _extend(self, fork: int, points: Array) -> int:
        self.parent += [fork, *range(len(self.means), len(self.means) + len(points) - 1)]
        self.means = np.vstack([self.means, points])
        return len(self.means) - 1
