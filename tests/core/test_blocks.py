import io

import anndata
import dask.array
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from credtime import InputError, read
from credtime.numerics.products import product
from credtime.prepare.values.survey import survey, tidy
from credtime.runtime.blocks import Blocks, dense, nonzeros
from credtime.runtime.disk import StoredVector


def matrix(seed, shape=(60, 17)):
    rng = np.random.default_rng(seed)
    return (rng.poisson(3, shape) * (rng.random(shape) < 0.3)).astype(np.float64)


FORMS = {
    "dense": np.asarray,
    "fortran": np.asfortranarray,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "dask": lambda x: dask.array.from_array(x, chunks=(7, 5)),
    "dask_csr": lambda x: dask.array.from_array(x, chunks=(7, -1)).map_blocks(sparse.csr_matrix),
}


@pytest.mark.parametrize("form", FORMS)
@given(seed=st.integers(0, 1000))
def test_operations_match_numpy(form, seed):
    x, rng = matrix(seed), np.random.default_rng(seed)
    keep, genes, weight = rng.random(60) < 0.4, rng.permutation(17)[:6], rng.random(60)
    blocks = Blocks.of(FORMS[form](x)).columns(genes).rows(keep)
    expected = x[keep][:, genes]
    np.testing.assert_array_equal(dense(blocks.cached().load()), expected)
    product, count = blocks.sum(lambda block, w: (block.T @ w, len(w)), weight[keep])
    np.testing.assert_allclose(product, expected.T @ weight[keep])
    assert count == keep.sum()


@pytest.mark.parametrize("form", ["dense", "csr", "csc"])
def test_backed_file_is_read_in_several_blocks(form, tmp_path):
    x = np.random.default_rng(0).poisson(2, (3000, 500)).astype(np.float32)
    anndata.AnnData(FORMS[form](x)).write_h5ad(tmp_path / "x.h5ad")
    blocks = Blocks.of(anndata.read_h5ad(tmp_path / "x.h5ad", backed="r").X)
    assert len(blocks.parts) > 1
    np.testing.assert_array_equal(blocks.stack(lambda block: block @ np.ones(500)), x.sum(axis=1))


@pytest.mark.parametrize("share", [0, 0.003, 0.5])
@pytest.mark.parametrize(("form", "store"), [("dense", None), ("csr", None), ("csr", "gzip"), ("csr", "zarr")])
def test_chosen_rows_of_a_file_are_those_in_memory(form, store, share, tmp_path):
    rng = np.random.default_rng(0)
    x, weight = rng.poisson(2, (3000, 500)).astype(np.float32), rng.random(3000, np.float32)
    adata, path = anndata.AnnData(FORMS[form](x)), tmp_path / ("x.zarr" if store == "zarr" else "x.h5ad")
    adata.write_zarr(path) if store == "zarr" else adata.write_h5ad(path, compression=store)
    first = rng.random(3000) < share
    second = rng.random(first.sum()) < 0.7
    blocks = Blocks.of(read(path, matrices="disk").X).then(lambda block, w: dense(block) * w[:, None], weight)
    np.testing.assert_array_equal(blocks.rows(first).rows(second).load(), (x * weight[:, None])[first][second])


@pytest.mark.parametrize("chunks", [None, (7,)])
def test_runs_of_a_plain_dataset_are_what_hdf5_reads(chunks, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        values = file.create_dataset("x", (100,), ">i8", chunks=chunks)
        for at in np.random.default_rng(0).permutation(100):  # so that the chunks lie in no order
            values[at] = at
            file.flush()
    with h5py.File(tmp_path / "x.h5") as file:
        stored = StoredVector(file["x"])
        assert stored.runs(np.array([3, 20, 20, 61]), np.array([20, 20, 23, 100])).tolist() == [
            *range(3, 23),
            *range(61, 100),
        ]
        with pytest.raises(OSError, match="damaged"):
            stored.run(90, 101)


def test_nonzeros_of_a_dense_block_are_scipys():
    x = matrix(1).astype(np.float32)
    expected = sparse.csr_array(x)
    for ours, theirs in zip(nonzeros(x), (expected.indptr, expected.indices, expected.data), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("form", FORMS)
def test_survey_matches_numpy(form):
    x = matrix(2)
    x[:, 3], x[:, 4] = 5, -x[:, 4]
    seen = survey(Blocks.of(FORMS[form](x)))
    np.testing.assert_array_equal(seen.totals, x.sum(axis=1))
    np.testing.assert_array_equal([seen.sums, seen.low, seen.high], [x.sum(axis=0), x.min(axis=0), x.max(axis=0)])
    np.testing.assert_array_equal(seen.detected, (x != 0).sum(axis=0))


def test_stored_zeros_and_repeats_are_tidied():
    x = sparse.csr_matrix((np.array([1.0, 2.0, 0.0]), np.array([1, 1, 0]), np.array([0, 2, 3])), shape=(2, 2))
    assert survey(Blocks.of(x)).untidy
    seen = survey(Blocks.of(x).then(tidy))
    assert list(seen.detected) == [0, 1]
    assert list(seen.high) == [0, 3]
    assert x.nnz == 3


@pytest.mark.parametrize("index", [-1, 17])
def test_indices_outside_the_matrix_are_refused(index):
    x = sparse.csr_matrix(matrix(4))
    x.indices[5] = index
    with pytest.raises(InputError, match="damaged"):
        survey(Blocks.of(x))


@given(start=st.integers(0, 50), length=st.integers(0, 50), chunk=st.integers(1, 60), shuffle=st.booleans())
def test_a_run_of_a_gzipped_dataset_is_what_hdf5_reads(start, length, chunk, shuffle):
    with h5py.File(io.BytesIO(), "w") as file:
        values = file.create_dataset("x", data=np.arange(100.0), chunks=(chunk,), compression="gzip", shuffle=shuffle)
        file.flush()
        np.testing.assert_array_equal(StoredVector(values).run(start, start + length), np.arange(start, start + length))


@given(seed=st.integers(0, 100), width=st.integers(0, 200))
def test_the_sparse_product_is_the_dense_one(seed, width):
    values, other = matrix(seed), np.random.default_rng(seed).random((17, width), np.float32)
    np.testing.assert_allclose(product(Blocks.of(sparse.csr_array(values)).load(), other), values @ other, rtol=1e-5)
