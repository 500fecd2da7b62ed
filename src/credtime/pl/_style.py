"""What every plot is drawn with. Sizes follow ``rcParams``, which stay as they were."""

import math
from functools import partial
from numbers import Real
from pathlib import PurePath
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from credtime.arguments import require_choice
from credtime.arrays import Array
from credtime.errors import InputError
from credtime.pl._colours import Palette as Palette
from credtime.pl._colours import colour as colour
from credtime.pl._colours import colour_map as colour_map
from credtime.pl._colours import colours as colours
from credtime.pl._colours import column_colours as column_colours
from credtime.pl._colours import lineage_colours as lineage_colours
from credtime.pl._frame import frame_of, is_fitted, mark_fitted
from credtime.pl._keys import LOCATIONS, Key, Scale
from credtime.pl._labels import WIDEST, Labels, Names
from credtime.pl._text import LINE
from credtime.pl._text import literal as literal
from credtime.pl._text import time_label as time_label
from credtime.store.palette import BLUE as BLUE
from credtime.store.palette import GREY as GREY
from credtime.store.palette import ORANGE as ORANGE
from credtime.store.palette import PALE as PALE
from credtime.store.palette import PALETTE as PALETTE
from credtime.store.palette import SKY as SKY
from credtime.store.palette import VERMILION as VERMILION

DIVERGING, CYCLIC = "RdBu_r", "twilight"

MOST_POINTS = 20_000
_INCHES = (5.5, 4.0)
_PRINT_DPI = 300


def axes(
    ax: Axes | None = None,
    inches: tuple[float, float] = _INCHES,
    *,
    title: str | None = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
) -> Axes:
    """The user's axes or those of a new figure, which keep all that is drawn on them inside their rectangle.

    The keywords are the caller's. `heading`, `legend` and `scatter` then heed them.
    """
    legend_loc = "none" if legend_loc is None else legend_loc
    require_choice("legend_loc", legend_loc, LOCATIONS)
    if size is not None and not (isinstance(size, Real) and 0 <= float(size) < np.inf):
        raise InputError(f"size={size!r} is not the area of a dot. Give one number, in square points, such as 10.")
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax is a {type(ax).__name__}. Give one matplotlib Axes, such as axes[0, 1] of a grid.")
    ax = _figure(inches).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)  # a style's grid would cross the data
    frame = frame_of(ax)
    frame.legend_loc = legend_loc
    frame.dot_size = size
    frame.has_title = title is not None
    if title is not None:
        ax.set_title("\n".join(literal(line, 200) for line in str(title).split("\n")))
    figure: Any = ax.get_figure(root=True)
    if "savefig" not in vars(figure):
        figure.savefig = partial(_save_editable, figure)
    return ax


def panels(
    ax: Any, count: int, inches: tuple[float, float], columns: int, *, title: str | None = None, **look: Any
) -> tuple[Axes | None, list[Axes]]:
    """``count`` panels: the user's axes, or parts of one. A new figure gives each ``inches``, in so many ``columns``.

    First comes the axes that were divided, if any, for what the panels share. ``look`` is as for `axes`.
    """
    given = [] if ax is None else list(np.ravel(ax))
    if not given:
        columns = min(count, columns)
        rows = math.ceil(count / columns)
        figure = _figure((inches[0] * columns, inches[1] * rows))
        given = [figure.add_subplot(rows, columns, at + 1) for at in range(count)]
        if title is not None and count > 1:
            figure.suptitle(literal(title, 30 * columns))
            title = None
    if len(given) == count:
        return None, [axes(each, title=title, **look) for each in given]
    if len(given) > 1:
        raise InputError(f"ax has {len(given)} axes for {count} panels. Give one for each, or one for all.")
    whole = axes(given[0], title=title, **look)
    across, down = points(whole)
    columns = max(range(1, count + 1), key=lambda n: min(across / n / 1.3, down / math.ceil(count / n)))
    rows = math.ceil(count / columns)
    parts = []
    whole.set(xticks=[], yticks=[], frame_on=False)
    for row, column in (divmod(at, columns) for at in range(count)):
        part = whole.inset_axes((column / columns, 1 - (row + 1) / rows, 1 / columns, 1 / rows))
        mark_fitted(part)
        part.tick_params(length=2, pad=1.5)
        parts.append(axes(part, **look))
    return whole, parts


def heading(ax: Axes, text: str) -> None:
    """The plot's own title, unless the caller gave one. That of a part of an axes takes less room."""
    if not frame_of(ax).has_title:
        tight: dict[str, Any] = {"fontsize": "medium", "pad": 2} if is_fitted(ax) else {}
        ax.set_title(text, **tight)


def points(ax: Axes) -> Array:
    """The width and height of a plot's room. A layout engine may yet add to them."""
    frame = frame_of(ax)
    return frame.in_points(frame.room())


def lines_of_text(ax: Axes) -> float:
    """How many fit in the height of a plot's room."""
    return float(points(ax)[1] / (LINE * frame_of(ax).font.get_size_in_points()))


def line(share: float = 1.0) -> float:
    """A width, as a share of that in ``rcParams``."""
    return float(share * mpl.rcParams["lines.linewidth"])


def ink() -> Any:
    """The colour of lines that stand for no lineage or label."""
    return mpl.rcParams["text.color"]


def thin(n: int, most: int = MOST_POINTS) -> Array:
    """At most ``most`` of ``n`` positions, always the same ones, shuffled so that no group is painted on top."""
    return np.random.default_rng(0).choice(n, min(n, most), replace=False)


def sample(cells: Array, most: int = MOST_POINTS) -> Array:
    """Those of the cells that get a dot, in their order."""
    return cells[np.sort(thin(len(cells), most))]


