"""Ouija's density against SciPy, its gradient against finite differences, and its sampler by calibration."""

import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from credtime.engine.grid import draw, midpoints
from credtime.models.ouija import fit
from credtime.models.ouija.curves import (
    BASELINE,
    DROP,
    DROP_SLOPE,
    FLOOR,
    HEIGHT,
    NOISE,
    ONSET,
    RATE,
    mean_curves,
    mirrored,
)
from credtime.models.ouija.model import FAILED_SHARE, Markers, Modality, observe
from credtime.models.ouija.prior import Beliefs, Prior
from credtime.numerics import simd

REPLICATES = int(os.environ.get("CREDTIME_REPLICATES", 50))
FAMILIES = ["published", "hurdle", "counts", "counts+continuous", "hurdle+counts"]


def modalities_of(families, n_genes):
    names = families.split("+")
    return tuple(Modality(name, np.arange(n_genes)[i :: len(names)]) for i, name in enumerate(names))


def exposures(modalities, depth):
    """On the steps to which the model rounds them."""
    exposure = np.ones(depth.shape, np.float32)
    for family, genes in modalities:
        exposure[:, genes] = np.exp(np.log(depth[:, genes]).round(1)) if family == "counts" else 1
    return exposure


def example(families, n_cells, n_genes, rng, depth=4.0):
    """The first gene has a stated strength, the second peaks, and the others are unsigned."""
    transient, modalities = np.arange(n_genes) == 1, modalities_of(families, n_genes)
    beliefs = Beliefs(*np.full((2, n_genes, 2), np.nan))
    beliefs.strength[0] = 0, 5
    prior = Prior.of(modalities, transient, beliefs)
    free = rng.normal(0, 0.6, len(prior.row))
    values, exposure = prior.values(free), exposures(modalities, depth * rng.lognormal(0, 0.4, (n_cells, n_genes)))
    y = observe(modalities, values, mean_curves(values, transient, rng.random(n_cells)) * exposure, rng)
    y[0] = 0
    return Markers(modalities, transient, np.float32(y), exposure, 24), prior, free


def slow_terms(markers, values):
    """p(value | state) from the formulas in the docs, as cells × states × genes."""
    since = midpoints(markers.n_states)[:, None] - special.expit(values[ONSET])
    peak, switch = np.exp(-10 * np.exp(values[RATE]) * since**2), special.expit(10 * values[RATE] * since)
    mean = np.exp(values[BASELINE]) + np.exp(values[HEIGHT]) * np.where(markers.transient, peak, switch)
    y, r = markers.y[:, None].astype(float), np.exp(-values[NOISE])
    terms = np.empty((len(y), *mean.shape))
    for family, genes in markers.modalities:
        noise = stats.t(10, mean, np.sqrt(((family == "published") + 1 / r) * mean + np.exp(values[FLOOR])))
        dropped = special.expit(values[DROP] + values[DROP_SLOPE] * mean)
        if family == "counts":
            each = stats.nbinom.logpmf(y, r, r / (r + mean * markers.exposure[:, None]))
        elif family == "continuous":
            each = noise.logpdf(y)
        elif family == "published":
            each = np.log((y == 0) * dropped + (1 - dropped) * noise.pdf(y))
        else:
            each = np.log(np.where(y == 0, dropped, (1 - dropped) * noise.pdf(y) / noise.sf(0)))
        terms[..., genes] = each[..., genes]
    return terms


def is_count(markers):
    return np.isin(
        range(markers.y.shape[1]), [g for name, genes in markers.modalities if name == "counts" for g in genes]
    )


def slow_joint(markers, values):
    """p(cell, state)."""
    likelihood = np.exp(slow_terms(markers, values).sum(axis=2))
    if {family for family, _ in markers.modalities} <= {"counts", "hurdle"}:
        likelihood += ~markers.y.any(axis=1, keepdims=True) * FAILED_SHARE / (1 - FAILED_SHARE)
    prior = stats.norm.pdf(midpoints(markers.n_states), 0.5)
    return likelihood * prior / prior.sum()


