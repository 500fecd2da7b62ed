"""Find where one fold's lineages end: start from a tree that reaches every group of cells, and prune it.

An end must stand well clear of the rest of the tree, both against the noise and against how far neighbourhoods of
cells commonly stray from it. Real data strays further than noise alone would, and so needs a clearer end.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.islands import Islands
from credtime.models.trajectory.skeleton import Skeleton
from credtime.models.trajectory.states import Cloud, squared_distances, squared_norms, whitening
from credtime.models.trajectory.tree import Tree, floored, lay_out, refine
from credtime.runtime.machine import in_parallel

STRIDE, REACH = 1.5, 0.12  # of the search's curves: coarse, and too stiff to bend out to a cluster beside them
_FEWEST_CELLS, _SMALLEST_SHARE = 6, 0.003
_CLEAR = 4.2  # noise sd along the direction in which an end leaves the tree
# How far neighbourhoods stray from the tree, and how far an end must then lie from it. Noise alone strays 2.7 sd.
_STRAYS, _NEEDED = (2.7, 4.7), (4.4, 9.0)
_LEADING = 30  # coordinates in which that is measured
_LONG_ENOUGH = (0.33, 0.57)  # of the longest lineage: a shorter one may be variety among the root's cells
_PASSING = 0.55  # the clarity that an end loses if it looks like a passing state
# A lineage that gains its own cells little, in squared sd, may only cut the tail off a skewed module.
_OWN_GAIN, _MERE_TAIL = (4.0, 7.0), 0.7
_NOTICEABLE = 0.5  # the gain that may be dropped before the noise is measured again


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


def find_ends(folds: Sequence[Array], root: Array, most: int, strictness: float = 1) -> list[Search]:
    """For each fold's points, at most ``most`` ends with a clarity of ``strictness`` or more. ``root`` is a mask.

    Laying out and pruning take many small steps, in which threads would only wait for each other.
    """
    clouds = [Cloud(np.ascontiguousarray(points), np.zeros(points.shape[1])) for points in folds]
    skeletons = list(in_parallel(lambda cloud: Skeleton.of(cloud.points, np.flatnonzero(root)), clouds))
    drafts = [lay_out(each.outer_paths(), floored(each.covariance), STRIDE, least=2) for each in skeletons]
    trees = list(in_parallel(lambda fold: refine(clouds[fold], drafts[fold], 3, REACH), range(len(folds))))
    return [
        _pruned(cloud.points, skeleton, tree, root, most, strictness)
        for cloud, skeleton, tree in zip(clouds, skeletons, trees, strict=True)
    ]


def _pruned(points: Array, skeleton: Skeleton, tree: Tree, root: Array, most: int, strictness: float) -> Search:
    pruning = _Pruning(points, skeleton.smoothed, root, tree)
    while pruning.drop_unclear(strictness):
        pruning.measure_noise()
    n_clear = sum(pruning.end(lineage).clarity >= 1 for lineage in pruning.gains)
    while len(pruning.gains) > most:
        pruning.drop(pruning.least_useful(pruning.gains))
    ends = [pruning.end(lineage) for lineage in pruning.gains]
    return Search(skeleton, Islands.of(points, skeleton), ends, pruning.covariance, max(n_clear, 1))


class _Pruning:
    """A tree that loses lineages. Its states stay where they are, and the noise takes up what is lost."""

    def __init__(self, points: Array, smoothed: Array, root: Array, tree: Tree) -> None:
        self.points, self.smoothed, self.root, self.tree = points, smoothed, root, tree
        self.means = tree.states.means.astype(np.float32)
        self.misfit = squared_distances(points @ tree.states.whiten, self.means @ tree.states.whiten)
        self.state, self.passing = self.misfit.argmin(axis=1), tree.on.sum(axis=1)
        self.is_tip = np.isin(np.arange(len(self.means)), tree.tips)
        self.extent = np.linalg.norm(self.means[tree.tips] - self.means[0], axis=1).max() + 1e-30
        self.gains = {lineage: self._gain(lineage) for lineage in range(len(tree.tips))}  # of those that are left
        self.grown: set[int] = set()  # lineages whose gains have risen since they were worked out
        self.measure_noise()

    def least_useful(self, among: Collection[int]) -> int:
        while (lineage := min(among, key=self.gains.__getitem__)) in self.grown:
            self._renew(lineage)
        return lineage

    def drop_unclear(self, strictness: float) -> bool:
        """Try each lineage once, the least useful first, so that its cells then count for its neighbour."""
        waiting, n_before, unmeasured = set(self.gains), len(self.gains), 0.0
        while waiting and len(self.gains) > 1:
            lineage = self.least_useful(waiting)
            waiting.remove(lineage)
            if self.end(lineage, strictness).clarity < strictness:
                unmeasured += self.gains[lineage]
                self.drop(lineage)
            if unmeasured > _NOTICEABLE:
                unmeasured = 0
                self.measure_noise()
        return len(self.gains) < n_before

    def drop(self, lineage: int) -> None:
        cells, rest = self._split(lineage)
        self.state[cells] = rest[self.misfit.take(cells, axis=0).take(rest, axis=1).argmin(axis=1)]
        self.passing -= self.tree.on[:, lineage]
        del self.gains[lineage]
        changed = np.concatenate([self.state[cells], self.tree.routes[lineage]])
        heirs = self.tree.on[changed[self.passing[changed] == 1]].any(axis=0)
        self.grown.update(np.flatnonzero(heirs).tolist())

    def measure_noise(self) -> None:
        residuals = self.points - self.means.take(self.state, axis=0)
        n_cells, size = residuals.shape
        self.covariance = floored(residuals.T @ residuals / max(n_cells - size, n_cells / 2))
        self.whiten = whitening(self.covariance)
        leading = self.whiten[:, :_LEADING]
        strayed = squared_distances(self.means[self.passing > 0] @ leading, self.smoothed[:1000] @ leading).min(axis=0)
        self.strays = np.sqrt(np.sort(strayed.clip(0))[3 * len(strayed) // 4])

    def end(self, lineage: int, wanted: float = 0) -> End:
        """A clarity under the ``wanted`` one is not worked out in full."""
        if lineage in self.grown:
            self._renew(lineage)
        (cells, rest), route, n_cells = self._split(lineage), self.tree.routes[lineage], len(self.points)
        fork = route[self.passing[route] > 1].max(initial=0)
        outwards = self.points[cells] @ (self.means[route[-1]] - self.means[fork])
        cells = cells[np.lexsort((outwards, self.state[cells]))[::-1]]
        n_last = min(len(cells), max(min(len(cells) // 5, n_cells // 50), n_cells // 300, 5))
        is_enough = len(cells) >= max(_FEWEST_CELLS, _SMALLEST_SHARE * n_cells)
        is_start = self.root[cells[:n_last]].sum() > n_last / 2
        clarity = self._clarity(cells[:n_last], rest, wanted) if is_enough and not is_start else 0.0
        clarity *= float(np.interp(self.gains[lineage] * n_cells / max(len(cells), 1), _OWN_GAIN, (_MERE_TAIL, 1)))
        return End(self.means[route], cells, n_last, clarity, self.gains[lineage])

    def _clarity(self, last: Array, rest: Array, wanted: float) -> float:
        tip = self.points[last].mean(axis=0)
        offsets = tip - self.means[rest]
        gap = offsets[squared_norms(offsets).argmin()]  # the end's own programme
        along_gap = gap @ gap / np.sqrt(gap @ self.covariance @ gap + 1e-30)
        apart = np.sqrt(squared_norms(offsets @ self.whiten).min())
        clear = min(along_gap / _CLEAR, apart / np.interp(self.strays, _STRAYS, _NEEDED))
        if clear < wanted:  # the rest can only lower it
            return float(clear)
        length = np.interp(np.linalg.norm(tip - self.means[0]) / self.extent, _LONG_ENOUGH, (0, 1))
        to_other_ends = gap - offsets[self.is_tip[rest]]
        return float(clear * length * (1 - _PASSING * _on_the_way(gap, to_other_ends)))

    def _renew(self, lineage: int) -> None:
        self.gains[lineage] = self._gain(lineage)
        self.grown.remove(lineage)

    def _gain(self, lineage: int) -> float:
        cells, rest = self._split(lineage)
        without = self.misfit.take(cells, axis=0).T[rest].min(axis=0)
        return float((without - self.misfit[cells, self.state[cells]]).sum() / len(self.points))

    def _split(self, lineage: int) -> tuple[Array, Array]:
        """The cells on a lineage's own states, and the states that would be left without it."""
        own = self.tree.on[:, lineage] & (self.passing == 1)
        own[0] = False
        return np.flatnonzero(own.take(self.state)), np.flatnonzero((self.passing > 0) & ~own)


def _on_the_way(gap: Array, to_other_ends: Array) -> float:
    """From 0 to 1: whether another end lies in this direction, and about as far along it or further."""
    along = to_other_ends @ gap / (np.linalg.norm(gap) + 1e-9)
    cosine, reach = along / (np.linalg.norm(to_other_ends, axis=1) + 1e-9), along / (np.linalg.norm(gap) + 1e-9)
    return float((np.interp(cosine, (0.38, 0.6), (0, 1)) * np.interp(reach, (0.6, 0.95), (0, 1))).max(initial=0))
