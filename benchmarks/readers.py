"""Every reader beside the format's usual one, each in a new process.

``python -m benchmarks.readers [CELLS]``. The default is 50,000 cells of 2,000 genes; 3000 is a quick run.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata
import numpy as np
from scipy import io

from benchmarks.common import in_new_process, show, simulated_file
from benchmarks.scale import command

# For each file, the usual way to read it in Python.
PEERS = {
    "x.h5ad": "import anndata; anndata.read_h5ad(path)",
    "x.zarr": "import anndata; anndata.read_zarr(path)",
    "x.h5mu": "import mudata; mudata.read_h5mu(path)",
    "x.loom": "import anndata; anndata.io.read_loom(path)",
    "x.fcs": "import flowio; flowio.FlowData(path).as_array()",
    "x.csv": "import pandas; pandas.read_csv(path, index_col=0)",
    "mtx": "import scanpy; scanpy.read_10x_mtx(path)",
}
SEURAT = """
suppressMessages(library(SeuratObject))
counts <- as(Matrix::readMM("mtx/matrix.mtx"), "CsparseMatrix")
dimnames(counts) <- list(read.delim("mtx/genes.tsv", header = FALSE)[[2]], readLines("mtx/barcodes.tsv"))
object <- CreateSeuratObject(counts, meta.data = read.csv("obs.csv", row.names = 1))
object <- SetAssayData(object, "data", new.data = log1p(counts))
for (name in c("pca", "harmony")) {
  values <- matrix(rnorm(30 * ncol(counts)), ncol = 30, dimnames = list(colnames(counts), paste0(name, "_", 1:30)))
  object[[name]] <- CreateDimReducObject(values, key = paste0(name, "_"), assay = "RNA")
}
saveRDS(object, "x.rds")
"""


def write_files(n_cells: int, folder: Path) -> None:
    import flowio
    import mudata

    adata = anndata.read_h5ad(simulated_file(n_cells))
    adata.write_h5ad(folder / "x.h5ad")
    adata.write_zarr(folder / "x.zarr")
    mudata.MuData({"rna": adata}).write(folder / "x.h5mu")
    adata.write_loom(folder / "x.loom")
    adata.to_df().astype(np.int32).to_csv(folder / "x.csv")
    adata.obs.to_csv(folder / "obs.csv")
    with (folder / "x.fcs").open("wb") as file:
        flowio.create_fcs(file, adata.X[:, :40].toarray().ravel(), list(adata.var_names[:40]))
    (folder / "mtx").mkdir()
    io.mmwrite(folder / "mtx/matrix.mtx", adata.X.T)
    (folder / "mtx/barcodes.tsv").write_text("".join(f"{cell}\n" for cell in adata.obs_names))
    (folder / "mtx/genes.tsv").write_text("".join(f"{gene}\t{gene}\n" for gene in adata.var_names))


def compare(n_cells: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        in_new_process(write_files, n_cells, folder)
        peers = {file: command("-W", "ignore", "-c", f"path = {str(folder / file)!r}; {PEERS[file]}") for file in PEERS}
        if rscript := shutil.which("Rscript"):
            subprocess.run([rscript, "-e", SEURAT], cwd=folder, check=True)
            peers["x.rds"] = command("-e", f"invisible(dim(readRDS('{folder}/x.rds')))", program=rscript)
        for file, peer in peers.items():
            ours = command("-c", f"import credtime; credtime.read({str(folder / file)!r})")
            rows.append(
                {
                    "file": file,
                    **ours,
                    **{f"{measure}, over the peer's": ours[measure] / peer[measure] for measure in ours},
                }
            )
    show(f"Reading {n_cells:,} cells, imports included", rows)


if __name__ == "__main__":
    compare(int(sys.argv[1]) if sys.argv[1:] else 50_000)
