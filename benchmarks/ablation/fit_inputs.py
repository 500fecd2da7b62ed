"""Inputs that score `trajectory`: the corpus of data sets with a known answer, and the gauntlet."""

import importlib.util
from functools import cache, partial
from types import ModuleType

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from scipy import stats

import credtime as ct
from benchmarks import gauntlet
from benchmarks.ablation.frame import Input, Loss, Scores
from benchmarks.common import SHARED
from benchmarks.gene_simulators import log_linear_counts
from benchmarks.situations import Case
from credtime.inputs.measurements import read_measurements
from credtime.numerics.neighbours import nearest
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Preparation, Recipe


@cache
def corpus() -> ModuleType:
    spec = importlib.util.spec_from_file_location("corpus", SHARED / "corpus.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _real_sets() -> dict[str, AnnData]:
    return corpus().real()


def known(name: str, seed: int = 0) -> AnnData:
    """A set of the corpus, with its truth. Do not write to it."""
    path = SHARED / "data" / "simulated" / f"{name}.h5ad"
    return read_h5ad(path) if path.exists() else _real_sets()[name]


def _sample(adata: AnnData, seed: int) -> Cells:
    return Recipe.learn(read_measurements(adata, None, None), Preparation(seed)).sample


def _blind_sample(full: AnnData, seed: int) -> Cells:
    return _sample(AnnData(full.X, full.obs.filter(corpus().BATCHES), full.var[[]]), seed)


def _neighbours_agree(sample: Cells, time: pd.Series | None, end: pd.Series | None) -> Scores:
    """How well neighbours in the components share the true time and end. No search for ends can upset that."""
    points = np.ascontiguousarray(sample.coordinates[0])
    neighbours, scores = nearest(points, points, 11)[:, 1:], {}
    if time is not None and time.notna().any():
        rank = pd.Series(time.rank().to_numpy()[sample.position])
        scores["knn time"] = rank.corr(pd.DataFrame(rank.to_numpy()[neighbours]).mean(axis=1))
    if end is not None and end.nunique() > 1:
        code = pd.factorize(end)[0][sample.position]
        shared = pd.Series((code[neighbours] == code[:, None]).mean(axis=1))
        scores["knn end"] = shared[code >= 0].groupby(code[code >= 0]).mean().mean()
    return scores


def score_known(full: AnnData, seed: int) -> Scores:
    """The measures of the corpus, from one fit."""
    shape = full.uns["shape"] if "edges" in full.uns else None  # only a simulation knows it
    truth = full.obs.get("truth")
    adata, diagnostics = corpus().fitted(full, seed)
    obs, fates = adata.obs, corpus().fates_of(adata)
    scores = dict(_neighbours_agree(_blind_sample(full, seed), truth, full.obs.get("end")))
    if truth is not None and truth.notna().any() and shape != "graph":
        scores["rho"] = corpus().order(obs["pseudotime"], full.obs, shape)
    if "end" in full.obs and full.obs["end"].nunique() > 1:
        scores["f1"] = corpus().f1(fates, full.obs["end"])
    if shape in ("line", "tree"):
        rank = (stats.rankdata(truth) - 0.5) / full.n_obs
        scores["covered"] = np.mean((obs["pseudotime_lower"] <= rank) & (rank <= obs["pseudotime_upper"]))
        scores["count right"] = float(fates.shape[1] == max(full.obs["end"].nunique(), 1))
    if shape is not None:
        scores["shape right"] = float(diagnostics.shape == shape)
    return scores | {"width": Loss(((obs["pseudotime_upper"] - obs["pseudotime_lower"]) % 1.0001).mean())}


def components_of_known(full: AnnData, seed: int) -> np.ndarray:
    return np.hstack(_blind_sample(full, seed).coordinates)


def _score_case(case: Case, seed: int) -> Scores:
    row = gauntlet.judge(case)
    ends = pd.Series(case.fate).where(case.progress > 0.5)
    return {
        **_neighbours_agree(_sample(case.adata, 0), pd.Series(case.time), ends),
        "rho": row["ρ"],
        "covered": min(row["covered"], 0.95),
        "false hits": Loss(max(row["false"], 0.05)),
        "found": row["found"],
        "right": float(row["right"]),
        "count right": float(row["lineages"] == len(case.decided_at)),
    }


def _components_of_case(case: Case, seed: int) -> np.ndarray:
    return np.hstack(_sample(case.adata, 0).coordinates)


def _case(run: gauntlet.Run, seed: int) -> Case:
    return gauntlet.Run(run.shape, run.seed + seed, run.situations).case()


def _corpus_inputs() -> list[Input]:
    if not (SHARED / "corpus.py").exists():
        return []
    real = dict.fromkeys([*corpus().TIMED, *corpus().ENDS, *corpus().LABELLED])
    simulated = sorted(path.stem for path in (SHARED / "data" / "simulated").glob("*.h5ad"))
    suites = [*(("real", name) for name in real), *(("simulated", name) for name in simulated)]
    return [Input(f"{suite}/{name}", partial(known, name), score_known, components_of_known) for suite, name in suites]


def _gauntlet_inputs() -> list[Input]:
    runs = {f"gauntlet/{run.shape}: {run.label}": run for run in gauntlet.planned()}
    return [Input(name, partial(_case, run), _score_case, _components_of_case) for name, run in runs.items()]


def _order_of_a_line(adata: AnnData, seed: int) -> Scores:
    adata = adata.copy()
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=1, rng=seed)
    return {"rho": adata.obs["pseudotime"].corr(adata.obs["true_time"], method="spearman")}


def _faint_line(first_seed: int, seed: int) -> AnnData:
    return log_linear_counts(500, 300, level=-2.2, rng=first_seed + seed)


_FAINT_LINES = [Input(f"faint lines/{first}", partial(_faint_line, first), _order_of_a_line) for first in (0, 100, 200)]
INPUTS = [*_corpus_inputs(), *_gauntlet_inputs(), *_FAINT_LINES]
