"""The tree or graph over time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator

from credtime.arrays import Array
from credtime.models.trajectory.graph import Graph
from credtime.pl import _style as style
from credtime.pl._dots import by_lineage, colour_cells, read_colouring
from credtime.pl._left_out import without_cells
from credtime.store.arrows import Arrow, tree_arrows
from credtime.store.layout import DOUBTFUL, TreeLayout, cell_scatter, tree_layout
from credtime.store.palette import INK
from credtime.store.slots import decided_lineages, fit_key, inside_cells, outside_cells, own_choices

_HEAP_BELOW = 0.6  # the last lane


def tree(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    color: str | None = None,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the tree, graph or forest over time, with each cell on its likeliest segment.

    A box spans the times at which each fork or merge may lie. A segment with little support is dashed. With
    unspliced counts, an arrow shows the way that most genes point: grey if that may be chance, and red against the fit.
    Cells that are outside lie in a grey heap past the end of the axis.

    Args:
        adata: Cells with a fit of [`trajectory`][credtime.tl.trajectory].
        key: The key of the fit, or its column of ages.
        color: A column of ``obs``, a gene, or a lineage or route for the chance of it. By default each cell's
            lineage or, where all cells end alike, its route.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.tree(adata, color="Ins1")
    """
    time_key, key = key, fit_key(adata, key)
    cells = style.sample(np.arange(adata.n_obs))
    layout = tree_layout(adata, time_key, cells)
    inside_cells(adata, key)  # which refuses data with none
    if color is None:
        colouring = by_lineage(adata, key, _lineages(adata, key, cells))
    else:
        colouring = read_colouring(adata, key, color, cells)
    lowest = min(curve[:, 1].min() for curve in layout.curves)
    ax = style.axes(ax, (7, float(np.clip(2.15 - 0.55 * lowest, 3, 12))), title=title, legend_loc=legend_loc, size=size)
    first, last = time_axis(ax, adata, time_key)
    points, outside = layout.points, outside_cells(adata, key)[cells]
    if outside.any():  # in a heap past the end of the axis, since they have no time
        lowest -= _HEAP_BELOW
        heap = cell_scatter(adata, cells[outside])
        points[outside] = [last + 0.05 * (last - first), lowest] + heap * [0.012 * (last - first), 0.08]
        ax.set_xlim(right=last + 0.1 * (last - first))
    # The tips carry the lineages' names, so those need a key only if one is asked for.
    has_key = color is not None or legend_loc not in ("auto", "on data")
    colour_cells(ax, points, colouring, palette, outside=outside, has_key=has_key, alpha=0.8)
    is_drawn = drawn_segments(adata, key, layout.graph)
    _draw_shape(ax, layout, is_drawn)
    name_shape(ax, layout, is_drawn)
    if outside.any():
        count = outside_cells(adata, key).sum()
        style.label(
            ax, f"{count:,} outside", (last + 0.02 * (last - first), lowest), (-1, 0), widest=0.6, color=style.GREY
        )
    arrows = tree_arrows(adata, key, layout)
    draw_arrows(ax, arrows)
    ax.set_ylim(lowest - 0.6, 0.9 if arrows else 0.6)
    return ax


def time_axis(ax: Axes, adata: AnnData, time_key: str) -> tuple[float, float]:
    """The only axis of a plot of the tree. Returns its first and last time."""
    times = adata.obs[time_key]
    first, last = (0, 1) if fit_key(adata, time_key) == time_key else (times.min(), times.max())
    ax.spines["left"].set_visible(False)
    ax.spines["bottom"].set_bounds(first, last)
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(first, last))
    ax.set(xlabel=style.time_label(time_key), yticks=[], xticks=ticks[(first <= ticks) & (ticks <= last)])
    ax.set_xlim(first - 0.02 * (last - first), last + 0.02 * (last - first))
    return first, last


def drawn_segments(adata: AnnData, key: str, graph: Graph) -> Array:
    """A mask of those on a route that has cells. If none has, the cells are on the trunk."""
    has_cells = ~np.isin(graph.routes, list(without_cells(adata, key)))
    return graph.skeleton.on_route @ has_cells if has_cells.any() else graph.skeleton.is_trunk


def name_shape(ax: Axes, layout: TreeLayout, is_drawn: Array) -> None:
    """The ends, the arms of merges, and the starts if there are several."""
    graph = layout.graph
    for (name, place), end in zip(layout.tips.items(), graph.skeleton.ends, strict=True):
        if is_drawn[graph.skeleton.entering(end)].any():
            style.label(ax, style.literal(name), place, (1, 0), in_margin=True)
    for name, place in layout.ways.items():
        if name not in graph.segments or is_drawn[graph.segments.index(name)]:
            style.label(ax, style.literal(name), (place[0], place[1] + 0.15))


def draw_arrows(ax: Axes, arrows: Sequence[Arrow]) -> None:
    """What unspliced counts say of each segment."""
    for tail, head, colour, label in arrows:
        shade = style.ink() if colour == INK else colour
        style.arrow(ax, tail, head, shade)
        style.label(ax, label, ((tail[0] + head[0]) / 2, max(tail[1], head[1])), color=shade)


def _draw_shape(ax: Axes, layout: TreeLayout, is_drawn: Array) -> None:
    skeleton = layout.graph.skeleton
    ink, paper = style.ink(), ax.get_facecolor()
    for segment in np.flatnonzero(is_drawn):
        dashes = (0, (2, 1.5)) if layout.graph.edges.at[segment, "support"] < DOUBTFUL else "-"
        ax.plot(*layout.curves[segment].T, color=ink, linewidth=style.line(0.8), linestyle=dashes)
    for segment, time, lower, upper, height in layout.junctions.itertuples():
        node = skeleton.segments[segment].source
        if max(is_drawn[skeleton.leaving(node)].sum(), is_drawn[skeleton.entering(node)].sum()) > 1:
            # Pale and outlined, so that it shows both over cells and where there are none.
            look = {"facecolor": to_rgba(paper, 0.6), "edgecolor": ink, "linewidth": style.line(0.4), "zorder": 1.5}
            ax.barh(height, upper - lower, 0.12, lower, **look)
            ax.plot(time, height, "o", color=paper, markeredgecolor=ink, markersize=style.line(2.7))


def _lineages(adata: AnnData, key: str, cells: Array) -> pd.Series:
    """With no value for an undecided cell."""
    choices = own_choices(adata, key)
    return pd.Series(decided_lineages(choices.iloc[cells]).set_categories(choices.columns), name="Lineage")
