"""Seurat objects and SingleCellExperiments, read without R."""

import lzma
import struct
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.io._files import BYTES_FOR_A_NAME, choose_assay, limit_expansion, limit_size, reading
from credtime.io._orientation import Clues, genes_are_in_rows
from credtime.io._r_values import ADVICE, RValue, parse_r_file
from credtime.numerics.lookup import rows_for
from credtime.runtime.machine import require_memory
from credtime.runtime.progress import log

MOST_R_BYTES = 16 * 2**30

_SPARSE = ("dgCMatrix", "dgRMatrix", "dgTMatrix")
# What rdata raises, beyond the usual, when the bytes make no sense.
_NONSENSE = (struct.error, lzma.LZMAError, AssertionError, IndexError, TypeError, AttributeError, OverflowError)


def read_r(path: Path, assay: str | None, clues: Clues) -> AnnData:
    limit_size(path, MOST_R_BYTES)
    require_memory(path.stat().st_size, f"Reading {path}", ADVICE)
    with reading(path, "an R file", *_NONSENSE):
        objects = parse_r_file(path)
        known = [name for name, value in objects.items() if _is_seurat(value) or _is_experiment(value)]
        if known:
            clues.refuse_genes_in(path)
        # Beside a sparse matrix of counts, a dense one is an embedding or the like.
        known = known or [name for name, value in objects.items() if value.classes[0] in _SPARSE]
        known = known or [name for name, value in objects.items() if _is_matrix(value)]
        if len(known) != 1:
            raise _wrong_content(path, {name: objects[name] for name in known} or objects, several=bool(known))
        value = objects[known[0]]
        if _is_seurat(value):
            return _seurat(path, value, assay)
        if _is_experiment(value):
            return _experiment(path, value, assay)
        return _bare_matrix(path, value, clues)


def write_r_table(table: pd.DataFrame, path: Path) -> None:
    """Save a table as a data frame for R's readRDS."""
    import rdata
    from rdata.conversion.to_r import DEFAULT_CLASS_MAP

    def factor(labels: pd.Categorical, converter: Any) -> Any:
        """rdata gives a missing label the code 0, which R refuses."""
        made = DEFAULT_CLASS_MAP[pd.Categorical](labels, converter)
        made.value = np.ma.masked_equal(labels.codes.astype(np.int32) + 1, 0)
        return made

    constructors = {**DEFAULT_CLASS_MAP, pd.Categorical: factor}
    rdata.write_rds(path, table.set_axis(table.index.astype(object)), constructor_dict=constructors)


def _wrong_content(path: Path, objects: dict[str, RValue], *, several: bool) -> InputError:
    found = ", ".join(f"{name or 'an object'} of class {value.classes[0]!r}" for name, value in [*objects.items()][:8])
    if several:
        advice = "Save the one to read with saveRDS."
    elif any(value.classes == ["seurat"] for value in objects.values()):
        advice = "That is Seurat 2: run UpdateSeuratObject on it, and save it again."
    else:
        advice = "Save one Seurat object, SingleCellExperiment or matrix of counts with saveRDS."
    return InputError(f"{path} holds {found or 'nothing'}. {advice}")


def _is_seurat(value: RValue) -> bool:
    return bool(value["assays"] and value["meta.data"] and value["active.assay"])


def _is_experiment(value: RValue) -> bool:
    """By its slots, so that subclasses such as Monocle's cell_data_set are read too."""
    return bool(value["assays"] and value["colData"])


def _bare_matrix(path: Path, value: RValue, clues: Clues) -> AnnData:
    matrix = _matrix(path, value)
    if not all(matrix.shape):
        raise InputError(f"{path} holds a matrix with no values. Save the counts again.")
    sides = zip(_dimnames(value), matrix.shape[::-1], strict=True)
    rows, columns = (_frame(RValue(), names if len(names) else np.arange(length) + 1) for names, length in sides)
    if genes_are_in_rows(path, rows.index, columns.index, "", clues, from_r=True):
        return AnnData(matrix, columns, rows)
    return AnnData(matrix.T.tocsr() if sparse.issparse(matrix) else np.ascontiguousarray(matrix.T), rows, columns)


