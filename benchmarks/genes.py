"""The gene tests: agreement with R, calibration, false discoveries, coverage and speed.

The parts ``against_r`` and ``speed`` are quick.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import credtime as ct
from benchmarks import peers, r_peers
from benchmarks.common import SHARED, real, run_parts, show, spearman, timed
from benchmarks.gene_simulators import gaussian_switches, log_linear_counts
from credtime.runtime.blocks import dense

R_GENES_A_SECOND = {"228 cells": 390, "228 cells, zero-inflated": 21, "10,000 cells": 26}
TESTS: dict[str, Callable[..., pd.DataFrame]] = {
    "switchde": ct.tl.switchde,
    "switchde, zero-inflated": partial(ct.tl.switchde, zero_inflated=True),
    "trends": ct.tl.trends,
    "trends, Tobit": partial(ct.tl.trends, family="tobit"),
    "covariates": partial(ct.tl.trends, covariates="condition", sample_key=""),
    "sample_key": partial(ct.tl.trends, sample_key="donor"),
    "covariates and sample_key": partial(ct.tl.switchde, covariates="condition", sample_key="donor"),
    "lineage_differences": partial(ct.tl.lineage_differences, lineage_key="condition"),
}
SIMULATORS: dict[str, Callable[..., AnnData]] = {
    "ct.simulate.counts": partial(ct.simulate.counts, 5000, 1000),
    "on/off modules, deep": partial(ct.simulate.counts, 5000, 1000, on_off_modules=2, mean_count=2),
    "log-linear, all up": partial(log_linear_counts, up=1),
    "log-linear, sparse": partial(log_linear_counts, level=-2.5),
    "log-linear, depth follows time": partial(log_linear_counts, deepening=1.5),
    "log values, two levels": gaussian_switches,
}


def myoblasts() -> tuple[AnnData, pd.DataFrame]:
    reference, adata = pd.read_csv(SHARED / "reference" / "switchde_hsmm.csv", index_col=0), real("hsmm2014")
    return adata[adata.obs["monocle_state"] < 3, reference.index].copy(), reference


def against_r() -> None:
    adata, reference = myoblasts()
    published = ct.tl.switchde(adata, time_key="monocle_pseudotime", published=True)
    default = ct.tl.switchde(adata, time_key="monocle_pseudotime")
    row = {
        "loglik at least R's": np.mean(published["loglik"] >= reference["loglik"] - 0.05),
        "NDC80 t0": published.loc["NDC80", "t0"],
        "R's p < 1e-5 found": np.mean(default["qval"][reference["pval"] < 1e-5] < 0.05),
    }
    show("Against R (targets 0.99, 17.6, 0.95)", [row])


def shuffled_times() -> None:
    rows, random = [], np.random.default_rng(0)
    for name in ("hsmm2014", "packer2019_worm_neurons", "shalek2014_lps_counts"):
        adata = real(name)
        adata = adata[random.permutation(adata.n_obs)[:600], random.permutation(adata.n_vars)[:2000]].copy()
        seen = np.asarray((adata.X != 0).sum(axis=0)).ravel()
        for label, test in TESTS.items():
            runs = []
            for _ in range(5):
                donor = random.integers(8, size=adata.n_obs)
                adata.obs = adata.obs.assign(time=random.random(adata.n_obs), donor=donor, condition=donor < 4)
                runs.append(test(adata, time_key="time")["pval"].to_numpy())
            every, sparsest = np.array(runs)[:, seen >= 10], np.array(runs)[:, (seen >= 10) & (seen < 30)]
            row = {"data": name, "test": label, "tested": np.isfinite(every).mean()}
            for prefix, pvalues in (("", every), ("sparsest ", sparsest)):
                row |= {f"{prefix}% p<{level}": 100 * np.mean(pvalues < level) for level in (0.05, 0.001)}
            rows.append(row)
    show("Real genes on shuffled times (targets: tested 0.95; 2% to 6.5%; at most 0.2%)", rows)


def times_of_your_own() -> None:
    """Under a name that gives nothing away. `benchmarks.held_out` has the times of every model."""
    rows = []
    cases = {"DPT on noise": (0, 1.5), "measured, few weak genes": (0.05, 0.7), "measured, many weak genes": (0.3, 0.4)}
    for name, (dynamic, strength) in cases.items():
        runs = []
        for seed in range(3):
            adata = ct.simulate.counts(1000, 1000, dynamic=dynamic, strength=strength, modules=0, rng=seed)
            adata.obs["t"], flat = (
                adata.obs["true_time"] if dynamic else peers.dpt(adata.copy()),
                adata.var["kind"] == "flat",
            )
            run = {}
            for label, measured in (("default", None), ("measured=True", True)):
                table = ct.tl.switchde(adata, time_key="t", measured=measured)
                run |= {f"{label}: flat p < 0.05": np.mean(table["pval"][flat] < 0.05)}
                run |= {f"{label}: found": np.mean(table["qval"][~flat] < 0.05)}
            runs.append(run)
        rows.append({"time": name, **pd.DataFrame(runs).mean()})
    show("Times that credtime did not fit (targets: 0.07; no power lost)", rows)


def weak_paths() -> None:
    """After DPT, where the signal is so weak that its order is poor."""
    cases: dict[str, Callable[..., AnnData]] = {
        "noise": partial(ct.simulate.counts, 500, 1000, dynamic=0, modules=0),
        "few genes": partial(ct.simulate.counts, 500, 1000, dynamic=0.1, strength=1.0, modules=0),
        "many faint genes": partial(ct.simulate.counts, 500, 1000, dynamic=0.3, strength=0.6, modules=0),
        "with modules": partial(ct.simulate.counts, 500, 500, dynamic=0.3, strength=0.8),
        "log-linear, with modules": partial(log_linear_counts, 500, 300, level=-2.2),
    }
    rows = []
    for name, simulate in cases.items():
        runs = pd.DataFrame(_after_dpt(simulate(rng=seed)) for seed in range(20, 24))
        rows.append({"data": name, **runs.mean(), "worst flat p < 0.05": runs["flat p < 0.05"].max()})
    show("Changing genes found after DPT, and after trajectory", rows)


def _after_dpt(adata: AnnData) -> dict[str, float]:
    adata.obs["dpt_pseudotime"], flat = peers.dpt(adata.copy()), adata.var["kind"] == "flat"
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=1)
    theirs, ours = ct.tl.switchde(adata, time_key="dpt_pseudotime"), ct.tl.switchde(adata)
    return {
        "DPT's ρ": spearman(adata.obs["dpt_pseudotime"], adata.obs["true_time"]),
        "after DPT": np.mean(theirs["qval"][~flat] < 0.05),
        "after trajectory": np.mean(ours["qval"][~flat] < 0.05),
        "flat p < 0.05": np.mean(theirs["pval"][flat] < 0.05),
    }


def simulations() -> None:
    rows = []
    for name, simulate in SIMULATORS.items():
        runs = pd.DataFrame(_one_simulation(simulate(rng=seed)) for seed in range(10, 13))
        rows.append({"simulator": name, "worst FDR": runs[["FDR", "FDR, trends"]].max().max(), **runs.mean()})
    show("Simulations (targets: FDR about 0.05 and at most 0.10; found 0.90; coverage 0.90 to 0.98)", rows)


def _one_simulation(adata: AnnData) -> dict[str, float]:
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=1)
    flat, switching, truth = adata.var["kind"] == "flat", adata.var["kind"] == "switch", adata.var["true_t0"]
    given, fitted = ct.tl.switchde(adata, time_key="true_time"), ct.tl.switchde(adata)
    warped = np.interp(truth, np.sort(adata.obs["true_time"]), np.sort(adata.obs["pseudotime"]))
    return {
        "FDR": flat[fitted["qval"] < 0.05].mean(),
        "FDR, trends": flat[ct.tl.trends(adata)["qval"] < 0.05].mean(),
        "found": np.mean(fitted["qval"][switching] < 0.05),
        "t0 covered, true time": ((given["t0_lower"] <= truth) & (truth <= given["t0_upper"]))[switching].mean(),
        "fitted time": ((fitted["t0_lower"] <= warped) & (warped <= fitted["t0_upper"]))[switching].mean(),
    }


def speed() -> None:
    import pytradeseq

    small, large, counts = myoblasts()[0], gaussian_switches(10_000, 2000), ct.simulate.counts(5000, 2000)
    small.obs["true_time"] = small.obs["monocle_pseudotime"]
    few, time = counts.X[:, :40].toarray().T, counts.obs[["true_time"]].to_numpy()
    peer = timed(
        lambda: pytradeseq.associationTest(
            pytradeseq.fitGAM(few, pseudotime=time, cellWeights=np.ones_like(time), verbose=False)
        )
    )

    def in_r(adata: AnnData, case: str) -> r_peers.Speed:
        return r_peers.switchde(dense(adata.X), adata.obs["true_time"], R_GENES_A_SECOND[case], "zero" in case)

    plain = in_r(small, "228 cells")
    cases: list[tuple[str, Callable[..., Any], AnnData, r_peers.Speed]] = [
        ("switchde, 228 cells", ct.tl.switchde, small, plain),
        ("the same, measured=True", partial(ct.tl.switchde, measured=True), small, plain),
        ("published", partial(ct.tl.switchde, published=True), small, plain),
        ("zero-inflated", TESTS["switchde, zero-inflated"], small, in_r(small, "228 cells, zero-inflated")),
        ("switchde, 10,000 cells", ct.tl.switchde, large, in_r(large, "10,000 cells")),
        ("trends, 5,000 cells (pytradeseq)", ct.tl.trends, counts, r_peers.Speed(len(few) / peer.cpu, "live")),
    ]
    rows = []
    for name, test, adata, theirs in cases:
        ours = min(timed(test, adata, time_key="true_time").wall for _ in range(8))
        row = {"test": name, "seconds": ours, "peer's": adata.n_vars / theirs.rate}
        rows.append(row | {"ratio": round(adata.n_vars / ours / theirs.rate), "peer's speed": theirs.source})
    show("Speed of the whole call, against R's switchde (target 100; 150 on 228 cells)", rows)


if __name__ == "__main__":
    run_parts(against_r, speed, shuffled_times, times_of_your_own, weak_paths, simulations)
