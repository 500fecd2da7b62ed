"""Reading a stored result. Every function that answers from one gets it from `read_record`, which checks it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.fit import Diagnostics, Finding
from credtime.inputs.genes import distinct_positions
from credtime.store import identity
from credtime.store.migration import FORMAT_VERSION, Record, migrated
from credtime.store.slots import entries_of, fit_key, has_its_own_times, is_ours, own_entry


def find_record(adata: AnnData, key: str) -> Record | None:
    """What credtime stored in ``uns[key]``, if anything, in today's format, and unchecked.

    Settings that were None are absent.
    """
    record: Any = adata.uns.get(key)
    if not is_ours(record):
        return None
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"uns[{key!r}] has format {record['format_version']}, and this credtime reads up to {FORMAT_VERSION}. "
            "Upgrade credtime."
        )
    try:
        record = migrated(record)
    except KeyError:
        raise identity.incomplete(key) from None
    for path in record.get("empty", ()):  # anndata.concat drops every empty mapping
        record = _with_mapping(record, str(path).split("/"))
    # It also drops what differs between a fit and the cells that were placed on it.
    settings = {"rng": 0, **record.get("settings", {})} if is_fit(record) else record.get("settings", {})
    return {"model": "", "notes": [], **record, "settings": settings}


def read_record(adata: AnnData, key: str, *models: str) -> Record:
    """The result under ``key``, which must match the cells and, if ``models`` are named, come from one of them."""
    record = read_model(adata, key, *models)
    if is_fit(record):
        identity.require_cells_of_fit(adata, key, record)
    else:
        _require_basis(adata, key, record)
        identity.require_entries(adata, key, record)
    return identity.with_todays_genes(adata, key, record)


def read_model(adata: AnnData, key: str, *models: str) -> Record:
    """A record for use on other cells, which needs none of its own. Its genes are called as when it was stored."""
    record = find_record(adata, key)
    if record is None or is_fit(record) or not record["model"]:
        identity.require_one_fit(adata, key, record if is_fit(record) else None)
    if record is not None:
        identity.require_whole_record(key, record)
    if record is None or (models and record["model"] not in models):
        found = listing(f"{name} ({entry.get('model')})" for name, entry in adata.uns.items() if is_ours(entry))
        tool = models[0] if models else "trajectory"
        raise InputError(f"There is no such result under {key!r}. Run ct.tl.{tool} first. Stored results: {found}.")
    return record


def fit_behind(adata: AnnData, time_key: str) -> Record | None:
    """The checked fit that wrote ``obs[time_key]``, or None where those times are the user's own."""
    record = find_record(adata, time_key)
    record = record if is_fit(record) else None
    identity.require_one_fit(adata, time_key, record)
    if record is None or not has_its_own_times(adata, time_key):
        return None
    identity.require_whole_record(time_key, record)
    return None if own_entry(adata, time_key, "obsm", "draws") is None else read_record(adata, time_key)


def read_settings(adata: AnnData, key: str) -> Mapping[str, Any]:
    """The settings of the result under ``key``. A column of times from elsewhere has none."""
    record = find_record(adata, key)
    return {} if record is None else record["settings"]


def is_fit(record: Record | None) -> bool:
    """Whether a model stored this record, and not a test or a summary of a fit."""
    return record is not None and "n_chains" in record


def read_diagnostics(record: Record) -> Diagnostics:
    stored = record["diagnostics"]
    rows: Any = zip(*(map(str, stored["findings"][field]) for field in Finding._fields), strict=True)
    return Diagnostics([Finding(*row) for row in rows], dict(stored["measures"]), stored.get("shape"))


def read_genes(adata: AnnData, key: str) -> pd.DataFrame:
    """The gene table of the fit under ``key``. Where ``varm`` has lost it, the record's copy stands in."""
    record = identity.with_todays_genes(adata, key, read_model(adata, key))
    if "genes" in record and ("varm", f"{key}_genes") not in entries_of(record):  # several rows to a gene
        return record["genes"]
    table = own_entry(adata, key, "varm", "genes")
    if table is not None and (record.get("unmarked") or identity.names_when_stored(adata, key, record) is not None):
        return table
    if "genes" in record:
        position = distinct_positions(adata.var, record["genes"].index)
        lost_used_genes = (record["genes"]["used"].to_numpy(bool) & (position < 0)).any()
        # A new name beside a lost gene may be that very gene, which would then pass for held out.
        if not lost_used_genes or np.count_nonzero(position >= 0) == adata.n_vars:
            return rows_at(record["genes"], position, adata.var_names)
    raise InputError(
        f"varm['{key}_genes'] is gone, as after raw.to_adata() or anndata.concat, so nothing tells which of these "
        f"genes the fit under {key!r} used. Use the object that was fitted, join with {identity.JOINING}, or fit again."
    )


def rows_at(genes: pd.DataFrame, position: Array, names: pd.Index) -> pd.DataFrame:
    """A fit's gene table for other genes, given the ``position`` of each row among them. The rest were not used."""
    table = genes[position >= 0].set_axis(position[position >= 0]).reindex(range(len(names))).set_axis(names)
    flags = {name: table[name].isin([True]) for name in genes if genes[name].dtype == bool}
    texts = {name: table[name].astype(object).fillna("") for name in genes if genes[name].dtype.kind == "O"}
    fold = {"fold": table["fold"].fillna(0).astype(int)} if "fold" in table else {}
    return table.assign(**flags, **texts, **fold)


def _require_basis(adata: AnnData, key: str, record: Record) -> None:
    """What the result rests on must be what it was."""
    basis = record["settings"].get("time_key")
    if basis is None or basis == key:
        return
    basis = fit_key(adata, basis)
    stored = find_record(adata, basis)
    if "rests_on" in record:
        if stored is not None and read_record(adata, basis)["id"] == record["rests_on"]:
            return
        identity.require_one_fit(adata, basis, stored if is_fit(stored) else None)
        raise InputError(f"{key!r} rests on an earlier result under {basis!r}. Run ct.tl.{record['model']} again.")
    if basis in adata.obs:
        fit_behind(adata, basis)
    elif stored is not None:
        read_record(adata, basis)


def _with_mapping(value: Record, path: list[str]) -> Record:
    if not path or not isinstance(value, Mapping):
        return value
    return {**value, path[0]: _with_mapping(value.get(path[0], {}), path[1:])}
