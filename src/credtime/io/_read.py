"""One way in for every kind of expression file."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import h5py
from anndata import AnnData

from credtime.arguments import as_names, require_choice
from credtime.errors import InputError, listing
from credtime.io._containers import Matrices, read_hdf5, read_zarr
from credtime.io._expression import read_expression_table
from credtime.io._fcs import read_fcs
from credtime.io._files import Location, existing, extension
from credtime.io._geo import is_series_matrix, read_series_matrix
from credtime.io._market import read_market, read_market_folder
from credtime.io._metadata import Metadata
from credtime.io._orientation import Clues
from credtime.io._splicing import joined_by_gene
from credtime.runtime.progress import log

R_TYPES = (".rds", ".rda", ".rdata", ".robj")

_HDF5_TYPES = (".h5ad", ".h5mu", ".loom", ".h5", ".hdf5")
_OTHER_FORMATS = {
    **dict.fromkeys((".qs", ".qs2", ".h5seurat"), "Load it in R, and save it with saveRDS."),
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as .xlsx or .csv."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"), "Unpack it first."),
    **dict.fromkeys((".parquet", ".npz", ".npy"), "Open it in Python, and save it as h5ad."),
}


def read(
    path: Location,
    *,
    obs: Location | None = None,
    genes_in: Literal["rows", "columns"] | None = None,
    root: str | Sequence[str] = (),
    genes: Sequence[str] = (),
    assay: str | None = None,
    matrices: Matrices = "auto",
) -> AnnData:
    """Read expression values. Names are kept as they are, repeated ones too, and the file is never changed.

    Args:
        path: An h5ad, h5mu, loom or FCS file, a Zarr store, a Seurat object, SingleCellExperiment or matrix
            (rds, rda), a Matrix Market folder, a 10x ``.h5``, a GEO series matrix, or a table (CSV, TSV, xlsx).
        obs: A table of the cells' metadata, with a column of their names. Its rows may be in any order.
        genes_in: Where a table has its genes. By default the names tell, and if they do not, it is an error.
        root: The root that you mean to use, which helps to tell a table's cells from its genes.
        genes: Some genes' names, which help likewise.
        assay: The assay of an R object, or the modality of an h5mu file. By default it is the RNA.
        matrices: Where the matrices of an h5ad file or a Zarr store go: into ``"memory"``, left on ``"disk"``, or
            into ``"dask"`` arrays that workers read by path. ``"auto"`` leaves them on disk above 1 GiB.

    Returns:
        Cells × genes. ``adata.to_memory()`` loads what was left on disk.

    Example:
        >>> adata = ct.read("counts.csv.gz", obs="cells.xlsx")
    """
    if genes_in is not None:
        require_choice("genes_in", genes_in, ("rows", "columns"))
    require_choice("matrices", matrices, get_args(Matrices))
    clues = Clues(genes_in, genes=as_names(genes), root=as_names(root))
    file = existing(path)
    if extension(file) in _OTHER_FORMATS:
        raise InputError(f"{file}: credtime does not read {extension(file)} files. {_OTHER_FORMATS[extension(file)]}")
    if assay is not None and extension(file) not in (*R_TYPES, ".h5mu"):
        raise InputError(f"assay= is for R and h5mu files, and {file} is neither. Set layer= to choose a layer.")
    metadata = None if obs is None else Metadata.read(existing(obs))
    with warnings.catch_warnings(action="ignore"):  # about repeated names and old layouts, which are both read
        adata = _read_container(file, assay, matrices)
        if adata is None:
            clues = replace(clues, cells=() if metadata is None else metadata.possible_names())
            adata = _read_either_way_round(file, assay, clues)
        else:
            clues.refuse_genes_in(file)
    if metadata is not None:
        columns = metadata.for_cells(adata.obs_names)
        if replaced := [name for name in columns if name in adata.obs]:
            log.info(f"The columns {listing(replaced)} of {metadata.path.name} replace those of {file.name}.")
        for name in columns:
            adata.obs[name] = columns[name].values
    return adata


def _read_container(path: Path, assay: str | None, matrices: Matrices) -> AnnData | None:
    """Any format that says which side holds the genes."""
    if path.is_dir():
        is_zarr = extension(path) == ".zarr" or any((path / name).exists() for name in ("zarr.json", ".zgroup"))
        return read_zarr(path, matrices) if is_zarr else None
    if extension(path) in (*_HDF5_TYPES, ".fcs") and path.suffix.lower() == ".gz":
        raise InputError(f"{path} is gzipped. Unpack it first, with gunzip.")
    if extension(path) in _HDF5_TYPES or h5py.is_hdf5(path):
        return read_hdf5(path, matrices, assay)
    return read_fcs(path) if extension(path) == ".fcs" else None


def _read_either_way_round(path: Path, assay: str | None, clues: Clues) -> AnnData:
    if path.is_dir():
        return joined_by_gene(read_market_folder(path, clues))
    if extension(path) in R_TYPES:
        from credtime.io._r import read_r

        return read_r(path, assay, clues)
    if extension(path) == ".mtx":
        return joined_by_gene(read_market(path, clues))
    return read_series_matrix(path) if is_series_matrix(path) else joined_by_gene(read_expression_table(path, clues))