def _seurat(path: Path, seurat: RValue, wanted: str | None) -> AnnData:
    assays = seurat["assays"].named()
    # The active assay often holds corrected values of a few genes, and RNA the counts of all.
    assay = assays[choose_assay(path, assays, wanted, "RNA", "originalexp", "Spatial", *seurat["active.assay"].array())]
    if assay["layers"]:
        cells, genes = _dimnames(assay["cells"])[0], _dimnames(assay["features"])[0]
        matrices = {kind: _joined_layers(path, assay, kind) for kind in ("counts", "data")}
    else:
        genes, cells = _dimnames(assay["data"])
        slots = [kind for kind in ("counts", "data") if len(_dimnames(assay[kind])[0]) == len(genes) > 0]
        matrices = {kind: _matrix(path, assay[kind]) for kind in slots}
    obs = _frame(seurat["meta.data"], seurat["meta.data"]["row.names"].array())
    if "ident" not in obs and (ident := seurat["active.ident"])["names"]:
        obs["ident"] = rows_for(pd.Series(ident.column(), ident["names"].array()), obs.index).array
    var = _frame(assay["meta.features"] or assay["meta.data"], genes)
    adata = _assemble(path, matrices, rows_for(obs, pd.Index(cells, dtype=object)), var)
    for name, reduction in seurat["reductions"].named().items():
        embedding = reduction["cell.embeddings"]
        table = pd.DataFrame(_dense(embedding).T, _dimnames(embedding)[0])
        adata.obsm[_embedding_key(name)] = rows_for(table, adata.obs_names).to_numpy()
    return adata


def _joined_layers(path: Path, assay: RValue, kind: str) -> Any:
    """Seurat 5 may split a layer by sample, each part with its own cells and genes. Genes that a part lacks are 0."""
    layers = assay["layers"].named()
    names = [kind] if kind in layers else [name for name in layers if name.startswith(f"{kind}.")]
    if not names:
        return None
    cells, genes = (_membership(assay[axis])[names].to_numpy() for axis in ("cells", "features"))
    if len(names) == 1 and cells.all() and genes.all():
        return _matrix(path, layers[names[0]])
    overlap = (cells.T @ cells) & (genes.T @ genes)
    if overlap.sum() > len(names) or not cells.any(axis=1).all():
        if kind == "data":
            return None
        raise InputError(f"{path}: the layers {listing(names)} do not hold each cell once. In R, run JoinLayers first.")
    parts = [sparse.csr_matrix(_matrix(path, layers[name])) for name in names]
    return _joined(parts, cells.T, genes.T)


def _joined(parts: list[Any], cells: Array, genes: Array) -> Any:
    """One matrix from parts, each with a mask of its cells and of its genes. Stacking would copy them all twice."""
    lengths = np.zeros(cells.shape[1], np.int64)
    for part, has_cell in zip(parts, cells, strict=True):
        lengths[has_cell] += np.diff(part.indptr)
    indptr = np.concatenate([[0], lengths.cumsum()])
    data = np.empty(indptr[-1], np.float32)
    indices = np.empty(indptr[-1], np.int32)
    filled = indptr[:-1].copy()
    for has_cell, has_gene in zip(cells, genes, strict=True):
        part = parts.pop(0)
        columns = part.indices if has_gene.all() else np.flatnonzero(has_gene).astype(np.int32)[part.indices]
        for at, (start, stop) in zip(filled[has_cell].tolist(), pairwise(part.indptr.tolist()), strict=True):
            data[at : at + stop - start] = part.data[start:stop]
            indices[at : at + stop - start] = columns[start:stop]
        filled[has_cell] += np.diff(part.indptr)
    joined = sparse.csr_matrix((data, indices, indptr), (cells.shape[1], genes.shape[1]))
    joined.sort_indices()
    return joined


def _membership(log_map: RValue) -> pd.DataFrame:
    return pd.DataFrame(_dense(log_map).T > 0, columns=_dimnames(log_map)[1])


