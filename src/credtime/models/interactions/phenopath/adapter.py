"""`phenopath` on the engine's contract."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Fitted, Hints, Model, State, Summary
from credtime.engine.posterior import Normal, OnOwnGrid
from credtime.engine.sampling.convergence import check_times
from credtime.errors import InputError
from credtime.fit import Diagnostics, Finding, Placement, affordable_draws
from credtime.models.interactions.conditions import (
    ADVICE,
    PREPARATION,
    Conditions,
    GeneEffects,
    Standardiser,
    Starters,
    signal_findings,
    verdict_on_tests,
)
from credtime.models.interactions.phenopath.crowding import Crowding
from credtime.models.interactions.phenopath.draws import sampled_deviations, shared_doubt
from credtime.models.interactions.phenopath.fit import (
    AlignedFit,
    Columns,
    TimePrior,
    aligned_fit,
    common_score,
    extend,
    interaction_tests,
    plain_problem,
    rough_fit,
)
from credtime.models.interactions.phenopath.model import Problem, Times, cell_times
from credtime.models.interactions.phenopath.start import among_trends, leading_start
from credtime.models.interactions.phenopath.table import interaction_table
from credtime.models.interactions.regression import Axes, features
from credtime.models.old_widening import OldWidening
from credtime.prepare.cells import Cells
from credtime.prepare.formula.design import numbers
from credtime.prepare.recipe import Prepared
from credtime.prepare.standardised import Slab
from credtime.runtime.progress import step

_GIBBS_CHAINS = 4
_CLEAR = 3  # standard errors
_ALIGNMENTS = 40  # draws of the doubt that whole conditions share


class Work(NamedTuple):
    """What a fresh fit keeps for its tests."""

    model: "PhenoPath"
    fit: AlignedFit
    columns: Columns
    few: Problem  # of the cells that started the fit
    depth: Array | None  # how far each gene's log(1 + value / size) moves with the log of the size factor
    statistics: dict[str, Array]  # of the Gibbs sampler, once it has run


@dataclass(frozen=True)
class FittedPhenoPath(Fitted):
    genes_seen: Array
    conditions: Conditions
    capture_time: str | None
    units: State  # the means and sds of the covariates and of the capture time
    standardiser: Standardiser
    effects: GeneEffects
    prior: TimePrior
    crowding: Crowding | None  # none as published
    calibrated: bool = True
    work: Work | None = None
    old_widening: OldWidening = field(default_factory=OldWidening)

    n_versions = _ALIGNMENTS
    advice = ADVICE

    def read(self, obs: pd.DataFrame) -> dict[str, Array]:
        capture = np.full((len(obs), len(self.units["capture_sd"])), np.nan)
        if self.capture_time is not None and self.capture_time in obs:
            capture[:, 0] = numbers(obs, self.capture_time, "capture_time")
        return self.conditions.read(obs) | {"capture": capture}

    def posterior(self, cells: Cells) -> Iterator[Normal | OnOwnGrid]:
        _, columns, times = self._read(cells)
        mean, sd = times.mean, np.sqrt(times.variance)
        error = sd[:, 0] * self.old_widening.at(cells.size)
        own = Normal(mean[:, 0], error) if self.crowding is None else self.crowding.posterior(mean[:, 0], error)
        extras = {"covariates": cells.known["covariates"]}
        if mean.shape[1] > 1:
            extras |= {"latent": np.column_stack([own.mean(), mean[:, 1:]]), "latent_sd": sd}
        for version, shift in enumerate(shared_doubt(mean[:, 0], columns, self.prior, _ALIGNMENTS).T):
            yield replace(own, centre=own.centre + shift, extras={} if version else extras)

    def features_and_nuisance(self, cells: Cells, order: Array) -> tuple[Array, Array]:
        """Each gene as if it had one slope in all cells, so that an interaction still tells of time."""
        assert self.work is not None
        slab, columns, times = self._read(cells)
        coefficients, width = self.effects.coefficients.astype(np.float32), times.mean.shape[1]
        # An interaction that may be noise would write the fitted times into the gene.
        is_clear = (
            coefficients**2 * self.effects.precision[:, None] * self.work.fit.solution.moments.degrees > _CLEAR**2
        )
        coefficients[:, width:] *= is_clear[:, width:]
        design = features(columns.terms, times.mean) - slab.nuisance @ self.effects.explained
        residuals = slab.dense() - design.astype(np.float32) @ coefficients.T
        slopes = columns.terms.astype(np.float32) @ coefficients[:, ::width].T
        typical = np.copysign(np.linalg.norm(coefficients[:, ::width], axis=1) + 1e-12, coefficients[:, 0])
        return typical * times.mean[:, :1].astype(np.float32) + residuals * slopes / typical, cells.design[:, :0]

    def _read(self, cells: Cells) -> tuple[Slab, Columns, Times]:
        """The cells' values and columns, and their times under the normal prior."""
        present = cells.visible[self.genes_seen]
        main, capture = _in_units(cells, self.units)
        slab = self.standardiser.slab(cells, main, present)
        n_shifts = len(self.prior.shift_sd) - 1  # formats 1 and 2 have none for the columns of adjust=
        columns = _columns(slab.nuisance[:, -n_shifts:], main, capture)
        prior_mean, prior_variance = self.prior.of(columns)
        prior_variance[np.isnan(cells.known["capture"]).any(axis=1)] = 1
        times = cell_times(self.effects.likelihood(present), slab, columns.terms, prior_mean, prior_variance)
        return slab, columns, times

    def reversed(self) -> Self:
        assert self.work is not None
        factor = np.r_[-1, np.ones(self.work.model.dimensions - 1)]
        fit = self.work.fit.rescaled(factor, self.work.columns)
        crowding, work = self.crowding and self.crowding.reversed(), self.work._replace(fit=fit)
        return replace(self, effects=_effects(fit), prior=fit.prior, crowding=crowding, work=work)

    def sampled(self, cells: Cells, rng: np.random.Generator) -> Placement | None:
        assert self.work is not None
        if self.work.model.inference != "gibbs":
            return None
        problem, solution, prior, _ = self.work.fit
        n_draws = affordable_draws(len(cells), _GIBBS_CHAINS) * _GIBBS_CHAINS
        with step("Sampling"):
            draws, self.work.statistics["lp"] = sampled_deviations(
                problem, solution, cells.keys, _GIBBS_CHAINS, n_draws, rng
            )
        mean, extras = solution.times.mean, {"covariates": cells.known["covariates"]}
        if mean.shape[1] > 1:
            extras |= {"latent": mean, "latent_sd": np.sqrt(solution.times.variance)}
        draws += mean[:, :1] + shared_doubt(mean[:, 0], self.work.columns, prior, n_draws)
        return Placement.from_draws(draws, _GIBBS_CHAINS, extras=extras)

    def summarise(self, prepared: Prepared, placed: Placement, hints: Hints) -> Summary:
        assert self.work is not None
        (model, fit, columns, few, depth, _), cells = self.work, prepared.cells
        with step("Testing the interactions"):
            time = columns.capture[:, 0] if fit.paced else fit.solution.times.mean[:, 0]
            keep, findings = self.conditions.comparable(cells, time)
            score, n_known = common_score(fit, few, columns.capture), cells.design.shape[1] + columns.terms.shape[1]
            tests = interaction_tests(fit, score, n_known, keep, self.conditions.replicates(cells), depth)
            genes = interaction_table(prepared, self.conditions, fit, tests, self.units["sd"])
        measures, doubts = _check_fit(fit)
        diagnostics = Diagnostics([*findings, *doubts, *verdict_on_tests(genes), *self.conditions.findings], measures)
        if model.inference == "gibbs":
            own = placed.draws - shared_doubt(fit.solution.times.mean[:, 0], columns, fit.prior, placed.draws.shape[1])
            diagnostics += check_times(own, _GIBBS_CHAINS)
        return Summary(diagnostics, genes, self.conditions.notes, obs=self.conditions.obs)

    def to_state(self) -> dict[str, Any]:
        assert self.work is not None
        solution, units = self.work.fit.solution, self.units
        compared = (self.conditions.compared_rows - units["centre"]) / units["sd"]
        return {
            **self.conditions.to_state(),
            **self.standardiser.to_state(),
            **vars(self.effects),
            "capture_time": self.capture_time,
            "units": units,
            "prior": self.prior._asdict(),
            "crowding": self.crowding and self.crowding._asdict(),
            "mixing": solution.genes.mixing[1:, 1:] / units["sd"] if self.work.model.rank else None,
            "bound": solution.bound,
            "statistics": self.work.statistics,
            "shown": {**self.conditions.shown, "main": compared, "varying": compared},
        }


