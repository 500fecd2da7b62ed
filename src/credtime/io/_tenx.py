"""Cell Ranger's output, and folders laid out like it, as R's Matrix::writeMM makes them."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from credtime.errors import InputError, listing
from credtime.io._files import reading
from credtime.io._rows import name, read_rows
from credtime.machine import require_memory
from credtime.progress import log

_GENES = "Gene Expression"
_ADVICE = "Convert it to h5ad, which can stay on disk."


def read_10x_folder(folder: Path) -> AnnData:
    matrices = sorted(p for p in folder.iterdir() if p.name.lower().endswith((".mtx", ".mtx.gz")) and p.name[0] != ".")
    if len({p.name.removesuffix(".gz") for p in matrices}) != 1:
        raise InputError(
            f"{folder} holds {len(matrices)} .mtx files among {listing(sorted(p.name for p in folder.iterdir()), 6)}. "
            "Name one matrix file, or the folder with matrix.mtx, barcodes.tsv and features.tsv."
        )
    return read_mtx(matrices[0])


def read_mtx(path: Path) -> AnnData:
    from scipy.io import mminfo, mmread

    barcodes, features = _beside(path, "barcodes"), _beside(path, "features", "genes")
    with reading(path, "a Matrix Market file"):
        n_genes, n_cells, n_values = mminfo(path)[:3]
        if (n_genes, n_cells) != (len(features), len(barcodes)):
            raise InputError(
                f"{path} is {n_genes:,} × {n_cells:,}, but there are {len(features):,} features and "
                f"{len(barcodes):,} barcodes. Use the three files of one run, with genes in rows and no headers."
            )
        require_memory(28.0 * n_values, f"Reading {path}", _ADVICE)
        matrix = sparse.csr_matrix(mmread(path, spmatrix=False).T, dtype=np.float32)
    var = pd.DataFrame(index=pd.Index([row[min(len(row), 2) - 1] for row in features], dtype=object))
    for at, column in ((0, "gene_ids"), (2, "feature_types")):
        if min(map(len, features)) > max(at, 1):
            var[column] = np.array([row[at] for row in features], object)
    obs = pd.DataFrame(index=pd.Index([row[0] for row in barcodes], dtype=object))
    return _genes_only(AnnData(matrix, obs, var))


def read_10x_h5(path: Path, n_bytes: int) -> AnnData:
    import scanpy

    require_memory(2.0 * n_bytes, f"Reading {path}", _ADVICE)
    with reading(path, "a 10x HDF5 file"):
        return _genes_only(scanpy.read_10x_h5(path, gex_only=False))


def _beside(matrix: Path, *stems: str) -> list[list[str]]:
    """The rows of a companion file. GEO puts the same prefix before all three names."""
    prefix = matrix.name[: max(matrix.name.lower().rfind("matrix.mtx"), 0)]
    for path in (matrix.with_name(f"{prefix}{stem}.tsv{gz}") for stem in stems for gz in ("", ".gz")):
        if path.is_file():
            return [[name(field) for field in row.fields] for row in read_rows(path, "\t")[0]]
    raise InputError(f"{matrix} has no {prefix}{stems[0]}.tsv (or .tsv.gz) beside it. Copy the whole folder.")


def _genes_only(adata: AnnData) -> AnnData:
    if "feature_types" not in adata.var:
        return adata
    genes = (adata.var["feature_types"] == _GENES).to_numpy(bool)
    if genes.all() or not genes.any():
        return adata
    others = listing(adata.var["feature_types"][~genes].unique())
    log.info(f"{(~genes).sum():,} features of the types {others} are left out, since they are not genes.")
    return adata[:, genes].copy()
