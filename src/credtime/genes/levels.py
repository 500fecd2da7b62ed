"""A gene's mean over some stages, and the gap between two such means."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.pseudobulk import Pseudobulk


class Level(NamedTuple):
    """Genes × stages."""

    mean: Array
    variance: Array
    half_count: Array  # what half a count would add to the mean; 0 for logs

    def at(self, *index: Any) -> "Level":
        return Level(*(x[:, *index] for x in self))


@dataclass(frozen=True)
class Levels:
    """Those of one batch of genes."""

    bulk: Pseudobulk

    @cached_property
    def _squares(self) -> Array:
        return self.bulk.squared_error(np.zeros(1))

    def means(self, weights: Array) -> Array:
        """``weights`` has a row for each bin, and any further axes."""
        return np.tensordot(self.bulk.mean, weights, 1)

    def over(self, weights: Array) -> Level:
        bulk = self.bulk
        mean = self.means(weights)
        squared = weights**2
        by_count = (squared.T * bulk.precision.inverse_count[0]).T
        inverse_count = by_count.sum(axis=0)
        variance = np.tensordot(self._squares, squared, 1) - mean * (2 * self.means(by_count) - mean * inverse_count)
        variance /= np.maximum(1 - 2 * inverse_count, 0.1)
        if not bulk.family.log_link:
            return Level(mean, np.maximum(variance, 0), np.zeros(mean.shape))
        # A few cells can agree by chance, but no better than Poisson counts.
        half_count = np.broadcast_to(np.tensordot(bulk.precision.inverse_depth, squared, 1) / 2, mean.shape)
        return Level(mean, np.maximum(variance, (mean + half_count) * 2 * half_count), half_count)

    def stabilised(self, weights: Array) -> tuple[Array, Array]:
        """The means and their variances. Counts are taken as square roots, so that no gap is made of zeros."""
        mean, variance, half_count = self.over(weights)
        if self.bulk.family.log_link:
            mean = np.sqrt(mean + half_count.max(axis=1, keepdims=True))
            variance = variance / (4 * mean**2)
        return mean, variance + 1e-30

    def doubt(self, contrasts: Array) -> Array:
        """Genes × columns: the variance that the nuisance's effects add to these differences between bins."""
        moved = self.bulk.nuisance.T @ contrasts
        return np.tensordot(self.bulk.effects.covariance, moved[:, None] * moved, 2)


class Gap(NamedTuple):
    """One level less another, on the scale of the predictor, with its standard error in each direction."""

    value: Array
    down: Array
    up: Array

    @classmethod
    def between(cls, first: Level, second: Level, doubt: Array, log_link: bool) -> "Gap":
        doubt = np.maximum(doubt, 1e-60)
        if not log_link:
            sd = np.sqrt(first.variance + second.variance + doubt)
            return cls(first.mean - second.mean, sd, sd)
        means = [np.maximum(level.mean, 0) + level.half_count + 1e-30 for level in (first, second)]
        relative = [np.sqrt(level.variance) / mean for level, mean in zip((first, second), means, strict=True)]
        # A small count is normal on the scale of its square root, which is lopsided as a logarithm.
        falls = [np.log1p(-np.minimum(x, 0.95)) ** 2 for x in relative]
        rises = [np.log1p(x) ** 2 for x in relative]
        down, up = np.sqrt(falls[0] + rises[1] + doubt), np.sqrt(rises[0] + falls[1] + doubt)
        return cls(np.log(means[0] / means[1]), down, up)
