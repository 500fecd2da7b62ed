"""The drivers of fates: known markers, false and missed drivers, coverage, and speed against CellRank.

``python -m benchmarks.drivers`` runs every part; ``quick`` runs one seed of one simulation.
"""

import sys
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import credtime as ct
from benchmarks.common import real, run_parts, show, timed
from benchmarks.situations import Case, make

HORMONES = {"Beta": ["Ins1", "Ins2"], "Alpha": ["Gcg"], "Delta": ["Sst"], "Epsilon": ["Ghrl"]}
# The ends to name, and two lineages with the genes that are known to be higher on each at their fork.
DECIDERS = {
    "paul2015": (
        ["Erythrocyte", "Megakaryocytes", "Monocytes", "Neutrophils"],
        {"Erythrocyte": ["Gata1", "Klf1"], "Neutrophils": ["Cebpa", "Sfpi1"]},
    ),
    "pancreas_e15": (list(HORMONES), {"Alpha": ["Arx", "Gcg"], "Beta": ["Pdx1", "Ins1"]}),
}
TREES: dict[str, dict[str, Any]] = {
    "2 lineages": {"lineages": 2, "n_cells": 3000},
    "4 lineages": {"lineages": 4, "n_cells": 5000},
    "8 lineages, one rare": {"lineages": 8, "n_cells": 8000, "rarest": 0.02},
}
NUISANCE = {"modules": 0.5, "batch": 0.4, "late_batch": 0.2}


def pancreas() -> None:
    adata, rows = real("pancreas_e15"), []
    named = {"ends": {fate: f"cell_type={fate}" for fate in HORMONES}}
    for (ends, keywords), seed in product({"found": {"labels": "cell_type"}, "named": named}.items(), range(5)):
        ct.tl.trajectory(adata, root=adata.uns["root"], rng=seed, **keywords)
        table, row = ct.tl.drivers(adata), {"ends": ends, "seed": seed}
        for fate, genes in HORMONES.items():
            row["/".join(genes)] = table["rank"][(table["lineage"] == fate) & table["gene"].isin(genes)].min()
        rows.append(row)
    show("The place of each hormone among its fate's drivers (target 5)", rows)


def _deciders(table: pd.DataFrame, side: str) -> pd.DataFrame:
    """The rows of the side of a fork that leads to this lineage, by gene."""
    return table[table["lineage"].map(lambda names: side in names.split(", "))].set_index("gene")


def _fork_between(adata: AnnData, first: str, second: str) -> str:
    edges = adata.uns["pseudotime"]["edges"]
    return edges["segment"][edges["lineages"].map(lambda names: {first, second} <= set(names.split(", ")))].iloc[-1]


def forks() -> None:
    """Known deciders, and how far the fates' drivers are the same with another seed."""
    steadiness = []
    for name, (ends, sides) in DECIDERS.items():
        adata, rows = real(name), []
        for how, keywords in {
            "found": {"labels": "cell_type"},
            "named": {"ends": [f"cell_type={x}" for x in ends]},
        }.items():
            calls = []
            for seed in range(5):
                ct.tl.trajectory(adata, root=adata.uns["root"], rng=seed, **keywords)
                found = ct.tl.drivers(adata).query("fork == '' and qval < 0.05")
                calls.append(set(found["lineage"] + found["gene"]))
                table, row = ct.tl.drivers(adata, fork=_fork_between(adata, *sides)), {"ends": how, "seed": seed}
                for side, genes in sides.items():
                    own = _deciders(table, side).loc[genes]
                    row |= {gene: f"{q:.0e} by {by:.2f}" for gene, q, by in own[["qval", "onset_upper"]].itertuples()}
                rows.append(row)
            shared = [2 * len(one & two) / (len(one) + len(two)) for one, two in combinations(calls, 2)]
            steadiness.append({"data": name, "ends": how, "shared": np.mean(shared), "worst": min(shared)})
        show(f"{name}: q at the fork of {' and '.join(sides)}, and the time by which the gene surely differs", rows)
    show("Drivers of fates that two seeds share (target 0.90)", steadiness)


def unequal() -> None:
    rows = []
    for n_cells, stop in product((3000, 10_000), (0.7, 0.85, 1)):
        runs = []
        for seed in range(10, 13):
            adata = ct.simulate.counts(n_cells, 600, branches=2, mean_count=2, rng=seed)
            adata = adata[(adata.obs["true_branch"] == 0) | (adata.obs["true_time"] < stop)].copy()
            ct.tl.trajectory(adata, root=adata.uns["root"], branches=2)
            found, is_true = ct.tl.drivers(adata).query("qval < 0.05"), adata.var["kind"] == "branch"
            true = found[is_true[found["gene"]].to_numpy()]
            fork = adata.obs["pseudotime"][(adata.obs["true_time"] - 0.4).abs() < 0.01].median()
            covered = np.mean((true["onset_lower"] <= fork) & (fork <= true["onset_upper"]))
            runs.append([1 - len(true) / len(found), len(true) / is_true.sum(), covered])
        false, power, covered = np.array(runs).T
        row = {"cells": n_cells, "stops at": stop, "false": false.mean(), "worst": false.max(), "found": power.mean()}
        rows.append(row | {"onsets covered, worst": covered.min()})
    show("One of two lineages is cut short (targets: false 0.05, covered 0.90)", rows)


