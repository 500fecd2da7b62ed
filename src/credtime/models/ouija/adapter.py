"""`ouija` on the engine's contract."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from credtime.arrays import Array
from credtime.blocks import dense
from credtime.data.cells import Cells
from credtime.data.recipe import Preparation, Prepared
from credtime.engine.contract import Hints, Model, State, Summary
from credtime.engine.orders import Search
from credtime.engine.sampled import SampledCurves, check_times, sample_notes
from credtime.errors import InputError, listing
from credtime.fit import Diagnostics, Placement
from credtime.models.ouija.curves import mean_curves, mirrored
from credtime.models.ouija.fit import cells_to_learn_from, fit_curves
from credtime.models.ouija.model import Family, Markers, Modality, observe
from credtime.models.ouija.panel import Panel
from credtime.models.ouija.prior import Beliefs
from credtime.models.ouija.summary import ADVICE, ROOT_AGAINST_PRIORS, check_curves, marker_table, named_parameters

_NOISES = {"counts": "negative binomial", "hurdle": "Student's t with dropout", "published": "as published"}


@dataclass(frozen=True)
class Ouija(Model):
    """Each array but ``constant`` has an entry for each marker."""

    family: Family
    names: Array
    transient: Array
    beliefs: Beliefs
    constant: Array = field(default_factory=lambda: np.zeros(0, np.intp))  # genes left out of the panel

    @property
    def preparation(self) -> Preparation:
        n_sample = cells_to_learn_from(len(self.names))
        return Preparation(n_sample=n_sample, components=False, keep_counts=self.family == "counts")

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return (Modality(self.family, np.arange(len(self.names))),)

    def of_markers(self, kept: Array) -> Self:
        beliefs = Beliefs(self.beliefs.strength[kept], self.beliefs.switch_time[kept])
        return replace(self, names=self.names[kept], transient=self.transient[kept], beliefs=beliefs)

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> "FittedOuija":
        model, values = self.of_markers(cells.visible), dense(cells.matrix)
        panel = Panel.learn(values, cells.size, cells.design, counts=self.family == "counts")
        markers = Markers(model.modalities, model.transient, *panel(values, cells.size, cells.design))
        curves = fit_curves(markers, model.beliefs, rng)
        return FittedOuija(
            model=model,
            panel=panel,
            search=curves.search,
            genes_seen=cells.visible,
            draws=curves.values,
            n_states=curves.n_states,
            statistics=curves.statistics,
            directed=model.beliefs.set_direction,
        )

    @classmethod
    def restore(cls, state: State) -> "FittedOuija":
        return FittedOuija(
            model=cls.for_folds({}, state),
            panel=Panel(**state["panel"]),
            genes_seen=np.ones(len(state["genes"]), bool),
            draws=state["values"],
            n_states=int(state["n_states"]),
            statistics=state.get("statistics", {}),
        )

    @classmethod
    def for_folds(cls, settings: State, state: State) -> Self:
        unstated = np.full((len(state["genes"]), 2), np.nan)  # format 1 keeps the priors only as the user wrote them
        beliefs = Beliefs(state.get("strength", unstated), state.get("switch_time", unstated))
        return cls(state["family"], np.asarray(state["genes"], object), state["transient"], beliefs)


@dataclass(frozen=True, kw_only=True)
class FittedOuija(SampledCurves):
    model: Ouija  # of the markers that it saw
    panel: Panel
    search: Search | None = None
    directed: bool = False
    against_priors: bool = False

    @property
    def features(self) -> Array:
        return self.model.names

    def weigher(self, cells: Cells) -> Callable[[Array], Array]:
        return Markers(self.model.modalities, self.model.transient, *self._modelled(cells), self.n_states).weights

    def observed(self, cells: Cells) -> Array:
        y, exposure = self._modelled(cells)
        return self.panel.unit * y / exposure

    def predict(self, curves: Array, time: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """For a cell of typical depth."""
        model, unit = self.model, self.panel.unit
        means = np.array([mean_curves(curve, model.transient, time) for curve in curves])
        before, after = (unit, 1) if model.family == "counts" else (1, unit)
        noisy = [
            observe(model.modalities, curve, before * mean, rng) for curve, mean in zip(curves, means, strict=True)
        ]
        return unit * means, after * np.array(noisy)

    def reversed(self) -> Self:
        draws = mirrored(self.draws, self.model.transient)
        return replace(self, draws=draws, against_priors=self.directed and not self.against_priors)

    def summarise(self, prepared: Prepared, placed: Placement, hints: Hints) -> Summary:
        assert self.search is not None
        model, parameters = self.model, self._parameters(np.concatenate(self.draws))
        diagnostics = check_times(placed, ADVICE) + check_curves(self.draws, self.search, self.statistics)
        return Summary(
            diagnostics + Diagnostics([ROOT_AGAINST_PRIORS] if self.against_priors else [], {}),
            marker_table(prepared.data.gene_names, prepared.used, model.constant, model.transient, parameters),
            [f"The noise is {_NOISES[model.family]}.", *sample_notes(prepared.sample, placed)],
            self.beside_cells(placed, "gene", **self._parameters(self.versions(self.draws))),
        )

    def to_state(self) -> dict[str, Any]:
        return {
            "family": self.model.family,
            "genes": self.model.names,
            "transient": self.model.transient,
            "strength": self.model.beliefs.strength,
            "switch_time": self.model.beliefs.switch_time,
            "panel": vars(self.panel),
            "n_states": self.n_states,
            "values": self.draws.astype(np.float32),
            "switch_draws": self._parameters(np.concatenate(self.draws))["t0"].astype(np.float32),
            "statistics": self.statistics,
        }

    def _parameters(self, curves: Array) -> dict[str, Array]:
        return named_parameters(curves, self.model.transient, self.panel.unit)

    def _modelled(self, cells: Cells) -> tuple[Array, Array]:
        values = dense(cells.matrix)
        if (negative := (values < 0).any(axis=0)).any():
            raise InputError(
                f"The markers {listing(self.features[negative])} have negative values. Ouija needs counts or logs "
                "that have not been scaled: choose another layer=."
            )
        return self.panel(values, cells.size, cells.design)
