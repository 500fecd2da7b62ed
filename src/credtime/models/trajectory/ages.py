"""A cell's age: the time of collection for which its expression is typical.

Each gene fold regresses the capture time on its coordinates, by kernel ridge regression on some landmarks. The kernel
is local, so each lineage has its own pace. All else is learnt from leave-one-out predictions: the penalty, how far
the regression draws the times together, and the intervals.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from credtime.arrays import Array
from credtime.engine.contract import by_number, in_order
from credtime.fit import central_interval
from credtime.numerics.distances import squared_distances
from credtime.numerics.groups import group_means, renumbered

_LANDMARKS, _CELLS_AT_A_LANDMARK = 100, 2
_LINEAR = 0.5  # the weight of the coordinates themselves, beside the kernel's features
_PENALTIES = 10 ** np.arange(-7, 0.5, 0.5)  # of the features' total variance
_MOST_STAGES, _CELLS_IN_A_STEP = 24, 15
_FEWEST_FOR_AN_INTERVAL, _WINDOWS = 60, 8


@dataclass(frozen=True)
class Regression:
    """score = intercept + x·linear + Σ local × exp(−|x − landmark|² / 2 variance)."""

    landmarks: Array
    variance: float  # of the cells, summed over the coordinates
    linear: Array
    local: Array
    intercept: float

    @classmethod
    def learn(cls, points: Array, target: Array) -> tuple["Regression", Array]:
        """Also returns each cell's score as the other cells predict it."""
        points = points.astype(float)
        landmarks = _landmarks(points)
        variance = float(points.var(axis=0).sum()) + 1e-12
        values, vectors = np.linalg.eigh(_kernel(landmarks, landmarks, variance))
        to_features = vectors / np.sqrt(np.maximum(values, 1e-6))  # Nyström's
        scale = _LINEAR / np.sqrt(variance)
        features = np.hstack([scale * points, _kernel(points, landmarks, variance) @ to_features])
        weights, left_out = _ridge(features - features.mean(axis=0), target - target.mean())
        linear, local = np.split(weights, [points.shape[1]])
        intercept = float(target.mean() - features.mean(axis=0) @ weights)
        return cls(landmarks, variance, scale * linear, to_features @ local, intercept), left_out + target.mean()

    def __call__(self, points: Array) -> Array:
        points = points[:, : len(self.linear)].astype(float)
        return self.intercept + points @ self.linear + _kernel(points, self.landmarks, self.variance) @ self.local


@dataclass(frozen=True)
class Ages:
    folds: Sequence[Regression]
    to_age: Array  # (scores, ages), to interpolate in
    to_error: Array  # (scores, lower, upper): how far from its age the capture time of such a cell may be

    def scores(self, coordinates: Sequence[Array]) -> Array:
        """Cells × folds."""
        return np.column_stack([fold(points) for fold, points in zip(self.folds, coordinates, strict=True)])

    def age(self, scores: Array) -> Array:
        """No cell is younger than the first capture time, or older than the last."""
        return np.asarray(np.interp(scores, *self.to_age))

    def interval(self, score: Array) -> Array:
        errors = np.array([np.interp(score, self.to_error[0], side) for side in self.to_error[1:]])
        return np.asarray(np.clip(self.age(score) + errors, *self.to_age[1, [0, -1]]))

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"folds": by_number(map(vars, self.folds))}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Ages":
        folds = [Regression(**fold) for fold in in_order(state["folds"])]
        return cls(folds, state["to_age"], state["to_error"])


class Learnt(NamedTuple):
    """The ages, with the cells that they were learnt from."""

    ages: Ages
    position: Array  # among all the cells
    capture: Array
    scores: Array  # cells × folds, each without the cell itself

    def like_cells(self, points: Array, fold: int) -> Array:
        """For each of these cells, the capture time of one with the same score: predictive mean matching."""
        order = self.scores[:, fold].argsort(kind="stable")
        nearest = np.searchsorted(self.scores[order, fold], self.ages.folds[fold](points))
        return np.asarray(self.capture[order[nearest.clip(max=len(order) - 1)]])

    def table(self) -> pd.DataFrame:
        """For each capture time, or each stretch of many, the ages of its cells."""
        stage = _stages(self.capture)
        ages = pd.Series(self.ages.age(self.scores.mean(axis=1))).groupby(stage)
        columns = {
            "capture_time": pd.Series(self.capture).groupby(stage).median(),
            "cells": ages.size(),
            "age": ages.median(),
            "sd": ages.std(ddof=0),
            "youngest": ages.quantile(0.1),
            "oldest": ages.quantile(0.9),
        }
        return pd.DataFrame(columns).rename(index=str)


