"""Where the paths from one start end: lay a tree to every possible end, prune it, and repeat on other cells.

The evidence for the k-th firmest end is averaged over the better half of the repeats, since a repeat can lose an end by
taking a way through it. The ends themselves are those of the repeat that agrees best with the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.curves import floored
from credtime.models.trajectory.geodesics import Geodesics
from credtime.models.trajectory.loops import find_loops
from credtime.models.trajectory.pruning import End, Genes, Trial, rank_ends
from credtime.models.trajectory.states import Cloud
from credtime.models.trajectory.tree import Tree, lay_out
from credtime.numerics.distances import distances, squared_distances
from credtime.runtime.machine import in_parallel

_CELLS_IN_ALL, _REPEATS = 16_000, (4, 10)  # a small sample is less steady, and cheaper to repeat
_ROUGH_REPEATS = 2
_KEPT = 0.8  # of the cells, in each repeat
_OUTLIERS = 6


@dataclass(frozen=True)
class Search:
    sample: Array  # the cells that were searched
    tree: Tree
    given: list[End]  # the tree's first paths
    ends: list[End]  # the others, the firmest first
    repeats: Sequence["Search"] = ()


def search(
    points: Array,
    genes: Genes,
    starts: Array,
    given: Sequence[Array],
    majority: float | None,
    rng: np.random.Generator,
    *,
    rough: bool = False,
) -> Search:
    """From the first of the cells ``starts``. The ``given`` paths are part of every tree.

    A loop must be found by this ``majority`` of the repeats. With none, no loops are sought.
    """
    n_cells, start = len(points), starts[0]
    count = _ROUGH_REPEATS if rough else int(np.clip(_CELLS_IN_ALL // n_cells, *_REPEATS))
    rest = np.delete(np.arange(n_cells), start)
    samples = [np.r_[start, np.sort(rng.permutation(rest)[: int(_KEPT * n_cells)])] for _ in range(count)]
    graphs = list(in_parallel(lambda rows: Geodesics.of(points[rows], [np.zeros(1, int)]), samples))
    loops = [] if majority is None else _agreed_loops(graphs, majority)

    def repeat(number: int) -> Search:
        return _search_once(graphs[number], samples[number], genes, loops, given, points[starts[1:]])

    repeats = list(in_parallel(repeat, range(count)))
    evidence = np.zeros((count, max(len(each.given + each.ends) for each in repeats)))
    for row, each in zip(evidence, repeats, strict=True):
        row[: len(each.given + each.ends)] = [end.evidence for end in each.given + each.ends]
    pooled = np.sort(evidence, axis=0)[count // 2 :].mean(axis=0)
    typical = _most_typical(repeats, int(np.sum(pooled[len(given) :] >= 1)), n_cells)
    ends = [replace(end, evidence=value) for end, value in zip(typical.given + typical.ends, pooled, strict=False)]
    others = [end for end in ends[len(given) :] if end.n_last]
    return Search(typical.sample, typical.tree, ends[: len(given)], others, repeats)


def _agreed_loops(graphs: Sequence[Geodesics], majority: float) -> list[Array]:
    """As many as this share of the graphs have. Most data has none, which the first few show."""
    may_differ, found = int((1 - majority) * len(graphs)), []
    for graph in graphs:
        found.append(find_loops(graph))
        if sum(not loops for loops in found) > may_differ:
            return []
    return sorted(found, key=len)[may_differ]


def _search_once(
    geodesics: Geodesics, rows: Array, genes: Genes, loops: Sequence[Array], given: Sequence[Array], other_starts: Array
) -> Search:
    points = geodesics.points
    cloud = Cloud.of(points)
    tips = list(geodesics.peaks())
    paths = [*given, *map(geodesics.path_to, tips)]
    residuals = points - geodesics.hoods.smoothed
    states = lay_out(paths, loops, floored(residuals.T @ residuals / len(points))).fitted_to(cloud).states

    # A short side branch of a broad trunk is no peak, but it lies far from the tree in a quiet direction.
    local = geodesics.local @ states.whiten
    distance = squared_distances(local, states.means.astype(np.float32) @ states.whiten).min(axis=1)
    for _ in range(max(_OUTLIERS, len(tips) // 2)):
        tips.append(int(distance.argmax()))
        paths.append(geodesics.path_to(tips[-1]))
        distance = np.minimum(distance, squared_distances(local, paths[-1] @ states.whiten).min(axis=1))

    tree = lay_out(paths, loops, states.covariance).fitted_to(cloud)
    to_others = distances(geodesics.hoods.smoothed[tips], other_starts).min(axis=1, initial=np.inf)
    heights = np.r_[np.full(len(given), geodesics.height.max()), np.minimum(geodesics.height[tips], to_others)]
    fewest = max(geodesics.n_neighbours // 2, 3)
    return Search(rows, tree, *rank_ends(Trial(tree, heights, points, rows, fewest), genes, len(given)))


def _most_typical(repeats: Sequence[Search], count: int, n_cells: int) -> Search:
    """The one whose first ``count`` ends are most often among the others' first."""
    agreement = np.zeros(len(repeats))
    has_enough = [sum(end.evidence >= 1 for end in each.ends) >= count for each in repeats]
    for number, each in enumerate(repeats):
        for other in repeats:
            held = (
                _shares_held([end.last for end in each.ends[:count]], other.ends[:count], n_cells) if count else [[0]]
            )
            agreement[number] += np.max(held, axis=1).sum()
    return repeats[np.lexsort((agreement, np.array(has_enough)))[-1]]


def _shares_held(groups: Sequence[Array], ends: Sequence[End], n_cells: int) -> Array:
    """Groups × ends: the share of each group's cells that lie on the end's own states."""
    own = np.zeros((n_cells, len(ends)), bool)
    for column, end in enumerate(ends):
        own[end.cells, column] = True
    return np.array([own[cells].sum(axis=0) / max(len(cells), 1) for cells in groups]).reshape(-1, len(ends))
