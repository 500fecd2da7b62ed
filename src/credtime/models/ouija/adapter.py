"""`ouija` on the engine's contract."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Hints, Model, State, Summary
from credtime.engine.sampling.convergence import check_times
from credtime.engine.sampling.orders import Search, moments
from credtime.engine.sampling.sampled import SampledCurves, sample_notes
from credtime.errors import InputError, listing
from credtime.fit import Diagnostics, Placement
from credtime.models.old_widening import OldWidening
from credtime.models.ouija.curves import mean_curves, mirrored
from credtime.models.ouija.discrepancy import Discrepancy
from credtime.models.ouija.fit import best_curves, cells_to_learn_from, fit_curves
from credtime.models.ouija.model import Family, Markers, Modality, observe
from credtime.models.ouija.panel import FEWEST_FOR_DEPTH, Measured, Panel
from credtime.models.ouija.prior import Beliefs
from credtime.models.ouija.summary import (
    ADVICE,
    ROOT_AGAINST_PRIORS,
    SHARED_FACTOR,
    check_curves,
    marker_table,
    named_parameters,
)
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Preparation, Prepared
from credtime.runtime.blocks import dense

_NOISES = {
    "counts": "negative binomial",
    "hurdle": "Student's t with dropout",
    "continuous": "Student's t",
    "published": "as published",
}
_DOUBTFUL_WIDENING = 2.0


@dataclass(frozen=True)
class Ouija(Model):
    """Each array but ``constant`` has an entry for each marker: the genes, and then those of each other modality."""

    family: Family  # of the genes
    names: Array
    transient: Array
    beliefs: Beliefs
    others: Sequence[Measured] = ()
    constant: Array = field(default_factory=lambda: np.zeros(0, np.intp))  # genes left out of the panel
    samples: bool = True  # false for the gene folds, of which only the mean times are used

    keeps_stages = True

    @property
    def preparation(self) -> Preparation:
        n_sample = cells_to_learn_from(len(self.names))
        return Preparation(n_sample=n_sample, components=False, keep_counts=self.family == "counts")

    @property
    def n_genes(self) -> int:
        return len(self.names) - sum(len(other.markers) for other in self.others)

    @property
    def modalities(self) -> tuple[Modality, ...]:
        families = [self.family, *(other.family for other in self.others)]
        ends = np.cumsum([self.n_genes, *(len(other.markers) for other in self.others)])
        parts = np.split(np.arange(len(self.names)), ends[:-1])
        return tuple(Modality(family, part) for family, part in zip(families, parts, strict=True) if len(part))

    @property
    def by_name(self) -> Array:
        """The order in which the markers get their random numbers."""
        return np.concatenate([genes[self.names[genes].argsort()] for _, genes in self.modalities])

    def of_genes(self, visible: Array) -> Self:
        kept = np.r_[visible, np.ones(len(self.names) - self.n_genes, bool)]
        return replace(self, names=self.names[kept], transient=self.transient[kept], beliefs=self.beliefs.take(kept))

    def measurements(self, cells: Cells) -> list[tuple[Array, Array]]:
        """The values and the cells' depths, for each modality."""
        others = [(cells.known[other.name][:, :-1], cells.known[other.name][:, -1]) for other in self.others]
        parts = [(dense(cells.matrix), cells.size), *others] if self.n_genes else others
        for (values, _), (family, markers) in zip(parts, self.modalities, strict=True):
            if family != "continuous" and (negative := (values < 0).any(axis=0)).any():
                raise InputError(
                    f"The markers {listing(self.names[markers][negative])} have negative values. Ouija needs counts "
                    "or logs that have not been scaled: choose another layer=."
                )
        return parts

    def markers(self, cells: Cells, panels: Sequence[Panel]) -> Markers:
        parts = [panel(*own, cells.design) for panel, own in zip(panels, self.measurements(cells), strict=True)]
        y, exposure = map(np.hstack, zip(*parts, strict=True))
        return Markers(self.modalities, self.transient, y, exposure)

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> "FittedOuija":
        model = self.of_genes(cells.visible)
        measured = zip(model.measurements(cells), model.modalities, strict=True)
        panels = [Panel.learn(*own, cells.design, modality.family) for own, modality in measured]
        markers = model.markers(cells, panels)
        order = model.by_name
        fit = fit_curves if self.samples else best_curves
        curves = fit(markers.columns(order), model.beliefs.take(order), rng)
        return FittedOuija(
            model=model,
            panels=panels,
            calibrated=self.family != "published",
            search=curves.search,
            discrepancy=curves.discrepancy,
            genes_seen=cells.visible,
            draws=curves.values[..., order.argsort()],
            n_states=curves.n_states,
            statistics=curves.statistics,
            directed=model.beliefs.set_direction,
        )

    @classmethod
    def restore(cls, state: State) -> "FittedOuija":
        model = cls.for_folds({}, state)
        return FittedOuija(
            model=model,
            panels=[Panel(**state["panels"][str(i)]) for i in range(len(state["panels"]))],
            old_widening=OldWidening.from_state(state),
            genes_seen=np.ones(model.n_genes, bool),
            draws=state["values"],
            n_states=int(state["n_states"]),
            statistics=state.get("statistics", {}),
        )

    @classmethod
    def for_folds(cls, settings: State, state: State) -> Self:
        unstated = np.full((len(state["genes"]), 2), np.nan)  # format 1 keeps the priors only as the user wrote them
        beliefs = Beliefs(state.get("strength", unstated), state.get("switch_time", unstated))
        others = [Measured(**state["modalities"][str(i)]) for i in range(len(state["modalities"]))]
        return cls(
            state["family"], np.asarray(state["genes"], object), state["transient"], beliefs, others, samples=False
        )


