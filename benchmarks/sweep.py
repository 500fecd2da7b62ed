"""Every public function at three sizes and in three layouts, beside one pass over its input.

``python -m benchmarks.sweep [CELLS ...]``; ``300`` is a quick run. Then every command, each in a new process.
The readers are in ``benchmarks.readers``.
"""

import io
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata
import matplotlib.pyplot as plt
import numpy as np
from anndata import AnnData
from scipy import sparse

import credtime as ct
from benchmarks.common import show, simulated_file, timed
from benchmarks.scale import command

N_GENES = 1000
LAYOUTS = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix, "dense": sparse.csr_matrix.toarray}


def drawn(plot: Callable[..., Any], *args: Any, **keywords: Any) -> None:
    plot(*args, **keywords)
    plt.savefig(io.BytesIO(), format="png")
    plt.close("all")


def reading_expression(a: AnnData) -> dict[str, Callable[[], Any]]:
    """Calls whose cost depends on the layout, in an order in which each finds the results that it needs."""
    root, tl = a.uns["root"], ct.tl
    markers = list(a.var_names[a.var["kind"] == "switch"][:12])
    return {
        "one pass: log1p and sum": lambda: np.log1p(a.X.data if sparse.issparse(a.X) else a.X).sum(),
        "trajectory": lambda: tl.trajectory(a, root=root, branches=1, key_added="line"),
        "trajectory, tree": lambda: tl.trajectory(a, root=root),
        "project": lambda: tl.project(a, reference=a, key_added="again"),
        "switchde": lambda: tl.switchde(a, time_key="line"),
        "trends": lambda: tl.trends(a, time_key="line"),
        "trends, tree": lambda: tl.trends(a, key_added="on_tree"),
        "drivers": lambda: tl.drivers(a),
        "report": lambda: ct.report.write(a, Path(tempfile.gettempdir(), "credtime-benchmarks", "report.html")),
        "ouija": lambda: tl.ouija(a, genes=markers, root=root, key_added="ouija"),
        "mfa": lambda: tl.mfa(a, root=root, key_added="mfa"),
        "phenopath": lambda: tl.phenopath(a, covariates="treated", root=root, key_added="phenopath"),
        "cgplvm": lambda: tl.cgplvm(a, covariates="treated", root=root, key_added="cgplvm"),
    }


def the_rest(a: AnnData) -> dict[str, Callable[[], Any]]:
    tl, pl, gene = ct.tl, ct.pl, a.var_names[a.var["kind"] == "switch"][0]
    sets = {f"set{i}": list(a.var_names[i::20]) for i in range(20)}
    return {
        "trajectory, cycle": lambda: tl.trajectory(a, cycle=True, key_added="cycle"),
        "switchde, zero-inflated": lambda: tl.switchde(a, time_key="line", zero_inflated=True, key_added="zeros"),
        "switchde, conditions": lambda: tl.switchde(a, time_key="line", covariates="treated", key_added="differ"),
        "impute": lambda: tl.impute(a, genes=gene, key="zeros"),
        "lineage_differences": lambda: tl.lineage_differences(a),
        "cluster_trends": lambda: tl.cluster_trends(a, key="on_tree"),
        "curves": lambda: tl.curves(a, key="drivers"),
        "stability, 3 fits": lambda: tl.stability(a, n_fits=3),
        "trends, another tool's time": lambda: tl.trends(a, time_key="true_time", measured=False, key_added="foreign"),
        "trends, donors": lambda: tl.trends(a, covariates="treated", sample_key="donor", key_added="by_donor"),
        "pseudogp": lambda: tl.pseudogp(a, use_rep="line_pca", root=a.uns["root"], key_added="gp"),
        "predictive": lambda: tl.predictive(a, key="gp"),
        "states": lambda: tl.states(a, time_key="line"),
        "progression": lambda: tl.progression(a, covariates="treated", sample_key="donor"),
        "gene_order": lambda: tl.gene_order(a),
        "cell_order": lambda: tl.cell_order(a, cells=list(a.obs_names[:50])),
        "enrichment": lambda: tl.enrichment(a, gene_sets=sets),
        **{f"pl.{p.__name__}": lambda p=p: drawn(p, a) for p in (pl.trajectory, pl.intervals, pl.fates, pl.folds)},
        **{f"pl.{p.__name__}": lambda p=p: drawn(p, a) for p in (pl.cascade, pl.switch_times, pl.strength)},
        **{f"pl.{p.__name__}": lambda p=p: drawn(p, a) for p in (pl.tree, pl.drivers, pl.trend_groups)},
        "pl.progression": lambda: drawn(pl.progression, a),
        "pl.gene": lambda: drawn(pl.gene, a, gene),
        "pl.consistency": lambda: drawn(pl.consistency, a, time_key="line"),
        **{f"pl.{p.__name__}": lambda p=p: drawn(p, a, key="ouija") for p in (pl.trace, pl.markers)},
        "pl.predictive": lambda: drawn(pl.predictive, a, key="gp"),
        "pl.branch_genes": lambda: drawn(pl.branch_genes, a, key="mfa"),
        **{f"pl.{p.__name__}": lambda p=p: drawn(p, a, key="phenopath") for p in (pl.interactions, pl.bound)},
        "pl.gene_by_condition": lambda: drawn(pl.gene_by_condition, a, gene, key="phenopath"),
    }


