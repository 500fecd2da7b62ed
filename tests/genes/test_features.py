"""Scores and other features in place of genes, and another tool's fates."""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credtime as ct
from credtime.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def _score(adata, genes):
    """The mean log of a set less that of all genes, as scanpy's score is."""
    counts = adata.to_df()
    logged = np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1000)
    return logged[genes].mean(axis=1) - logged.mean(axis=1)


@pytest.fixture
def scored(forked):
    random, var, obs = np.random.default_rng(0), forked.var, forked.obs
    on_one = var.index[(var["true_branch"] == 1) & (var["true_k"] > 0)]
    protein = 2 * obs["true_time"] + random.normal(0, 1, forked.n_obs)
    table = {"fate score": _score(forked, on_one), "protein": protein, "noise": random.normal(0, 1, forked.n_obs)}
    forked.obsm["scores"] = pd.DataFrame(table)
    yield forked
    plt.close("all")


def test_scores_of_flat_genes_are_not_called_though_their_controls_change(fitted):
    random, flat = np.random.default_rng(1), fitted.var_names[fitted.var["kind"] == "flat"]
    rises = fitted.var_names[(fitted.var["kind"] == "switch") & (fitted.var["true_k"] > 0)]
    scores = {f"set {i}": _score(fitted, random.choice(flat, 15, replace=False)) for i in range(60)}
    fitted.obsm["scores"] = (
        pd.DataFrame(scores).sub(0.2 * _score(fitted, rises), axis=0).assign(up=_score(fitted, rises))
    )
    plain = [stats.pearsonr(fitted.obs["pseudotime"].fillna(0.5), x).pvalue for _, x in fitted.obsm["scores"].items()]
    assert np.mean(np.less(plain, 0.05)) > 0.5
    for test in (ct.tl.trends, ct.tl.switchde):
        table = test(fitted, features="scores")
        assert np.mean(table["pval"].drop("up") < 0.05) <= 0.12  # 60 sets share their 200 genes
        assert table.at["up", "qval"] < 1e-10


def test_features_have_curves_drivers_plots_and_a_report(scored, tmp_path):
    genes = ct.tl.trends(scored)
    table = ct.tl.trends(scored, features="scores")
    assert (table["pval"] < 0.01).to_dict() == {"fate score": True, "protein": True, "noise": False}
    assert table.at["protein", "effect"] == pytest.approx(2, abs=0.4)
    assert any(note.endswith("those genes do: 'fate score'.") for note in scored.uns["trends_features"]["notes"])
    pd.testing.assert_frame_equal(scored.varm["trends"], genes)
    found = ct.tl.drivers(scored, features="scores").query("qval < 0.05")
    own = scored.obsm["pseudotime_fates"][scored.obs["true_branch"] == 1].mean().idxmax()
    assert found[["gene", "lineage"]].to_numpy().tolist() == [["fate score", own]]
    ct.tl.switchde(scored, features="scores")

    ct.tl.rename(scored, {own: "Own"})
    scored.write_h5ad(tmp_path / "a.h5ad")
    again = anndata.read_h5ad(tmp_path / "a.h5ad")
    ends = ct.tl.curves(again, genes="fate score").groupby("lineage")["mean"].last()
    assert ends.idxmax() == "Own"
    assert ct.pl.gene(again, "protein").get_ylabel() == "Value"
    assert len(ct.pl.cascade(again, genes=["protein", "noise"]).get_yticklabels()) == 2
    assert [x.get_text() for x in ct.pl.drivers(again, lineages="Own")[0].get_yticklabels()] == ["fate score"]
    assert len(ct.pl.switch_times(again, most=2).get_yticklabels()) == 2
    ct.report.write(again, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Of 3 features, 1 differ between lineages" in page
    assert "ct.tl.trends_features" not in page


def test_a_missing_value_leaves_the_cell_out_of_that_feature_alone(scored):
    whole = ct.tl.trends(scored, features="scores")
    scored.obs["early"] = scored.obsm["scores"]["protein"].where(scored.obs["pseudotime"] < 0.6)
    scored.obs["protein"], scored.obs["none"] = scored.obsm["scores"]["protein"], np.nan
    table = ct.tl.trends(scored, features=["protein", "early", "none"])
    assert np.log(table.at["protein", "pval"]) == pytest.approx(np.log(whole.at["protein", "pval"]), abs=0.01)
    assert table["status"].to_list() == ["tested", "tested", "too few cells"]
    curves = ct.tl.curves(scored, genes=["protein", "early"]).query("time < 0.5").groupby("gene")["mean"].mean()
    assert curves["early"] == pytest.approx(curves["protein"], abs=0.05)
    assert ct.tl.switchde(scored, features=["protein", "early", "none"]).at["early", "qval"] < 1e-5
    assert len(ct.tl.drivers(scored, features=["protein", "early", "none"])) >= 2
    ct.pl.gene(scored, "early", by="donor")


def test_features_are_compared_between_conditions(fitted):
    treated = fitted.obs["donor"].cat.codes < 3
    noise = np.random.default_rng(0).normal(0, 1, (2, fitted.n_obs))
    fitted.obs = fitted.obs.assign(
        treated=treated, moved=3 * treated * fitted.obs["true_time"] + noise[0], same=noise[1]
    )
    table = ct.tl.trends(fitted, features=["moved", "same"], covariates="treated")
    assert (table["pval"] < 0.05).to_list() == [True, False]


def test_another_tools_fates_give_the_same_drivers_as_labels(forked):
    late, branch = forked.obs["true_time"] > 0.4, forked.obs["true_branch"]
    forked.obs["fate"] = np.where(late, "L" + branch.astype(str), "undecided")
    forked.obsm["weights"] = pd.DataFrame({f"L{i}": (~late | (branch == i)).astype(float) for i in (0, 1)})
    by_label = ct.tl.drivers(forked, time_key="true_time", lineage_key="fate").query("qval < 0.05")
    by_weight = ct.tl.drivers(forked, time_key="true_time", fates_key="weights").query("qval < 0.05")
    assert set(by_weight["lineage"] + by_weight["gene"]) == set(by_label["lineage"] + by_label["gene"])
    assert len(by_weight) > 40
    assert [text.get_text() for text in ct.pl.gene(forked, "gene1").get_legend().texts] == ["L0", "L1"]
    forked.obsm["weights"].iloc[:10] = np.nan
    for test in (ct.tl.trends, ct.tl.switchde):
        table = test(forked, fates_key="weights")
        assert np.mean(table["qval_L1"][forked.var["true_branch"] == 1] < 0.05) > 0.9
        assert np.mean(table["pval"][forked.var["kind"] == "flat"] < 0.05) < 0.09
    assert forked.uns["trends"]["n_cells_left_out"] >= 10
    plt.close("all")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"features": ["true_time", "donor"]}, "'donor' is not numeric"),
        ({"features": "nope"}, "neither a column of obs nor in obsm"),
        ({"features": "scores", "mask_var": ["gene1"]}, "Leave out mask_var"),
        ({"features": np.ones((1500, 2))}, "Name a table in obsm"),
        ({"fates_key": "scores"}, "negative weight"),
    ],
)
def test_bad_features_and_weights_are_refused(scored, keywords, message):
    with pytest.raises(InputError, match=message):
        ct.tl.trends(scored, **keywords)
