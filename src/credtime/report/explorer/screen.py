"""What the explorer needs to draw any one condition of a screen against its control. script/screen.js picks it."""

from typing import Any

import pandas as pd

from credtime.arrays import Array
from credtime.genes.core.null import LEVEL
from credtime.report._colours import colours_of
from credtime.report._results import Results
from credtime.report.explorer.conditions import few_routes, on_route, route_of_split
from credtime.store.responses import condition_of_cells

_LABEL = "Condition against control"


def describe_screen(results: Results, cells: Array) -> dict[str, Any] | None:
    """``values`` is 0 for the control, from 1 for the ``names``, and −1 for other cells."""
    if not results.screens:
        return None
    screen = results.screens[0]
    names = list(screen.conditions.index)
    is_held = screen.first["settings"]["covariates"] in results.adata.obs
    values = condition_of_cells(results.adata, screen.first, names)[cells] if is_held else None
    colours = ["#555555", *colours_of([_LABEL], results.lineages)]
    return {"label": _LABEL, "names": names, "control": screen.control, "values": values, "colours": colours}


def screen_splits(results: Results) -> list[dict[str, Any]]:
    """Over all cells, and on each route. Their groups are filled in when a condition is picked."""
    if not results.screens or results.screens[0].first["settings"]["covariates"] not in results.adata.obs:
        return []
    on_routes = [{"label": on_route(_LABEL, route)} | route_of_split(results, route) for route in few_routes(results)]
    return [split | {"isPicked": True, "rest": f"other {results.units}"} for split in ({"label": _LABEL}, *on_routes)]


def response_splits(results: Results, table: pd.DataFrame) -> pd.Series:
    """For each row, the label of the split that shows where its gene differs."""
    routes = table["lineage"].astype(str).str.split(" + ", n=1, regex=False).str[0].where(table["qval"] < LEVEL)
    return routes.map({route: on_route(_LABEL, route) for route in few_routes(results)}).astype(object).fillna(_LABEL)
