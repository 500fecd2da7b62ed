"""Where the cells are, and how surely."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arguments import require_choice
from credtime.arrays import Array
from credtime.errors import InputError
from credtime.pl import _style as style
from credtime.pl._dots import Colouring, by_chance, by_lineage, colour_cells, read_colouring
from credtime.pl._left_out import say_outside
from credtime.pl._map import name_axes
from credtime.store.identity import lineages_of
from credtime.store.migration import Record
from credtime.store.plane import find_plane
from credtime.store.records import read_record
from credtime.store.slots import DECIDED, inside_cells, outside_cells, own_chances, own_choices, own_entry

_MOST_BARS = 600


def intervals(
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
    """Draw the cells in order, each with its 95% interval. Of many cells, an even sample is shown.

    Args:
        adata: Cells with a fit.
        key: The key of the fit.
        color: A column of ``obs``, a gene or a lineage to colour the estimates by.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.intervals(adata, color="hours")
    """
    period = read_record(adata, key)["settings"].get("period", 1.0)
    cells = inside_cells(adata, key)
    order = cells[np.argsort(adata.obs[key].to_numpy()[cells], kind="stable")]
    rank = np.unique(np.linspace(0, len(order) - 1, _MOST_BARS).round().astype(int))
    shown = adata.obs.iloc[order[rank]]
    time, lower, upper = (shown[key + suffix].to_numpy(float) for suffix in ("", "_lower", "_upper"))
    colouring = None if color is None else read_colouring(adata, key, color, order[rank])
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    wraps = lower > upper
    bars: dict[str, Any] = {
        "color": style.SKY,
        "linewidth": np.clip(style.points(ax)[0] / 2 / len(rank), 0.3, 2),
        "alpha": 0.7,
    }
    ax.vlines(rank + 1, lower, np.where(wraps, period, upper), label="95% interval", **bars)
    ax.vlines(rank[wraps] + 1, 0, upper[wraps], **bars)
    if colouring is None:
        style.scatter(
            ax, rank + 1, time, color=style.ink(), s=style.dot_size(ax, len(rank), 5), zorder=3, label="estimate"
        )
        style.legend(ax)
    else:
        points = np.column_stack([rank + 1, time])
        colour_cells(ax, points, colouring, palette, s=style.dot_size(ax, len(rank), 12), zorder=3)
    ax.set(xlabel="Cells, in order", ylabel=style.time_label(key))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    say_outside(ax, adata, key)
    return ax


def fates(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    lineage: str | None = None,
    basis: str | None = None,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how sure each cell's fate is along time, or one fate's probability on an embedding.

    A dashed line marks each fork, in a band that spans its interval.
    Where routes merge and all cells end alike, it draws how sure each cell's route is.

    Args:
        adata: Cells with a branching fit.
        key: The key of the fit.
        lineage: Colour the cells by the probability of this lineage or route.
        basis: The embedding for that. Without ``lineage``, cells are coloured on it by their likeliest fate.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.fates(adata)
    """
    record = read_record(adata, key)
    table, chances = own_choices(adata, key), own_chances(adata, key)
    if table is None:
        raise InputError(f"The fit under {key!r} has one lineage, so there are no fates. Fit with branches='auto'.")
    if lineage is not None:
        require_choice("lineage", str(lineage), list(chances))
    chance = table.to_numpy()
    what = "likeliest fate" if list(table) == lineages_of(record) else "likeliest route"
    likeliest = pd.Series(pd.Categorical.from_codes(chance.argmax(axis=1), table.columns), name=what.capitalize())
    likeliest = likeliest.where(chance.max(axis=1) >= DECIDED)
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    if lineage is not None or basis is not None:
        plane = find_plane(adata, key, basis, style.sample(np.arange(adata.n_obs)))
        name_axes(ax, plane)
        if lineage is None:
            colouring = by_lineage(adata, key, likeliest.iloc[plane.cells])
            alpha = np.interp(chance[plane.cells].max(axis=1), [1 / chance.shape[1], 1], [0.5, 1])
        else:
            colouring, alpha = by_chance(chances[str(lineage)].iloc[plane.cells]), None
        colour_cells(ax, plane.points, colouring, palette, outside=outside_cells(adata, key)[plane.cells], alpha=alpha)
        return ax
    cells = style.sample(inside_cells(adata, key))
    points = np.column_stack([adata.obs[key], chance.max(axis=1)])
    colour_cells(ax, points[cells], by_lineage(adata, key, likeliest.iloc[cells]), palette, alpha=0.7)
    say_outside(ax, adata, key)
    for time, lower, upper in _junction_times(record):
        ax.axvspan(lower, upper, color=style.PALE, alpha=0.4, linewidth=0, zorder=0)
        ax.axvline(time, color=style.GREY, linewidth=style.line(0.7), linestyle="--", zorder=0)
    ax.set(xlabel=style.time_label(key), ylabel=f"Probability of the {what}", ylim=(1 / chance.shape[1] - 0.03, 1.03))
    return ax


def folds(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each gene fold's times against the pooled ones. Folds that leave the diagonal found another order.

    Args:
        adata: Cells with a fit of [`trajectory`][credtime.tl.trajectory].
        key: The key of the fit.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.folds(adata)
    """
    model = read_record(adata, key)["model"]
    if own_entry(adata, key, "obsm", "folds") is None:
        raise InputError(f"The {model} fit under {key!r} has no gene folds. ct.tl.trajectory makes them.")
    by_fold = np.asarray(adata.obsm[f"{key}_folds"])
    cells = inside_cells(adata, key)
    cells = cells[style.thin(len(cells), style.MOST_POINTS // by_fold.shape[1])]
    time = np.repeat(adata.obs[key].to_numpy()[cells], by_fold.shape[1])
    fold = pd.Series(np.tile(np.arange(by_fold.shape[1]) + 1, len(cells)), dtype="category", name="Fold left out")
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    colour_cells(ax, np.column_stack([time, by_fold[cells].ravel()]), Colouring(fold), palette, alpha=0.7)
    ax.axline((0, 0), slope=1, color=style.ink(), linewidth=style.line(0.5))
    ax.set(xlabel=f"{style.time_label(key)}, all folds pooled", ylabel="Time without one fold of genes")
    say_outside(ax, adata, key)
    return ax


def _junction_times(record: Record) -> Array:
    """Forks and merges × (time, lower, upper)."""
    if "edges" not in record:
        return np.zeros((0, 3))
    edges = record["edges"].drop_duplicates("from")
    return edges.loc[edges["start_upper"] > 0, ["start", "start_lower", "start_upper"]].to_numpy()
