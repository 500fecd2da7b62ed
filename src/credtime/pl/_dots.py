"""Cells as coloured dots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from credtime.arrays import Array
from credtime.errors import InputError, nearest
from credtime.inputs.expression import read_as_fitted
from credtime.inputs.genes import match_genes
from credtime.labels import OUTSIDE, UNDECIDED
from credtime.models.trajectory.graph import Graph
from credtime.pl import _style as style
from credtime.prepare.formula.design import column
from credtime.runtime.blocks import dense
from credtime.store.arrows import Arrow
from credtime.store.identity import absent_routes
from credtime.store.records import fit_behind, read_settings
from credtime.store.slots import fit_key, outside_cells, own_chances, own_routes
from credtime.symbols import gene_symbols

_MOST_LABELS = 30  # that have colours of their own, unless the user gives more


def time_label(key: str) -> str:
    return {"pseudotime": "Pseudotime", "pseudotime_clock": "Age"}.get(key) or style.literal(key)


def draw_arrows(ax: Axes, arrows: Sequence[Arrow]) -> None:
    for tail, head, colour, label in arrows:
        look = {"arrowstyle": "simple", "facecolor": colour, "edgecolor": "white", "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(head), tuple(tail), arrowprops=look, annotation_clip=False)
        style.label(ax, label, ((tail[0] + head[0]) / 2, max(tail[1], head[1])), color=colour)


def without_cells(adata: AnnData, time_key: str) -> set[str]:
    """The lineages and routes whose cells have been left out since the fit, or that are no cell's likeliest."""
    key = fit_key(adata, time_key)
    routes, record = own_routes(adata, key), fit_behind(adata, key) if key in adata.obs else None
    if routes is None or record is None:
        return set()
    known = np.isfinite(adata.obs[key].to_numpy(float))
    is_likeliest = np.bincount(routes.to_numpy().argmax(axis=1)[known], minlength=routes.shape[1]) > 0
    empty = {*absent_routes(adata, key, record, known), *map(str, routes.columns[~is_likeliest])}
    graph = Graph.of(record)
    return empty | {name for name in (graph.lineages if graph else ()) if graph and set(graph.routes_to(name)) <= empty}


def stored_colours(adata: AnnData, key: str, color: str) -> dict[str, str]:
    """Those of the labels in a column, which may be the lineages of the fit under ``key``."""
    if color == f"{fit_key(adata, key)}_lineage":
        return {UNDECIDED: style.GREY} | style.lineage_colours(adata, key)
    return style.column_colours(adata, color)


def read_colours(adata: AnnData, key: str, color: str, cells: Array) -> tuple[pd.Series, dict[str, Any]]:
    """These cells' values in a column of ``obs``, a gene, a fate or a route, and the ``scale`` for `colour_cells`."""
    fates = own_chances(adata, key)
    if color in adata.obs:
        return column(adata.obs, color, "color").iloc[cells], {"stored": stored_colours(adata, key, color)}
    # A lineage that is named after its marker shows the gene. `pl.fates` shows its fate.
    if (gene := match_genes(adata.var, [color]))[0] >= 0:
        symbol = gene_symbols(adata.var)[gene[0]]
        return pd.Series(log_expression(adata, key, gene)[cells], name=f"{symbol}, log expression"), {}
    if color in fates:
        return fates[color].iloc[cells].rename(f"probability of {color}"), {"vmin": 0, "vmax": 1}
    if any(str(name).casefold() == str(color).casefold() for name in adata.obs):
        values = column(adata.obs, color, "color")
        return values.iloc[cells], {"stored": stored_colours(adata, key, str(values.name))}
    names = [*adata.obs, *fates, *gene_symbols(adata.var)]
    raise InputError(f"color={color!r} is not a column of obs, a gene or a lineage. Nearest: {nearest(color, names)}.")


