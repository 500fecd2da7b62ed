"""Cells that do not belong to the root's process, in a fit and in `project`."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import credtime as ct
from benchmarks.drawn import drawn
from credtime.atlas.belonging import N_MARKERS, _highest_squares

pytestmark = pytest.mark.filterwarnings("ignore::credtime.errors.FitWarning")
FORK = "A>B B>C B>D"


def beside(adata, counts, kind):
    others = anndata.AnnData(counts.astype(np.float32), pd.DataFrame(index=[f"{kind}{i}" for i in range(len(counts))]))
    return anndata.concat({"own": adata, kind: others}, label="kind", join="outer")


def foreign(adata, n_cells, seed=0):
    """Another kind of cell, with the genes' levels dealt anew."""
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.permutation(adata.X.mean(axis=0)) ** 1.3, (n_cells, adata.n_vars))


def outside(adata):
    return adata.obs["pseudotime"].isna()


@pytest.fixture(scope="module")
def reference():
    adata = drawn(FORK)
    ct.tl.trajectory(adata, root="node=A", labels="node")
    return adata


@pytest.mark.parametrize("n_foreign", [3, 25, 1200])
def test_foreign_cells_are_outside_and_change_nothing(n_foreign):
    own = drawn(FORK)
    adata = beside(own, foreign(own, n_foreign), "foreign")
    found = ct.tl.trajectory(adata, root="node=A", labels="node").diagnostics
    assert (found.shape, found.verdict) == ("tree", "good")
    assert sorted(adata.obsm["pseudotime_fates"]) == ["C", "D"]
    assert list(outside(adata)) == list(adata.obs["kind"] == "foreign")
    assert list(adata.obs["pseudotime_lineage"] == "outside") == list(outside(adata))
    assert adata.obsm["pseudotime_fates"][outside(adata)].isna().all(axis=None)
    assert adata.obs["pseudotime"].mean() == pytest.approx(0.5, abs=0.02)
    assert adata.obs["pseudotime"].corr(adata.obs["time"], method="spearman") > 0.95
    (message,) = [finding.message for finding in found.findings if finding.code == "outside"]
    assert f"{n_foreign:,} of the cells" in message
    assert n_foreign < 5 or "obs['kind'] == 'foreign'" in message


def test_foreign_cells_that_are_a_batch_are_not_adjusted_into_the_process():
    own = drawn(FORK)
    adata = beside(own, foreign(own, 300), "foreign")
    adata.obs["sample"] = np.where(adata.obs["kind"] == "own", np.arange(adata.n_obs) % 2, 2).astype(str)
    ct.tl.trajectory(adata, root="node=A", labels="node")
    assert list(outside(adata)) == list(adata.obs["kind"] == "foreign")
    assert sorted(adata.obsm["pseudotime_fates"]) == ["C", "D"]


def test_empty_droplets_are_outside():
    own = drawn("A>B B>C C>D D>E E>F", height=2.5)
    adata = beside(own, np.random.default_rng(0).poisson(own.X.mean(axis=0) / 3, (200, own.n_vars)), "empty")
    assert ct.tl.trajectory(adata, root="node=A").diagnostics.shape == "line"
    assert (outside(adata) == (adata.obs["kind"] == "empty")).mean() > 0.98


def test_what_ties_an_island_keeps_it():
    own = drawn("A>B B>C")
    adata = beside(own, foreign(own, 200), "late")
    adata.obs["day"] = adata.obs["time"].fillna(3).round()
    for tie in ({"capture_time": "day"}, {"ends": ["node=C", "kind=late"]}, {"place_all": True}):
        ct.tl.trajectory(adata, root="node=A", **tie)
        assert not outside(adata).any(), tie


def test_a_stage_beyond_a_gap_stays():
    adata = drawn("A>B B>C C>D")
    adata = adata[~adata.obs["time"].between(0.9, 2.1)].copy()
    ct.tl.trajectory(adata, root="node=A")
    assert not outside(adata).any()


def test_a_stray_root_is_refused():
    own = drawn(FORK)
    adata = beside(own, foreign(own, 1), "foreign")
    with pytest.raises(ct.InputError, match="'foreign0' is a stray cell"):
        ct.tl.trajectory(adata, root="foreign0")
    assert "pseudotime" not in adata.obs


def test_belonging_is_uniform_for_cells_that_follow_the_fit():
    adata = drawn(FORK, n_cells=2400)
    own, new = adata[::2].copy(), adata[1::2].copy()
    ct.tl.trajectory(own, root="node=A")
    assert ct.tl.project(new, reference=own).diagnostics.verdict == "good"
    for cells in (own, new):
        assert stats.kstest(cells.obs["pseudotime_belonging"], "uniform").statistic < 0.07
    assert outside(new).mean() < 0.01


def test_new_cells_of_a_lineage_that_the_reference_lacks():
    adata = drawn(f"{FORK} B>E")
    is_new = adata.obs["edge"] == "B>E"
    reference, late = adata[~is_new].copy(), adata[is_new & (adata.obs["time"] > 1.7)].copy()
    ct.tl.trajectory(reference, root="node=A")
    found = ct.tl.project(late, reference=reference).diagnostics
    assert found.verdict == "unreliable"
    assert found["outside"] > 0.6
    assert "high in '1" in found.messages[-1]  # E's genes are 100 to 124
    ct.tl.project(late, reference=reference, place_all=True)
    assert not outside(late).any()
    assert late.obs["pseudotime_belonging"].median() < 0.01


def test_a_cell_is_judged_alike_in_any_company(reference):
    mixed = beside(drawn(FORK), foreign(reference, 600), "foreign")
    assert ct.tl.project(mixed, reference=reference).diagnostics.verdict == "caution"
    columns = ["pseudotime", "pseudotime_belonging"]
    np.testing.assert_allclose(mixed.obs[columns][: reference.n_obs], reference.obs[columns], atol=1e-4)


def test_the_highest_genes_are_those_that_sorting_finds():
    rng = np.random.default_rng(0)
    values = sparse.csr_array(rng.poisson(1.0, (50, 40)).astype(np.float32))
    means, variances = rng.random((2, 3, 40), np.float32)
    group, noise, found = rng.integers(3, size=50), rng.random(50, np.float32), np.zeros((50, N_MARKERS), np.float32)
    _highest_squares(values.indptr, values.indices, values.data, group, means, variances, noise, found)
    squares = np.maximum(values.toarray() - means[group], 0) ** 2 / (variances[group] + noise[:, None])
    np.testing.assert_allclose(found, np.sort(squares, axis=1)[:, -N_MARKERS:], rtol=1e-5)


def test_germ_cells_are_fitted_without_the_soma(shared):
    adata = anndata.read_h5ad(shared / "data" / "li2017_germline.h5ad")
    ct.tl.trajectory(adata, root=adata.uns["root"])
    assert (outside(adata) == adata.obs["label"].str.contains("Soma")).mean() > 0.95
