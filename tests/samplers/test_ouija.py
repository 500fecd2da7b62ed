import anndata
import dask.array as da
import numba
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import credtime as ct
from benchmarks.calibration import outside_switches, switch_coverage
from credtime.errors import InputError
from credtime.models.ouija.discrepancy import Discrepancy

MYOBLASTS = {"CDK1": -10, "ID1": -10, "MYOG": 10, "MEF2C": 10, "MYH3": 10}


def panel(**keywords):
    return ct.simulate.markers(**({"n_cells": 80, "n_genes": 6, "rng": 3} | keywords))


def agreement(adata):
    return adata.obs["pseudotime"].corr(adata.obs["true_time"], method="spearman")


def rank_coverage(adata):
    lower, upper = np.quantile(stats.rankdata(adata.obsm["pseudotime_draws"], axis=0), [0.025, 0.975], axis=1)
    return adata.obs["true_time"].rank().between(lower, upper).mean()


def codes(fit):
    return [finding.code for finding in fit.diagnostics.findings]


@pytest.fixture(scope="module")
def fitted():
    adata = panel()
    return adata, ct.tl.ouija(adata, root=adata.uns["root"])


@pytest.mark.parametrize("strength", [MYOBLASTS, None])
def test_published_model_matches_stan(shared, strength):
    adata = anndata.read_h5ad(shared / "data" / "hsmm2014.h5ad")
    fit = ct.tl.ouija(adata, genes=list(MYOBLASTS), strength=strength, published=True, root="CDK1")
    stan = pd.read_csv(shared / "reference" / "ouija_hsmm.csv", index_col=0)
    cells, draws = stan.loc[adata.obs_names], adata.obsm["pseudotime_draws"]
    assert np.abs(adata.obs["pseudotime"] - cells["mean"]).mean() < 0.025
    assert 0.9 < np.median(draws.std(axis=1) / cells["sd"]) < 1.15
    assert draws.mean(axis=0).std() == pytest.approx(0.014, rel=0.25)
    for name in [] if strength else ["t0", "k"]:  # Stan's curves are those of a prior centred on zero
        expected = stan.loc[[f"{name}[{i}]" for i in range(1, 6)]]
        assert np.all(
            np.abs(fit.genes.loc[list(MYOBLASTS), name] - expected["mean"].array) < 0.6 * expected["sd"].array
        )


@pytest.mark.parametrize("shape", ["sigmoid", "cloglog", "probit", "threshold"])
def test_orders_the_thesis_simulations_with_covering_intervals(shape):
    adata = ct.simulate.markers(shape=shape)
    ct.tl.ouija(adata, root=adata.uns["root"])
    assert agreement(adata) > 0.9
    assert rank_coverage(adata) > 0.92


def test_simulator_has_the_thesis_noise_and_dropout():
    adata = ct.simulate.markers(20_000, 3)
    k, t0, mu0 = (adata.var[f"true_{name}"].to_numpy() for name in ("k", "t0", "mu0"))
    mean = 2 * mu0 / (1 + np.exp(-k * (adata.obs[["true_time"]].to_numpy() - t0)))
    kept = stats.logistic.sf(1.76 - 1.16 * mean) * stats.norm.sf(0, mean, np.sqrt(3.5 * mean))
    np.testing.assert_allclose((adata.X > 0).mean(axis=0), kept.mean(axis=0), atol=0.01)


def test_peak_and_switch_times_are_found():
    adata = panel(n_cells=200, n_genes=9, transient=1 / 3)
    fit = ct.tl.ouija(adata, transient=adata.var_names[-3:], root=adata.uns["root"])
    assert list(fit.genes["kind"]) == list(adata.var["kind"])
    assert np.abs(fit.genes["t0"] - adata.var["true_t0"]).mean() < 0.06
    assert list(np.sign(fit.genes["k"].fillna(0))) == list(np.sign(adata.var["true_k"]))
    assert fit.genes["width"].iloc[-3:].between(0.03, 0.25).all()


def test_priors_set_the_direction_and_a_root_overrules_them():
    adata = panel()
    strength = dict(10 * np.sign(adata.var["true_k"]))
    fit = ct.tl.ouija(adata, strength=strength, switch_time={"gene0": (0.4, 0.01)})
    assert agreement(adata) > 0.8
    assert "no_root" not in codes(fit)
    before = adata.obs["pseudotime"].copy()
    assert fit.genes.loc["gene0", "t0"] == pytest.approx(0.4, abs=0.02)
    turned = ct.tl.ouija(
        adata, strength=strength, switch_time={"gene0": (0.4, 0.01)}, root=adata.obs["true_time"].idxmax()
    )
    assert "root_against_priors" in codes(turned)
    np.testing.assert_allclose(adata.obs["pseudotime"], 1 - before, atol=1e-4)
    np.testing.assert_allclose(turned.genes["k"], -fit.genes["k"])


