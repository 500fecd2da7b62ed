"""Measure a fit's error on the user's own cells, and widen the intervals that claim less.

A posterior is only as right as its model: genes are not independent, their noise is uneven, and their courses are not
those that the model can draw. So each of two disjoint halves of the genes orders the cells again, along a free curve
whose noise has a full covariance. How far the halves lie apart measures the noise in their joint order, and how far
the fit lies from that order measures what its model gets wrong.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from credtime.arrays import Array, in_parts
from credtime.engine.contract import Fitted, Hints
from credtime.engine.curve import fit_curve, grid_basis, spline_basis
from credtime.engine.graph import NeighbourGraph
from credtime.engine.grid import midpoints, normalise
from credtime.fit import Placement, central_interval
from credtime.numerics.pca import krylov_axes
from credtime.numerics.ranks import ranks
from credtime.numerics.whitening import orthonormal
from credtime.prepare.cells import Cells
from credtime.prepare.nuisance.depth import depth_columns
from credtime.runtime.machine import in_parallel

N_CELLS = 1000  # that the error is measured on

_COMPONENTS = 10  # of each half
_CELLS_A_COMPONENT = 15
_SPLINES = 8
_STEPS = 32
_NEIGHBOURS = 10
_ROUNDS = 3  # of EM. Given many, a curve snakes through whatever other trends there are
_POOLING = 50.0  # in cells: how hard the error at each place is drawn towards the overall one
_FAINTEST = 0.3  # correlation with the true order, from which intervals span nearly all of it
_CELLS_TO_READ, _CELLS_AT_ONCE = 250, 4096


@runtime_checkable
class Generative(Protocol):
    """A fit that can simulate its own data."""

    def replicate(self, cells: Cells, time: Array) -> tuple[Array, Array]:
        """The features that these cells might have at these true times, and the times that the fit would then give."""


@dataclass(frozen=True)
class Calibration:
    """The least sd of a cell's time: the ``error`` at its place among ``times``, times depth to the ``-power``."""

    times: Array
    error: Array
    power: float

    @classmethod
    def learn(cls, fitted: Fitted, placed: Placement, sample: Cells, hints: Hints) -> Self | None:
        """None where the cells or the features are too few to halve. ``placed`` and ``hints`` cover every cell."""
        cells = sample.take(sample.some(N_CELLS, hints.take(sample.position).named))
        rows = cells.position
        order = ranks(placed.time[rows])
        parts = in_parts(len(cells), _CELLS_TO_READ)
        read = [fitted.features_and_nuisance(cells.take(part), order[part]) for part in parts]
        values, nuisance = map(np.vstack, zip(*read, strict=True))
        depth = depth_columns(cells.size)
        nuisance = np.hstack([nuisance, depth])
        halves = _halves(values, nuisance, order)
        if min(half.shape[1] for half in halves) < 2:
            return None
        fates = np.ones((len(rows), 1)) if placed.fates is None else placed.fates.to_numpy()[rows]
        root = np.arange(len(rows)) == order.argmin() if hints.root is None else hints.root[rows]
        squares = _squared_errors(halves, order, fates, root)
        if isinstance(fitted, Generative):
            squares *= _true_share(fitted, cells, placed.draws[rows, 0], nuisance, root)
        coefficients = _log_linear(np.hstack([spline_basis(order, _SPLINES), depth[:, :1]]), squares / squares.mean())
        pooled = placed.pooled_times(rows)
        # Noise of this variance leaves the times as like their own order as that order is like the true one.
        correlation = max(1 - 6 * squares.mean(), _FAINTEST)
        variance = np.var(np.searchsorted(pooled, placed.time[rows]) / len(pooled)) * (correlation**-2 - 1)
        sd = np.sqrt(variance * np.exp(grid_basis(_STEPS, _SPLINES) @ coefficients[:-1]))
        return cls(*_in_time(sd, pooled), -float(coefficients[-1]) / 2)

    def widen(self, placed: Placement, size: Array, span: tuple[float, float]) -> tuple[Placement, float]:
        """Stretch the draws about each cell's time, **in place**. Also returns the typical cell's factor."""
        time, draws = placed.time, placed.draws
        least_sd = np.interp(time, self.times, self.error) * np.exp(-self.power * depth_columns(size)[:, 0])

        def stretch(rows: slice) -> tuple[Array, ...]:
            factor = np.maximum(least_sd[rows] / (draws[rows].std(axis=1) + 1e-9), 1)
            draws[rows] = _stretched(draws[rows], time[rows, None], factor[:, None], span)
            return *central_interval(draws[rows]), factor

        found = list(in_parallel(stretch, in_parts(len(time), _CELLS_AT_ONCE)))
        lower, upper, factors = map(np.concatenate, zip(*found, strict=True))
        return replace(placed, lower=np.minimum(lower, time), upper=np.maximum(upper, time)), float(np.median(factors))


def _true_share(fitted: Generative, cells: Cells, truth: Array, nuisance: Array, root: Array) -> float:
    """The share of the measured error that is the fit's, where its model is right: a parametric bootstrap.

    The rest is the free curve's own, which reads a few features far less well than a model of their noise does.
    """
    values, time = fitted.replicate(cells, truth)
    order = ranks(time)
    halves = _halves(values, nuisance, order)
    if min(half.shape[1] for half in halves) < 2:
        return 1.0
    measured = _squared_errors(halves, order, np.ones((len(order), 1)), root).mean()
    return float(np.clip(np.mean((order - ranks(truth)) ** 2) / measured, 1e-6, 1))


