"""The cells on an embedding, and the routes through them."""

from dataclasses import replace

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from credtime.pl import _style as style
from credtime.pl._dots import colour_cells, read_colouring
from credtime.pl._left_out import without_cells
from credtime.pl._tree import draw_arrows
from credtime.store.arrows import map_arrows
from credtime.store.plane import Plane, end_labels, find_plane, route_paths
from credtime.store.slots import fit_key, outside_cells
from credtime.store.timing import timing_to_show

_TRACES = 20


def trajectory(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    basis: str | None = None,
    color: str | None = None,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the fitted shape through the cells, with a curve for each route.

    The bold curve is the cells' mean position at each time, and each thin one is the same for a posterior draw.
    With unspliced counts, an arrow beside each segment shows the way that most genes point, as in `tree`.
    Cells that are outside are grey, unless ``color`` gives them a value.

    Args:
        adata: Cells with a fit, or with any column of times.
        key: The key of the fit, or the column.
        basis: A key of ``obsm``, such as ``"umap"``. By default your UMAP if there is one, and otherwise a map
            made from the tree (``"tree"``) or the fit's own components.
        color: A column of ``obs``, a gene, or a lineage for the chance of that fate. By default the cells' time.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.trajectory(adata, basis="umap", color="cell_type")
    """
    color = color or (None if key == fit_key(adata, key) else key)  # ages only colour the fit's own curves
    key = fit_key(adata, key)
    timing = replace(timing_to_show(adata, key), absent=tuple(without_cells(adata, key)))
    plane = find_plane(adata, key, basis, style.sample(np.arange(adata.n_obs)))
    colouring = read_colouring(adata, key, color or key, plane.cells)
    if color is None and timing.period:
        colouring = colouring._replace(limits=(0, timing.period), colour_map=style.CYCLIC)
    elif color is None and not timing.known.any():
        colouring = colouring._replace(limits=(0, 1))
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    name_axes(ax, plane)
    colour_cells(ax, plane.points, colouring, palette, outside=outside_cells(adata, key)[plane.cells])
    labels = end_labels(timing)
    paths = route_paths(adata, key, timing, plane, _TRACES)
    width = style.line(min(2 / np.sqrt(len(paths) or 1), 1))  # many would hide the cells
    for name, (path, *traces) in paths.items():
        ax.add_collection(LineCollection(traces, colors=style.ink(), linewidths=width / 5, alpha=0.25), autolim=False)
        style.curve(ax, *path.T, color=style.ink(), linewidth=width)
        style.arrow(ax, path[-3], path[-1], style.ink())
        if name in labels:
            heading = (path[-1] - path[-8]) / (np.ptp(plane.points, axis=0) + 1e-30)
            style.label(ax, style.literal(labels[name]), path[-1], heading)
    if len(paths) > 1:  # for the names
        ax.margins(0.1)
    draw_arrows(ax, map_arrows(adata, key, plane))
    return ax


def name_axes(ax: Axes, plane: Plane) -> None:
    ax.set(xlabel=style.literal(plane.labels[0]), ylabel=style.literal(plane.labels[1]), xticks=[], yticks=[])
