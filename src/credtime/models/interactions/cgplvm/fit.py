"""From covariates to a fitted cgplvm: their bases, the starts, and the tests of the interactions."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.engine.sampling.orders import along_graph, best_first
from credtime.genes.interactions import regress, two_sided
from credtime.models.interactions.alignment import common_shift
from credtime.models.interactions.cgplvm.model import N_SPLINES, Problem, Solution, ascend, begin, summaries
from credtime.models.interactions.conditions import Starters
from credtime.models.interactions.process import (
    FEWEST_GENES,
    N_AXES,
    Process,
    Trends,
    find_process,
    has_room_for_modules,
)
from credtime.models.interactions.regression import Axes, Likelihood, features
from credtime.numerics.pca import noise_ceiling
from credtime.numerics.ranks import ranks
from credtime.numerics.whitening import residuals, whitening
from credtime.prepare.standardised import Slab, Standardised

_PCS = 5  # from which starts are made
_COARSE = 48
_ROUNDS, _WARY_ROUNDS = 8, 3  # of EM; given many, a curve snakes through whatever other trends there are
_MOST_STEPS = 512
_MOST_STEPS_TO_LEARN = 128
_GENES_FOR_A_START = 500
_NEIGHBOURS = 10


def learn_bases(matrix: Array) -> dict[str, Any]:
    """For each covariate, splines for its own effect and up to three orthogonal polynomials for its interaction."""
    n_cells = len(matrix)
    bases: dict[str, Any] = {"size": int(np.clip(n_cells // 15, 4, 12)), "low": matrix.min(axis=0)}
    bases |= {"range": np.ptp(matrix, axis=0), "knots": np.quantile(matrix, np.linspace(0, 1, 21), axis=0)}
    splines, powers = _raw_bases(matrix, bases)
    bases |= {"spline_mean": splines.mean(axis=0), "power_mean": powers.mean(axis=0)}
    splines, powers = splines - bases["spline_mean"], powers - bases["power_mean"]
    columns, bends = [], list[int]()
    for j in range(matrix.shape[1]):
        degree = min(len(np.unique(matrix[:, j])) - 1, 3)
        own = slice(3 * j, 3 * j + degree)
        columns.append(np.zeros((powers.shape[1], degree)))
        gram = powers[:, own].T @ powers[:, own] / n_cells
        columns[-1][own] = np.linalg.inv(np.linalg.cholesky(gram + 1e-9 * np.eye(degree))).T
        bends += range(degree)
    return bases | {
        "main": whitening(splines.T @ splines / n_cells),
        "terms": np.hstack(columns),
        "bends": np.array(bends),
    }


def apply_bases(matrix: Array, bases: Mapping[str, Any]) -> tuple[Array, Array]:
    """The columns of the covariates' own effects, and the terms of the interaction."""
    splines, powers = _raw_bases(matrix, bases)
    terms = np.column_stack([np.ones(len(matrix)), (powers - bases["power_mean"]) @ bases["terms"]])
    return (splines - bases["spline_mean"]) @ bases["main"], terms


def _raw_bases(matrix: Array, bases: Mapping[str, Any]) -> tuple[Array, Array]:
    splines, powers = [], []
    for values, low, extent, knots in zip(matrix.T, bases["low"], bases["range"], bases["knots"].T, strict=True):
        straight = (values - low) / extent
        distinct = np.unique(knots)
        # Halfway to ranks, so that a skewed covariate has splines both where it is dense and where it is far out.
        even = (np.clip(straight, 0, 1) + np.interp(values, distinct, np.linspace(0, 1, len(distinct)))) / 2
        splines += [straight, *(spline_basis(even, int(bases["size"])).T if len(distinct) > 2 else [])]
        powers += [straight, (even - 0.5) ** 2, (even - 0.5) ** 3]
    return np.column_stack(splines), np.column_stack(powers)


