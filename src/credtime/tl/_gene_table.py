"""Putting a gene test's table together, and storing it."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.genes.null import LEVEL, benjamini_hochberg, simes
from credtime.genes.sums import TESTED
from credtime.stored import check_key, find_record, read_record, store
from credtime.tl._study import Request

Columns: TypeAlias = dict[str, Array]  # each with a row for each gene; those with more axes go to varm on their own

ROBUST_SHARE = 0.95


def check_result_key(adata: AnnData, key: str, time_key: str) -> None:
    check_key(key)
    earlier = find_record(adata, key) if isinstance(adata, AnnData) else None
    if key == time_key or (earlier is not None and "n_chains" in earlier):
        raise InputError(f"key_added={key!r} would replace the times or a fit. Give another name.")


def joined(parts: Sequence[tuple[Array, Columns]]) -> Columns:
    """One set of columns from those of several disjoint groups of genes."""
    order = np.argsort(np.concatenate([genes for genes, _ in parts]))
    return {name: np.concatenate([columns[name] for _, columns in parts])[order] for name in parts[0][1]}


def blanked(columns: Columns) -> Columns:
    """NaN in every number of a gene that was not tested."""
    untested = columns["status"] != TESTED
    for name, values in columns.items():
        if name != "status":
            values[untested] = "" if values.dtype == object else np.nan
    return columns


def over_lineages(by_lineage: Mapping[str, Columns]) -> Columns:
    """Each gene on the lineage where it changes most surely, with a p-value for a change on any."""
    if len(by_lineage) == 1:
        return next(iter(by_lineage.values()))
    names, tables = list(by_lineage), list(by_lineage.values())
    pvalues = np.column_stack([table["pval"] for table in tables])
    best, genes = np.nan_to_num(pvalues, nan=2).argmin(axis=1), np.arange(len(pvalues))
    columns = {name: np.stack([table[name] for table in tables])[best, genes] for name in tables[0]}
    columns |= {
        "pval": simes(pvalues),
        "lineage": np.where(np.isnan(pvalues).all(axis=1), "", np.array(names, object)[best]),
    }
    for name, column in zip(names, pvalues.T, strict=True):
        columns |= {f"pval_{name}": column, f"qval_{name}": benjamini_hochberg(column)}
    return columns


def store_table(
    adata: AnnData,
    key: str,
    model: str,
    request: Request,
    columns: Columns,
    settings: Mapping[str, Any],
    state: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Add q-values, give every gene a row, and write the result under ``key``."""
    qvalues = benjamini_hochberg(columns["pval"])
    columns = {"pval": columns["pval"], "qval": qvalues, "status": columns["status"]} | columns
    if "share_significant" in columns:
        share = columns["share_significant"]
        stability = np.where(share >= ROBUST_SHARE, "robust", "unstable")
        columns["stability"] = np.where((qvalues < LEVEL) & ~np.isnan(share), stability, "").astype(object)
    full = {}
    for name, values in columns.items():
        blank = "not in mask_var" if name == "status" else "" if values.dtype == object else np.nan
        full[name] = np.full((adata.n_vars, *values.shape[1:]), blank, values.dtype)
        full[name][request.genes] = values
    flat = {name: values for name, values in full.items() if values.ndim == 1}
    table = pd.DataFrame(flat | {"held_out": request.timing.held_out}, index=adata.var_names)
    varm = {key: table.copy()} | {f"{key}_{name}": values for name, values in full.items() if values.ndim > 1}
    record = {"model": model, "state": state or {}, "n_cells_left_out": int((~request.timing.known).sum())}
    notes = list(dict.fromkeys(request.notes))
    store(adata, key, {"varm": varm}, record, settings=request.settings | dict(settings), notes=notes)
    return table


def read_table(adata: AnnData, key: str, *models: str) -> tuple[pd.DataFrame, Mapping[str, Any]]:
    """The table of a stored gene test, and its record."""
    record = read_record(adata, key, *models)
    if key not in adata.varm:
        raise InputError(f"varm[{key!r}] is gone. Run ct.tl.{record['model']} again.")
    return adata.varm[key], record
