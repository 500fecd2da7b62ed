"""Whole commands at large size: time, peak memory, cores and start-up.

``python -m benchmarks.scale [PART ...]``; the parts ``start_up`` and ``typical`` are quick. To time another version in
the same run, set ``CREDTIME_EARLIER`` to the folder that holds its package.
"""

import compileall
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd

import credtime as ct
from benchmarks import peers
from benchmarks.common import in_new_process, rank_coverage, run_parts, show, simulated_file, spearman, timed

EIGHT_LINEAGES: dict[str, Any] = {"branches": 8, "dynamic": 0.8, "strength": 2.5, "split": 0.2}

VERSIONS = {"this": Path(ct.__file__).parents[1]}
if "CREDTIME_EARLIER" in os.environ:
    VERSIONS["earlier"] = Path(os.environ["CREDTIME_EARLIER"])

# A child's peak memory starts from its parent's, so a small process stands between.
_MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)
sys.exit(bool(status))
"""


def command(*words: object, program: str = sys.executable, **environment: str) -> dict[str, float]:
    """Wall time, CPU time and peak memory of ``python WORDS``, or of another program."""
    arguments = [sys.executable, "-S", "-c", _MEASURE, program, *map(str, words)]
    printed = subprocess.run(arguments, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout
    return dict(zip(("s", "CPU s", "peak GiB"), map(float, printed.split()[-3:]), strict=True))


def make(n_cells: int, n_genes: int = 2000, **keywords: Any) -> tuple[Path, str, pd.Series]:
    path = simulated_file(n_cells, n_genes, **keywords)
    adata = anndata.read_h5ad(path, backed="r")
    return path, adata.uns["root"], adata.obs["true_time"]


def credtime(*words: object, version: str = "this", **environment: str) -> dict[str, float]:
    compileall.compile_dir(VERSIONS[version] / "credtime", quiet=1)  # as pip does on installing
    return command("-m", "credtime", *words, PYTHONPATH=str(VERSIONS[version]), **environment)


def run(n_cells: int, *, version: str = "this", threads: int | None = None, **simulated: Any) -> dict[str, Any]:
    path, root, truth = in_new_process(partial(make, n_cells, **simulated))[0]
    environment = dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)) if threads else {}
    read_once(path)
    with tempfile.TemporaryDirectory() as out:
        cost = credtime("run", path, "-o", out, "--root", root, "--quiet", version=version, **environment)
        cells = pd.read_csv(f"{out}/cells.csv", usecols=lambda name: name == "pseudotime" or "_fate_" in name)
        report = Path(out, "report.html").stat().st_size / 1e6
    found = {"ρ": spearman(cells["pseudotime"], truth), "lineages": max(cells.shape[1] - 1, 1), "report MB": report}
    return {"version": version, "cells": n_cells, "input MB": path.stat().st_size / 1e6, **cost, **found}


def read_once(path: Path) -> None:
    """So that no run finds more of the file in the system's cache than another."""
    with path.open("rb") as file:
        while file.read(2**24):
            pass


def quickest(rows: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return min(rows, key=lambda row: row["s"])


def start_up() -> None:
    """The best of three installations."""
    costs = defaultdict(list)
    for _, version in product(range(3), VERSIONS):
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as cache:
            costs["--help", version].append(credtime("--help", version=version))
            for name in ("demo, first", "demo, again"):
                costs[name, version].append(credtime("demo", "-o", out, "-q", version=version, NUMBA_CACHE_DIR=cache))
    show(
        "Start-up", [{"command": name, "version": version, **quickest(rows)} for (name, version), rows in costs.items()]
    )


def typical() -> None:
    """The whole command, from a cold process, against scanpy's pseudotime alone in a warm one."""
    rows = []
    for n_cells in (2000, 10_000):
        ours, path = quickest(run(n_cells, branches=4) for _ in range(3)), simulated_file(n_cells, branches=4)
        dpt = min(timed(peers.dpt, anndata.read_h5ad(path)).wall for _ in range(3))
        rows.append(ours | {"DPT, s": dpt, "times DPT": ours["s"] / dpt})
    show("credtime run", rows)


def large() -> None:
    run(1000, branches=2)  # compiles
    show(
        "credtime run; the last has 30,000 genes",
        [run(100_000, branches=4), run(100_000, n_genes=30_000, mean_count=0.04)],
    )


def million() -> None:
    for version in VERSIONS:
        run(1000, version=version, branches=2)  # compiles
    show("credtime run", [run(1_000_000, version=version, **EIGHT_LINEAGES) for version in VERSIONS])


def cores() -> None:
    one, two = (run(1_000_000, threads=count, **EIGHT_LINEAGES)["s"] for count in (1, 2))
    show("credtime run on a million cells", [{"one core, s": one, "two cores, s": two, "gain": one / two}])


def huge() -> None:
    """Five copies of the million cells, joined on disk. It needs 20 GB there."""
    path, root, _ = in_new_process(partial(make, 1_000_000, **EIGHT_LINEAGES))[0]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(repeated, path, five := Path(folder, "five.h5ad"), 5)
        for name, file in {"a million": path, "five million": five}.items():
            read_once(file)
            rows.append({"cells": name, **credtime("run", file, "-o", f"{folder}/{name}", "--root", root, "--quiet")})
    show("credtime run", rows)


def repeated(path: Path, target: Path, times: int) -> None:
    adata = anndata.read_h5ad(path)
    obs = pd.concat([adata.obs.set_axis(adata.obs_names + "+" * copy) for copy in range(times)])
    anndata.AnnData(obs=obs, var=adata.var).write_h5ad(target)
    with h5py.File(target, "a") as file:
        anndata.io.write_elem(file, "X", adata.X, dataset_kwargs={"indptr_dtype": "int64"})
        for _ in range(times - 1):
            anndata.io.sparse_dataset(file["X"]).append(adata.X)


def growth() -> None:
    rows = []
    for n_cells in (1000, 10_000, 100_000, 1_000_000):
        adata = anndata.read_h5ad(simulated_file(n_cells))
        fit = timed(peers.credtime, adata)
        every = slice(None, None, max(n_cells // 50_000, 1))
        covered = rank_coverage(adata.obsm["pseudotime_draws"][every], adata.obs["true_time"][every])[0]
        rows.append({"cells": n_cells, "s": fit.wall, "covered": covered})
    show("trajectory in memory", rows[1:])


if __name__ == "__main__":
    run_parts(start_up, typical, large, million, cores, growth, huge)
