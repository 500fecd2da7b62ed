"""How far one side has come beside another, as the genes that change on both tell it.

Each lineage has a clock of its own, so equal times need not be equal stages.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.columns import Columns
from credtime.genes.core.data import GeneData
from credtime.genes.core.pseudobulk import Pseudobulk, for_each_gene
from credtime.genes.levels import Levels
from credtime.genes.stages import Path, Paths, Sides

_CLEAR = 4.0  # standard errors
_FEWEST_SHARED = 8  # genes
_MANY, _LITTLE_SHARED = 50, 0.3  # genes that change on a side, and the share of them that do so on the other too


def lengths(data: GeneData, comparisons: list[Sides]) -> list[Array]:
    """For each comparison, sides × rivals: the rival's length as a share of the side's cells, or NaN if none can tell.

    ``data`` has one fold.
    """
    found = [np.full((len(sides.names),) * 2, np.nan) for sides in comparisons]
    batches: list[Pseudobulk] = []

    def keep(bulk: Pseudobulk) -> Columns:
        batches.append(bulk)
        return {}

    for_each_gene(keep, data.values(data.family), data.times, data.nuisance)
    levels = [Levels(bulk) for bulk in sorted(batches, key=lambda bulk: bulk.genes[0])]
    courses: dict[bytes, _Course] = {}

    def course(way: Path) -> _Course:
        """Many pairs part at the same fork."""
        if (key := way.rows.tobytes()) not in courses:
            courses[key] = _Course.of(levels, way)
        return courses[key]

    for sides, ratios in zip(comparisons, found, strict=True):
        paths = Paths.of(data.times, batches[0].bins, sides)
        for first, second in combinations(paths.own, 2):
            ways = paths.apart(first, second), paths.apart(second, first)
            one, other = map(course, ways)
            # Unlike processes are not stages of one course. Fates are matched by their ends, and forks cell by cell.
            if_unlike = ways[1].n_cells / ways[0].n_cells if sides.fork else 1.0
            ratios[first, second] = _length(one.reaches(other), other.reaches(one), if_unlike)
            ratios[second, first] = 1 / ratios[first, second]
    return found


class _Reach(NamedTuple):
    share: float  # of one side's way, by which it has come as far as the other's end; NaN if too few genes tell
    is_foreign: bool  # the other side changes much, and mostly in genes of its own


def _length(one: _Reach, other: _Reach, if_unlike: float) -> float:
    if one.is_foreign and other.is_foreign:
        return if_unlike
    if one.share < 1 or other.share < 1:
        return float(np.fmin(one.share, 1) / np.fmin(other.share, 1))
    return one.share / other.share


class _Course(NamedTuple):
    """Genes × steps."""

    level: Array
    variance: Array
    share: Array  # steps: of the cells that come before its middle

    @classmethod
    def of(cls, levels: list[Levels], path: Path) -> "_Course":
        marks = path.marks
        steps = path.between(marks[:-1], marks[1:])
        level, variance = (np.vstack(x) for x in zip(*(each.stabilised(steps) for each in levels), strict=True))
        return cls(level, variance, (marks[:-1] + marks[1:]) / (2 * marks[-1]))

    def reaches(self, other: "_Course") -> _Reach:
        """Where the genes that change on both have, on the whole, changed as far as at the other's end."""
        change = other.level[:, -1] - other.level[:, 0]
        genes = np.abs(change) > _CLEAR * np.sqrt(other.variance[:, -1] + other.variance[:, 0])
        sign, size = np.sign(change[genes, None]), np.abs(change[genes, None])
        level, variance = sign * self.level[genes], self.variance[genes]
        enough = np.maximum(_CLEAR * np.sqrt(variance + variance[:, :1]), size / 2)
        is_shared = (level - level[:, :1] > enough).any(axis=1)
        is_foreign = len(level) >= _MANY and is_shared.mean() < _LITTLE_SHARED
        if is_shared.sum() < _FEWEST_SHARED:
            return _Reach(np.nan, is_foreign)
        ahead = (level - sign * other.level[genes, -1:]) / np.sqrt(variance + other.variance[genes, -1:])
        lead = np.maximum.accumulate(np.tanh(ahead[is_shared] / _CLEAR).mean(axis=0))
        return _Reach(np.interp(0, lead + 1e-9 * self.share, self.share) / self.share[-1], is_foreign)
