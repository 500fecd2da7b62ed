"""A row for each condition of a stored screen, from its tests of cells and of genes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.genes.core.null import LEVEL
from credtime.genes.shifts.table import findings_in_words, strongest_first
from credtime.store.records import find_record, read_record
from credtime.store.slots import is_ours

_OF_ONE_SCREEN = ("time_key", "covariates", "control")


def read_conditions(adata: AnnData, record: Mapping[str, Any]) -> pd.DataFrame:
    """``record`` is that of `progression`. Those that move cells come first, and then those that only change genes.

    ``qval`` is the least of a condition's rows. ``n_genes`` is there if genes were tested against the same control.
    """
    table = record["table"].astype({"condition": str})
    rows = table.groupby("condition")
    found = rows[["n_cells", "n_samples", "status"]].first().reindex(strongest_first(table))
    found["finding"] = findings_in_words(table).reindex(found.index, fill_value="")
    found["qval"] = rows["qval"].min()
    counts = _gene_counts(adata, record["settings"])
    if counts is None:
        return found
    found["n_genes"] = counts.reindex(found.index, fill_value=0)
    precedence = np.where(found["qval"] < LEVEL, np.inf, found["n_genes"])
    return found.iloc[np.argsort(-precedence, kind="stable")]


def _gene_counts(adata: AnnData, settings: Mapping[str, Any]) -> pd.Series | None:
    for key in (key for key, entry in adata.uns.items() if is_ours(entry) and "conditions" in entry):
        other: Any = find_record(adata, key)
        is_same = all(np.array_equal(other["settings"].get(name), settings[name]) for name in _OF_ONE_SCREEN)
        if is_same and "features" not in other:
            counts = read_record(adata, key)["conditions"]
            return pd.Series((counts["n_up"] + counts["n_down"]).to_numpy(), counts["condition"].astype(str))
    return None
