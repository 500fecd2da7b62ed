"""Each fast routine against a slow and obvious one."""

from itertools import islice

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.linalg import block_diag, fractional_matrix_power

from credtime.engine.curve import spline_basis
from credtime.engine.grid import midpoints
from credtime.genes.interactions import regress, two_sided
from credtime.models.interactions.alignment import consensus
from credtime.models.interactions.cgplvm import model as cgplvm
from credtime.models.interactions.phenopath.draws import gibbs
from credtime.models.interactions.phenopath.model import SHRINKAGE_SHAPE, Genes, Problem, Times, ascend, update_genes
from credtime.models.interactions.phenopath.table import ratio_interval
from credtime.models.interactions.regression import NOISE_RATE, NOISE_SHAPE, features
from credtime.prepare.standardised import Scaling, Slab, standardise
from credtime.runtime.blocks import Blocks


def small_problem(values, x, scaling=None):
    data = standardise(Blocks.of(values), x[:, None], scaling)
    return Problem(data, data.nuisance, np.zeros((len(x), 1)), np.ones((len(x), 1)))


def test_the_bound_equals_its_definition():
    """E[log p − log q] by Monte Carlo, with every density from SciPy."""
    random = np.random.default_rng(0)
    x = random.normal(size=15)
    problem = small_problem(np.outer(random.normal(size=15), [1, -2, 1]) + random.normal(size=(15, 3)), x)
    times, moments, before, _, _ = ascend(
        problem, Times.independent(problem.data.leading(1, 0), 0.1), tolerance=1e-3, most=5
    )
    genes, bound = update_genes(moments, before)
    n, values = 200_000, problem.data.stack(Slab.dense)
    q_time = stats.norm(times.mean[:, 0], np.sqrt(times.variance[:, 0]))
    time = q_time.rvs((n, 15), random)
    total = (stats.norm.logpdf(time) - q_time.logpdf(time)).sum(axis=1)
    design = problem.terms * time[:, :, None] - problem.data.nuisance @ moments.explained
    shape = NOISE_SHAPE + moments.degrees / 2
    for g in range(3):
        covariance = np.linalg.inv(before.precision[g] * moments.gram + np.diag(before.shrinkage[g]))
        factors = [
            stats.multivariate_normal(genes.free[g], covariance),
            stats.gamma(shape, scale=genes.precision[g] / shape),
            stats.gamma(SHRINKAGE_SHAPE + 0.5, scale=genes.shrinkage[g, 1] / (SHRINKAGE_SHAPE + 0.5)),
        ]
        b, precision, shrinkage = draws = [factor.rvs(n, random_state=random) for factor in factors]
        squares = np.sum((values[:, g] - np.einsum("snk,sk->sn", design, b)) ** 2, axis=1)
        total += moments.degrees / 2 * np.log(precision / (2 * np.pi)) - precision * squares / 2
        total += stats.norm.logpdf(b[:, 0], scale=genes.shrinkage[g, 0] ** -0.5) + stats.norm.logpdf(
            b[:, 1], scale=shrinkage**-0.5
        )
        total += stats.gamma.logpdf(precision, NOISE_SHAPE, scale=1 / NOISE_RATE)
        total += stats.gamma.logpdf(shrinkage, SHRINKAGE_SHAPE, scale=1 / genes.rate[0])
        total -= sum(factor.logpdf(draw) for factor, draw in zip(factors, draws, strict=True))
    assert bound - problem.divergence(times) == pytest.approx(total.mean(), abs=5 * total.std() / np.sqrt(n))