@dataclass(frozen=True, kw_only=True)
class FittedOuija(SampledCurves):
    model: Ouija  # of the markers that it saw
    panels: Sequence[Panel]  # one for each modality
    old_widening: OldWidening = field(default_factory=OldWidening)
    calibrated: bool = True
    widening: float = 1.0  # of the typical cell's interval
    discrepancy: Discrepancy | None = None
    search: Search | None = None
    directed: bool = False
    against_priors: bool = False

    advice: ClassVar = {"wide": ADVICE}

    @property
    def features(self) -> Array:
        return self.model.names

    def weigher(self, cells: Cells) -> Callable[[Array], Array]:
        markers = replace(self.model.markers(cells, self.panels), n_states=self.n_states)
        return partial(markers.weights, power=self.old_widening.factor**-2)

    def features_and_nuisance(self, cells: Cells, order: Array) -> tuple[Array, Array]:
        markers = self.model.markers(cells, self.panels)
        if self.model.family == "counts" and (cells.size == 1).all() and self.model.n_genes >= FEWEST_FOR_DEPTH:
            # The fit may have read depth as time, and the markers' shares of their total hold none.
            levels = markers.levels
            return np.log1p(levels / (levels.mean(axis=1, keepdims=True) + 1e-6)), cells.design[:, :0]
        return markers.logs, cells.design[:, :0]

    def replicate(self, cells: Cells, time: Array) -> tuple[Array, Array]:
        order = self.model.by_name
        markers = replace(self.model.markers(cells, self.panels).columns(order), n_states=self.n_states)
        curves = self.draws[0, -1].take(order, axis=1).astype(float)
        markers = markers.replicated(curves, time, np.random.default_rng(0))
        return markers.logs, moments(markers.weights(curves))[0]

    def widened(self, factor: float) -> Self:
        return replace(self, widening=factor)

    def observed(self, cells: Cells) -> Array:
        return self._origin + self._unit * self.model.markers(cells, self.panels).levels

    def predict(self, curves: Array, time: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """For a cell of typical depth."""
        model, unit = self.model, self._unit
        means = np.array([mean_curves(curve, model.transient, time) for curve in curves])
        exposure = np.concatenate(
            [panel.unit if panel.family == "counts" else np.ones_like(panel.unit) for panel in self.panels]
        )
        noisy = [
            observe(model.modalities, curve, exposure * mean, rng) for curve, mean in zip(curves, means, strict=True)
        ]
        return self._origin + unit * means, self._origin + unit / exposure * np.array(noisy)

    def reversed(self) -> Self:
        draws = mirrored(self.draws, self.model.transient)
        against_priors = self.directed and not self.against_priors
        discrepancy = self.discrepancy and self.discrepancy.reversed()
        return replace(self, draws=draws, against_priors=against_priors, discrepancy=discrepancy)

    def summarise(self, prepared: Prepared, placed: Placement, hints: Hints) -> Summary:
        assert self.search is not None
        model, wider = self.model, self._wider_parameters()
        by_version = {
            name: self.versions(draws.reshape(self.n_chains, -1, draws.shape[1])) for name, draws in wider.items()
        }
        diagnostics = check_times(placed.draws, placed.n_chains) + check_curves(
            self.draws, self.search, self.statistics
        )
        findings = [ROOT_AGAINST_PRIORS] if self.against_priors else []
        findings += [SHARED_FACTOR] if self.widening > _DOUBTFUL_WIDENING else []
        names, others = prepared.data.gene_names, model.names[model.n_genes :]
        names = names.append(pd.Index(others[~np.isin(others, names)]))
        rows = np.r_[prepared.used, [np.flatnonzero(names == name)[0] for name in others]].astype(np.intp)
        noises = "".join(f" That of {other.name!r} is {_NOISES[other.family]}." for other in model.others)
        return Summary(
            diagnostics + Diagnostics(findings, {}),
            marker_table(names, rows, model.constant, model.transient, self._parameters(), wider),
            [f"The noise is {_NOISES[model.family]}.{noises}", *sample_notes(prepared.sample, placed)],
            self.beside_cells(placed, "gene", **by_version),
        )

    def to_state(self) -> dict[str, Any]:
        return {
            "family": self.model.family,
            "genes": self.model.names,
            "transient": self.model.transient,
            "strength": self.model.beliefs.strength,
            "switch_time": self.model.beliefs.switch_time,
            "panels": {str(i): vars(panel) for i, panel in enumerate(self.panels)},
            "modalities": {str(i): other._asdict() for i, other in enumerate(self.model.others)},
            "n_states": self.n_states,
            "values": self.draws.astype(np.float32),
            "switch_draws": self._wider_parameters()["t0"].astype(np.float32),
            "statistics": self.statistics,
        }

    @property
    def _unit(self) -> Array:
        return np.concatenate([panel.unit for panel in self.panels])

    @property
    def _origin(self) -> Array:
        return np.concatenate([np.broadcast_to(panel.origin, len(panel.unit)) for panel in self.panels])

    def _parameters(self) -> dict[str, Array]:
        named = named_parameters(np.concatenate(self.draws), self.model.transient, self._unit)
        return named | {"baseline": self._origin + named["baseline"]}

    def _wider_parameters(self) -> dict[str, Array]:
        named, order = self._parameters(), self.model.by_name
        if self.discrepancy is not None:
            t0, k = named["t0"], named["k"]
            t0[:, order], k[:, order] = self.discrepancy.added(t0[:, order], k[:, order], self.widening)
        return named
