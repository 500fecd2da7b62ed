"""The optimiser, the sampler and the checks of chains, on targets with known answers."""

import numpy as np
import pytest
from scipy import stats

import credtime as ct
from credtime.engine.sampling import hmc
from credtime.engine.sampling.convergence import check_chains
from credtime.engine.sampling.optimise import Gaussian, laplace, laplace_in_blocks, lbfgs, multistart_lbfgs
from credtime.engine.sampling.orders import compare_orders


def gaussian(precision):
    return lambda x: (-0.5 * x @ precision @ x, -precision @ x)


def test_many_starts_find_the_higher_peak():
    def density(x):
        low, high = stats.norm.pdf(x[0], -2), 3 * stats.norm.pdf(x[0], 3)
        return np.log(low + high), (low * (-2 - x) + high * (3 - x)) / (low + high)

    assert lbfgs(density, np.array([-3.0])).position == pytest.approx(-2, abs=0.05)
    best = multistart_lbfgs(density, list(np.linspace(-4, 4, 6)[:, None]), keep=2, steps=5)[0]
    assert best.position == pytest.approx(3, abs=0.05)
    assert best.log_density == pytest.approx(density(best.position)[0], abs=1e-5)


def test_laplace_recovers_a_gaussian_whole_and_in_blocks():
    rng, table = np.random.default_rng(0), np.arange(12).reshape(3, 4).T
    root = np.eye(13) / 10
    root[table[:, :, None], table[:, None]] = 0.2 * np.eye(3) + rng.uniform(-0.05, 0.05, (4, 3, 3))
    density = gaussian(np.linalg.inv(root @ root.T))
    whole = laplace(density, np.zeros(13)).scale
    blocks = laplace_in_blocks(density, np.zeros(13), [table, np.array([[12]])], rng).scale.toarray()
    for scale in (whole, blocks):
        np.testing.assert_allclose(scale @ scale.T, root @ root.T, atol=1e-9)


def test_hmc_draws_a_skewed_density_from_a_poor_gaussian_and_repeats_itself():
    def log_gamma(x):
        return np.sum(3 * x - np.exp(x)), 3 - np.exp(x)

    poor, effort = Gaussian(np.zeros(2), np.diag([0.05, 2])), hmc.Effort(100, 1500, 30)
    chains = hmc.sample(log_gamma, poor, 2, effort, np.random.default_rng(5))
    assert chains.draws.shape == (2, 1500, 2)
    assert stats.kstest(np.exp(chains.draws[:, ::5]).ravel(), stats.gamma(3).cdf).pvalue > 1e-3
    assert chains.log_density[1, 7] == log_gamma(chains.draws[1, 7])[0]
    np.testing.assert_array_equal(chains.draws, hmc.sample(log_gamma, poor, 2, effort, np.random.default_rng(5)).draws)


def test_hmc_counts_divergences_at_a_wall():
    def walled(x):
        return (-0.5 * x @ x if x[0] < 0.5 else -np.inf), -x

    chains = hmc.sample(walled, Gaussian(-np.ones(2), np.eye(2)), 2, hmc.Effort(50, 200, 30), np.random.default_rng(0))
    assert chains.diverging.any()
    assert chains.draws[..., 0].max() < 0.5


def test_chains_are_judged_by_their_known_autocorrelation():
    draws = np.random.default_rng(0).standard_normal((4, 1000, 100))
    for i in range(1, 1000):
        draws[:, i] += 0.5 * draws[:, i - 1]
    found = check_chains(draws)
    assert found["ess_median"] == pytest.approx(4000 / 3, rel=0.1)
    assert not found.findings
    draws[0] += 4
    assert [(f.level, f.code) for f in check_chains(draws).findings] == [("unreliable", "chains_disagree")]


def test_a_reversed_order_is_a_rival_only_when_direction_matters():
    times = [np.arange(20.0), -np.arange(20.0)]
    assert compare_orders(times, [0, -1], directed=True).is_rivalled
    assert not compare_orders(times, [0, -30], directed=True).is_rivalled
    assert not compare_orders(times, [0, -1], directed=False).is_rivalled


@pytest.mark.parametrize("model", ["ouija", "pseudogp", "mfa", "phenopath"])
def test_arviz_reads_every_samplers_log_posterior_and_monte_carlo_error(model):
    arviz = pytest.importorskip("arviz")

    adata = ct.simulate.markers(60, 6)
    adata.obs["x"], adata.obsm["X_pca"] = np.arange(60) % 2, adata.X[:, :3]
    options = {"mfa": {"branches": 1}, "phenopath": {"covariates": "x", "inference": "gibbs"}}.get(model, {})
    fit = getattr(ct.tl, model)(adata, **options)
    assert fit.sample_stats["lp"].dims == ("chain", "draw")
    assert np.isfinite(fit.sample_stats["lp"]).all()
    assert arviz.rhat(fit.sample_stats)["lp"] < 1.2
    error = arviz.mcse(fit.posterior, var_names="pseudotime")["pseudotime"] / fit.posterior["pseudotime"].std(
        ["chain", "draw"]
    )
    assert fit.diagnostics["monte_carlo_error"] == pytest.approx(float(error.max()), rel=0.5)
    assert len(ct.pl.trace(adata, kind="autocorrelation").lines) >= 4
    assert ct.pl.trace(adata, kind="log_posterior").lines[0].get_ydata()[0] == fit.sample_stats["lp"][0, 0]
