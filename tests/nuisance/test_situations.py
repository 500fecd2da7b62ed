"""`trajectory` with only a root, on the generator of the gauntlet."""

import anndata
import numpy as np
import pytest

import credtime as ct
from benchmarks.common import spearman
from benchmarks.gauntlet import Run
from benchmarks.situations import make
from credtime.inputs.measurements import read_measurements
from credtime.prepare.nuisance.cycle import PLAIN_HOLE
from credtime.prepare.recipe import Preparation, Recipe


def codes(fit):
    return {finding.code: finding for finding in fit.diagnostics.findings}


@pytest.mark.parametrize(
    ("shape", "situations"),
    [
        ("line", {"depth": 4}),
        ("line", {"cycle": 1.8}),
        ("line", {"batch": 0.7, "cycle": 1.2}),
        ("line", {"late_batch": 0.2, "logged": 1e4}),
        ("line", {"days": 5, "modules": 0.5}),
        ("line", {"days": 8, "donors": 0.3}),
        ("line", {"switch": 2.5}),
        ("line", {"modules": 0.8}),
        ("small line", {"batch": 0.4, "uneven_depth": 0.7}),
        ("fork", {"batch": 0.7, "depth": 2}),
        ("fork", {"cycle": 1.2, "ambient": 0.1}),
    ],
    ids=str,
)
def test_the_defaults_are_right(shape, situations):
    result = Run(shape, 1, situations)()
    assert result["right"], result
    assert result["lineages"] == 1 + (shape == "fork")


def test_a_late_plate_of_shallow_cells_gives_no_false_hits_or_modules():
    shares = []
    for seed in range(4, 10):
        case = make({"late_batch": 0.2, "uneven_depth": 0.5}, n_cells=400, rng=seed)
        ct.tl.trajectory(case.adata, root=case.root, branches=1)
        shares.append(np.mean(ct.tl.switchde(case.adata)["pval"][~case.changing] < 0.05))
        assert not any("module" in note for note in case.adata.uns["switchde"]["notes"])
    assert np.mean(shares) < 0.06  # 3 sd over 4,800 genes


def test_batches_are_reported_replayed_and_can_be_left_alone():
    case = make({"batch": 0.7}, n_cells=800, n_genes=500)
    fit = ct.tl.trajectory(case.adata, root=case.root)
    assert fit.settings["adjust"] == "batch"
    assert any("adjust='batch'" in note for note in fit.notes)
    for columns in (["batch"], []):  # cells that name no batch count as the average one
        new = anndata.AnnData(case.adata.X[:200], case.adata.obs[columns][:200], case.adata.var[[]])
        ct.tl.project(new, reference=case.adata)
        assert spearman(new.obs["pseudotime"], case.time[:200]) > 0.95
    left = ct.tl.trajectory(case.adata, root=case.root, adjust="")
    assert left.settings["adjust"] == ""
    assert left.diagnostics.verdict != "good"


def test_donors_with_more_of_one_fate_are_not_pushed_towards_the_other():
    adata = ct.datasets.treated()
    ct.tl.trajectory(adata, root="cell_type=Stem")
    table = ct.tl.progression(adata, covariates="condition", sample_key="donor")
    assert table.query("measure == 'time' and lineage != 'all'")["effect"].abs().max() < 0.015


def test_adjusting_for_the_day_keeps_the_order():
    case = make({"days": 5}, n_cells=800)
    fit = ct.tl.trajectory(case.adata, root=case.root, adjust="sample")
    assert spearman(case.adata.obs["pseudotime"], case.time) > 0.97
    assert fit.diagnostics.verdict == "good"


def test_adjusting_for_a_measurement_that_follows_time_keeps_the_order():
    case = make({"depth": 8}, n_cells=1000)
    case.adata.obs["total"] = case.adata.to_df().sum(axis=1)
    ct.tl.trajectory(case.adata, root=case.root, adjust="log(total)")
    assert spearman(case.adata.obs["pseudotime"], case.time) > 0.95


def test_batches_with_nothing_else_in_them_are_kept_and_doubted():
    case = make({"batch": 0.4}, n_cells=600, n_genes=400, signal=0)
    fit = ct.tl.trajectory(case.adata, root=case.root)
    assert fit.diagnostics.verdict != "good"
    assert any(": 0% of" in note for note in fit.notes)


def test_a_batch_by_another_name_is_pointed_out():
    case = make({"batch": 0.7}, n_cells=800, n_genes=500)
    case.adata.obs.columns = ["operator"]
    fit = ct.tl.trajectory(case.adata, root=case.root)
    assert "adjust='operator'" in codes(fit)["unadjusted_batch"].message


