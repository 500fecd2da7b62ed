"""What each lineage is: its cells, its place in the shape and its drivers. And the ends that were not fitted."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.models.trajectory.graph import Graph
from credtime.report._colours import colours_of
from credtime.report._packs import as_labels
from credtime.report._parts import Card, Gene, Listing, Section, counted, in_words, with_intervals
from credtime.report._results import Results
from credtime.report._shape import junctions, start_in_words
from credtime.report.explorer.cells import is_label, label_column
from credtime.store import DECIDED
from credtime.store.layout import DOUBTFUL

_MOST_FORKS = 4  # in the summary
_MEANINGS = {
    "lineage": "A lineage runs from a start to one end. A {unit} before a fork may still reach several ends, and is "
    "undecided until one fate passes {decided:.0%}.",
    "route": "A route is one way from a start to the end. A {unit} is on one when its chance of that passes "
    "{decided:.0%}. Once routes have merged, nothing tells which way it came.",
}


def lineage_sections(results: Results, drivers: Mapping[str, Sequence[Gene]], color: str | None) -> Iterator[Section]:
    if results.lineages and results.shape != "none":
        yield _lineages(results, drivers, color)
    if (candidates := results.table("candidates")) is not None:
        finding = (
            f"{counted(len(candidates), 'less clear end')} {'was' if len(candidates) == 1 else 'were'} not fitted."
        )
        explanation = (
            f"If a candidate's marker means something to you, fit again with its {results.unit} among the ends, beside "
            "those of the fitted lineages."
        )
        ends = results.records[results.key]["ends"].rename_axis("lineage").reset_index()
        rows = candidates.rename_axis("candidate").reset_index()
        tables = [Listing("candidates", rows, "ends"), Listing("ends", ends, "ends", note="The ends that were fitted.")]
        yield Section("Candidates", finding, explanation, tables=tables)


def _lineages(results: Results, drivers: Mapping[str, Sequence[Gene]], color: str | None) -> Section:
    graph, cards, title = results.graph, [], f"{results.lineage_word.capitalize()}s"
    ends = results.table("ends")
    for at, (name, colour) in enumerate(zip(results.lineages, colours_of(results.lineages), strict=True)):
        sentences = [_members(results, results.fates[:, at] >= DECIDED, label_column(results, color))]
        sentences += _place(graph, name) if graph and name in graph.lineages else []
        if ends is not None and name in ends.index and ends.at[name, "marker"]:
            sentences.append(f"The marker of its end is {ends.at[name, 'marker']}.")
        cards.append(Card(name, colour, sentences, drivers.get(name, ())))
    explanation = _MEANINGS[results.lineage_word].format(unit=results.unit, decided=DECIDED)
    explanation += " Click a name or a gene to see it on the map."
    if graph is None:
        return Section(title, "", explanation, cards=cards)
    if results.shape == "tree":
        name, rows = "tree", results.records[results.key]["tree"].rename_axis("segment").reset_index()
    else:
        name, rows = "edges", results.records[results.key]["edges"]
    rows = with_intervals(
        rows, ["segment", "parent", "from", "to", "lineages", "start", "end", "clock_start", "support"]
    )
    finding = _forks(graph) if results.shape == "tree" else _junctions(graph)
    return Section(title, finding, explanation, tables=[Listing(name, rows, "tree")], cards=cards)


def _members(results: Results, decided: Array, label: str | None) -> str:
    text = f"It has {counted(decided.sum(), f'decided {results.unit}')}"
    if not (label and decided.any() and is_label(results.adata.obs[label])):
        return f"{text}."
    shares = pd.Series(as_labels(results.adata.obs[label][decided])).value_counts(normalize=True)[:2]
    held = in_words(f"{level} in {share:.0%}" for level, share in shares.items() if share >= 0.05)
    return f"{text}. Their {label} is {held}." if held else f"{text}."


def _place(graph: Graph, name: str) -> list[str]:
    skeleton, edges, lineage = graph.skeleton, graph.edges, graph.lineages.index(name)
    on, sentences = skeleton.on_lineage[:, lineage], []
    if len(graph.starts) > 1:
        starts = edges["from"][on & np.isneginf(graph.spans[:, 0])]
        sentences.append(f"It starts from {in_words(starts, 5)}.")
    partings = [(own, sides) for sides in graph.forks if len(own := [side for side in sides if on[side]]) == 1]
    if partings:
        (segment,), sides = max(partings, key=lambda parting: parting[0])
        beyond = np.array(graph.lineages)[skeleton.on_lineage[sides].any(axis=0)]
        others = beyond[beyond != name]
        sentences.append(f"It parts from {in_words(others, 5)} at time {start_in_words(graph, segment)}.")
    if len(routes := graph.routes_to(name)) > 1:
        sentences.append(f"It is reached by {len(routes)} routes.")
    if name in graph.returning:
        sentences.append("It leads back to the start.")
    support = edges.at[skeleton.entering(skeleton.ends[lineage])[0], "support"]
    return sentences + ([f"Its support is {support:.0%}."] if np.isfinite(support) else [])


def _junctions(graph: Graph) -> str:
    if len(lines := junctions(graph, in_words)) > _MOST_FORKS:
        counts = {"fork": len(graph.forks), "merge": len(graph.merges)}
        return f"They have {in_words(counted(count, word) for word, count in counts.items() if count)}."
    return " ".join(f"{line}." for line in lines)


def _forks(graph: Graph) -> str:
    """Every fork, earliest first, and any grouping of sisters that is in doubt."""
    edges = graph.edges
    forks = sorted(graph.forks, key=lambda sides: edges.at[sides[0], "start"])
    times = [f"{edges.at[sides[0], 'start']:.2f}" for sides in forks]
    if len(forks) > _MOST_FORKS:
        return f"They go their own ways between time {times[0]} and {times[-1]}."
    partings: list[str] = []
    for sides, time in zip(forks, times, strict=True):
        first, *others = edges["segment"].iloc[sides]
        verb, word = ("", "") if partings else (" parts", " time")
        partings.append(f"{first}{verb} from {in_words(others, 6)} at{word} {time}")
    text = "; ".join(partings) + "."
    is_inner = np.isfinite(graph.spans).all(axis=1)
    doubtful = edges[is_inner & (edges["support"] < DOUBTFUL)]
    if groups := [f"{row.segment} (support {row.support:.0%})" for row in doubtful.itertuples()]:
        text += f" The grouping is uncertain for {in_words(groups)}."
    return text
