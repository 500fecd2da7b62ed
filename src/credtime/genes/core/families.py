"""Kinds of noise. Arrays are genes × bins, and ``spread`` has a row for each gene."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import ndtr

from credtime.arrays import Array

FamilyName: TypeAlias = Literal["nb", "gaussian", "tobit"]


class Precision(NamedTuple):
    """How much a bin's mean averages over."""

    inverse_count: Array  # one over its effective number of cells
    inverse_depth: Array  # one over its effective total of size factors


class Moments(NamedTuple):
    mean: Array
    slope: Array  # of the mean in the predictor
    variance: Array  # of a bin's mean


class Gaussian:
    """Constant variance, the square of the spread."""

    log_link = False
    linear = True  # one step of least squares reaches the optimum

    def first_spread(self, mean: Array, variance: Array) -> Array:
        """From each gene's mean and its variance between cells."""
        return np.sqrt(variance + 1e-14 * mean**2 + 1e-60)

    def link(self, mean: Array, spread: Array, precision: Precision) -> Array:
        """The predictor that gives this mean. It is finite where nothing was seen."""
        return mean

    def moments(self, predictor: Array, spread: Array, precision: Precision) -> Moments:
        return Moments(predictor, np.ones((1, 1)), spread**2 * precision.inverse_count)

    def next_spread(self, spread: Array, excess: Array, moments: Moments, precision: Precision) -> Array:
        """A step towards the spread at which ``excess``, the squared residuals over their expectation, is 1."""
        return spread * np.sqrt(np.maximum(excess, 1e-8))


class NegativeBinomial(Gaussian):
    """Variance μ + spread·μ², with a log link."""

    log_link, linear = True, False

    def first_spread(self, mean: Array, variance: Array) -> Array:
        return np.clip((variance - mean) / (mean**2 + 1e-18), 0, 100)

    def link(self, mean: Array, spread: Array, precision: Precision) -> Array:
        return np.log(mean + precision.inverse_depth / 2)

    def moments(self, predictor: Array, spread: Array, precision: Precision) -> Moments:
        mean = np.exp(np.clip(predictor, -25, 40))
        return Moments(mean, mean, mean * (precision.inverse_depth + spread * precision.inverse_count * mean))

    def next_spread(self, spread: Array, excess: Array, moments: Moments, precision: Precision) -> Array:
        weight = moments.mean**2 / moments.variance
        sensitivity = weight**2 @ precision.inverse_count[0] / weight.sum(axis=1)
        return np.clip(spread + (excess - 1) / sensitivity[:, None], 0, 1e3)


class Tobit(Gaussian):
    """Gaussian noise, censored at zero (eq. 17 of Campbell, 2017). The predictor is the mean before censoring."""

    linear = False

    def link(self, mean: Array, spread: Array, precision: Precision) -> Array:
        relative = np.maximum(mean / spread, precision.inverse_count / 8)
        hidden = np.linspace(-6, 6, 241)
        return spread * np.where(relative > 6, relative, np.interp(relative, _censored_moments(hidden)[0], hidden))

    def moments(self, predictor: Array, spread: Array, precision: Precision) -> Moments:
        mean, seen, variance = _censored_moments(np.maximum(predictor / spread, -5))
        return Moments(spread * mean, seen, spread**2 * variance * precision.inverse_count)


Family: TypeAlias = Gaussian
FAMILIES: dict[str, Family] = {"nb": NegativeBinomial(), "gaussian": Gaussian(), "tobit": Tobit()}


def _censored_moments(hidden: Array) -> tuple[Array, Array, Array]:
    """The mean of max(0, N(hidden, 1)), the chance that it is not zero, and its variance."""
    seen = ndtr(hidden)
    mean = hidden * seen + np.exp(-(hidden**2) / 2) / np.sqrt(2 * np.pi)
    return mean, seen, np.where(hidden > 6, 1, seen + mean * (hidden - mean))
