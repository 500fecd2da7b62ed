"""How much samples differ beyond the sampling of their cells.

    mean[sample] = label + replicate + offset + noise,   var(noise) = var(one cell) × (1 / cells + excess)

A replicate has an effect only where conditions share it. The excess has a posterior for each outcome. Its prior is
flat in the log of that variance, so that a few samples give the heavy tails of a t-test.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, softmax

from credtime.arrays import Array
from credtime.genes.core.null import LEVEL
from credtime.numerics.groups import group_sums

EXCESSES = np.r_[0, np.geomspace(0.004, 2, 19)] ** 2

_LARGE_FOR_A_SAMPLE, _LARGE_FOR_A_LABEL = 0.5, 0.2  # sd of one cell: the prior falls off past these
_MOST_SAY = 4.0  # nats, of one condition: guides that work unequally well say nothing of those that do nothing
_PRIOR_DF = 4  # of the common excess, against a condition's own scatter
_WITH_AN_EFFECT, _AS_MANY_CONTROLS = 0.3, 12  # the share of conditions presumed to, and the most that all count for


class Scatter(NamedTuple):
    posterior: Array  # outcomes × `EXCESSES`
    inflation: Array  # labels × outcomes: over 1 where a label's own samples disagree by more than the rest do

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> "Scatter":
        return cls(np.eye(len(EXCESSES))[np.zeros(shape[1], int)], np.ones(shape))

    @property
    def excess(self) -> Array:
        """The median."""
        return EXCESSES[(self.posterior.cumsum(axis=1) < 0.5).sum(axis=1)]


def scatter_of_samples(values: Array, precision: Array, label: Array, is_control: Array, spent: int) -> Scatter:
    """Within each label. ``values`` is in sd of one cell, and ``spent`` degrees of freedom have been fitted to it."""
    df = np.maximum(group_sums((precision > 0) * 1.0, label) - 1, 0)
    left = np.maximum(df.sum(axis=0) - spent, 0) / np.maximum(df.sum(axis=0), 1)
    if not (label[1:] == label[:-1]).any():
        return Scatter.none(df.shape)
    fits = np.array([_fit(values / np.sqrt(left + (left == 0)), precision, label, excess) for excess in EXCESSES])
    squares, log_likelihood = fits[:, 0], -fits.sum(axis=1) / 2
    if np.count_nonzero(~is_control) > 1:
        bounded = np.logaddexp(log_likelihood, log_likelihood.max(axis=0) - _MOST_SAY)
        log_likelihood = np.where(is_control[:, None], log_likelihood, bounded)
    posterior = _posterior(left * log_likelihood.sum(axis=1), precision, _LARGE_FOR_A_SAMPLE)
    own = np.einsum("elo,oe->lo", squares, posterior)
    usual = chdtri(np.arange(1, df.max() + 2), LEVEL)[np.maximum(df, 1).astype(int) - 1]
    return Scatter(posterior, 1 + np.maximum(own - usual, 0) / (_PRIOR_DF + df))


def scatter_of_controls(means: Array, precision: Array, is_control: Array) -> Scatter:
    """Between the control's labels. Two or three say little, so the conditions that look like controls help."""
    if np.count_nonzero(is_control) < 2:
        return Scatter.none(means.shape)
    one_group = np.zeros(np.count_nonzero(is_control), np.intp)
    fits = np.array([_fit(means[is_control], precision[is_control], one_group, excess) for excess in EXCESSES])
    is_seen = precision[~is_control] > 0
    squares = np.square(means[~is_control] - np.median(means, axis=0))
    noise = 1 / np.where(is_seen, precision[~is_control], 1) + EXCESSES[:, None, None]
    null, real = (np.exp(-squares / each / 2) / np.sqrt(each) for each in (noise, noise + 1))
    of_others = (is_seen * np.log((1 - _WITH_AN_EFFECT) * null + _WITH_AN_EFFECT * real + 1e-300)).sum(axis=1)
    say = _AS_MANY_CONTROLS / np.maximum(is_seen.sum(axis=0), _AS_MANY_CONTROLS)
    log_likelihood = say * of_others - fits.sum(axis=(1, 2)) / 2
    return Scatter(_posterior(log_likelihood, precision[is_control], _LARGE_FOR_A_LABEL), np.ones(means.shape))


def _posterior(log_likelihood: Array, precision: Array, large: float) -> Array:
    """Outcomes × `EXCESSES`. No excess at all has the prior of one e-fold of the variance."""
    typical = np.square(precision).sum(axis=0) / np.maximum(precision.sum(axis=0), 1e-30)
    width = np.diff(np.log1p(np.outer(EXCESSES, typical)), axis=0, prepend=-1)
    return softmax(log_likelihood + np.log(width + 1e-300) - EXCESSES[:, None] / large**2 / 2, axis=0).T


def _fit(values: Array, precision: Array, group: Array, excess: float) -> tuple[Array, Array]:
    """Each group's sum of squares about its mean, and the rest of −2 log of its restricted likelihood."""
    weight = precision / (1 + excess * precision)
    total = group_sums(weight, group)
    total[total == 0] = 1
    squares = group_sums(weight * values**2, group) - group_sums(weight * values, group) ** 2 / total
    return squares, group_sums(np.log1p(excess * precision), group) + np.log(total)


def replicate_effects(values: Array, weight: Array, label: Array, replicate: Array) -> tuple[Array, Array]:
    """Samples × outcomes: the effect of each one's replicate, beside that of its label.

    Also labels × outcomes: the variance that those effects add to a difference from the first label. A replicate may
    differ from the others by as much as a cell does, which is all that links labels that share none.
    """
    effects, added = np.zeros(values.shape), np.zeros((label.max() + 1, values.shape[1]))
    shape = label.max() + 1, replicate.max() + 1
    slot = label * shape[1] + replicate
    for column in range(values.shape[1]):
        weights, sums = (
            np.bincount(slot, each, shape[0] * shape[1]).reshape(shape)
            for each in (weight[:, column], weight[:, column] * values[:, column])
        )
        shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        covariance = np.linalg.inv(np.diag(weights.sum(axis=0) + 1) - weights.T @ shares)
        effects[:, column] = (covariance @ (sums.sum(axis=0) - sums.sum(axis=1) @ shares))[replicate]
        added[:, column] = ((shares - shares[0]) @ covariance * (shares - shares[0])).sum(axis=1)
    return effects, added
