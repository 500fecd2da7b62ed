"""Age against pseudotime."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.errors import InputError
from credtime.labels import CLOCK
from credtime.pl import _style as style
from credtime.pl._dots import colour_cells, read_colouring
from credtime.pl._left_out import say_outside, without_cells
from credtime.store.clock import route_curves
from credtime.store.records import read_record
from credtime.store.slots import fit_key, inside_cells, own_entry
from credtime.store.timing import read_timing

_MOST_LABELS = 8  # of capture times in the key


def clock(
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
    """Draw each cell's age against its pseudotime, with a curve for each route.

    Where a curve is steep, the cells pass quickly through the order, or few were collected.

    Args:
        adata: Cells with a fit of [`trajectory`][credtime.tl.trajectory] that had ``capture_time``.
        key: The key of the fit.
        color: A column of ``obs``, a gene or a lineage. By default the capture time.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.clock(adata)
    """
    key = fit_key(adata, key)
    column = read_record(adata, key)["settings"].get("capture_time")
    if (stored := own_entry(adata, key, "obs", CLOCK)) is None:
        raise InputError(f"The fit under {key!r} has no ages. Run ct.tl.trajectory with capture_time=.")
    timing = read_timing(adata, key)
    age = stored.to_numpy(float)
    cells = style.sample(inside_cells(adata, key))
    points = np.column_stack([timing.time[cells], age[cells]])
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    if color is not None:
        colour_cells(ax, points, read_colouring(adata, key, color, cells), palette, alpha=0.7)
    elif column in adata.obs:
        colouring = read_colouring(adata, key, column, cells)
        days = colouring.values
        if colouring.is_numeric and days.nunique() <= _MOST_LABELS:
            days = days.astype("category").cat.rename_categories("{:.12g}".format)
        colour_cells(ax, points, colouring._replace(values=days, rest="not known"), palette, alpha=0.7)
    else:
        style.scatter(ax, *points.T, alpha=0.7)
    empty = without_cells(adata, key)
    for name, curve in zip(timing.lineages or [""], route_curves(timing, age), strict=True):
        if name not in empty and not timing.period:
            ax.plot(*curve, color=style.ink(), linewidth=style.line(0.7))
            if len(timing.lineages) > 1:
                style.label(ax, style.literal(name), curve[:, -1], (1, 0), in_margin=True)
    ax.set(xlabel=style.time_label(key), ylabel=f"Age ({style.literal(column)})")
    say_outside(ax, adata, key)
    return ax
