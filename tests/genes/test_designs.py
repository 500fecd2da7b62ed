"""Shapes, conditions, donors, batches, lineages and cycles."""

import numpy as np
import pytest
from scipy.special import expit

import credtime as ct
from credtime.errors import FitWarning, InputError

BOTH = pytest.mark.parametrize("test", [ct.tl.switchde, ct.tl.trends])


@pytest.mark.parametrize("family", ["nb", "gaussian", "tobit"])
def test_curves_and_their_summaries(annotated, family):
    random = np.random.default_rng(0)
    time = random.random(1000)

    def truth(t):
        bump = np.exp(-(((t - 0.4) / 0.2) ** 2))
        return np.tile(np.column_stack([2 * t, 2 - 2 * t, 2 * bump, 2 - 2 * bump]), 10)

    noisy = random.normal(truth(time))
    values = {"nb": random.poisson(np.exp(truth(time))), "gaussian": noisy, "tobit": np.maximum(noisy, 0)}[family]
    adata = annotated(values, t=24 * time)
    table = ct.tl.trends(adata, time_key="t", family=family)
    assert table["direction"].tolist() == ["up", "down", "peak", "dip"] * 10
    assert table["peak_time"].iloc[2::4].median() == pytest.approx(0.4 * 24, abs=0.6)
    assert table["effect"].median() == pytest.approx(2 / np.log(2) if family == "nb" else 2, rel=0.1)
    expected = truth(adata.uns["trends"]["times"] / 24).T
    expected = np.exp(expected) if family == "nb" else expected
    assert np.mean((adata.varm["trends_lower"] < expected) & (expected < adata.varm["trends_upper"])) > 0.85


