"""Routes that part and meet again: the loops of the Reeb graph of the distance from the start."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.engine.graph import way_to
from credtime.models.trajectory.geodesics import Geodesics

_APART = 0.25  # of the greatest height: two routes must keep apart for this long
_BANDS = 9
MEETING = 2.0  # links between the routes where they meet, in neighbourhoods


def find_loops(geodesics: Geodesics) -> list[Array]:
    """Closed paths, each out from the start by one route and back by another."""
    height = geodesics.height / (geodesics.height.max() + 1e-30)
    links = geodesics.links
    loops: list[Array] = []
    is_met = np.zeros(len(height), bool)
    for low in np.linspace(0, 1 - _APART, _BANDS):
        route = _routes_through(geodesics, links, (height - low) / _APART)
        crossing = links[:, route[links[0]] != route[links[1]]]
        for pair in combinations(np.unique(route[route >= 0]), 2):
            meeting = crossing[:, np.isin(route[crossing], pair).all(axis=0)]
            if meeting.shape[1] >= MEETING * geodesics.n_neighbours and is_met[meeting].mean() < 0.5:
                is_met[meeting] = True
                out, back = meeting[:, np.argsort(height[meeting].sum(axis=0))[geodesics.n_neighbours // 2]]
                way = way_to(out, geodesics.shortcut) + way_to(back, geodesics.shortcut)[::-1]
                loops.append(geodesics.path_along(way))
    return loops


def _routes_through(geodesics: Geodesics, links: Array, level: Array) -> Array:
    """Which of the separate ways through a band each cell is on or has come by, or -1. ``level`` is 0 to 1 in it."""
    n_cells, inside = len(level), (level >= 0) & (level <= 1)
    within = links[:, inside[links].all(axis=0)]
    graph = sparse.csr_array((np.ones(within.shape[1], bool), tuple(within)), shape=(n_cells, n_cells))
    piece = csgraph.connected_components(graph, directed=False)[1]
    # A way has cells all through the band. A gap, or a few stray cells, is none.
    thirds = np.zeros((piece.max() + 1, 3))
    np.add.at(thirds, (piece[inside], np.minimum(3 * level[inside], 2).astype(int)), 1)
    is_way = (thirds.min(axis=1) > 0) & (thirds.sum(axis=1) >= 2 * geodesics.n_neighbours)
    ancestor = np.where(level > 1, geodesics.shortcut, np.arange(n_cells))
    while (level[ancestor] > 1).any():
        ancestor = ancestor[ancestor]
    return np.where(is_way[piece], piece, -1)[ancestor]
