"""The tree as streams of cells, after STREAM (Chen et al., 2019)."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from credtime.arrays import Array
from credtime.pl import _style as style
from credtime.pl._dots import Colouring, label_colours, read_colouring
from credtime.pl._left_out import say_outside
from credtime.pl._tree import drawn_segments, name_shape, time_axis
from credtime.store.layout import TreeLayout, eased, has_tree, route_weights, tree_layout
from credtime.store.records import read_settings
from credtime.store.slots import fit_key
from credtime.store.timing import read_timing

_MOST_CELLS = 200_000
_BINS = 200
_SMOOTHING, _BEND = 0.025, 0.15  # as shares of all time: the kernel's sd, and the way from a fork to a lane
_FILL = 0.85  # of the space between two lanes


class _Band(NamedTuple):
    """One segment, at the times of a grid."""

    times: Array
    sums: Array  # times × (the density of the cells, then that of each sum of `_Entries`)
    middle: Array
    thickness: Array


class _Entries(NamedTuple):
    """What each cell adds, and to which sum: the count of its label, or else a total or the count of the missing."""

    which: Array
    amount: Array


def stream(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    color: str | None = None,
    log_scale: bool = False,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the tree as streams, as thick as the cells are many and divided among their types.

    A line or a loop is one stream. A gene or a numeric column colours the streams by its mean.

    Args:
        adata: Cells with a fit, or with any column of times.
        key: The key of the fit, its column of ages, or the column.
        color: A column of ``obs``, a gene or a lineage. By default the fit's ``labels``, or else the lineages.
        log_scale: Let each route's thickness follow the log of its cells, so that rare lineages show.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ct.pl.stream(adata, color="cell_type")
    """
    time_key, key = key, fit_key(adata, key)
    timing = read_timing(adata, time_key)
    cells = style.sample(np.flatnonzero(timing.known), _MOST_CELLS)
    usual = (read_settings(adata, key).get("labels"), f"{key}_lineage", time_key)
    color = color or next(name for name in usual if isinstance(name, str) and name in adata.obs)
    colouring = read_colouring(adata, key, color, cells)
    entries, shades = _entries(colouring, palette)
    layout = tree_layout(adata, time_key, cells[:1]) if has_tree(adata, key) else None
    time = timing.time[cells]
    inches = (7, 3.5 if layout is None else float(np.clip(2.5 + 0.45 * len(layout.tips), 3.5, 12)))
    ax = style.axes(ax, inches, title=title, legend_loc=legend_loc)
    if layout is None:
        grid = np.linspace(0, timing.period, _BINS) if timing.period else np.linspace(time.min(), time.max(), _BINS)
        sums = _smoothed(grid, time, np.ones(len(time)), entries, np.ptp(grid), periodic=bool(timing.period))
        bands = [_Band(grid, sums, np.zeros(_BINS), _thickness(sums[None, :, 0], log_scale)[0])]
        ax.spines["left"].set_visible(False)
        ax.set(xlabel=style.time_label(time_key), yticks=[], xlim=(grid[0], grid[-1]))
    else:
        is_drawn = drawn_segments(adata, key, layout.graph)
        bands = _bands(layout, time, route_weights(adata, key, cells).to_numpy(), entries, log_scale)
        bands = [band for band, drawn in zip(bands, is_drawn, strict=True) if drawn]
        time_axis(ax, adata, time_key)
        name_shape(ax, layout, is_drawn)
    if shades is None:
        _paint_means(ax, bands, style.literal(colouring.values.name), style.colour_map(palette))
    else:
        _paint_shares(ax, bands, style.literal(colouring.values.name), shades)
    ax.use_sticky_edges = False
    say_outside(ax, adata, key)
    return ax


def _entries(colouring: Colouring, palette: style.Palette) -> tuple[_Entries, dict[str, str] | None]:
    """With the labels' colours, unless the values are numbers."""
    if colouring.is_numeric:
        numbers = colouring.values.to_numpy(float, na_value=np.nan)
        has_value = np.isfinite(numbers)
        return _Entries(np.where(has_value, 0, 1), np.where(has_value, numbers, 1)), None
    which, shades = label_colours(colouring, palette)
    return _Entries(which, np.ones(len(which))), shades


def _smoothed(grid: Array, time: Array, weight: Array, entries: _Entries, span: float, periodic: bool = False) -> Array:
    """The grid × (the density of the cells, then of each sum). Cells past its ends count there."""
    from scipy.ndimage import gaussian_filter1d

    which, amount = entries
    step = max(grid[1] - grid[0], 1e-3 * span / _BINS)
    nearest = np.rint((time - grid[0]) / step).clip(0, _BINS - 1).astype(int)
    n_sums = max(which.max() + 1, 2)
    sums = np.bincount(nearest * n_sums + which, weight * amount, _BINS * n_sums).reshape(_BINS, n_sums)
    sums = np.column_stack([np.bincount(nearest, weight, _BINS), sums])
    # Few cells would give a string of beads.
    sd = _SMOOTHING * span * max((1000 / max(int((weight > 0).sum()), 1)) ** 0.3, 1)
    mode = "wrap" if periodic else "reflect"
    return np.asarray(gaussian_filter1d(sums, min(sd / step, _BINS), axis=0, mode=mode) / step)


def _thickness(density: Array, log_scale: bool) -> Array:
    density = density / max(density.max(), 1e-30)
    return np.log1p(100 * density) if log_scale else density


