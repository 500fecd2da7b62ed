"""The results of gene tests in an AnnData: writing them, and reading them back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.genes.core.columns import BORROWED, Columns, joined
from credtime.genes.core.data import GeneData
from credtime.genes.core.null import LEVEL
from credtime.genes.core.times import Times
from credtime.inputs.expression import require_cells
from credtime.inputs.feature_tests import read_feature_inputs
from credtime.inputs.gene_tests import GeneInputs, GeneOptions, read_gene_inputs
from credtime.store.features import SUFFIX
from credtime.store.records import find_record, is_fit, read_record, read_settings
from credtime.store.slots import fit_key, own_entry
from credtime.store.stored import check_key, store
from credtime.store.timing import held_out_timing
from credtime.symbols import with_symbols


def check_result_key(adata: AnnData, key: str, time_key: str) -> None:
    require_cells(adata)
    check_key(key)
    if key == time_key or is_fit(find_record(adata, key)):
        raise InputError(f"key_added={key!r} would replace the times or a fit. Give another name.")


def result_key(key_added: str, default: str, features: object) -> str:
    """A test of features leaves the genes' result where it is."""
    return key_added + SUFFIX if features is not None and key_added == default else key_added


def start_gene_test(adata: AnnData, key: str, options: GeneOptions) -> GeneInputs:
    """Check the arguments of a test that will be stored under ``key``, with the fit that it follows."""
    check_result_key(adata, key, options.time_key)
    if options.features is not None and options.mask_var is not None:
        raise InputError("features= is tested in place of the genes. Leave out mask_var=.")
    timing = held_out_timing(adata, options.time_key)
    inputs = read_gene_inputs(adata, options, timing, read_settings(adata, fit_key(adata, options.time_key)))
    return inputs if options.features is None else read_feature_inputs(adata, inputs, options.features)


def gene_table(inputs: GeneInputs, columns: Columns) -> pd.DataFrame:
    """A row for every gene, tested or not."""
    var = inputs.expression.var
    full = joined(len(var), [(inputs.genes, columns)])
    full["status"][full["status"] == ""] = "not in mask_var"
    full["status"][inputs.expression.left_out] = "not a gene"
    return with_symbols(pd.DataFrame(full | {"held_out": inputs.timing.held_out}, index=var.index), var)


def store_gene_test(
    adata: AnnData,
    key: str,
    model: str,
    inputs: GeneInputs,
    data: GeneData,
    table: pd.DataFrame,
    matrices: Mapping[str, Array],
    responses: Mapping[str, pd.DataFrame] | None = None,
    **extra: Any,
) -> None:
    """A table with a row for each gene goes to ``varm[key]``, and any other to ``uns[key]["table"]``.

    Each of the ``matrices`` has a row for each tested gene, and goes to ``varm[key_name]``. All that is about features
    goes to ``uns[key]["features"]``. The tables of ``responses`` to the conditions of a screen go to ``uns[key]``.
    """
    # For plots and imputation: each cell's size factor, or NaN where it was left out.
    size = np.where(data.times.inside, data.size, np.nan).astype(np.float32)[:, None]
    state = {"lineages": list(data.times.lineages), "ranges": data.times.in_units(data.times.ranges)}
    record: dict[str, Any] = {
        "model": model,
        "state": state | {"thinned_by": data.thinned_by},
        "absent": {"lineages": inputs.timing.absent} if inputs.timing.absent else None,
    }
    record |= {"n_cells_left_out": int((~inputs.timing.known).sum()), **extra}
    record |= {name: rows.copy() for name, rows in (responses or {}).items()}
    settings, notes = inputs.settings | {"thinned": data.thinned}, list(dict.fromkeys(inputs.notes))
    slots: dict[str, dict[str, Any]] = {"obsm": {f"{key}_size": size}}
    if inputs.moved is not None:
        slots["obsm"][f"{key}_moved"] = _places(data.pooled, inputs.moved)
    by_gene = table.index.equals(data.expression.genes)
    table = table.rename(columns=lambda name: name.replace("/", "_"))
    if "features" in settings:
        record |= {"model": model + SUFFIX}
        record["features"] = {"names": data.expression.genes, "table": table.copy(), "matrices": matrices}
    else:
        slots["varm"] = joined(adata.n_vars, [(inputs.genes, {f"{key}_{k}": v for k, v in matrices.items()})])
        if by_gene:
            slots["varm"][key] = table
        else:
            record["table"] = table.copy()
    store(adata, key, slots, record, settings=settings, notes=notes)


def _places(pooled: Times, moved: Array) -> Array:
    group = pooled.group[:, 0]
    places = np.column_stack([pooled.in_units(pooled.time), pooled.on_lineage[group]])
    return np.where((moved & (group >= 0))[:, None], places, np.nan).astype(np.float32)


def read_moved(adata: AnnData, key: str) -> tuple[Array, Array, Array] | None:
    """The cells that a test took at the place that they left from, their times, and which lineages they are on."""
    if (places := own_entry(adata, key, "obsm", "moved")) is None:
        return None
    cells = np.flatnonzero(np.isfinite(places[:, 0]))
    return cells, places[cells, 0], places[cells, 1:] > 0


def read_table(adata: AnnData, key: str, *models: str) -> tuple[pd.DataFrame, Mapping[str, Any]]:
    """The table of a stored gene test, and its record. With a control, it is that of the curves which all share."""
    record = read_record(adata, key, *models)
    if "table" in record and "conditions" not in record:
        return record["table"], record
    return adata.varm[key], record


def main_drivers(record: Mapping[str, Any]) -> pd.DataFrame:
    """The rows of `drivers` for the lineages that have its curves, without those of the forks on the way."""
    table = record["table"]
    return table[table["lineage"].isin(record["state"]["lineages"])]


def by_evidence(table: pd.DataFrame) -> Array:
    """Positions of a table's genes, best first. A table of format 1 has only its p-values to go by."""
    return np.argsort(table["rank" if "rank" in table else "pval"].to_numpy(), kind="stable")


def is_untested(table: pd.DataFrame) -> bool:
    """Whether it has effects only, since its cells have borrowed from one another."""
    return bool(np.any(table.get("status") == BORROWED))


def worth_showing(table: pd.DataFrame, qval: str = "qval") -> Array:
    """The rows that are significant, or that have an effect and could have no test."""
    return np.asarray((table[qval] < LEVEL) | (table.get("status") == BORROWED))


def changing_genes(table: pd.DataFrame, most: int) -> Array:
    """Positions of the genes that change significantly with time, best first."""
    suffix = "_time" if "pval_time" in table else ""
    order = np.argsort(table["pval_time"].to_numpy(), kind="stable") if suffix else by_evidence(table)
    return order[worth_showing(table, f"qval{suffix}")[order]][:most]
