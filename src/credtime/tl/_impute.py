"""What the zeros hide, under the zero-inflated sigmoid."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.errors import InputError
from credtime.genes.switches.describe import switch_curves
from credtime.inputs.genes import find_genes
from credtime.inputs.lineages import read_lineage
from credtime.store.curves import read_values
from credtime.store.gene_tables import read_table
from credtime.store.timing import timing_of_test


def impute(adata: AnnData, *, genes: str | Sequence[str] | None = None, key: str = "switchde") -> pd.DataFrame:
    """Log expression in which each zero is replaced by the value that it is expected to hide.

    That value is ``mean(t) / (1 + 2·lambda·sigma2)``. Imputed values are for pictures: do not test them.

    Args:
        adata: Data on which ``switchde(zero_inflated=True)`` has run. It is not changed.
        genes: The genes to return. By default all that were tested.
        key: Where that result is stored.

    Returns:
        Cells × genes. Zeros stay in a gene that was not tested, and in a cell that is not on the gene's lineage.

    Example:
        >>> genes = ct.tl.switchde(adata, zero_inflated=True)
        >>> filled = ct.tl.impute(adata, genes=["MYOG", "CDK1"])
    """
    table, record = read_table(adata, key, "switchde")
    settings = record["settings"]
    if "lambda" not in table:
        raise InputError(f"{key!r} has no model of the zeros. Run ct.tl.switchde(zero_inflated=True) first.")
    chosen = np.flatnonzero(table["lambda"].notna()) if genes is None else find_genes(adata, genes, "genes")
    table, timing = table.iloc[chosen], timing_of_test(adata, record)
    values = read_values(adata, key, chosen, np.ones(adata.n_obs, bool), logged=True)
    placed = read_lineage(adata, timing, settings.get("lineage")).pooled
    for at, (_, row) in enumerate(table.iterrows()):
        if np.isfinite(row["lambda"]):
            lineage = placed.lineages.index(row["lineage"]) if row.get("lineage") else 0
            zeros = np.flatnonzero((values[:, at] == 0) & placed.cells_on(lineage, 0))
            mean = switch_curves(row.to_frame().T, timing.time[zeros], timing.period)[0]
            values[zeros, at] = mean / (1 + 2 * row["lambda"] * row["sigma2"])
    return pd.DataFrame(values, adata.obs_names, table.index)
