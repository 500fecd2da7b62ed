"""The sections on what makes each fate, and on the genes that move together."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from credtime.genes.core.null import LEVEL
from credtime.report._charts import chart, forest, line, rows_height
from credtime.report._colours import colours_of
from credtime.report._parts import Figure, Listing, Section, counted, in_words, with_intervals
from credtime.report._results import Results
from credtime.report.explorer.splits import split_of
from credtime.report.sections.genes import UNTESTED, advice, heat_map, leading_genes, titled
from credtime.store.gene_tables import is_untested, main_drivers, worth_showing

_MOST_ROWS, _MOST_ROWS_EACH = 24, 8  # of a figure
_MOST_FIGURES = 8


def driver_sections(results: Results) -> Iterator[Section]:
    for key in results.keys("drivers"):
        table = main_drivers(results.following[key])
        names = [str(name) for name in results.following[key]["state"]["lineages"]]
        found = table[worth_showing(table)]
        sizes = found["lineage"].value_counts()
        counts = in_words(f"{sizes.get(name, 0):,} for {name}" for name in names)
        if len(names) > _MOST_ROWS_EACH:
            counts = f"{min(sizes.get(name, 0) for name in names):,} to {max(sizes, default=0):,} for each lineage"
        finding = UNTESTED if is_untested(table) else f"There are {counts} (q < {LEVEL})."
        explanation = f"A driver is higher on its lineage than on the others. {advice(results, table)}"
        leading = {
            name: leading_genes(results, results.positions(found["gene"][found["lineage"] == name])) for name in names
        }

        listing = _listing(results, key, key, table)
        figures = _driver_figures(results, key, found, names) if len(found) else []
        yield Section(titled(results, key, "Drivers"), finding, explanation, figures, [listing], leading)
        if len(at_forks := results.following[key]["table"].drop(table.index)):
            yield _deciders(results, key, at_forks)


def _deciders(results: Results, key: str, table: pd.DataFrame) -> Section:
    found = table[worth_showing(table)]
    sides = list(found.groupby("lineage", sort=False, observed=True)["gene"])[:_MOST_ROWS]
    leading = {str(name): leading_genes(results, results.positions(genes)) for name, genes in sides}
    forks = counted(table["fork"].nunique(), "fork")
    finding = f"At {forks}, {counted(found['gene'].nunique(), 'gene')} tell the sides apart (q < {LEVEL})."
    finding = UNTESTED if is_untested(table) else finding
    explanation = (
        "A decider is higher on one side of a fork, taken as a whole, than on the other at about the same time. Those "
        "that surely differ soonest come first. Click a row to see the gene."
    )
    listing = _listing(results, key, f"{key}_at_forks", table)
    return Section(titled(results, key, "Deciders at forks"), finding, explanation, [], [listing], leading)


def _listing(results: Results, key: str, name: str, table: pd.DataFrame) -> Listing:
    table = table.sort_values("rank", kind="stable")  # so that every lineage is on the first page
    rows = with_intervals(
        table, ["gene", "lineage", "rank", "effect", "onset", "expression", "pval", "qval", "held_out"]
    )
    return Listing.of_the_best(name, rows, "drivers", results.positions(table["gene"]), split_of(results, key))


def _driver_figures(results: Results, key: str, found: pd.DataFrame, names: list[str]) -> list[Figure]:
    best = found.groupby("lineage", observed=True).head(int(np.clip(_MOST_ROWS // len(names), 1, _MOST_ROWS_EACH)))
    genes, colours = results.positions(best["gene"]), colours_of(names, results.lineages)
    best = best.assign(gene=results.symbols_of(best["gene"]))
    groups = [
        (name if len(names) <= _MOST_ROWS_EACH else "", colour, (best["lineage"] == name).to_numpy())
        for name, colour in zip(names, colours, strict=True)
    ]
    estimates = best[["effect", "effect_lower", "effect_upper"]].to_numpy()
    unit = "log2" if results.following[key]["settings"]["scale"] != "log" else "log expression"
    labels = [row.gene if len(names) <= _MOST_ROWS_EACH else f"{row.gene} · {row.lineage}" for row in best.itertuples()]
    content = forest(labels, estimates, groups, f"Higher than the others by ({unit})", genes, zero=True)
    caption = "How much higher each is on its lineage, with its 95% interval."
    effects = Figure("Their effects", caption, content, rows_height(len(best)))
    return [heat_map(results, "The leading drivers", genes, by_peak=False), effects]


def group_sections(results: Results) -> Iterator[Section]:
    for key in results.keys("cluster_trends"):
        members, curves = results.following[key]["table"], results.following[key]["curves"]
        if members.empty:
            continue
        courses = curves.groupby(["lineage", "group"], sort=False, observed=True)
        table = pd.DataFrame({"course": {group: _in_words(own["time"], own["mean"]) for group, own in courses}})
        genes = members.assign(gene=results.symbols_of(members["gene"])).groupby(["lineage", "group"], observed=True)[
            "gene"
        ]
        table = table.rename_axis(["lineage", "group"]).assign(n_genes=genes.size(), genes=genes.agg(", ".join))
        by_lineage = list(curves.groupby("lineage", sort=False, observed=True))
        figures = [_group_figure(results, str(name), own) for name, own in by_lineage[:_MOST_FIGURES]]
        sizes = sorted({own["group"].nunique() for _, own in by_lineage})
        groups = counted(sizes[0], "group") if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]} groups"
        finding = f"The genes that change fall into {groups}{' on each lineage' if len(by_lineage) > 1 else ''}."
        explanation = (
            "Genes in a group rise and fall together, and the groups are numbered in the order in which they peak."
        )
        if len(by_lineage) > _MOST_FIGURES:
            explanation += f" The figures show the first {_MOST_FIGURES} lineages, and the table all."
        rows = table.reset_index().drop(columns=[] if by_lineage[0][0] else ["lineage"])
        listing = Listing(key, rows, "cluster_trends")
        yield Section(titled(results, key, "Trend groups"), finding, explanation, figures, [listing])


def _group_figure(results: Results, lineage: str, curves: pd.DataFrame) -> Figure:
    groups = list(curves.groupby("group"))
    colours = colours_of([str(number) for number, _ in groups])
    traces = [line(own["time"], own["mean"], colour) for (_, own), colour in zip(groups, colours, strict=True)]
    peaks = [own.iloc[own["mean"].argmax()] for _, own in groups]
    labels = [
        {"text": str(peak["group"]), "x": peak["time"], "y": peak["mean"], "showarrow": False, "yshift": 9}
        | {"font": {"color": colour, "size": 14, "weight": 700}}
        for peak, colour in zip(peaks, colours, strict=True)
    ]
    content = chart(traces, results.time_label, "Mean course, scaled", annotations=labels)
    return Figure(
        f"Groups on {lineage}" if lineage else "Groups",
        "Each group's mean curve, numbered at its peak.",
        content,
        240,
        "narrow",
    )


def _in_words(time: pd.Series, mean: pd.Series) -> str:
    course, grid = mean.to_numpy(), time.to_numpy()
    height = (course - course.min()) / (np.ptp(course) or 1)
    starts_high, ends_high = height[[0, -1]] > 0.6
    if starts_high == ends_high:
        return f"dips at {grid[height.argmin()]:.2g}" if starts_high else f"peaks at {grid[height.argmax()]:.2g}"
    high = grid[height > 0.5]
    return f"falls at {high[-1]:.2g}" if starts_high else f"rises at {high[0]:.2g}"
