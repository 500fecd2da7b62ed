"""What a cell on a tree will become.

A state passes its cells on to the lineages beyond it. Young cells can still change course, so for them the side of an
early fork counts for less than the direction in which they lean.
"""

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.tree import Tree

# Cells become bound to their path over this stretch of their lineage, or of time if that comes first.
_BOUND_ALONG, _BOUND_IN_TIME = (0.2, 0.8), (0.45, 0.7)
_LEAN = 4.0  # log odds for a typical late cell
_NOISE_LEAN = 0.45  # the most that noise alone may move them, as an sd
_EVEN = 0.1  # the part of a state's fates that ignores the lineages' sizes, so that no undecided cell is sure


def path_shares(tree: Tree) -> Array:
    """States × lineages: at each fork, cells go on in proportion to those that are found beyond it."""
    after = tree.from_tips(tree.states.prior)
    siblings = np.bincount(tree.parent[1:], after[1:], len(after))[tree.parent[1:]]
    log_chance = tree.from_root(np.r_[0, np.log(after[1:] / siblings)])
    shares = tree.on * np.exp(log_chance[tree.tips] - log_chance[:, None])
    return (1 - _EVEN) * shares + _EVEN * tree.on / tree.on.sum(axis=1, keepdims=True)


def bound_shares(tree: Tree, time: Array, size: int, named: Array) -> Array:
    """States × lineages: the chance that a cell is bound for each fate. With the chance that is left, it only leans.

    Cells at the ``named`` states are bound on the user's word.
    """
    shares, length = path_shares(tree), tree.lengths(size)
    by_length = np.interp(length / (shares @ length[tree.tips] + 1e-30), _BOUND_ALONG, [0, 1])
    bound = np.maximum(by_length, np.interp(time, _BOUND_IN_TIME, [0, 1])) * ~tree.on.all(axis=1)
    return (np.maximum(bound, named)[:, None] * shares).astype(np.float32)


def leanings(tree: Tree, time: Array, size: int) -> Array:
    """(1 + coordinates) × lineages: the log odds of each fate, as a linear function of a cell's place.

    At the root they are the lineages' sizes. From there they follow the covariance of place and fate among
    the later states.
    """
    means, shares = tree.states.means[:, :size], path_shares(tree)
    late = tree.states.prior * time**2 / (tree.states.prior @ time**2)
    places = means - late @ means
    slopes = (places.T * late) @ shares
    signal = np.sqrt(late @ (places @ slopes) ** 2).mean()
    noise = np.sqrt(np.einsum("ij,ik,kj->j", slopes, tree.states.covariance[:size, :size], slopes)).mean()
    slopes *= min(_LEAN / (signal + 1e-30), _NOISE_LEAN / (noise + 1e-30))
    return np.vstack([np.log(shares[0]) - means[0] @ slopes, slopes], dtype=np.float32)
