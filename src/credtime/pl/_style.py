"""One look for all plots, set on each axes so that matplotlib's global settings stay as they were."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure

from credtime.arrays import Array
from credtime.store.palette import BLUE as BLUE
from credtime.store.palette import GREEN as GREEN
from credtime.store.palette import GREY as GREY
from credtime.store.palette import INK as INK
from credtime.store.palette import ORANGE as ORANGE
from credtime.store.palette import PALE as PALE
from credtime.store.palette import PALETTE as PALETTE
from credtime.store.palette import PINK as PINK
from credtime.store.palette import SKY as SKY
from credtime.store.palette import VERMILION as VERMILION

SEQUENTIAL, DIVERGING, CYCLIC = "viridis", "RdBu_r", "twilight"

MOST_POINTS = 20_000
_MOST_VECTOR_POINTS = 2_000


def axes(ax: Axes | None = None, size: tuple[float, float] = (5.5, 4.0)) -> Axes:
    """The user's axes, or those of a new figure of ``size`` inches, in the house style."""
    ax = _figure(size).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize=9)
    return ax


def panels(n: int, size: tuple[float, float] = (3.2, 2.6), columns: int = 3, **share: Any) -> list[Axes]:
    """``n`` styled axes of ``size`` inches each, in rows on one new figure. ``share`` is ``sharex`` or ``sharey``."""
    columns = min(n, columns)
    rows = -(-n // columns)
    grid = _figure((size[0] * columns, size[1] * rows)).subplots(rows, columns, squeeze=False, **share).ravel()
    for unused in grid[n:]:
        unused.remove()
    return [axes(ax) for ax in grid[:n]]


def colour(index: int) -> str:
    """The colour of the lineage, condition or chain at this position."""
    return PALETTE[index % len(PALETTE)]


def literal(text: object, most: int = 40) -> str:
    """A user's name as matplotlib will print it: not as mathematics, not hidden from legends, not too long."""
    name = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    name = name if len(name) <= most else name[: most - 1] + "…"
    # A legend drops labels that start with an underscore, so a zero-width space goes first.
    return ("\u200b" if name.startswith("_") else "") + name.replace("$", r"\$")


def thin(n: int, most: int = MOST_POINTS) -> Array:
    """At most ``most`` of ``n`` positions, always the same ones, shuffled so that no group is painted on top."""
    return np.random.default_rng(0).choice(n, min(n, most), replace=False)


def dot_size(n: int) -> float:
    return float(np.clip(12_000 / max(n, 1), 1.5, 22))


def scatter(ax: Axes, x: Any, y: Any, *, most: int = MOST_POINTS, **style: Any) -> PathCollection:
    """``ax.scatter`` for any number of points. ``c``, ``s`` and ``alpha`` given by point are thinned with them."""
    x, y = np.asarray(x), np.asarray(y)
    shown = thin(len(x), most)
    for name in ("c", "s", "alpha"):
        if np.ndim(style.get(name, 0)) and len(style[name]) == len(x):
            style[name] = np.asarray(style[name])[shown]
    defaults: dict[str, Any] = {
        "s": dot_size(len(shown)),
        "linewidths": 0,
        "rasterized": len(shown) > _MOST_VECTOR_POINTS,
    }
    if "c" not in style and "color" not in style:
        defaults["color"] = BLUE
    return ax.scatter(x[shown], y[shown], **(defaults | style))


def legend(ax: Axes, handles: Sequence[Any] | None = None, **style: Any) -> None:
    """A small frameless key, whose dots can be read however tiny the plotted ones are."""
    if handles is not None:
        style["handles"] = handles
    key = ax.legend(**({"frameon": False, "fontsize": 8} | style))
    for handle in key.legend_handles:
        if isinstance(handle, PathCollection):
            handle.set_sizes([24])
            handle.set_alpha(1)


def colourbar(ax: Axes, drawn: ScalarMappable, label: str) -> Colorbar:
    """A slim labelled scale beside ``ax``."""
    bar = ax.figure.colorbar(drawn, ax=ax, label=label, shrink=0.8, aspect=25, pad=0.02)
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(color=GREY, labelsize=8)
    return bar


def _figure(size: tuple[float, float]) -> Figure:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained")
