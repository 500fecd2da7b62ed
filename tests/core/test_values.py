"""What the values are, which matrix is read, and which features are genes."""

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from scipy import sparse, stats

import credtime as ct
from credtime.inputs.expression import read_expression
from credtime.inputs.features import other_features
from credtime.inputs.reference import read_new_cells
from credtime.prepare.genes import describe_expression
from credtime.runtime.blocks import dense

RANDOM = np.random.default_rng(0)
RATES = RANDOM.lognormal(-1, 1.5, 400) * RANDOM.lognormal(0, 0.5, (150, 1))
COUNTS = RANDOM.poisson(RATES * RANDOM.gamma(5, 0.2, RATES.shape)).astype(float)
TOTALS = COUNTS.sum(axis=1, keepdims=True)
CP10K = 1e4 * COUNTS / TOTALS
CORRECTED = np.maximum(COUNTS - 0.08 * TOTALS * COUNTS.sum(axis=0) / COUNTS.sum(), 0)
PER_LENGTH = COUNTS / RANDOM.lognormal(0, 1, 400)
TPM = 1e6 * PER_LENGTH / PER_LENGTH.sum(axis=1, keepdims=True)
LOGS = np.log1p(CP10K)

FORMS = {
    "normalised": CP10K,
    "shares": COUNTS / TOTALS,
    "size factors": COUNTS / RANDOM.lognormal(0, 0.4, (150, 1)),
    "logged": LOGS,
    "logged twice": np.log1p(LOGS),
    "log2 CPM": np.log2(1 + 100 * CP10K),
    "log10": np.log10(1 + CP10K),
    "another pseudocount": np.log2(0.1 + CP10K),
    "not normalised": np.log1p(COUNTS),
    "centred log ratios": np.log1p(COUNTS) - np.log1p(COUNTS).mean(axis=1, keepdims=True),
    "square roots": np.sqrt(CP10K),
    "half of the cells": np.where(np.arange(150)[:, None] % 2, LOGS, COUNTS),
}


def read(values, scale=None):
    return read_expression(AnnData(values), None, scale)


def matrix(expression):
    return dense(expression.values.load())


@pytest.mark.parametrize("form", FORMS)
def test_counts_are_recovered_exactly(form):
    expression = read(FORMS[form].astype(np.float32))
    assert expression.scale == "counts"
    np.testing.assert_array_equal(matrix(expression), COUNTS)
    np.testing.assert_array_equal(expression.survey.totals, TOTALS[:, 0])


@pytest.mark.parametrize("values", [LOGS.astype(np.float16), LOGS.round(3), (100 * CP10K).round()])
def test_counts_survive_low_precision(values):
    assert np.mean(matrix(read(values)) == COUNTS) > 0.995


@pytest.mark.parametrize("values", [CORRECTED, np.log1p(1e4 * CORRECTED / CORRECTED.sum(axis=1, keepdims=True))])
def test_corrected_counts_become_whole_and_keep_their_shares(values):
    found = matrix(read(values))
    assert (found == np.round(found)).all()
    rare = COUNTS.mean(axis=0) < 0.3  # where rounding to the nearest would undo the correction
    assert found[:, rare].sum() / found.sum() == pytest.approx(CORRECTED[:, rare].sum() / CORRECTED.sum(), rel=0.02)


