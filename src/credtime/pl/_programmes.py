"""The drivers of each fate, the groups of genes that move together, and where a condition moves the cells."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arguments import as_names
from credtime.errors import InputError, listing
from credtime.genes.core.null import LEVEL
from credtime.labels import UNDECIDED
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
        _chosen([name for name in forks.unique() if name], fork, "fork")
        names = list(table["lineage"][forks == fork].unique())
    shown = _chosen(names, lineages, "lineages")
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
    shown = _chosen(list(curves["lineage"].astype(str).unique()), lineages, "lineages")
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


def progression(adata: AnnData, *, term: str | None = None, key: str = "progression", ax: Axes | None = None) -> Axes:
    """Where along each lineage a condition gains cells or loses them. A filled point has q < 0.05.

    Args:
        adata: Data with a result of `progression`.
        term: The term of its table to show. By default the first.
        key: Where that result is.
        ax: The axes to draw on.

    Example:
        >>> ct.tl.progression(adata, covariates="condition")
        >>> ct.pl.progression(adata)
    """
    table, record = read_table(adata, key, "progression")
    term = _chosen(list(table["term"].astype(str).unique()), term, "term")[0]
    table = table[(table["measure"] == "density") & (table["term"] == term)]
    if not len(table):
        raise InputError(f"{key!r} has no stretches of time. Run ct.tl.progression again.")
    ax = style.axes(ax)
    names = [name for name in pd.unique(table["lineage"]) if name != UNDECIDED]
    for name, rows in table.groupby("lineage", sort=False):
        colour = style.colour(names.index(name)) if name in names else style.GREY
        middle = (rows["start"] + rows["end"]) / 2
        effect, lower, upper = (100 * rows[part] / rows["overall"] for part in ("effect", "lower", "upper"))
        ax.vlines(middle, lower, upper, colour, linewidth=1, alpha=0.6)
        ax.plot(middle, effect, color=colour, linewidth=1.5, label=style.literal(name))
        filled = np.where(rows["qval"] < LEVEL, colour, "#FFFFFF")
        ax.scatter(middle, effect, c=filled, edgecolors=colour, s=26, zorder=3)
    ax.axhline(0, color=style.PALE, linewidth=0.8, zorder=0)
    if len(names) > 1:
        style.legend(ax, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel=style.literal(record["settings"]["time_key"]), ylabel="cells gained or lost (% of the mean)")
    ax.set_title(style.literal(re.sub(r"\[T\.(.*?)\]", r" = \1", term)), fontsize=10)
    return ax


def _chosen(names: list[str], wanted: str | Sequence[str] | None, argument: str) -> list[str]:
    chosen = names if wanted is None else as_names(wanted)
    if not chosen or not set(chosen) <= set(names):
        raise InputError(f"{argument}={wanted!r} is not among {listing(names)}.")
    return chosen
