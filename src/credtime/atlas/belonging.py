"""How well each cell is explained by the nearest of the groups into which a fit's cells fall.

A foreign cell shows in a few genes that are far too high, or in its distance from every group. A cell is compared with
the half of its group that it is not in, so that the fit's own cells score as new ones do.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.numerics.groups import group_means, group_sums, renumbered
from credtime.numerics.neighbours import closest
from credtime.prepare.cells import Cells
from credtime.prepare.coordinates import N_COMPONENTS
from credtime.runtime.blocks import Block, dense, nonzeros, squared
from credtime.runtime.kernel import kernel

# sd above the typical cell, from which one is outside. New cells may be of a kind that has no group. A fit's own
# cells have made a group for every kind but the rarest, so more doubt is theirs.
STRANGE, STRAY = 3.0, 5.0
FEWEST_CELLS = 6  # that make a group
N_MARKERS = 5
_MOST_GROUPS, _CELLS_IN_A_GROUP = 48, 30
_POOLED_CELLS = 40  # the weight of a gene's overall variance in that of one group
_ONE_COUNT = 0.7  # of what one count adds to a log, taken as noise: a shallow cell has no strange genes for being so
_LEAST_SD = np.array([0.12, 0.2])  # of each measure's log. In clean data, no cell is outside for being the rarest
_REMOTE = 2.5
_IGNORED = 1e6  # a variance
_LEVELS = 1000  # of the fit's scores that are kept


@dataclass(frozen=True)
class Belonging:
    centres: Array  # of the groups, in the first fold's coordinates
    means: Array  # (groups × 2 halves) × genes
    variances: Array
    typical: Array  # of the two measures
    sd: Array
    levels: Array  # the rising strangeness of the fit's own cells

    @classmethod
    def learn(cls, sample: Cells, smoothed: Array) -> "Belonging":
        """``smoothed`` has the cells' coordinates with less noise."""
        centres = _centres(_points(sample), smoothed[:, :N_COMPONENTS])
        found = cls._of(sample, centres, np.ones(len(sample), bool))
        is_usual = strangeness(found.measures(sample)[0]) < found.limit()
        return found if is_usual.all() else cls._of(sample, centres, is_usual)  # a few odd cells can hide each other

    @classmethod
    def _of(cls, sample: Cells, centres: Array, is_usual: Array) -> "Belonging":
        half = 2 * closest(_points(sample), centres) + _half(sample)
        means, variances = _moments(sample.matrix, np.where(is_usual, half, 2 * len(centres)), 2 * len(centres))
        is_set_aside = ~np.any([each.from_genes.any(axis=1) for each in sample.maps], axis=0)
        if not is_set_aside.all():  # the groups cannot follow such genes, which are those of a cycle
            variances[:, is_set_aside] = _IGNORED
        found = cls(centres, means, variances, np.zeros(2), np.ones(2), np.zeros(0))
        measures = found.measures(sample)[0]
        typical, upper = np.quantile(measures, [0.5, 0.84], axis=0)
        sd = np.maximum(upper - typical, _LEAST_SD)
        own = strangeness((measures - typical) / sd)
        return replace(found, typical=typical, sd=sd, levels=np.quantile(own, np.linspace(0, 1, _LEVELS)))

    def group(self, cells: Cells) -> Array:
        return closest(_points(cells), self.centres)

    def other_half(self, cells: Cells) -> Array:
        """The row of ``means`` with which each cell is compared."""
        return 2 * self.group(cells) + 1 - _half(cells)

    def measures(self, cells: Cells) -> tuple[Array, Array]:
        """Cells × 2, in sd: how high the highest genes are, and how far off the cell lies. Also each one's group."""
        points, half = _points(cells), self.other_half(cells)
        group = half // 2
        indptr, indices, data = nonzeros(cells.matrix)
        indices = indices if cells.present.all() else cells.genes.astype(np.int32)[indices]
        noise = np.square(_ONE_COUNT * np.log1p(1 / cells.size), dtype=np.float32)
        highest = np.ones((len(cells), N_MARKERS), np.float32)  # a gene within one sd is no marker
        _highest_squares(indptr, indices, data, half, self.means, self.variances, noise, highest)
        squares = [highest.mean(axis=1) + 1, np.square(points - self.centres[group]).sum(axis=1) + 1e-12]
        return (np.log(np.column_stack(squares)) / 2 - self.typical) / self.sd, group

    def score(self, values: Array) -> Array:
        """The share of the fit's cells whose `strangeness` is greater."""
        return np.interp(values, self.levels, np.linspace(1, 0, len(self.levels)))

    def limit(self, least: float = STRANGE) -> float:
        """However long the tail of the fit's own cells, no more than one in fifty is outside."""
        return max(least, float(np.quantile(self.levels, 0.98)))


