"""Layouts, covariates as people write them, storage and projection, for both models."""

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import credtime as ct
from credtime.errors import InputError
from credtime.prepare.formula.design import design
from credtime.prepare.formula.replay import describe_design, replay

both = pytest.mark.parametrize("model", [ct.tl.phenopath, ct.tl.cgplvm], ids=["phenopath", "cgplvm"])


@pytest.fixture
def adata():
    return ct.simulate.phenopath(240, 100, counts=True)


@both
def test_every_layout_gives_the_same_fit_and_is_left_unchanged(model, adata, tmp_path):
    keywords = {"covariates": "condition", "root": adata.uns["root"]}
    counts = adata.X.copy()
    adata.write_h5ad(tmp_path / "counts.h5ad")
    others = [anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r"), anndata.concat([adata, adata[:5]])[:240]]
    for values in (counts.toarray(), counts.tocsc(), da.from_array(counts.toarray(), chunks=(130, 60))):
        others.append(anndata.AnnData(values, adata.obs.copy(), adata.var.copy()))
    expected = model(adata, **keywords)
    assert (counts != adata.X).nnz == 0
    for other in others:
        fit = model(other, **keywords)
        np.testing.assert_allclose(fit.posterior["pseudotime"], expected.posterior["pseudotime"], atol=2e-3)
        np.testing.assert_array_equal(fit.genes["significant"], expected.genes["significant"])


def test_a_covariate_may_be_strings_categories_booleans_or_numbers(adata):
    treated = adata.obs["x"].to_numpy() > 0
    words = np.where(treated, "yes", "no")
    fits = []
    for values in (words, pd.Categorical(words, ["never", "no", "yes"]), treated, treated.astype(int)):
        adata.obs["drug/dose 1"] = values
        fits.append(ct.tl.phenopath(adata, covariates="drug/dose 1", root=adata.uns["root"]))
        np.testing.assert_allclose(fits[-1].genes["beta"], fits[0].genes["beta"])
    assert any("reference level of drug/dose 1 is 'no'" in note for note in fits[1].notes)


@both
@pytest.mark.parametrize("lonely", ["a first level", "z last level"])
def test_a_level_with_one_cell_spoils_no_other(model, adata, lonely):
    adata.obs["condition"] = [lonely, *adata.obs["condition"][1:]]
    genes = model(adata, covariates="condition").genes
    assert np.isfinite(adata.obs["pseudotime"]).all()
    assert genes["significant"].sum() > 30
    if "term" in genes:
        assert (genes["status"][genes["term"].str.contains(lonely)] == "too few replicates").all()


@both
def test_unusable_genes_say_why(model):
    adata = ct.simulate.phenopath(240, 100)
    adata.X[:, :3] = np.column_stack([np.zeros(240), np.ones(240), adata.obs["x"]])
    genes = model(adata, covariates="x", mask_var=np.arange(100) != 3).genes
    assert list(genes["status"][:5]) == ["all zero", "constant", "explained by covariates", "not in mask_var", "ok"]
    assert genes["pval"].isna().sum() == 4
    assert genes["significant"].dtype == bool


def test_a_collinear_covariate_is_dropped_by_name(adata):
    fit = ct.tl.phenopath(adata, covariates="x + condition")
    assert set(fit.genes["term"]) == {"x"}
    assert any("dropped 'condition[T.treated]'" in note for note in fit.notes)


@both
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "covariates= is needed"),
        ({"covariates": "conditon"}, "Nearest: 'condition'"),
        ({"covariates": "gaps"}, "'gaps' has no value for 1 cells, the first being 'cell5'"),
        ({"covariates": "same"}, "'same' has the same value"),
        ({"covariates": "name"}, "'name' has 240 levels"),
        ({"covariates": "x", "adjust": "condition"}, "'x' is fixed by adjust"),
        ({"covariates": "x", "sample_key": "nobody"}, "'nobody' is not a column"),
        ({"covariates": "x", "layer": "absent"}, "does not exist"),
        ({"covariates": "x", "mask_var": ["gene1"]}, "at least 3"),
        ({"covariates": "x", "root": "nowhere"}, "not a cell"),
    ],
)
def test_bad_input_is_refused_before_any_write(model, adata, keywords, message):
    adata.obs = adata.obs.assign(gaps=adata.obs["x"].where(adata.obs_names != "cell5"), same="a", name=adata.obs_names)
    with pytest.raises(InputError, match=message):
        model(adata, **keywords)
    assert "pseudotime" not in adata.obs
    assert "pseudotime" not in adata.uns


