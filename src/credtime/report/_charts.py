"""The few kinds of figure that the sections draw, as Plotly's traces and layout."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from credtime.arrays import Array
from credtime.store.palette import GREY

Chart: TypeAlias = dict[str, Any]
Trace: TypeAlias = dict[str, Any]


def chart(traces: Sequence[Trace], x: str, y: str = "", **layout: Any) -> Chart:
    axes = {"xaxis": {"title": x}, "yaxis": {"title": y}}
    return {"traces": list(traces), "layout": axes | {"showlegend": any(t.get("name") for t in traces)} | layout}


def line(x: ArrayLike, y: ArrayLike, colour: str, name: str = "", **style: Any) -> Trace:
    return _trace(x, y, name) | {"mode": "lines", "line": {"color": colour, "width": 2.5} | style}


def dots(x: ArrayLike, y: ArrayLike, colour: str, name: str = "", size: float = 6, **others: Any) -> Trace:
    marker = {"color": colour, "size": size, "opacity": 0.75}
    return _trace(x, y, name) | {"mode": "markers", "marker": marker} | others


def band(x: ArrayLike, lower: Array, upper: Array, colour: str, name: str = "") -> Trace:
    outline = _trace(np.r_[x, np.flip(x)], np.r_[lower, upper[::-1]], name)
    return outline | {"mode": "none", "fill": "toself", "fillcolor": f"{colour}40"}


def bars(x: tuple[ArrayLike, ArrayLike], y: tuple[ArrayLike, ArrayLike], colour: str, name: str = "") -> Trace:
    """A short line for each row, from its first ``x`` and ``y`` to its second."""
    across, up = (np.column_stack([*ends, np.full(np.shape(ends[0]), np.nan)]).ravel() for ends in (x, y))
    return line(across, up, colour, name, width=1.2)


def clickable(names: Sequence[str], positions: Array) -> dict[str, Any]:
    """For dots that are genes."""
    return {"text": list(map(str, names)), "hoverinfo": "text", "customdata": positions}


def forest(
    names: Sequence[str],
    estimates: Array,
    groups: Sequence[tuple[str, str, Array]],
    x: str,
    genes: Array | None = None,
    zero: bool = False,
) -> Chart:
    """A row for each name. ``estimates`` is rows × (value, lower, upper), and a group is a name, colour and mask."""
    rows, traces = np.arange(len(names)), []
    for name, colour, mask in groups:
        if not mask.any():
            continue
        value, lower, upper = np.asarray(estimates, float)[mask].T
        links = {} if genes is None else clickable(list(np.asarray(names, object)[mask]), genes[mask])
        traces += [bars((lower, upper), (rows[mask], rows[mask]), colour)]
        traces += [dots(value, rows[mask], colour, name, 8, **links)]
    ticks = {"tickvals": rows, "ticktext": [shortened(name) for name in names], "range": [len(rows) - 0.3, -0.7]}
    drawn = chart(
        traces,
        x,
        yaxis=ticks
        | {"showline": False, "ticks": "", "ticklabelstandoff": 6, "showgrid": True, "gridcolor": "#eeeeee"},
    )
    drawn["layout"]["xaxis"] |= {"zeroline": zero, "zerolinecolor": GREY, "rangemode": "tozero" if zero else "normal"}
    return drawn | {"rowGenes": genes}


def rows_height(n_rows: int) -> int:
    return 90 + 17 * max(n_rows, 4)


def shortened(name: object, most: int = 28) -> str:
    return str(name) if len(str(name)) <= most else f"{str(name)[: most - 1]}…"


def _trace(x: ArrayLike, y: ArrayLike, name: str) -> Trace:
    place = {"x": np.asarray(x, float), "y": np.asarray(y, float)}
    return place | {"name": shortened(name), "showlegend": bool(name), "hoverinfo": "skip"}
