"""The probability that one gene switches before another, or that one cell comes before another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing, nearest
from credtime.genes.null import LEVEL
from credtime.inputs.genes import find_genes
from credtime.machine import require_memory
from credtime.results.stored import find_record, read_record
from credtime.tl._gene_table import read_table

_MOST_BY_DEFAULT = 2_000


def gene_order(adata: AnnData, *, genes: Sequence[str] | None = None, key: str | None = None) -> pd.DataFrame:
    """The probability that each gene switches before each other one.

    It is counted over joint draws of the switch times, so what moves two genes together does not blur their order. On a
    cycle, "before" means by less than half a turn.

    Args:
        adata: Data with a result of `switchde` or `ouija`.
        genes: The genes to compare. By default Ouija's genes or the significant ones (at most 2,000), earliest first.
        key: Where that result is. By default ``"switchde"``, or else ``"pseudotime"``.

    Returns:
        Genes × genes: the probability that the row switches before the column. NaN for a gene that has no switch time.

    Example:
        >>> ct.tl.switchde(adata)
        >>> ct.tl.gene_order(adata, genes=["CDK1", "MYOG"]).loc["CDK1", "MYOG"]
    """
    if key is None:
        marker_fit = (find_record(adata, "pseudotime") or {}).get("model") == "ouija"
        key = "pseudotime" if marker_fit and "switchde" not in adata.uns else "switchde"
    record = read_record(adata, key, "switchde", "ouija")
    asked = None if genes is None else find_genes(adata, [genes] if isinstance(genes, str) else genes, "genes")
    if record["model"] == "ouija":
        names, draws = pd.Index(record["state"]["genes"]), np.asarray(record["state"]["switch_draws"]).T
        chosen = np.arange(len(names)) if asked is None else names.get_indexer(adata.var_names[asked])
        if asked is not None and (chosen < 0).any():
            absent = adata.var_names[asked[chosen < 0]]
            raise InputError(f"genes: {listing(absent)} not in the fit under {key!r}, which has {listing(names)}.")
    else:
        table, _ = read_table(adata, key)
        names, draws = adata.var_names, np.asarray(adata.varm[f"{key}_draws"])
        chosen = surest(table, _MOST_BY_DEFAULT) if asked is None else asked
    if asked is None:
        chosen = chosen[np.argsort(np.median(draws[chosen], axis=1), kind="stable")]
    return _precedence(draws[chosen], names[chosen], record["settings"].get("period"))


def cell_order(adata: AnnData, *, cells: Sequence[str] | None = None, time_key: str = "pseudotime") -> pd.DataFrame:
    """The probability that each cell comes before each other one, over the joint posterior draws.

    Args:
        adata: Data with a fit.
        cells: The names of the cells to compare. By default all, if there are at most 2,000.
        time_key: Where the fit is.

    Returns:
        Cells × cells: the probability that the row comes before the column.

    Example:
        >>> ct.tl.trajectory(adata, root="cell1")
        >>> ct.tl.cell_order(adata, cells=["cell7", "cell8"])
    """
    record = find_record(adata, time_key) or {}
    if f"{time_key}_draws" not in adata.obsm:
        raise InputError(f"There are no draws in obsm[{time_key + '_draws'!r}]. Run ct.tl.trajectory first.")
    if cells is None and adata.n_obs > _MOST_BY_DEFAULT:
        raise InputError(f"The table for {adata.n_obs:,} cells would be very large. Name some of them with cells=.")
    chosen = np.arange(adata.n_obs)
    if cells is not None:
        names = [cells] if isinstance(cells, str) else [str(cell) for cell in cells]
        chosen = adata.obs_names.get_indexer_for(names)
        if (chosen < 0).any():
            absent = [name for name in names if name not in adata.obs_names]
            raise InputError(f"cells: {listing(absent)} not found. Nearest: {nearest(absent[0], adata.obs_names)}.")
    draws = np.asarray(adata.obsm[f"{time_key}_draws"])[chosen]
    return _precedence(draws, adata.obs_names[chosen], record.get("settings", {}).get("period"))


def by_evidence(table: pd.DataFrame, pval: str = "pval") -> Array:
    """Positions by p-value. With many cells these reach their floor, and then the larger change comes first."""
    size = table["mu0"] / np.sqrt(table["sigma2"]) if "mu0" in table else table.get("effect", table[pval])
    return np.lexsort([-np.abs(size.to_numpy(float)), table[pval].to_numpy()])


def surest(table: pd.DataFrame, most: int) -> Array:
    """Positions of the genes that change with time, the smallest p-values first."""
    suffix = "_time" if "pval_time" in table else ""
    order = by_evidence(table, f"pval{suffix}")
    return order[table[f"qval{suffix}"].to_numpy()[order] < LEVEL][:most]


def _precedence(draws: Array, names: pd.Index, period: float | None) -> pd.DataFrame:
    require_memory(20.0 * len(draws) ** 2, f"A table of {len(draws):,} by {len(draws):,}", "Name fewer.")
    before = np.zeros((len(draws), len(draws)))
    for row, own in enumerate(draws):
        ahead = draws - own
        if period:
            ahead -= period * np.rint(ahead / period)
        before[row] = np.sign(ahead).mean(axis=1) / 2 + 0.5  # a tie counts half
    return pd.DataFrame(before, names, names)
