"""The one driver of every model: read, prepare, fit, place, check and store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.atlas.selection import select_cells
from credtime.engine.calibration import Calibration
from credtime.engine.checks import check_fit
from credtime.engine.contract import Fitted, Hints, Model
from credtime.engine.folds import FittedFolds, oriented
from credtime.engine.place import place
from credtime.errors import listing
from credtime.fit import Diagnostics, Finding, Fit, affordable_draws
from credtime.inputs.cells import CellSpec
from credtime.inputs.expression import FEWEST_CELLS, require_cells
from credtime.inputs.genes import Mask, read_mask
from credtime.inputs.hints import read_hints
from credtime.inputs.measurements import integrated_embeddings, read_measurements
from credtime.prepare.coordinates import N_COMPONENTS
from credtime.prepare.formula.design import Formula, design
from credtime.prepare.nuisance.plain_batches import choose_batches
from credtime.prepare.recipe import Measurements, Preparation, Prepared, Recipe
from credtime.prepare.sampling import Seed, as_seed
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step
from credtime.store.stored import check_key, store_fit


@dataclass(frozen=True)
class Job:
    """``Job.begin(...).read(...).run(...)``. A public function checks its own arguments between the steps."""

    adata: AnnData
    name: str  # in the registry
    key: str
    seed: int
    data: Measurements
    hints: Hints = field(default_factory=Hints)
    root: CellSpec | None = None

    @classmethod
    def begin(cls, adata: AnnData, name: str, key_added: str, rng: Seed, fewest_cells: int = FEWEST_CELLS) -> Self:
        """Refuse, before any work, what could not be stored."""
        check_key(key_added)
        require_cells(adata, fewest_cells)
        affordable_draws(adata.n_obs, 1)
        return cls(adata, name, key_added, as_seed(rng), Measurements(adata.obs, adata.var_names, None))

    def read(
        self,
        root: CellSpec | None,
        layer: str | None,
        scale: Scale | None,
        named: Mask = None,
        capture_time: str | None = None,
    ) -> Self:
        """Check the expression values, and find the root. ``named`` has the features that the user chose."""
        return self.given(root, read_measurements(self.adata, layer, scale, named=named), capture_time)

    def given(self, root: CellSpec | None, data: Measurements, capture_time: str | None = None) -> Self:
        return replace(self, data=data, hints=read_hints(self.adata, data.expression, root, capture_time), root=root)

    @property
    def reads_counts(self) -> bool:
        return self.data.expression is not None and self.data.expression.scale == "counts"

    def run(
        self,
        model: Model,
        settings: Mapping[str, Any],
        *,
        mask_var: Mask = None,
        panel: Array | None = None,
        adjust: Formula | None = None,
        known: Mapping[str, Array] | None = None,
        notes: Sequence[str] = (),
        findings: Sequence[Finding] = (),
        place_all: bool = False,
    ) -> Fit:
        """``panel`` has the very genes to use, in place of a choice within ``mask_var``."""
        hints = self.hints
        rng = np.random.default_rng(self.seed)
        chooses_genes = panel is None and self.data.expression is not None
        mask, mask_notes = read_mask(self.adata, mask_var, highly_variable=True) if chooses_genes else (None, [])
        genes = replace(model.preparation.genes, mask=mask, panel=panel)
        wanted = replace(model.preparation, seed=self.seed, genes=genes, adjust=adjust, named=hints.named)

        # BLAS rounds differently on more threads, and a sampler would grow that into different draws.
        with one_blas_thread():
            prepare = partial(self._prepare, known=known or {}, keeps_stages=model.keeps_stages)
            membership = None
            with step("Finding components" if wanted.components else "Reading the genes"):
                if model.selects_cells:
                    prepared, membership = select_cells(prepare, wanted, hints, place_all=place_all)
                    hints = hints.without(membership.outside)
                else:
                    prepared = prepare(wanted)
            settings = {**prepared.settings, "root": self.root, "mask_var": mask_var, "rng": self.seed, **settings}
            with step(f"Fitting {self.name}"):
                fitted = _fit(model.adapted(prepared), prepared, hints, rng)
            prepared = _with_coordinates(prepared, fitted.n_coordinates)
            placed = fitted.sampled(prepared.cells, rng) or place(fitted, prepared.cells)
            if membership is not None:
                placed = membership.applied(placed)
            with step("Checking the fit"):
                calibration = Calibration.learn(fitted, placed, prepared.sample, hints) if fitted.calibrated else None
                widening = 1.0
                if calibration is not None:
                    placed, widening = calibration.widen(placed, prepared.cells.size, fitted.span)
                    fitted = fitted.widened(widening)
                summary = fitted.summarise(prepared, placed, hints)
                by_gene, checked = check_fit(fitted, placed, prepared, hints, settings)

        of_input = Diagnostics([*prepared.findings, *findings, *self._unused_embeddings(settings)])
        if fitted.calibrated:
            checked += Diagnostics([], {"widening": widening})
        state = fitted.to_state() | {"recipe": prepared.recipe.to_state()}
        state["calibration"] = calibration and vars(calibration)
        if membership is not None:
            checked += membership.account(self.data.obs, self.data.symbols[prepared.used], self.key)
            state["belonging"] = vars(membership.belonging)
        table = summary.genes
        if table is None:
            table = _gene_table(prepared, fitted, hints, by_gene)
        slots = fitted.slots(placed)
        slots["tables"] = {**slots.get("tables", {}), **summary.tables}
        return store_fit(
            self.adata,
            self.key,
            model=self.name,
            cells=placed,
            genes=table,
            diagnostics=fitted.conclude(of_input + checked + summary.diagnostics),
            settings=settings | {"period": 1.0 if fitted.closed else None},
            notes=[*prepared.notes, *mask_notes, *notes, *summary.notes],
            state=state,
            parameters=summary.parameters,
            **slots | {"obs": {**slots.get("obs", {}), **summary.obs}},
        )

    def _prepare(self, wanted: Preparation, known: Mapping[str, Array], *, keeps_stages: bool) -> Prepared:
        data = self.data
        if wanted.components or wanted.adjust is not None or not data.batches or data.expression is None:
            return Recipe.learn(data, wanted).knowing(known)
        batches = design(data.obs, data.batches, "adjust")
        choice = choose_batches(data.expression, batches, known.get("covariates"), self.seed, partly=keeps_stages)
        prepared = Recipe.learn(data if choice.adjusts else replace(data, batches=""), wanted).knowing(known)
        return prepared._replace(findings=choice.findings)

    def _unused_embeddings(self, settings: Mapping[str, Any]) -> list[Finding]:
        if "use_rep" not in settings:  # the model takes no embedding
            return []
        unused = [key for key in integrated_embeddings(self.adata) if key not in (settings["use_rep"] or ())]
        message = f"The integrated embedding {listing(unused)} was not used. Set use_rep= (--use-rep) to fit it."
        return [Finding("note", "unused_embedding", message)] if unused else []


def _fit(model: Model, prepared: Prepared, hints: Hints, rng: np.random.Generator) -> Fitted:
    sample = prepared.sample
    of_sample = hints.take(sample.position)
    fitted = model.fit(prepared.cells, hints, rng) if model.reads_all_cells else model.fit(sample, of_sample, rng)
    return oriented(fitted, sample, of_sample).sized_for(len(prepared.cells))


def _with_coordinates(prepared: Prepared, counts: Sequence[int]) -> Prepared:
    """Place the cells with, and store, only those of each fold's coordinates that the fit reads."""
    if not counts:
        return prepared
    recipe = prepared.recipe.first([max(counts[0], N_COMPONENTS), *counts[1:]])  # `Belonging` reads the first fold's
    return prepared._replace(recipe=recipe, cells=replace(prepared.cells, maps=recipe.maps))


def _gene_table(prepared: Prepared, fitted: Fitted, hints: Hints, columns: Mapping[str, Array]) -> pd.DataFrame:
    """Whether the fit saw each gene, its fold (-1 if every fold saw it), and the used genes' ``columns``."""
    names = prepared.data.gene_names
    used, fold = np.zeros(len(names), bool), prepared.fold.copy()
    used[prepared.used] = fitted.genes_seen
    table = {"used": used}
    if isinstance(fitted, FittedFolds):
        fold[prepared.used[~fitted.held_out(prepared.recipe.gene_folds)]] = -1
        fold[hints.genes] = -1
        table["fold"] = fold
    own = pd.DataFrame(columns, prepared.used).reindex(range(len(names)))
    return pd.concat([pd.DataFrame(table), own], axis=1).set_axis(names)
