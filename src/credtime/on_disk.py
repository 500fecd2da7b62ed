"""Runs of rows from a sparse matrix in a file, read so that threads do not wait for each other."""

from typing import Any

import numpy as np
from isal import isal_zlib

from credtime.arrays import Array


def stored_rows(group: Any, start: int, stop: int) -> tuple[Array, Array, Array]:
    """``indptr``, ``indices`` and ``data`` of these rows of a CSR matrix in HDF5 or Zarr."""
    indptr = group["indptr"][start : stop + 1]
    first, last = int(indptr[0]), int(indptr[-1])
    return indptr - first, stored_run(group["indices"], first, last), stored_run(group["data"], first, last)


def stored_run(values: Any, start: int, stop: int) -> Array:
    """``values[start:stop]``. HDF5 unpacks gzip slowly, and under a lock that all threads share, so it is done here."""
    if getattr(values, "compression", None) != "gzip" or values.id.get_create_plist().get_nfilters() > 1:
        return values[start:stop]
    (length,), dtype = values.chunks, values.dtype
    run, n_bytes = np.empty(stop - start, dtype), length * dtype.itemsize
    for at in range(start - start % length, stop, length):
        left_plain, packed = values.id.read_direct_chunk((at,))
        try:
            chunk = np.frombuffer(packed if left_plain else isal_zlib.decompress(packed, bufsize=n_bytes), dtype)
        except isal_zlib.error as error:  # type: ignore[misc]
            raise OSError(f"{values.name} in {values.file.filename} is damaged") from error
        part = chunk[max(start - at, 0) : stop - at]
        run[max(at - start, 0) :][: len(part)] = part
    return run
