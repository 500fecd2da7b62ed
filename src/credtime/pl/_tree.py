"""The tree over time."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arrays import Array
from credtime.labels import UNDECIDED
from credtime.pl import _style as style
from credtime.pl._dots import OUTLINE, colour_cells, read_colours, time_label
from credtime.store.layout import tree_layout
from credtime.store.records import read_record
from credtime.store.slots import decided_lineages, own_fates

# Pale and outlined, so that it shows both over cells and where there are none.
_FORK_BOX: dict[str, Any] = {"facecolor": (1, 1, 1, 0.6), "edgecolor": style.INK, "linewidth": 0.6, "zorder": 1.5}


def tree(adata: AnnData, *, key: str = "pseudotime", color: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the tree over time, with each cell on its likeliest segment.

    A box spans the times at which each fork may lie. A segment that some gene folds do not find is dashed.

    Args:
        adata: Cells with a fit of [`trajectory`][credtime.tl.trajectory].
        key: The key of the fit.
        color: A column of ``obs``, a gene, or a lineage for the chance of that fate. By default each cell's lineage.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.tree(adata, color="Ins1")
    """
    cells, record = np.sort(style.thin(adata.n_obs)), read_record(adata, key)
    layout, table = tree_layout(adata, key, cells), record["tree"]
    values, scale = (_lineages(adata, key, cells), {}) if color is None else read_colours(adata, key, color, cells)
    ax = style.axes(ax, (7, float(np.clip(1.6 + 0.55 * len(layout.tips), 3, 12))))
    colour_cells(ax, layout.points, values, scale, "other" if color else UNDECIDED, alpha=0.8)
    if color is None and (legend := ax.get_legend()):
        legend.remove()  # the tips carry the names
    for segment, curve in layout.curves.items():
        dashes = "-" if table.at[segment, "support"] > 0.9 else (0, (2, 1.5))
        ax.plot(*curve.T, color=style.INK, linewidth=1.5, linestyle=dashes, solid_capstyle="round")
    for segment, fork in table[table["parent"] != ""].drop_duplicates("parent").iterrows():
        time, height = layout.curves[segment][0]
        width = fork["start_upper"] - fork["start_lower"]
        ax.barh(height, width, 0.12, fork["start_lower"], **_FORK_BOX)
        ax.plot(time, height, "o", color="white", markeredgecolor=style.INK, markersize=6)
    for name, (time, height) in layout.tips.items():
        label = {"xytext": (6, 0), "textcoords": "offset points", "va": "center", "path_effects": OUTLINE}
        ax.annotate(style.literal(name, 24), (time, height), annotation_clip=False, **label)  # type: ignore[arg-type]
    ax.spines["left"].set_visible(False)
    ax.spines["bottom"].set_bounds(0, 1)
    room = 0.04 + 0.019 * min(max(map(len, layout.tips)), 24)
    ax.set(xlabel=time_label(key), yticks=[], xticks=np.linspace(0, 1, 6), xlim=(-0.02, 1 + room))
    ax.set_ylim(0.4 - len(layout.tips), 0.6)
    return ax


def _lineages(adata: AnnData, key: str, cells: Array) -> pd.Series:
    """With no value for an undecided cell."""
    return pd.Series(decided_lineages(own_fates(adata, key).iloc[cells]).remove_categories(UNDECIDED))
