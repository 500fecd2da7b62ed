"""Where the cells of a screen go, against a control: false hits, planted effects, peers, and a million cells.

``python -m benchmarks.screens [null | controls | named | peers | growth | million]``. `benchmarks.screen_genes` has
the genes. ``peers`` needs milopy and pycondiments.
"""

import tempfile
from collections.abc import Iterator
from itertools import product
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

import credtime as ct
from benchmarks import peers as trajectory_peers
from benchmarks.common import in_new_process, run_parts, show, simulated_file, timed
from benchmarks.scale import credtime, read_once
from benchmarks.screen_inputs import CONTROL, PLANTED, dealt, planted

SETS = ("pancreas_e15", "paul2015", "howick2019_berghei", "packer2019_worm_neurons")
MOVES = {name: effect for name, effect in PLANTED.items() if effect != "genes"}
PENETRANCES, SEEDS = (1, 0.75, 0.5), range(10)


def compared(adata: AnnData, **keywords: Any) -> pd.DataFrame:
    trajectory_peers.credtime(adata)
    return ct.tl.progression(adata, **{"covariates": "target", "control": CONTROL} | keywords)


def false_hits(tables: list[pd.DataFrame]) -> dict[str, Any]:
    pvalues = pd.concat(tables)["pval"].dropna()
    with_a_hit = sum(table["qval"].lt(0.05).any() for table in tables)
    return {"p < 0.05": pvalues.lt(0.05).mean(), "screens with a hit": with_a_hit, "of": len(tables)}


def null() -> None:
    """Guides, shared donors and no replicates take turns."""
    rows, designs = [], ("guide", "donor", "")
    for name, n_conditions in product(SETS, (2, 25, 300)):
        tables = [compared(dealt(name, n_conditions, seed, designs[seed % 3])) for seed in range(12)]
        rows.append({"cells": name, "conditions": n_conditions, **false_hits(tables)})
    show("Real cells dealt at random", rows)


def controls() -> None:
    """Every guide moves its cells a little, the control's too."""
    designs: dict[str, dict[str, Any]] = {
        "guides as replicates": {},
        "each guide against three controls": {"covariates": "guide", "control": f"{CONTROL}_*", "sample_key": ""},
        "cells as replicates": {"sample_key": ""},
    }
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in designs}
    for seed in range(20):
        trajectory_peers.credtime(adata := dealt("pancreas_e15", 25, seed, wobble=0.3))
        for name, design in designs.items():
            tables[name].append(ct.tl.progression(adata, **{"covariates": "target", "control": CONTROL} | design))
    show("Guides that differ, and no target that does", [{"design": k, **false_hits(v)} for k, v in tables.items()])


def named() -> None:
    rows = []
    for penetrance in PENETRANCES:
        table = pd.concat(compared(planted(seed, penetrance)).assign(seed=seed) for seed in SEEDS)
        hits = table[table["qval"] < 0.05]
        row: dict[str, Any] = {"penetrance": penetrance}
        for name, effect in MOVES.items():
            own = hits[hits["condition"] == name]
            row[effect] = f"{own['seed'].nunique()}; {own['seed'][own['finding'] == effect].nunique()}"
        called = hits.drop_duplicates(["seed", "condition"])["condition"]
        rows.append(row | {"false among those called": 1 - called.isin(list(PLANTED)).mean()})
    show(f"Planted in the pancreas: screens of {len(SEEDS)} in which each is found; and is named as such", rows)


def _simes(pvalues: Any) -> float:
    ordered = np.sort(pd.Series(pvalues).dropna())
    return float(np.min(ordered * len(ordered) / np.arange(1, len(ordered) + 1), initial=1))


def _targets(adata: AnnData) -> Iterator[tuple[str, np.ndarray]]:
    """Each with the mask of its cells and the control's."""
    target = adata.obs["target"]
    return ((name, target.isin([CONTROL, name]).to_numpy()) for name in sorted(set(target) - {CONTROL}))


def _ours(adata: AnnData) -> dict[str, float]:
    table = ct.tl.progression(adata, covariates="target", control=CONTROL)
    of_measures = table.groupby(["condition", "measure"])["pval"].agg(_simes)
    return of_measures.groupby("condition").agg(_simes).to_dict()


