"""Random choices made from names, so that they do not depend on the order or the company of cells and genes."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import InputError

Seed: TypeAlias = int | np.random.Generator | None

FEWEST_CELLS = 100  # in which a shape or a pattern can show
SAMPLE_CELLS = 3000  # enough to learn what all genes share
LARGE_SAMPLE_CELLS = 10_000  # and what each gene does

_NAMED_CELLS = 30


def as_seed(rng: Seed) -> int:
    """An integer that can be stored, and that repeats the run."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**31))
    if not isinstance(rng, int | np.integer) or not 0 <= rng < 2**63:
        raise InputError(f"rng={rng!r} is not a seed. Give a whole number from 0 up, or a numpy.random.Generator.")
    return int(rng)


def name_hash(names: pd.Index, seed: int) -> Array:
    """A uniform 64-bit number for each name."""
    text = np.asarray(names.astype(str), dtype=object)
    return pd.util.hash_array(text, hash_key=f"{seed:016x}", categorize=False)


def cell_keys(names: pd.Index, seed: int) -> Array:
    """The seed of each cell's own stream of random numbers, which neither blocks nor other cells can change."""
    keys = name_hash(names, seed)
    if names.is_unique:
        return keys
    return pd.util.hash_array(keys + pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64))


def first_by_key(keys: Array, count: int, named: Sequence[Array] = ()) -> Array:
    """The positions of the smallest keys in their order, and of the first few within each ``named`` mask."""
    order = keys.argsort()
    chosen = np.arange(len(order)) < count
    for cells in named:
        chosen[np.flatnonzero(cells[order])[:_NAMED_CELLS]] = True
    return order[chosen]


def interspersed(rows: Array, others: Array) -> Array:
    """The positions, with those of the others that they lack spread evenly among them."""
    others = others[~np.isin(others, rows)]
    return np.insert(rows, np.linspace(0, len(rows), len(others)).astype(int), others)


def subsample(names: pd.Index, size: int, seed: int) -> Array:
    """A mask of ``size`` names, or of all where there are fewer."""
    return as_mask(first_by_key(cell_keys(names, seed), size), len(names))


def by_name(names: pd.Index) -> Array:
    """Positions in an order that is the same however the names were sorted."""
    return np.argsort(name_hash(names, 0), kind="stable")


def as_mask(positions: Array, length: int) -> Array:
    mask = np.zeros(length, bool)
    mask[positions] = True
    return mask
