"""Whether unspliced counts lead spliced ones along an order of cells.

A gene's unspliced RNA rises and falls before its spliced RNA does. So its path through the plane of the two turns
one way, and the area Σ (u·Δs − s·Δu) is positive, if the order runs with time. That needs no rates. Labelled RNA leads
unlabelled in the same way.

Each gene votes with the sign of its area. Genes with a like course err alike, so they are clustered into modules,
and the votes have a cluster-robust variance (Liang and Zeger 1986).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtr, stdtrit

from credtime.arrays import Array
from credtime.runtime.blocks import Block, Blocks, dense, nonzeros

_MOST_GENES = 2000
_DENSE_CELLS = 5000
_FEWEST_CELLS = 5  # in which a gene is seen in each layer
_CELLS_IN_A_BIN, _BINS = 12, (4, 20)
_ONE_COURSE = 0.6  # the correlation of a gene's two courses from which it votes
_BY_CHANCE = 0.01  # with few bins it takes more: a correlation that noise reaches only this often
_ONE_MODULE = 0.9  # the correlation of a gene's course with that of its module's first gene
_PRIOR_DF = 4  # the variance is never under that of independent votes, which is known and so worth some modules


@dataclass(frozen=True)
class Lead:
    """What the genes say of one path."""

    area: Array  # of each gene, with both its courses of unit length; 0 where it has no vote
    course: Array  # bins × genes, of unit length
    noise: Array  # how far the difference of each gene's two courses jumps from bin to bin

    @property
    def n_genes(self) -> int:
        return int(np.count_nonzero(self.area))

    @property
    def forward(self) -> float:
        return float(np.sum(self.area > 0) / self.n_genes) if self.n_genes else np.nan

    @property
    def clarity(self) -> Array:
        """Each gene's area against its noise."""
        return np.asarray(self.area / (self.noise + 1e-6))

    @cached_property
    def pval(self) -> float:
        """Two-sided, so it holds also where these genes chose the direction."""
        votes = np.sign(self.area[self.area != 0])
        module = _modules(self.course[:, self.area != 0])
        size = np.bincount(module)
        if len(size) < 2:
            return 1.0
        excess = np.bincount(module, votes - votes.mean())
        variance = max(np.sum(excess**2 / (1 - size / len(votes))), len(votes))
        return float(2 * stdtr(len(size) - 1 + _PRIOR_DF, -abs(votes.sum()) / np.sqrt(variance)))

    @property
    def z(self) -> float:
        """The p-value as a normal score, which is negative where the path runs backwards."""
        return float(np.sign(np.sign(self.area).sum()) * -ndtri(max(self.pval, 1e-300) / 2))


class Layers(NamedTuple):
    """The two measures of every cell and gene."""

    names: tuple[str, str]
    unspliced: Blocks
    spliced: Blocks

    def load(self, rows: Array) -> "Splicing":
        """The cells at these distinct positions, in this order, with the genes that are best seen in both layers."""
        wanted = np.isin(np.arange(self.spliced.shape[0]), rows)
        layers = [each.rows(wanted).cached() for each in (self.unspliced, self.spliced)]
        seen, totals = np.array([each.sum(_seen_and_total) for each in layers]).transpose(1, 0, 2)
        best = np.lexsort((-totals.sum(axis=0), -seen.min(axis=0)))[:_MOST_GENES]
        genes = best[seen.min(axis=0)[best] >= _FEWEST_CELLS]
        young, old = (sparse.csr_array(each.columns(genes).load())[rows.argsort().argsort()] for each in layers)
        rest = old - young
        # A total holds the young RNA too, and would share its noise.
        counts = [young, old if (rest.data < 0).any() else rest]
        # Dense rows are pooled several times faster.
        return Splicing(genes, [dense(each) if len(rows) <= _DENSE_CELLS else each for each in counts])


