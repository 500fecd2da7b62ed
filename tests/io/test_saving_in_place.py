"""Saving to the path that a matrix is still being read from."""

import contextlib
import gc
import os
import pickle
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import anndata
import h5py
import numpy as np
import pytest
import zarr

import credtime as ct
from credtime.io._hidden import HiddenFolder
from credtime.runtime.blocks import Blocks, dense

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2")

COUNTS = ct.simulate.counts(40, 12).X.toarray()
PICKLED = [("h5ad", "dask"), ("zarr", "dask"), ("zarr", "disk")]  # h5py refuses to be pickled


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
def test_anndatas_functions_save_a_copy_in_place(tmp_path, kind):
    path = saved(tmp_path, kind)
    copy = ct.read(path, matrices="dask")[::2].copy()
    gc.collect()
    getattr(anndata.io, f"write_{kind}")(path, adata=copy)
    assert_holds(ct.read(path), COUNTS[::2])


@pytest.mark.parametrize(("kind", "opened"), [("h5ad", h5py.File), ("zarr", zarr.open_group)])
def test_other_writers_are_refused_until_the_object_is_gone(tmp_path, kind, opened):
    path = saved(tmp_path, kind)
    adata = ct.read(path, matrices="disk")
    with pytest.raises((OSError, ct.InputError), match=r"already open|still reads"):
        opened(path, mode="w")
    assert_holds(adata, COUNTS)
    del adata
    gc.collect()
    assert not list(opened(path, mode="w"))


def test_annotations_of_an_open_store_can_be_rewritten_but_not_its_matrices(tmp_path):
    path = saved(tmp_path, "zarr")
    adata = ct.read(path, matrices="disk")
    group = zarr.open_group(path, mode="r+", use_consolidated=False)
    anndata.io.write_elem(group, "obs", adata.obs.assign(time=1))
    with pytest.raises(ct.InputError, match="still reads"):
        anndata.io.write_elem(group, "X", adata.X)
    assert_holds(adata, COUNTS)


@pytest.mark.parametrize("fails", [False, True])
def test_a_disk_that_cannot_exchange_folders(tmp_path, monkeypatch, fails):
    def rename(source, target):
        if fails and source.stem == "new":
            raise OSError("no room")
        return plain(source, target)

    path, plain = saved(tmp_path, "zarr"), Path.rename
    monkeypatch.setattr("credtime.io._in_place._exchanged", lambda *_: False)
    monkeypatch.setattr(Path, "rename", rename)
    adata = ct.read(path, matrices="disk")
    with pytest.raises(OSError, match="no room") if fails else contextlib.nullcontext():
        adata[10:].write_zarr(path)
    assert_holds(ct.read(path), COUNTS if fails else COUNTS[10:])
    assert_holds(adata, COUNTS)
    assert list(tmp_path.glob("cells*")) == [path]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("ending", ["fails", "killed"])
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_a_save_that_stops_anywhere_leaves_the_old_or_the_new_data(tmp_path, kind, ending):
    script = Path(__file__).with_name("stopped_saves.py")
    printed = subprocess.check_output([sys.executable, script, tmp_path / f"cells.{kind}", ending], text=True)
    assert len(printed.split()) == 20
    assert set(printed.split()) == {"old", "new"}


@pytest.mark.parametrize(("kind", "matrices"), PICKLED)
def test_a_pickle_from_before_a_save_raises_and_harms_nothing(tmp_path, kind, matrices):
    path = saved(tmp_path, kind)
    adata = ct.read(path, matrices=matrices)
    pickled = pickle.dumps(adata)
    getattr(adata[10:], f"write_{kind}")(path)
    stale = pickle.loads(pickled)
    for use in (stale.to_memory, lambda: getattr(stale, f"write_{kind}")(path)):
        with pytest.raises(ct.InputError, match="Read it again"):
            use()
    assert_holds(ct.read(path), COUNTS[10:])


@pytest.mark.parametrize(("kind", "matrices"), PICKLED)
def test_a_deep_copy_outlives_the_original_and_a_save(tmp_path, kind, matrices):
    path = saved(tmp_path, kind)
    twin = deepcopy(ct.read(path, matrices=matrices))
    gc.collect()
    getattr(twin[10:], f"write_{kind}")(path)
    twin = deepcopy(twin)
    gc.collect()
    assert_holds(twin, COUNTS)
    assert_holds(ct.read(path), COUNTS[10:])


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_another_process_saves_a_pickle_in_place(tmp_path, kind):
    path = saved(tmp_path, kind)
    pickled = pickle.dumps(ct.read(path, matrices="dask"))
    gc.collect()
    code = f"import pickle, sys; pickle.load(sys.stdin.buffer)[10:].write_{kind}(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, path], input=pickled, check=True)
    assert_holds(ct.read(path), COUNTS[10:])


@pytest.mark.parametrize("matrices", ["disk", "dask"])
@pytest.mark.parametrize("lost", ["X/data", "X/indices", "X/indptr", "layers/dense"])
def test_a_chunk_that_is_lost_while_in_use_raises(tmp_path, lost, matrices):
    path = saved(tmp_path, "zarr")
    adata = ct.read(path, matrices=matrices)
    next(file for file in (path / lost).rglob("0*") if file.is_file()).unlink()
    with pytest.raises(ct.InputError, match="Read it again"):
        assert_holds(adata, COUNTS)


def test_only_abandoned_folders_are_removed(tmp_path):
    (tmp_path / ".credtime-killed").mkdir()
    with HiddenFolder(tmp_path) as first, HiddenFolder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first.parent, second.parent}
    assert not os.listdir(tmp_path)
