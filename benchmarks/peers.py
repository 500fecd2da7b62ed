"""credtime and its Python peers, each from stored values to a pseudotime, as their tutorials run them.

All have every core for their products and neighbours. ``n_jobs=1`` is set where a pool of processes is slower.
A peer that gives fates leaves them in ``obsm["fates"]``.
"""

import contextlib
import io
import warnings
from typing import Any

import numpy as np
from anndata import AnnData

import credtime as ct
from credtime.inputs.expression import read_expression


def credtime(adata: AnnData, **keywords: Any) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        ct.tl.trajectory(adata, root=adata.uns["root"], **keywords)
    return adata.obs["pseudotime"].to_numpy()


def dpt(adata: AnnData) -> np.ndarray:
    import scanpy as sc

    _components(adata)
    sc.pp.neighbors(adata)
    sc.tl.diffmap(adata)
    adata.uns["iroot"] = adata.obs_names.get_loc(adata.uns["root"])
    sc.tl.dpt(adata)
    return np.nan_to_num(adata.obs["dpt_pseudotime"].to_numpy(), posinf=2)


def palantir(adata: AnnData) -> np.ndarray:
    import palantir

    _components(adata)
    with contextlib.redirect_stdout(io.StringIO()):
        palantir.utils.run_diffusion_maps(adata)
        palantir.utils.determine_multiscale_space(adata)
        found = palantir.core.run_palantir(adata, adata.uns["root"], num_waypoints=min(500, adata.n_obs), n_jobs=1)
    fates = adata.obsm["palantir_fate_probabilities"].to_numpy()
    adata.obsm["fates"] = fates if fates.shape[1] else np.ones((adata.n_obs, 1))
    return found.pseudotime[adata.obs_names].to_numpy()


def cellrank(adata: AnnData, ends: int | dict[str, list[str]] | None = None) -> np.ndarray:
    """The pseudotime kernel on DPT.

    It is told the number of ends, or their cells, which spares it its slowest step. By default those of a simulation.
    """
    import cellrank

    cellrank.settings.verbosity = 0
    adata.obs["dpt_pseudotime"] = time = dpt(adata)
    kernel = cellrank.kernels.PseudotimeKernel(adata, "dpt_pseudotime")
    estimator = cellrank.estimators.GPCCA(kernel.compute_transition_matrix(show_progress_bar=False))
    if ends is None:
        by_branch = adata.obs.groupby("true_branch")["true_time"]
        ends = {str(branch): list(times.nlargest(30).index) for branch, times in by_branch}
    with contextlib.redirect_stdout(io.StringIO()):
        if isinstance(ends, int):
            estimator.compute_macrostates(n_states=ends, n_cells=min(30, adata.n_obs // 30))
        estimator.set_terminal_states(None if isinstance(ends, int) else ends)
        estimator.compute_fate_probabilities(use_petsc=False, show_progress_bar=False, n_jobs=1)
    adata.obsm["fates"] = np.asarray(adata.obsm["lineages_fwd"])
    return time


def cellrank_finding_ends(adata: AnnData) -> np.ndarray:
    """It is told only their number."""
    return cellrank(adata, adata.obs["true_branch"].nunique())


def monocle3(adata: AnnData) -> np.ndarray:
    """Its port to Python, with one graph for all cells. It has no fates, so a cell gets the nearest leaf ahead."""
    import monocle3

    told = read_expression(adata[:500].copy(), None, None)
    adata.obs["Size_Factor"] = 1.0
    if told.depth:
        monocle3.estimate_size_factors(adata)
    size = min(50, min(adata.shape) - 1)
    monocle3.preprocess_cds(adata, num_dim=size, norm_method="none" if told.scale == "log" else "log")
    monocle3.reduce_dimension(adata)
    monocle3.cluster_cells(adata)
    monocle3.learn_graph(adata, use_partition=False)
    monocle3.order_cells(adata, root_cells=[adata.uns["root"]])

    graph, aux = (adata.uns["monocle3"][name]["UMAP"] for name in ("principal_graph", "principal_graph_aux"))
    node = np.ravel(aux["pr_graph_cell_proj_closest_vertex"]) - 1
    steps, start = np.array(graph.distances()), node[adata.obs_names.get_loc(adata.uns["root"])]
    leaves = [leaf for leaf in np.flatnonzero(np.equal(graph.degree(), 1)) if leaf != start] or [start]
    detour = steps[start][:, None] + steps[:, leaves] - steps[start, leaves]
    adata.obsm["fates"] = np.eye(len(leaves))[(len(steps) * detour + steps[:, leaves]).argmin(axis=1)[node]]
    return adata.obs["monocle3_pseudotime"].to_numpy()


def slingshot_inputs(adata: AnnData) -> tuple[np.ndarray, np.ndarray, int]:
    """For `r_peers.slingshot`: ten PCs, twelve k-means clusters, and the root's cluster."""
    from sklearn.cluster import KMeans

    _components(adata)
    points = adata.obsm["X_pca"][:, :10]
    clusters = KMeans(12, random_state=0).fit_predict(points)
    return points, clusters, clusters[adata.obs_names.get_loc(adata.uns["root"])]


def _components(adata: AnnData) -> None:
    import scanpy as sc

    told = read_expression(adata[:500].copy(), None, None)
    if told.depth:
        sc.pp.normalize_total(adata)
    if told.scale != "log":
        sc.pp.log1p(adata)
    if adata.n_vars > 2000:
        sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata, n_comps=min(30, adata.n_vars - 1))
