"""Annotations from other tools, in the forms that every version of anndata can write."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def tidy(value: Any) -> Any:
    """The value with pandas' nullable strings, which anndata 0.12 reads but will not write, as plain text."""
    if isinstance(value, Mapping):
        return {name: tidy(item) for name, item in value.items()}
    if isinstance(value, pd.DataFrame):
        table = value.copy(deep=False)
        table.index, table.columns = _plain(value.index), _plain(value.columns)
        for at, (_, column) in enumerate(value.items()):
            if isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
                table.isetitem(at, tidy(column.array))
        return table
    if isinstance(getattr(value, "dtype", None), pd.StringDtype):
        return tidy(pd.Categorical(value))
    return value.rename_categories(_plain(value.categories)) if isinstance(value, pd.Categorical) else value


def _plain(index: pd.Index) -> pd.Index:
    return index.astype(object) if isinstance(index.dtype, pd.StringDtype) else index
