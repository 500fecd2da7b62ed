"""What a cell will become.

A state passes its cells on to the routes beyond it. Young cells can still change course, so for them the side of an
early fork counts for less than the direction in which they lean.
"""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.engine.grid import normalise
from credtime.models.trajectory.network import Network

# Cells become bound to their path over this share of their lineage or, if sooner, this many noise sd from the start.
_BOUND_ALONG, _BOUND_BEYOND = (0.55, 0.8), (16.0, 24.0)
_LEAN = 0.6  # log odds for each noise sd that a young cell has gone towards a fate
_EVEN = 0.1  # the part of a state's fates that ignores the lineages' sizes, so that no undecided cell is sure


@dataclass(frozen=True)
class Branching:
    """What a network's states say of a cell."""

    when: Array  # states × steps: p(step | state)
    bound: Array  # states × routes: the chance that a cell is bound to take each
    leanings: Array  # (1 + coordinates) × routes: the log odds of each for a cell that is not
    segment: Array  # of each state, in the table of edges
    baseline: Array | None = None  # states × routes: a factor on those odds. Results before format 3 have none
    pooled: Array | None = None  # those routes × the fit's, where a lineage has several arms

    def fates(self, weights: Array, points: Array) -> Array:
        bound = weights @ self.bound
        log_odds = (self.leanings[1:].T @ points.T).T + self.leanings[0]  # NumPy is slow on short rows
        if self.baseline is not None:
            log_odds += np.log(weights @ self.baseline + 1e-30)
        fates = bound + normalise(log_odds)[0] * np.maximum(1 - bound.sum(axis=1, keepdims=True), 0)
        return fates if self.pooled is None else fates @ self.pooled


def route_shares(network: Network) -> Array:
    """At each fork, cells go on in proportion to those that are found beyond it.

    A rare lineage's first states lie among other lineages' cells, so no state counts for much more than is typical.
    """
    skeleton = network.skeleton
    priors = [network.states.prior[chain[1:]] for chain in network.chains]
    beyond = skeleton.after @ [np.minimum(each, 3 * np.median(each)).sum() for each in priors] + 1e-9
    source = np.where(skeleton.is_first, -1, skeleton.sources)
    chance = beyond / ((source[:, None] == source) @ beyond)
    return np.exp(np.log(chance) @ skeleton.on_route)


def path_shares(network: Network) -> Array:
    """States × routes: the share of a state's cells that take each."""
    on = network.skeleton.on_route[network.segment]
    shares = on * route_shares(network)
    return (1 - _EVEN) * shares / shares.sum(axis=1, keepdims=True) + _EVEN * on / on.sum(axis=1, keepdims=True)


def branching_of(network: Network, when: Array, size: int, named: Array) -> Branching:
    """Cells at the ``named`` states are bound on the user's word."""
    skeleton, shares = network.skeleton, path_shares(network)
    distance = network.distance(size)
    along = distance / (shares @ distance[np.array(skeleton.ends)[skeleton.route_ends]])
    in_noise = distance / np.sqrt(np.diag(network.states.covariance)[:size].mean())
    bound = np.maximum(np.interp(along, _BOUND_ALONG, [0, 1]), np.interp(in_noise, _BOUND_BEYOND, [0, 1]))
    # Before the first fork a leaning may be noise alone, so it counts for half.
    bound = np.maximum(np.where(skeleton.is_first[network.segment], 0.5, bound), named)[:, None] * shares
    leanings = _leanings(network, shares, size)
    return Branching(when, bound.astype(np.float32), leanings, network.segment, _baseline(network, leanings))


def _baseline(network: Network, leanings: Array) -> Array:
    """The way that routes share favours none of them. A route from another start is out of reach."""
    skeleton = network.skeleton
    on = skeleton.on_route[network.segment]
    lean = leanings[0] + network.states.means[:, : len(leanings) - 1] @ leanings[1:] - np.log(route_shares(network)) / 2
    along_the_way = on * (lean - np.average(lean, axis=1, weights=on, keepdims=True))
    starts = skeleton.route_starts
    return (np.exp(-along_the_way.clip(-40, 40)) * (on @ (starts[:, None] == starts))).astype(np.float32)


def _leanings(network: Network, shares: Array, size: int) -> Array:
    """At the start the odds follow the routes' sizes. Each then grows in the direction of its own states."""
    states = network.states
    means = states.means[:, :size]
    own = states.prior[:, None] * (shares > 0.99 * shares.max(axis=0))
    directions = own.T @ means / own.sum(axis=0)[:, None] - states.prior @ means
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-30
    directions -= directions.mean(axis=0)
    noise = np.sqrt(np.einsum("ij,jk,ik->i", directions, states.covariance[:size, :size], directions)).mean()
    slopes = _LEAN * directions / (noise + 1e-30)
    at_start = np.log(route_shares(network)) / 2 - np.einsum("ij,ij->i", means[network.skeleton.route_starts], slopes)
    return np.vstack([at_start, slopes.T], dtype=np.float32)