@pytest.mark.slow
def test_gibbs_is_calibrated():
    """Simulation-based calibration. Each chain starts at the truth, which is itself a draw from the posterior."""
    n_cells, n_genes, ranks = 6, 2, []
    x = np.linspace(-1, 1, n_cells)
    terms = np.column_stack([np.ones(n_cells), x])
    for random in np.random.default_rng(5).spawn(150):
        time, precision = random.normal(size=(n_cells, 1)), random.gamma(NOISE_SHAPE, 1 / NOISE_RATE, n_genes)
        shrinkage = np.column_stack([np.full(n_genes, 100.0), random.gamma(SHRINKAGE_SHAPE, 1 / 0.001, n_genes)])
        free = random.normal(size=(n_genes, 2)) / np.sqrt(shrinkage)
        values = features(terms, time) @ free.T + random.normal(size=(n_cells, n_genes)) / np.sqrt(precision)
        values -= terms @ np.linalg.lstsq(terms, values)[0]
        problem = small_problem(values, x, Scaling(np.zeros((2, n_genes)), np.ones(n_genes), np.zeros(1)))
        genes = Genes(free, np.zeros((2, 2)), precision, shrinkage, np.array([0.001]), np.eye(2))

        def summary(time, free, precision):
            return [precision[0], abs(free[0, 0]), abs(free[1, 1]), time[0, 0] * free[0, 0], np.sum(time**2)]

        chain = islice(gibbs(problem, time, genes, random, squares=np.sum(values**2, axis=0)), 14, 135, 15)
        ranks.append(
            np.sum(np.array([summary(*state[:3]) for state in chain]) < summary(time, free, precision), axis=0)
        )
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 2, minlength=5)).pvalue > 1e-3


def explicit_sandwich(columns, values, clusters):
    """Bell and McCaffrey's variance and degrees of freedom for the first coefficient, with cells × cells matrices."""
    solve = np.linalg.pinv(columns)
    residual = np.eye(len(columns)) - columns @ solve
    rows = []
    for cluster in np.unique(clusters):
        own = clusters == cluster
        rows.append(solve[0, own] @ fractional_matrix_power(residual[np.ix_(own, own)], -0.5).real @ residual[own])
    spread = np.linalg.eigvalsh(np.array(rows) @ np.transpose(rows))
    return solve[0] @ values, np.sum((rows @ values) ** 2, axis=0), spread.sum() ** 2 / np.sum(spread**2)


@pytest.mark.parametrize("by_donor", [False, True])
def test_robust_errors_equal_the_explicit_sandwich(by_donor):
    random = np.random.default_rng(0)
    design, keep, donors = random.normal(size=(60, 2)), np.arange(60) % 7 > 0, random.integers(8, size=60)
    values = random.normal(size=(60, 5)) * design[:, :1] ** 2 + 3 * random.normal(size=(8, 5))[donors] * design[:, :1]
    data = standardise(Blocks.of(values))
    fit = regress(data, design, data.nuisance, keep, donors if by_donor else None)
    variance, degrees = fit.errors(np.eye(2))
    values, design, donors = data.stack(Slab.dense)[keep], design[keep], donors[keep]
    if by_donor:
        members = np.eye(8)[donors]
        weight = (members @ members.sum(axis=0) + 20)[:, None] ** -0.5
        centred = np.eye(len(donors)) - members @ np.linalg.pinv(members)
        expected = explicit_sandwich(weight * (centred @ design), weight * (centred @ values), donors)
    else:
        expected = explicit_sandwich(np.column_stack([design, np.ones(len(design))]), values, np.arange(len(design)))
    for ours, explicit in zip((fit.coefficients[:, 0], variance[:, 0], degrees[0]), expected, strict=True):
        np.testing.assert_allclose(ours, explicit, rtol=1e-4)
    pvalues = two_sided(fit.coefficients, variance, degrees)[:, 0]
    np.testing.assert_allclose(
        pvalues, 2 * stats.t.sf(np.abs(expected[0]) / np.sqrt(expected[1]), expected[2]), rtol=1e-3
    )


