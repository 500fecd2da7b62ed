"""Refits on subsamples tell a firm order from one that is noise."""

import numpy as np
import pytest

import credtime as ct
from benchmarks.drawn import drawn

pytestmark = pytest.mark.filterwarnings("ignore::credtime.FitWarning")

FITS = {
    "trajectory": lambda adata, root: ct.tl.trajectory(adata, root=root, branches=1),
    "masked root": lambda adata, root: ct.tl.trajectory(adata, root=adata.obs["true_time"] < 0.05, branches=1),
    "phenopath": lambda adata, root: ct.tl.phenopath(adata, covariates="x", mask_var=np.arange(200) < 180),
    "mfa": lambda adata, root: ct.tl.mfa(adata, root=root, branches=1),
    "pseudogp": lambda adata, root: ct.tl.pseudogp(adata, root=root, use_rep="arc"),
    "ouija": lambda adata, root: ct.tl.ouija(
        adata, root=root, mask_var=(adata.var["kind"] == "switch") & (np.arange(200) < 60), strength={}
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_a_clear_order_is_stable_under_every_model(name, tmp_path):
    adata = ct.simulate.counts(200, 200, modules=0, rng=3)
    adata.obs["x"] = np.arange(200) % 2
    adata.obsm["arc"] = np.random.default_rng(0).normal(np.cos(np.outer(adata.obs["true_time"], [2, 3])), 0.1)
    FITS[name](adata, adata.uns["root"])
    adata.write_h5ad(tmp_path / "fit.h5ad")
    found = ct.tl.stability(ct.read(tmp_path / "fit.h5ad"), n_fits=2)
    assert found.fits["agreement"].min() > 0.9
    assert found.times.notna().mean().between(0.8, 0.83).all()
    assert found.spread.median() < 0.05


def test_an_order_of_noise_is_not():
    adata = ct.simulate.counts(200, 200, dynamic=0, modules=0)
    ct.tl.trajectory(adata, branches=1)
    before = adata.obs.copy()
    assert ct.tl.stability(adata, n_fits=3, fraction=0.5).fits["agreement"].median() < 0.7
    assert adata.obs.equals(before)


def test_a_loop_is_compared_up_to_a_turn():
    adata = ct.simulate.counts(300, 200, cycle=True, modules=0)
    ct.tl.trajectory(adata, cycle=True)
    found = ct.tl.stability(adata, n_fits=2)
    assert found.fits["agreement"].min() > 0.9
    assert found.spread.median() < 0.05


@pytest.mark.parametrize("keywords", [{"fraction": 80}, {"n_fits": 1}, {"key": "absent"}])
def test_bad_arguments_are_named(keywords):
    adata = ct.simulate.counts(60, 60)
    ct.tl.trajectory(adata, branches=1)
    with pytest.raises(ct.InputError, match=str(next(iter(keywords.values())))):
        ct.tl.stability(adata, **keywords)


@pytest.mark.parametrize("form", ["lists of unequal length", "a mask in a list", "named masks"])
def test_starts_and_ends_in_any_form_reach_the_subsamples(form):
    adata = drawn("A>B B>C B>D", n_cells=400)
    a, c, d = ((adata.obs["node"] == node).to_numpy() for node in "ACD")
    root, ends = {
        "lists of unequal length": ("node=A", ["node=C", list(adata.obs_names[d][:2])]),
        "a mask in a list": ("node=A", [c, "node=D"]),
        "named masks": ({"stem": a}, {"C": c, "D": d}),
    }[form]
    ct.tl.trajectory(adata, root=root, ends=ends)
    fits = ct.tl.stability(adata, n_fits=2).fits
    assert list(fits["lineages"]) == [2, 2]
    assert fits["agreement"].min() > 0.9
