"""`pseudogp` on the engine's contract."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Hints, Model, State, Summary
from credtime.engine.sampling.convergence import check_times
from credtime.engine.sampling.orders import Search
from credtime.engine.sampling.sampled import SampledCurves, sample_notes
from credtime.fit import Diagnostics, Finding, Placement
from credtime.models.pseudogp import model as process
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Preparation, Prepared

_MOST_CELLS = 4_000


@dataclass(frozen=True, kw_only=True)
class FittedPseudoGP(SampledCurves):
    dimensions: Array  # their names
    source: Array  # the embedding of each
    centre: Array
    spread: Array
    search: Search | None = None

    calibrated = False  # the few axes of an embedding cannot be halved
    advice: ClassVar = {"wide": "Look at ct.pl.predictive, and try another embedding or smoothing=."}

    @property
    def features(self) -> Array:
        return self.dimensions

    def weigher(self, cells: Cells) -> Callable[[Array], Array]:
        points = (_points(cells) - self.centre) / self.spread
        return partial(process.weights, points.astype(np.float32), self.n_states)

    def observed(self, cells: Cells) -> Array:
        return cells.embedded.astype(float)

    def predict(self, curves: Array, time: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """In the embeddings' own units."""
        means = process.mean_curves(curves, time)
        noisy = rng.normal(means, np.sqrt(curves[:, None, :, -2]))
        return self.centre + self.spread * means, self.centre + self.spread * noisy

    def reversed(self) -> Self:
        return replace(self, draws=process.mirrored(self.draws))

    def summarise(self, prepared: Prepared, placed: Placement, hints: Hints) -> Summary:
        assert self.search is not None
        findings = []
        if self.search.is_rivalled:
            message = (
                f"A curve by another route fits about as well or better ({-self.search.gap:+.1f} log units), but not "
                "decisively, so the plainer one is kept. If the cells branch, use ct.tl.trajectory."
            )
            findings.append(Finding("note", "winding_rival", message))
        used = self.versions(self.draws)
        parameters = {"lambda": used[..., -1], "variance": used[..., -2] * self.spread**2}
        return Summary(
            check_times(placed.draws, placed.n_chains) + Diagnostics(findings, self.search.measures),
            # An embedding does not say which genes it was made from, so all count as seen.
            pd.DataFrame({"used": True}, prepared.data.gene_names),
            sample_notes(prepared.sample, placed),
            self.beside_cells(placed, "dimension", **parameters),
        )

    def to_state(self) -> dict[str, Any]:
        kept = ("dimensions", "source", "centre", "spread", "n_states", "statistics")
        return {name: getattr(self, name) for name in kept} | {"curves": self.draws.astype(np.float32)}


@dataclass(frozen=True)
class PseudoGP(Model):
    columns: Mapping[str, Array]  # those to fit, of each embedding
    smoothing: tuple[float, float]
    monotone: bool = False

    @property
    def preparation(self) -> Preparation:
        return Preparation(n_sample=_MOST_CELLS, components=False, columns=self.columns)

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> FittedPseudoGP:
        source = np.repeat(np.arange(len(self.columns)), [len(columns) for columns in self.columns.values()])
        raw = _points(cells).astype(float)
        centre, spread = raw.mean(axis=0), raw.std(axis=0, ddof=1)
        spread[spread == 0] = 1  # a column that varies only outside the sample
        model = process.Model((raw - centre) / spread, source, self.smoothing, self.monotone)
        curves = process.fit_curves(model, process.first_axis(raw[:, source == 0]), rng)
        return FittedPseudoGP(
            dimensions=np.array([f"{key} {column + 1}" for key, columns in self.columns.items() for column in columns]),
            source=source,
            centre=centre,
            spread=spread,
            search=curves.search,
            genes_seen=cells.visible,
            draws=curves.draws,
            n_states=curves.n_states,
            statistics={"lp": curves.log_density},
        )

    @classmethod
    def restore(cls, state: State) -> FittedPseudoGP:
        return FittedPseudoGP(
            **{name: state[name] for name in ("dimensions", "source", "centre", "spread")},
            genes_seen=np.zeros(0, bool),
            draws=state["curves"],
            n_states=int(state["n_states"]),
            statistics=state.get("statistics", {}),
        )


def _points(cells: Cells) -> Array:
    """The embeddings or, without a fold of genes, the other genes' prediction of them."""
    return cells.embedded if cells.fold is None else cells.points
