"""From statistics to p-values and q-values, and the variances that genes learn from each other on the way."""

import numpy as np
from scipy.special import ndtr

from credtime.arrays import Array
from credtime.numerics.limits import MOST_ROUNDS

SMALLEST_P = 1e-300
LEVEL = 0.05
Z_95 = 1.96


def chi_square_mixture_tail(value: Array, weights: Array) -> Array:
    """P(Σ weights[j]·χ²₁ > value), by the saddlepoint. ``weights`` has one more axis than ``value``, or is shared."""
    top = np.maximum(weights.max(axis=-1), SMALLEST_P)
    weights = np.maximum(np.maximum(weights, 0) / top[..., None], 1e-12)
    value = np.clip(value, 1e-6 * top, 1e9 * top) / top
    mean = weights.sum(axis=-1)
    value = np.where(np.abs(value / mean - 1) < 1e-3, 1.001 * mean, value)  # the formula is 0/0 at the mean
    gap = 1 / value  # 1 − 2s. The reciprocal of K′ is concave in it, so Newton's steps rise to the root
    for _ in range(7):
        terms = weights / (1 - weights + weights * gap[..., None])
        first = terms.sum(axis=-1)
        second = (terms * terms).sum(axis=-1)
        gap = gap + (first / value - 1) * first / second
    shrunk = 1 - weights + weights * gap[..., None]
    root = np.sign(1 - gap) * np.sqrt(np.maximum((1 - gap) * value + np.log(shrunk).sum(axis=-1), 1e-300))
    score = (1 - gap) * np.sqrt(((weights / shrunk) ** 2).sum(axis=-1) / 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        tail = ndtr(-root - np.log(score / root) / root)
    return np.where(mean > 1e-6, np.clip(tail, SMALLEST_P, 1), 1.0)


def score_tail(value: Array, weights: Array, residual_df: float) -> Array:
    """The same for a sum of squared scores over a variance that was estimated under the null.

    Such a ratio cannot pass ``residual_df`` times the largest weight. Bartlett's logarithm stretches it back.
    """
    top = np.maximum(weights.max(axis=-1), SMALLEST_P)
    share = np.minimum(value, (1 - 1e-12) * residual_df * top) / (residual_df * top)
    factor = np.maximum(residual_df - 1 - weights.sum(axis=-1) / (2 * top), 0)
    return chi_square_mixture_tail(-factor * top * np.log1p(-share), weights)


def benjamini_hochberg(pvalues: Array) -> Array:
    """q-values, in which a NaN stays NaN and is not counted."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    qvalues = np.full(len(pvalues), np.nan)
    scaled = pvalues[order] * len(order) / np.arange(1, len(order) + 1)
    qvalues[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return qvalues


def simes(pvalues: Array) -> Array:
    """One p-value for each row, for the null that all of its tests share. A NaN is not counted."""
    ordered = np.sort(pvalues, axis=1)
    tests = np.count_nonzero(~np.isnan(pvalues), axis=1)
    return np.fmin.reduce(ordered * tests[:, None] / np.arange(1, pvalues.shape[1] + 1), axis=1)


def posterior_over_grid(log_likelihood: Array, first_guess: Array) -> Array:
    """Genes × grid: the posterior of each gene's variance, under the prior that best explains all genes.

    The prior may have any shape, so a few genes with a large variance are not taken for typical ones. It starts at
    ``first_guess``, which also counts as one more gene.
    """
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    prior = first_guess / first_guess.sum()
    count = len(likelihood) + 1
    discounted, from_guess = likelihood / count, prior / count
    for _ in range(MOST_ROUNDS):
        prior = prior * np.dot(np.reciprocal(np.dot(likelihood, prior)), discounted) + from_guess
    posterior = likelihood * prior
    return posterior / posterior.sum(axis=1, keepdims=True)
