"""The matrices of an AnnData that may hold expression."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.inputs.genes import distinct_positions

RAW = ".raw"
CYTOMETRY = "arcsinh"  # the layer in which credtime.read puts the transformed values of an FCS file

_COUNTS = re.compile(r"(?:raw|umi|rna|x)?.?(?:counts?|umis?)(?:.?(?:raw|rna))?|raw", re.IGNORECASE)
_EXPRESSION = re.compile(r"count|umi|raw|norm|log|tpm|cpm|fpkm|^data$", re.IGNORECASE)
_ANOTHER_MEASURE = re.compile(
    r"splice|intron|ambig|ambient|soup$|background|new|old|label|adt|prot|atac", re.IGNORECASE
)


class Matrix(NamedTuple):
    name: str  # "X", RAW or a layer's
    values: Any
    var: pd.DataFrame
    position: Array  # of each of the AnnData's genes among the columns

    @property
    def where(self) -> str:
        return self.name if self.name in ("X", RAW) else f"layers[{self.name!r}]"


def has_matrix(adata: AnnData, layer: str) -> bool:
    if layer == RAW:
        return adata.raw is not None and bool((_raw_positions(adata) >= 0).all())
    return adata.X is not None if layer == "X" else layer in adata.layers


def candidate_layers(adata: AnnData) -> list[str]:
    """Where to look for the best values: a layer that is named for counts, X, ``raw``, and then other layers."""
    names = sorted((name for name in adata.layers if name is not None), key=lambda name: name != "counts")
    others = [name for name in names if _EXPRESSION.search(name) and not _ANOTHER_MEASURE.search(name)]
    found = dict.fromkeys([*filter(_COUNTS.fullmatch, names), "X", RAW, *others])
    return [name for name in found if has_matrix(adata, name)]


def find_matrix(adata: AnnData, layer: str) -> Matrix:
    """``"X"`` names X itself, and ``"raw"`` names ``adata.raw`` unless it is a layer."""
    layers = listing(name for name in adata.layers if name is not None)
    position = np.arange(adata.n_vars)
    if layer in (RAW, "raw") and layer not in adata.layers and adata.raw is not None:
        position = _raw_positions(adata)
        if (position < 0).any():
            raise InputError(f"layer={layer!r}: .raw lacks {listing(adata.var_names[position < 0], 5)}. Use layer='X'.")
        matrix = Matrix(RAW, adata.raw.X, adata.raw.var, position)
    elif has_matrix(adata, layer):
        matrix = Matrix(layer, adata.X if layer == "X" else adata.layers[layer], adata.var, position)
    elif layer == "X":
        raise InputError(f"The data has no X. Set layer= to one of its layers: {layers}.")
    else:
        raise InputError(f"layer={layer!r} does not exist. Layers: {layers}. Use layer='X' for the main matrix.")
    if isinstance(matrix.values, pd.DataFrame | np.ndarray):
        matrix = matrix._replace(values=np.asarray(matrix.values))
    if (dtype := np.dtype(matrix.values.dtype)).kind not in "fiub":
        raise InputError(f"{matrix.where} holds values of type {dtype}, not numbers. Convert it with astype(float).")
    return matrix


def _raw_positions(adata: AnnData) -> Array:
    position = distinct_positions(adata.raw.var, adata.var_names)
    renamed = adata.raw.n_vars == adata.n_vars and (position < 0).any()
    return np.arange(adata.n_vars) if renamed else position
