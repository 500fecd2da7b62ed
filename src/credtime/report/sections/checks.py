"""The section that shows how far a fit can be trusted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.report._charts import bars, chart, dots, line
from credtime.report._colours import colours_of
from credtime.report._glossary import describe_measure, usual_order
from credtime.report._parts import Figure, Section
from credtime.report._results import Results
from credtime.store.palette import BLUE, GREY, INK

_MOST_CELLS = 150


class Check(NamedTuple):
    label: str
    value: str
    meaning: str
    limit: str
    is_past: bool
    is_in_verdict: bool  # one of the verdict's doubts is about it


def checks(results: Results) -> list[Check]:
    """A doubt that no value's own limit accounts for, such as one about a tenth of the cells, marks its first value."""
    if results.diagnostics is None:
        return []
    values = results.diagnostics.measures
    measures = {name: describe_measure(name) for name in usual_order("measures", values)}
    doubts = {finding.code for finding in results.diagnostics.findings if finding.level != "note"}
    past = {name for name, own in measures.items() if values[name] < own.below or values[name] > own.above}
    for code in doubts:
        behind = [name for name, own in measures.items() if code in own.codes]
        if past.isdisjoint(behind):
            past.update(behind[:1])
    found = []
    for name, own in measures.items():
        label, meaning, limit = map(results.reworded, (own.label, own.meaning, own.limit))
        value = _value(results, name, values[name])
        found.append(Check(label, value, meaning, limit, name in past, not doubts.isdisjoint(own.codes)))
    return found


def _value(results: Results, name: str, value: float) -> str:
    text = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    drawn = results.records[results.key].get("state", {}).get("statistics", {}).get("diverging")
    return f"{text} ({value / drawn.size:.1%})" if name == "divergences" and drawn is not None else text


def check_sections(results: Results) -> Iterator[Section]:
    if results.fit is None:
        return
    cells = results.spread(_MOST_CELLS)
    figures = [_intervals(results, cells)]
    if results.timing.n_folds > 1:
        figures.append(_folds(results, cells))
    elif results.fit["n_chains"] > 1 and not results.is_projected:
        figures.append(_chains(results, cells))
    explanation = "The verdict rests on checks such as these. They test the fit, and cannot test the biology."
    yield Section("Checks", "", explanation, figures)


def _intervals(results: Results, cells: Array) -> Figure:
    ranks = np.linspace(1, results.timing.known.sum(), len(cells))
    lower, upper = (np.asarray(results.own(end))[cells] for end in ("lower", "upper"))
    wraps = lower > upper  # past a loop's origin
    across = np.r_[ranks, ranks[wraps]]
    ends = np.r_[lower, 0 * lower[wraps]], np.r_[np.where(wraps, results.timing.period or 1, upper), upper[wraps]]
    traces = [bars((across, across), ends, "#8ec4e6", "95% interval")]
    traces.append(dots(ranks, results.timing.time[cells], INK, "estimate", 3))
    units = results.units
    caption = f"{len(cells)} {units}, spread evenly along the order. The shorter the bars, the surer the order."
    return Figure("Intervals", caption, chart(traces, f"{units.capitalize()}, in order", results.time_label))


def _folds(results: Results, cells: Array) -> Figure:
    time, by_fold = results.timing.time[cells], results.timing.by_fold[cells]
    traces = [dots(np.repeat(time, by_fold.shape[1]), by_fold.ravel(), BLUE, size=4)]
    traces.append(line(time[[0, -1]], time[[0, -1]], GREY, width=1))
    caption = f"The same {results.units}, fitted without each fold of the genes. Near the diagonal, the folds agree."
    return Figure("Gene folds", caption, chart(traces, results.time_label, "Time without one fold"))


def _chains(results: Results, cells: Array) -> Figure:
    draws = (
        np.asarray(results.timing.draws)[cells].mean(axis=0).reshape(int(results.records[results.key]["n_chains"]), -1)
    )
    names = [f"chain {i + 1}" for i in range(len(draws))]
    steps = np.arange(draws.shape[1]) + 1
    traces = [line(steps, *chain, width=1) for chain in zip(draws, colours_of(names), names, strict=True)]
    caption = "Independent runs of the sampler. They should overlap, and not drift."
    return Figure("Chains", caption, chart(traces, "Draw", f"Mean time of those {results.units}"))
