"""One call of a model's public function: check, read, fit and store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.engine.contract import Hints, Model
from credtime.engine.folds import oriented
from credtime.engine.hint_checks import check_hints
from credtime.engine.place import place
from credtime.fit import ARBITRARY_DIRECTION, Diagnostics, Finding, Fit, affordable_draws
from credtime.inputs.cells import CellSpec
from credtime.inputs.expression import require_cells
from credtime.inputs.genes import Mask, read_mask
from credtime.inputs.hints import read_hints
from credtime.inputs.measurements import read_measurements
from credtime.prepare.formula.design import Formula, design
from credtime.prepare.nuisance.plain_batches import choose_batches
from credtime.prepare.recipe import Measurements, Preparation, Prepared, Recipe
from credtime.prepare.sampling import Seed, as_seed
from credtime.runtime.progress import step
from credtime.store.stored import check_key, store_fit
from credtime.store.writing import fit_state, gene_table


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
    def begin(cls, adata: AnnData, name: str, key_added: str, rng: Seed) -> Self:
        """Refuse, before any work, what could not be stored."""
        check_key(key_added)
        require_cells(adata)
        affordable_draws(adata.n_obs, 1)
        return cls(adata, name, key_added, as_seed(rng), Measurements(adata.obs, adata.var_names, None))

    def read(self, root: CellSpec | None, layer: str | None, scale: Scale | None, named: Mask = None) -> Self:
        """Check the expression values, and find the root. ``named`` has the features that the user chose."""
        return self.given(root, read_measurements(self.adata, layer, scale, named=named))

    def given(self, root: CellSpec | None, data: Measurements) -> Self:
        return replace(self, data=data, hints=read_hints(self.adata, data.expression, root), root=root)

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
    ) -> Fit:
        """``panel`` has the very genes to use, in place of a choice within ``mask_var``."""
        hints, rng, wanted = self.hints, np.random.default_rng(self.seed), model.preparation
        chooses_genes = panel is None and self.data.expression is not None
        mask, mask_notes = read_mask(self.adata, mask_var, highly_variable=True) if chooses_genes else (None, [])
        genes = replace(wanted.genes, mask=mask, panel=panel)
        with step("Reading the genes"):
            wanted = replace(wanted, seed=self.seed, genes=genes, adjust=adjust, named=hints.named)
            prepared = self._prepare(wanted, known or {})
        cells, sample, sample_hints = prepared.cells, prepared.sample, hints.take(prepared.sample.position)
        with step(f"Fitting {self.name}"):
            fitted = model.fit(cells, hints, rng) if model.reads_all_cells else model.fit(sample, sample_hints, rng)
            fitted = oriented(fitted, sample, sample_hints).sized_for(len(cells))
        placed = fitted.sampled(cells, rng) or place(fitted, cells)
        summary, slots = fitted.summarise(prepared, placed, hints), fitted.slots(placed)
        findings = [*prepared.findings, *findings]
        findings += check_hints(hints, placed.time, placed.lower, np.zeros((len(sample), 0)), sample.position)
        if hints.root is None and hints.capture is None and not fitted.directed:
            findings.append(ARBITRARY_DIRECTION)
        names = self.adata.var_names
        return store_fit(
            self.adata,
            self.key,
            model=self.name,
            cells=placed,
            genes=gene_table(names, prepared, fitted, hints, {}) if summary.genes is None else summary.genes,
            diagnostics=summary.diagnostics + Diagnostics(findings, {}),
            settings={**prepared.settings, "root": self.root, "mask_var": mask_var, "rng": self.seed, **settings},
            notes=[*prepared.notes, *mask_notes, *notes, *summary.notes],
            state=fit_state(prepared.recipe, fitted),
            parameters=summary.parameters,
            **slots | {"obs": {**slots.get("obs", {}), **summary.obs}},
        )

    def _prepare(self, wanted: Preparation, known: Mapping[str, Array]) -> Prepared:
        data = self.data
        if wanted.components or wanted.adjust is not None or not data.batches or data.expression is None:
            return Recipe.learn(data, wanted).knowing(known)
        batches = design(data.obs, data.batches, "adjust")
        choice = choose_batches(data.expression, batches, known.get("covariates"), self.seed)
        prepared = Recipe.learn(data if choice.adjusts else replace(data, batches=""), wanted).knowing(known)
        return prepared._replace(findings=choice.findings)
