"""Make the bundled myoblast data from Debian's copy of Bioconductor's HSMMSingleCell.

pip install rdata
apt-get download r-bioc-hsmmsinglecell
dpkg-deb -x r-bioc-hsmmsinglecell_*.deb hsmm
python scripts/make_myoblasts.py hsmm
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import rdata
from anndata import AnnData

TARGET = Path(__file__).parents[1] / "src" / "credtime" / "datasets" / "myoblasts.h5ad"
MARKERS = ["CDK1", "CCNB2", "ID1", "NDC80", "MYF5", "MYOD1", "MYOG", "MEF2C", "MYH2", "MYH3", "ENO3", "TNNT1", "TNNT2"]
MARKERS += ["DMPK", "ANPEP", "PDGFRA", "SPHK1"]
N_GENES = 2_000
FEWEST_CELLS = 20


def myoblasts(unpacked: Path) -> AnnData:
    """All cells, with the markers and the genes whose logs vary most."""
    fpkm, genes, cells = (
        rdata.read_rda(next(unpacked.rglob(f"{name}.rda")))[name]
        for name in ("HSMM_expr_matrix", "HSMM_gene_annotation", "HSMM_sample_sheet")
    )
    values = np.log2(np.asarray(fpkm).T + 1).astype(np.float32)
    symbols = pd.Index(genes["gene_short_name"].astype(str).to_numpy(object))
    spread = np.where((values > 1).sum(axis=0) >= FEWEST_CELLS, values.var(axis=0), 0)
    spread[symbols.duplicated(keep=False)] = 0
    spread[symbols.isin(MARKERS)] = np.inf
    keep = np.sort(np.argsort(-spread, kind="stable")[:N_GENES])
    obs = pd.DataFrame(
        {
            "hours": cells["Hours"].astype(str).astype(int).to_numpy(),
            "medium": pd.Categorical(cells["Media"].astype(str).to_numpy(object)),
            "monocle_pseudotime": cells["Pseudotime"].to_numpy(float),
            "monocle_state": pd.Categorical(cells["State"].astype(str).to_numpy(object)),
        },
        index=cells.index.astype(str).to_numpy(object),
    )
    var = pd.DataFrame({"ensembl": genes.index.astype(str).to_numpy(object)[keep]}, index=symbols[keep])
    values = np.ascontiguousarray(values[:, keep])
    first = values[obs["hours"] == 0]
    about = {
        "root": obs.index[obs["hours"] == 0][np.linalg.norm(first - first.mean(axis=0), axis=1).argmin()],
        "citation": "Trapnell et al. (2014), Nature Biotechnology 32:381-386",
        "source": "Bioconductor's HSMMSingleCell, copyright Cole Trapnell",
        "licence": "Artistic-2.0",
        "changes": f"Cut to {N_GENES:,} genes, as log2(FPKM + 1)",
    }
    return AnnData(values, obs, var, uns=about)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("unpacked", type=Path, help="the folder into which the Debian package was unpacked")
    myoblasts(parser.parse_args().unpacked).write_h5ad(TARGET, compression="gzip", compression_opts=9)
    print(f"{TARGET.name}: {TARGET.stat().st_size:,} bytes")
