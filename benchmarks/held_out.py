"""Gene tests after each source of times: false hits on pure noise, and switching genes found on a trajectory.

``python -m benchmarks.held_out`` runs both parts over three seeds; ``quick`` runs one seed of smaller data.
"""

import sys
from collections.abc import Callable

import numpy as np
from anndata import AnnData

import credtime as ct
from benchmarks.common import run_parts, show, timed


def _with_scanpy(adata: AnnData) -> AnnData:
    import scanpy as sc

    logged = adata.copy()
    sc.pp.normalize_total(logged)
    sc.pp.log1p(logged)
    sc.pp.pca(logged, 30)
    sc.pp.neighbors(logged)
    sc.tl.diffmap(logged)
    logged.uns["iroot"] = logged.obs_names.get_loc(adata.uns["root"])
    sc.tl.dpt(logged)
    adata.obsm["X_pca"], adata.obs["dpt"] = logged.obsm["X_pca"], logged.obs["dpt_pseudotime"]
    adata.obsm["DM_EigenVectors"] = adata.obsm["unnamed"] = logged.obsm["X_diffmap"][:, 1:6]
    adata.obs["x"] = np.random.default_rng(0).choice(["a", "b"], adata.n_obs)
    return adata


def _markers(adata: AnnData, count: int) -> list[str]:
    """The switching genes with the most counts, as a biologist would know them, or any where none switches."""
    totals = np.ravel(adata.X.sum(axis=0))
    return list(adata.var_names[np.lexsort((-totals, adata.var["kind"] != "switch"))[:count]])


def _dpt(adata: AnnData, root: str) -> None:
    adata.obs["pseudotime"] = adata.obs["dpt"]


SOURCES: dict[str, Callable[..., object]] = {
    "trajectory": ct.tl.trajectory,
    "ouija, 12 markers": lambda adata, root: ct.tl.ouija(adata, genes=_markers(adata, 12), root=root),
    "ouija, 60 markers": lambda adata, root: ct.tl.ouija(adata, genes=_markers(adata, 60), root=root),
    "pseudogp": ct.tl.pseudogp,
    "mfa": ct.tl.mfa,
    "phenopath": lambda adata, root: ct.tl.phenopath(adata, covariates="x", root=root),
    "cgplvm": lambda adata, root: ct.tl.cgplvm(adata, covariates="x", root=root),
    "scanpy's DPT": _dpt,
    "use_rep='X_pca'": lambda adata, root: ct.tl.trajectory(adata, root=root, use_rep="X_pca"),
    "use_rep='DM_EigenVectors'": lambda adata, root: ct.tl.trajectory(adata, root=root, use_rep="DM_EigenVectors"),
    "use_rep='unnamed'": lambda adata, root: ct.tl.trajectory(adata, root=root, use_rep="unnamed"),
}


def _compare(title: str, sets: list[AnnData], noise: bool) -> None:
    rows = []
    for name, source in SOURCES.items():
        shares, seconds = [], []
        for data in sets:
            adata = data.copy()
            source(adata, root=adata.uns["root"])
            table, _, cpu = timed(ct.tl.switchde, adata)
            table = table.loc[adata.var_names]
            seen = (
                table.loc[_markers(adata, 60)] if name == "ouija, 60 markers" else table
            )  # the others are trivially held out
            switches = table[adata.var["kind"] == "switch"]
            shares.append((seen["pval"] < 0.05).mean() if noise else (switches["qval"] < 0.05).mean())
            seconds.append(cpu)
        worst = max(shares) if noise else min(shares)
        rows.append({"times from": name, "mean": np.mean(shares), "worst": worst, "test, CPU s": np.median(seconds)})
    show(title, rows)


def noise(n_cells: int = 500, n_genes: int = 500, seeds: int = 3) -> None:
    sets = [_with_scanpy(ct.simulate.counts(n_cells, n_genes, dynamic=0, modules=0, rng=seed)) for seed in range(seeds)]
    _compare("Share of genes with p < 0.05 on pure noise", sets, noise=True)


def power(n_cells: int = 500, n_genes: int = 500, seeds: int = 3) -> None:
    sets = [_with_scanpy(ct.simulate.counts(n_cells, n_genes, rng=seed)) for seed in range(seeds)]
    _compare("Share of switching genes with q < 0.05", sets, noise=False)


def quick() -> None:
    noise(250, 300, 1)
    power(250, 300, 1)


if __name__ == "__main__":
    quick() if sys.argv[1:] == ["quick"] else run_parts(noise, power)
