"""What `phenopath` and `cgplvm` pass between their two steps: every gene is regressed on the same features of time.

Genes that vary together apart from time are factors of the noise, whose covariance is diag(1 / precision) + W Wᵀ.
Without them a module counts once for each of its genes, and the curves gain most by snaking through it. All genes share
their regressors, so the factors leave the update of each gene's curves as it is, and change only how cells are read.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from credtime.arrays import Array
from credtime.numerics.pca import CLEAR_OF_NOISE, noise_ceiling
from credtime.prepare.standardised import Standardised

NOISE_SHAPE, NOISE_RATE = 2.0, 0.02  # Gamma prior on the precision of a gene at unit variance


class Moments(NamedTuple):
    """All that the genes need of the cells. The features are terms ⊗ time's basis, less what the nuisance explains."""

    cross: Array  # genes × features
    gram: Array  # features × features, expected
    explained: Array  # nuisance × features
    degrees: float  # of freedom
    n_cells: int


class Likelihood(NamedTuple):
    """All that the cells need of the genes."""

    weights: Array  # genes × features
    information: Array  # features × features
    offset: Array  # nuisance × features


def features(terms: Array, basis: Array) -> Array:
    """terms[n] ⊗ basis[n] for each cell."""
    return (terms[:, :, None] * basis[:, None, :]).reshape(len(terms), terms.shape[1] * basis.shape[1])


def moments_of(nuisance: Array, cross: Array, gram: Array, shared: Array) -> Moments:
    """From the features' products with the genes, with themselves and with the ``nuisance`` columns."""
    explained = np.linalg.lstsq(nuisance.T @ nuisance, shared)[0]
    return Moments(cross, gram - shared.T @ explained, explained, len(nuisance) - len(shared), len(nuisance))


def moments_at(data: Standardised, design: Array) -> Moments:
    """For features that are known."""
    return moments_of(data.nuisance, data.transposed_times(design), design.T @ design, data.nuisance.T @ design)


def least_squares(moments: Moments) -> tuple[Array, Array, Array]:
    """Coefficients without shrinkage, each gene's noise variance, and the covariance for a noise variance of 1."""
    covariance = np.linalg.inv(moments.gram + 1e-6 * np.eye(len(moments.gram)))
    coefficients = moments.cross @ covariance
    left = moments.n_cells - np.einsum("gk,gk->g", coefficients, moments.cross)
    noise = np.maximum(left, 1e-6 * moments.n_cells) / max(moments.degrees - len(covariance), 1)
    return coefficients, noise, covariance


def regressed(columns: Array, values: Array) -> Array:
    """The coefficients of ``values`` on a few ``columns``, which may be collinear."""
    return np.linalg.lstsq(columns.T @ columns, columns.T @ values)[0]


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


def module_loadings(axes: Axes, moments: Moments, coefficients: Array, precision: Array) -> tuple[Array, float]:
    """W, genes × modules, and what it adds to the bound."""
    noise = axes.as_modules(precision)
    variance, directions = eigh(axes.left_by(moments, coefficients) / moments.n_cells, axes.weights.T @ noise)
    strong = variance > CLEAR_OF_NOISE * noise_ceiling(moments.n_cells, len(precision))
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
