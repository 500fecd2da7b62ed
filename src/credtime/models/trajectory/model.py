"""`trajectory` on the engine's contract: agree on the shape, fit it without each fold, and give one account of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from credtime.arrays import Array
from credtime.engine.contract import Fitted, Hints, Model, State
from credtime.engine.folds import GeneFolds, pointed_alike, rough_time
from credtime.fit import Diagnostics, Finding
from credtime.models.trajectory.account import Account
from credtime.models.trajectory.branching import FoundTree, fit_tree
from credtime.models.trajectory.capture import cloud_of
from credtime.models.trajectory.checks import TIMED_BY_LINE
from credtime.models.trajectory.clock import set_clock
from credtime.models.trajectory.fates import bound_shares, leanings
from credtime.models.trajectory.fitted import Branching, FittedFold, FittedTrajectory
from credtime.models.trajectory.line import Line
from credtime.models.trajectory.line_start import LINE_CELLS, find_line, turned_alike, weighted_graph
from credtime.models.trajectory.names import Names
from credtime.models.trajectory.plan import Plan, agree_on_ends
from credtime.models.trajectory.segments import segment_lineages, segment_of_states
from credtime.models.trajectory.shape import check_ring
from credtime.numerics.ranks import ranks
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Preparation, Prepared
from credtime.runtime.machine import in_parallel

_SAMPLE = 4000  # cells that the curves learn from
_SETTLED = 0.01  # a `_discord`
_STEADY_ORDER, _AS_STEADY = 0.93, 0.05  # correlations between the folds' times
_SAME_WAY = 0.85  # the correlation between the times on a tree and on a line
_GUIDE_CELLS = 2000
_LINE_PULL = 0.92  # the rest keeps the tree's order within the intervals


@dataclass(frozen=True)
class PlannedHints(Hints):
    plan: Plan | None = None  # None for a loop
    stand_in: bool = False  # the root is not the user's


@dataclass(frozen=True)
class FreshFold(FittedFold):
    """With what the account needs, and nothing stores."""

    found: FoundTree | None = None


@dataclass(frozen=True)
class Trajectory(Model):
    """It is fitted once without each fold of genes."""

    branches: int | str = "auto"
    cycle: bool | None = None
    monotone: bool = False
    may_loop: bool = False
    # The rest is set by `adapted`.
    closed: bool = False
    of_ring: Sequence[Finding] = ()
    names: Names = field(default_factory=Names)

    spare_genes: ClassVar[float] = 0.1

    @property
    def preparation(self) -> Preparation:
        return Preparation(n_sample=_SAMPLE, closed=bool(self.cycle))

    def adapted(self, prepared: Prepared) -> Model:
        closed, of_ring = check_ring(prepared.ring, self.cycle, self.may_loop)
        names = Names(prepared.data.obs.index[prepared.sample.position], prepared.data.symbols[prepared.used])
        return GeneFolds(replace(self, closed=closed, of_ring=of_ring, names=names))

    def plan(self, folds: Sequence[Cells], hints: Hints, rng: np.random.Generator) -> Sequence[Hints]:
        planned = PlannedHints(**vars(hints))
        if hints.root is None and hints.capture is not None:
            planned = replace(planned, root=hints.capture <= np.quantile(hints.capture, 0.02))
        elif hints.root is None and not self.closed:  # all folds start from the same stand-in
            far_end = weighted_graph(folds[0].points).far_end([np.flatnonzero(end) for end in hints.ends.values()])
            planned = replace(planned, root=np.isin(np.arange(len(folds[0])), far_end), stand_in=True)
        if not self.closed:
            planned = replace(planned, plan=agree_on_ends(folds, planned, 1 if self.monotone else self.branches))
        return [planned] * len(folds)

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> Fitted:
        assert isinstance(hints, PlannedHints)
        if hints.plan is None or len(hints.plan.ends) == 1:
            return self._line(cells, hints)
        found, size = fit_tree(cells, hints.plan.searches[cells.fold or 0], hints.plan.ends), cells.points.shape[1]
        return FreshFold(found.tree.states, found.clock.edges, size, cells.visible, found=found)

    def reconcile(self, fits: Sequence[Any], folds: Sequence[Cells], hints: Sequence[Any]) -> FittedTrajectory:
        fitted = self._joined(fits, folds, hints[0])
        fitted.diagnostics = Diagnostics(self.of_ring, {}) + fitted.diagnostics
        return fitted

    def _joined(self, fits: Sequence[Any], folds: Sequence[Cells], planned: PlannedHints) -> FittedTrajectory:
        if planned.plan is None:
            return FittedTrajectory(_one_phase(fits, folds, planned), {"lineages": []}, Diagnostics([], {}, "loop"))
        account = Account(planned.plan, folds[0].without(None), planned, self.names, stand_in=planned.stand_in)
        if len(planned.plan.ends) == 1:
            lines: list[Any] = pointed_alike(fits, folds, planned)
            tables, diagnostics = account.of_line()
            return FittedTrajectory(lines, tables if self.branches != 1 else {"lineages": []}, diagnostics)
        trees, by_line = self._steadied([fit.found for fit in fits], folds, planned)
        tables, diagnostics = account.of_tree(trees)
        if by_line:
            diagnostics += Diagnostics([TIMED_BY_LINE], {})
        on = segment_lineages(tables["tree"], tables["lineages"])
        branched = [_branched(fit, tree, on) for fit, tree in zip(fits, trees, strict=True)]
        return FittedTrajectory(branched, tables, diagnostics)

    @classmethod
    def restore(cls, state: State) -> FittedTrajectory:
        return FittedTrajectory.from_state(state)

    def _line(self, cells: Cells, hints: Hints, n_cells: int = LINE_CELLS) -> FittedFold:
        line, size = find_line(cells, hints, closed=self.closed, monotone=self.monotone, n_cells=n_cells)
        return FittedFold(line.states, line.edges, size, cells.visible, self.closed)

    def _steadied(self, trees: list[FoundTree], folds: Sequence[Cells], hints: Hints) -> tuple[list[FoundTree], bool]:
        """A tree must not cost the order. Where its folds differ and a line's agree as well, the line sets the time.

        Also returns whether that changes the order by much.
        """
        along_trees = [tree.weights @ tree.clock.time for tree in trees]
        if _discord(trees, along_trees) < _SETTLED:
            return trees, False
        of_trees = _agreement(along_trees)
        lines: Sequence[Fitted] = list(in_parallel(lambda cells: self._line(cells, hints, _GUIDE_CELLS), folds))
        lines = pointed_alike(lines, folds, hints)
        along_lines = [rough_time(line, cells) for line, cells in zip(lines, folds, strict=True)]
        differs = _agreement([np.mean(along_trees, axis=0), np.mean(along_lines, axis=0)]) < _SAME_WAY
        # A line that differs from a steady tree runs down one lineage and up another.
        if _agreement(along_lines) < of_trees - _AS_STEADY or (differs and of_trees > _STEADY_ORDER):
            return trees, False
        retimed = []
        for found, cells, time in zip(trees, folds, along_lines, strict=True):
            clock = set_clock(found.tree, found.weights, cells.points.shape[1], time, _LINE_PULL)
            retimed.append(replace(found, clock=clock))
        return retimed, differs


def _discord(trees: Sequence[FoundTree], times: Sequence[Array]) -> float:
    """The share of the variance of time in which the folds differ, beyond what the cells' own noise accounts for.

    Fits that each lack one of k folds differ about a cell by 1 / (k − 1) of its posterior variance.
    """
    noise = np.mean([tree.weights @ tree.clock.time**2 for tree in trees]) - np.mean(np.square(times))
    return float((np.var(times, axis=0, ddof=1).mean() - noise / (len(trees) - 1)) / (np.var(times) + 1e-30))


def _agreement(times: Sequence[Array]) -> float:
    return float(np.corrcoef([ranks(time) for time in times])[np.triu_indices(len(times), 1)].mean())


def _one_phase(fits: Sequence[FittedFold], folds: Sequence[Cells], hints: Hints) -> list[FittedFold]:
    points = [cloud_of(cells, fit.size, closed=True).points for fit, cells in zip(fits, folds, strict=True)]
    loops = turned_alike([Line(fit.states, fit.edges) for fit in fits], points, hints)
    return [replace(fit, states=loop.states, edges=loop.edges) for fit, loop in zip(fits, loops, strict=True)]


def _branched(fit: FittedFold, found: FoundTree, on: Array) -> FittedFold:
    tree, time = found.tree, found.clock.time
    bound = bound_shares(tree, time, fit.size, found.named)
    branching = Branching(found.clock.when, bound, leanings(tree, time, fit.size), segment_of_states(tree, on))
    return FittedFold(tree.states, found.clock.edges, fit.size, fit.genes_seen, branching=branching)
