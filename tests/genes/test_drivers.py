"""Drivers, curves on every lineage, and groups of trends."""

from functools import partial

import anndata
import dask.array
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import credtime as ct
from benchmarks.situations import make
from credtime.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

KINDS = ["a", "b", "rare", "a and b", "lost on b", "pulse on a", "rises", "falls late", *["flat"] * 22]
drivers = partial(ct.tl.drivers, time_key="t", lineage_key="fate")


@pytest.fixture(scope="module")
def _tree(annotated):
    """Four lineages part at 0.4. The rare one has its own, shorter clock, and "short" stops early in real time."""
    random = np.random.default_rng(0)
    fate, real = random.choice(["a", "b", "rare", "short"], 5000, p=[0.4, 0.35, 0.05, 0.2]), random.random(5000)
    real = np.where(fate == "short", 0.7 * real, real)
    on, kind = np.clip((real - 0.45) / 0.15, 0, 1), np.repeat(KINDS, 10)
    courses = {name: on * (fate == name) for name in ("a", "b", "rare")}
    courses |= {"a and b": courses["a"] + courses["b"], "lost on b": -courses["b"], "flat": 0 * real}
    courses |= {"pulse on a": (fate == "a") * np.exp(-(((real - 0.6) / 0.07) ** 2))}
    courses |= {"rises": expit(20 * (real - 0.3)), "falls late": -expit(30 * (real - 0.85))}
    batch = random.random(5000) < np.where(fate == "a", 0.8, 0.3)
    log_mean = np.log(4) * np.column_stack([courses[name] for name in kind]) + random.normal(0.5, 0.5, len(kind))
    log_mean += np.outer(batch, random.normal(0, 0.4, len(kind))) + random.normal(0, 0.3, (5000, 1))
    time = np.where((fate == "rare") & (real > 0.4), 0.4 + (real - 0.4) / 2, real)
    counts = random.poisson(np.exp(log_mean) * random.gamma(5, 0.2, log_mean.shape))
    adata = annotated(counts, t=time, fate=np.where(real > 0.4, fate, "undecided"), batch=batch.astype(str))
    adata.var["kind"] = kind
    drivers(adata)
    return adata


@pytest.fixture
def tree(_tree):
    yield _tree.copy()
    plt.close("all")


def _by_kind(adata, table):
    return table.assign(kind=adata.var["kind"][table["gene"]].to_numpy(), found=table["qval"] < 0.05)


def test_drivers_are_the_genes_that_are_higher_on_a_lineage(tree):
    table = _by_kind(tree, tree.uns["drivers"]["table"])
    found = table.groupby(["kind", "lineage"])["found"].mean()
    true = [("a", "a"), ("b", "b"), ("rare", "rare"), ("a and b", "a"), ("a and b", "b"), ("pulse on a", "a")]
    assert found[true].min() >= 0.9
    assert found.drop(true).max() <= 0.2
    assert found["flat"].max() < 0.02  # though lineage a is rich in one batch
    assert (table.groupby("lineage")["rank"].diff().dropna() == 1).all()
    assert set(table[table["lineage"] == "rare"]["kind"][:10]) == {"rare"}


def test_effects_and_onsets_are_covered(tree):
    table = _by_kind(tree, tree.uns["drivers"]["table"])
    own, flat = table[table["kind"] == table["lineage"]], table[table["kind"] == "flat"]
    assert own["effect"].median() == pytest.approx(2, abs=0.1)
    assert np.mean((own["effect_lower"] < 2) & (own["effect_upper"] > 2)) >= 0.9
    assert np.mean((flat["effect_lower"] < 0) & (flat["effect_upper"] > 0)) >= 0.93
    common = own[own["lineage"] != "rare"]
    assert common["onset"].median() == pytest.approx(0.45, abs=0.05)
    assert np.mean((common["onset_lower"] < 0.45) & (common["onset_upper"] > 0.45)) >= 0.9
    assert table.query("kind == 'pulse on a' and lineage == 'a'")["time"].median() == pytest.approx(0.6, abs=0.07)


def test_a_least_effect_and_a_chosen_pair(tree):
    for least, share in ((1, 1), (2.5, 0)):
        table = _by_kind(tree, drivers(tree, min_effect=least))
        assert table.query("kind == 'a' and lineage == 'a'")["found"].mean() == share
    pair = _by_kind(tree, drivers(tree, lineages=["a", "b"])).groupby(["kind", "lineage"])["found"].mean()
    assert pair["a and b"].max() <= 0.1
    assert pair["lost on b", "a"] == 1
    sides = _by_kind(tree, drivers(tree, lineages=[["a", "b"], "rare"]))
    assert sides.query("kind == 'a and b' and lineage == 'a, b'")["found"].all()
    assert len(ct.pl.gene(tree, "g30").get_legend().get_texts()) == 2


def test_lineage_differences_name_where_a_gene_is_highest(tree):
    table, kind = ct.tl.lineage_differences(tree, time_key="t", lineage_key="fate"), tree.var["kind"]
    own = kind.isin(["a", "b", "rare"])
    assert (table["lineage"][own] == kind[own]).all()
    assert (table["qval"][own | (kind == "lost on b")] < 0.05).all()
    assert np.mean(table["pval"][kind == "flat"] < 0.05) < 0.08


