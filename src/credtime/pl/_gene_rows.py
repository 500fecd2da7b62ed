"""What the plots with a row for each gene share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arrays import Array
from credtime.inputs.genes import find_genes
from credtime.pl import _style as style
from credtime.store.gene_tables import changing_genes, worth_showing

_MOST_LABELS = 60
_LINES_AROUND = 2  # of text, below the rows


def chosen_genes(adata: AnnData, table: pd.DataFrame, genes: Sequence[str] | None, most: int) -> Array:
    """The named genes that were tested, or else the best of those that change."""
    at = changing_genes(table, most) if genes is None else find_genes(adata, genes, "genes")
    has_a_curve = table["pval_time" if "pval_time" in table else "pval"].notna().to_numpy() | worth_showing(table)
    return at[has_a_curve[at]]


def rows_that_fit(ax: Axes | None, most: int | None, usual: int) -> int:
    """``most`` if it is given. Otherwise the ``usual`` number, or as many as can be named on the user's axes."""
    if most is not None or not isinstance(ax, Axes):
        return usual if most is None else most
    return int(np.clip(style.lines_of_text(ax) - _LINES_AROUND, 3, usual))


def name_rows(ax: Axes, names: Sequence[str] | pd.Index | pd.Series) -> None:
    if len(names) > _MOST_LABELS:
        ax.set(yticks=[], ylabel=f"{len(names):,} genes")
    else:
        style.name_ticks(ax, names)


def height(n_rows: int) -> float:
    return float(np.clip(1.2 + 0.15 * n_rows, 2.2, 8))


def say_none(ax: Axes, text: str = "No gene changes significantly") -> Axes:
    ax.set(xticks=[], yticks=[])
    style.label(ax, text, (np.mean(ax.get_xlim()), np.mean(ax.get_ylim())), (0, 0), widest=0.85)
    ax.set_axis_off()
    return ax
