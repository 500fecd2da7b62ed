"""Cells as coloured dots."""

from collections.abc import Mapping
from typing import Any, NamedTuple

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
from credtime.pl import _style as style
from credtime.prepare.formula.design import column
from credtime.runtime.blocks import dense
from credtime.store.records import read_settings
from credtime.store.slots import fit_key, own_chances
from credtime.symbols import gene_symbols

_MOST_LABELS = 30  # that have colours of their own, unless the user gives more


class Colouring(NamedTuple):
    """What the cells are coloured by. The name of the ``values`` is the title of the key."""

    values: pd.Series
    # For labels:
    stored: Mapping[str, str] = {}  # their colours, unless the caller gives a palette
    rest: str = "other"  # the name of the cells with no label, or a rare one
    # For numbers:
    limits: tuple[float | None, float | None] = (None, None)
    colour_map: str | None = None

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind in "fiu"


def read_colouring(adata: AnnData, key: str, color: str, cells: Array) -> Colouring:
    """By a column of ``obs``, a gene, a fate or a route."""
    fates = own_chances(adata, key)
    if color not in adata.obs:
        # A lineage that is named after its marker shows the gene. `pl.fates` shows its fate.
        if (gene := match_genes(adata.var, [color]))[0] >= 0:
            symbol = gene_symbols(adata.var)[gene[0]]
            return Colouring(pd.Series(log_expression(adata, key, gene)[cells], name=f"{symbol}, log expression"))
        if color in fates:
            return by_chance(fates[color].iloc[cells])
        if not any(str(name).casefold() == str(color).casefold() for name in adata.obs):
            near = nearest(color, [*adata.obs, *fates, *gene_symbols(adata.var)])
            raise InputError(f"color={color!r} is not a column of obs, a gene or a lineage. Nearest: {near}.")
    values = column(adata.obs, color, "color").iloc[cells]
    if values.name == f"{fit_key(adata, key)}_lineage":
        return by_lineage(adata, key, values)._replace(rest="other")
    stored = style.column_colours(adata, values.name)
    return Colouring(values.rename("Pseudotime") if values.name == "pseudotime" else values, stored)


def by_lineage(adata: AnnData, key: str, lineages: pd.Series) -> Colouring:
    """A cell with no lineage is undecided."""
    return Colouring(lineages, {UNDECIDED: style.GREY} | style.lineage_colours(adata, key), UNDECIDED)


def by_chance(chance: pd.Series) -> Colouring:
    return Colouring(chance.rename(f"Probability of {chance.name}"), limits=(0, 1))


def log_expression(adata: AnnData, key: str, gene: Array) -> Array:
    """Of the gene at this one position, as the fit under ``key`` read it."""
    expression = read_as_fitted(adata, read_settings(adata, key), named=list(adata.var_names[gene]), fewest_cells=1)
    return dense(expression.logged(gene).load())[:, 0]


def label_colours(colouring: Colouring, palette: style.Palette) -> tuple[Array, dict[str, str]]:
    """Each cell's entry in the key, and those entries with their colours. Only labels that occur have one."""
    labels, stored, rest = pd.Categorical(colouring.values), colouring.stored, colouring.rest
    names = [str(name) for name in labels.categories]
    counts = np.bincount(labels.codes[labels.codes >= 0], minlength=len(names))
    # Where colours would repeat, the rarest labels share grey.
    is_given = palette is not None or set(names) <= set(stored)
    named = np.sort(np.argsort(-counts, kind="stable")[: None if is_given else _MOST_LABELS])
    shades = style.colours([names[i] for i in named], palette, stored)
    key = {names[i]: shade for i, shade in zip(named, shades, strict=True) if counts[i]}
    entries = pd.Index(list(key), dtype=object).get_indexer(pd.Index([*names, None], dtype=object))[labels.codes]
    if (entries < 0).any():
        by_name = palette if isinstance(palette, Mapping) else None
        key.setdefault(rest, style.colours([rest], by_name, {rest: style.GREY, **stored})[0])
        entries[entries < 0] = list(key).index(rest)
    return entries, key


def colour_cells(
    ax: Axes,
    points: Array,
    colouring: Colouring,
    palette: style.Palette,
    *,
    outside: Array | None = None,
    has_key: bool = True,
    **dots: Any,
) -> None:
    """Numbers get a colour bar, and labels a key. ``dots`` go to `scatter`.

    A cell that is ``outside`` is pale grey, unless it has a value to show, such as a cell type or a gene's.
    """
    values = colouring.values
    title = style.literal(values.name)
    handles, places = [], np.zeros((0, 2))
    if outside is not None and (is_grey := outside & (values.isna() | values.isin([OUTSIDE])).to_numpy()).any():
        dots.setdefault("s", style.dot_size(ax, len(points)))
        style.scatter(ax, *points[is_grey].T, color=style.PALE, s=dots["s"], zorder=0.9)
        handles, places = [style.key_dot(OUTSIDE, style.PALE)], np.median(points[is_grey], axis=0, keepdims=True)
        points, values = points[~is_grey], values[~is_grey]
        dots = {name: value[~is_grey] if np.ndim(value) else value for name, value in dots.items()}
    if colouring.is_numeric:
        low, high = colouring.limits
        dots |= {"cmap": style.colour_map(palette, colouring.colour_map), "vmin": low, "vmax": high}
        drawn = style.scatter(ax, *points.T, c=values.to_numpy(float, na_value=np.nan), **dots)
        style.colourbar(ax, drawn, title)
        style.legend(ax, handles, places=places)
        return
    entries, key = label_colours(colouring._replace(values=values), palette)
    style.scatter(ax, *points.T, c=to_rgba_array(list(key.values()))[entries], **dots)
    if has_key:
        named = [style.key_dot(style.literal(name), shade) for name, shade in key.items()]
        middles = pd.DataFrame(points).groupby(entries).median().to_numpy()
        style.legend(ax, [*named, *handles], title, np.vstack([middles, places]))
