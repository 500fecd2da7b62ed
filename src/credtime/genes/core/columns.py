"""Results as named arrays with a row for each gene."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from credtime.arrays import Array

Columns: TypeAlias = dict[str, Array]

# A gene's ``status``.
TESTED = "tested"
TOO_FEW_CELLS = "too few cells"
ONE_TIME = "all cells at one time"
TOO_FEW_DONORS = "too few donors"
BORROWED = "no test: values are smoothed, imputed or integrated"
LACKING = "missing from a sample"
NO_SHARED_TIME = "conditions share no stretch of time"


def blank(n_genes: int, like: Array) -> Array:
    """Rows that hold nothing."""
    empty = {"O": "", "f": np.nan}.get(like.dtype.kind, 0)
    return np.full((n_genes, *like.shape[1:]), empty, like.dtype)


def joined(n_genes: int, parts: Sequence[tuple[Array, Columns]]) -> Columns:
    """One set of columns from those of groups of genes, each given with its positions. The rest are blank."""
    columns: Columns = {}
    for genes, part in parts:
        for name, values in part.items():
            if name not in columns:
                columns[name] = blank(n_genes, values)
            columns[name][genes] = values
    return columns


def side_by_side(by_lineage: Sequence[Mapping[str, Array]]) -> Columns:
    """The columns of several lineages, with the lineage as their second axis. Blank where a lineage lacks one."""
    blanks = {name: blank(len(values), values) for part in by_lineage for name, values in part.items()}
    return {name: np.stack([part.get(name, empty) for part in by_lineage], axis=1) for name, empty in blanks.items()}


def only_tested(columns: Columns, status: Array) -> Columns:
    """Blank what was not tested, which then has only its ``status``."""
    untested = status != TESTED
    for values in columns.values():
        values[untested] = blank(1, values).flat[0]
    return columns | {"status": status}
