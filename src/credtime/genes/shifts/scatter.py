"""How much samples differ beyond the sampling of their cells.

    mean[sample] = label + replicate + offset + noise,   var(noise) = var(one cell) × (1 / cells + excess)

A replicate has an effect only where conditions share it. The excess has a posterior for each outcome, under a prior
that the outcomes learn from each other.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from credtime.arrays import Array
from credtime.genes.core.null import LEVEL, posterior_over_grid
from credtime.numerics.groups import group_sums

EXCESSES = np.r_[0, np.geomspace(0.004, 2, 19)] ** 2

_FIRST_GUESS = np.r_[8, np.ones(15), 0.5, 0.25, 0.1, 0.05]
_MOST_SAY = 4.0  # nats, of one condition: guides that work unequally well say nothing of those that do nothing
_PRIOR_DF = 4  # of the common excess, against a condition's own scatter


class Scatter(NamedTuple):
    posterior: Array  # outcomes × `EXCESSES`
    inflation: Array  # groups × outcomes: over 1 where a group's own members disagree by more than the rest do

    @property
    def excess(self) -> Array:
        """The median."""
        return EXCESSES[(self.posterior.cumsum(axis=1) < 0.5).sum(axis=1)]


def learn_scatter(values: Array, precision: Array, group: Array, is_control: Array, spent: int = 0) -> Scatter:
    """``values`` is members × outcomes, in sd of one cell. ``spent`` degrees of freedom have been fitted to them."""
    df = np.maximum(group_sums((precision > 0) * 1.0, group) - 1, 0)
    left = np.maximum(df.sum(axis=0) - spent, 0) / np.maximum(df.sum(axis=0), 1)
    if not left.any():
        return Scatter(np.eye(len(EXCESSES))[np.zeros(len(left), int)], np.ones(df.shape))
    fits = np.array([_fit(values / np.sqrt(left + (left == 0)), precision, group, excess) for excess in EXCESSES])
    squares, log_likelihood = fits[:, 0], -fits.sum(axis=1) / 2
    if len(is_control) > 2:
        bounded = np.logaddexp(log_likelihood, log_likelihood.max(axis=0) - _MOST_SAY)
        log_likelihood = np.where(is_control[:, None], log_likelihood, bounded)
    posterior = posterior_over_grid((left * log_likelihood.sum(axis=1)).T, _FIRST_GUESS)
    own = np.einsum("elo,oe->lo", squares, posterior)
    usual = chdtri(np.arange(1, df.max() + 2), LEVEL)[np.maximum(df, 1).astype(int) - 1]
    return Scatter(posterior, 1 + np.maximum(own - usual, 0) / (_PRIOR_DF + df))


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
