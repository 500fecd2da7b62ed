"""Cells as coloured dots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from credtime.arrays import Array
from credtime.errors import InputError, nearest
from credtime.inputs.expression import read_as_fitted
from credtime.inputs.genes import match_genes
from credtime.labels import OUTSIDE
from credtime.pl import _style as style
from credtime.prepare.formula.design import column
from credtime.runtime.blocks import dense
from credtime.store.arrows import Arrow
from credtime.store.records import read_settings
from credtime.store.slots import outside_cells, own_chances
from credtime.symbols import gene_symbols

OUTLINE = [patheffects.withStroke(linewidth=4, foreground="white")]


def time_label(key: str) -> str:
    return {"pseudotime": "Pseudotime", "pseudotime_clock": "Age"}.get(key) or style.literal(key)


def draw_arrows(ax: Axes, arrows: Sequence[Arrow]) -> None:
    for tail, head, colour, label in arrows:
        look = {"arrowstyle": "simple", "facecolor": colour, "edgecolor": "white", "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(head), tuple(tail), arrowprops=look | {"mutation_scale": 14}, annotation_clip=False)
        place = ((tail[0] + head[0]) / 2, max(tail[1], head[1]))
        text: dict[str, Any] = {"ha": "center", "fontsize": 7, "color": colour, "path_effects": OUTLINE}
        ax.annotate(label, place, (0, 5), textcoords="offset points", annotation_clip=False, **text)


def read_colours(adata: AnnData, key: str, color: str, cells: Array) -> tuple[pd.Series, dict[str, Any]]:
    """These cells' values in a column of ``obs``, a gene, a fate or a route, and the ``scale`` for `colour_cells`."""
    fates = own_chances(adata, key)
    if color in adata.obs:
        return column(adata.obs, color, "color").iloc[cells], {}
    # A lineage that is named after its marker shows the gene. `pl.fates` shows its fate.
    if (gene := match_genes(adata.var, [color]))[0] >= 0:
        symbol = gene_symbols(adata.var)[gene[0]]
        return pd.Series(log_expression(adata, key, gene)[cells], name=f"{symbol}, log expression"), {}
    if color in fates:
        return fates[color].iloc[cells].rename(f"probability of {color}"), {"vmin": 0, "vmax": 1}
    if any(str(name).casefold() == str(color).casefold() for name in adata.obs):
        return column(adata.obs, color, "color").iloc[cells], {}
    names = [*adata.obs, *fates, *gene_symbols(adata.var)]
    raise InputError(f"color={color!r} is not a column of obs, a gene or a lineage. Nearest: {nearest(color, names)}.")


def log_expression(adata: AnnData, key: str, gene: Array) -> Array:
    """Of the gene at this one position, as the fit under ``key`` read it."""
    expression = read_as_fitted(adata, read_settings(adata, key), named=list(adata.var_names[gene]), fewest_cells=1)
    return dense(expression.logged(gene).load())[:, 0]


def colour_cells(
    ax: Axes,
    points: Array,
    values: pd.Series,
    scale: dict[str, Any],
    rest: str = "other",
    outside: Array | None = None,
    **dots: Any,
) -> None:
    """Numbers get a colour bar with these ``scale`` settings, and labels get a key.

    A cell that is ``outside`` is pale grey, unless it has a value to show, such as a cell type or a gene's.
    """
    title, handles = style.literal(values.name), []
    if outside is not None and (is_grey := outside & (values.isna() | values.isin([OUTSIDE])).to_numpy()).any():
        dots.setdefault("s", style.dot_size(len(points)))
        style.scatter(ax, *points[is_grey].T, color=style.PALE, s=dots["s"], zorder=0.9)
        handles.append(_key_dot(OUTSIDE, style.PALE))
        points, values = points[~is_grey], values[~is_grey]
        dots = {name: value[~is_grey] if np.ndim(value) else value for name, value in dots.items()}
    if values.dtype.kind in "fiu":
        numbers = values.to_numpy(float, na_value=np.nan)
        dots |= {"cmap": style.SEQUENTIAL} | scale
        drawn = style.scatter(ax, points[:, 0], points[:, 1], c=numbers, **dots)
        style.colourbar(ax, drawn, title)
        if handles:
            style.legend(ax, handles, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
        return
    labels = pd.Categorical(values)
    if OUTSIDE in labels.categories and OUTSIDE not in labels:
        labels = labels.remove_categories(OUTSIDE)
    # Past the palette, colours would repeat, so the rarest labels share grey.
    named = np.sort(np.argsort(-labels.value_counts().to_numpy(), kind="stable")[: len(style.PALETTE)])
    colours = np.full(len(labels.categories) + 1, style.GREY, object)
    colours[named] = style.PALETTE[: len(named)]
    style.scatter(ax, *points.T, c=colours[labels.codes].astype(str), **dots)
    entries = {style.literal(labels.categories[i], 24): colours[i] for i in named}
    if not np.isin(labels.codes, named).all():
        entries[rest] = style.GREY
    handles = [*map(_key_dot, entries, entries.values()), *handles]
    style.legend(ax, handles, title=title, title_fontsize=9, loc="center left", bbox_to_anchor=(1, 0.5))


def say_outside(ax: Axes, adata: AnnData, key: str) -> None:
    """Above a plot over time, in which those cells have no place."""
    if count := outside_cells(adata, key).sum():
        ax.set_title(f"{count:,} outside, not shown", loc="right", fontsize=8, color=style.GREY)


def _key_dot(label: str, colour: str) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", markersize=5, color=colour, label=label)
