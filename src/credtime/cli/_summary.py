"""The answer in a few lines, for the terminal."""

import pandas as pd

from credtime.genes.core.null import LEVEL
from credtime.report import Results
from credtime.report._parts import counted
from credtime.report._shape import junctions, shape_in_words
from credtime.report.sections.direction import direction_in_words
from credtime.store.gene_tables import changing_genes, is_untested, main_drivers, worth_showing
from credtime.store.slots import decided_lineages, own_choices

_MOST_GENES, _MOST_CONDITIONS = 6, 10
_SHAPES = {"line": "one line, with no fork", "loop": "a loop"}


def summary(results: Results) -> list[str]:
    shape = None if results.diagnostics is None else results.diagnostics.shape
    if shape == "none":
        return [f"Verdict: {results.verdict}. The {results.adata.n_obs:,} cells show no trajectory."]
    lines = [f"Verdict: {results.verdict}. {results.summary()}"]
    if n_outside := results.outside.sum():
        lines.append(f"Outside, with no time: {counted(n_outside, results.unit)} ({results.outside.mean():.1%}).")
    if not results.has_order:
        return lines
    if shape in _SHAPES and results.settings.get("branches") != 1:
        lines.append(f"Shape: {_SHAPES[shape]}.")
    if (graph := results.graph) is not None:
        lines.append(f"Shape: {'a tree' if shape == 'tree' else shape_in_words(results)}.")
        lines += [f"  {line}" for line in junctions(graph, " | ".join)]
    if (candidates := results.table("candidates")) is not None:
        named = (f"{name} (support {support:.2f})" for name, support in candidates["support"][:_MOST_GENES].items())
        lines.append(f"Less clear ends, which were not fitted: {', '.join(named)}")
    if (direction := results.table("direction")) is not None:
        lines.append(direction_in_words(direction))
    if results.table("clock") is not None and results.diagnostics is not None:
        lines.append(f"Cells of one capture time are out of step by {results.diagnostics['out_of_step']:.2g}.")
    lines += ["", *_fates(results), ""] if results.lineages else _genes(results)
    return lines + _screen(results)


def _screen(results: Results) -> list[str]:
    """The conditions that do the most."""
    if not results.screens:
        return []
    effects = results.screens[0].effects
    hits = effects[effects != ""]
    named = (f"  {name}: {effect}" for name, effect in hits.iloc[:_MOST_CONDITIONS].items())
    return [f"Conditions that differ from the control: {len(hits):,} of {len(effects):,}.", *named, ""]


def _fates(results: Results) -> list[str]:
    """A row for each lineage, in columns."""
    decided = decided_lineages(own_choices(results.adata, results.key)).value_counts()
    heading = "Fate" if results.lineage_word == "lineage" else "Route"
    columns = {heading: list(results.lineages), "Decided cells": [f"{decided.get(n, 0):,}" for n in results.lineages]}
    for key in results.keys("drivers")[:1]:
        table = main_drivers(results.following[key])
        drivers = table[worth_showing(table)]
        if set(table["lineage"]) <= set(results.lineages):
            found = [drivers["gene"][drivers["lineage"] == lineage] for lineage in results.lineages]
            columns["Drivers"] = ["no test" if is_untested(table) else f"{len(genes):,}" for genes in found]
            columns["The best of them"] = [_listed(results, genes) for genes in found]
    padded = [[text.ljust(max(map(len, [name, *texts]))) for text in (name, *texts)] for name, texts in columns.items()]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _genes(results: Results) -> list[str]:
    """The surest genes of a line, by the way that they go."""
    if not results.tests or "effect" not in (table := results.varm[results.tests[0]]):
        return []
    if "pval_time" in table:
        differing = table[table["qval"] < LEVEL].sort_values("rank").index
        return [f"Differ most between conditions: {_listed(results, differing)}"] if len(differing) else []
    best = table.iloc[changing_genes(table, len(table))]
    if results.shape == "loop":
        ways = {"Change most": best}
    else:
        direction = best["direction"] if "direction" in best else (best["effect"] > 0).map({True: "up", False: "down"})
        names = {"up": "Rise most", "down": "Fall most", "peak": "Peak on the way"}
        ways = {words: best[direction == way] for way, words in names.items()}
    return [f"{words}: {_listed(results, genes.index)}" for words, genes in ways.items() if len(genes)]


def _listed(results: Results, genes: pd.Index | pd.Series) -> str:
    return ", ".join(results.symbols_of(genes[:_MOST_GENES]))
