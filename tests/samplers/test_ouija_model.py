"""Ouija's density against SciPy, its gradient against finite differences, and its sampler by calibration."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from credtime.engine import simd
from credtime.engine.grid import midpoints
from credtime.engine.placing import place_cells
from credtime.models.ouija.fit import fit_curves
from credtime.models.ouija.kernels import BASELINE, DROP, DROP_SLOPE, FLOOR, HEIGHT, NOISE, ONSET, RATE
from credtime.models.ouija.model import FAILED_SHARE, Markers, mean_curves, mirrored, observe
from credtime.models.ouija.prior import Beliefs, Prior

FAMILIES = ["published", "hurdle", "counts"]


def no_beliefs(n_genes):
    return Beliefs(np.full((n_genes, 2), np.nan), np.full((n_genes, 2), np.nan))


def example(family, n_cells, n_genes, rng, depth=4.0):
    transient = np.arange(n_genes) == 1
    prior = Prior.of(family, transient, no_beliefs(n_genes))
    free = rng.normal(0, 0.6, len(prior.row))
    values = prior.values(free)
    exposure = np.float32(depth * rng.lognormal(0, 0.4, (n_cells, n_genes))) if family == "counts" else None
    mean = mean_curves(values, transient, rng.random(n_cells))
    y = observe(family, values, mean if exposure is None else mean * exposure, rng)
    y[0] = 0
    return Markers(family, transient, np.float32(y), exposure, 24), prior, free


def slow_joint(markers, values):
    """p(cell, state) from the formulas in the docs."""
    t = midpoints(markers.n_states)[:, None]
    since = t - special.expit(values[ONSET])
    peak, switch = np.exp(-10 * np.exp(values[RATE]) * since**2), special.expit(10 * values[RATE] * since)
    mean = np.exp(values[BASELINE]) + np.exp(values[HEIGHT]) * np.where(markers.transient, peak, switch)
    y = markers.y[:, None].astype(float)
    if markers.family == "counts":
        r = np.exp(-values[NOISE])
        each = stats.nbinom.pmf(y, r, r / (r + mean * markers.exposure[:, None]))
    else:
        published = markers.family == "published"
        noise = stats.t(10, mean, np.sqrt((published + np.exp(values[NOISE])) * mean + np.exp(values[FLOOR])))
        dropped = special.expit(values[DROP] + values[DROP_SLOPE] * mean)
        seen = (1 - dropped) * noise.pdf(y)
        each = (y == 0) * dropped + seen if published else np.where(y == 0, dropped, seen / noise.sf(0))
    likelihood = each.prod(axis=2)
    if markers.family != "published":
        likelihood += ~y.any(axis=2) * FAILED_SHARE / (1 - FAILED_SHARE)
    prior = stats.norm.pdf(t[:, 0], 0.5)
    return likelihood * prior / prior.sum()


def test_fast_exp_and_log_match_numpy():
    x = np.float32(np.r_[0, np.geomspace(1e-12, 1e30, 400)])
    np.testing.assert_allclose([simd.log1p(v) for v in x], np.log1p(x), rtol=1e-6)
    x = np.float32(np.linspace(-40, 0, 400))
    np.testing.assert_allclose([simd.exp(v) for v in x], np.exp(x), rtol=5e-6)


@pytest.mark.parametrize("family", FAMILIES)
@given(seed=st.integers(0, 999), n_cells=st.sampled_from([1, 37, 64, 390]), n_genes=st.integers(2, 13))
def test_likelihood_and_weights_match_scipy(family, seed, n_cells, n_genes):
    markers, prior, free = example(family, n_cells, n_genes, np.random.default_rng(seed))
    values = prior.values(free)
    joint = slow_joint(markers, values)
    assert markers.log_likelihood(values)[0] == pytest.approx(np.log(joint.sum(axis=1)).sum(), rel=1e-5, abs=1e-3)
    np.testing.assert_allclose(markers.weights(values), joint / joint.sum(axis=1, keepdims=True), atol=1e-4)


def test_counts_of_a_million_lose_no_precision():
    markers, prior, free = example("counts", 50, 3, np.random.default_rng(0), depth=1e6)
    joint = slow_joint(markers, prior.values(free))
    np.testing.assert_allclose(markers.weights(prior.values(free)), joint / joint.sum(axis=1, keepdims=True), atol=1e-4)


def slow_prior(prior, free, transient):
    n = len(transient)
    onset = special.expit(free[n : 2 * n])
    total = np.sum(
        stats.norm.logpdf(onset, 0.5, np.where(transient & prior.published, 0.1, 1)) + np.log(onset - onset**2)
    )
    if not prior.published:
        total += np.where(transient, stats.norm.logpdf(free[:n], np.log(5)), stats.norm.logpdf(free[:n], 0, 1.5)).sum()
        return total + stats.norm.logpdf(free[2 * n :], 0, prior.second[2 * n :]).sum()
    sharpness = stats.norm.logpdf(np.exp(free[:n]), 50, 10) + free[:n]
    total += np.where(transient, sharpness, stats.norm.logpdf(10 * free[:n], 0, 5)).sum()
    heights, (phi, *dropout, hyper) = free[2 * n : 3 * n], free[3 * n :]
    total += np.sum(stats.gamma.logpdf(np.exp(heights), np.exp(hyper) / 2, scale=2) + heights) + hyper
    return total + stats.gamma.logpdf(np.exp(phi), 12, scale=1 / 4) + phi + stats.norm.logpdf(dropout, 0, 0.1).sum()


@pytest.mark.parametrize("family", FAMILIES)
def test_gradient_matches_finite_differences_of_the_slow_density(family):
    markers, prior, free = example(family, 60, 4, np.random.default_rng(1))

    def slow(x):
        return np.log(slow_joint(markers, prior.values(x)).sum(axis=1)).sum() + slow_prior(prior, x, markers.transient)

    steps = 1e-5 * np.eye(len(free))
    height, gradient = prior.log_density(markers, free)
    np.testing.assert_allclose(
        gradient, [(slow(free + h) - slow(free - h)) / 2e-5 for h in steps], atol=2e-3, rtol=1e-4
    )
    assert prior.log_density(markers, free / 2)[0] - height == pytest.approx(slow(free / 2) - slow(free), abs=1e-2)


def test_mirrored_curves_run_backwards():
    markers, prior, free = example("hurdle", 5, 4, np.random.default_rng(2))
    curve = partial(mean_curves, transient=markers.transient, time=midpoints(9))
    np.testing.assert_allclose(curve(mirrored(prior.values(free), markers.transient)), curve(prior.values(free))[::-1])


@pytest.mark.slow
@pytest.mark.parametrize("family", ["hurdle", "counts"])
def test_posterior_is_calibrated(family):
    """Simulation-based calibration of the whole path. The published density is not a distribution, so has none."""
    n_cells, transient = 30, np.array([False, False, True])
    beliefs = Beliefs(np.array([[12, 3], [-12, 3], [np.nan] * 2]), np.tile([0.5, 0.15], (3, 1)))
    prior, ranks = Prior.of(family, transient, beliefs), []
    for rng in np.random.default_rng(611).spawn(30):
        free = rng.normal(prior.first, prior.second)
        free[3:6] = special.logit(stats.truncnorm.rvs(-10 / 3, 10 / 3, 0.5, 0.15, 3, random_state=rng))
        truth, time = prior.values(free), stats.truncnorm.rvs(-0.5, 0.5, 0.5, 1, n_cells, random_state=rng)
        exposure = np.full((n_cells, 3), 10, np.float32) if family == "counts" else None
        y = observe(family, truth, mean_curves(truth, transient, time) * (1 if exposure is None else 10), rng)
        markers = Markers(family, transient, np.float32(y), exposure)
        curves = fit_curves(markers, beliefs, rng)
        draws, markers = np.concatenate(curves.values)[::5], replace(markers, n_states=curves.n_states)
        keys = rng.integers(2**63, size=n_cells, dtype=np.uint64)
        times = place_cells(lambda cells, markers=markers: markers.take(cells).weights, draws, 1, keys).draws
        likelihoods = np.array([markers.log_likelihood(values)[0] for values in (truth, *draws)])
        below = [*(draws < truth)[:, [HEIGHT, RATE, ONSET, NOISE], 0].T, likelihoods[1:] < likelihoods[0]]
        ranks.append([*np.mean(below, axis=1), *(times < time[:, None]).mean(axis=1)])
    ranks = np.array(ranks)
    # Correct code fails each check about once in 2,000 seeds. The cells' ranks are nearly independent, so are pooled.
    assert min(stats.kstest(column, "uniform").pvalue for column in ranks[:, :5].T) > 5e-4
    assert stats.kstest(ranks[:, 5:].ravel(), "uniform").statistic < 0.08
    assert np.mean(np.abs(ranks[:, :4] - 0.5) < 0.45) == pytest.approx(0.9, abs=0.09)
