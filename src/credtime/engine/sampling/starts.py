"""Guesses at the cells' order from which to start a fit, and the contest between the fits."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.engine.graph import Graph
from credtime.engine.sampling.orders import even_ranks
from credtime.numerics.pca import principal_scores
from credtime.runtime.machine import in_parallel

T = TypeVar("T")


def best_first(improve: Callable[[T], T], tried: Sequence[T], score: Callable[[T], float]) -> list[T]:
    """One round of a contest: improve every entry, on all threads, and rank them."""
    return sorted(in_parallel(improve, tried), key=score, reverse=True)


def first_guesses(points: Array, n: int, rng: np.random.Generator) -> list[Array]:
    """Orders along the first component, round the arch of the first two, and along random mixtures of the first few."""
    components = principal_scores(points / (points.std(axis=0, dtype=float) + 1e-9), 4)
    components *= np.where(np.sum(components**3, axis=0) < 0, -1, 1)
    scores = [components[:, 0]]
    if components.shape[1] > 1:
        across, up = (components[:, :2] / components[:, :2].std(axis=0)).T
        scores += [(np.arctan2(up, across) - cut) % (2 * np.pi) for cut in np.pi * np.array([0.5, -0.5, 0, 1])]
    scores += list(rng.standard_normal((n, components.shape[1])) @ components.T)
    return [even_ranks(score) for score in scores[:n]]


def along_graph(points: Array, n_neighbours: int) -> Array:
    """How much nearer each cell is to one end of the neighbours' graph than to the other. This follows any winding."""
    lengths = Graph.of(points, n_neighbours).lengths

    def from_farthest(distance: Array) -> Array:
        return csgraph.dijkstra(lengths, directed=False, indices=int(distance.argmax()))

    from_middle = from_farthest(-np.square(points - points.mean(axis=0)).sum(axis=1))
    from_start = from_farthest(from_middle)
    return from_start - from_farthest(from_start)