@dataclass(frozen=True)
class PhenoPath(Model):
    conditions: Conditions
    capture_time: str | None = None
    dimensions: int = 1
    rank: int | None = None
    inference: str = "variational"
    published: bool = False
    counts: bool = False

    preparation = PREPARATION
    reads_all_cells = True
    keeps_stages = True
    spare_genes = 0.5

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> FittedPhenoPath:
        self._check_size(cells)
        covariates, hours = cells.known["covariates"], cells.known["capture"]
        units = {"centre": covariates.mean(axis=0), "sd": covariates.std(axis=0)}
        units |= {"capture_centre": hours.mean(axis=0), "capture_sd": hours.std(axis=0)}
        if not all((units[name] > 0).all() for name in ("sd", "capture_sd")):
            raise InputError("A covariate or the capture time is missing, or is the same in all of these cells.")
        main, capture = _in_units(cells, units)
        standardiser, data = Standardiser.learn(cells, main, self.conditions.donors)
        columns = _columns(data.nuisance[:, 1:], main, capture)
        depth = -np.expm1(-data.scaling.mean) * data.scaling.inverse_sd if np.ptp(cells.size) else None
        few, seed = Starters.of(cells, data, hints, counts=self.counts), int(rng.integers(2**31))
        few_columns = Columns(*(part[few.rows] for part in columns))
        start = leading_start(few, few_columns, self.dimensions, seed)
        if self._models_modules:
            start = among_trends(start, few, few_columns, seed)
        plain = small = plain_problem(few.data, few_columns, self.dimensions, start.modules)
        rough = rough_fit(small, start.times, self.rank)
        if not few.are_all:
            modules = None if start.modules is None else Axes.along(data, start.modules.weights)
            plain = plain_problem(data, columns, self.dimensions, modules)
            rough = extend(rough, plain)
        fit = aligned_fit(rough, plain, columns, self.rank, depth)
        return FittedPhenoPath(
            genes_seen=cells.visible,
            conditions=self.conditions,
            capture_time=self.capture_time,
            units=units,
            standardiser=standardiser,
            effects=_effects(fit),
            prior=fit.prior,
            crowding=None if self.published else _crowding(fit),
            calibrated=not self.published and self.inference != "gibbs",
            work=Work(self, fit, columns, small, depth, {}),
        )

    @classmethod
    def restore(cls, state: State) -> FittedPhenoPath:
        return FittedPhenoPath(
            genes_seen=np.ones(len(state["precision"]), bool),
            conditions=Conditions.from_state(state),
            capture_time=state.get("capture_time"),
            units=state["units"],
            standardiser=Standardiser.from_state(state),
            effects=GeneEffects.from_state(state),
            prior=TimePrior(**state["prior"]),
            crowding=Crowding(state["crowding"]["time"], state["crowding"]["integral"])
            if "crowding" in state
            else None,
            old_widening=OldWidening.from_state(state),
        )

    @classmethod
    def for_folds(cls, settings: State, state: State) -> Self:
        conditions = Conditions.from_state(state)
        options = {"published": bool(settings.get("published")), "counts": settings["scale"] == "counts"}
        return cls(conditions, state.get("capture_time"), int(settings["dimensions"]), settings.get("rank"), **options)

    @property
    def _models_modules(self) -> bool:
        """Capture times settle the trend, further dimensions hold its rivals, and the sampler is the thesis's."""
        return not (self.published or self.capture_time or self.dimensions > 1 or self.inference == "gibbs")

    def _check_size(self, cells: Cells) -> None:
        n_terms, n_genes = cells.known["covariates"].shape[1], len(cells.genes)
        needed = (1 + n_terms) * (1 + self.dimensions) + cells.design.shape[1] + 3
        if len(cells) < needed or n_genes <= self.dimensions:
            raise InputError(
                f"{n_terms} terms ({self.conditions.covariates['formula']!r}) in {self.dimensions} dimensions need "
                f"{needed} rows and {self.dimensions + 1} genes, and there are {len(cells):,} and {n_genes:,}. "
                "Use fewer of either."
            )


