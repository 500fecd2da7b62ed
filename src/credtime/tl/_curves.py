"""The fitted curves of genes, as a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.inputs.genes import find_genes
from credtime.runtime.machine import require_memory
from credtime.store.curves import read_curves
from credtime.store.features import as_tested
from credtime.symbols import with_symbols


def curves(adata: AnnData, *, genes: str | Sequence[str] | None = None, key: str | None = None) -> pd.DataFrame:
    """Each gene's curve and 95% band on every lineage, from its first cells to its last.

    Args:
        adata: Data with a result of `trends`, `drivers` or `lineage_differences`. It is not changed.
        genes: The genes to return. By default all.
        key: Where that result is. By default the first of those names that is stored.

    Returns:
        A row for each ``gene``, ``lineage`` and ``time``, with ``mean``, ``lower`` and ``upper``. For counts these are
        the mean count in a typical cell. A line has one lineage, with no name.

    Example:
        >>> ct.tl.trends(adata)
        >>> ct.tl.curves(adata, genes="Ins1").pivot(index="time", columns="lineage", values="mean")
    """
    adata, key = as_tested(adata, key, genes)
    stored = read_curves(adata, key)
    at = np.arange(adata.n_vars) if genes is None else find_genes(adata, genes, "genes")
    require_memory(80.0 * len(at) * stored.times.size, "The table of curves", "Name fewer genes with genes=.")
    gene, lineage, step = np.nonzero(np.isfinite(stored.mean[at]))
    columns = {
        "gene": adata.var_names.to_numpy(object)[at[gene]],
        "lineage": np.array(stored.lineages, object)[lineage],
        "time": stored.times[lineage, step],
    }
    bands = {name: getattr(stored, name)[at[gene], lineage, step] for name in ("mean", "lower", "upper")}
    return with_symbols(pd.DataFrame(columns | bands), adata.var)
