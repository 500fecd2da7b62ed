"""Whether a stored result still matches the cells and the genes that it sits beside.

``uns`` does not follow the cells when objects are subset or joined. So each cell carries the id of its fit in
``obs[key_fit]``, and each gene carries the name that it had, under the id of the result, in ``varm[key_names]``.
"""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.inputs.genes import match_genes
from credtime.models.trajectory.graph import Graph
from credtime.prepare.genes import numbered
from credtime.store.fingerprint import FINGERPRINT
from credtime.store.migration import Record
from credtime.store.slots import count_decided, entries_of, has_its_own_times, own_entry, own_fates, times_were_replaced
from credtime.store.text import rewritten

JOINING = "anndata.concat(..., merge='first', uns_merge='first')"

_GENE_FIELDS = ("gene", "genes", "depth_genes")
_FEWEST_ON_A_LINEAGE = 10  # decided cells, from which its end can still be told


def require_one_fit(adata: AnnData, key: str, record: Record | None) -> None:
    """Refuse times that come from several fits, or from another fit than the ``record`` in ``uns``."""
    ids, n_unmarked = _ids_of_cells(adata, key)
    if len(ids) > 1:
        raise _mixture(key, f"come from {len(ids)} separate fits")
    if record is None:
        if f"{key}_draws" in adata.obsm and {f"{key}_lower", f"{key}_upper"} <= set(adata.obs):
            raise InputError(
                f"The cells have the times of a fit, but its record uns[{key!r}] is gone, as after anndata.concat. "
                f"If they are parts of one fit, join them with {JOINING}. The times of separate fits cannot be "
                "compared: fit the cells together."
            )
        if ids and n_unmarked:
            raise _mixture(key, f"come from a fit for some cells, and from elsewhere for {n_unmarked:,}")
        return
    if ids and ids[0] != record.get("id"):
        raise InputError(
            f"The times in obs[{key!r}] come from another fit than the one in uns[{key!r}], as after joining objects "
            "that were fitted apart. Use the object that was fitted, or fit these cells again."
        )
    if n_unmarked and ids and not record.get("unmarked"):
        raise _mixture(key, f"come from this fit for some cells, and from elsewhere for {n_unmarked:,}")
    # Cells that carry no id, as in formats 1 and 2, can only be counted. Format 1 does not say how many it had.
    if n_unmarked and "n_cells" not in record:
        raise _mixture(key, "come from separate fits")
    if record.get("n_cells") is not None and n_unmarked > record["n_cells"]:
        raise _mixture(key, f"come from separate fits: {n_unmarked:,} cells have one, of {record['n_cells']:,} fitted")


def require_whole_record(key: str, record: Record) -> None:
    """``anndata.concat(uns_merge="same")`` keeps only those parts of records in which they agree."""
    needed = ["id"] + ["state", "diagnostics"] * ("n_chains" in record)
    slots = {slot for slot, _ in entries_of(record)}
    if not (record["model"] and set(needed) <= set(record)) or ("n_chains" in record and not {"obs", "obsm"} <= slots):
        raise incomplete(key)


def incomplete(key: str) -> InputError:
    return InputError(
        f"Parts of the result in uns[{key!r}] are missing, as after joining objects that were analysed apart. "
        f"Run it again on these cells. To join parts of one fit, use {JOINING}."
    )


def require_cells_of_fit(adata: AnnData, key: str, record: Record) -> None:
    """The times, the fates and all else that was stored by cell must be as the fit left them."""
    if not has_its_own_times(adata, key):
        raise InputError(
            f"obs[{key!r}] or its interval has been replaced or removed since the fit, so the results under {key!r} "
            "no longer describe these cells. Fit them again."
        )
    for name in ("fates", "routes", "folds", "fold_fates", "covariates"):
        if ("obsm", f"{key}_{name}") in entries_of(record) and f"{key}_{name}" not in adata.obsm:
            raise InputError(f"obsm['{key}_{name}'] is gone, and the fit under {key!r} needs it. Fit the cells again.")
    for name, wanted in (("fates", lineages_of(record)), ("routes", list(record["state"].get("routes", ())))):
        table = own_entry(adata, key, "obsm", name)
        if table is not None and wanted and list(getattr(table, "columns", ())) != wanted:
            raise InputError(
                f"obsm['{key}_{name}'] has the lineages {listing(getattr(table, 'columns', ()))}, and the fit has "
                f"{listing(wanted)}. Rename lineages with ct.tl.rename, which changes every result alike, and join "
                "only objects whose lineages have the same names."
            )


