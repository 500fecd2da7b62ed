"""What the engine decides for a model: its batches, and which genes are held out."""

import numpy as np
import pytest
from anndata import AnnData
from scipy import stats

import credtime as ct
from benchmarks.situations import make
from credtime.store.timing import held_out_timing

pytestmark = pytest.mark.filterwarnings("ignore::credtime.FitWarning")


def phenopath(adata, **keywords):
    adata.obs["x"] = np.arange(adata.n_obs) % 2
    return ct.tl.phenopath(adata, covariates="x", **keywords)


@pytest.mark.parametrize(("situation", "adjust"), [({"batch": 0.7}, "batch"), ({"days": 5}, None)])
def test_batches_are_taken_out_unless_they_are_the_time(situation, adjust):
    case = make(situation, lineages=1, n_cells=600, n_genes=300)
    assert phenopath(case.adata, root=case.root).settings["adjust"] == adjust
    assert stats.spearmanr(case.adata.obs["pseudotime"], case.time).statistic > 0.85


def test_a_batch_that_is_the_condition_is_left_in():
    case = make({"batch": 0.7}, lineages=1, n_cells=600, n_genes=300)
    case.adata.obs["treated"] = case.adata.obs["batch"] == case.adata.obs["batch"].iloc[0]
    assert ct.tl.phenopath(case.adata, covariates="treated", sample_key="").settings["adjust"] is None


@pytest.fixture(scope="module")
def fitted():
    adata = ct.simulate.counts(400, 200, rng=2)
    phenopath(adata, root=adata.uns["root"], mask_var=np.arange(200) < 150)
    return adata


def test_folds_are_fitted_once_and_follow_the_stored_time(fitted, tmp_path):
    adata = fitted.copy()
    timing = held_out_timing(adata, "pseudotime")
    assert timing.held_out.all()
    assert (timing.fold_of_gene[150:] == 5).all()
    np.testing.assert_array_equal(np.bincount(timing.fold_of_gene[:150]), [30] * 5)
    assert np.corrcoef(timing.by_fold.T)[-1].min() > 0.9
    fitted.write_h5ad(tmp_path / "fit.h5ad")
    np.testing.assert_allclose(held_out_timing(ct.read(tmp_path / "fit.h5ad"), "pseudotime").by_fold, timing.by_fold)
    np.testing.assert_array_equal(held_out_timing(adata[:9].copy(), "pseudotime").by_fold, timing.by_fold[:9])


@pytest.mark.parametrize("project", [False, True])
def test_other_cells_get_folds_of_their_own(fitted, project):
    adata = fitted[fitted.obs_names != fitted.uns["root"]][:250].copy()
    if project:
        ct.tl.project(adata, reference=fitted)
    timing = held_out_timing(adata, "pseudotime")
    assert timing.held_out.all()
    assert np.corrcoef(timing.by_fold.T)[-1].min() > 0.85


def test_too_few_cells_for_folds_claim_only_the_unseen_genes(fitted):
    np.testing.assert_array_equal(held_out_timing(fitted[:8].copy(), "pseudotime").held_out, np.arange(200) >= 150)


def test_a_gene_has_no_part_in_the_time_of_its_fold(fitted):
    changed = fitted.copy()
    before = held_out_timing(fitted.copy(), "pseudotime")
    own = np.flatnonzero(before.fold_of_gene == 0)
    values = changed.X.toarray() if hasattr(changed.X, "toarray") else changed.X
    values[:, own] = values[:, own[::-1]]  # each cell keeps its depth
    changed.X = values
    np.testing.assert_allclose(held_out_timing(changed, "pseudotime").by_fold[:, 0], before.by_fold[:, 0], atol=0.02)


def test_an_embedding_of_noise_leaks_under_no_name():
    false_hits = []
    for seed, key in enumerate(["X_diffmap", "DM_EigenVectors", "protein"]):
        adata = ct.simulate.counts(400, 400, dynamic=0, modules=0, rng=seed)
        values = adata.X.toarray()
        logged = np.log1p(values / values.sum(axis=1, keepdims=True) * np.median(values.sum(axis=1)))
        scores = stats.zscore(np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)[0][:, :3])
        adata.obsm[key] = np.random.default_rng(seed).normal(scores, 0.6)  # as inexact as a nonlinear map
        ct.tl.trajectory(adata, root=adata.uns["root"], use_rep=key)
        false_hits.append((ct.tl.switchde(adata)["pval"] < 0.05).mean())
    assert np.mean(false_hits) < 0.074  # 3 sd, where one run's is 0.0135
    assert max(false_hits) < 0.09


def test_pseudogp_is_refitted_on_an_embedding_of_the_genes_and_not_on_another():
    adata = ct.simulate.counts(200, 150, modules=0, rng=1)
    values = adata.X.toarray() if hasattr(adata.X, "toarray") else adata.X
    logged = np.log1p(values / values.sum(axis=1, keepdims=True) * np.median(values.sum(axis=1)))
    adata.obsm["X_pca"] = np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)[0][:, :2]
    adata.obsm["seen"] = np.random.default_rng(0).normal(adata.obs[["true_time"]], 0.02)
    ct.tl.pseudogp(adata, use_rep="X_pca", root=adata.uns["root"])
    timing = held_out_timing(adata, "pseudotime")
    assert timing.held_out.all()
    assert np.corrcoef(timing.by_fold.T)[-1].min() > 0.8
    ct.tl.pseudogp(adata, use_rep="seen", root=adata.uns["root"])
    assert not held_out_timing(adata, "pseudotime").held_out.any()


def test_the_folds_of_a_fork_keep_its_lineages():
    adata = ct.simulate.mfa(n_cells=200, n_genes=60)
    ct.tl.mfa(adata, root=adata.uns["root"], inference="variational")
    timing = held_out_timing(adata, "pseudotime")
    assert timing.held_out.all()
    assert np.corrcoef(timing.fates_by_fold[:, :, 0].T)[-1].min() > 0.9


def test_a_nonlinear_map_of_the_genes_is_treated_alike_under_any_name():
    from sklearn.manifold import SpectralEmbedding

    adata = ct.simulate.counts(300, 300)
    values = adata.X.toarray() if hasattr(adata.X, "toarray") else adata.X
    logged = np.log1p(values / values.sum(axis=1, keepdims=True) * np.median(values.sum(axis=1)))
    left, strength, _ = np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)
    embedding = SpectralEmbedding(5, n_neighbors=15, random_state=0).fit_transform((left * strength)[:, :20])
    for key in ("X_diffmap", "mine"):
        adata.obsm[key] = embedding
        ct.tl.trajectory(adata, root=adata.uns["root"], use_rep=key, key_added=f"by_{key}")
    np.testing.assert_array_equal(adata.obs["by_X_diffmap"], adata.obs["by_mine"])
    assert held_out_timing(adata, "by_mine").held_out.all()


def test_a_gene_that_moves_the_totals_does_not_reach_its_folds_time():
    rng = np.random.default_rng(0)
    values = rng.poisson(2, (400, 300)).astype(np.float32)
    values[:, 0] = rng.negative_binomial(0.3, 0.001, 400)  # like a hormone, but apart from any other gene
    adata = AnnData(values)
    phenopath(adata)
    assert abs(stats.spearmanr(adata.obs["pseudotime"], values[:, 0]).statistic) > 0.5
    timing = held_out_timing(adata, "pseudotime")
    assert abs(stats.spearmanr(timing.by_fold[:, timing.fold_of_gene[0]], values[:, 0]).statistic) < 0.15  # 3 sd
