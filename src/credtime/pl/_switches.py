"""Plots of when genes switch."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arrays import Array
from credtime.pl import _style as style
from credtime.pl._gene_rows import chosen_genes, height, name_rows, rows_that_fit, say_none
from credtime.pl._text import without_middle
from credtime.store.features import as_tested
from credtime.store.gene_tables import read_table
from credtime.symbols import symbols_of


def switch_times(
    adata: AnnData,
    *,
    genes: Sequence[str] | None = None,
    key: str = "switchde",
    most: int | None = None,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Switch times with their 95% intervals, earliest first.

    Args:
        adata: Data with a result of `switchde`.
        genes: The genes to show. By default the ``most`` surest of the significant ones.
        key: Where that result is.
        most: How many genes to show: by default 30, or as many as can be named on ``ax``.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: The axes to draw on.

    Example:
        >>> ct.pl.switch_times(adata, genes=["CDK1", "ID1", "MYOG"])
    """
    adata, found = as_tested(adata, key, genes)
    table, record = read_table(adata, found or key, "switchde")
    at = chosen_genes(adata, table, genes, rows_that_fit(ax, most, 30))
    ax = style.axes(ax, (5.5, height(len(at))), title=title, legend_loc=legend_loc, size=size)
    if not len(at):
        return say_none(ax)
    table, rows = table.iloc[at].sort_values("t0"), np.arange(len(at))
    colours, period = _directions(ax, table, palette), record["settings"].get("period")
    for turn in (-period, 0, period) if period else (0,):  # an interval that crosses the cycle's origin wraps round
        ax.hlines(rows, table["t0_lower"] + turn, table["t0_upper"] + turn, list(colours))
    ax.scatter(table["t0"], rows, c=colours, s=style.mark_size(ax), zorder=3)
    symbols = symbols_of(adata.var, table.index)
    if "lineage" in table:
        symbols = symbols + " · " + np.array([without_middle(str(name), 16) for name in table["lineage"]], object)
        ax.set_ylabel("Gene · lineage")
    name_rows(ax, symbols)
    ax.set(ylim=(len(at) - 0.3, -0.7), xlim=_limits(record), xlabel=_switch_label(record))
    return ax


def strength(
    adata: AnnData,
    *,
    key: str = "switchde",
    labels: int = 5,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How abruptly each significant gene switches, against when (figure 16 of Campbell, 2017).

    Args:
        adata: Data with a result of `switchde`.
        key: Where that result is.
        labels: How many of the genes that are most surely abrupt to name and to give intervals.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: The axes to draw on.

    Example:
        >>> ct.pl.strength(adata)
    """
    adata, found = as_tested(adata, key)
    table, record = read_table(adata, found or key, "switchde")
    table = table.iloc[chosen_genes(adata, table, None, len(table))]
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    if not len(table):
        return say_none(ax)
    colours, bounds = _directions(ax, table, palette), np.sort(table[["k_lower", "k_upper"]].abs().to_numpy(), axis=1)
    style.scatter(ax, table["t0"], table["k_median"].abs(), c=colours, alpha=0.5)
    symbols = symbols_of(adata.var, table.index)
    for at in np.argsort(-bounds[:, 0])[:labels]:
        row = table.iloc[at]
        ax.vlines(row["t0"], bounds[at, 0], bounds[at, 1], style.ink(), linewidth=style.line(0.5))
        ax.hlines(abs(row["k_median"]), row["t0_lower"], row["t0_upper"], style.ink(), linewidth=style.line(0.5))
        style.label(ax, style.literal(symbols[at]), (row["t0"], abs(row["k_median"])), (1, 1))
    ax.set(yscale="log", xlim=_limits(record), xlabel=_switch_label(record), ylabel="Strength |k|, posterior median")
    return ax


def _directions(ax: Axes, table: pd.DataFrame, palette: style.Palette) -> Array:
    """A colour for each gene, with its key."""
    rises = (table["k"] * table["mu0"] > 0).to_numpy()
    kinds = {"switches on": style.VERMILION, "switches off": style.BLUE}
    on, off = shades = style.colours(list(kinds), palette, kinds)
    style.legend(ax, list(compress(map(style.key_dot, kinds, shades), [rises.any(), not rises.all()])))
    return np.where(rises, on, off)


def _limits(record: Mapping[str, Any]) -> tuple[float, float]:
    ranges = np.asarray(record["state"]["ranges"])
    return ranges.min() - 0.02 * np.ptp(ranges), ranges.max() + 0.02 * np.ptp(ranges)


def _switch_label(record: Mapping[str, Any]) -> str:
    return f"Switch time ({style.literal(record['settings']['time_key'])})"
