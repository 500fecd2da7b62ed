"""Genes against a control: what is found, what is not, and what reads the long table."""

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import credtime as ct
from credtime.genes.core.null import benjamini_hochberg
from credtime.genes.responses import responses, rows
from credtime.genes.responses.discovery import place_weights
from credtime.genes.responses.tails import Side, normal_scores

AGAINST_NT = {"covariates": "target", "control": "NT"}


@pytest.fixture(scope="module")
def _screened():
    """KO1 has a new state, and KO2 triples 20 genes on one lineage."""
    effects = {"lost": 0, "delayed": 0, "arrested": 0, "fold": 3}
    adata = ct.simulate.screen(3000, 200, targets=6, branches=2, size_sd=0.2, mean_count=2, **effects)
    ct.tl.trajectory(adata, root=adata.uns["root"])
    ct.tl.trends(adata, **AGAINST_NT)
    return adata


@pytest.fixture
def screened(_screened):
    return _screened.copy()


@pytest.fixture
def flat(annotated):
    """Counts with overdispersion that follow a measured time, and conditions of unequal size and depth."""

    def make(n_conditions=12, n_cells=2400, n_genes=150, guide_sd=0.0):
        random = np.random.default_rng(3)
        share = np.r_[n_conditions / 4, random.lognormal(0, 0.6, n_conditions)]
        target, time = random.choice(len(share), n_cells, p=share / share.sum()), random.random(n_cells)
        guide = 3 * target + random.integers(3, size=n_cells)
        log_mean = random.normal(-0.3, 1.2, n_genes) + np.outer(time - 0.5, random.normal(0, 0.5, n_genes))
        log_mean += random.normal(0, guide_sd, (3 * len(share), n_genes))[guide]
        depth = random.uniform(0.3, 1, len(share))[target, None]
        counts = random.poisson(depth * np.exp(log_mean) * random.gamma(3, 1 / 3, log_mean.shape))
        names = np.array(["NT", *(f"ko{number}" for number in range(1, len(share)))], object)[target]
        return annotated(counts, hours=time, target=names, guide=names + "_" + (guide % 3).astype(str).astype(object))

    return make


def compared(adata, **keywords):
    return ct.tl.trends(adata, **({"time_key": "hours", "measured": True} | AGAINST_NT | keywords))


def planted_rows(adata, target):
    table, truth = adata.uns["trends"]["table"], adata.varm["true_changed"][target]
    return table[(table["condition"] == target) & table["gene"].isin(truth.index[truth])]


def test_planted_genes_are_found_with_their_size_and_place(screened):
    table, found = screened.uns["trends"]["table"], planted_rows(screened, "KO2")
    branch = screened.uns["truth"].set_index("target").at["KO2", "branch"]
    late = screened.obs[(screened.obs["true_branch"] == branch) & (screened.obs["true_time"] > 0.7)]
    assert len(table) == 6 * 200
    assert (found["qval"] < 0.05).sum() >= 18
    assert found["lineage"].mode()[0] == late["pseudotime_lineage"].mode()[0]
    assert found["effect"].median() == pytest.approx(np.log2(3), abs=0.3)
    assert np.mean((found["effect_lower"] < np.log2(3)) & (np.log2(3) < found["effect_upper"])) >= 0.9
    n_true = sum((planted_rows(screened, target)["qval"] < 0.05).sum() for target in ("KO1", "KO2"))
    assert (table["qval"] < 0.05).sum() - n_true <= 4


def test_a_new_state_is_compared_with_the_cells_that_it_left(screened):
    assert (planted_rows(screened, "KO1")["qval"] < 0.05).all()
    assert any("does not reach" in note for note in screened.uns["trends"]["notes"])


def test_so_it_is_with_two_conditions(screened):
    two = screened[screened.obs["target"].isin(["NT", "KO1"])].copy()
    ct.tl.trajectory(two, root=two.obs["true_time"].idxmin())
    is_found = ct.tl.trends(two, covariates="target")[["qval", "qval_level"]].min(axis=1) < 0.05
    assert is_found[two.varm["true_changed"]["KO1"]].all()
    assert is_found.sum() <= 23


@pytest.mark.parametrize(("n_conditions", "sample_key"), [(1, ""), (12, None), (150, "")])
def test_nothing_is_found_in_conditions_that_differ_in_size_and_depth(flat, n_conditions, sample_key):
    table = compared(flat(n_conditions), sample_key=sample_key).query("status == 'tested'")
    assert (table[["pval", "pval_level"]] < 0.05).mean().max() < 0.07
    assert table[["qval", "qval_level"]].min(axis=None) > 0.05
    assert table["effect"].abs().max() < 0.5