def _bands(layout: TreeLayout, time: Array, weights: Array, entries: _Entries, log_scale: bool) -> list[_Band]:
    """Cells are smoothed along whole routes, so that a stream is as thick as the streams into which it parts."""
    skeleton, spans = layout.graph.skeleton, np.array([curve[[0, -1], 0] for curve in layout.curves])
    grids = [np.linspace(spans[route[0], 0], spans[route[-1], 1], _BINS) for route in skeleton.routes]
    sums = np.array(
        [_smoothed(grid, time, own, entries, np.ptp(spans)) for grid, own in zip(grids, weights.T, strict=True)]
    )
    sums = np.concatenate([_thickness(sums[..., 0], log_scale)[..., None], sums], axis=2)

    def at(segment: int, when: Array, columns: slice = slice(1)) -> Array:
        """When × (the segment's thickness, then its sums)."""
        routes = np.flatnonzero(skeleton.on_route[segment])
        return np.sum([[np.interp(when, grids[r], each) for each in sums[r, :, columns].T] for r in routes], axis=0).T

    lanes = np.array([curve[len(curve) // 2, 1] for curve in layout.curves])
    times = np.linspace(spans[:, 0], spans[:, 1], _BINS // 2, axis=1)
    unit = 0.6 * (np.ptp(lanes) + 1) / max(at(segment, when).max() for segment, when in enumerate(times))
    for first, second in combinations(range(len(lanes)), 2):  # streams that run side by side must not touch
        start, end = spans[[first, second], 0].max(), spans[[first, second], 1].min()
        if start < end and lanes[first] != lanes[second]:
            both = sum(at(each, np.linspace(start, end, 30)) for each in (first, second))
            unit = min(unit, 2 * _FILL * abs(lanes[first] - lanes[second]) / max(np.max(both), 1e-30))

    def stacked(segment: int, together: list[int], height: float) -> Array:
        """Its middle, where it lies against the other streams at a node."""
        offset = np.zeros(times.shape[1])
        for other in together:
            offset += np.sign(lanes[segment] - lanes[other]) * at(other, times[segment])[:, 0] / 2
        return np.asarray(height + unit * offset)

    bands: list[_Band] = []
    for segment, (own, when, curve) in enumerate(zip(skeleton.segments, times, layout.curves, strict=True)):
        before, arms = skeleton.entering(own.source), skeleton.entering(own.target)
        # A short way between two forks need not reach its lane: the next ones go on from where it has got to.
        start = bands[before[0]].middle[-1] if len(before) == 1 else curve[0, 1]
        longest = np.ptp(when) / 2 if len(arms) > 1 else np.inf if skeleton.leaving(own.target) else np.ptp(when)
        bend = max(min(_BEND * np.ptp(spans), longest), 1e-9)
        leaves = stacked(segment, skeleton.leaving(own.source), start) - lanes[segment]
        enters = stacked(segment, arms, curve[-1, 1]) - lanes[segment]
        middle = (
            lanes[segment] + leaves * eased(1 - (when - when[0]) / bend) + enters * eased(1 + (when - when[-1]) / bend)
        )
        found = at(segment, when, slice(None))
        bands.append(_Band(when, found[:, 1:], middle, unit * found[:, 0]))
    return bands


def _paint_shares(ax: Axes, bands: list[_Band], title: str, shades: dict[str, str]) -> None:
    places, thickest = np.full((len(shades), 2), np.nan), np.zeros(len(shades))
    seam = 0.002 * np.ptp([band.times for band in bands])
    for times, sums, middle, thickness in bands:
        times = np.r_[times[0] - seam, times[1:]]  # or a white hair would show between two streams
        own = thickness[:, None] * sums[:, 1:] / np.maximum(sums[:, :1], 1e-30)
        tops = (middle + thickness / 2)[:, None] - own.cumsum(axis=1) + own
        for entry, shade in enumerate(shades.values()):
            top, part = tops[:, entry], own[:, entry]
            if part.max() > 0:
                ax.fill_between(times, top - part, top, color=shade, linewidth=0)
            if part.max() > thickest[entry]:
                thickest[entry], places[entry] = part.max(), (times[part.argmax()], (top - part / 2)[part.argmax()])
        ax.plot(
            times, middle, color=style.PALE, linewidth=style.line(0.3), zorder=0
        )  # where the cells are too few to show
    style.legend(ax, [style.key_dot(style.literal(name), shade) for name, shade in shades.items()], title, places)


def _paint_means(ax: Axes, bands: list[_Band], title: str, shades: Any) -> None:
    counted = [band.sums[:, 0] - band.sums[:, 2] for band in bands]
    means = [band.sums[:, 1] / np.where(n > 1e-9, n, np.nan) for band, n in zip(bands, counted, strict=True)]
    norm = Normalize()
    norm.autoscale(np.ma.masked_invalid(np.concatenate(means)))
    for (times, _, middle, thickness), mean in zip(bands, means, strict=True):
        edges = middle + np.outer([-0.5, 0.5], thickness)
        between = (mean[None, 1:] + mean[None, :-1]) / 2
        drawn = ax.pcolormesh(np.tile(times, (2, 1)), edges, between, cmap=shades, norm=norm, rasterized=True)
        ax.plot(times, middle, color=style.PALE, linewidth=style.line(0.3), zorder=0)
    style.colourbar(ax, drawn, title)
