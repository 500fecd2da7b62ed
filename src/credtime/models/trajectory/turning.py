"""Which way round a ring with a way out is run. The search leaves that open."""

from dataclasses import replace

import numpy as np

from credtime.arrays import Array
from credtime.fit import Finding
from credtime.genes.leads import Splicing, lead_of
from credtime.models.trajectory.network import Network
from credtime.models.trajectory.plan import Plan
from credtime.models.trajectory.sources import critical
from credtime.models.trajectory.states import squared_norms
from credtime.numerics.ranks import ranks


def turned_by(plan: Plan, splicing: Splicing | None, capture: Array | None) -> tuple[Plan, list[Finding]]:
    """Capture times decide if they clearly can, and otherwise unspliced counts."""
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
    network = Network.along(plan.skeleton, plan.covariance)
    state = network.states.misfit(plan.points).argmin(axis=1)
    cells = np.flatnonzero(plan.skeleton.on_lineage[network.segment[state], lineage])
    return cells[np.argsort(network.distance()[state[cells]], kind="stable")]


def _rise(capture: Array) -> float:
    """A normal score. The start need not be the earliest place, so the order is compared as one on a circle."""
    if len(np.unique(capture)) < 2:
        return 0.0
    place, rank = ranks(np.arange(len(capture))), ranks(capture)
    turns = [abs(np.mean(np.exp(2j * np.pi * (place + sign * rank)))) for sign in (-1, 1)]
    # Two times are the same either way round a circle. Then the earlier comes first.
    rise = np.corrcoef(place, rank)[0, 1] if len(np.unique(capture)) == 2 else turns[0] - turns[1]
    return float(rise * np.sqrt(len(capture)))


def _turned(plan: Plan, lineage: int) -> Plan:
    skeleton, ends = plan.skeleton.turned(plan.skeleton.ends[lineage]), list(plan.ends)
    last_step = skeleton.segments[skeleton.entering(skeleton.ends[lineage])[0]].path[-2]
    last = np.argsort(squared_norms(plan.points - last_step))[: len(ends[lineage].last)]
    ends[lineage] = replace(ends[lineage], last=last)
    support = [ends[on.argmax()].support if on.sum() == 1 else 1.0 for on in skeleton.on_lineage]
    return replace(plan, skeleton=skeleton, ends=ends, support=np.array(support))