def _in_units(cells: Cells, units: State) -> tuple[Array, Array]:
    """The covariates and the capture time at mean 0 and variance 1. What a new cell lacks is taken as average."""
    main = (cells.known["covariates"] - units["centre"]) / units["sd"]
    capture = (cells.known["capture"] - units["capture_centre"]) / units["capture_sd"]
    return np.nan_to_num(main), np.nan_to_num(capture)


def _columns(shifts: Array, main: Array, capture: Array) -> Columns:
    return Columns(np.column_stack([np.ones(len(main)), main]), shifts, capture)


def _effects(fit: AlignedFit) -> GeneEffects:
    genes, explained = fit.solution.genes, fit.solution.moments.explained
    modules = fit.problem.modules
    loadings = np.zeros((len(genes.precision), 0)) if modules is None else modules.as_modules(genes.precision)
    information = genes.likelihood(explained, modules).information
    return GeneEffects(genes.coefficients, genes.precision, information, explained, loadings)


def _crowding(fit: AlignedFit) -> Crowding:
    times, problem = fit.solution.times, fit.problem
    sd, prior_sd = np.sqrt(times.variance[:, 0]), np.sqrt(problem.prior_variance[:, 0])
    return Crowding.learn(times.mean[:, 0], sd, problem.prior_mean[:, 0], prior_sd)


def _check_fit(fitted: AlignedFit) -> tuple[dict[str, float], list[Finding]]:
    problem, solution = fitted.problem, fitted.solution
    width = solution.times.mean.shape[1]
    explained, findings = signal_findings(
        problem.data, solution.moments, solution.genes.coefficients, width, solution.genes.free.shape[1]
    )
    if fitted.paced:
        message = (
            "The conditions move along the trajectory at different paces, so they are compared at equal capture "
            "times, and a gene that only follows the faster one counts as interacting."
        )
        findings.append(Finding("note", "paces_differ", message))
    if not solution.converged:
        message = (
            "The times were still moving when the iterations ran out, so two trends in the data are about equally "
            "strong. Try dimensions=2, capture_time= or mask_var=."
        )
        findings.append(Finding("caution", "not_converged", message))
    return {"bound": solution.bound[-1], "iterations": len(solution.bound), "variance_explained": explained}, findings
