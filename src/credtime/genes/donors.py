"""Tests in which donors, and not cells, are the replicates.

Each sample (a donor under one condition) gives one estimate of its level and of its coefficient on each contrast.
Those few numbers then go through an ordinary weighted F-test.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from credtime.arrays import Array
from credtime.genes.families import Family, solve
from credtime.genes.null import SMALLEST_P
from credtime.genes.regression import Fitted, Regression, predict, single, steadied
from credtime.genes.study import standardised

_LEAST_VARIANCE = 0.05  # of what the cells' noise alone would give: a few sparse donors can agree by chance


class Estimates(NamedTuple):
    """Genes × samples: departures from a fit, and their precision from the noise between cells."""

    value: Array
    precision: Array


def sample_estimates(
    regression: Regression, null: Array, fitted: Fitted, contrasts: Array, sample: Array
) -> tuple[Estimates, list[Estimates]]:
    """Each sample's level, and its slope on each contrast. Samples are numbered from 0."""
    n_samples, width = sample.max() + 1, contrasts.shape[1]
    columns = np.column_stack([np.ones(len(sample)), contrasts, contrasts**2]).astype(np.float32)
    work = partial(_sample_sums, regression.family, *single(fitted.coefficients, fitted.spread), n_samples, width)
    scores, weights = (
        x.reshape(n_samples, -1, x.shape[1]).transpose(1, 2, 0)
        for x in regression.sum(work, null.astype(np.float32), columns, sample)
    )
    total, noise = np.maximum(weights[0], 1e-30), np.maximum(fitted.dispersion, 1e-30)[:, None]
    level, ratio = scores[0] / total, 1.0
    if regression.family.log_link:  # a sample's slopes are relative to its own level
        ratio = np.maximum(1 + level, 0)
        level = np.log((ratio * total + 0.5) / (total + 0.5))
    slopes = []
    for j in range(1, width + 1):
        centre = weights[j] / total
        spread = weights[j + width] - centre * weights[j]
        spread = np.where(spread > 1e-4 * weights[j + width], spread, 0) * ratio
        value = np.where(spread > 1e-4, (scores[j] - centre * scores[0]) / np.maximum(spread, 1e-4), 0)
        slopes.append(Estimates(value, np.where(spread > 1e-4, spread, 0) / noise))
    return Estimates(level, total / noise), slopes


def sample_test(estimates: Estimates, null: Array, tested: Array) -> Array:
    """The F-test of the ``tested`` columns beside the ``null`` ones; NaN where no degree of freedom is left."""
    value, precision = estimates
    # Donors differ by an unknown amount, so a sample of many cells weighs at most twice what a typical one does.
    middle = precision.shape[1] - (np.count_nonzero(precision, axis=1, keepdims=True) + 1) // 2
    typical = np.maximum(np.take_along_axis(np.sort(precision), np.minimum(middle, len(null) - 1), axis=1), 1e-30)
    weight = precision / (1 + precision / typical)
    squares, ranks = zip(*(_residuals(value, weight, x) for x in (null, np.hstack([null, tested]))), strict=True)
    n_samples = np.count_nonzero(weight, axis=1)
    gained, left = ranks[1] - ranks[0], n_samples - ranks[1]
    variance = np.maximum(squares[1] / np.maximum(left, 1), _LEAST_VARIANCE / 2)
    ratio = np.maximum(squares[0] - squares[1], 0) / np.maximum(gained, 1) / variance
    pvalues = np.maximum(fdtrc(np.maximum(gained, 1), np.maximum(left, 1), ratio), SMALLEST_P)
    # A gene that is seen in too few of the samples is no evidence of anything.
    possible = np.linalg.matrix_rank(np.hstack([null, tested])) if len(null) else 0
    if possible >= len(null) or possible == (np.linalg.matrix_rank(null) if null.size else 0):
        return np.full(len(value), np.nan)
    return np.where((gained > 0) & (left > 0), pvalues, 1.0)


def best_of(pvalues: list[Array], weights: Array) -> Array:
    """Šidák's combination, in which each test gets this share of the level. A NaN test gives up its share."""
    table = np.column_stack(pvalues)
    share = np.where(np.isnan(table), np.nan, weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        share /= np.nansum(share, axis=1, keepdims=True)
        return np.fmin.reduce(-np.expm1(np.log1p(-table) / share), axis=1)


def sample_means(columns: Array, sample: Array) -> Array:
    return _indicator(sample, sample.max() + 1) @ columns / np.bincount(sample)[:, None]


def constant_within(columns: Array, sample: Array) -> Array:
    """Samples × columns: the combinations of ``columns`` that differ between samples only."""
    columns = standardised(columns)
    means = sample_means(columns, sample)
    share, directions = np.linalg.eigh(means.T @ (np.bincount(sample)[:, None] * means) / len(sample))
    return means @ directions[:, share > 0.99]


def _residuals(value: Array, weight: Array, design: Array) -> tuple[Array, Array]:
    """The weighted residual sum of squares, and the rank of the design in the samples that have weight."""
    if not design.size:
        return (weight * value**2).sum(axis=1), np.zeros(len(value))
    weighted = design.T * weight[:, None]
    coefficients = solve(steadied(weighted @ design), (weighted @ value[..., None])[..., 0])
    patterns, which = np.unique(weight > 0, axis=0, return_inverse=True)
    ranks = np.linalg.matrix_rank(design * patterns[..., None])[which.ravel()]
    return (weight * (value - coefficients @ design.T) ** 2).sum(axis=1), ranks


def _indicator(sample: Array, n_samples: int) -> sparse.csc_array:
    return sparse.csc_array((np.ones(len(sample)), sample, np.arange(len(sample) + 1)), (n_samples, len(sample)))


def _sample_sums(
    family: Family,
    coefficients: Array,
    spread: Array,
    n_samples: int,
    width: int,
    values: Array,
    offset: Array,
    null: Array,
    columns: Array,
    sample: Array,
) -> tuple[Array, Array]:
    score, weight = family.terms(values, predict(null, coefficients, offset), spread, expected=True)

    def by_sample(columns: Array) -> sparse.csc_array:
        size = columns.shape[1]
        rows, starts = (size * sample[:, None] + np.arange(size)).ravel(), size * np.arange(len(sample) + 1)
        return sparse.csc_array((columns.ravel(), rows, starts), (size * n_samples, len(sample)))

    return by_sample(columns[:, : width + 1]) @ score, by_sample(columns) @ weight
