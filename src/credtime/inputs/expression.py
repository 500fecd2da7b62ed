"""Choose the matrix to read, and check its values."""

from typing import Any, get_args

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Scale
from credtime.blocks import Blocks, dense
from credtime.data.expression import Expression, typical_depth
from credtime.data.survey import Survey, survey, tidy
from credtime.errors import InputError, listing
from credtime.progress import step

FEWEST_CELLS = 10
MOST_GENES = 500_000

_SCALE_NOTES = {
    "counts": "The values are read as counts.",
    "linear": "The values are read as linear, such as TPM.",
    "log": "The values are read as logs, and fitted as given.",
}


def require_cells(adata: AnnData, fewest: int = FEWEST_CELLS) -> None:
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData, and found {type(adata).__name__}. Open files with credtime.read.")
    if adata.n_obs < fewest:
        raise InputError(f"The data has {adata.n_obs} cells, and at least {fewest} are needed. Are cells in rows?")


def read_expression(
    adata: AnnData, layer: str | None, scale: Scale | None, *, fewest_cells: int = FEWEST_CELLS
) -> Expression:
    """Choose the layer (``"X"`` names X itself), check every value and tell the scale."""
    require_cells(adata, fewest_cells)
    if not 0 < adata.n_vars <= MOST_GENES:
        raise InputError(f"The data has {adata.n_vars:,} genes; credtime takes 1 to {MOST_GENES:,}. Are cells in rows?")
    if scale is not None and scale not in get_args(Scale):
        raise InputError(f"scale={scale!r} is not one of {listing(get_args(Scale))}.")
    if layer is None:
        layer = "counts" if "counts" in adata.layers and scale != "log" else "X"
    where = "X" if layer == "X" else f"layers[{layer!r}]"
    values = Blocks.of(_matrix(adata, layer, where))
    with step("Checking the values"):
        seen = survey(values)
        if seen.untidy:
            values = values.then(tidy)
            seen = survey(values)
    _refuse_bad_values(adata, values, seen, scale, where)
    notes = [f"Expression is taken from {where}."]
    if scale is None:
        scale = seen.scale()
        notes.append(f"{_SCALE_NOTES[scale]} Set scale= if that is wrong.")
    depth = typical_depth(seen, scale)
    if scale != "log" and not depth:
        notes.append("There are too few genes to estimate sequencing depth, so cells are not normalised.")
    return Expression(values, adata.obs_names, adata.var_names, layer, scale, seen, depth, tuple(notes))


def _matrix(adata: AnnData, layer: str, where: str) -> Any:
    layers = listing(name for name in adata.layers if name is not None)
    if layer != "X" and layer not in adata.layers:
        raise InputError(f"layer={layer!r} does not exist. Layers: {layers}. Use layer='X' for the main matrix.")
    matrix = adata.X if layer == "X" else adata.layers[layer]
    if matrix is None:
        raise InputError(f"The data has no X. Set layer= to one of its layers: {layers}.")
    if isinstance(matrix, pd.DataFrame | np.ndarray):
        matrix = np.asarray(matrix)
    if np.dtype(matrix.dtype).kind not in "fiub":
        raise InputError(f"{where} holds values of type {matrix.dtype}, not numbers. Convert it with astype(float).")
    return matrix


def _refuse_bad_values(adata: AnnData, values: Blocks, seen: Survey, scale: Scale | None, where: str) -> None:
    bad = np.flatnonzero(~np.isfinite(seen.totals))
    if len(bad):
        row = dense(values.rows(np.arange(adata.n_obs) == bad[0]).load())[0]
        gene = np.flatnonzero(~np.isfinite(row))[0]
        raise InputError(
            f"{where} has NaN or infinite values in {len(bad):,} cells: the first is {row[gene]} for cell "
            f"{adata.obs_names[bad[0]]!r} and gene {adata.var_names[gene]!r}. Replace them, or leave them out."
        )
    if not seen.detected.any():
        raise InputError(f"Every value in {where} is zero. Choose another layer.")
    if scale in ("counts", "linear") and seen.low.min() < 0:
        raise InputError(
            f"scale={scale!r}, but gene {adata.var_names[seen.low.argmin()]!r} has the value {seen.low.min():g} in "
            f"{where}. Use scale='log', or a layer of counts."
        )
