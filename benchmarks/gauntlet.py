"""Is `trajectory` right with only a root, and does `good` mean right? Everyday situations, alone and in pairs.

A run is right if its order has ρ > 0.9, its 95% intervals cover over 90% of the true ranks, and under 10% of the genes
that are said to change do not.
"""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import credtime as ct
from benchmarks.common import SHARED, run_parts, show, spearman
from benchmarks.situations import STRENGTHS, Case, make

_KINDS_OF_VALUES = {"normalised", "logged", "scaled"}
_N_PAIRS = 48

SHAPES: dict[str, dict[str, Any]] = {
    "line": {},
    "small line": {"n_cells": 400},
    "large line": {"n_cells": 6000},
    "fork": {"lineages": 2},
    "4 lineages": {"lineages": 4, "n_cells": 2500},
    "8 lineages": {"lineages": 8, "n_cells": 3000, "n_genes": 1200},
    "line on ductal cells": {"background": "ductal"},
    "fork on ductal cells": {"background": "ductal", "lineages": 2},
}


@dataclass(frozen=True)
class Run:
    shape: str
    seed: int
    situations: dict[str, float] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return ", ".join(f"{name} {strength:g}" for name, strength in self.situations.items()) or "clean"

    def case(self) -> Case:
        return make(self.situations, rng=self.seed, **SHAPES[self.shape])

    def __call__(self) -> dict[str, Any]:
        return {"situations": self.label, "shape": self.shape, "seed": self.seed, **judge(self.case())}


def judge(case: Case) -> dict[str, Any]:
    adata = case.adata.copy()
    fit, obs = ct.tl.trajectory(adata, root=case.root), adata.obs
    rank = (stats.rankdata(case.time) - 0.5) / len(case.time)
    covered = np.mean((obs["pseudotime_lower"] <= rank) & (rank <= obs["pseudotime_upper"]))
    hits = (ct.tl.switchde(adata)["qval"].reindex(adata.var_names) < 0.05).to_numpy()
    rho, false = spearman(case.time, obs["pseudotime"]), (hits & ~case.changing).sum() / max(hits.sum(), 1)
    fates = adata.obsm.get("pseudotime_fates")
    return {
        "lineages": 1 if fates is None else fates.shape[1],
        "ρ": rho,
        "covered": covered,
        "hits": hits.sum(),
        "false": false,
        "found": hits[case.changing].mean(),
        "right": bool(rho > 0.9 and covered > 0.9 and false < 0.1),
        "verdict": fit.diagnostics.verdict,
        "findings": " ".join(finding.code for finding in fit.diagnostics.findings if finding.level != "note"),
    }


def planned(seed: int = 2) -> list[Run]:
    """Clean cells of each shape; each situation at each strength on a line, and on two other shapes; and pairs."""
    random = np.random.default_rng(seed)
    shapes = [name for name, shape in SHAPES.items() if "background" not in shape or SHARED.is_dir()]
    plan: list[tuple[str, dict[str, float]]] = [(shape, {}) for shape in shapes for _ in range(3)]
    for name, strengths in STRENGTHS.items():
        plan += [("line", {name: strength}) for strength in strengths]
        plan += [(shape, {name: random.choice(strengths[1:])}) for shape in random.choice(shapes[1:], 2, replace=False)]
    pairs = [pair for pair in combinations(STRENGTHS, 2) if not set(pair) <= _KINDS_OF_VALUES]
    for pick in random.permutation(len(pairs))[:_N_PAIRS]:
        plan.append((random.choice(shapes), {name: random.choice(STRENGTHS[name]) for name in pairs[pick]}))
    return [Run(str(shape), int(random.integers(10**6)), situations) for shape, situations in plan]


def report(runs: list[Run]) -> None:
    table = pd.DataFrame([run() for run in runs])
    good, clean = table["verdict"] == "good", table["situations"] == "clean"
    show("Runs that are not right, or clean and not good", table[~table["right"] | (clean & ~good)].to_dict("records"))
    shares = {
        "right by default": table["right"][~clean],
        "good and not right": good & ~table["right"],
        "clean and good": good[clean],
    }
    show("The gauntlet", [{"": name, "runs": len(of), "share": of.mean()} for name, of in shares.items()])


def quick() -> None:
    report(planned()[::7])


def whole() -> None:
    report(planned())


if __name__ == "__main__":
    run_parts(quick, whole)
