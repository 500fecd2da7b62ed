"""When routes part, with an interval."""

from collections.abc import Sequence

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.clock import Clock
from credtime.models.trajectory.network import Network
from credtime.numerics.distances import distances

_APART = 3.0  # noise sd at which two routes are clearly distinct: cutting one Gaussian in half gives 2.7
# Before they are distinct, in the time that routes then take to part as far again. Programmes start slowly.
_EARLIEST, _LATEST = 5.0, 0.5


def node_times(networks: Sequence[Network], clocks: Sequence[Clock]) -> Array:
    """Nodes × (estimate, lower, upper), from each fold's network and clock."""
    skeleton = networks[0].skeleton
    by_fold = np.array([_node_times(network, clock) for network, clock in zip(networks, clocks, strict=True)])
    found = np.column_stack([np.median(by_fold[..., 0], axis=0), by_fold[..., 1].min(0), by_fold[..., 2].max(0)])
    found[skeleton.starts] = 0
    for part in range(skeleton.parts.max() + 1):
        ends = np.compress(skeleton.parts_at(skeleton.ends) == part, skeleton.ends)
        found[ends] = np.minimum(found[ends] / found[ends, 0].max(), 1)
    for each in skeleton.segments:
        found[each.target] = np.maximum(found[each.target], found[each.source, [0, 1, 0]])
    return found


def _node_times(network: Network, clock: Clock) -> Array:
    """Routes can be told apart only some way after they part. A fork is no later than that."""
    skeleton, places = network.skeleton, network.states.places
    time = clock.time
    found = (time[:, None] + clock.sd[:, None] * [0, -1.96, 1.96])[: skeleton.n_nodes].clip(0, 1)
    for node in range(skeleton.n_nodes):
        leaving = skeleton.leaving(node)
        for segment in leaving if len(leaving) > 1 else ():
            route = skeleton.routes[skeleton.on_route[segment].argmax()]
            states = np.concatenate([network.chains[route[0]][:1], *(network.chains[each][1:] for each in route)])
            others = skeleton.on_route @ skeleton.on_route[np.setdiff1d(leaving, segment)].any(axis=0)
            distance = distances(places[states], places[others[network.segment]]).min(axis=1)
            clear, lead = _parting(distance[: max(distance.argmax(), 1) + 1])
            bounds = np.interp([clear - _EARLIEST * lead, clear - _LATEST * lead], np.arange(len(states)), time[states])
            bounds += 1.96 * clock.sd[network.chains[segment][1]] * np.array([-1, 0])
            earliest = max(bounds[0], time[node] / 2)  # a faint parting, drawn out so far back, would say nothing
            found[node, 1:] = min(found[node, 1], earliest), max(found[node, 2], bounds[1])
    return found


def _parting(distance: Array) -> tuple[float, float]:
    """The step from which a route keeps apart from the others, and the steps that it takes to part as far again."""
    rising = np.minimum.accumulate(distance[::-1])[::-1] + 1e-6 * np.arange(len(distance))
    far = min(2 * _APART, rising[-1])
    clear, twice = np.interp([far / 2, far], rising, np.arange(len(distance)))
    return clear, twice - clear
