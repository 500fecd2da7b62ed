"""Gene tests with donors and batches: power, false hits and coverage, under default settings.

``python -m benchmarks.conditions`` runs every part, in about a minute; ``quick`` runs the first.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import credtime as ct
from benchmarks.common import real, run_parts, show
from benchmarks.situations import make


def halve_late_cells(adata: AnnData, late: np.ndarray, seed: int, mean: float = 1.0) -> np.ndarray:
    """Halve ten genes of about ``mean`` counts a cell in the treated ones of these cells. Returns their mask."""
    counts, random = adata.X.toarray().astype(int), np.random.default_rng(seed)
    genes = random.choice(np.argsort(np.abs(counts.mean(axis=0) - mean))[:40], 10, replace=False)
    block = np.ix_(late & (adata.obs["condition"] == "treated").to_numpy(), genes)
    counts[block] = random.binomial(counts[block], 0.5)
    adata.X = sparse.csr_matrix(counts.astype(np.float32))
    return np.isin(np.arange(adata.n_vars), genes)


def _simulated(source: str, seed: int) -> tuple[AnnData, str, np.ndarray]:
    if source == "ct.simulate":
        adata = ct.simulate.counts(2400, 600, donors=8, donor_sd=0.2, mean_count=1, rng=seed)
        adata.obs["condition"] = np.where(adata.obs["donor"].cat.codes < 4, "control", "treated")
        return adata, adata.uns["root"], adata.obs["true_time"].to_numpy()
    case = make({"donors": 0.2}, n_cells=2400, background=source, rng=seed)  # type: ignore[arg-type]
    return case.adata, case.root, case.time


def four_donors_a_side() -> None:
    rows = []
    for source, mean in product(("ct.simulate", "simulated", "shuffled"), (0.6, 1.0)):
        runs = []
        for seed in range(3):
            adata, root, time = _simulated(source, seed)
            halved = halve_late_cells(adata, time > 0.5, seed, mean)
            if source == "shuffled":  # too faint a path for a fit
                adata.obs["pseudotime"] = time
            else:
                ct.tl.trajectory(adata, root=root, branches=1)
            table = ct.tl.trends(adata, covariates="condition")
            found, others = table["qval"] < 0.05, table[~halved]
            runs.append({
                "found": found[halved].sum(),
                "false": found[~halved].sum(),
                "p < 0.05": np.mean(others["pval"] < 0.05),
                "level p < 0.05": np.mean(others["pval_level"] < 0.05),
                "covers -1": ((table["effect_lower"] < -1) & (table["effect_upper"] > -1))[halved].mean(),
                "covers 0": np.mean((others["effect_lower"] < 0) & (others["effect_upper"] > 0)),
                "from": table["effect_start"][halved].median(),
            })  # fmt: skip
        results = pd.DataFrame(runs)
        rows.append(
            {
                "counts": source,
                "mean": mean,
                **results.mean(),
                "fewest": results["found"].min(),
                "most false": results["false"].max(),
            }
        )
    show("Four donors a side, ten genes halved after time 0.5 (targets: 8 found, at most 1 false)", rows)


def null_donors() -> None:
    rows, random = [], np.random.default_rng(0)
    for name in ("packer2019_worm_neurons", "pancreas_e15", "hsmm2014"):
        adata = real(name)
        adata = adata[:, random.permutation(adata.n_vars)[:3000]].copy()
        seen = np.asarray((adata.X != 0).sum(axis=0)).ravel()
        adata.obs = adata.obs[["truth"]].astype(float)
        for n_donors in (4, 6, 8):
            runs = []
            for _ in range(3):
                donor = random.integers(n_donors, size=adata.n_obs)
                adata.obs = adata.obs.assign(donor=donor, condition=donor < n_donors / 2)
                runs.append(ct.tl.trends(adata, time_key="truth", measured=True, covariates="condition"))
            row = {"data": name, "donors": n_donors}
            for column in ("pval", "pval_level"):
                pvalues = np.array([table[column] for table in runs])
                row |= {
                    f"{column} < 0.05": np.mean(pvalues[:, seen >= 10] < 0.05),
                    f"{column}: sparsest": np.mean(pvalues[:, (seen >= 10) & (seen < 30)] < 0.05),
                    f"{column} < 0.001": np.mean(pvalues[:, seen >= 10] < 0.001),
                }
            rows.append(row)
    show("Real cells dealt to donors at random (target 0.07)", rows)


def batches() -> None:
    rows = []
    situations = [
        {},
        {"late_batch": 0.1},
        {"late_batch": 0.4},
        {"batch": 0.7},
        {"days": 3},
        {"days": 5},
        {"donors": 0.3},
    ]
    for situation in situations:
        runs = []
        for seed in range(3):
            case = make(situation, rng=seed)
            ct.tl.trajectory(case.adata, root=case.root, branches=1)
            for test in (ct.tl.switchde, ct.tl.trends):
                found = (test(case.adata)["qval"] < 0.05).to_numpy()
                runs.append([np.mean(~case.changing[found]), found[case.changing].mean()])
        false, power = np.array(runs).T
        rows.append({"situation": str(situation), "false": false.mean(), "worst": false.max(), "found": power.mean()})
    show("Batches, found by their names: the share of hits that are false, and of changing genes found", rows)


if __name__ == "__main__":
    four_donors_a_side() if sys.argv[1:] == ["quick"] else run_parts(four_donors_a_side, null_donors, batches)
