"""Matrices that stay on disk must outlive a save to their own path, since AnnData's writers clear the path first.

A Zarr store is cleared by deleting its files, so its matrices are read through hard links to those files. An h5ad file
is cleared by emptying it, which HDF5 refuses while it is open. So it is held open, and a save goes through a new file.
"""

import os
import shutil
import tempfile
import weakref
from functools import cache, wraps
from pathlib import Path
from typing import Any

import h5py
from anndata import AnnData
from anndata.io import sparse_dataset

from credtime.errors import InputError
from credtime.io._hidden import HiddenFolder
from credtime.runtime.progress import log

_held: set[Path] = set()


def lasting_zarr(path: Path) -> Any:
    """The store as it is now, whatever is saved to its path later. Hard links take no space."""
    import zarr

    if not os.access(path, os.W_OK):
        return zarr.open_group(path, mode="r")
    # Beside the store, links are possible and a cluster's workers can see them.
    hidden = HiddenFolder(path.parent if os.access(path.parent, os.W_OK) else Path(tempfile.gettempdir()))
    shutil.copymode(path, hidden.path)
    try:
        twin = shutil.copytree(path, hidden.path / "linked", copy_function=os.link)
    except OSError:
        log.warning(f"{path} cannot be linked on this disk, so it is copied to {hidden.path} while it is in use.")
        twin = shutil.copytree(path, hidden.path / "copied")
    group = zarr.open_group(twin, mode="r")
    weakref.finalize(group.store, hidden.remove)
    return group


def hold_h5ad(path: Path) -> None:
    """From here on, ``AnnData.write_h5ad`` replaces this file with a new one, and leaves the open one whole."""
    _held.add(path.resolve())
    _save_through_new_files()


class HeldMatrix:
    """A matrix of an h5ad file, for Dask to slice. It holds the file open, and other processes open it by name."""

    ndim = 2

    def __init__(self, element: Any) -> None:
        self._matrix = _sliceable(element)
        self.shape, self.dtype = self._matrix.shape, self._matrix.dtype
        self._path, self._name = element.file.filename, element.name
        self._saved_at = os.path.getmtime(self._path)

    def __getitem__(self, index: Any) -> Any:
        if self._matrix is not None:
            return self._matrix[index]
        if os.path.getmtime(self._path) != self._saved_at:
            raise InputError(f"{self._path} was saved again after it was read. Read it again with ct.read.")
        with h5py.File(self._path, "r") as file:
            return _sliceable(file[self._name])[index]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_matrix": None}


def _sliceable(element: Any) -> Any:
    return sparse_dataset(element, should_cache_indptr=False) if isinstance(element, h5py.Group) else element


@cache
def _save_through_new_files() -> None:
    plain = AnnData.write_h5ad

    @wraps(plain)
    def write_h5ad(self: AnnData, filename: Any = None, **keywords: Any) -> None:
        target = None if filename is None or self.isbacked else Path(filename).resolve()
        if target is None or target not in _held or not os.access(target, os.W_OK):
            return plain(self, filename, **keywords)
        with HiddenFolder(target.parent) as folder:
            plain(self, folder / target.name, **keywords)
            shutil.copymode(target, folder / target.name)
            (folder / target.name).replace(target)

    AnnData.write_h5ad = AnnData.write = write_h5ad