@both
def test_a_saved_fit_places_cells_alike_in_any_company(model, adata, tmp_path):
    random = np.random.default_rng(0)
    adata.obs = adata.obs.assign(
        age=random.uniform(20, 80, 240), batch=random.choice(list("abc"), 240), donor=np.arange(240) % 12
    )
    new = adata.copy()
    model(adata, covariates="condition + np.log(age)", adjust="batch", sample_key="donor", root=adata.uns["root"])
    adata.write_h5ad(tmp_path / "fit.h5ad")
    reference = anndata.read_h5ad(tmp_path / "fit.h5ad")
    late = new[(new.obs["true_time"] > 1) & (new.obs["x"] > 0)].copy()[:, ::-1].copy()
    one, fewer = late[:1].copy(), new[:, 10:].copy()
    for cells in (new, late, one, fewer):
        ct.tl.project(cells, reference=reference)
    np.testing.assert_allclose(new.obs["pseudotime"], adata.obs["pseudotime"], atol=0.02)
    for cells in (late, one):
        np.testing.assert_allclose(cells.obs["pseudotime"], new.obs["pseudotime"][cells.obs_names], atol=1e-5)
    assert np.corrcoef(fewer.obs["pseudotime"], new.obs["pseudotime"])[0, 1] > 0.98
    one.obs["condition"] = "unheard of"
    with pytest.raises(InputError, match="never saw"):
        ct.tl.project(one, reference=reference)


def test_new_patients_need_no_survival_or_capture_time(tmp_path):
    adata = ct.simulate.survival(150, 60)
    adata.obs["stage"] = adata.obs["true_time"].round()
    known, bare = adata.copy(), anndata.AnnData(adata.X, var=adata.var)
    ct.tl.phenopath(adata, survival=("survival_time", "event"), capture_time="stage", dimensions=2)
    adata.write_h5ad(tmp_path / "fit.h5ad")
    for cells in (known, bare):
        ct.tl.project(cells, reference=anndata.read_h5ad(tmp_path / "fit.h5ad"))
    np.testing.assert_allclose(known.obs["pseudotime"], adata.obs["pseudotime"], atol=0.02)
    assert np.corrcoef(bare.obs["pseudotime"], adata.obs["true_time"])[0, 1] > 0.95


@both
@pytest.mark.parametrize("slot", ["covariates", "adjust"])
def test_a_stored_formula_runs_no_code(model, adata, tmp_path, slot):
    adata.obs["batch"] = np.arange(240) < 100
    new = adata.copy()
    model(adata, covariates="x", adjust="batch")
    state = adata.uns["pseudotime"]["state"]
    stored = (state["recipe"] if slot == "adjust" else state)[slot]
    del stored["trees"]  # as in format 1, which has only the formula
    stored["names"] = [f"I(np.save({str(tmp_path / 'ran.npy')!r}, x))"]
    stored["factors"] = stored["levels"] = []
    stored["formula"] = f"x + I(np.save({str(tmp_path / 'ran.npy')!r}, x))"
    with pytest.raises(InputError, match="not evaluated"):
        ct.tl.project(new, reference=adata)
    assert not list(tmp_path.iterdir())


@given(
    st.sampled_from(["a * b", "C(n) + np.log(b)", "`c d` + I(b ** 2)", "a:b"]),
    st.lists(st.integers(0, 29), min_size=1, max_size=6),
)
def test_a_replayed_formula_gives_the_rows_of_the_original(formula, rows):
    random = np.random.default_rng(0)
    obs = pd.DataFrame(
        {
            "a": random.choice(list("uvw"), 30),
            "b": random.random(30),
            "n": np.arange(30) % 3,
            "c d": random.random(30) < 0.5,
        }
    )
    original = design(obs, formula, "covariates")
    np.testing.assert_allclose(replay(obs.iloc[rows], describe_design(original), "covariates"), original.matrix[rows])


def test_sparse_counts_stay_sparse(monkeypatch):
    adata = ct.simulate.phenopath(3000, 200, counts=True)
    densified, toarray = [], sparse.csr_array.toarray
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda self: densified.append(self.shape[0]) or toarray(self))
    ct.tl.phenopath(adata, covariates="x")
    assert max(densified) * adata.n_vars <= 2**17  # one tile of values
