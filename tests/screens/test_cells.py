"""Where the cells of a screen go: what is named, what is not, and the tests against plain ones."""

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credtime as ct
from benchmarks.screen_inputs import dealt
from credtime.genes.shifts.contrasts import share_z

AGAINST_NT = {"covariates": "target", "control": "NT"}


@pytest.fixture(scope="module")
def _screened():
    adata = ct.simulate.screen(6000, 300, targets=8, size_sd=0.2, mean_count=2, rng=1)
    ct.tl.trajectory(adata, root=adata.uns["root"])
    ct.tl.progression(adata, **AGAINST_NT)
    return adata


@pytest.fixture
def screened(_screened):
    return _screened.copy()


def on_hours(hours, target, **keywords):
    obs = pd.DataFrame({"hours": hours, "target": target} | keywords.pop("obs", {})).rename(index=str)
    table = ct.tl.progression(anndata.AnnData(obs=obs), time_key="hours", **(AGAINST_NT | keywords))
    return table, table.query("measure == 'time'").set_index("condition")


def test_each_planted_effect_is_named_and_no_other_condition_is_called(screened):
    table, truth = screened.uns["progression"]["table"], screened.uns["truth"].query("effect != 'genes'")
    named = table.query("finding != ''")
    assert set(zip(named["condition"], named["finding"], strict=True)) == set(
        zip(truth["target"], truth["effect"], strict=True)
    )
    assert set(table.query("qval < 0.05")["condition"]) <= set(screened.uns["truth"]["target"])
    lost = truth.set_index("effect").at["fate lost", "branch"]
    late = screened.obs.query(f"true_time > 0.8 and true_branch == {lost} and target == 'NT'")
    assert named.set_index("finding").at["fate lost", "lineage"] == late["pseudotime_lineage"].mode()[0]


def test_a_new_state_has_its_share_and_no_lineage_of_its_own(screened):
    table = screened.uns["progression"]["table"]
    row = table.query("finding == 'new state'").iloc[0]
    own = screened.obs[screened.obs["target"] == row["condition"]]
    assert row["mean"] == pytest.approx(own["true_new"].mean(), abs=0.08)
    assert own.loc[own["true_new"], "pseudotime_lineage"].mode()[0] not in set(table["lineage"])
    assert table.query("measure == 'new' and qval < 0.05")["condition"].tolist() == [row["condition"]]


def test_a_full_arrest_loses_every_fate(screened):
    table = screened.uns["progression"]["table"]
    arrested = table.query("finding == 'arrest'")["condition"].iloc[0]
    fates = table.query(f"condition == '{arrested}' and measure == 'fate'")
    assert (fates["mean"] < 0.02).all()
    assert (fates["qval"] < 0.05).all()


def test_memory_a_file_dask_and_another_order_agree(screened, tmp_path):
    expected = screened.uns["progression"]["table"]
    screened.write_h5ad(tmp_path / "screen.h5ad")
    lazy = screened.copy()
    lazy.X = da.from_array(screened.X.toarray(), chunks=(2000, -1))
    shuffled = screened[np.random.default_rng(0).permutation(screened.n_obs)].copy()
    for other in (lazy, shuffled, ct.read(tmp_path / "screen.h5ad", matrices="disk")):
        table = ct.tl.progression(other, **AGAINST_NT)
        pd.testing.assert_frame_equal(table, expected, atol=0.05)  # rounding may move a thinned cell to the next bin


def test_a_shift_in_time_is_a_t_test_on_cells():
    random = np.random.default_rng(0)
    target = np.repeat(["NT", "ko"], [900, 300])
    hours = random.normal(0.15 * (target == "ko"))
    row, plain = on_hours(hours, target)[1].loc["ko"], stats.ttest_ind(hours[900:], hours[:900])
    assert row["pval"] == pytest.approx(plain.pvalue, rel=0.2)
    assert [row["lower"], row["upper"]] == pytest.approx(plain.confidence_interval(), abs=0.01)


@pytest.mark.parametrize(("count", "n_cells"), [(0, 20), (2, 40), (30, 60), (9, 12)])
def test_a_share_is_tested_as_by_fishers_mid_p(count, n_cells):
    null = stats.hypergeom(400 + n_cells, 120 + count, n_cells)
    exact = stats.norm.isf(min(null.cdf(count - 1), null.sf(count)) + null.pmf(count) / 2)
    z = share_z(*np.array([[count / n_cells], [n_cells], [0.3], [400]]))
    assert z[0] == pytest.approx(exact, abs=0.2)


def test_guides_that_differ_make_no_hits_unless_cells_are_counted():
    random, pvalues = np.random.default_rng(0), {"guide": [], "": []}
    guide = np.repeat(np.arange(123), 80)
    target = np.where(guide < 3, "NT", np.char.add("ko", (guide // 3).astype(str)))
    for _ in range(5):
        hours = random.normal(random.normal(0, 0.3, 123)[guide])
        for key, found in pvalues.items():
            found.extend(on_hours(hours, target, sample_key=key, obs={"guide": guide})[1]["pval"])
    assert np.mean(np.less(pvalues["guide"], 0.05)) < 0.1
    assert np.mean(np.less(pvalues[""], 0.05)) > 0.3


def test_small_conditions_do_not_lead_or_stop_the_rest():
    random = np.random.default_rng(0)
    sizes = {"NT": 2000, "real": 2000, "tiny": 4, "unassigned": 7} | {f"small{number}": 12 for number in range(80)}
    target = np.repeat(list(sizes), list(sizes.values()))
    table, times = on_hours(random.normal(0.3 * (target == "real")), target)
    assert (times["mean"] - times["mean_control"]).abs().idxmax() != "real"
    assert times["effect"].abs().idxmax() == "real"
    assert set(table.query("condition == 'tiny'")["status"]) == {"too few cells"}
    assert set(table.query("qval < 0.05")["condition"]) == {"real"}
    assert "unassigned" not in times.index


@pytest.mark.slow
@pytest.mark.parametrize(("name", "seed"), [("paul2015", 2), ("pancreas_e15", 1)])
def test_real_cells_that_differ_only_in_depth_give_no_hit(shared, name, seed):
    adata = dealt(name, 2, seed, "")
    ct.tl.trajectory(adata, root=adata.uns["root"])
    assert ct.tl.progression(adata, **AGAINST_NT)["qval"].min() > 0.05
