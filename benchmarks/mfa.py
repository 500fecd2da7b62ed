"""`ct.tl.mfa` against the R package, the thesis's simulations, real forks and larger data.

``python -m benchmarks.mfa [PART ...]``. The parts ``against_r`` and ``real_data`` take under a minute.
"""

from collections.abc import Iterator
from dataclasses import replace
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
from credtime.inputs.expression import read_expression
from credtime.models.mfa import inference, selection
from credtime.models.mfa.features import Features, learn_features
from credtime.models.mfa.model import Model, Parameters, Sums
from credtime.models.mfa.priors import BranchGenes
from credtime.models.mfa.start import Start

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


def stochastic(model: Model, batches: list[Features], n_cells: int, at: Parameters, passes: int) -> Parameters:
    """Stochastic variational inference: each batch's sums, scaled up, move a running mean by a shrinking step."""
    running = None
    for i, batch in enumerate(batches * passes):
        new = [n_cells / batch.values.shape[0] * x for x in (*inference.expect(model, batch, at), batch.squares)]
        running = [a + (i + 1) ** -0.7 * (b - a) for a, b in zip(running or new, new, strict=True)]
        at = inference.update(model, at, replace(batch, squares=running[-1]), Sums(*running[:-1]), None)
    return at


def full_passes_against_batches(n_cells: int = 40_000) -> Iterator[Row]:
    """Both start from the fit to 4,000 cells. The error is that of the times, against 30 full passes."""
    adata = ct.simulate.counts(n_cells, 500, branches=2, rng=301)
    plain = learn_features(read_expression(adata, None, None).logged(), np.zeros((n_cells, 0)), zero_inflated=False)
    few = np.arange(n_cells) < 4_000
    root = adata.obs["true_time"].to_numpy()[few] < 0.02
    unknown, begun = (
        BranchGenes(["a", "b"], np.full((500, 3), np.nan)),
        Start.of(plain.in_memory(few), root, 2, None, 0),
    )
    start = selection.candidate(Model(2, True, 0.5, 0.05, learns_rate=True), begun, unknown, 0)
    model, data = start.optimum.model, plain.damped(start.data.damping)

    def times(at: Parameters) -> tuple[np.ndarray, float]:
        cells = inference.conditional(model, data, inference.loadings_on(model, data, at))
        square, mean, _ = cells.moments().sum(axis=(1, 3)).T
        return mean - at.offset, np.sqrt(np.mean(square - mean**2))

    def full(passes: int) -> Parameters:
        at = start.optimum.at
        for _ in range(passes):
            at = inference.update(model, at, data, inference.expect(model, data, at), None)
        return at

    def batches(size: int) -> list[Features]:
        masks = [np.arange(n_cells) // size == i for i in range(n_cells // size)]
        parts = [replace(plain.in_memory(mask), values=plain.values.rows(mask)) for mask in masks]
        return [part.damped(start.data.damping) for part in parts]

    target, sd = times(full(30))
    methods = {"full passes": full}
    for size in (1_000, 4_000):
        methods[f"batches of {size:,}"] = partial(stochastic, model, batches(size), n_cells, start.optimum.at)
    for passes in (1, 2, 4):
        for name, method in methods.items():
            at, _, cpu = timed(method, passes)
            error = np.sqrt(np.mean((times(at)[0] - target) ** 2)) / sd
            yield {"passes": passes, "method": name, "error in posterior sds": error, "CPU s": cpu}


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
    show("Full passes against stochastic variational inference", full_passes_against_batches())


if __name__ == "__main__":
    run_parts(against_r, real_data, simulations, lineages, scale)
