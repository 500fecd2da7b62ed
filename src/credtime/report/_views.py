"""The explorer's two views of the cells: the map, and the tree over time."""

from typing import Any

import numpy as np

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.pl._basis import curve_through, find_plane
from credtime.report._charts import INK, chart, line, shortened
from credtime.report._results import Results
from credtime.report._sample import Sample

_BARE = {"showticklabels": False, "ticks": ""}


def map_view(results: Results, sample: Sample, basis: str | None) -> dict[str, Any] | None:
    try:
        plane = find_plane(results.adata[sample.cells], results.key, basis)
    except InputError:
        if basis:
            raise
        return None
    points = np.full((len(sample.cells), 2), np.nan)
    points[plane.cells] = plane.points
    cells = sample.cells[plane.cells]
    weights = results.fates[cells].T if results.lineages else [np.ones(len(cells))]
    paths = [curve_through(plane.points, results.timing.time[cells], w, results.timing.period) for w in weights]
    view = chart([line(path[:, 0], path[:, 1], INK, width=1.5) for path in paths], *plane.labels)
    for axis in ("xaxis", "yaxis"):
        view["layout"][axis] |= _BARE
    view["layout"]["annotations"] = [
        _label(name, *path[-1]) for name, path in zip(results.lineages, paths, strict=False)
    ]
    return view | {"dots": {"x": points[:, 0], "y": points[:, 1]}}


def tree_view(results: Results, cells: Array) -> dict[str, Any] | None:
    return None


def _label(text: str, x: float, y: float) -> dict[str, Any]:
    return {"text": shortened(text), "x": x, "y": y, "showarrow": False, "bgcolor": "rgba(255,255,255,0.75)"}
