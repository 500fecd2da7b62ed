"""PhenoPath and cgplvm: accuracy, error rates, speed, scale and real cohorts."""

import tracemalloc
from collections.abc import Callable
from typing import Any

import anndata
import numpy as np
import pandas as pd

import credtime as ct
from benchmarks import r_peers
from benchmarks.common import SHARED, rank_coverage, real, run_parts, show, spearman, timed
from credtime.models.interactions.phenopath.model import Problem, Times, ascend, update_genes
from credtime.prepare.standardised import standardise
from credtime.runtime.blocks import Blocks

SURVIVAL = ("survival_time", "event")
R_SECONDS_AN_ITERATION = {"example": 3.4 / 153, "820 × 7,533": 1.77}  # recorded


def early(adata: anndata.AnnData) -> list[str]:
    return list(adata.obs["true_time"].nsmallest(5).index)


def scores(adata: anndata.AnnData, model: Callable[..., Any], **keywords: Any) -> dict[str, float]:
    genes, obs = model(adata, root=early(adata), **keywords).genes, adata.obs
    real = adata.var["interacts"] if "interacts" in adata.var else adata.var["true_beta"] != 0
    called = genes["significant"]
    row = {
        "rho": spearman(obs["pseudotime"], obs["true_time"]),
        "true positives": called[real].mean(),
        "false positives": called[~real].mean(),
        "FDR": called[~real].sum() / max(called.sum(), 1),
        "ranks covered": rank_coverage(adata.obsm["pseudotime_draws"], obs["true_time"])[0],
    }
    if "true_survival" in obs:
        inside = obs["true_survival"].between(obs["pseudotime_survival_lower"], obs["pseudotime_survival_upper"])
        row["imputed covered"] = inside[~obs["event"]].mean()
    if "log_bayes_factor" in genes:
        evidence = genes["log_bayes_factor"].to_numpy()
        above = evidence[real, None] > evidence[~real]
        row |= {"AUC": above.mean(), "all separated": above.all()}
    return row


def averaged(case: str, simulate: Callable[[int], Any], n: int, model: Callable[..., Any], **keywords: Any) -> dict:
    table = pd.DataFrame([scores(simulate(seed), model, **keywords) for seed in range(n)]).astype(float)
    return {"case": case, "runs": n, **table.mean(), "worst rho": table["rho"].min()}


def linear_simulations() -> None:
    draw, fit = ct.simulate.phenopath, ct.tl.phenopath
    thesis = {
        "case": "thesis, table 3 (simulated reads)",
        "rho": 0.97,
        "true positives": 0.97,
        "false positives": 0.02,
        "FDR": 0.03,
    }
    rows = [
        averaged("four classes, noise sd 2", lambda s: draw(rng=s), 20, fit, covariates="x"),
        averaged("four classes, counts", lambda s: draw(counts=True, rng=s), 10, fit, covariates="x"),
        thesis,
    ]
    for key in ("donor", ""):
        case = "12 donors" + ("" if key else ", cells as replicates")
        rows.append(
            averaged(
                case,
                lambda s: draw(1200, 400, donors=12, noise=1, interaction=0.4, rng=s),
                10,
                fit,
                covariates="x",
                sample_key=key,
            )
        )
    rows.append(
        averaged("500 patients, 2/3 censored", lambda s: ct.simulate.survival(rng=s), 20, fit, survival=SURVIVAL)
    )
    show("PhenoPath on simulations", rows)


def race(adata: anndata.AnnData, size: str, **keywords: Any) -> dict[str, Any]:
    """Both run to convergence. Our time includes the tests."""
    cpu = min(timed(ct.tl.phenopath, adata, covariates="x", **keywords).cpu for _ in range(3))
    theirs, iterations = r_peers.phenopath(adata.X, pd.factorize(adata.obs["x"])[0], R_SECONDS_AN_ITERATION[size])
    row = {"CPU s": cpu, "R's": 1 / theirs.rate, "R's iterations": iterations}
    return row | {"ratio": round(1 / cpu / theirs.rate), "R's speed": theirs.source}


