"""The top of the page: what was found, whether to trust it, and what was chosen for the user."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from credtime.labels import unquoted
from credtime.report._packs import as_labels
from credtime.report._parts import in_words
from credtime.report._results import Results
from credtime.report._shape import shape_in_words
from credtime.report.explorer.cells import is_label, label_column
from credtime.report.sections.checks import checks
from credtime.store import find_record

_MEANINGS = {
    "good": "No check found a reason to doubt this fit.",
    "caution": "The fit can be used, with these reservations.",
    "unreliable": "Do not rely on these times, or on the gene tests that follow from them.",
    "unchecked": "These times were made elsewhere, so credtime has not checked them, and takes them as exact.",
}
_WITH_REMARKS = "The order can be used. What follows was not enough to lower the verdict."
_LOOK_ONLY = "The best fit and its tests are shown below, only so that you can see what went wrong."
_SAID_ELSEWHERE = re.compile(  # in the heading, the explorer or the methods
    r"Read [\d,]+ cells and [\d,]+ genes\.|[\d,]+ gene sets are tested, .*|[\d,]+ cells have no finite time in .*"
    r"|adjust: the reference level of .*"
)
_ADVICE = " To fit them"  # which is for whoever has the data
_MOST_LABELS = 12


@dataclass(frozen=True)
class Opening:
    headline: str
    course: list[str]
    verdict: str
    meaning: str
    doubts: list[str]
    choices: list[str]


def opening(results: Results, color: str | None, notes: Sequence[str]) -> Opening:
    """``notes`` adds to the stored ones."""
    findings = [] if results.diagnostics is None else list(results.diagnostics.findings)
    doubts = [f.message for level in ("unreliable", "caution") for f in findings if f.level == level]
    doubts += [
        f"{check.label}: {check.value}, which is past its limit. {check.limit}"
        for check in checks(results)
        if check.is_past and not check.is_in_verdict
    ]
    if results.fit is None and find_record(results.adata, results.key):
        doubts.append("A fit is stored under this name, but its times or draws have changed. Its checks do not apply.")
    doubts += [f"The result {key!r} is left out. {why}" for key, why in results.outdated.items()]
    stored = [str(note) for record in results.records.values() for note in record["notes"]]
    said = dict.fromkeys([*stored, *(f.message for f in findings), *notes])
    shown_above = tuple(f.message for f in findings if f.level != "note" or f.code == "lineages")
    outside = [f.message for f in findings if (f.level, f.code) == ("note", "outside") and results.outside.any()]
    if results.verdict != "unreliable":
        shown_above += tuple(outside)
    choices = [note for note in said if not note.endswith(shown_above) and not _SAID_ELSEWHERE.fullmatch(note)]
    choices.sort(key=lambda note: not note.startswith("Warning"))
    course = (
        _part(results),
        *(unquoted(results.reworded(text.partition(_ADVICE)[0])) for text in outside),
        _start(results),
        _labels(results, color),
        _precision(results),
    )
    return Opening(
        _headline(results),
        [_LOOK_ONLY] * results.has_order if results.verdict == "unreliable" else [text for text in course if text],
        results.verdict,
        _WITH_REMARKS if results.verdict == "good" and doubts else _MEANINGS[results.verdict],
        [results.reworded(text) for text in doubts],
        [results.reworded(text) for text in choices],
    )


def _headline(results: Results) -> str:
    subject = f"The {results.adata.n_obs:,} {results.units}"
    if results.fit is None:
        return f"{subject} are ordered by the column {results.key}."
    if results.shape == "none":
        return f"{subject} follow no common trajectory."
    path = shape_in_words(results)
    if results.outside.all():
        return f"{subject} are all outside the fit, which is {path}."
    if n_outside := results.outside.sum():
        subject = f"Of the {results.adata.n_obs:,} {results.units}, {results.adata.n_obs - n_outside:,}"
    if results.is_projected:
        return f"{subject} are placed on a reference, which is {path}."
    if results.verdict == "unreliable":
        return f"No reliable trajectory was found. The best fit to the {results.units} is {path}."
    return f"{subject} follow {path}."


def _part(results: Results) -> str:
    n_fitted = None if results.fit is None else results.fit.get("n_cells")
    if n_fitted is None or n_fitted <= results.adata.n_obs:
        return ""
    text = f"These are some of the {n_fitted:,} {results.units} of the fit. The tests may be of all of those."
    return text + (f" Too few are left of {in_words(results.timing.absent)}." if results.timing.absent else "")


def _start(results: Results) -> str:
    root = results.settings.get("root")
    if results.shape == "forest":
        return "Time runs from 0 to 1 in each process."
    return f"Time starts at the root that was given, {root}." if isinstance(root, str) else ""


def _labels(results: Results, color: str | None) -> str:
    name = label_column(results, color)
    if name is None or results.shape in ("none", "loop", "forest") or not is_label(results.adata.obs[name]):
        return ""
    middles = pd.Series(results.timing.time).groupby(as_labels(results.adata.obs[name]), observed=True).median()
    order = list(middles.dropna().sort_values(kind="stable").index)
    if results.lineages and set(order[-len(results.lineages) :]) == set(results.lineages):
        order[-len(results.lineages) :] = ["then the fates"]
    return f"By median time, {name} runs: {', '.join(order)}." if 2 < len(order) <= _MOST_LABELS else ""


def _precision(results: Results) -> str:
    lower, upper, time = results.own("lower"), results.own("upper"), results.timing.time[results.timing.known]
    if lower is None or upper is None or results.shape == "none" or not results.has_order:
        return ""
    period, caveat = results.timing.period, " Time is an order, not a clock." * (results.time_key == results.key)
    share = ((upper - lower) % (period or np.inf)).median() / (period or max(np.ptp(time), 1))
    if results.time_key == results.key and not results.is_projected:  # as the checks give it
        share = results.records[results.key]["diagnostics"]["measures"].get("median_width", share)
    return f"A typical {results.unit}'s 95% interval spans {share:.0%} of the path.{caveat}"
