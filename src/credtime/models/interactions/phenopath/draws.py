"""Joint draws of PhenoPath's pseudotimes: what a cell shares with its condition, and the Gibbs sampler.

The sampler is exact and slow, and so the check on the variational fit.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.engine.grid import midpoints
from credtime.models.interactions.phenopath.fit import Columns, TimePrior
from credtime.models.interactions.phenopath.model import SHRINKAGE_SHAPE, Genes, Problem, Solution, Times
from credtime.models.interactions.regression import NOISE_RATE, NOISE_SHAPE, Likelihood, features
from credtime.numerics.whitening import residuals
from credtime.runtime.machine import in_parallel

_WARM_UP, _THINNING = 30, 2


def shared_doubt(mean: Array, columns: Columns, prior: TimePrior, n_draws: int) -> Array:
    """Cells × draws of how far the alignment may have shifted and stretched whole conditions and donors."""
    moves = np.hstack([columns.terms[:, :1], columns.shifts, columns.terms * mean[:, None]])
    moves *= np.r_[prior.shift_sd[:, 0], prior.stretch_sd[:, 0]]
    # Even quantiles in a fixed random order: the same for every cell in any company, and of mean zero.
    even = ndtri(midpoints(n_draws))
    return moves @ np.random.default_rng(0).permuted(np.tile(even / even.std(), (moves.shape[1], 1)), axis=1)


def sampled_deviations(
    problem: Problem, solution: Solution, keys: Array, n_chains: int, n_draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Gibbs draws less the variational means, cells × draws, and their log densities, chain × draw.

    Shifts and stretches of whole conditions are taken out: the alignment accounts for them, and they mix slowly.
    """
    mean, rank = solution.times.mean, keys.argsort().argsort()

    def chain(random: np.random.Generator) -> tuple[Array, Array]:
        states = gibbs(problem, mean + 0.3 * random.normal(size=mean.shape)[rank], solution.genes, random, rank=rank)
        stop = _WARM_UP + _THINNING * n_draws // n_chains
        kept = [(state.times[:, 0], state.log_density) for state in islice(states, _WARM_UP, stop, _THINNING)]
        return np.array([times for times, _ in kept], np.float32), np.array([log_density for _, log_density in kept])

    draws, log_densities = zip(*in_parallel(chain, rng.spawn(n_chains)), strict=True)
    deviations = np.concatenate(draws).T - mean[:, :1]
    whole = np.hstack([problem.data.nuisance, features(problem.terms, mean)])
    return residuals(deviations, whole), np.array(log_densities)


class State(NamedTuple):
    times: Array  # cells × dimensions
    free: Array  # genes × free coefficients
    precision: Array
    log_density: float  # up to a constant, with the nuisance coefficients and the shrinkage integrated out


def gibbs(
    problem: Problem,
    times: Array,
    genes: Genes,
    random: np.random.Generator,
    squares: Array | None = None,
    rank: Array | slice = slice(None),
) -> Iterator[State]:
    """An endless chain from ``times``. The scales of the priors and the mixing stay as in ``genes``.

    ``squares`` is each gene's Σ y², where the genes are not at unit variance. Cells get their random numbers in the
    order of their ``rank``.
    """
    total = len(times) if squares is None else squares
    n_slopes, expand = times.shape[1], genes.expand
    precision, shrinkage = genes.precision, genes.shrinkage.copy()
    values, vectors = np.linalg.eigh(problem.nuisance_inverse)
    nuisance_root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T  # the same whichever vectors were chosen
    moments = problem.moments(Times.independent(times, 0.0))
    while True:
        # The coefficients and the noise, with the nuisance coefficients integrated out.
        gram, cross = expand @ moments.gram @ expand.T, moments.cross @ expand.T
        covariance = np.linalg.inv(precision[:, None, None] * gram + shrinkage[:, :, None] * np.eye(len(gram)))
        free = draw_gaussians(np.einsum("gij,gj->gi", covariance, precision[:, None] * cross), covariance, random)
        left = total + np.einsum("gi,gi->g", free, free @ gram - 2 * cross)
        precision = random.gamma(NOISE_SHAPE + moments.degrees / 2, 1 / (NOISE_RATE + np.maximum(left, 0) / 2))
        shrinkage[:, n_slopes:] = random.gamma(SHRINKAGE_SHAPE + 0.5, 1 / (genes.rate + free[:, n_slopes:] ** 2 / 2))
        by_gene = (NOISE_SHAPE - 1 + moments.degrees / 2) * np.log(precision) - precision * (NOISE_RATE + left / 2)
        by_gene -= np.sum(shrinkage[:, :n_slopes] * free[:, :n_slopes] ** 2, axis=1) / 2
        by_gene -= (SHRINKAGE_SHAPE + 0.5) * np.log(genes.rate + free[:, n_slopes:] ** 2 / 2).sum(axis=1)
        log_density = by_gene.sum() - np.sum((times - problem.prior_mean) ** 2 / problem.prior_variance) / 2
        # Then the nuisance coefficients, and the times given all of it.
        coefficients = free @ expand
        noise = nuisance_root @ random.normal(size=(len(nuisance_root), len(free))) / np.sqrt(precision)
        nuisance = noise - moments.explained @ coefficients.T
        weights = precision[:, None] * coefficients
        given, _ = problem.sweep(Likelihood(weights, coefficients.T @ weights, -nuisance @ weights))
        times = draw_gaussians(*given, random, rank)
        moments = problem.moments(Times.independent(times, 0.0))
        yield State(times, free, precision, float(log_density))


def draw_gaussians(
    mean: Array, covariance: Array, random: np.random.Generator, rank: Array | slice = slice(None)
) -> Array:
    """One draw from each of a stack of Gaussians."""
    return mean + np.einsum("nij,nj->ni", np.linalg.cholesky(covariance), random.normal(size=mean.shape)[rank])
