"""A fitted trajectory that gives each cell an age, and is checked against unspliced counts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Hints, Summary
from credtime.engine.posterior import Posterior
from credtime.fit import ARBITRARY_DIRECTION, Diagnostics, Finding, Placement
from credtime.genes.leads import Layers
from credtime.labels import CLOCK
from credtime.models.trajectory.ages import Ages, Learnt, age_curves
from credtime.models.trajectory.arrows import Arrows
from credtime.models.trajectory.edges import TIMES
from credtime.models.trajectory.fitted import FittedFold, FittedTrajectory
from credtime.models.trajectory.skeleton import Skeleton
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Prepared


class DirectedFit(FittedTrajectory):
    # Only a fresh fit has these.
    layers: Layers | None = None
    learnt: Learnt | None = None
    skeleton: Skeleton | None = None

    def __init__(self, fits: Sequence[FittedFold], account: Mapping[str, Any], diagnostics: Diagnostics) -> None:
        super().__init__(fits, account, diagnostics)
        self.ages = Ages.from_state(account["ages"]) if "ages" in account else None
        if self.ages is not None:
            self.n_coordinates = [len(fold.linear) for fold in self.ages.folds]

    def posterior(self, cells: Cells) -> Iterator[Posterior]:
        posteriors = super().posterior(cells)
        if self.ages is not None:
            first: Any = next(posteriors)
            yield replace(first, extras={**first.extras, CLOCK: self.ages.scores(cells.coordinates)})
        yield from posteriors

    def slots(self, placed: Placement) -> dict[str, Any]:
        slots = super().slots(placed)
        if self.ages is None:
            return slots
        scores = slots["obsm"].pop(CLOCK).copy()
        if self.learnt is not None:  # no cell's age rests on its own capture time
            scores[self.learnt.position] = self.learnt.scores
        scores[np.isnan(placed.time)] = np.nan
        score = scores.mean(axis=1)
        lower, upper = self.ages.interval(score)
        ages = {CLOCK: self.ages.age(score), f"{CLOCK}_lower": lower, f"{CLOCK}_upper": upper}
        slots["obsm"][f"{CLOCK}_folds"] = self.ages.age(scores).astype(np.float32)
        return slots | {"obs": slots.get("obs", {}) | ages}

    def summarise(self, prepared: Prepared, placed: Placement, hints: Hints) -> Summary:
        summary = super().summarise(prepared, placed, hints)
        found, tables = summary.diagnostics, dict(summary.tables)
        if self.learnt is not None:
            tables[CLOCK] = self.learnt.table()
            found += _describe_ages(tables[CLOCK])
        if self.layers is not None and placed.by_fold is not None:
            edges = self.account["edges"]
            one = pd.Categorical.from_codes(np.zeros(len(placed.time), int), edges["segment"])
            segment = super().slots(placed).get("obs", {}).get("segment", one)
            by_fold = np.where(np.isnan(placed.time)[:, None], np.nan, placed.by_fold)
            arrows = Arrows.of(self.layers, segment, by_fold, prepared.fold, prepared.cells.keys, self.closed)
            leads = arrows.by_segment()
            tables["direction"] = arrows.table(leads, prepared.data.symbols)
            routes = dict(zip(self.routes, self.skeleton.on_route.T, strict=False)) if self.skeleton else {}
            found += Diagnostics(arrows.check(leads, routes))
        return replace(summary, diagnostics=found, tables=tables)

    def conclude(self, diagnostics: Diagnostics) -> Diagnostics:
        """A direction that is arbitrary is neither right nor wrong, and on a ring late cells are like early ones."""
        if self.skeleton is not None and self.skeleton.returns:
            diagnostics = diagnostics.without("capture_against_genes", "root_against_capture")
        if diagnostics.has(ARBITRARY_DIRECTION.code) or diagnostics.has("no_trajectory"):
            diagnostics = diagnostics.without("backwards", "forwards")
            if self.layers is not None and not diagnostics.has("direction_unclear"):
                message = "The unspliced counts point to no one start."
                diagnostics += Diagnostics([Finding("note", "direction_unclear", message)])
        return super().conclude(diagnostics)


def on_the_clock(fitted: FittedTrajectory, sample: Cells, ages: Ages, skeleton: Skeleton) -> dict[str, pd.DataFrame]:
    """The tables of segments, with each of their times also as an age on the routes that pass there."""
    posteriors = list(fitted.posterior(sample))
    time = np.mean([each.mean() for each in posteriors], axis=0)
    chances = np.mean([np.asarray(each.fates) for each in posteriors], axis=0)
    age = ages.age(ages.scores(sample.coordinates).mean(axis=1))
    edges = fitted.account["edges"]
    curves = age_curves(time, age, chances)
    columns = {}
    for name in TIMES:
        nodes = skeleton.targets if name == "end" else skeleton.sources
        weights = (skeleton.touches[nodes] @ skeleton.on_route) * chances.sum(axis=0) + 1e-12
        by_route: Array = np.column_stack([np.interp(edges[name], *curve) for curve in curves])
        columns[f"{CLOCK}_{name}"] = np.average(by_route, axis=1, weights=weights)
    return {name: fitted.account[name].assign(**columns) for name in ("edges", "tree") if name in fitted.account}


def _describe_ages(table: pd.DataFrame) -> Diagnostics:
    spread = float(np.sqrt(np.average(table["sd"] ** 2, weights=table["cells"])))
    message = (
        f"Each cell has an age. Those of one capture time are out of step by {spread:.2g}, as a standard deviation in "
        f"its units, where the times are typically {np.median(np.diff(table['capture_time'])):.3g} apart."
    )
    return Diagnostics([Finding("note", "ages", message)], {"out_of_step": spread})
