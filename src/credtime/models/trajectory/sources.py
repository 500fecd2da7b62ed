"""Where the cells come from, and which way they go round a ring, along a shape that was found from anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.engine.graph import way_to
from credtime.fit import Finding
from credtime.genes.core.null import LEVEL
from credtime.genes.leads import Lead, Splicing, lead_of
from credtime.models.trajectory.plan import CELLS_OF_A_START, Plan
from credtime.models.trajectory.skeleton import chains_between
from credtime.numerics.circle import on_circle
from credtime.numerics.distances import rows_near
from credtime.numerics.ranks import ranks

_SMALLEST_ARM = 0.08  # of the cells: a smaller arm has too few to show its direction
_WAYPOINTS = 12  # on each path, at which a start is tried
_LEANS = 1.0  # the normal score from which an arm may be a way into a ring
_SURE = 0.01  # the level at which the counts are taken to show any direction at all


def critical(n_tests: int, level: float = LEVEL) -> float:
    """The normal score that chance reaches this often, either way, in any of so many tests."""
    return float(-ndtri(level / 2 / max(n_tests, 1)))


@dataclass(frozen=True)
class Sources:
    starts: list[Array]  # the cells of each, the likeliest first; none where the counts do not tell
    in_doubt: bool = False  # one of them may be an end
    on_ring: bool = False  # any other place on the ring would do as well


class Flow:
    """A plan's states with no direction, and what the genes say of any path through them."""

    def __init__(self, plan: Plan, splicing: Splicing) -> None:
        self.points, self.means = plan.points, plan.network.states.means
        same = np.arange(len(self.means))
        same[list(plan.skeleton.returns)] = list(plan.skeleton.returns.values())
        state = same[plan.state]
        self.links = same[plan.network.links]
        self.n_cells = np.bincount(state, minlength=len(same))
        self.pools = splicing.pooled(state, len(same))
        lengths = np.linalg.norm(np.subtract(*self.means[self.links]), axis=1) + 1e-9
        graph = sparse.csr_array((lengths, tuple(self.links.astype(np.int32))), shape=(len(same),) * 2)
        self.distance, self.previous = csgraph.dijkstra(graph, directed=False, return_predecessors=True)

    def path(self, first: int, last: int) -> list[int]:
        return way_to(last, self.previous[first])

    def waypoints(self, first: int, last: int) -> list[int]:
        """States that part the cells of a path evenly."""
        path = self.path(first, last)
        passed = np.cumsum(self.n_cells[path])
        return [path[step] for step in np.searchsorted(passed, passed[-1] * np.arange(1, _WAYPOINTS) / _WAYPOINTS)]

    def along(self, states: Sequence[int], *, closed: bool = False) -> Lead:
        order = np.array(states)
        return lead_of(self.pools.courses(order, self.n_cells[order]), closed=closed)

    def between(self, first: int, last: int) -> Lead:
        return self.along(self.path(first, last))

    def cells_at(self, state: int) -> Array:
        return rows_near(self.points, self.means[state], min(CELLS_OF_A_START, len(self.points) // 10))

    def arms(self) -> dict[int, list[int]]:
        """For each tip of a large arm, the states from it to the rest. The smallest arms are dropped in turn."""
        links = [(first, second) for first, second in self.links.T.tolist()]
        tips = set(np.flatnonzero(np.bincount(self.links.ravel()) == 1).tolist())
        while True:
            chains = chains_between(links, tips)
            arms = {way[0]: way for chain in chains for way in (chain, chain[::-1]) if way[0] in tips}
            size = {tip: self.n_cells[way[:-1]].sum() for tip, way in arms.items()}
            if len(chains) < 2 or not tips or min(size.values()) >= _SMALLEST_ARM * len(self.points):
                return arms
            tips.remove(min(size, key=size.__getitem__))

    def rings(self) -> list[list[int]]:
        """The states round each loop."""
        tree = self.previous[0]
        rings = []
        for first, second in self.links.T.tolist():
            if first != tree[second] and second != tree[first]:
                out, back = self.path(0, first), self.path(0, second)
                n_shared = len(set(out) & set(back))
                rings.append(out[n_shared - 1 :] + back[n_shared:][::-1])
        return rings


def find_sources(flow: Flow, *, one_tip: bool) -> Sources:
    """A start leads to other tips, and none leads to it. With ``one_tip``, it is one, and not partway along a path."""
    arms, rings = flow.arms(), flow.rings()
    inward = {tip: flow.along(way).z for tip, way in arms.items()}
    if max(inward.values(), default=0) < _LEANS and (ring := _turning_ring(flow, rings)):
        junctions = [way[-1] for way in arms.values()]
        state = max(ring, key=lambda state: (flow.distance[state, junctions].min(initial=np.inf), flow.n_cells[state]))
        return Sources([flow.cells_at(state)], on_ring=True)

    tips = list(arms)
    if not tips:
        return Sources([])
    if len(tips) == 2 and not (rings or one_tip) and _meet_and_stop(flow, *tips):
        return Sources([flow.cells_at(tip) for tip in tips])
    leads = np.zeros((len(tips),) * 2)
    for first, second in combinations(range(len(tips)), 2):
        leads[first, second] = flow.between(tips[first], tips[second]).z
    leads = leads - leads.T
    of_arm = np.array(list(inward.values()))
    best = int((leads.sum(axis=1) + of_arm).argmax())
    if not one_tip and (hub := _hub(flow, tips[best], tips)) is not None:
        return Sources([flow.cells_at(hub)])
    n_pairs = len(tips) * (len(tips) - 1) // 2
    if max(leads[best].max(), of_arm[best]) < critical(n_pairs + 1, _SURE):
        return Sources([])
    leads_on = leads.max(axis=1) > critical(n_pairs)
    # Nothing tells a rival from the start: it leads on as well, and neither the start nor its own arm leads to it.
    is_rival = leads_on & (leads[best] < critical(1)) & (of_arm > -critical(1))
    others = [each for each in np.flatnonzero(is_rival | (of_arm > critical(1))).tolist() if each != best]
    in_doubt = bool(others and of_arm[[best, *others]].min() < critical(len(tips)))
    return Sources([flow.cells_at(tips[each]) for each in (best, *others)], in_doubt)


def _turning_ring(flow: Flow, rings: Sequence[list[int]]) -> list[int] | None:
    """The first that the cells go round. Two routes that merge also close a loop, but one runs against the other."""
    for ring in rings:
        turn = flow.along(ring, closed=True).z
        halves = [np.roll(ring, -shift * len(ring) // 4)[: len(ring) // 2 + 1].tolist() for shift in range(4)]
        against = max(-np.sign(turn) * flow.along(half).z for half in halves)
        if abs(turn) > critical(len(rings), _SURE) and against < critical(len(halves)):
            return ring
    return None


def _hub(flow: Flow, tip: int, tips: Sequence[int]) -> int | None:
    """Where even the likeliest tip is an end, the state from which cells go both to it and to the others."""
    waypoints = sorted({state for other in tips if other != tip for state in flow.waypoints(tip, other)})
    outward = [[flow.between(state, each).z for each in tips] for state in waypoints]
    if not any(_both(z[tips.index(tip)], max(np.delete(z, tips.index(tip)))) for z in outward):
        return None
    # A p-value stops falling once the genes agree, and their areas go on growing with the length of the way.
    return max(waypoints, key=lambda state: sum(flow.between(state, each).area.sum() for each in tips))


def _meet_and_stop(flow: Flow, first: int, second: int) -> bool:
    """Whether cells come from both ends of a line."""
    waypoints = flow.waypoints(first, second)
    return any(_both(flow.between(first, state).z, flow.between(second, state).z) for state in waypoints)


def _both(one: float, other: float) -> bool:
    """Whether each of two ways from a waypoint is clear, though some waypoint will always seem to have a way."""
    return min(one, other) > critical(_WAYPOINTS, 0.1)


def turned_by(plan: Plan, splicing: Splicing | None, capture: Array | None) -> tuple[Plan, list[Finding]]:
    """With its rings run the right way round, which the search leaves open.

    Capture times decide if they clearly can, and otherwise unspliced counts.
    """
    findings = []
    for lineage in [plan.skeleton.ends.index(end) for end in plan.skeleton.returns]:
        order, evidence = _cells_round(plan, lineage), {}
        if capture is not None:
            evidence["capture times"] = _rise(capture[order])
        if splicing is not None:
            evidence["unspliced counts"] = lead_of(splicing.courses(order), closed=True).z
        if source := next((source for source, z in evidence.items() if abs(z) > critical(1)), None):
            plan = plan if evidence[source] > 0 else _turned(plan, lineage)
            findings.append(Finding("note", "direction", f"The {source} set which way round the cells go."))
    return plan, findings


def _cells_round(plan: Plan, lineage: int) -> Array:
    """The cells on the ring, from its start round to it."""
    cells = np.flatnonzero(plan.skeleton.on_lineage[plan.network.segment[plan.state], lineage])
    return cells[np.argsort(plan.network.distance()[plan.state[cells]], kind="stable")]


def _rise(capture: Array) -> float:
    """A normal score. The start need not be the earliest place, so the order is compared as one on a circle."""
    if len(np.unique(capture)) < 2:
        return 0.0
    place, rank = ranks(np.arange(len(capture))), ranks(capture)
    turns = [abs(np.mean(on_circle(place + sign * rank))) for sign in (-1, 1)]
    # Two times are the same either way round a circle. Then the earlier comes first.
    rise = np.corrcoef(place, rank)[0, 1] if len(np.unique(capture)) == 2 else turns[0] - turns[1]
    return float(rise * np.sqrt(len(capture)))


def _turned(plan: Plan, lineage: int) -> Plan:
    skeleton = plan.skeleton.turned(plan.skeleton.ends[lineage])
    ends = list(plan.ends)
    last_step = skeleton.segments[skeleton.entering(skeleton.ends[lineage])[0]].path[-2]
    last = rows_near(plan.points, last_step, len(ends[lineage].last))
    ends[lineage] = replace(ends[lineage], last=last)
    support = [ends[on.argmax()].support if on.sum() == 1 else 1.0 for on in skeleton.on_lineage]
    return replace(plan, skeleton=skeleton, ends=ends, support=np.array(support))
