"""The tree or graph over time."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from credtime.arrays import Array
from credtime.labels import UNDECIDED
from credtime.pl import _style as style
from credtime.pl._dots import OUTLINE, colour_cells, draw_arrows, read_colours, time_label
from credtime.store.arrows import tree_arrows
from credtime.store.layout import DOUBTFUL, cell_scatter, tree_layout
from credtime.store.slots import decided_lineages, fit_key, inside_cells, outside_cells, own_choices

_MOST_LETTERS = 24
_HEAP_BELOW = 0.6  # the last lane
_HEAP_LABEL: dict[str, Any] = {"ha": "right", "va": "center", "fontsize": 8, "color": style.GREY}
# Pale and outlined, so that it shows both over cells and where there are none.
_FORK_BOX: dict[str, Any] = {"facecolor": (1, 1, 1, 0.6), "edgecolor": style.INK, "linewidth": 0.6, "zorder": 1.5}


def tree(adata: AnnData, *, key: str = "pseudotime", color: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the tree, graph or forest over time, with each cell on its likeliest segment.

    A box spans the times at which each fork or merge may lie. A segment with little support is dashed. With
    unspliced counts, an arrow shows the way that most genes point: grey if that may be chance, and red against the fit.
    Cells that are outside lie in a grey heap past the end of the axis.

    Args:
        adata: Cells with a fit of [`trajectory`][credtime.tl.trajectory].
        key: The key of the fit, or its column of ages.
        color: A column of ``obs``, a gene, or a lineage or route for the chance of it. By default each cell's
            lineage or, where all cells end alike, its route.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.tree(adata, color="Ins1")
    """
    cells = np.sort(style.thin(adata.n_obs))
    layout, time_key, key = tree_layout(adata, key, cells), key, fit_key(adata, key)
    inside_cells(adata, key)
    first, last = (0, 1) if key == time_key else (adata.obs[time_key].min(), adata.obs[time_key].max())
    values, scale = (_lineages(adata, key, cells), {}) if color is None else read_colours(adata, key, color, cells)
    lowest = min(curve[:, 1].min() for curve in layout.curves)
    ax = style.axes(ax, (7, float(np.clip(2.15 - 0.55 * lowest, 3, 12))))
    points, outside = layout.points, outside_cells(adata, key)[cells]
    if outside.any():  # in a heap past the end of the axis, since they have no time
        lowest -= _HEAP_BELOW
        heap = cell_scatter(adata, cells[outside])
        points[outside] = [last + 0.05 * (last - first), lowest] + heap * [0.012 * (last - first), 0.08]
        _label(ax, f"{outside_cells(adata, key).sum():,} outside", np.array([last, lowest]), (0, 0), **_HEAP_LABEL)
    colour_cells(ax, points, values, scale, "other" if color else UNDECIDED, outside, alpha=0.8)
    if color is None and (legend := ax.get_legend()):
        legend.remove()  # the tips carry the names
    for curve, support in zip(layout.curves, layout.graph.edges["support"], strict=True):
        dashes = (0, (2, 1.5)) if support < DOUBTFUL else "-"
        ax.plot(*curve.T, color=style.INK, linewidth=1.5, linestyle=dashes, solid_capstyle="round")
    for time, lower, upper, height in layout.junctions.itertuples(index=False):
        ax.barh(height, upper - lower, 0.12, lower, **_FORK_BOX)
        ax.plot(time, height, "o", color="white", markeredgecolor=style.INK, markersize=6)
    for name, place in layout.tips.items():
        _label(ax, name, place, (6, 0), va="center")
    for name, place in layout.ways.items():
        _label(ax, name, place, (0, 13), ha="center" if place[0] > layout.curves[0][0, 0] else "left", fontsize=9)
    draw_arrows(ax, tree_arrows(adata, key, layout))
    ax.spines["left"].set_visible(False)
    ax.spines["bottom"].set_bounds(first, last)
    room = 0.04 + 0.019 * min(max(3, *map(len, layout.tips)), _MOST_LETTERS)
    ticks = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(first, last))
    ax.set(xlabel=time_label(time_key), yticks=[], xticks=ticks[(first <= ticks) & (ticks <= last)])
    ax.set_xlim(first - 0.02 * (last - first), last + room * (last - first))
    ax.set_ylim(lowest - 0.6, 0.6)
    return ax


def _label(ax: Axes, name: str, place: Array, offset: tuple[float, float], **look: Any) -> None:
    text, where = style.literal(name, _MOST_LETTERS), (place[0], place[1])
    ax.annotate(text, where, offset, textcoords="offset points", annotation_clip=False, path_effects=OUTLINE, **look)


def _lineages(adata: AnnData, key: str, cells: Array) -> pd.Series:
    """With no value for an undecided cell."""
    choices = own_choices(adata, key)
    return pd.Series(decided_lineages(choices.iloc[cells]).set_categories(choices.columns))
