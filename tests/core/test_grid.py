import numpy as np
from scipy import interpolate, optimize, special, stats

from credtime.engine import grid
from credtime.engine.curve import best_coefficients, spline_basis
from credtime.fit import central_interval


def test_gaussian_likelihood_is_scipys():
    rng = np.random.default_rng(0)
    points, means, root = rng.normal(size=(20, 4)), rng.normal(size=(7, 4)), rng.normal(size=(4, 9))
    expected = [stats.multivariate_normal(mean, root @ root.T).logpdf(points) for mean in means]
    np.testing.assert_allclose(grid.gaussian_log_likelihood(points, means, root @ root.T).T, expected)


def test_normalise_is_softmax():
    log_joint = np.random.default_rng(1).normal(0, 30, (10, 12))
    weights, evidence = grid.normalise(log_joint.copy())
    np.testing.assert_allclose(weights, special.softmax(log_joint, axis=1), atol=1e-20)
    np.testing.assert_allclose(evidence, special.logsumexp(log_joint, axis=1))


def test_quantiles_are_those_of_a_histogram():
    weights, levels = np.random.default_rng(2).dirichlet(np.ones(9)), np.linspace(0.01, 0.99, 30)
    expected = stats.rv_histogram((weights, np.arange(10)), density=False).ppf(levels)
    np.testing.assert_allclose(grid.quantiles(weights[None], levels[None])[0], expected)


def test_central_interval_is_numpys():
    draws = np.random.default_rng(3).normal(size=(5, 200))
    np.testing.assert_allclose(central_interval(draws), np.quantile(draws, [0.025, 0.975], axis=1, method="weibull"))


def test_splines_are_scipys():
    time = np.linspace(0, 1, 41)
    expected = interpolate.BSpline.design_matrix(time, np.arange(-3, 9) / 5, 3).toarray()
    np.testing.assert_allclose(spline_basis(time, 8), expected, atol=1e-12)
    closed = spline_basis(time, 6, periodic=True)
    np.testing.assert_allclose(closed[0], closed[-1], atol=1e-12)
    np.testing.assert_allclose(closed.sum(axis=1), 1)


def test_monotone_coefficients_are_isotonic_regression():
    target = np.arange(8) + np.random.default_rng(4).normal(0, 2, 8)
    found = best_coefficients(np.eye(8), np.column_stack([target, -target]), monotone=True)
    expected = optimize.isotonic_regression(target).x
    np.testing.assert_allclose(found, np.column_stack([expected, -expected]), atol=1e-8)