@pytest.mark.parametrize("values", [LOGS, CORRECTED])
def test_every_layout_and_order_gives_the_same_counts(values, tmp_path):
    adata = AnnData(sparse.csr_matrix(values, dtype=np.float32))
    adata.write_h5ad(tmp_path / "cells.h5ad")
    expected = matrix(read_expression(adata, None, None))
    on_dask = AnnData(dask.array.from_array(values.astype(np.float32), chunks=(40, 400)))
    for other in (on_dask, anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r"), AnnData(adata.X.tocsc())):
        np.testing.assert_array_equal(matrix(read_expression(other, None, None)), expected)
    np.testing.assert_array_equal(matrix(read_expression(adata[::-2].copy(), None, None)), expected[::-2])


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        (TPM, "linear"),
        (TPM / 1e6, "linear"),
        (np.log2(1 + TPM), "log"),
        (np.log2(1 + TPM).round(1), "log"),
        (np.where(TPM.max() == TPM, 900, np.log2(1 + TPM)), "log"),
        (np.where(COUNTS.max() == COUNTS, -1, COUNTS), "counts"),
        (RANDOM.normal(RANDOM.uniform(5, 12, 400), 1, (150, 400)), "log"),
        (stats.zscore(LOGS[:, LOGS.any(axis=0)]), "log"),
    ],
)
def test_the_scale_is_told_by_structure_and_not_by_one_extreme(values, scale):
    assert read(values).scale == scale


def test_a_given_scale_is_obeyed():
    np.testing.assert_allclose(matrix(read(LOGS, "log")), LOGS, rtol=1e-6)
    np.testing.assert_allclose(matrix(read(CP10K, "linear")), CP10K, rtol=1e-6)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.where(np.arange(150)[:, None] % 2, np.log2(1 + TPM), COUNTS), "whole counts in 75 cells"),
        (np.where(np.arange(150)[:, None] % 3, LOGS, np.log2(1 + CP10K)), "natural logs in some cells"),
        (RANDOM.lognormal(3, 2, (150, 30)) + RANDOM.normal(0, 20, (150, 30)), "as low as -"),
    ],
)
def test_values_that_cannot_be_told_name_the_cause(values, cause):
    with pytest.raises(ct.InputError, match=f"{cause}.*scale="):
        read(values)
    assert read(values, "log").scale == "log"


def after_scanpy(keep_raw):
    adata = AnnData(sparse.csr_matrix(COUNTS, dtype=np.float32))
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    if keep_raw:
        adata.raw = adata.copy()
    adata = adata[:, :100].copy()
    adata.X = adata.X.toarray()
    sc.pp.scale(adata, max_value=10)
    return adata


def test_raw_gives_the_counts_and_the_depth_of_all_its_genes():
    expression = read_expression(after_scanpy(keep_raw=True), None, None)
    assert expression.layer == ".raw"
    np.testing.assert_array_equal(matrix(expression), COUNTS[:, :100])
    np.testing.assert_array_equal(expression.survey.totals, TOTALS[:, 0])


def test_scaling_is_undone_by_the_means_in_var():
    assert np.mean(matrix(read_expression(after_scanpy(keep_raw=False), None, None)) == COUNTS[:, :100]) > 0.99


def test_a_few_normalised_markers_keep_their_normalisation():
    markers = np.argsort(-COUNTS.mean(axis=0))[60:80]
    np.testing.assert_allclose(dense(read(LOGS[:, markers]).logged().load()), LOGS[:, markers], rtol=1e-6)


def test_names_of_other_features():
    others = ["ERCC-00002", "ERCC.00130", "SIRV101", "CD4_TotalSeqB", "adt_CD8", "HTO-1", "chr1:10-500", "__no_feature"]
    genes = ["ERCC1", "ERCC6L2", "adt-1", "CD4", "PROT1", "HTR2A", "CHRM1", "MT-CO1", "SIRT1", "Spic"]
    assert list(other_features(pd.DataFrame(index=[*others, *genes])) != "") == [True] * 8 + [False] * 10
    assert not other_features(pd.DataFrame({"feature_type": ["protein_coding", "lncRNA"] * 5}, genes)).any()
    assert not other_features(pd.DataFrame({"feature_types": "Antibody Capture"}, genes)).any()


@pytest.fixture(scope="module")
def plain():
    adata = ct.simulate.counts(300, 200, mean_count=1, rng=1)
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=1)
    ct.tl.switchde(adata)
    return adata


