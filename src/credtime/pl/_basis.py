"""Two coordinates for each cell, and smooth curves through them."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData

from credtime.arrays import Array
from credtime.blocks import Block, dense
from credtime.data.expression import Expression
from credtime.data.genes import most_variable
from credtime.data.pca import gram_matrix, leading_axes
from credtime.data.sampling import subsample
from credtime.engine.curve import spline_basis
from credtime.errors import InputError, listing
from credtime.inputs.expression import read_as_fitted
from credtime.inputs.matrices import candidate_layers
from credtime.pl._style import literal, thin
from credtime.results.layout import has_tree, tree_map
from credtime.results.stored import find_record

_PCA_CELLS, _PCA_GENES = 3_000, 1_000
_KNOTS, _STEPS = 9, 80


class Plane(NamedTuple):
    cells: Array  # positions of the cells that are shown
    points: Array  # those cells × 2
    labels: tuple[str, str]


def find_plane(adata: AnnData, key: str, basis: str | None) -> Plane:
    """The named embedding; else the user's UMAP, the tree's own map, the fit's components or those of a sample."""
    wants_tree = basis == "tree" or (basis is None and "X_umap" not in adata.obsm)
    if wants_tree and has_tree(adata, key):
        cells = np.sort(thin(adata.n_obs))
        return Plane(cells, tree_map(adata, key, cells), ("Tree map 1", "Tree map 2"))
    if basis is None:
        settings = (find_record(adata, key) or {}).get("settings", {})
        fitted_on = [] if f"{key}_pca" in adata.obsm else np.ravel(settings.get("use_rep", []))
        usual = [*fitted_on, "X_umap", f"{key}_pca", "X_pca"]
        name = next((name for name in usual if name in adata.obsm and _has_two_columns(adata, name)), None)
        if name is None:
            return _components(adata, key, settings)
    else:
        name = basis if basis in adata.obsm else f"X_{basis}"
        if name not in adata.obsm or not _has_two_columns(adata, name):
            raise InputError(f"basis={basis!r} is not an embedding in obsm, which holds {listing(adata.obsm)}.")
    cells = np.sort(thin(adata.n_obs))
    values = adata.obsm[name]
    points = np.asarray(dense(getattr(values, "values", values)[cells][:, :2]), float)
    placed = np.isfinite(points).all(axis=1)
    title = {f"{key}_pca": "PC", "X_pca": "PC", "X_umap": "UMAP", "X_tsne": "t-SNE"}.get(name)
    title = title or literal(name.removeprefix("X_"))
    return Plane(cells[placed], points[placed], (f"{title} 1", f"{title} 2"))


def curve_through(points: Array, time: Array, weight: Array, period: float | None) -> Array:
    """The weighted mean position of the cells at each time, as steps × 2."""
    if period:
        phase, steps = time / period % 1, np.linspace(0, 1, _STEPS)
    else:
        # Time by rank puts the knots where the cells are.
        order = np.argsort(time)
        phase = np.empty(len(time))
        phase[order] = (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum()
        steps = np.linspace(0.01, 0.99, _STEPS)
    basis = spline_basis(phase, _KNOTS, periodic=bool(period))
    bends = np.diff(np.eye(_KNOTS), 2, axis=0)
    precision = basis.T @ (weight[:, None] * basis) + (0 if period else 0.3) * bends.T @ bends
    coefficients = np.linalg.lstsq(precision, basis.T @ (weight[:, None] * points))[0]
    return spline_basis(steps, _KNOTS, periodic=bool(period)) @ coefficients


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
    return expression.logged(genes).stack(partial(_project, axes)) - mean @ axes


def _project(axes: Array, block: Block) -> Array:
    return block @ axes


def _has_two_columns(adata: AnnData, name: str) -> bool:
    return len(adata.obsm[name].shape) == 2 and adata.obsm[name].shape[1] > 1


def _components(adata: AnnData, key: str, settings: Mapping[str, Any]) -> Plane:
    if not candidate_layers(adata) or adata.n_vars < 2:
        raise InputError(f"There is nothing to draw the cells on. Set basis= to one of {listing(adata.obsm)}.")
    cells = np.sort(thin(adata.n_obs, _PCA_CELLS))
    used = None
    if f"{key}_genes" in adata.varm and (marked := adata.varm[f"{key}_genes"]["used"].to_numpy(bool)).sum() > 1:
        used = np.flatnonzero(marked)
    return Plane(cells, components(read_as_fitted(adata, settings, fewest_cells=1), used)[cells], ("PC 1", "PC 2"))
