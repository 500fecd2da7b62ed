"""The sections that compare conditions: in each gene's course, and in how far the cells have come."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from credtime.genes.core.null import LEVEL
from credtime.report._charts import bars, chart, dots, forest, rows_height
from credtime.report._colours import colours_of
from credtime.report._parts import Figure, Listing, Section, counted, in_words, plain_term
from credtime.report._results import Results
from credtime.report.explorer.splits import split_of
from credtime.report.sections.genes import MOST_ROWS, advice, gene_rows, heat_map, leading_genes, titled
from credtime.store.gene_tables import by_evidence
from credtime.store.palette import BLUE, GREY, VERMILION

_COLUMNS = [
    "lineage",
    "term",
    "effect",
    "effect_start",
    "effect_end",
    "qval",
    "effect_level",
    "qval_level",
    "qval_time",
]
_MOST_FIGURES = 3


def condition_test(results: Results, key: str) -> Section:
    settings, order = results.following[key]["settings"], by_evidence(results.varm[key])
    table = results.varm[key].iloc[order]
    differs, shifted = (table["qval"] < LEVEL).to_numpy(), (table["qval_level"] < LEVEL).to_numpy()
    finding = (
        f"The course depends on {settings['covariates']} in {differs.sum():,} of {table['pval'].notna().sum():,} "
        f"tested genes, and the overall level in {shifted.sum():,} (q < {LEVEL})."
    )
    best, figures = np.flatnonzero(differs | shifted)[:MOST_ROWS], []
    if len(best):
        figures.append(heat_map(results, "The leading genes", order[best], key, by_peak=False))
    if len(best) and "effect_lower" in table:
        estimates = table[["effect", "effect_lower", "effect_upper"]].to_numpy()[best]
        groups = [("higher", VERMILION, estimates[:, 0] > 0), ("lower", BLUE, estimates[:, 0] <= 0)]
        content = forest(
            list(results.symbols[order[best]]), estimates, groups, "Largest difference", order[best], zero=True
        )
        caption = "The largest difference from the reference condition, with its 95% interval."
        figures.append(Figure("Their differences", caption, content, rows_height(len(best))))
    rows = gene_rows(table, _COLUMNS if "term" in table else ["lineage", "qval", "qval_level", "qval_time"])
    rows = rows.assign(term=rows["term"].astype(object).map(plain_term, "ignore")) if "term" in rows else rows
    listing = Listing(key, rows, "conditions", order, split_of(results, key))
    explanation = f"{_replicates(results, key)} {advice(results, table)}"
    leading = {"Led by": leading_genes(results, order[best])}
    title = "Conditions" if len(results.condition_tests) == 1 else f"Conditions ({key})"
    return Section(title, finding, explanation, figures, [listing], leading)


def progression_sections(results: Results) -> Iterator[Section]:
    for key in results.keys("progression"):
        table = results.following[key]["table"]
        table = table.assign(term=table["term"].astype(str).map(plain_term))
        local = table["measure"] == "density"
        figures = [_differences(table[~local].iloc[:MOST_ROWS])]
        figures += [_densities(results, str(term), own) for term, own in table[local].groupby("term", sort=False)]
        explanation = _replicates(results, key)
        listing = Listing(key, table, "progression")
        title = titled(results, key, "Progression")
        yield Section(title, _progress(results, table), explanation, figures[:_MOST_FIGURES], [listing])


def _replicates(results: Results, key: str) -> str:
    if donors := results.following[key]["settings"].get("sample_key"):
        return f"The replicates are the values of {donors}."
    return (
        f"Each {results.unit} counts as a replicate, so a difference between donors counts as one between conditions."
    )


def _progress(results: Results, table: pd.DataFrame) -> str:
    units, found, claims = results.units, table[table["qval"] < LEVEL], []
    for row in found[found["measure"] != "density"].itertuples():
        if row.measure == "fate":
            claim = f"become {row.lineage} {'more' if row.effect > 0 else 'less'} often"
        elif row.measure == "route":
            claim = f"come by {row.lineage} {'more' if row.effect > 0 else 'less'} often"
        else:
            claim = "are further along" if row.effect > 0 else "lag behind"
            claim += "" if row.lineage == "all" else f" on {row.lineage}"
        claims.append(f"with {row.term}, {units} {claim}")
    if not claims and len(found):
        return f"The conditions differ in where the {units} pile up, but not in their mean time (q < {LEVEL})."
    if not claims:
        return f"No condition is surely further along, in {counted(len(table), 'comparison')}."
    text = in_words(claims, 4)
    return f"{text[0].upper()}{text[1:]} (q < {LEVEL})."


def _differences(table: pd.DataFrame) -> Figure:
    found = (table["qval"] < LEVEL).to_numpy()
    several = table["term"].nunique() > 1
    names = [f"{row.measure}, {row.lineage}" + (f": {row.term}" if several else "") for row in table.itertuples()]
    groups = [(f"q < {LEVEL}", VERMILION, found), ("not significant", GREY, ~found)]
    label = "Difference" if several else f"Difference with {table['term'].iloc[0]}"
    content = forest(names, table[["effect", "lower", "upper"]].to_numpy(), groups, label, zero=True)
    caption = "Differences in mean time, and in the share that takes each fate or route, with 95% intervals."
    return Figure("Further along?", caption, content, max(rows_height(len(table)), 260))


def _densities(results: Results, term: str, table: pd.DataFrame) -> Figure:
    parts, traces = list(table.groupby("lineage", sort=False, observed=True)), []
    for (name, own), colour in zip(parts, colours_of([name for name, _ in parts], results.lineages), strict=True):
        middle = (own["start"] + own["end"]) / 2
        traces.append(bars((middle, middle), (100 * own["lower"], 100 * own["upper"]), colour))
        traces.append(dots(middle, 100 * own["effect"], colour, name if len(parts) > 1 else "", 8))
    yaxis = {"title": f"Difference, % of {results.units}", "zeroline": True, "zerolinecolor": GREY}
    caption = f"Above zero, {results.units} pile up in that stretch with {term}. Below it, they go missing."
    return Figure("Where they pile up", caption, chart(traces, results.time_label, yaxis=yaxis), 260)
