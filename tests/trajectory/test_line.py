import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import credtime as ct
from benchmarks.trajectory import PANEL


def codes(fit):
    return [finding.code for finding in fit.diagnostics.findings]


def test_slots(fitted_once, rho):
    adata, fit = fitted_once
    obs, draws = adata.obs, adata.obsm["pseudotime_draws"]
    assert rho(adata) > 0.95
    assert fit.diagnostics.verdict == "good"
    assert obs["pseudotime"].between(obs["pseudotime_lower"], obs["pseudotime_upper"]).all()
    assert (draws.shape, draws.dtype) == ((400, 200), np.float32)
    np.testing.assert_allclose(draws.mean(axis=1), obs["pseudotime"], atol=0.01)
    np.testing.assert_array_equal(fit.posterior["pseudotime"].sel(cell="cell7").to_numpy().ravel(), draws[7])
    assert fit.genes.index.equals(adata.var_names)
    explained = fit.genes["explained"].groupby(adata.var["kind"], observed=True).median()
    assert explained["switch"] > 5 * explained["flat"]


@pytest.mark.slow
@pytest.mark.parametrize("strength", [0.9, 2.5])
@pytest.mark.parametrize("times", ["even", "clumped"])
def test_intervals_cover_the_true_rank(strength, times, coverage):
    adata = ct.simulate.counts(1500, 500, strength=strength, times=times, rng=11)
    ct.tl.trajectory(adata, root=adata.uns["root"])
    assert 0.92 <= coverage(adata) <= 0.98


@pytest.mark.parametrize("kind", ["list", "column", "number", "gene"])
def test_every_form_of_root(adata, kind, rho):
    adata.obs["early"], adata.obs["day"] = adata.obs["true_time"] < 0.2, (adata.obs["true_time"] * 4).round()
    falling = adata[:, (adata.var["kind"] == "switch") & (adata.var["true_k"] < 0) & (adata.var["true_t0"] < 0.5)]
    root = {
        "list": adata.obs["true_time"].nsmallest(4).index,
        "column": "early=true",
        "number": "day=0",
        "gene": falling.var_names[falling.X.sum(axis=0).argmax()].upper(),
    }[kind]
    ct.tl.trajectory(adata, root=root)
    assert rho(adata) > 0.95


def test_no_root_runs_and_says_so(adata, rho):
    with pytest.warns(ct.FitWarning, match="direction of time is arbitrary"):
        ct.tl.trajectory(adata)
    assert abs(rho(adata)) > 0.95


def test_capture_time_orients_and_sharpens(rho, coverage):
    adata = ct.simulate.counts(600, 200, strength=1)
    ct.tl.trajectory(adata, root=adata.uns["root"])
    without = rho(adata)
    noisy = adata.obs["true_time"] + np.random.default_rng(0).normal(0, 0.1, 600)
    adata.obs["collected"] = [f"{hours}h" for hours in (noisy.clip(0, 0.99) * 4).astype(int) * 6]
    ct.tl.trajectory(adata, capture_time="collected")
    assert rho(adata) > without
    assert coverage(adata) > 0.92


def test_monotone_curves(adata, rho):
    ct.tl.trajectory(adata, root=adata.uns["root"], monotone=True)
    steps = np.diff(adata.uns["pseudotime"]["state"]["folds"]["0"]["means"], axis=0)
    assert ((steps > -1e-9).all(axis=0) | (steps < 1e-9).all(axis=0)).all()
    assert rho(adata) > 0.9


@pytest.mark.parametrize("scale", ["linear", "log", "scaled"])
def test_other_scales(adata, scale, rho):
    per_length = adata.X.toarray() / np.random.default_rng(0).lognormal(0, 0.8, adata.n_vars)
    linear = 1e6 * per_length / per_length.sum(axis=1, keepdims=True)
    adata.X = {"linear": linear, "log": np.log1p(linear), "scaled": stats.zscore(np.log1p(linear))}[scale]
    fit = ct.tl.trajectory(adata, root=adata.uns["root"])
    assert fit.settings["scale"] == ("linear" if scale == "linear" else "log")
    assert rho(adata) > 0.93


@pytest.fixture
def cohort():
    """Donors that differ more than time does, after the usual scanpy steps."""
    import scanpy

    adata = ct.simulate.counts(1200, 400, donors=12, donor_sd=0.5)
    adata.layers["counts"] = adata.X.copy()
    scanpy.pp.normalize_total(adata)
    scanpy.pp.log1p(adata)
    scanpy.pp.highly_variable_genes(adata, n_top_genes=350)
    adata.X = stats.zscore(adata.X.toarray())
    components = pd.DataFrame(scanpy.pp.pca(adata.X), index=adata.obs_names)
    means = components.groupby(adata.obs["donor"], observed=True).transform("mean")
    adata.obsm["X_pca_harmony"] = (components - means).to_numpy()
    return adata


