"""The sections on a screen: every condition at a glance, and the one that the reader picks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from credtime.genes.core.null import LEVEL
from credtime.labels import ALL, UNDECIDED
from credtime.report._charts import Chart, chart, forest, rows_height, shortened
from credtime.report._parts import Figure, Listing, Section, counted, in_words, with_intervals
from credtime.report._results import Results
from credtime.report.explorer.screen import response_splits
from credtime.report.sections.conditions import effects_of_genes
from credtime.report.sections.genes import MOST_ROWS, leading_genes
from credtime.report.sections.progression import densities
from credtime.store.palette import BLUE, GREY, VERMILION
from credtime.store.responses import differing
from credtime.store.screens import StoredScreen, overview

_MOST_NAMED, _MOST_LED, _MOST_DRAWN = 6, 3, 30  # conditions
_FEWEST_GENES = 10  # of each condition in the table, significant or not
_OF_GENES = ["gene", "condition", "lineage", "effect", "effect_start", "effect_end", "qval", "effect_level"]
_OF_CELLS = ["condition", "measure", "lineage", "start", "end", "finding", "effect", "lower", "upper"]
_ROW_NAMES = {"time": "time on {}", "fate": "share of {}", "route": "share of {}", "stall": "stalled on {}"}
_WHOLE = {"time": "time, over all", "stall": "stalled, over all"}


def screen_sections(results: Results) -> Iterator[Section]:
    """Only the first screen has a menu, since the explorer follows it."""
    for screen in results.screens:
        column = screen.first["settings"]["covariates"]
        suffix = f" ({column} against {screen.control})" if len(results.screens) > 1 else ""
        yield _at_a_glance(results, screen, f"Screen{suffix}")
        yield _each_condition(results, screen, f"Each condition{suffix}", has_menu=screen is results.screens[0])


def _at_a_glance(results: Results, screen: StoredScreen, title: str) -> Section:
    table, hits = screen.conditions, screen.effects[screen.effects != ""]
    finding = f"Of {counted(len(table), 'condition')}, {f'{len(hits):,}' if len(hits) else 'none'} "
    finding += f"{'differ' if len(hits) > 1 else 'differs'} from {screen.control} (q < {LEVEL})."
    if len(hits):
        finding += " " + " ".join(f"{name}: {effect}." for name, effect in hits.iloc[:_MOST_NAMED].items())
    figures = [] if screen.of_cells is None else [_overview(results, screen)]
    rows = table[[name for name in ("finding", "qval", "n_genes", "n_cells", "n_samples", "status") if name in table]]
    listing = Listing("conditions", rows.reset_index(), "screen", picks=screen is results.screens[0])
    explanation = f"{_replicates(results, screen)} The false discovery rate holds over the whole screen."
    return Section(title, finding, explanation, figures, [listing])


def _replicates(results: Results, screen: StoredScreen) -> str:
    settings = screen.first["settings"]
    if settings.get("sample_key"):
        return f"The replicates are the values of {settings['sample_key']}."
    if len(settings["control"]) > 1:
        return f"Each condition is judged by how much the {len(settings['control'])} controls differ."
    return f"Each {results.unit} counts as a replicate, so what a guide or a dish adds counts as an effect."


def _overview(results: Results, screen: StoredScreen) -> Figure:
    names = list(screen.conditions.index[:_MOST_DRAWN])
    effect, qval = overview(screen.records[str(screen.of_cells)]["table"], names)
    values, (row, column) = 100 * effect.to_numpy(float), np.nonzero(qval.to_numpy(float) < LEVEL)
    limit = np.fmax.reduce(np.abs(values), axis=None, initial=25)
    shades = {"colorscale": [[0, BLUE], [0.5, "#f7f7f7"], [1, VERMILION]], "zmin": -limit, "zmax": limit}
    colourbar = {"thickness": 10, "outlinewidth": 0, "title": {"text": "Change (percentage points)", "side": "right"}}
    mesh = {"type": "heatmap", "z": values, "xgap": 1, "ygap": 1, "hoverinfo": "z", "colorbar": colourbar} | shades
    marker = {"color": "black", "size": 6, "line": {"color": "white", "width": 1}}
    marks = {"x": column, "y": row, "mode": "markers", "marker": marker, "hoverinfo": "skip"}
    axes = {"xaxis": _named_axis(list(effect)) | {"side": "top"}, "yaxis": _named_axis(names)}
    axes["yaxis"]["range"].reverse()
    content = chart([mesh, marks], "", "", **axes) | {"rowConditions": names if screen is results.screens[0] else None}
    which = f" These are the first {len(names)}." if len(names) < len(screen.conditions) else ""
    caption = (
        f"What each condition does to time, as a share of its range, and to the shares of the {results.units}. "
        f"A dot marks q < {LEVEL}, and a gap too few {results.units}.{which}"
    )
    return Figure("Every condition", caption, content, rows_height(max(len(names), 9)) + 20)


def _named_axis(names: list[str]) -> dict[str, Any]:
    ticks = {"tickvals": np.arange(len(names)), "ticktext": list(map(shortened, names)), "ticklabelstandoff": 4}
    return ticks | {"range": [-0.5, len(names) - 0.5], "showline": False, "ticks": ""}


def _each_condition(results: Results, screen: StoredScreen, title: str, *, has_menu: bool) -> Section:
    names, figures, tables, leading, finding = list(screen.conditions.index), [], [], {}, ""
    if screen.of_cells is not None:
        table = screen.records[screen.of_cells]["table"]
        figures += _figures_of_cells(results, screen, table, names) if has_menu else []
        rows = table[[*_OF_CELLS, "mean", "mean_control", "qval", "n_cells"]]
        rows = rows.iloc[np.lexsort([rows["finding"] == "", ~(rows["qval"] < LEVEL)])]
        tables.append(Listing.of_the_best(screen.of_cells, rows, "shifts", follows=has_menu))
    for key in screen.of_genes:
        table = _worth_a_row(screen.records[key]["table"])
        genes, splits = results.positions(table["gene"]), response_splits(results, table) if has_menu else None
        rows = with_intervals(table, [*_OF_GENES, "qval_level"])
        tables.append(Listing.of_the_best(f"{key} by condition", rows, "responses", genes, splits, follows=has_menu))
        if key == screen.of_genes[0]:
            finding = _finding_of_genes(screen, table[differing(table)])
            found = table.assign(position=genes, split=splits)[differing(table)]
            by_name = dict(list(found.groupby("condition", observed=True))) if has_menu else {}
            figures += [_figure_of_genes(results, key, [by_name.get(name) for name in names])] if by_name else []
            led = [name for name in names if name in by_name][:_MOST_LED]
            leading = {name: leading_genes(results, by_name[name]["position"].to_numpy()) for name in led}
    for key in screen.of_features:
        table = _worth_a_row(screen.records[key]["table"])
        rows = with_intervals(table, _OF_GENES).rename(columns={"gene": "feature"})
        tables.append(Listing.of_the_best(f"{key} by condition", rows, "responses", follows=has_menu))
    explanation = f"The table has all of those, and at least the {_FEWEST_GENES} surest genes of each condition."
    menu = {name: f"{name}: {effect}" if effect else name for name, effect in screen.effects.items() if has_menu}
    return Section(title, finding, explanation if screen.of_genes else "", figures, tables, leading, conditions=menu)


def _worth_a_row(table: pd.DataFrame) -> pd.DataFrame:
    """The significant rows first."""
    is_found = differing(table)
    kept = table[is_found | (table.groupby("condition", observed=True)["pval"].rank("first") <= _FEWEST_GENES)]
    return kept.iloc[np.argsort(~is_found[kept.index].to_numpy(), kind="stable")].reset_index(drop=True)


def _finding_of_genes(screen: StoredScreen, found: pd.DataFrame) -> str:
    if found.empty:
        return f"No gene differs from {screen.control} under any condition (q < {LEVEL})."
    counts = found["condition"].astype(str).value_counts()
    where = in_words((f"{name} ({count:,})" for name, count in counts.items()), _MOST_NAMED)
    return f"At q < {LEVEL}, genes differ from {screen.control} under {where}."


def _figure_of_genes(results: Results, key: str, tables: list[pd.DataFrame | None]) -> Figure:
    def drawn(rows: pd.DataFrame) -> Chart:
        genes = rows["position"].to_numpy()
        splits = dict(zip(genes.tolist(), rows["split"], strict=True))
        return effects_of_genes(results, key, rows, genes) | {"splits": splits}

    best = [None if rows is None else rows[rows["position"] >= 0].iloc[:MOST_ROWS] for rows in tables]
    content = {"byCondition": [None if rows is None else drawn(rows) for rows in best]}
    caption = "Each gene where it differs most surely, with its 95% interval. Click a name to see the gene."
    return Figure("Its genes", caption, content, rows_height(max(len(rows) for rows in best if rows is not None)))


def _figures_of_cells(results: Results, screen: StoredScreen, table: pd.DataFrame, names: list[str]) -> list[Figure]:
    """One condition is shown as it was observed, with no shrinkage."""
    table = table.assign(effect=table["mean"] - table["mean_control"]).dropna(subset="effect")
    is_local = table["measure"] == "density"
    whole = table[~is_local]
    span = (whole["end"] - whole["start"]).where(whole["measure"] == "time", 1).to_numpy()
    estimates = 100 * whole[["effect", "lower", "upper"]].to_numpy() / span[:, None]
    labels = np.array(list(map(_row_name, whole["measure"], whole["lineage"])), object)
    is_found, rows_of = whole["qval"].to_numpy() < LEVEL, whole.groupby("condition", observed=True).indices

    def differences(rows: np.ndarray) -> Chart:
        groups = [(f"q < {LEVEL}", VERMILION, is_found[rows]), ("not significant", GREY, ~is_found[rows])]
        return forest(list(labels[rows]), estimates[rows], groups, "Change (percentage points)", zero=True)

    content = {"byCondition": [differences(rows_of[name]) if name in rows_of else None for name in names]}
    caption = f"Against {screen.control}, with 95% intervals. Time is a share of its range."
    height = max(rows_height(max(map(len, rows_of.values()), default=0)), 260)
    local = dict(list(table[is_local].groupby("condition", observed=True)))
    stretches = {"byCondition": [densities(results, local[name]) if name in local else None for name in names]}
    meaning = f"Above zero, {results.units} pile up in that stretch. Below it, they go missing."
    return [
        Figure(f"Its {results.units}", caption, content, height),
        Figure("Where they pile up", meaning, stretches, 260),
    ]


def _row_name(measure: str, lineage: str) -> str:
    if measure == "new":
        return "in a new state"
    return _WHOLE[measure] if lineage in (ALL, UNDECIDED) and measure in _WHOLE else _ROW_NAMES[measure].format(lineage)
