"""Whole commands at large size: time, peak memory, cores and start-up."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata
import pandas as pd

import credtime as ct
from benchmarks import peers
from benchmarks.common import in_new_process, rank_coverage, run_parts, show, simulated_file, spearman, timed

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


def make(n_cells: int, n_genes: int, mean_count: float) -> tuple[Path, str, pd.Series]:
    path = simulated_file(n_cells, n_genes, mean_count=mean_count)
    adata = anndata.read_h5ad(path, backed="r")
    return path, adata.uns["root"], adata.obs["true_time"]


def run(n_cells: int, n_genes: int = 2000, mean_count: float = 0.1, **environment: str) -> dict[str, object]:
    path, root, truth = in_new_process(make, n_cells, n_genes, mean_count)[0]
    with tempfile.TemporaryDirectory() as out:
        cost = command("-m", "credtime", "run", path, "-o", out, "--root", root, "--quiet", **environment)
        rho = spearman(pd.read_csv(f"{out}/cells.csv", usecols=["pseudotime"])["pseudotime"], truth)
        sizes = {f"{name} MB": Path(out, name).stat().st_size / 1e6 for name in ("report.html", "result.h5ad")}
    return {"cells": n_cells, "genes": n_genes, "input MB": path.stat().st_size / 1e6, **cost, "ρ": rho, **sizes}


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


def large() -> None:
    run(1000)  # compiles
    show("credtime run", [run(10_000), run(100_000), run(1_000_000), run(100_000, 30_000, 0.04)])


def library_calls(path: Path) -> dict[str, float]:
    adata = anndata.read_h5ad(path)
    small = adata[:2000].copy()
    ct.tl.trajectory(small)
    ct.tl.switchde(small)
    return {"trajectory": timed(peers.credtime, adata).wall, "switchde": timed(ct.tl.switchde, adata).wall}


def cores() -> None:
    path, seconds = in_new_process(make, 1_000_000, 2000, 0.1)[0][0], {}
    for count in "12":
        threads = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), count)
        code = f"import json, benchmarks.scale as s; print(json.dumps(s.library_calls({str(path)!r})))"
        calls = json.loads(subprocess.check_output([sys.executable, "-c", code], env=os.environ | threads))
        seconds[f"{count} core, s"] = calls | {"credtime run": run(1_000_000, **threads)["s"]}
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
    run_parts(start_up, large, cores, growth)
