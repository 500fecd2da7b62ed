"""Which entries of an AnnData belong to a result, and making room for a new one without losing any of the user's."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.labels import CLOCK, OUTSIDE, UNDECIDED
from credtime.labels import DECIDED as DECIDED

Entry: TypeAlias = tuple[str, str]  # a slot, such as "obs", and a name in it


def is_ours(entry: object) -> Any:
    return isinstance(entry, Mapping) and "format_version" in entry and "credtime" in entry.get("versions", {})


def entries_of(record: Mapping[str, Any]) -> list[Entry]:
    """What a result wrote beside its record."""
    return [(slot, str(name)) for slot, names in record.get("slots", {}).items() for name in names]


def own_entry(adata: AnnData, key: str, slot: str, name: str) -> Any:
    """The entry ``key_name``, if the result under ``key`` wrote it. A user's entry of that name is not the result's."""
    record, entry = adata.uns.get(key), f"{key}_{name}"
    return getattr(adata, slot).get(entry) if is_ours(record) and (slot, entry) in entries_of(record) else None


def fit_key(adata: AnnData, time_key: str) -> str:
    """The key of the fit whose ages these are. Any other times, and ages that were written over, are their own key."""
    key = str(time_key).removesuffix(f"_{CLOCK}")
    is_clock = key != time_key and own_entry(adata, key, "obs", CLOCK) is not None
    return key if is_clock and not times_were_replaced(adata, time_key) else time_key


def own_fates(adata: AnnData, key: str) -> Any:
    """Cells × lineages, or None."""
    return own_entry(adata, key, "obsm", "fates")


def own_routes(adata: AnnData, key: str) -> Any:
    """Cells × routes, or None. Where nothing merges, the routes are the lineages."""
    routes = own_entry(adata, key, "obsm", "routes")
    return own_fates(adata, key) if routes is None else routes


def own_choices(adata: AnnData, key: str) -> Any:
    """The chances that tell cells apart: the fates or, where all end alike, the routes."""
    fates = own_fates(adata, key)
    return fates if fates is None or fates.shape[1] > 1 else own_routes(adata, key)


def own_chances(adata: AnnData, key: str) -> dict[str, pd.Series]:
    """The cells' chance of each lineage and of each route, by its name."""
    tables = (own_fates(adata, key), own_routes(adata, key))
    return {str(name): values for table in tables if table is not None for name, values in table.items()}


def outside_cells(adata: AnnData, key: str) -> Array:
    """A mask of the cells that the fit left outside. One whose time the user has blanked still has its interval."""
    key = fit_key(adata, key)
    belonging, lower = (own_entry(adata, key, "obs", name) for name in ("belonging", "lower"))
    if belonging is None or lower is None or key not in adata.obs:
        return np.zeros(adata.n_obs, bool)
    return (belonging.notna() & lower.isna() & adata.obs[key].isna()).to_numpy()


def inside_cells(adata: AnnData, key: str) -> Array:
    """The positions of the cells that are not outside, of which there must be some."""
    is_outside = outside_cells(adata, key)
    if adata.n_obs and is_outside.all():
        raise InputError(
            f"All {adata.n_obs:,} cells are outside the fit under {fit_key(adata, key)!r}, so none has a time. Fit "
            "them on their own with ct.tl.trajectory, or place them anyway with place_all=True."
        )
    return np.flatnonzero(~is_outside)


def decided_lineages(fates: pd.DataFrame) -> pd.Categorical:
    codes = np.full(len(fates), fates.shape[1], np.int16)
    decided, lineage = np.nonzero(fates.to_numpy() >= DECIDED)
    codes[decided] = lineage
    is_outside = fates.iloc[:, 0].isna().to_numpy()
    others = [UNDECIDED, OUTSIDE] if is_outside.any() else [UNDECIDED]
    return pd.Categorical.from_codes(codes + is_outside, [*fates.columns, *others])


def count_decided(fates: pd.DataFrame, among: Array | bool = True) -> Array:
    return np.array([np.count_nonzero((column >= DECIDED) & among) for column in fates.to_numpy().T], int)


