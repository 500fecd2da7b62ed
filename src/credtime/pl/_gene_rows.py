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


def chosen_genes(adata: AnnData, table: pd.DataFrame, genes: Sequence[str] | None, most: int) -> Array:
    """The named genes that were tested, or else the best of those that change."""
    at = changing_genes(table, most) if genes is None else find_genes(adata, genes, "genes")
    has_a_curve = table["pval_time" if "pval_time" in table else "pval"].notna().to_numpy() | worth_showing(table)
    return at[has_a_curve[at]]


def name_rows(ax: Axes, names: Sequence[str] | pd.Index | pd.Series) -> None:
    if len(names) > _MOST_LABELS:
        ax.set(yticks=[], ylabel=f"{len(names):,} genes")
    else:
        labels = [style.literal(name, 36) for name in names]
        ax.set_yticks(range(len(names)), labels, fontsize=8 if len(names) <= 40 else 6.5)


def height(n_rows: int) -> float:
    return float(np.clip(1.2 + 0.13 * n_rows, 2.2, 7))


def say_none(ax: Axes, text: str = "No gene changes significantly") -> Axes:
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax
