"""Donors, batches and sizes of effects, under default settings."""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import expit

import credtime as ct
from benchmarks.conditions import halve_late_cells
from benchmarks.situations import make
from credtime.errors import InputError

BOTH = pytest.mark.parametrize("test", [ct.tl.switchde, ct.tl.trends])


def _timed(situations, **keywords):
    case = make(situations, n_genes=600, **keywords)
    case.adata.obs["t"] = case.time
    return case


def test_four_donors_a_side_find_genes_that_are_halved_late():
    case = _timed({"donors": 0.2}, n_cells=2400)
    halved = halve_late_cells(case.adata, case.time > 0.5, 0)
    table = ct.tl.trends(case.adata, time_key="t", covariates="condition")
    assert case.adata.uns["trends"]["settings"]["sample_key"] == "donor"
    assert np.sum(table["qval"][halved] < 0.05) >= 8
    assert np.sum(table["qval"][~halved] < 0.05) <= 1
    assert np.mean(table["pval_level"][~halved] < 0.05) < 0.08
    assert table["effect"][halved].median() == pytest.approx(-1, abs=0.25)
    assert table["effect_start"][halved].median() == pytest.approx(0.55, abs=0.15)
    assert np.mean((table["effect_lower"] < 0) & (table["effect_upper"] > 0)) > 0.92
    by_cell = ct.tl.trends(case.adata, time_key="t", covariates="condition", sample_key="")
    assert np.mean(by_cell["pval_level"][~halved] < 0.05) > 0.2


@BOTH
def test_a_shift_between_donors_conditions_is_found_though_donors_are_adjusted_for(test):
    adata = _timed({"donors": 0.2}).adata
    shifted, treated = np.arange(600) < 30, (adata.obs["condition"] == "treated").to_numpy()
    adata.X = adata.X.toarray() * np.where(np.outer(treated, shifted), 4, 1).astype("f")
    table = test(adata, time_key="t", covariates="condition", adjust="donor")[shifted]
    assert np.mean(table["qval_level"] < 0.05) > 0.9
    assert table["effect_level"].median() == pytest.approx(2, abs=0.2)
    assert table["rank"].max() <= 35


def test_a_condition_with_one_donor_is_refused():
    adata = _timed({"donors": 0.2}, n_cells=400).adata
    for donors in ([0, 1], [0, 1, 2, 4]):
        few = adata[adata.obs["donor"].cat.codes.isin(donors)].copy()
        for test in (ct.tl.trends, ct.tl.progression):
            with pytest.raises(InputError, match=r"'treated'.* has one donor in 'donor'.*sample_key=''"):
                test(few, time_key="t", covariates="condition")
    assert ct.tl.trends(few, time_key="t", covariates="condition", sample_key="")["pval"].notna().any()


@BOTH
def test_batches_are_allowed_for_and_erase_nothing(test):
    late = _timed({"late_batch": 0.2})
    assert np.mean(test(late.adata, time_key="t", adjust="", measured=True)["pval"][~late.changing] < 0.05) > 0.3
    assert np.mean(test(late.adata, time_key="t", measured=True)["pval"][~late.changing] < 0.05) < 0.075
    days = _timed({"days": 5})
    found = [
        np.sum(test(days.adata, time_key="t", adjust=adjust)["qval"][days.changing] < 0.05) for adjust in (None, "")
    ]
    assert found[0] >= 0.97 * found[1]


def test_many_batches_are_as_few():
    case, random = _timed({}, n_cells=3000), np.random.default_rng(0)
    batch = np.clip(100 * case.time + random.normal(0, 25, 3000), 0, 99).astype(int)
    case.adata.X = random.binomial(
        case.adata.X.toarray().astype(int), random.uniform(0.4, 1, (100, 600))[batch]
    ).astype("f")
    case.adata.obs["plate"] = batch.astype(str)
    table = ct.tl.trends(case.adata, time_key="t", measured=True)
    assert np.mean(table["pval"][~case.changing] < 0.05) < 0.08
    assert np.mean(table["qval"][case.changing] < 0.05) > 0.9


@BOTH
def test_effects_are_fold_changes_with_intervals(annotated, test):
    random = np.random.default_rng(0)
    time, change = random.random(2000), np.r_[random.uniform(-3, 3, 150), np.zeros(350)]
    course = expit(15 * (time[:, None] - random.uniform(0.35, 0.65, 500))) - 0.5
    mean = np.exp(random.normal(0.5, 0.7, 500) + random.normal(0, 0.3, (2000, 1))) * 2 ** (change * course)
    adata = annotated(random.poisson(mean), t=time)
    table, truth = test(adata, time_key="t", measured=True), change if test is ct.tl.switchde else np.abs(change)
    covered = (table["effect_lower"] <= truth) & (truth <= table["effect_upper"])
    assert min(covered[:150].mean(), covered[150:].mean()) > 0.88
    assert np.median(np.abs(table["effect"] - truth)[:150]) < 0.12
    large = test(adata, time_key="t", measured=True, min_effect=1.5)["qval"] < 0.05
    assert large[np.abs(change) > 2.2].mean() > 0.9
    assert large[np.abs(change) < 1.5].sum() <= 2


