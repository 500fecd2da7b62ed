"""Where the cells of a condition pile up or go missing."""

import re

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arguments import chosen_names
from credtime.errors import InputError
from credtime.genes.core.null import LEVEL
from credtime.labels import UNDECIDED
from credtime.pl import _style as style
from credtime.store.gene_tables import read_table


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
    term = chosen_names(list(table["term"].astype(str).unique()), term, "term")[0]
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
