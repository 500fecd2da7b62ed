import gzip
import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import io, sparse

import credtime as ct
from credtime.runtime.blocks import Blocks, dense


@pytest.fixture
def adata():
    adata = ct.simulate.counts(40, 12)
    adata.layers["dense"], adata.layers["by_gene"] = adata.X.toarray(), adata.X.tocsc()
    adata.obsp["graph"] = sparse.eye(40, format="csr")
    adata.raw = adata
    return adata


def write_10x(folder, adata, prefix="", kinds=None):
    io.mmwrite(folder / f"{prefix}matrix.mtx", adata.X.T)
    (folder / f"{prefix}barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(adata.obs_names).encode()))
    features = pd.DataFrame({"id": adata.var_names, "name": ["NA", "NA", *adata.var_names[2:]], "kind": kinds})
    features.dropna(axis=1).to_csv(folder / f"{prefix}features.tsv", sep="\t", header=False, index=False)


@pytest.mark.parametrize("matrices", ["auto", "memory", "disk", "dask"])
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_matrices_are_the_same_wherever_they_stay(tmp_path, adata, kind, matrices):
    getattr(adata, f"write_{kind}")(tmp_path / f"data.{kind}")
    found = ct.read(tmp_path / f"data.{kind}", matrices=matrices)
    assert sparse.issparse(found.X) == (matrices in ("auto", "memory"))
    for matrix in (found.X, found.raw.X, found.layers["dense"], found.layers["by_gene"]):
        np.testing.assert_array_equal(dense(Blocks.of(matrix).load()), adata.layers["dense"])
    assert found.uns["root"] == adata.uns["root"]
    assert list(found.obs["donor"]) == list(adata.obs["donor"])


def test_large_matrices_stay_on_disk_until_asked_for(tmp_path, adata, monkeypatch):
    monkeypatch.setattr("credtime.io._containers.MOST_BYTES_IN_MEMORY", 100)
    adata.write_h5ad(tmp_path / "data.h5ad")
    found = ct.read(tmp_path / "data.h5ad")
    assert isinstance(found.layers["dense"], h5py.Dataset)
    np.testing.assert_array_equal(found.to_memory().layers["dense"], adata.layers["dense"])


def test_truncated_containers_are_refused(tmp_path, adata):
    adata.write_h5ad(tmp_path / "data.h5ad")
    adata.write_zarr(tmp_path / "data.zarr")
    write_10x(tmp_path, adata)
    for path in (tmp_path / "data.h5ad", tmp_path / "matrix.mtx"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    next(p for p in (tmp_path / "data.zarr" / "X" / "data").rglob("0") if p.is_file()).unlink()
    for name in ("data.h5ad", "data.zarr", "matrix.mtx"):
        with pytest.raises(ct.InputError, match="truncated"):
            ct.read(tmp_path / name)


def test_10x_folders_keep_names_and_drop_antibodies(tmp_path, adata):
    write_10x(tmp_path, adata, "GSM1_", ["Gene Expression"] * 11 + ["Antibody Capture"])
    found = ct.read(tmp_path)
    assert list(found.var_names[:3]) == ["NA", "NA", "gene2"]
    np.testing.assert_array_equal(found.X.toarray(), adata.layers["dense"][:, :11])


def test_10x_files_that_do_not_belong_together(tmp_path, adata):
    write_10x(tmp_path, adata)
    (tmp_path / "features.tsv").write_text("a\nb\n")
    with pytest.raises(ct.InputError, match="12 × 40, but there are 2 features"):
        ct.read(tmp_path)


@pytest.mark.parametrize(("name", "cause"), [("x.rds", "saveRDS"), ("x.h5ad", "HDF5"), ("x.xlsx", "Excel")])
def test_other_files_get_advice(tmp_path, name, cause):
    (tmp_path / name).write_bytes(b"\x00\x01binary")
    with pytest.raises(ct.InputError, match=cause):
        ct.read(tmp_path / name)
    with pytest.raises(ct.InputError, match=f"does not exist.*{name}"):
        ct.read(tmp_path / f"x{name}")
    with pytest.raises(ct.InputError, match="nor does the folder"):
        ct.read(tmp_path / "absent" / name)


def test_indices_outside_the_matrix_are_refused(tmp_path, adata):
    adata.write_h5ad(tmp_path / "data.h5ad")
    with h5py.File(tmp_path / "data.h5ad", "a") as file:
        file["X/indices"][0] = 10**6
    with pytest.raises(ct.InputError, match="damaged"):
        ct.read(tmp_path / "data.h5ad")


def write_chunked(path, values, layer):
    group = zarr.open_group(path, mode="w", zarr_format=3)
    anndata.io.write_elem(group, "/", anndata.AnnData(np.ones_like(values)))
    name = f"layers/{layer}" if layer else "X"
    group.create_array(name, data=values, chunks=(10, 4), overwrite=True)
    return path / name


@pytest.mark.parametrize(
    ("layer", "lost"), [(None, "c/1/1"), (None, "c/2"), (None, "c"), ("counts", "c/0/0"), ("spliced", "c/1/1")]
)
def test_a_lost_chunk_of_a_dense_matrix_is_refused(tmp_path, layer, lost):
    lost = write_chunked(tmp_path / "x.zarr", np.ones((40, 12)), layer) / lost
    shutil.rmtree(lost) if lost.is_dir() else lost.unlink()
    with pytest.raises(ct.InputError, match="lacks chunks"):
        ct.read(tmp_path / "x.zarr")


@pytest.mark.parametrize(("layer", "zeros"), [(None, np.s_[:, :4]), ("spliced", np.s_[10:]), ("spliced", np.s_[:])])
def test_genes_never_seen_and_cells_without_a_layer_are_not_taken_for_lost(tmp_path, layer, zeros):
    values = np.ones((40, 12))
    values[zeros] = 0
    write_chunked(tmp_path / "x.zarr", values, layer)
    np.testing.assert_array_equal(ct.read(tmp_path / "x.zarr").to_df(layer), values)


@pytest.mark.parametrize("lost", ["X/indices", "X/indptr", "layers/by_gene/indices", "raw/X/data"])
def test_a_lost_chunk_of_a_sparse_matrix_is_refused(tmp_path, adata, lost):
    adata.write_zarr(tmp_path / "x.zarr")
    next(file for file in (tmp_path / "x.zarr" / lost).rglob("0") if file.is_file()).unlink()
    with pytest.raises(ct.InputError, match=f"lacks chunks of /{lost}"):
        ct.read(tmp_path / "x.zarr", matrices="disk")


@pytest.mark.parametrize("name", ["X/data", "layers/dense"])
def test_a_matrix_of_an_h5ad_file_that_was_half_written_is_refused(tmp_path, adata, name):
    adata.write_h5ad(tmp_path / "x.h5ad")
    with h5py.File(tmp_path / "x.h5ad", "a") as file:
        values = file.pop(name)[...]
        half = file.create_dataset(name, values.shape, values.dtype, chunks=(4,) * values.ndim)
        half[:20], half[(-1,) * values.ndim] = values[:20], 1
    with pytest.raises(ct.InputError, match="lacks chunks"):
        ct.read(tmp_path / "x.h5ad")
