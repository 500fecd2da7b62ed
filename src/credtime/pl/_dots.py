"""Cells as coloured dots."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from credtime.arrays import Array
from credtime.pl import _style as style

OUTLINE = [patheffects.withStroke(linewidth=4, foreground="white")]


def time_label(key: str) -> str:
    return "Pseudotime" if key == "pseudotime" else style.literal(key)


def colour_cells(
    ax: Axes, points: Array, values: pd.Series, scale: dict[str, Any], rest: str = "other", **dots: Any
) -> None:
    """Numbers get a colour bar with these ``scale`` settings, and labels get a key."""
    title = style.literal(values.name)
    if values.dtype.kind in "fiu":
        numbers = values.to_numpy(float, na_value=np.nan)
        dots |= {"cmap": style.SEQUENTIAL} | scale
        drawn = style.scatter(ax, points[:, 0], points[:, 1], c=numbers, **dots)
        style.colourbar(ax, drawn, title)
        return
    labels = pd.Categorical(values)
    # Past the palette, colours would repeat, so the rarest labels share grey.
    named = np.sort(np.argsort(-labels.value_counts().to_numpy(), kind="stable")[: len(style.PALETTE)])
    colours = np.full(len(labels.categories) + 1, style.GREY, object)
    colours[named] = style.PALETTE[: len(named)]
    style.scatter(ax, *points.T, c=colours[labels.codes].astype(str), **dots)
    entries = {style.literal(labels.categories[i], 24): colours[i] for i in named}
    if not np.isin(labels.codes, named).all():
        entries[rest] = style.GREY
    handles = [Line2D([], [], linestyle="", marker="o", markersize=5, color=c, label=n) for n, c in entries.items()]
    style.legend(ax, handles, title=title, title_fontsize=9, loc="center left", bbox_to_anchor=(1, 0.5))
