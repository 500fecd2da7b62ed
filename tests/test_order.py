"""No result depends on the order of the cells or of the genes."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import credtime as ct
from benchmarks import values
from benchmarks.situations import make

TESTS = {
    "switchde": ct.tl.switchde,
    # Its rounds stop where the likelihood is flat, so rounding moves the parameters of a gene that is.
    "zero-inflated": lambda adata: ct.tl.switchde(adata, zero_inflated=True, lineage=0)[["pval", "qval", "loglik"]],
    "trends": ct.tl.trends,
    "conditions": partial(ct.tl.trends, covariates="condition"),
    "drivers": ct.tl.drivers,
    "lineage_differences": ct.tl.lineage_differences,
    "another tool's time": partial(ct.tl.trends, time_key="rough_pseudotime"),
    "progression": partial(ct.tl.progression, covariates="condition"),
}


def _shuffled(adata):
    random = np.random.default_rng(1)
    return adata[random.permutation(adata.n_obs), random.permutation(adata.n_vars)].copy()


@pytest.fixture(scope="module", params=[None, values.log_tpm], ids=["counts", "log TPM"])
def fitted(request):
    """More cells than any sample takes, and more genes than one batch."""
    case = make({"modules": 0.5, "donors": 0.1}, lineages=2, n_cells=4500, n_genes=1100)
    adata = values.prepared(case.adata, request.param)
    adata.obs["rough_pseudotime"] = case.time + np.random.default_rng(0).normal(0, 2.5, adata.n_obs)
    ct.tl.trajectory(adata, root=case.root)
    return adata


def test_trajectory(fitted):
    other = _shuffled(fitted)
    ct.tl.trajectory(other, root=fitted.uns["pseudotime"]["settings"]["root"])
    other = other[fitted.obs_names]
    np.testing.assert_allclose(other.obs["pseudotime"], fitted.obs["pseudotime"], atol=2e-3)
    pd.testing.assert_frame_equal(other.obsm["pseudotime_fates"], fitted.obsm["pseudotime_fates"], atol=0.01)


@pytest.mark.parametrize("test", TESTS)
def test_gene_tests(fitted, test):
    first, second = (TESTS[test](adata) for adata in (fitted.copy(), _shuffled(fitted)))
    if "gene" in first:
        first, second = (table.set_index(["gene", "lineage"]) for table in (first, second))
    second = second.loc[first.index]
    for name, column in first.select_dtypes("number").drop(columns="rank", errors="ignore").items():
        transform = np.log if "val" in name else np.asarray
        # Sums are rounded in another order, which may tip one gene's choice between two equally good fits.
        close = np.isclose(transform(column), transform(second[name]), rtol=2e-3, atol=2e-3, equal_nan=True)
        assert close.mean() > 0.995, name


def test_the_order_of_switches(fitted):
    orders = []
    for adata in (fitted.copy(), _shuffled(fitted)):
        best = ct.tl.switchde(adata, lineage=0).sort_values("rank").index[:20]
        orders.append(ct.tl.gene_order(adata, genes=sorted(best)))
    pd.testing.assert_frame_equal(*orders, atol=0.013)  # one draw of 80
