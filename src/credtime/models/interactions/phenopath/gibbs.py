"""The Gibbs sampler for PhenoPath: exact and slow, and so the check on the variational fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.models.interactions.phenopath.model import SHRINKAGE_SHAPE, Genes, Problem, Times
from credtime.models.interactions.regression import NOISE_RATE, NOISE_SHAPE, Likelihood


class State(NamedTuple):
    times: Array  # cells × dimensions
    free: Array  # genes × free coefficients
    precision: Array
    log_density: float  # up to a constant, with the nuisance coefficients and the shrinkage integrated out


def gibbs(
    problem: Problem, times: Array, genes: Genes, random: np.random.Generator, squares: Array | None = None
) -> Iterator[State]:
    """An endless chain from ``times``. The scales of the priors and the mixing stay as in ``genes``.

    ``squares`` is each gene's Σ y², where the genes are not at unit variance.
    """
    total = len(times) if squares is None else squares
    n_slopes, expand = times.shape[1], genes.expand
    precision, shrinkage = genes.precision, genes.shrinkage.copy()
    values, vectors = np.linalg.eigh(problem.nuisance_inverse)
    nuisance_root = vectors * np.sqrt(np.maximum(values, 0))
    moments = problem.moments(Times.independent(times, 0.0))
    while True:
        # The coefficients and the noise, with the nuisance coefficients integrated out.
        gram, cross = expand @ moments.gram @ expand.T, moments.cross @ expand.T
        covariance = np.linalg.inv(precision[:, None, None] * gram + shrinkage[:, :, None] * np.eye(len(gram)))
        free = draw_gaussians(np.einsum("gij,gj->gi", covariance, precision[:, None] * cross), covariance, random)
        left = total + np.einsum("gi,gi->g", free, free @ gram - 2 * cross)
        precision = random.gamma(NOISE_SHAPE + moments.degrees / 2, 1 / (NOISE_RATE + np.maximum(left, 0) / 2))
        shrinkage[:, n_slopes:] = random.gamma(SHRINKAGE_SHAPE + 0.5, 1 / (genes.rate + free[:, n_slopes:] ** 2 / 2))
        height = (NOISE_SHAPE - 1 + moments.degrees / 2) * np.log(precision) - precision * (NOISE_RATE + left / 2)
        height -= np.sum(shrinkage[:, :n_slopes] * free[:, :n_slopes] ** 2, axis=1) / 2
        height -= (SHRINKAGE_SHAPE + 0.5) * np.log(genes.rate + free[:, n_slopes:] ** 2 / 2).sum(axis=1)
        log_density = height.sum() - np.sum((times - problem.prior_mean) ** 2 / problem.prior_variance) / 2
        # Then the nuisance coefficients, and the times given all of it.
        coefficients = free @ expand
        noise = nuisance_root @ random.normal(size=(len(nuisance_root), len(free))) / np.sqrt(precision)
        nuisance = noise - moments.explained @ coefficients.T
        weights = precision[:, None] * coefficients
        given, _ = problem.sweep(Likelihood(weights, coefficients.T @ weights, -nuisance @ weights))
        times = draw_gaussians(*given, random)
        moments = problem.moments(Times.independent(times, 0.0))
        yield State(times, free, precision, float(log_density))


def draw_gaussians(mean: Array, covariance: Array, random: np.random.Generator) -> Array:
    """One draw from each of a stack of Gaussians."""
    return mean + np.einsum("nij,nj->ni", np.linalg.cholesky(covariance), random.normal(size=mean.shape))
