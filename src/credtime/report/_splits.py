"""The groups of cells for which a model has fitted each gene's curve: lineages, or conditions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from credtime import tl
from credtime.arrays import Array
from credtime.fit import central_interval
from credtime.report._colours import colours_of
from credtime.report._curves import Courses
from credtime.report._results import INTERACTION_MODELS, Results
from credtime.results import DECIDED
from credtime.results.courses import courses, fitted_positions

_N_TIMES = 33
_MOST_TERMS = 8


@dataclass(frozen=True)
class Split:
    content: dict[str, Any]  # for script/courses.js
    courses: Courses | None = None
    size: Array | None = None  # the size factors with which the curves were fitted


def fitted_splits(results: Results, cells: Array) -> list[Split]:
    """The first is the one that the page opens on."""
    if results.model in INTERACTION_MODELS and not results.is_projected and (terms := interaction_terms(results)):
        return [_by_term(results, cells, term) for term in terms]
    return [_by_lineage(results, cells)]


def interaction_terms(results: Results) -> list[str]:
    """The terms that have curves in the page, in the order of their splits: that of their surest genes."""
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


def _by_lineage(results: Results, cells: Array) -> Split:
    if results.lineages:
        fates = results.fates[cells]
        codes = np.where(fates.max(axis=1) >= DECIDED, fates.argmax(axis=1), -1)
        content = _groups("Lineage", list(results.lineages), codes) | {"byFate": True}
    else:
        content = _groups(f"All {results.unit}s together", ["all"], np.zeros(len(cells)))
    return Split(content, _marker_courses(results) if results.model == "ouija" else None)


def _groups(label: str, levels: list[str], codes: Array) -> dict[str, Any]:
    return {"label": label, "levels": levels, "colours": colours_of(levels), "values": codes}


def _marker_courses(results: Results) -> Courses:
    times = np.linspace(0, 1, _N_TIMES)
    drawn = tl.predictive(results.adata, time=times, n_draws=100, key=results.key)["curve"]
    at, curves = results.positions(drawn["feature"].to_numpy()), drawn.to_numpy().transpose(2, 1, 0)
    bands = np.full((3, results.adata.n_vars, 1, _N_TIMES), np.nan, np.float32)
    for position, draws in zip(at[at >= 0], curves[at >= 0], strict=True):
        bands[:, position, 0] = draws.mean(axis=1), *central_interval(draws)
    in_counts = results.records[results.key]["state"]["family"] == "counts"
    return Courses(times[None], list(bands), "Line: the marker's fitted curve", in_counts)


def _by_term(results: Results, cells: Array, name: str) -> Split:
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
    times = np.array([np.linspace(np.nanmin(own), np.nanmax(own), _N_TIMES) for own in reached])
    fitted = fitted_positions(record, results.adata.var_names)
    mean = np.full((results.adata.n_vars, 2, _N_TIMES), np.nan, np.float32)
    for end in (0, 1):
        mean[fitted >= 0, end] = courses(record, term, fitted[fitted >= 0], times[end])[end].T
    label = term_in_words(results, name)
    return Split(_groups(label, list(shown["labels"][term]), codes[cells]), Courses(times, [mean], caption))
