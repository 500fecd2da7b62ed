"""Noisy time courses raise the doubts about a tree."""

import anndata

import credtime as ct


def test_uncertain_ends_and_candidates(shared):
    found = set()
    for name in ("hsmm2014", "semrau2017", "enge2017_acinar_age"):
        adata = anndata.read_h5ad(shared / "data" / f"{name}.h5ad")
        found |= {finding.code for finding in ct.tl.trajectory(adata, root=adata.uns["root"]).diagnostics.findings}
    assert {"uncertain_shape", "candidates"} <= found
