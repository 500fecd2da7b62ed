"""Files that R wrote, by r/make.R, against the formulas in that script."""

import gzip
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import credtime as ct

FILES = Path(__file__).with_name("r")
CELLS, GENES = [f"c{i}" for i in range(1, 9)], [f"G{i}" for i in range(1, 7)]
COUNTS = pd.DataFrame(np.outer(range(1, 9), range(1, 7)) % 5, CELLS, GENES, dtype=np.float32)


@pytest.mark.parametrize("name", ["seurat4.rds", "seurat4.rda", "seurat5.rds", "seurat5_split.rds", "experiment.rds"])
def test_counts_metadata_and_embeddings(name, tmp_path):
    ct.read(FILES / name).write_h5ad(tmp_path / "copy.h5ad")
    adata = ct.read(tmp_path / "copy.h5ad")
    obs = adata.obs
    pd.testing.assert_frame_equal(adata.to_df(), COUNTS, check_index_type=False, check_column_type=False)
    assert list(obs["stage"].cat.categories[:3]) == ["early", "mid", "late"]
    assert list(obs["stage"].cat.codes) == [2, 0, 1, -1] * 2
    assert (obs["grade"] > "low").tolist() == [False, True] * 4
    assert list(obs["donor"]) == ["Zoë", "René"] * 4
    assert (obs["kept"].isna().sum(), obs["kept"].sum(), obs["taken"]["c2"]) == (1, 7, "2020-02-01")
    assert list(obs["well"].dropna()) == list("2345678")
    np.testing.assert_array_equal(obs["day"], [*range(1, 8), np.nan])
    np.testing.assert_array_equal(obs["percent.mt"], np.arange(1, 9) / 10)
    np.testing.assert_array_equal(adata.obsm["X_pca"], np.arange(1, 17).reshape(2, 8).T / 4)


def test_what_each_kind_of_object_adds():
    seurat, experiment = ct.read(FILES / "seurat4.rds"), ct.read(FILES / "experiment.rds")
    np.testing.assert_allclose(seurat.to_df("data"), np.log1p(COUNTS), rtol=1e-6)
    np.testing.assert_allclose(experiment.to_df("logcounts"), np.log1p(COUNTS), rtol=1e-6)
    assert list(seurat.obs["ident"]) == list(seurat.obs["grade"])
    assert list(experiment.var["length"]) == [10, 10, 20, 20, 20, 20]
    np.testing.assert_array_equal(ct.read(FILES / "seurat5.rds", assay="adt").to_df(), COUNTS[["G1", "G2"]] + 1)
    np.testing.assert_array_equal(ct.read(FILES / "matrix.rds").to_df().loc[CELLS, GENES], COUNTS)


def test_bare_matrices():
    for name, clues in {"dense.rds": {}, "triplets.rds": {}, "dense_by_cell.rds": {"genes": ["G1"]}}.items():
        np.testing.assert_array_equal(ct.read(FILES / name, **clues).to_df().loc[CELLS, GENES], COUNTS)
    np.testing.assert_array_equal(ct.read(FILES / "unnamed.rds").to_df(), COUNTS)
    np.testing.assert_array_equal(ct.read(FILES / "unnamed.rds", genes_in="columns").to_df(), COUNTS.T)
    with pytest.raises(ct.InputError, match="fixes it"):
        ct.read(FILES / "seurat4.rds", genes_in="columns")


def test_a_reduction_of_a_sketch_does_not_stop_a_fit():
    adata = ct.datasets.fork()
    ct.tl.trajectory(adata, root="stage=start", key_added="plain")
    adata.obsm["X_integrated.rpca"] = np.full((adata.n_obs, 2), np.nan)
    adata.obsm["X_integrated.rpca"][::4] = adata.obsm["plain_pca"][::4, :2]
    ct.tl.trajectory(adata, root="stage=start")
    np.testing.assert_array_equal(adata.obs["pseudotime"], adata.obs["plain"])


def test_a_file_that_was_gzipped_again(tmp_path):
    (tmp_path / "x.RDS.gz").write_bytes(gzip.compress((FILES / "seurat5.rds").read_bytes()))
    np.testing.assert_array_equal(ct.read(tmp_path / "x.RDS.gz").to_df(), COUNTS)


def test_merged_samples_keep_their_own_genes():
    expected = COUNTS.copy()
    expected.iloc[:3, 4:] = expected.iloc[3:, 0] = 0
    np.testing.assert_array_equal(ct.read(FILES / "seurat5_merged.rds").to_df().loc[CELLS, GENES], expected)


def test_other_contents_are_named(monkeypatch):
    with pytest.raises(ct.InputError, match=r"class 'data\.frame'"):
        ct.read(FILES / "data_frame.rds")
    with pytest.raises(ct.InputError, match="'RNA', 'ADT'"):
        ct.read(FILES / "seurat4.rds", assay="SCT")
    monkeypatch.setattr("credtime.io._r.MOST_R_BYTES", 100)
    with pytest.raises(ct.InputError, match="limit"):
        ct.read(FILES / "seurat4.rds")


@pytest.mark.parametrize("name", ["seurat4.rda", "seurat5.rds", "experiment.rds", "data_frame.rds"])
@given(share=st.floats(0.05, 0.999))
def test_a_truncated_file_is_called_so(tmp_path_factory, name, share):
    whole, path = (FILES / name).read_bytes(), tmp_path_factory.mktemp("cut") / name
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ct.InputError, match="truncated"):
        ct.read(path)


@settings(max_examples=100)
@given(at=st.integers(0, 10**6), byte=st.integers(0, 255))
def test_no_damaged_byte_gives_a_traceback(tmp_path_factory, at, byte):
    data = bytearray(gzip.decompress((FILES / "seurat5_split.rds").read_bytes()))
    data[at % len(data)] = byte
    path = tmp_path_factory.mktemp("damaged") / "x.rds"
    path.write_bytes(data)
    try:
        ct.read(path).X.check_format()
    except ct.InputError as error:
        message = str(error)
        assert "x.rds" in message


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("seurat3_pbmc.rds", "x@assays$RNA@counts, x@meta.data, x@reductions$UMAP@cell.embeddings"),
        ("sce_pbmc.rds", "x@assays@data@listData$counts, x@colData@listData, x@int_colData$reducedDims$UMAP"),
    ],
)
def test_real_objects_equal_what_r_holds(shared, tmp_path, name, parts):
    if not shutil.which("Rscript"):
        pytest.skip("needs R")
    path = shared / "data" / "raw" / name
    script = (
        f"library(Matrix); x <- readRDS('{path}'); parts <- list({parts}); parts[[1]] <- t(as.matrix(parts[[1]]));"
        "for (i in 1:3) write.csv(parts[[i]], paste0(i, '.csv'))"
    )
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True, capture_output=True)
    counts, about, umap = (pd.read_csv(tmp_path / f"{i}.csv", index_col=0) for i in (1, 2, 3))
    adata = ct.read(path)
    assert list(adata.var_names) == list(counts)
    np.testing.assert_array_equal(adata.to_df(), counts)
    np.testing.assert_allclose(adata.obsm["X_umap"], umap)
    for column in about:
        pd.testing.assert_series_equal(adata.obs[column].astype(about[column].dtype), about[column], check_index=False)
