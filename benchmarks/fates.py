"""Checks of `trajectory`'s fates and shapes that `benchmarks.corpus` does not make."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import optimize, stats

import credtime as ct
from benchmarks import peers
from benchmarks.common import rank_coverage, real, run_parts, show
from benchmarks.situations import make

# The column of labels in each set, and its end states.
PANEL: dict[str, tuple[str, list[str]]] = {
    "pancreas_e15": ("cell_type", ["Alpha", "Beta", "Delta", "Epsilon"]),
    "paul2015": ("cell_type", ["Erythrocyte", "Megakaryocytes", "Monocytes", "Neutrophils", "Basophils"]),
    "packer2019_worm_neurons": ("cell_type", ["ADL", "AWC", "AWA", "AWB", "ASG"]),
    "guo2010": ("cell_type", ["TE", "PE", "EPI"]),
    "weinreb2020_larry": ("cell_type", ["Monocyte", "Neutrophil", "Baso", "Mast", "Meg"]),
    "kameneva2021_adrenal": ("cell_type", ["chromaffin", "sympathoblasts"]),
    "tian2019_cellmix": ("mix", ["9_0_0", "0_9_0", "0_0_9"]),
}
_NEARLY_PURE = {"7_1_1": "9_0_0", "1_7_1": "0_9_0", "1_1_7": "0_0_9"}
SEEDS = range(5)


def unlabelled(name: str) -> tuple[AnnData, np.ndarray]:
    """A set of the panel with no columns but its batches, and its labels."""
    adata = real(name)
    labels = adata.obs[PANEL[name][0]].astype(str).replace(_NEARLY_PURE).to_numpy()
    adata.obs = adata.obs.filter(["batch", "plate"])
    return adata, labels


def paired(fates: np.ndarray, labels: np.ndarray, ends: Sequence[object]) -> tuple[float, dict[object, int]]:
    """The mean F1 of the end cells' likeliest fates, with ends and lineages paired one to one, and those pairs."""
    counts = np.array([np.bincount(fates[labels == end].argmax(axis=1), minlength=fates.shape[1]) for end in ends])
    scores = 2 * counts / np.maximum(counts.sum(axis=1, keepdims=True) + counts.sum(axis=0), 1)
    rows, columns = optimize.linear_sum_assignment(-scores)
    return scores[rows, columns].sum() / len(ends), {
        ends[row]: column for row, column in zip(rows, columns, strict=True)
    }


def fates_by(tool: str, name: str, seed: int = 0) -> np.ndarray:
    adata = unlabelled(name)[0]
    if tool == "credtime":
        peers.credtime(adata, rng=seed)
        return adata.obsm["pseudotime_fates"].to_numpy()
    peers.cellrank(adata, len(PANEL[name][1]))
    return adata.obsm["fates"]


def pancreas() -> None:
    adata, rows = real("pancreas_e15"), []
    for root in (adata.uns["root"], "cell_type=Ductal"):
        found = []
        for seed in range(10):
            ct.tl.trajectory(adata, root=root, labels="cell_type", rng=seed)
            found.append(sorted(adata.obsm["pseudotime_fates"]) == PANEL["pancreas_e15"][1])
        rows.append({"root": root, "seeds with exactly the four fates": f"{sum(found)} of {len(found)}"})
    show("The pancreas", rows)


def named() -> None:
    rows = []
    for name in list(PANEL)[:3]:
        adata, (column, ends), held = real(name), PANEL[name], []
        for seed in SEEDS:
            peers.credtime(adata, ends=[f"{column}={end}" for end in ends], rng=seed)
            likeliest = adata.obsm["pseudotime_fates"].idxmax(axis=1)
            held.append({end: (likeliest[adata.obs[column] == end] == end).mean() for end in ends})
        lowest = pd.DataFrame(held).min()
        rows.append({"data": name, "weakest end": lowest.idxmin(), "its cells held, worst seed": lowest.min()})
    show("Named ends", rows)