def test_what_guides_do_by_themselves_sets_the_null(flat):
    adata = flat(5, guide_sd=0.3)
    assert (compared(adata, sample_key="")["pval_level"] < 0.05).mean() > 0.15
    assert "sampling of cells" in " ".join(adata.uns["trends"]["notes"])
    assert (compared(adata)["pval_level"] < 0.05).mean() < 0.07
    assert adata.uns["trends"]["settings"]["sample_key"] == "guide"
    by_guide = compared(adata, covariates="guide", control="NT*", sample_key="")
    assert (by_guide["pval_level"] < 0.05).mean() < 0.08


def test_a_small_condition_gets_a_status_and_cells_with_no_guide_are_counted(flat):
    adata = flat(3)
    adata.obs["target"] = np.r_[["rare"] * 4, [None] * 50, adata.obs["target"][54:]]
    table = compared(adata, sample_key="")
    assert table.groupby("condition", observed=True)["pval"].count().to_dict() == {
        "ko1": 150,
        "ko2": 150,
        "ko3": 150,
        "rare": 0,
    }
    assert set(table.query("condition == 'rare'")["status"]) == {"too few cells"}
    assert "50 cells have no condition" in " ".join(adata.uns["trends"]["notes"])
    with pytest.raises(ct.InputError, match="Nearest: 'NT'"):
        compared(adata, control="NTC")


def test_many_conditions_without_a_control_are_tested_together(flat):
    adata = flat(40)
    table = compared(adata, control=None, sample_key="")
    assert table["pval"].notna().all()
    assert table[["qval", "qval_level"]].min(axis=None) > 0.05


def test_memory_a_file_and_dask_agree_in_any_number_of_passes(flat, tmp_path, monkeypatch):
    adata = flat(4, 800, 60)
    expected, dense = compared(adata.copy()), adata.X
    adata.X = sparse.csr_matrix(dense)
    adata.write_h5ad(tmp_path / "screen.h5ad")
    adata.X = da.from_array(dense, chunks=(300, -1))
    monkeypatch.setattr("credtime.genes.responses.sums._FEW_TOTALS", 10)
    for other in (adata, anndata.read_h5ad(tmp_path / "screen.h5ad", backed="r")):
        table = compared(other)
        pd.testing.assert_frame_equal(
            *(x.sort_values(["condition", "gene"], ignore_index=True).drop(columns="rank") for x in (table, expected)),
            atol=2e-3,
        )
    monkeypatch.setattr(responses, "_SLOTS_IN_A_BATCH", 2000)
    monkeypatch.setattr(responses, "_SLOTS_IN_A_PASS", 2000)
    in_passes = compared(adata).merge(expected, on=["condition", "gene"])
    assert np.corrcoef(in_passes["pval_x"], in_passes["pval_y"])[0, 1] > 0.99


def test_a_large_table_keeps_its_small_p_values_and_their_q_values(screened, monkeypatch):
    whole = screened.uns["trends"]["table"].query("qval < 0.05")
    monkeypatch.setattr(rows, "MOST_ROWS", 100)
    table = ct.tl.trends(screened, **AGAINST_NT)
    assert len(table) < 200
    pd.testing.assert_frame_equal(
        table.query("qval < 0.05").reset_index(drop=True)[["gene", "qval"]],
        whole.reset_index(drop=True)[["gene", "qval"]],
    )
    absent = screened.var_names.difference(table["gene"][table["condition"] == "KO4"])[0]
    assert "p > 0.05" in title_of(ct.pl.gene(screened, absent, condition="KO4"))