def _experiment(path: Path, experiment: RValue, wanted: str | None) -> AnnData:
    holder = experiment["assays"]
    # Before Bioconductor 3.10, the assays were kept in an environment.
    variables = holder[".xData"].named()
    assays = (holder["data"] or variables.get(".->data") or variables["data"])["listData"].named()
    first = choose_assay(path, assays, wanted, "counts", "X", "logcounts", *assays)
    matrices = {first: _matrix(path, assays[first])}
    if wanted is None:
        matrices |= {name: _matrix(path, m) for name, m in assays.items() if name != first and _is_matrix(m)}
    n_cells, n_genes = matrices[first].shape
    ranges = experiment["rowRanges"]
    genes = experiment["NAMES"] or ranges["partitioning"]["NAMES"] or ranges["ranges"]["NAMES"]
    cells = experiment["colData"]["rownames"]
    obs = _frame(experiment["colData"], cells.array() if cells else np.arange(n_cells) + 1)
    about_genes = ranges["elementMetadata"] or experiment["elementMetadata"]
    adata = _assemble(path, matrices, obs, _frame(about_genes, genes.array() if genes else np.arange(n_genes) + 1))
    reductions = experiment["int_colData"]["listData"].named().get("reducedDims") or experiment["reducedDims"]
    for name, embedding in reductions["listData"].named().items():
        if embedding.is_vector and embedding["dim"]:
            adata.obsm[_embedding_key(name)] = np.ascontiguousarray(_dense(embedding).T)
    return adata


def _assemble(path: Path, matrices: dict[str, Any], obs: pd.DataFrame, var: pd.DataFrame) -> AnnData:
    """The first matrix is X, and the others are layers."""
    present = {name: matrix for name, matrix in matrices.items() if matrix is not None}
    if not present:
        raise InputError(f"{path} has neither counts nor data in this assay. Set assay= to another.")
    first = next(iter(present))
    if first != "counts":
        log.info(f"{path.name}: the values are those of {first!r}.")
    main = present.pop(first)
    return AnnData(main, obs, var, layers=present)


def _is_matrix(value: RValue) -> bool:
    return value.classes[0] in (*_SPARSE, "dgeMatrix") or (value.is_numeric and len(value["dim"].array()) == 2)


def _matrix(path: Path, value: RValue) -> Any:
    """Cells × genes. R stores genes × cells by column, which is the same order."""
    if not _is_matrix(value):
        raise InputError(
            f"{path} holds its values as a {value.classes[0]!r}, which usually points to other files. "
            'In R, replace it with as(counts, "dgCMatrix"), and save again.'
        )
    limit_expansion(path, BYTES_FOR_A_NAME * float((value["Dim"] or value["dim"]).array().sum()))
    if value.is_vector:
        return _dense(value).astype(np.float32)
    shape = tuple(value["Dim"].array()[::-1])
    data = value["x"].take().astype(np.float32)
    i, j, starts = (value[slot].take() for slot in "ijp")
    match value.classes[0]:
        case "dgeMatrix":
            return data.reshape(shape)
        case "dgTMatrix":
            return sparse.csr_matrix((data, (j, i)), shape)
        case "dgRMatrix":
            matrix = sparse.csc_matrix((data, j, starts), shape)
        case _:
            matrix = sparse.csr_matrix((data, i, starts), shape)
    matrix.check_format()  # compiled loops trust these indices
    return matrix.tocsr()


def _dense(value: RValue) -> Array:
    """The transpose of a plain matrix, with NaN for NA."""
    values = value.array()
    values = np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values
    return values.reshape(value["dim"].array()[::-1])


def _dimnames(value: RValue) -> list[Array]:
    return [names.array() for names in (value["Dimnames"] or value["dimnames"]).parts() or [RValue()] * 2]


def _frame(table: RValue, names: Array) -> pd.DataFrame:
    """The plain columns of a data.frame or of Bioconductor's DataFrame."""
    columns = {name: part.column(len(names)) for name, part in (table["listData"] or table).named().items()}
    plain = {name: values for name, values in columns.items() if values is not None and len(values) == len(names)}
    return pd.DataFrame(plain, pd.Index([str(name) for name in names], dtype=object))


def _embedding_key(name: str) -> str:
    return "X_" + name.removeprefix("X_").lower()