def forked(n_cells: int) -> AnnData:
    adata = anndata.read_h5ad(simulated_file(n_cells, N_GENES, branches=2, donors=8, donor_sd=0.05, mean_count=0.3))
    adata.obs["treated"] = adata.obs["donor"].cat.codes % 2 == 0
    return adata


def commands(sizes: list[int]) -> None:
    table: dict[str, dict[str, Any]] = {}
    for n_cells in sizes:
        adata = forked(n_cells)
        markers = ",".join(adata.var_names[adata.var["kind"] == "switch"][:12])
        with tempfile.TemporaryDirectory() as folder:
            adata.write_h5ad(source := f"{folder}/cells.h5ad")
            run = f"run {source} --root {adata.uns['root']}"
            lines = {
                "run": run,
                "project": f"project {source} --reference {folder}/0",
                "genes": f"genes {source} --time-key true_time",
                "run, conditions": f"{run} --covariates treated",
                "run, ouija": f"{run} --model ouija --markers {markers}",
                **{f"run, {model}": f"{run} --model {model}" for model in ("pseudogp", "mfa")},
                **{f"run, {m}": f"{run} --model {m} --covariates treated" for m in ("phenopath", "cgplvm")},
            }
            for at, (name, line) in enumerate(lines.items()):
                cost = command("-m", "credtime", *line.split(), "-o", f"{folder}/{at}", "--quiet")
                table.setdefault(name, {"command": name})[f"{n_cells:,}"] = cost["s"]
    show("Seconds for a whole command", table.values())


def sweep(sizes: list[int]) -> None:
    table: dict[str, dict[str, Any]] = {}
    columns = [("cold", sizes[0], "csr"), *((f"{n:,} {layout}", n, layout) for n in sizes for layout in LAYOUTS)]
    for label, n_cells, layout in columns:
        adata = forked(n_cells)
        adata.X = LAYOUTS[layout](adata.X)
        for name, call in (reading_expression(adata) | (the_rest(adata) if layout == "csr" else {})).items():
            table.setdefault(name, {"call": name})[label] = timed(call).wall
    show(f"Seconds for {N_GENES:,} genes. 'cold' is the first call in a process", table.values())


if __name__ == "__main__":
    cell_counts = [int(word) for word in sys.argv[1:]] or [300, 10_000, 100_000]
    sweep(cell_counts)
    commands(cell_counts)
