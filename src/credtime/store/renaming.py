"""New names for a fit's lineages and starts, in the fit and in every result that rests on it."""

import json
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from anndata import AnnData, ImplicitModificationWarning

from credtime.errors import InputError, listing
from credtime.labels import CLOCK, distinct_names, lineage_column, storable_name
from credtime.store.migration import Record
from credtime.store.slots import entries_of, own_entry, resting_on
from credtime.store.text import rewritten

# Where a record or a table holds lineages' names, alone or joined as in "Alpha + Beta" and "down: Alpha, Beta".
_FIELDS = ("lineage", "lineages", "routes", "parts", "segment", "parent", "from", "to", "fork", "selection", "summary")
_SENTENCES = ("message", "notes")  # these quote them
# A lineage such as "3" must not be read into these.
_OWN_WORDS = r"(?<=\+ )\d+ more|(?<= )group \d+$|(?:arm|fork|merge) \d+"
_LABELS = ("lineage", "segment", "part")  # the columns of obs that hold them
_BY_LINEAGE = ("pval", "qval", "effect", "direction")  # tables have a column of each for every lineage


def rename_lineages(adata: AnnData, key: str, names: Mapping[str, str], candidates: Mapping[str, str]) -> None:
    """``names`` has every lineage, in order, and then every start.

    Nothing is changed in place, since copies of an AnnData may share it.
    """
    change, state = _translator(names), adata.uns[key]["state"]
    routes = {str(route): change(str(route)) for route in state.get("routes", ())}
    keys = [key, *(name for name in resting_on(adata, key) if _has_the_fits_lineages(adata, name, key))]
    rename_in_results(adata, keys, {**routes, **names})
    for name, columns in (("fates", names), ("routes", routes)):
        if (table := own_entry(adata, key, "obsm", name)) is not None:
            adata.obsm[f"{key}_{name}"] = table.set_axis(list(columns.values())[: table.shape[1]], axis=1)
    for name in _LABELS:
        if (values := own_entry(adata, key, "obs", name)) is not None:
            adata.obs[values.name] = _relabelled(values, change)
    record = adata.uns[key]
    if len(record.get("candidates", ())):  # one whose name a lineage has taken gets its marker added
        wanted = [candidates.get(name, name) for name in record["candidates"].index]
        index = pd.Index(distinct_names(wanted, record["candidates"]["marker"], [*names.values()]), name="candidate")
        table = record["candidates"].set_axis(index)
        adata.uns[key] = {**record, "candidates": table, "state": {**record["state"], "candidates": table}}


def rename_in_results(adata: AnnData, keys: Sequence[str], names: Mapping[str, str]) -> None:
    """In these records, and in their tables in ``varm``."""
    change = _translator(names)
    records = {key: _renamed_record(adata.uns[key], names, change) for key in keys}
    for name, table in records[keys[0]].items():
        if isinstance(table, pd.DataFrame) and (twice := _merged_segments(adata.uns[keys[0]][name], table)):
            raise InputError(f"names: {listing(twice)} is already the name of a segment. Choose another.")
    with warnings.catch_warnings(action="ignore", category=ImplicitModificationWarning):
        adata.uns = {**adata.uns, **records}  # a view becomes an object of its own
    for slot, name in (entry for record in records.values() for entry in entries_of(record)):
        if slot == "varm" and isinstance(table := adata.varm.get(name), pd.DataFrame):
            adata.varm[name] = _renamed_table(table, names, change)


def renamed_kinship(stored: str, names: Mapping[str, str]) -> str:
    """The setting ``tree``, which is stored as JSON."""

    def renamed(part: Any) -> Any:
        return [*map(renamed, part)] if isinstance(part, list) else names.get(storable_name(str(part)), part)

    return json.dumps(renamed(json.loads(stored)))


def _translator(names: Mapping[str, str]) -> Callable[[str], str]:
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"""(?<![^ "])(?:{_OWN_WORDS}|({either})(?![^ ,;"]))""")

    def change(text: str) -> str:
        return names[text] if text in names else pattern.sub(lambda found: names.get(found[1], found[0]), text)

    return change


def _has_the_fits_lineages(adata: AnnData, name: str, key: str) -> bool:
    """A test may have been given lineages of the user's own."""
    settings = adata.uns[name]["settings"]
    if "fates_key" in settings or settings.get("lineage_key", f"{key}_lineage") != f"{key}_lineage":
        return False
    return settings["time_key"] in (key, f"{key}_{CLOCK}") or _has_the_fits_lineages(adata, settings["time_key"], key)


def _renamed_record(record: Record, names: Mapping[str, str], change: Callable[[str], str]) -> dict[str, Any]:
    quoted = {repr(old): repr(new) for old, new in names.items()}
    pattern = re.compile("|".join(map(re.escape, quoted)))
    is_fit = "n_chains" in record
    sentences = ("message",) if is_fit else _SENTENCES  # a fit's notes quote genes, after which lineages may be named
    renamed = rewritten(rewritten(record, _FIELDS, change), sentences, lambda t: pattern.sub(lambda m: quoted[m[0]], t))
    if "features" in record:
        renamed["features"] = {
            **record["features"],
            "table": _renamed_table(record["features"]["table"], names, change),
        }
    if not is_fit:
        return renamed
    settings = renamed["settings"] = rewritten(renamed["settings"], ("branches",), change)
    for name in ("root", "ends", "branch_genes"):
        if isinstance(settings.get(name), Mapping):
            settings[name] = {names.get(lineage, lineage): item for lineage, item in settings[name].items()}
    if "tree" in settings and isinstance(settings.get("ends"), Mapping):
        settings["tree"] = renamed_kinship(settings["tree"], names)
    if "categories" in record:
        columns = [name for name in record["categories"] if name.rpartition("_")[2] in _LABELS]
        renamed["categories"] = rewritten(record["categories"], columns, change)
    if "genes" in record:
        renamed["genes"] = _renamed_table(record["genes"], names, change)
    if "splits" in record["state"]:  # its index has no name
        renamed["state"]["splits"] = renamed["state"]["splits"].rename(index=names)
    return renamed


def _renamed_table(table: pd.DataFrame, names: Mapping[str, str], change: Callable[[str], str]) -> pd.DataFrame:
    columns = {f"slope_{old}": f"slope_{new}" for old, new in names.items()}
    for stem in _BY_LINEAGE:
        columns |= {lineage_column(stem, old): lineage_column(stem, new) for old, new in names.items()}
    return rewritten(table, _FIELDS, change).rename(columns=columns)


def _relabelled(values: pd.Series, change: Callable[[str], str]) -> pd.Series:
    """The categories keep their order, and so their colours."""
    return values.astype("category").map(lambda label: change(str(label)), na_action="ignore").astype("category")


def _merged_segments(before: pd.DataFrame, now: pd.DataFrame) -> list[str]:
    """The names that would stand for two segments."""
    if "segment" not in (*now, now.index.name):
        return []
    old, new = (table.reset_index()["segment"].to_numpy(object) for table in (before, now))
    counts = pd.Series(old).groupby(new).nunique()
    return list(counts.index[counts > 1])
