"""Read new cells as a stored fit read its own: the same genes and normalisation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.errors import InputError, listing
from credtime.inputs.expression import read_expression
from credtime.inputs.genes import distinct_positions
from credtime.inputs.matrices import RAW, has_matrix
from credtime.numerics.products import product
from credtime.prepare.nuisance.depth import presence
from credtime.prepare.values.expression import Expression
from credtime.prepare.values.kinds import LARGEST_LOG
from credtime.prepare.values.recovery import INVERSES, Recovery
from credtime.runtime.blocks import Blocks


@dataclass(frozen=True)
class NewCells:
    expression: Expression  # normalised to the reference's depth
    position: Array  # of each gene that the fit used, or -1 where the new data lacks it


def read_new_cells(adata: AnnData, described: Mapping[str, Any], layer: str | None, *, spare: float = 0) -> NewCells:
    """``spare`` is the share of the fit's genes that may be missing."""
    scale, wanted = described["scale"], pd.Index(described["genes"])
    position = distinct_positions(adata.var, wanted)
    if np.mean(position < 0) > spare:
        raise InputError(
            f"The new cells lack {np.sum(position < 0):,} of the {len(wanted):,} genes of the fit: "
            f"{listing(wanted[position < 0], 5)}. Use the same gene names, or fit the reference on the shared genes."
        )
    layer = layer or like_layer(adata, described["layer"], scale)
    named = list(adata.var_names[position[position >= 0]])
    way = described.get("recovery", {})
    presumed = Recovery(way["transform"], way["unit"]) if way.get("transform") in INVERSES else None
    expression = read_expression(adata, layer, scale, named=named, fewest_cells=1, presumed=presumed)
    seen = expression.survey
    large_counts = seen.whole and seen.high.max() > LARGEST_LOG
    if (scale == "log" and large_counts) or (scale == "counts" and expression.kind.scale == "log"):
        raise InputError(
            f"The fit was made on {scale} values, and those of the new cells look like {expression.kind.name}. "
            "Set layer= to one that was prepared in the same way."
        )
    return NewCells(_at_the_same_depth(expression, described), position)


def like_layer(adata: AnnData, layer: str, scale: Scale) -> str | None:
    """The layer to read of new cells: the fit's if that says what the values are, or None to take their best."""
    is_settled = scale == "log" or layer not in ("X", RAW)
    return layer if is_settled and has_matrix(adata, layer) else None


def _at_the_same_depth(expression: Expression, described: Mapping[str, Any]) -> Expression:
    """Depth is taken over the genes that both have, so that another gene list does not pass for depth."""
    depth, detection = float(described["depth"]), float(described.get("detection", 0))
    seen, library = expression.survey, expression.library or expression
    if "depth_column" in described:  # both are counts over all genes, where the new cells have any
        return replace(expression, depth=depth if expression.depth else 0.0)
    if not depth and not detection:
        return replace(expression, depth=0.0, detection=0.0)
    position = distinct_positions(library.var, pd.Index(described["depth_genes"]))
    is_shared, shared = position >= 0, position[position >= 0]
    must_recount = len(shared) < len(library.genes) or expression.depth_column
    if depth:
        depth *= described["sums"][is_shared].sum() / described["sums"].sum()
        if must_recount:
            seen = replace(seen, totals=_totals(library.values, shared))
    if detection:
        detection *= described["detected"][is_shared].sum() / described["detected"].sum()
        if must_recount:
            seen = replace(seen, positive=_totals(library.values.then(presence), shared))
    return replace(expression, depth=depth, detection=detection, survey=seen)


def _totals(values: Blocks, genes: Array) -> Array:
    return values.stack(partial(product, matrix=np.isin(np.arange(values.n_genes), genes).astype(np.float64)))