def learn_ages(coordinates: Sequence[Array], capture: Array, position: Array) -> Learnt:
    """The cells are in random order, and all have a capture time."""
    stage = _stages(capture)
    times = np.unique([capture.min(), *pd.Series(capture).groupby(stage).median(), capture.max()])
    # Times are taken closely where things change fast, so the scale is halfway between the times and their order.
    even = (np.linspace(0, 1, len(times)) + (times - times[0]) / np.ptp(times)) / 2
    target = np.interp(capture, times, even)
    folds, left_out = zip(*(Regression.learn(points, target) for points in coordinates), strict=True)
    scores = np.column_stack(left_out)
    score = scores.mean(axis=1)
    to_age = np.array([_scores_at(even, score, target, stage), times])
    errors = _errors_by_score(score, capture - np.interp(score, *to_age))
    return Learnt(Ages(folds, to_age, errors), position, capture, scores)


def age_curves(time: Array, age: Array, chances: Array) -> list[Array]:
    """For each route, the rising curve of age on time that best fits its cells: (times, ages), to interpolate in."""
    curves = []
    for chance in chances.T:
        cells = chance >= chance.mean() / 2  # its own, and those that have yet to choose
        n_steps = np.clip(cells.sum() // _CELLS_IN_A_STEP, 2, _MOST_STAGES)
        step = renumbered((n_steps * time[cells]).astype(int))
        size = np.bincount(step)
        times, ages = (np.bincount(step, values[cells]) / size for values in (time, age))
        curves.append(np.array([times, _rising(ages, size)]))
    return curves


def _rising(values: Array, weights: Array) -> Array:
    from scipy.optimize import isotonic_regression

    return np.asarray(isotonic_regression(values, weights=weights).x)


def _stages(capture: Array) -> Array:
    stage = renumbered(capture)
    if stage.max() < _MOST_STAGES:
        return stage
    shares = np.linspace(0, 1, np.clip(len(capture) // _CELLS_IN_A_STEP, 2, _MOST_STAGES) + 1)[1:-1]
    return renumbered(np.searchsorted(np.quantile(capture[capture < capture.max()], shares), capture))


def _scores_at(levels: Array, score: Array, target: Array, stage: Array) -> Array:
    """The score that stands for each level of the target.

    A regression draws every stage towards the mean. That is undone, so that a stage's middle cell has the stage's own
    time, but only as far as the genes tell the time: the rest would stretch noise.
    """
    middles = pd.DataFrame({"score": score, "target": target}).groupby(stage).median()
    shift = _rising(middles["score"].to_numpy(), np.bincount(stage)) - middles["target"]
    explained = np.clip(1 - np.mean(np.square(target - score)) / target.var(), 0, 0.999)
    return np.asarray(levels + explained * np.interp(levels, middles["target"], shift))


def _errors_by_score(score: Array, error: Array) -> Array:
    """The central 95% of the errors among cells with like scores."""
    order = score.argsort(kind="stable")
    width = min(max(_FEWEST_FOR_AN_INTERVAL, len(score) // _WINDOWS), len(score))
    firsts = np.unique(np.linspace(0, len(score) - width, 4 * _WINDOWS).astype(int))
    lower, upper = central_interval(sliding_window_view(error[order], width)[firsts])
    return np.array([score[order][firsts + width // 2], np.minimum(lower, 0), np.maximum(upper, 0)])


def _landmarks(points: Array) -> Array:
    """A few rounds of k-means."""
    landmarks = points[: min(_LANDMARKS, len(points) // _CELLS_AT_A_LANDMARK)]
    for _ in range(3):
        landmarks = group_means(points, renumbered(squared_distances(points, landmarks).argmin(axis=1)))
    return landmarks


def _kernel(points: Array, landmarks: Array, variance: float) -> Array:
    return np.asarray(np.exp(squared_distances(points, landmarks) / (-2 * variance)))


def _ridge(features: Array, target: Array) -> tuple[Array, Array]:
    """For centred data, the weights whose leave-one-out predictions are best, and those predictions."""
    values, vectors = np.linalg.eigh(features.T @ features)
    rotated = features @ vectors
    inverse = 1 / (values[:, None] + _PENALTIES * values.sum() + 1e-12)
    weights = inverse * (rotated.T @ target)[:, None]
    leverage = np.square(rotated) @ inverse + 1 / len(target)
    errors = (target[:, None] - rotated @ weights) / (1 - leverage)
    best = np.square(errors).sum(axis=0).argmin()
    return vectors @ weights[:, best], target - errors[:, best]
