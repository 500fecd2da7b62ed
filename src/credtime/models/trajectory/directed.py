"""`trajectory` on data that tells which way the cells go: by unspliced counts, by capture times, or by both."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credtime.arrays import Array
from credtime.engine.contract import Fitted, Hints, Model
from credtime.engine.folds import rough_time
from credtime.errors import InputError
from credtime.fit import Diagnostics, Finding
from credtime.genes.leads import Layers, Splicing
from credtime.models.trajectory.account import labels_of, name_groups, with_cells
from credtime.models.trajectory.ages import Learnt, learn_ages
from credtime.models.trajectory.capture import CAPTURE, capture_ranks
from credtime.models.trajectory.checks import require_own_arms
from credtime.models.trajectory.directed_fit import DirectedFit, on_the_clock
from credtime.models.trajectory.fitted import FittedTrajectory
from credtime.models.trajectory.model import PlannedHints, Trajectory
from credtime.models.trajectory.plan import Terminal
from credtime.models.trajectory.pooling import Pooled
from credtime.models.trajectory.sources import Flow, Sources, critical, find_sources, turned_by
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Prepared
from credtime.prepare.sampling import first_by_key

_ENOUGH_TIMED = 1000  # cells with a capture time: if the sample has fewer, others are read


@dataclass(frozen=True)
class DirectedHints(PlannedHints):
    found: Sequence[Finding] = ()


@dataclass(frozen=True)
class Directed(Trajectory):
    layers: Layers | None = None
    capture: Array | None = None  # of every cell, with NaN where it is not known
    # The rest is set by `adapted`.
    splicing: Splicing | None = None  # of the sample
    fold_of_gene: Array | None = None
    learnt: Learnt | None = None

    def adapted(self, prepared: Prepared) -> Model:
        splicing = None if self.layers is None else self.layers.load(prepared.sample.position)
        learnt = None if self.capture is None else _learn_ages(prepared, self.capture)
        return Trajectory.adapted(replace(self, splicing=splicing, fold_of_gene=prepared.fold, learnt=learnt), prepared)

    def plan(self, folds: Sequence[Cells], hints: Hints, rng: np.random.Generator) -> Sequence[Hints]:
        hints = replace(hints, capture=self._filled(folds[0]))
        sources, found = Sources([]), []
        if self.splicing is not None and hints.root is None and not hints.ends:
            # The look has its own stream, so that where it tells nothing the fit is the one without layers.
            look = replace(self, rough=True)._planned(folds, hints, deepcopy(rng))
            sources = self._sources(look)
        if sources.starts and _agree(sources, hints.capture):
            planned, sources = self._from_sources(sources, folds, hints, rng)
            found.append(self._describe(sources, folds[0], hints))
        else:
            planned = self._planned(folds, hints, rng)
        if planned.plan is not None:
            plan, of_rings = turned_by(planned.plan, self.splicing, hints.capture)
            planned, found = replace(planned, plan=plan), found + of_rings
        return [replace(planned, found=found)] * len(folds)

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> Fitted:
        return super().fit(self._knowing_all(cells), replace(hints, capture=self._filled(cells)), rng)

    def reconcile(self, fits: Sequence[Any], folds: Sequence[Cells], hints: Sequence[Any]) -> FittedTrajectory:
        planned: DirectedHints = hints[0]
        fitted = super().reconcile(fits, [self._knowing_all(cells) for cells in folds], hints)
        found, account = list(planned.found), dict(fitted.account)
        skeleton = None if planned.plan is None else Pooled.of(planned.plan).plan.skeleton
        if fitted.closed and self.capture is None and (turn := self._turn(fitted, folds)):
            fitted = fitted if turn > 0 else fitted.reversed()
            found.append(Finding("note", "direction", "The unspliced counts set which way round the cells go."))
        if self.learnt is not None:
            account["ages"] = self.learnt.ages.to_state()
            if skeleton is not None and fitted.lineages:
                account |= on_the_clock(fitted, folds[0].without(None), self.learnt.ages, skeleton)
        directed = DirectedFit(fitted.fits, account, fitted.diagnostics + Diagnostics(found))  # type: ignore[arg-type]
        directed.layers, directed.learnt = self.layers, self.learnt
        directed.directed = directed.diagnostics.has("direction") if fitted.closed else bool(found)
        directed.skeleton = skeleton
        return directed

    def _planned(self, folds: Sequence[Cells], hints: Hints, rng: np.random.Generator) -> DirectedHints:
        return DirectedHints(**vars(super().plan(folds, hints, rng)[0]))

    def _from_sources(
        self, sources: Sources, folds: Sequence[Cells], hints: Hints, rng: np.random.Generator
    ) -> tuple[DirectedHints, Sources]:
        """Search again, as if the user had named these starts."""
        cells = np.arange(len(folds[0]))
        planned = self._planned(folds, replace(hints, root=np.isin(cells, sources.starts[0])), rng)
        # A shape that was found from an end may join an arm by its tip, so further starts must show a second time.
        again = self._sources(planned) if len(sources.starts) > 1 else Sources([])
        if len(again.starts) < 2:
            return planned, Sources(sources.starts[:1], on_ring=sources.on_ring)
        starts = {f"start {number}": np.isin(cells, own) for number, own in enumerate(again.starts, 1)}
        with suppress(InputError):  # the search may not see them as separate arms
            several = self._planned(folds, replace(hints, root=np.any([*starts.values()], axis=0), starts=starts), rng)
            if several.plan is not None:
                require_own_arms(several.plan)
                return several, again
        return planned, Sources(sources.starts[:1], in_doubt=True)

    def _sources(self, planned: DirectedHints) -> Sources:
        if self.splicing is None or planned.plan is None:
            return Sources([])
        return find_sources(Flow(planned.plan, self.splicing), one_tip=self.monotone or self.branches == 1)

    def _describe(self, sources: Sources, cells: Cells, hints: Hints) -> Finding:
        wanted = labels_of([Terminal(start, np.inf) for start in sources.starts], hints.labels)
        named = name_groups(sources.starts, [], wanted, cells.without(None), cells.points, hints, self.names)
        places = with_cells(named)
        if sources.on_ring:
            message = f"No root was given, and the cells go round a ring. Time starts on it at {places}."
            return Finding("note", "start", message)
        message = f"No root was given. By the unspliced counts, the cells start from {places}."
        if sources.in_doubt:
            doubt = "The counts do not rule out that one arm runs the other way. Set root= if you know the start."
            return Finding("caution", "uncertain_start", f"{message} {doubt}")
        return Finding("note", "start", message)

    def _turn(self, loop: FittedTrajectory, folds: Sequence[Cells]) -> float:
        """The evidence that cells go round a loop as its time does, or 0 where it is weak."""
        if self.splicing is None or self.fold_of_gene is None:
            return 0.0
        by_fold = np.column_stack([rough_time(fit, cells) for fit, cells in zip(loop.fits, folds, strict=True)])
        turn = self.splicing.held_out_lead(np.arange(len(by_fold)), by_fold, self.fold_of_gene, closed=True).z
        return turn if abs(turn) > critical(1) else 0.0

    def _filled(self, cells: Cells) -> Array | None:
        """Capture times to learn from. A cell with none borrows that of a cell like it, as its own fold sees them."""
        if self.capture is None or self.learnt is None or cells.fold is None:
            return None
        capture = self.capture[cells.position]
        missing = np.isnan(capture)
        capture[missing] = self.learnt.like_cells(cells.points[missing], cells.fold)
        return capture

    def _knowing_all(self, cells: Cells) -> Cells:
        capture = self._filled(cells)
        if capture is None or self.capture is None:
            return cells
        return cells.knowing(**{CAPTURE: capture_ranks(capture, among=self.capture)})


def _agree(sources: Sources, capture: Array | None) -> bool:
    """Whether the starts were collected early. If not, or on a ring, the capture times say where time starts."""
    if capture is None:
        return True
    return not sources.on_ring and all(capture[cells].mean() < capture.mean() for cells in sources.starts)


def _learn_ages(prepared: Prepared, capture: Array) -> Learnt:
    cells, timed = prepared.sample, np.flatnonzero(np.isfinite(capture))
    rows = np.flatnonzero(np.isfinite(capture[cells.position]))
    if len(rows) < min(_ENOUGH_TIMED, len(timed) / 2) or np.ptp(capture[cells.position[rows]]) == 0:
        last = capture[timed] == capture[timed].max()
        chosen = first_by_key(prepared.cells.keys[timed], len(cells), [last, ~last])
        cells, rows = prepared.cells, timed[chosen]
    cells = cells.take(rows)
    return learn_ages(cells.coordinates, capture[cells.position], cells.position)