def strangeness(measures: Array) -> Array:
    """Distance counts only where it is large: the cells that shaped the components all lie a little farther out."""
    by_genes, by_distance = measures.T
    joint = np.maximum(by_distance, (by_genes + by_distance) / np.sqrt(2))
    return np.where(by_distance > _REMOTE, np.maximum(by_genes, joint), by_genes)


def moderated_sd(variance: Array) -> Array:
    """Of each gene. One that is rarely seen has almost no variance of its own."""
    return np.sqrt(variance + np.median(variance) / 4 + 1e-12)


def _points(cells: Cells) -> Array:
    return cells.coordinates[0][:, :N_COMPONENTS]


def _half(cells: Cells) -> Array:
    return (cells.keys % np.uint64(2)).astype(np.intp)


def _centres(points: Array, smoothed: Array) -> Array:
    """By k-means. Each starts at the cell farthest from those before it, so that a rare state gets its own."""
    seeds, distance = [], np.full(len(points), np.inf)
    for _ in range(int(np.clip(len(points) // _CELLS_IN_A_GROUP, 2, _MOST_GROUPS))):
        seeds.append(smoothed[distance.argmax()])
        distance = np.minimum(distance, np.square(smoothed - seeds[-1]).sum(axis=1))
    centres = np.array(seeds)
    for _ in range(3):
        centres = group_means(points, renumbered(closest(points, centres)))
        sizes = np.bincount(closest(points, centres), minlength=len(centres))
        centres = centres[sizes >= min(FEWEST_CELLS, sizes.max())]
    return centres


def _moments(logged: Block, group: Array, n_groups: int) -> tuple[Array, Array]:
    """Each group's means and variances. One with no cells has those of all, and cells past the last are left out."""
    centre = 0 if sparse.issparse(logged) else logged.mean(axis=0)  # a mean may dwarf the spread
    values = logged if sparse.issparse(logged) else logged - centre
    sums, squares = (dense(group_sums(each, group)) for each in (values, squared(values)))
    sums, squares = (np.pad(each, [(0, n_groups), (0, 0)])[:n_groups] for each in (sums, squares))
    counts = np.bincount(group, minlength=n_groups)[:n_groups, None]
    means = (sums + 1e-3 * sums.sum(axis=0) / counts.sum()) / (counts + 1e-3)
    left = np.maximum(squares - sums * means, 0)
    pooled = left.sum(axis=0) / max(counts.sum() - n_groups, counts.sum() / 2)
    variances = (left + _POOLED_CELLS * pooled) / (np.maximum(counts - 1, 0) + _POOLED_CELLS)
    variances += np.median(pooled) / 4 if pooled.size else 0  # a gene that is rarely seen has almost none
    return (means + centre).astype(np.float32), variances.astype(np.float32)


@kernel()
def _highest_squares(
    indptr: Array, indices: Array, data: Array, group: Array, means: Array, variances: Array, noise: Array, found: Array
) -> None:
    """Each cell's largest squared z among the genes that are above their mean, the least first."""
    for cell in range(len(group)):
        mean, variance, top = means[group[cell]], variances[group[cell]], found[cell]
        for i in range(indptr[cell], indptr[cell + 1]):
            gene = np.uint32(indices[i])
            excess, scale = data[i] - mean[gene], variance[gene] + noise[cell]
            if excess * abs(excess) > top[0] * scale:
                square, place = excess * excess / scale, 1
                while place < len(top) and top[place] < square:
                    top[place - 1] = top[place]
                    place += 1
                top[place - 1] = square
