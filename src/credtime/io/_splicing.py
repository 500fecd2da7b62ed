"""Counts that list each gene once for each state of splicing, as alevin and alevin-fry write them."""

import numpy as np
from anndata import AnnData

from credtime.errors import listing
from credtime.runtime.progress import log

_STATES = {"-S": "spliced", "-U": "unspliced", "-I": "unspliced", "-A": "ambiguous"}


def joined_by_gene(adata: AnnData) -> AnnData:
    """X as the sum of the states, and each as a layer. Only if every gene has them all, so that HLA-A stays a gene."""
    if 3 * adata.var_names.str.endswith(("-U", "-I")).sum() < adata.n_vars or not adata.var_names.is_unique:
        return adata
    names = adata.var_names
    unspliced = max(("-U", "-I"), key=lambda suffix: names.str.endswith(suffix).sum())
    marked = names[names.str.endswith(unspliced)].str[:-2]
    # A gene's own name may end so too. Its spliced row is then no state of a shorter name.
    genes = marked[marked.isin(names) | (marked + "-S").isin(names)]
    rows = {suffix: names.get_indexer(genes + suffix) for suffix in ("", "-S", unspliced, "-A")}
    states = {_STATES.get(suffix, "spliced"): at for suffix, at in rows.items() if (at >= 0).all()}
    if not len(genes) or not np.array_equal(np.sort(np.concatenate(list(states.values()))), np.arange(len(names))):
        return adata
    layers = {state: adata.X[:, at] for state, at in states.items()}
    log.info(f"Each gene is listed as {listing(layers)}. These are kept as layers, and X is their sum.")
    first, *others = layers.values()
    return AnnData(sum(others, first), adata.obs, adata.var.iloc[states["spliced"]].set_axis(genes), layers=layers)
