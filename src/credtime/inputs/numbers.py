"""Numbers for each cell that are not its genes: features to test, and another tool's fates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from credtime.arguments import as_names
from credtime.errors import InputError, listing
from credtime.labels import distinct_names
from credtime.prepare.formula.design import column
from credtime.timing import Timing

Numbers: TypeAlias = str | Sequence[str]


def read_numbers(adata: AnnData, given: Numbers, argument: str) -> pd.DataFrame:
    """A table in ``obsm``, or columns of ``obs``. A missing value is NaN."""
    if not isinstance(given, str | list | tuple | pd.Index | np.ndarray) or np.ndim(given) > 1 or not len(given):
        raise InputError(f"{argument} is a {type(given).__name__}. Name a table in obsm, or list columns of obs.")
    names = as_names(given)
    if len(names) == 1 and names[0] in adata.obsm:
        table = _as_table(adata, names[0], argument)
    elif len(names) == 1 and names[0] not in adata.obs:
        raise InputError(f"{argument}={names[0]!r} is neither a column of obs nor in obsm: {listing(adata.obsm)}.")
    else:
        table = pd.DataFrame({name: column(adata.obs, name, argument).array for name in names})
    table = table.rename(columns=str)
    if texts := [name for name, dtype in table.dtypes.items() if dtype.kind not in "fiub"]:
        raise InputError(
            f"{argument}: {listing(texts)} is not numeric. Convert it with astype(float), or leave it out."
        )
    if table.columns.has_duplicates:
        raise InputError(
            f"{argument}: {listing(table.columns[table.columns.duplicated()])} is there twice. Rename one."
        )
    values = table.to_numpy(np.float32, na_value=np.nan)
    if (is_infinite := np.isinf(values).any(axis=0)).any():
        raise InputError(f"{argument}: {listing(table.columns[is_infinite])} has infinite values. Make them NaN.")
    return pd.DataFrame(values, columns=pd.Index(table.columns, dtype=object))


def _as_table(adata: AnnData, key: str, argument: str) -> pd.DataFrame:
    stored = adata.obsm[key]
    if len(stored.shape) != 2 or not stored.shape[1]:
        raise InputError(f"{argument}: obsm[{key!r}] has the shape {stored.shape}. Give a row for each cell.")
    if isinstance(stored, pd.DataFrame):
        return stored
    names = getattr(stored, "names", [f"{key}_{number + 1}" for number in range(stored.shape[1])])  # CellRank has them
    return pd.DataFrame(stored.toarray() if sparse.issparse(stored) else np.asarray(stored), columns=list(names))


def with_fates(adata: AnnData, timing: Timing, fates_key: Numbers) -> Timing:
    """On another tool's lineages. A cell that has no weight on any is left out."""
    table = read_numbers(adata, fates_key, "fates_key")
    weights = np.nan_to_num(table.to_numpy())
    if weights.min() < -1e-6:  # a solver's rounding
        cell, lineage = np.unravel_index(weights.argmin(), weights.shape)
        raise InputError(
            f"fates_key: cell {adata.obs_names[cell]!r} has the negative weight {weights.min():g} on "
            f"{table.columns[lineage]!r}. Give probabilities, or weights from 0 up."
        )
    totals = weights.sum(axis=1)
    if not (totals[timing.known] > 0).any():
        raise InputError("fates_key: no cell that has a time has any weight. Give the weights that go with time_key.")
    fates = weights.clip(0) / np.maximum(totals, 1e-30)[:, None]
    return replace(
        timing,
        time=np.where(totals > 0, timing.time, np.nan),
        lineages=tuple(distinct_names(list(table.columns), [""] * table.shape[1])),
        fates_by_fold=np.broadcast_to(fates[:, None], (*timing.by_fold.shape, table.shape[1])),
        graph=None,
        absent=(),
    )
