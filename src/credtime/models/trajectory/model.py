"""`trajectory` on the engine's contract."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from credtime.arrays import Array
from credtime.data.cells import Cells
from credtime.engine.contract import Fitted, Hints, Model, State
from credtime.engine.folds import FittedFolds
from credtime.engine.posterior import OnGrid
from credtime.fit import Diagnostics, Finding
from credtime.models.trajectory.checks import check_fork, check_gap
from credtime.models.trajectory.folds import Fold, Shape, align, capture_columns, fit_fold, weighted_graph
from credtime.models.trajectory.summary import describe_lineages
from credtime.models.trajectory.track import FATE_POWER, Track


@dataclass(frozen=True)
class FittedTrack(Fitted):
    """One fold's track."""

    track: Track
    genes_seen: Array
    closed: bool = False
    search: Fold | None = None  # what the alignment and the checks need; not stored

    def posterior(self, cells: Cells) -> Iterator[OnGrid]:
        points = cells.points
        if "capture_rank" in cells.known:
            points = np.hstack([points, capture_columns(cells.known["capture_rank"], self.closed)])
        track = self.track.marginal(points.shape[1])
        weights = track.posterior(points, cells.design[:, : len(track.shift)], cells.blank)
        plane = {"pca": np.pad(cells.points[:, :2], [(0, 0), (0, 1)])[:, :2]} if cells.fold == 0 else {}
        yield OnGrid(track.by_step(weights), track.edges, weights @ track.fates.astype(np.float32), plane, self.closed)

    def reversed(self) -> Self:
        return replace(self, track=self.track.reversed())

    def to_state(self) -> dict[str, Any]:
        return dict(vars(self.track))


class FittedTrajectory(FittedFolds):
    """The folds' tracks, aligned, with the account of their lineages."""

    def __init__(self, fits: Sequence[FittedTrack], account: State, diagnostics: Diagnostics) -> None:
        super().__init__(fits)
        self.account, self.diagnostics = account, diagnostics
        self.lineages = [str(name) for name in account["lineages"]]
        self.n_coordinates = [len(fit.track.covariance) for fit in fits]  # the capture time's among them

    def pool_fates(self, by_chain: Array) -> Array:
        """A mean over folds is too timid: each saw only some genes, and put the split a little apart."""
        odds = super().pool_fates(by_chain) ** FATE_POWER
        return odds / odds.sum(axis=1, keepdims=True)

    def checks(self) -> Diagnostics:
        return self.diagnostics

    def to_state(self) -> dict[str, Any]:
        return {**super().to_state(), **self.account, "closed": self.closed}


@dataclass(frozen=True)
class Trajectory(Model):
    """Fit it as ``GeneFolds(Trajectory(...))``."""

    branches: int | str = 1  # as the user gave it
    most_lineages: int = 1
    closed: bool = False
    monotone: bool = False

    spare_genes = 0.1

    def plan(self, folds: Sequence[Cells], hints: Hints, rng: np.random.Generator) -> Sequence[Hints]:
        """With no root, all folds start from the same stand-in."""
        if hints.root is None and hints.capture is not None:
            hints = replace(hints, root=hints.capture <= np.quantile(hints.capture, 0.02))
        elif hints.root is None and not self.closed:
            far_end = weighted_graph(folds[0].points).far_end([np.flatnonzero(end) for end in hints.ends.values()])
            hints = replace(hints, root=np.isin(np.arange(len(folds[0])), far_end))
        return [hints] * len(folds)

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> FittedTrack:
        search = fit_fold(cells, self._shape(cells, hints))
        return FittedTrack(search.track, cells.visible, self.closed, search)

    def reconcile(self, fits: Sequence[Any], folds: Sequence[Cells], hints: Sequence[Hints]) -> FittedTrajectory:
        aligned = align([fit.search for fit in fits], self._shape(folds[0], hints[0]))
        _, account, findings = describe_lineages(aligned, self.branches, self.most_lineages, list(hints[0].ends))
        measures, gaps = check_gap(aligned)
        forks: list[Finding] = check_fork(aligned) if self.most_lineages == 1 and not self.closed else []
        tracks = [replace(fit, track=fold.track, search=None) for fit, fold in zip(fits, aligned, strict=True)]
        return FittedTrajectory(tracks, account, Diagnostics([*gaps, *forks, *findings], measures))

    @classmethod
    def restore(cls, state: State) -> FittedTrajectory:
        fits = []
        for fold, stored in enumerate(FittedFolds.fold_states(state)):
            track = Track(**{field.name: stored[field.name] for field in fields(Track)})
            fits.append(FittedTrack(track, state["recipe"]["gene_folds"] != fold, bool(state["closed"])))
        account = {name: state[name] for name in ("lineages", "support", "splits") if name in state}
        return FittedTrajectory(fits, account, Diagnostics([], {}))

    def _shape(self, cells: Cells, hints: Hints) -> Shape:
        return Shape(
            root=None if hints.root is None else np.flatnonzero(hints.root),
            lineages=self.most_lineages,
            ends=[np.flatnonzero(end) for end in hints.ends.values()],
            closed=self.closed,
            monotone=self.monotone,
            capture=hints.capture,
            measured=None if hints.capture is None else capture_columns(cells.known["capture_rank"], self.closed),
        )
