"""The evidence for each end of a tree, found by dropping the weakest, one at a time.

An end's last cells lie some number of noise sd from the rest of the tree, and may have markers that are higher there
than anywhere else. The evidence is the sum of the two, over what the cells' unexplained variety would give by itself.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.models.trajectory.curves import floored
from credtime.models.trajectory.tree import Tree
from credtime.numerics.distances import squared_distances, squared_norms
from credtime.numerics.whitening import noise_whitening
from credtime.runtime.blocks import Block, dense, squared

# An end is firm at this many noise sd, times the ratio of the largest variance that the tree leaves to the median.
_CLEAR, _VARIETY = 3.2, (1.3, 3.0)
_FINEST = 0.1  # the least noise, where the first component's sd is 1: in nearly exact data, finer detail is no shape
_MARKERS, _MARKER_WEIGHT = 5, 0.4
_SHORT = 0.25  # of the longest path: a shorter one may be variety among the start's cells
_LAST_CELLS = 15
_CORNER = 8.0  # noise sd for which the two sides of a hairpin turn look like one twig


@dataclass(frozen=True)
class End:
    number: int  # of its path in the tree
    cells: Array  # those on its own states, the latest last
    n_last: int  # how many of them stand for the end itself
    evidence: float  # 1 where it is only just firm

    @property
    def last(self) -> Array:
        return self.cells[len(self.cells) - self.n_last :]


@dataclass(frozen=True)
class Genes:
    """The cells' logged values, with their squares."""

    values: Block
    squares: Block

    @classmethod
    def of(cls, logged: Block) -> "Genes":
        values = logged if sparse.issparse(logged) else logged - logged.mean(axis=0)  # a mean may dwarf the spread
        return cls(values, squared(values))

    def sums(self, cells: Array, group: Array, n_groups: int) -> Array:
        index = np.int32  # with a wider one, SciPy would copy the whole matrix
        where = group.astype(index), cells.astype(index)
        members = sparse.csr_array((np.ones(len(cells), np.float32), where), (n_groups, self.values.shape[0]))
        return dense(members @ self.values)


@dataclass(frozen=True)
class Trial:
    """A tree to every possible end, among some of the cells."""

    tree: Tree
    heights: Array  # each tip's distance from the start
    points: Array
    rows: Array  # the cells' positions among all
    fewest: int  # cells that an end must have


def rank_ends(trial: Trial, genes: Genes, n_given: int) -> tuple[list[End], list[End]]:
    """The first ``n_given`` ends, which stay, and the others as they were when they were dropped, the firmest first."""
    tree, pruning = trial.tree, _Pruning(trial, genes)
    waiting = {number: pruning.end(number) for number in range(n_given, len(tree.tips))}
    given: list[End] = []
    fresh, dropped, least = set(waiting), [], 0.0
    while waiting:
        weakest = min(waiting.values(), key=lambda end: end.evidence)
        if weakest.number not in fresh:  # the loss of others will have strengthened it, if anything
            waiting[weakest.number] = pruning.end(weakest.number)
            fresh.add(weakest.number)
            continue
        is_only = len(waiting) == 1 and not n_given and not tree.joins.size
        least = np.inf if is_only else max(least, weakest.evidence)
        if least >= 1 and not given:  # they are judged beside the firm ends
            given = [pruning.end(number) for number in range(n_given)]
        dropped.append(replace(weakest, evidence=least))
        pruning.drop(weakest.number)
        del waiting[weakest.number]
        fresh.clear()
    return given or [pruning.end(number) for number in range(n_given)], dropped[::-1]


