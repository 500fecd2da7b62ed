"""Two coordinates for each cell, and smooth curves through them."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.engine.curve import roughness, spline_basis
from credtime.errors import InputError, listing
from credtime.inputs.expression import read_as_fitted
from credtime.inputs.matrices import candidate_layers
from credtime.numerics.pca import gram_matrix, leading_axes
from credtime.numerics.products import product
from credtime.prepare.genes import most_variable
from credtime.prepare.sampling import subsample
from credtime.prepare.values.expression import Expression
from credtime.runtime.blocks import dense
from credtime.store.layout import has_segments, has_tree, route_weights, tree_map
from credtime.store.records import read_settings
from credtime.store.slots import outside_cells, own_entry
from credtime.timing import Timing

_PCA_CELLS, _PCA_GENES = 3_000, 1_000
_KNOTS = (8, 16)  # of a curve through few cells, and through many
_STIFFNESS, _STEPS = 3.0, 80
_FEWEST_FOR_A_PATH = 3  # cells


class Plane(NamedTuple):
    cells: Array  # positions of the cells that are shown
    points: Array  # those cells × 2
    labels: tuple[str, str]


def find_plane(adata: AnnData, key: str, basis: str | None, cells: Array) -> Plane:
    """A stored plane of the cells at these positions, or else their principal components."""
    if (plane := stored_plane(adata, key, basis, cells)) is not None:
        return plane
    if not candidate_layers(adata) or adata.n_vars < 2:
        raise InputError(f"There is nothing to draw the cells on. Set basis= to one of {listing(adata.obsm)}.")
    expression = read_as_fitted(adata, read_settings(adata, key), fewest_cells=1)
    return Plane(cells, components(expression, used_genes(adata, key))[cells], ("PC 1", "PC 2"))


def stored_plane(adata: AnnData, key: str, basis: str | None, cells: Array, from_tree: bool = True) -> Plane | None:
    """The named embedding; else the user's UMAP, the tree's own map or the fit's components, if there is one."""
    from_tree = from_tree and "X_umap" not in adata.obsm and not outside_cells(adata, key).all()
    wants_tree = basis == "tree" or (basis is None and from_tree)
    if wants_tree and has_tree(adata, key):
        return Plane(cells, tree_map(adata, key, cells), ("Tree map 1", "Tree map 2"))
    if basis is None:
        settings = read_settings(adata, key)
        fitted_on = np.ravel([] if f"{key}_pca" in adata.obsm else settings.get("use_rep", []))
        usual = [*fitted_on, "X_umap", f"{key}_pca", "X_pca"]
        name = next((name for name in usual if name in adata.obsm and _has_two_columns(adata, name)), None)
        if name is None:
            return None
    else:
        name = basis if basis in adata.obsm else f"X_{basis}"
        if name not in adata.obsm or not _has_two_columns(adata, name):
            raise InputError(f"basis={basis!r} is not an embedding in obsm, which holds {listing(adata.obsm)}.")
    values = adata.obsm[name]
    points = np.asarray(dense(getattr(values, "values", values)[cells][:, :2]), float)
    placed = np.isfinite(points).all(axis=1)
    title = {f"{key}_pca": "PC", "X_pca": "PC", "X_umap": "UMAP", "X_tsne": "t-SNE"}.get(name, name.removeprefix("X_"))
    return Plane(cells[placed], points[placed], (f"{title} 1", f"{title} 2"))


def used_genes(adata: AnnData, key: str) -> Array | None:
    """The positions of the genes that the fit used, where it has enough of them for a plane."""
    table = own_entry(adata, key, "varm", "genes")
    used = () if table is None else np.flatnonzero(table["used"].isin([True]))
    return np.asarray(used) if len(used) > 1 else None


def end_labels(timing: Timing) -> dict[str, str]:
    """What to write at the end of each route: its lineage, once."""
    graph = timing.graph
    if graph is None:
        return {name: name for name in timing.present}
    routes = {name: [each for each in graph.routes_to(name) if each in timing.present] for name in graph.lineages}
    return {present[0]: name for name, present in routes.items() if present}


