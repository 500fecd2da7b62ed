"""Look things up by names that may repeat. The first of a name is the one meant."""

from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array


def first_positions(known: pd.Index, wanted: Any) -> Array:
    """Where each wanted name is among the known ones, or -1."""
    first = np.flatnonzero(~known.duplicated())
    return np.append(first, -1)[known[first].get_indexer(wanted)]


def rows_for(table: Any, names: pd.Index) -> Any:
    """The rows of a table or a column with these names, empty where there is none."""
    return table if table.index.equals(names) else table[~table.index.duplicated()].reindex(names)
