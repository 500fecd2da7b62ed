"""Plots of `phenopath` and `cgplvm` fits."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import LogLocator, MaxNLocator, StrMethodFormatter

from credtime.arguments import require_choice
from credtime.arrays import Array
from credtime.errors import InputError
from credtime.inputs.genes import find_genes
from credtime.labels import plain_term
from credtime.models.interactions.conditions import Conditions
from credtime.models.interactions.weibull import kaplan_meier
from credtime.models.registry import Trait, has_trait, models_with
from credtime.pl import _style as style
from credtime.pl._dots import log_expression
from credtime.prepare.formula.design import numbers
from credtime.store.courses import courses, fitted_positions, read_term
from credtime.store.records import read_record
from credtime.store.slots import own_entry
from credtime.symbols import symbols_of


def interactions(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    term: str | None = None,
    n_labels: int = 8,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each gene's interaction against its change along the trajectory, with the significant ones marked.

    Args:
        adata: Data with a `phenopath` or `cgplvm` fit.
        key: The name of that fit.
        term: The covariate's term; by default the one with the most significant genes.
        n_labels: How many of the largest significant interactions to name.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ax = ct.pl.interactions(adata, term="condition")
    """
    record, at, genes = read_term(adata, key, term)
    linear = not has_trait(record["model"], Trait.SPLINES)
    genes = genes[genes["used"].to_numpy(bool)]
    x, y = (genes[name].to_numpy() for name in (("lambda", "beta") if linear else ("trajectory", "interaction")))
    hits = genes["significant"].to_numpy(bool)
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    ax.axhline(0, color=style.PALE, linewidth=style.line(0.5), zorder=0)
    kinds = {"not significant": ~hits, "significant": hits}
    shades = style.colours(list(kinds), palette, {"not significant": style.GREY, "significant": style.VERMILION})
    for (kind, own), shade, alpha in zip(kinds.items(), shades, (0.5, 1), strict=True):
        look: dict[str, Any] = {"s": style.dot_size(ax, min(len(x), 3_000)), "color": shade, "alpha": alpha}
        style.scatter(ax, x[own], y[own], label=f"{kind} ({own.sum():,})", **look)
    ax.margins(0.1)
    symbols = symbols_of(adata.var, genes.index)
    for hit in np.flatnonzero(hits)[np.argsort(-np.abs(y[hits]))][:n_labels]:
        style.label(ax, style.literal(symbols[hit]), (x[hit], y[hit]), (1, 0))
    name = style.literal(plain_term(record["state"]["shown"]["terms"][at]))
    ax.set_xlabel("Slope along pseudotime, λ" if linear else "Change along pseudotime (sd)")
    ax.set_ylabel(f"Interaction with {name}, β" if linear else "Interaction with the covariates (sd)")
    style.legend(ax)
    return ax