def route_paths(adata: AnnData, key: str, timing: Timing, plane: Plane, n_draws: int = 0) -> dict[str, list[Array]]:
    """For each route with cells, its curve on the plane, and then those under about so many posterior draws."""
    known = timing.known[plane.cells]
    cells, points = plane.cells[known], plane.points[known]
    times = [timing.time[cells]]
    if n_draws and timing.draws is not None:
        times += list(timing.draws[cells].T[:: max(timing.draws.shape[1] // n_draws, 1)])
    shares = weights = pd.DataFrame({"": np.ones(len(cells))})
    if len(cells) and len(timing.lineages) > 1 and timing.present:
        shares = route_weights(adata, key, cells)
        if has_segments(adata, key):  # every cell of a trunk tells where it runs, however rare the route
            weights = shares > 0
        else:  # cells that lean a little towards a rare fate would outnumber its own
            shares = weights = shares.div(shares.max(axis=1), axis=0).fillna(0) ** 3
    paths = {}
    for name in shares.columns[shares.sum() >= _FEWEST_FOR_A_PATH].difference(timing.absent, sort=False):
        weight, share = weights[name].to_numpy(float), shares[name].to_numpy(float)
        paths[name] = [curve_through(points, time, weight, share, timing.period) for time in times]
    return paths


def curve_through(points: Array, time: Array, weight: Array, share: Array, period: float | None) -> Array:
    """The weighted mean position of the cells at each time, as steps × 2.

    The knots go by each cell's ``share`` in this route, so that a crowded trunk does not take those of a rare end.
    """
    points, time, weight, share = (each[weight > 0] for each in (points, time, weight, share))
    weight = weight * weight.sum() / (weight**2).sum()  # they then add up to the number of cells that they are worth
    n_knots = int(np.clip(np.sqrt(weight.sum()) / 1.5, *_KNOTS))
    if period:
        phase, steps = time / period % 1, np.linspace(0, 1, _STEPS)
    else:
        # Knots by rank alone would cut the corners that few cells turn, and by time alone those that take no time.
        order, rank = np.argsort(time), np.empty(len(time))
        rank[order] = (np.cumsum(share[order]) - share[order] / 2) / share.sum()
        steps = np.linspace(0.01, 0.99, _STEPS)
        phase = (rank + np.interp(time, np.interp(steps[[0, -1]], rank[order], time[order]), [0, 1])) / 2
    basis = spline_basis(phase, n_knots, periodic=bool(period))
    penalty = _STIFFNESS * (n_knots / _KNOTS[1]) ** 3 * roughness(n_knots, periodic=bool(period))
    precision = basis.T @ (weight[:, None] * basis) + penalty
    coefficients = np.linalg.lstsq(precision, basis.T @ (weight[:, None] * points))[0]
    return spline_basis(steps, n_knots, periodic=bool(period)) @ coefficients


def components(expression: Expression, genes: Array | None = None) -> Array:
    """Cells × the two leading principal components of these genes, or of the most variable, learnt on a sample."""
    genes = np.arange(len(expression.genes)) if genes is None else genes
    sampled = subsample(expression.cells, _PCA_CELLS, 0)
    if len(genes) > _PCA_GENES:
        genes = genes[most_variable(expression.logged(genes).rows(sampled), expression.genes[genes], _PCA_GENES, 0)]
    values = dense(expression.logged(genes).rows(sampled).load())
    mean = values.mean(axis=0)
    axes = leading_axes(gram_matrix(values - mean), 2)
    if axes.shape[1] < 2:
        raise InputError("The genes vary in fewer than two directions, so they give no embedding. Add genes.")
    return expression.logged(genes).stack(partial(product, matrix=axes)) - mean @ axes


def _has_two_columns(adata: AnnData, name: str) -> bool:
    return len(adata.obsm[name].shape) == 2 and adata.obsm[name].shape[1] > 1
