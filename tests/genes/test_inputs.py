"""Containers, hopeless genes, bad arguments and what is stored."""

from functools import partial

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import credtime as ct
from credtime.errors import InputError
from credtime.runtime import blocks, machine

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EACH = pytest.mark.parametrize(
    "test",
    [
        ct.tl.switchde,
        partial(ct.tl.switchde, published=True),
        partial(ct.tl.switchde, zero_inflated=True),
        ct.tl.trends,
        partial(ct.tl.trends, family="tobit"),
    ],
    ids=["switchde", "published", "zero-inflated", "trends", "tobit"],
)


@EACH
def test_every_container_gives_one_result(fitted, test, tmp_path):
    fitted.obs.loc[fitted.obs_names[:300], "pseudotime"] = np.nan  # leaves the first Dask block without cells
    fitted.write_h5ad(tmp_path / "a.h5ad")
    test = partial(test, mask_var=np.arange(300) < 40)
    expected, dense = test(fitted.copy()), fitted.X.toarray()
    others = [fitted[:, :], anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")]
    for matrix in (dense, sparse.csc_matrix(dense), dask.array.from_array(dense, (250, 100))):
        others.append(fitted.copy())
        others[-1].X = matrix
    for other in others:
        table = test(other)
        np.testing.assert_allclose(np.log(table["pval"]), np.log(expected["pval"]), rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(blocks.dense(others[2].X), fitted.X.toarray())
    assert "switchde" not in fitted.uns


@EACH
@pytest.mark.parametrize("scale", ["counts", "log"])
def test_hopeless_genes_say_why_and_leave_the_others_alone(annotated, test, scale):
    values = np.random.default_rng(0).poisson(np.linspace(1, 9, 100)[:, None], (100, 6))
    values[:, 0], values[:, 1], values[2:, 2], values[10:, 3], values[:10, 3] = 0, 3, 0, 0, 2
    table = test(annotated(values, t=np.arange(100)), time_key="t", scale=scale)
    assert table["status"].tolist() == ["all zero", "constant", "seen in too few cells", *["tested"] * 3]
    assert table["pval"].isna().tolist() == [True] * 3 + [False] * 3
    alone = test(annotated(values[:, 4:], t=np.arange(100)), time_key="t", scale=scale)
    np.testing.assert_allclose(np.log(table["pval"][4:]), np.log(alone["pval"]), rtol=1e-3)


@EACH
@pytest.mark.parametrize("n_times", [2, 4])
def test_tied_and_missing_times(switching, test, n_times):
    days = np.floor((switching.obs["hours"].to_numpy() - 10) / 48 * n_times)
    days[:3] = np.nan, np.inf, -np.inf
    switching.obs["days"] = days
    table = test(switching, time_key="days")
    assert np.mean(table["qval"][switching.var["moves"]] < 0.05) > 0.95
    np.testing.assert_allclose(
        np.log(table["pval"]), np.log(test(switching[3:].copy(), time_key="days")["pval"]), 1e-2, 1e-2
    )
    assert next(iter(switching.uns.values()))["n_cells_left_out"] == 3


@EACH
def test_few_cells_and_one_gene(annotated, test):
    table = test(annotated(np.arange(12)[:, None] + 0.5, t=np.arange(12)), time_key="t")
    assert table["pval"].iloc[0] < 0.01


def test_a_batch_that_is_the_time_erases_nothing(switching):
    switching.obs["day"] = np.floor(switching.obs["hours"] / 24)
    table = ct.tl.switchde(switching, time_key="day", adjust="C(day)")
    assert np.mean(table["qval"][switching.var["moves"]] < 0.05) > 0.95
    np.testing.assert_allclose(table["effect"], ct.tl.switchde(switching, time_key="day")["effect"], atol=0.05)


def test_results_follow_the_units_of_time(switching):
    hours = ct.tl.switchde(switching, time_key="hours")
    switching.obs["minutes"] = 60 * switching.obs["hours"] - 1e6
    minutes, moves = ct.tl.switchde(switching, time_key="minutes"), switching.var["moves"]
    np.testing.assert_allclose((minutes["t0_lower"][moves] + 1e6) / 60, hours["t0_lower"][moves], atol=0.01)
    np.testing.assert_allclose(minutes["k"][moves] * 60, hours["k"][moves], rtol=0.01)


def test_layer_and_adjust_come_from_the_fit(fitted):
    fitted.layers["raw"], fitted.var["highly_variable"] = fitted.X.copy(), np.arange(300) < 200
    ct.tl.trajectory(fitted, root=fitted.uns["root"], layer="raw", adjust="donor", branches=1)
    fitted.X = fitted.X * 0
    assert (ct.tl.switchde(fitted)["status"] == "tested").all()
    assert [fitted.uns["switchde"]["settings"][name] for name in ("layer", "adjust")] == ["raw", "donor"]
    ct.tl.switchde(fitted, adjust="")
    assert "adjust" not in fitted.uns["switchde"]["settings"]


def test_results_survive_a_file_and_go_with_their_fit(forked, tmp_path):
    forked.var_names = ["NA", "1e3", "a/b", "NA", *forked.var_names[4:]]
    forked.varm["pseudotime_genes"].index = forked.var_names
    forked.obs["sick"], state = forked.obs["donor"].cat.codes < 4, np.random.get_state()[1].copy()  # noqa: NPY002
    tables = {name: getattr(ct.tl, name)(forked) for name in ("switchde", "trends", "lineage_differences")}
    ct.tl.progression(forked, covariates="sick", sample_key="donor")
    ct.tl.enrichment(forked, gene_sets={"a/b": forked.var_names[:20]})
    forked.write_h5ad(tmp_path / "a.h5ad")
    back = anndata.read_h5ad(tmp_path / "a.h5ad")
    for name, table in tables.items():
        pd.testing.assert_frame_equal(back.varm[name], table, check_dtype=False, check_index_type=False)
    pd.testing.assert_frame_equal(
        ct.tl.gene_order(back), ct.tl.gene_order(forked), check_index_type=False, check_column_type=False
    )
    assert len(ct.pl.gene(back, "a/b").get_legend().get_texts()) == 2
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    ct.tl.trajectory(back, root=back.uns["root"], branches=1)
    assert all(name.startswith(("pseudotime", "root")) for name in [*back.varm, *back.obsm, *back.uns])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(ct.tl.switchde, time_key="one"), "constant"),
        (ct.tl.switchde, "Run ct.tl.trajectory"),
        (partial(ct.tl.switchde, time_key="hours", layer="nope"), "Layers"),
        (partial(ct.tl.switchde, time_key="hours", lineage="left"), "column=value"),
        (partial(ct.tl.switchde, time_key="hours", lineage="half=7"), "no cell has"),
        (partial(ct.tl.switchde, time_key="hours", key_added="hours"), "would replace"),
        (partial(ct.tl.trends, time_key="hours", family="nb"), "needs counts"),
        (partial(ct.tl.trends, time_key="hours", family="zinb"), "not one of"),
        (partial(ct.tl.trends, time_key="hours", covariates="one"), "0 columns"),
        (partial(ct.tl.trends, time_key="hours", covariates="half", sample_key="half"), "too few"),
        (partial(ct.tl.trends, time_key="hours", sample_key="one"), "too few"),
        (partial(ct.tl.lineage_differences, time_key="hours"), "Two or more"),
        (ct.tl.impute, "Run ct.tl.switchde"),
        (ct.tl.gene_order, "Run ct.tl.switchde"),
        (ct.tl.cell_order, "no draws"),
        (partial(ct.tl.enrichment, gene_sets={"set": ["TP53"]}, genes=["g1"]), "species"),
        (ct.pl.cascade, "Run ct.tl.switchde"),
    ],
)
def test_bad_arguments_are_refused_before_any_write(switching, call, message):
    switching.obs = switching.obs.assign(one=1.0, half=np.arange(400) % 2)
    with pytest.raises(InputError, match=message):
        call(switching)
    assert not [*switching.uns, *switching.varm, *switching.obsm]


def test_threads_do_not_change_the_result(monkeypatch):
    adata, tables = ct.simulate.counts(200, 1200), []
    for threads in (1, 2):
        monkeypatch.setattr(machine, "n_threads", lambda threads=threads: threads)
        tables.append((ct.tl.switchde(adata, time_key="true_time"), adata.varm["switchde_draws"]))
    pd.testing.assert_frame_equal(tables[0][0], tables[1][0])
    np.testing.assert_allclose(tables[0][1], tables[1][1])
