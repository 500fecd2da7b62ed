"""Plots of the gene tests."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from credtime.arrays import Array
from credtime.data.design import column
from credtime.errors import InputError
from credtime.genes.switches import switch_curves
from credtime.genes.traces import refit_curves
from credtime.inputs.genes import find_genes
from credtime.pl import _style
from credtime.results.stored import find_record
from credtime.results.timing import read_timing
from credtime.timing import Timing
from credtime.tl._gene_table import read_logged, read_table
from credtime.tl._order import surest
from credtime.tl._study import read_lineages

_MOST_LABELS = 60
_MOST_CELLS = 10_000
_N_TRACES = 20


def gene(adata: AnnData, name: str, *, key: str | None = None, by: str | None = None, ax: Axes | None = None) -> Axes:
    """A gene's expression along time, with its curve and, in thin lines, the curve under posterior draws of time.

    On a tree there is a curve for each lineage, and after a test with ``covariates`` one for each condition.

    Args:
        adata: Data with a result of `switchde`, `trends` or `lineage_differences`.
        name: The gene.
        key: Where that result is. By default the first of those names that is stored.
        by: A column of ``obs`` with a curve for each of its values.
        ax: The axes to draw on.

    Example:
        >>> ct.pl.gene(adata, "MYOG")
    """
    key, table, record = _result(adata, key, "switchde", "trends", "lineage_differences")
    settings, at = record["settings"], find_genes(adata, [name], "name")
    timing, row = read_timing(adata, settings["time_key"]), table.iloc[at[0]]
    groups = _groups(adata, timing, settings, by, at[0])
    shown = np.zeros(adata.n_obs, bool)
    inside = np.flatnonzero(timing.known & np.isfinite(adata.obsm[f"{key}_size"]).any(axis=1))
    shown[inside[_style.thin(len(inside), _MOST_CELLS)]] = True
    values, fold = read_logged(adata, key, at, cells=shown)[:, 0], timing.fold_of_gene[at[0]]
    times, draws = timing.by_fold[shown, fold, None], timing.draws_of(fold)
    if draws is not None:
        times = np.hstack([times, draws[:, :: max(draws.shape[1] // _N_TRACES, 1)][shown][:, :_N_TRACES]])
    ax = _style.axes(ax)
    members = np.array([cells[shown] for cells in groups.values()])
    colours = np.array([_style.colour(i) for i in range(len(groups))] + [_style.GREY])
    owner = np.where((members.sum(axis=0) == 1) & (len(groups) > 1), members.argmax(axis=0), -1)
    _style.scatter(ax, times[:, 0], values, c=colours[owner], alpha=0.4)
    # One sigmoid cannot follow a gene through a fork.
    sigmoid = record["model"] == "switchde" and len(groups) == 1
    for label, cells, colour in zip(groups, members, colours, strict=False):
        if cells.sum() < 5 or np.ptp(times[cells, 0]) == 0:
            continue
        grid, curves = refit_curves(values[cells], times[cells], timing.period, sigmoid, not settings.get("published"))
        if sigmoid and np.isfinite(row.get("t0", np.nan)):
            curves[0] = switch_curves(_parameters(table.iloc[at]), grid, timing.period)[0]
            span = np.clip([row["t0_lower"], row["t0_upper"]], grid[0], grid[-1])
            ax.axvspan(*span, color=_style.ORANGE, alpha=0.2, linewidth=0, zorder=0)
        if len(curves) > 1 and "lambda" not in table:
            ax.plot(grid, curves[1:].T, color=colour, linewidth=0.5, alpha=0.3)
        ax.plot(grid, curves[0], color="white", linewidth=3.6)
        ax.plot(grid, curves[0], color=colour, linewidth=2.2, label=_style.literal(label))
    if len(groups) > 1:
        _style.legend(ax)
    verdict = f"q = {row['qval']:.2g}" if np.isfinite(row["qval"]) else row["status"]
    ax.set(xlabel=_style.literal(settings["time_key"]), ylabel="log expression")
    ax.set_title(f"{_style.literal(table.index[at[0]])}  ({verdict})", fontsize=10)
    return ax


def cascade(
    adata: AnnData,
    *,
    genes: Sequence[str] | None = None,
    key: str | None = None,
    most: int = 60,
    ax: Axes | None = None,
) -> Axes:
    """A heat map of fitted curves, each from its lowest to its highest, in the order in which the genes switch or peak.

    Args:
        adata: Data with a result of `switchde` or `trends`.
        genes: The genes to show. By default the ``most`` surest of the significant ones.
        key: Where that result is. By default ``"switchde"``, or else ``"trends"``.
        most: How many genes to show by default. Past 60 they are not named.
        ax: The axes to draw on.

    Example:
        >>> ct.pl.cascade(adata, most=200)
    """
    key, table, record = _result(adata, key, "switchde", "trends")
    at, ranges = _chosen(adata, table, genes, most), np.asarray(record["state"]["ranges"])
    ax = _style.axes(ax, (5.5, _height(len(at))))
    if not len(at):
        return _say_none(ax)
    table, grid = table.iloc[at], np.linspace(ranges.min(), ranges.max(), 200)
    spans = ranges[
        pd.Index(record["state"]["lineages"]).get_indexer(table["lineage"]) if "lineage" in table else 0 * at
    ]
    if record["model"] == "switchde":
        curves = switch_curves(_parameters(table), grid, record["settings"].get("period"))
        order = np.lexsort([table["t0"], table["k"] > 0])
    else:
        stored = np.asarray(adata.varm[f"{key}_curve"])[at]
        curves = np.array(
            [np.interp(grid, np.linspace(span[0], span[1], len(y)), y) for span, y in zip(spans, stored, strict=True)]
        )
        order = np.lexsort([curves @ grid / np.abs(curves).sum(axis=1), table["peak_time"]])
    curves = (curves - curves.min(axis=1, keepdims=True)) / np.maximum(np.ptp(curves, axis=1, keepdims=True), 1e-12)
    curves[(grid < spans[:, :1]) | (grid > spans[:, 1:])] = np.nan
    extent = (grid[0], grid[-1], len(at) - 0.5, -0.5)
    image = ax.imshow(curves[order], aspect="auto", cmap=_style.SEQUENTIAL, extent=extent, interpolation="nearest")
    _style.colourbar(ax, image, "fitted expression, lowest to highest")
    _name_rows(ax, table.iloc[order])
    ax.set_xlabel(_style.literal(record["settings"]["time_key"]))
    return ax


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
    _, table, record = _result(adata, key, "switchde")
    at = _chosen(adata, table, genes, most)
    ax = _style.axes(ax, (5.5, _height(len(at))))
    if not len(at):
        return _say_none(ax)
    table, rows = table.iloc[at].sort_values("t0"), np.arange(len(at))
    colours, period = _directions(ax, table), record["settings"].get("period")
    for turn in (-period, 0, period) if period else (0,):  # an interval that crosses the cycle's origin wraps round
        ax.hlines(rows, table["t0_lower"] + turn, table["t0_upper"] + turn, list(colours), linewidth=1.5)
    ax.scatter(table["t0"], rows, c=colours, s=16, zorder=3)
    _name_rows(ax, table)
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
    _, table, record = _result(adata, key, "switchde")
    table, ax = table.iloc[_chosen(adata, table, None, len(table))], _style.axes(ax)
    if not len(table):
        return _say_none(ax)
    colours, bounds = _directions(ax, table), np.sort(table[["k_lower", "k_upper"]].abs().to_numpy(), axis=1)
    _style.scatter(ax, table["t0"], table["k_median"].abs(), c=colours, alpha=0.5)
    named = np.argsort(-bounds[:, 0])[:labels]
    for turn, at in enumerate(named[np.argsort(table["t0"].to_numpy()[named])]):
        row = table.iloc[at]
        ax.vlines(row["t0"], bounds[at, 0], bounds[at, 1], _style.INK, linewidth=0.7)
        ax.hlines(abs(row["k_median"]), row["t0_lower"], row["t0_upper"], _style.INK, linewidth=0.7)
        place = ((turn + 0.5) / len(named), 1.03)
        line = {"arrowstyle": "-", "color": _style.PALE, "linewidth": 0.6}
        point, name = (row["t0"], abs(row["k_median"])), _style.literal(row.name, 14)
        ax.annotate(name, point, place, textcoords="axes fraction", fontsize=7, ha="center", arrowprops=line)
    ax.set(yscale="log", xlim=_limits(record), xlabel=_switch_label(record), ylabel="strength |k|, posterior median")
    return ax


def _result(adata: AnnData, key: str | None, *models: str) -> tuple[str, pd.DataFrame, Mapping[str, Any]]:
    key = key or next((model for model in models if find_record(adata, model)), models[0])
    return key, *read_table(adata, key, *models)


def _groups(adata: AnnData, timing: Timing, settings: Mapping[str, Any], by: str | None, gene: int) -> dict[str, Array]:
    """The cells of each curve."""
    if by is None:
        named = [str(settings.get(name, "")).strip("`") for name in ("lineage_key", "covariates")]
        by = next((n for n in named if n in adata.obs and adata.obs[n].nunique() <= len(_style.PALETTE)), None)
    if by is None:
        members = read_lineages(adata, timing, settings.get("lineage"))
        return {name: cells[:, timing.fold_of_gene[gene]] for name, cells in members.items()}
    labels = pd.Categorical(column(adata.obs, by, "by")).remove_unused_categories()
    if not 0 < len(labels.categories) <= len(_style.PALETTE):
        raise InputError(
            f"by={by!r} has {len(labels.categories):,} values. Name a column with 1 to {len(_style.PALETTE)}."
        )
    return {str(name): np.isin(labels.codes, [i, -1]) for i, name in enumerate(labels.categories)}


def _chosen(adata: AnnData, table: pd.DataFrame, genes: Sequence[str] | None, most: int) -> Array:
    at = (
        surest(table, most)
        if genes is None
        else find_genes(adata, [genes] if isinstance(genes, str) else genes, "genes")
    )
    return at[table["pval_time" if "pval_time" in table else "pval"].notna().to_numpy()[at]]


def _parameters(table: pd.DataFrame) -> dict[str, Array]:
    return {name: table[name].to_numpy() for name in ("t0", "k", "mu0", "baseline")}


def _directions(ax: Axes, table: pd.DataFrame) -> Array:
    """A colour for each gene, with its key."""
    rises = (table["k"] * table["mu0"] > 0).to_numpy()
    kinds = [("switches on", _style.VERMILION, rises.any()), ("switches off", _style.BLUE, not rises.all())]
    handles = [Line2D([], [], color=c, marker="o", markersize=4, label=label) for label, c, used in kinds if used]
    _style.legend(ax, handles, loc="upper left", bbox_to_anchor=(1, 1))
    return np.where(rises, _style.VERMILION, _style.BLUE)


def _name_rows(ax: Axes, table: pd.DataFrame) -> None:
    if len(table) > _MOST_LABELS:
        ax.set(yticks=[], ylabel=f"{len(table):,} genes")
        return
    names = [_style.literal(name, 24) for name in table.index]
    if "lineage" in table:
        names = [f"{name} · {_style.literal(on, 14)}" for name, on in zip(names, table["lineage"], strict=True)]
    ax.set_yticks(range(len(table)), names, fontsize=8 if len(table) <= 30 else 6)


def _height(n_rows: int) -> float:
    return float(np.clip(1.2 + 0.13 * n_rows, 2.2, 6.5))


def _limits(record: Mapping[str, Any]) -> tuple[float, float]:
    ranges = np.asarray(record["state"]["ranges"])
    return ranges.min() - 0.02 * np.ptp(ranges), ranges.max() + 0.02 * np.ptp(ranges)


def _switch_label(record: Mapping[str, Any]) -> str:
    return f"switch time ({_style.literal(record['settings']['time_key'])})"


def _say_none(ax: Axes) -> Axes:
    ax.text(0.5, 0.5, "No gene changes significantly", ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax
