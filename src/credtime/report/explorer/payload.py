"""The explorer's data: the cells, the views of them, and every gene's expression and curves."""

from dataclasses import dataclass
from typing import Any

from credtime.report._packs import Packs
from credtime.report._parts import Listing
from credtime.report._results import Results
from credtime.report._shared import Shared
from credtime.report.explorer.cells import describe_cells, time_range
from credtime.report.explorer.conditions import metadata_splits
from credtime.report.explorer.curves import pack_courses
from credtime.report.explorer.expression import CHUNK, pack_expression
from credtime.report.explorer.gene_facts import describe_genes
from credtime.report.explorer.sample import Sample
from credtime.report.explorer.screen import describe_screen, screen_splits
from credtime.report.explorer.splits import fitted_splits, size_factors
from credtime.report.explorer.views import map_views, tree_view

_CURVE_BYTES = 6_000_000
_MOST_EXPRESSION_BYTES = 12_000_000
_MOST_PACK_BYTES = 22_500_000  # which with the libraries makes a page of under 30 MB
_TREE_KEY = "In the tree, a grey bar spans the times at which a fork or a merge may lie, and a dotted line is doubtful."
_TREE_MAP_KEY = " The tree map is drawn from the fitted times and fates, so it shows the fit and is no evidence for it."


@dataclass(frozen=True)
class Explorer:
    """Which views the page has, and what it leaves out."""

    maps: list[str]
    time_view: str | None
    has_genes: bool
    notices: list[str]


def pack_explorer(
    shared: Shared, sample: Sample, packs: Packs, first: Listing | None, basis: str | None, color: str | None
) -> Explorer:
    """Expression takes the room that all else has left, so this is the last to be packed.

    The page opens on the top row of the ``first`` table of genes.
    """
    results, timing = shared.results, shared.results.timing
    cells, notices = describe_cells(shared, sample.cells, color)
    page: dict[str, Any] = {"units": results.units, "timeLabel": results.time_label, "period": timing.period}
    page |= {"cells": cells, "timeRange": time_range(results), "screen": describe_screen(results, sample.cells)}
    maps = map_views(results, sample, basis)
    page |= {"maps": list(maps.values()), "tree": tree_view(results, sample.cells)}

    splits = fitted_splits(results, sample.cells)
    fitted = [split.courses for split in splits if split.courses]
    page["splits"] = [
        split.content | {"curves": split.courses and pack_courses(split.courses, packs, _CURVE_BYTES // len(fitted))}
        for split in splits
    ]
    genes = page["genes"] = describe_genes(results) | {"chunk": CHUNK, "label": sample.label}
    genes["first"] = 0 if first is None or first.genes is None else max(int(first.genes[0]), 0)
    page["firstSplit"] = first and first.split_of(genes["first"])
    if sample.expression is not None:
        page["splits"] += [*screen_splits(results), *metadata_splits(results, cells["columns"])]
    packs.add_json(page, "page")

    values = None
    if sample.expression is not None and results.has_order:
        room = min(_MOST_PACK_BYTES - packs.n_bytes, _MOST_EXPRESSION_BYTES)
        values = pack_expression(sample.expression, sample.size(size_factors(results)), packs, room)
    packs.add_json(values, "expression")

    with_values = 0 if values is None else values["nCells"]
    notices = [*_left_out(results, sample, with_values, bool(fitted), bool(maps)), *notices]
    if page["tree"]:
        notices.insert(0, _TREE_KEY + (_TREE_MAP_KEY if "Tree map" in maps else ""))
    elif any(view["traces"] for view in maps.values()):
        notices.insert(0, f"A line on the map follows the mean place of the {results.units} as time goes on.")
    time_view = "Tree" if page["tree"] else "Along time" if len(cells["columns"]) > 1 else None
    if not results.has_order:
        return Explorer(list(maps), None, False, notices)
    return Explorer(list(maps), time_view, bool(with_values or fitted), notices)


def _left_out(results: Results, sample: Sample, n_with_values: int, has_curves: bool, has_map: bool) -> list[str]:
    units, n_timed, notices = results.units, int(results.timing.known.sum()), []
    is_timed, n_outside = results.timing.known[sample.cells], int(results.outside.sum())
    n_shown, has_values, n_with_values = int(is_timed.sum()), n_with_values > 0, int(is_timed[:n_with_values].sum())
    if n_outside:
        n_drawn = len(sample.cells) - n_shown
        which = f"{n_drawn:,} of the {n_outside:,} {units}" if n_drawn < n_outside else f"The {units}"
        notices.append(
            f"{which} that are outside the fit are shown only on the map: in pale grey, unless it is coloured by a "
            "gene, by metadata or by belonging."
        )
    if n_blank := results.adata.n_obs - n_timed - n_outside:
        notices.append(f"{n_blank:,} {units} have no time, and are not shown.")
    if 0 < n_with_values < n_shown:
        shown = f"a random sample of {n_shown:,} of the" if n_shown < n_timed else "all"
        notices.append(
            f"The views show {shown} {n_timed:,} {units}, and a gene's expression a random sample of {n_with_values:,}."
        )
    elif n_shown < n_timed:
        notices.append(f"The views show a random sample of {n_shown:,} of the {n_timed:,} {units}.")
    if (n_with_values or n_shown) < n_timed:
        notices[-1] += " The fit, the tests and the fitted curves do not depend on that sample."
    if not has_values and results.has_order:
        lost = f"each gene's expression in the {units}" + ("" if has_curves else ", the genes' curves and heat maps")
        advice = sample.problem or "To have them, write the report from data that holds the matrix."
        matrix = "no expression matrix that can be read" if sample.problem else "no expression matrix"
        notices.append(f"This result has {matrix}, so the page leaves out {lost}. {advice}")
    if not has_map:
        notices.append("There is no map, since the data has no embedding and nothing to make one from.")
    return notices
