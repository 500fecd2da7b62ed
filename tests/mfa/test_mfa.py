"""`ct.tl.mfa` as users call it."""

import anndata
import dask.array
import numba
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score

import credtime as ct
from credtime.errors import FitWarning, InputError
from credtime.models.mfa import adapter

QUICK = {"inference": "variational"}


def fit(adata, **options):
    return ct.tl.mfa(adata, **({"root": adata.uns["root"]} | options))


def rho(adata):
    return stats.spearmanr(adata.obs["pseudotime"], adata.obs["true_time"]).statistic


def fates(adata):
    return adata.obsm["pseudotime_fates"].to_numpy()


def right(adata, truth, judged):
    """Whether each cell's likelier lineage of two is its own, under the labelling that suits the judged cells."""
    same = fates(adata).argmax(axis=1) == np.asarray(truth)
    return same if same[judged].mean() > 0.5 else ~same


def covered(adata):
    lower, upper = np.quantile(stats.rankdata(adata.obsm["pseudotime_draws"], axis=0), [0.025, 0.975], axis=1)
    rank = stats.rankdata(adata.obs["true_time"])
    return np.mean((lower <= rank) & (rank <= upper))


def codes(result):
    return {finding.code for finding in result.diagnostics.findings}


@pytest.fixture(scope="module")
def fitted():
    adata = ct.simulate.mfa(rng=1)
    return adata, fit(adata)


@pytest.fixture
def few_in_memory(monkeypatch):
    """Take the path for large data on small data."""
    monkeypatch.setattr(adapter, "MOST_CELLS_IN_MEMORY", 600)


def test_recovers_time_lineages_and_genes(fitted):
    adata, result = fitted
    time = adata.obs["true_time"].to_numpy()
    assert rho(adata) > 0.98
    assert covered(adata) > 0.92
    assert right(adata, adata.obs["true_branch"], time > 0.6)[time > 0.6].mean() > 0.97
    assert fates(adata)[time < 0.3].max() < 0.7
    assert roc_auc_score(adata.var["branching"], result.genes["branch_score"]) > 0.95
    assert result.diagnostics.verdict == "good"


def test_writes_the_common_slots(fitted):
    adata, result = fitted
    assert list(adata.obsm["pseudotime_fates"]) == ["lineage_1", "lineage_2"]
    np.testing.assert_allclose(fates(adata).sum(axis=1), 1)
    assert adata.obs["pseudotime"].between(adata.obs["pseudotime_lower"], adata.obs["pseudotime_upper"]).all()
    assert adata.obsm["pseudotime_draws"].dtype == np.float32
    assert adata.obsm["pseudotime_draws"].shape[1] >= 200
    assert result.posterior["share"].dims == ("chain", "draw", "lineage")
    assert result.posterior["split"].min() < adata.uns["pseudotime"]["state"]["split"] < result.posterior["split"].max()
    np.testing.assert_array_equal(adata.X, ct.simulate.mfa(rng=1).X)


def test_the_variational_fit_agrees_with_gibbs(fitted):
    sampled, adata = fitted[0], ct.simulate.mfa(rng=1)
    fit(adata, **QUICK)
    sd = sampled.obsm["pseudotime_draws"].std(axis=1)
    assert np.mean(np.abs(adata.obs["pseudotime"] - sampled.obs["pseudotime"]) / sd) < 0.3
    assert np.abs(fates(adata) - fates(sampled)).mean() < 0.01


def test_large_data_is_fitted_variationally_and_still_covers(few_in_memory):
    adata = ct.simulate.counts(3000, 400, branches=2, mean_count=1.0, rng=2)
    assert fit(adata).settings["inference"] == "variational"
    assert rho(adata) > 0.95
    assert 0.91 < covered(adata) < 0.99
    sure, late = fates(adata).max(axis=1), adata.obs["true_time"].to_numpy() > 0.8
    unsure = (sure > 0.6) & (sure < 0.99)
    assert right(adata, adata.obs["true_branch"], late)[unsure].mean() > sure[unsure].mean() - 0.05  # not too sure