def require_entries(adata: AnnData, key: str, record: Record) -> None:
    """A result that follows a fit needs all that it wrote by cell and by gene."""
    for slot, name in entries_of(record):
        is_stale = slot == "varm" and name == f"{key}_names" and names_when_stored(adata, key, record) is None
        if is_stale or name not in getattr(adata, slot):
            raise InputError(
                f"What ct.tl.{record['model']} wrote to {slot} under {key!r} is gone or out of date, as after "
                f"raw.to_adata() or anndata.concat. Run ct.tl.{record['model']} again."
            )


def lineages_of(record: Record) -> list[str]:
    return [str(name) for name in record.get("decided", record["state"]).get("lineages", ())]


def starts_of(record: Record) -> list[str]:
    return graph.starts if (graph := Graph.of(record)) else []


def candidates_of(record: Record) -> list[str]:
    return [str(name) for name in record["candidates"].index] if "candidates" in record else []


def absent_routes(adata: AnnData, key: str, record: Record, known: Array) -> tuple[str, ...]:
    """The routes whose cells have been left out since the fit. Undecided cells cannot stand in for those."""
    fates, routes = own_fates(adata, key), own_entry(adata, key, "obsm", "routes")
    if "decided" in record:
        needed = np.minimum(record["decided"]["n_cells"] / 2, _FEWEST_ON_A_LINEAGE)
    else:
        is_whole = record.get("n_cells") == known.sum() and not record["settings"].get("projected")
        needed = 0 if is_whole else 1 if record.get("n_cells") is None else _FEWEST_ON_A_LINEAGE
    is_absent = (count_decided(fates, known) < needed) & (fates.shape[1] > 1)
    if routes is None:
        return tuple(map(str, fates.columns[is_absent]))
    lineage = record["state"]["route_ends"]
    is_bare = count_decided(routes, known) < np.minimum(record["decided"]["n_on_routes"] / 2, _FEWEST_ON_A_LINEAGE)
    has_another = np.bincount(lineage, ~is_bare)[lineage] > 0
    return tuple(map(str, routes.columns[is_absent[lineage] | (is_bare & has_another)]))


def names_when_stored(adata: AnnData, key: str, record: Record) -> pd.Index | None:
    """The genes' names at the time of this result, if ``varm`` has stayed with them."""
    table = own_entry(adata, key, "varm", "names")
    if not isinstance(table, pd.DataFrame) or list(table) != [record.get("id")] or table.isna().any(axis=None):
        return None
    return pd.Index(table.iloc[:, 0].to_numpy(object))


def with_todays_genes(adata: AnnData, key: str, record: Record) -> Record:
    """The record, with its genes called as they are now."""
    if "features" in record:
        return record
    earlier = names_when_stored(adata, key, record)
    if earlier is not None:
        return record if earlier.equals(adata.var_names) else with_genes(record, numbered(earlier), adata.var_names)
    if "gene" not in record.get("table", ()):
        return record
    earlier = pd.Index(record["table"]["gene"].unique(), dtype=object)  # of format 2, where only the names can tell
    found = match_genes(adata.var, list(earlier))
    if len(found) and (found < 0).all():
        raise InputError(
            f"The result under {key!r} names genes like {listing(earlier[:3])}, which have since been renamed or "
            f"dropped. Run ct.tl.{record['model']} again."
        )
    return with_genes(record, earlier[found >= 0], adata.var_names[found[found >= 0]])


def with_genes(record: Record, old: pd.Index, new: pd.Index) -> Record:
    names = {before: now for before, now in zip(old, numbered(new), strict=True) if before != now}
    return rewritten(record, _GENE_FIELDS, lambda name: names.get(name, name)) if names else record


def _ids_of_cells(adata: AnnData, key: str) -> tuple[list[str], int]:
    """The fits that the cells come from, and how many cells have a time and no fit."""
    if key not in adata.obs or adata.obs[key].ndim > 1 or times_were_replaced(adata, key):
        return [], 0
    timed = adata.obs[key].notna().to_numpy()
    if f"{key}_fit" not in adata.obs:
        return [], int(timed.sum())
    counts = adata.obs[f"{key}_fit"][timed].value_counts()
    counts = counts[[count > 0 and bool(FINGERPRINT.fullmatch(str(name))) for name, count in counts.items()]]
    return list(counts.index), int(timed.sum() - counts.sum())


def _mixture(key: str, found: str) -> InputError:
    return InputError(
        f"The times in obs[{key!r}] {found}. Each fit's time is the order among its own cells, so they cannot be "
        "compared. Fit all the cells together, or place them on one fit with ct.tl.project."
    )
