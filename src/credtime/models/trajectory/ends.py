"""Find where one fold's lineages end: start from a tree that reaches every group of cells, and prune it.

An end must stand well clear of the rest of the tree, both against the noise and against how far neighbourhoods of
cells commonly stray from it. Real data strays further than noise alone would, and so needs a clearer end.
"""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.islands import Islands
from credtime.models.trajectory.skeleton import Skeleton
from credtime.models.trajectory.states import Cloud, squared_distances, whitening
from credtime.models.trajectory.tree import Tree, floored, lay_out, refine

STRIDE, REACH = 1.5, 0.12  # of the search's curves: coarse, and too stiff to bend out to a cluster beside them
_FEWEST_CELLS, _SMALLEST_SHARE = 6, 0.003
_CLEAR = 4.0  # noise sd along the direction in which an end leaves the tree
_CLEAR_OF_STRAYS = 2.0
_FULL_LENGTH = 0.6  # of the longest lineage. A shorter one may be variety among the root's cells, and must be clearer
_SHARED_PROGRAMME = 0.8  # another lineage that goes this far in an end's direction makes it a passing state


@dataclass(frozen=True)
class End:
    """A lineage of one fold's search."""

    path: Array
    cells: Array  # those on its own states, the latest first
    n_last: int  # how many of them stand for the end itself
    clarity: float  # 1 where it is only just an end
    gain: float  # what it takes off the cells' mean squared distance to the tree

    @property
    def last(self) -> Array:
        return self.cells[: self.n_last]


@dataclass(frozen=True)
class Search:
    skeleton: Skeleton
    islands: Islands
    ends: list[End]
    covariance: Array
    n_clear: int  # the ends that there would be with no limit


def find_ends(points: Array, root: Array, most: int, strictness: float = 1) -> Search:
    """At most ``most`` ends, each with a clarity of ``strictness`` or more. ``root`` is a mask."""
    skeleton = Skeleton.of(points, np.flatnonzero(root))
    tree = lay_out(skeleton.outer_paths(), floored(skeleton.covariance), STRIDE, least=2)
    tree = refine(Cloud(points, np.zeros(points.shape[1])), tree, 3, REACH)
    pruning = _Pruning(points, skeleton.smoothed, root, tree)
    n_clear = 0
    while len(pruning.kept) > 1:
        # The least useful goes first, and its cells then count for its neighbour.
        by_gain = sorted(pruning.kept, key=pruning.gain)
        unclear = next((lineage for lineage in by_gain if pruning.end(lineage).clarity < strictness), None)
        if unclear is None and not n_clear:
            n_clear = sum(pruning.end(lineage).clarity >= 1 for lineage in by_gain)
        if unclear is None and len(by_gain) <= most:
            break
        pruning.drop(by_gain[0] if unclear is None else unclear)
    ends = [pruning.end(lineage) for lineage in pruning.kept]
    return Search(skeleton, Islands.of(points, skeleton), ends, pruning.covariance, max(n_clear, 1))


class _Pruning:
    """A tree that loses lineages. Its states stay where they are, and the noise takes up what is lost."""

    def __init__(self, points: Array, smoothed: Array, root: Array, tree: Tree) -> None:
        self.points, self.smoothed, self.root, self.tree = points, smoothed, root, tree
        self.means, self.misfit = tree.states.means.astype(np.float32), tree.states.misfit(points)
        self.state, self.kept = self.misfit.argmin(axis=1), list(range(len(tree.tips)))
        self.extent = np.linalg.norm(self.means[tree.tips] - self.means[0], axis=1).max() + 1e-30
        self._measure()

    def drop(self, lineage: int) -> None:
        cells, rest = self._split(lineage)
        self.state[cells] = rest[self.misfit[np.ix_(cells, rest)].argmin(axis=1)]
        self.kept.remove(lineage)
        self._measure()

    def gain(self, lineage: int) -> float:
        cells, rest = self._split(lineage)
        without = self.misfit[np.ix_(cells, rest)].min(axis=1)
        return float((without - self.misfit[cells, self.state[cells]]).sum() / len(self.points))

    def end(self, lineage: int) -> End:
        (cells, _), route, n_cells = self._split(lineage), self.tree.routes[lineage], len(self.points)
        fork = route[self.passing[route] > 1].max(initial=0)
        outwards = self.points[cells] @ (self.means[route[-1]] - self.means[fork])
        cells = cells[np.lexsort((outwards, self.state[cells]))[::-1]]
        n_last = min(len(cells), max(min(len(cells) // 5, n_cells // 50), n_cells // 300, 5))
        is_enough = len(cells) >= max(_FEWEST_CELLS, _SMALLEST_SHARE * n_cells)
        is_start = self.root[cells[:n_last]].sum() > n_last / 2
        clarity = self._clarity(lineage, cells[:n_last]) if is_enough and not is_start else 0.0
        return End(self.means[route], cells, n_last, clarity, self.gain(lineage))

    def _clarity(self, lineage: int, last: Array) -> float:
        rest, tip = self._split(lineage)[1], self.points[last].mean(axis=0)
        offsets = tip - self.means[rest]
        nearest = np.linalg.norm(offsets, axis=1).argmin()
        gap = offsets[nearest]  # the end's own programme
        along_gap = gap @ gap / np.sqrt(gap @ self.covariance @ gap + 1e-30)
        against_strays = np.linalg.norm(offsets @ self.whiten, axis=1).min() / self.strays
        length = min(np.linalg.norm(tip - self.means[0]) / self.extent / _FULL_LENGTH, 1)
        held = self.tree.states.prior[rest] * len(self.points) > 2
        shared = ((gap - offsets[held]) @ gap).max(initial=0) / (gap @ gap + 1e-30)
        clear = length * min(along_gap / _CLEAR, against_strays / _CLEAR_OF_STRAYS)
        return float(min(clear, (1 - shared) / (1 - _SHARED_PROGRAMME)))

    def _split(self, lineage: int) -> tuple[Array, Array]:
        """The cells on a lineage's own states, and the states that would be left without it."""
        own = self.tree.on[:, lineage] & (self.passing == 1)
        own[0] = False
        return np.flatnonzero(own[self.state]), np.flatnonzero((self.passing > 0) & ~own)

    def _measure(self) -> None:
        self.passing = self.tree.on[:, self.kept].sum(axis=1)
        residuals = self.points - self.means[self.state]
        n_cells, size = residuals.shape
        self.covariance = floored(residuals.T @ residuals / max(n_cells - size, n_cells / 2))
        self.whiten = whitening(self.covariance)
        strayed = squared_distances(self.smoothed[:1000] @ self.whiten, self.means[self.passing > 0] @ self.whiten)
        self.strays = np.sqrt(np.quantile(strayed.min(axis=1), 0.75)) + 1e-30
