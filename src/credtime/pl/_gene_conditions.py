"""The conditions whose curves a picture of a gene shows: the values of a column, or one against the control."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.genes.core.null import LEVEL
from credtime.pl import _style as style
from credtime.pl._gene_titles import phrase
from credtime.pl._screen import find_name
from credtime.prepare.formula.design import column
from credtime.store.responses import condition_of_cells, control_name, is_of_a_screen


@dataclass(frozen=True)
class Response:
    """One gene under one condition of a screen."""

    condition: str
    control: str
    row: pd.Series | None  # a large screen keeps only those with p < 0.05
    is_own: Array  # cells
    is_control: Array

    @property
    def differs(self) -> bool:
        return self.row is not None and bool(self.row["qval"] < LEVEL)

    def lineages(self, chosen: list[str]) -> list[str]:
        """Those on which it differs, or else all."""
        where = str(self.row["lineage"]) if self.row is not None and self.differs else ""
        parts = [where] if where in chosen else where.split(" + ")
        return parts if set(parts) <= set(chosen) else chosen

    def mark_stretch(self, ax: Axes) -> None:
        if self.row is not None and self.differs:
            ax.axvspan(self.row["effect_start"], self.row["effect_end"], color=style.PALE, alpha=0.3, lw=0, zorder=0)

    @property
    def test(self) -> str:
        claim = f"{style.literal(self.condition, 24)} against {style.literal(self.control, 16)}"
        return f"{claim}: p > {LEVEL}" if self.row is None else phrase(claim, self.row, "qval")


def read_responses(
    adata: AnnData, record: Mapping[str, Any], genes: Array, condition: str | None, by: str | None
) -> list[Response]:
    """For each gene, under ``condition`` or else under its surest. None where no control is drawn."""
    if by is not None or not is_of_a_screen(record):
        if condition is not None:
            raise InputError(
                "condition= is drawn against the control of a test with control=, in place of by=. Run "
                "ct.tl.trends with control=, and leave out by=."
            )
        return []
    table, names = record["table"], list(map(str, record["conditions"]["condition"]))
    table = table[table["gene"].isin(adata.var_names[genes])].sort_values("pval", kind="stable")
    if condition is not None:
        names = [find_name(names, condition, "condition")]
        table = table[table["condition"] == names[0]]
    number, found = condition_of_cells(adata, record, names), []
    for gene in adata.var_names[genes]:
        row = next((row for _, row in table[table["gene"] == gene].iterrows()), None)
        name = names[0] if row is None else str(row["condition"])
        found.append(Response(name, control_name(record), row, number == 1 + names.index(name), number == 0))
    return found


def against_control(responses: list[Response]) -> tuple[tuple[str, str], Array]:
    """What the key calls the two sides, and a number for each cell: 0 for the control, and −1 for one not shown."""
    conditions = list(dict.fromkeys(response.condition for response in responses))
    group = responses[0].is_control - 1
    for response in responses:
        group[response.is_own] = 1 + conditions.index(response.condition)
    return (responses[0].control, conditions[0] if len(conditions) == 1 else "condition"), group


def tested_column(adata: AnnData, settings: Mapping[str, Any]) -> str | None:
    """The covariate of the test, if it is one column with a few values."""
    name = str(settings.get("covariates", "")).strip("`")
    return name if name in adata.obs and adata.obs[name].nunique() <= len(style.PALETTE) else None


def column_groups(
    adata: AnnData, by: str, cells: Array, palette: style.Palette
) -> tuple[tuple[str, ...], Array, list[str]]:
    """The values of a column, which cells count for each, and their colours. A cell with no value counts for all."""
    labels = pd.Categorical(column(adata.obs, by, "by")).remove_unused_categories()
    if not 0 < len(labels.categories) <= len(style.PALETTE):
        raise InputError(
            f"by={by!r} has {len(labels.categories):,} values. Name a column with 1 to {len(style.PALETTE)}."
        )
    names, codes = tuple(map(str, labels.categories)), labels.codes[cells, None]
    shades = style.colours(names, palette, style.column_colours(adata, by))
    return names, (codes == np.arange(len(names))) | (codes < 0), shades
