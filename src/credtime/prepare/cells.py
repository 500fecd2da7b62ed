"""Cells as a model reads them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from credtime.arrays import Array
from credtime.prepare.coordinates import LinearMap, all_points
from credtime.prepare.nuisance.depth import depth_columns
from credtime.prepare.sampling import first_by_key
from credtime.runtime.blocks import Block, Blocks, nonzeros, take_rows

R = TypeVar("R")

GATHERED = "gathered"  # in `Cells.known`, a mask of those that were sought out for being rare

_PER_CELL = ("position", "keys", "size", "nuisance", "embedded")


@dataclass(frozen=True)
class Cells:
    """Cells that have been through a `Recipe`: all of them as lazy blocks, or some of them in memory."""

    values: Blocks | Block  # cells × the recipe's genes that these cells have, logged unless it keeps counts
    present: Array  # a mask of the recipe's genes
    gene_folds: Array  # of each of the recipe's genes
    position: Array  # of each cell among all
    keys: Array  # the seed of each cell's own random numbers
    size: Array  # sequencing depth, relative to the typical cell of the fit
    nuisance: Array  # each cell's `design`, or its row of `distinct`
    embedded: Array  # the columns of embeddings that are used as given
    maps: tuple[LinearMap, ...] = ()  # to each fold's coordinates
    known: Mapping[str, Array] = field(default_factory=dict)  # what else a model reads of each cell
    fold: int | None = None  # the fold of genes that is hidden
    coordinates: tuple[Array, ...] = ()  # each fold's, of cells in memory
    distinct: Array | None = None  # the rows of the design, which many cells share

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def n_folds(self) -> int:
        return len(self.maps) or int(self.gene_folds.max()) + 1

    @property
    def visible(self) -> Array:
        """A mask of the recipe's genes that a model is shown."""
        return self.present if self.fold is None else self.present & (self.gene_folds != self.fold)

    @property
    def genes(self) -> Array:
        """The positions, among the recipe's genes, of the columns of `blocks` and `matrix`."""
        return np.flatnonzero(self.visible)

    @property
    def blocks(self) -> Blocks:
        blocks = self.values if isinstance(self.values, Blocks) else Blocks.of(self.values)
        return blocks.columns(np.flatnonzero(self.visible[self.present]))

    @cached_property
    def matrix(self) -> Block:
        """The visible genes in memory, dense or sparse. Do not write to it."""
        if isinstance(self.values, Blocks):
            return self.blocks.load()
        columns = np.flatnonzero(self.visible[self.present])
        if self.fold is None:
            return self.values
        return self.values.take(columns, axis=1) if isinstance(self.values, np.ndarray) else self.values[:, columns]

    @property
    def points(self) -> Array:
        """Coordinates made without the hidden fold: principal axes, the first of unit variance."""
        assert self.fold is not None, "each gene fold has its own coordinates"
        return self.coordinates[self.fold]

    @property
    def design(self) -> Array:
        """The nuisance columns, centred."""
        return self.nuisance if self.distinct is None else self.distinct[self.nuisance]

    @property
    def side(self) -> Array:
        """All that a `LinearMap` reads besides the genes."""
        return np.hstack([depth_columns(self.size), self.design, self.embedded], dtype=np.float32)

    @property
    def is_drawn(self) -> Array:
        """A mask of the cells that were drawn at random, and so show how common each state is."""
        return ~self.known.get(GATHERED, np.zeros(len(self), bool))

    @property
    def blank(self) -> Array:
        """Cells in memory that are zero in every gene, and of which nothing else was measured."""
        if self.embedded.size or not self.present.any():
            return np.zeros(len(self), bool)
        if isinstance(self.values, np.ndarray):
            return np.logical_not(self.values.any(axis=1))
        return np.diff(nonzeros(self.values)[0]) == 0

    def without(self, fold: int | None) -> "Cells":
        """The same cells, with nothing to be seen of this fold's genes."""
        return replace(self, fold=fold)

    def knowing(self, **columns: Array) -> "Cells":
        return replace(self, known={**self.known, **columns})

    def some(self, count: int, named: Sequence[Array] = ()) -> Array:
        """The positions of ``count`` cells, in a random order that follows from their names.

        The first few of each ``named`` mask are added, so that a small root is never missed.
        """
        return first_by_key(self.keys, count, named)

    def take(self, rows: Array | slice, loaded: Block | None = None) -> "Cells":
        """The cells at these distinct positions, in this order and in memory. Their values may be ``loaded``."""
        taken = replace(
            self,
            known={name: column[rows] for name, column in self.known.items()},
            coordinates=tuple(points[rows] for points in self.coordinates),
            **{name: getattr(self, name)[rows] for name in _PER_CELL},
        )
        if loaded is not None:
            return taken.holding(loaded)
        if not isinstance(self.values, Blocks):
            return replace(taken, values=take_rows(self.values, rows))
        wanted = np.arange(len(self))[rows]
        loaded = self.values.rows(np.isin(np.arange(len(self)), wanted)).load()
        return taken.holding(loaded[wanted.argsort().argsort()])

    def holding(self, block: Block) -> "Cells":
        """These cells with their values in memory, and so with coordinates."""
        coordinates = all_points(list(self.maps), block, self.side) if self.maps else ()
        return replace(self, values=block, coordinates=tuple(coordinates))

    def map(self, work: Callable[["Cells"], R]) -> Iterator[R]:
        """The result for each block of cells, which ``work`` is given in memory, on any thread or machine."""
        if not isinstance(self.values, Blocks):
            return iter([work(self)])
        shared = replace(self, values=None, known={}, **dict.fromkeys(_PER_CELL, np.zeros(0)))  # type: ignore[arg-type]
        columns = [*(getattr(self, name) for name in _PER_CELL), *self.known.values()]
        return self.values.map(partial(_on_block, work, shared, list(self.known)), *columns)


def _on_block(work: Callable[[Cells], R], shared: Cells, known: list[str], block: Block, *columns: Array) -> R:
    own, others = columns[: len(_PER_CELL)], columns[len(_PER_CELL) :]
    fields = dict(zip(_PER_CELL, own, strict=True), known=dict(zip(known, others, strict=True)))
    return work(replace(shared, **fields).holding(block))  # type: ignore[arg-type]
