"""What the benchmarks share: real data, timing and printing."""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import numpy as np
import pandas as pd
from scipy import stats

import credtime as ct

SHARED = Path(os.environ.get("CREDTIME_SHARED", Path(__file__).parents[2] / "shared"))

warnings.simplefilter("ignore")


class Timed(NamedTuple):
    result: Any
    wall: float
    cpu: float


def real(name: str) -> anndata.AnnData:
    if not (SHARED / "data").is_dir():
        raise FileNotFoundError(f"This benchmark needs the real data in {SHARED}. Set CREDTIME_SHARED to its folder.")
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
    """Cells that are outside a fit are left out."""
    return float(stats.spearmanr(a, b, nan_policy="omit").statistic)


def rank_draws(draws: np.ndarray) -> np.ndarray:
    """Each cell's rank within each draw, from 0 to 1."""
    return (stats.rankdata(draws, axis=0) - 0.5) / len(draws)


def rank_coverage(draws: np.ndarray, truth: Any) -> tuple[float, float]:
    """The share of cells whose true rank lies in their 95% interval of ranks, and its mean width."""
    lower, upper = np.quantile(rank_draws(draws), [0.025, 0.975], axis=1)
    rank = (stats.rankdata(truth) - 0.5) / len(truth)
    return float(np.mean((lower <= rank) & (rank <= upper))), float(np.mean(upper - lower))


def effective_draws(draws: Any) -> float:
    """The bulk effective sample size of the median cell, in chain × draw × cell."""
    from arviz_stats.base import array_stats

    return float(np.median(array_stats.ess(np.moveaxis(np.asarray(draws, float), 2, 0))))


def show(title: str, rows: Iterable[Mapping[str, Any]]) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.3g}'.format)}", flush=True)


def in_new_process(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """The result of ``work``, and the peak memory in GiB of a process that did nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_with_peak, work, *args).result()


def _with_peak(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    return work(*args), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def simulated_file(
    n_cells: int, n_genes: int = 2000, simulator: Callable[..., anndata.AnnData] = ct.simulate.counts, **keywords: Any
) -> Path:
    """A simulated h5ad, about 15% non-zero unless told otherwise, kept in the temporary folder between runs."""
    keywords = {"mean_count": 0.1, "rng": 77} | keywords
    name = "-".join(map(str, [n_cells, n_genes, *(x for pair in sorted(keywords.items()) for x in pair)]))
    path = Path(tempfile.gettempdir()) / "credtime-benchmarks" / f"{name}.h5ad"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        simulator(n_cells, n_genes, **keywords).write_h5ad(path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


def run_parts(*parts: Callable[[], None]) -> None:
    """Run the parts named on the command line, or all. One that lacks the real data is skipped."""
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(by_name):
        raise SystemExit(f"No such part: {', '.join(unknown)}. The parts are {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        try:
            by_name[name]()
        except FileNotFoundError as error:
            print(f"\nSkipped {name}: {error}")
