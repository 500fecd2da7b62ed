"""A marker panel and the user's beliefs about it, checked."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from anndata import AnnData

from credtime.arguments import as_names
from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.fit import Finding
from credtime.inputs.genes import Mask, find_genes, read_mask
from credtime.models.ouija.prior import Beliefs
from credtime.prepare.values.expression import Expression
from credtime.symbols import gene_symbols

Priors: TypeAlias = Mapping[str, float | tuple[float, float]]

MOST_MARKERS = 1_000
_STEEPEST = 300


def choose_panel(adata: AnnData, genes: Sequence[str] | None, mask_var: Mask) -> tuple[Array, list[str]]:
    """The markers' positions, in the order given."""
    if genes is None:
        mask, notes = read_mask(adata, mask_var, highly_variable=True)
        panel = np.arange(adata.n_vars) if mask is None else np.flatnonzero(mask)
    elif mask_var is not None:
        raise InputError("Both genes= and mask_var= were given. Choose the markers with one of them.")
    else:
        panel, notes = find_genes(adata, genes, "genes"), []
    if len(panel) > MOST_MARKERS:
        raise InputError(
            f"ouija models a panel of markers, at most {MOST_MARKERS:,}, and was given {len(panel):,} genes. "
            "Name the markers with genes=, or use ct.tl.trajectory for a whole transcriptome."
        )
    distinct, times = np.unique(panel, return_counts=True)
    if (times > 1).any():
        raise InputError(
            f"genes: {listing(gene_symbols(adata.var)[distinct[times > 1]])} named twice. Name each marker once."
        )
    _require_two(len(panel))
    return panel, notes


def usable_markers(expression: Expression, panel: Array, named: Array, n_others: int) -> tuple[Array, list[Finding]]:
    """Which of the panel's genes vary. One that the user ``named`` must, and none may be negative."""
    _refuse_negative(expression, panel)
    names, varies = gene_symbols(expression.var)[panel], expression.survey.varies[panel]
    if (named & ~varies).any():
        raise InputError(f"The markers {listing(names[named & ~varies])} are constant over the cells. Leave them out.")
    _require_two(varies.sum() + n_others)
    message = f"The genes {listing(names[~varies])} are constant over the cells, and were left out of the panel."
    return varies, [] if varies.all() else [Finding("caution", "constant_markers", message)]


def _refuse_negative(expression: Expression, panel: Array) -> None:
    low = expression.survey.low[panel]
    if low.min() < 0:
        negative = gene_symbols(expression.var)[panel[low < 0]]
        raise InputError(
            f"The markers {listing(negative)} have negative values, down to {low.min():g}. "
            "Ouija needs counts or logs that have not been scaled: choose another layer=, or use ct.tl.trajectory."
        )


def read_beliefs(
    adata: AnnData, panel: Array, strength: Priors | None, switch_time: Priors | None, transient: Sequence[str] | None
) -> tuple[Beliefs, Array]:
    """The priors, and a mask of the transient genes, in the panel's order."""
    peaks = np.isin(np.arange(len(panel)), _within(adata, panel, as_names(transient), "transient"))
    slopes = _priors(adata, panel, strength, "strength", -_STEEPEST, _STEEPEST)
    both = peaks & ~np.isnan(slopes[:, 0])
    if both.any():
        raise InputError(
            f"strength: {listing(gene_symbols(adata.var)[panel[both]])} also named in transient=, and a peak has no "
            "direction. Give such a gene only a switch_time=, which is the time of its peak."
        )
    return Beliefs(slopes, _priors(adata, panel, switch_time, "switch_time", 0, 1)), peaks


def _require_two(n_genes: int) -> None:
    if n_genes < 2:
        raise InputError(f"ouija needs at least 2 markers that vary, and has {n_genes}. Name more with genes=.")


def _within(adata: AnnData, panel: Array, names: list[str], argument: str) -> Array:
    place = np.full(adata.n_vars, -1)
    place[panel] = np.arange(len(panel))
    found = place[find_genes(adata, names, argument)]
    if (found < 0).any():
        raise InputError(
            f"{argument}: {listing(np.array(names)[found < 0])} not in the panel, which is "
            f"{listing(gene_symbols(adata.var)[panel])}. Add to genes=, or drop from {argument}=."
        )
    return found


def _priors(adata: AnnData, panel: Array, given: Priors | None, argument: str, low: float, high: float) -> Array:
    table = np.full((len(panel), 2), np.nan)
    if given is None:
        return table
    if not hasattr(given, "items"):
        raise InputError(f"{argument} is a {type(given).__name__}. Give a dict from gene to a mean or to (mean, sd).")
    entries = dict(given.items())
    rows = _within(adata, panel, as_names(entries), argument)
    for at, (name, value) in zip(rows, entries.items(), strict=True):
        try:
            numbers = np.ravel(np.asarray(value, float))
        except (TypeError, ValueError):
            numbers = np.zeros(0)
        if (
            len(numbers) not in (1, 2)
            or not low <= numbers[0] <= high
            or not all(0 < sd < np.inf for sd in numbers[1:])
        ):
            raise InputError(
                f"{argument}[{name!r}] is {value!r}. Give a mean from {low} to {high}, or (mean, sd) with sd above 0."
            )
        table[at, : len(numbers)] = numbers
    return table
