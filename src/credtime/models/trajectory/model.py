"""`trajectory` on the engine's contract: settle the shape, fit it without each fold, and give one account of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from credtime.arrays import Array
from credtime.engine.contract import Fitted, Hints, Model, State
from credtime.engine.folds import GeneFolds, pointed_alike
from credtime.fit import Diagnostics, Finding
from credtime.labels import ROOT
from credtime.models.trajectory import checks
from credtime.models.trajectory.account import Account, Names
from credtime.models.trajectory.capture import CAPTURE, cloud_of
from credtime.models.trajectory.clock import Clock, set_clock
from credtime.models.trajectory.directed_fit import DirectedFit
from credtime.models.trajectory.edges import single_edge
from credtime.models.trajectory.fates import branching_of, route_shares
from credtime.models.trajectory.fitted import FittedFold, FittedTrajectory
from credtime.models.trajectory.forks import node_times
from credtime.models.trajectory.gaps import check_gaps
from credtime.models.trajectory.guide import Guide
from credtime.models.trajectory.line import Line, find_line, turned_alike, weighted_graph
from credtime.models.trajectory.network import Network, fit_network
from credtime.models.trajectory.plan import Asked, Plan, make_plan, pooled_points
from credtime.models.trajectory.pooling import Pooled
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Preparation, Prepared

_SAMPLE = 4000  # cells that the curves learn from
_GATHERED_WEIGHT = 0.01  # in counting cells, that of one which was sought out for being rare


@dataclass(frozen=True)
class PlannedHints(Hints):
    plan: Plan | None = None  # None for a loop
    guide: Guide | None = None
    stand_in: bool = False  # the root is not the user's


@dataclass(frozen=True)
class FreshFold(FittedFold):
    """With what the account needs, and nothing stores."""

    network: Network | None = None
    of_sample: Array | None = None  # p(state | cell)
    clock: Clock | None = None


@dataclass(frozen=True)
class Trajectory(Model):
    """It is fitted once without each fold of genes."""

    branches: int | str = "auto"
    cycle: bool | None = None
    monotone: bool = False
    may_loop: bool = False
    clades: Sequence[Sequence[str]] = ()  # of named ends
    rough: bool = False  # its search, for a first look
    # The rest is set by `adapted`.
    has_ring: bool = False
    of_ring: Sequence[Finding] = ()
    names: Names = field(default_factory=Names)

    selects_cells: ClassVar[bool] = True
    spare_genes: ClassVar[float] = 0.1

    @property
    def preparation(self) -> Preparation:
        return Preparation(n_sample=_SAMPLE, closed=bool(self.cycle))

    def adapted(self, prepared: Prepared) -> Model:
        has_ring, of_ring = checks.check_ring(prepared.ring, self.cycle, self.may_loop)
        names = Names(prepared.data.obs.index[prepared.sample.position], prepared.data.symbols[prepared.used])
        return GeneFolds(replace(self, has_ring=has_ring, of_ring=of_ring, names=names))

    def plan(self, folds: Sequence[Cells], hints: Hints, rng: np.random.Generator) -> Sequence[Hints]:
        planned = PlannedHints(**vars(hints))
        points = pooled_points([cells.points for cells in folds])
        if hints.root is None and hints.capture is not None:
            planned = replace(planned, root=hints.capture <= np.quantile(hints.capture, 0.02))
        if self.cycle:
            return [planned] * len(folds)
        ends = {name: np.flatnonzero(cells) for name, cells in hints.ends.items()}
        root = planned.root
        if root is None:  # all folds start from the same stand-in
            root = np.isin(np.arange(len(points)), weighted_graph(points).far_end(list(ends.values())))
        starts = {name: np.flatnonzero(cells) for name, cells in (hints.starts or {ROOT: root}).items()}
        branches = 1 if self.monotone else self.branches
        asked = Asked(starts, ends, branches, self.may_loop, self.has_ring, self.clades, self.rough)
        plan = make_plan(points, folds[0].without(None).matrix, asked, rng)
        # Noise can fill a ring's hole, and still leave its cells near one radius in the plane of its genes.
        is_loop = plan.skeleton.shape == "loop" or (self.has_ring and plan.skeleton.shape in ("line", "tree"))
        if not is_loop:
            guide = Guide.of(points, np.flatnonzero(root)) if plan.skeleton.shape == "tree" else None
            planned = replace(planned, root=root, stand_in=planned.root is None, plan=plan, guide=guide)
        return [planned] * len(folds)

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> Fitted:
        """A line or a loop owes nothing to the plan, so that even on noise no gene has a part in its own time."""
        assert isinstance(hints, PlannedHints)
        if hints.plan is None or hints.plan.skeleton.shape == "line":
            line, size = find_line(cells, hints, closed=hints.plan is None, monotone=self.monotone)
            return FittedFold(line.states, line.edges, size, cells.visible, hints.plan is None)
        return _fit_plan(hints.plan, hints.guide, cells)

    def reconcile(self, fits: Sequence[Any], folds: Sequence[Cells], hints: Sequence[Any]) -> FittedTrajectory:
        planned: PlannedHints = hints[0]
        if (plan := planned.plan) is None:
            message = "The cells go round a ring, so a loop is fitted. cycle=False prevents that."
            found = Diagnostics([] if self.cycle else [Finding("note", "loop", message)], {}, "loop")
            tables = {"lineages": [], "edges": single_edge(closed=True)}
            return FittedTrajectory(_one_phase(fits, folds, planned), tables, found)
        checks.require_own_arms(plan)
        pooled = Pooled.of(plan)
        account = Account(pooled.plan, folds[0].without(None), planned, self.names)
        found = checks.check_shape(account, self.branches, needs_a_root=planned.stand_in and not planned.ends)
        found += check_gaps(plan, vouched=bool(planned.ends) or planned.capture is not None or self.branches == 1)
        if plan.skeleton.shape != "graph":
            found = Diagnostics(self.of_ring) + found
        if plan.skeleton.shape == "line":
            lines: list[Any] = pointed_alike(fits, folds, planned)
            tables = account.tables(np.array([[0.0] * 3, [1.0] * 3]), np.ones(1))
            if self.branches == 1:
                tables = {"lineages": [], "edges": single_edge(closed=False)}
            return FittedTrajectory(lines, tables, found)
        networks = [fit.network for fit in fits]
        checks.require_own_cells(plan, networks, [fit.of_sample for fit in fits])
        shares = np.mean([route_shares(network) for network in networks], axis=0)
        times = node_times(networks, [fit.clock for fit in fits])
        fits = [replace(fit, branching=pooled.branching(fit.branching)) for fit in fits]
        return FittedTrajectory(fits, account.tables(times[pooled.nodes], pooled.shares(shares)), found)

    @classmethod
    def restore(cls, state: State) -> FittedTrajectory:
        return (DirectedFit if "ages" in state else FittedTrajectory).from_state(state)


def _fit_plan(plan: Plan, guide: Guide | None, cells: Cells) -> FreshFold:
    size = cells.points.shape[1]
    into_fold = np.linalg.solve(plan.points.T.astype(float) @ plan.points, plan.points.T @ cells.points)
    skeleton = plan.skeleton.moved([each.path @ into_fold for each in plan.skeleton.segments])
    named = {lineage: end.last for lineage, end in enumerate(plan.ends) if end.name is not None}
    cloud = cloud_of(cells, size)
    network = fit_network(skeleton, into_fold.T @ plan.covariance @ into_fold, cloud, named)
    weights = network.states.posterior(cloud.points)
    counted = weights
    if not cells.is_drawn.all():
        counted = weights * np.where(cells.is_drawn, 1, _GATHERED_WEIGHT).astype(np.float32)[:, None]
        network = network.holding(counted.sum(axis=0))
    clock = set_clock(network, counted, size, guide, cells.known.get(CAPTURE))
    reached = np.zeros(len(network.states), bool)
    for lineage, rows in named.items():
        first = np.quantile(weights[rows] @ clock.time, 0.02)
        reached |= network.own_states(lineage) & (clock.time >= first)
    branching = branching_of(network, clock.when, size, reached)
    fold = FreshFold(network.states, clock.edges, size, cells.visible, branching=branching)
    return replace(fold, network=network, of_sample=weights, clock=clock)


def _one_phase(fits: Sequence[FittedFold], folds: Sequence[Cells], hints: Hints) -> list[FittedFold]:
    points = [cloud_of(cells, fit.size, closed=True).points for fit, cells in zip(fits, folds, strict=True)]
    loops = turned_alike([Line(fit.states, fit.edges) for fit in fits], points, hints)
    return [replace(fit, states=loop.states, edges=loop.edges) for fit, loop in zip(fits, loops, strict=True)]
