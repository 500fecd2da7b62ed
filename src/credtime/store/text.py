"""Rewriting the names in a record, wherever a model has put them. They are known by the field that holds them."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd


def rewritten(value: Any, fields: Collection[str], change: Callable[[str], str], inside: bool = False) -> Any:
    """A copy in which ``change`` has been applied to all text under a key, column or index with one of these names.

    Of a table under such a key, that is the index.
    """
    if isinstance(value, Mapping):
        return {name: rewritten(item, fields, change, inside or name in fields) for name, item in value.items()}
    if isinstance(value, pd.DataFrame):
        columns = {name: _changed(value[name], change) for name in value if name in fields}
        table = value.assign(**columns) if columns else value
        if inside or table.index.name in fields:
            table = table.set_axis(pd.Index(_changed(table.index.to_series(), change), name=table.index.name))
        return table
    if inside and isinstance(value, np.ndarray | list) and np.asarray(value).dtype.kind in "OUT":
        return _changed(pd.Series(np.ravel(value), dtype=object), change).reshape(np.shape(value))
    return change(value) if inside and isinstance(value, str) else value


def _changed(values: pd.Series, change: Callable[[str], str]) -> Any:
    if values.dtype.kind != "O":
        return values.to_numpy()
    if isinstance(values.dtype, pd.CategoricalDtype):  # as in a long table, which would grow manyfold as text
        new = pd.Categorical(_changed(values.cat.categories.to_series(), change))
        return pd.Categorical.from_codes(np.append(new.codes, -1)[values.cat.codes], new.categories)
    codes, distinct = pd.factorize(values.astype(object), use_na_sentinel=False)
    return np.array([change(text) if isinstance(text, str) else text for text in distinct], object)[codes]