@pytest.fixture
def conditions(annotated):
    """Genes 0–29 switch only when treated, 30–59 switch in all, and 60–89 too but are shifted. The rest are flat."""

    def make(donor_sd=0.0, paired=False):
        random = np.random.default_rng(1)
        donor, kind = random.integers(10, size=2000), np.minimum(np.arange(300) // 30, 3)
        treated = random.random(2000) < 0.5 if paired else donor < 5
        time, on = random.random(2000), treated[:, None]
        height = 2 * ((kind == 0) * on + np.isin(kind, [1, 2])) + random.normal(0, donor_sd, (10, 300))[donor]
        log_mean = random.normal(0, 0.7, 300) + height * (expit(12 * (time[:, None] - 0.5)) - 0.5) + (kind == 2) * on
        return annotated(random.poisson(np.exp(log_mean)), t=time, donor=donor, treated=treated), kind

    return make


@BOTH
def test_a_different_course_is_told_from_a_shift(conditions, test):
    adata, kind = conditions()
    table = test(adata, time_key="t", covariates="treated")
    assert (table["qval"][kind == 0] < 0.05).all()
    assert np.mean(table["pval"][kind > 0] < 0.05) < 0.1
    assert (table["qval_level"][kind == 2] < 0.05).all()
    assert (table["qval_time"][kind < 3] < 0.05).all()


@pytest.mark.parametrize("paired", [False, True])
def test_donors_are_the_replicates(conditions, paired):
    adata, kind = conditions(donor_sd=0.4, paired=paired)
    by_donor = ct.tl.trends(adata, time_key="t", covariates="treated", sample_key="donor")
    assert np.mean(by_donor["qval"][kind == 0] < 0.05) > 0.7
    assert np.mean(by_donor["pval"][kind > 0] < 0.05) < 0.09
    assert np.mean(by_donor["pval_time"][kind == 3] < 0.05) < 0.1
    assert np.mean(ct.tl.trends(adata, time_key="t")["pval"][kind == 3] < 0.05) > 0.3


@BOTH
def test_each_donor_at_one_time(annotated, test):
    random = np.random.default_rng(2)
    donor = np.arange(600) % 12
    values = random.normal(0, 0.5, (12, 400))[donor] + 0.4 * donor[:, None] * (np.arange(400) < 20)
    adata = annotated(random.normal(values), age=donor, donor=donor, sex=donor % 2)
    table = test(adata, time_key="age", sample_key="donor")
    assert (table["qval"][:20] < 0.05).mean() > 0.9
    assert np.mean(table["pval"][20:] < 0.05) < 0.08
    by_sex = test(adata, time_key="age", sample_key="donor", covariates="sex")["pval"] < 0.05
    assert by_sex.mean() < 0.08
    assert by_sex[:20].sum() <= 3  # these change with age, alike in both sexes


def test_any_type_of_covariate_gives_one_result(conditions):
    adata, _ = conditions()
    adata, treated = adata[:, np.r_[:30, 90:150]].copy(), adata.obs["treated"]
    text = treated.map({False: "control", True: "drug"})
    results = []
    for column in (treated, treated * 5.0, text, text.astype("category").cat.add_categories("unused")):
        adata.obs["x"] = column
        results.append(np.log(ct.tl.trends(adata, time_key="t", covariates="x")["pval"]))
    np.testing.assert_allclose(results, [results[0]] * 4, rtol=0.01, atol=0.01)
    assert any("reference level of x is 'control'" in note for note in adata.uns["trends"]["notes"])
    adata.obs["x"] = ["lonely", *text[1:]]
    assert (ct.tl.trends(adata, time_key="t", covariates="x", sample_key="")["qval"][:30] < 0.05).all()


def test_conditions_are_compared_where_both_have_cells(conditions):
    adata, kind = conditions()
    time, treated = adata.obs["t"], adata.obs["treated"]
    part = adata[~treated | (time < 0.6)].copy()
    table = ct.tl.trends(part, time_key="t", covariates="treated")
    assert np.mean(table["pval"][kind > 0] < 0.05) < 0.1
    assert any("times that conditions share" in note and "to 0.6" in note for note in part.uns["trends"]["notes"])
    apart = ct.tl.trends(adata[treated == (time < 0.5)].copy(), time_key="t", covariates="treated")
    assert set(apart["status"]) == {"conditions share no stretch of time"}


@pytest.mark.parametrize("options", [{}, {"published": True}, {"zero_inflated": True}])
def test_adjust_removes_a_batch_that_follows_time(switching, options):
    late = np.random.default_rng(3).uniform(10, 58, 400) < switching.obs["hours"]
    switching.X[late.to_numpy()] += 1
    switching.obs["batch"], moves = late, switching.var["moves"]
    assert np.mean(ct.tl.switchde(switching, time_key="hours", **options)["qval"][~moves] < 0.05) > 0.9
    table = ct.tl.switchde(switching, time_key="hours", adjust="batch", **options)
    assert np.mean(table["pval"][~moves] < 0.05) < 0.1
    assert options.get("published") or (table["t0"] - switching.var["t0"])[moves].abs().median() < 1


@BOTH
def test_a_gene_is_significant_on_its_own_lineage_only(forked, test):
    table, branching = test(forked), forked.var["kind"] == "branch"
    for name, fate in forked.obsm["pseudotime_fates"].items():
        own = forked.var["true_branch"] == fate.groupby(forked.obs["true_branch"]).mean().idxmax()
        found = test(forked, lineage=name)["qval"] < 0.05
        assert found[own].mean() > 0.95
        assert found[branching & ~own].mean() < 0.2
        assert (table["lineage"][own] == name).mean() > 0.95
        assert np.mean(found == (table[f"qval_{name}"] < 0.05)) > 0.97


def test_lineage_differences_and_their_onset(forked):
    branching = forked.var["kind"] == "branch"
    given = ct.tl.lineage_differences(forked, time_key="true_time", lineage_key="true_branch")
    fitted = ct.tl.lineage_differences(forked)
    for table in (given, fitted):
        found = table["qval"] < 0.05
        assert found[branching].mean() > 0.95
        assert found[~branching].mean() < 0.06
        assert table["onset"][branching].median() == pytest.approx(0.4, abs=0.12)
    rises = branching & (forked.var["true_k"] > 0)
    assert (given["lineage"][rises].astype(int) == forked.var["true_branch"][rises]).all()


@BOTH
def test_a_branch_at_one_time_is_untestable(switching, test):
    switching.obs["branch"] = np.where(np.arange(400) < 50, "a", "b")
    switching.obs.loc[switching.obs["branch"] == "a", "hours"] = 30.0
    assert set(test(switching, time_key="hours", lineage="branch=a")["status"]) == {"all cells at one time"}


def test_a_switch_on_a_ring_is_where_the_gene_comes_on():
    random = np.random.default_rng(0)
    adata = ct.simulate.counts(800, 200, cycle=True, mean_count=2, rng=1)
    ct.tl.trajectory(adata, cycle=True)
    onset, length = random.random(60), np.repeat([0.15, 0.5, 0.8], 20)
    is_on = (adata.obs[["pseudotime"]].to_numpy() - onset) % 1 < length
    adata.obsm["pulses"] = 2.0 * is_on + random.normal(0, 1, is_on.shape)
    table = ct.tl.switchde(adata, features="pulses")
    assert np.abs((table["t0"] - onset + 0.5) % 1 - 0.5).max() < 0.04
    assert np.mean((onset - table["t0_lower"]) % 1 < table["t0_upper"] - table["t0_lower"]) >= 0.9
    np.testing.assert_allclose(table["on_for"], length, atol=0.07)
    assert np.mean((table["effect_lower"] < 2) & (table["effect_upper"] > 2)) >= 0.9


def test_cycle():
    adata = ct.simulate.counts(800, 300, cycle=True, mean_count=2, rng=1)
    ct.tl.trajectory(adata, cycle=True)
    switches, smooth, periodic = ct.tl.switchde(adata), ct.tl.trends(adata), adata.var["kind"] == "periodic"
    for table in (switches, smooth):
        assert (table["qval"][periodic] < 0.05).mean() > 0.95
        assert (table["pval"][~periodic] < 0.05).mean() < 0.1
    np.testing.assert_allclose(adata.varm["trends_curve"][:, 0], adata.varm["trends_curve"][:, -1], rtol=1e-4)
    assert ((smooth["peak_time"] - switches["t0"]) % 1)[periodic].median() == pytest.approx(0.25, abs=0.03)


def test_progression_is_a_t_test_on_donors(annotated):
    from scipy import stats

    random = np.random.default_rng(4)
    donor = np.arange(800) % 8
    time = random.normal(random.normal(0, 0.1, 8)[donor] + 0.3 * (donor < 4), 0.2)
    adata = annotated(np.ones((800, 1)), t=time, donor=donor, sick=donor < 4, late=np.arange(800) >= 400)
    row, means = (
        ct.tl.progression(adata, covariates="sick", sample_key="donor", time_key="t").iloc[0],
        time.reshape(2, -1, 8).mean(1),
    )
    expected = stats.ttest_ind(means.mean(axis=0)[:4], means.mean(axis=0)[4:])
    assert [row["pval"], row["lower"]] == pytest.approx([expected.pvalue, expected.confidence_interval().low], rel=1e-4)
    paired = ct.tl.progression(adata, covariates="late", sample_key="donor", time_key="t")
    assert paired["pval"][0] == pytest.approx(stats.ttest_rel(*means).pvalue, rel=1e-4)
    assert ct.tl.progression(adata, covariates="sick", time_key="t")["pval"][0] == row["pval"]
    adata.obs = adata.obs.rename(columns={"donor": "who"})
    assert ct.tl.progression(adata, covariates="sick", time_key="t")["pval"][0] == row["pval"]
    del adata.obs["who"]
    with pytest.warns(FitWarning, match="sample_key"):
        assert ct.tl.progression(adata, covariates="sick", time_key="t")["pval"][0] < row["pval"]
    with pytest.raises(InputError, match="too few"):
        ct.tl.progression(adata, covariates="sick", sample_key="sick", time_key="t")


def test_progression_sees_a_change_of_lineage(forked):
    forked.obs["mutant"] = forked.obs["donor"].cat.codes < 4
    lost = forked.obs["mutant"] & (forked.obs["true_branch"] == 1) & (np.arange(forked.n_obs) % 5 > 0)
    table = ct.tl.progression(forked[~lost].copy(), covariates="mutant", sample_key="donor")
    fates = table[table["measure"] == "fate"]
    assert (fates["pval"] < 0.01).all()
    assert fates["effect"].abs().tolist() == pytest.approx([1 / 3] * 2, abs=0.1)
    assert table["pval"][table["measure"] == "time"].min() > 0.01


@BOTH
def test_a_lineage_without_cells_is_untestable(forked, test):
    forked.obsm["pseudotime_fold_fates"][:] = np.resize([1, 0], forked.obsm["pseudotime_fold_fates"].shape)
    del forked.uns["pseudotime"]["edges"]  # by which both would have the trunk
    full, empty = forked.obsm["pseudotime_fates"].columns
    assert set(test(forked, lineage=empty)["status"]) == {"too few cells"}
    assert set(test(forked)["lineage"]) == {full}
