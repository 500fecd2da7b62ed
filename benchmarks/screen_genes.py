"""Genes against a control, on real cells that are dealt to conditions: false hits, power and speed.

``python -m benchmarks.screen_genes`` takes about ten minutes.
"""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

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


def planted_screen(seed: int) -> dict[str, Any]:
    """A hit is false unless its gene was changed under its condition."""
    adata = planted(seed)
    table = compared(adata)
    hits = table[table["qval"] < 0.05]
    changed = adata.varm["true_changed"]
    is_true = np.array(
        [c in changed and changed.at[g, c] for c, g in zip(hits["condition"], hits["gene"], strict=True)]
    )
    doubled = hits[is_true & (hits["condition"] == "ko5")]
    true_effects = table[(table["condition"] == "ko5") & table["gene"].isin(changed.index[changed["ko5"]])]
    return {
        "seed": seed,
        "alpha cells": int(((adata.obs["target"] == "ko5") & (adata.obs["cell_type"] == "Alpha")).sum()),
        "doubled, of 20": len(doubled),
        "on Alpha": int(doubled["lineage"].str.contains("Alpha").sum()),
        "median effect": true_effects["effect"].median(),
        "of the new state, of 40": int((is_true & (hits["condition"] == "ko3")).sum()),
        "false": int((~is_true).sum()),
        "share false": (~is_true).sum() / max(len(hits), 1),
    }


def power(n_seeds: int = 8) -> None:
    show("Planted in the pancreas among 25 conditions", map(planted_screen, range(n_seeds)))


if __name__ == "__main__":
    run_parts(nulls, power)
