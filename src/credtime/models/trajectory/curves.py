"""Smooth curves through the cells: linked states, with a penalty on bending, fitted by EM."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from credtime.arrays import Array
from credtime.models.trajectory.states import Cloud, States, apply_hint

_FEWEST_STEPS, _MOST_STEPS = 12, 64  # along the longest path
_NOISE_FLOOR = 0.1  # of the mean variance, in every direction: sparse genes can have almost none about a state
_HINGE = 0.1  # the stiffness at a fork or a merge, where a curve may turn sharply


def floored(covariance: Array) -> Array:
    rounding = 1e-5  # what float32 can lose of a variance, where the first coordinate's is 1
    return covariance + (_NOISE_FLOOR * np.trace(covariance) / len(covariance) + rounding) * np.eye(len(covariance))


def arc_length(path: Array) -> Array:
    """From the first point to each."""
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1), dtype=float))


def stride_for(longest: float, wanted: float) -> float:
    return float(np.clip(wanted, longest / _MOST_STEPS, longest / _FEWEST_STEPS)) + 1e-9


def respaced(path: Array, whiten: Array, stride: float, fewest: int = 2) -> Array:
    """The path in even steps of about ``stride`` noise sd."""
    arc = arc_length(path @ whiten)
    position = np.interp(np.linspace(0, arc[-1], max(round(arc[-1] / stride), fewest) + 1), arc, np.arange(len(path)))
    before = np.minimum(position.astype(int), len(path) - 2)
    within = (position - before)[:, None]
    return path[before] * (1 - within) + path[before + 1] * within


def prior_of(occupancy: Array) -> Array:
    """The share of the cells at each state. An empty one keeps a little."""
    return (occupancy / occupancy.sum(dtype=float) + 0.02 / len(occupancy)) / 1.02


def with_neighbours(values: Array, links: Array) -> Array:
    """Each state's mean with those that are linked to it."""
    degree = np.bincount(links.ravel(), minlength=len(values))
    return (values + np.bincount(links.ravel(), values[links[::-1].ravel()], len(values))) / (1 + degree)


def refine(
    cloud: Cloud, states: States, links: Array, rounds: int, steps: float, held: Sequence[tuple[Array, Array]] = ()
) -> States:
    """Curves are smooth over this many ``steps``. Each pair in ``held`` is some cells, and the states they keep to."""
    n_states = len(states)
    for _ in range(rounds):
        weights = states.posterior(cloud.points)
        for cells, allowed in held:
            apply_hint(weights, cells, np.where(allowed, 0, np.inf))
        occupancy, sums = cloud.totals(weights)
        precision = steps**4 * _bending(links, occupancy) + np.diag(occupancy + 1e-6)
        means = linalg.cho_solve(linalg.cho_factor(precision, check_finite=False), sums, check_finite=False)
        covariance = floored(cloud.noise_about(means, occupancy, sums, n_states / 3))
        states = States(means, covariance, prior_of(occupancy))
    return states


def _bending(links: Array, occupancy: Array) -> Array:
    """Squared second differences, weighted by the cells nearby: a rare lineage bends as freely as a large one."""
    n_states = len(occupancy)
    into, onwards = np.nonzero(links[1][:, None] == links[0])
    triples = np.column_stack([links[0][into], links[1][into], links[1][onwards]])
    degree = np.bincount(links.ravel())
    nearby = with_neighbours(with_neighbours(occupancy, links), links)
    weight = nearby[triples[:, 1:]].min(axis=1) * np.where(degree[triples[:, 1]] > 2, _HINGE, 1) + 0.3
    penalty = np.zeros((n_states, n_states))
    stencil = np.outer([1, -2, 1], [1, -2, 1])
    np.add.at(penalty, (triples[:, :, None], triples[:, None, :]), weight[:, None, None] * stencil)
    return penalty
