"""Genes along time: their cells, and their curves on every lineage."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, NullLocator

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.genes.switches.describe import switch_curves
from credtime.genes.traces import refit_curves
from credtime.inputs.genes import find_genes
from credtime.pl import _style as style
from credtime.prepare.formula.design import column
from credtime.store.curves import Curves, default_key, has_curves, read_curves
from credtime.store.features import as_tested
from credtime.store.gene_cells import GeneCells, read_gene_cells
from credtime.store.gene_tables import read_table
from credtime.symbols import gene_symbols

_MOST_PANELS = 36


@overload
def gene(adata: AnnData, name: str, *, key: str | None = ..., by: str | None = ..., ax: Axes | None = ...) -> Axes: ...
@overload
def gene(
    adata: AnnData, name: Sequence[str], *, key: str | None = ..., by: str | None = ..., ax: Sequence[Axes] | None = ...
) -> list[Axes]: ...
def gene(
    adata: AnnData, name: str | Sequence[str], *, key: str | None = None, by: str | None = None, ax: Any = None
) -> Axes | list[Axes]:
    """Genes' expression along time, with a curve for each lineage or, after a test with ``covariates``, condition.

    A curve's doubt is shown as a 95% band, or as thin lines for the curve under posterior draws of time.

    Args:
        adata: Data with a result of `switchde`, `trends`, `drivers` or `lineage_differences`.
        name: A gene or a tested feature, or several, each of which gets a panel.
        key: Where that result is. By default the first of those names that is stored; on a tree, `switchde` is last.
        by: A column of ``obs`` with a curve for each of its values.
        ax: The axes to draw on, one for each gene.

    Returns:
        The axes, or for several genes a list of them.

    Example:
        >>> ct.pl.gene(adata, ["Ins1", "Gcg", "Sst", "Ghrl"])
    """
    adata, key = as_tested(adata, key, name)
    key = key or default_key(adata)
    table, record = read_table(adata, key, "switchde", "trends", "drivers", "lineage_differences")
    at, settings = find_genes(adata, name, "name"), record["settings"]
    axes = _axes(len(at), ax)
    by = by or _condition(adata, settings)
    stored = read_curves(adata, key) if by is None and has_curves(adata, key) else None
    seen = read_gene_cells(adata, key, at, logged=stored is None or stored.unit == "log")
    names, member = (seen.lineages, seen.on_lineage) if by is None else _conditions(adata, by, seen.cells)
    colours = np.array([*map(style.colour, range(len(names))), style.GREY])
    owner = np.where((member.sum(axis=1) == 1) & (len(names) > 1), member.argmax(axis=1), -1)
    symbols = gene_symbols(adata.var)
    for panel, position, values in zip(axes, at, seen.values.T, strict=True):
        row = None if record["model"] == "drivers" else table.iloc[position]
        title, shown = style.literal(symbols[position]), np.isfinite(values)
        if by is not None and row is not None and row.get("lineage") in seen.lineages:  # conditions, on one lineage
            title += f" on {style.literal(row['lineage'])}"
            shown &= seen.on_lineage[:, seen.lineages.index(row["lineage"])]
        style.scatter(panel, seen.times[shown, 0], values[shown], c=colours[owner[shown]], alpha=0.3)
        if stored is not None:
            _draw_stored(panel, stored, position, values)
        else:
            switch = row if record["model"] == "switchde" and len(names) == 1 else None
            _draw_refitted(panel, seen, values, member & shown[:, None], switch, not settings.get("published"))
        if row is not None:
            title += f"  ({row['status'].partition(':')[0]})" if np.isnan(row["qval"]) else f"  (q = {row['qval']:.2g})"
        if "features" in settings:
            panel.set_ylabel("value")
        panel.set_title(title, fontsize=10)
        panel.set_xlabel(style.literal(settings["time_key"]))
    if len(names) > 1:
        _key(axes, names, own_figure=ax is None)
    return axes[0] if isinstance(name, str) else axes


def _axes(count: int, ax: Any) -> list[Axes]:
    if not 0 < count <= _MOST_PANELS:
        raise InputError(f"name has {count} genes. Give 1 to {_MOST_PANELS}, or draw many with ct.pl.cascade.")
    if ax is None:
        return [style.axes(None)] if count == 1 else style.panels(count, columns=2 if count == 4 else 3)
    if len(given := np.ravel(ax)) != count:
        raise InputError(f"ax has {len(given)} axes for {count} genes. Give one for each, or leave ax out.")
    return [style.axes(one) for one in given]


def _key(axes: list[Axes], names: Sequence[str], own_figure: bool) -> None:
    """Beside the plots, and never on them."""
    handles = [Line2D([], [], color=style.colour(i), lw=2.2, label=style.literal(n)) for i, n in enumerate(names)]
    columns = len(names) // 20 + 1
    if own_figure and len(axes) > 1:
        axes[0].figure.legend(handles=handles, loc="outside right upper", frameon=False, fontsize=9, ncols=columns)
    else:
        style.legend(axes[-1], handles, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)


def _draw_stored(ax: Axes, curves: Curves, gene: int, values: Array) -> None:
    for lineage, time in enumerate(curves.times):
        band = curves.lower[gene, lineage], curves.upper[gene, lineage]
        ax.fill_between(time, *band, color=style.colour(lineage), alpha=0.25, linewidth=0)
        _draw_line(ax, time, curves.mean[gene, lineage], style.colour(lineage))
    ax.set_ylabel("log expression" if curves.unit == "log" else "normalised count")
    if curves.unit == "counts":
        top = max(float(values.max(initial=0)), 1)
        steps = [1, 2, 5] if top < 30 else [1, 3] if top < 1000 else [1]
        ax.set_yscale("function", functions=(lambda y: np.log1p(np.maximum(y, -0.9)), np.expm1))
        ax.yaxis.set_major_locator(FixedLocator([0, *np.outer(10 ** np.arange(9), steps).ravel()]))
        ax.yaxis.set_minor_locator(NullLocator())
        ax.set_ylim(np.expm1(np.log1p(top) * np.array([-0.03, 1.03])))


def _draw_refitted(
    ax: Axes, seen: GeneCells, values: Array, member: Array, switch: pd.Series | None, baseline: bool
) -> None:
    for number, cells in enumerate(member.T):
        if cells.sum() < 5 or np.ptp(seen.times[cells, 0]) == 0:
            continue
        grid, curves = refit_curves(values[cells], seen.times[cells], seen.period, switch is not None, baseline)
        if switch is not None and np.isfinite(switch.get("t0", np.nan)):
            curves[0] = switch_curves(switch.to_frame().T, grid, seen.period)[0]
            span = np.clip([switch["t0_lower"], switch["t0_upper"]], grid[0], grid[-1])
            ax.axvspan(*span, color=style.ORANGE, alpha=0.2, linewidth=0, zorder=0)
        if len(curves) > 1 and (switch is None or not {"lambda", "on_for"} & set(switch.index)):
            ax.plot(grid, curves[1:].T, color=style.colour(number), linewidth=0.5, alpha=0.3)
        _draw_line(ax, grid, curves[0], style.colour(number))
    ax.set_ylabel("log expression")


def _draw_line(ax: Axes, time: Array, curve: Array, colour: str) -> None:
    ax.plot(time, curve, color="white", linewidth=3.2)
    ax.plot(time, curve, color=colour, linewidth=2)


def _condition(adata: AnnData, settings: Mapping[str, Any]) -> str | None:
    """The covariate of the test, if it is one column with a few values."""
    name = str(settings.get("covariates", "")).strip("`")
    return name if name in adata.obs and adata.obs[name].nunique() <= len(style.PALETTE) else None


def _conditions(adata: AnnData, by: str, cells: Array) -> tuple[tuple[str, ...], Array]:
    """The values of a column, and which cells count for each. A cell with no value counts for all."""
    labels = pd.Categorical(column(adata.obs, by, "by")).remove_unused_categories()
    if not 0 < len(labels.categories) <= len(style.PALETTE):
        raise InputError(
            f"by={by!r} has {len(labels.categories):,} values. Name a column with 1 to {len(style.PALETTE)}."
        )
    codes = labels.codes[cells, None]
    return tuple(map(str, labels.categories)), (codes == np.arange(len(labels.categories))) | (codes < 0)
