"""h5ad, h5mu and Zarr, whose large matrices stay on disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeAlias

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset
from scipy import sparse

from credtime.errors import InputError, listing
from credtime.io._chunks import require_whole, stated_bytes
from credtime.io._files import limit_expansion, reading
from credtime.io._hdf5 import open_hdf5
from credtime.io._in_place import HeldMatrix, protect
from credtime.io._loom import read_loom
from credtime.io._mudata import read_mudata
from credtime.io._tenx import read_10x_h5
from credtime.io._tidy import tidy
from credtime.runtime.disk import StoredVector
from credtime.runtime.machine import in_parallel, require_memory
from credtime.runtime.progress import log

Matrices: TypeAlias = Literal["auto", "memory", "disk", "dask"]

MOST_BYTES_IN_MEMORY = 2**30

_TABLES = ("obs", "var", "uns", "obsm", "varm")
_MATRIX_GROUPS = ("layers", "obsp", "varp")
_VALUES_PER_TASK = 8_000_000


def read_hdf5(path: Path, matrices: Matrices, assay: str | None) -> AnnData:
    with reading(path, "an HDF5 file"):
        file = open_hdf5(path)
        limit_expansion(path, _annotation_bytes(file))
        if "mod" in file:
            return read_mudata(path, file, assay, lambda modality: _read_store(path, modality, matrices))
        if "obs" in file and "var" in file:
            return _read_store(path, file, matrices)
        with file:
            if "col_attrs" in file:
                return read_loom(path, file)
            tenx = [name for name, group in file.items() if isinstance(group, h5py.Group) and "barcodes" in group]
            n_bytes, contents = sum(size(file[name]) for name in tenx), list(file)
    if not tenx:
        raise InputError(f"{path} is not h5ad, h5mu, loom or Cell Ranger's matrix: it holds {listing(contents)}.")
    return read_10x_h5(path, tenx, n_bytes)


def read_zarr(path: Path, matrices: Matrices) -> AnnData:
    import zarr

    from credtime.io._zarr import Snapshot

    with reading(path, "a Zarr store"):
        snapshot = Snapshot(path.resolve())
        store = zarr.open_group(snapshot, mode="r")
        if "obs" not in store or "var" not in store:
            raise InputError(f"{path} holds {listing(store)}, and no AnnData. Write it with AnnData.write_zarr.")
        limit_expansion(path, _annotation_bytes(store), sum(n_bytes for n_bytes, _ in snapshot.files.values()))
        matrices = _settled(path, store, matrices)
        if matrices != "memory":
            snapshot.hold()
        return _read_store(path, store, matrices)


def _annotation_bytes(store: Any) -> int:
    """All but AnnData's matrices, which may stay on disk. So of a loom or a 10x file, it is everything."""
    if "obs" not in store and "mod" not in store:
        return stated_bytes(store)
    groups = [store, *(store["mod"].values() if "mod" in store else ())]
    groups += [group["raw"] for group in groups if "raw/X" in group]
    return sum(stated_bytes(group[name]) for group in groups for name in _TABLES if name in group)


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
    if not hasattr(matrix, "group"):
        return matrix[...] if hasattr(matrix, "chunks") else matrix
    vectors = [StoredVector(matrix.group[name]) for name in ("data", "indices", "indptr")]
    runs = in_parallel(lambda vector: vector.run(0, vector.length), vectors)
    matrix = (sparse.csr_matrix if matrix.format == "csr" else sparse.csc_matrix)(tuple(runs), matrix.shape)
    matrix.check_format()  # compiled loops trust these indices
    return matrix


def _settled(path: Path, store: Any, matrices: Matrices) -> Matrices:
    if matrices != "auto":
        return matrices
    n_bytes = sum(map(size, _stored_matrices(store)))
    if n_bytes <= MOST_BYTES_IN_MEMORY:
        return "memory"
    log.info(f"The matrices of {path.name} take {n_bytes / 2**30:.1f} GiB, so they stay on disk.")
    return "disk"


def _read_store(path: Path, store: Any, matrices: Matrices) -> AnnData:
    for matrix in _stored_matrices(store):
        require_whole(path, matrix)
    matrices = _settled(path, store, matrices)
    old = hasattr(store["obs"], "dtype")  # before anndata 0.7, whose parts cannot be read singly
    if matrices == "memory" or old:
        require_memory(sum(map(size, _stored_matrices(store))), f"Reading {path}", "Set matrices='disk'.")
    if old:
        return anndata.read_h5ad(path) if isinstance(store, h5py.File) else anndata.read_zarr(store)
    if matrices != "memory" and isinstance(store, h5py.Group):
        protect(path)
    parts = _annotations(store)
    for name in _MATRIX_GROUPS:
        if name in store:
            parts[name] = {key: _matrix(store[name][key], matrices) for key in store[name]}
    if "raw/X" in store:
        parts["raw"] = _annotations(store["raw"]) | {"X": _matrix(store["raw/X"], matrices)}
    return AnnData(_matrix(store["X"], matrices) if "X" in store else None, **parts)


def _annotations(store: Any) -> dict[str, Any]:
    parts = {name: read_elem(store[name]) for name in _TABLES if name in store}
    for name in parts.keys() & {"obs", "var"}:
        if isinstance(parts[name], dict):  # SeuratDisk does not mark its tables as tables
            parts[name] = _from_columns(parts[name])
    return tidy(parts)


def _from_columns(columns: dict[str, Any]) -> pd.DataFrame:
    names = columns.pop("_index", None)
    for name, levels in columns.pop("__categories", {}).items():
        columns[name] = pd.Categorical.from_codes(columns[name], levels)
    return pd.DataFrame(columns, names)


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
