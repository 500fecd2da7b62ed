"""Tables that no spreadsheet runs, and an h5ad without a second copy of a large matrix."""

import io
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData
from anndata.io import write_elem

from credtime.io._containers import loaded, size
from credtime.io._files import Location
from credtime.io._folder import MADE_FROM
from credtime.io._tidy import tidy
from credtime.runtime.machine import in_parallel
from credtime.runtime.progress import log

MOST_COPIED_BYTES = 256 * 2**20

_ROWS_AT_ONCE = 20_000
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
# Where the separator is a semicolon or a tab, an unquoted one would start a field, and perhaps a formula.
_SEPARATOR = '[",;\t\r\n]'


def write_table(table: pd.DataFrame, path: Location, index_label: str | None = None) -> None:
    """Write a CSV file in which text that a spreadsheet would run follows an apostrophe.

    That is text that starts with a tab, or with ``=``, ``+``, ``-`` or ``@`` after any spaces. credtime's own readers
    drop the apostrophe.

    Args:
        table: Any table, such as the result of a gene test.
        path: The file to write.
        index_label: The heading of the first column. By default it is the name of the index.

    Example:
        >>> ct.io.write_table(ct.tl.switchde(adata), "genes.csv", "gene")
    """
    headings = [index_label or table.index.name or "", *table.columns]
    header = _fields(pd.Index(headings, dtype=object, tupleize_cols=False))
    starts = range(0, len(table), _ROWS_AT_ONCE)
    with Path(path).open("wb") as file:
        file.write(",".join(header.to_pylist()).encode() + b"\n")
        file.writelines(in_parallel(lambda start: _lines(table.iloc[start : start + _ROWS_AT_ONCE]), starts))


def _lines(part: pd.DataFrame) -> pa.Buffer:
    columns = [_fields(part.index), *(_fields(column) for _, column in part.items())]
    lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
    all_lines = pa.ListArray.from_arrays([0, len(lines) + 1], pa.concat_arrays([lines, pa.array([""])]))
    return pc.binary_join(all_lines, "\n")[0].as_buffer()


def copies_matrices(adata: AnnData) -> bool:
    """Whether the matrices are small enough to be written again beside the results."""
    return _matrix_bytes(adata) <= MOST_COPIED_BYTES


def result_bytes(adata: AnnData, n_draws: int) -> int:
    """About what all the outputs of a fit take on disk."""
    by_cell = 4 * n_draws + 400 + 30 * adata.obs.shape[1]
    carried = sum(map(size, adata.obsm.values())) + copies_matrices(adata) * _matrix_bytes(adata)
    return adata.n_obs * by_cell + adata.n_vars * 2_000 + carried + 10 * 2**20


def drop_unwritable(adata: AnnData) -> None:
    """Try the input's annotations on an h5ad file in memory, so that none can fail the writing after a long fit."""
    tables = {"obs": adata.obs, "var": adata.var, "raw.var": getattr(adata.raw, "var", pd.DataFrame())}
    by_row = {"obsm": adata.obsm, "varm": adata.varm}
    with h5py.File(io.BytesIO(), "w") as trial, warnings.catch_warnings(action="ignore"):
        for slot, entries in {**tables, **by_row, "uns": adata.uns}.items():
            for name, value in list(entries.items()):
                if getattr(value, "dtype", np.dtype(object)).kind in "biuf":
                    continue
                try:
                    sample = value.drop_duplicates().to_frame() if slot in tables else value
                    write_elem(trial, "entry", _storable(sample))
                except Exception as error:  # anndata's writers raise many kinds
                    log.warning(f"{slot}[{name!r}] is left out, since h5ad cannot store it ({error}).")
                    del entries[name]


def write_result(adata: AnnData, path: Path, made_from: str = "") -> None:
    """Write the AnnData, without its matrices where they are large."""
    parts = {slot: _storable(getattr(adata, slot)) for slot in ("obs", "var", "uns", "obsm", "varm")}
    if copies_matrices(adata):
        for slot in ("layers", "obsp", "varp"):
            parts[slot] = _storable({name: loaded(m) for name, m in getattr(adata, slot).items() if name is not None})
        if adata.X is not None:
            parts["X"] = loaded(adata.X)
        if adata.raw is not None:
            parts["raw"] = _storable({"X": loaded(adata.raw.X), "var": adata.raw.var, "varm": adata.raw.varm})
    quietly = warnings.catch_warnings(action="ignore", category=UserWarning)
    with quietly, path.open("w+b", buffering=0) as on_disk:
        target = _Overflowing(on_disk)
        with h5py.File(target, "w") as file:
            write_elem(file, "/", AnnData(**parts))
            file.attrs[MADE_FROM] = made_from
    if target.failure:
        raise target.failure


class _Overflowing:
    """A file that goes on in memory if the disk fills. After a failed write, HDF5 may crash the process."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def write(self, data: Any) -> None:
        left = memoryview(data).cast("B")
        while left:
            left = left[self._call("write", left) :]

    def truncate(self, size: int) -> None:
        self._call("truncate", size)

    def _call(self, method: str, argument: Any) -> int:
        try:
            return int(getattr(self._file, method)(argument))
        except OSError as error:
            self.failure, position = error, self._file.tell()
            self._file.seek(0)
            self._file = io.BytesIO(self._file.read())
            self._file.seek(position)
            return int(getattr(self._file, method)(argument))


def _matrix_bytes(adata: AnnData) -> int:
    named = [m for slot in (adata.layers, adata.obsp, adata.varp) for name, m in slot.items() if name is not None]
    return sum(size(m) for m in (adata.X, getattr(adata.raw, "X", None), *named) if m is not None)


def _storable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(zip(_storable_names(value), map(_storable, value.values()), strict=True))
    if not isinstance(value, pd.DataFrame):
        return tidy(value)
    names = _storable_names(value.columns, "_index")
    index_name = value.index.name
    keeps_name = isinstance(index_name, str) and "/" not in index_name and index_name not in names
    table = tidy(value)
    table.index = table.index.rename(index_name if keeps_name else None)
    table.columns = names
    return table


def _storable_names(given: Any, *reserved: str) -> list[str]:
    """HDF5 takes a slash for a path, and needs each name once."""
    names: list[str] = []
    for original in map(str, given):
        name = re.sub("[/\0]", "_", original)
        while name in ("", ".", *reserved, *names) or (name != original and name in given):
            name += "_"
        names.append(name)
    return names


def _fields(column: pd.Series | pd.Index) -> pa.Array:
    """The column as CSV fields, null where it is missing. Arrow formats numbers ten times as fast as pandas."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.array.codes
        return _fields(column.dtype.categories).take(pa.array(codes, mask=codes < 0))
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True).cast(pa.string())
    text = pa.array(list(map(str, column.tolist())), pa.string(), mask=np.asarray(pd.isna(column.to_numpy())))
    if not pc.any(pc.match_substring_regex(text, f"{_FORMULA}|{_SEPARATOR}")).as_py():
        return text
    text = pc.replace_substring_regex(text, _FORMULA, r"'\1", max_replacements=1)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, _SEPARATOR), quoted, text)
