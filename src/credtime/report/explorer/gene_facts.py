"""What the explorer says about the gene that it shows."""

from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.genes.core.null import LEVEL
from credtime.inputs.genes import other_names
from credtime.models.registry import Trait
from credtime.numerics.lookup import rows_for
from credtime.report._packs import packed_column
from credtime.report._parts import in_words
from credtime.report._results import Results
from credtime.store.gene_tables import main_drivers

_CLAIMS = {"switchde": "Switch", "trends": "Change along time", "lineage_differences": "Difference between lineages"}
_TESTED = ("tested", "ok", "fitted", "")
_MOST_ALIASES, _MOST_LABELS = 2, 6


def describe_genes(results: Results) -> dict[str, Any]:
    facts: dict[str, pd.Series] = {}
    moment = None
    for key in results.keys("drivers")[:1]:
        facts["Driver of"] = _labels_found(results, main_drivers(results.following[key]), "lineage")
    for screen in results.screens[:1]:
        for key in screen.of_genes[:1]:
            responses = screen.records[key]["table"]
            facts[f"Differs from {screen.control} under"] = _labels_found(results, responses, "condition")
    tables = {key: results.varm[key] for key in results.tests}
    for key, table in tables.items():
        model = results.following[key]["model"]
        claim = "Course between conditions" if "pval_time" in table else _CLAIMS[model]
        facts.setdefault(f"{claim}: q =", table["qval"])
        if "qval_level" in table:
            facts.setdefault("Level between conditions: q =", table["qval_level"])
        if model == "switchde" and not results.lineages and moment is None:
            switches = (table.get("qval_time", table["qval"]) < LEVEL) & ~switches_outside(table)
            moment = _moment(table.where(switches), "t0", "the switch time")
    if (results.has(Trait.INTERACTIONS) or results.has(Trait.MARKERS)) and not results.is_projected:
        own = _row_for_each_gene(results)
        if results.has(Trait.MARKERS):
            moment = _moment(own, "t0", "the switch or peak time")
        else:
            tables = {results.key: own} | tables
            facts["Interaction: q ="] = own["qval"]
    if tables:
        status = next(iter(tables.values()))["status"].astype(object)
        facts = {"Not tested:": status.mask(status.isin(_TESTED))} | facts
    elif drivers := results.keys("drivers"):
        tested = results.adata.var_names.isin(results.following[drivers[0]]["table"]["gene"])
        facts["Not tested:"] = pd.Series(np.where(tested, "", "seen in too few cells, or not in mask_var"))
    return {
        "aliases": _aliases(results),
        "facts": [{"label": label} | packed_column(values) for label, values in facts.items()],
        "moment": moment,
    }


def switches_outside(table: pd.DataFrame) -> Array:
    """The genes that are still changing at the first or last cells, and so have no switch time to quote."""
    return table["t0_outside"].isin([True]).to_numpy() if "t0_outside" in table else np.zeros(len(table), bool)


def _labels_found(results: Results, table: pd.DataFrame, column: str) -> pd.Series:
    """For each gene, the lineages or conditions of its significant rows."""
    found = table[table["qval"] < LEVEL]
    labels = found[column].astype(str).groupby(results.positions(found["gene"]))
    return labels.agg(in_words, _MOST_LABELS).reindex(range(results.adata.n_vars), fill_value="").astype(object)


def _row_for_each_gene(results: Results) -> pd.DataFrame:
    """Where a gene has a row for each term, its surest."""
    table = results.fitted_genes()
    if table.index.equals(results.adata.var_names):
        return table
    table = table.sort_values("qval", kind="stable") if "qval" in table else table
    return rows_for(table, results.adata.var_names)


def _moment(table: pd.DataFrame, name: str, label: str) -> dict[str, Any] | None:
    if f"{name}_lower" not in table:
        return None
    time, lower, upper = (np.asarray(table[name + end], float) for end in ("", "_lower", "_upper"))
    return {"label": label, "time": time, "lower": lower, "upper": upper}


def _aliases(results: Results) -> list[list[str]]:
    """Other names than its symbol by which to find a gene, such as its id."""
    known = [results.adata.var_names, *other_names(results.adata.var)]
    texts = [list(names.astype(str).where(names.notna(), "")) for names in known if not names.equals(results.symbols)]
    return texts[:_MOST_ALIASES]
