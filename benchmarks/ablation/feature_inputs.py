"""Inputs on which p-values leak: borrowed values, scores, hormones and residuals. And switches on a ring."""

from collections.abc import Callable
from functools import partial

import numpy as np
from anndata import AnnData

import credtime as ct
from benchmarks import values
from benchmarks.ablation.frame import Input, Loss, Scores
from benchmarks.ablation.gene_inputs import level


def _prepared(prepare: Callable[[AnnData], None], seed: int) -> AnnData:
    counts = ct.simulate.counts(1000, 600, rng=seed)
    adata = values.prepared(counts, prepare)
    adata.var["flat"] = counts.var["kind"] == "flat"
    adata.var.iloc[0, -1] = False  # which `values.with_a_hormone` replaces
    ct.tl.trajectory(adata, root=counts.uns["root"])
    return adata


def _score_flat(adata: AnnData, seed: int) -> Scores:
    return level(ct.tl.trends(adata.copy())["pval"][adata.var["flat"]])


def _score_sets(adata: AnnData, seed: int) -> Scores:
    pvalues = ct.tl.trends(adata.copy(), features="scores")["pval"]
    is_flat = pvalues.index.str.startswith("flat")
    return level(pvalues[is_flat]) | {"found": np.mean(pvalues[~is_flat] < 0.05)}


def _ring(seed: int) -> AnnData:
    adata = ct.simulate.counts(800, 300, cycle=True, mean_count=2, rng=seed)
    ct.tl.trajectory(adata, cycle=True)
    return adata


def _score_ring(adata: AnnData, seed: int) -> Scores:
    """A wave is half way up a quarter of a turn before its peak."""
    adata = adata.copy()
    lead = (ct.tl.trends(adata)["peak_time"] - ct.tl.switchde(adata)["t0"]) % 1
    return {"error": Loss((lead[adata.var["kind"] == "periodic"] - 0.25).abs().median())}


INPUTS = [
    Input("borrowed/smoothed", partial(_prepared, values.smoothed), _score_flat),
    Input("borrowed/integrated", partial(_prepared, values.integrated), _score_flat),
    Input("depth/a hormone", partial(_prepared, values.with_a_hormone), _score_flat),
    Input("depth/fitted Pearson residuals", partial(_prepared, values.residuals), _score_flat),
    Input("depth/fitted regularised residuals", partial(_prepared, values.regularised_residuals), _score_flat),
    Input("features/scanpy's scores", partial(values.scored, 40), _score_sets),
    Input("switches/waves on a ring", _ring, _score_ring),
]
