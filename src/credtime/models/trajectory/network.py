"""States laid along a skeleton, and fitted to the cells of one gene fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.curves import arc_length, floored, prior_of, refine, respaced, stride_for
from credtime.models.trajectory.skeleton import Skeleton
from credtime.models.trajectory.states import Cloud, States
from credtime.numerics.whitening import noise_whitening

_STRIDE, _REACH = 1.0, 2.5  # in noise sd: between states, and over which the curves are smooth
_ROUNDS = 3
_HOLDS_ITS_CELLS = 0.75  # the share of a named end's cells that its lineage should get


@dataclass(frozen=True)
class Network:
    skeleton: Skeleton
    states: States  # the nodes first
    chains: list[Array]  # each segment's states, from node to node

    @classmethod
    def along(cls, skeleton: Skeleton, covariance: Array) -> "Network":
        whiten = noise_whitening(covariance)
        lengths = np.array([arc_length(each.path @ whiten)[-1] for each in skeleton.segments])
        stride = stride_for((lengths @ skeleton.on_route).max(), _STRIDE)
        nodes, inner, chains = np.zeros((skeleton.n_nodes, len(covariance))), [], []
        n_states = len(nodes)
        for each in skeleton.segments:
            path = respaced(each.path, whiten, stride, fewest=1 + (each.target in skeleton.ends))
            nodes[each.source], nodes[each.target] = path[0], path[-1]
            chains.append(np.r_[each.source, n_states : n_states + len(path) - 2, each.target])
            inner.append(path[1:-1])
            n_states += len(path) - 2
        return cls(skeleton, States.even(np.vstack([nodes, *inner]), covariance), chains)

    @cached_property
    def links(self) -> Array:
        return np.hstack([[chain[:-1], chain[1:]] for chain in self.chains])

    @cached_property
    def segment(self) -> Array:
        """Of each state. A fork belongs to the segment before it, and a merge to the one after."""
        segment = np.zeros(len(self.states), int)
        for number, (each, chain) in enumerate(zip(self.skeleton.segments, self.chains, strict=True)):
            segment[chain[len(self.skeleton.entering(each.source)) == 1 :]] = number
        return segment

    def step_lengths(self, size: int | None = None) -> list[Array]:
        """Along each segment, in the first ``size`` coordinates."""
        return [np.diff(arc_length(self.states.means[chain, :size])) + 1e-9 for chain in self.chains]

    def distance(self, size: int | None = None) -> Array:
        return self.elapsed(self.step_lengths(size))

    def elapsed(self, steps: Sequence[Array]) -> Array:
        """For each state, the sum over the steps that lead to it. The shorter of two routes that merge is stretched."""
        total = np.zeros(len(self.states))
        for chain, each in zip(self.chains, steps, strict=True):
            total[chain[-1]] = max(total[chain[-1]], total[chain[0]] + each.sum())
        for chain, each in zip(self.chains, steps, strict=True):
            total[chain[1:]] = total[chain[0]] + (total[chain[-1]] - total[chain[0]]) * np.cumsum(each) / each.sum()
        return total

    def own_states(self, lineage: int) -> Array:
        on = self.skeleton.on_lineage
        return (on[:, lineage] & (on.sum(axis=1) == 1))[self.segment]

    def refined(self, cloud: Cloud, held: Mapping[int, Array]) -> "Network":
        """The cells in ``held[i]`` keep to lineage i."""
        stride = np.median(np.linalg.norm(np.subtract(*self.states.means[self.links]) @ self.states.whiten, axis=1))
        kept = [(cells, self.own_states(lineage)) for lineage, cells in held.items()]
        steps = min(_REACH / (stride + 1e-9), 4)
        return replace(self, states=refine(cloud, self.states, self.links, _ROUNDS, steps, kept))

    def holding(self, cells: Array) -> "Network":
        """With so many cells at each state."""
        return replace(self, states=replace(self.states, prior=prior_of(cells)))


def fit_network(skeleton: Skeleton, covariance: Array, cloud: Cloud, held: Mapping[int, Array]) -> Network:
    """The cloud may have further coordinates, of which the skeleton knows nothing yet."""
    added = cloud.points.shape[1] - len(covariance)
    expression = Cloud.of(cloud.points[:, : len(covariance)])
    network = Network.along(skeleton, floored(covariance)).refined(expression, held)
    if added:
        wider = np.eye(cloud.points.shape[1])
        wider[:-added, :-added] = network.states.covariance
        states = replace(network.states, means=np.pad(network.states.means, [(0, 0), (0, added)]), covariance=wider)
        network = replace(network, states=states).refined(cloud, held)
    return _fair_to(held, network, cloud)


def _fair_to(named: Mapping[int, Array], network: Network, cloud: Cloud) -> Network:
    """Where named ends overlap, a large one would take a small one's cells. Raise the prior of each that loses many."""
    for _ in range(8 if named else 0):
        states = network.states
        held = {i: (states.posterior(cloud.points[rows]) @ network.own_states(i)).mean() for i, rows in named.items()}
        weakest = min(held, key=held.__getitem__)
        if held[weakest] > _HOLDS_ITS_CELLS:
            break
        prior = states.prior * np.where(network.own_states(weakest), 1.5, 1)
        network = replace(network, states=replace(states, prior=prior / prior.sum()))
    return network