@dataclass(frozen=True)
class Splicing:
    """Cells, or pools of them, in memory."""

    genes: Array  # positions among all
    counts: list[Block]  # unspliced, and then spliced

    def pooled(self, group: Array, n_groups: int, rows: Array | None = None) -> "Splicing":
        """The sums over each group of all the rows, or of these."""
        rows = np.arange(len(group)) if rows is None else rows
        member = sparse.csr_array((np.ones(len(rows), np.float32), (group, rows)), (n_groups, self.counts[0].shape[0]))
        return Splicing(self.genes, [dense(member @ each) for each in self.counts])

    def courses(self, order: Array, n_cells: Array | None = None) -> Array:
        """Layers × bins × genes, along these rows. Where they are pools, each has ``n_cells``."""
        n_cells = np.ones(len(order)) if n_cells is None else n_cells
        n_bins = int(np.clip(n_cells.sum() // _CELLS_IN_A_BIN, *_BINS))
        share = (np.cumsum(n_cells) - n_cells / 2) / max(n_cells.sum(), 1)
        filled, bin_ = np.unique((share * n_bins).astype(int)[n_cells > 0], return_inverse=True)
        sums = np.array(self.pooled(bin_, len(filled), order[n_cells > 0]).counts, float)
        # Each layer has its own depth, since the share of reads in introns differs between cells. A gene has the same
        # part in both depths, or they would drift apart where it changes.
        totals = sums.sum(axis=1)
        depth = sums @ (totals[::-1] / np.maximum(totals.sum(axis=0), 1e-30))[:, :, None]
        return sums / np.maximum(depth, 1e-30)

    def held_out_lead(self, rows: Array, by_fold: Array, fold_of_gene: Array, *, closed: bool = False) -> Lead:
        """Each gene has these cells in the order that was fitted without it. ``by_fold`` is those cells × folds."""
        courses = [self.courses(rows[np.argsort(time, kind="stable")]) for time in by_fold.T]
        own = np.array(courses)[fold_of_gene[self.genes], :, :, np.arange(len(self.genes))]
        return lead_of(own.transpose(1, 2, 0), closed=closed)


def lead_of(courses: Array, *, closed: bool = False) -> Lead:
    """``courses`` is (unspliced, spliced) × bins × genes. The last bin of a ``closed`` path leads to the first."""
    if courses.shape[1] < _BINS[0]:
        return Lead(np.zeros(courses.shape[2]), courses[0], np.ones(courses.shape[2]))
    unspliced, spliced = _unit(courses[0]), _unit(courses[1])
    steps = unspliced * np.roll(spliced, -1, axis=0) - spliced * np.roll(unspliced, -1, axis=0)
    area = steps[: None if closed else -1].sum(axis=0) / 2
    freedom = len(spliced) - 2
    by_chance = 1 / np.sqrt(1 + freedom / stdtrit(freedom, _BY_CHANCE) ** 2)
    votes = (np.sum(unspliced * spliced, axis=0) > max(_ONE_COURSE, by_chance)) & (
        np.abs(area) > 1e-6
    )  # less is rounding
    noise = np.linalg.norm(np.diff(unspliced - spliced, 2, axis=0), axis=0)
    return Lead(area * votes, _unit(unspliced + spliced), noise)


def _unit(courses: Array) -> Array:
    centred = courses - courses.mean(axis=0)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-30)


def _modules(courses: Array) -> Array:
    """The gene that is like the most others gathers them, and then the next of those that are left."""
    likeness = courses.T.astype(np.float32) @ courses.astype(np.float32)
    alike = likeness > _ONE_MODULE
    module, count = np.full(len(alike), -1), 0
    for gene in np.argsort(-np.sum(likeness, axis=1, where=alike), kind="stable"):
        if module[gene] < 0:
            module[alike[gene] & (module < 0)] = count
            count += 1
    return module


def _seen_and_total(block: Block) -> Array:
    _, indices, data = nonzeros(block)
    return np.array([np.bincount(indices, values, block.shape[1]) for values in (data > 0, data)])
