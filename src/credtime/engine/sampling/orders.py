"""Orders of cells on a grid of time: guesses from which to start a fit, and whether several fits agree on one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.engine.graph import NeighbourGraph
from credtime.engine.grid import midpoints
from credtime.numerics.pca import principal_scores
from credtime.numerics.ranks import ranks
from credtime.runtime.machine import in_parallel

_SAME_ORDER = 0.85
_RIVAL_GAP = 4.0

T = TypeVar("T")


class Search(NamedTuple):
    """How the best of many starts compares with the others."""

    agreeing: int  # starts that reached the best order, itself included
    gap: float  # in log density, to the best different order; infinite where there was none
    correlation: float  # of that order with the best

    @property
    def measures(self) -> dict[str, float]:
        return {"starts_agreeing": self.agreeing} | ({"rival_gap": self.gap} if np.isfinite(self.gap) else {})

    @property
    def is_rivalled(self) -> bool:
        return self.gap < _RIVAL_GAP


def time_prior(n_states: int) -> Array:
    """The thesis's prior on a cell's time, N(0.5, 1) cut to [0, 1], as log probabilities of the grid's states."""
    log_prior = -0.5 * (midpoints(n_states) - 0.5) ** 2
    return (log_prior - np.log(np.exp(log_prior).sum())).astype(np.float32)


def moments(weights: Array) -> tuple[Array, Array]:
    """The mean and sd of each cell's distribution over the grid."""
    time = midpoints(weights.shape[1])
    mean = weights @ time
    return mean, np.sqrt(np.einsum("cs,cs->c", weights, (time - mean[:, None]) ** 2))


def facing_like(draws: Array, best: Array, mirror: Callable[[Array], Array]) -> Array:
    """Chain × draw of curves, each running the way that ``best`` does. With little signal, a chain can turn round."""
    backwards = (draws * (best - mirror(best))).sum(axis=(2, 3)) < 0
    return np.where(backwards[:, :, None, None], mirror(draws), draws)


def compare_orders(times: Sequence[Array], log_densities: Sequence[float], *, directed: bool) -> Search:
    """Compare fits, of which the best comes first. Unless ``directed``, an order is the same as its reverse."""
    correlation = np.nan_to_num(np.corrcoef([ranks(time) for time in times])[0])
    correlation = correlation if directed else np.abs(correlation)
    different = np.flatnonzero(correlation < _SAME_ORDER)
    if not len(different):
        return Search(len(times), np.inf, 1.0)
    return Search(
        len(times) - len(different), log_densities[0] - log_densities[different[0]], float(correlation[different[0]])
    )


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
    return [ranks(score) for score in scores[:n]]


def along_graph(points: Array, n_neighbours: int) -> Array:
    """How much nearer each cell is to one end of the neighbours' graph than to the other. This follows any winding."""
    lengths = NeighbourGraph.of(points, n_neighbours).lengths

    def from_farthest(distance: Array) -> Array:
        return csgraph.dijkstra(lengths, directed=False, indices=int(distance.argmax()))

    from_middle = from_farthest(-np.square(points - points.mean(axis=0)).sum(axis=1))
    from_start = from_farthest(from_middle)
    return from_start - from_farthest(from_start)
