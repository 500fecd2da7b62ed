"""Effects shrunk by what the screen shows of their sizes (Stephens, 2017), so that a noisy one does not lead.

The prior is a mixture of normals around zero. Each condition has its own shares, drawn towards those of all conditions.
"""

import numpy as np

from credtime.arrays import Array
from credtime.numerics.limits import MOST_ROUNDS, tiles

_VARIANCES = np.r_[0, np.geomspace(0.1, 6.4, 7)] ** 2
# Estimates are counted by their error and their z, so that the prior takes no memory however many there are.
_ERRORS, _SCORES = np.geomspace(0.005, 10, 20), np.sinh(np.linspace(0, 6, 80))
_SHARED_GENES = 50  # as many as the other conditions count for


class Shrinkage:
    def __init__(self, n_conditions: int) -> None:
        self.counts = np.zeros((n_conditions, len(_ERRORS) * len(_SCORES)))

    def learn(self, condition: Array, effect: Array, error: Array) -> None:
        cell = _nearest(_ERRORS, error) * len(_SCORES) + _nearest(_SCORES, np.abs(effect) / error)
        slot = condition.astype(np.intp) * self.counts.shape[1] + cell
        self.counts += np.bincount(slot, minlength=self.counts.size).reshape(self.counts.shape)

    def shrunk(self, condition: Array, effect: Array, error: Array) -> Array:
        """The posterior means."""
        likelihood = _likelihood(np.outer(_ERRORS, _SCORES).ravel(), np.repeat(_ERRORS, len(_SCORES)))
        shared = _fitted(self.counts.sum(axis=0, keepdims=True), likelihood, 0.1 ** np.arange(len(_VARIANCES))[None])
        prior = _fitted(self.counts, likelihood, _SHARED_GENES * shared)
        means = np.empty_like(effect)
        for rows in tiles(len(effect), len(_VARIANCES)):
            posterior = _likelihood(effect[rows], error[rows]) * prior[condition[rows]]
            kept = _VARIANCES / (_VARIANCES + error[rows, None] ** 2)
            means[rows] = effect[rows] * np.einsum("ij,ij->i", posterior, kept) / posterior.sum(axis=1)
        return means


def _nearest(grid: Array, values: Array) -> Array:
    return np.searchsorted((grid[1:] + grid[:-1]) / 2, values)


def _likelihood(effect: Array, error: Array) -> Array:
    variance = _VARIANCES + error[:, None] ** 2
    logs = -(np.log(variance) + effect[:, None] ** 2 / variance) / 2
    return np.exp(logs - logs.max(axis=1, keepdims=True))


def _fitted(counts: Array, likelihood: Array, extra: Array) -> Array:
    """The shares of the mixture by EM, for each row of ``counts``. ``extra`` are counts that every row also has."""
    used = counts.any(axis=0)
    counts, likelihood = counts[:, used], likelihood[used]
    prior = extra / extra.sum()
    for _ in range(3 * MOST_ROUNDS):
        prior = prior * ((counts / (prior @ likelihood.T)) @ likelihood) + extra
        prior /= prior.sum(axis=1, keepdims=True)
    return prior
