import anndata
import numpy as np
import pytest

import credtime as ct
from benchmarks.gene_simulators import log_linear_counts


@pytest.fixture(scope="module")
def fork():
    adata = ct.simulate.counts(1200, 500, branches=2, rng=3)
    adata.obs["state"] = np.where(adata.obs["true_time"] > 0.85, np.array(["a/b", "c"])[adata.obs["true_branch"]], "-")
    ct.tl.trajectory(adata, root=adata.uns["root"], ends=["state=c", "state=a/b"])
    return adata


def test_fates_are_undecided_early_and_right_late(fork, rho, coverage):
    fates, time = fork.obsm["pseudotime_fates"], fork.obs["true_time"]
    assert list(fates.columns) == ["c", "a_b"]
    np.testing.assert_allclose(fates.sum(axis=1), 1)
    own = fates["c"].where(fork.obs["true_branch"] == 1, fates["a_b"])
    assert (own[time > 0.8] > 0.95).mean() > 0.95
    assert (fork.obs["pseudotime_lineage"][time < 0.3] == "undecided").mean() > 0.95
    assert rho(fork) > 0.95
    assert coverage(fork) > 0.92


def test_split_interval_holds_the_true_split(fork):
    split = fork.uns["pseudotime"]["state"]["splits"].loc["c"]
    assert split["lower"] < 0.4 < split["upper"] < 0.7


def test_a_tree_is_projected_from_disk(fork, tmp_path):
    fork.write_h5ad(tmp_path / "fork.h5ad")
    new = anndata.AnnData(fork.X[:50], fork.obs[[]][:50], fork.var[[]])
    ct.tl.project(new, reference=tmp_path / "fork.h5ad")
    np.testing.assert_allclose(new.obsm["pseudotime_fates"], fork.obsm["pseudotime_fates"][:50], atol=1e-4)


def test_nothing_of_a_tree_outlasts_a_line(fork):
    adata, fresh = fork.copy(), anndata.AnnData(fork.X, fork.obs.iloc[:, :5].copy(), fork.var, {"root": ""})
    ct.tl.switchde(adata)
    for data in (adata, fresh):
        ct.tl.trajectory(data, root=fork.uns["root"])
    for slot in ("obs", "obsm", "var", "varm", "uns"):
        assert set(getattr(adata, slot).keys()) == set(getattr(fresh, slot).keys())


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 3])
def test_auto_counts_lineages_despite_an_on_off_module(count):
    adata = ct.simulate.counts(1200, 500, strength=2, branches=count, on_off_modules=1, rng=count)
    ct.tl.trajectory(adata, root=adata.uns["root"], branches="auto")
    state = adata.uns["pseudotime"]["state"]
    assert len(state["lineages"]) == count
    assert state["support"].loc[str(count), "support"] >= 0.6


def test_lineages_that_are_not_there_are_not_invented(adata, rho):
    with pytest.warns(ct.FitWarning, match="supports 1 of the 3"):
        ct.tl.trajectory(adata, root=adata.uns["root"], branches=3)
    assert adata.obsm["pseudotime_fates"].shape == (400, 1)
    assert "lineage" not in ct.tl.switchde(adata)
    assert rho(adata) > 0.95


@pytest.mark.parametrize("capture", [None, "phase"])
def test_cycle(capture):
    adata = ct.simulate.counts(800, 400, cycle=True, mean_count=2)
    adata.obs["phase"] = (adata.obs["true_time"] * 3).astype(int)
    ct.tl.trajectory(adata, cycle=True, root=list(adata.obs["true_time"].nsmallest(10).index), capture_time=capture)
    time, lower, upper = (adata.obs[f"pseudotime{suffix}"] for suffix in ("", "_lower", "_upper"))
    truths = [adata.obs["true_time"], 1 - adata.obs["true_time"]][: 1 if capture else 2]
    truth = max(truths, key=lambda t: np.cos(2 * np.pi * (time - t)).mean())
    assert np.cos(2 * np.pi * (time - truth)).mean() > 0.9
    assert (lower > upper).any()
    truth = truth + np.angle(np.exp(2j * np.pi * (time - truth)).mean()) / (2 * np.pi)  # ten cells fix 0 only roughly
    assert ((truth - lower) % 1 <= (upper - lower) % 1).mean() > 0.9
    assert 0 <= adata.obsm["pseudotime_draws"].min() < adata.obsm["pseudotime_draws"].max() < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count", "column", "pair", "least"),
    [
        ("paul2015", 2, "branch", ["erythroid", "myeloid"], 0.88),
        ("guo2010", 2, "cell_type", ["TE", "ICM"], 0.95),
        ("packer2019_worm_neurons", 4, "branch", ["ADL", "ASG_AWA"], 0.9),
    ],
)
def test_real_lineages(shared, name, count, column, pair, least):
    adata = anndata.read_h5ad(shared / "data" / f"{name}.h5ad")
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=count)
    cells = adata[adata.obs[column].isin(pair) & adata.obs["pseudotime"].notna()]
    fates, first = cells.obsm["pseudotime_fates"].to_numpy(), (cells.obs[column] == pair[0]).to_numpy()
    side = fates[first].mean(axis=0) > fates[~first].mean(axis=0)
    assert np.mean(side[fates.argmax(axis=1)] == first) >= least


def test_ends_alone_set_the_direction(fork, rho):
    adata = fork.copy()
    fit = ct.tl.trajectory(adata, ends=["state=c", "state=a/b"])
    assert fit.diagnostics.verdict == "good"
    assert rho(adata) > 0.95


@pytest.mark.slow
def test_time_does_not_run_backwards_along_lineages(shared):
    """Without its beta cells, the pancreas's guiding line goes out along one lineage and back along the next."""
    adata = anndata.read_h5ad(shared / "data" / "pancreas_e15.h5ad")
    adata = adata[adata.obs["cell_type"] != "Beta"].copy()
    ct.tl.trajectory(adata, root=adata.uns["root"])
    assert adata.obs["pseudotime"].corr(adata.obs["truth"].astype(float), method="spearman") > 0.92


def test_a_faint_line_is_not_lost_to_a_module(rho):
    found = []
    for seed in (23, 27, 29):
        adata = log_linear_counts(500, 300, level=-2.2, rng=seed)
        ct.tl.trajectory(adata, root=adata.uns["root"], branches=1)
        found.append(rho(adata))
    assert min(found) > 0.75
