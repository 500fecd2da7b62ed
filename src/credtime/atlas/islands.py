"""Islands of cells that are no part of the root's process.

A later stage goes on from where the process stops, and another batch runs beside it. An end has something that leads
up to it: somewhere, the process's cells have gone part of the way in the genes that set it apart, and that part makes
up for the gap. Any other island beyond a wide gap is foreign.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.atlas.belonging import FEWEST_CELLS, moderated_sd
from credtime.engine.contract import Hints
from credtime.engine.neighbourhoods import Neighbourhoods, means_over
from credtime.numerics.groups import group_means, renumbered
from credtime.numerics.neighbours import closest, nearest
from credtime.numerics.pca import leading_axes
from credtime.prepare.cells import Cells
from credtime.runtime.blocks import dense

_FAR = 3.0  # times the noise: a narrower gap parts nothing, and cells that reach less far are one state
_ALLOWED, _THIN = 0.1, 200  # of the process's length, a gap may go unexplained, and this more over the number of cells
_BY_CHANCE = 0.35  # any varied process has cells that lack this much of what an island lacks
_STEPPING_STONE = 0.02  # of the cells: a smaller island may be doublets, and leads to no other
_MOST_TIMES = 20
_SHORE = 15  # cells that stand for an island's near side
_MARKERS = 20
_FAR_END = 0.7  # of the farthest that the process gets from its start
_KEPT = (1.4, 0.85)  # of that change: in an island that is one state, and in one that is a process itself
_ALONGSIDE = 0.12  # of the process's variance along its main axis: an island with as much is a shifted copy


def find_islands(hoods: Neighbourhoods) -> Array:
    """Each cell's island: cells are linked if each is the other's neighbour. A few stray ones join the nearest."""
    n_cells, k = hoods.after.shape
    starts = np.arange(n_cells + 1) * k
    links = sparse.csr_array((np.ones(n_cells * k, bool), hoods.after.ravel(), starts), (n_cells, n_cells))
    island = csgraph.connected_components(links.multiply(links.T), directed=False)[1]
    sizes = np.bincount(island)
    is_stray = sizes[island] < min(FEWEST_CELLS, sizes.max())
    places = hoods.places
    island[is_stray] = island[~is_stray][closest(places[is_stray], places[~is_stray])]
    return renumbered(island)


def foreign_islands(sample: Cells, hoods: Neighbourhoods, island: Array, hints: Hints) -> Array:
    """A mask of the islands. With no root, the process is that of the largest."""
    is_tied = _tied_by_hints(island, hints)
    if is_tied.all():
        return ~is_tied
    coast = _Coast(sample, hoods, hints.root)
    while not is_tied.all() and not any(coast.is_process(island == each) for each in np.flatnonzero(is_tied)):
        apart = np.flatnonzero(~is_tied[island])
        is_tied[island[apart[np.square(coast.ways(apart, is_tied[island])).sum(axis=1).argmin()]]] = True
    process = is_tied.copy()
    while found := [each for each in np.flatnonzero(~is_tied) if coast.leads_to(process[island], island == each)]:
        is_tied[found] = True
        process[found] = np.bincount(island)[found] > _STEPPING_STONE * len(island)
    return ~is_tied


def _tied_by_hints(island: Array, hints: Hints) -> Array:
    """Those with much of the root, of a named end or of one time of collection."""
    sizes = np.bincount(island)
    named = hints.named if hints.root is not None else [*hints.named, island == sizes.argmax()]
    if hints.capture is not None:
        codes = pd.factorize(hints.capture)[0]
        if codes.max() >= _MOST_TIMES:
            codes = pd.factorize(pd.qcut(hints.capture, _MOST_TIMES, duplicates="drop"))[0]
        named = [*named, *(codes == code for code in range(codes.max() + 1))]
    shares = np.array([np.bincount(island[cells], minlength=len(sizes)) / cells.sum() for cells in named])
    return np.asarray((shares >= np.minimum(shares.max(axis=1, keepdims=True), 0.3)).any(axis=0))


class _Coast:
    """Cells are given as masks."""

    def __init__(self, sample: Cells, hoods: Neighbourhoods, root: Array | None) -> None:
        self.places, self.hoods = hoods.places, hoods
        self.start = None if root is None else np.median(self.places[root], axis=0)
        self.is_drawn = sample.is_drawn
        self.features = sample.matrix if len(sample.genes) else sample.embedded

    def length(self, cells: Array) -> float:
        places = self.places[cells]
        remote = np.argsort(np.square(places - places.mean(axis=0)).sum(axis=1), kind="stable")[-1 - len(places) // 50]
        return float(np.quantile(np.linalg.norm(places - places[remote], axis=1), 0.98))

    def is_process(self, cells: Array) -> bool:
        return self.length(cells) > self._far(cells)

    def _far(self, cells: Array) -> float:
        return _FAR * float(np.sqrt(np.median(self.hoods.noise[cells])))

    def ways(self, cells: Array, process: Array) -> Array:
        """To each of these cells from the process. Its nearest few, which may be doublets, do not count."""
        places, others = self.places[cells], self.places[process]
        return places - others[nearest(places, others, 1 + min(len(others) // 100, 2 * _SHORE))[:, -1]]

    def leads_to(self, process: Array, island: Array) -> bool:
        ways = self.ways(island, process)
        shore = np.argsort(np.linalg.norm(ways, axis=1), kind="stable")[:_SHORE]
        way, shore = np.median(ways[shore], axis=0), np.flatnonzero(island)[shore]
        gap = np.linalg.norm(way) + 1e-30
        unexplained = gap / self.length(process) - _ALLOWED - _THIN / np.sum(process | island)
        return bool(
            gap < self._far(process)
            or unexplained < 0
            or self._goes_on(process, island, self.places[shore].mean(axis=0), way)
            or self._is_copy(process, island)
            or unexplained < self._lead(process, shore, island.sum())
            or (self.is_drawn[island].mean() < 0.5 and self._is_offshoot(process, shore))
        )

    def _goes_on(self, process: Array, island: Array, shore: Array, way: Array) -> bool:
        """Whether it lies off a far end of the process, and keeps all that has changed on the way there."""
        places, end = self.places[process], shore - way
        start = places[np.square(places - end).sum(axis=1).argmax()] if self.start is None else self.start
        course = end - start
        is_far = np.linalg.norm(course) > _FAR_END * np.quantile(np.linalg.norm(places - start, axis=1), 0.98)
        return bool(is_far and (shore - start) @ course > _KEPT[self.is_process(island)] * (course @ course))

    def _lead(self, process: Array, shore: Array, n_cells: int) -> float:
        """The share of the way that the process's foremost cells have come, in the island's high or low markers.

        An island of many cells needs more of them, since doublets with it are commoner.
        """
        mean = dense(group_means(self.features, process.astype(int)))[1]
        there = dense(self.features[shore])
        difference = there.mean(axis=0) - mean
        variance = there.var(axis=0) + dense(self.features[np.flatnonzero(process)[:500]]).var(axis=0)
        score = difference / moderated_sd(variance)
        leads = [0.0]
        for sign, by_chance in ((1, 0), (-1, _BY_CHANCE)):
            markers = np.argsort(-sign * score, kind="stable")[: np.clip(len(score) // 6, 1, _MARKERS)]
            if (markers := markers[sign * score[markers] > 0]).size:
                local = means_over(dense(self.features[:, markers]), self.hoods.after[process])
                shares = np.quantile((local - mean[markers]) / difference[markers], 0.4, axis=1)
                leads.append(np.quantile(shares, 1 - np.clip(0.15 * n_cells / process.sum(), 0.005, 0.03)) - by_chance)
        return float(max(leads))

    def _is_offshoot(self, process: Array, shore: Array) -> bool:
        """Only the latest cells of a rare lineage can be gathered. They differ from its fork in a few genes alone."""
        there = self.places[shore].mean(axis=0, keepdims=True)
        fork = np.flatnonzero(process)[nearest(there, self.places[process], min(4 * _SHORE, process.sum()))[0]]
        groups = [dense(self.features[cells]) for cells in (shore, fork)]
        noise = sum(each.var(axis=0, ddof=1) / len(each) for each in groups)
        squares = np.sort(np.square(groups[0].mean(axis=0) - groups[1].mean(axis=0)) - noise)
        return bool(squares[-2 * _MARKERS :].sum() > 2 / 3 * squares.sum())

    def _is_copy(self, process: Array, island: Array) -> bool:
        """Whether the island holds the same process, as another batch does."""
        centred = self.places[process] - self.places[process].mean(axis=0)
        along = self.places @ leading_axes(centred.T @ centred, 1)
        return bool(along[island].var() > _ALONGSIDE * along[process].var())
