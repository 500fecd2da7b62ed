"""Cell Ranger's HDF5 files, and the feature types that it writes."""

from pathlib import Path

import anndata
from anndata import AnnData

from credtime.errors import listing
from credtime.io._files import reading, require_room
from credtime.runtime.progress import log

_GENES = "Gene Expression"


def read_10x_h5(path: Path, groups: list[str], n_bytes: int) -> AnnData:
    import scanpy

    require_room(path, 2.0 * n_bytes)
    with reading(path, "a 10x HDF5 file"):
        if len(groups) == 1:
            return genes_only(scanpy.read_10x_h5(path, gex_only=False))
        # Version 2 has a matrix for each genome, all of the same droplets.
        genomes = {genome: scanpy.read_10x_h5(path, genome=genome) for genome in groups}
        return anndata.concat(genomes, axis="var", join="outer", label="genome")


def genes_only(adata: AnnData) -> AnnData:
    if "feature_types" not in adata.var:
        return adata
    genes = (adata.var["feature_types"] == _GENES).to_numpy(bool)
    if genes.all() or not genes.any():
        return adata
    others = listing(adata.var["feature_types"][~genes].unique())
    log.info(f"{(~genes).sum():,} features of the types {others} are left out, since they are not genes.")
    return adata[:, genes].copy()
