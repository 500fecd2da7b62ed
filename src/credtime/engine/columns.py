"""What a column of the cells' metadata says of some cells, going by its values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.numerics.groups import group_means

FEWEST_IN_A_GROUP = 10  # cells, for it to be judged

_MOST_GROUPS = 100
_CELLS_TO_READ = 4000
_PURE, _MIXED = 0.9, 0.75  # the share of the commonest group
_TIMELESS = 0.15  # of the order, between groups


class Factor(NamedTuple):
    """A column with few values."""

    name: str
    codes: Array  # a missing value is a group too
    levels: pd.Index

    def label(self, code: int) -> str:
        return f"obs[{self.name!r}] == {str(self.levels[code])!r}"


def own_columns(obs: pd.DataFrame) -> pd.DataFrame:
    """Without those that an earlier fit wrote."""
    keys = [name.removesuffix("_fit") for name in map(str, obs) if name.endswith("_fit")]
    return obs.loc[:, [not any(f"{name}_".startswith(f"{key}_") for key in keys) for name in obs]]


def factors(obs: pd.DataFrame) -> Iterator[Factor]:
    for name, values in own_columns(obs).items():
        hashable = values.map(str, na_action="ignore") if values.dtype == object else values
        codes, levels = pd.factorize(hashable, use_na_sentinel=False)
        if 2 <= len(levels) <= min(_MOST_GROUPS, len(obs) / FEWEST_IN_A_GROUP):
            yield Factor(str(name), codes, levels)


def label_behind(obs: pd.DataFrame, cells: Array) -> str | None:
    """The largest group, of any column, that lies among these cells and holds a good part of them."""
    stride = -(-len(obs) // _CELLS_TO_READ)
    obs, cells = obs.iloc[::stride], cells[::stride]
    best, most = None, max(cells.sum() / 3, FEWEST_IN_A_GROUP / 2)
    for each in factors(obs):
        counts = np.bincount(each.codes, cells)
        counts[(counts <= np.bincount(each.codes) * (1 + cells.mean()) / 2) | each.levels.isna()] = 0
        if counts.max() > most:
            best, most = each.label(int(counts.argmax())), counts.max()
    return best


def share_between(codes: Array, values: Array) -> Array:
    """The share of each column's variance that lies between the groups."""
    return group_means(values, codes)[codes].var(axis=0) / (values.var(axis=0) + 1e-30)


def lineages_of_one_group(factor: Factor, lineage: Array, order: Array) -> Iterator[tuple[int, int, float]]:
    """Each lineage whose cells are nearly all of one group, with that group and its share. −1 is no lineage.

    A cell type is not meant: elsewhere the groups must be mixed, at every time and in the other lineages.
    """
    counts = pd.crosstab(lineage, factor.codes).drop(-1, errors="ignore")
    shares = counts.div(counts.sum(axis=1), axis=0)[counts.sum(axis=1) >= 2 * FEWEST_IN_A_GROUP]
    is_pure = shares.max(axis=1) > _PURE
    if (shares.max(axis=1) < _MIXED).sum() < is_pure.sum():
        return
    for number, code in shares[is_pure].idxmax(axis=1).items():
        codes, times = factor.codes[lineage != number], order[lineage != number, None]
        is_mixed = np.mean(codes == code) < _MIXED and share_between(codes, times)[0] < _TIMELESS
        if is_mixed and not pd.isna(factor.levels[code]):
            yield number, code, shares.at[number, code]
