"""The shape that the default call finds, and the account that it gives of it."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credtime as ct
from benchmarks.fates import PANEL, paired, unlabelled
from benchmarks.situations import make
from credtime.models.trajectory import plan

pytestmark = pytest.mark.filterwarnings("ignore::credtime.FitWarning")


def codes(fit):
    return [finding.code for finding in fit.diagnostics.findings]


@pytest.fixture(scope="module")
def four():
    case = make(lineages=4, rarest=0.03, n_cells=2000, n_genes=700, signal=1.3, rng=1)
    names = np.array(["Ant", "Bee", "Cat", "Dog"])[case.fate]
    case.adata.obs["kind"] = np.where(case.progress > 0.4, names, np.where(case.time < 0.05, "stem", "young"))
    return case, ct.tl.trajectory(case.adata, root="kind=stem")


def test_lineages_are_found_and_named_after_the_roots_column(four):
    case, fit = four
    fates = case.adata.obsm["pseudotime_fates"]
    assert (fit.diagnostics.shape, fit.diagnostics.verdict) == ("tree", "good")
    assert sorted(fates) == ["Ant", "Bee", "Cat", "Dog"]
    right = fates.idxmax(axis=1) == np.array(sorted(fates))[case.fate]
    assert right[fates.max(axis=1) > 0.99].mean() > 0.99
    assert right[case.progress > 0.6].mean() > 0.98
    assert (case.adata.obs["pseudotime_lineage"][case.time < 0.15] == "undecided").all()


def test_the_table_is_a_tree_whose_intervals_hold_the_true_forks(four):
    case, _ = four
    tree, obs = case.adata.uns["pseudotime"]["tree"], case.adata.obs
    assert list(tree.index[tree["parent"] == ""]) == ["trunk"]
    for parent, children in tree.drop("trunk").groupby("parent"):
        assert len(children) > 1
        assert sorted(", ".join(children["lineages"]).split(", ")) == sorted(tree.at[parent, "lineages"].split(", "))
        assert (children["start"] == tree.at[parent, "end"]).all()
    leaves = tree.loc[["Ant", "Bee", "Cat", "Dog"]]
    assert (leaves["start_lower"] < case.decided_at).all()
    assert (case.decided_at < leaves["start_upper"]).all()
    assert (obs["pseudotime_segment"][case.time < 0.1] == "trunk").all()
    assert (obs["pseudotime_segment"].astype(str) == obs["kind"])[case.progress > 0.6].mean() > 0.98


def test_labels_only_name_and_markers_stand_in(four):
    case, _ = four
    adata = anndata.AnnData(case.adata.X, case.adata.obs[[]], case.adata.var[[]])
    ct.tl.trajectory(adata, root=list(adata.obs_names[case.adata.obs["kind"] == "stem"]))
    np.testing.assert_allclose(adata.obsm["pseudotime_fates"], case.adata.obsm["pseudotime_fates"], atol=1e-4)
    for marker, label in zip(adata.obsm["pseudotime_fates"], case.adata.obsm["pseudotime_fates"], strict=True):
        assert case.drives[adata.var_names.get_loc(marker), ["Ant", "Bee", "Cat", "Dog"].index(label)] > 0


def test_a_tree_is_stored_projected_and_drawn(four, tmp_path):
    adata = four[0].adata
    adata.write_h5ad(tmp_path / "tree.h5ad")
    new = anndata.AnnData(adata.X[:200], adata.obs[[]][:200], adata.var[[]])
    assert ct.tl.project(new, reference=tmp_path / "tree.h5ad").diagnostics.shape == "tree"
    assert list(new.obs["pseudotime_segment"]) == list(adata.obs["pseudotime_segment"][:200])
    pd.testing.assert_frame_equal(new.uns["pseudotime"]["tree"], adata.uns["pseudotime"]["tree"], check_dtype=False)
    for color in (None, "kind", "gene3", "Bee"):
        assert sorted(text.get_text() for text in ct.pl.tree(adata, color=color).texts) == ["Ant", "Bee", "Cat", "Dog"]
    with pytest.raises(ct.InputError, match="not a column of obs, a gene or a lineage"):
        ct.pl.tree(adata, color="Bea")


def test_the_default_map_pulls_the_ends_apart(four):
    from credtime.store.layout import tree_map

    case, _ = four
    late = np.flatnonzero(case.progress > 0.7)
    points = tree_map(case.adata, "pseudotime", late)
    middles = pd.DataFrame(points).groupby(case.fate[late]).mean().to_numpy()
    assert (np.linalg.norm(points[:, None] - middles, axis=2).argmin(axis=1) == case.fate[late]).mean() > 0.97


def test_a_limit_that_is_reached_is_not_good(four, monkeypatch):
    adata = four[0].adata.copy()
    assert "fork" in codes(ct.tl.trajectory(adata, root="kind=stem", branches=2))
    assert adata.obsm["pseudotime_fates"].shape[1] == 2
    monkeypatch.setattr(plan, "MOST_LINEAGES", 3)
    monkeypatch.setattr("credtime.models.trajectory.checks.MOST_LINEAGES", 3)
    fit = ct.tl.trajectory(adata, root="kind=stem")
    assert fit.diagnostics.verdict == "caution"
    assert any("the limit" in message for message in fit.diagnostics.messages)


def test_without_a_root_the_ends_are_offered(four):
    fit = ct.tl.trajectory(four[0].adata.copy(), labels="kind")
    (message,) = [finding.message for finding in fit.diagnostics.findings if finding.code == "no_root"]
    assert all(name in message for name in ("Ant", "Bee", "Cat", "Dog"))


def test_named_ends_are_the_only_ones_and_others_are_pointed_out(four):
    adata = four[0].adata.copy()
    fit = ct.tl.trajectory(adata, root="kind=stem", ends=["kind=Dog", "kind=Ant"])
    assert list(adata.obsm["pseudotime_fates"]) == ["Dog", "Ant"]
    assert any("end elsewhere" in message and "Bee" in message for message in fit.diagnostics.messages)


def test_ends_that_are_none_are_refused(four):
    case, _ = four
    adata, ants = case.adata.copy(), list(case.adata.obs_names[case.adata.obs["kind"] == "Ant"])
    for ends, message in [
        ({"a": "kind=Ant", "b": "kind=stem"}, "same cells as the root"),
        ({"a": "kind=Ant", "b": ants[:-1]}, "are one end"),
        ({"a": ants[::2], "b": ants[1::2]}, "are one end"),
    ]:
        with pytest.raises(ct.InputError, match=message):
            ct.tl.trajectory(adata, root="kind=stem", ends=ends)


def test_a_passing_state_named_as_an_end_is_not_good(four):
    case, _ = four
    ends = {"Ant": "kind=Ant", "passing": list(case.adata.obs_names[(case.time > 0.1) & (case.time < 0.2)])}
    fit = ct.tl.trajectory(case.adata.copy(), root="kind=stem", ends=ends)
    assert any("no end at 'passing'" in message for message in fit.diagnostics.messages)


def test_copies_of_a_few_cells_are_fitted(four):
    adata = anndata.concat([four[0].adata[:4, :200]] * 30, index_unique="-")
    assert ct.tl.trajectory(adata, root=adata.obs_names[0]).diagnostics.verdict != "good"


def islands(steps, rng):
    """Groups of cells, each of which has changed these programmes of genes."""
    group = rng.integers(len(steps), size=900)
    programmes = rng.normal(0, 1.2, (len(steps[0]), 400)) * (rng.random((len(steps[0]), 400)) < 0.25)
    adata = anndata.AnnData(rng.poisson(np.exp((steps @ programmes)[group])).astype(np.float32))
    adata.obs["group"] = group
    return adata


def test_unrelated_types_are_no_trajectory_and_stages_keep_their_order():
    fit = ct.tl.trajectory(islands(np.eye(4), np.random.default_rng(0)), root="group=0")
    assert (fit.diagnostics.shape, fit.diagnostics.verdict) == ("none", "unreliable")
    stages = islands(np.tri(4), np.random.default_rng(0))
    assert ct.tl.trajectory(stages, root="group=0").diagnostics.shape == "line"
    assert stats.spearmanr(stages.obs["group"], stages.obs["pseudotime"]).statistic > 0.95


def test_a_loop_is_found_unasked():
    adata = ct.simulate.counts(600, 300, cycle=True, mean_count=2)
    assert ct.tl.trajectory(adata, root=adata.uns["root"]).diagnostics.shape == "loop"
    assert (adata.obs["pseudotime_lower"] > adata.obs["pseudotime_upper"]).any()
    assert "loop" in codes(line := ct.tl.trajectory(adata, root=adata.uns["root"], branches=1))
    assert line.diagnostics.shape == "line"


@pytest.mark.slow
def test_thirty_two_lineages():
    case = make(lineages=32, n_cells=12_000, n_genes=2000, signal=1.5, rng=1)
    ct.tl.trajectory(case.adata, root=case.root)
    assert case.adata.obsm["pseudotime_fates"].shape[1] >= 30


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pancreas_e15", "guo2010", "weinreb2020_larry", "kameneva2021_adrenal"])
def test_real_fates(shared, name):
    adata, labels = unlabelled(name)
    assert ct.tl.trajectory(adata, root=adata.uns["root"]).diagnostics.shape == "tree"
    assert paired(adata.obsm["pseudotime_fates"].to_numpy(), labels, PANEL[name][1])[0] > 0.85


@pytest.mark.slow
@pytest.mark.parametrize(("name", "shape"), [("kang2018_pbmc", "none"), ("hsiao2020_fucci", "loop")])
def test_real_shapes(shared, name, shape):
    adata = anndata.read_h5ad(shared / "data" / f"{name}.h5ad")
    assert ct.tl.trajectory(adata, root=adata.obs_names[0]).diagnostics.shape == shape


@pytest.mark.parametrize("seed", [77, 80])
def test_a_faint_fork_gains_no_third_lineage_and_keeps_its_coverage(seed):
    """The tail of a skewed module stands out from these cells nearly as far as an end would."""
    adata = ct.simulate.counts(2000, 2000, branches=2, mean_count=0.1, rng=seed)
    ct.tl.trajectory(adata, root=adata.uns["root"])
    obs, rank = adata.obs, adata.obs["true_time"].rank(pct=True)
    assert adata.obsm["pseudotime_fates"].shape[1] == 2
    assert rank.between(obs["pseudotime_lower"], obs["pseudotime_upper"]).mean() > 0.93
