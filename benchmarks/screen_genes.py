"""Genes against a control, on real cells that are dealt to conditions at random: false hits, power and speed.

``python -m benchmarks.screen_genes`` runs every part but ``speed``, in about five minutes.
"""

from functools import cache

import numpy as np
from anndata import AnnData
from scipy import sparse

import credtime as ct
from benchmarks.common import real


@cache
def fitted(name: str) -> AnnData:
    adata = real(name)
    common = np.argsort(-np.asarray((adata.X != 0).sum(axis=0)).ravel(), kind="stable")
    adata = adata[:, np.sort(common[:: max(adata.n_vars // 2000, 1)])].copy()
    adata.obs = adata.obs.filter(["cell_type"])
    ct.tl.trajectory(adata, root=adata.uns.get("root", adata.obs_names[0]))
    return adata


def dealt(adata: AnnData, n_conditions: int, seed: int, replicates: str = "", depth: float = 0.3) -> AnnData:
    """Conditions of unequal size, each read to between ``depth`` and all of its counts. The control is ``"NT"``."""
    random, adata = np.random.default_rng(seed), adata.copy()
    size = random.lognormal(0, 0.7, n_conditions)
    size[0] = max(size[0], size.sum() * random.uniform(0.03, 0.25))
    condition = random.choice(n_conditions, adata.n_obs, p=size / size.sum())
    adata.obs["target"] = np.where(condition == 0, "NT", np.char.add("ko", condition.astype(str)))
    third = random.choice(3, adata.n_obs, p=[0.5, 0.3, 0.2]).astype(str)
    if replicates:
        adata.obs[replicates] = third if replicates == "donor" else adata.obs["target"] + "_" + third
    share = random.permutation(np.linspace(depth, 1, n_conditions))[condition]
    counts = sparse.csr_matrix(adata.X)
    counts.data = random.binomial(counts.data.astype(int), np.repeat(share, np.diff(counts.indptr))).astype("f")
    counts.eliminate_zeros()
    adata.X = counts
    return adata
