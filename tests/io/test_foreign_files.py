"""A file from someone else must not pull in other local files, nor run anything."""

import json
import pickle
import shutil

import h5py
import numpy as np
import pytest
import zarr

import credtime as ct

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2")

PLACES = {
    "h5ad": "uns/note",
    "h5mu": "mod/rna/uns/note",
    "loom": "col_attrs/note",
    "h5": "matrix/barcodes",
    "anything": "uns/note",
}


def point_outside(file, name, way, folder):
    (folder / "notes.txt").write_text("private " * 4)
    with h5py.File(folder / "notes.h5", "w") as other:
        other["notes"] = np.array([b"private"] * 4, "S8")
    if way == "storage":
        file.create_dataset(name, (4,), "S8", external=[(str(folder / "notes.txt"), 0, 32)])
    elif way == "virtual":
        layout = h5py.VirtualLayout((4,), "S8")
        layout[:] = h5py.VirtualSource(str(folder / "notes.h5"), "notes", (4,))
        file.create_virtual_dataset(name, layout)
    elif way == "link":
        file[name] = h5py.ExternalLink(str(folder / "notes.h5"), "notes")
    else:
        file["aside"] = h5py.ExternalLink(str(folder / "notes.h5"), "/")
        file[name] = h5py.SoftLink("/aside/notes")


@pytest.mark.parametrize("way", ["storage", "virtual", "link", "soft link to a link"])
@pytest.mark.parametrize("kind", PLACES)
def test_no_hdf5_reader_leaves_its_file(tmp_path, kind, way):
    with h5py.File(tmp_path / f"x.{kind}", "w") as file:
        point_outside(file, PLACES[kind], way, tmp_path)
    with pytest.raises(ct.InputError, match="from another file"):
        ct.read(tmp_path / f"x.{kind}")
    h5py.File(tmp_path / f"x.{kind}", "w").close()  # it was not left open


def test_categories_that_only_a_reference_reaches(tmp_path):
    ct.simulate.counts(4, 3).write_h5ad(tmp_path / "x.h5ad")
    with h5py.File(tmp_path / "x.h5ad", "a") as file:
        unlisted = file.create_group("unlisted")
        unlisted["itself"] = unlisted
        point_outside(unlisted, "levels", "storage", tmp_path)
        file["obs/true_time"].attrs["categories"] = unlisted["levels"].ref
        del file["unlisted"]
    with pytest.raises(ct.InputError, match="'obs/true_time' from another file"):
        ct.read(tmp_path / "x.h5ad")


def test_links_within_the_file_are_followed(tmp_path):
    adata = ct.simulate.counts(4, 3)
    adata.write_h5ad(tmp_path / "x.h5ad")
    with h5py.File(tmp_path / "x.h5ad", "a") as file:
        file["layers/counts"] = h5py.SoftLink("/X")
    assert ct.read(tmp_path / "x.h5ad").to_df("counts").equals(adata.to_df())


@pytest.mark.parametrize("part", ["obs/true_time", "X/data/0"])
def test_a_zarr_store_may_be_a_link_but_hold_none_to_the_outside(tmp_path, part):
    store = tmp_path / "x.zarr"
    ct.simulate.counts(4, 3).write_zarr(store)
    (tmp_path / "link.zarr").symlink_to(store)
    assert ct.read(tmp_path / "link.zarr").shape == (4, 3)
    inside = store / part if (store / part).exists() else store / "X/data/c/0"
    inside.symlink_to(shutil.move(inside, tmp_path / "private"))
    with pytest.raises(ct.InputError, match="link to"):
        ct.read(store)


def test_a_zarr_store_cannot_have_its_chunks_unpickled(tmp_path):
    ct.simulate.counts(4, 3).write_zarr(tmp_path / "x.zarr")
    column = tmp_path / "x.zarr/uns/note"
    zarr.create_array(column, shape=(4,), dtype=float, zarr_format=2)
    about = json.loads((column / ".zarray").read_text()) | {"compressor": {"id": "pickle"}}
    (column / ".zarray").write_text(json.dumps(about))
    (column / "0").write_bytes(pickle.dumps(np.zeros(4)))
    with pytest.raises(ct.InputError, match="pickle"):
        ct.read(tmp_path / "x.zarr")
