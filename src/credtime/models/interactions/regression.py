"""What `phenopath` and `cgplvm` pass between their two steps: every gene is regressed on the same features of time."""

from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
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


def residuals(columns: Array, values: Array) -> Array:
    return values - columns @ regressed(columns, values)
