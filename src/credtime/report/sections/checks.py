"""The section that shows how far a fit can be trusted."""

from collections.abc import Iterator

import numpy as np

from credtime.arrays import Array
from credtime.report._charts import bars, chart, dots, line
from credtime.report._colours import colours_of
from credtime.report._parts import Figure, Section
from credtime.report._results import Results
from credtime.store.palette import BLUE, GREY, INK

_MOST_CELLS = 150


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
