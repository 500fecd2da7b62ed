"""The groups of cells that metadata gives, for which the page draws running means: conditions above all."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from credtime.errors import InputError
from credtime.genes.core.null import LEVEL
from credtime.prepare.formula.design import column, columns_read
from credtime.report._colours import colours_of
from credtime.report._results import Results
from credtime.store import DECIDED

MOST_CURVES = 12
_MOST_ROUTES = 8


def compared_columns(results: Results, key: str) -> list[str]:
    """The columns behind a result's covariates, unless the object has lost one."""
    obs, formula = results.adata.obs, results.following[key]["settings"].get("covariates")
    with suppress(InputError):
        return [str(column(obs, name, "covariates").name) for name in columns_read(obs, formula, "covariates")]
    return []


def column_of_term(term: str, columns: Sequence[str]) -> str | None:
    """As "diet" for ``diet[T.fat]``. Of an interaction's columns, it is the first."""
    variable = term.partition("[T.")[0].casefold()
    return max((name for name in columns if name.casefold() in variable), key=len, default=next(iter(columns), None))


def condition_splits(results: Results, key: str, table: pd.DataFrame) -> pd.Series:
    """For each row of a test of conditions, the label of the split that shows its term, where it differs."""
    columns = compared_columns(results, key)
    rows = table.reindex(columns=["term", "lineage"]).astype(str)
    routes = rows["lineage"].where(table["qval"] < LEVEL, "")  # a level is compared over all of them
    pairs = list(zip(rows["term"], routes, strict=True))
    labels = {}
    for term, route in set(pairs):
        name = column_of_term(term, columns)
        labels[term, route] = on_route(name, route) if name and route in few_routes(results) else name
    return pd.Series([labels[pair] for pair in pairs], dtype=object)


def metadata_splits(results: Results, columns: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """``columns`` are the page's. Conditions also get a split on each route, since their shares of those may differ."""
    compared = {name for key in results.condition_tests for name in compared_columns(results, key)}
    splits = []
    for own in (own for own in columns if own["group"] == "Metadata"):
        is_compared = own["name"] in compared
        split = _thirds(results, own) if is_compared and "levels" not in own else own
        if not 1 < len(split.get("levels", ())) <= MOST_CURVES:
            continue
        splits.append(split)
        if is_compared:
            for route in few_routes(results):
                splits.append(split | {"label": on_route(split["label"], route)} | route_of_split(results, route))
    return splits


def few_routes(results: Results) -> tuple[str, ...]:
    return results.routes if len(results.routes) <= _MOST_ROUTES else ()


def on_route(name: str, route: str) -> str:
    return f"{name}, on {route}"


def route_of_split(results: Results, route: str) -> dict[str, Any]:
    """For a split whose cells count by their chance of this route."""
    return {
        "chances": "Fates" if results.routes == results.lineages else "Routes",
        "route": results.routes.index(route),
        "leastChance": 1 - DECIDED,
        "rest": f"other {results.lineage_word}s",
        "note": f"They follow {route}.",
    }


def _thirds(results: Results, numbers: dict[str, Any]) -> dict[str, Any]:
    """A covariate such as a dose."""
    thirds = pd.qcut(np.where(np.isfinite(numbers["values"]), numbers["values"], np.nan), 3, duplicates="drop")
    spans = pd.Series(numbers["values"]).groupby(thirds, observed=False).agg(["min", "max"])
    levels = [f"{low:.3g} to {high:.3g}" for low, high in spans.to_numpy()]
    return numbers | {"levels": levels, "colours": colours_of(levels, results.lineages), "values": thirds.codes}
