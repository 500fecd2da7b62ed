"""Directions in which cells vary together apart from the fork, such as the cell cycle or depth.

The model takes genes to be independent, so it would count a module once for each of its genes, and bend an arm to
follow it. Shrinking those few directions to the size of the noise makes the genes nearly independent again.
"""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.numerics.pca import noise_ceiling
from credtime.prepare.nuisance.paths import contingency, independent_sources
from credtime.prepare.standardised import Slab

_MOST_DIRECTIONS = 12
_POWER_STEPS = 3
_LEAST_SHARE = 0.3
_MARGIN = 1.2  # over the largest eigenvalue of pure noise
_FEWEST_CELLS = 200  # in which independence can be judged
_INDEPENDENT, _TIED = 0.05, 0.15  # mean square contingency; an on/off module changes the noise of the rest
_TWO_STATES, _EVEN, _RARE = 1.6, 2.3, 5  # kurtosis: under the second, cells spread evenly; over the third, a few apart
_COMPARABLE = 0.5  # of the sd, within which a module and the process must lie


@dataclass(frozen=True)
class Damping:
    """Y becomes Y − Y @ read @ write.T. Both are genes × directions."""

    read: Array
    write: Array

    @classmethod
    def of(cls, values: Array, curves: Array, precision: Array, random: np.random.Generator) -> "Damping":
        """From the directions in which cells stray from a fit of ``curves`` more than independent noise could."""
        n_cells, n_genes = values.shape
        fitting = np.linalg.solve(curves.T @ curves + 1e-3 * np.eye(curves.shape[1]), curves.T)
        residuals = values - curves.astype(np.float32) @ (fitting.astype(np.float32) @ values)
        weight = np.sqrt(precision)[:, None]
        directions = random.standard_normal((n_genes, min(_MOST_DIRECTIONS, n_genes // 4)))
        for _ in range(_POWER_STEPS):
            scores = residuals @ (weight * directions).astype(np.float32)
            directions = np.linalg.qr(weight * (scores.T @ residuals).T)[0]
        scores = (residuals @ (weight * directions).astype(np.float32)).astype(float)
        variance, turn = np.linalg.eigh(scores.T @ scores / n_cells)
        directions = directions @ turn
        total = (values @ (weight * directions).astype(np.float32)).var(axis=0)
        # Where the curves explain most of a direction, what is left is mostly the error in the times.
        strong = variance > np.maximum(_MARGIN * noise_ceiling(n_cells, n_genes), _LEAST_SHARE * total)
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
    if scores.shape[1] < 3 or len(scores) < _FEWEST_CELLS:
        return scores
    sources = independent_sources(scores)
    along, kurtosis = sources.T @ scores / len(scores), np.mean(sources**4, axis=0)
    sd = np.linalg.norm(along, axis=1)
    dependence = contingency(sources).max(axis=1)
    of_process = (dependence > _TIED) | ((kurtosis > _TWO_STATES) & (kurtosis < _EVEN))
    process_sd = np.max(sd * of_process)
    is_module = ~of_process & ((kurtosis < _TWO_STATES) | ((dependence < _INDEPENDENT) & (kurtosis < _RARE)))
    is_module &= (sd > _COMPARABLE * process_sd) & (process_sd > _COMPARABLE * sd)
    return scores - (sources * is_module * np.maximum(1 - scores[:, -1].std() / sd, 0)) @ along


def _less(values: Array, outer: Array, inner: Array) -> Array:
    flat = values.reshape(*values.shape[:2], -1)
    return (flat - outer @ (inner.T @ flat)).reshape(values.shape)
