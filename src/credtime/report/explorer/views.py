"""The explorer's two views of the cells: the map, and the tree over time."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.report._charts import Chart, bars, chart, line, shortened
from credtime.report._results import Results
from credtime.report.explorer.sample import Sample
from credtime.store.arrows import Arrow, map_arrows, tree_arrows
from credtime.store.layout import DOUBTFUL, tree_layout
from credtime.store.palette import INK
from credtime.store.plane import Plane, components, end_labels, route_paths, stored_plane, used_genes

_BARE = {"showticklabels": False, "ticks": ""}
_MAP = re.compile(r".*(umap|tsne|phate|draw_graph|spatial)", re.IGNORECASE)
_MOST_MAPS = 5
_MOST_PATHS = 12


def map_views(results: Results, sample: Sample, basis: str | None) -> dict[str, Chart]:
    """The usual map, then the others that the data has, by name."""
    others = [*(["tree"] if results.graph and results.has_order else []), *filter(_MAP.match, results.adata.obsm)]
    others += [name for name in (f"{results.key}_pca", "X_pca") if name in results.adata.obsm][:1]
    planes = [_first_plane(results, sample, basis)]
    for name in others[:_MOST_MAPS]:
        with suppress(InputError):  # such as an embedding of one column
            planes.append(stored_plane(results.adata, results.key, name, sample.cells))
    by_name: dict[str, Plane] = {}
    for plane in planes:
        if plane is not None and len(plane.cells):
            by_name.setdefault(plane.labels[0].removesuffix(" 1"), plane)
    return {name: _map(results, sample, plane) for name, plane in by_name.items()}


def _map(results: Results, sample: Sample, plane: Plane) -> Chart:
    points = np.full((results.adata.n_obs, 2), np.nan, np.float32)
    points[plane.cells] = plane.points
    paths = {}
    if results.fit is not None and results.shape != "none":
        paths = {name: path for name, (path,) in route_paths(results.adata, results.key, results.timing, plane).items()}
    traces = [line(path[:, 0], path[:, 1], INK, width=1.2) for path in paths.values() if len(paths) <= _MOST_PATHS]
    labels = end_labels(results.timing)
    marks = [_label(labels[name], *path[-1]) for name, path in paths.items() if name in labels]
    marks += [_arrow(paths[""])] if "" in paths else []
    marks += _directions(map_arrows(results.adata, results.key, plane)) if paths else []
    axes = {axis: {"title": label} | _BARE for axis, label in zip(("xaxis", "yaxis"), plane.labels, strict=True)}
    return chart(traces, "", "", annotations=marks, **axes) | {
        "dots": dict(zip("xy", points[sample.cells].T, strict=True))
    }


def tree_view(results: Results, cells: Array) -> Chart | None:
    if results.graph is None or not results.has_order:
        return None
    layout, traces = tree_layout(results.adata, results.time_key, cells), []
    for curve, support in zip(layout.curves, results.graph.edges["support"], strict=True):
        traces.append(line(curve[:, 0], curve[:, 1], INK, width=1.5, dash="dot" if support < DOUBTFUL else "solid"))
    nodes = layout.junctions
    spans = bars((nodes["lower"], nodes["upper"]), (nodes["height"], nodes["height"]), "rgba(0,0,0,0.3)")
    traces.insert(0, spans | {"line": spans["line"] | {"width": 6}})
    size = 12 if len(layout.tips) <= _MOST_PATHS else 9
    names = {
        "tickvals": [tip[1] for tip in layout.tips.values()],
        "ticktext": [shortened(name, 16) for name in layout.tips],
    }
    yaxis = names | {"side": "right", "showline": False, "ticks": "", "tickfont": {"size": size}}
    yaxis |= {"showgrid": True, "gridcolor": "rgba(0,0,0,0.07)"}
    marks = [
        _label(name, time, height) | {"yshift": 14, "xanchor": "center" if time else "left"}
        for name, (time, height) in layout.ways.items()
    ]
    marks += _directions(tree_arrows(results.adata, results.key, layout))
    return chart(traces, results.time_label, yaxis=yaxis, annotations=marks) | {"dots": {"y": layout.points[:, 1]}}


def _first_plane(results: Results, sample: Sample, basis: str | None) -> Plane | None:
    """A map that is made from the tree would draw one where none was found."""
    plane = stored_plane(results.adata, results.key, basis, sample.cells, from_tree=results.graph is not None)
    if plane is not None or sample.expression is None:
        return plane
    try:
        points = components(sample.expression, used_genes(results.adata, results.key))
    except InputError:
        return None
    return Plane(sample.cells[: len(points)], points, ("PC 1", "PC 2"))


def _label(text: str, x: float, y: float) -> dict[str, Any]:
    return {"text": shortened(text, 16), "x": x, "y": y, "showarrow": False, "bgcolor": "rgba(255,255,255,0.8)"}


def _directions(arrows: list[Arrow]) -> list[dict[str, Any]]:
    """What the unspliced counts say."""
    marks = []
    for tail, head, colour, label in arrows:
        marks.append(_arrow(np.linspace(tail, head, 4)) | {"arrowcolor": colour, "arrowwidth": 2, "arrowsize": 1})
        look = {"yshift": 10, "font": {"size": 9, "color": colour}}
        marks.append(_label(label, (tail[0] + head[0]) / 2, max(tail[1], head[1])) | look)
    return marks


def _arrow(path: Array) -> dict[str, Any]:
    ends = {"x": path[-1, 0], "y": path[-1, 1], "ax": path[-4, 0], "ay": path[-4, 1], "axref": "x", "ayref": "y"}
    return ends | {"text": "", "arrowhead": 2, "arrowsize": 1.6, "arrowwidth": 1.2, "arrowcolor": INK}
