"""The sections on the tests that follow a fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.genes.null import LEVEL
from credtime.report._charts import GREY, forest, rows_height
from credtime.report._colours import BLUE, GREEN, VERMILION
from credtime.report._parts import Figure, Gene, Listing, Section, counted
from credtime.report._results import Results
from credtime.results.gene_tables import by_evidence

N_LEADING = 5
_MOST_ROWS = 20  # of a figure
_COLUMNS = [
    *("lineage", "direction", "effect", "effect_lower", "effect_upper", "peak_time", "t0", "t0_lower", "t0_upper", "k"),
    *("z", "onset", "onset_lower", "onset_upper", "pval", "qval", "qval_level", "qval_time", "stability", "held_out"),
    "status",
]
_CLAIMS = {
    "switchde": ("Switches", "switch on or off"),
    "trends": ("Trends", "change along time"),
    "lineage_differences": ("Lineage differences", "differ between lineages"),
    "conditions": ("Conditions", "take another course under another condition"),
}


def gene_sections(results: Results) -> Iterator[Section]:
    for key in results.tests:
        yield _test(results, key)
    for key in results.keys("progression"):
        yield _progression(results, key)
    for key in results.keys("enrichment"):
        yield _gene_sets(results, key)


def leading_genes(results: Results, positions: Array) -> list[Gene]:
    return [Gene(results.adata.var_names[at], int(at)) for at in positions[positions >= 0][:N_LEADING]]


def _test(results: Results, key: str) -> Section:
    record, table = results.following[key], results.adata.varm[key]
    order = by_evidence(table)
    table = table.iloc[order]
    found, tested = (table["qval"] < LEVEL).to_numpy(), table["pval"].notna()
    kind = "conditions" if "pval_time" in table else record["model"]
    title, claim = _CLAIMS[kind]
    title += "" if key == record["model"] else f" ({key})"
    finding = f"{found.sum():,} of {tested.sum():,} tested genes {claim} (q < {LEVEL})."
    explanation = "Click a row to see the gene."
    if results.fit is not None and (seen := (tested & ~table["held_out"]).sum()):
        explanation += f" For {counted(seen, 'gene')} that helped to fit the times, p is too small."
    figures, best = [], order[found][:_MOST_ROWS]
    if len(best) and kind != "conditions":
        figures.append(heat_map(results, "The leading genes", best))
    if len(best) and kind == "switchde":
        figures.append(switch_times(results, results.adata.varm[key].iloc[best], best))
    shown = table[[name for name in _COLUMNS if name in table]].rename_axis("gene").reset_index()
    listing = Listing(key, shown, record["model"], order)
    leading = {"Led by": leading_genes(results, order[found])}
    return Section(title, finding, explanation, figures, [listing], leading)


def heat_map(results: Results, name: str, genes: Array, by_peak: bool = True) -> Figure:
    caption = "Each gene's course from its lowest to its highest. Click a row to see the gene."
    content = {"heatmap": {"genes": genes, "byPeak": by_peak}}
    return Figure(name, caption, content, rows_height(len(genes)), wide=len(results.lineages) > 2)


def switch_times(results: Results, table: pd.DataFrame, genes: Array) -> Figure:
    order = np.argsort(table["t0"].to_numpy(), kind="stable")
    table = table.iloc[order]
    peaks = (table["kind"] == "transient").to_numpy() if "kind" in table else np.zeros(len(table), bool)
    rises = (table["k"] * table["mu0"] > 0).to_numpy()
    groups = [("switches on", VERMILION, rises & ~peaks), ("switches off", BLUE, ~rises & ~peaks)]
    groups.append(("peaks", GREEN, peaks))
    estimates = table[["t0", "t0_lower", "t0_upper"]].to_numpy()
    content = forest(list(table.index), estimates, groups, results.time_label, genes[order])
    caption = "When each gene switches, with its 95% interval."
    return Figure("Switch times", caption, content, rows_height(len(table)))


def _progression(results: Results, key: str) -> Section:
    table = results.following[key]["table"]
    found = (table["qval"] < LEVEL).to_numpy()
    finding = f"The conditions differ in {found.sum()} of {counted(len(table), 'comparison')} (q < {LEVEL})."
    explanation = f"This asks whether a condition's {results.unit}s are further along, or favour another fate."
    shown = table.iloc[:_MOST_ROWS]
    names = [f"{row.measure}, {row.lineage}: {row.term}" for row in shown.itertuples()]
    groups = [(f"q < {LEVEL}", VERMILION, found[:_MOST_ROWS]), ("not significant", GREY, ~found[:_MOST_ROWS])]
    content = forest(names, shown[["effect", "lower", "upper"]].to_numpy(), groups, "Difference", zero=True)
    figure = Figure("Progression", "Each difference with its 95% interval.", content, rows_height(len(shown)))
    return Section("Progression", finding, explanation, [figure], [Listing(key, table, "progression")])


def _gene_sets(results: Results, key: str) -> Section:
    table = results.following[key]["table"].sort_values("pval", kind="stable")
    table = table[["gene_set", *table.columns.drop("gene_set")]]
    found = table["gene_set"][table["qval"] < LEVEL].unique()
    finding = f"{len(found):,} of {counted(table['gene_set'].nunique(), 'set')} are enriched (q < {LEVEL})"
    finding += f", led by {found[0]}." if len(found) else "."
    explanation = "An enriched set holds more of the selected genes than a set of equally abundant genes would."
    return Section("Gene sets", finding, explanation, tables=[Listing(key, table, "enrichment")])