def test_noise_is_not_passed_off_as_an_order():
    adata = anndata.AnnData(np.random.default_rng(0).gamma(20, 0.2, (60, 4)))
    assert {"no_root", "wide"} <= set(codes(ct.tl.ouija(adata)))


@pytest.mark.parametrize("form", ["csr", "csc view", "dask", "on disk", "two threads"])
def test_every_form_of_input_gives_the_same_draws(fitted, form, tmp_path, monkeypatch):
    adata = panel()
    if form == "csr":
        adata.X = sparse.csr_matrix(adata.X)
    elif form == "csc view":
        adata = anndata.concat([adata, panel()[:5]], index_unique="-")
        adata.obs_names, adata.X = [f"cell{i}" for i in range(85)], sparse.csc_matrix(adata.X)
        adata = adata[:80]
    elif form == "dask":
        adata.X = da.from_array(adata.X, chunks=(25, 4))
    elif form == "on disk":
        adata.write_h5ad(tmp_path / "cells.h5ad")
        adata = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    else:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1 if numba.config.NUMBA_NUM_THREADS > 1 else 2)
    ct.tl.ouija(adata, root=fitted[0].uns["root"])
    np.testing.assert_allclose(adata.obsm["pseudotime_draws"], fitted[0].obsm["pseudotime_draws"], atol=1e-5)


def test_result_survives_a_file_and_projects_whatever_the_company(fitted, tmp_path):
    adata = fitted[0]
    np.testing.assert_array_equal(adata.X, panel().X)
    adata.copy().write_h5ad(tmp_path / "fit.h5ad")
    stored = anndata.read_h5ad(tmp_path / "fit.h5ad")
    late, every = panel()[adata.obs["true_time"] > 0.8, ::-1].copy(), panel()
    ct.tl.project(late, reference=stored)
    ct.tl.project(every, reference=adata)
    pd.testing.assert_frame_equal(late.obs, every.obs.loc[late.obs_names], atol=1e-5)
    np.testing.assert_allclose(every.obs["pseudotime"], adata.obs["pseudotime"], atol=0.03)
    first, last = fitted[1].genes["t0"].agg(["idxmin", "idxmax"])
    assert ct.tl.gene_order(stored).loc[first, last] > 0.95


def test_cells_with_no_counts_in_a_small_panel_get_wide_intervals():
    adata = ct.simulate.counts(150, 5, dynamic=1, strength=3, transient=0, mean_count=10, depth_sd=0, modules=0)
    adata.X = adata.X.toarray() * (np.arange(150) >= 10)[:, None]
    fit = ct.tl.ouija(adata)
    assert (adata.obs["pseudotime_upper"] - adata.obs["pseudotime_lower"]).iloc[:10].min() > 0.8
    assert abs(agreement(adata[10:])) > 0.85
    assert any("not normalised" in note for note in fit.notes)


def test_cells_beyond_those_learnt_from_are_still_covered():
    adata = ct.simulate.markers(8_000, 20)
    fit = ct.tl.ouija(adata, root=adata.uns["root"])
    assert "2,500 cells" in fit.notes[-1]
    assert rank_coverage(adata) > 0.92


def test_a_large_panel_is_sampled_gene_by_gene():
    adata = ct.simulate.markers(150, 60)
    fit = ct.tl.ouija(adata, root=adata.uns["root"])
    assert "divergences" not in fit.diagnostics
    assert agreement(adata) > 0.98
    assert rank_coverage(adata) > 0.92
    assert np.abs(fit.genes["t0"] - adata.var["true_t0"]).median() < 0.05


def test_counts_take_their_depth_from_all_genes():
    adata = ct.simulate.counts(200, 150, dynamic=0.1, strength=2.5, transient=0, mean_count=3, modules=0)
    fit = ct.tl.ouija(adata, mask_var=adata.var["kind"] == "switch", root=adata.uns["root"])
    assert agreement(adata) > 0.93
    assert rank_coverage(adata) > 0.92
    assert fit.genes["used"].sum() == 15


