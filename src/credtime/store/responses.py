"""The genes' responses to the conditions of a screen: their test in `trends` and `switchde`, and reading it back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.genes.core.columns import TESTED, TOO_FEW_CELLS
from credtime.genes.core.data import GeneData
from credtime.genes.core.families import Family
from credtime.genes.core.null import LEVEL
from credtime.genes.core.screen import FEWEST_IN_A_CONDITION
from credtime.genes.responses.rows import condition_sizes, is_abridged, response_table
from credtime.inputs.comparison import Comparison
from credtime.inputs.gene_tests import GeneInputs
from credtime.prepare.formula.design import column
from credtime.prepare.formula.transforms import as_groups
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step
from credtime.symbols import SYMBOL, gene_symbols


def compare_with_control(
    inputs: GeneInputs, data: GeneData, comparison: Comparison, family: Family, least: float, shared: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """What to store: the long ``table``, and a row for each of the ``conditions``. ``shared`` has one for each gene."""
    if comparison.against_control is None:
        return {}
    screen = comparison.against_control.screen
    sizes = condition_sizes(data, screen)
    if sizes[0] < FEWEST_IN_A_CONDITION:
        raise InputError(
            f"control={screen.names[0]!r} has {sizes[0]} cells to compare with, and {FEWEST_IN_A_CONDITION} are "
            "needed. Name more controls in a list."
        )
    with step("Comparing with the control"), one_blas_thread():
        table = response_table(data, screen, family, least, shared["status"].to_numpy(object)[inputs.genes])
    at, var = table["gene"].to_numpy(), inputs.expression.var
    table["gene"] = _labels(var.index[inputs.genes], at)
    if SYMBOL in shared:
        table.insert(2, SYMBOL, _labels(gene_symbols(var)[inputs.genes], at))
    if is_abridged(data, screen):
        inputs.notes.append("Only the pairs with p < 0.05 have a row. Their q-values allow for all the others.")
    is_small = sizes[1:] < FEWEST_IN_A_CONDITION
    if is_small.any():
        small = np.array(screen.names[1:])[is_small]
        inputs.notes.append(f"Not tested, with under {FEWEST_IN_A_CONDITION} cells: {listing(small, 6)}.")
    found = table[differing(table)]
    conditions = {
        "condition": screen.names[1:],
        "n_cells": sizes[1:],
        "n_samples": np.bincount(screen.condition_of_sample)[1:],
        "status": np.where(is_small, TOO_FEW_CELLS, TESTED).astype(object),
        "n_up": found["condition"][found["effect"] > 0].value_counts(sort=False).to_numpy(),
        "n_down": found["condition"][found["effect"] < 0].value_counts(sort=False).to_numpy(),
    }
    return {"table": table, "conditions": pd.DataFrame(conditions)}


def _labels(names: pd.Index, at: Array) -> pd.Categorical:
    codes, distinct = pd.factorize(names.to_numpy(object), sort=True)
    return pd.Categorical.from_codes(codes[at], distinct)


def differing(table: pd.DataFrame) -> pd.Series:
    """The rows of the long table whose gene differs from the control's."""
    return table["qval"] < LEVEL


def is_of_a_screen(record: Mapping[str, Any]) -> bool:
    return "control" in record["settings"]


def condition_of_cells(adata: AnnData, record: Mapping[str, Any], names: Sequence[str]) -> Array:
    """0 for the control, from 1 for the conditions with these names, and −1 for the other cells."""
    settings = record["settings"]
    labels = as_groups(column(adata.obs, settings["covariates"], "covariates"))
    number = pd.Index(names).get_indexer(labels.categories)
    number = np.select([labels.categories.isin(settings["control"]), number >= 0], [0, number + 1], -1)
    return np.append(number, -1)[labels.codes]


def control_name(record: Mapping[str, Any]) -> str:
    labels = record["settings"]["control"]
    return str(labels[0]) if len(labels) == 1 else "controls"
