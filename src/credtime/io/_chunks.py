"""Whether a stored matrix has all its chunks. HDF5 and Zarr both read an absent chunk as zeros."""

import math
import re
from pathlib import Path
from typing import Any

import h5py

from credtime.errors import InputError
from credtime.io._files import BYTES_FOR_A_NAME
from credtime.runtime.progress import log

_COUNTS = re.compile(r".*/(X|layers/counts)")


def require_whole(path: Path, matrix: Any) -> None:
    """Zarr writes no chunk of zeros, so absent chunks are let pass where zeros are the likely cause."""
    is_dense = hasattr(matrix, "shape")
    if not is_dense and not matrix["data"].size:
        return
    for part in [matrix] if is_dense else [matrix[name] for name in ("data", "indices", "indptr")]:
        grid = _grid(part)
        if _n_stored(part) >= math.prod(grid):
            continue
        if _dense_gaps_are_zeros(part, grid) if is_dense else _sparse_gaps_are_zeros(matrix, part):
            log.info(f"{path.name}: {part.name} has whole chunks of zeros. If it should not, copy it again.")
            continue
        advice = "" if isinstance(part, h5py.Dataset) else " If those values are zeros, open it with anndata.read_zarr."
        raise InputError(f"{path} lacks chunks of {part.name}, so it seems truncated. Copy it again.{advice}")


def _dense_gaps_are_zeros(matrix: Any, grid: tuple[int, ...]) -> bool:
    """Some genes may be zero in all cells, and some cells in all of a further layer. A hole among values is a loss."""
    if re.search("/(obsp|varp)/", matrix.name):
        return True
    stored = _stored(matrix)
    n_rows, n_columns = (len({chunk[axis] for chunk in stored}) for axis in (0, 1))
    if _COUNTS.fullmatch(matrix.name) and not n_rows == grid[0] > 1:
        return False
    return len(stored) == n_rows * n_columns


def _sparse_gaps_are_zeros(matrix: Any, part: Any) -> bool:
    if part.name.endswith("/indices"):
        return 1 in list(matrix.attrs.get("shape", ()))
    return part.name.endswith("/data") and not _COUNTS.fullmatch(matrix.name) and not _n_stored(part)


def _grid(array: Any) -> tuple[int, ...]:
    """The number of chunks along each side."""
    chunk = getattr(array, "shards", None) or array.chunks or array.shape
    return tuple(-(-length // max(step, 1)) for length, step in zip(array.shape, chunk, strict=True))


def _n_stored(array: Any) -> int:
    if isinstance(array, h5py.Dataset) and array.chunks:
        return int(array.id.get_num_chunks())
    return len(_stored(array))


def _stored(array: Any) -> set[tuple[int, ...]]:
    """A position for each chunk that is there."""
    if not isinstance(array, h5py.Dataset):
        names = (name for name in array.store.below(array.path) if re.fullmatch(r"(c[./])?\d+([./]\d+)*", name))
        positions = (tuple(map(int, re.findall(r"\d+", name))) for name in names)
        return {position for position in positions if len(position) == array.ndim}
    if not array.chunks:
        return {(0,) * array.ndim} if array.id.get_storage_size() else set()
    found: set[tuple[int, ...]] = set()
    array.id.chunk_iter(lambda chunk: found.add(chunk.chunk_offset))
    return found


def stated_bytes(element: Any) -> int:
    """What the arrays in and below an element would take in memory, by their shapes."""
    if not hasattr(element, "shape"):
        return sum(stated_bytes(element[name]) for name in element) if hasattr(element, "keys") else 0
    is_text = element.dtype.kind in "OSUT"
    return math.prod(element.shape or ()) * (element.dtype.itemsize + is_text * BYTES_FOR_A_NAME)