def _condiments(adata: AnnData) -> dict[str, float]:
    """It fits no trajectory, and is given ours. As in Slingshot, a cell is on each lineage that it may well take."""
    from pycondiments import differentiationTest, progressionTest

    fates, target = adata.obsm["pseudotime_fates"].to_numpy(), adata.obs["target"].to_numpy(str)
    times = np.where(fates > 0.25 / fates.shape[1], adata.obs[["pseudotime"]].to_numpy(), np.nan)
    tests = ((progressionTest, times), (differentiationTest, fates))
    return {
        name: _simes([test(values[cells], target[cells])["pvalue"].iloc[0] for test, values in tests])
        for name, cells in _targets(adata)
    }


def _neighbourhoods(adata: AnnData) -> None:
    import milopy

    trajectory_peers._components(adata)
    milopy.build_graph(adata)
    milopy.make_nhoods(adata, random_state=0)
    milopy.count_cells(adata, "guide")


def _milo(adata: AnnData) -> dict[str, float]:
    import milopy

    counts, found = adata.uns["nhood_counts"], {}
    for name, cells in _targets(adata):
        design = adata.obs[cells].groupby("guide", observed=True)[["target"]].first().astype(str)
        adata.uns["nhood_counts"] = counts[design.index]
        milopy.test_nhoods(adata, "~ target", design)
        found[name] = _simes(adata.uns["nhood_test_results"]["PValue"])
    return found


def peers() -> None:
    """Each tool gives a condition one p-value, and gets the limit that 5% of the idle conditions pass."""
    fit = trajectory_peers.credtime
    tools = {"credtime": (fit, _ours), "pycondiments": (fit, _condiments), "milopy": (_neighbourhoods, _milo)}
    rows = []
    for tool, (prepare, test) in tools.items():
        pvalues, seconds = {}, []
        for penetrance, seed in product(PENETRANCES, SEEDS[:4]):
            adata = planted(seed, penetrance)
            first, second = timed(prepare, adata), timed(test, adata)
            pvalues[penetrance, seed] = second.result
            seconds.append((first.cpu + second.cpu, second.cpu))
        table = pd.DataFrame(pvalues)
        idle = table.drop(list(PLANTED)).to_numpy()
        is_found = table.loc[list(MOVES)].lt(np.quantile(idle, 0.05)).rename(MOVES)
        whole, alone = np.median(seconds, axis=0)
        row = {"tool": tool, "idle with p < 0.05": np.mean(idle < 0.05), **is_found.mean(axis=1)}
        rows.append(row | {"all": is_found.mean(axis=None), "CPU s": whole, "the tests alone": alone})
    show("Power at a false rate of 5%, on the planted pancreas", rows)


def _written(n_cells: int, targets: int) -> tuple[Any, str, pd.DataFrame]:
    each = targets // 100 + 1
    effects = dict.fromkeys(("lost", "delayed", "arrested", "new", "changed"), each)
    path = simulated_file(n_cells, simulator=ct.simulate.screen, targets=targets, control_share=0.05, **effects)
    about = anndata.read_h5ad(path, backed="r").uns
    return path, about["root"], about["truth"].set_index("target")


def from_disk(n_cells: int, targets: int) -> dict[str, Any]:
    path, root, truth = in_new_process(_written, n_cells, targets)[0]
    read_once(path)
    with tempfile.TemporaryDirectory() as out:
        cost = credtime("run", path, "-o", out, "--root", root, "--covariates", "target", "--control", CONTROL, "-q")
        found = pd.read_csv(f"{out}/conditions.csv", index_col=0).fillna({"finding": ""})
    moves = truth["effect"][truth["effect"] != "genes"]
    n_named = sum(effect in found.at[name, "finding"] for name, effect in moves.items())
    n_false = found["qval"].drop(truth.index).lt(0.05).sum()
    return {"cells": n_cells, "conditions": targets, **cost, "named": f"{n_named} of {len(moves)}", "false": n_false}


def growth() -> None:
    from_disk(2000, 10)  # compiles
    show("credtime run --control, on 2,000 genes", [from_disk(200_000, targets) for targets in (10, 100, 1000)])


def million() -> None:
    from_disk(2000, 10)
    show("credtime run --control, on 2,000 genes", [from_disk(1_000_000, 1000)])


if __name__ == "__main__":
    run_parts(null, controls, named, peers, growth, million)
