"""Tables that no spreadsheet runs, and an h5ad without a second copy of a large matrix."""

import csv
import warnings
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import write_elem

from credtime.io._containers import loaded, size
from credtime.io._files import Location

MOST_COPIED_BYTES = 256 * 2**20

_ROWS_AT_ONCE = 50_000


def write_table(table: pd.DataFrame, path: Location, index_label: str | None = None) -> None:
    """Write a CSV file in which text that starts with ``=``, ``+``, ``-`` or ``@`` follows an apostrophe.

    Spreadsheets then show it and do not run it. credtime's own readers drop the apostrophe.

    Args:
        table: Any table, such as the result of a gene test.
        path: The file to write.
        index_label: The heading of the first column. By default it is the name of the index.

    Example:
        >>> ct.io.write_table(ct.tl.switchde(adata), "genes.csv", "gene")
    """
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_escaped(name) for name in (index_label or table.index.name or "", *table.columns))
        for start in range(0, len(table), _ROWS_AT_ONCE):
            part = table.iloc[start : start + _ROWS_AT_ONCE]
            writer.writerows(zip(_fields(part.index), *(_fields(column) for _, column in part.items()), strict=True))


def copies_matrices(adata: AnnData) -> bool:
    """Whether the matrices are small enough to be written again beside the results."""
    return _matrix_bytes(adata) <= MOST_COPIED_BYTES


def result_bytes(adata: AnnData, n_draws: int) -> int:
    """About what all the outputs of a fit take on disk."""
    by_cell = 4 * n_draws + 400 + 30 * adata.obs.shape[1]
    carried = sum(map(size, adata.obsm.values())) + copies_matrices(adata) * _matrix_bytes(adata)
    return adata.n_obs * by_cell + adata.n_vars * 2_000 + carried + 10 * 2**20


def write_result(adata: AnnData, path: Path) -> None:
    """Write the AnnData, without its matrices where they are large."""
    parts: dict[str, Any] = {"obs": _storable(adata.obs), "var": _storable(adata.var), "uns": dict(adata.uns)}
    parts |= {"obsm": dict(adata.obsm), "varm": dict(adata.varm)}
    if copies_matrices(adata):
        for slot in ("layers", "obsp", "varp"):
            parts[slot] = {name: loaded(m) for name, m in getattr(adata, slot).items() if name is not None}
        if adata.X is not None:
            parts["X"] = loaded(adata.X)
        if adata.raw is not None:
            parts["raw"] = {"X": loaded(adata.raw.X), "var": adata.raw.var, "varm": dict(adata.raw.varm)}
    with warnings.catch_warnings(action="ignore", category=UserWarning), h5py.File(path, "w") as file:
        write_elem(file, "/", AnnData(**parts))


def _matrix_bytes(adata: AnnData) -> int:
    named = [m for slot in (adata.layers, adata.obsp, adata.varp) for name, m in slot.items() if name is not None]
    return sum(size(m) for m in (adata.X, getattr(adata.raw, "X", None), *named) if m is not None)


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """HDF5 takes a slash for a path, and h5ad reserves '_index'."""
    names: list[str] = []
    for column in map(str, table.columns):
        name = column.replace("/", "_")
        while name in ("_index", ".", *names) or (name != column and name in table):
            name += "_"
        names.append(name)
    return table.set_axis(names, axis=1).rename_axis(None if table.index.name in names else table.index.name)


def _escaped(value: object) -> str:
    text = str(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _fields(column: pd.Series | pd.Index) -> list[str]:
    """Several times faster than pandas' own writer, which matters at a million cells."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = np.array([*_fields(column.dtype.categories), ""], object)
        return list(labels[column.array.codes])
    if column.dtype.kind == "f":
        digits = "%.7g" if column.dtype == np.float32 else "%.15g"
        fields = list(map(digits.__mod__, column.to_numpy(float, na_value=np.nan).tolist()))
    else:
        fields = list(map(str if column.dtype.kind in "iub" else _escaped, column.tolist()))
    for at in np.flatnonzero(pd.isna(column)):
        fields[at] = ""
    return fields
