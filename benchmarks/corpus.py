"""`trajectory` on every data set whose answer is known, beside DPT, Palantir, CellRank and Monocle 3.

The sets and the measures are those of ``corpus.py`` in the folder of real data.
"""

import logging
import re
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from benchmarks import peers
from benchmarks.ablation.fit_inputs import INPUTS, corpus
from benchmarks.ablation.frame import Rule, measure
from benchmarks.ablation.switches import Set, switched
from benchmarks.common import run_parts, show

SEEDS = range(3)
# The constants that were chosen by the scores of these sets, each with a lower and a higher value than it has.
CHOICES: dict[str, tuple[Any, Any]] = {
    "geodesics._NARROW": (0.3, 1.1),
    "loops._APART": (0.2, 0.3),
    "pruning._CLEAR": (2.9, 3.5),
    "pruning._VARIETY": ((1.3, 2.5), (1.3, 3.5)),
    "pruning._MARKER_WEIGHT": (0.25, 0.55),
    "pruning._SHORT": (0.15, 0.35),
    "pruning._CORNER": (4.0, 12.0),
    "curves._NOISE_FLOOR": (0.05, 0.2),
    "clock._PACE_WEIGHT": (0.2, 0.6),
    "guide._AGREES": ((0.77, 0.87), (0.87, 0.97)),
}
_MOST_FOR_CELLRANK = 5000  # cells, since its cost grows with their cube
_SCORED = ["rho", "f1", "shape right"]


def _suites() -> list[tuple[str, dict[str, AnnData], Callable[..., Any], Callable[..., Any]]]:
    """Each one's name, its sets, the score of a set, and the summary of the scores."""
    return [
        ("Real", corpus().real(), corpus().score_real, corpus().summary_real),
        ("Simulated", corpus().simulated(), corpus().score_simulated, corpus().summary_simulated),
    ]


def source(name: str) -> str:
    """The paper or the simulator, with which a set's name begins."""
    return re.split(r"[_\d]", name)[0]


def _by_peer(tool: str, full: AnnData) -> dict[str, float]:
    """It has the first start, and CellRank also the number of ends. A run that fails has no score."""
    adata, obs = AnnData(full.X.copy(), full.obs[[]].copy(), uns={"root": full.uns["root"]}), full.obs
    n_ends, shape = obs["end"].nunique() if "end" in obs else 0, full.uns.get("shape") if "edges" in full.uns else None
    if tool == "cellrank" and (n_ends < 2 or full.n_obs > _MOST_FOR_CELLRANK):  # its times are DPT's
        return {}
    try:
        time = getattr(peers, tool)(adata, *([n_ends] if tool == "cellrank" else []))
    except Exception as error:
        logging.getLogger(__name__).error("%s failed: %r", tool, error)
        return {}
    scores = {}
    if tool != "cellrank" and "truth" in obs and obs["truth"].notna().any() and shape != "graph":
        scores[f"ρ {tool}"] = corpus().order(pd.Series(time, obs.index), obs, shape)
    if "fates" in adata.obsm and n_ends > 1:
        scores[f"F1 {tool}"] = corpus().f1(adata.obsm["fates"], obs["end"])
    return scores


def everyone() -> None:
    tools = ["dpt", *(tool for tool in ("palantir", "cellrank", "monocle3") if find_spec(tool))]
    for title, sets, score, _ in _suites():
        rows = corpus().table(score, sets)[["shape", "verdict", "ends", "lineages", "rho", "f1"]]
        others = [{k: v for tool in tools for k, v in _by_peer(tool, full).items()} for full in sets.values()]
        others = pd.DataFrame(others, rows.index)
        rows = rows.rename(columns={"rho": "ρ", "f1": "F1"}).join(others)
        show(f"{title} sets", rows.reset_index(names="data").to_dict("records"))
        show("Over the sets on which each peer ran", [_beside_ours(rows, column) for column in others])


def _beside_ours(rows: pd.DataFrame, column: str) -> dict[str, Any]:
    ran = rows.dropna(subset=column)
    scores = {"peer": ran[column], "credtime": ran[column.split()[0]]}
    middles = {f"{who}, {how}": score.agg(how) for who, score in scores.items() for how in ("mean", "median")}
    return {"measure": column, "sets": len(ran), **middles}


def alone() -> None:
    for title, sets, score, summary in _suites():
        rows = [{"seed": seed, **summary(corpus().table(score, sets, seed))} for seed in SEEDS]
        show(f"{title} sets", [*rows, {**pd.DataFrame(rows).mean(), "seed": "mean"}])


def cross_validated() -> None:
    """For each source in turn, every constant takes the value that does best on the sets of the other sources."""
    options = [Set(f"models.trajectory.{name}", value) for name, values in CHOICES.items() for value in values]
    rules = [Rule(str(number), [option], "real|simulated") for number, option in enumerate(options)]
    rows = measure(rules, [each for each in INPUTS if re.match(rules[0].on, each.name)], 1)
    rows = rows[rows["measure"].isin(_SCORED)].assign(gain=lambda rows: rows["off"] - rows["on"])
    gains = rows.pivot_table("gain", "input", "rule")[[rule.name for rule in rules]]
    gains = gains.groupby(lambda name: source(name.partition("/")[2])).sum()

    chosen = {}
    for each in gains.index:
        elsewhere = gains.drop(each).sum().to_numpy().reshape(-1, 2)
        chosen[each] = [options[2 * i + pair.argmax()] for i, pair in enumerate(elsewhere) if pair.max() > 0]
    counts = pd.Series([f"{each.target} = {each.value}" for own in chosen.values() for each in own]).value_counts()
    show(f"Values chosen in place of the defaults, of {len(chosen)} sources", counts.reset_index().to_dict("records"))

    def held_out(score: Callable[..., Any], name: str, full: AnnData, seed: int) -> dict[str, Any]:
        with switched(chosen.get(source(name), [])):
            return score(full, seed)

    for title, sets, score, summary in _suites():
        tables = [pd.DataFrame([held_out(score, *named, seed) for named in sets.items()]) for seed in SEEDS]
        found = pd.DataFrame(
            summary(each) | each[["rho", "f1"]].median().add_prefix("median ").to_dict() for each in tables
        )
        show(f"{title} sets, held out", found.agg(["mean", "min", "max"]).reset_index().to_dict("records"))


def support() -> None:
    """An end is real if its typical cell lies on a true last stretch that no firmer end has taken."""
    rows = []
    for full in corpus().simulated().values():
        if full.uns["shape"] not in ("line", "tree"):
            continue
        for seed in SEEDS:
            record = corpus().fitted(full, seed)[0].uns["pseudotime"]
            ends = pd.concat([record["ends"], record["candidates"]]).sort_values("support", ascending=False)
            true = full.obs["edge"][ends["cell"]].str.partition(">")[2]
            rows += zip(ends["support"], ~true.isin(full.uns["edges"]["from"]) & ~true.duplicated(), strict=True)
    table = pd.DataFrame(rows, columns=["support", "real"])
    groups = table.groupby(pd.cut(table["support"], np.array([0, 0.35, 0.5, 0.7, 0.9, 1])).rename("range"))
    show("Ends and candidates", groups.mean().assign(ends=groups.size()).reset_index().to_dict("records"))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_parts(everyone, alone, cross_validated, support)