@pytest.mark.parametrize("counts", [False, True])
def test_adjust_removes_a_batch_effect(counts):
    rng = np.random.default_rng(0)
    time, batch = rng.random(120), rng.integers(2, size=120)
    sign = np.array([1, -1, 1, -1])
    mean = 4 + 2 * np.tanh(4 * sign * (time[:, None] - [0.3, 0.4, 0.6, 0.7])) + 1.5 * batch[:, None] * sign
    values = rng.poisson(np.exp(mean)) if counts else rng.normal(mean + 2, 0.3)
    obs = pd.DataFrame({"true_time": time, "batch": np.array(["a", "b"])[batch]}, map(str, range(120)))
    adata = anndata.AnnData(np.float32(values), obs)
    ct.tl.ouija(adata, adjust="batch", root=str(time.argmin()))
    assert agreement(adata) > 0.93
    one_batch = anndata.AnnData(adata.X[batch == 1], obs[batch == 1])
    ct.tl.project(one_batch, reference=adata)
    np.testing.assert_allclose(one_batch.obs["pseudotime"], adata.obs["pseudotime"][batch == 1], atol=0.02)


def test_unnamed_constant_genes_are_left_out_and_ids_are_understood():
    adata = panel()
    adata.X[:, 2] = 0
    adata.var["ensembl"] = [f"ENSG0000{i}" for i in range(6)]
    fit = ct.tl.ouija(adata, strength={"ENSG00001.7": (30, 0.1)})
    assert list(fit.genes["status"]) == ["ok", "ok", "constant", "ok", "ok", "ok"]
    assert fit.genes.loc["gene1", "k"] == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"genes": ["gene0", "gnee1"]}, "Nearest to 'gnee1': 'gene1'"),
        ({"genes": ["gene0", "gene4"]}, "'gene4' are constant"),
        ({"genes": ["gene0", "gene5"]}, "'gene5' have negative"),
        ({"genes": ["gene0", "gene1", "gene0"]}, "twice"),
        ({"genes": "gene0"}, "at least 2"),
        ({"strength": {"gene3": 10}}, "not in the panel"),
        ({"transient": ["gene3"]}, "not in the panel"),
        ({"strength": {"gene0": 10}, "transient": "gene0"}, "no direction"),
        ({"strength": [10, -10, 10]}, "Give a dict"),
        ({"strength": {"gene0": (10, 0)}}, "sd above 0"),
        ({"strength": {"gene0": "up"}}, "Give a mean"),
        ({"switch_time": {"gene0": 24}}, "from 0 to 1"),
        ({"mask_var": ["gene0", "gene1"]}, "one of them"),
        ({"layer": "spliced"}, "Layers"),
    ],
)
def test_bad_input_is_refused_before_any_write(keywords, message):
    adata = panel()
    adata.X[:, 4], adata.X[0, 5] = 2, -1
    with pytest.raises(InputError, match=message):
        ct.tl.ouija(adata, **({"genes": ["gene0", "gene1", "gene2"]} | keywords))
    assert list(adata.obs) == ["true_time"]


def test_a_whole_transcriptome_is_refused():
    with pytest.raises(InputError, match=r"28,000 genes.*genes=.*trajectory"):
        ct.tl.ouija(anndata.AnnData(sparse.csr_matrix((20, 28_000))))


def test_predicted_markers_have_the_datas_dropout_and_level(fitted):
    adata = fitted[0]
    predicted = ct.tl.predictive(adata)["predicted"]
    np.testing.assert_allclose((predicted == 0).mean(["draw", "time"]), (adata.X == 0).mean(axis=0), atol=0.12)
    np.testing.assert_allclose(predicted.mean(["draw", "time"]), adata.X.mean(axis=0), rtol=0.3)
    with pytest.raises(InputError, match="from 0 to 1"):
        ct.tl.predictive(adata, time=24)


def with_proteins(n_cells=200, seed=0):
    """Three faint genes, and twelve proteins of uneven depth, of which four change."""
    adata, rng = (
        ct.simulate.counts(n_cells, 60, dynamic=0.05, transient=0, modules=0, rng=seed),
        np.random.default_rng(seed),
    )
    on = stats.logistic.cdf([12, -12, 12, -12] * (adata.obs[["true_time"]].to_numpy() - [0.2, 0.4, 0.6, 0.8]))
    mean = np.hstack([20 + 200 * on, np.full((n_cells, 8), 50)]) * rng.lognormal(0, 0.5, (n_cells, 1))
    names = ["gene0", *(f"CD{i}" for i in range(1, 12))]
    adata.obsm["protein"] = pd.DataFrame(rng.poisson(rng.gamma(20, mean / 20)), adata.obs_names, names)
    return adata, list(adata.var_names[adata.var["kind"] == "switch"])