class _Pruning:
    """A tree that loses paths. Its states stay where they are, and the noise takes up what is lost."""

    def __init__(self, trial: Trial, genes: Genes) -> None:
        tree, points, rows = trial.tree, trial.points, trial.rows
        self.tree, self.points, self.rows, self.genes, self.fewest = tree, points, rows, genes, trial.fewest
        self.heights = trial.heights
        self.means = tree.states.means.astype(np.float32)
        self.misfit = tree.states.misfit(points)
        self.state = self.misfit.argmin(axis=1)
        self.passing = tree.on.sum(axis=1) + 2 * tree.on_loop
        self.passing[0] += 2  # the start belongs to no end
        self._measure_noise()
        left_over = np.linalg.eigvalsh(self.covariance)
        self.needed = _CLEAR * np.clip(left_over[-1] / np.median(left_over), *_VARIETY)

        self.counts = np.bincount(self.state, minlength=len(self.means))
        self.sums = genes.sums(rows, self.state, len(self.means))
        self.gene_means = self.sums.sum(axis=0) / len(points)
        total = np.isin(np.arange(genes.values.shape[0]), rows).astype(np.float32) @ genes.squares
        left = total - (1 / np.maximum(self.counts, 1)) @ np.square(self.sums)
        sd = np.sqrt(left.clip(0) / max(len(points) - np.count_nonzero(self.counts), len(points) / 3))
        self.gene_sd = np.hypot(sd, np.median(sd) / 2 if len(sd) else 0) + 1e-9  # a rare gene has almost none
        self.window = np.eye(len(self.means), dtype=np.float32)
        self.window[tuple(tree.links)] = self.window[tuple(tree.links[::-1])] = 0.5

    def end(self, number: int) -> End:
        own = self._own(number)
        cells, rest = np.flatnonzero(own[self.state]), np.flatnonzero((self.passing > 0) & ~own)
        if len(cells) < self.fewest:
            return End(number, self.rows[cells], len(cells), 1e-6 * len(cells))
        way = np.flatnonzero(self.tree.on[:, number])
        outwards = self.points[cells] @ (self.means[way[-1]] - self.means[way[~own[way]][-1]])
        cells = cells[np.lexsort((outwards, self.state[cells]))]
        n_cells = len(self.points)
        n_last = min(len(cells), max(min(len(cells) // 5, n_cells // 50), min(n_cells // 30, _LAST_CELLS), self.fewest))
        last = cells[-n_last:]
        clearance = self._distance(last, rest) + _MARKER_WEIGHT * self._markers(last, rest)
        clearance = max(clearance - _CORNER * self._turn(last, rest), 0.01 * clearance)
        length = self.heights[number] / (_SHORT * self.heights.max() + 1e-30)
        return End(number, self.rows[cells], n_last, clearance / self.needed * min(length, 1))

    def drop(self, number: int) -> None:
        own = self._own(number)
        self.passing -= self.tree.on[:, number]
        cells, rest = np.flatnonzero(own[self.state]), np.flatnonzero(self.passing)
        self.state[cells] = rest[self.misfit[cells][:, rest].argmin(axis=1)]
        heirs = rest[squared_distances(self.places[own], self.places[rest]).argmin(axis=1)]
        for state, heir in zip(np.flatnonzero(own), heirs, strict=True):
            self.sums[heir] += self.sums[state]
            self.counts[heir] += self.counts[state]
        if len(cells):
            self._measure_noise()

    def _own(self, number: int) -> Array:
        return self.tree.on[:, number] & (self.passing == 1)

    def _measure_noise(self) -> None:
        residuals = self.points - self.means.take(self.state, axis=0)
        n_cells, size = residuals.shape
        self.covariance = floored(residuals.T @ residuals / max(n_cells - size, n_cells / 2))
        lacking = max(_FINEST**2 - np.trace(self.covariance) / size, 0)
        self.whiten = noise_whitening(self.covariance + lacking * np.eye(size))
        self.places = self.means @ self.whiten

    def _distance(self, last: Array, rest: Array) -> float:
        """From the mean of these cells to the nearest of those states, less what the mean's own noise adds."""
        whitened = self.points[last] @ self.whiten
        noise = (whitened - self.places[self.state[last]]).var(axis=0, ddof=1).sum() / len(last)
        return float(np.sqrt(max(squared_norms(whitened.mean(axis=0) - self.places[rest]).min() - noise, 0)))

    def _turn(self, last: Array, rest: Array) -> float:
        """From 0 to 1, how directly every way leads back from these cells, as if the path turned round in them."""
        tip = self.points[last].mean(axis=0)
        fork = self.means[rest][squared_norms(self.means[rest] - tip).argmin()]
        offsets, outwards = self.means[rest] - fork, tip - fork
        reach = np.linalg.norm(offsets, axis=1) / (np.linalg.norm(outwards) + 1e-30)
        around = (reach > 1) & (reach < 2.5)
        if around.sum() < 2:
            return 0.0
        cosine = offsets[around] @ outwards / (reach[around] * (outwards @ outwards))
        return max(-float(cosine.max()), 0)

    def _markers(self, last: Array, rest: Array) -> float:
        """By how many sd the best few genes are higher in these cells than around any of those states."""
        level = np.full(len(last), 1 / len(last), np.float32) @ self.genes.values[self.rows[last]]
        genes = np.argsort((self.gene_means - level) / self.gene_sd)[: 12 * _MARKERS]
        window, prior = self.window[np.ix_(rest, rest)], 3  # cells at the mean, which steady a state that has few
        sums = window @ self.sums[np.ix_(rest, genes)] + prior * self.gene_means[genes]
        elsewhere = (sums / (window @ self.counts[rest] + prior)[:, None]).max(axis=0)
        return float(np.linalg.norm(np.sort((level[genes] - elsewhere) / self.gene_sd[genes])[-_MARKERS:].clip(0)))
