"""How often the 95% intervals of the thesis's models cover a cell's true rank, on counts with modules and uneven depth.

``python -m benchmarks.calibration quick`` runs one seed of three cases, and ``full`` three seeds of all. ``outside``
runs the lines of four outside simulators, and the longest path through nine of their trees. ``switches`` asks the
same of Ouija's switch times and strengths.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from anndata import AnnData
from scipy import optimize, sparse, stats
from scipy.special import expit, logit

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


def sigmoids(rng: int, n_cells: int = 600, n_markers: int = 12, level: float = 3, module: float = 0) -> AnnData:
    """Counts of markers that switch, and of 100 flat genes that give the depth. All may follow one ``module``."""
    random = np.random.default_rng(rng)
    time, onset = random.random(n_cells), random.uniform(0.15, 0.85, n_markers)
    strength = random.uniform(5, 20, n_markers) * random.choice([-1, 1], n_markers)
    curves = random.uniform(0.03, 0.3, n_markers) + expit(strength * (time[:, None] - onset))
    flat = np.tile(random.lognormal(1.5, 0.7, 100), (n_cells, 1))
    mean = np.hstack([level * random.lognormal(0, 0.5, n_markers) * curves, flat])
    mean *= random.lognormal(0, 0.4, (n_cells, 1))
    mean *= np.exp(module * np.outer(random.normal(size=n_cells), random.normal(size=mean.shape[1])))
    var = {"true_t0": np.r_[onset, np.full(100, np.nan)], "true_k": np.r_[strength, np.full(100, np.nan)]}
    return AnnData(random.poisson(random.gamma(5, mean / 5)).astype(np.float32), {"true_time": time}, var)


def with_best_sigmoids(adata: AnnData, genes: list[str]) -> AnnData:
    """Where courses are no sigmoids, the truth is the sigmoid that fits best along the true ranks."""
    time, depth = adata.obs["true_time"].rank(pct=True).to_numpy(), np.asarray(adata.X.sum(axis=1)).ravel()
    depth = depth / np.median(depth)

    def loss(free: np.ndarray, counts: np.ndarray) -> float:
        early, late, steepness = np.exp(free[:3])
        mean = depth * (early + (late - early) * expit(steepness * (time - expit(free[3]))))
        likelihood = counts @ np.log(mean) - (counts + 3) @ np.log(mean + 3)
        return (free[2] - np.log(10)) ** 2 - np.log(expit(free[3]) * expit(-free[3])) - likelihood  # and weak priors

    for gene in genes:
        counts = sparse.csr_array(adata[:, gene].X).toarray().ravel()
        levels = [np.log([counts[time < cut].mean() + 0.01, counts[time > cut].mean() + 0.01]) for cut in (0.25, 0.75)]
        starts = [[*level, np.log(10), logit(cut)] for level, cut in zip(levels, (0.25, 0.75), strict=True)]
        fits = [optimize.minimize(loss, start, (counts,), bounds=[(-10, 10)] * 4) for start in starts]
        early, late, steepness, onset = min(fits, key=lambda fit: fit.fun).x
        adata.var.loc[gene, ["true_t0", "true_k"]] = expit(onset), np.exp(steepness) * np.sign(late - early)
    return adata


def switch_coverage(adata: AnnData, fit: ct.Fit) -> dict[str, float]:
    genes = fit.genes[fit.genes["kind"] == "switch"]
    truth = adata.var.loc[genes.index]
    return {x: truth[f"true_{x}"].between(genes[f"{x}_lower"], genes[f"{x}_upper"]).mean() for x in ("t0", "k")}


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


def outside_switches(rng: int, name: str) -> AnnData:
    adata = outside_line(rng, name)
    return with_best_sigmoids(adata, markers(adata, 12))


def switches() -> None:
    cases = {
        "sigmoids": sigmoids,
        "sigmoids, 2,000 cells": partial(sigmoids, n_cells=2000),
        "sigmoids, 5 markers": partial(sigmoids, n_markers=5, level=8),
        "sigmoids, a module": partial(sigmoids, module=0.4),
        "the thesis's, 1,000 cells": partial(ct.simulate.markers, n_cells=1000),
    }
    rows = []
    for case, draw in (cases | {name: partial(outside_switches, name=name) for name in OUTSIDE}).items():
        runs = []
        for seed in range(20, 22):
            adata = draw(rng=seed)
            truth, genes = adata.obs["true_time"], list(adata.var["true_t0"].dropna().index)
            fit = ct.tl.ouija(adata, genes=genes, root=list(truth.nsmallest(adata.n_obs // 50).index), rng=seed)
            covered, width = rank_coverage(adata.obsm["pseudotime_draws"], truth)
            span = (fit.genes["t0_upper"] - fit.genes["t0_lower"]).mean()
            runs.append(switch_coverage(adata, fit) | {"width of t0": span, "cells": covered, "their width": width})
        rows.append({"case": case, **{name: np.mean([run[name] for run in runs]) for name in runs[0]}})
    show("True values inside the 95% interval", rows)


def quick() -> None:
    measure(list(CASES)[:3], range(10, 11))


def full() -> None:
    measure(list(CASES), range(10, 13))


def outside() -> None:
    measure(list(OUTSIDE), range(10, 13))


if __name__ == "__main__":
    run_parts(quick, full, outside, switches)
