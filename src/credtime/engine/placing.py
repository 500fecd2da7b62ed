"""Every cell's own posterior, given draws of the curves."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.data.sampling import cell_keys as cell_keys
from credtime.engine.grid import midpoints, quantiles
from credtime.fit import N_DRAWS, Placement, affordable_draws

_MOST_DRAWS = 2000
_FEWEST_CURVES = 40
_CELLS_AT_ONCE = 2048


class Placed(NamedTuple):
    summary: Array  # cells × (mean, 2.5% point, 97.5% point)
    draws: Array


def thinned(draws: Array, n_cells: int = 5000) -> Array:
    """The chains' draws that place the cells, joined. The more cells, the less the curves vary and the fewer are used.

    The default is for projection, where the choice must not depend on how many cells there are.
    """
    n_chains, n_draws = draws.shape[:2]
    wanted = min(max(500_000 // n_cells, _FEWEST_CURVES) // n_chains, n_draws)
    return draws[:, np.linspace(0, n_draws - 1, wanted).round().astype(int)].reshape(-1, *draws.shape[2:])


def draws_per_curve(n_cells: int, n_curves: int) -> int:
    """Given the curves a cell's time is cheap to draw again, so small data gets more draws."""
    return affordable_draws(n_cells, n_curves, int(np.clip(600_000 / n_cells, N_DRAWS, _MOST_DRAWS)))


def place_cells(
    weigher: Callable[[slice], Callable[[Array], Array]], curves: Array, repeats: int, keys: Array
) -> Placed:
    """Draw ``repeats`` times for each curve. ``weigher(cells)(curve)`` is p(state | cell), as cells × states.

    The estimate and interval come from the mean of those weights, and so carry none of the draws' own noise.
    """
    summary, draws = np.empty((len(keys), 3)), np.empty((len(keys), len(curves) * repeats), np.float32)
    for cells in (slice(first, first + _CELLS_AT_ONCE) for first in range(0, len(keys), _CELLS_AT_ONCE)):
        weigh = weigher(cells)
        total: Array = np.zeros(weigh(curves[0]).shape)
        levels = _uniform(keys[cells], draws.shape[1]).reshape(-1, len(curves), repeats).transpose(1, 2, 0)
        drawn = np.empty(levels.shape, np.float32)
        for j, curve in enumerate(curves):
            weights = weigh(curve)
            total += weights
            for k in range(repeats):
                drawn[j, k] = quantiles(weights, np.ascontiguousarray(levels[j, k, :, None]))[:, 0]
        total /= total.sum(axis=1, keepdims=True)
        n_states = total.shape[1]
        draws[cells] = drawn.reshape(draws.shape[1], -1).T / n_states
        summary[cells, 0] = total @ midpoints(n_states)
        summary[cells, 1:] = quantiles(total.astype(np.float32), np.tile([0.025, 0.975], (len(total), 1))) / n_states
    return Placed(summary, draws)


def gather(parts: Iterable[Placed], n_cells: int, n_draws: int, n_chains: int) -> Placement:
    """Join the blocks' results as they come, so that the draws are never held twice."""
    summary, draws, done = np.empty((3, n_cells)), np.empty((n_cells, n_draws), np.float32), 0
    for part in parts:
        cells = slice(done, done := done + len(part.draws))
        summary[:, cells], draws[cells] = part.summary.T, part.draws
    time, lower, upper = summary
    return Placement(time, np.minimum(lower, time), np.maximum(upper, time), draws, n_chains)


def _uniform(keys: Array, n: int) -> Array:
    """SplitMix64, a generator whose every number follows from a seed and a count."""
    return (_mix(keys[:, None] + np.arange(1, n + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> 11) * 2.0**-53


def _mix(x: Array) -> Array:
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)