def _halves(values: Array, nuisance: Array, order: Array) -> list[Array]:
    """The leading components of two halves of the features, which follow the order about equally."""
    courses = spline_basis(order, _SPLINES)
    nuisance = nuisance - nuisance.mean(axis=0)
    # Fitted beside the order, so that batches which differ in time keep that difference.
    solver = np.linalg.pinv(np.hstack([courses, nuisance]), 1e-6)[_SPLINES:]
    values -= values.mean(axis=0)
    values -= nuisance.astype(np.float32) @ (solver.astype(np.float32) @ values)
    values /= np.sqrt(np.einsum("ij,ij->j", values, values) / len(values)) + 1e-6
    ranked = np.argsort(-np.square(orthonormal(courses).T @ values).sum(axis=0), kind="stable")
    return [_components(values.take(ranked[first::2], axis=1)) for first in (0, 1)]


def _components(values: Array) -> Array:
    n_cells, n_features = values.shape
    count = min(_COMPONENTS, 1 + n_cells // _CELLS_A_COMPONENT)
    squares, axes = krylov_axes(lambda block: block @ values.T @ values, n_features, count, 0)
    return values @ axes[:, squares > 1e-6 * squares.max()].astype(np.float32)


class _SecondOrder(NamedTuple):
    """The cells' ranks along one free curve."""

    by_half: list[Array]
    joint: Array
    log_evidence: float

    @classmethod
    def starting_from(cls, start: Array, halves: list[Array], fates: Array) -> Self:
        n_cells, n_lineages = fates.shape
        basis = np.kron(np.eye(n_lineages), grid_basis(_STEPS, _SPLINES))
        log_prior = np.repeat(np.log(fates + 1e-6, dtype=np.float32), _STEPS, axis=1)
        weights = np.zeros((n_cells, n_lineages, _STEPS), np.float32)
        weights[np.arange(n_cells), :, (start * _STEPS).astype(int)] = fates
        both = fit_curve(np.hstack(halves), weights.reshape(n_cells, -1), basis, _ROUNDS, log_prior)
        curves = [fit_curve(half, both.weights, basis, 1, log_prior) for half in halves]
        steps = np.tile(midpoints(_STEPS), n_lineages)
        joint = normalise(curves[0].log_joint + curves[1].log_joint - log_prior)[0]
        return cls([ranks(curve.weights @ steps) for curve in curves], ranks(joint @ steps), both.log_evidence)

    @property
    def agreement(self) -> float:
        """Spearman's correlation of the halves."""
        first, second = self.by_half
        return max(12 * float(np.mean((first - 0.5) * (second - 0.5))), 0)

    @property
    def noise(self) -> Array:
        """The variance of each joint rank, by Spearman and Brown's formula for split halves."""
        first, second = self.by_half
        return (first - second) ** 2 / (2 * (1 + self.agreement))


def _squared_errors(halves: list[Array], order: Array, fates: Array, root: Array) -> Array:
    """For each cell, a rough estimate of the squared error of its rank."""
    best = _SecondOrder.starting_from(order, halves, fates)
    # EM cannot undo a fold in the order, and the way from the root has none.
    graph = NeighbourGraph.of(np.hstack(halves), _NEIGHBOURS)
    from_root = ranks(graph.distance_from(graph.core(np.flatnonzero(root))))
    rival = _SecondOrder.starting_from(from_root, halves, fates)
    # A curve can gain evidence from one gene's zeros, which the other half does not bear out.
    if rival.log_evidence > best.log_evidence and rival.agreement > best.agreement:
        best = rival
    optimism = (len(order) + _SPLINES) / (len(order) - _SPLINES)  # of errors in the curves' own cells, after Akaike
    return optimism * ((order - best.joint) ** 2 + best.noise) + 1e-12


def _log_linear(columns: Array, squares: Array) -> Array:
    """A ridge regression of log E[squares], by Newton's method with steps too short to overshoot far."""
    coefficients = np.zeros(columns.shape[1])
    for _ in range(12):
        mean = np.exp(columns @ coefficients)
        gradient = columns.T @ (squares - mean) - _POOLING * coefficients
        curvature = columns.T * mean @ columns + _POOLING * np.eye(len(coefficients))
        coefficients += np.linalg.solve(curvature, gradient).clip(-1, 1)
    return coefficients


def _in_time(sd: Array, pooled: Array) -> tuple[Array, Array]:
    """From an sd at even steps of rank to the times of those steps, and the sd on the model's own scale."""
    levels = midpoints(len(sd))
    reach = np.clip(sd, 1e-3, 0.25)
    before, times, after = (
        np.interp(levels + side * reach, midpoints(len(pooled)), pooled, -np.inf, np.inf) for side in (-1, 0, 1)
    )
    back, forth = times - before + 1e-12, after - times + 1e-12
    # The geometric mean follows the shorter side, so that a gap between two states adds little.
    distance = np.where(np.isfinite(back + forth), np.sqrt(back * forth), np.minimum(back, forth))
    return times, sd * distance / reach


def _stretched(draws: Array, centre: Array, factor: Array, span: tuple[float, float]) -> Array:
    """``factor`` times as far from the centre. What would leave the span is reflected back into it."""
    draws = centre + factor * (draws - centre)
    if np.isinf(span).all():
        return draws
    low, length = span[0], span[1] - span[0]
    return low + length - np.abs((draws - low) % (2 * length) - length)