def against_r() -> None:
    values, cells, genes = (
        pd.read_csv(SHARED / "reference" / f"phenopath_{name}.csv", index_col=0) for name in ("input", "cells", "genes")
    )
    adata, root = anndata.AnnData(values, obs=cells), cells["m_z"].idxmin()
    ours = ct.tl.phenopath(adata, covariates="x", root=root).genes
    row = {
        "same calls": (ours["significant"] == genes["significant"]).mean(),
        "r of beta": ours["beta"].corr(genes["m_beta"]),
        "r of time": adata.obs["pseudotime"].corr(cells["m_z"]),
    }
    show("The R package's example", [row | race(adata, "example", root=root)])


def against_r_at_scale() -> None:
    """The size of the thesis's breast cancer cohort, from resampled tumours. Live, R takes minutes."""
    cohort, patients = real("scanb_gse96058_breast")[:, :7533], np.arange(820) % 400
    noise = np.random.default_rng(0).normal(0, 0.3, (820, 7533)).astype(np.float32)
    obs = pd.DataFrame({"x": np.asarray(cohort.obs["er_status"])[patients]})
    show("820 × 7,533", [race(anndata.AnnData(cohort.X[patients] + noise, obs), "820 × 7,533")])


def curved_simulations() -> None:
    draw, fit = ct.simulate.cgplvm, ct.tl.cgplvm
    large = {"covariate": "continuous", "effect": 3, "curvature": 4, "noise": 0.2}
    rows = [
        averaged("50 × 10", lambda s: draw(rng=s), 20, fit, covariates="x"),
        {
            "case": "50 × 10, true times and kernels known",
            "runs": 20,
            "all separated": np.mean([ideal(s) for s in range(20)]),
        },
        {"case": "thesis, figure 63 (kernels known)", "runs": 1, "all separated": 1},
        averaged("2,000 × 40, large curved effect", lambda s: draw(2000, 40, rng=s, **large), 5, fit, covariates="x"),
    ]
    show("cgplvm on simulations", rows)


def ideal(seed: int) -> bool:
    """Whether the exact likelihood ratio separates the interacting features, which bounds what any method can do."""
    from scipy.stats import multivariate_normal

    adata = ct.simulate.cgplvm(rng=seed)
    x, time = adata.obs["x"].to_numpy(), adata.obs["true_time"].to_numpy()
    own, shared, both = (
        np.exp(-rate * np.subtract.outer(v, v) ** 2) for v, rate in [(x, 0.2), (time, 1), (x * time, 0.2)]
    )
    fits = [multivariate_normal(cov=own + shared + extra + 0.01 * np.eye(50)).logpdf(adata.X.T) for extra in (both, 1)]
    return bool(np.subtract(*fits)[:5].min() > np.subtract(*fits)[5:].max())


def scale() -> None:
    rows = []
    for model in (ct.tl.phenopath, ct.tl.cgplvm):
        for n_cells in (10_000, 100_000):
            adata = ct.simulate.phenopath(n_cells, 300)
            root = early(adata)
            cpu = timed(model, adata, covariates="x", root=root).cpu
            tracemalloc.start()
            model(adata, covariates="x", root=root)
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            covered = rank_coverage(adata.obsm["pseudotime_draws"][::10], adata.obs["true_time"][::10])[0]
            ratio = cpu / rows[-1]["CPU s"] if n_cells > 10_000 else np.nan
            rows.append(
                {
                    "model": model.__name__,
                    "cells": n_cells,
                    "CPU s": cpu,
                    "ratio": ratio,
                    "peak MiB": peak,
                    "ranks covered": covered,
                }
            )
    show("Ten times the cells, 300 genes", rows)