@pytest.mark.parametrize("rooted", [True, False])
@pytest.mark.parametrize("branches", [1, 2, 3])
def test_a_spare_lineage_is_reported_and_left_out(branches, rooted):
    adata = ct.simulate.mfa(branches=branches, transient=0.2, rng=3)
    with pytest.warns(FitWarning) as caught:
        fit(adata, branches=branches + 2, root=adata.uns["root"] if rooted else None, **QUICK)
    assert any(f"supports {branches} of the {branches + 2}" in str(each.message) for each in caught)
    assert fates(adata).shape[1] == branches
    assert abs(rho(adata)) > 0.97


@pytest.mark.parametrize("branches", [1, 2, 3])
@pytest.mark.parametrize("simulate", [ct.simulate.mfa, ct.simulate.counts])
def test_evidence_finds_the_number_of_lineages(simulate, branches):
    adata = simulate(branches=branches, rng=15)
    result = fit(adata, branches="auto", **QUICK)
    table = adata.uns["pseudotime"]["branches"]
    assert result.diagnostics["lineages"] == table["support"].idxmax() == fates(adata).shape[1] == branches
    assert list(table.index) == list(range(1, branches + 3))
    assert table["support"].sum() == pytest.approx(1)
    assert "unsupported" not in codes(result)


def rising_on(adata, branch):
    late = adata.obs["true_time"] > 0.9
    rise = adata.X[late & (adata.obs["true_branch"] == branch)].mean(axis=0) - adata.X[~late].mean(axis=0)
    return list(adata.var_names[np.argsort(-rise * (adata.var["true_branch"] == branch).to_numpy())[:2]])


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_genes_name_the_lineages_and_stand_in_for_a_root(order):
    adata = ct.simulate.mfa(rng=16)
    genes = {name: rising_on(adata, branch) for name, branch in zip(["red", "white"], order, strict=True)}
    result = fit(adata, root=None, branches=["red", "white"], branch_genes=genes, mask_var=np.arange(60) % 2 == 0)
    late = adata.obs[adata.obs["true_time"] > 0.8]
    assert ((late["pseudotime_lineage"] == "red") == (late["true_branch"] == order[0])).mean() > 0.97
    assert rho(adata) > 0.95
    assert result.diagnostics.verdict == "good"
    assert result.genes.loc[genes["red"] + genes["white"], "used"].all()


def test_genes_choose_which_end_is_the_start_and_are_held_against_a_root():
    adata = ct.simulate.mfa(rng=16)
    falling = {"trunk": dict.fromkeys(rising_on(adata, 1), -1)}
    fit(adata, root=None, branch_genes=falling, **QUICK)
    assert adata.obs["pseudotime"].rank(pct=True)[adata.obs.query("true_branch == 1")["true_time"].idxmax()] < 0.1
    wrong = {f"lineage_{i + 1}": dict.fromkeys(rising_on(adata, 1), -1) for i in range(2)}
    assert "against_priors" in codes(fit(adata, branch_genes=wrong, **QUICK))


@pytest.mark.parametrize("rate", [0.03, 0.2])
def test_the_rate_of_dropout_is_recovered(rate):
    found = fit(ct.simulate.mfa(600, dropout=rate, rng=17), zero_inflated=True, **QUICK).diagnostics
    assert found["dropout_rate"] == pytest.approx(rate, rel=0.15)
    assert found["dropout_rate_lower"] < found["dropout_rate"] < found["dropout_rate_upper"]


def test_a_batch_of_mostly_late_cells_stays_late():
    adata, rng = ct.simulate.mfa(rng=18), np.random.default_rng(18)
    adata.obs["late"] = adata.obs["true_time"] + rng.normal(0, 0.15, adata.n_obs) > 0.6
    adata.X += np.outer(adata.obs["late"], rng.normal(0, 3, adata.n_vars))
    fit(adata, adjust="late", scale="log")
    assert rho(adata) > 0.98
    assert covered(adata) > 0.9


def test_a_module_is_not_taken_for_a_fork():
    adata = ct.simulate.counts(600, 300, modules=4, mean_count=1.0, rng=4)
    assert "unsupported" in codes(fit(adata, **QUICK))
    assert rho(adata) > 0.93


