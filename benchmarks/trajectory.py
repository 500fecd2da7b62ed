"""`trajectory`'s intervals, and its time and peak memory beside DPT, Palantir, CellRank, Monocle 3 and Slingshot."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

import credtime as ct
from benchmarks import peers, r_peers
from benchmarks.common import (
    in_new_process,
    rank_coverage,
    rank_draws,
    real,
    run_parts,
    show,
    simulated_file,
    slowness,
    spearman,
    timed,
)

PANEL = (
    *("hsmm2014", "shalek2014_lps_delorean", "shalek2014_lps_counts", "guo2010", "treutlein2014_lung"),
    *("hayashi2018", "kouno2013", "petropoulos2016_10genes", "schlitzer2015_dc", "enge2017_acinar_age"),
    *("semrau2017", "pancreas_e15", "packer2019_worm_neurons"),
)
SLINGSHOT_SECONDS = {2000: 3.2, 10_000: 17.3}  # recorded on the forks of `speed`, for a `slowness` of 1


def with_mean(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [*rows, {"data": "mean", **pd.DataFrame(rows).mean(numeric_only=True)}]


def halves() -> None:
    rows = []
    for name in PANEL:
        adata = real(name)
        side = np.random.default_rng(0).permutation(adata.n_vars) % 2
        fits = [adata[:, side == 0].copy(), adata[:, side == 1].copy(), adata]
        for part in fits:
            peers.credtime(part, place_all=True)
        a, b = (rank_draws(part.obsm["pseudotime_draws"]) for part in fits[:2])
        agree = np.abs(a.mean(axis=1) - b.mean(axis=1)) < 1.96 * np.sqrt(a.var(axis=1) + b.var(axis=1))
        widths = [rank_coverage(part.obsm["pseudotime_draws"], adata.obs["truth"])[1] for part in fits]
        row = {"agree": agree.mean(), "width, halves": np.mean(widths[:2]), "width, all genes": widths[2]}
        rows.append({"data": name, "genes": adata.n_vars, **row})
    show("Fits to two disjoint halves of the genes", with_mean(rows))


def coverage() -> None:
    rows = []
    for n_cells in (500, 3000):
        for strength in (0.8, 2.0):
            for times in ("even", "clumped"):
                found = []
                for seed in range(100, 103):
                    adata = ct.simulate.counts(n_cells, 500, strength=strength, times=times, rng=seed)
                    rho = spearman(peers.credtime(adata), adata.obs["true_time"])
                    found.append([rho, *rank_coverage(adata.obsm["pseudotime_draws"], adata.obs["true_time"])])
                rho, covered, width = np.transpose(found)
                case = {"cells": n_cells, "strength": strength, "times": times, "ρ": rho.mean()}
                rows.append(case | {"covered": covered.mean(), "lowest": covered.min(), "width": width.mean()})
    show("95% intervals that cover the true rank, three seeds each", rows)


def warm_run(tool: str, path: Path, keywords: dict[str, Any]) -> dict[str, float]:
    adata = anndata.read_h5ad(path)
    small = adata[:9000].copy()  # large enough to compile scanpy's approximate neighbour search
    small.uns["root"] = small.obs["true_time"].idxmin()
    getattr(peers, tool)(small, **keywords)
    runs = [timed(getattr(peers, tool), adata.copy(), **keywords) for _ in range(3)]
    run = sorted(runs, key=lambda run: run.wall)[len(runs) // 2]
    return {"s": run.wall, "CPU s": run.cpu, "ρ": spearman(run.result, adata.obs["true_time"])}


def slingshot_run(path: Path) -> dict[str, Any]:
    """The inputs are made in Python, and R's start and the passing of arrays are not timed."""
    adata = anndata.read_h5ad(path)
    peers.slingshot_inputs(adata.copy())
    inputs = timed(peers.slingshot_inputs, adata)
    if not r_peers.installed("slingshot"):
        return {"tool": "slingshot (estimate)", "s": inputs.wall + SLINGSHOT_SECONDS[adata.n_obs] * slowness()}
    run = r_peers.slingshot(*inputs.result)
    rho = spearman(run.answer[:, 0], adata.obs["true_time"])
    return {"tool": "slingshot", "s": inputs.wall + run.wall, "CPU s": inputs.cpu + run.cpu, "ρ": rho}


def race(path: Path, tools: tuple[str, ...], **keywords: Any) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for tool in ("credtime", *tools):
        if tool == "slingshot":
            rows.append(slingshot_run(path))
        else:
            found, peak = in_new_process(warm_run, tool, path, keywords if tool == "credtime" else {})
            rows.append({"tool": tool, **found, "peak GiB": peak})
    return [row | {"times ours": row["s"] / rows[0]["s"]} for row in rows]


def speed() -> None:
    every = ("dpt", "palantir", "cellrank", "cellrank_finding_ends", "monocle3", "slingshot")
    # Without SLEPc, CellRank finds its ends by a dense Schur decomposition, whose cost grows with the cells' cube.
    in_reach = tuple(tool for tool in every if tool != "cellrank_finding_ends" or find_spec("slepc4py"))
    rivals = {2000: every, 10_000: in_reach, 100_000: ("dpt",)}
    for n_cells, tools in rivals.items():
        rows = race(simulated_file(n_cells, branches=2), tools)
        show(f"A fork from counts, warm, the median of three runs: {n_cells:,} cells × 2,000 genes", rows)


def deeper() -> None:
    """As `speed`, with over twice as many values that are not zero."""
    for n_cells in (2000, 10_000):
        show(f"{n_cells:,} deeper cells", race(simulated_file(n_cells, branches=2, mean_count=0.5), ("dpt",)))


if __name__ == "__main__":
    run_parts(halves, coverage, speed, deeper)
