"""Opening an HDF5 file that may come from anyone."""

from pathlib import Path
from typing import Any

import h5py

from credtime.errors import InputError


def open_hdf5(path: Path) -> h5py.File:
    """The file, unless a part of it stands for another file. Those bytes would end up in results that get shared."""
    file = h5py.File(path.resolve(), "r")  # absolute, since Dask's workers open it by this name
    try:
        if found := _first_outside(file.id):
            raise InputError(
                f"{path} takes {found} from another file, and credtime reads only the one that you name. "
                "If you trust it, load it with the program that made it and save it as one file."
            )
    except BaseException:
        file.close()
        raise
    return file


def _first_outside(file: Any) -> str | None:
    """Links are listed without being followed. Soft ones stay inside, so what they point at is met too."""
    links: list[tuple[bytes, int]] = []
    file.links.visit(lambda name, about: links.append((name, about.type)), info=True)
    for name, kind in links:
        if kind == h5py.h5l.TYPE_SOFT:
            continue
        if kind != h5py.h5l.TYPE_HARD or _is_stored_outside(h5py.h5o.open(file, name)):
            return repr(name.decode(errors="replace"))
    return None


def _is_stored_outside(item: Any) -> bool:
    if not isinstance(item, h5py.h5d.DatasetID):
        return False
    stored = [item]
    if h5py.h5a.exists(item, b"categories"):  # anndata 0.7 follows this reference, whose target needs no link
        categories = h5py.Dataset(item).attrs["categories"]
        stored += [h5py.h5r.dereference(categories, item)] if isinstance(categories, h5py.Reference) else []
    layouts = [part.get_create_plist() for part in stored if isinstance(part, h5py.h5d.DatasetID)]
    return any(layout.get_external_count() or layout.get_layout() == h5py.h5d.VIRTUAL for layout in layouts)