def test_an_on_off_module_is_not_taken_for_time():
    adata = ct.simulate.counts(on_off_modules=1, rng=2)
    assert "unsupported" in codes(fit(adata, **QUICK))
    assert rho(adata) > 0.93


def test_the_published_model_keeps_a_spare_lineage_and_says_so():
    adata = ct.simulate.mfa(rng=5)
    result = fit(adata, branches=3, published=True, **QUICK)
    assert fates(adata).shape[1] == 3
    assert result.diagnostics.verdict == "unreliable"


def test_noise_is_unreliable():
    adata = ct.simulate.counts(300, 100, dynamic=0, modules=0, depth_sd=0, rng=6)
    assert {"no_signal", "unsupported"} <= codes(fit(adata, **QUICK))


def test_any_end_can_be_the_root():
    """Thesis 4.3: the same cells fit three ways, and only the root tells them apart."""
    adata = ct.simulate.mfa(rng=7)
    end = adata.obs["true_time"].where(adata.obs["true_branch"] == 0).idxmax()
    fit(adata, root=end, **QUICK)
    assert adata.obs["pseudotime"].rank(pct=True)[end] < 0.1
    assert adata.obs["pseudotime"].rank(pct=True)[adata.uns["root"]] > 0.8
    assert "no_root" in codes(fit(adata, root=None, **QUICK))


def test_a_root_inside_an_arm_is_held_early_or_reported():
    adata = ct.simulate.mfa(rng=7)
    middle = (adata.obs["true_time"] - 0.45).abs().idxmin()
    result = fit(adata, root=middle, **QUICK)
    assert ("root_inside" in codes(result)) == (adata.obs["pseudotime"].rank(pct=True)[middle] > 0.3)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_zero_inflation_helps_under_dropout():
    plain, inflated = (ct.simulate.mfa(dropout=0.06, rng=8) for _ in range(2))
    fit(plain, **QUICK)
    fit(inflated, zero_inflated=True)
    assert rho(inflated) > max(rho(plain) + 0.01, 0.98)


@pytest.mark.parametrize("zero_inflated", [False, True])
def test_adjust_removes_a_batch(zero_inflated):
    adata, rng = ct.simulate.mfa(rng=9), np.random.default_rng(9)
    batch = rng.integers(2, size=adata.n_obs)
    adata.X += (adata.X > 0) * np.outer(batch, rng.uniform(0, 20, adata.n_vars))
    adata.obs["batch"] = np.array(["a", "b"])[batch]
    fit(adata, adjust="batch", zero_inflated=zero_inflated, scale="log", **QUICK)
    late = adata.obs["true_time"].to_numpy() > 0.7
    assert rho(adata) > 0.95
    assert right(adata, adata.obs["true_branch"], late)[late].mean() > 0.97


def test_a_tighter_prior_pulls_the_slopes_together():
    adata = ct.simulate.mfa(rng=10)
    loose, tight = (fit(adata, published=True, branch_prior=prior, **QUICK).genes for prior in [(1, 1), (5000, 1)])
    assert np.std(tight["slope_lineage_1"] - tight["slope_lineage_2"]) < 0.5 * np.std(
        loose["slope_lineage_1"] - loose["slope_lineage_2"]
    )


def test_genes_left_out_are_ranked_and_constant_ones_marked():
    adata = ct.simulate.mfa(rng=11)
    adata.X[:, 0] = 0
    genes = fit(adata, mask_var=np.arange(60) % 3 < 2, **QUICK).genes
    assert list(genes["status"][:3]) == ["constant", "fitted", "left out"]
    assert roc_auc_score(adata.var["branching"][~genes["used"]], genes["branch_score"][~genes["used"]]) > 0.95


