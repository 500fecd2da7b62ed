"""The layout of results in an AnnData: how a fit and any other result are written."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from anndata import AnnData, ImplicitModificationWarning

from credtime import __version__
from credtime.arrays import Array
from credtime.errors import InputError, listing, warn
from credtime.fit import Diagnostics, Finding, Fit, Placement
from credtime.labels import storable_name
from credtime.runtime.progress import log
from credtime.store.fingerprint import fingerprint
from credtime.store.migration import FORMAT_VERSION, Record
from credtime.store.records import find_record, fit_behind, is_fit
from credtime.store.slots import Room, count_decided, decided_lineages, entries_of, fit_key, is_ours
from credtime.symbols import with_symbols

Slots: TypeAlias = Mapping[str, Mapping[str, Any]]  # entries by name, under "obs", "obsm", "var" and "varm"

_version = cache(version)  # each look-up parses a file


def check_key(key: str) -> None:
    """Refuse, before any work, a ``key_added`` that h5ad cannot store."""
    if not isinstance(key, str) or storable_name(key) != key:
        raise InputError(f"key_added={key!r} cannot be stored. Give a name without '/', such as 'pseudotime'.")


def store_fit(
    adata: AnnData,
    key: str,
    *,
    model: str,
    cells: Placement,
    genes: pd.DataFrame,
    diagnostics: Diagnostics,
    settings: Mapping[str, Any],
    notes: Sequence[str],
    state: Mapping[str, Any],
    parameters: xr.Dataset | None = None,
    obs: Mapping[str, Any] | None = None,
    obsm: Mapping[str, Any] | None = None,
    tables: Mapping[str, Any] | None = None,
    reference: Mapping[str, Any] | None = None,
) -> Fit:
    """Replace whatever an earlier fit left under ``key``. This is a model's only write, and its last act.

    ``genes`` has a boolean column ``used``, and with gene folds an integer column ``fold``. ``settings`` has
    ``layer``, ``scale`` and ``adjust`` for the gene tests to inherit, and ``period`` for a cycle. ``state`` is what
    `project` and the plots need, with nothing in it by cell: that goes in ``obs`` and ``obsm``, each entry as
    ``key_name``, where it survives subsetting. ``parameters`` joins the posterior, and ``tables`` the record.
    Cells that were placed on the record of a ``reference`` belong to its fit.
    """
    draws = cells.draws.reshape(adata.n_obs, cells.n_chains, -1).transpose(1, 2, 0)
    coords = {"chain": range(draws.shape[0]), "draw": range(draws.shape[1]), "cell": adata.obs_names.to_numpy(object)}
    posterior = xr.Dataset({"pseudotime": (("chain", "draw", "cell"), draws)}, coords)
    if parameters is not None:
        posterior = posterior.assign(parameters.data_vars)
    by_cell = {"draws": cells.draws, "folds": cells.by_fold}
    for name, values in (obsm or {}).items():
        by_cell[name] = values.set_axis(adata.obs_names) if isinstance(values, pd.DataFrame) else values
    decided = None
    if cells.fates is not None:
        names = [storable_name(str(name)) for name in cells.fates.columns]
        by_cell["fates"] = fates = pd.DataFrame(cells.fates.to_numpy(), adata.obs_names, names, copy=False)
        obs = {"lineage": decided_lineages(fates), **(obs or {})}
        decided = {"lineages": names, "n_cells": count_decided(fates)}
        if "routes" in by_cell:
            decided["n_on_routes"] = count_decided(by_cell["routes"])
    if cells.fates_by_fold is not None:
        by_cell["fold_fates"] = cells.fates_by_fold.reshape(adata.n_obs, -1)
    one_row_each = genes.index.equals(adata.var_names)
    genes = with_symbols(genes, adata.var)
    fit_id = fingerprint(_storable(state)) if reference is None else reference["id"]
    record = {
        "model": model,
        "id": fit_id,
        "decided": decided if reference is None else reference.get("decided"),
        "n_chains": cells.n_chains,
        "n_cells": adata.n_obs,
        "diagnostics": {
            "verdict": diagnostics.verdict,
            "shape": diagnostics.shape,
            "findings": {field: [getattr(f, field) for f in diagnostics.findings] for field in Finding._fields},
            "measures": diagnostics.measures,
        },
        "state": state,
        **(tables or {}),
        "genes": genes.copy(),  # varm does not outlive raw.to_adata() or a default concat
    }
    columns = {"lower": cells.lower, "upper": cells.upper, **(obs or {})}
    if cells.belonging is not None:
        columns["belonging"] = cells.belonging
    columns["fit"] = pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [fit_id])
    slots = {
        "obs": {key: cells.time} | {f"{key}_{name}": values for name, values in columns.items()},
        "obsm": {f"{key}_{name}": values for name, values in by_cell.items() if values is not None},
        "varm": {f"{key}_genes": genes} if one_row_each else {},
    }
    # Warnings come first: where they are raised as errors, the AnnData must stay as it was.
    for finding in diagnostics.findings:
        if finding.level == "note":
            log.info(finding.message)
        else:
            warn(finding.message)
    notes = store(adata, key, slots, record, settings=settings, notes=notes)
    return Fit(model, posterior, genes, diagnostics, dict(settings), tuple(notes), _sample_stats(state))


def _sample_stats(state: Mapping[str, Any]) -> xr.Dataset | None:
    if not (statistics := state.get("statistics")):
        return None
    n_chains, n_draws = statistics["lp"].shape
    variables = {name: (("chain", "draw"), values) for name, values in statistics.items()}
    return xr.Dataset(variables, {"chain": range(n_chains), "draw": range(n_draws)})


def store(
    adata: AnnData, key: str, slots: Slots, record: Record, *, settings: Mapping[str, Any], notes: Sequence[str]
) -> list[str]:
    """Write any result: entries for ``obs``, ``obsm``, ``var`` and ``varm``, and ``record`` as ``uns[key]``.

    ``record["model"]`` names the function. A result whose ``settings["time_key"]`` names a fit goes with that fit.
    One that has ``varm`` among its slots, even empty, can follow its genes when they are renamed.
    An entry of the user's that is in the way is kept under another name. Returns the notes, which then say so.
    """
    versions = {"credtime": __version__} | {name: _version(name) for name in ("numpy", "numba", "anndata")}
    tables = {name: table for name, table in slots.get("varm", {}).items() if isinstance(table, pd.DataFrame)}
    if "id" not in record:
        record = {**record, "id": fingerprint(_storable({**record, "varm": tables}))}
    if "varm" in slots:
        names = pd.DataFrame({record["id"]: adata.var_names.to_numpy(object)}, adata.var_names)
        slots = {**slots, "varm": {**slots["varm"], f"{key}_names": names}}
    written = {slot: list(entries) for slot, entries in slots.items()}
    room = Room.plan(adata, [("uns", key), *entries_of({"slots": written})], replacing=key)
    notes = [*notes, *room.notes]
    labelled = {name: values for name, values in slots.get("obs", {}).items() if isinstance(values, pd.Categorical)}
    categories = {name: values.categories for name, values in labelled.items()}
    common = {"format_version": FORMAT_VERSION, "versions": versions, "settings": settings, "notes": notes}
    common |= {"slots": written, "categories": categories or None}
    entry = _storable({**record, **common, "rests_on": _basis_of(adata, settings.get("time_key"))})
    entry["empty"] = _storable(list(_empty_mappings(entry)))
    earlier = adata.uns.get(key)
    if is_ours(earlier) and earlier.get("model", record["model"]) != record["model"]:
        warn(f"The {earlier['model']} result under {key!r} is replaced. Set key_added= to keep both.")
    if room.outdated:
        (warn if is_fit(entry) else log.info)(
            f"The earlier result under {key!r} is replaced, and what rested on it is removed: "
            f"{listing(room.outdated)}. Run those again. To keep them beside a new result, give it another key_added=."
        )
    _write(adata, key, entry, slots, room, notes)
    return notes


def attach(adata: AnnData, key: str, **slots: Mapping[str, Array]) -> None:
    """Add entries for ``obsm`` or ``varm``, each as ``key_name``, to the fit under ``key``. They go when it goes."""
    record = adata.uns[key]
    named = {slot: {f"{key}_{name}": values for name, values in entries.items()} for slot, entries in slots.items()}
    new = [entry for entry in entries_of({"slots": named}) if entry not in entries_of(record)]
    room, written = Room.plan(adata, new), dict(record["slots"])
    for slot, name in new:
        written[slot] = _storable([*written.get(slot, ()), name])
    _write(adata, key, {**record, "slots": written}, named, room, room.notes)


def _write(adata: AnnData, key: str, record: Record, slots: Slots, room: Room, notes: Sequence[str]) -> None:
    for note in notes:
        log.info(note)
    with warnings.catch_warnings(action="ignore", category=ImplicitModificationWarning):
        adata.uns = dict(adata.uns)  # a view becomes an object of its own here, and its parent is left alone
        room.make(adata)
        for slot, entries in slots.items():
            for name, values in entries.items():
                getattr(adata, slot)[name] = values
        adata.uns[key] = record


def _basis_of(adata: AnnData, time_key: str | None) -> str | None:
    """The id of the result on which another rests. Times of the user's own have none."""
    if time_key is None:
        return None
    key = fit_key(adata, time_key)
    record = find_record(adata, key)
    if is_fit(record):
        record = fit_behind(adata, key)
    return None if record is None else record.get("id")


def _empty_mappings(value: Mapping[str, Any], path: str = "") -> Iterator[str]:
    for name, item in value.items():
        if isinstance(item, Mapping):
            yield from _empty_mappings(item, f"{path}{name}/") if item else [path + name]


def _storable(value: Any) -> Any:
    """The value as it comes back from an h5ad file, so that fresh and reloaded results read alike."""
    if isinstance(value, Mapping):
        if all(isinstance(name, str) and name and "/" not in name for name in value):
            return {name: _storable(item) for name, item in value.items() if item is not None}
        return json.dumps({str(name): item for name, item in value.items()}, default=_plain)
    if isinstance(value, list | tuple | pd.Index | pd.Series | np.ndarray):
        try:
            array: Array = np.asarray(value)
        except ValueError:  # ragged
            return json.dumps(list(value), default=_plain)
        return array.astype(str).astype(object) if array.dtype.kind in "OUST" else array
    return value


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
