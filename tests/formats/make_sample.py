"""Write the sample of today's format, once for each release that raises it: ``python tests/formats/make_sample.py``."""

import warnings
from pathlib import Path

import numpy as np

import credtime as ct
from credtime.store.migration import FORMAT_VERSION


def sample():
    adata = ct.simulate.counts(200, 60, branches=2, dynamic=0.8, strength=3, mean_count=3, modules=0, donors=2)
    root, markers = adata.uns["root"], list(adata.var_names[adata.var["kind"] == "switch"][:5])
    ct.tl.trajectory(adata, root=root, adjust="donor")
    ct.tl.trajectory(adata, cycle=True, key_added="cycle")
    last = adata.obs.groupby("true_branch", observed=True)["true_time"].idxmax().iloc[-2:]
    ct.tl.trajectory(adata, root=dict(zip(("one", "other"), last, strict=True)), key_added="graph")
    adata.obs["hours"] = (adata.obs["true_time"] * 4).round() * 12
    adata.layers["unspliced"] = np.random.default_rng(0).binomial(adata.to_df().to_numpy(int), 0.3).astype(np.float32)
    ct.tl.trajectory(adata, root=root, capture_time="hours", key_added="timed")
    ct.tl.direction(adata, time_key="timed")
    del adata.layers["unspliced"]
    ct.tl.ouija(adata, genes=markers, root=root, key_added="ouija")
    ct.tl.pseudogp(adata, use_rep="pseudotime_pca", root=root, key_added="pseudogp")
    ct.tl.mfa(adata, root=root, inference="variational", key_added="mfa")
    ct.tl.phenopath(adata, covariates="donor", root=root, key_added="phenopath")
    ct.tl.cgplvm(adata, covariates="donor", root=root, key_added="cgplvm")
    ct.tl.patterns(adata, key="phenopath")
    ct.tl.trends(adata, time_key="mfa", key_added="mfa_trends")  # which stores the refits
    for follow_up in (ct.tl.switchde, ct.tl.trends, ct.tl.lineage_differences, ct.tl.drivers, ct.tl.cluster_trends):
        follow_up(adata)
    ct.tl.progression(adata, covariates="donor")
    for against_control in (ct.tl.progression, ct.tl.trends):
        against_control(adata, covariates="donor", control="donor0", key_added=f"screen_{against_control.__name__}")
    ct.tl.states(adata)
    ct.tl.enrichment(adata, gene_sets={"first": list(adata.var_names[:10]), "last": list(adata.var_names[-10:])})
    return adata


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=ct.FitWarning):
        sample().write_h5ad(Path(__file__).parent / f"format_{FORMAT_VERSION}.h5ad")