def best_fit(problem: Problem, few: Starters, seed: int, *, published: bool) -> tuple[Solution, int]:
    """The best of several starts, and the number of grid steps that it needs."""
    data, has_modules = problem.data, has_room_for_modules(problem.data) and not published
    trends = Trends.of(data, data.leading(min(N_AXES if has_modules else _PCS, data.shape[1] - 1), seed))
    scores, loadings = trends.scores[:, :_PCS], trends.loadings[:, :_PCS]
    strongest = np.sort(np.argsort(-np.sum(loadings**2, axis=1), kind="stable")[:_GENES_FOR_A_START])
    small = problem._replace(data=data.columns(strongest))
    if has_modules:  # and reading cells through these axes keeps a curve from gaining by one gene's zeros
        small = small._replace(axes=Axes.of(small.data, trends.loadings[strongest]))
        problem = problem._replace(axes=Axes.of(data, trends.loadings))
    is_contested = has_modules and trends.is_contested(problem.terms, few.root)
    process = find_process(trends, few, seed) if is_contested else Process(scores[:, 0], may_wind=True)
    likeliest = _starts_along(small.data, process.time)
    is_one_curve = False
    if process.may_wind:
        best, start = _knockout(small, likeliest + _other_starts(small, scores, loadings[strongest], seed), _ROUNDS)
        if len(loadings) < FEWEST_GENES:
            best = ascend(problem, best._replace(bound=[]), min(_steps_needed(best), _MOST_STEPS_TO_LEARN), 40)
            return best, _steps_needed(best)
        is_one_curve = _is_one_curve(best, trends.loadings[strongest])
    rounds = _ROUNDS if is_one_curve else _WARY_ROUNDS
    if not is_one_curve:
        best, start = _knockout(small, likeliest, rounds)
    # Many genes outweigh the prior on time, and EM then slides the conditions apart to give each its own curves for
    # free. They also fix each cell's time within a few iterations. So put the conditions back, and stop early.
    time = small.data.stack(partial(summaries, best.likelihood, _steps_needed(best), np.zeros(0)), small.terms)[:, 0]
    time = _spread(start + residuals(_spread(time) - start, data.nuisance))
    best = ascend(problem, begin(problem, time, best.kernel), min(_steps_needed(best), _MOST_STEPS_TO_LEARN), rounds)
    best = best._replace(axes=None)
    return best, _steps_needed(best)


def _knockout(problem: Problem, starts: list[Array], rounds: int) -> tuple[Solution, Array]:
    """The best fit and its start. After each few ``rounds``, the better third goes on."""

    def improve(entry: tuple[Solution, Array]) -> tuple[Solution, Array]:
        solution, start = entry
        return ascend(problem, solution, _COARSE, rounds), start

    tried = [(begin(problem, time), time) for time in starts]
    while len(tried) > 1:
        ranked = best_first(improve, tried, lambda entry: entry[0].bound[-1])
        tried = ranked[: math.ceil(len(ranked) / 3)]
    return tried[0]


def _is_one_curve(solution: Solution, loadings: Array) -> bool:
    """Whether the curves account for nearly all that the leading PCs hold above noise.

    If not, the data has other trends too, and the bound rewards a curve that snakes through them.
    """
    moments, strength = solution.moments, np.sum(loadings**2, axis=0)
    along = solution.curves.coefficients.T @ loadings / np.sqrt(strength + 1e-300)
    explained = np.sum(along * (moments.gram @ along)) / moments.n_cells
    noise = np.mean(1 / solution.curves.precision) * noise_ceiling(moments.n_cells, len(loadings))
    return bool(explained > 0.9 * np.sum(np.maximum(strength - noise, 0)))


def _steps_needed(solution: Solution) -> int:
    """Steps no wider than the posterior where the curves are steep."""
    slopes = np.diff(spline_basis(np.linspace(0, 1, 51), N_SPLINES), axis=0) * 50
    information = solution.likelihood.information[:N_SPLINES, :N_SPLINES]
    sharpness = np.sqrt(np.quantile(np.einsum("ti,ij,tj->t", slopes, information, slopes), 0.8))
    return int(np.clip(2 ** np.ceil(np.log2(sharpness + 1)), 64, _MOST_STEPS))


