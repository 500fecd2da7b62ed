"""Genes that vary together apart from time, as factors of the noise: its covariance is diag(1 / precision) + W Wᵀ.

Without them a module counts once for each of its genes, and the curves gain most by snaking through it. All genes share
their regressors, so the factors leave the update of each gene's curves as it is, and change only how cells are read.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from credtime.arrays import Array
from credtime.models.interactions.regression import Moments
from credtime.numerics.pca import noise_ceiling
from credtime.prepare.standardised import Standardised

_MARGIN = 1.1  # over the largest variance that pure noise gives a direction


class Axes(NamedTuple):
    """The directions within which modules are sought, so that finding them takes no pass over the data."""

    weights: Array  # genes × directions
    squares: Array  # directions × directions: the products of the cells' scores on them

    @classmethod
    def of(cls, data: Standardised, loadings: Array) -> "Axes":
        """From the loadings of the leading PCs. A gene weighs more the less noise they leave it."""
        return cls.along(data, np.linalg.qr(loadings / np.maximum(1 - np.sum(loadings**2, axis=1)[:, None], 0.05))[0])

    @classmethod
    def along(cls, data: Standardised, weights: Array) -> "Axes":
        scores = data.times(weights) if weights.size else np.zeros((0, 0))
        return cls(weights, scores.T @ scores)

    def left_by(self, moments: Moments, coefficients: Array) -> Array:
        """The `squares` of what the genes' curves leave."""
        along, cross = self.weights.T @ coefficients, self.weights.T @ moments.cross
        return self.squares - cross @ along.T - along @ cross.T + along @ moments.gram @ along.T

    def as_modules(self, precision: Array) -> Array:
        """W, where each direction is one module's loadings over the genes' noise."""
        return self.weights / precision[:, None]

    def gain(self, moments: Moments, coefficients: Array, precision: Array) -> float:
        """What `as_modules` adds to the bound."""
        inner = np.eye(len(self.squares)) + self.weights.T @ self.as_modules(precision)
        explained = np.trace(np.linalg.solve(inner, self.left_by(moments, coefficients)))
        return float(explained - moments.n_cells * np.linalg.slogdet(inner)[1]) / 2


def find_modules(axes: Axes, moments: Moments, coefficients: Array, precision: Array) -> tuple[Array, float]:
    """W, genes × modules, and what it adds to the bound."""
    noise = axes.as_modules(precision)
    variance, directions = eigh(axes.left_by(moments, coefficients) / moments.n_cells, axes.weights.T @ noise)
    strong = variance > _MARGIN * noise_ceiling(moments.n_cells, len(precision))
    excess = variance[strong] - 1
    return noise @ directions[:, strong] * np.sqrt(excess), moments.n_cells * np.sum(excess - np.log1p(excess)) / 2


def within(axes: Array, coefficients: Array, precision: Array) -> Array:
    """The part of the curves that the cells' scores on ``axes`` can see."""
    noise = axes / precision[:, None]
    return noise @ np.linalg.solve(axes.T @ noise, axes.T @ coefficients)


def over_noise(coefficients: Array, precision: Array, modules: Array) -> Array:
    """The inverse of the noise's covariance times ``coefficients``, by Woodbury's identity."""
    weighted = precision[:, None] * modules
    inner = np.eye(modules.shape[1]) + modules.T @ weighted
    return precision[:, None] * coefficients - weighted @ np.linalg.solve(inner, weighted.T @ coefficients)