@pytest.mark.parametrize("form", ["counts", "log ratios", "main matrix"])
def test_proteins_have_their_own_noise_and_depth(form, tmp_path):
    adata, genes = with_proteins()
    table, given = adata.obsm["protein"], {"modalities": "protein"}
    proteins = ["protein:gene0", "CD1", "CD2", "CD3"]
    if form == "log ratios":
        adata.obsm["protein"] = np.log1p(table).sub(np.log1p(table).mean(axis=1), axis=0)
    elif form == "main matrix":
        kinds = ["Gene Expression"] * 60 + ["Antibody Capture"] * 12
        var = pd.DataFrame({"feature_types": kinds}, [*adata.var_names, *proteins, *table.columns[4:]])
        adata, given = anndata.AnnData(np.hstack([adata.X.toarray(), table]), adata.obs, var, uns=adata.uns), {}
    new = adata[::-2].copy()
    fit = ct.tl.ouija(adata, genes=proteins + genes, strength={"CD2": 10}, **given)
    assert agreement(adata) > 0.96
    assert rank_coverage(adata) > 0.92
    assert ("Student's t." if form == "log ratios" else "negative binomial.") in fit.notes[-1].split("That of")[1]
    np.testing.assert_allclose(fit.genes.loc[proteins, "t0"], [0.2, 0.4, 0.6, 0.8], atol=0.15)
    predicted = ct.tl.predictive(adata)["predicted"].sel(feature="CD2").mean()
    assert predicted == pytest.approx(adata.obsm.get("protein", table)["CD2"].mean(), rel=0.25, abs=0.2)
    adata.write_h5ad(tmp_path / "fit.h5ad")
    ct.tl.project(new, reference=tmp_path / "fit.h5ad")
    np.testing.assert_allclose(new.obs["pseudotime"], adata.obs["pseudotime"][::-2], atol=0.02)
    if form == "counts":
        assert ct.tl.switchde(adata)["held_out"].all()
        ct.report.write(adata, tmp_path / "report.html")
        assert "CD2" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"modalities": "protien"}, "Nearest: 'protein'"),
        ({"modalities": "bare"}, "DataFrame"),
        ({"genes": ["CD1", "CD2"]}, "Add a gene"),
        ({"published": True}, "one kind of noise"),
        ({"modalities": "gaps"}, "'CD1' has no number for cell 'cell3'"),
    ],
)
def test_bad_modalities_are_refused(keywords, message):
    adata, genes = with_proteins(20)
    adata.obsm["bare"], adata.obsm["gaps"] = np.ones((20, 2)), adata.obsm["protein"].astype(float)
    adata.obsm["gaps"].iloc[3, 1] = np.nan
    with pytest.raises(InputError, match=message):
        ct.tl.ouija(adata, **({"genes": [*genes, "CD1"], "modalities": "protein"} | keywords))


def test_depth_that_passes_for_time_widens_the_intervals_and_is_reported():
    adata = ct.simulate.counts(400, 20, dynamic=1, mean_count=5)
    assert "shared_factor" in codes(ct.tl.ouija(adata, root=adata.uns["root"]))
    assert rank_coverage(adata) > 0.92


def test_a_small_panel_is_not_widened_for_the_free_curves_own_error():
    assert ct.tl.ouija(ct.datasets.myoblasts(), genes=list(MYOBLASTS), strength=MYOBLASTS).diagnostics["widening"] < 1.5
    adata = ct.simulate.markers(300, shape="probit", rng=10)
    assert ct.tl.ouija(adata, root=adata.uns["root"]).diagnostics["widening"] < 1.5
    assert 0.92 < rank_coverage(adata) < 0.985


def test_switch_times_are_covered_where_sigmoids_bunch_the_cells(shared):
    adata = outside_switches(10, "dyngen_linear")
    fit = ct.tl.ouija(adata, genes=adata.var["true_t0"].dropna().index, root=adata.obs["true_time"].idxmin())
    assert min(switch_coverage(adata, fit).values()) > 0.7  # the posterior as it is covers a quarter


def test_the_discrepancy_has_the_stated_spread():
    t0, k = np.full((20_000, 1), 0.5), np.full((20_000, 1), -10.0)
    moved, stretched = Discrepancy(np.full(8, 1 / 8), 0.04).added(t0, k, 1.25)
    assert moved.std() == pytest.approx(0.03, rel=0.03)
    assert stats.variation(-4 / stretched.ravel()) == pytest.approx(0.03 * np.sqrt(2) / 0.4, rel=0.03)
    assert Discrepancy(np.array([0.6, 0.4]), 0.04).added(t0, k, 1)[0].std() == pytest.approx(0.1, rel=0.03)


def test_switch_times_and_strengths_are_covered_where_many_cells_show_the_models_faults():
    covered = []
    for seed in range(3):
        adata = ct.simulate.markers(1000, 12, rng=seed)
        genes = ct.tl.ouija(adata, root=adata.uns["root"]).genes
        covered += [adata.var[f"true_{x}"].between(genes[f"{x}_lower"], genes[f"{x}_upper"]) for x in ("t0", "k")]
    assert np.mean(covered) > 0.88  # the posterior as it is covers about 0.74