def _starts_along(data: Standardised, trend: Array) -> list[Array]:
    """The trend itself, and the same with each condition and batch as far along as the genes' main effects suggest."""
    score = residuals(trend, data.nuisance) / trend.std()
    slopes = data.transposed_times(score[:, None]) / len(score)
    effects = (data.scaling.shift * data.scaling.inverse_sd)[1:].T
    ahead = common_shift(slopes, effects, np.full(effects.shape, len(score) ** -0.5), len(score))
    return [_spread(score), _spread(score + data.nuisance[:, 1:] @ ahead.multiple[0])]


def _other_starts(problem: Problem, scores: Array, loadings: Array, seed: int) -> list[Array]:
    n_angles = 8 if len(loadings) < FEWEST_GENES else 4
    # An interaction can be as strong as the trajectory, and then the leading PCs are mixtures of the two.
    angles = np.pi * np.arange(1, n_angles) / n_angles
    starts = [np.cos(angle) * scores[:, 0] + np.sin(angle) * scores[:, 1] for angle in angles]
    starts += [_along_graph(scores, loadings), *_from_even_genes(problem, seed)]
    return [_spread(residuals(start, problem.data.nuisance)) for start in starts]


def _from_even_genes(problem: Problem, seed: int) -> list[Array]:
    """Starts from the half of the genes whose spread depends least on the covariates, as those seldom interact."""
    data = problem.data
    uneven = np.sum(data.sum(_squares_by_term, problem.terms[:, 1:]) ** 2, axis=0)
    even = data.columns(np.sort(np.argsort(uneven, kind="stable")[: max(len(uneven) // 2, 3)]))
    scores = even.leading(min(4, even.shape[1]), seed)
    return [scores[:, 0], _along_graph(scores, even.transposed_times(scores))]


def _squares_by_term(slab: Slab, terms: Array) -> Array:
    return terms.T @ np.square(slab.dense())


def _along_graph(scores: Array, loadings: Array) -> Array:
    return along_graph(scores * np.linalg.norm(loadings, axis=0), min(_NEIGHBOURS, len(scores) // 10 + 2))


def _spread(values: Array) -> Array:
    """Times from 0 to 1 that are nearly even, but keep a trace of any gap."""
    return (3 * ranks(values) + (values - values.min()) / (np.ptp(values) + 1e-30)) / 4


def interaction_pvalues(
    problem: Problem, solution: Solution, n_steps: int, n_known: int, keep: Array, donors: Array | None
) -> Array:
    """A p-value for each gene, from the first few shapes that an interaction can take.

    The times come from the genes with the least evidence of one, by curves that are the same in every condition. The
    fitted times would find interactions in shuffled labels, since each condition's were chosen to fit its own curves.
    """
    data, terms, curves = problem.data, problem.terms, solution.curves
    steady = curves.log_bayes_factor <= max(np.median(curves.log_bayes_factor), 0)
    common = curves.coefficients[:, :N_SPLINES]
    weights = (curves.precision * steady)[:, None] * common
    information = common.T @ weights + curves.spread[:N_SPLINES, :N_SPLINES] * steady.mean()
    likelihood = Likelihood(weights, information, solution.moments.explained[:, :N_SPLINES] @ information)
    time = data.stack(partial(summaries, likelihood, n_steps, np.zeros(0)), terms[:, :1])[:, 0].astype(float)
    n_cells = int(keep.sum())
    n_shapes = 2 if n_cells < 200 else 3
    powers = np.polynomial.legendre.legvander(2 * time - 1, n_shapes)
    powers = np.linalg.qr(powers * keep[:, None])[0][:, 1:] * np.sqrt(n_cells)
    used = problem.bends < n_shapes - 1
    order = (problem.bends[used, None] + np.arange(n_shapes)).ravel()
    design = features(terms[:, 1:][:, used], powers)
    others = np.hstack([data.nuisance[:, :n_known], spline_basis(time, int(np.clip(n_cells // 10, 4, N_SPLINES)))])
    fit = regress(data, design, others, keep, donors)
    pvalues = two_sided(fit.coefficients, *fit.errors(np.eye(len(order))))
    share = 0.25**order / np.sum(0.25**order)  # Bonferroni, with most of the error spent on the plainest shapes
    return np.minimum(np.fmin.reduce(pvalues / share, axis=1), 1)
