"""Results go into the field's other packages as they are."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scanpy as sc
from scipy import stats

import credtime as ct

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fitted():
    """An object that has been through scanpy: scaled, with counts in a layer, and cut to some of its cells."""
    adata = ct.datasets.fork()
    adata.layers["counts"] = adata.X.copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=400)
    adata.X = adata.X.toarray()
    sc.pp.scale(adata)
    sc.pp.pca(adata, 10)
    adata = adata[::2]
    return adata, ct.tl.trajectory(adata, root="stage=start", branches=2)


def test_the_order_is_right(fitted):
    obs = fitted[0].obs
    assert stats.spearmanr(obs["pseudotime"], obs["true_time"]).statistic > 0.9


def test_scanpy_plots(fitted):
    adata, _ = fitted
    time, lineage = sc.pl.pca(adata, color=["pseudotime", "pseudotime_lineage"], show=False)
    np.testing.assert_allclose(np.sort(time.collections[0].get_array()), np.sort(adata.obs["pseudotime"]))
    assert "undecided" in [text.get_text() for text in lineage.get_legend().get_texts()]
    ax = sc.pl.embedding(adata, "pseudotime_pca", show=False)
    assert len(ax.collections[0].get_offsets()) == adata.n_obs
    plt.close("all")


def test_cellrank_walks_forward_in_time(fitted):
    from cellrank.kernels import PseudotimeKernel

    adata = fitted[0].copy()
    sc.pp.neighbors(adata, method="gauss", transformer="sklearn")
    kernel = PseudotimeKernel(adata, time_key="pseudotime").compute_transition_matrix(show_progress_bar=False)
    time = adata.obs["pseudotime"].to_numpy()
    assert np.mean(kernel.transition_matrix @ time - time) > 0.01


def test_arviz_summarises_the_posterior(fitted):
    import arviz

    adata, fit = fitted
    table = arviz.summary(fit.posterior[["pseudotime"]].isel(cell=slice(20)), kind="stats", round_to=4)
    np.testing.assert_allclose(table["mean"].astype(float), adata.obs["pseudotime"][:20], atol=0.05)
