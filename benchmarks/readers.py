"""Every reader beside the format's usual one, each in a new process.

``python -m benchmarks.readers [CELLS]``. The default is 50,000 cells of 2,000 genes; 3000 is a quick run.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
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
    "x.tsv.gz": "import pandas; pandas.read_table(path, index_col=0)",
    "x.xlsx": "import pandas; pandas.read_excel(path, index_col=0)",
    "x_series_matrix.txt": "import pandas; pandas.read_table(path, index_col=0, comment='!')",
    "mtx": "import scanpy; scanpy.read_10x_mtx(path)",
    "x.h5": "import scanpy; scanpy.read_10x_h5(path)",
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
save(counts, file = "x.rda")
"""
R_PEERS = {"x.rds": "readRDS", "x.rda": "load"}


def write_files(n_cells: int, n_genes: int, folder: Path) -> None:
    import flowio
    import mudata

    adata = anndata.read_h5ad(simulated_file(n_cells, n_genes))
    adata.write_h5ad(folder / "x.h5ad")
    adata.write_zarr(folder / "x.zarr")
    mudata.MuData({"rna": adata}).write(folder / "x.h5mu")
    adata.write_loom(folder / "x.loom")
    write_tables(adata.to_df().astype(np.int32), folder)
    with h5py.File(folder / "x.h5", "w") as file:
        names = adata.var_names.to_numpy("S")
        arrays = {"data": adata.X.data.astype(np.int32), "indices": adata.X.indices, "indptr": adata.X.indptr}
        arrays |= {"shape": adata.shape[::-1], "barcodes": adata.obs_names.to_numpy("S")}
        features = {
            "id": names,
            "name": names,
            "feature_type": [b"Gene Expression"] * n_genes,
            "genome": [b"x"] * n_genes,
        }
        for name, values in (arrays | {f"features/{name}": np.array(x, "S") for name, x in features.items()}).items():
            file.create_dataset(f"matrix/{name}", data=values, compression="gzip")
    adata.obs.to_csv(folder / "obs.csv")
    with (folder / "x.fcs").open("wb") as file:
        flowio.create_fcs(file, adata.X[:, :40].toarray().ravel(), list(adata.var_names[:40]))
    (folder / "mtx").mkdir()
    io.mmwrite(folder / "mtx/matrix.mtx", adata.X.T)
    (folder / "mtx/barcodes.tsv").write_text("".join(f"{cell}\n" for cell in adata.obs_names))
    (folder / "mtx/genes.tsv").write_text("".join(f"{gene}\t{gene}\n" for gene in adata.var_names))


def write_tables(counts: pd.DataFrame, folder: Path) -> None:
    """Workbooks and series matrices hold a few samples."""
    counts.to_csv(folder / "x.csv")
    counts.T.to_csv(folder / "x.tsv.gz", sep="\t", compression={"method": "gzip", "compresslevel": 1})
    few = counts[: 300_000 // counts.shape[1]].T
    few.to_excel(folder / "x.xlsx")
    head = "".join(f"!Sample_{field}\t" + "\t".join(few.columns) + "\n" for field in ("title", "geo_accession"))
    body = np.log2(few + 1.5).round(4).to_csv(sep="\t", index_label="ID_REF")
    text = f"!Series_title\tSimulated\n{head}!series_matrix_table_begin\n{body}!series_matrix_table_end\n"
    (folder / "x_series_matrix.txt").write_text(text)


def compare(n_cells: int, n_genes: int = 2000) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        in_new_process(write_files, n_cells, n_genes, folder)
        peers = {file: command("-W", "ignore", "-c", f"path = {str(folder / file)!r}; {PEERS[file]}") for file in PEERS}
        if rscript := shutil.which("Rscript"):
            subprocess.run([rscript, "-e", SEURAT], cwd=folder, check=True)
            for file, read in R_PEERS.items():
                peers[file] = command("-e", f"invisible(dim({read}('{folder}/{file}')))", program=rscript)
        for file, peer in peers.items():
            ours = command("-c", f"import credtime; credtime.read({str(folder / file)!r})")
            rows.append(
                {
                    "file": file,
                    **ours,
                    **{f"{measure}, over the peer's": ours[measure] / peer[measure] for measure in ours},
                }
            )
    show(f"Reading {n_cells:,} cells × {n_genes:,} genes, imports included", rows)


if __name__ == "__main__":
    compare(int(sys.argv[1]) if sys.argv[1:] else 50_000)
