"""Invariances, bad input, storage and projection."""

import pickle

import anndata
import dask.array
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import credtime as ct


def refit(adata):
    ct.tl.trajectory(adata, root=adata.uns["root"])
    return adata.obs["pseudotime"]


@pytest.mark.parametrize("form", ["dense", "csc", "dask", "backed"])
def test_storage_does_not_matter(adata, fitted, form, tmp_path):
    if form == "backed":
        adata.write_h5ad(tmp_path / "x.h5ad")
        adata = anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")
    else:
        values = adata.X.toarray()
        adata.X = {"dense": values, "csc": sparse.csc_matrix(values), "dask": dask.array.from_array(values, 90)}[form]
    np.testing.assert_allclose(refit(adata), fitted.obs["pseudotime"], atol=1e-3)


def test_another_tools_pseudotime_outlives_our_fits(adata):
    adata.obs["pseudotime"] = theirs = np.arange(400.0)
    refit(adata)
    assert refit(adata).max() <= 1
    np.testing.assert_array_equal(adata.obs["pseudotime_before"], theirs)


@settings(max_examples=4)
@given(seed=st.integers(0, 100))
def test_order_of_cells_and_genes_does_not_matter(fitted_once, seed):
    original, rng = fitted_once[0], np.random.default_rng(seed)
    view = original[rng.permutation(400)][:, rng.permutation(200)]
    np.testing.assert_allclose(refit(view)[original.obs_names], original.obs["pseudotime"], atol=2e-3)


def test_threads_do_not_matter_and_nothing_else_changes(adata, monkeypatch):
    before, state, draws = adata.X.copy(), pickle.dumps(np.random.get_state()), []  # noqa: NPY002
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        refit(adata)
        draws.append(adata.obsm["pseudotime_draws"])
    np.testing.assert_allclose(*draws, atol=1e-3)
    assert (before != adata.X).nnz == 0
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


def test_a_view_leaves_its_parent_alone(adata):
    refit(adata[:, :100])
    assert "pseudotime" not in adata.obs
    assert list(adata.uns) == ["root"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"root": "cel12"}, "Nearest cells: .*'cell12'"),
        ({"root": "donor1"}, "Did you mean 'donor=donor1'"),
        ({"root": "donor=nobody"}, "holds 'donor"),
        ({"layer": "spliced"}, "does not exist. Layers"),
        ({"adjust": "batch"}, "not a column"),
        ({"adjust": "C(true_time)"}, "too little to fit"),
        ({"use_rep": "X_umap"}, "not in obsm"),
        ({"capture_time": "donor", "scale": "raw"}, "not one of"),
        ({"mask_var": ["gene1", "gene2"]}, "3 are needed"),
        ({"branches": 0}, "whole number"),
        ({"ends": ["donor=donor0", "nowhere"]}, "ends='nowhere' is not a cell"),
        ({"cycle": True, "branches": 2}, "one lineage"),
        ({"key_added": "a/b"}, "cannot be stored"),
        ({"rng": -1}, "not a seed"),
    ],
)
def test_bad_arguments_are_named_and_change_nothing(fitted, fitted_once, keywords, message):
    with pytest.raises(ct.InputError, match=message):
        ct.tl.trajectory(fitted, **keywords)
    assert fitted.obs.equals(fitted_once[0].obs)
    assert set(fitted.obsm) == set(fitted_once[0].obsm)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_located(adata, value):
    adata.X = adata.X.toarray()
    adata.X[5, 7] = value
    with pytest.raises(ct.InputError, match="cell 'cell5' and gene 'gene7'"):
        ct.tl.trajectory(adata)


def test_too_few_cells(adata):
    with pytest.raises(ct.InputError, match="8 cells"):
        ct.tl.trajectory(adata[:8])


def test_a_job_too_large_is_refused_with_its_size(adata, monkeypatch):
    monkeypatch.setattr("credtime.runtime.machine.free_memory", lambda: 1000)
    with pytest.raises(ct.InputError, match=r"would need .* GiB"):
        ct.tl.trajectory(adata)


def test_constant_and_repeated_genes(adata, rho):
    adata.X = adata.X.toarray()
    adata.X[:, 0], adata.X[:, 1] = 0, 3
    adata.var_names = ["twin"] * 20 + list(adata.var_names[20:])
    fit = ct.tl.trajectory(adata, root=adata.uns["root"])
    assert list(fit.genes["used"][:3]) == [False, False, True]
    assert rho(adata) > 0.95
    new = adata[:30].copy()
    ct.tl.project(new, reference=adata)
    np.testing.assert_allclose(new.obs["pseudotime"], adata.obs["pseudotime"][:30], atol=1e-5)


def test_a_cell_is_projected_alike_in_any_company(adata, tmp_path):
    ct.tl.trajectory(adata, root=adata.uns["root"], adjust="donor")
    adata.write_h5ad(tmp_path / "fit.h5ad")
    late = adata[(adata.obs["true_time"] > 0.8) & (adata.obs["donor"] == "donor1")].copy()[:, ::-1].copy()
    extra = anndata.AnnData(sparse.csr_matrix(np.full((late.n_obs, 1), 500.0)), late.obs[[]], {"var_names": ["new"]})
    new = anndata.concat([late, extra], axis=1, merge="first")
    ct.tl.project(new, reference=tmp_path / "fit.h5ad", key_added="again")
    for suffix in ("", "_lower", "_upper"):
        np.testing.assert_allclose(new.obs[f"again{suffix}"], late.obs[f"pseudotime{suffix}"], atol=1e-4)


def test_projection_spares_a_few_genes_but_not_many(fitted):
    new = fitted[:, 10:].copy()
    ct.tl.project(new, reference=fitted)
    assert np.corrcoef(new.obs["pseudotime"], fitted.obs["pseudotime"])[0, 1] > 0.99
    with pytest.raises(ct.InputError, match="lack 100 of the 200 genes"):
        ct.tl.project(fitted[:, 100:].copy(), reference=fitted)


def test_projection_refuses_another_scale(fitted):
    new = fitted.copy()
    new.X = np.random.default_rng(0).normal(new.X.log1p().toarray() + 3, 0.3)
    with pytest.raises(ct.InputError, match="look like log"):
        ct.tl.project(new, reference=fitted)


def test_a_later_format_is_refused(fitted):
    fitted.uns["pseudotime"]["format_version"] += 1
    with pytest.raises(ct.InputError, match="Upgrade credtime"):
        ct.tl.project(fitted.copy(), reference=fitted)


def test_code_in_a_stored_formula_is_not_run(adata, tmp_path):
    ct.tl.trajectory(adata, root=adata.uns["root"], adjust="donor")
    record, code = adata.uns["pseudotime"], f"I(open({str(tmp_path / 'ran')!r}, 'w'))"
    record["settings"]["adjust"] = record["state"]["recipe"]["adjust"]["formula"] = code
    ct.tl.project(adata.copy(), reference=adata)
    with pytest.raises(ct.InputError, match="not evaluated"):
        ct.tl.switchde(adata)
    assert not (tmp_path / "ran").exists()