def test_a_prepared_object_gives_the_results_of_its_counts(plain):
    antibodies = np.random.default_rng(1).lognormal(5, 1, (300, 5))
    types = ["Gene Expression"] * 200 + ["Antibody Capture"] * 5
    var = pd.DataFrame({"feature_types": types}, [*plain.var_names, *"ABCDE"])
    counts = dense(plain.X)
    adata = AnnData(np.hstack([np.log1p(1e4 * counts / counts.sum(axis=1)[:, None]), antibodies]), plain.obs[[]], var)
    adata.raw = adata.copy()
    adata.X = stats.zscore(adata.X + 1e-9 * antibodies[:, :1])
    fit = ct.tl.trajectory(adata, root=plain.uns["root"], branches=1)
    assert "5 of type 'Antibody Capture'" in " ".join(fit.notes)
    np.testing.assert_allclose(adata.obs["pseudotime"], plain.obs["pseudotime"], atol=1e-3)
    table = ct.tl.switchde(adata)
    assert list(table["status"][200:]) == ["not a gene"] * 5
    assert table["pval"][:200].corr(plain.varm["switchde"]["pval"], method="spearman") > 0.99
    assert ct.tl.switchde(adata, mask_var=["A", *plain.var_names], scale="log")["status"]["A"] == "tested"
    for new, reference in ((adata[:20].copy(), plain), (plain[:20].copy(), adata)):
        ct.tl.project(new, reference=reference)
        np.testing.assert_allclose(new.obs["pseudotime"], plain.obs["pseudotime"][:20], atol=0.01)


def test_gene_tests_follow_a_matrix_that_was_scaled_after_the_fit(plain):
    adata = plain.copy()
    adata.raw = plain.copy()
    adata.X = stats.zscore(dense(adata.X) + 1e-9 * np.arange(300)[:, None])
    np.testing.assert_allclose(ct.tl.switchde(adata)["pval"], plain.varm["switchde"]["pval"], rtol=1e-4)


@pytest.mark.parametrize("values", [COUNTS, LOGS])
def test_a_small_panel_takes_its_depth_from_obs(values):
    markers = np.argsort(-COUNTS.mean(axis=0))[60:80]
    adata = AnnData(values[:, markers])
    adata.obs["nCount_RNA"] = TOTALS[:, 0]
    expression = read_expression(adata, None, None)
    np.testing.assert_allclose(expression.size, TOTALS[:, 0] / np.median(TOTALS))
    assert np.mean(matrix(expression) == COUNTS[:, markers]) > 0.98
    described = describe_expression(expression, np.arange(20))
    np.testing.assert_allclose(read_new_cells(adata[:1].copy(), described, None).expression.size, expression.size[:1])


def test_genes_with_no_value_are_left_out():
    expression = read(np.where(np.arange(400) == 7, np.nan, LOGS))
    assert np.flatnonzero(expression.left_out) == [7]
    assert "no value in any cell" in expression.notes[-1]


@pytest.mark.parametrize("scaled", [False, True])
def test_flat_genes_stay_flat_in_tpm_when_depth_and_detection_rise(scaled):
    random = np.random.default_rng(3)
    time, rising = random.random((800, 1)), np.arange(600) < 120
    rates = random.lognormal(-0.5, 1.3, 600) * random.lognormal(0, 0.4, (800, 1)) * (1 + 2 * time)
    per_length = random.poisson(rates * np.where(rising, 0.2 + 1.6 * time, 1)) / random.lognormal(0, 0.8, 600)
    logs = np.log2(1 + 1e6 * per_length / per_length.sum(axis=1, keepdims=True))
    adata = AnnData(stats.zscore(logs) if scaled else logs)
    adata.obs["day"] = time[:, 0]
    table = ct.tl.trends(adata, time_key="day", measured=True)
    assert np.mean(table["qval"][~rising] < 0.05) < 0.06  # most of them, with no allowance for depth
    assert np.mean(table["qval"][rising] < 0.05) > 0.85


def test_logs_of_corrected_counts_keep_their_fractions():
    totals = CORRECTED.sum(axis=1, keepdims=True)
    expected = np.log1p(CORRECTED / totals * np.median(totals))
    np.testing.assert_allclose(dense(read(CORRECTED).logged().load()), expected, rtol=1e-5)
