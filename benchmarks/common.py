"""What the benchmarks share: real data, timing and printing."""

import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import numpy as np
import pandas as pd
from scipy import stats

SHARED = Path(os.environ.get("CREDTIME_SHARED", Path(__file__).parents[2] / "shared"))

warnings.simplefilter("ignore")


class Timed(NamedTuple):
    result: Any
    wall: float
    cpu: float


def real(name: str) -> anndata.AnnData:
    if not (SHARED / "data").is_dir():
        raise SystemExit(f"This benchmark needs the real data in {SHARED}. Set CREDTIME_SHARED to its folder.")
    return anndata.read_h5ad(SHARED / "data" / f"{name}.h5ad")


def timed(work: Callable[..., Any], *args: Any, **keywords: Any) -> Timed:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*args, **keywords)
    return Timed(result, time.perf_counter() - wall, time.process_time() - cpu)


def slowness() -> float:
    """This machine's CPU time over that of the machine on which the R packages were timed."""
    values = np.random.default_rng(0).random(200_000)
    return min(timed(lambda: [np.sort(values, kind="stable") for _ in range(20)]).cpu for _ in range(3)) / 0.37


def spearman(a: Any, b: Any) -> float:
    return float(stats.spearmanr(a, b).statistic)


def rank_draws(draws: np.ndarray) -> np.ndarray:
    """Each cell's rank within each draw, from 0 to 1."""
    return (stats.rankdata(draws, axis=0) - 0.5) / len(draws)


def rank_coverage(draws: np.ndarray, truth: Any) -> tuple[float, float]:
    """The share of cells whose true rank lies in their 95% interval of ranks, and its mean width."""
    lower, upper = np.quantile(rank_draws(draws), [0.025, 0.975], axis=1)
    rank = (stats.rankdata(truth) - 0.5) / len(truth)
    return float(np.mean((lower <= rank) & (rank <= upper))), float(np.mean(upper - lower))


def show(title: str, rows: Iterable[Mapping[str, Any]]) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.3g}'.format)}", flush=True)