def gene_by_condition(
    adata: AnnData,
    gene: str,
    *,
    key: str = "pseudotime",
    term: str | None = None,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one gene along pseudotime, with its fitted course under each condition and any crossover.

    A numeric covariate colours the cells, and the courses are those at its 10% and 90% points.

    Args:
        adata: Data with a `phenopath` or `cgplvm` fit.
        gene: The gene's name.
        key: The name of the fit.
        term: The covariate's term; by default the one with the most significant genes.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ax = ct.pl.gene_by_condition(adata, "gene250")
    """
    record, at, genes = read_term(adata, key, term)
    position, shown = find_genes(adata, [gene], "gene"), record["state"]["shown"]
    name = adata.var_names[position]
    fitted = fitted_positions(record, name)
    if fitted[0] < 0:
        raise InputError(f"gene={gene!r} was not fitted; its status in the gene table says why. Choose another.")
    time, values = adata.obs[key].to_numpy(), log_expression(adata, key, position)
    matrix = own_entry(adata, key, "obsm", "covariates")
    if matrix is None:  # cells that format 1 projected
        matrix = Conditions.from_state(record["state"]).read(adata.obs)["covariates"]
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    lines: list[tuple[Any, int, Any, Array]]  # the term, which end of it, a colour, and the times that it reaches
    if shown["family"][at] < 0:
        drawn = style.scatter(ax, time, values, c=matrix[:, at], cmap=style.colour_map(palette), alpha=0.7)
        style.colourbar(ax, drawn, style.literal(shown["terms"][at]))
        lines = [(at, end, drawn.to_rgba(shown["values"][at, end]), time) for end in (0, 1)]
    else:
        family = np.flatnonzero(shown["family"] == shown["family"][at])
        level = (matrix[:, family] == shown["values"][family, 1]) @ np.arange(1, len(family) + 1)
        ends = [(at, 0), *((int(j), 1) for j in family)]
        stored = style.column_colours(adata, str(shown["terms"][at]).partition("[")[0].strip("`"))
        shades = style.colours([shown["labels"][j][end] for j, end in ends], palette, stored)
        style.scatter(ax, time, values, c=to_rgba_array(shades)[level], alpha=0.45)
        lines = [(j, end, shades[i], time[level == i]) for i, (j, end) in enumerate(ends) if (level == i).any()]
    for j, end, colour, reached in lines:
        grid = np.linspace(np.nanmin(reached), np.nanmax(reached), 100)
        course = courses(record, j, fitted, grid)[end, :, 0]
        style.curve(ax, grid, course, color=colour, label=style.literal(shown["labels"][j][end]))
    row = genes[genes.index == name[0]].iloc[0]
    if row["significant"] and np.nanmin(time) < row.get("crossover", np.nan) < np.nanmax(time):
        ax.axvline(row["crossover"], color=style.ink(), linestyle="--", linewidth=style.line(0.7), label="crossover")
        span = np.clip([row["crossover_lower"], row["crossover_upper"]], np.nanmin(time), np.nanmax(time))
        ax.axvspan(*span, color=style.PALE, alpha=0.4, linewidth=0, zorder=0)
    verdict = "not tested" if np.isnan(row["qval"]) else f"interaction: q = {row['qval']:.2g}"
    symbol = style.literal(symbols_of(adata.var, name)[0])
    ax.set(xlabel="Pseudotime", ylabel="Log expression")
    style.heading(ax, f"{symbol}\n{verdict}")
    style.legend(ax)
    return ax


def bound(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the evidence lower bound over the last stage of the fit.

    Args:
        adata: Data with a `phenopath` or `cgplvm` fit.
        key: The name of that fit.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ax = ct.pl.bound(adata)
    """
    values = read_record(adata, key, *models_with(Trait.INTERACTIONS))["state"]["bound"]
    ax = style.axes(ax, title=title)
    iterations = np.arange(1, len(values) + 1)
    ax.plot(iterations, values - values[-1], color=style.colour(0), marker="o", markersize=style.line(2))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set(xlabel="Iteration", ylabel="Evidence lower bound, less its last value")
    return ax


def weibull(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    kind: Literal["fit", "imputed"] = "fit",
    legend_loc: str | None = "auto",
    size: float | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Check the Weibull model of the survival times, or show the times that it imputes.

    Args:
        adata: Data with a `phenopath` fit that had ``survival=``.
        key: The name of that fit.
        kind: ``"fit"`` plots the Kaplan-Meier estimate on axes where a Weibull is straight. ``"imputed"`` plots each
            censored patient's imputed time and 95% interval against the end of follow-up.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        size: The area of a dot, in square points.
        title: The plot's title.
        ax: Axes to draw on.

    Example:
        >>> ax = ct.pl.weibull(adata, kind="imputed")
    """
    state = read_record(adata, key, *models_with(Trait.INTERACTIONS))["state"].get("survival")
    if state is None:
        raise InputError(
            f"The fit under {key!r} has no survival times. Run ct.tl.phenopath with survival=(time, event)."
        )
    require_choice("kind", kind, ("fit", "imputed"))
    if kind == "imputed" and own_entry(adata, key, "obs", "survival") is None:
        raise InputError(f"There is no obs['{key}_survival']. Plot the data that was fitted, not projected cells.")
    ax = style.axes(ax, title=title, legend_loc=legend_loc, size=size)
    if kind == "fit":
        _draw_hazard(ax, state)
    else:
        _draw_imputed(ax, state, adata.obs, key)
    ax.set(xscale="log", yscale="log")
    ax.tick_params(which="minor", labelbottom=False, labelleft=False)
    for axis in (ax.xaxis, ax.yaxis):
        wide = np.ptp(np.log10(axis.get_view_interval())) > 2.5
        axis.set(major_locator=LogLocator(subs=[1] if wide else [1, 2, 5]), major_formatter=StrMethodFormatter("{x:g}"))
    style.legend(ax)
    return ax


def _draw_hazard(ax: Axes, state: Mapping[str, Any]) -> None:
    times, alive = kaplan_meier(state["seen"], state["happened"].astype(bool))
    grid = np.geomspace(times[0] / 1.2, times[-1] * 1.2, 50)
    low, middle, high = np.quantile((grid[:, None] / state["scale"]) ** state["shape"], [0.025, 0.5, 0.975], axis=1)
    label = f"Weibull of shape {np.median(state['shape']):.2f}, 95% band"
    ax.fill_between(grid, low, high, color=style.VERMILION, alpha=0.15, linewidth=0)
    ax.plot(grid, middle, color=style.VERMILION, label=label)
    style.scatter(ax, times[alive > 0], -np.log(alive[alive > 0]), label="Kaplan-Meier")
    ax.set(xlabel=style.literal(state["time"]), ylabel="Cumulative hazard, −log S(t)")


def _draw_imputed(ax: Axes, state: Mapping[str, Any], obs: pd.DataFrame, key: str) -> None:
    time, lower, upper = (obs[f"{key}_survival{end}"].to_numpy() for end in ("", "_lower", "_upper"))
    seen = numbers(obs, state["time"], "survival")
    censored = np.flatnonzero((upper > lower) & (seen > 0))
    some = censored[style.thin(len(censored), 1_000)]
    ax.vlines(
        seen[some],
        lower[some],
        upper[some],
        color=style.SKY,
        alpha=0.4,
        linewidth=style.line(0.5),
        label="95% interval",
    )
    style.scatter(ax, seen[some], time[some], s=style.dot_size(ax, len(some), 8), zorder=3, label="median")
    ends = [state["shortest"] * 2, state["seen"].max()]
    ax.plot(ends, ends, color=style.GREY, linestyle="--", linewidth=style.line(0.7), label="end of follow-up")
    ax.set(xlabel=f"Censored {style.literal(state['time'])}", ylabel="Imputed time")