def test_the_consensus_ignores_a_one_sided_minority():
    random = np.random.default_rng(0)
    slopes = random.normal(size=(400, 1))
    effects = (0.3 + (np.arange(400) < 130)[:, None]) * slopes + random.normal(0, 0.05, (400, 1))
    found = consensus(slopes, effects, np.full((400, 1), 0.05), n_cells=400)
    assert found.multiple.item() == pytest.approx(0.3, abs=3 * found.sd.item())
    assert found.sd.item() < 0.02


def test_fiellers_interval_ends_where_the_test_rejects():
    for ratio in ratio_interval(*map(np.array, (2.0, -1.5, 0.3, 0.1, 0.05))):
        assert abs(2 + 1.5 * ratio) / np.sqrt(0.3 - 2 * ratio * 0.05 + ratio**2 * 0.1) == pytest.approx(1.959964)


@pytest.fixture(scope="module")
def curved():
    random = np.random.default_rng(0)
    time, x = random.random(25), random.normal(size=25)
    values = np.column_stack([np.sin(5 * time), time + x * time, -time]) + random.normal(0, 0.2, (25, 3))
    data = standardise(Blocks.of(values), x[:, None])
    problem = cgplvm.Problem(data, data.nuisance, np.array([0]))
    return problem, time, cgplvm.begin(problem, time)


def test_curves_equal_those_of_the_dense_gaussian_process(curved):
    problem, time, solution = curved
    away = np.linalg.svd(problem.data.nuisance)[0][:, 2:].T  # contrasts that the flat prior leaves
    design, values = (
        away @ features(problem.terms, spline_basis(time, cgplvm.N_SPLINES)),
        away @ problem.data.stack(Slab.dense),
    )
    roots, evidence = solution.kernel.roots(problem.bends), 0
    for y, amplitude, ours in zip(values.T, solution.curves.amplitude, solution.curves.coefficients, strict=True):
        prior = block_diag(*(a * root @ root.T for a, root in zip(amplitude, roots, strict=True)))
        kernel = design @ prior @ design.T + np.eye(23)
        np.testing.assert_allclose(ours, prior @ design.T @ np.linalg.solve(kernel, y), atol=1e-3)
        student = stats.multivariate_t(shape=kernel * NOISE_RATE / NOISE_SHAPE, df=2 * NOISE_SHAPE)
        flat = stats.multivariate_t(shape=np.eye(23) * NOISE_RATE / NOISE_SHAPE, df=2 * NOISE_SHAPE)
        evidence += student.logpdf(y) - flat.logpdf(y) + np.log(0.05 if amplitude[1] else 0.75)
    assert solution.curves.evidence + 3 * (NOISE_SHAPE + 11.5) * np.log(NOISE_RATE + 12.5) == pytest.approx(
        evidence, abs=1e-2
    )
    assert solution.curves.log_bayes_factor.argmax() == 1


def test_grid_posterior_equals_the_likelihood_cell_by_cell(curved):
    problem, _, solution = curved
    curves = solution.curves._replace(spread=0 * solution.curves.spread)
    modules = np.random.default_rng(0).normal(0, 0.3, (len(curves.precision), 2))
    likelihood, grid = solution._replace(curves=curves, modules=modules).likelihood, midpoints(400)
    noise = stats.multivariate_normal(cov=np.diag(1 / curves.precision) + modules @ modules.T)
    ours = problem.data.stack(
        lambda slab, terms: cgplvm.summaries(likelihood, 400, np.array([0.5]), slab, terms), problem.terms
    )
    for terms, y, (mean, median) in zip(problem.terms, problem.data.stack(Slab.dense), ours, strict=True):
        design = np.kron(terms, spline_basis(grid, cgplvm.N_SPLINES)) - terms @ solution.moments.explained
        density = noise.pdf(y - design @ curves.coefficients.T)
        assert mean == pytest.approx(np.average(grid, weights=density), abs=1e-4)
        below = integrate.cumulative_trapezoid(density, initial=density[0] * 0) + density[0] / 2
        assert np.interp(median, grid, below / density.sum()) == pytest.approx(0.5, abs=0.01)
