"""One way in for every kind of expression file."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import h5py
from anndata import AnnData

from credtime.errors import InputError, listing
from credtime.io._containers import Matrices, read_hdf5, read_zarr
from credtime.io._expression import read_expression_table
from credtime.io._files import Location, existing, extension
from credtime.io._metadata import Metadata
from credtime.io._orientation import Clues
from credtime.io._tenx import read_10x_folder, read_mtx
from credtime.progress import log

_FROM_R = (
    "In R, write the counts with Matrix::writeMM(counts, 'matrix.mtx'), their row names to features.tsv and their "
    "column names to barcodes.tsv, and give that folder; write the metadata with write.csv, and give it as obs (--obs)."
)
_OTHER_FORMATS = {
    **dict.fromkeys((".rds", ".rda", ".rdata", ".qs", ".h5seurat"), _FROM_R),
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as .xlsx or .csv."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"), "Unpack it first."),
    **dict.fromkeys((".loom", ".h5mu", ".parquet", ".npz", ".npy"), "Open it in Python, and save it as h5ad."),
}


def read(
    path: Location,
    *,
    obs: Location | None = None,
    genes_in: Literal["rows", "columns"] | None = None,
    root: str | Sequence[str] = (),
    genes: Sequence[str] = (),
    matrices: Matrices = "auto",
) -> AnnData:
    """Read expression values. Names are kept as they are, repeated ones too, and the file is never changed.

    Args:
        path: An h5ad file, a Zarr store, a 10x folder or ``.h5``, or a table (CSV, TSV, xlsx; text may be gzipped).
        obs: A table of the cells' metadata, with a column of their names. Its rows may be in any order.
        genes_in: Where a table has its genes. By default the names tell, and if they do not, it is an error.
        root: The root that you mean to use, which helps to tell a table's cells from its genes.
        genes: Some genes' names, which help likewise.
        matrices: Where the matrices of an h5ad file or a Zarr store go: into ``"memory"``, left on ``"disk"``, or
            into ``"dask"`` arrays that workers read by path. ``"auto"`` leaves them on disk above 1 GiB.

    Returns:
        Cells × genes. ``adata.to_memory()`` loads what was left on disk.

    Example:
        >>> adata = ct.read("counts.csv.gz", obs="cells.xlsx")
    """
    if genes_in not in (None, "rows", "columns"):
        raise InputError(f"genes_in={genes_in!r} is not 'rows' or 'columns'.")
    if matrices not in get_args(Matrices):
        raise InputError(f"matrices={matrices!r} is not one of {listing(get_args(Matrices))}.")
    file = existing(path)
    if extension(file) in _OTHER_FORMATS:
        raise InputError(f"{file}: credtime does not read {extension(file)} files. {_OTHER_FORMATS[extension(file)]}")
    metadata = None if obs is None else Metadata.read(existing(obs))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        adata = _read_matrix(file, matrices)
        if adata is None:
            cells = () if metadata is None else metadata.possible_names()
            adata = read_expression_table(
                file, Clues(genes_in, cells, genes, [root] if isinstance(root, str) else root)
            )
        elif genes_in is not None:
            raise InputError(f"genes_in= (--genes-in) is for tables, and the format of {file} fixes it. Leave it out.")
    if metadata is not None:
        columns = metadata.for_cells(adata.obs_names)
        if replaced := [name for name in columns if name in adata.obs]:
            log.info(f"The columns {listing(replaced)} of {metadata.path.name} replace those of {file.name}.")
        for name in columns:
            adata.obs[name] = columns[name].values
    return adata


def _read_matrix(path: Path, matrices: Matrices) -> AnnData | None:
    """Any format but a table."""
    if path.is_dir():
        is_zarr = extension(path) == ".zarr" or any((path / name).exists() for name in ("zarr.json", ".zgroup"))
        return read_zarr(path, matrices) if is_zarr else read_10x_folder(path)
    if extension(path) in (".h5ad", ".h5", ".hdf5") or h5py.is_hdf5(path):
        if path.suffix.lower() == ".gz":
            raise InputError(f"{path} is a gzipped HDF5 file. Unpack it first, with gunzip.")
        return read_hdf5(path, matrices)
    return read_mtx(path) if extension(path) == ".mtx" else None