def clones() -> None:
    name = "weinreb2020_larry"
    obs, ends, rows = real(name).obs, PANEL[name][1], []
    commonest = obs[obs["cell_type"].isin(ends)].groupby("clone", observed=True)["cell_type"].agg(lambda s: s.mode()[0])
    destiny = obs["clone"].map(commonest.astype(str)).astype(object).to_numpy()
    early = (obs["cell_type"] == "undiff").to_numpy() & pd.notna(destiny)
    for tool, seed in [*(("credtime", seed) for seed in SEEDS), ("CellRank", 0)]:
        fates, areas = fates_by(tool, name, seed), {}
        for end, column in paired(fates, obs["cell_type"].to_numpy(), ends)[1].items():
            bound, others = fates[early & (destiny == end), column], fates[early & (destiny != end), column]
            if len(bound) >= 10:
                areas[end] = stats.mannwhitneyu(bound, others).statistic / len(bound) / len(others)
        rows.append({"tool": tool, "seed": seed, **areas, "mean": np.mean(list(areas.values()))})
    show("AUC with which an undifferentiated cell's fates foretell the commonest end of its clone", rows)


def simulated(generator: str, count: int, seed: int) -> tuple[AnnData, np.ndarray, np.ndarray]:
    """The cells, their true times and their true lineages."""
    n_cells = 3000 if count < 16 else 6000
    if generator == "ct.simulate":
        adata = ct.simulate.counts(n_cells, max(1000, 150 * count), branches=count, strength=2, rng=seed)
        return adata, adata.obs.pop("true_time").to_numpy(), adata.obs.pop("true_branch").to_numpy()
    case = make(lineages=count, rarest=(0.01, 0.02, 0.03)[seed % 3], n_cells=n_cells, rng=seed)
    case.adata.uns["root"] = case.root
    return case.adata, case.time, case.fate


def counting() -> None:
    rows = []
    for generator in ("situations", "ct.simulate"):
        for count in (1, 2, 4, 8, 16):
            found, sure, covered = [], [], []
            for seed in range(100, 106):
                adata, time, fate = simulated(generator, count, seed)
                peers.credtime(adata)
                fates = adata.obsm["pseudotime_fates"].to_numpy()
                column = paired(fates, np.where(time > 0.9, fate, -1), range(count))[1]
                right = fates.argmax(axis=1) == np.array([column.get(lineage, -1) for lineage in range(count)])[fate]
                found.append(fates.shape[1])
                sure.extend(right[fates.max(axis=1) > 0.99])
                covered.append(rank_coverage(adata.obsm["pseudotime_draws"], time)[0])
            row = {"generator": generator, "lineages": count, "found": found, "right above 0.99": np.mean(sure)}
            rows.append(row | {"times covered": np.mean(covered), "worst seed": min(covered)})
    show("Simulated trees, six seeds each", rows)


def shapes() -> None:
    import scanpy as sc

    pancreas = real("pancreas_e15")
    sets = {name: real(name) for name in ("kang2018_pbmc", "howick2019_berghei", "hsiao2020_fucci", "guo2010")}
    sets |= {"pbmc68k_reduced": sc.datasets.pbmc68k_reduced()}
    sets |= {"ductal cells": pancreas[pancreas.obs["cell_type"] == "Ductal"].copy()}
    rows = []
    for name, adata in sets.items():
        roots = [adata.uns["root"]] * len(SEEDS) if name == "guo2010" else adata.obs_names[: len(SEEDS)]
        fits = [ct.tl.trajectory(adata, root=root, rng=seed).diagnostics for seed, root in enumerate(roots)]
        loops = sum("loop" in [finding.code for finding in fit.findings] for fit in fits)
        rows.append({"data": name, "shapes": [fit.shape for fit in fits], "findings that name a loop": loops})
    show("Shapes, over five seeds and roots", rows)


def cycle() -> None:
    adata = real("mcdavid2014_cellcycle")
    phase = adata.obs["phase"].map({"G1": 0, "S": 1 / 3, "G2M": 2 / 3}).to_numpy(float)
    values = adata.to_df()
    residuals = values - values.groupby(adata.obs["cell_line"], observed=True).transform("mean")
    scores = np.linalg.svd(residuals, full_matrices=False)[0]
    ct.tl.trajectory(adata, cycle=True, adjust="cell_line")
    orders = {"credtime": adata.obs["pseudotime"], "angle of two PCs": np.arctan2(*scores[:, :2].T) / (2 * np.pi)}
    row = {
        name: max(abs(np.exp(2j * np.pi * (np.asarray(found) + sign * phase)).mean()) for sign in (1, -1))
        for name, found in orders.items()
    }
    show("Circular agreement with the sorted phases of mcdavid2014_cellcycle", [row])


if __name__ == "__main__":
    run_parts(pancreas, named, clones, counting, shapes, cycle)
