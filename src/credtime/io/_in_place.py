"""Saving an AnnData to the path from which its matrices are still being read.

AnnData's writers clear the path first. For such a path they are made to write beside it, and what they wrote is swapped
in once it is complete. The earlier file lasts, out of sight, for as long as something reads it.
"""

import ctypes
import os
import shutil
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from inspect import signature
from pathlib import Path
from typing import Any

import anndata.io
import h5py
import zarr

from credtime.errors import InputError
from credtime.io._files import stamp
from credtime.io._hdf5 import open_hdf5
from credtime.io._hidden import HiddenFolder

MATRIX_SLOTS = ("X", "raw", "layers", "obsp", "varp")

open_stores: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_protected: set[Path] = set()

_AT_FDCWD, _EXCHANGE = -100, 2  # from Linux's fcntl.h and fs.h. RENAME_SWAP is 2 on macOS too


def protect(path: Path) -> None:
    """From here on, a save to this path leaves the earlier data or the new data, whole."""
    _protected.add(path.resolve())
    _wrap_writers()


@cache
def _wrap_writers() -> None:
    """AnnData's methods call these. A subclass would not do, since subsets and copies are plain AnnData."""
    anndata.io.write_h5ad = _staged(anndata.io.write_h5ad, _swap_file)
    anndata.io.write_zarr = _staged(anndata.io.write_zarr, _swap_folder)


def _staged(write: Callable[..., None], swap: Callable[[Path, Path, HiddenFolder], None]) -> Callable[..., None]:
    @wraps(write)
    def staged_write(*args: Any, **keywords: Any) -> None:
        call = signature(write).bind(*args, **keywords)
        where, adata = call.args
        target = Path(where).resolve() if isinstance(where, str | os.PathLike) else None
        edits_in_place = adata.isbacked or keywords.get("use") is not None
        if target is None or target not in _protected or edits_in_place or not os.access(target, os.W_OK):
            return write(*args, **keywords)
        hidden = HiddenFolder(target.parent)
        try:
            new = hidden.path / f"new{target.suffix}"
            with zarr.config.set({"array.write_empty_chunks": True}):  # so that no chunk of zeros seems lost
                write(new, adata, **call.kwargs)
            _flush(new)
            shutil.copymode(target, new)
            swap(new, target, hidden)
        finally:
            if not any(store.lease is hidden for store in list(open_stores.values())):
                hidden.remove()

    return staged_write


def _flush(path: Path) -> None:
    """Otherwise a power cut could keep the swap and lose the data."""
    for file in filter(Path.is_file, (path, *path.rglob("*"))):
        with file.open("r+b") as opened:
            os.fsync(opened)


def _swap_file(new: Path, target: Path, _: HiddenFolder) -> None:
    new.replace(target)


def _swap_folder(new: Path, target: Path, hidden: HiddenFolder) -> None:
    """The earlier store takes the new one's hidden place, and its readers follow it."""
    if not _exchanged(new, target):
        # In plain sight, since nothing may clean it away if the process is killed between the next two steps.
        earlier = target.rename(target.with_name(f"{target.stem}-before-saving-{os.getpid()}{target.suffix}"))
        try:
            new.rename(target)
        except BaseException:
            earlier.rename(target)
            raise
        earlier.rename(new)
    for store in list(open_stores.values()):
        if store.root == target:
            store.root, store.lease = new, hidden


def _exchanged(one: Path, other: Path) -> bool:
    """Swap two folders in one step, where the system and the disk can."""
    if sys.platform == "win32":
        return False
    libc, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    if hasattr(libc, "renameat2"):
        return bool(libc.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE) == 0)
    return hasattr(libc, "renamex_np") and libc.renamex_np(first, second, _EXCHANGE) == 0


def changed(path: Path) -> InputError:
    return InputError(f"{path} was saved again, moved or deleted after it was read. Read it again with ct.read.")


class HeldMatrix:
    """A matrix of an h5ad file, for Dask to slice. It holds the file open, and so does a copy in another process."""

    ndim = 2

    def __init__(self, element: Any) -> None:
        self._matrix = _sliceable(element)
        self.shape, self.dtype = self._matrix.shape, self._matrix.dtype
        self._path, self._name = Path(element.file.filename), element.name
        self._stamp = stamp(self._path)

    def __getitem__(self, index: Any) -> Any:
        if self._matrix is None:
            self._open()
        return self._matrix[index]

    def _open(self) -> None:
        if not self._path.exists() or stamp(self._path) != self._stamp:
            raise changed(self._path)
        self._matrix = _sliceable(open_hdf5(self._path)[self._name])

    def __deepcopy__(self, _: Any) -> "HeldMatrix":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_matrix": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        protect(self._path)
        with suppress(InputError, OSError):  # a scheduler need not see the file, so only slicing may fail
            self._open()


def _sliceable(element: Any) -> Any:
    return anndata.io.sparse_dataset(element, should_cache_indptr=False) if isinstance(element, h5py.Group) else element
