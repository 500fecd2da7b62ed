"""How often the 95% intervals of the thesis's models cover a cell's true rank, on counts with modules and uneven depth.

``python -m benchmarks.calibration quick`` runs one seed of three cases, and ``full`` three seeds of all. ``outside``
runs the lines of four outside simulators, and the longest path through nine of their trees.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from anndata import AnnData
from scipy import sparse, stats

import credtime as ct
from benchmarks.common import rank_coverage, real, run_parts, show, spearman
from benchmarks.situations import make


def simulated(rng: int, **keywords: float) -> AnnData:
    adata = ct.simulate.counts(rng=rng, **keywords)
    adata.var["changing"] = adata.var["kind"] == "switch"
    return adata


def situation(rng: int, background: str, **situations: float) -> AnnData:
    """From the generator that was written apart from these models."""
    case = make(situations, lineages=1, n_cells=1000, n_genes=600, background=background, rng=rng)
    case.adata.obs["true_time"], case.adata.var["changing"] = case.time, case.changing
    return case.adata


def outside_line(rng: int, name: str) -> AnnData:
    """The cells on the fullest path from the root to an end. The genes that follow time best count as changing."""
    full = real(f"simulated/{name}")
    parent, paths = dict(zip(full.uns["edges"]["to"], full.uns["edges"]["from"], strict=True)), []
    for point in full.obs["end"].dropna().unique():
        edges = []
        while point in parent:
            edges.append(f"{parent[point]}>{point}")
            point = parent[point]
        paths.append(full.obs["edge"].isin(edges))
    full = full[max(paths, key=sum)]
    counts = sparse.csr_array(full.X).toarray()
    time = full.obs["truth"].to_numpy(float)
    shares = stats.zscore(stats.rankdata(counts / counts.sum(axis=1, keepdims=True), axis=0))
    following = np.nan_to_num(np.abs(stats.zscore(stats.rankdata(time)) @ shares))
    adata = AnnData(full.X.copy(), full.obs[[]].assign(true_time=time), full.var[[]].copy())
    adata.var["changing"] = following > np.quantile(following, 0.7)
    return adata[:, np.random.default_rng(rng).permutation(adata.n_vars)].copy()  # other markers for each seed


LINES = ["dyngen_linear", "dyntoy_linear", "prosstt_linear", "splatter_linear"]
TREES = ["dyngen_bifurcating", "dyngen_binary_tree", "dyngen_trifurcating", "dyntoy_bifurcating", "dyntoy_tree"]
TREES += ["prosstt_tree2", "prosstt_tree5", "splatter_bifurcating", "splatter_tree4"]
OUTSIDE = {name: partial(outside_line, name=name) for name in LINES + TREES}
CASES: dict[str, Callable[[int], AnnData]] = {
    "1,000 × 500": simulated,
    "8 modules, depth sd 0.7": partial(simulated, modules=8, depth_sd=0.7),
    "other generator, modules": partial(situation, background="simulated", modules=0.5, uneven_depth=0.7),
    "real noise, modules": partial(situation, background="shuffled", modules=0.5),
    "300 × 200": partial(simulated, n_cells=300, n_genes=200, mean_count=2),
    "500 × 2,000": partial(simulated, n_cells=500, n_genes=2000),
    "deep": partial(simulated, mean_count=5, modules=6),
    "clumped times": partial(simulated, times="clumped"),
    "weak signal": partial(simulated, strength=0.8),
    "sparse": partial(simulated, n_genes=1000, mean_count=0.1),
    "60 cells": partial(simulated, n_cells=60, mean_count=2),
}


def markers(adata: AnnData, count: int) -> list[str]:
    """Genes that change, and are not among the rarest."""
    level = np.asarray(adata.X.mean(axis=0)).ravel()
    return list(adata.var_names[adata.var["changing"] & (level > np.quantile(level, 0.4))][:count])


MODELS: dict[str, Callable[..., ct.Fit]] = {
    "ouija, 12 markers": lambda adata, **given: ct.tl.ouija(adata, genes=markers(adata, 12), **given),
    "ouija, 60 markers": lambda adata, **given: ct.tl.ouija(adata, genes=markers(adata, 60), **given),
    "mfa": partial(ct.tl.mfa, branches=1),
    "mfa, variational": partial(ct.tl.mfa, branches=1, inference="variational"),
    "phenopath": partial(ct.tl.phenopath, covariates="x"),
    "cgplvm": partial(ct.tl.cgplvm, covariates="x"),
}


def measure(cases: list[str], seeds: range) -> None:
    rows = []
    for case in cases:
        found: dict[str, list] = {model: [] for model in MODELS}
        for seed in seeds:
            adata = (CASES | OUTSIDE)[case](seed)
            adata.obs["x"], truth = np.random.default_rng(seed).integers(2, size=adata.n_obs), adata.obs["true_time"]
            for model, fit in MODELS.items():
                warned = (
                    fit(adata, root=list(truth.nsmallest(adata.n_obs // 50 + 1).index), rng=seed).diagnostics.verdict
                    != "good"
                )
                covered, width = rank_coverage(adata.obsm["pseudotime_draws"], truth)
                found[model].append((covered, width, spearman(adata.obs["pseudotime"], truth), warned))
        for model, runs in found.items():
            covered, width, rho, warned = np.transpose(runs)
            summary = {"covered": covered.mean(), "worst": covered.min(), "width": width.mean(), "rho": rho.mean()}
            rows.append({"model": model, "case": case, **summary, "warned": warned.mean()})
    show("True ranks inside the 95% interval", sorted(rows, key=lambda row: row["model"]))


def quick() -> None:
    measure(list(CASES)[:3], range(10, 11))


def full() -> None:
    measure(list(CASES), range(10, 13))


def outside() -> None:
    measure(list(OUTSIDE), range(10, 13))


if __name__ == "__main__":
    run_parts(quick, full, outside)