def judge(case: Case) -> dict[str, float]:
    """The drivers of the stored fit against the truth. A true driver is at least twice as high as the others."""
    table, fates = ct.tl.drivers(case.adata).query("fork == ''"), case.adata.obsm["pseudotime_fates"]
    late = case.progress > 0.6
    true_lineage = fates[late].groupby(case.fate[late]).mean().idxmax()
    gene, lineage = case.adata.var_names.get_indexer(table["gene"]), true_lineage[table["lineage"]].to_numpy()
    rate = np.exp(case.at_ends)
    effect = np.log2(rate * (rate.shape[1] - 1) / (rate.sum(axis=1, keepdims=True) - rate))[gene, lineage]
    found, true = table["qval"] < 0.05, (case.drives[gene, lineage] > 0) & (effect >= 1)
    covered = (table["effect_lower"] <= effect) & (effect <= table["effect_upper"])
    return {
        "false": np.mean(effect[found] < 0.1),
        "found": found[true].mean(),
        "covered, drivers": covered[true].mean(),
        "covered, all": covered.mean(),
        "flat p < 0.05": np.mean(table["pval"][~case.changing[gene]] < 0.05),
    }


def trees(seeds: int = 3, names: tuple[str, ...] = tuple(TREES)) -> None:
    rows = []
    for name in names:
        runs = []
        for seed in range(seeds):
            case = make(NUISANCE, rng=100 + seed, **TREES[name])
            ct.tl.trajectory(case.adata, root=case.root)
            # On a tree with the wrong ends, which `benchmarks.branches` counts, no driver has a true effect.
            if case.adata.obsm["pseudotime_fates"].shape[1] == TREES[name]["lineages"]:
                runs.append(judge(case))
        results = pd.DataFrame(runs)
        worst = {"worst false": results["false"].max(), "fewest found": results["found"].min()} if runs else {}
        rows.append({"tree": name, "right trees": f"{len(runs)} of {seeds}", **results.mean(), **worst})
    show("Trees with modules and batches (targets: false 0.05, found 0.90, covered 0.93)", rows)


def _forked_at_random(case: Case) -> dict[str, Any]:
    ct.tl.trajectory(case.adata, root=case.root, branches=1)
    side = np.random.default_rng(0).choice(["a", "b"], case.adata.n_obs)
    case.adata.obs["side"] = np.where(case.time > 0.5, side, "undecided")
    return {"lineage_key": "side"}


def _forked_by_clustering(case: Case) -> dict[str, Any]:
    """The late cells are cut in two along their first component, as a clustering would."""
    ct.tl.trajectory(case.adata, root=case.root, branches=1)
    late = case.time > 0.7
    counts = case.adata.X[late].toarray()
    logged = np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)))
    components = np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)[0][:, :10]
    apart_from_time = np.abs(np.corrcoef(case.time[late], components.T)[0, 1:]) < 0.15
    case.adata.obs["cluster"] = "undecided"
    case.adata.obs.loc[late, "cluster"] = np.where(components[:, apart_from_time.argmax()] > 0, "a", "b")
    return {"lineage_key": "cluster"}


FORCED = {"a coin": _forked_at_random, "clusters": _forked_by_clustering}


def forced_fork() -> None:
    """The fits refuse to fork a line, so labels do it."""
    rows = []
    for (name, situations), force in product({"plain": {}, "modules and batches": NUISANCE}.items(), FORCED):
        runs = []
        for seed in range(3):
            case = make(situations, n_cells=2000, rng=seed)
            table = ct.tl.drivers(case.adata, **FORCED[force](case))
            flat = table[~case.changing[case.adata.var_names.get_indexer(table["gene"])]]
            runs.append([np.mean(flat.groupby("gene")["pval"].min() < 0.05), np.sum(flat["qval"] < 0.05)])
        share, hits = np.array(runs).T
        rows.append(
            {"line": name, "by": force, "p < 0.05": share.mean(), "worst": share.max(), "q < 0.05": hits.mean()}
        )
    show("A line that is forced to fork: flat genes on either lineage (target 0.07)", rows)


def speed() -> None:
    import cellrank as cr

    case = make(lineages=4, n_cells=10_000, n_genes=2000)
    adata, n_sampled = case.adata, 5
    ct.tl.trajectory(adata, root=case.root)
    ours = min(timed(lambda: (ct.tl.drivers(adata), ct.tl.trends(adata))).cpu for _ in range(2))
    fates, logged = adata.obsm["pseudotime_fates"], adata[:, :n_sampled].copy()
    logged.X = np.log1p(logged.X.toarray())
    logged.obsm["lineages_fwd"] = cr.Lineage(
        fates.to_numpy(float) / fates.to_numpy(float).sum(1)[:, None], names=list(fates)
    )

    def gams() -> None:
        for gene, lineage in ((gene, lineage) for gene in logged.var_names for lineage in fates):
            model = cr.models.GAM(logged).prepare(gene, lineage, time_key="pseudotime").fit()
            model.predict()
            model.confidence_interval()

    theirs = timed(gams).cpu * adata.n_vars / n_sampled
    row = {
        "lineages": fates.shape[1],
        "CPU s": ours,
        f"CellRank, from {n_sampled} genes": theirs,
        "ratio": round(theirs / ours),
    }
    show("Drivers and every lineage's trends, 10,000 cells × 2,000 genes (target 100)", [row])


if __name__ == "__main__":
    trees(1, ("4 lineages",)) if sys.argv[1:] == ["quick"] else run_parts(
        pancreas, forks, unequal, trees, forced_fork, speed
    )
