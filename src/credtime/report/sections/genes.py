"""The sections on the tests that give each gene a row, and on gene sets."""

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.genes.core.null import LEVEL
from credtime.report._charts import forest, rows_height
from credtime.report._parts import Figure, Gene, Listing, Section, counted, with_intervals
from credtime.report._results import Results
from credtime.report.explorer.gene_facts import switches_outside
from credtime.report.explorer.splits import split_of
from credtime.store.gene_tables import by_evidence, is_untested, worth_showing
from credtime.store.palette import BLUE, GREEN, GREY, VERMILION

MOST_ROWS = 20  # of a figure
UNTESTED = "The values are smoothed, imputed or integrated, so genes are ranked by their effects and have no p-values."
_OUTSIDE = "switch outside the data"
_N_LEADING = 5
_COLUMNS = [
    "lineage",
    "summary",
    "direction",
    "effect",
    "peak_time",
    "t0",
    "on_for",
    "k",
    "onset",
    "pval",
    "qval",
    "stability",
]
_CLAIMS = {
    "switchde": ("Switches", "switch on or off"),
    "trends": ("Trends", "change along time"),
    "lineage_differences": ("Lineage differences", "differ between lineages"),
}


def gene_test(results: Results, key: str) -> Section:
    model, stored = results.following[key]["model"], results.varm[key]
    order = by_evidence(stored)
    table = stored.iloc[order]
    found = worth_showing(table)
    title, claim = _CLAIMS[model]
    finding = f"{found.sum():,} of {table['pval'].notna().sum():,} tested genes {claim} (q < {LEVEL})."
    finding = UNTESTED if is_untested(table) else finding
    figures, best = [], order[found][:MOST_ROWS]
    if len(best):
        figures.append(heat_map(results, "The leading genes", best))
    if len(best) and model == "switchde":
        figures.append(switch_times(results, stored.iloc[best], best))
    names = [name for name in _COLUMNS if name != "direction" or "summary" not in table]
    if "effect" not in table:  # format 1
        names.insert(1, "z")
    table = table.assign(status=table["status"].astype(object).mask(switches_outside(table), _OUTSIDE))
    listing = Listing(key, gene_rows(table, names), model, order, split_of(results, key))
    leading = {"Led by": leading_genes(results, order[found])}
    return Section(titled(results, key, title), finding, advice(results, table), figures, [listing], leading)


def gene_rows(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return with_intervals(table, [*names, "held_out", "status"]).rename_axis("gene").reset_index()


def titled(results: Results, key: str, title: str) -> str:
    """The key is shown only where it tells two results apart."""
    model = results.following[key]["model"]
    alike = [other for other in results.keys(model) if other not in results.condition_tests]
    return title if key == model or len(alike) == 1 else f"{title} ({key})"


def advice(results: Results, table: pd.DataFrame) -> str:
    text = "Click a row to see the gene. Large, sure changes come first."
    seen = table["pval"].notna() & ~table["held_out"].astype(bool)
    if results.fit is not None and seen.any() and "gene" not in table:
        text += f" For {counted(seen.sum(), 'gene')} that helped to fit the times, p may be too small."
    elif results.fit is not None and not seen.any():
        text += " Each gene was tested against times fitted without it."
    return text


def leading_genes(results: Results, positions: Array) -> list[Gene]:
    return [Gene(results.symbols[at], int(at)) for at in positions[positions >= 0][:_N_LEADING]]


def heat_map(results: Results, name: str, genes: Array, by_peak: bool = True) -> Figure:
    """Its panels are the groups of cells that the section's table compares."""
    caption = "Each gene's course from its lowest (grey) to its highest (purple). Click a name to see the gene."
    content = {"heatmap": {"genes": genes[genes >= 0], "byPeak": by_peak}}
    return Figure(
        name,
        caption,
        content,
        rows_height(len(genes)) + (50 if len(results.lineages) > 4 else 0),
        "wide" if len(results.lineages) > 2 else "usual",
    )


def switch_times(results: Results, table: pd.DataFrame, genes: Array) -> Figure:
    order = np.argsort(table["t0"].to_numpy(), kind="stable")
    table = table.iloc[order]
    peaks = (table["kind"] == "transient").to_numpy() if "kind" in table else np.zeros(len(table), bool)
    rises = (table["k"] * table["mu0"] > 0).to_numpy()
    outside = switches_outside(table)
    switches = ~peaks & ~outside
    groups = [("switches on", VERMILION, rises & switches), ("switches off", BLUE, ~rises & switches)]
    groups += [("peaks", GREEN, peaks), (_OUTSIDE, GREY, outside)]
    estimates = table[["t0", "t0_lower", "t0_upper"]].to_numpy()
    content = forest(list(results.symbols_of(table.index)), estimates, groups, results.time_label, genes[order])
    return Figure("Switch times", "When each gene switches, with its 95% interval.", content, rows_height(len(table)))
