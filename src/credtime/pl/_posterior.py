"""Plots of a posterior: its chains, its certainty about order, and what it predicts."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from anndata import AnnData
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from credtime import tl
from credtime.arguments import as_names, require_choice
from credtime.arrays import Array
from credtime.errors import InputError, listing, nearest
from credtime.fit import central_interval
from credtime.inputs.genes import match_genes
from credtime.models.registry import Trait, has_trait, models_with
from credtime.pl import _style as style
from credtime.pl._gene_rows import rows_that_fit
from credtime.store.draws import consistency_matrix, read_draws, read_ranks
from credtime.store.fits import read_observed
from credtime.store.records import find_record, read_record
from credtime.store.slots import outside_cells
from credtime.symbols import symbols_of

_MOST_MARKERS = 16
_MOST_CELLS = 3_000


def trace(
    adata: AnnData,
    *,
    kind: Literal["time", "log_posterior", "autocorrelation"] = "time",
    cell: str | None = None,
    key: str = "pseudotime",
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A line for each chain. Chains that agree overlap and show no drift.

    Args:
        adata: Data with a fit.
        kind: The cells' mean time at each draw, a sampler's log posterior, or the autocorrelation of that, which
            should soon fall to zero.
        cell: Follow this cell's time instead of the mean.
        key: Where the fit is.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        title: The plot's title.
        ax: The axes to draw on.

    Example:
        >>> ct.pl.trace(adata)
    """
    require_choice("kind", kind, ("time", "log_posterior", "autocorrelation"))
    record = read_record(adata, key)
    if kind == "time":
        draws, followed = read_draws(adata, key), ~outside_cells(adata, key)
        if cell is not None:
            followed &= np.arange(adata.n_obs) == _positions(adata.obs_names, [cell], "cell")
        if not followed.any():
            raise InputError(f"cell={cell!r} is outside the fit, so it has no time. Name another.")
        chains = draws.mean(axis=0, dtype=float, where=followed[:, None]).reshape(int(record["n_chains"]), -1)
        label = "Mean time of the cells" if cell is None else f"Time of {style.literal(cell)}"
    elif not record["state"].get("statistics"):
        raise InputError(f"The fit under {key!r} was not sampled, so it has no log posterior. Leave kind= out.")
    else:
        chains, label = record["state"]["statistics"]["lp"], "Log posterior"
    if kind == "autocorrelation":
        from arviz_stats.base import array_stats

        chains, label = array_stats.autocorr(chains)[:, : chains.shape[1] // 3], "Autocorrelation of the log posterior"
    ax = style.axes(ax, (6.0, 3.2), title=title, legend_loc=legend_loc)
    word = "fold" if f"{key}_folds" in record["slots"]["obsm"] else "chain"
    names = [f"{word} {i + 1}" for i in range(len(chains))]
    for chain, name, shade in zip(chains, names, style.colours(names, palette), strict=True):
        ax.plot(chain, color=shade, linewidth=style.line(0.5), alpha=0.8, label=name)
    style.legend(ax)
    ax.set(xlabel="Draws apart" if kind == "autocorrelation" else "Draw", ylabel=label)
    ax.margins(x=0)
    return ax


def consistency(
    adata: AnnData,
    *,
    time_key: str = "pseudotime",
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How surely each cell comes before each other one. Pale squares are groups with no order within them.

    Up to 300 cells are shown, spread along the trajectory. The states of `ct.tl.states`, if stored, are outlined.

    Args:
        adata: Data with a fit.
        time_key: Where the fit is.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        title: The plot's title.
        ax: The axes to draw on.

    Example:
        >>> ct.tl.states(adata)
        >>> ct.pl.consistency(adata)
    """
    cells, ranks = read_ranks(adata, time_key)
    shown, matrix = consistency_matrix(adata, time_key, cells, ranks)
    ax = style.axes(ax, (5.2, 4.2), title=title, legend_loc=legend_loc)
    extent = (0, len(cells), len(cells), 0)
    image = ax.imshow(
        matrix, cmap=style.colour_map(palette, style.DIVERGING), vmin=0, vmax=1, extent=extent, interpolation="nearest"
    )
    ax.grid(False)
    style.colourbar(ax, image, "Chance that the row is first")
    stored = [name for name in adata.obs if _holds_states(adata, name, time_key)]
    if stored:
        sizes = np.bincount(adata.obs[stored[-1]].cat.codes.to_numpy()[shown]) * len(cells) / len(shown)
        for start, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True):
            ax.add_patch(Rectangle((start, start), size, size, fill=False, edgecolor=style.ORANGE, lw=style.line()))
    ax.set(xlabel="Cells, early to late", ylabel="Cells, early to late")
    return ax


def predictive(
    adata: AnnData,
    *,
    features: str | Sequence[str] | None = None,
    time: float | Sequence[float] | None = None,
    key: str = "pseudotime",
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The data beside what a fit of `pseudogp` or `ouija` predicts. Cells outside the shading are poorly explained.

    Args:
        adata: Data with such a fit.
        features: Two features to plot against each other, or one to plot along time, named as in
            `ct.tl.predictive`. By default an embedding's first two columns, or the first marker.
        time: With two features, shade where cells of these times would lie, instead of cells of any time.
        key: Where the fit is.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: The axes to draw on.

    Example:
        >>> ct.tl.pseudogp(adata, use_rep="X_pca")
        >>> ct.pl.predictive(adata, time=[0.5, 0.7])
    """
    model = read_record(adata, key, *models_with(Trait.DRAWN_CURVES))["model"]
    drawn = tl.predictive(adata, key=key)
    names = drawn.get_index("feature")
    usual = np.arange(min(len(names), 2 if has_trait(model, Trait.EMBEDDING) else 1))
    chosen = usual if features is None else _features(adata, names, features, "features")
    names = symbols_of(adata.var, names)
    if len(chosen) not in (1, 2) or (time is not None and len(chosen) == 1):
        raise InputError(f"features: name one or two of {listing(names)}, and two if time= is given.")
    given = None if time is None else tl.predictive(adata, time=time, n_draws=3000, key=key)
    times, values = _cells(adata, key)
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    shade = style.colours(["predicted cells"], palette, {"predicted cells": style.ORANGE})[0]
    if len(chosen) == 1:
        _along_time(ax, drawn.isel(feature=chosen[0]), times, values[:, chosen[0]], shade)
        ax.set(xlabel=style.time_label(key), ylabel=style.literal(names[chosen[0]]))
        return ax
    handles: list[Artist]
    if given is None:
        handles = [_cloud(ax, drawn["predicted"].to_numpy()[..., chosen], shade, "predicted cells")]
    else:
        labels = [f"time {each:g}" for each in given["time"].to_numpy()]
        clouds = given["predicted"].to_numpy().swapaxes(0, 1)[..., chosen]
        handles = [_cloud(ax, *each) for each in zip(clouds, style.colours(labels, palette), labels, strict=True)]
    curves = drawn["curve"].to_numpy()[..., chosen]
    style.scatter(ax, *values[:, chosen].T, color=style.GREY, alpha=0.7)
    ax.plot(*curves[:30].T, color=style.ink(), linewidth=style.line(0.3), alpha=0.25)
    handles += ax.plot(*curves.mean(axis=0).T, color=style.ink(), label="mean curve")
    handles += ax.plot(*curves[:, 0].mean(axis=0), "o", color=style.ink(), label="start")
    style.legend(ax, handles)
    ax.set(xlabel=style.literal(names[chosen[0]]), ylabel=style.literal(names[chosen[1]]))
    return ax


def markers(
    adata: AnnData,
    *,
    genes: Sequence[str] | None = None,
    key: str = "pseudotime",
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Ouija's markers in the order in which they switch or peak, each with its cells, its curve and that time.

    Args:
        adata: Data with a fit of `ouija`.
        genes: The markers to show. By default all, or those whose times are surest: 16, or fewer on small axes.
        key: Where the fit is.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: The axes to draw on.

    Example:
        >>> ct.pl.markers(adata)
    """
    state = read_record(adata, key, *models_with(Trait.MARKERS))["state"]
    names, switches = pd.Index(state["genes"]), np.asarray(state["switch_draws"])
    (lower, upper), middle = central_interval(switches.T), switches.mean(axis=0)
    surest = np.argsort(upper - lower)[: min(rows_that_fit(ax, None, 2 * _MOST_MARKERS) * 2 // 3, _MOST_MARKERS)]
    chosen = surest if genes is None else _features(adata, names, genes, "genes")
    chosen = chosen[np.argsort(-middle[chosen])]
    drawn, (times, values) = tl.predictive(adata, n_draws=100, key=key), _cells(adata, key)
    ax = style.axes(ax, (6.0, 1.2 + 0.6 * len(chosen)), title=title, legend_loc=legend_loc, size=size)
    for row, gene in enumerate(chosen):
        curves = drawn["curve"].to_numpy()[..., gene]
        unit = max(np.quantile(values[:, gene], 0.99), curves.mean(axis=0).max()) / 0.8
        below, above = row + np.minimum(central_interval(curves.T) / unit, 0.9)
        dots = row + np.minimum(values[:, gene] / unit, 0.9)
        style.scatter(ax, times, dots, color=style.GREY, alpha=0.45, s=style.dot_size(ax, 6 * len(times), 8))
        ax.fill_between(drawn["time"], below, above, color=style.BLUE, alpha=0.25, linewidth=0)
        ax.plot(drawn["time"], row + curves.mean(axis=0) / unit, color=style.BLUE)
        ax.fill_between([lower[gene], upper[gene]], row, row + 0.85, color=style.ORANGE, alpha=0.25, linewidth=0)
        ax.vlines(middle[gene], row, row + 0.85, color=style.VERMILION)
    handles = [
        Line2D([], [], color=style.BLUE, label="mean, 95% band"),
        Line2D([], [], color=style.VERMILION, label="switch or peak, 95% interval"),
    ]
    style.legend(ax, handles)
    style.name_ticks(ax, symbols_of(adata.var, names[chosen]), np.arange(len(chosen)) + 0.4)
    ax.tick_params(axis="y", length=0)
    ax.set(xlabel=style.time_label(key), xlim=(0, 1), ylim=(-0.1, len(chosen)))
    return ax


def _features(adata: AnnData, names: pd.Index, given: str | Sequence[str], argument: str) -> Array:
    """Positions among a fit's features, of which a gene may be given by any of its names."""
    wanted = as_names(given)
    genes = zip(wanted, match_genes(adata.var, wanted), strict=True)
    return _positions(names, [name if name in names or at < 0 else adata.var_names[at] for name, at in genes], argument)


def _positions(names: pd.Index, wanted: Sequence[str], argument: str) -> Array:
    absent = [name for name in wanted if name not in names]
    if absent or not wanted:
        hint = f"Nearest: {nearest(absent[0], names)}." if absent else "Name at least one."
        raise InputError(f"{argument}: {listing(absent)} not found in the fit. {hint}")
    return np.array([np.argmax(names == name) for name in wanted])


def _holds_states(adata: AnnData, name: str, time_key: str) -> bool:
    record = find_record(adata, name)
    return record is not None and record["model"] == "states" and record["settings"]["time_key"] == time_key


def _cells(adata: AnnData, key: str) -> tuple[Array, Array]:
    shown = np.isin(np.arange(adata.n_obs), style.thin(adata.n_obs, _MOST_CELLS))
    return adata.obs[key].to_numpy()[shown], read_observed(adata, key, shown)


def _along_time(ax: Axes, drawn: xr.Dataset, times: Array, values: Array, colour: str) -> None:
    from scipy.ndimage import gaussian_filter1d

    band = gaussian_filter1d(central_interval(drawn["predicted"].to_numpy().T), 2, mode="nearest")
    ax.fill_between(drawn["time"], *band, color=colour, alpha=0.25, linewidth=0, label="95% of predicted cells")
    style.scatter(ax, times, values, color=style.GREY, alpha=0.7)
    ax.plot(drawn["time"], drawn["curve"][:30].T, color=style.ink(), linewidth=style.line(0.3), alpha=0.25)
    ax.plot(drawn["time"], drawn["curve"].mean("draw"), color=style.ink(), label="mean curve")
    style.legend(ax)


def _cloud(ax: Axes, points: Array, colour: str, label: str) -> Patch:
    """Shade the densest regions that hold 50% and 95% of the points."""
    from scipy.ndimage import gaussian_filter

    points = points.reshape(-1, 2)
    low, high = np.quantile(points, [0.001, 0.999], axis=0)
    margin = 0.1 * (high - low) + 1e-9
    counts, edges = np.histogramdd(points, 64, list(zip(low - margin, high + margin, strict=True)))
    density = gaussian_filter(counts, 2 if len(points) < 10_000 else 1.3)
    ordered = np.sort(density, axis=None)
    levels = ordered[np.searchsorted(np.cumsum(ordered) / ordered.sum(), [0.05, 0.5])] * [1, 1 + 1e-9]
    x, y = ((edge[1:] + edge[:-1]) / 2 for edge in edges)
    shades = [to_rgba(colour, 0.2), to_rgba(colour, 0.45)]
    ax.contourf(x, y, density.T, [*levels, 2 * density.max()], colors=shades)
    ax.use_sticky_edges = False
    return Patch(color=colour, alpha=0.45, linewidth=0, label=label)
