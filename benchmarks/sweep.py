"""Every public function at three sizes and in three layouts, beside one pass over its input.

``python -m benchmarks.sweep [CELLS ...]``. The first row of each function at the smallest size is its cold call.
"""

import io
import sys
from collections.abc import Callable
from typing import Any

import anndata
import matplotlib.pyplot as plt
import numpy as np
from anndata import AnnData
from scipy import sparse

import credtime as ct
from benchmarks.common import show, simulated_file, timed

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
        "trajectory": lambda: tl.trajectory(a, root=root, key_added="line"),
        "trajectory, tree": lambda: tl.trajectory(a, root=root, branches=2),
        "project": lambda: tl.project(a, reference=a, key_added="again"),
        "switchde": lambda: tl.switchde(a, time_key="line"),
        "trends": lambda: tl.trends(a, time_key="line"),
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
        "pseudogp": lambda: tl.pseudogp(a, use_rep="line_pca", root=a.uns["root"], key_added="gp"),
        "predictive": lambda: tl.predictive(a, key="gp"),
        "states": lambda: tl.states(a, time_key="line"),
        "progression": lambda: tl.progression(a, covariates="treated", sample_key="donor"),
        "gene_order": lambda: tl.gene_order(a),
        "cell_order": lambda: tl.cell_order(a, cells=list(a.obs_names[:50])),
        "enrichment": lambda: tl.enrichment(a, gene_sets=sets),
        **{f"pl.{p.__name__}": lambda p=p: drawn(p, a) for p in (pl.trajectory, pl.intervals, pl.fates, pl.folds)},
        **{f"pl.{p.__name__}": lambda p=p: drawn(p, a) for p in (pl.cascade, pl.switch_times, pl.strength)},
        "pl.gene": lambda: drawn(pl.gene, a, gene),
        "pl.consistency": lambda: drawn(pl.consistency, a, time_key="line"),
        **{f"pl.{p.__name__}": lambda p=p: drawn(p, a, key="ouija") for p in (pl.trace, pl.markers)},
        "pl.predictive": lambda: drawn(pl.predictive, a, key="gp"),
        "pl.branch_genes": lambda: drawn(pl.branch_genes, a, key="mfa"),
        **{f"pl.{p.__name__}": lambda p=p: drawn(p, a, key="phenopath") for p in (pl.interactions, pl.bound)},
        "pl.gene_by_condition": lambda: drawn(pl.gene_by_condition, a, gene, key="phenopath"),
    }


def sweep(sizes: list[int]) -> None:
    table: dict[str, dict[str, Any]] = {}
    columns = [("cold", sizes[0], "csr"), *((f"{n:,} {layout}", n, layout) for n in sizes for layout in LAYOUTS)]
    for label, n_cells, layout in columns:
        adata = anndata.read_h5ad(simulated_file(n_cells, N_GENES, branches=2, donors=8, donor_sd=0.05, mean_count=0.3))
        adata.X, adata.obs["treated"] = LAYOUTS[layout](adata.X), adata.obs["donor"].cat.codes % 2 == 0
        for name, call in (reading_expression(adata) | (the_rest(adata) if layout == "csr" else {})).items():
            table.setdefault(name, {"call": name})[label] = timed(call).wall
    show(f"Seconds for {N_GENES:,} genes. 'cold' is the first call in a process", table.values())


if __name__ == "__main__":
    sweep([int(word) for word in sys.argv[1:]] or [300, 10_000, 100_000])
