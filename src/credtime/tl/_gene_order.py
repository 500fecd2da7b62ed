"""The probability that one gene switches before another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.errors import InputError, listing
from credtime.genes.precedence import MOST_BY_DEFAULT, precedence
from credtime.inputs.genes import find_genes
from credtime.models.registry import Trait, has_trait, models_with
from credtime.store.gene_tables import changing_genes, read_table
from credtime.store.records import find_record, read_record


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
        marker_fit = has_trait((find_record(adata, "pseudotime") or {}).get("model"), Trait.MARKERS)
        key = "pseudotime" if marker_fit and "switchde" not in adata.uns else "switchde"
    record = read_record(adata, key, "switchde", *models_with(Trait.MARKERS))
    asked = None if genes is None else find_genes(adata, genes, "genes")
    if has_trait(record["model"], Trait.MARKERS):
        names, draws = pd.Index(record["state"]["genes"]), np.asarray(record["state"]["switch_draws"]).T
        chosen = np.arange(len(names)) if asked is None else names.get_indexer(adata.var_names[asked])
        if asked is not None and (chosen < 0).any():
            absent = adata.var_names[asked[chosen < 0]]
            raise InputError(f"genes: {listing(absent)} not in the fit under {key!r}, which has {listing(names)}.")
    else:
        table, _ = read_table(adata, key)
        names, draws = adata.var_names, np.asarray(adata.varm[f"{key}_draws"])
        chosen = changing_genes(table, MOST_BY_DEFAULT) if asked is None else asked
    if asked is None:
        chosen = chosen[np.argsort(np.median(draws[chosen], axis=1), kind="stable")]
    return precedence(draws[chosen], names[chosen], record["settings"].get("period"))
