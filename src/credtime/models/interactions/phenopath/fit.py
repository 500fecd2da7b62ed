"""From a start to a fitted PhenoPath: a rough fit, the alignment of the conditions, and the fit proper."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.interactions import regress, two_sided
from credtime.models.interactions.alignment import common_scaling, common_shift, with_depth
from credtime.models.interactions.phenopath.model import Genes, Problem, Solution, Times, ascend
from credtime.models.interactions.regression import Axes, features, least_squares, regressed
from credtime.prepare.standardised import Standardised

_ROUGH, _FINE = 1e-2, 1e-3
_MOST_ITERATIONS = 500
_NARROWEST = 0.1  # the least spread of a condition's times, against the whole


class Columns(NamedTuple):
    """What is known of each cell, besides its expression."""

    terms: Array  # a one, then the covariates at mean 0 and variance 1
    shifts: Array  # the nuisance columns: those of ``adjust``, the covariates again, and the donors
    capture: Array  # cells × 1 at mean 0 and variance 1, or cells × 0

    @property
    def for_mean(self) -> Array:
        return np.hstack([self.terms[:, :1], self.shifts, features(self.terms, self.capture)])


class TimePrior(NamedTuple):
    """The prior of a cell's position, as coefficients, and the sd that the alignment leaves in it."""

    mean: Array
    variance: Array
    shift_sd: Array  # (1 + shifts) × dimensions
    stretch_sd: Array  # terms × dimensions

    def of(self, columns: Columns) -> tuple[Array, Array]:
        return columns.for_mean @ self.mean, np.maximum(columns.terms @ self.variance, _NARROWEST**2)


class AlignedFit(NamedTuple):
    problem: Problem
    solution: Solution
    prior: TimePrior
    paced: bool  # the conditions move at different paces, so they are compared by capture time and not aligned

    def rescaled(self, factor: Array, columns: Columns) -> "AlignedFit":
        """The same fit in other units of time: each dimension times its ``factor``."""
        prior = self.prior._replace(mean=self.prior.mean * factor, variance=self.prior.variance * factor**2)
        problem = Problem(self.problem.data, columns.terms, *prior.of(columns), self.problem.modules)
        return AlignedFit(problem, _rescaled(self.solution, factor), prior, self.paced)


class Tests(NamedTuple):
    """Each is genes × (covariates · dimensions)."""

    pvalues: Array
    inflation: Array  # the robust variance of an interaction over that for independent noise


def plain_problem(data: Standardised, columns: Columns, n_dimensions: int, modules: Axes | None) -> Problem:
    """With every condition spread alike."""
    mean, variance = np.zeros((data.shape[0], n_dimensions)), np.ones((data.shape[0], n_dimensions))
    if columns.capture.size:
        mean[:, 0], variance[:, 0] = np.sqrt(0.75) * columns.capture[:, 0], 0.25
    return Problem(data, columns.terms, mean, variance, modules)


def rough_fit(plain: Problem, start: Array, rank: int | None) -> Solution:
    return ascend(plain, Times.independent(start, 0.01), rank, tolerance=_ROUGH, most=50)


def extend(rough: Solution, plain: Problem) -> Solution:
    """Carry a fit on some of the cells to all of them, in one pass."""
    nothing_explained = np.zeros((plain.data.nuisance.shape[1], len(rough.moments.gram)))
    times, cross = plain.sweep(rough.genes.likelihood(nothing_explained, plain.modules))
    return rough._replace(times=times, moments=plain.moments(times, cross))


def aligned_fit(rough: Solution, plain: Problem, columns: Columns, rank: int | None, depth: Array | None) -> AlignedFit:
    """Align the conditions, make that the prior of the times, and ascend to the end."""
    data = plain.data
    times, prior = _align(rough, data, columns, depth, by_genes=True)
    paced = _paces_differ(times.mean[:, 0], columns)
    if paced:
        times, prior = _align(rough, data, columns, depth, by_genes=False)
    problem = Problem(data, columns.terms, *prior.of(columns), plain.modules)
    solution = ascend(problem, times, rank, tolerance=_FINE, most=_MOST_ITERATIONS)
    mean = solution.times.mean
    factor = 1 / np.sqrt(mean.var(axis=0) + solution.times.variance.mean(axis=0))
    # Where the shrinkage prior has stretched a condition away from its alignment, either may be right.
    drift = np.column_stack(
        [regressed(columns.terms * before[:, None], after) for before, after in zip(times.mean.T, mean.T, strict=True)]
    )
    drift[0] = 0
    prior = prior._replace(stretch_sd=np.hypot(prior.stretch_sd, drift * factor))
    return AlignedFit(problem, solution, prior, paced).rescaled(factor, columns)


