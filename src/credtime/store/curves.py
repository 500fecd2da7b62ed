"""Each gene's stored curve on every lineage, and the values that it was fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.genes.curves import GRID
from credtime.inputs.expression import read_as_fitted
from credtime.inputs.matrices import has_matrix
from credtime.prepare.nuisance.depth import thinned_log
from credtime.runtime.blocks import dense
from credtime.runtime.machine import require_memory
from credtime.store.records import find_record, read_record

WITH_CURVES = ("trends", "drivers", "lineage_differences")


@dataclass(frozen=True)
class Curves:
    """``mean``, ``lower`` and ``upper`` are genes × lineages × times, and NaN where there is no curve."""

    lineages: tuple[str, ...]  # a line has one, with no name
    times: Array  # lineages × times; each lineage stops where its cells do
    mean: Array
    lower: Array
    upper: Array
    unit: Literal["counts", "log"]  # the mean count in a typical cell, or the mean of the logs
    size: Array  # cells: what to divide a count by to set it beside the curves; NaN for a cell that was left out


def curve_matrices(curves: Array, chosen: Array | None = None) -> dict[str, Array]:
    """What to store of genes × (curve, lower, upper) × lineages × times. ``chosen`` is each gene's own lineage."""
    matrices = {"curves": curves.reshape(len(curves), -1)} if chosen is None or curves.shape[2] > 1 else {}
    if chosen is not None:
        own = curves[np.arange(len(curves)), :, chosen]
        matrices |= {name: own[:, at] for at, name in enumerate(("curve", "lower", "upper"))}
    return matrices


def find_curves(adata: AnnData) -> str | None:
    """The key of a result that has curves, under its default name."""
    return next((key for key in WITH_CURVES if find_record(adata, key) and has_curves(adata, key)), None)


def default_key(adata: AnnData) -> str:
    """The gene test to plot. On a tree, one with a curve on every lineage comes first."""
    switches = find_record(adata, "switchde")
    if switches is not None and len(switches["state"]["lineages"]) == 1:
        return "switchde"
    if key := find_curves(adata):
        return key
    if switches is not None:
        return "switchde"
    return next((key for key in WITH_CURVES if find_record(adata, key)), "switchde")


def read_curves(adata: AnnData, key: str | None = None) -> Curves:
    """The curves of `trends`, `drivers` or `lineage_differences`; by default of the first of those that is stored."""
    key = key or find_curves(adata) or "trends"
    record = read_record(adata, key, *WITH_CURVES)
    if not has_curves(adata, key):
        raise InputError(f"There are no curves under {key!r}. Run ct.tl.{record['model']} again.")
    lineages, ranges = tuple(map(str, record["state"]["lineages"])), np.asarray(record["state"]["ranges"])
    if f"{key}_curves" in adata.varm:
        curves = np.asarray(adata.varm[f"{key}_curves"]).reshape(adata.n_vars, 3, len(lineages), len(GRID))
    else:  # each gene has its own lineage's only
        curves, table = np.full((adata.n_vars, 3, len(lineages), len(GRID)), np.nan, np.float32), adata.varm[key]
        own = pd.Index(lineages).get_indexer(table["lineage"]) if len(lineages) > 1 else 0
        stored = [adata.varm[f"{key}_{name}"] for name in ("curve", "lower", "upper")]
        curves[np.arange(adata.n_vars), :, own] = np.stack(stored, axis=1)
    times = ranges[:, :1] + GRID * np.diff(ranges)
    return Curves(lineages, times, curves[:, 0], curves[:, 1], curves[:, 2], unit_of(record), read_size(adata, key))


def unit_of(record: Mapping[str, Any]) -> Literal["counts", "log"]:
    settings = record["settings"]
    return "counts" if settings["scale"] != "log" and settings.get("family", "nb") == "nb" else "log"


def read_size(adata: AnnData, key: str) -> Array:
    """Each cell's size factor in the gene test under ``key``, or NaN where it was left out."""
    return np.fmax.reduce(np.asarray(adata.obsm[f"{key}_size"]), axis=1)


def read_values(adata: AnnData, key: str, genes: Array, cells: Array, *, logged: bool) -> Array:
    """The masked ``cells`` × ``genes``, as the test under ``key`` logged them, or else as counts in a typical cell."""
    record = read_record(adata, key)
    settings, size = record["settings"], np.nan_to_num(read_size(adata, key)[cells], nan=1)
    require_memory(12.0 * cells.sum() * len(genes), "The dense values", "Name fewer genes with genes=.")
    if "features" in settings:
        return np.asarray(adata.X)[np.ix_(cells, genes)]
    distinct, which = np.unique(genes, return_inverse=True)
    if not has_matrix(adata, settings["layer"]):
        raise InputError(f"The layer {settings['layer']!r} is gone, and {key!r} was fitted to it. Run the test again.")
    matrix = read_as_fitted(adata, settings, named=list(adata.var_names[genes]), fewest_cells=1).values
    values = dense(matrix.columns(distinct).rows(cells).load())[:, which]
    if settings["scale"] == "log":
        return values
    if logged and settings["thinned"]:
        return thinned_log(np.ascontiguousarray(values), size / record["state"].get("thinned_by", 1))
    return np.log1p(values / size[:, None]) if logged else values / size[:, None]


def has_curves(adata: AnnData, key: str) -> bool:
    return f"{key}_curves" in adata.varm or f"{key}_curve" in adata.varm