def test_curves_follow_each_lineage_to_its_own_end(tree):
    curves = ct.tl.curves(tree, genes=["g0", "g20"]).set_index(["gene", "lineage"]).sort_index()
    ends = curves.groupby(["gene", "lineage"]).last()
    assert ends.loc["g0", "time"].to_dict() == pytest.approx({"a": 1, "b": 1, "rare": 0.7, "short": 0.7}, abs=0.02)
    assert ends.loc[("g0", "a"), "mean"] / ends.loc[("g0", "b"), "mean"] == pytest.approx(4, rel=0.25)
    assert ends.loc["g20", "mean"].idxmax() == "rare"
    assert (curves["lower"] >= 0).all()
    assert (curves["lower"] <= curves["mean"]).all()
    assert (curves["upper"] <= tree.X.max()).all()


def test_drivers_come_alike_from_disk_and_from_dask(tree, tmp_path):
    expected = tree.uns["drivers"]["table"].set_index(["gene", "lineage"]).sort_index()
    tree.write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert ct.pl.drivers(backed)[0].get_yticklabels()[0].get_text() == expected.xs("a", level=1)["rank"].idxmin()
    tree.X = dask.array.from_array(tree.X, (1700, 100))
    for other in (backed, tree):
        table = drivers(other).set_index(["gene", "lineage"]).sort_index()
        np.testing.assert_allclose(table["effect"], expected["effect"], atol=1e-4)


def test_plots_set_the_lineages_side_by_side_and_keep_keys_off_the_data(tree):
    axes = ct.pl.gene(tree, ["g0", "g10", "g20"])
    figure = axes[0].figure
    figure.draw_without_rendering()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["a", "b", "rare", "short"]
    assert not any(figure.legends[0].get_window_extent().overlaps(ax.get_window_extent()) for ax in axes)
    heat = ct.pl.cascade(tree, genes=["g0", "g10"])
    assert [image.get_array().max(axis=1).round().tolist() for image in heat.images] == [[1, 0], [0, 1], [0, 0], [0, 0]]
    assert ct.pl.drivers(tree, lineages="short")[0].get_title() == "short"


def test_enrichment_takes_each_fates_drivers(tree):
    sets = {name: genes for name, genes in tree.var.groupby("kind").groups.items() if name != "flat"}
    for keywords in ({}, {"genes": tree.uns["drivers"]["table"]}):
        table = ct.tl.enrichment(tree, gene_sets=sets, **keywords).query("qval < 0.01")
        assert set(table["gene_set"][table["selection"] == "b"]) == {"b", "a and b"}


def test_a_fitted_tree_has_drivers_and_a_summary_of_every_lineage(forked):
    table, branch = ct.tl.drivers(forked), forked.var["true_branch"]
    true_branch = forked.obsm["pseudotime_fates"].groupby(forked.obs["true_branch"]).mean().idxmax()
    assert table["held_out"].all()
    for name, rows in table.groupby("lineage"):
        higher = (branch >= 0) & ((branch == true_branch[name]) == (forked.var["true_k"] > 0))
        found = rows["gene"][rows["qval"] < 0.05]
        assert higher[found].mean() > 0.93
        assert higher[found].sum() > 0.93 * higher.sum()
    summary, name = ct.tl.trends(forked)["summary"], true_branch.index[0]
    rises = (branch == true_branch[name]) & (forked.var["true_k"] > 0)
    assert summary[rises].str.contains(f"up: {name}", regex=False).mean() > 0.8
    ct.tl.switchde(forked)
    assert len(ct.pl.cascade(forked, key="switchde", most=10).images) == 2


def test_the_sides_of_a_fork_have_the_genes_that_their_lineages_share():
    case = make(lineages=4, n_cells=2000, n_genes=500, signal=1.3)
    adata, late = case.adata, case.progress > 0.8
    ct.tl.trajectory(
        adata, root=case.root, ends={str(i): list(adata.obs_names[late & (case.fate == i)]) for i in range(4)}
    )
    table = ct.tl.drivers(adata, fork="trunk").query("qval < 0.05")
    assert sorted(sorted(side.split(", ")) for side in table["lineage"].unique()) == [["0", "1"], ["2", "3"]]
    for side, rows in table.groupby("lineage"):
        at_ends, own = case.at_ends[adata.var_names.get_indexer(rows["gene"][:15])], np.array(side.split(", "), int)
        assert np.mean(at_ends[:, own].min(axis=1) > np.delete(at_ends, own, axis=1).mean(axis=1)) > 0.85
        assert rows["onset"][:15].median() < case.decided_at[own].min()
    assert len(ct.pl.gene(adata, table["gene"].iloc[0]).get_legend().get_texts()) == 2
    with pytest.raises(InputError, match="Those are 'trunk'"):
        ct.tl.drivers(adata, fork="0")
    every = ct.tl.drivers(adata)
    assert every.groupby("fork")["lineage"].nunique().to_dict() == {"": 4, "trunk": 2, "0 + 1": 2, "2 + 3": 2}
    assert not every.duplicated(["gene", "lineage"]).any()
    assert list(every.query("fork == 'trunk' and qval < 0.05")["gene"]) == list(table["gene"])
    for _, rows in table.groupby("lineage"):
        assert rows["onset_upper"][:5].max() < rows["onset_upper"][-5:].min()
    assert sorted(ax.get_title() for ax in ct.pl.drivers(adata, fork="trunk")) == ["0 + 1 at fork 1", "2 + 3 at fork 1"]
    plt.close("all")


