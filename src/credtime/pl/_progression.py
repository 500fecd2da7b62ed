"""Where the cells of a condition pile up or go missing."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.errors import InputError
from credtime.genes.core.null import LEVEL
from credtime.genes.shifts.table import findings_in_words, strongest_first
from credtime.labels import ALL, UNDECIDED, plain_term
from credtime.pl import _style as style
from credtime.pl._screen import draw_rows, find_name, with_findings
from credtime.store.gene_tables import read_table

_UNIT = "Cells gained or lost (%)"


def progression(
    adata: AnnData,
    *,
    condition: str | None = None,
    term: str | None = None,
    key: str = "progression",
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Where along each lineage a condition gains cells or loses them, as a percentage of the control's there.

    One condition is drawn as curves with intervals, on which a filled point has q < 0.05. Several are a heat map with a
    row for each, in which a dot has q < 0.05.

    Args:
        adata: Data with a result of `progression`.
        condition: The one condition to show. By default all.
        term: The same, by its term in a table that has no ``control``.
        key: Where that result is.
        palette: The lineages' colours, or for several conditions a colour map.
        legend_loc: Where the key goes, or ``None``.
        title: In place of the plot's own.
        ax: The axes to draw on.

    Example:
        >>> ct.tl.progression(adata, covariates="target", control="NT")
        >>> ct.pl.progression(adata, condition="KO01")
    """
    table, record = read_table(adata, key, "progression")
    column = "condition" if "condition" in table else "term"
    table = table.astype({column: str, "lineage": str})
    names = strongest_first(table, column)
    if term is not None or condition is not None:
        wanted, argument = (condition, "condition") if term is None else (term, "term")
        as_terms = [name for name in names if name.endswith(f"[T.{wanted}]")]
        names = as_terms if len(as_terms) == 1 and wanted not in names else [find_name(names, wanted, argument)]
    rows = table[(table["measure"] == "density") & table[column].isin(names)]
    if not len(rows):
        raise InputError(f"{key!r} has no stretches of time. Run ct.tl.progression again.")
    as_observed = names if len(names) == 1 else list(table.loc[table["qval"] < LEVEL, column].unique())
    rows, time_key = _as_percentages(rows, as_observed), record["settings"]["time_key"]
    if column == "condition":
        labels = with_findings(names, findings_in_words(table))
    else:
        labels = [plain_term(name) for name in names]
    if len(names) > 1:
        rows = rows.assign(stretch=rows.groupby(column).cumcount())
        effect, qval = (rows.pivot(index=column, columns="stretch", values=x).loc[names] for x in ("effect", "qval"))
        ax = draw_rows(effect, qval, labels, None, ax, palette, _UNIT, 100, title=title, legend_loc=legend_loc)[0]
        _name_lineages(ax, rows.loc[rows[column] == names[0], "lineage"].to_numpy())
        ax.set_xlabel(f"Stretches of {style.literal(time_key)}")
        return ax
    ax = style.axes(ax, title=title, legend_loc=legend_loc)
    lineages = [name for name in pd.unique(rows["lineage"]) if name != UNDECIDED]
    stored = style.lineage_colours(adata, time_key, lineages)
    colours = dict(zip(lineages, style.colours(lineages, palette, stored), strict=True))
    for name, own in rows.groupby("lineage", sort=False):
        colour, middle = colours.get(name, style.GREY), (own["start"] + own["end"]) / 2
        ax.vlines(middle, own["lower"], own["upper"], colour, linewidth=style.line(0.6), alpha=0.6)
        ax.plot(middle, own["effect"], color=colour, label=style.literal(name))
        filled = np.where(own["qval"] < LEVEL, colour, "#FFFFFF")
        ax.scatter(middle, own["effect"], style.dot_size(ax, 1, 26), filled, edgecolors=colour, zorder=3)
    ax.axhline(0, color=style.PALE, linewidth=style.line(0.5), zorder=0)
    if rows["upper"].max() > 200:  # a gain has no limit, and would flatten every loss
        ax.set_yscale("symlog", linthresh=100, linscale=1.5)
        ax.set_yticks([-100, -50, 0, 50, 100, 300, 1000], ["−100", "−50", "0", "50", "100", "300", "1,000"])
        ax.set_ylim(-110, min(1.1 * rows["upper"].max(), 1500))
    if rows["lineage"].nunique() > 1:
        style.legend(ax)
    ax.set(xlabel=style.time_label(time_key), ylabel=_UNIT)
    style.heading(ax, style.literal(labels[0], 80))
    return ax


def _as_percentages(rows: pd.DataFrame, as_observed: list[str]) -> pd.DataFrame:
    """Of the control's share, unless that is next to nothing. In a screen, the other conditions' effects are shrunk."""
    effect, overall = rows["effect"], rows.get("overall")
    if "condition" in rows:
        effect = effect.mask(rows["condition"].isin(as_observed), rows["mean"] - rows["mean_control"])
        overall = rows.groupby(["lineage", "start"])["mean"].transform("mean")
    # A table stored by 0.2.0 has only the mean of all conditions.
    usual = np.maximum(rows.get("mean_control", overall), overall / 10).clip(1e-9)
    parts = {"effect": effect, "lower": rows["lower"], "upper": rows["upper"]}
    return rows.assign(**{name: (100 * values / usual).clip(lower=-100) for name, values in parts.items()})


def _name_lineages(ax: Axes, of_stretch: np.ndarray) -> None:
    firsts = np.flatnonzero(np.r_[True, of_stretch[1:] != of_stretch[:-1]])
    for first in firsts[1:]:
        ax.axvline(first - 0.5, color=style.ink(), linewidth=style.line(0.4))
    if list(of_stretch[firsts]) != [ALL]:
        style.name_ticks(ax, of_stretch[firsts], (firsts + np.r_[firsts[1:], len(of_stretch)] - 1) / 2, above=True)
