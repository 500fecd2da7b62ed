"""A named lineage that spans several ends. Each arm is fitted, so that it keeps its cells, and all are told as one."""

from dataclasses import dataclass, replace

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.fates import Branching
from credtime.models.trajectory.plan import Plan
from credtime.models.trajectory.skeleton import Segment, Skeleton


@dataclass(frozen=True)
class Pooled:
    plan: Plan  # with only the first end of each name
    nodes: Array  # for each of its nodes, the fitted one
    segment: Array  # for each fitted segment, its own
    routes: Array | None  # fitted routes × its routes

    @classmethod
    def of(cls, fitted: Plan) -> "Pooled":
        arms, names = fitted.skeleton, [end.name for end in fitted.ends]
        first = np.array([number if name is None else names.index(name) for number, name in enumerate(names)])
        is_kept = first == np.arange(len(first))
        if is_kept.all():
            return cls(fitted, np.arange(arms.n_nodes), np.arange(len(arms.segments)), None)
        runs = _runs(arms, np.flatnonzero(arms.on_lineage[:, is_kept].any(axis=1)).tolist())
        skeleton, nodes = _joined(arms, runs, np.array(arms.ends)[is_kept].tolist())
        plan = replace(
            fitted,
            skeleton=skeleton,
            ends=[fitted.ends[number] for number in np.flatnonzero(is_kept)],
            support=fitted.support[[run[-1] for run in runs]],
        )
        lineage = (np.cumsum(is_kept) - 1)[first]
        last_segments = np.array([skeleton.entering(end)[0] for end in skeleton.ends])
        segment = last_segments[lineage[arms.on_lineage.argmax(axis=1)]]
        for number, run in enumerate(runs):
            segment[run] = number
        # An arm's route goes to the one of its lineage with which it shares most.
        shared = 1 + arms.on_route.T.astype(int) @ skeleton.on_route[segment]
        route = (shared * (lineage[arms.route_ends, None] == skeleton.route_ends)).argmax(axis=1)
        return cls(plan, nodes, segment, np.eye(len(skeleton.routes), dtype=np.float32)[route])

    def branching(self, fitted: Branching) -> Branching:
        return replace(fitted, segment=self.segment[fitted.segment], pooled=self.routes)

    def shares(self, of_fitted: Array) -> Array:
        return of_fitted if self.routes is None else of_fitted @ self.routes


def _runs(arms: Skeleton, kept: list[int]) -> list[list[int]]:
    """The kept segments, joined where no other kept one enters or leaves."""
    runs: list[list[int]] = []
    for number in kept:
        node = arms.segments[number].source
        before = arms.entering(node)
        if len(before) == 1 and len(set(arms.leaving(node)) & set(kept)) == 1:
            next(run for run in runs if run[-1] == before[0]).append(number)
        else:
            runs.append([number])
    return runs


def _joined(arms: Skeleton, runs: list[list[int]], ends: list[int]) -> tuple[Skeleton, Array]:
    joints = [(arms.sources[run[0]], arms.targets[run[-1]]) for run in runs]
    nodes = np.unique(joints)
    new = {int(node): number for number, node in enumerate(nodes)}
    segments = [Segment(new[a], new[b], arms.path_along(run)) for (a, b), run in zip(joints, runs, strict=True)]
    returns = {new[end]: new[start] for end, start in arms.returns.items()}
    return Skeleton(segments, [new[node] for node in arms.starts], [new[node] for node in ends], returns), nodes
