"""Checked expression values, and their normalised logs."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from credtime.arrays import Array, Scale
from credtime.prepare.values.kinds import Kind
from credtime.prepare.values.survey import Survey
from credtime.runtime.blocks import Block, Blocks, csr

FEWEST_GENES_FOR_DEPTH = 50  # in a smaller panel the total is biology, not sequencing depth
_DROPOUTS = 0.2  # the least share of zeros that shows them
_SKEWED = 0.47  # the most residuals that are positive, even where counts are high


@dataclass(frozen=True)
class Expression:
    """All genes of one matrix, with the `Survey` that one pass over them made."""

    values: Blocks  # whole if the scale is "counts", and otherwise as stored
    unrounded: Blocks | None  # corrected counts with their fractions, from which logs are taken
    cells: pd.Index
    var: pd.DataFrame
    layer: str | None
    scale: Scale
    survey: Survey
    depth: float  # the total to which cells are normalised, or 0 where they are not
    notes: tuple[str, ...]  # the choices made on the user's behalf
    kind: Kind  # what the stored values look like, whatever scale was asked for
    left_out: Array  # a mask of the features that are not genes, whose values are all zero here
    detection: float  # the genes seen in a typical cell where that is the only measure of depth, or 0
    depth_column: str | None  # of obs, where it gives the totals of a small panel
    library: "Expression | None" = None  # the genes that the totals count, where those are more, as in .raw

    @property
    def genes(self) -> pd.Index:
        return self.var.index

    @property
    def size(self) -> Array:
        """Each cell's total over ``depth``; 1 for log values, small panels and empty cells."""
        totals = self.survey.totals
        return np.where(totals > 0, totals / self.depth, 1.0) if self.depth else np.ones(len(totals))

    @property
    def relative_depth(self) -> Array:
        """How deeply each cell was read: its `size`, or with no counts the relative number of genes detected."""
        return np.maximum(self.survey.positive, 1) / self.detection if self.detection else self.size

    @property
    def floor(self) -> Array:
        """What scaling has turned each gene's zeros into, or 0 where the values show no such level."""
        lowest = np.minimum(self.survey.low, 0).astype(np.float32)
        return lowest if lowest.any() and _has_floor((self.library or self).survey) else np.zeros_like(lowest)

    @property
    def is_of_residuals(self) -> bool:
        """Residuals of counts are centred and have no floor, and more of them are negative than positive."""
        seen = (self.library or self).survey
        is_skewed = np.median(seen.positive) < _SKEWED * np.count_nonzero(seen.varies)
        return bool(self.scale == "log" and seen.low.min() < 0 and is_skewed and not _has_floor(seen))

    def of_genes(self, position: Array, var: pd.DataFrame) -> "Expression":
        """The genes at these positions, with the totals of all. Position -1 leaves a feature out."""
        return replace(
            self,
            values=_at(self.values, position),
            unrounded=self.unrounded and _at(self.unrounded, position),
            var=var,
            survey=self.survey.of_genes(position),
            library=self,
            left_out=position < 0,
        )

    def logged(self, genes: Array | None = None, size: Array | None = None, cells: Array | None = None) -> Blocks:
        """log(1 + value / size) of the genes at these positions, in the masked ``cells``.

        Log values come as given, and zeros stay zero.
        """
        values = self.unrounded or self.values
        size = self.size if size is None else size
        if cells is not None:
            values = values.rows(cells)
            size = size[cells]
        if genes is not None:
            values = values.columns(genes)
        return values if self.scale == "log" else values.then(_log_normalise, (1 / size).astype(np.float32))


def typical_depth(survey: Survey, scale: Scale) -> float:
    """The median total, where totals measure depth."""
    if scale == "log" or np.count_nonzero(survey.detected) < FEWEST_GENES_FOR_DEPTH:
        return 0.0
    return float(np.median(survey.totals[survey.totals > 0]))


def typical_detection(survey: Survey, scale: Scale) -> float:
    """The median number of genes detected, where the values are not counts and many genes drop out."""
    n_genes = np.count_nonzero(survey.varies)
    if scale == "counts" or n_genes < FEWEST_GENES_FOR_DEPTH:
        return 0.0
    typical = float(np.median(survey.positive))
    if survey.low.min() >= 0:
        return typical if typical < (1 - _DROPOUTS) * n_genes else 0.0
    # After scaling, a gene's zeros are its lowest value. Residuals have no such floor, but most are negative.
    return typical if _has_floor(survey) or typical < _SKEWED * n_genes else 0.0


def _has_floor(survey: Survey) -> bool:
    at_floor = (survey.sample.toarray() == survey.low)[:, survey.varies]
    return bool(at_floor.sum() > _DROPOUTS * at_floor.size)


def amplified(gain: float, block: Block) -> Block:
    """The values above zero, multiplied by ``gain``."""
    block = block * np.float32(gain)
    return block.maximum(0) if sparse.issparse(block) else np.maximum(block, 0)


def _at(values: Blocks, position: Array) -> Blocks:
    kept = np.flatnonzero(position >= 0)
    values = values.columns(position[kept])
    if len(kept) == len(position):
        return values
    return replace(values.then(partial(_spread, kept, len(position))), n_genes=len(position))


def _spread(columns: Array, n_genes: int, block: Block) -> Block:
    if sparse.issparse(block):
        return csr(block.indptr, columns.astype(np.int32)[block.indices], block.data, n_genes)
    wide = np.zeros((len(block), n_genes), np.float32)
    wide[:, columns] = block
    return wide


def _log_normalise(block: Block, inverse_size: Array) -> Block:
    if not sparse.issparse(block):
        return np.log1p(block * inverse_size[:, None])
    data = np.repeat(inverse_size, np.diff(block.indptr))
    data *= block.data
    return csr(block.indptr, block.indices, np.log1p(data, out=data), block.shape[1])
