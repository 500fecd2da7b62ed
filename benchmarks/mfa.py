"""`ct.tl.mfa` against the R package, the thesis's simulations, real forks and larger data.

``python -m benchmarks.mfa [PART ...]``. The parts ``against_r`` and ``real_data`` take under a minute.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

import credtime as ct
from benchmarks import r_peers
from benchmarks.common import SHARED, effective_draws, rank_coverage, real, run_parts, show, spearman, timed
from benchmarks.situations import make

Row = dict[str, Any]


def fit(adata: AnnData, **options: Any) -> ct.Fit:
    return ct.tl.mfa(adata, root=adata.uns["root"], **options)


def on_right_lineage(adata: AnnData, truth: pd.Series, judged: Any) -> np.ndarray:
    """For each cell, under the pairing of lineages and labels that suits the judged cells best."""
    found, labels = adata.obsm["pseudotime_fates"].to_numpy().argmax(axis=1), pd.factorize(truth)[0]
    table = np.zeros((found.max() + 1, labels.max() + 1))
    np.add.at(table, (found[judged], labels[judged]), 1)
    pairs = dict(zip(*linear_sum_assignment(-table), strict=True))
    return np.array([pairs.get(lineage, -2) for lineage in found]) == labels


def reference() -> Iterator[Row]:
    values, cells = (pd.read_csv(SHARED / "reference" / f"mfa_{name}.csv", index_col=0) for name in ("input", "cells"))
    adata = AnnData(values, cells, uns={"root": cells["true_time"].idxmin()})
    time, in_r = cells["true_time"].to_numpy(), r_peers.mfa(adata.X)
    fit(adata)  # imports and compiles
    for published in (False, True):
        result, _, cpu = timed(fit, adata, published=published)
        right = on_right_lineage(adata, cells["true_branch"], time > 0.6)
        sure = adata.obsm["pseudotime_fates"].to_numpy().max(axis=1) > 0.99
        yield {
            "published": published,
            "rho": spearman(adata.obs["pseudotime"], time),
            "right past 0.6": right[time > 0.6].mean(),
            "wrong and sure before 0.3": (sure & ~right)[time < 0.3].mean(),
            "gene AUC": roc_auc_score(np.arange(60) >= 30, result.genes["branch_score"]),
            "|r| with R's times": abs(np.corrcoef(adata.obs["pseudotime"], cells["mean"])[0, 1]),
            "CPU s": cpu,
            "R's ESS/s": in_r.rate,
            "ours over it": round(effective_draws(result.posterior["pseudotime"]) / cpu / in_r.rate),
            "R's speed": in_r.source,
        }


def real_forks() -> Iterator[Row]:
    inner = {"TE": "TE", "ICM": "ICM", "EPI": "ICM", "PE": "ICM"}
    forks = {"paul2015": ("branch", {"erythroid": "erythroid", "myeloid": "myeloid"}), "guo2010": ("cell_type", inner)}
    for name, (column, labels) in forks.items():
        adata = real(name)
        truth = adata.obs[column].astype(object).map(labels)
        known = truth.notna().to_numpy()
        for published in (False, True):
            result, _, cpu = timed(fit, adata, published=published)
            right = on_right_lineage(adata, truth, known)[known].mean()
            yield {
                "data": name,
                "published": published,
                "right": right,
                "verdict": result.diagnostics.verdict,
                "R-hat": result.diagnostics["rhat_max"],
                "least ESS": result.diagnostics["ess_min"],
                "CPU s": cpu,
            }


def thesis_simulations() -> Iterator[Row]:
    """The thesis's figures are from its text on figures 36 and 37, where it gives one."""
    settings = [
        ({}, "0.98"),
        ({"transient": 0.4}, "competitive with DPT"),
        ({"transient": 0.8}, "well below DPT"),
        ({"dropout": 1.0}, "zero inflation helps a little"),
        ({"dropout": 0.1}, "both alike"),
        ({"dropout": 0.02}, "0.75; near 0 with zero inflation"),
    ]
    variants = {
        "ours": (False, False),
        "ours, ZI": (False, True),
        "published": (True, False),
        "published, ZI": (True, True),
    }
    for setting, thesis in settings:
        data = [ct.simulate.mfa(rng=100 + seed, **setting) for seed in range(12)]
        row: Row = {"simulation": str(setting), "zeros": np.mean([adata.X == 0 for adata in data])}
        for name, (published, zero_inflated) in variants.items():
            for adata in data:
                fit(adata, published=published, zero_inflated=zero_inflated, inference="variational")
            row[name] = np.mean([adata.obs["pseudotime"].corr(adata.obs["true_time"]) for adata in data])
        yield row | {"thesis": thesis}


def lineages_found() -> Iterator[Row]:
    def other_generator(branches: int, rng: int) -> AnnData:
        case = make({"modules": 0.5}, lineages=branches, rarest=0.1, n_cells=800, n_genes=400, rng=rng)
        case.adata.uns["root"] = case.root
        return case.adata

    simulators = {
        "sigmoids and peaks": partial(ct.simulate.mfa, transient=0.2),
        "counts with modules": ct.simulate.counts,
        "other generator, modules": other_generator,
    }
    for name, simulate in simulators.items():
        for branches in (1, 2, 3):
            data, row = [simulate(branches=branches, rng=200 + seed) for seed in range(5)], {}
            for title, asked in {"auto": "auto", "asked for one more": branches + 1}.items():
                row[title] = [
                    fit(adata, branches=asked, inference="variational").diagnostics["lineages"] for adata in data
                ]
            yield {"simulation": name, "true": branches, **row}


def dropout_rates() -> Iterator[Row]:
    for rate in (0.02, 0.1, 0.5):
        data = [ct.simulate.mfa(dropout=rate, rng=400 + seed) for seed in range(10)]
        found = pd.DataFrame(
            [dict(fit(adata, zero_inflated=True, inference="variational").diagnostics) for adata in data]
        )
        covered = (found["dropout_rate_lower"] < rate) & (rate < found["dropout_rate_upper"])
        yield {"true": rate, **found["dropout_rate"].agg(["min", "mean", "max"]), "covered": covered.mean()}


def growth() -> Iterator[Row]:
    for n_cells in (1_000, 10_000, 100_000):
        adata = ct.simulate.counts(n_cells, 500, branches=2, rng=300)
        result, wall, cpu = timed(fit, adata)
        covered, width = rank_coverage(adata.obsm["pseudotime_draws"], adata.obs["true_time"])
        rho = spearman(adata.obs["pseudotime"], adata.obs["true_time"])
        yield {
            "cells": n_cells,
            "inference": result.settings["inference"],
            "rho": rho,
            "covered": covered,
            "width": width,
            "wall s": wall,
            "CPU s": cpu,
        }


def against_r() -> None:
    show("The R package's example", reference())


def real_data() -> None:
    show("Real forks", real_forks())


def simulations() -> None:
    show("The thesis's simulations: Pearson's r with the true time, mean of 12", thesis_simulations())
    show("The fitted rate of dropout, 10 runs", dropout_rates())


def lineages() -> None:
    show("The number of lineages", lineages_found())


def scale() -> None:
    show("Ten times the cells", growth())


if __name__ == "__main__":
    run_parts(against_r, real_data, simulations, lineages, scale)