@pytest.mark.parametrize("options", [{"inference": "gibbs"}, {}, {"zero_inflated": True}], ids=str)
def test_storage_and_threads_do_not_matter(options, few_in_memory, tmp_path, monkeypatch):
    source = ct.simulate.counts(300 if "inference" in options else 900, 200, branches=2, mean_count=2.0, rng=12)
    source.write_h5ad(tmp_path / "cells.h5ad")
    matrices = [source.X.toarray(), source.X.tocsc(), dask.array.from_array(source.X.toarray(), chunks=(250, 80))]
    others = [anndata.AnnData(x, source.obs.copy(), source.var, uns=dict(source.uns)) for x in matrices]
    others += [anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r"), source.copy()[:]]
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    fit(source, **options)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    for adata in others:
        fit(adata, **options)
        np.testing.assert_allclose(adata.obs["pseudotime"], source.obs["pseudotime"], atol=1e-3)
        np.testing.assert_allclose(fates(adata), fates(source), atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"published": True}, {"zero_inflated": True}], ids=str)
def test_projection_from_a_file_repeats_the_fit_in_any_company(options, tmp_path):
    adata = ct.simulate.counts(400, 200, branches=2, mean_count=2.0, donors=2, rng=13)
    new = adata[:, ::-1].copy()
    fit(adata, adjust="donor", **options, **QUICK)
    adata.write_h5ad(tmp_path / "fit.h5ad")
    for cells in (new, new[new.obs["true_time"] > 0.8].copy(), new[:1].copy()):
        ct.tl.project(cells, reference=anndata.read_h5ad(tmp_path / "fit.h5ad"))
        columns = ["pseudotime", "pseudotime_lower", "pseudotime_upper"]
        np.testing.assert_allclose(cells.obs[columns], adata.obs.loc[cells.obs_names, columns], atol=1e-3)
        np.testing.assert_allclose(fates(cells), fates(adata[cells.obs_names]), atol=1e-3)


def test_projection_is_close_to_the_gibbs_fit(fitted):
    new = ct.simulate.mfa(rng=1)
    ct.tl.project(new, reference=fitted[0])
    assert np.abs(new.obs["pseudotime"] - fitted[0].obs["pseudotime"]).mean() < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"branches": 0}, "whole number"),
        ({"branches": "many"}, "whole number"),
        ({"branches": ["red", "red"]}, "distinct"),
        ({"branches": ["red", "white"]}, "Nothing tells"),
        ({"branch_genes": {"lineage1": ["gene0"]}}, "not a branch. Nearest: 'lineage_1'"),
        ({"branch_genes": {"trunk": ["gnee1"]}}, "Nearest to 'gnee1': 'gene1'"),
        ({"branch_genes": {"trunk": {"gene1": "up"}}}, "rises"),
        ({"branch_genes": ["gene1"]}, "Give a dict"),
        ({"branch_prior": (1, -1)}, "positive"),
        ({"branch_prior": "wide"}, "positive"),
        ({"inference": "nuts"}, "variational"),
        ({"mask_var": ["gene0", "gene1"]}, "at least 3"),
        ({"root": "nobody"}, "not a cell"),
        ({"adjust": "name"}, "coarser"),
        ({"zero_inflated": True, "layer": "centred"}, "negative"),
    ],
)
def test_bad_input_is_refused_before_any_write(options, message):
    adata = ct.simulate.mfa(50)
    adata.layers["centred"], adata.obs["name"] = adata.X - 1, adata.obs_names
    with pytest.raises(InputError, match=message):
        fit(adata, **options)
    assert "pseudotime" not in adata.obs


