"""The drivers of each fate, and the groups of genes that move together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arguments import chosen_names
from credtime.pl import _style as style
from credtime.pl._gene_rows import height, name_rows, say_none
from credtime.store.features import as_tested
from credtime.store.gene_tables import read_table, worth_showing
from credtime.store.records import read_settings
from credtime.symbols import symbols_of

_MOST_COLUMNS = 4


def drivers(
    adata: AnnData,
    *,
    lineages: str | Sequence[str] | None = None,
    fork: str | None = None,
    most: int = 10,
    key: str = "drivers",
) -> list[Axes]:
    """The best drivers of each fate, with their effects and 95% intervals.

    Args:
        adata: Data with a result of `drivers`.
        lineages: The lineages to show. By default all.
        fork: A segment. The sides of the fork at its end are shown in place of the fates.
        most: How many genes to show for each.
        key: Where that result is.

    Returns:
        The axes, one for each lineage.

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
    shown = chosen_names(names, lineages, "lineages")
    axes = style.panels(len(shown), (2.7, height(most) * 0.9 + 0.03 * most), _MOST_COLUMNS, sharex=True)
    for ax, name in zip(axes, shown, strict=True):
        best = table[(table["lineage"] == name) & worth_showing(table)][:most]
        colour = style.colour(names.index(name))
        ax.set_title(style.literal(name), fontsize=10)
        if not len(best):
            say_none(ax, "No drivers")
            continue
        rows = np.arange(len(best))
        ax.hlines(rows, best["effect_lower"], best["effect_upper"], colour, linewidth=1.5)
        ax.scatter(best["effect"], rows, color=colour, s=22, zorder=3)
        ax.axvline(0, color=style.PALE, linewidth=0.8, zorder=0)
        name_rows(ax, symbols_of(adata.var, best["gene"]))
        unit = "difference" if record["settings"]["scale"] == "log" else "log2 fold change"
        ax.set(ylim=(max(most, 1) - 0.4, -0.6), xlabel=f"{unit} over the others")
        ax.xaxis.label.set_fontsize(9)
        ax.tick_params(labelbottom=True)
    return axes


def trend_groups(
    adata: AnnData, *, lineages: str | Sequence[str] | None = None, n_names: int = 3, key: str = "cluster_trends"
) -> list[Axes]:
    """Each group's mean curve, with its size and its best genes.

    Args:
        adata: Data with a result of `cluster_trends`.
        lineages: The lineages to show. By default all.
        n_names: How many of each group's genes to name.
        key: Where that result is.

    Returns:
        The axes, one for each lineage.

    Example:
        >>> ct.pl.trend_groups(adata, lineages="Beta")
    """
    table, record = read_table(adata, key, "cluster_trends")
    curves = record["curves"]
    if not len(curves):
        return [say_none(style.axes())]
    shown = chosen_names(list(curves["lineage"].astype(str).unique()), lineages, "lineages")
    time_key = read_settings(adata, record["settings"]["time_key"]).get("time_key", "time")
    symbols = symbols_of(adata.var, table["gene"])
    axes = style.panels(len(shown), (6.6, 3.0), 2)
    for ax, name in zip(axes, shown, strict=True):
        for number, course in curves[curves["lineage"] == name].groupby("group"):
            genes = symbols[((table["lineage"] == name) & (table["group"] == number)).to_numpy()]
            label = f"{number} ({len(genes):,}): " + ", ".join(style.literal(gene, 14) for gene in genes[:n_names])
            dashes = "-" if number <= len(style.PALETTE) else "--"
            ax.plot(course["time"], course["mean"], dashes, color=style.colour(number - 1), linewidth=2, label=label)
        style.legend(
            ax, loc="upper left", bbox_to_anchor=(1, 1), title="group (genes)", title_fontsize=8, alignment="left"
        )
        ax.set(xlabel=style.literal(time_key), ylabel="scaled expression")
        ax.set_title(style.literal(name), fontsize=10)
    return axes
