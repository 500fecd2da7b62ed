"""Intervals of `phenopath` and `cgplvm` on counts with gene modules and uneven depth, and what widens them."""

import numpy as np
import pytest
from anndata import AnnData
from scipy import stats

import credtime as ct
from benchmarks.situations import make
from credtime.models.interactions.phenopath.crowding import Crowding
from credtime.models.interactions.regression import Axes, Moments, module_loadings, moments_at
from credtime.prepare.standardised import standardise
from credtime.runtime.blocks import Blocks


def covered(adata, cells=slice(None)):
    lower, upper = np.quantile(stats.rankdata(adata.obsm["pseudotime_draws"], axis=0), [0.025, 0.975], axis=1)
    return adata.obs["true_time"].rank().between(lower, upper)[cells].mean()


@pytest.mark.parametrize("model", [ct.tl.phenopath, ct.tl.cgplvm])
def test_true_ranks_are_covered_by_default_and_not_as_published(model):
    adata = ct.simulate.counts(800, 400, modules=5, depth_sd=0.6, rng=21)
    adata.obs["x"] = np.arange(800) % 2
    model(adata, covariates="x", root=adata.uns["root"], published=True)
    assert covered(adata) < 0.92
    model(adata, covariates="x", root=adata.uns["root"])
    assert 0.93 <= covered(adata) <= 0.99


@pytest.mark.parametrize("model", [ct.tl.phenopath, ct.tl.cgplvm])
@pytest.mark.parametrize(
    ("situations", "n_roots"),
    [({"modules": 0.5, "uneven_depth": 0.9}, 1), ({"cycle": 2.0}, 10)],
    ids=["depth", "cycle"],
)
def test_a_stronger_trend_is_not_taken_for_the_process(model, situations, n_roots):
    case = make(situations, n_cells=800, n_genes=500, rng=31)
    adata, root = case.adata, list(case.adata.obs_names[np.argsort(case.time)[:n_roots]])
    adata.obs["x"], adata.obs["true_time"] = np.arange(800) % 2, case.time
    model(adata, covariates="x", root=root, published=True)
    assert abs(stats.spearmanr(adata.obs["pseudotime"], case.time).statistic) < 0.8
    model(adata, covariates="x", root=root)
    assert stats.spearmanr(adata.obs["pseudotime"], case.time).statistic > 0.88
    shallowest = np.ravel(adata.X.sum(axis=1)) < np.quantile(np.ravel(adata.X.sum(axis=1)), 0.25)
    assert covered(adata, shallowest) > 0.91
    again = adata.copy()
    ct.tl.project(again, reference=adata)
    np.testing.assert_allclose(again.obs["pseudotime"], adata.obs["pseudotime"], atol=0.02)


@pytest.mark.parametrize("model", [ct.tl.phenopath, ct.tl.cgplvm])
def test_root_cells_choose_between_two_processes(model):
    rng = np.random.default_rng(2)
    times = rng.random((400, 2))
    values = np.hstack([times[:, :1] * rng.normal(0, 3, 70), times[:, 1:] * rng.normal(0, 3, 40)])
    adata = AnnData(rng.normal(values), {"x": np.arange(400) % 2})
    for time in times.T:
        model(adata, covariates="x", root=list(adata.obs_names[time < 0.05]))
        assert stats.spearmanr(adata.obs["pseudotime"], time).statistic > 0.9


def test_the_gain_of_modules_is_the_difference_of_two_normal_densities():
    rng = np.random.default_rng(3)
    data, design = standardise(Blocks.of(rng.normal(size=(30, 6)))), stats.zscore(rng.normal(size=(30, 2)))
    coefficients, precision = rng.normal(size=(6, 2)), rng.gamma(3, size=6)
    axes = Axes.along(data, rng.normal(size=(6, 2)))
    left, modules = data.times(np.eye(6)) - design @ coefficients.T, axes.as_modules(precision)
    plain, shared = (
        stats.multivariate_normal(cov=np.diag(1 / precision) + extra).logpdf(left).sum()
        for extra in (0, modules @ modules.T)
    )
    assert axes.gain(moments_at(data, design), coefficients, precision) == pytest.approx(shared - plain, 1e-4)


def test_crowding_recovers_the_posterior_under_two_piles():
    rng, noise = np.random.default_rng(0), 0.5
    seen = rng.choice([-1, 1], 2000) + rng.normal(0, noise, 2000)
    mean, sd = seen / (1 + noise**2), np.full(2000, noise / np.sqrt(1 + noise**2))
    crowding = Crowding.learn(mean, sd, np.zeros(2000), np.ones(2000))
    exact = np.tanh(seen / noise**2)
    assert np.abs(crowding.posterior(mean, sd).mean() - exact).mean() < 0.3 * np.abs(mean - exact).mean()
    np.testing.assert_allclose(
        crowding.reversed().posterior(-mean, sd).mean(), -crowding.posterior(mean, sd).mean(), 1e-3
    )


def test_a_module_is_found_and_the_curves_are_not_taken_for_one():
    rng, module = np.random.default_rng(1), 0.8 * (np.arange(100) < 20)
    time = stats.zscore(rng.normal(size=(2000, 1)))
    values = time * rng.normal(size=100) + rng.normal(size=(2000, 1)) * module + rng.normal(size=(2000, 100))
    data = standardise(Blocks.of(values))
    moments = Moments(data.transposed_times(time), time.T @ time, np.zeros((1, 1)), 1999, 2000)
    slopes, axes = moments.cross / 2000, Axes.of(data, data.transposed_times(data.leading(8, 0)) / 2000)
    found = module_loadings(axes, moments, slopes, 1 / (1 - slopes[:, 0] ** 2))[0]
    assert found.shape == (100, 1)
    assert abs(np.corrcoef(found[:, 0] * data.scaling.sd, module)[0, 1]) > 0.95


def test_a_trend_that_does_not_start_at_the_root_is_reported():
    adata = ct.simulate.phenopath()
    middle = (adata.obs["true_time"] - adata.obs["true_time"].median()).abs().idxmin()
    for root, expected in ((middle, True), (adata.uns["root"], False)):
        findings = ct.tl.phenopath(adata, covariates="x", root=root).diagnostics.findings
        assert any(finding.code == "root_inside" for finding in findings) == expected