@pytest.mark.parametrize(
    "options", [{"branches": 12}, {"published": True, "branches": 4}, {"zero_inflated": True}], ids=str
)
@pytest.mark.parametrize("shape", [(10, 3), (12, 300), (200, 5)])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tiny_and_repeated_data_gives_finite_times(shape, options):
    adata = ct.simulate.counts(*shape, rng=14)
    values = adata.X.toarray()
    values[: shape[0] // 3] = 0
    adata.X = sparse.csr_matrix(values + np.eye(*shape)[::-1])
    result = fit(adata, **options, **QUICK)
    assert np.isfinite(adata.obsm["pseudotime_draws"]).all()
    assert np.isfinite(result.genes["branch_score"]).all()
    np.testing.assert_allclose(fates(adata).sum(axis=1), 1)


def test_branch_genes_shows_the_top_of_the_ranking(fitted):
    adata, result = fitted
    ax = ct.pl.branch_genes(adata, n_genes=5)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(result.genes["branch_score"].nlargest(5).index)
    line = ct.simulate.mfa(branches=1)
    fit(line, branches=1, **QUICK)
    with pytest.raises(InputError, match="one lineage"):
        ct.pl.branch_genes(line)


def test_the_simulator_drops_values_at_the_stated_rate():
    whole, dropped = ct.simulate.mfa(2000).X, ct.simulate.mfa(2000, dropout=0.1).X
    assert np.mean(dropped == 0) == pytest.approx(np.exp(-0.1 * whole).mean(), abs=0.005)
    with pytest.raises(InputError, match="share"):
        ct.simulate.mfa(transient=2)


@pytest.mark.parametrize("published", [False, True])
def test_the_r_packages_example(shared, published):
    values, cells = (pd.read_csv(shared / "reference" / f"mfa_{name}.csv", index_col=0) for name in ("input", "cells"))
    adata, time = anndata.AnnData(values, cells.copy()), cells["true_time"].to_numpy()
    result = ct.tl.mfa(adata, published=published)
    correct = right(adata, cells["true_branch"], time > 0.6)
    assert abs(rho(adata)) > 0.97
    assert correct[time > 0.6].mean() > 0.97
    assert roc_auc_score(np.arange(60) >= 30, result.genes["branch_score"]) > 0.95
    if published:
        assert abs(adata.obs["pseudotime"].corr(cells["mean"])) > 0.99
    else:
        assert np.mean((~correct & (fates(adata).max(axis=1) > 0.99))[time < 0.3]) <= 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "column", "first", "second"),
    [("paul2015", "branch", ["erythroid"], ["myeloid"]), ("guo2010", "cell_type", ["TE"], ["ICM", "EPI", "PE"])],
)
def test_real_forks(shared, name, column, first, second):
    adata = anndata.read_h5ad(shared / "data" / f"{name}.h5ad")
    assert fit(adata).diagnostics["rhat_max"] < 1.15
    known = adata.obs[column].isin(first + second).to_numpy()
    assert right(adata, adata.obs[column].isin(second), known)[known].mean() > 0.95


def forked_counts(rng, lineages, n_genes, *, trunk=1.5, depth_sd=0.5, module_sd=0.0):
    """Straight in the log of the mean, with a split at 0.4. Gene i of the last third rises on lineage i % lineages."""
    rng = np.random.default_rng(rng)
    time, lineage, gene = rng.random((500, 1)), rng.integers(lineages, size=(500, 1)), np.arange(n_genes)
    level = rng.normal(0.5, 1, n_genes) + (gene < n_genes / 3) * rng.normal(0, trunk, n_genes) * (time - 0.5)
    level += (gene >= 2 * n_genes / 3) * (gene % lineages == lineage) * 3 * np.maximum(time - 0.4, 0)
    level += rng.normal(0, module_sd, time.shape) * (rng.random(n_genes) < 0.1) + rng.normal(0, depth_sd, time.shape)
    adata = anndata.AnnData(np.float32(rng.poisson(np.exp(level) * rng.gamma(6, 1 / 6, level.shape))))
    return adata, time[:, 0], lineage[:, 0]


@pytest.mark.parametrize("nuisance", [{"depth_sd": 0.9}, {"module_sd": 0.8}], ids=["depth", "module"])
@pytest.mark.parametrize("lineages", [1, 2])
def test_a_nuisance_is_neither_a_lineage_nor_time(nuisance, lineages):
    adata, time, _ = forked_counts(0, lineages, 300, **nuisance)
    found = ct.tl.mfa(adata, root=adata.obs_names[time.argmin()], branches="auto", inference="variational")
    assert found.diagnostics["lineages"] == lineages
    assert np.corrcoef(adata.obs["pseudotime"], time)[0, 1] > 0.9


def test_known_genes_keep_a_fork_whose_trunk_is_faint():
    adata, time, lineage = forked_counts(1, 2, 120, trunk=0.8)
    known = {"even": ["80", "82", "84"], "odd": ["81", "83", "85"]}
    ct.tl.mfa(adata, branches=list(known), branch_genes=known, inference="variational")
    assert ((adata.obs["pseudotime_lineage"] == "odd") == lineage)[time > 0.8].all()