def stochastic_against_full_passes() -> None:
    """Both start from the same fit of 4,000 cells. The error is that of the slopes, in standard errors."""
    adata, n_cells = ct.simulate.phenopath(100_000, 200, noise=4), 100_000
    x = adata.obs[["x"]].to_numpy()

    def problem(cells: slice) -> Problem:
        data = standardise(Blocks.of(adata.X[cells]), x[cells], whole.data.scaling if cells.stop else None)
        return Problem(data, data.nuisance, np.zeros((data.shape[0], 1)), np.ones((data.shape[0], 1)))

    whole = problem(slice(None))
    few = problem(slice(4000))
    start = ascend(few, Times.independent(few.data.leading(1, 0), 0.01), tolerance=1e-3, most=50)

    def run(batch: int, n_passes: int) -> np.ndarray:
        genes, moments = start.genes, start.moments
        moments = moments._replace(
            cross=25 * moments.cross, gram=25 * moments.gram, degrees=whole.data.shape[0] - 2, n_cells=n_cells
        )
        parts = [whole] if batch == n_cells else [problem(slice(i, i + batch)) for i in range(0, n_cells, batch)]
        for step, part in enumerate(parts * n_passes):
            seen = part.moments(*part.sweep(genes.likelihood(moments.explained)))
            rate = 1.0 if part is whole else (step + 2) ** -0.7  # the natural gradient step of Hoffman et al. (2013)
            cross, gram = (
                (1 - rate) * old + rate * n_cells / batch * new for old, new in zip(moments[:2], seen[:2], strict=True)
            )
            moments = moments._replace(cross=cross, gram=gram)
            genes = update_genes(moments, genes)[0]
        slopes = genes.coefficients @ [[1, 1], [-1, 1]]  # in each condition; their scale is the alignment's to set
        return slopes / np.linalg.norm(slopes, axis=0) * np.linalg.norm(start.genes.free) * np.sqrt(n_cells / 2)

    best = run(n_cells, 20)
    methods = {
        "full passes": n_cells,
        "stochastic, 1,000 cells a step": 1000,
        "stochastic, 10,000 cells a step": 10_000,
    }
    rows = [
        {"method": name} | {f"{n} passes": np.std(run(batch, n) - best) for n in (1, 2, 4)}
        for name, batch in methods.items()
    ]
    show("Error left in the slopes, in standard errors, on 100,000 cells", rows)


def cohorts() -> None:
    cases: list[tuple[str, Any, dict[str, Any]]] = [
        ("scanb_gse96058_breast", ct.tl.phenopath, {"covariates": "er_status"}),
        ("scanb_gse96058_breast", ct.tl.phenopath, {"survival": SURVIVAL}),
        ("tcga_coadread_msi", ct.tl.phenopath, {"covariates": "msi"}),
        ("windram2012_botrytis_mock", ct.tl.phenopath, {"covariates": "condition"}),
        ("windram2012_botrytis_mock", ct.tl.phenopath, {"covariates": "condition", "capture_time": "time"}),
        ("rade2023_tcell_bulk", ct.tl.phenopath, {"covariates": "condition"}),
        (
            "rade2023_tcell_bulk",
            ct.tl.phenopath,
            {"covariates": "condition", "capture_time": "time", "sample_key": "donor"},
        ),
        ("scanb_gse96058_breast", ct.tl.cgplvm, {"covariates": "er_status"}),
        ("windram2012_botrytis_mock", ct.tl.cgplvm, {"covariates": "condition"}),
    ]
    rows = []
    for name, model, keywords in cases:
        adata, columns = real(name), list(keywords.get("survival") or [keywords["covariates"]])
        genes, original, shuffled = model(adata, **keywords).genes, adata.obs[columns], []
        hits = genes[genes["significant"]]
        for random in np.random.default_rng(0).spawn(10 if model is ct.tl.phenopath else 3):
            adata.obs[columns] = original.iloc[random.permutation(adata.n_obs)].set_axis(adata.obs_names)
            shuffled.append(int(model(adata, **keywords).genes["significant"].sum()))
        largest = hits["beta" if "beta" in hits else "interaction"].abs().nlargest(5).index
        row = {
            "data": name.split("_")[0],
            "model": model.__name__,
            "options": " ".join([columns[0], *list(keywords)[1:]]),
        }
        rows.append(row | {"hits": len(hits), "shuffled": " ".join(map(str, shuffled)), "largest": " ".join(largest)})
    show("Real cohorts (the thesis: 1,932 of 4,579 genes for ER status, 92 for MSI, on larger TCGA cohorts)", rows)


if __name__ == "__main__":
    run_parts(
        linear_simulations,
        against_r,
        against_r_at_scale,
        curved_simulations,
        scale,
        stochastic_against_full_passes,
        cohorts,
    )
