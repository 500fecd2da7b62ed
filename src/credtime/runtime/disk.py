"""Rows of a sparse matrix in a file, read so that threads do not wait for each other.

HDF5 does all its work under one lock. So it is only asked where the values lie, and they are read and unpacked here.
"""

import os
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from credtime.arrays import Array


class StoredCsr:
    """A CSR matrix in an HDF5 or Zarr group."""

    def __init__(self, group: Any, n_genes: int) -> None:
        self.indptr, self.indices, self.data = (StoredVector(group[name]) for name in ("indptr", "indices", "data"))
        self.n_genes = n_genes

    @property
    def seeks_cheaply(self) -> bool:
        return self.indices.chunk_at is not None and self.data.chunk_at is not None

    def rows(self, start: int, stop: int) -> tuple[Array, Array, Array]:
        """``indptr``, ``indices`` and ``data`` of these consecutive rows."""
        indptr = self.indptr.run(start, stop + 1)
        first, last = int(indptr[0]), int(indptr[-1])
        return indptr - first, self.indices.run(first, last), self.data.run(first, last)

    def scattered_rows(self, rows: Array) -> tuple[Array, Array, Array]:
        """The same of these ascending rows, where the matrix `seeks_cheaply`."""
        indptr = self.indptr.run(int(rows[0]), int(rows[-1]) + 2)
        starts, stops = indptr[rows - rows[0]], indptr[rows - rows[0] + 1]
        return np.r_[0, np.cumsum(stops - starts)], self.indices.runs(starts, stops), self.data.runs(starts, stops)


class StoredVector:
    """One dimension of values in HDF5 or Zarr."""

    def __init__(self, values: Any) -> None:
        self.values = values
        self.dtype = values.dtype
        self.length = int(values.shape[0])
        self.chunk_length = values.chunks[0] if values.chunks else self.length
        self.chunk_at = _plain_chunks(values, self.chunk_length)
        self.file = None if self.chunk_at is None else values.file.id

    def run(self, start: int, stop: int) -> Array:
        """``values[start:stop]``."""
        if self.chunk_at is not None:
            return self.runs(np.array([start]), np.array([stop]))
        if getattr(self.values, "compression", None) == "gzip" and _n_filters(self.values) == 1:
            return self._unzipped(start, stop)
        return self.values[start:stop]

    def runs(self, starts: Array, stops: Array) -> Array:
        """Several runs of plain chunks, joined."""
        assert self.file is not None
        if starts.min() < 0 or stops.max() > self.length or (stops < starts).any():
            raise self._damaged()
        joined = np.empty(int((stops - starts).sum()), self.dtype)
        target = joined.view(np.uint8).data
        descriptor = self.file.get_vfd_handle()
        done = 0
        for position, n_bytes in self._pieces(starts, stops):
            while n_bytes:  # one call reads at most 2 GiB
                n_read = os.preadv(descriptor, [target[done : done + n_bytes]], position)
                if not n_read:
                    raise self._damaged()
                position, n_bytes, done = position + n_read, n_bytes - n_read, done + n_read
        return joined

    def _pieces(self, starts: Array, stops: Array) -> list[list[int]]:
        """The place in the file and the bytes of each stretch that holds a part of the runs."""
        assert self.chunk_at is not None
        length = self.chunk_length
        pieces: list[list[int]] = []
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
            while start < stop:
                chunk, within = divmod(start, length)
                count = min(stop - start, length - within)
                position, n_bytes = self.chunk_at[chunk] + within * self.dtype.itemsize, count * self.dtype.itemsize
                if pieces and sum(pieces[-1]) == position:  # most chunks follow each other
                    pieces[-1][1] += n_bytes
                else:
                    pieces.append([position, n_bytes])
                start += count
        return pieces

    def _unzipped(self, start: int, stop: int) -> Array:
        length = self.chunk_length
        run = np.empty(stop - start, self.dtype)
        n_bytes = length * self.dtype.itemsize
        for at in range(start - start % length, stop, length):
            left_plain, packed = self.values.id.read_direct_chunk((at,))
            try:
                chunk = packed if left_plain else isal_zlib.decompress(packed, bufsize=n_bytes)
            except isal_zlib.error as error:  # type: ignore[misc]
                raise self._damaged() from error
            part = np.frombuffer(chunk, self.dtype)[max(start - at, 0) : stop - at]
            run[max(at - start, 0) :][: len(part)] = part
        return run

    def _damaged(self) -> OSError:
        return OSError(f"{self.values.name} in {self.values.file.filename} is damaged")


def _plain_chunks(values: Any, chunk_length: int) -> list[int] | None:
    """Where each chunk starts in the file, if all are stored as they are, and nothing can still be writing them."""
    if not (isinstance(values, h5py.Dataset) and hasattr(os, "preadv") and len(values)) or _n_filters(values):
        return None
    if (values.file.driver, values.file.mode, values.file.userblock_size) != ("sec2", "r", 0):
        return None
    if not values.chunks:
        return None if (position := values.id.get_offset()) is None else [position]
    chunks: list[Any] = []
    values.id.chunk_iter(chunks.append)
    return [chunk.byte_offset for chunk in sorted(chunks)] if len(chunks) == -(-len(values) // chunk_length) else None


def _n_filters(values: h5py.Dataset) -> int:
    return int(values.id.get_create_plist().get_nfilters())
