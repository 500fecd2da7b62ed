"""What every gene test is given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from credtime.arrays import Array, Scale
from credtime.blocks import Blocks

Columns: TypeAlias = dict[str, Array]  # each with a row for each gene


@dataclass(frozen=True)
class Study:
    """The genes to test, each with the time that was fitted without it, and what to allow for."""

    values: Blocks  # as stored
    logged: Blocks
    thinned: bool  # logged by `thinned_log`, and not as log(1 + value / size) or as given
    scale: Scale
    size: Array  # cells
    floor: Array  # genes: the lowest of the logged values
    time: Array  # cells × folds, from 0 to 1; NaN where a cell is left out of that fold's tests
    fold_of_gene: Array
    nuisance: Array  # cells × columns, the first being the intercept
    origin: float  # the user's time is origin + span × time
    span: float
    periodic: bool
    draws: Array | None  # cells × draws, in the user's units; each fold has an equal run of columns

    def folds(self) -> Iterator[tuple[int, Array]]:
        """Each fold that has genes, with their positions."""
        for fold in np.unique(self.fold_of_gene):
            yield int(fold), np.flatnonzero(self.fold_of_gene == fold)

    def in_units(self, time: Array) -> Array:
        return self.origin + self.span * time

    def draw_columns(self, count: int) -> Array:
        """Folds × draws: columns of ``draws``, evenly spread over the run of each fold."""
        assert self.draws is not None
        run = self.draws.shape[1] // self.time.shape[1]
        within = np.linspace(0, run - 1, min(count, run)).astype(np.intp)
        return run * np.arange(self.time.shape[1])[:, None] + within


def joined(parts: Sequence[tuple[Array, Columns]]) -> Columns:
    """One set of columns from those of disjoint groups of genes, each given with its positions."""
    if len(parts) == 1:
        return parts[0][1]
    order = np.argsort(np.concatenate([genes for genes, _ in parts]))
    return {name: np.concatenate([columns[name] for _, columns in parts])[order] for name in parts[0][1]}


def whitening(gram: Array) -> Array:
    """W such that Wᵀ·gram·W is the identity. Directions that hold nothing are dropped."""
    variance, directions = np.linalg.eigh(gram)
    kept = variance > 1e-9 * variance[-1:].max(initial=0)
    return directions[:, kept] / np.sqrt(variance[kept])


def standardised(columns: Array) -> Array:
    """Uncorrelated columns of mean 0 and variance 1 that span the same space beside an intercept."""
    centred = columns - columns.mean(axis=0)
    spread = centred.std(axis=0)
    varies = spread > 1e-9 * np.abs(columns).max(axis=0, initial=0)
    centred = centred[:, varies] / spread[varies]
    return centred @ whitening(centred.T @ centred / len(centred))


def with_intercept(*columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns[0])), standardised(np.hstack(columns))])


def extended(design: Array, columns: Array) -> Array:
    """``design``, whose columns are orthonormal in the mean, followed by what ``columns`` add to it."""
    rest = columns - design @ (design.T @ columns) / len(design)
    return np.hstack([design, standardised(rest[:, rest.std(axis=0) > 1e-7 * np.abs(columns).max(axis=0)])])
