"""Directions in which cells vary together apart from the fork, such as the cell cycle or depth.

The model takes genes to be independent, so it would count a module once for each of its genes, and bend an arm to
follow it. Shrinking those few directions to the size of the noise makes the genes nearly independent again.
"""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.prepare.nuisance.modules import find_modules, residual_factors
from credtime.prepare.nuisance.paths import contingency
from credtime.prepare.standardised import Slab

_MOST_DIRECTIONS = 6  # in real data, weaker ones are mostly the finer course of the lineages
_LEAST_SHARE = 0.3
_INDEPENDENT, _TIED = 0.05, 0.15  # mean square contingency; an on/off module changes the noise of the rest
_TWO_STATES, _EVEN, _RARE = 1.6, 2.3, 5  # kurtosis: under the second, cells spread evenly; over the third, a few apart
_COMPARABLE = 0.5  # of the sd, within which a module and the process must lie


@dataclass(frozen=True)
class Damping:
    """Y becomes Y − Y @ read @ write.T. Both are genes × directions."""

    read: Array
    write: Array

    @classmethod
    def of(cls, values: Array, curves: Array, precision: Array, seed: int) -> "Damping":
        """From the directions in which cells stray from a fit of ``curves`` more than independent noise could."""
        fitting = np.linalg.solve(curves.T @ curves + 1e-3 * np.eye(curves.shape[1]), curves.T)
        residuals = values - curves.astype(np.float32) @ (fitting.astype(np.float32) @ values)
        weight = np.sqrt(precision)[:, None]
        residuals *= weight.T.astype(np.float32)
        factors = residual_factors(residuals, seed)[:, -_MOST_DIRECTIONS:]
        length = np.linalg.norm(factors, axis=0)
        directions, variance = factors / length, 1 + length**2
        total = (values @ (weight * directions).astype(np.float32)).var(axis=0)
        # Where the curves explain most of a direction, what is left is mostly the error in the times.
        strong = variance > _LEAST_SHARE * total
        directions = directions[:, strong]
        return cls(weight * directions, directions * (1 - variance[strong] ** -0.5) / weight)

    def applied(self, values: Array) -> Array:
        """Damp dense rows of Y."""
        return values - (values @ self.read.astype(values.dtype)) @ self.write.T.astype(values.dtype)

    def weights(self, by_value: Array) -> Array:
        """Weights on Y that act as these do on the damped Y. Genes are on axis 1."""
        return _less(by_value, self.read, self.write)

    def products(self, products: Array) -> Array:
        """From Yᵀ @ design, the same for the damped Y."""
        return _less(products, self.write, self.read)

    def change_in_squares(self, slab: Slab) -> Array:
        """What damping adds to each gene's Σy² over this block."""
        scores = slab.times(self.read)
        return np.sum(self.write * (self.write @ (scores.T @ scores) - 2 * slab.transposed_times(scores)), axis=1)


def without_modules(scores: Array) -> Array:
    """Principal components for a start, with each module shrunk to the size of the last of them.

    The parts of a fork depend on each other, and a straight process is spread evenly. A module is neither.
    """
    activity, mixing, _ = find_modules(scores - scores.mean(axis=0))
    if not activity.size:
        return scores
    # `find_modules` spares a graded module unless the rest is plainly a curve, and straight arms are none.
    sd, kurtosis = np.linalg.norm(mixing, axis=0), np.mean(activity**4, axis=0)
    dependence = contingency(activity).max(axis=1)
    of_process = (dependence > _TIED) | ((kurtosis > _TWO_STATES) & (kurtosis < _EVEN))
    process_sd = np.max(sd * of_process)
    is_module = ~of_process & ((kurtosis < _TWO_STATES) | ((dependence < _INDEPENDENT) & (kurtosis < _RARE)))
    is_module &= (sd > _COMPARABLE * process_sd) & (process_sd > _COMPARABLE * sd)
    return scores - (activity * is_module * np.maximum(1 - scores[:, -1].std() / sd, 0)) @ mixing.T


def _less(values: Array, outer: Array, inner: Array) -> Array:
    flat = values.reshape(*values.shape[:2], -1)
    return (flat - outer @ (inner.T @ flat)).reshape(values.shape)
