"""Which of several starts lead into one process, and which cells each process has."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.models.trajectory.geodesics import Geodesics
from credtime.models.trajectory.loops import MEETING


def find_parts(points: Array, starts: Mapping[str, Array]) -> list[tuple[list[str], Array]]:
    """The names of each process's starts, and the positions of its cells. A cell goes with the nearest start."""
    names = list(starts)
    if len(names) == 1:
        return [(names, np.arange(len(points)))]
    geodesics = Geodesics.of(points, list(starts.values()))
    meet = np.zeros((len(names),) * 2, bool)
    for pair in combinations(range(len(names)), 2):
        if _are_alike(geodesics, geodesics.starts[list(pair)]):
            first, second = (names[number] for number in pair)
            raise InputError(
                f"root: {first!r} and {second!r} are one state: their cells are alike. Give them as a list."
            )
        meet[pair] = _lead_together(geodesics, pair)
    n_parts, part = csgraph.connected_components(meet, directed=False)
    of_cell = part[geodesics.territory]
    for own, cells in zip(part, starts.values(), strict=True):
        of_cell[cells] = own
    return [
        ([names[i] for i in np.flatnonzero(part == each)], np.flatnonzero(of_cell == each)) for each in range(n_parts)
    ]


def _are_alike(geodesics: Geodesics, cells: Array) -> bool:
    """Whether two smoothed cells are nearer to each other than their neighbours are to them."""
    gap = np.square(np.subtract(*geodesics.graph.points[cells])).sum()
    return bool(gap <= geodesics.hoods.noise[geodesics.hoods.before[cells]].mean())


def _lead_together(geodesics: Geodesics, pair: tuple[int, ...]) -> bool:
    """Processes that touch only where they begin are separate. At a merge, one start's cells run out."""
    links = geodesics.links
    sides = np.sort(geodesics.territory[links], axis=0)
    border = links.compress((sides[0] == pair[0]) & (sides[1] == pair[1]), axis=1)
    if border.shape[1] < MEETING * geodesics.n_neighbours:
        return False
    depth = min(np.quantile(geodesics.height[geodesics.territory == each], 0.95) for each in pair)
    return bool(np.quantile(geodesics.height[border], 0.9) > depth / 2)