def _rescaled(solution: Solution, factor: Array) -> Solution:
    times, moments, genes = solution.times, solution.moments, solution.genes
    full, free = np.resize(factor, len(moments.gram)), np.resize(factor, len(genes.spread))
    return solution._replace(
        times=Times(times.mean * factor, times.covariance * np.outer(factor, factor)),
        moments=moments._replace(
            cross=moments.cross * full, gram=moments.gram * np.outer(full, full), explained=moments.explained * full
        ),
        genes=replace(
            genes,
            free=genes.free / free,
            spread=genes.spread / np.outer(free, free),
            shrinkage=genes.shrinkage * free**2,
            rate=genes.rate / free[len(factor) :] ** 2,
        ),
    )


def _paces_differ(time: Array, columns: Columns) -> bool:
    """Whether, by the genes' alignment, one condition clearly gets much further than another in the same hours."""
    if not columns.capture.size:
        return False
    design, n_terms = np.hstack([columns.terms, features(columns.terms, columns.capture)]), columns.terms.shape[1]
    influence = np.linalg.pinv(design.T @ design) @ design.T
    coefficients = influence @ time
    sd = np.sqrt(influence**2 @ (time - design @ coefficients) ** 2)[n_terms + 1 :]
    change = np.abs(coefficients[n_terms + 1 :])
    return bool(np.any((change > 4 * sd) & (change > 0.25 * abs(coefficients[n_terms]))))


def nuisance_coefficients(data: Standardised, explained: Array, coefficients: Array) -> Array:
    """Nuisance columns × genes, given the times, for genes at unit variance."""
    return data.scaling.shift * data.scaling.inverse_sd - explained @ coefficients.T


def common_score(fitted: AlignedFit, few: Problem, capture: Array) -> Array:
    """What the interactions are tested against: a score that weighs the genes alike in every condition.

    The fitted times use other weights in each condition, chosen to make its slopes differ, so a test against them
    finds interactions in shuffled labels. These weights come from the nearest fit that has no interactions.
    """
    genes, width = fitted.solution.genes, fitted.solution.times.mean.shape[1]
    start = Times.independent(few.data.times(_score_weights(genes, width, few.modules)), 0.01)
    shape = start.mean.shape
    alike = Problem(few.data, few.terms[:, :1], np.zeros(shape), np.ones(shape), few.modules)
    genes = ascend(alike, start, tolerance=_ROUGH / 2, most=50).genes
    score = fitted.problem.data.times(_score_weights(genes, width, few.modules))
    # Turned back onto the fitted dimensions, and with outliers drawn in so that none sets a slope alone.
    score = score @ np.linalg.lstsq(score, fitted.solution.times.mean)[0]
    if fitted.paced:
        score[:, :1] = capture
    low, high = np.quantile(score, [0.1, 0.9], axis=0)
    reach = np.where(high > low, high - low, np.inf)
    return np.clip(score, low - reach, high + reach)


def _score_weights(genes: Genes, width: int, modules: Axes | None) -> Array:
    weights = genes.over_noise(genes.coefficients[:, :width], modules)
    return weights @ np.linalg.pinv(genes.coefficients[:, :width].T @ weights)


