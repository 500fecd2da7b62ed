"""Which way the cells go, and how old they are."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from credtime.genes.core.null import LEVEL
from credtime.labels import CLOCK
from credtime.report._charts import chart, dots, line
from credtime.report._colours import colours_of
from credtime.report._parts import Figure, Listing, Section, counted, in_words
from credtime.report._results import Results
from credtime.store.arrows import read_direction
from credtime.store.clock import route_curves
from credtime.store.palette import GREY
from credtime.store.timing import read_timing

_MOST_CELLS = 1000


def direction_sections(results: Results) -> Iterator[Section]:
    if results.shape == "none":
        return
    if (table := read_direction(results.adata, results.key)) is not None:
        explanation = (
            "A gene's unspliced RNA rises and falls before its spliced RNA does. Each gene says which way that makes a "
            "segment run. An arrow in the explorer is black where they clearly agree with the fit, red where they "
            "clearly do not, and grey where they do not tell."
        )
        rows = table.rename(columns={"genes": "voters", "top_genes": "genes"})
        yield Section(
            "Direction", direction_in_words(table), explanation, tables=[Listing("direction", rows, "direction")]
        )
    if results.own(CLOCK) is not None:
        yield _ages(results)


def direction_in_words(table: pd.DataFrame) -> str:
    clear = table[table["pval"] < LEVEL]
    backwards = clear["segment"][clear["forward"] < 0.5]
    forwards = f"{len(clear) - len(backwards)} of {counted(len(table), 'segment')}"
    against = f", and backwards on {in_words(backwards, 5)}" if len(backwards) else ""
    return f"The unspliced counts clearly run forwards on {forwards}{against}."


def _ages(results: Results) -> Section:
    timing, age = read_timing(results.adata, results.key), np.asarray(results.own(CLOCK), float)
    cells, names = results.spread(_MOST_CELLS), results.routes or ("",)
    traces = [dots(timing.time[cells], age[cells], GREY, results.units, size=4)]
    for name, colour, curve in zip(names, colours_of(names, results.lineages), route_curves(timing, age), strict=True):
        traces += [] if timing.period or name in timing.absent else [line(curve[0], curve[1], colour, name)]
    caption = f"Where a curve is steep, the {results.units} take long to move on in the order, or few were collected."
    figure = Figure("Ages", caption, chart(traces, "Pseudotime", results.age_label))
    explanation = f"A {results.unit}'s age is the time of collection for which its expression is typical."
    if (table := results.table(CLOCK)) is None:
        return Section("Ages", "", explanation, [figure])
    spread = results.records[results.key]["diagnostics"]["measures"]["out_of_step"]
    finding = (
        f"{results.units.capitalize()} that were collected together differ in age by about {spread:.2g} either way, "
        f"in the units of {results.settings.get('capture_time')}."
    )
    return Section("Ages", finding, explanation, [figure], [Listing("ages", table, "ages")])