def log_expression(adata: AnnData, key: str, gene: Array) -> Array:
    """Of the gene at this one position, as the fit under ``key`` read it."""
    expression = read_as_fitted(adata, read_settings(adata, key), named=list(adata.var_names[gene]), fewest_cells=1)
    return dense(expression.logged(gene).load())[:, 0]


def label_colours(
    values: pd.Series, palette: style.Palette, stored: Mapping[str, str] | None, rest: str = "other"
) -> tuple[Array, dict[str, str]]:
    """Each cell's entry in the key, and those entries with their colours. Only labels that occur have one."""
    labels = pd.Categorical(values)
    names = [str(name) for name in labels.categories]
    counts = np.bincount(labels.codes[labels.codes >= 0], minlength=len(names))
    # Where colours would repeat, the rarest labels share grey.
    is_given = palette is not None or set(names) <= set(stored or ())
    named = np.sort(np.argsort(-counts, kind="stable")[: None if is_given else _MOST_LABELS])
    shades = style.colours([names[i] for i in named], palette, stored)
    key = {names[i]: shade for i, shade in zip(named, shades, strict=True) if counts[i]}
    entries = pd.Index(list(key), dtype=object).get_indexer(pd.Index([*names, None], dtype=object))[labels.codes]
    if (entries < 0).any():
        given = {name: shade for name, shade in (stored or {}).items() if name == rest}
        key.setdefault(
            rest,
            style.colours([rest], palette if isinstance(palette, Mapping) else None, {rest: style.GREY} | given)[0],
        )
        entries[entries < 0] = list(key).index(rest)
    return entries, key


def colour_cells(
    ax: Axes,
    points: Array,
    values: pd.Series,
    scale: dict[str, Any],
    palette: style.Palette,
    rest: str = "other",
    outside: Array | None = None,
    has_key: bool = True,
    **dots: Any,
) -> None:
    """Numbers get a colour bar with these ``scale`` settings. Labels get a key, in the colours ``scale["stored"]``.

    A cell that is ``outside`` is pale grey, unless it has a value to show, such as a cell type or a gene's.
    """
    title, handles, scale = style.literal(values.name), [], dict(scale)
    stored = scale.pop("stored", None)
    places = np.zeros((0, 2))
    if outside is not None and (is_grey := outside & (values.isna() | values.isin([OUTSIDE])).to_numpy()).any():
        dots.setdefault("s", style.dot_size(ax, len(points)))
        style.scatter(ax, *points[is_grey].T, color=style.PALE, s=dots["s"], zorder=0.9)
        handles, places = [style.key_dot(OUTSIDE, style.PALE)], np.median(points[is_grey], axis=0, keepdims=True)
        points, values = points[~is_grey], values[~is_grey]
        dots = {name: value[~is_grey] if np.ndim(value) else value for name, value in dots.items()}
    if values.dtype.kind in "fiu":
        scale["cmap"] = style.colour_map(palette, scale.get("cmap"))
        drawn = style.scatter(ax, *points.T, c=values.to_numpy(float, na_value=np.nan), **(dots | scale))
        style.colourbar(ax, drawn, title)
        style.legend(ax, handles, places=places)
        return
    entries, key = label_colours(values, palette, stored, rest)
    style.scatter(ax, *points.T, c=to_rgba_array(list(key.values()))[entries], **dots)
    if has_key:
        named = [style.key_dot(style.literal(name), shade) for name, shade in key.items()]
        middles = pd.DataFrame(points).groupby(entries).median().to_numpy()
        style.legend(ax, [*named, *handles], title, np.vstack([middles, places]))


def say_outside(ax: Axes, adata: AnnData, key: str) -> None:
    """Above a plot over time, in which those cells have no place."""
    if count := outside_cells(adata, key).sum():
        ax.set_title(f"{count:,} outside, not shown", loc="right", fontsize="medium", color=style.GREY)
        if ax.get_title():  # which then stands a line higher
            ax.set_title(ax.get_title() + "\n")
