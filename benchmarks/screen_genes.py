"""Genes against a control, on real cells that are dealt to conditions: false hits, power and speed.

``python -m benchmarks.screen_genes`` takes about ten minutes.
"""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

import credtime as ct
from benchmarks.common import run_parts, show
from benchmarks.screen_inputs import CONTROL, dealt, planted

DATA = ("pancreas_e15", "paul2015", "kameneva2021_adrenal", "packer2019_worm_neurons")
REPLICATES = ("guide", "donor", "")


def compared(adata: AnnData) -> pd.DataFrame:
    ct.tl.trajectory(adata, root=adata.uns["root"])
    return ct.tl.trends(adata, covariates="target", control=CONTROL)


def null_screen(name: str, n_conditions: int, seed: int) -> dict[str, Any]:
    """The seed also chooses the replicates."""
    table = compared(dealt(name, n_conditions, seed, REPLICATES[seed % len(REPLICATES)]))
    row: dict[str, Any] = {"data": name, "conditions": n_conditions}
    for suffix in ("", "_level"):
        row[f"p{suffix} < 0.05"] = (table[f"pval{suffix}"].dropna() < 0.05).mean()
        row[f"any q{suffix} < 0.05"] = (table[f"qval{suffix}"] < 0.05).any()
    return row


def nulls(n_seeds: int = 6) -> None:
    rows = pd.DataFrame([null_screen(*case) for case in product(DATA, (2, 25, 300), range(n_seeds))])
    show("No condition does anything", rows.groupby(["conditions", "data"]).mean().reset_index().to_dict("records"))
    show("Over all data", rows.drop(columns="data").groupby("conditions").mean().reset_index().to_dict("records"))


def told_where(adata: AnnData) -> int:
    """The doubled genes that a t-test finds when it is told which cells are alpha cells, over the same screen."""
    alpha = adata[adata.obs["cell_type"] == "Alpha"]
    counts, target = alpha.X.toarray(), alpha.obs["target"].to_numpy()
    values = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    tests = {name: stats.ttest_ind(values[target == name], values[target == CONTROL]) for name in set(target)}
    pvalues = pd.DataFrame({name: test.pvalue for name, test in tests.items()}).drop(columns=[CONTROL, "ko3"])
    qvalues = stats.false_discovery_control(pvalues.fillna(1), axis=None).reshape(pvalues.shape)
    return int((qvalues[adata.varm["true_changed"]["ko5"], pvalues.columns.get_loc("ko5")] < 0.05).sum())


def planted_screen(times_larger: float, seed: int) -> dict[str, Any]:
    """A hit is false unless its gene was changed under its condition."""
    adata = planted(seed, times_larger=times_larger)
    table = compared(adata)
    hits = table[table["qval"] < 0.05]
    changed = adata.varm["true_changed"]
    is_true = np.array(
        [c in changed and changed.at[g, c] for c, g in zip(hits["condition"], hits["gene"], strict=True)]
    )
    doubled = hits[is_true & (hits["condition"] == "ko5")]
    true_effects = table[(table["condition"] == "ko5") & table["gene"].isin(changed.index[changed["ko5"]])]
    of_alpha = adata.obsm["pseudotime_fates"][adata.obs["cell_type"] == "Alpha"].mean().idxmax()
    return {
        "size": times_larger,
        "alpha cells": int(((adata.obs["target"] == "ko5") & (adata.obs["cell_type"] == "Alpha")).sum()),
        "doubled, of 20": len(doubled),
        "by a t-test that knows the cells": told_where(adata),
        "on Alpha": int(doubled["lineage"].str.contains(of_alpha, regex=False).sum()),
        "median effect": true_effects["effect"].median(),
        "of the new state, of 40": int((is_true & (hits["condition"] == "ko3")).sum()),
        "false": int((~is_true).sum()),
        "share false": (~is_true).sum() / max(len(hits), 1),
    }


def power(n_seeds: int = 8) -> None:
    rows = pd.DataFrame([planted_screen(*case) for case in product((1, 2, 4, 8), range(n_seeds))])
    show("Planted in the pancreas among 25 conditions", rows.groupby("size").mean().reset_index().to_dict("records"))


if __name__ == "__main__":
    run_parts(nulls, power)