def interaction_tests(
    fitted: AlignedFit, score: Array, n_known: int, keep: Array, donors: Array | None, depth: Array | None
) -> Tests:
    """``n_known`` counts the nuisance columns before the donors'."""
    data, terms, width = fitted.problem.data, fitted.problem.terms, score.shape[1]
    terms = np.hstack([terms[:, :1], terms[:, 1:] - terms[keep, 1:].mean(axis=0)])
    design = features(terms, score / (score.std(axis=0) + 1e-30))
    fit = regress(data, design, data.nuisance[:, :n_known], keep, donors)
    contrasts = np.eye(design.shape[1])[width:]
    effect, doubt = fit.coefficients[:, width:], np.zeros(1)
    if not fitted.paced:
        sd = None if donors is None else np.sqrt(fit.errors(contrasts).variance)
        common = common_scaling(fit.coefficients, fit.noise, fit.covariance, terms, depth, sd)
        slopes = with_depth(fit.coefficients[:, :width], depth)
        contrasts[:, :width] = -common.multiple[:width].T
        effect, doubt = effect - slopes @ common.multiple, common.variance(slopes)
    variance, degrees = fit.errors(contrasts)
    degrees *= np.repeat(np.ptp(terms[keep, 1:], axis=0) > 0, width)
    plain = fit.noise[:, None] * np.diag(contrasts @ fit.covariance @ contrasts.T)
    return Tests(two_sided(effect, variance + doubt, degrees), np.where(degrees > 0, variance / (plain + 1e-300), 1))


def _align(
    solution: Solution, data: Standardised, columns: Columns, depth: Array | None, *, by_genes: bool
) -> tuple[Times, TimePrior]:
    """The times with each condition shifted and stretched as most genes suggest, and their spread as a prior."""
    (mean, covariance), terms = solution.times, columns.terms
    (n_cells, width), n_shifts = mean.shape, columns.shifts.shape[1]
    coefficients, noise, spread = least_squares(solution.moments)
    real = data.scaling.sd > 0
    slopes = coefficients[:, :width]
    main = nuisance_coefficients(data, solution.moments.explained, coefficients)[-n_shifts:].T
    scaling = common_scaling(coefficients, noise, spread, terms, depth)
    # The gap between the conditions in a gene that interacts depends on where it is measured, so it says less.
    interacts = np.sum((coefficients[:, width:] - with_depth(slopes, depth) @ scaling.multiple) ** 2, axis=1)
    main_variance = np.outer(noise, np.diag(np.linalg.pinv(columns.shifts.T @ columns.shifts))) + interacts[:, None]
    shift = common_shift(with_depth(slopes, depth)[real], main[real], np.sqrt(main_variance[real] + 1e-12), n_cells)
    stretches, shifts = scaling.shrunk(n_cells)[:width], shift.shrunk(n_cells)[:width]
    if not by_genes:
        stretches, shifts = np.zeros_like(stretches), np.zeros_like(shifts)
    warp = np.einsum("ipj,np->nij", stretches.reshape(width, -1, width), terms[:, 1:]) + np.eye(width)
    diagonal = np.arange(width)
    warp[:, diagonal, diagonal] = np.maximum(warp[:, diagonal, diagonal], _NARROWEST)
    mean = np.einsum("nij,nj->ni", warp, mean) + columns.shifts @ shifts.T
    mean -= mean.mean(axis=0)
    covariance = np.einsum("nij,njk,nlk->nil", warp, covariance, warp)
    # Uncorrelated dimensions of unit variance, the one that moves the genes most first.
    root = np.linalg.cholesky(mean.T @ mean / n_cells + covariance.mean(axis=0))
    turn: Array = np.eye(width)
    if not columns.capture.size:
        turn = np.linalg.eigh(root.T @ (slopes.T / noise) @ slopes @ root)[1][:, ::-1]
    turn = turn * np.where(np.sum(slopes @ root @ turn, axis=0) < 0, -1, 1)
    turn = np.linalg.solve(root.T, turn)
    times = Times(mean @ turn, np.einsum("ia,nij,jb->nab", turn, covariance, turn))
    known = columns.for_mean
    prior_mean = regressed(known, times.mean)
    squares = (times.mean - known @ prior_mean) ** 2 + times.variance
    stretch_sd = np.einsum("ipi->pi", scaling.sd[:width].reshape(width, -1, width))
    whole = np.full((1, width), n_cells**-0.5)
    return times, TimePrior(
        prior_mean,
        regressed(terms, squares),
        np.vstack([whole, shift.sd[:width].T]),
        np.vstack([whole / np.sqrt(2), stretch_sd]),
    )
