"""No model's result depends on the order of the cells or of the genes."""

import numpy as np
import pytest

import credtime as ct
from benchmarks.situations import make

FITS = {
    "ouija": lambda adata, **given: ct.tl.ouija(adata, mask_var="marker", **given),
    "pseudogp": lambda adata, **given: ct.tl.pseudogp(adata, use_rep="arc", **given),
    "mfa": ct.tl.mfa,
    "mfa, zero-inflated": lambda adata, **given: ct.tl.mfa(adata, zero_inflated=True, inference="variational", **given),
    "phenopath": lambda adata, **given: ct.tl.phenopath(adata, covariates="x", **given),
    "phenopath, Gibbs": lambda adata, **given: ct.tl.phenopath(adata, covariates="x", inference="gibbs", **given),
    "cgplvm": lambda adata, **given: ct.tl.cgplvm(adata, covariates="x", **given),
}


@pytest.mark.parametrize(
    ("name", "n_cells"), [*((name, 250) for name in FITS), ("mfa", 6500), ("phenopath", 6500), ("cgplvm", 6500)]
)
def test_shuffling_cells_and_genes_changes_nothing(name, n_cells):
    case = make({"modules": 0.5, "donors": 0.2}, lineages=2 if "mfa" in name else 1, n_cells=n_cells, n_genes=150)
    adata, rng = case.adata, np.random.default_rng(0)
    adata.obs["x"], adata.var["marker"] = np.arange(n_cells) % 2, case.changing & (np.cumsum(case.changing) <= 8)
    adata.obsm["arc"] = rng.normal(np.cos(np.outer(case.time, [2, 3])), 0.1)
    other = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    first, second = (FITS[name](each, root=case.root).genes.select_dtypes("number") for each in (adata, other))
    for column in ("pseudotime", "pseudotime_lower", "pseudotime_upper"):
        np.testing.assert_allclose(other.obs[column][adata.obs_names], adata.obs[column], atol=2e-3)
    np.testing.assert_allclose(second.loc[first.index], first, rtol=0.02, atol=2e-3)
