"""Place cells on each gene fold's track, and pool the draws."""

import numba
import numpy as np

from credtime.arrays import Array
from credtime.engine.grid import quantiles
from credtime.fit import central_interval
from credtime.models.trajectory.track import FATE_POWER, Track

_CELLS_AT_ONCE = 2048  # keeps cells × states in the cache


def place(
    tracks: list[Track], closed: bool, n_draws: int, points: list[Array], design: Array, blank: Array, keys: Array
) -> dict[str, Array]:
    """The fields of a `Placement` for these cells. A cell's result depends only on its own values and its key."""
    shape = len(keys), len(tracks)
    draws, by_fold = np.empty((*shape, n_draws), np.float32), np.empty(shape, np.float32)
    fates = np.empty((*shape, tracks[0].lineages.shape[1]), np.float32)
    strata = np.arange(n_draws) / n_draws
    for fold, track in enumerate(tracks):
        time, fate = _on_circle(track.time) if closed else track.time, track.fates.astype(np.float32)
        salted = keys + np.uint64(fold)
        for start in range(0, len(keys), _CELLS_AT_ONCE):
            at = slice(start, start + _CELLS_AT_ONCE)
            weights = track.posterior(points[fold][at], design[at], blank[at])
            by_fold[at, fold] = _phase(weights @ time) if closed else weights @ time
            fates[at, fold] = weights @ fate
            # One draw from each stratum of the posterior gives a steadier interval than free draws would.
            levels = strata + (salted[at, None] * np.uint64(0x9E3779B97F4A7C15)) / (2.0**64 * n_draws)
            _deal(quantiles(track.by_step(weights), levels), track.edges, salted[at], draws[at], fold)
    pooled = draws.reshape(len(keys), -1)
    if closed:
        pooled %= 1
        pooled[pooled == 1] = 0  # a tiny negative number rounds up
        time = mean_phase(by_fold)
        lower, upper = (time + central_interval((pooled - time[:, None] + 0.5) % 1 - 0.5)) % 1
    else:
        time = by_fold.mean(axis=1, dtype=np.float64)
        lower, upper = central_interval(pooled)
        lower, upper = np.minimum(lower, time), np.maximum(upper, time)
    return {"time": time, "lower": lower, "upper": upper, "draws": pooled, "by_fold": by_fold, "fates_by_fold": fates}


def pooled_fates(by_fold: Array) -> Array:
    """Cells × lineages. A mean over folds is too timid: each saw only some genes, and put the split a little apart."""
    odds = by_fold.mean(axis=1, dtype=np.float64) ** FATE_POWER
    return odds / odds.sum(axis=1, keepdims=True)


def mean_phase(phases: Array) -> Array:
    """The circular mean over the last axis, on [0, 1)."""
    return _phase(_on_circle(phases).mean(axis=-1))


def _on_circle(phase: Array) -> Array:
    return np.exp(2j * np.pi * phase.astype(np.float64))


def _phase(point: Array) -> Array:
    return np.angle(point) / (2 * np.pi) % 1


@numba.njit(cache=True, nogil=True)
def _deal(steps: Array, edges: Array, keys: Array, draws: Array, fold: int) -> None:
    """Turn positions in steps into times, shuffled by each cell's key so that cells are independent in a draw."""
    for cell in range(len(steps)):
        state = keys[cell]
        for j in range(steps.shape[1]):
            state += np.uint64(0x9E3779B97F4A7C15)  # SplitMix64
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            other = ((bits >> np.uint64(32)) * np.uint64(j + 1)) >> np.uint64(32)
            step = int(steps[cell, j])
            draws[cell, fold, j] = draws[cell, fold, other]
            draws[cell, fold, other] = edges[step] + (steps[cell, j] - step) * (edges[step + 1] - edges[step])
