"""Genes along time: their cells, and their curves on every lineage."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, TypedDict, Unpack, overload

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, NullLocator

from credtime.arguments import as_names, chosen_names
from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.genes.switches.describe import switch_curves
from credtime.genes.traces import refit_curves
from credtime.inputs.genes import find_genes
from credtime.models.trajectory.graph import Graph
from credtime.pl import _style as style
from credtime.pl._gene_conditions import against_control, column_groups, read_responses, tested_column
from credtime.pl._gene_titles import COMPARING, rows_of_gene, shown_test
from credtime.pl._left_out import without_cells
from credtime.store.curves import Curves, default_key, has_curves, read_curves
from credtime.store.features import as_tested
from credtime.store.gene_cells import GeneCells, read_gene_cells
from credtime.store.gene_tables import read_table
from credtime.store.records import find_record
from credtime.store.slots import fit_key
from credtime.symbols import gene_symbols

_MOST_PANELS = 36
_FEWEST_LINES = 8  # of text, in the height of a panel whose title names the test


class _Options(TypedDict, total=False):
    key: str | None
    lineage: str | Sequence[str] | None
    by: str | None
    condition: str | None
    palette: style.Palette
    legend_loc: str | None
    size: float | None
    title: str | None


@overload
def gene(adata: AnnData, name: str, *, ax: Axes | None = ..., **options: Unpack[_Options]) -> Axes: ...
@overload
def gene(
    adata: AnnData, name: Sequence[str], *, ax: Axes | Sequence[Axes] | None = ..., **options: Unpack[_Options]
) -> list[Axes]: ...
def gene(
    adata: AnnData,
    name: str | Sequence[str],
    *,
    key: str | None = None,
    lineage: str | Sequence[str] | None = None,
    by: str | None = None,
    condition: str | None = None,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Any = None,
) -> Axes | list[Axes]:
    """Genes' expression along time, with a curve for each lineage or, after a test with ``covariates``, condition.

    A curve's doubt is shown as a 95% band, or as thin lines for the curve under posterior draws of time. The title
    names the test of what is drawn, with its q-value. An orange band is the 95% interval of the switch's time.

    Args:
        adata: Data with a result of `switchde`, `trends`, `drivers` or `lineage_differences`.
        name: A gene or a tested feature, or several, each of which gets a panel.
        key: Where that result is. By default the first of those names that is stored; on a tree, `switchde` is last.
        lineage: Show only these lineages or routes. Where the test compares them, the others' curves stay in grey.
        by: A column of ``obs`` with a curve for each of its values.
        condition: After a test with ``control``, the condition to draw against it. By default each gene's surest.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: The axes to draw on: one for each gene, or one for all.

    Returns:
        The axes, or for several genes a list of them.

    Example:
        >>> ct.pl.gene(adata, ["Ins1", "Gcg", "Sst", "Ghrl"])
        >>> ct.pl.gene(adata, "Ins1", lineage="Beta")
        >>> ct.pl.gene(adata, "Ins1", condition="Pdx1")
    """
    adata, key = as_tested(adata, key, name)
    key = key or default_key(adata)
    table, record = read_table(adata, key, "switchde", "trends", "drivers", "lineage_differences")
    at, settings = find_genes(adata, name, "name"), record["settings"]
    if not 0 < len(at) <= _MOST_PANELS:
        raise InputError(f"name has {len(at)} genes. Give 1 to {_MOST_PANELS}, or draw many with ct.pl.cascade.")
    responses, group = read_responses(adata, record, at, condition, by), None
    names: tuple[str, ...]
    if responses:
        names, group = against_control(responses)
    by = settings["covariates"] if responses else by or tested_column(adata, settings)
    stored = read_curves(adata, key) if by is None and has_curves(adata, key) else None
    seen = read_gene_cells(adata, key, at, logged=stored is None or stored.unit == "log", group=group)
    present = _lineages(adata, settings["time_key"], seen, None)
    chosen = _lineages(adata, settings["time_key"], seen, lineage)
    if by is None:
        names, member = seen.lineages, seen.on_lineage
        shades = style.colours(names, palette, style.lineage_colours(adata, settings["time_key"], names))
    elif responses:
        shades = style.colours(names, palette, {names[0]: style.GREY, names[1]: style.VERMILION})
    else:
        names, member, shades = column_groups(adata, by, seen.cells, palette)
    whole, axes = style.panels(
        ax,
        len(at),
        (5.5, 4.0) if len(at) == 1 else (3.8, 3.0),
        2 if len(at) == 4 else 3,
        title=title,
        legend_loc=legend_loc,
        size=size,
    )
    symbols, keyed = gene_symbols(adata.var), dict[str, Line2D]()
    for panel, position, values, response in zip_longest(axes, at, seen.values.T, responses):
        rows = rows_of_gene(table, record, adata.var_names[position], position)
        own = chosen
        if response is not None:
            own = response.lineages(chosen) if lineage is None else chosen
            member = np.column_stack([response.is_control, response.is_own])[seen.cells]
        elif by is not None and lineage is None and len(rows) == 1 and rows.iloc[0].get("lineage") in chosen:
            own = [rows.iloc[0]["lineage"]]  # conditions are compared on one lineage at a time
        shown = np.isfinite(values) & seen.on_lineage[:, np.isin(seen.lineages, own)].any(axis=1)
        is_drawn = np.isin(names, own) if by is None else (member & shown[:, None]).any(axis=0)
        drawn = {int(i): shades[i] for i in np.flatnonzero(is_drawn)}
        others = [i for i, each in enumerate(names) if by is None and record["model"] in COMPARING and each in present]
        grey = {i: style.PALE for i in others if i not in drawn}
        for cells in [shown] if response is None else shown & member.T:  # a condition's few cells go on top
            _draw_cells(panel, seen.times[cells, 0], values[cells], member[cells] & is_drawn, shades, len(names) > 1)
        if response is not None:
            response.mark_stretch(panel)
        if stored is not None:
            lines = _draw_stored(panel, stored, position, values[shown], grey | drawn)
        else:
            is_switch = record["model"] == "switchde" and by is None and [rows.iloc[0].get("lineage", own[0])] == own
            switch = rows.iloc[0] if is_switch else None
            lines = _draw_refitted(panel, seen, values, member & shown[:, None], drawn, switch, settings)
        for i, line in lines.items():
            line.set_label(style.literal(names[i], 40) if i in drawn else "others")
            keyed[str(line.get_label())] = line
        if "features" in settings:
            panel.set_ylabel("Value")
        panel.set_xlabel(style.time_label(settings["time_key"]))
        is_part = len(own) == 1 < len(seen.lineages) or (response is not None and own != chosen)
        where = f" on {style.literal(' + '.join(own))}" if is_part else ""
        # A panel too small to name the test gives no q-value, which could be taken for another test's.
        tests = shown_test(rows, record, own, by) if response is None else [response.test]
        if style.lines_of_text(panel) < _FEWEST_LINES:
            tests = [] if response is None else [style.literal(response.condition, 24)]
        first = style.literal(symbols[position]) + ("" if where in "".join(tests) else where)
        style.heading(panel, "\n".join([first, *tests]))
    if len(keyed) > 1:
        _key(whole, axes, list(keyed.values()), by, ax is None and len(at) > 1 and legend_loc == "auto")
    if whole is not None:
        whole.set(xlabel=axes[0].get_xlabel(), ylabel=axes[0].get_ylabel())
        for panel in axes:
            panel.set(xlabel="", ylabel="")
    return axes[0] if isinstance(name, str) else axes


def _lineages(adata: AnnData, time_key: str, seen: GeneCells, wanted: str | Sequence[str] | None) -> list[str]:
    """The ``wanted`` ones, or by default all that have cells. A lineage stands for all the routes to it."""
    names, empty = list(seen.lineages), without_cells(adata, time_key)
    present = [name for name, cells in zip(names, seen.on_lineage.T, strict=True) if cells.any() and name not in empty]
    if wanted is None:
        return present or names
    if names == [""]:
        raise InputError(
            f"lineage={wanted!r} cannot be shown, since the test did not tell lineages apart. Leave it out."
        )
    graph = Graph.of(find_record(adata, fit_key(adata, time_key)) or {})
    chosen = []
    for name in as_names(wanted):
        routes = [route for route in (graph.routes_to(name) if graph else []) if route in names]
        meant = chosen_names(names, routes if routes and name not in names else name, "lineage")
        if not set(meant) & set(present):
            raise InputError(f"lineage={name!r} has no cells in this data. Choose among {listing(present)}.")
        chosen += meant
    return [name for name in present if name in chosen]


def _key(whole: Axes | None, axes: list[Axes], lines: list[Line2D], by: str | None, beside_all: bool) -> None:
    """One for all the panels."""
    lines, title = sorted(lines, key=lambda line: line.get_label() == "others"), style.literal(by or "")
    if beside_all:
        columns = int(len(lines) / (0.7 * style.lines_of_text(axes[0]))) + 1
        axes[0].figure.legend(handles=lines, title=title, loc="outside right upper", frameon=False, ncols=columns)
    else:
        style.legend(whole or axes[-1], lines, title, places=None if whole is None else [])


def _draw_cells(ax: Axes, times: Array, values: Array, member: Array, shades: list[str], is_coloured: bool) -> None:
    """A cell that counts for several curves is grey."""
    owner = np.where((member.sum(axis=1) == 1) & is_coloured, member.argmax(axis=1), -1)
    style.scatter(ax, times, values, c=to_rgba_array([*shades, style.GREY])[owner], alpha=0.3)


def _draw_stored(ax: Axes, curves: Curves, gene: int, values: Array, shades: dict[int, str]) -> dict[int, Line2D]:
    lines = {}
    for lineage, shade in shades.items():
        band = curves.lower[gene, lineage], curves.upper[gene, lineage]
        ax.fill_between(curves.times[lineage], *band, color=shade, alpha=0.25, linewidth=0)
        lines[lineage] = style.curve(ax, curves.times[lineage], curves.mean[gene, lineage], color=shade)
    ax.set_ylabel("Log expression" if curves.unit == "log" else "Normalised count")
    if curves.unit == "counts":
        top = max(values.max(initial=1), np.fmax.reduce(curves.mean[gene, list(shades)], axis=None, initial=1))
        lines_a_decade = style.lines_of_text(ax) / np.log10(1 + top)
        steps = [1, 2, 5] if lines_a_decade > 10 else [1, 3] if lines_a_decade > 5 else [1]
        ax.set_yscale("function", functions=(_log_count, np.expm1))
        ax.yaxis.set_major_locator(FixedLocator([0, *np.outer(10 ** np.arange(9), steps).ravel()]))
        ax.yaxis.set_minor_locator(NullLocator())
        ax.set_ylim(np.expm1(np.log1p(top) * np.array([-0.03, 1.03])))
    return lines


def _log_count(count: Array) -> Array:
    return np.log1p(np.maximum(count, -0.9))


def _draw_refitted(
    ax: Axes,
    seen: GeneCells,
    values: Array,
    member: Array,
    shades: dict[int, str],
    switch: pd.Series | None,
    settings: Mapping[str, Any],
) -> dict[int, Line2D]:
    lines, baseline = {}, not settings.get("published")
    for number, shade in shades.items():
        cells = member[:, number]
        if cells.sum() < 5 or np.ptp(seen.times[cells, 0]) == 0:  # its dots still need a key
            lines[number] = style.key_dot("", shade)
            continue
        grid, curves = refit_curves(values[cells], seen.times[cells], seen.period, switch is not None, baseline)
        if switch is not None and np.isfinite(switch.get("t0", np.nan)):
            curves[0] = switch_curves(switch.to_frame().T, grid, seen.period)[0]
            span = np.clip([switch["t0_lower"], switch["t0_upper"]], grid[0], grid[-1])
            ax.axvspan(*span, color=style.ORANGE, alpha=0.2, linewidth=0, zorder=0)
        if len(curves) > 1 and (switch is None or not {"lambda", "on_for"} & set(switch.index)):
            ax.plot(grid, curves[1:].T, color=shade, linewidth=style.line(0.3), alpha=0.3)
        lines[number] = style.curve(ax, grid, curves[0], color=shade)
    ax.set_ylabel("Log expression")
    return lines
