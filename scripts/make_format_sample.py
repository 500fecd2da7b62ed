"""Write tests/formats/format_N.h5ad, with every kind of stored result. Run it once for each new format."""

from pathlib import Path

import numpy as np

import credtime as ct
from credtime.results.stored import FORMAT_VERSION

adata = ct.simulate.counts(150, 60, dynamic=0.9, strength=3, mean_count=5, branches=2, modules=0, donors=2, donor_sd=0)
root, markers = adata.uns["root"], list(adata.var_names[adata.var["kind"] == "switch"][:5])
ct.tl.trajectory(adata, root=root, branches=2, adjust="donor")
ct.tl.trajectory(adata, cycle=True, key_added="cycle")
ct.tl.ouija(adata, genes=markers, root=root, key_added="ouija")
ct.tl.pseudogp(adata, use_rep="pseudotime_pca", root=root, key_added="pseudogp")
ct.tl.mfa(adata, root=root, inference="variational", key_added="mfa")
ct.tl.phenopath(adata, covariates="donor", root=root, key_added="phenopath")
ct.tl.cgplvm(adata, covariates="donor", root=root, key_added="cgplvm")
ct.tl.switchde(adata)
ct.tl.trends(adata)
ct.tl.lineage_differences(adata)
ct.tl.progression(adata, covariates="donor")
ct.tl.states(adata)
ct.tl.enrichment(adata, gene_sets={"first": list(adata.var_names[:20])})
for key in adata.obsm:
    if key.endswith("_draws"):  # rounded draws compress to a fraction
        adata.obsm[key] = adata.obsm[key].astype(np.float16).astype(np.float32)

path = Path(__file__).parents[1] / "tests" / "formats" / f"format_{FORMAT_VERSION}.h5ad"
if path.exists():
    raise SystemExit(f"{path.name} exists, and stands for results that users have stored. Raise FORMAT_VERSION.")
adata.write_h5ad(path, compression="gzip")
