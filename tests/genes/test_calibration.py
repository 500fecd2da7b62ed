"""Levels, false discoveries, coverage and agreement with R."""

from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import credtime as ct

TESTS = {
    "switchde": ct.tl.switchde,
    "zero-inflated": partial(ct.tl.switchde, zero_inflated=True),
    "trends": ct.tl.trends,
    "tobit": partial(ct.tl.trends, family="tobit"),
    "covariates": partial(ct.tl.trends, covariates="condition"),
    "donors": partial(ct.tl.trends, sample_key="donor"),
    "both": partial(ct.tl.switchde, covariates="condition", sample_key="donor"),
    "lineages": partial(ct.tl.lineage_differences, lineage_key="condition"),
}


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("logged", [False, True])
def test_sparse_null_genes_hold_the_level(annotated, test, logged):
    random = np.random.default_rng(0)
    mean = np.geomspace(0.03, 3, 3000) * np.exp(random.normal(0, 0.4, (400, 1)))
    counts, donor = random.poisson(mean * random.gamma(1, 1, mean.shape)), random.integers(8, size=400)
    adata = annotated(np.log1p(counts) if logged else counts, t=random.random(400), donor=donor, condition=donor < 4)
    pvalues = TESTS[test](adata, time_key="t")["pval"][np.count_nonzero(counts, axis=0) >= 10]
    assert pvalues.notna().mean() > 0.95
    least = 0.01 if "lineage_key" in getattr(TESTS[test], "keywords", ()) else 0.02  # its null also lets clocks differ
    assert least < np.mean(pvalues < 0.05) < 0.065  # the standard error is 0.004
    assert np.sum(pvalues < 0.001) <= 8  # of an expected 3


@pytest.mark.parametrize("test", TESTS)
def test_two_outlying_cells_make_no_discovery(annotated, test):
    random = np.random.default_rng(1)
    values, donor = random.poisson(0.3, (300, 40)).astype(float), np.arange(300) % 8
    values[-2:] = 5000
    for scale in ("counts", "log"):
        adata = annotated(values, t=np.arange(300.0), donor=donor, condition=donor < 4)
        assert TESTS[test](adata, time_key="t", scale=scale)["qval"].min() > 0.05


def test_intervals_cover_switches_between_two_levels(switching):
    table = ct.tl.switchde(switching, time_key="hours")
    moves, truth = switching.var["moves"], switching.var
    assert (table["qval"][moves] < 0.05).all()
    for name in ("t0", "k"):
        assert 0.9 <= truth[name].between(table[f"{name}_lower"], table[f"{name}_upper"])[moves].mean() <= 0.99
    assert table.loc[moves, ["baseline", "mu0"]].median().tolist() == pytest.approx([1, 1], abs=0.05)


def test_rising_genes_and_depth_do_not_drag_flat_genes(annotated):
    random = np.random.default_rng(2)
    time, rises = random.random(4000), np.arange(500) < 150
    course = 2 * rises * expit(12 * (time[:, None] - random.uniform(0.2, 0.8, 500)))
    depth = 1.5 * time + random.normal(0, 0.4, 4000)
    adata = annotated(random.poisson(np.exp(random.normal(-1, 1, 500) + course + depth[:, None])), t=time)
    for test in (ct.tl.switchde, ct.tl.trends):
        table = test(adata, time_key="t")
        assert np.mean(table["pval"][~rises] < 0.05) < 0.09
        assert (table["qval"][rises] < 0.05).all()


def test_time_fitted_to_noise_finds_nothing():
    adata = ct.simulate.counts(300, 1000, dynamic=0, modules=0, rng=1)
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=1)
    held_out = ct.tl.switchde(adata)
    assert held_out["held_out"].all()
    assert np.mean(held_out["pval"] < 0.05) < 0.07


def test_a_principal_component_is_told_from_a_measured_time():
    adata = ct.simulate.counts(1000, 300, strength=0.7, modules=0, depth_sd=0, rng=4)
    logged, flat = np.log1p(adata.X.toarray()), adata.var["kind"] == "flat"
    adata.obs["hours"] = np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)[0][:, 0]
    for key, source in (("hours", "inferred"), ("true_time", "measured")):
        table = ct.tl.trends(adata, time_key=key)
        assert adata.uns["trends"]["settings"]["time_source"] == source
        assert np.mean(table["pval"][flat] < 0.05) < 0.08  # two standard errors over 0.05
        assert np.mean(table["qval"][~flat] < 0.05) > 0.5


@pytest.mark.parametrize("test", [ct.tl.switchde, ct.tl.trends])
def test_another_tools_time_on_noise_finds_nothing_under_any_name(test):
    adata = ct.simulate.counts(600, 1000, dynamic=0, modules=0, depth_sd=0, rng=1)
    logged = np.log1p(adata.X.toarray())
    adata.obs["hours"] = np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)[0][:, :3].sum(axis=1)
    table = test(adata, time_key="hours")
    assert adata.uns[test.__name__]["settings"]["time_source"] == "inferred"
    assert not table["held_out"].any()
    assert np.mean(table["pval"] < 0.05) < 0.07
    assert np.mean(test(adata, time_key="hours", measured=True)["pval"] < 0.05) > 0.12