def test_fast_exp_and_log_match_numpy():
    x = np.float32(np.r_[0, np.geomspace(1e-12, 1e30, 400)])
    np.testing.assert_allclose([simd.log1p(v) for v in x], np.log1p(x), rtol=1e-6)
    x = np.float32(np.linspace(-40, 0, 400))
    np.testing.assert_allclose([simd.exp(v) for v in x], np.exp(x), rtol=5e-6)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=10, deadline=None)
@given(seed=st.integers(0, 999), n_cells=st.sampled_from([1, 37, 64, 390]), n_genes=st.integers(2, 13))
def test_likelihood_and_weights_match_scipy(family, seed, n_cells, n_genes):
    markers, prior, free = example(family, n_cells, n_genes, np.random.default_rng(seed))
    values = prior.values(free)
    joint = slow_joint(markers, values)
    factorials = special.gammaln(markers.y.astype(float) * is_count(markers) + 1).sum(axis=0)  # which the model omits
    found = markers.log_likelihood(values)[0] - factorials.sum()
    assert found == pytest.approx(np.log(joint.sum(axis=1)).sum(), rel=1e-5, abs=1e-3)
    state = np.uint32(np.arange(n_cells) % markers.n_states)
    by_gene = slow_terms(markers, values)[np.arange(n_cells), state].sum(axis=0)
    np.testing.assert_allclose(markers.by_gene(values, state) - factorials, by_gene, rtol=1e-5, atol=1e-3)
    np.testing.assert_allclose(markers.weights(values), joint / joint.sum(axis=1, keepdims=True), atol=1e-4)


def test_counts_of_a_million_lose_no_precision():
    markers, prior, free = example("counts", 50, 3, np.random.default_rng(0), depth=1e6)
    joint = slow_joint(markers, prior.values(free))
    np.testing.assert_allclose(markers.weights(prior.values(free)), joint / joint.sum(axis=1, keepdims=True), atol=1e-4)


def level_prior(modalities, gene):
    family = next(name for name, genes in modalities if gene in genes)
    return {"hurdle": (5, 4.5, 0.4), "counts": (1.4, 0.7, 0.7), "continuous": (3, 1.5, 0.7)}[family]


def slow_prior(prior, free, markers):
    n, transient = len(markers.transient), markers.transient
    onset = special.expit(free[n : 2 * n])
    total = np.sum(
        stats.norm.logpdf(onset, 0.5, np.where(transient & prior.published, 0.1, 1)) + np.log(onset - onset**2)
    )
    if not prior.published:
        total += stats.norm.logpdf(free[:n], [0, np.log(5), 0, 0], [0.5, 1, 0.7, 0.7]).sum()
        levels, others = free[2 * n : 2 * n + 4], slice(2 * n + 4, None)
        for gene, pair in zip((2, 3), np.exp(levels).reshape(2, 2).T, strict=True):
            shape, rate, share = level_prior(markers.modalities, gene)
            total += stats.gamma.logpdf(pair.sum(), shape, scale=1 / rate) + stats.beta.logpdf(
                pair[0] / pair.sum(), share, share
            )
            total += np.log(pair.prod() / pair.sum())  # the Jacobian
        return total + stats.norm.logpdf(free[others], 0, prior.second[others]).sum()
    sharpness = stats.norm.logpdf(np.exp(free[:n]), 50, 10) + free[:n]
    total += np.where(transient, sharpness, stats.norm.logpdf(10 * free[:n], 0, 5)).sum()
    heights, (phi, *dropout, hyper) = free[2 * n : 3 * n], free[3 * n :]
    total += np.sum(stats.gamma.logpdf(np.exp(heights), np.exp(hyper) / 2, scale=2) + heights) + hyper
    return total + stats.gamma.logpdf(np.exp(phi), 12, scale=1 / 4) + phi + stats.norm.logpdf(dropout, 0, 0.1).sum()