def test_defaults_suit_an_integrated_cohort(cohort, rho, coverage):
    fit = ct.tl.trajectory(cohort, root=cohort.uns["root"])
    assert (fit.settings["layer"], fit.settings["use_rep"]) == ("counts", ["X_pca_harmony"])
    assert fit.genes["used"].equals(cohort.var["highly_variable"])
    assert rho(cohort) > 0.95
    assert coverage(cohort) > 0.92
    ct.tl.switchde(cohort)
    assert cohort.uns["switchde"]["settings"]["adjust"] == "donor"


def test_adjust_removes_donors_and_names_the_unused_embedding(cohort, rho):
    fit = ct.tl.trajectory(cohort, root=cohort.uns["root"], adjust="donor")
    assert rho(cohort) > 0.95
    assert "X_pca_harmony" in " ".join(fit.diagnostics.messages)


def test_adjust_keeps_the_time_of_a_late_batch(adata, rho):
    late = np.random.default_rng(0).random(400) < adata.obs["true_time"]
    adata.obs["batch"] = late
    ct.tl.trajectory(adata, root=adata.uns["root"], adjust="batch")
    assert rho(adata) > 0.95


def test_embeddings_each_have_their_own_noise(adata, rho):
    time, rng = adata.obs["true_time"].to_numpy(), np.random.default_rng(0)
    arc = np.column_stack([np.cos(3 * time), np.sin(3 * time)])
    fine = arc + rng.normal(0, 0.1, arc.shape)
    obsm = {"fine": np.column_stack([fine, fine[:, 0], np.ones(400)]), "rough": 100 * rng.normal(arc, 0.5)}
    bare, found = anndata.AnnData(obs=adata.obs, obsm=obsm), []
    for use_rep in ("rough", "fine", ["rough", "fine"]):
        ct.tl.trajectory(bare, root=adata.uns["root"], use_rep=use_rep)
        found.append(rho(bare))
    assert found[0] < 0.95 < found[1] < found[2] + 0.003


def test_noise_is_called_noise():
    adata = ct.simulate.counts(500, 500, dynamic=0, modules=0)
    fit = ct.tl.trajectory(adata, root=adata.uns["root"])
    assert fit.diagnostics.verdict == "unreliable"
    assert {"no_trajectory", "folds_disagree"} <= set(codes(fit))


def test_a_fork_is_reported():
    adata = ct.simulate.counts(800, 400, branches=2)
    assert "fork" in codes(ct.tl.trajectory(adata, root=adata.uns["root"], branches=1))


def test_islands_get_finite_times_and_the_gap_is_reported(rho):
    adata = ct.simulate.counts(700, 500, strength=3, mean_count=2)
    adata = adata[~adata.obs["true_time"].between(0.25, 0.75)].copy()
    assert "gap" in codes(ct.tl.trajectory(adata, root=adata.uns["root"]))
    assert rho(adata) > 0.9


def test_a_five_gene_panel_with_empty_cells(rho):
    adata = ct.simulate.counts(300, 5, dynamic=1, transient=0, strength=3, mean_count=10, modules=0, depth_sd=0.1)
    empty = np.arange(300) < 10
    adata.X = sparse.csr_matrix(adata.X.toarray() * ~empty[:, None])
    fit = ct.tl.trajectory(adata, root=adata.obs["true_time"][~empty].idxmin())
    width = adata.obs["pseudotime_upper"] - adata.obs["pseudotime_lower"]
    assert fit.posterior.sizes["chain"] == 5
    assert width[empty].min() > 0.85 > width[~empty].median()
    assert rho(adata[~empty]) > 0.8
    assert "not normalised" in " ".join(fit.notes)


@pytest.mark.slow
def test_time_panel(shared):
    found = []
    for name in PANEL:
        adata = anndata.read_h5ad(shared / "data" / f"{name}.h5ad")
        truth = adata.obs.pop("truth")
        ct.tl.trajectory(adata, root=adata.uns["root"])
        found.append(stats.spearmanr(adata.obs["pseudotime"].fillna(0.5), truth).statistic)
    assert np.mean(found) > 0.82


def test_a_precise_measurement_is_not_replaced_by_the_genes(rho):
    adata = ct.simulate.counts(500, 300, strength=1)
    adata.obsm["imaging"] = np.random.default_rng(0).normal(adata.obs[["true_time"]], 0.02)
    ct.tl.trajectory(adata, root=adata.uns["root"], use_rep="imaging")
    assert rho(adata) > 0.99


@pytest.mark.parametrize("prepare", [lambda tpm: np.log2(1 + tpm), lambda tpm: stats.zscore(np.log1p(tpm))])
def test_depth_is_no_trajectory_where_there_are_no_counts(prepare, rho):
    adata = ct.simulate.counts(600, 500, mean_count=0.3, depth_sd=0.6)
    per_length = adata.X.toarray() / np.random.default_rng(0).lognormal(0, 0.8, 500)
    adata.X = np.nan_to_num(prepare(1e6 * per_length / per_length.sum(axis=1, keepdims=True)))
    ct.tl.trajectory(adata, root=list(adata.obs["true_time"].nsmallest(10).index))
    assert rho(adata) > 0.9
    new = adata[:30].copy()
    ct.tl.project(new, reference=adata)
    np.testing.assert_allclose(new.obs["pseudotime"], adata.obs["pseudotime"][:30], atol=0.01)
