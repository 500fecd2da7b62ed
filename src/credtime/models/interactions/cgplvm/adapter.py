"""`cgplvm` on the engine's contract."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Fitted, Hints, Model, State, Summary
from credtime.engine.curve import spline_basis
from credtime.engine.posterior import OnGrid
from credtime.errors import InputError
from credtime.fit import Diagnostics, Placement
from credtime.genes.core.null import LEVEL, benjamini_hochberg
from credtime.models.interactions.cgplvm.fit import apply_bases, best_fit, interaction_pvalues, learn_bases
from credtime.models.interactions.cgplvm.model import N_SPLINES, Problem, Solution, ascend, fit_curves, posteriors
from credtime.models.interactions.conditions import (
    ADVICE,
    PREPARATION,
    Conditions,
    GeneEffects,
    Standardiser,
    Starters,
    full_table,
    signal_findings,
    verdict_on_tests,
)
from credtime.models.interactions.regression import features
from credtime.models.old_widening import OldWidening
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Prepared
from credtime.runtime.progress import step

_MOST_TERMS = 24


@dataclass(frozen=True)
class FittedCGPLVM(Fitted):
    genes_seen: Array
    conditions: Conditions
    bases: State
    n_steps: int
    standardiser: Standardiser
    effects: GeneEffects
    calibrated: bool = True
    work: tuple[Problem, Solution] | None = None  # what a fresh fit keeps for its tests
    old_widening: OldWidening = field(default_factory=OldWidening)

    span = (0.0, 1.0)
    advice = ADVICE

    def read(self, obs: pd.DataFrame) -> dict[str, Array]:
        return self.conditions.read(obs)

    def posterior(self, cells: Cells) -> Iterator[OnGrid]:
        present, covariates = cells.visible[self.genes_seen], cells.known["covariates"]
        main, terms = apply_bases(covariates, self.bases)
        slab = self.standardiser.slab(cells, main, present)
        likelihood = self.effects.likelihood(present)
        wider = self.old_widening.at(cells.size)
        parts = [weights for _, weights in posteriors(likelihood, self.n_steps, slab, terms, wider)]
        yield OnGrid(np.concatenate(parts), np.linspace(0, 1, self.n_steps + 1), extras={"covariates": covariates})

    def features_and_nuisance(self, cells: Cells, order: Array) -> tuple[Array, Array]:
        main, terms = apply_bases(cells.known["covariates"], self.bases)
        slab = self.standardiser.slab(cells, main, cells.visible[self.genes_seen])
        return slab.dense(), np.hstack([slab.nuisance, features(terms[:, 1:], spline_basis(order, 4))])

    def reversed(self) -> Self:
        assert self.work is not None
        problem, solution = self.work[0], _reversed(self.work[1])
        return replace(self, effects=_effects(solution), work=(problem, solution))

    def summarise(self, prepared: Prepared, placed: Placement, hints: Hints) -> Summary:
        assert self.work is not None
        (problem, solution), cells, sd = self.work, prepared.cells, self.standardiser.scaling.sd
        with step("Testing the interactions"):
            keep, findings = self.conditions.comparable(cells, placed.time)
            n_known, donors = 1 + cells.design.shape[1] + self.bases["main"].shape[1], self.conditions.replicates(cells)
            pvalues = interaction_pvalues(problem, solution, self.n_steps, n_known, keep, donors)
            genes = full_table(prepared, _gene_columns(solution, pvalues, sd), sd)
        n_terms = problem.terms.shape[1]
        explained, doubts = signal_findings(problem.data, solution.moments, solution.curves.coefficients, 1, n_terms)
        measures = {"bound": solution.bound[-1], "variance_explained": explained, **solution.kernel._asdict()}
        measures |= {"modules": solution.modules.shape[1]}
        diagnostics = Diagnostics([*findings, *doubts, *verdict_on_tests(genes)], measures)
        return Summary(diagnostics, genes, self.conditions.notes)

    def to_state(self) -> dict[str, Any]:
        assert self.work is not None
        rows = self.conditions.compared_rows
        main, terms = apply_bases(rows.reshape(-1, rows.shape[-1]), self.bases)
        compared = {"main": main.reshape(len(rows), 2, -1), "varying": terms[:, 1:].reshape(len(rows), 2, -1)}
        return {
            **self.conditions.to_state(),
            **self.standardiser.to_state(),
            **vars(self.effects),
            "bases": self.bases,
            "n_steps": self.n_steps,
            "bound": self.work[1].bound,
            "shown": {**self.conditions.shown, **compared},
        }


@dataclass(frozen=True)
class CGPLVM(Model):
    conditions: Conditions
    published: bool = False
    counts: bool = False

    preparation = PREPARATION
    reads_all_cells = True
    keeps_stages = True
    spare_genes = 0.5

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> FittedCGPLVM:
        covariates, n_adjusted = cells.known["covariates"], cells.design.shape[1]
        if not np.ptp(covariates, axis=0).all():
            raise InputError("A covariate is the same in all of these cells.")
        bases = learn_bases(covariates)
        _check_size(bases, len(cells) - n_adjusted, self.conditions.covariates["formula"])
        main, terms = apply_bases(covariates, bases)
        standardiser, data = Standardiser.learn(cells, main, self.conditions.donors)
        problem, few = Problem(data, terms, bases["bends"]), Starters.of(cells, data, hints, counts=self.counts)
        start, seed = problem._replace(data=few.data, terms=terms[few.rows]), int(rng.integers(2**31))
        solution, n_steps = best_fit(start, few, seed, published=self.published)
        if not few.are_all:
            solution = ascend(problem, solution._replace(bound=[]), min(n_steps, 128), 2)._replace(bound=solution.bound)
        solution = solution._replace(curves=fit_curves(solution.moments, solution.kernel, problem.bends, lenient=True))
        return FittedCGPLVM(
            genes_seen=cells.visible,
            conditions=self.conditions,
            bases=bases,
            n_steps=n_steps,
            standardiser=standardiser,
            effects=_effects(solution),
            calibrated=not self.published,
            work=(problem, solution),
        )

    @classmethod
    def restore(cls, state: State) -> FittedCGPLVM:
        return FittedCGPLVM(
            genes_seen=np.ones(len(state["precision"]), bool),
            conditions=Conditions.from_state(state),
            bases=state["bases"],
            n_steps=int(state["n_steps"]),
            standardiser=Standardiser.from_state(state),
            effects=GeneEffects.from_state(state),
            old_widening=OldWidening.from_state(state),
        )

    @classmethod
    def for_folds(cls, settings: State, state: State) -> Self:
        return cls(Conditions.from_state(state), bool(settings.get("published")), settings["scale"] == "counts")


def _effects(solution: Solution) -> GeneEffects:
    curves = solution.curves
    return GeneEffects(
        curves.coefficients,
        curves.precision,
        solution.likelihood.information,
        solution.moments.explained,
        solution.modules,
    )


def _reversed(solution: Solution) -> Solution:
    """The same fit with time running the other way. The splines are each other's mirror images."""
    moments, curves = solution.moments, solution.curves
    flip = np.arange(len(moments.gram)).reshape(-1, N_SPLINES)[:, ::-1].ravel()
    return solution._replace(
        moments=moments._replace(
            cross=moments.cross[:, flip], gram=moments.gram[flip][:, flip], explained=moments.explained[:, flip]
        ),
        curves=curves._replace(coefficients=curves.coefficients[:, flip], spread=curves.spread[flip][:, flip]),
    )


