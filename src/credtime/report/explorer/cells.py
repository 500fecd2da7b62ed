"""What the page knows of each cell: its time, its fates and its metadata."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.labels import CLOCK, OUTSIDE
from credtime.report._colours import colours_of
from credtime.report._packs import as_labels, numbers
from credtime.report._parts import in_words
from credtime.report._results import Results
from credtime.report._shared import Shared
from credtime.report.explorer.conditions import compared_columns
from credtime.store.palette import PALETTE
from credtime.store.slots import own_routes

_MOST_LEVELS = 60
_MOST_STEPS = 8  # a column of numbers with no more values than this is a label, such as a day
_MANY_OUTSIDE = 0.03
_MOST_VALUES = 1_000_000  # of metadata
_WRITTEN_BY_FIT = ("lineage", "segment", "part", "state")


def describe_cells(shared: Shared, cells: Array, color: str | None) -> tuple[dict[str, Any], list[str]]:
    """The cells for script/state.js, and what to tell the reader about any that are left out."""
    results = shared.results
    time, period = results.timing.time[cells], results.timing.period
    called = list(map(shared.redactor.cell, results.adata.obs_names[cells], cells))
    content: dict[str, Any] = {"total": results.adata.n_obs, "names": called}
    content["time"] = numbers(time, 6)
    timed: dict[str, Any] = {"label": results.time_label, "group": "Time", "isTime": True, "values": numbers(time)}
    columns = [timed | ({"scale": "cyclic", "range": [0, period]} if period else {"range": time_range(results)})]
    lower, upper = results.own("lower"), results.own("upper")
    if lower is not None and upper is not None:
        content |= {"lower": lower.to_numpy()[cells], "upper": upper.to_numpy()[cells]}
        widths = (content["upper"] - content["lower"]) % (period or np.inf)
        columns.append({"label": "Width of the 95% interval", "group": "Time", "values": numbers(widths, 3)})
    if results.time_key == results.key and (age := results.own(CLOCK)) is not None:
        columns.append({"label": results.age_label, "group": "Time", "values": numbers(age.to_numpy()[cells])})
    for name in _WRITTEN_BY_FIT:
        if (own := results.own(name)) is not None and own.nunique() > 1:
            columns.append(_column(results, own.iloc[cells], name.capitalize(), "Fit"))
    if results.lineages:
        columns += _chances(results.lineages, results.fates[cells], "Fates")
    if results.routes != results.lineages:
        columns += _chances(results.routes, own_routes(results.adata, results.key).to_numpy()[cells], "Routes")
    if results.outside[cells].any():  # the key's name for the cells that have no value
        columns = [column if OUTSIDE in column.get("levels", ()) else column | {"rest": OUTSIDE} for column in columns]
    if (belonging := results.own("belonging")) is not None:
        values = numbers(belonging.to_numpy()[cells], 3)
        columns.append({"label": "Belonging", "group": "Fit", "range": [0, 1], "values": values})

    label, condition = label_column(results, color), str(results.setting("covariates")).strip("`")
    names, room = sorted(results.metadata, key=lambda name: name != label), _MOST_VALUES // len(cells)
    columns += _metadata(results, cells, names[:room], label)
    places = [(column["group"], column.get("name")) for column in columns]

    def first_of(*wanted: tuple[str, str | None]) -> int | None:
        return next((places.index(place) for place in wanted if place[1] and place in places), None)

    is_branched = results.shape in ("tree", "graph", "forest")
    opens_on = [("Metadata", label), ("Fit", "Lineage"), ("Fit", "Segment")] if color or is_branched else []
    if color is None and results.outside.mean() > _MANY_OUTSIDE:
        opens_on = opens_on[1:]  # a label would hide which they are
    content |= {"columns": columns, "firstColumn": first_of(*opens_on) or 0}
    content["labelColumn"] = first_of(("Metadata", label), ("Metadata", condition))
    return content, [f"There is no room for the metadata {in_words(names[room:], 5)}."] if names[room:] else []


def time_range(results: Results) -> Array:
    return np.quantile(results.timing.time[results.timing.known] if results.has_order else [0, 1], [0, 1])


def label_column(results: Results, color: str | None) -> str | None:
    """The metadata by which the user knows the cells: what they asked to see, or named the root by."""
    root = results.settings.get("root")
    named = [color, results.settings.get("labels"), results.settings.get("capture_time")]
    starts = root.values() if isinstance(root, Mapping) else [root]
    named += [start.partition("=")[0].strip() for start in starts if isinstance(start, str) and "=" in start]
    columns = {str(name).casefold(): name for name in results.adata.obs} | {name: name for name in results.adata.obs}
    found = (columns.get(name, columns.get(name.casefold())) for name in named if isinstance(name, str))
    return next(filter(None, found), None)


def is_label(values: pd.Series) -> bool:
    return values.dtype.kind not in "fiu" or values.nunique() <= _MOST_STEPS


def _metadata(results: Results, cells: Array, names: Sequence[str], label: str | None) -> list[dict[str, Any]]:
    """Conditions are drawn beside a map of the ``label``, so they keep clear of its colours where there are enough."""
    columns = {name: _column(results, results.adata.obs[name].iloc[cells], str(name), "Metadata") for name in names}
    coloured = list(dict.fromkeys([*results.lineages, *columns.get(str(label), {}).get("levels", ())]))
    for name in {name for key in results.condition_tests for name in compared_columns(results, key)} - {label}:
        if (levels := columns.get(name, {}).get("levels")) and len(levels) + len(coloured) <= len(PALETTE):
            columns[name]["colours"] = colours_of(levels, coloured)
    return list(columns.values())


def _chances(names: Sequence[str], chances: Array, group: str) -> list[dict[str, Any]]:
    scale = {"group": group, "scale": "amount", "range": [0, 1]}
    return [
        {"label": f"Chance of {name}", "values": numbers(chance.astype(float).round(3)), **scale}
        for name, chance in zip(names, chances.T, strict=True)
    ]


def _column(results: Results, values: pd.Series, label: str, group: str) -> dict[str, Any]:
    heading = {"name": label, "label": label, "group": group}
    if not is_label(values):
        return heading | {"values": values.to_numpy(float, na_value=np.nan)}
    labels = as_labels(values)
    if len(labels.categories) > _MOST_LEVELS:
        common = labels.value_counts().nlargest(_MOST_LEVELS).index
        labels = labels.set_categories([name for name in labels.categories if name in common])
        heading["label"] += f" (the {_MOST_LEVELS} commonest)"
        heading["rest"] = "all others"
    levels = [name.removesuffix(".0") if values.dtype.kind == "f" else name for name in labels.categories]
    colours = colours_of(levels, results.lineages)
    return heading | {"levels": levels, "colours": colours, "values": labels.codes}
