"""Loom files, as velocyto, SCENIC and Seurat write them. They are plain HDF5; loompy would drop accents from names."""

import html
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.lib.recfunctions import structured_to_unstructured
from scipy import sparse

from credtime.errors import InputError
from credtime.io._files import BYTES_FOR_A_NAME, limit_expansion, require_room

_CELL_NAMES = ("CellID", "obs_names", "cell_names", "CellName", "cell_id", "Barcode")
_GENE_NAMES = ("Gene", "var_names", "gene_names", "GeneName", "gene_name", "Accession")
_VALUES_AT_ONCE = 2**24


def read_loom(path: Path, loom: h5py.File) -> AnnData:
    shape = getattr(loom["matrix"], "shape", None) or ()
    if len(shape) != 2 or not all(shape):
        raise InputError(f"{path} has a matrix of shape {shape}, and no genes × cells. Export it again.")
    if any(getattr(layer, "shape", None) != shape for layer in loom.get("layers", {}).values()):
        raise InputError(f"{path} has a layer with another shape than its matrix, {shape}. Export it again.")
    limit_expansion(path, BYTES_FOR_A_NAME * sum(shape))
    matrix = _by_cell(path, loom["matrix"])
    layers = {name: _by_cell(path, layer) for name, layer in loom.get("layers", {}).items()}
    obs, obsm = _annotations(loom["col_attrs"], _CELL_NAMES, matrix.shape[0])
    var, varm = _annotations(loom["row_attrs"], _GENE_NAMES, matrix.shape[1])
    return AnnData(matrix, obs, var, obsm=obsm, varm=varm, layers=layers)


def _by_cell(path: Path, layer: Any) -> Any:
    """Loom stores every zero, so it is made sparse a run of cells at a time."""
    n_genes, n_cells = layer.shape
    width = (_VALUES_AT_ONCE // n_genes // 64 + 1) * 64  # whole chunks of the file
    blocks = [sparse.csr_matrix(layer[:, :width].T, dtype=np.float32)]
    require_room(path, 16.0 * blocks[0].nnz * n_cells / width)
    blocks += [sparse.csr_matrix(layer[:, at : at + width].T, dtype=np.float32) for at in range(width, n_cells, width)]
    return sparse.vstack(blocks, format="csr")


def _annotations(attributes: Any, naming: tuple[str, ...], length: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    columns, matrices = {}, {}
    for name, stored in attributes.items():
        values = stored[...]
        if h5py.check_string_dtype(stored.dtype):
            values = np.vectorize(html.unescape, [object])(stored.asstr("utf-8", "replace")[...])  # as loom 2 escapes
        if values.dtype.names:  # SCENIC's embeddings and regulons
            matrices[name] = structured_to_unstructured(values)
        elif values.ndim > 1:
            matrices[name] = values
        else:
            columns[name] = values
    names = next((columns.pop(name) for name in naming if name in columns), range(length))
    return pd.DataFrame(columns, pd.Index([str(name) for name in names], dtype=object)), matrices
