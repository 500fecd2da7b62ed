"""PhenoPath, eq. 71, 72 and 96 of Campbell (2017), by variational inference.

    y[n, g] = nuisance[n] @ a[g] + (terms[n] ⊗ z[n]) @ b[g] + modules + noise

``terms`` is a one and then the covariates, so ``b[g]`` holds the slopes λ and then the interactions β. The main
effects α are among the nuisance coefficients, whose flat prior is integrated out. Unlike the thesis, we update a
gene's coefficients as one block and learn the scales of their priors.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from credtime.arrays import Array
from credtime.models.interactions.regression import (
    NOISE_RATE,
    NOISE_SHAPE,
    Axes,
    Likelihood,
    Moments,
    features,
    least_squares,
    over_noise,
)
from credtime.prepare.standardised import Slab, Standardised
from credtime.runtime.kernel import kernel

SHRINKAGE_SHAPE = 0.5  # Gamma prior on the precision of an interaction, which makes the interaction Cauchy

_HISTORY = 5


class Times(NamedTuple):
    """A Gaussian for each cell's position."""

    mean: Array  # cells × dimensions
    covariance: Array  # cells × dimensions × dimensions

    @property
    def variance(self) -> Array:
        return np.einsum("nii->ni", self.covariance)

    @classmethod
    def independent(cls, mean: Array, variance: Array | float) -> "Times":
        return cls(mean, np.broadcast_to(variance, mean.shape)[:, :, None] * np.eye(mean.shape[1]))


