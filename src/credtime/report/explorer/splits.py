"""The groups of cells for which a model has fitted each gene's curve: lineages, or conditions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from credtime import tl
from credtime.arrays import Array
from credtime.fit import central_interval
from credtime.genes.switches.describe import switch_curves
from credtime.labels import UNDECIDED
from credtime.models.registry import Trait
from credtime.report._colours import colours_of
from credtime.report._parts import in_words
from credtime.report._results import Results
from credtime.report.explorer.conditions import compared_columns
from credtime.report.explorer.curves import N_TIMES, Courses, Split
from credtime.report.explorer.terms import interaction_terms, term_split
from credtime.store import DECIDED
from credtime.store.curves import WITH_CURVES, has_curves, read_curves, read_size
from credtime.store.slots import decided_lineages, own_routes

_MOST_OTHERS = 3
_BY_ROUTE = "Route"


def fitted_splits(results: Results, cells: Array) -> list[Split]:
    """The first is the one that the page opens on."""
    by_term = [term_split(results, cells, term) for term in interaction_terms(results)]
    return [*by_term, *_by_lineage(results, cells)]


def split_of(results: Results, key: str) -> str | None:
    """The label of the split that shows what a gene test compared, unless that is the fit's lineages."""
    if key in results.condition_tests:
        return next(iter(compared_columns(results, key)), None)
    return _own_label(results, key) if key in _with_curves(results) else None


def size_factors(results: Results) -> Array | None:
    """Those of the gene tests, under which a flat gene looks flat however much others rise."""
    keys = [key for key in (*_with_curves(results), *results.tests) if f"{key}_size" in results.adata.obsm]
    return read_size(results.adata, keys[0]) if keys and not interaction_terms(results) else None


def _lineages_of(results: Results, key: str) -> tuple[str, ...]:
    return tuple(map(str, results.following[key]["state"]["lineages"]))


def _own_label(results: Results, key: str) -> str | None:
    """For a gene test that was given other lineages than the fit's."""
    names = _lineages_of(results, key)
    if names == (results.lineages or ("",)):
        return None
    return _BY_ROUTE if names == results.routes else in_words(filter(None, names), 4) or _together(results)


def _with_curves(results: Results) -> list[str]:
    """Format 1 has a curve on one lineage only, which is worth less than running means on all."""
    keys = [key for key in results.keys(*WITH_CURVES) if has_curves(results.adata, key)]
    if results.matrix is None:
        return keys
    return [key for key in keys if f"{key}_curves" in results.varm or len(_lineages_of(results, key)) == 1]


def _by_lineage(results: Results, cells: Array) -> list[Split]:
    """The fit's lineages, its routes, then any others that a gene test was given."""
    keys: dict[str | None, str] = {}
    for key in _with_curves(results):
        keys.setdefault(_own_label(results, key), key)
    decided = _decided(results, cells)
    if results.lineages:
        content = _groups(results, results.lineage_word.capitalize(), results.lineages, decided) | {"chances": "Fates"}
    else:
        content = _groups(results, _together(results), [""], decided)
    splits = [Split(content, _stored_courses(results, keys.pop(None)) if None in keys else _model_courses(results))]
    if results.routes != results.lineages:
        routes = decided_lineages(own_routes(results.adata, results.key).iloc[cells])
        content = _groups(results, _BY_ROUTE, results.routes, np.asarray(routes)) | {"chances": "Routes"}
        splits.append(Split(content, _stored_courses(results, keys.pop(_BY_ROUTE)) if _BY_ROUTE in keys else None))
    for label, key in list(keys.items())[:_MOST_OTHERS]:
        column = results.adata.obs.get(results.following[key]["settings"].get("lineage_key"))
        if column is None and results.graph and results.graph.merges and "fork" in results.following[key]["settings"]:
            column = results.own("segment")
        of_cells = decided if column is None else column.iloc[cells].astype(str).to_numpy()
        content = _groups(results, str(label), _lineages_of(results, key), of_cells)
        splits.append(Split(content, _stored_courses(results, key)))
    return splits


def _decided(results: Results, cells: Array) -> Array:
    """Each cell's lineage, or "" where it has none."""
    if not results.lineages:
        return np.full(len(cells), "", object)
    fates = results.fates[cells]
    return np.where(fates.max(axis=1) >= DECIDED, np.array(results.lineages, object)[fates.argmax(axis=1)], "")


def _together(results: Results) -> str:
    return f"All {results.units} together"


def _groups(results: Results, label: str, levels: Sequence[str], of_cells: Array) -> dict[str, Any]:
    colours, codes = colours_of(levels, results.lineages), pd.Index(levels).get_indexer(of_cells)
    rest = UNDECIDED if tuple(levels) in (results.lineages, results.routes) else f"other {results.units}"
    return {"label": label, "levels": list(levels), "colours": colours, "values": codes, "rest": rest}


def _stored_courses(results: Results, key: str) -> Courses:
    curves = read_curves(results.adata, key)
    caption = "Lines: the fitted curves" if len(curves.lineages) > 1 else "Line: the fitted curve"
    caption += " that the conditions share" if key in results.condition_tests else ""
    return Courses(curves.times, [curves.mean, curves.lower, curves.upper], caption, curves.unit == "counts")


def _model_courses(results: Results) -> Courses | None:
    if results.has(Trait.MARKERS):
        return _marker_courses(results)
    # A switch is fitted on a scale of its own, so it is drawn only where there are no dots to set it beside.
    keys = [key for key in results.tests if results.following[key]["model"] == "switchde"]
    if results.matrix is not None or results.lineages or not keys or "t0" not in (table := results.varm[keys[0]]):
        return None
    start, end = results.following[keys[0]]["state"]["ranges"][0]
    times = np.linspace(start, end, N_TIMES)
    curves = switch_curves(table, times, results.timing.period)
    return Courses(times[None], [curves[:, None]], "Line: the fitted switch")


def _marker_courses(results: Results) -> Courses:
    times = np.linspace(0, 1, N_TIMES)
    drawn = tl.predictive(results.adata, time=times, n_draws=100, key=results.key)["curve"]
    at, curves = results.positions(drawn["feature"].to_numpy()), drawn.to_numpy().transpose(2, 1, 0)
    bands = np.full((3, results.adata.n_vars, 1, N_TIMES), np.nan, np.float32)
    for position, draws in zip(at[at >= 0], curves[at >= 0], strict=True):
        bands[:, position, 0] = draws.mean(axis=1), *central_interval(draws)
    in_counts = results.records[results.key]["state"]["family"] == "counts"
    return Courses(times[None], list(bands), "Line: the marker's fitted curve", in_counts)
