"""The probability that one cell comes before another."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from credtime.arguments import as_names
from credtime.errors import InputError, listing, nearest
from credtime.genes.precedence import MOST_BY_DEFAULT, precedence
from credtime.store.draws import read_draws
from credtime.store.records import read_settings
from credtime.store.slots import inside_cells


def cell_order(adata: AnnData, *, cells: Sequence[str] | None = None, time_key: str = "pseudotime") -> pd.DataFrame:
    """The probability that each cell comes before each other one, over the joint posterior draws.

    Args:
        adata: Data with a fit.
        cells: The names of the cells to compare. By default all that have a time, if there are at most 2,000.
        time_key: Where the fit is.

    Returns:
        Cells × cells: the probability that the row comes before the column. NaN for a cell that is outside.

    Example:
        >>> ct.tl.trajectory(adata, root="cell1")
        >>> ct.tl.cell_order(adata, cells=["cell7", "cell8"])
    """
    draws = read_draws(adata, time_key)
    chosen = inside_cells(adata, time_key)
    if cells is None and len(chosen) > MOST_BY_DEFAULT:
        raise InputError(f"The table for {len(chosen):,} cells would be very large. Name some of them with cells=.")
    if cells is not None:
        names = as_names(cells)
        chosen = adata.obs_names.get_indexer_for(names)
        if (chosen < 0).any():
            absent = [name for name in names if name not in adata.obs_names]
            raise InputError(f"cells: {listing(absent)} not found. Nearest: {nearest(absent[0], adata.obs_names)}.")
    return precedence(draws[chosen], adata.obs_names[chosen], read_settings(adata, time_key).get("period"))
