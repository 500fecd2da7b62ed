"""Where the cells are, and how surely."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from credtime.arguments import require_choice
from credtime.arrays import Array
from credtime.errors import InputError
from credtime.labels import UNDECIDED
from credtime.pl import _style as style
from credtime.pl._dots import (
    colour_cells,
    draw_arrows,
    read_colours,
    say_outside,
    stored_colours,
    time_label,
    without_cells,
)
from credtime.store.arrows import map_arrows
from credtime.store.identity import lineages_of
from credtime.store.layout import route_weights
from credtime.store.migration import Record
from credtime.store.plane import Plane, curve_through, end_labels, find_plane
from credtime.store.records import read_record
from credtime.store.slots import DECIDED, fit_key, inside_cells, outside_cells, own_chances, own_choices, own_entry
from credtime.store.timing import timing_to_show
from credtime.timing import Timing

_TRACES = 20
_MOST_BARS = 600


def trajectory(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    basis: str | None = None,
    color: str | None = None,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the fitted shape through the cells, with a curve for each route.

    The bold curve is the cells' mean position at each time, and each thin one is the same for a posterior draw.
    With unspliced counts, an arrow beside each segment shows the way that most genes point, as in `tree`.
    Cells that are outside are grey, unless ``color`` gives them a value.

    Args:
        adata: Cells with a fit, or with any column of times.
        key: The key of the fit, or the column.
        basis: A key of ``obsm``, such as ``"umap"``. By default your UMAP if there is one, and otherwise a map
            made from the tree (``"tree"``) or the fit's own components.
        color: A column of ``obs``, a gene, or a lineage for the chance of that fate. By default the cells' time.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.trajectory(adata, basis="umap", color="cell_type")
    """
    color = color or (None if key == fit_key(adata, key) else key)  # ages only colour the fit's own curves
    key = fit_key(adata, key)
    timing = timing_to_show(adata, key)
    plane = find_plane(adata, key, basis, np.sort(style.thin(adata.n_obs)))
    values, scale = read_colours(adata, key, color or key, plane.cells)
    if timing.period and color is None:
        scale = {"cmap": style.CYCLIC, "vmin": 0, "vmax": timing.period}
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    _name_axes(ax, plane)
    if color is None and not timing.known.any():
        scale = {"vmin": 0, "vmax": 1}
    colour_cells(ax, plane.points, values, scale, palette, outside=outside_cells(adata, key)[plane.cells])
    known = timing.known[plane.cells]
    cells, points = plane.cells[known], plane.points[known]
    draws = np.zeros((len(cells), 0)) if timing.draws is None else timing.draws[cells]
    traces = draws[:, :: max(draws.shape[1] // _TRACES, 1)].T
    timing = replace(timing, absent=tuple(without_cells(adata, key)))
    labels = end_labels(timing)
    for name, weight in _route_weights(adata, key, timing, cells).items():
        curves = [curve_through(points, time, weight, timing.period) for time in traces]
        ax.add_collection(LineCollection(curves, colors=style.INK, linewidths=0.3, alpha=0.25), autolim=False)
        curve = curve_through(points, timing.time[cells], weight, timing.period)
        style.curve(ax, *curve.T, color=style.INK)
        arrow = {"arrowstyle": "-|>", "color": style.INK, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(curve[-1]), tuple(curve[-3]), arrowprops=arrow)
        if name in labels:
            heading = (curve[-1] - curve[-8]) / (np.ptp(points, axis=0) + 1e-30)
            style.label(ax, style.literal(labels[name]), curve[-1], heading)
    draw_arrows(ax, map_arrows(adata, key, plane))
    return ax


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
    values, scale = (None, {}) if color is None else read_colours(adata, key, color, order[rank])
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    wraps = lower > upper
    bars: dict[str, Any] = {
        "color": style.SKY,
        "linewidth": np.clip(style.points(ax)[0] / 2 / len(rank), 0.3, 2),
        "alpha": 0.7,
    }
    ax.vlines(rank + 1, lower, np.where(wraps, period, upper), label="95% interval", **bars)
    ax.vlines(rank[wraps] + 1, 0, upper[wraps], **bars)
    if values is None:
        style.scatter(
            ax, rank + 1, time, color=style.INK, s=style.dot_size(ax, len(rank), 5), zorder=3, label="estimate"
        )
        style.legend(ax)
    else:
        colour_cells(
            ax, np.column_stack([rank + 1, time]), values, scale, palette, s=style.dot_size(ax, len(rank), 12), zorder=3
        )
    ax.set(xlabel="Cells, in order", ylabel=time_label(key))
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
    likeliest = pd.Series(pd.Categorical.from_codes(chance.argmax(axis=1), table.columns), name=what)
    likeliest = likeliest.where(chance.max(axis=1) >= DECIDED)
    scale = {"stored": stored_colours(adata, key, f"{key}_lineage")}
    if lineage is not None or basis is not None:
        plane = find_plane(adata, key, basis, np.sort(style.thin(adata.n_obs)))
        ax, outside = (
            style.axes(ax, title=title, legend_loc=legend_loc, size=size),
            outside_cells(adata, key)[plane.cells],
        )
        _name_axes(ax, plane)
        if lineage is None:
            alpha = np.interp(chance[plane.cells].max(axis=1), [1 / chance.shape[1], 1], [0.5, 1])
            colour_cells(ax, plane.points, likeliest.iloc[plane.cells], scale, palette, UNDECIDED, outside, alpha=alpha)
        else:
            values = chances[str(lineage)].iloc[plane.cells].rename(f"probability of {lineage}")
            colour_cells(ax, plane.points, values, {"vmin": 0, "vmax": 1}, palette, outside=outside)
        return ax
    cells = inside_cells(adata, key)
    cells, ax = cells[np.sort(style.thin(len(cells)))], style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    points = np.column_stack([adata.obs[key], chance.max(axis=1)])
    colour_cells(ax, points[cells], likeliest.iloc[cells], scale, palette, UNDECIDED, alpha=0.7)
    say_outside(ax, adata, key)
    for time, lower, upper in _junction_times(record):
        ax.axvspan(lower, upper, color=style.PALE, alpha=0.4, linewidth=0, zorder=0)
        ax.axvline(time, color=style.GREY, linewidth=1, linestyle="--", zorder=0)
    ax.set(xlabel=time_label(key), ylabel=f"Probability of the {what}", ylim=(1 / chance.shape[1] - 0.03, 1.03))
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
    fold = pd.Series(np.tile(np.arange(by_fold.shape[1]) + 1, len(cells)), dtype="category", name="fold left out")
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    colour_cells(ax, np.column_stack([time, by_fold[cells].ravel()]), fold, {}, palette, alpha=0.7)
    ax.axline((0, 0), slope=1, color=style.INK, linewidth=0.8)
    ax.set(xlabel=f"{time_label(key)}, all folds pooled", ylabel="Time without one fold of genes")
    say_outside(ax, adata, key)
    return ax


def _junction_times(record: Record) -> Array:
    """Forks and merges × (time, lower, upper)."""
    if "edges" not in record:
        return np.zeros((0, 3))
    edges = record["edges"].drop_duplicates("from")
    return edges.loc[edges["start_upper"] > 0, ["start", "start_lower", "start_upper"]].to_numpy()


def _name_axes(ax: Axes, plane: Plane) -> None:
    ax.set(xlabel=style.literal(plane.labels[0]), ylabel=style.literal(plane.labels[1]), xticks=[], yticks=[])


def _route_weights(adata: AnnData, key: str, timing: Timing, cells: Array) -> dict[str, Array]:
    if len(cells) < 2:
        return {}
    if len(timing.lineages) < 2 or not timing.present:
        return {"": np.ones(len(cells))}
    table = route_weights(adata, key, cells)
    weights = {name: table[name].to_numpy(float) for name in timing.present}
    return {name: weight for name, weight in weights.items() if weight.sum() > 3}
