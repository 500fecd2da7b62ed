"""What `cgplvm` finds."""

import anndata
import numpy as np
import pytest
from scipy import stats

import credtime as ct


def fitted(adata, **keywords):
    fit = ct.tl.cgplvm(adata, covariates="x", root=adata.uns["root"], **keywords)
    return fit.genes, stats.spearmanr(adata.obs["pseudotime"], adata.obs["true_time"]).statistic


def test_the_interacting_five_of_ten_features_rank_first():
    """Some draws of the interaction are too faint for any method, so the ranking is judged over several."""
    right = []
    for seed in range(4):
        genes, order = fitted(ct.simulate.cgplvm(rng=seed))
        evidence = genes["log_bayes_factor"].to_numpy()
        right.append(np.mean(evidence[:5, None] > evidence[5:]))
        assert order > 0.98
        assert not genes["significant"].iloc[5:].any()
    assert np.mean(right) > 0.8


@pytest.mark.parametrize("n_cells", [2_000, 8_000])
def test_a_large_curved_covariate_effect_does_not_capture_the_order(n_cells):
    adata = ct.simulate.cgplvm(n_cells, 40, covariate="continuous", effect=3, curvature=4, noise=0.2)
    genes, order = fitted(adata)
    assert order > 0.99
    assert genes["significant"][adata.var["interacts"]].mean() > 0.8
    assert genes["significant"][~adata.var["interacts"]].sum() <= 1
    assert genes["noise"].median() == pytest.approx(0.2, rel=0.1)
    ranks = stats.rankdata(adata.obsm["pseudotime_draws"], axis=0)
    truth = adata.obs["true_time"].rank()
    assert truth.between(*np.quantile(ranks, [0.025, 0.975], axis=1)).mean() > 0.9


def test_the_length_scale_is_learned():
    lengths = []
    for waves in (1, 8):
        adata = ct.simulate.cgplvm(400, 30)
        time, phase = adata.obs[["true_time"]].to_numpy(), np.linspace(0, 6, 30)
        adata.X = (
            2 * time * np.cos(3 * phase)
            + np.sin(waves * time + phase)
            + np.random.default_rng(0).normal(0, 0.2, adata.shape)
        ).astype(np.float32)
        lengths.append(ct.tl.cgplvm(adata, covariates="x").diagnostics["length"])
    assert lengths[0] > 2 * lengths[1]


def test_donors_own_slopes_are_not_called():
    adata = ct.simulate.phenopath(1200, 100, donors=8, noise=1, interaction=0)
    genes, order = fitted(adata, sample_key="donor")
    assert order > 0.95
    assert genes["significant"].sum() <= 1


def test_real_hits_vanish_when_the_covariate_is_shuffled(shared):
    adata = anndata.read_h5ad(shared / "data" / "scanb_gse96058_breast.h5ad")[:, ::10].copy()
    assert ct.tl.cgplvm(adata, covariates="er_status").genes["significant"].sum() > 20
    adata.obs["er_status"] = np.random.default_rng(0).permutation(adata.obs["er_status"])
    assert ct.tl.cgplvm(adata, covariates="er_status").genes["significant"].sum() <= 1


def test_the_curve_does_not_snake_through_modules_apart_from_time():
    adata = ct.simulate.counts(1500, 500)
    adata.obs["x"] = np.arange(1500) % 2
    genes, order = fitted(adata)
    assert order > 0.95
    assert genes["significant"].sum() <= 1


def test_many_interacting_genes_do_not_pull_the_conditions_apart():
    adata = ct.simulate.phenopath()
    genes, order = fitted(adata)
    assert order > 0.97
    assert (genes["significant"] == (adata.var["true_beta"] != 0)).mean() > 0.95
