"""Fates on a circle, after CellRank's circular projection."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arguments import chosen_names
from credtime.arrays import Array
from credtime.errors import InputError
from credtime.pl import _style as style
from credtime.pl._dots import colour_cells, read_colouring
from credtime.pl._left_out import say_outside, without_cells
from credtime.store.layout import cell_scatter, has_tree, tree_layout
from credtime.store.records import read_record
from credtime.store.slots import fit_key, inside_cells, own_choices

_SCATTER = 0.015  # sd, where the radius is 1: cells that are sure would all be one dot
_BETWEEN_TWO = 0.08  # the same across the line on which the cells of two fates lie
_WIDEST_NAME = 0.26  # of the plot's width, beside the circle


def circular_projection(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    color: str | None = None,
    lineages: Sequence[str] | None = None,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the fates round a circle, with each cell at their mean place, weighted by its probabilities.

    A cell that is sure lies at its fate, and one that may take either of two lies on the line between them.
    Where routes merge and all cells end alike, the routes take the fates' place.

    Args:
        adata: Cells with a branching fit.
        key: The key of the fit.
        color: A column of ``obs``, a gene or a lineage. By default the cells' time.
        lineages: Two or more fates, in their order round the circle. By default all, with sisters side by side.
            Cells that more likely take another are left out.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.circular_projection(adata, color="cell_type")
    """
    color, key = color or key, fit_key(adata, key)
    read_record(adata, key)
    table, cells = own_choices(adata, key), inside_cells(adata, key)
    names = [] if table is None else _in_order(adata, key, list(table))
    if names and lineages is not None:
        names = list(dict.fromkeys(chosen_names(names, lineages, "lineages")))
    if len(names) < 2:
        raise InputError(
            f"A circle needs two or more fates with cells, and {key!r} gives {len(names)}. Use ct.pl.tree."
        )
    chances = table[names].to_numpy()[cells]
    kept = style.sample(np.flatnonzero(chances.sum(axis=1) > (0 if lineages is None else 0.5)))
    cells, chances = cells[kept], chances[kept] / chances[kept].sum(axis=1, keepdims=True)
    colouring = read_colouring(adata, key, color, cells)
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(names)) / len(names)
    corners = np.column_stack([np.cos(angles), np.sin(angles)])
    points = chances @ corners + cell_scatter(adata, cells) * [_SCATTER if len(names) > 2 else _BETWEEN_TWO, _SCATTER]
    ax = style.axes(ax, (5.5, 4.5), title=title, legend_loc=legend_loc, size=size)
    colour_cells(ax, points, colouring, palette, alpha=0.8)
    _draw_circle(ax, names, corners)
    say_outside(ax, adata, key)
    return ax


def _draw_circle(ax: Axes, names: list[str], corners: Array) -> None:
    """With a spoke to each fate, and its name."""
    turn = np.linspace(0, 2 * np.pi, 200)
    ax.plot(np.cos(turn), np.sin(turn), color=style.GREY, linewidth=style.line(0.5), zorder=0.5)
    for name, (x, y) in zip(map(style.literal, names), corners, strict=True):
        ax.plot([0, x], [0, y], color=style.PALE, linewidth=style.line(0.4), zorder=0.5)
        if abs(y) < 0.98:
            style.label(ax, name, (x, y), (x, y), in_margin=True, widest=_WIDEST_NAME)
        else:
            style.label(ax, name, (x, y), (x, y))
    top = 1 + np.clip(4.5 / style.lines_of_text(ax), 0.15, 0.7)  # for a line of text
    ax.set(xticks=[], yticks=[], xlim=(-1.1, 1.1), ylim=(-top, top), aspect="equal")
    ax.set_axis_off()


def _in_order(adata: AnnData, key: str, names: list[str]) -> list[str]:
    """Those with cells, from the top of the drawn tree to its bottom."""
    if has_tree(adata, key) and names == list((layout := tree_layout(adata, key, np.arange(1))).graph.lineages):
        names = [names[at] for at in np.argsort([-tip[1] for tip in layout.tips.values()], kind="stable")]
    empty = without_cells(adata, key)
    return [name for name in names if name not in empty]