@pytest.mark.parametrize("family", FAMILIES)
def test_gradient_matches_finite_differences_of_the_slow_density(family):
    markers, prior, free = example(family, 60, 4, np.random.default_rng(1))

    def slow(x):
        return np.log(slow_joint(markers, prior.values(x)).sum(axis=1)).sum() + slow_prior(prior, x, markers)

    steps = 1e-5 * np.eye(len(free))
    height, gradient = prior.log_density(markers, free)
    np.testing.assert_allclose(
        gradient, [(slow(free + h) - slow(free - h)) / 2e-5 for h in steps], atol=2e-3, rtol=1e-4
    )
    assert prior.log_density(markers, free / 2)[0] - height == pytest.approx(slow(free / 2) - slow(free), abs=1e-2)


def test_free_parameters_are_found_again_from_their_values():
    _, prior, free = example("counts+continuous", 5, 6, np.random.default_rng(3))
    np.testing.assert_allclose(prior.values(prior.nearest(prior.values(free))), prior.values(free), atol=1e-7)


def test_mirrored_curves_run_backwards():
    markers, prior, free = example("hurdle", 5, 4, np.random.default_rng(2))
    curve = partial(mean_curves, transient=markers.transient, time=midpoints(9))
    np.testing.assert_allclose(curve(mirrored(prior.values(free), markers.transient)), curve(prior.values(free))[::-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("families", "sampler"),
    [("hurdle", "hmc"), ("counts+continuous", "hmc"), ("hurdle+counts", "gibbs")],
)
def test_posterior_is_calibrated(families, sampler, monkeypatch):
    """Simulation-based calibration of the whole path. The published density is not a distribution, so has none."""
    monkeypatch.setattr(fit, "MOST_GENES_FOR_HMC", 50 if sampler == "hmc" else 0)
    n_cells, transient, modalities = 30, np.array([False, False, True, False]), modalities_of(families, 4)
    beliefs = Beliefs(np.array([[np.nan] * 2, [-12, 3], [np.nan] * 2, [12, 3]]), np.tile([0.5, 0.15], (4, 1)))
    prior, exposure, ranks = Prior.of(modalities, transient, beliefs), exposures(modalities, np.full((30, 4), 10)), []
    for rng in np.random.default_rng(611).spawn(REPLICATES):
        free = rng.normal(prior.first, prior.second)
        free[4:8] = special.logit(stats.truncnorm.rvs(-10 / 3, 10 / 3, 0.5, 0.15, 4, random_state=rng))
        shape, rate, share = level_prior(modalities, 0)
        free[8:10] = np.log(rng.gamma(shape, 1 / rate) * rng.dirichlet([share, share]))
        truth, time = prior.values(free), stats.truncnorm.rvs(-0.5, 0.5, 0.5, 1, n_cells, random_state=rng)
        y = observe(modalities, truth, mean_curves(truth, transient, time) * exposure, rng)
        if not y.any():  # `ouija` refuses such data, and a choice that looks only at the data keeps the ranks uniform
            continue
        markers = Markers(modalities, transient, np.float32(y), exposure)
        curves = fit.fit_curves(markers, beliefs, rng)
        draws, markers = np.concatenate(curves.values)[::5], replace(markers, n_states=curves.n_states)
        times = np.transpose([np.add(*draw(markers.weights(values), rng)) for values in draws]) / curves.n_states
        likelihoods = np.array([markers.log_likelihood(values)[0] for values in (truth, *draws)])
        below = [*(draws < truth)[:, [HEIGHT, RATE, ONSET, NOISE], 0].T, likelihoods[1:] < likelihoods[0]]
        ranks.append([*np.mean(below, axis=1), *(times < time[:, None]).mean(axis=1)])
    ranks = np.array(ranks)
    # Correct code fails each check about once in 2,000 seeds. The cells' ranks are nearly independent, so are pooled.
    assert min(stats.kstest(column, "uniform").pvalue for column in ranks[:, :5].T) > 5e-4
    assert stats.kstest(ranks[:, 5:].ravel(), "uniform").statistic < 0.01 + 0.34 / np.sqrt(
        REPLICATES
    )  # ranks step by 0.01
    assert np.mean(np.abs(ranks[:, :4] - 0.5) < 0.45) == pytest.approx(0.9, abs=0.44 / np.sqrt(REPLICATES))
