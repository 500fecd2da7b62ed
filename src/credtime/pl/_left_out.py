"""The lineages and the cells that a plot leaves out."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.models.trajectory.graph import Graph
from credtime.pl import _style as style
from credtime.store.identity import absent_routes
from credtime.store.records import fit_behind
from credtime.store.slots import fit_key, outside_cells, own_routes


def without_cells(adata: AnnData, time_key: str) -> set[str]:
    """The lineages and routes whose cells have been left out since the fit, or that are no cell's likeliest."""
    key = fit_key(adata, time_key)
    routes, record = own_routes(adata, key), fit_behind(adata, key) if key in adata.obs else None
    if routes is None or record is None:
        return set()
    known = np.isfinite(adata.obs[key].to_numpy(float))
    is_likeliest = np.bincount(routes.to_numpy().argmax(axis=1)[known], minlength=routes.shape[1]) > 0
    empty = {*absent_routes(adata, key, record, known), *map(str, routes.columns[~is_likeliest])}
    if (graph := Graph.of(record)) is None:
        return empty
    return empty | {name for name in graph.lineages if set(graph.routes_to(name)) <= empty}


def say_outside(ax: Axes, adata: AnnData, key: str) -> None:
    """Above a plot over time, in which those cells have no place."""
    if count := outside_cells(adata, key).sum():
        ax.set_title(f"{count:,} outside, not shown", loc="right", fontsize="medium", color=style.GREY)
        if ax.get_title():  # which then stands a line higher
            ax.set_title(ax.get_title() + "\n")
