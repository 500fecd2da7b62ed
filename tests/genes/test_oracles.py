"""Each fast routine against a slow and obvious one."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from scipy.special import expit

import credtime as ct
from credtime.blocks import Blocks
from credtime.genes.axis import Axis
from credtime.genes.depth import mean_thinned_log, thinned_log
from credtime.genes.donors import Estimates, sample_test
from credtime.genes.families import FAMILIES
from credtime.genes.null import benjamini_hochberg, chi_square_mixture_tail
from credtime.genes.regression import Regression
from credtime.genes.sets import overlap_test
from credtime.genes.sums import knot_sums


@pytest.mark.parametrize("df", [1, 2, 6])
def test_mixture_tail_matches_chi_square(df):
    values = stats.chi2.isf([0.9, 0.5, 0.05, 1e-3, 1e-10, 1e-50], df)
    # The saddlepoint's relative error is bounded, and is largest for one degree of freedom.
    np.testing.assert_allclose(chi_square_mixture_tail(values, np.ones(df)), stats.chi2.sf(values, df), rtol=0.17)


def test_mixture_tail_matches_simulation():
    weights = np.array([2.0, 0.7, 0.3, 0.0])
    values = np.quantile(np.random.default_rng(0).chisquare(1, (400_000, 4)) @ weights, [0.5, 0.95, 0.998])
    np.testing.assert_allclose(chi_square_mixture_tail(values, weights), [0.5, 0.05, 0.002], rtol=0.1)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_q_values_match_scipy_and_skip_nan(pvalues):
    qvalues = benjamini_hochberg(np.array([np.nan, *pvalues]))
    assert np.isnan(qvalues[0])
    np.testing.assert_allclose(qvalues[1:], stats.false_discovery_control(pvalues), atol=1e-300)


@pytest.mark.parametrize("exact_up_to", [0, 100])
def test_knot_sums_are_products_with_the_hats(exact_up_to):
    random = np.random.default_rng(1)
    values, columns = random.poisson(1, (60, 5)).astype(np.float32), random.normal(size=(60, 2))
    times = np.where(random.random((2, 60)) < 0.2, np.nan, random.random((2, 60)))
    axes, folds = [Axis.of(time, 7, exact_up_to) for time in times], np.array([0, 1, 1, 0, 1])
    first, second, detected, products = knot_sums(Blocks.of(values), axes, folds, columns)
    for gene, fold in enumerate(folds):
        axis, own = axes[fold], values[:, gene] * np.isfinite(times[fold])
        np.testing.assert_allclose(axis.hats() @ axis.knots, np.nan_to_num(times[fold]), atol=1e-6)
        np.testing.assert_allclose(first[gene, : len(axis.knots)], own @ axis.hats(), atol=1e-9)
        np.testing.assert_allclose(second[gene, : len(axis.knots)], own**2 @ axis.hats(), atol=1e-9)
        np.testing.assert_allclose(products[gene], own @ columns, atol=1e-9)
        assert detected[gene] == np.count_nonzero(own)


@pytest.mark.parametrize("size", [0.6, 1.0, 3.0, 20.0])
@pytest.mark.parametrize("rate", [0.05, 2.0, 40.0])
def test_mean_of_the_thinned_log_does_not_depend_on_depth(size, rate):
    counts = np.arange(2000, dtype=np.float32)[None]
    mean = stats.poisson.pmf(counts[0], size * rate) @ thinned_log(counts, np.array([size]))[0]
    assert mean == pytest.approx(integrate.quad(lambda x: -np.expm1(-x) / x, 0, rate)[0], rel=1e-3)
    assert mean == pytest.approx(mean_thinned_log(np.array(rate)), rel=1e-3)


def _sigmoid(row, time):
    return row["baseline"] + 2 * row["mu0"] * expit(row["k"] * (time - row["t0"]))


@pytest.mark.parametrize("published", [False, True])
def test_sigmoid_is_the_global_optimum(switching, published):
    adata = switching[:200, 140:160].copy()
    time, table = adata.obs["hours"].to_numpy(), ct.tl.switchde(adata, time_key="hours", published=published)
    slopes = np.outer([-1, 1], np.geomspace(0.05, 15, 40)).ravel()
    curves = expit(slopes[:, None, None] * (time - np.linspace(time.min(), time.max(), 200)[:, None])).reshape(-1, 200)
    curves -= 0 if published else curves.mean(axis=1, keepdims=True)
    for (_, row), values in zip(table.iterrows(), adata.X.T.astype(float), strict=True):
        residuals = values - _sigmoid(row, time)
        assert row["loglik"] == pytest.approx(stats.norm.logpdf(residuals, 0, np.sqrt(np.mean(residuals**2))).sum())
        values = values - (0 if published else values.mean())
        least = values @ values - ((curves @ values) ** 2 / (curves**2).sum(axis=1)).max()
        assert 100 * np.log(residuals @ residuals / least) < 0.3  # log-likelihood short of 16,000 tries


def test_zero_inflated_likelihood_and_imputation_match_quadrature(annotated):
    random = np.random.default_rng(2)
    time = random.random(200)
    hidden = random.normal(1 + 3 * expit(12 * (time[:, None] - 0.5)), 0.8, (200, 3))
    adata = annotated(hidden * (random.random(hidden.shape) > np.exp(-0.15 * hidden**2)), t=time)
    row, values = ct.tl.switchde(adata, time_key="t", zero_inflated=True).iloc[0], adata.X[:, 0].astype(float)
    grid, zero = np.linspace(-8, 12, 801), values == 0

    def dropped(row):
        density = stats.norm.pdf(grid, _sigmoid(row, time[zero])[:, None], np.sqrt(row["sigma2"]))
        return density * np.exp(-row["lambda"] * grid**2) * (grid[1] - grid[0])

    def loglik(row):
        seen = stats.norm.logpdf(values, _sigmoid(row, time), np.sqrt(row["sigma2"]))[~zero]
        return (seen + np.log1p(-np.exp(-row["lambda"] * values[~zero] ** 2))).sum() + np.log(dropped(row).sum(1)).sum()

    assert row["loglik"] == pytest.approx(loglik(row), abs=0.1)
    names = ["baseline", "mu0", "k", "t0", "sigma2", "lambda"]
    best = optimize.minimize(
        lambda x: -loglik(dict(zip(names, row[names] * np.exp(x), strict=True))), np.zeros(6), tol=0.01
    )
    assert -best.fun < loglik(row) + 0.1
    filled = ct.tl.impute(adata)["g0"].to_numpy()
    np.testing.assert_allclose(filled[zero], dropped(row) @ grid / dropped(row).sum(axis=1), rtol=1e-3)
    np.testing.assert_array_equal(filled[~zero], values[~zero])


@pytest.mark.parametrize("name", ["gaussian", "nb", "tobit"])
def test_regression_maximises_the_likelihood(name):
    random = np.random.default_rng(3)
    design = np.column_stack([np.ones(500), random.normal(size=(500, 2))])
    offset, linear = random.normal(0, 0.3, 500) * (name == "nb"), design @ [0.3, 0.8, -0.4]
    noisy = random.normal(linear, 1.5)
    counts = random.poisson(np.exp(linear + offset) * random.gamma(2, 0.5, 500))
    values = {"gaussian": noisy, "nb": counts, "tobit": np.maximum(noisy, 0)}[name]
    blocks, zeros = Blocks.of(values[:, None].astype(np.float32)), np.zeros(1, np.float32)
    regression = Regression(
        blocks, FAMILIES[name], offset.astype(np.float32), zeros, np.arange(1), np.ones(500, bool), 0
    )
    fitted = regression.fit(design, penalty=np.zeros((3, 3)), close=1e-9)

    def cost(x):
        mean, sd = design @ x[:3] + offset, np.exp(x[3])
        if name == "nb":
            return -stats.nbinom.logpmf(values, 1 / fitted.spread[0], 1 / (1 + fitted.spread[0] * np.exp(mean))).sum()
        censored = (values == 0) & (name == "tobit")
        return -np.where(censored, stats.norm.logcdf(0, mean, sd), stats.norm.logpdf(values, mean, sd)).sum()

    ours = fitted.coefficients[0] / (fitted.spread[0] if name == "tobit" else 1)
    np.testing.assert_allclose(ours, optimize.minimize(cost, np.zeros(4)).x[:3], atol=2e-3)
    assert name != "nb" or fitted.spread[0] == pytest.approx(0.5, abs=0.15)


def test_donor_test_is_a_t_test_for_equal_donors():
    values, group = np.random.default_rng(4).normal(size=(20, 7)), np.arange(7) < 3
    pvalues = sample_test(Estimates(values, np.full((20, 7), 100.0)), np.ones((7, 1)), group[:, None].astype(float))
    np.testing.assert_allclose(pvalues, stats.ttest_ind(values[:, group], values[:, ~group], axis=1).pvalue, atol=3e-3)


def test_overlap_test_matches_enumeration():
    stratum, chosen, members = np.repeat([0, 1], 5), np.isin(np.arange(10), [0, 1, 2, 7]), np.array([1, 2, 4, 7, 8])
    draws = itertools.product(itertools.combinations(range(5), 3), itertools.combinations(range(5, 10), 1))
    overlaps = np.array([np.isin(a + b, members).sum() for a, b in draws])
    expected, pvalues = overlap_test([members], chosen, stratum)
    assert (expected[0], pvalues[0]) == pytest.approx((overlaps.mean(), np.mean(overlaps >= 3)))
