"""When each state of a tree comes.

Expression orders the states of one lineage, but says little of how time on one compares with time on another. Two
readings are common: every lineage moves at one pace, or all of them end together. Each state's time spans both.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from credtime.arrays import Array
from credtime.engine.grid import middles
from credtime.models.trajectory.states import rank_edges
from credtime.models.trajectory.tree import Tree
from credtime.numerics.ranks import ranks

_STEPS = 96
_DRIFT = 0.025  # sd by which a lineage's time may be off under either reading
_ENDS_WITH_THE_REST = (0.6, 0.85)  # of the longest lineage: from where that is out of the question to as likely as not


@dataclass(frozen=True)
class Clock:
    when: Array  # states × steps: p(step | state)
    edges: Array  # the time at which each step starts, and the last ends

    @property
    def time(self) -> Array:
        """Of each state."""
        return self.when @ middles(self.edges)


def set_clock(tree: Tree, weights: Array, size: int, guide: Array | None = None, pull: float = 0) -> Clock:
    """``weights`` is p(state | cell), and the first ``size`` coordinates are those of expression.

    ``guide`` is another time for each cell, on the scale of ranks, which has the share ``pull`` in the result.
    """
    cells = weights.sum(axis=0, dtype=np.float64) + 1e-3
    length = tree.lengths(size)
    at_one_pace = np.interp(length, *_distribution(weights @ length))
    together, width, doubt = _ending_together(tree, cells)
    longest_after = (tree.on * length[tree.tips]).max(axis=1) / (length.max() + 1e-30)
    share = np.interp(longest_after, _ENDS_WITH_THE_REST, [0, 0.5])
    middle = share * together + (1 - share) * at_one_pace
    variance = share * (1 - share) * (together - at_one_pace) ** 2 + doubt + width**2 / 12
    variance += _DRIFT**2 * ~tree.on.all(axis=1)
    if guide is not None:
        guided = guide @ weights / cells
        scatter = np.maximum(guide**2 @ weights / cells - guided**2, 0)
        pulled = pull * cells / (cells + 0.05)  # a state with no cells has no guide
        variance = (1 - pulled) * variance + pulled * scatter + pulled * (1 - pulled) * (guided - middle) ** 2
        middle = (1 - pulled) * middle + pulled * guided
    below = ndtr((np.linspace(0, 1, _STEPS + 1) - middle[:, None]) / (np.sqrt(variance)[:, None] + 1e-4))
    when = np.diff(below, axis=1) / (below[:, -1:] - below[:, :1])
    when = np.where(when > 1e-4, when, 0).astype(np.float32)
    when /= when.sum(axis=1, keepdims=True)
    return Clock(when, rank_edges(cells[None] @ when))


def _distribution(values: Array) -> tuple[Array, Array]:
    order = np.argsort(values)
    return values[order], ranks(values)[order]


def _ending_together(tree: Tree, cells: Array) -> tuple[Array, Array, Array]:
    """Each state's time and width if every lineage's cells are spread evenly up to time 1, and the sampling variance.

    A state takes the share of the time that is left which it holds of the cells that are left.
    """
    after = tree.from_tips(cells)
    spent = np.minimum(cells / after, 1 - 1e-9)
    left = np.exp(tree.from_root(np.log1p(-spent)))
    left_before = left / (1 - spent)
    time = 1 - (left + left_before) / 2
    # As for Greenwood's formula, less the trunk's part, which moves every cell alike.
    relative_variance = tree.from_root(np.where(tree.on.all(axis=1), 0, spent / (after - cells + 1)))
    return time, left_before - left, (1 - time) ** 2 * np.minimum(relative_variance, 1)