def dot_size(ax: Axes, n: int, largest: float = 22) -> float:
    """The caller's, or else smaller for more dots and in a smaller room."""
    if (size := frame_of(ax).dot_size) is not None:
        return size
    scale = np.clip(np.prod(points(ax) / 72 / _INCHES), 0.02, 1) ** 0.6
    return float(max(scale * np.clip(12_000 / max(n, 1), 1.5, largest), 0.8))


def mark_size(ax: Axes) -> float:
    """For the estimate on an interval: the caller's, or else wide enough to show on the line."""
    size = frame_of(ax).dot_size
    return line(3) ** 2 if size is None else size


def scatter(ax: Axes, x: Any, y: Any, *, most: int = MOST_POINTS, **style: Any) -> PathCollection:
    """``ax.scatter`` for any number of points. ``c``, ``s`` and ``alpha`` given by point are thinned with them."""
    x, y = np.asarray(x), np.asarray(y)
    shown = thin(len(x), most)
    for name in ("c", "s", "alpha"):
        if np.ndim(style.get(name, 0)) and len(style[name]) == len(x):
            style[name] = np.asarray(style[name])[shown]
    defaults: dict[str, Any] = {"s": dot_size(ax, len(shown)), "linewidths": 0, "rasterized": True}
    if "c" not in style and "color" not in style:
        defaults["color"] = colour(0)
    return ax.scatter(x[shown], y[shown], **(defaults | style))


def curve(ax: Axes, x: Any, y: Any, **style: Any) -> Line2D:
    """A line that stands out from the dots under it."""
    outline = patheffects.withStroke(linewidth=1.7 * style.get("linewidth", line()), foreground=ax.get_facecolor())
    return ax.plot(x, y, path_effects=[outline], **style)[0]


def arrow(ax: Axes, tail: Array, head: Array, colour: Any) -> None:
    look = {"arrowstyle": "-|>", "color": colour, "linewidth": line(0.7), "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", tuple(head), tuple(tail), arrowprops=look, annotation_clip=False)


def legend(ax: Axes, handles: Any = None, title: str = "", places: Any = None) -> None:
    """A key to these artists, or to all with a label. "on data" writes each at its place, or at its line's end."""
    frame, where = frame_of(ax), frame_of(ax).legend_loc
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if where == "none" or not handles:
        return
    if places is None and all(isinstance(each, Line2D) and np.size(each.get_xydata()) for each in handles):
        places = [each.get_xydata()[-1] for each in handles]
    if where == "on data" and places is not None and len(places):
        for handle, place in zip(handles, places, strict=True):
            if np.isfinite(place).all():
                label(ax, handle.get_label(), place, (0, 0))
    else:
        frame.parts.insert(0, Key(frame, handles, title, "auto" if where == "on data" else where))


def key_dot(name: str, colour: str) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", markeredgewidth=0, color=colour, label=name)


def colourbar(ax: Axes, drawn: ScalarMappable, label: str) -> Colorbar | None:
    """A slim labelled scale beside the data, unless the caller wants no key."""
    frame = frame_of(ax)
    if frame.legend_loc == "none":
        return None
    frame.parts.append(scale := Scale(frame, drawn, label))
    return scale.bar


def label(
    ax: Axes,
    text: str,
    point: Any,
    towards: Any = (0, 1),
    *,
    in_margin: bool = False,
    widest: float = WIDEST,
    **look: Any,
) -> None:
    """Name a point, on the side ``towards`` if that is free. Room is made beside the data for one ``in_margin``.

    It is shortened to the share ``widest`` of the plot's width.
    """
    frame = frame_of(ax)
    labels = next((part for part in frame.parts if isinstance(part, Labels)), None)
    if labels is None:
        frame.parts.append(labels := Labels(frame))
    labels.add(text, point, towards, in_margin, widest, **look)


def name_ticks(ax: Axes, names: Any, places: Any = None, *, above: bool = False) -> None:
    """Name the rows, or the columns from ``above``. Names shrink to fit, and where that fails some are left out."""
    frame, names = frame_of(ax), [literal(name) for name in names]
    if above:
        ax.xaxis.remove_overlapping_locs = False
        ax.tick_params(axis="x", which="minor", labeltop=True, labelbottom=False, length=0, pad=2)
    if names:
        places = range(len(names)) if places is None else places
        frame.parts.append(Names(frame, ax.xaxis if above else ax.yaxis, places, names))


def _figure(inches: tuple[float, float]) -> Figure:
    """A size that the user has set in ``rcParams`` scales ours."""
    import matplotlib.pyplot as plt

    scale = np.divide(mpl.rcParams["figure.figsize"], mpl.rcParamsDefault["figure.figsize"])
    return plt.figure(figsize=tuple(scale * inches), layout="constrained")


def _save_editable(figure: Figure, fname: Any, **keywords: Any) -> None:
    """``savefig`` with text kept as text, which only ``rcParams`` can ask for, and with dots fine enough to print."""
    kind = keywords.get("format") or PurePath(str(fname)).suffix[1:] or mpl.rcParams["savefig.format"]
    settings: dict[Any, Any] = {"svg.fonttype": "none"}
    # PdfPages embeds its fonts when it is closed, under the settings that hold then.
    if not hasattr(fname, "savefig"):
        settings["pdf.fonttype"] = 42
    if kind.lower() in ("pdf", "svg", "svgz", "eps") and mpl.rcParams["savefig.dpi"] == "figure":
        settings["savefig.dpi"] = max(figure.dpi, _PRINT_DPI)
    with mpl.rc_context(settings):
        type(figure).savefig(figure, fname, **keywords)