@dataclass(frozen=True)
class Genes:
    """The posterior of the genes' parameters, and the learned scales of their priors."""

    free: Array  # genes × free coefficients
    spread: Array  # Σ precision[g] · Cov(free[g])
    precision: Array  # of the noise
    shrinkage: Array  # the prior precision of each free coefficient
    rate: Array  # of the Gamma prior, for each column of interactions
    mixing: Array  # free terms × terms: the identity, or [1, ξ] of eq. 96

    @cached_property
    def expand(self) -> Array:
        """From the free coefficients to all."""
        return np.kron(self.mixing, np.eye(self.free.shape[1] // len(self.mixing)))

    @cached_property
    def coefficients(self) -> Array:
        return self.free @ self.expand

    def likelihood(self, explained: Array, modules: Axes | None = None) -> Likelihood:
        coefficients = self.coefficients
        weights = self.over_noise(coefficients, modules)
        information = coefficients.T @ weights + self.expand.T @ self.spread @ self.expand
        return Likelihood(weights, information, explained @ information)

    def over_noise(self, coefficients: Array, modules: Axes | None) -> Array:
        if modules is None:
            return self.precision[:, None] * coefficients
        return over_noise(coefficients, self.precision, modules.as_modules(self.precision))


@dataclass(frozen=True)
class Problem:
    """The data, whose nuisance columns include the covariates, and the prior on each cell's position."""

    data: Standardised
    terms: Array  # cells × (1 + covariates)
    prior_mean: Array  # cells × dimensions
    prior_variance: Array
    modules: Axes | None = None  # held fixed: a line cannot tell its own direction from a module's

    @cached_property
    def nuisance_inverse(self) -> Array:
        return np.linalg.pinv(self.data.nuisance.T @ self.data.nuisance, hermitian=True)

    def moments(self, times: Times, cross: Array | None = None) -> Moments:
        """Takes a pass over the data, unless ``cross`` is known."""
        nuisance, design = self.data.nuisance, features(self.terms, times.mean)
        shared = nuisance.T @ design
        explained = self.nuisance_inverse @ shared
        gram = design.T @ design - shared.T @ explained
        width = times.mean.shape[1]
        for i, j in np.ndindex(width, width):
            gram[i::width, j::width] += (self.terms.T * times.covariance[:, i, j]) @ self.terms
        cross = self.data.transposed_times(design) if cross is None else cross
        return Moments(cross, gram, explained, max(len(design) - nuisance.shape[1], 1), len(design))

    def sweep(self, likelihood: Likelihood) -> tuple[Times, Array]:
        """Update every cell, and gather Yᵀ @ features in the same pass."""
        means, covariances, cross = [], [], np.zeros(likelihood.weights.shape)
        for times, part in self.data.map(partial(_sweep, likelihood), self.terms, self.prior_mean, self.prior_variance):
            means.append(times.mean)
            covariances.append(times.covariance)
            cross += part
        return Times(np.concatenate(means), np.concatenate(covariances)), cross

    def update(self, moments: Moments, genes: Genes, times: Times) -> tuple[Genes, float]:
        """The genes after one round, and the bound."""
        genes, bound = update_genes(moments, genes)
        if self.modules is not None:
            bound += self.modules.gain(moments, genes.coefficients, genes.precision)
        return genes, bound - self.divergence(times)

    def divergence(self, times: Times) -> float:
        """KL(posterior ‖ prior), summed over the cells."""
        squares = ((times.mean - self.prior_mean) ** 2 + times.variance) / self.prior_variance
        one = times.mean.shape[1] == 1
        volume = np.log(times.covariance).sum() if one else np.linalg.slogdet(times.covariance)[1].sum()
        return float(np.sum(squares - 1 + np.log(self.prior_variance)) - volume) / 2


class Solution(NamedTuple):
    times: Times
    moments: Moments
    genes: Genes
    bound: list[float]  # after each iteration
    converged: bool


def cell_times(likelihood: Likelihood, slab: Slab, terms: Array, prior_mean: Array, prior_variance: Array) -> Times:
    """Each cell's posterior, which depends on no other cell."""
    n_terms, n_dimensions = terms.shape[1], prior_mean.shape[1]
    pull = (slab.times(likelihood.weights) + slab.nuisance @ likelihood.offset).reshape(-1, n_terms, n_dimensions)
    half = (terms @ likelihood.information.reshape(n_terms, -1)).reshape(-1, n_dimensions, n_terms, n_dimensions)
    precision = np.einsum("niaj,na->nij", half, terms) + np.eye(n_dimensions) / prior_variance[:, None]
    covariance = 1 / precision if n_dimensions == 1 else np.linalg.inv(precision)
    pull = np.einsum("nai,na->ni", pull, terms) + prior_mean / prior_variance
    return Times(np.einsum("nij,nj->ni", covariance, pull), covariance)


def ascend(problem: Problem, times: Times, rank: int | None = None, *, tolerance: float, most: int) -> Solution:
    """Coordinate ascent from ``times``, until they move by less than ``tolerance``.

    Moments are linear in the times, so Anderson's extrapolation costs no pass over the data. A step is taken only
    if it raises the bound.
    """
    moments = problem.moments(times)
    genes = _first_genes(moments, problem.terms.shape[1], rank)
    genes, bound = problem.update(moments, genes, times)
    bounds = [bound]
    history: list[tuple[Array, Array, Array]] = []
    converged = False
    for _ in range(most):
        before = times.mean
        plain, cross = problem.sweep(genes.likelihood(moments.explained, problem.modules))
        history = [*history[1 - _HISTORY :], (plain.mean - before, plain.mean, cross)]
        candidates = [(plain, cross)]
        if len(history) > 1:
            mean, extrapolated = _extrapolate(history)
            candidates.insert(0, (Times(mean, plain.covariance), extrapolated))
        for candidate, cross in candidates:
            tried = problem.moments(candidate, cross)
            updated, bound = problem.update(tried, genes, candidate)
            if bound >= bounds[-1]:
                break
            history = history[-1:]
        else:  # a plain step loses only once the fit is all but settled
            converged = True
            break
        times, moments, genes = candidate, tried, updated
        bounds.append(bound)
        step = times.mean - before * (np.vdot(times.mean, before) / (np.vdot(before, before) + 1e-300))
        if np.sqrt(np.mean(step**2)) < tolerance:
            converged = True
            break
    for _ in range(most):  # the shrinkage settles later than the times, and needs no further pass
        updated, bound = problem.update(moments, genes, times)
        if bound < bounds[-1] + tolerance * len(genes.free) / 5:
            break
        genes = updated
        bounds.append(bound)
    return Solution(times, moments, genes, bounds, converged)


def update_genes(moments: Moments, genes: Genes) -> tuple[Genes, float]:
    """One round over all that is not by cell. Also returns the bound, less the cells' divergence."""
    if len(genes.mixing) < genes.mixing.shape[1] and genes.spread.any():
        genes = replace(genes, mixing=_best_mixing(moments, genes))
    expand, shape = genes.expand, NOISE_SHAPE + moments.degrees / 2
    gram, cross = expand @ moments.gram @ expand.T, moments.cross @ expand.T
    free, variance, spread, precision, log_volume = _solve_genes(
        gram, cross, genes.shrinkage, genes.precision, float(moments.n_cells), shape
    )
    n_genes, n_slopes = len(free), free.shape[1] - len(genes.rate)
    squares = free**2 + variance
    slope_variance, halves = squares[:, :n_slopes].mean(axis=0), squares[:, n_slopes:] / 2
    rate, posterior_shape = genes.rate, SHRINKAGE_SHAPE + 0.5
    for _ in range(3):  # the floor is far below what the data can resolve, and only cuts short a crawl to zero
        rate = np.maximum(SHRINKAGE_SHAPE / np.mean(posterior_shape / (rate + halves), axis=0), 0.1 / moments.n_cells)
    shrinkage = np.hstack([np.tile(1 / slope_variance, (n_genes, 1)), posterior_shape / (rate + halves)])
    # With each Gamma factor at its optimum, its terms reduce to a ratio of normalising constants.
    noise = _log_normaliser(NOISE_SHAPE, NOISE_RATE) - _log_normaliser(shape, shape / precision)
    interactions = _log_normaliser(SHRINKAGE_SHAPE, rate) - _log_normaliser(posterior_shape, rate + halves)
    constant = n_genes * (len(rate) - np.log(slope_variance).sum() - moments.degrees * np.log(2 * np.pi)) / 2
    bound = noise.sum() + interactions.sum() + log_volume / 2 + constant
    return Genes(free, spread, precision, shrinkage, rate, genes.mixing), float(bound)


def _log_normaliser(shape: float, rate: Array | float) -> Array:
    return shape * np.log(rate) - gammaln(shape)


def _sweep(likelihood: Likelihood, slab: Slab, terms: Array, *prior: Array) -> tuple[Times, Array]:
    times = cell_times(likelihood, slab, terms, *prior)
    return times, slab.transposed_times(features(terms, times.mean))


def _extrapolate(history: list[tuple[Array, Array, Array]]) -> tuple[Array, Array]:
    """The mix of the last few results whose steps most nearly cancel."""
    steps = np.array([step.ravel() for step, _, _ in history])
    gram = steps @ steps.T
    weights = np.linalg.solve(gram + (1e-4 * gram[-1, -1] + 1e-30) * np.eye(len(gram)), np.ones(len(gram)))
    weights /= weights.sum()
    mean, cross = (np.tensordot(weights, [entry[i] for entry in history], 1) for i in (1, 2))
    return mean, cross


def _first_genes(moments: Moments, n_terms: int, rank: int | None) -> Genes:
    coefficients, noise, _ = least_squares(moments)
    n_genes, n_dimensions = len(noise), coefficients.shape[1] // n_terms
    mixing = np.eye(n_terms)
    if rank is not None and rank < n_terms - 1:
        scores = moments.cross.reshape(n_genes, n_terms, n_dimensions)[:, 1:]
        directions = np.linalg.eigh(np.einsum("gai,gbi,g->ab", scores, scores, 1 / noise))[1]
        mixing = mixing[: rank + 1].copy()
        mixing[1:, 1:] = directions[:, : -rank - 1 : -1].T
    size = len(mixing) * n_dimensions
    zeros, rate = np.zeros((n_genes, size)), np.full(size - n_dimensions, 1 / moments.n_cells)
    return Genes(zeros, np.zeros((size, size)), 1 / noise, zeros + 1, rate, mixing)


def _best_mixing(moments: Moments, genes: Genes) -> Array:
    """The bound is quadratic in ξ."""
    n_free, n_terms = genes.mixing.shape
    width = len(moments.gram) // n_terms
    weights = genes.precision[:, None] * genes.free
    second = (genes.free.T @ weights + genes.spread).reshape(n_free, width, n_free, width)
    curvature = np.einsum("risj,aibj->rasb", second, moments.gram.reshape(n_terms, width, n_terms, width))
    pull = np.einsum("riai->ra", (weights.T @ moments.cross).reshape(n_free, width, n_terms, width))
    size = (n_free - 1) * (n_terms - 1)
    best = np.linalg.lstsq(
        curvature[1:, 1:, 1:, 1:].reshape(size, size), (pull - curvature[:, :, 0, 0])[1:, 1:].ravel()
    )
    mixing = genes.mixing.copy()
    mixing[1:, 1:] = best[0].reshape(n_free - 1, n_terms - 1)
    return mixing


@kernel()
def _solve_genes(
    gram: Array, cross: Array, shrinkage: Array, precision: Array, squares: float, shape: float
) -> tuple[Array, Array, Array, Array, float]:
    """Each gene's Gaussian factor, and then its noise."""
    n_genes, size = cross.shape
    mean, variance, updated = np.empty((n_genes, size)), np.empty((n_genes, size)), np.empty(n_genes)
    spread, work, log_volume = np.zeros((size, size)), np.empty((size, size)), 0.0
    for g in range(n_genes):
        for i in range(size):
            for j in range(size):
                work[i, j] = precision[g] * gram[i, j]
            work[i, i] += shrinkage[g, i]
        for k in range(size):  # Gauss-Jordan in place: for matrices this small, a call to LAPACK costs more
            pivot = 1 / work[k, k]
            log_volume += np.log(pivot)
            work[k, k] = 1
            for j in range(size):
                work[k, j] *= pivot
            for i in range(size):
                if i != k:
                    factor, work[i, k] = work[i, k], 0
                    for j in range(size):
                        work[i, j] -= factor * work[k, j]
        left = squares
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += work[i, j] * cross[g, j]
            mean[g, i], variance[g, i] = precision[g] * total, work[i, i]
            left += (1 - shrinkage[g, i] * (mean[g, i] ** 2 + work[i, i])) / precision[g] - mean[g, i] * cross[g, i]
        updated[g] = shape / (NOISE_RATE + max(left, 0.0) / 2)
        for i in range(size):
            for j in range(size):
                spread[i, j] += updated[g] * work[i, j]
    return mean, variance, spread, updated, log_volume
