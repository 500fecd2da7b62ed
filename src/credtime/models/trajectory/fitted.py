"""A fitted trajectory: how it places cells, and how it is stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Fitted, State, in_order
from credtime.engine.folds import FittedFolds
from credtime.engine.posterior import OnGrid
from credtime.fit import ARBITRARY_DIRECTION, Diagnostics, Placement
from credtime.models.trajectory.capture import cloud_of
from credtime.models.trajectory.fates import Branching
from credtime.models.trajectory.line import Line
from credtime.models.trajectory.states import States
from credtime.prepare.cells import Cells

_BEYOND_DEPTH = 0.03  # where the order explains this much of the genes once depth is allowed for, it is more than depth
_TABLES = ("edges", "tree", "ends", "candidates")  # stored beside the state, where users find them


@dataclass(frozen=True)
class FittedFold(Fitted):
    """One fold's line, loop or tree."""

    states: States
    edges: Array  # the time at which each step starts, and the last ends
    size: int  # of the cells' coordinates that it reads
    genes_seen: Array
    closed: bool = False
    branching: Branching | None = None
    n_segments: int = 0

    def weights(self, cells: Cells) -> Array:
        """p(state | cell). A cell with no capture time is placed by its expression alone."""
        points = cloud_of(cells, self.size, self.closed).points
        timed = ~np.isnan(points[:, -1])
        if timed.all():
            return self.states.marginal(points.shape[1]).posterior(points, cells.blank)
        weights = self.states.marginal(self.size).posterior(points[:, : self.size], cells.blank)
        weights[timed] = self.states.posterior(points[timed], cells.blank[timed])
        return weights

    def posterior(self, cells: Cells) -> Iterator[OnGrid]:
        weights = self.weights(cells)
        extras = {"pca": np.pad(cells.points[:, :2], [(0, 0), (0, 1)])[:, :2]} if cells.fold == 0 else {}
        if self.branching is None:
            yield OnGrid(weights, self.edges, np.ones((len(cells), 1), np.float32), extras, self.closed)
            return
        extras["segment"] = weights @ np.eye(self.n_segments, dtype=np.float32)[self.branching.segment]
        fates = self.branching.fates(weights, cells.points[:, : self.size])
        yield OnGrid(weights @ self.branching.when, self.edges, fates, extras)

    def reversed(self) -> Self:
        """Only a line is ever turned round."""
        line = Line(self.states, self.edges).reversed()
        return replace(self, states=line.states, edges=line.edges)

    def to_state(self) -> dict[str, Any]:
        states = {each.name: getattr(self.states, each.name) for each in fields(States)}
        return {**states, "edges": self.edges, "size": self.size, "branching": self.branching and vars(self.branching)}


class FittedTrajectory(FittedFolds):
    """The folds' fits, with the account of their lineages: their names, and the tables of them."""

    span = (0.0, 1.0)
    advice: ClassVar = {"root_inside": "If lineages leave it in several directions, leave out branches=1."}

    def __init__(self, fits: Sequence[FittedFold], account: Mapping[str, Any], diagnostics: Diagnostics) -> None:
        super().__init__([replace(fit, n_segments=len(account.get("edges", ()))) for fit in fits])
        self.account, self.diagnostics = account, diagnostics
        self.lineages = [str(name) for name in account["lineages"]]
        self.routes = [str(name) for name in account.get("routes", self.lineages)]
        self.n_coordinates = [fit.size for fit in fits]

    @classmethod
    def from_state(cls, state: State) -> "FittedTrajectory":
        closed = bool(state["closed"])
        fits = []
        for fold, stored in enumerate(in_order(state["folds"])):
            states = States(**{each.name: stored[each.name] for each in fields(States)})
            branching = Branching(**stored["branching"]) if "branching" in stored else None
            seen = state["recipe"]["gene_folds"] != fold
            fits.append(FittedFold(states, stored["edges"], int(stored["size"]), seen, closed, branching))
        account = {name: value for name, value in state.items() if name not in ("folds", "recipe", "closed")}
        return cls(fits, account, Diagnostics())

    def to_state(self) -> dict[str, Any]:
        return {**super().to_state(), **self.account, "closed": self.closed}

    def checks(self) -> Diagnostics:
        return self.diagnostics

    def conclude(self, diagnostics: Diagnostics) -> Diagnostics:
        """Where there is no trajectory, its shape needs no comment."""
        findings = list(diagnostics.findings)
        if self.diagnostics.has(ARBITRARY_DIRECTION.code):  # its own finding names candidates for a root
            findings = [each for each in findings if each != ARBITRARY_DIRECTION]
        if diagnostics.measures.get("held_out_variance", 0) > _BEYOND_DEPTH:
            findings = [each._replace(level="note") if each.code == "depth" else each for each in findings]
        diagnostics = replace(diagnostics, findings=findings)
        if diagnostics.shape == "graph" and self.diagnostics.has("loop"):  # the start of a ring is also its end
            diagnostics = diagnostics.without("root_inside", "roots_disagree")
        if diagnostics.has("no_trajectory"):
            diagnostics = replace(diagnostics.without("fork", "uncertain_shape", "lineages", "gap"), shape="none")
        return super().conclude(diagnostics)

    def pool_fates(self, by_chain: Array) -> Array:
        odds = super().pool_fates(by_chain)
        if len(self.routes) > len(self.lineages):
            odds = odds @ np.eye(len(self.lineages))[self.account["route_ends"]]
        odds **= self.account.get("fate_power", 1)  # results of format 1 have one
        return np.divide(odds, odds @ np.ones((odds.shape[1], 1)), out=odds)

    def slots(self, placed: Placement) -> dict[str, Any]:
        obsm = dict(placed.extras)
        tables = {name: self.account[name] for name in _TABLES if name in self.account}
        if not self.lineages:
            return {"obsm": obsm, "tables": tables}
        codes = obsm.pop("segment", np.ones((len(placed.time), 1))).argmax(axis=1)
        codes[np.isnan(placed.time)] = -1
        obs = {"segment": pd.Categorical.from_codes(codes, tables["edges"]["segment"])}
        if "parts" in self.account:
            part, names = pd.factorize(np.asarray(self.account["parts"]))
            obs["part"] = pd.Categorical.from_codes(np.append(part, -1)[codes], names)
        if len(self.routes) > len(self.lineages) and placed.fates_by_fold is not None:
            obsm["routes"] = pd.DataFrame(super().pool_fates(placed.fates_by_fold), columns=self.routes)
        return {"obsm": obsm, "obs": obs, "tables": tables}