def resting_on(adata: AnnData, key: str) -> Iterator[str]:
    """The keys of the results that rest on the times or the result under ``key``, directly or through others.

    What rests on a fit's ages rests on the fit.
    """
    times = (key,) if own_entry(adata, key, "obs", CLOCK) is None else (key, f"{key}_{CLOCK}")
    for name, record in adata.uns.items():
        if name != key and is_ours(record) and record.get("settings", {}).get("time_key") in times:
            yield name
            yield from resting_on(adata, name)


def has_its_own_times(adata: AnnData, key: str) -> bool:
    """Whether ``obs`` still has the times and the intervals that the fit under ``key`` wrote."""
    return {key, f"{key}_lower", f"{key}_upper"} <= set(adata.obs) and not times_were_replaced(adata, key)


def times_were_replaced(adata: AnnData, key: str) -> bool:
    """Whether other times were written over a fit's. Blanking some cells with NaN does not count."""
    columns = [adata.obs.get(f"{key}{suffix}") for suffix in ("", "_lower", "_upper")]
    if any(values is None for values in columns):
        return False
    if any(values.dtype.kind not in "fiu" for values in columns):
        return True
    time, lower, upper = (values.to_numpy(float, na_value=np.nan) for values in columns)
    return bool((((time < lower) | (time > upper)) & (lower <= upper) & np.isfinite(time)).any())


@dataclass(frozen=True)
class Room:
    """What must go for a new result: the earlier one with all that rests on it, and the user's entries to new names."""

    removed: list[Entry]
    moved: dict[Entry, str]
    outdated: list[str]  # the keys of the results that rested on the earlier one

    @classmethod
    def plan(cls, adata: AnnData, wanted: Collection[Entry], replacing: str | None = None) -> "Room":
        going = [] if replacing is None else [replacing, *resting_on(adata, replacing)]
        removed: list[Entry] = []
        for key, record in adata.uns.items():
            if not is_ours(record):
                continue
            entries = [("uns", key), *entries_of(record)]
            if key in going:
                removed += [entry for entry in entries if _has(adata, entry) and not _was_edited(adata, key, entry)]
            elif shared := [entry for entry in entries if entry in wanted]:
                slot, name = shared[0]
                raise InputError(
                    f"{slot}[{name!r}] belongs to the result under {key!r}, and would be replaced. "
                    "Give another key_added."
                )
        in_the_way = [entry for entry in wanted if _has(adata, entry) and entry not in removed]
        return cls(removed, {entry: _free_name(adata, entry) for entry in in_the_way}, going[1:])

    @property
    def notes(self) -> list[str]:
        return [f"The earlier {slot}[{name!r}] is kept as {new!r}." for (slot, name), new in self.moved.items()]

    def make(self, adata: AnnData) -> None:
        for slot, name in self.removed:
            del getattr(adata, slot)[name]
            if slot == "obs":
                adata.uns.pop(f"{name}_colors", None)  # scanpy's palette for categories that are gone
        for (slot, name), new in self.moved.items():
            entries = getattr(adata, slot)
            entries[new] = entries[name].array if slot == "obs" else entries[name]
            del entries[name]
            if slot == "obs" and f"{name}_colors" in adata.uns:
                adata.uns[f"{new}_colors"] = adata.uns.pop(f"{name}_colors")


def _has(adata: AnnData, entry: Entry) -> bool:
    return entry[1] in getattr(adata, entry[0])


def _free_name(adata: AnnData, entry: Entry) -> str:
    slot, name = entry
    names = (f"{name}_before" if number == 1 else f"{name}_before_{number}" for number in count(1))
    return next(new for new in names if not _has(adata, (slot, new)))


def _was_edited(adata: AnnData, key: str, entry: Entry) -> bool:
    """A column of ours into which the user has put other times or labels has become theirs."""
    slot, name = entry
    if slot != "obs":
        return False
    record, values = adata.uns[key], adata.obs[name]
    if name in record.get("categories", {}) and not set(values.dropna().unique()) <= set(record["categories"][name]):
        return True
    if name == key and "n_chains" in record:
        return not has_its_own_times(adata, key)
    if name == f"{key}_{CLOCK}":
        return times_were_replaced(adata, name)
    fates = own_fates(adata, key)
    if name == f"{key}_lineage" and isinstance(fates, pd.DataFrame):
        differs = values.to_numpy(object) != np.asarray(decided_lineages(fates), object)
        return bool((differs & fates.notna().all(axis=1).to_numpy()).any())
    return False
