"""h5ad and Zarr, whose large matrices stay on disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeAlias

import anndata
import h5py
import numpy as np
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset
from scipy import sparse

from credtime.errors import InputError, listing
from credtime.io._files import reading
from credtime.io._in_place import HeldMatrix, hold_h5ad, lasting_zarr
from credtime.io._tenx import read_10x_h5
from credtime.machine import require_memory
from credtime.progress import log

Matrices: TypeAlias = Literal["auto", "memory", "disk", "dask"]

MOST_BYTES_IN_MEMORY = 2**30

_TABLES = ("obs", "var", "uns", "obsm", "varm")
_MATRIX_GROUPS = ("layers", "obsp", "varp")
_VALUES_PER_TASK = 8_000_000


def read_hdf5(path: Path, matrices: Matrices) -> AnnData:
    with reading(path, "an HDF5 file"):
        file = h5py.File(path.resolve(), "r")  # absolute, since Dask's workers open it by this name
        if "obs" in file and "var" in file:
            return _read_store(path, file, matrices)
        with file:
            tenx = [group for group in file.values() if isinstance(group, h5py.Group) and "barcodes" in group]
            if not tenx:
                raise InputError(
                    f"{path} is neither h5ad nor Cell Ranger's matrix: it holds {listing(file)}. Save it as h5ad."
                )
            n_bytes = sum(map(size, tenx))
    return read_10x_h5(path, n_bytes)


def read_zarr(path: Path, matrices: Matrices) -> AnnData:
    import zarr

    with reading(path, "a Zarr store"):
        store = zarr.open_group(path.resolve(), mode="r")
        if "obs" not in store or "var" not in store:
            raise InputError(f"{path} holds {listing(store)}, and no AnnData. Write it with AnnData.write_zarr.")
        # Zarr reads a lost chunk as zeros. Stored non-zeros have no chunk of zeros, so there the loss shows.
        for element in _stored_matrices(store):
            data = element["data"] if _is_sparse(element) else None
            if data is not None and data.size and data.nchunks_initialized < data.nchunks:
                raise InputError(f"{path} lacks chunks of {element.name}, so it is truncated. Copy it again.")
        return _read_store(path, store, matrices)


def size(matrix: Any) -> int:
    """The bytes that a matrix takes in memory, wherever it is now. For Dask's blocks this is an upper limit."""
    matrix = getattr(matrix, "group", matrix)
    if sparse.issparse(matrix):
        return int(matrix.nnz * (matrix.dtype.itemsize + 4))
    if _is_sparse(matrix):
        return size(matrix["data"]) + size(matrix["indices"])
    return int(np.prod(matrix.shape, dtype=float) * np.dtype(getattr(matrix, "dtype", float)).itemsize)


def loaded(matrix: Any) -> Any:
    """The matrix in memory, wherever it is now."""
    if hasattr(matrix, "compute"):
        return matrix.compute()
    if not hasattr(matrix, "to_memory"):
        return matrix[...] if hasattr(matrix, "chunks") else matrix
    matrix = matrix.to_memory()
    matrix.check_format()  # compiled loops trust these indices
    return matrix


def _read_store(path: Path, store: Any, matrices: Matrices) -> AnnData:
    n_bytes = sum(map(size, _stored_matrices(store)))
    if matrices == "auto":
        matrices = "memory" if n_bytes <= MOST_BYTES_IN_MEMORY else "disk"
        if matrices == "disk":
            log.info(f"The matrices of {path.name} take {n_bytes / 2**30:.1f} GiB, so they stay on disk.")
    old = "encoding-type" not in store["obs"].attrs  # before anndata 0.7, whose parts cannot be read singly
    if matrices == "memory" or old:
        require_memory(n_bytes, f"Reading {path}", "Set matrices='disk'.")
    if old:
        return anndata.read_h5ad(path) if isinstance(store, h5py.File) else anndata.read_zarr(path)
    parts = {name: read_elem(store[name]) for name in _TABLES if name in store}
    if matrices != "memory" and isinstance(store, h5py.File):
        hold_h5ad(path)
    elif matrices != "memory":
        store = lasting_zarr(path.resolve())
    for name in _MATRIX_GROUPS:
        if name in store:
            parts[name] = {key: _matrix(store[name][key], matrices) for key in store[name]}
    if "raw/X" in store:
        parts["raw"] = {name: read_elem(store["raw"][name]) for name in ("var", "varm") if name in store["raw"]}
        parts["raw"]["X"] = _matrix(store["raw/X"], matrices)
    return AnnData(_matrix(store["X"], matrices) if "X" in store else None, **parts)


def _matrix(element: Any, matrices: Matrices) -> Any:
    if not _is_matrix(element):
        return read_elem(element)
    matrix = sparse_dataset(element) if _is_sparse(element) else element
    if matrices != "dask":
        return loaded(matrix) if matrices == "memory" else matrix
    n_values = element["data"].size if _is_sparse(element) else element.size
    n_tasks = max(-(-n_values // _VALUES_PER_TASK), 8)
    chunks = list(matrix.shape)
    major = int(getattr(matrix, "format", "") == "csc")
    chunks[major] = max(chunks[major] // n_tasks, 1)
    if not isinstance(element, h5py.HLObject):
        return anndata.experimental.read_elem_lazy(element, chunks=tuple(chunks))
    import dask.array

    return dask.array.from_array(HeldMatrix(element), tuple(chunks), name=False, asarray=False, meta=matrix[:1, :1])


def _stored_matrices(store: Any) -> Iterator[Any]:
    names = ["X", "raw/X", *(f"{group}/{key}" for group in _MATRIX_GROUPS if group in store for key in store[group])]
    return (store[name] for name in names if name in store and _is_matrix(store[name]))


def _is_sparse(element: Any) -> bool:
    return hasattr(element, "attrs") and not hasattr(element, "shape") and "indptr" in element


def _is_matrix(element: Any) -> bool:
    return _is_sparse(element) or len(getattr(element, "shape", None) or ()) == 2