def test_columns_that_follow_the_order_are_named_unless_they_should():
    case = make(n_cells=600, n_genes=500)
    noisy = case.time + np.random.default_rng(0).normal(0, 0.05, 600)
    case.adata.obs = case.adata.obs.assign(pct_counts_mt=noisy, day=noisy.round(1), freezer=noisy > 0.5)
    found = ct.tl.trajectory(case.adata, root=case.root).diagnostics.findings
    named = {f.message.split("'")[1]: f.level for f in found if f.code in ("follows_column", "unadjusted_batch")}
    assert named == {"pct_counts_mt": "caution", "freezer": "note"}


@pytest.mark.parametrize(("signal", "cycle", "set_aside"), [(1, {}, True), (1, {"cycle": True}, False), (0, {}, False)])
def test_a_cycle_is_set_aside_only_beside_a_process(signal, cycle, set_aside):
    case = make({"cycle": 1.2}, n_cells=800, n_genes=500, signal=signal)
    fit = ct.tl.trajectory(case.adata, root=case.root, **cycle)
    assert any("A cycle runs beside" in note for note in fit.notes) == set_aside


def test_a_cycle_with_no_empty_middle_is_set_aside():
    case, rng = make(n_cells=1000, n_genes=600), np.random.default_rng(0)
    wave = rng.gamma(4, 0.28, (1000, 1)) * np.cos(2 * np.pi * (rng.random((1000, 1)) - rng.random(120)))
    adata = anndata.AnnData(np.hstack([case.adata.X.toarray(), rng.poisson(np.exp(wave - 1))], dtype=np.float32))
    fit = ct.tl.trajectory(adata, root=str(case.time.argmin()))
    assert any("A cycle runs beside" in note for note in fit.notes)
    assert spearman(adata.obs["pseudotime"], case.time) > 0.95


def test_two_cycles_are_both_set_aside():
    case, rng = make({"cycle": 1.2}, n_cells=1000, n_genes=600), np.random.default_rng(0)
    wave = 1.2 * np.cos(2 * np.pi * (rng.random((1000, 1)) - rng.random(80)))
    adata = anndata.AnnData(np.hstack([case.adata.X.toarray(), rng.poisson(np.exp(wave))], dtype=np.float32))
    ct.tl.trajectory(adata, root=str(case.time.argmin()))
    assert spearman(adata.obs["pseudotime"], case.time) > 0.95


@pytest.mark.parametrize("situations", [{"switch": 2.5}, {"modules": 0.8}], ids=str)
def test_strong_modules_leave_a_tree_whole(situations):
    result = Run("4 lineages", 5, situations)()
    assert result["right"], result
    assert result["lineages"] == 4


def test_no_part_of_a_clean_line_is_taken_for_a_module():
    for seed in range(3):
        data = read_measurements(make({"days": 5}, rng=seed).adata, None, None)
        assert not any("Modules" in note for note in Recipe.learn(data, Preparation()).notes)


def test_a_rare_fate_stays_in_the_components():
    case = make({"modules": 0.5, "batch": 0.4}, lineages=3, rarest=0.01, n_cells=3000, n_genes=600)
    sample = Recipe.learn(read_measurements(case.adata, None, None), Preparation(adjust="batch")).sample
    rare, points = ((case.fate == 2) & (case.progress > 0.5))[sample.position], sample.coordinates[0]
    score = points @ np.linalg.lstsq(points, rare - rare.mean())[0]
    assert np.median(score[rare]) > np.quantile(score[case.fate[sample.position] != 2], 0.999)


def test_real_cycles(shared):
    def ring_of(adata):
        return Recipe.learn(read_measurements(adata, None, None, offer_integrated=True), Preparation()).ring

    fucci, pancreas = (
        anndata.read_h5ad(shared / "data" / f"{name}.h5ad") for name in ("hsiao2020_fucci", "pancreas_e15")
    )
    assert ring_of(anndata.read_h5ad(shared / "data" / "kouno2013.h5ad")) is None
    assert ring_of(fucci).depth > PLAIN_HOLE
    assert not ring_of(pancreas[pancreas.obs["cell_type"] == "Ductal"].copy()).beside
    assert {"Birc5", "Hmgb2"} < set((ring := ring_of(pancreas)).genes[:10])
    assert ring.set_aside


@pytest.mark.parametrize("name", ["guo2010", "hayashi2018", "kouno2013", "schlitzer2015_dc"])
def test_a_real_time_course_with_a_batch_for_each_time(shared, name):
    adata = anndata.read_h5ad(shared / "data" / f"{name}.h5ad")
    adata.obs["batch"] = adata.obs["truth"].astype(str)
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=1)
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=1, adjust="", key_added="plain")
    assert spearman(adata.obs["pseudotime"], adata.obs["plain"]) > 0.98
