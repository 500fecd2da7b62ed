"""When each state of a network comes.

Expression orders the states of one route, but says little of how time on one compares with time on another. There are
three common readings: expression changes at one pace, every stretch of time has as many cells on each segment, or
cells flow on at a steady rate and all lineages end together. Each state's time spans the readings that the data allows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from credtime.arrays import Array
from credtime.engine.grid import middles
from credtime.models.trajectory.guide import Guide
from credtime.models.trajectory.network import Network
from credtime.models.trajectory.states import rank_edges
from credtime.numerics.ranks import ranks

_STEPS = 96
_DRIFT = 0.025  # sd by which a lineage's time may be off under any reading
_CAPTURE_PULL = 0.4  # the share that times of collection have in comparing one lineage's time with another's
_PACE_SD = 0.4
_PACE_WEIGHT = 0.4


@dataclass(frozen=True)
class Clock:
    when: Array  # states × steps: p(step | state)
    edges: Array  # the time at which each step starts, and the last ends

    @property
    def time(self) -> Array:
        """Of each state."""
        return self.when @ middles(self.edges)

    @property
    def sd(self) -> Array:
        return np.sqrt(np.maximum(self.when @ middles(self.edges) ** 2 - self.time**2, 0))


def set_clock(network: Network, weights: Array, size: int, guide: Guide | None, capture: Array | None) -> Clock:
    """``weights`` is p(state | cell), and the first ``size`` coordinates are those of expression."""
    cells = weights.sum(axis=0, dtype=np.float64) + 1e-3
    times, chance = readings(network, cells, size)
    if guide is not None and (pull := guide.pull(weights[guide.rows] @ (chance @ times))):
        known = weights[guide.rows]
        on_line = (guide.line @ known + 1e-3 * chance @ times) / (known.sum(axis=0) + 1e-3)
        on_line = ranks(on_line, cells)
        if not _runs_backwards(on_line, chance @ times, network, cells):
            times, chance = np.vstack([times, on_line]), np.r_[(1 - pull) * chance, pull]
    middle = chance @ times
    step = np.bincount(network.links.ravel(), np.tile(np.abs(np.subtract(*middle[network.links])), 2))
    variance = chance @ np.square(times - middle) + np.square(step / np.bincount(network.links.ravel())) / 12
    variance += _DRIFT**2 * ~network.skeleton.is_trunk[network.segment]
    if capture is not None:
        guided = capture @ weights / cells
        scatter = np.maximum(capture**2 @ weights / cells - guided**2, 0)
        pulled = _CAPTURE_PULL * cells / (cells + 0.05)  # a state with no cells has no guide
        variance = (1 - pulled) * variance + pulled * scatter + pulled * (1 - pulled) * (guided - middle) ** 2
        middle = (1 - pulled) * middle + pulled * guided
    below = ndtr((np.linspace(0, 1, _STEPS + 1) - middle[:, None]) / (np.sqrt(variance)[:, None] + 1e-4))
    when = np.diff(below, axis=1) / (below[:, -1:] - below[:, :1])
    when = np.where(when > 1e-4, when, 0).astype(np.float32)
    when /= when.sum(axis=1, keepdims=True)
    return Clock(when, rank_edges(cells[None] @ when))


def _runs_backwards(on_line: Array, on_tree: Array, network: Network, cells: Array) -> bool:
    """Whether the line's quarrel with the tree is mostly that it comes back along lineages, to reach their sisters."""
    is_past_fork = ~network.skeleton.is_trunk[network.segment]
    latest = on_line.copy()
    for chain in network.chains:
        if is_past_fork[chain[1]]:
            latest[chain] = np.maximum.accumulate(latest[chain])
    fall = np.average(latest - on_line, weights=cells * is_past_fork + 1e-9)
    return bool(fall > np.average(np.abs(on_line - on_tree), weights=cells) / 2)


def readings(network: Network, cells: Array, size: int) -> tuple[Array, Array]:
    """Readings × states: the share of its part's cells that come before each. Also the chance of each reading."""
    skeleton, chains = network.skeleton, network.chains
    shared = cells / np.bincount(network.links.ravel())
    counts = [shared[chain[:-1]] + shared[chain[1:]] for chain in chains]
    onwards = skeleton.after @ [each.sum() for each in counts]
    # A step takes the share of the time that is left which it holds of the cells that are left.
    hazards = [each / (left - np.cumsum(each) + each / 2) for each, left in zip(counts, onwards, strict=True)]
    elapsed = np.array([network.elapsed(steps) for steps in (network.step_lengths(size), counts, hazards)])
    elapsed[2] = -np.expm1(-elapsed[2])

    spans = np.array([elapsed[:, chain[-1]] - elapsed[:, chain[0]] for chain in chains]).T + 1e-9
    weight = np.sqrt(spans[0] * [each.sum() for each in counts])
    pace = np.log(spans[0] / spans[1:])
    spread = np.average(np.square(pace - np.average(pace, 1, weight)[:, None]), 1, weight)
    chance = np.r_[_PACE_WEIGHT, (1 - _PACE_WEIGHT) * softmax(-spread * len(chains) / (2 * _PACE_SD**2))]

    part = skeleton.parts[network.segment]
    for own in np.unique(part)[:, None] == part:
        elapsed[:, own] = [ranks(reading[own], cells[own]) for reading in elapsed]
    return elapsed, chance