def test_k_can_be_quoted_and_a_switch_beyond_the_cells_is_flagged(annotated):
    random = np.random.default_rng(0)
    time, beyond = random.random(200), np.arange(200) < 20
    mean = np.where(beyond, 20 * expit(8 * (time[:, None] - 1.15)), expit(15 * (time[:, None] - 0.5)))
    table = ct.tl.switchde(
        annotated(random.normal(mean, np.where(beyond, 0.1, 0.8)), t=time), time_key="t", measured=True
    )
    assert table["k"][~beyond].median() == pytest.approx(15, rel=0.5)
    assert table["k"].abs().max() < 130
    assert table["t0_outside"][beyond].mean() > 0.8
    assert table["t0_outside"][~beyond].mean() < 0.05


def test_share_significant_is_that_of_testing_each_draw(fitted):
    fitted.obsm["pseudotime_draws"] += np.random.default_rng(0).normal(0, 0.2, fitted.obsm["pseudotime_draws"].shape)
    table, hits = ct.tl.switchde(fitted), []
    for draw in fitted.obsm["pseudotime_draws"].T[::10][:12]:
        fitted.obs["draw"] = draw
        hits.append(ct.tl.switchde(fitted, time_key="draw", measured=True, key_added="one")["qval"] < 0.05)
    share = np.mean(hits, axis=0)
    assert np.abs(table["share_significant"] - share).mean() < 0.04
    assert np.corrcoef(table["share_significant"], share)[0, 1] > 0.97


def test_progression_says_where_cells_go_missing():
    case = _timed({"donors": 0}, n_cells=4000)
    adata, random = case.adata, np.random.default_rng(0)
    adata.obs["t"] = time = random.random(4000)
    lost = (adata.obs["condition"] == "treated") & (np.abs(time - 0.5) < 0.12) & (random.random(4000) < 0.7)
    adata = adata[~lost].copy()
    table = ct.tl.progression(adata, covariates="condition", time_key="t")
    worst = table.loc[table.query("measure == 'density'")["effect"].idxmin()]
    assert worst["start"] < 0.5 < worst["end"]
    assert worst["qval"] < 0.01
    assert table.query("measure == 'time'")["pval"].item() > 0.05
    assert len(ct.pl.progression(adata).lines[0].get_xdata()) == 5
    plt.close("all")


def test_activation_of_t_cells_has_its_size(shared):
    adata = anndata.read_h5ad(shared / "data" / "rade2023_tcell_bulk.h5ad")
    adata = adata[:, adata.var_names[::10].union(["IL2RA"])].copy()
    row = ct.tl.trends(adata, time_key="time", covariates="condition").loc["IL2RA"]
    assert row["term"] == "condition[T.control]"  # against "activated"
    assert row["effect_upper"] < -5
    assert row["qval_level"] < 1e-3


def test_a_difference_is_placed_on_its_lineage(forked):
    forked.obs["condition"] = np.where(forked.obs["donor"].cat.codes < 4, "control", "treated")
    late = (forked.obs["true_branch"] == 1) & (forked.obs["true_time"] > 0.6)
    halved = halve_late_cells(forked, late.to_numpy(), 0)
    table = ct.tl.trends(forked, covariates="condition")[halved]
    assert np.mean(table["lineage"] == forked.obsm["pseudotime_fates"][late].mean().idxmax()) >= 0.8
    assert table["effect_start"].median() > 0.5
    assert ct.pl.gene(forked, table["rank"].idxmin()).get_legend().get_texts()[1].get_text() == "treated"
    plt.close("all")


@pytest.mark.parametrize("kind", ["tpm", "logged", "scaled", "residuals"])
def test_conditions_with_no_counts_that_differ_in_depth_differ_only_where_genes_do(kind):
    adata, random = ct.simulate.counts(1000, 800, mean_count=1, rng=5), np.random.default_rng(6)
    shallow = adata.obs["shallow"] = random.random(1000) < 0.5
    halved = np.isin(np.arange(800), np.argsort(-adata.X.sum(axis=0).A1)[100:120])
    kept = np.where(shallow[:, None], np.where(halved, 0.15, 0.35), 1)
    counts = random.binomial(adata.X.toarray().astype(int), kept)
    tpm, mean = counts / random.lognormal(0, 0.8, 800), np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
    tpm *= 1e6 / tpm.sum(axis=1, keepdims=True)
    logged, residuals = np.log2(1 + tpm), (counts - mean) / np.sqrt(mean + mean**2 / 100 + 1e-9)
    scaled = (logged - logged.mean(axis=0)) / (logged.std(axis=0) + 1e-9)
    adata.X = {"tpm": tpm, "logged": logged, "scaled": scaled, "residuals": residuals}[kind]
    table = ct.tl.trends(adata, time_key="true_time", measured=True, covariates="shallow")
    assert np.mean(table["pval_level"][~halved] < 0.05) < 0.075  # three standard errors over 0.05
    assert np.mean(table["pval"][~halved] < 0.05) < 0.075
    assert np.mean(table["qval_level"][halved] < 0.05) > 0.8
