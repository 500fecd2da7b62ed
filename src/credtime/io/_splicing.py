"""Counts that come apart for each state of splicing. Each state becomes a layer, and X is their sum."""

from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.errors import InputError, listing
from credtime.runtime.progress import log

_STATES = {"-S": "spliced", "-U": "unspliced", "-I": "unspliced", "-A": "ambiguous"}


def joined_by_cell(parts: dict[str, AnnData], folder: Path) -> AnnData:
    """As STARsolo and kallisto count them: a matrix for each state of splicing."""
    first = next(iter(parts.values()))
    if not all(first.var_names.equals(each.var_names) for each in parts.values()):
        raise InputError(f"In {folder}, {listing(parts)} list different genes. Name one matrix file.")
    cells = reduce(lambda shared, each: shared[shared.isin(each.obs_names)], parts.values(), first.obs_names)
    if not len(cells):
        raise InputError(f"In {folder}, {listing(parts)} have no cell in common. Name one matrix file.")
    parts = {state: each if each.obs_names.equals(cells) else each[cells].copy() for state, each in parts.items()}
    log.info(f"{listing(parts)} are kept as layers, for the {len(cells):,} cells in all of them. X is their sum.")
    first = next(iter(parts.values()))
    return _summed({state: each.X for state, each in parts.items()}, first.obs, first.var)


def joined_by_gene(adata: AnnData) -> AnnData:
    """As alevin lists a gene once for each state. Only if every gene has them all, so that HLA-A stays a gene."""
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
    return _summed(layers, adata.obs, adata.var.iloc[states["spliced"]].set_axis(genes))


def _summed(layers: dict[str, Any], obs: pd.DataFrame, var: pd.DataFrame) -> AnnData:
    return AnnData(reduce(add, layers.values()), obs, var, layers=layers)
