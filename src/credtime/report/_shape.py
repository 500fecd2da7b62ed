"""A fit's shape in words, for the page and for the terminal."""

from collections.abc import Callable
from operator import itemgetter

from credtime.models.trajectory.graph import Graph
from credtime.report._parts import counted, in_words
from credtime.report._results import Results


def shape_in_words(results: Results, most_names: int = 8) -> str:
    """Such as "a tree with 2 fates: Alpha and Beta"."""
    graph = results.graph
    if results.shape in ("line", "loop"):
        return "one path" if results.shape == "line" else "a loop"
    names = results.lineages if graph is None else graph.lineages
    fates = f"{counted(len(names), 'fate')}: {in_words(names, most_names)}"
    if graph is None or results.shape == "tree":
        return f"a tree with {fates}"
    if results.shape == "forest":
        n_parts = graph.skeleton.parts.max() + 1
        return f"{n_parts} separate processes, from {in_words(graph.starts, most_names)}, with {fates}"
    ways = [f"routes from {in_words(graph.starts, most_names)} that meet"] if len(graph.starts) > 1 else []
    if graph.merges and not ways:
        ways.append("routes that part and meet again")
    if graph.returning:
        ways.insert(0, "a ring" if ways else "a ring that cells can leave")
    return f"{in_words(ways)}, with {fates}"


def junctions(graph: Graph, join: Callable[[list[str]], str]) -> list[str]:
    """A line for each fork and merge, earliest first, and for each way back."""
    edges, skeleton, timed = graph.edges, graph.skeleton, []
    for arms in graph.merges:
        onward = skeleton.leaving(skeleton.segments[arms[0]].target)
        when = start_in_words(graph, onward[0]) if onward else "the end"
        timed.append((edges.at[arms[0], "end"], f"Merge at {when}", arms))
    for sides in graph.forks:
        timed.append((edges.at[sides[0], "start"], f"Fork at {start_in_words(graph, sides[0])}", sides))
    timed.sort(key=itemgetter(0))
    lines = [f"{what}: {join([*map(graph.side_name, segments)])}" for _, what, segments in timed]
    return lines + [f"{name} leads back to {start}" for name, start in graph.returning.items()]


def start_in_words(graph: Graph, segment: int) -> str:
    start, lower, upper = graph.edges.loc[segment, ["start", "start_lower", "start_upper"]]
    return f"{start:.2f} ({lower:.2f} to {upper:.2f})"
