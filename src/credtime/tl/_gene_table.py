"""Putting a gene test's table together, and storing it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.blocks import dense
from credtime.errors import InputError
from credtime.genes.depth import thinned_log
from credtime.genes.null import LEVEL, benjamini_hochberg, simes
from credtime.genes.study import Columns, Study
from credtime.genes.sums import TESTED
from credtime.inputs.expression import read_as_fitted
from credtime.inputs.matrices import has_matrix
from credtime.machine import require_memory
from credtime.results.stored import check_key, find_record, read_record, store
from credtime.tl._study import Request

ROBUST_SHARE = 0.95


def check_result_key(adata: AnnData, key: str, time_key: str) -> None:
    check_key(key)
    earlier = find_record(adata, key) if isinstance(adata, AnnData) else None
    if key == time_key or (earlier is not None and "n_chains" in earlier):
        raise InputError(f"key_added={key!r} would replace the times or a fit. Give another name.")


def with_status(status: Array, parts: Sequence[tuple[Array, Columns]]) -> Columns:
    """Columns for all genes from those of some groups of them. A gene that was not tested has only its status."""
    columns = {"pval": np.full(len(status), np.nan)}
    for genes, part in parts:
        for name, values in part.items():
            if name not in columns:
                columns[name] = _blank(len(status), values)
            columns[name][genes] = values
    untested = np.flatnonzero(status != TESTED)
    for values in columns.values():
        values[untested] = _blank(1, values)
    return columns | {"status": status}


def _blank(n_genes: int, like: Array) -> Array:
    return np.full((n_genes, *like.shape[1:]), "" if like.dtype == object else np.nan, like.dtype)


def over_lineages(by_lineage: Mapping[str, Columns]) -> Columns:
    """Each gene on the lineage where it changes most surely, with a p-value for a change on any."""
    if len(by_lineage) == 1:
        return next(iter(by_lineage.values()))
    names, tables = list(by_lineage), list(by_lineage.values())
    pvalues = np.column_stack([table["pval"] for table in tables])
    best, genes = np.nan_to_num(pvalues, nan=2).argmin(axis=1), np.arange(len(pvalues))
    blanks = {name: _blank(len(genes), values) for table in tables for name, values in table.items()}
    columns = {name: np.stack([t.get(name, blank) for t in tables])[best, genes] for name, blank in blanks.items()}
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
    studies: Mapping[str, Study],
    **extra: Any,
) -> pd.DataFrame:
    """Add q-values, give every gene a row, and write the result under ``key``. Matrices go to ``varm`` apart."""
    qvalues = benjamini_hochberg(columns["pval"])
    columns = {"pval": columns["pval"], "qval": qvalues, "status": columns["status"]} | columns
    for name in ("level", "time"):
        if f"pval_{name}" in columns:
            columns[f"qval_{name}"] = benjamini_hochberg(columns[f"pval_{name}"])
    if "share_significant" in columns:
        share = columns["share_significant"]
        stability = np.where(share >= ROBUST_SHARE, "robust", "unstable")
        columns["stability"] = np.where(
            (columns.get("qval_time", qvalues) < LEVEL) & ~np.isnan(share), stability, ""
        ).astype(object)
    full = dict(columns)
    for name, values in columns.items() if len(request.genes) < adata.n_vars else ():
        full[name] = _blank(adata.n_vars, values)
        full[name][request.genes] = values
    full["status"][full["status"] == ""] = "not in mask_var"
    full["status"][request.expression.left_out] = "not a gene"
    flat = {name: values for name, values in full.items() if values.ndim == 1}
    table = pd.DataFrame(flat | {"held_out": request.timing.held_out}, index=adata.var_names)
    varm = {key: table.copy()} | {f"{key}_{name}": values for name, values in full.items() if values.ndim > 1}
    # For plots and imputation: each cell's size factor on each lineage, or NaN where it was left out.
    sizes = [np.where(np.isfinite(study.time).any(axis=1), study.size, np.nan) for study in studies.values()]
    obsm = {f"{key}_size": np.column_stack(sizes).astype(np.float32)}
    state = {"lineages": list(studies), "ranges": [study.in_units(np.arange(2)) for study in studies.values()]}
    record = {"model": model, "state": state, "n_cells_left_out": int((~request.timing.known).sum())}
    settings = {**request.settings, **settings, "thinned": request.thinned}
    notes = list(dict.fromkeys(request.notes))
    store(
        adata,
        key,
        {"varm": varm, "obsm": obsm},
        record | extra,
        settings=settings,
        notes=notes,
    )
    return table


def read_table(adata: AnnData, key: str, *models: str) -> tuple[pd.DataFrame, Mapping[str, Any]]:
    """The table of a stored gene test, and its record."""
    record = read_record(adata, key, *models)
    if key not in adata.varm:
        raise InputError(f"varm[{key!r}] is gone. Run ct.tl.{record['model']} again.")
    return adata.varm[key], record


def read_logged(adata: AnnData, key: str, genes: Array, lineage: int = 0, cells: Array | None = None) -> Array:
    """Cells × genes, on the scale that the gene test under ``key`` fitted. ``cells`` is a mask."""
    settings = read_record(adata, key)["settings"]
    cells = np.ones(adata.n_obs, bool) if cells is None else cells
    require_memory(12.0 * cells.sum() * len(genes), "The dense values", "Name fewer genes with genes=.")
    if not has_matrix(adata, settings["layer"]):
        raise InputError(f"The layer {settings['layer']!r} is gone, and {key!r} was fitted to it. Run the test again.")
    expression = read_as_fitted(adata, settings, named=list(adata.var_names[genes]), fewest_cells=1)
    distinct, which = np.unique(genes, return_inverse=True)
    values = dense(expression.values.columns(distinct).rows(cells).load())[:, which]
    if settings["scale"] == "log":
        return values
    sizes = np.asarray(adata.obsm[f"{key}_size"])[cells]
    size = np.where(np.isnan(sizes[:, lineage]), np.fmax.reduce(sizes, axis=1), sizes[:, lineage])
    return thinned_log(np.ascontiguousarray(values), size) if settings["thinned"] else np.log1p(values / size[:, None])
