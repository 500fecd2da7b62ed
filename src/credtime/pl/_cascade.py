"""A heat map of genes' curves, with the lineages side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from credtime.arrays import Array
from credtime.genes.switches.describe import switch_curves
from credtime.genes.traces import refit_curves
from credtime.inputs.genes import find_genes, match_genes
from credtime.pl import _style as style
from credtime.pl._gene_rows import chosen_genes, height, name_rows, rows_that_fit, say_none
from credtime.pl._left_out import without_cells
from credtime.store.curves import default_key, has_curves, read_curves
from credtime.store.features import as_tested
from credtime.store.gene_cells import read_gene_cells
from credtime.store.gene_tables import main_drivers, read_table, worth_showing
from credtime.symbols import gene_symbols

_N_TIMES = 200
_GAP = 0.06  # between lineages, as a share of the longest


def cascade(
    adata: AnnData,
    *,
    genes: Sequence[str] | None = None,
    key: str | None = None,
    most: int | None = None,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A heat map of fitted curves, each from its lowest to its highest, in the order in which the genes switch or peak.

    On a tree the lineages stand side by side, each from the root to its end.

    Args:
        adata: Data with a result of `switchde`, `trends` or `drivers`.
        genes: The genes to show. By default the ``most`` best of the significant ones, shared among the lineages.
        key: Where that result is. By default the first of those names that is stored; on a tree, `switchde` is last.
        most: How many genes to show: by default 60, or as many as can be named on ``ax``. Past 60 they are not named.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        title: The plot's title.
        ax: The axes to draw on.

    Example:
        >>> ct.pl.cascade(adata, key="drivers", most=40)
    """
    adata, key = as_tested(adata, key, genes)
    key = key or default_key(adata)
    table, record = read_table(adata, key, "switchde", "trends", "drivers", "lineage_differences")
    lineages, ranges = list(record["state"]["lineages"]), np.asarray(record["state"]["ranges"])
    at = _genes(adata, table, record, genes, rows_that_fit(ax, most, 60))
    ax = style.axes(ax, (min(4 + 1.5 * len(lineages), 16), height(len(at))), title=title, legend_loc=legend_loc)
    if not len(at):
        return say_none(ax)
    has_cells = ~np.isin(lineages, list(without_cells(adata, record["settings"]["time_key"])))
    shown = np.flatnonzero(has_cells | ~has_cells.any())
    curves, ranges = _curves(adata, key, table, record, at)[:, shown], ranges[shown]
    low, high = (extreme.reduce(curves, axis=(1, 2), keepdims=True) for extreme in (np.fmin, np.fmax))
    curves = (curves - low) / np.maximum(high - low, 1e-12)
    if record["model"] == "switchde" and len(lineages) == 1:
        order = np.lexsort([table["t0"].iloc[at], table["k"].iloc[at] > 0])
    else:
        order = _by_peak(np.nan_to_num(curves))
    lengths = np.diff(ranges)[:, 0]
    lefts = ranges[0, 0] + np.r_[0, np.cumsum(lengths + _GAP * lengths.max())[:-1]]
    for left, length, block in zip(lefts, lengths, curves[order].swapaxes(0, 1), strict=True):
        extent = (left, left + length, len(at) - 0.5, -0.5)
        image = ax.imshow(
            block, style.colour_map(palette), vmin=0, vmax=1, extent=extent, aspect="auto", interpolation="nearest"
        )
    ax.grid(False)
    ax.set(xlim=(lefts[0], lefts[-1] + lengths[-1]), xlabel=style.time_label(record["settings"]["time_key"]))
    if len(lineages) > 1:
        _name_blocks(ax, [lineages[i] for i in shown], ranges, lefts)
    if bar := style.colourbar(ax, image, "Scaled expression"):
        bar.set_ticks([0, 1])
    name_rows(ax, gene_symbols(adata.var)[at[order]])
    return ax


def _genes(
    adata: AnnData, table: pd.DataFrame, record: Mapping[str, Any], genes: Sequence[str] | None, most: int
) -> Array:
    if record["model"] == "drivers":
        table = main_drivers(record)
        best = table[worth_showing(table)].sort_values("rank", kind="stable")["gene"].drop_duplicates()
        at = find_genes(adata, genes, "genes") if genes is not None else match_genes(adata.var, list(best[:most]))
        return at[at >= 0]
    at = chosen_genes(adata, table, genes, len(table))
    if genes is None and "lineage" in table:  # each lineage's best in turn
        lineage = table["lineage"].iloc[at]
        at = at[np.argsort(lineage.groupby(lineage.to_numpy()).cumcount().to_numpy(), kind="stable")]
    return at if genes is not None else at[:most]


def _curves(adata: AnnData, key: str, table: pd.DataFrame, record: Mapping[str, Any], at: Array) -> Array:
    """Genes × lineages × times, as logs."""
    if has_curves(adata, key):
        stored = read_curves(adata, key)
        return np.log1p(stored.mean[at]) if stored.unit == "counts" else stored.mean[at]
    ranges = np.asarray(record["state"]["ranges"])
    if len(ranges) == 1 and "t0" in table:
        times = np.linspace(ranges[0, 0], ranges[0, 1], _N_TIMES)
        return switch_curves(table.iloc[at], times, record["settings"].get("period"))[:, None]
    # A sigmoid is fitted on one lineage only.
    seen, curves = read_gene_cells(adata, key, at, logged=True), np.full((len(at), len(ranges), _N_TIMES), np.nan)
    for lineage, (start, end) in enumerate(ranges):
        cells = seen.on_lineage[:, lineage] & (seen.times[:, 0] <= end)
        for row, values in enumerate(seen.values[cells].T if cells.sum() >= 5 else ()):
            has_value = np.isfinite(values)
            grid, fitted = refit_curves(
                values[has_value], seen.times[cells, :1][has_value], seen.period, sigmoid=False, baseline=True
            )
            curves[row, lineage] = np.interp(np.linspace(start, end, _N_TIMES), grid, fitted[0])
    return curves


def _by_peak(curves: Array) -> Array:
    """The genes that peak on every lineage alike, and then each lineage's own, each by when they are highest."""
    peaks, weight = curves.max(axis=2), curves**4
    lineage = np.where(peaks.min(axis=1) > 0.75, -1, peaks.argmax(axis=1))
    own = weight[np.arange(len(curves)), peaks.argmax(axis=1)]
    return np.lexsort([own @ np.arange(curves.shape[2]) / (own.sum(axis=1) + 1e-12), lineage])


def _name_blocks(ax: Axes, lineages: list[str], ranges: Array, lefts: Array) -> None:
    ticks, labels = [], []
    n_ticks = int(np.clip(style.points(ax)[0] / len(lineages) / 45, 1, 3))
    for (start, end), left in zip(ranges, lefts, strict=True):
        times = MaxNLocator(2 * n_ticks, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(start, end)
        times = times[(start <= times) & (times <= end)]
        ticks += list(left + times - start)
        labels += [f"{time:g}" for time in times]
    style.name_ticks(ax, lineages, lefts + np.diff(ranges)[:, 0] / 2, above=True)
    ax.set_xticks(ticks, labels)
    ax.spines[:].set_visible(False)