def test_a_shuffled_pseudotime_is_not_replaced_by_a_programme(fitted):
    random, shares = np.random.default_rng(0), []
    for _ in range(8):
        fitted.obs["shuffled_pseudotime"] = random.permutation(fitted.obs["pseudotime"].to_numpy())
        shares.append(np.mean(ct.tl.switchde(fitted, time_key="shuffled_pseudotime")["qval"] < 0.05))
    assert max(shares) < 0.02


def test_a_measured_time_that_few_genes_follow_loses_no_power():
    adata = ct.simulate.counts(1000, 500, dynamic=0.1, strength=0.6, modules=0, rng=0)
    table, changing = ct.tl.trends(adata, time_key="true_time"), adata.var["kind"] != "flat"
    assert any("taken as measured" in note for note in adata.uns["trends"]["notes"])
    assert table.equals(ct.tl.trends(adata, time_key="true_time", measured=True))
    predicted = ct.tl.trends(adata, time_key="true_time", measured=False)
    assert np.mean(table["qval"][changing] < 0.05) > 0.3 + np.mean(predicted["qval"][changing] < 0.05)


@pytest.mark.slow
def test_module_that_leaked_into_the_time_is_allowed_for():
    adata = ct.simulate.counts(4000, 600, mean_count=2, rng=4)
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=1)
    flat, switch = adata.var["kind"] == "flat", adata.var["kind"] == "switch"
    member = (flat & (adata.var["module"] == 0)).to_numpy()
    activity = np.log1p(adata.X[:, member].toarray() / adata.obs[["true_size"]].to_numpy()).mean(axis=1)
    leak = 0.06 * (activity - activity.mean()) / activity.std()
    for name in ("pseudotime", "pseudotime_lower", "pseudotime_upper"):
        adata.obs[name] += leak
    for name in ("pseudotime_folds", "pseudotime_draws"):
        adata.obsm[name] = adata.obsm[name] + leak[:, None].astype(np.float32)
    adata.obs["copy"] = adata.obs["pseudotime"]
    assert np.mean(ct.tl.switchde(adata, time_key="copy", measured=True)["qval"][member] < 0.05) > 0.9
    for test in (ct.tl.switchde, ct.tl.trends, partial(ct.tl.trends, time_key="copy")):
        found = test(adata)["qval"] < 0.05
        assert found[member].mean() < 0.25
        assert flat[found].mean() < 0.1
        assert found[switch].mean() > 0.95


def test_fitted_time_widens_intervals_and_sorts_robust_genes(fitted):
    table, switch = ct.tl.switchde(fitted), fitted.var["kind"] == "switch"
    truth = np.interp(fitted.var["true_t0"], np.sort(fitted.obs["true_time"]), np.sort(fitted.obs["pseudotime"]))
    assert ((table["t0_lower"] <= truth) & (truth <= table["t0_upper"]))[switch].mean() > 0.85
    assert (table["stability"][switch] == "robust").mean() > 0.9
    assert table["share_significant"][fitted.var["kind"] == "flat"].mean() < 0.05
    fitted.obsm["pseudotime_draws"] += np.random.default_rng(0).normal(0, 0.1, fitted.obsm["pseudotime_draws"].shape[1])
    wider = ct.tl.switchde(fitted)
    assert (
        np.nanmedian((wider["t0_upper"] - wider["t0_lower"]) / (table["t0_upper"] - table["t0_lower"]).where(switch))
        > 1.05
    )


def test_agrees_with_the_r_package(shared):
    reference = pd.read_csv(shared / "reference" / "switchde_hsmm.csv", index_col=0)
    adata = anndata.read_h5ad(shared / "data" / "hsmm2014.h5ad")
    adata = adata[adata.obs["monocle_state"] < 3, reference.index].copy()
    published = ct.tl.switchde(adata, time_key="monocle_pseudotime", published=True)
    assert np.mean(published["loglik"] >= reference["loglik"] - 0.05) >= 0.99
    assert published.loc["NDC80", ["mu0", "t0"]].tolist() == pytest.approx([2.73, 17.61], abs=0.02)
    default = ct.tl.switchde(adata, time_key="monocle_pseudotime")
    assert np.mean(default["qval"][reference["pval"] < 1e-5] < 0.05) >= 0.95


def test_flat_genes_stay_flat_where_most_genes_change():
    adata = ct.simulate.counts(20_000, 400, dynamic=0.85, mean_count=2, rng=7)
    table = ct.tl.trends(adata, time_key="true_time", measured=True)
    assert np.mean(table["pval"][adata.var["kind"] == "flat"] < 0.05) < 0.14  # three standard errors, of 60 genes


def test_a_poor_pseudotime_is_mended_by_the_other_genes():
    adata = ct.simulate.counts(500, 1000, dynamic=0.1, strength=1.0, modules=0, rng=20)
    adata.obs["pseudotime"] = adata.obs["true_time"] + np.random.default_rng(0).normal(0, 0.8, 500)
    table, is_flat = ct.tl.switchde(adata), adata.var["kind"] == "flat"
    assert (table["qval"][~is_flat] < 0.05).mean() > 0.45
    assert (table["pval"][is_flat] < 0.05).mean() < 0.07
