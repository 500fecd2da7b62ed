"""Values in which cells have borrowed from one another, and values that follow the totals."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest

import credtime as ct
from benchmarks import values
from credtime.inputs.expression import read_expression
from credtime.runtime.blocks import dense

BORROWING = [values.smoothed, partial(values.smoothed, steps=3), values.pooled, values.low_rank, values.integrated]


@pytest.fixture(scope="module")
def counts():
    return ct.simulate.counts(800, 300, branches=2, rng=1)


@pytest.mark.parametrize("prepare", BORROWING)
def test_they_get_effects_and_curves_but_no_pvalues(counts, prepare):
    adata = values.prepared(counts, prepare)
    table = ct.tl.trends(adata, time_key="true_time")
    assert table.filter(regex="^[pq]val").isna().all(axis=None)
    assert table["status"].str.contains("smoothed, imputed or integrated").mean() > 0.95
    assert np.mean(counts.var["kind"][table.nsmallest(20, "rank").index] != "flat") > 0.8
    assert len(ct.pl.cascade(adata, most=10).get_yticklabels()) == 10
    plt.close("all")


@pytest.mark.parametrize("prepare", [None, values.logged, values.log_tpm, values.scaled_log_tpm, values.residuals])
def test_other_values_keep_their_pvalues(counts, prepare):
    assert ct.tl.trends(values.prepared(counts, prepare), time_key="true_time")["pval"].notna().mean() > 0.95


def test_the_counts_are_tested_where_the_fit_read_smoothed_values(counts):
    adata = counts.copy()
    adata.layers["smooth"] = values.prepared(counts, values.smoothed).X
    ct.tl.trajectory(adata, root=adata.uns["root"], layer="smooth", branches=1)
    table = ct.tl.trends(adata)
    assert adata.uns["trends"]["settings"]["layer"] == "X"
    assert np.mean(table["pval"][adata.var["kind"] == "flat"] < 0.05) < 0.09
    assert not table["held_out"].any()
    adata.obs["fate"] = adata.obs["true_branch"].astype(str)
    for test in (ct.tl.switchde, partial(ct.tl.drivers, lineage_key="fate")):
        table = test(adata, layer="smooth")
        assert table["pval"].isna().all()
        assert table["effect"].notna().mean() > 0.95


def test_imputed_marrow_is_read_as_logs_and_gets_no_pvalues(shared):
    adata = ct.read(shared / "data/hca_marrow_imputed.h5ad")[::5].copy()
    adata.obs["t"] = np.linspace(0, 1, adata.n_obs)
    assert ct.tl.trends(adata, time_key="t")["pval"].isna().all()
    assert any("imputed logs" in note for note in adata.uns["trends"]["notes"])


def test_counts_come_back_from_pearson_residuals(counts):
    found = read_expression(values.prepared(counts, values.residuals), None, None)
    assert np.mean(dense(found.values.load()) == counts.X.toarray()) > 0.99


@pytest.mark.parametrize("prepare", [values.with_a_hormone, values.regularised_residuals])
def test_flat_genes_do_not_follow_the_totals(prepare):
    counts = ct.simulate.counts(3000, 400, modules=0, strength=2.5, rng=2)
    table = ct.tl.trends(values.prepared(counts, prepare), time_key="true_time", measured=True)
    assert np.mean(table["pval"][1:][counts.var["kind"][1:] == "flat"] < 0.05) < 0.09
