"""Every condition of a screen at a glance."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arguments import as_names, require_count
from credtime.errors import InputError, nearest
from credtime.genes.core.null import LEVEL
from credtime.pl import _style as style
from credtime.pl._gene_rows import rows_that_fit
from credtime.store.gene_tables import read_table
from credtime.store.screens import StoredScreen, overview

_USUAL_ROWS, _MOST_NAMED = 30, 200
_FOR_THE_REST = 0.2  # of the named rows' height
_LEAST_LIMIT = 25  # of the colours, in %, so that a screen of noise looks pale


def screen(
    adata: AnnData,
    *,
    conditions: str | Sequence[str] | None = None,
    most: int | None = None,
    key: str = "progression",
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """What each condition does to time and to each fate, and how many of its cells stall or take a new state.

    The strongest conditions come first, with their findings. A dot marks q < 0.05, and grey a row with too few cells.
    Where genes were tested against the same control, the last column counts those that differ.

    Args:
        adata: Data with a result of `progression` against a ``control``.
        conditions: The conditions to show, in this order. By default all.
        most: How many get a row with a name. The others share a band below those.
        key: Where that result is.
        palette: A colour map.
        legend_loc: ``None`` leaves out the colour bar.
        title: In place of the plot's own.
        ax: The axes to draw on.

    Example:
        >>> ct.tl.progression(adata, covariates="target", control="NT")
        >>> ct.pl.screen(adata)
    """
    table, record = read_table(adata, key, "progression")
    if "condition" not in table:
        raise InputError(f"{key!r} has no control. Run ct.tl.progression with control=, or use ct.pl.progression.")
    summary = StoredScreen.around(adata, record).conditions
    names = list(summary.index)
    if conditions is not None:
        names = [find_name(names, name, "conditions") for name in dict.fromkeys(as_names(conditions) or [""])]
    effect, qval = overview(table, names)
    labels = with_findings(names, summary["finding"])
    if most is None and conditions is not None and ax is None:
        most = len(names)
    ax, n_named = draw_rows(100 * effect, qval, labels, most, ax, palette, title=title, legend_loc=legend_loc)
    columns = list(effect.columns)
    if "n_genes" in summary:
        for row, count in enumerate(summary.loc[names[:n_named], "n_genes"]):
            ax.text(len(columns), row, f"{count:,}" if count else "", ha="center", va="center", size="small")
        columns.append("genes")
        ax.set_xlim(right=len(columns) - 0.5)
    style.name_ticks(ax, columns, above=True)
    control = style.literal(", ".join(record["settings"]["control"]), 20)
    ax.set_xlabel(f"{summary['qval'].lt(LEVEL).sum():,} of {len(summary):,} move the cells, against {control}")
    return ax


def with_findings(names: Sequence[str], findings: pd.Series) -> list[str]:
    return [f"{name}: {findings[name]}" if findings.get(name) else name for name in names]


def find_name(names: Sequence[str], wanted: object, argument: str) -> str:
    if str(wanted) not in names:
        raise InputError(
            f"{argument}={wanted!r} is not among those that were compared. Nearest: {nearest(wanted, names)}."
        )
    return str(wanted)


def draw_rows(
    effect: pd.DataFrame,
    qval: pd.DataFrame,
    labels: Sequence[str],
    most: int | None,
    ax: Axes | None,
    palette: style.Palette,
    unit: str = "Change (percentage points)",
    limit: float | None = None,
    **look: Any,
) -> tuple[Axes, int]:
    """A heat map of any number of rows, and how many of them have a height and a name of their own."""
    if most is not None:
        require_count("most", most)
    n_named = min(rows_that_fit(ax, most, _USUAL_ROWS), len(effect), _MOST_NAMED)
    n_named += len(effect) == n_named + 1
    n_rest = len(effect) - n_named
    band = min(n_rest, max(_FOR_THE_REST * n_named, 2))
    ax = style.axes(ax, (min(4.5 + 0.35 * effect.shape[1], 10), 1.6 + 0.2 * (n_named + band)), **look)
    down = np.r_[np.arange(n_named), np.linspace(n_named, n_named + band, n_rest + 1)] - 0.5
    values = effect.to_numpy(float)
    limit = limit or np.fmax.reduce(np.abs(values), axis=None, initial=_LEAST_LIMIT)
    shades = mpl.colormaps.get_cmap(style.colour_map(palette, style.DIVERGING)).with_extremes(bad=style.PALE)
    across = np.arange(effect.shape[1] + 1) - 0.5
    mesh = ax.pcolormesh(across, down, values, cmap=shades, vmin=-limit, vmax=limit, rasterized=n_rest > 0)
    row, column = np.nonzero(qval.to_numpy(float)[:n_named] < LEVEL)
    on_dark = np.abs(values[row, column]) > 0.6 * limit
    ax.scatter(column, row, style.dot_size(ax, 1, 10), np.where(on_dark, "white", "black"), linewidths=0)
    ax.set(xlim=across[[0, -1]], ylim=down[[-1, 0]], xticks=[])
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    places = list(range(n_named))
    if n_rest:
        ax.axhline(n_named - 0.5, color=style.ink(), linewidth=style.line(0.4))
        places, labels = [*places, n_named + (band - 1) / 2], [*labels[:n_named], f"{n_rest:,} others"]  # type: ignore[list-item]
    style.name_ticks(ax, labels, places)
    style.colourbar(ax, mesh, unit)
    return ax, n_named
