"""The covariates of `phenopath` and `cgplvm`, and each gene's fitted course under them."""

from typing import Any

import numpy as np

from credtime.arrays import Array
from credtime.models.registry import Trait
from credtime.report._colours import colours_of
from credtime.report._results import Results
from credtime.report.explorer.curves import N_TIMES, Courses, Split
from credtime.store.courses import courses, fitted_positions

_MOST_TERMS = 8


def interaction_terms(results: Results) -> list[str]:
    """The terms that have curves in the page, in the order of their splits: that of their surest genes."""
    if not results.has(Trait.INTERACTIONS) or results.is_projected:
        return []
    terms, table = list(_shown(results)["terms"]), results.fitted_genes()
    if "term" in table and table["pval"].notna().any():
        terms = list(table.dropna(subset="pval").sort_values("pval", kind="stable")["term"].unique())
    return terms[:_MOST_TERMS]


def term_in_words(results: Results, term: str) -> str:
    """Such as "msi: high against stable" for the term ``msi[T.high]``."""
    shown = _shown(results)
    if term not in list(shown["terms"]) or "[T." not in term:
        return term
    reference, level = shown["labels"][list(shown["terms"]).index(term)]
    return f"{term.partition('[T.')[0]}: {level} against {reference}"


def _shown(results: Results) -> Any:
    return results.records[results.key]["state"]["shown"]


def term_split(results: Results, cells: Array, name: str) -> Split:
    """A factor's level against its reference, or a number at its 10% and 90% points."""
    record, time = results.records[results.key], results.timing.time
    shown, covariates = record["state"]["shown"], results.adata.obsm[f"{results.key}_covariates"]
    term = list(shown["terms"]).index(name)
    family, (low, high) = shown["family"], shown["values"][term]
    if family[term] < 0:
        codes = (covariates[:, term] > (low + high) / 2).astype(int)
        caption = "Lines: the fitted course at a low and a high value. Dots have the colour of the nearer"
    else:
        at_reference = np.isclose(covariates, shown["values"][:, 0])[:, family == family[term]].all(axis=1)
        codes = np.where(np.isclose(covariates[:, term], high), 1, np.where(at_reference, 0, -1))
        caption = "Lines: the fitted course under each condition"
    reached = [time[codes == end] if (codes == end).any() else time for end in (0, 1)]
    times = np.array([np.linspace(np.nanmin(own), np.nanmax(own), N_TIMES) for own in reached])
    fitted = fitted_positions(record, results.adata.var_names)
    mean = np.full((results.adata.n_vars, 2, N_TIMES), np.nan, np.float32)
    for end in (0, 1):
        mean[fitted >= 0, end] = courses(record, term, fitted[fitted >= 0], times[end])[end].T
    levels = list(shown["labels"][term])
    content = {"label": term_in_words(results, name), "levels": levels, "colours": colours_of(levels)}
    return Split(content | {"values": codes[cells], "rest": "other levels"}, Courses(times, [mean], caption))
