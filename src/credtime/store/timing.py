"""The `Timing` of a stored fit, or of any column of times."""

from dataclasses import replace

import numpy as np
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.inputs.columns import read_times
from credtime.inputs.numbers import with_fates
from credtime.models.trajectory.graph import Graph
from credtime.store.clock import timing_on_clock
from credtime.store.identity import absent_routes
from credtime.store.migration import Record
from credtime.store.records import fit_behind, read_genes, read_record
from credtime.store.slots import fit_key, inside_cells, outside_cells, own_entry, own_routes
from credtime.timing import Timing


def read_timing(adata: AnnData, time_key: str) -> Timing:
    """Read ``obs[time_key]``, with the folds, draws and fates of the fit that wrote it."""
    timing = timing_to_show(adata, time_key)
    inside_cells(adata, time_key)
    _require_order(timing.time, time_key)
    return timing


def timing_to_show(adata: AnnData, time_key: str) -> Timing:
    """As `read_timing`, but all the cells, or all but one, may be outside."""
    if (key := fit_key(adata, time_key)) != time_key and fit_behind(adata, key) is not None:
        return timing_on_clock(adata, key, timing_to_show(adata, key))
    if time_key == "pseudotime" and time_key not in adata.obs:
        raise InputError("There is no obs['pseudotime']. Run ct.tl.trajectory first, or name your own with time_key=.")
    time = read_times(adata, time_key, "time_key")
    known = np.isfinite(time)
    if not outside_cells(adata, time_key).any():
        _require_order(time, time_key)
    one_fold = np.zeros(adata.n_vars, np.intp)
    record = fit_behind(adata, time_key)
    if record is None:
        # Nothing tells which genes another tool used, so none is claimed to be held out.
        return Timing(time, time[:, None], one_fold, np.zeros(adata.n_vars, bool))
    genes = read_genes(adata, time_key)
    unseen = ~adata.var_names.isin(genes.index[genes["used"].to_numpy(bool)])
    folds = own_entry(adata, time_key, "obsm", "folds")
    fates = own_routes(adata, time_key)
    if folds is None:
        by_fold = time[:, None]
        fold_of_gene = one_fold
        held_out = unseen
        fold_fates = fates
    else:
        by_fold = np.asarray(folds) if known.all() else np.where(known[:, None], folds, np.nan)
        fold_of_gene = genes["fold"].to_numpy(np.intp)
        held_out = (fold_of_gene >= 0) | unseen
        fold_fates = adata.obsm.get(f"{time_key}_fold_fates")
    return Timing(
        time,
        by_fold,
        np.maximum(fold_of_gene, 0),
        held_out,
        np.asarray(adata.obsm[f"{time_key}_draws"]),
        lineages=() if fates is None else tuple(map(str, fates.columns)),
        fates_by_fold=None if fates is None else np.asarray(fold_fates).reshape(*by_fold.shape, -1),
        period=record["settings"].get("period"),
        graph=Graph.of(record),
        absent=() if fates is None else absent_routes(adata, time_key, record, known),
    )


def _require_order(time: Array, time_key: str) -> None:
    known = time[np.isfinite(time)]
    if not len(known) or known.min() == known.max():
        raise InputError(f"time_key: column {time_key!r} is constant or empty. Give a column that orders the cells.")


def timing_of_test(adata: AnnData, record: Record) -> Timing:
    """With the lineages that a stored gene test had, whichever cells have been left out since."""
    absent = tuple(map(str, record.get("absent", {}).get("lineages", ())))
    settings = record["settings"]
    timing = replace(read_timing(adata, settings["time_key"]), absent=absent)
    return with_fates(adata, timing, settings["fates_key"]) if "fates_key" in settings else timing


def held_out_timing(adata: AnnData, time_key: str) -> Timing:
    """The `Timing` for a gene test. A model that was fitted without gene folds gets them here."""
    timing = read_timing(adata, time_key)
    if timing.draws is None:
        return timing
    if timing.n_folds == 1:
        from credtime.store.refits import with_refits  # slow to import, and `trajectory` never needs it

        return with_refits(adata, time_key, timing)
    if not len(read_record(adata, fit_key(adata, time_key))["state"]["recipe"]["given"]):
        return timing
    # An embedding that every fold used as it is does not say which genes it was made from.
    return timing.of_unknown_origin()
