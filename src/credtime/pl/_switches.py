"""Plots of when genes switch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from credtime.arrays import Array
from credtime.pl import _style as style
from credtime.pl._gene_rows import chosen_genes, height, name_rows, say_none
from credtime.store.features import as_tested
from credtime.store.gene_tables import read_table
from credtime.symbols import symbols_of


def switch_times(
    adata: AnnData, *, genes: Sequence[str] | None = None, key: str = "switchde", most: int = 30, ax: Axes | None = None
) -> Axes:
    """Switch times with their 95% intervals, earliest first.

    Args:
        adata: Data with a result of `switchde`.
        genes: The genes to show. By default the ``most`` surest of the significant ones.
        key: Where that result is.
        most: How many genes to show by default.
        ax: The axes to draw on.

    Example:
        >>> ct.pl.switch_times(adata, genes=["CDK1", "ID1", "MYOG"])
    """
    adata, found = as_tested(adata, key, genes)
    table, record = read_table(adata, found or key, "switchde")
    at = chosen_genes(adata, table, genes, most)
    ax = style.axes(ax, (5.5, height(len(at))))
    if not len(at):
        return say_none(ax)
    table, rows = table.iloc[at].sort_values("t0"), np.arange(len(at))
    colours, period = _directions(ax, table), record["settings"].get("period")
    for turn in (-period, 0, period) if period else (0,):  # an interval that crosses the cycle's origin wraps round
        ax.hlines(rows, table["t0_lower"] + turn, table["t0_upper"] + turn, list(colours), linewidth=1.5)
    ax.scatter(table["t0"], rows, c=colours, s=16, zorder=3)
    symbols = symbols_of(adata.var, table.index)
    name_rows(ax, symbols + " · " + table["lineage"].to_numpy(object) if "lineage" in table else symbols)
    ax.set(ylim=(len(at) - 0.3, -0.7), xlim=_limits(record), xlabel=_switch_label(record))
    return ax


def strength(adata: AnnData, *, key: str = "switchde", labels: int = 5, ax: Axes | None = None) -> Axes:
    """How abruptly each significant gene switches, against when (figure 16 of Campbell, 2017).

    Args:
        adata: Data with a result of `switchde`.
        key: Where that result is.
        labels: How many of the genes that are most surely abrupt to name and to give intervals.
        ax: The axes to draw on.

    Example:
        >>> ct.pl.strength(adata)
    """
    adata, found = as_tested(adata, key)
    table, record = read_table(adata, found or key, "switchde")
    table, ax = table.iloc[chosen_genes(adata, table, None, len(table))], style.axes(ax)
    if not len(table):
        return say_none(ax)
    colours, bounds = _directions(ax, table), np.sort(table[["k_lower", "k_upper"]].abs().to_numpy(), axis=1)
    style.scatter(ax, table["t0"], table["k_median"].abs(), c=colours, alpha=0.5)
    symbols = symbols_of(adata.var, table.index)
    named = np.argsort(-bounds[:, 0])[:labels]
    for turn, at in enumerate(named[np.argsort(table["t0"].to_numpy()[named])]):
        row = table.iloc[at]
        ax.vlines(row["t0"], bounds[at, 0], bounds[at, 1], style.INK, linewidth=0.7)
        ax.hlines(abs(row["k_median"]), row["t0_lower"], row["t0_upper"], style.INK, linewidth=0.7)
        place = ((turn + 0.5) / len(named), 1.03)
        line = {"arrowstyle": "-", "color": style.PALE, "linewidth": 0.6}
        point, name = (row["t0"], abs(row["k_median"])), style.literal(symbols[at], 14)
        ax.annotate(name, point, place, textcoords="axes fraction", fontsize=7, ha="center", arrowprops=line)
    ax.set(yscale="log", xlim=_limits(record), xlabel=_switch_label(record), ylabel="strength |k|, posterior median")
    return ax


def _directions(ax: Axes, table: pd.DataFrame) -> Array:
    """A colour for each gene, with its key."""
    rises = (table["k"] * table["mu0"] > 0).to_numpy()
    kinds = [("switches on", style.VERMILION, rises.any()), ("switches off", style.BLUE, not rises.all())]
    handles = [Line2D([], [], color=c, marker="o", markersize=4, label=label) for label, c, used in kinds if used]
    style.legend(ax, handles, loc="upper left", bbox_to_anchor=(1, 1))
    return np.where(rises, style.VERMILION, style.BLUE)


def _limits(record: Mapping[str, Any]) -> tuple[float, float]:
    ranges = np.asarray(record["state"]["ranges"])
    return ranges.min() - 0.02 * np.ptp(ranges), ranges.max() + 0.02 * np.ptp(ranges)


def _switch_label(record: Mapping[str, Any]) -> str:
    return f"switch time ({style.literal(record['settings']['time_key'])})"
