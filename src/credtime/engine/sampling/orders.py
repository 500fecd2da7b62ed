"""Orders of cells on a grid of time, and whether several fits agree on one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.engine.grid import midpoints

MOST_STATES = 256

_SAME_ORDER = 0.85
_RIVAL_GAP = 4.0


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


def states_for(spacing: float) -> int:
    """A grid that is at least this fine, within reason."""
    return int(np.clip(np.ceil(1 / (8 * spacing + 1e-9)) * 8, 32, MOST_STATES))


def even_ranks(score: Array) -> Array:
    """Times on [0, 1], evenly spaced in the order of ``score``."""
    time = np.empty(len(score))
    time[np.argsort(score, kind="stable")] = midpoints(len(score))
    return time


def moments(weights: Array) -> tuple[Array, Array]:
    """The mean and sd of each cell's distribution over the grid."""
    time = midpoints(weights.shape[1])
    mean = weights @ time
    return mean, np.sqrt(np.einsum("cs,cs->c", weights, (time - mean[:, None]) ** 2))


def facing_like(draws: Array, best: Array, mirror: Callable[[Array], Array]) -> Array:
    """Chain × draw of curves, each running the way that ``best`` does. With little signal, a chain can turn round."""
    backwards = (draws * (best - mirror(best))).sum(axis=(2, 3)) < 0
    return np.where(backwards[:, :, None, None], mirror(draws), draws)


def compare_orders(times: Sequence[Array], heights: Sequence[float], *, directed: bool) -> Search:
    """Compare fits, of which the best comes first. Unless ``directed``, an order is the same as its reverse."""
    correlation = np.corrcoef([even_ranks(time) for time in times])[0]
    correlation = correlation if directed else np.abs(correlation)
    different = np.flatnonzero(correlation < _SAME_ORDER)
    if not len(different):
        return Search(len(times), np.inf, 1.0)
    return Search(len(times) - len(different), heights[0] - heights[different[0]], float(correlation[different[0]]))