def _gene_columns(solution: Solution, pvalues: Array, sd: Array) -> dict[str, Array]:
    curves, gram = solution.curves, solution.moments.gram / solution.moments.n_cells
    columns = {"log_bayes_factor": curves.log_bayes_factor}
    for name, part in {"trajectory": slice(N_SPLINES), "interaction": slice(N_SPLINES, None)}.items():
        own = curves.coefficients[:, part]
        columns[name] = sd * np.sqrt(np.maximum(np.sum(own @ gram[part, part] * own, axis=1), 0))
    pvalues = np.where(sd > 0, pvalues, np.nan)
    qvalues = benjamini_hochberg(pvalues)
    significant = (qvalues <= LEVEL) & (curves.log_bayes_factor > 0)
    return columns | {
        "noise": sd / np.sqrt(curves.precision),
        "pval": pvalues,
        "qval": qvalues,
        "significant": significant,
    }


def _check_size(bases: Mapping[str, Any], n_cells: int, formula: str) -> None:
    n_terms, n_main = len(bases["bends"]), bases["main"].shape[1]
    if n_terms > _MOST_TERMS or n_cells < n_main + 8:
        raise InputError(
            f"covariates={formula!r} needs {n_terms} curves for each gene and {n_main + 8} rows; the limit is "
            f"{_MOST_TERMS} curves. Use fewer covariates, or ct.tl.phenopath with rank=."
        )
