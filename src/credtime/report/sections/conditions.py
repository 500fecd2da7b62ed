"""The section that compares conditions in each gene's course."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.genes.core.null import LEVEL
from credtime.labels import plain_term
from credtime.report._charts import Chart, forest, rows_height
from credtime.report._parts import Figure, Listing, Section
from credtime.report._results import Results
from credtime.report.explorer.conditions import column_of_term, compared_columns, condition_splits
from credtime.report.sections.genes import MOST_ROWS, advice, gene_rows, heat_map, leading_genes
from credtime.store.gene_tables import by_evidence
from credtime.store.palette import BLUE, VERMILION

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
_MOST_TERMS = 3  # in the summary
_LEVEL_OF_FACTOR = re.compile(r"([^:\[]+)\[T\.((?:(?!\]:).)*)\]")
_REFERENCE = re.compile(r"covariates: the reference level of (.+?) is ['\"](.*)['\"]\.")


def condition_test(results: Results, key: str) -> Section:
    order = by_evidence(results.varm[key])
    table = results.varm[key].iloc[order]
    differs, shifted = (table["qval"] < LEVEL).to_numpy(), (table["qval_level"] < LEVEL).to_numpy()
    best, figures = np.flatnonzero(differs | shifted)[:MOST_ROWS], []
    if len(best):
        figure = heat_map(results, "The leading genes", order[best], by_peak=False)
        on_lineages = results.routes and "lineage" in table and differs.any()
        where = " A course that differs is shown on the lineage where it differs most." if on_lineages else ""
        figures.append(replace(figure, caption=figure.caption + where, width="usual"))
    if len(best) and "effect_lower" in table:
        figures.append(_differences(results, key, table.iloc[best], order[best]))
    rows = gene_rows(table, _COLUMNS if "term" in table else ["lineage", "qval", "qval_level", "qval_time"])
    rows = rows.assign(term=rows["term"].astype(object).map(plain_term, "ignore")) if "term" in rows else rows
    listing = Listing(key, rows, "conditions", order, condition_splits(results, key, table))
    explanation = f"{replicates(results, key)} {advice(results, table)}"
    leading = {"Led by": leading_genes(results, order[best])}
    title = "Conditions" if len(results.condition_tests) == 1 else f"Conditions ({key})"
    return Section(title, _finding(results, key, table), explanation, figures, [listing], leading)


class Contrast(NamedTuple):
    """What a term compares. Only a level of a plain factor has a column, a level and a reference."""

    words: str  # such as "diet = fat", or "a higher dose"
    column: str | None = None
    level: str | None = None
    reference: str | None = None

    @classmethod
    def of(cls, results: Results, key: str, term: str) -> "Contrast":
        name, found = column_of_term(term, compared_columns(results, key)), _LEVEL_OF_FACTOR.fullmatch(term)
        if found is None:
            return cls(plain_term(term) if "[T." in term else f"a higher {term}")
        return cls(plain_term(term), name, found[2], references_of(results.following[key]).get(found[1]))

    @property
    def against(self) -> str:
        return f"{self.words}, against {self.reference}" if self.reference else self.words


def references_of(record: Mapping[str, Any]) -> dict[str, str]:
    """Each factor's reference level, which only the notes record."""
    return {found[1]: found[2] for note in record["notes"] if (found := _REFERENCE.fullmatch(str(note)))}


def replicates(results: Results, key: str) -> str:
    if donors := results.following[key]["settings"].get("sample_key"):
        return f"The replicates are the values of {donors}."
    return (
        f"Each {results.unit} counts as a replicate, so a difference between donors counts as one between conditions."
    )


def _finding(results: Results, key: str, table: pd.DataFrame) -> str:
    differs, shifted = table[table["qval"] < LEVEL], table[table["qval_level"] < LEVEL]
    sentences = [
        f"The course depends on {results.following[key]['settings']['covariates']} in {len(differs):,} of "
        f"{table['pval'].notna().sum():,} tested genes, and the overall level in {len(shifted) or 'none'} "
        f"(q < {LEVEL})."
    ]
    if "term" not in table:
        return sentences[0]
    # A gene whose course differs goes the way of its largest difference. Of several terms, a row names only that one.
    only_shifted = shifted[~(shifted["qval"] < LEVEL) & (table["term"].nunique() == 1)]
    found = pd.concat([differs, only_shifted.assign(effect=only_shifted["effect_level"])])
    for term in found["term"].astype(object).value_counts().index[:_MOST_TERMS]:
        effects = found["effect"][found["term"] == term]
        higher, lower = (f"{count:,}" if count else "none" for count in ((effects > 0).sum(), (effects < 0).sum()))
        verb = "is" if lower in ("1", "none") else "are"
        sentences.append(f"With {Contrast.of(results, key, term).against}, {lower} {verb} lower and {higher} higher.")
    return " ".join(sentences)


def _differences(results: Results, key: str, table: pd.DataFrame, genes: Array) -> Figure:
    terms = table["term"].dropna().unique()
    which = Contrast.of(results, key, terms[0]).against if len(terms) == 1 else "the condition in the gene's row"
    caption = f"The largest difference with {which}, and its 95% interval."
    return Figure("Their differences", caption, effects_of_genes(results, key, table, genes), rows_height(len(table)))


def effects_of_genes(results: Results, key: str, table: pd.DataFrame, genes: Array) -> Chart:
    estimates = table[["effect", "effect_lower", "effect_upper"]].to_numpy()
    groups = [("higher", VERMILION, estimates[:, 0] > 0), ("lower", BLUE, estimates[:, 0] <= 0)]
    unit = "log expression" if results.following[key]["settings"]["scale"] == "log" else "log2"
    return forest(list(results.symbols[genes]), estimates, groups, f"Largest difference ({unit})", genes, zero=True)