def test_switchde_and_features_make_the_same_comparison(screened, tmp_path):
    table = ct.tl.switchde(screened, **AGAINST_NT)
    pd.testing.assert_frame_equal(table, screened.uns["trends"]["table"])
    is_hit = (screened.obs["target"] == "KO3") & (screened.obs["true_time"] > 0.5)
    noise = np.random.default_rng(0).normal(size=(screened.n_obs, 2))
    screened.obs[["protein", "other"]] = noise + np.outer(is_hit, [1.5, 0])
    found = ct.tl.trends(screened, features=["protein", "other"], **AGAINST_NT).query("qval < 0.05")
    assert found[["condition", "gene"]].to_numpy().tolist() == [["KO3", "protein"]]
    assert "KO3 against NT" in title_of(ct.pl.gene(screened, "protein"))


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_the_table_is_stored_whole_and_follows_new_names(screened, tmp_path, suffix):
    getattr(screened, f"write_{suffix}")(tmp_path / f"screen.{suffix}")
    again = ct.read(tmp_path / f"screen.{suffix}")
    pd.testing.assert_frame_equal(
        again.uns["trends"]["table"],
        screened.uns["trends"]["table"],
        check_index_type=False,
        check_column_type=False,
        check_categorical=False,
    )
    best = planted_rows(again, "KO2").iloc[0]
    ct.tl.rename(again, {best["lineage"]: "Muscle"})
    again.var_names = "new " + again.var_names
    title = title_of(ct.pl.gene(again, f"new {best['gene']}", condition="KO2"))
    assert title.startswith(f"new {best['gene']} on Muscle\nKO2 against NT: q")


def title_of(ax):
    return "".join(ax.get_title(side) for side in ("left", "center"))


def test_a_gene_is_drawn_under_one_condition_and_the_control(screened):
    gene = planted_rows(screened, "KO1")["gene"].iloc[0]
    curves = {line.get_label(): line.get_ydata() for line in ct.pl.gene(screened, gene, condition="KO1").lines}
    assert curves["KO1"].max() > 1.5 * curves["NT"].max()
    with pytest.raises(ct.InputError, match="Nearest: 'KO1'"):
        ct.pl.gene(screened, gene, condition="KO1x")
    with pytest.raises(ct.InputError, match="leave out by="):
        ct.pl.gene(screened, gene, condition="KO1", by="replicate")


def test_gene_sets_are_sought_under_each_condition(screened):
    sets = {name: screened.var_names[own] for name, own in screened.varm["true_changed"].items()}
    found = ct.tl.enrichment(screened, gene_sets=sets).query("qval < 0.001 and selection != 'significant'")
    assert found[["selection", "gene_set"]].to_numpy().tolist() == [["KO1", "KO1"], ["KO2", "KO2"]]
    assert ct.tl.enrichment(screened, gene_sets=sets, genes="KO2 up")["overlap"].max() >= 18
    given = ct.tl.enrichment(
        screened, gene_sets=sets, genes=screened.uns["trends"]["table"].query("condition == 'KO2'")
    )
    assert set(given["selection"]) == {"significant", "KO2"}


def test_the_shared_curves_serve_the_other_readers(screened):
    assert ct.tl.cluster_trends(screened)["group"].nunique() > 2
    assert ct.tl.curves(screened, genes=screened.var_names[:2])["mean"].notna().all()
    assert len(ct.pl.cascade(screened).images) == len(screened.uns["trends"]["state"]["lineages"])


def test_weights_favour_a_place_with_other_hits_and_hold_the_rate():
    random, place = np.random.default_rng(0), np.repeat(np.arange(50), 1000)
    is_true, chance = np.arange(50_000) < 30, np.full(50_000, 1 / 50)
    n_true, n_plain, n_false = 0, 0, 0
    for _ in range(40):
        pvalues = stats.norm.sf(random.normal(3.7 * is_true))
        found = benjamini_hochberg(pvalues / place_weights(pvalues, len(pvalues), place, chance)) < 0.05
        n_true, n_false = n_true + found[is_true].sum(), n_false + found[~is_true].sum()
        n_plain += (benjamini_hochberg(pvalues) < 0.05)[is_true].sum()
    assert n_true > 1.5 * n_plain
    assert n_false < 0.06 * (n_true + n_false)


@pytest.mark.parametrize(("expected", "count"), [(0.5, 5), (2, 9), (20, 36), (20, 7)])
def test_tails_are_those_of_a_poisson_count_or_a_little_longer(expected, count):
    own = Side(*(np.array([x]) for x in (count / expected - 1, 1 / expected, 1 / expected**2)))
    z = normal_scores(own, Side(*np.zeros((3, 1))), np.zeros(1), are_counts=True)[0]
    beyond = stats.poisson.sf(count, expected) if count > expected else stats.poisson.cdf(count - 1, expected)
    exact = stats.norm.isf(beyond + stats.poisson.pmf(count, expected) / 2)
    assert 0.85 * exact < z < 1.02 * exact
