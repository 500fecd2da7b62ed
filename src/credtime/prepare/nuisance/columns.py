"""The columns of ``adjust=``, kept once for each kind of cell: a million cells may come from a thousand samples."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.prepare.formula.design import Design, Formula, columns_read, design
from credtime.prepare.formula.replay import columns_replayed, describe_design, replay_or_average


class Rows(NamedTuple):
    """A matrix with a row for each cell, as ``distinct[of_cell]``."""

    distinct: Array
    of_cell: Array


def learn_nuisance(obs: pd.DataFrame, adjust: Formula | None) -> tuple[Design, dict[str, Any], Rows]:
    """The design of the distinct cells, what `replay_nuisance` needs of it, and every cell's columns."""
    first, of_cell = _kinds(obs, columns_read(obs, adjust, "adjust"))
    try:
        nuisance = design(obs.iloc[first], adjust, "adjust")
    except InputError:
        design(obs, adjust, "adjust")  # the same error, with the true number of cells in it
        raise
    if len(nuisance.names) > len(obs) / 3:
        raise InputError(
            f"adjust={adjust!r} makes {len(nuisance.names):,} columns for {len(obs):,} cells, which leaves too "
            "little to fit. Use a coarser grouping, and store numbers as numbers."
        )
    stored = describe_design(nuisance) | {"centre": np.bincount(of_cell) @ nuisance.matrix / len(obs)}
    return nuisance, stored, Rows(nuisance.matrix, of_cell)


def replay_nuisance(obs: pd.DataFrame, stored: Mapping[str, Any]) -> Rows:
    """A batch that the fit never saw counts as the average one."""
    first, of_cell = _kinds(obs, columns_replayed(stored, "adjust"))
    return Rows(replay_or_average(obs.iloc[first], stored, "adjust"), of_cell)


def _kinds(obs: pd.DataFrame, names: Iterable[str]) -> tuple[Array, Array]:
    """The first cell with each combination of these columns, and each cell's combination.

    Where a column holds measurements, each cell is a kind of its own, so that splines see their true spread.
    """
    wanted = {name.casefold() for name in names}
    kind = np.zeros(len(obs), np.intp)
    for name, values in obs.items():
        if str(name).casefold() in wanted:
            if values.dtype.kind == "f" and (values % 1 > 0).any():
                return np.arange(len(obs)), np.arange(len(obs))
            kind = pd.factorize(kind * (len(obs) + 1) + pd.factorize(values, use_na_sentinel=False)[0])[0]
    return np.flatnonzero(np.diff(np.maximum.accumulate(kind), prepend=-1)), kind  # numbered as they first appear
