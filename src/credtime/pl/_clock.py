"""Age against pseudotime."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.labels import CLOCK
from credtime.pl import _style as style
from credtime.pl._dots import OUTLINE, colour_cells, read_colours, say_outside, time_label
from credtime.store.clock import route_curves
from credtime.store.records import read_record
from credtime.store.slots import fit_key, inside_cells, own_entry
from credtime.store.timing import read_timing

_MOST_LABELS = 8  # of capture times in the key, and of routes


def clock(adata: AnnData, *, key: str = "pseudotime", color: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw each cell's age against its pseudotime, with a curve for each route.

    Where a curve is steep, the cells pass quickly through the order, or few were collected.

    Args:
        adata: Cells with a fit of [`trajectory`][credtime.tl.trajectory] that had ``capture_time``.
        key: The key of the fit.
        color: A column of ``obs``, a gene or a lineage. By default the capture time.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.clock(adata)
    """
    key = fit_key(adata, key)
    column = read_record(adata, key)["settings"].get("capture_time")
    if (stored := own_entry(adata, key, "obs", CLOCK)) is None:
        raise InputError(f"The fit under {key!r} has no ages. Run ct.tl.trajectory with capture_time=.")
    timing, age, cells = read_timing(adata, key), stored.to_numpy(float), inside_cells(adata, key)
    cells = cells[np.sort(style.thin(len(cells)))]
    ax, points = style.axes(ax), np.column_stack([timing.time[cells], age[cells]])
    if color is None and column not in adata.obs:
        style.scatter(ax, *points.T, alpha=0.7)
    else:
        values, scale = read_colours(adata, key, color or column, cells)
        if color is None and values.dtype.kind in "fiu" and values.nunique() <= _MOST_LABELS:
            values = values.astype("category").cat.rename_categories("{:.12g}".format)
        colour_cells(ax, points, pd.Series(values), scale, "other" if color else "not known", alpha=0.7)
    ends: list[Array] = []
    for name, curve in zip(timing.lineages or [""], route_curves(timing, age), strict=True):
        if name not in timing.absent and not timing.period:
            ax.plot(*curve, color=style.INK, linewidth=1)
            if 1 < len(timing.lineages) <= _MOST_LABELS:
                look: dict[str, Any] = {"textcoords": "offset points", "fontsize": 8, "path_effects": OUTLINE}
                ax.annotate(style.literal(name, 24), tuple(curve[:, -1]), (4, -3 - 9 * _under(curve, ends)), **look)
            ends.append(curve[:, -1])
    ax.set(xlabel=time_label(key), ylabel=f"Age ({style.literal(column)})")
    say_outside(ax, adata, key)
    return ax


def _under(curve: Array, ends: list[Array]) -> int:
    """How many labels already stand where this curve ends."""
    return sum(bool(np.all(np.abs(end - curve[:, -1]) <= np.ptp(curve, axis=1) * [0.15, 0.04])) for end in ends)
