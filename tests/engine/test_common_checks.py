"""Every model gets the same checks from the driver."""

import numpy as np
import pytest

import credtime as ct

pytestmark = pytest.mark.filterwarnings("ignore::credtime.FitWarning")


def markers(adata):
    return adata.var_names[adata.var["kind"] == "switch"][:12]


FITS = {
    "trajectory": lambda adata, **given: ct.tl.trajectory(adata, branches=1, **given),
    "ouija": lambda adata, **given: ct.tl.ouija(adata, genes=markers(adata), **given),
    "pseudogp": lambda adata, **given: ct.tl.pseudogp(adata, use_rep="arc", **given),
    "mfa": lambda adata, **given: ct.tl.mfa(adata, branches=1, inference="variational", **given),
    "phenopath": lambda adata, **given: ct.tl.phenopath(adata, covariates="x", **given),
    "cgplvm": lambda adata, **given: ct.tl.cgplvm(adata, covariates="x", **given),
}


def cells(noise=0.1, **keywords):
    adata = ct.simulate.counts(200, 150, modules=0, rng=3, **keywords)
    adata.obs["x"] = np.arange(200) % 2
    adata.obsm["arc"] = np.random.default_rng(0).normal(np.cos(np.outer(adata.obs["true_time"], [2, 3])), noise)
    return adata


@pytest.mark.parametrize("name", FITS)
def test_an_order_that_follows_a_technical_column_and_has_no_root(name):
    adata = cells(mean_count=3)
    adata.obs["percent_mito"] = adata.obs["true_time"] ** 2
    found = FITS[name](adata).diagnostics
    assert found.has("follows_column")
    assert [finding.code for finding in found.findings].count("no_root") == 1
    assert found["median_width"] < 0.5


@pytest.mark.parametrize("name", FITS)
def test_no_fit_is_good_with_wide_intervals(name):
    adata = cells(noise=1.5, strength=0.3, mean_count=0.3)
    found = FITS[name](adata, root=adata.uns["root"]).diagnostics
    assert found["median_width"] > 0.5
    assert found.has("wide") or found.has("folds_disagree")


@pytest.mark.parametrize("name", ["ouija", "pseudogp", "phenopath", "cgplvm"])  # the others start from the root
def test_a_root_in_the_middle(name):
    adata = cells(mean_count=3)
    assert FITS[name](adata, root=adata.obs["true_time"].between(0.47, 0.53)).diagnostics.has("root_inside")
