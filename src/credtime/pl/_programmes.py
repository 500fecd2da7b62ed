"""The drivers of each fate, and the groups of genes that move together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arguments import chosen_names
from credtime.pl import _style as style
from credtime.pl._gene_rows import height, name_rows, rows_that_fit, say_none
from credtime.pl._left_out import without_cells
from credtime.store.features import as_tested
from credtime.store.gene_tables import read_table, worth_showing
from credtime.store.records import read_settings
from credtime.symbols import symbols_of

_MOST_COLUMNS = 4
_GROUPS_INCHES = (6.6, 3.0)
_NARROWEST_WITH_KEY = 120  # points


def drivers(
    adata: AnnData,
    *,
    lineages: str | Sequence[str] | None = None,
    fork: str | None = None,
    most: int | None = None,
    key: str = "drivers",
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> list[Axes]:
    """The best drivers of each fate, with their effects and 95% intervals.

    Args:
        adata: Data with a result of `drivers`.
        lineages: The lineages to show. By default all.
        fork: A segment. The sides of the fork at its end are shown in place of the fates.
        most: How many genes to show for each: by default 10, or as many as can be named on ``ax``.
        key: Where that result is.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: The axes to draw on: one for each lineage, or one for all.

    Returns:
        The axes, one for each lineage. On a single ``ax`` the lineages stand one below another.

    Example:
        >>> ct.pl.drivers(adata, most=15)
    """
    adata, found = as_tested(adata, key)
    table, record = read_table(adata, found or key, "drivers")
    names = [str(name) for name in record["state"]["lineages"]]
    if fork is not None:
        forks = table.get("fork", pd.Series(dtype=object))
        chosen_names([name for name in forks.unique() if name], fork, "fork")
        names = list(table["lineage"][forks == fork].unique())
    time_key = record["settings"]["time_key"]
    shown = _with_cells(adata, time_key, names, lineages)
    shades = dict(zip(names, style.colours(names, palette, style.lineage_colours(adata, time_key, names)), strict=True))
    groups = [shown] if ax is not None and np.size(ax) == 1 else [[name] for name in shown]  # type: ignore[arg-type]
    inches = (2.7, height(10 if most is None else most))
    _, axes = style.panels(ax, len(groups), inches, _MOST_COLUMNS, title=title, legend_loc=legend_loc, size=size)
    table = table[worth_showing(table)]
    unit = "Difference" if record["settings"]["scale"] == "log" else "Log2 fold change"
    for panel, group in zip(axes, groups, strict=True):
        fitting = rows_that_fit(None if ax is None else panel, None, 10 * len(group)) // len(group)
        count = max(fitting, 1) if most is None else most
        best = pd.concat([table[table["lineage"] == name][:count] for name in group])
        if len(group) == 1:
            style.heading(panel, style.literal(group[0]))
        else:
            style.legend(panel, [style.key_dot(style.literal(name), shades[name]) for name in group])
        if not len(best):
            say_none(panel, "No drivers")
            continue
        rows, colours = np.arange(len(best)), [shades[name] for name in best["lineage"]]
        panel.hlines(rows, best["effect_lower"], best["effect_upper"], colours)
        panel.scatter(best["effect"], rows, color=colours, s=style.mark_size(panel), zorder=3)
        panel.axvline(0, color=style.PALE, linewidth=style.line(0.5), zorder=0)
        name_rows(panel, symbols_of(adata.var, best["gene"]))
        panel.set(ylim=(max(count, len(best)) - 0.4, -0.6), xlabel=f"{unit} over the others")
    if ax is None:
        _same_limits([panel for panel in axes if panel.axison])
    return axes


def trend_groups(
    adata: AnnData,
    *,
    lineages: str | Sequence[str] | None = None,
    n_names: int = 3,
    key: str = "cluster_trends",
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    title: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> list[Axes]:
    """Each group's mean curve, with its size and its best genes.

    Args:
        adata: Data with a result of `cluster_trends`.
        lineages: The lineages to show. By default all.
        n_names: How many of each group's genes to name.
        key: Where that result is.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        title: The plot's title.
        ax: The axes to draw on: one for each lineage, or one for all.

    Returns:
        The axes, one for each lineage.

    Example:
        >>> ct.pl.trend_groups(adata, lineages="Beta")
    """
    table, record = read_table(adata, key, "cluster_trends")
    curves = record["curves"]
    if not len(curves):
        return [say_none(panel) for panel in style.panels(ax, max(np.size(ax), 1), _GROUPS_INCHES, 1, title=title)[1]]  # type: ignore[arg-type]
    time_key = read_settings(adata, record["settings"]["time_key"]).get("time_key", "time")
    shown = _with_cells(adata, time_key, list(curves["lineage"].astype(str).unique()), lineages)
    symbols = symbols_of(adata.var, table["gene"])
    whole, axes = style.panels(ax, len(shown), _GROUPS_INCHES, 2, title=title, legend_loc=legend_loc)
    for panel, name in zip(axes, shown, strict=True):
        courses = dict(list(curves[curves["lineage"] == name].groupby("group")))
        has_room = style.points(panel)[0] > _NARROWEST_WITH_KEY or legend_loc != "auto" or whole is None
        for (number, course), shade in zip(courses.items(), style.colours(list(courses), palette), strict=True):
            genes = symbols[((table["lineage"] == name) & (table["group"] == number)).to_numpy()]
            label = f"{number} ({len(genes):,}): " + ", ".join(style.literal(gene, 14) for gene in genes[:n_names])
            panel.plot(
                course["time"], course["mean"], color=shade, linewidth=style.line(1 if has_room else 0.5), label=label
            )
        if has_room:
            style.legend(panel, title="Group (genes)")
        else:  # the curves are scaled, so only their shapes matter
            panel.set_yticks([])
        style.heading(panel, style.literal(name))
    for panel in axes if whole is None else [whole]:
        panel.set(xlabel=style.time_label(time_key), ylabel="Scaled expression")
    return axes


def _with_cells(adata: AnnData, time_key: str, names: list[str], wanted: str | Sequence[str] | None) -> list[str]:
    """The ``wanted`` lineages, or by default all that have cells."""
    empty = without_cells(adata, time_key) if wanted is None else ()
    return [name for name in chosen_names(names, wanted, "lineages") if name not in empty] or names


def _same_limits(axes: list[Axes]) -> None:
    limits = [ax.get_xlim() for ax in axes]
    for ax in axes:
        ax.set_xlim(np.min(limits), np.max(limits))