def test_a_lineage_that_is_cut_short_and_has_a_fast_clock_gains_no_drivers():
    adata = ct.simulate.counts(6000, 400, branches=2, mean_count=2)
    time, branch = adata.obs["true_time"], adata.obs["true_branch"]
    adata.obs["t"] = np.where((branch == 1) & (time > 0.4), 0.4 + 1.8 * (time - 0.4), time)
    adata.obs["fate"] = np.where(time > 0.4, branch.astype(str), "undecided")
    adata = adata[(branch == 0) | (time < 0.7)].copy()
    found, is_true = drivers(adata).query("qval < 0.05"), adata.var["kind"] == "branch"
    assert is_true[found["gene"]].mean() >= 0.95
    assert is_true[found["gene"]].sum() > 0.9 * is_true.sum()
    assert np.mean((found["onset_lower"] < 0.4) & (found["onset_upper"] > 0.4)) >= 0.9


def test_a_gene_has_no_onset_before_its_first_count(tree):
    is_late = (tree.obs["fate"] == "a") & (tree.obs["t"] > 0.8)
    tree.X[:, -1] = np.random.default_rng(0).poisson(0.5 * is_late)
    row = drivers(tree).set_index(["gene", "lineage"]).loc[(tree.var_names[-1], "a"), :]
    assert row["qval"] < 0.05
    assert row["onset_lower"] < 0.8 < row["onset_upper"]
    assert row["onset"] == pytest.approx(0.81, abs=0.03)


def test_clusters_of_noise_have_no_drivers():
    adata = ct.simulate.counts(600, 1000, dynamic=0, modules=0, depth_sd=0)
    logged = np.log1p(adata.X.toarray())
    adata.obs["cluster"] = np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)[0][:, 0] > 0
    adata.obs["cluster"] = adata.obs["cluster"].astype(str)
    table = ct.tl.drivers(adata, time_key="true_time", lineage_key="cluster")
    assert any("clusters of noise" in note for note in adata.uns["drivers"]["notes"])
    assert np.mean(table.groupby("gene")["pval"].min() < 0.05) < 0.07


def test_a_line_has_no_drivers(fitted):
    with pytest.raises(InputError, match=r"one lineage.*ct\.tl\.trends"):
        ct.tl.drivers(fitted)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lineages": ["a", "nope"]}, "out of 'a', 'b'"),
        ({"lineages": ["a", ["a", "b"]]}, "named once"),
        ({"min_effect": -1}, "not a size"),
        ({"fork": "trunk"}, "Leave out"),
    ],
)
def test_bad_arguments_leave_the_stored_drivers(tree, keywords, message):
    with pytest.raises(InputError, match=message):
        drivers(tree, **keywords)
    assert len(tree.uns["drivers"]["table"]) == 4 * tree.n_vars


def test_groups_are_the_shapes_that_were_planted(annotated):
    random = np.random.default_rng(0)
    time, planted = random.random(1000), np.arange(400) % 8
    shapes = [
        1 - expit(15 * (time - 0.3)),
        np.exp(-(((time - 0.5) / 0.15) ** 2)),
        expit(15 * (time - 0.7)),
        *[0 * time] * 5,
    ]
    log_mean = np.column_stack(shapes)[:, planted] * random.uniform(1, 2, 400) + random.normal(0, 0.5, 400)
    adata = annotated(random.poisson(np.exp(log_mean)), t=time)
    ct.tl.trends(adata, time_key="t", measured=True, min_effect=0.3)
    groups = ct.tl.cluster_trends(adata)
    assert (
        pd.crosstab(groups["group"], planted[adata.var_names.get_indexer(groups["gene"])]).to_numpy().tolist()
        == (50 * np.eye(3)).tolist()
    )
    means = adata.uns["cluster_trends"]["curves"].query("group == 2")
    assert means["time"].iloc[means["mean"].argmax()] == pytest.approx(0.5, abs=0.03)
    assert len(ct.pl.trend_groups(adata)[0].lines) == 3
    table = ct.tl.enrichment(adata, gene_sets={"late": adata.var_names[2::8]}, key="cluster_trends")
    assert table.query("qval < 0.01")["selection"].tolist() == ["group 3"]
    assert ct.tl.cluster_trends(adata, n_groups=5)["group"].nunique() == 5
    ct.tl.trends(adata, time_key="t", min_effect=10)
    assert "cluster_trends" not in adata.uns
    assert not len(ct.tl.cluster_trends(adata))
    plt.close("all")
