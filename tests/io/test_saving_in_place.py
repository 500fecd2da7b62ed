"""Saving to the path that a matrix is still being read from."""

import contextlib
import gc
import os
import pickle

import anndata
import numpy as np
import pytest

import credtime as ct
from credtime.io._hidden import HiddenFolder
from credtime.runtime.blocks import Blocks, dense

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2")

COUNTS = ct.simulate.counts(40, 12).X.toarray()


def saved(tmp_path, kind):
    adata = anndata.AnnData(ct.simulate.counts(40, 12).X, layers={"dense": COUNTS})
    getattr(adata, f"write_{kind}")(tmp_path / f"cells.{kind}")
    return tmp_path / f"cells.{kind}"


def assert_holds(adata, counts):
    for matrix in (adata.X, adata.layers["dense"]):
        np.testing.assert_array_equal(dense(Blocks.of(matrix).load()), counts)


@pytest.mark.parametrize("matrices", ["disk", "dask"])
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_the_whole_and_then_a_part_are_saved(tmp_path, kind, matrices):
    path = saved(tmp_path, kind)
    adata = ct.read(path, matrices=matrices)
    adata.obs["time"] = np.arange(40)
    for part, counts in ((adata, COUNTS), (adata[10:], COUNTS[10:])):
        getattr(part, f"write_{kind}")(path)
        assert_holds(ct.read(path), counts)
    assert list(ct.read(path).obs["time"]) == list(range(10, 40))
    assert_holds(adata, COUNTS)
    del adata, part
    gc.collect()
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_other_writers_lose_nothing(tmp_path, kind):
    path = saved(tmp_path, kind)
    copy = ct.read(path, matrices="dask").copy()
    gc.collect()
    with contextlib.suppress(OSError):  # HDF5's refusal
        getattr(anndata.io, f"write_{kind}")(path, copy)
    assert_holds(ct.read(path), COUNTS)


def test_a_disk_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    path = saved(tmp_path, "zarr")
    with monkeypatch.context() as patch:
        patch.setattr(os, "link", refuse)
        adata = ct.read(path, matrices="disk")
    adata.write_zarr(path)
    assert_holds(ct.read(path), COUNTS)


def test_workers_do_not_take_a_new_file_for_the_old(tmp_path):
    path = saved(tmp_path, "h5ad")
    adata = ct.read(path, matrices="dask")
    on_a_worker = pickle.loads(pickle.dumps(adata.X))
    np.testing.assert_array_equal(on_a_worker.compute().toarray(), COUNTS)
    adata[::-1].write_h5ad(path)
    with pytest.raises(ct.InputError, match="Read it again"):
        on_a_worker.compute()


def test_only_abandoned_folders_are_removed(tmp_path):
    (tmp_path / ".credtime-killed").mkdir()
    with HiddenFolder(tmp_path) as first, HiddenFolder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first.parent, second.parent}
    assert not os.listdir(tmp_path)
