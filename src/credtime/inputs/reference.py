"""Read new cells as a stored fit read its own: the same genes and normalisation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.blocks import Block, Blocks
from credtime.data.expression import Expression
from credtime.data.genes import numbered
from credtime.data.survey import LARGEST_LOG
from credtime.errors import InputError, listing
from credtime.inputs.expression import read_expression
from credtime.inputs.genes import match_genes


@dataclass(frozen=True)
class NewCells:
    expression: Expression  # normalised to the reference's depth
    position: Array  # of each gene that the fit used, or -1 where the new data lacks it


def read_new_cells(adata: AnnData, described: Mapping[str, Any], layer: str | None, *, spare: float = 0) -> NewCells:
    """``spare`` is the share of the fit's genes that may be missing."""
    scale, wanted = described["scale"], pd.Index(described["genes"])
    if layer is None and (described["layer"] in adata.layers or scale == "log"):
        layer = described["layer"] if described["layer"] in adata.layers else "X"
    position = _positions(adata.var, wanted)
    if np.mean(position < 0) > spare:
        raise InputError(
            f"The new cells lack {np.sum(position < 0):,} of the {len(wanted):,} genes of the fit: "
            f"{listing(wanted[position < 0], 5)}. Use the same gene names, or fit the reference on the shared genes."
        )
    expression = read_expression(adata, layer, scale, fewest_cells=1)
    seen = expression.survey
    large_counts = seen.whole and seen.high.max() > LARGEST_LOG
    if (scale == "log" and large_counts) or (scale == "counts" and seen.scale() == "log"):
        raise InputError(
            f"The fit was made on {scale} values, and those of the new cells look like {seen.scale()} values. "
            "Set layer= to one that was prepared in the same way."
        )
    depth = float(described["depth"])
    if depth:
        # Totals are taken over the genes that both have, so that another gene list does not pass for depth.
        shared = _positions(adata.var, numbered(pd.Index(described["depth_genes"])))
        depth *= described["sums"][shared >= 0].sum() / described["sums"].sum()
        totals = _totals(expression.values, shared[shared >= 0]) if (shared >= 0).sum() < adata.n_vars else seen.totals
        seen = replace(seen, totals=totals)
    return NewCells(replace(expression, depth=depth, survey=seen), position)


def fitted_positions(var: pd.DataFrame, described: Mapping[str, Any]) -> Array:
    """Where each gene of a fit is in ``var``, or -1."""
    return _positions(var, pd.Index(described["genes"]))


def _positions(var: pd.DataFrame, names: pd.Index) -> Array:
    found = match_genes(var.set_axis(numbered(var.index)), list(names))
    return np.where(pd.Index(found).duplicated(), -1, found)


def _totals(values: Blocks, genes: Array) -> Array:
    return values.stack(partial(_weighted_sum, np.isin(np.arange(values.n_genes), genes).astype(np.float64)))


def _weighted_sum(weights: Array, block: Block) -> Array:
    return block @ weights
