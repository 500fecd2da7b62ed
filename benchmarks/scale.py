"""Whole commands at large size: time, peak memory, cores and start-up.

``python -m benchmarks.scale [PART ...]``; the parts ``start_up`` and ``typical`` are quick.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd

import credtime as ct
from benchmarks import peers
from benchmarks.common import in_new_process, rank_coverage, run_parts, show, simulated_file, spearman, timed

EIGHT_LINEAGES: dict[str, Any] = {"branches": 8, "dynamic": 0.8, "strength": 2.5, "split": 0.2}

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


def run(n_cells: int, *options: str, threads: int | None = None, **simulated: Any) -> dict[str, Any]:
    path, root, truth = in_new_process(partial(make, n_cells, **simulated))[0]
    environment = _held_to(threads) if threads else {}
    with tempfile.TemporaryDirectory() as out:
        cost = command("-m", "credtime", "run", path, "-o", out, "--root", root, "--quiet", *options, **environment)
        cells = pd.read_csv(f"{out}/cells.csv", usecols=lambda name: name == "pseudotime" or "_fate_" in name)
        report = Path(out, "report.html").stat().st_size / 1e6
    found = {"ρ": spearman(cells["pseudotime"], truth), "lineages": max(cells.shape[1] - 1, 1), "report MB": report}
    return {"cells": n_cells, "options": " ".join(options), "input MB": path.stat().st_size / 1e6, **cost, **found}


def _held_to(threads: int) -> dict[str, str]:
    return dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))


def start_up() -> None:
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as cache:
        demo = ("-m", "credtime", "demo", "-o", out, "--quiet", "--overwrite")
        rows = {
            "import credtime": command("-c", "import credtime"),
            "credtime --help": command("-m", "credtime", "--help"),
            "credtime demo, first": command(*demo, NUMBA_CACHE_DIR=cache),
            "credtime demo, again": command(*demo, NUMBA_CACHE_DIR=cache),
        }
    show("Start-up", [{"command": name, **cost} for name, cost in rows.items()])


def typical() -> None:
    """The whole command, from a cold process, against scanpy's pseudotime alone in a warm one."""
    path = simulated_file(10_000, branches=4)
    ours = min((run(10_000, branches=4) for _ in range(2)), key=lambda row: row["s"])
    dpt = min(timed(peers.dpt, anndata.read_h5ad(path)).wall for _ in range(2))
    show("credtime run", [ours | {"DPT, s": dpt, "times DPT": ours["s"] / dpt}])


def large() -> None:
    run(1000, branches=2)  # compiles
    rows = [
        run(100_000, branches=4),
        run(1_000_000, **EIGHT_LINEAGES),
        run(1_000_000, "--branches", "1", **EIGHT_LINEAGES),
    ]
    show("credtime run; the last has 30,000 genes", [*rows, run(100_000, n_genes=30_000, mean_count=0.04)])


def huge() -> None:
    """Five copies of the million cells, joined on disk. It needs 20 GB there."""
    path, root, _ = in_new_process(partial(make, 1_000_000, **EIGHT_LINEAGES))[0]
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(repeated, path, five := Path(folder, "five.h5ad"), 5)
        words = ("-o", f"{folder}/out", "--root", root, "--quiet")
        rows = [
            {"cells": f"{n} million", **command("-m", "credtime", "run", f, *words)} for n, f in ((1, path), (5, five))
        ]
    show("credtime run", rows)


def repeated(path: Path, target: Path, times: int) -> None:
    adata = anndata.read_h5ad(path)
    obs = pd.concat([adata.obs.set_axis(adata.obs_names + "+" * copy) for copy in range(times)])
    anndata.AnnData(obs=obs, var=adata.var).write_h5ad(target)
    with h5py.File(target, "a") as file:
        anndata.io.write_elem(file, "X", adata.X, dataset_kwargs={"indptr_dtype": "int64"})
        for _ in range(times - 1):
            anndata.io.sparse_dataset(file["X"]).append(adata.X)


def library_calls(path: Path) -> dict[str, float]:
    adata = anndata.read_h5ad(path)
    small = adata[:2000].copy()
    ct.tl.trajectory(small)
    ct.tl.switchde(small)
    return {"trajectory": timed(peers.credtime, adata).wall, "switchde": timed(ct.tl.switchde, adata).wall}


def cores() -> None:
    path, seconds = in_new_process(partial(make, 1_000_000, **EIGHT_LINEAGES))[0][0], {}
    for count in (1, 2):
        threads = _held_to(count)
        code = f"import json, benchmarks.scale as s; print(json.dumps(s.library_calls({str(path)!r})))"
        calls = json.loads(subprocess.check_output([sys.executable, "-c", code], env=os.environ | threads))
        seconds[f"{count} core, s"] = calls | {"credtime run": run(1_000_000, threads=count, **EIGHT_LINEAGES)["s"]}
    table = pd.DataFrame(seconds).rename_axis("call")
    show("A million cells", table.assign(gain=table.iloc[:, 0] / table.iloc[:, 1]).reset_index().to_dict("records"))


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
    run_parts(start_up, typical, large, cores, growth, huge)
