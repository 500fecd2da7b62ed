"""The arguments that all gene tests share, checked and turned into `GeneData`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.errors import InputError, listing
from credtime.genes.core.data import GeneData, sizes_and_nuisance
from credtime.genes.core.prediction import lineages_for_tests, times_for_tests
from credtime.genes.core.times import Times
from credtime.inputs.expression import FEWEST_CELLS, read_as_fitted, read_expression
from credtime.inputs.genes import Mask, read_mask
from credtime.inputs.lineages import Placed, describe_absent
from credtime.inputs.matrices import candidate_layers
from credtime.inputs.numbers import Numbers, with_fates
from credtime.inputs.samples import batch_columns
from credtime.prepare.formula.design import Design, Formula, design
from credtime.prepare.genes import MOST_GENES
from credtime.prepare.sampling import Seed, as_seed, cell_keys
from credtime.prepare.values.borrowing import is_smoothed
from credtime.prepare.values.expression import Expression
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step
from credtime.runtime.reuse import reused
from credtime.timing import Timing

_NAME_OF_A_FITTED_TIME = re.compile(r"pseudo|ptime|dpt|latent|palantir|sling|monocle|velo|cytotrace", re.IGNORECASE)
# Times that many cells share are those at which samples were taken.
_CELLS_AT_A_TIME, _MOST_TIME_POINTS = 2, 30
_TOO_SPARSE = 0.85  # exact counts whose common genes are seen in fewer of the cells were not pooled over neighbours


@dataclass(frozen=True)
class GeneOptions:
    """As the user gave them."""

    time_key: str
    measured: bool | None
    layer: str | None
    scale: Scale | None
    mask_var: Mask
    adjust: Formula | None
    rng: Seed
    features: Numbers | None = None
    fates_key: Numbers | None = None


@dataclass(frozen=True)
class GeneInputs:
    """``settings`` and ``notes`` grow as choices are made, and are stored with the result."""

    expression: Expression
    timing: Timing
    genes: Array  # positions of the genes to test
    adjust: Design
    measured: bool | None
    seed: int
    borrowed: bool  # the cells have borrowed their values from one another
    settings: dict[str, Any]
    notes: list[str]
    moved: Array | None = field(default=None, kw_only=True)  # the cells that are at another place than in the fit

    @property
    def measured_values(self) -> Expression:
        """The genes, also where features are tested in their place."""
        return self.expression

    def along(self, timing: Timing, moved: Array) -> "GeneInputs":
        return replace(self, timing=timing, moved=moved)

    def least_effect(self, min_effect: float) -> float:
        """From log2 to natural logs. Values that came as logs keep their own units."""
        if not isinstance(min_effect, int | float | np.number) or not 0 <= min_effect < np.inf:
            raise InputError(
                f"min_effect={min_effect!r} is not a size. Give a log2 fold change from 0 up, such as 0.5."
            )
        self.settings["min_effect"] = min_effect or None
        return float(min_effect * (1 if self.expression.scale == "log" else np.log(2)))

    def prepare(
        self,
        placed: Placed,
        *,
        covariates: Array | None = None,
        condition: Array | None = None,
        of_lineages: bool = False,
        published: bool = False,
    ) -> GeneData:
        """Each ``condition`` gets its own trend of depth.

        In a test ``of_lineages``, it is they that must be held out. The ``published`` model allows only for ``adjust``.
        """
        order = reused(lambda: cell_keys(self.expression.cells, self.seed).argsort(), "order", self.seed)
        times = replace(placed.by_fold, fold_of_gene=placed.by_fold.fold_of_gene[self.genes], order=order)
        pooled = replace(placed.pooled, order=order)
        condition = np.zeros(len(times.time), np.intp) if condition is None else condition
        test_times, source = times, "fit"
        unknown_origin = times.time.shape[1] == 1 and not self.timing.held_out[self.genes].all()
        if self.borrowed:
            source = "given"
        elif of_lineages and (unknown_origin or self.settings.get("lineage_key") or self.settings["fates_key"]):
            times = test_times = self._with_safe_lineages(times, pooled)
            source = "given" if unknown_origin else "fit"
        elif unknown_origin:
            test_times, source = self._of_unknown_origin(times, condition)
            if test_times is not times and covariates is None and not times.periodic:
                pooled = replace(pooled, time=test_times.time.mean(axis=1, keepdims=True))
        self.settings["time_source"] = source
        adjust = self.adjust.matrix if covariates is None else np.hstack([self.adjust.matrix, covariates])
        # Only a fitted time can pick up a module. Conditions are not fitted, and what follows them is signal.
        with_modules = not (published or self.borrowed) and covariates is None and source != "measured"
        expression = replace(self.expression, detection=0) if published else self.expression
        make = partial(
            sizes_and_nuisance, expression, pooled, adjust, condition, with_modules=with_modules, seed=self.seed
        )
        about_cells = pooled.time, pooled.group, pooled.on_lineage, pooled.periodic, adjust, condition
        about_values = expression.layer, expression.scale, expression.left_out, expression.detection
        with one_blas_thread():
            size, nuisance, n_modules, gains, drift = reused(
                make, "sizes", *about_cells, *about_values, with_modules, self.seed
            )
        if not (known := self.timing.known).all():  # or empty droplets would set the depth to which all are thinned
            size = size.copy()
            size[~known] = np.quantile(size[known], np.linspace(0, 1, np.sum(~known)))
        if n_modules:
            self.notes.append(f"The tests allow for {n_modules} module(s) of genes that vary apart from time.")
        borrowed = np.full(len(self.genes), self.borrowed)
        return GeneData(
            self.expression, self.genes, size, times, test_times, nuisance, gains, pooled, borrowed, drift=drift
        )

    def _of_unknown_origin(self, times: Times, condition: Array) -> tuple[Times, str]:
        """The times to test against, and whether the given ones count as "measured" or as "inferred"."""
        key, measured = self.settings["time_key"], self._plainly_measured(times.time[times.inside, 0])
        with step("Checking the time against the genes"), one_blas_thread():
            safe = (
                None if measured else times_for_tests(self.expression, times, condition, measured is False, self.seed)
            )
        if safe is None:
            self.notes.append(f"{key!r} is taken as measured. If it was fitted to these genes, set measured=False.")
            return times, "measured"
        how = "Each is tested against that time as the other genes predict it."
        if safe is times:
            how = "No one gene has a say in it, so it is used as it is."
        self.notes.append(f"{key!r} is taken as fitted to these genes. {how} If it was measured, set measured=True.")
        return safe if safe is times else replace(safe, fold_of_gene=safe.fold_of_gene[self.genes]), "inferred"

    def _with_safe_lineages(self, times: Times, pooled: Times) -> Times:
        with step("Checking the lineages against the genes"), one_blas_thread():
            safe = lineages_for_tests(self.expression, pooled, self.seed)
        if safe is None:
            return times
        self.notes.append(
            "Some lineages differ by no more than clusters of noise would, so each gene is tested on them as the other "
            "genes tell them apart."
        )
        return replace(safe, fold_of_gene=safe.fold_of_gene[self.genes])

    def _plainly_measured(self, time: Array) -> bool | None:
        """None where only the genes can tell."""
        if self.measured is not None:
            return bool(self.measured)
        if self.timing.draws is not None or _NAME_OF_A_FITTED_TIME.search(self.settings["time_key"]):
            return False
        return True if len(np.unique(time)) <= min(len(time) / _CELLS_AT_A_TIME, _MOST_TIME_POINTS) else None


def read_gene_inputs(adata: AnnData, options: GeneOptions, timing: Timing, fitted: Mapping[str, Any]) -> GeneInputs:
    """What is not given is inherited from ``fitted``, the settings of the fit that wrote the times."""
    if options.fates_key is not None:
        timing = with_fates(adata, timing, options.fates_key)
    seed, known = as_seed(options.rng), timing.known
    if options.measured not in (None, True, False):
        raise InputError(f"measured={options.measured!r} is not True, False or None.")
    if known.sum() < FEWEST_CELLS:
        raise InputError(
            f"time_key: only {known.sum()} cells have a time in {options.time_key!r}; {FEWEST_CELLS} are needed."
        )
    adjust, notes = _read_adjust(adata, options.adjust, fitted, known)
    mask, _ = read_mask(adata, options.mask_var, highly_variable=False)
    expression = read_as_fitted(adata, fitted, options.layer, options.scale, named=options.mask_var)
    if borrowed := _is_borrowed(expression):
        found = f"In {expression.layer!r}, cells have borrowed from one another, as in smoothing or integration."
        if options.layer is None and (own := _independent_values(adata, expression.layer, options.mask_var)):
            # The neighbours from which a cell borrowed were found with every gene.
            expression, timing, borrowed = own, timing.of_unknown_origin(), False
            notes.append(f"{found} So {own.layer!r} is tested.")
        else:
            notes.append(f"{found} So there are no p-values, and intervals are too narrow. Set layer= to the counts.")
    genes = np.arange(adata.n_vars) if mask is None else np.flatnonzero(mask)
    notes = [*expression.notes, *notes]
    if not known.all():
        notes.append(f"{(~known).sum():,} cells have no finite time in {options.time_key!r}, and are left out.")
    if timing.absent:
        notes.append(f"{describe_absent(timing)} They are left out.")
    settings: dict[str, Any] = {"time_key": options.time_key, "layer": expression.layer, "scale": expression.scale}
    settings |= {"rng": seed, "adjust": adjust.formula or None, "period": timing.period, "measured": options.measured}
    settings["fates_key"] = options.fates_key if isinstance(options.fates_key, str | None) else list(options.fates_key)
    return GeneInputs(expression, timing, genes, adjust, options.measured, seed, borrowed, settings, notes)


def _is_borrowed(expression: Expression) -> bool:
    seen, recovery = expression.survey, expression.kind.recovery
    is_exact = expression.kind.scale == "counts" and (recovery is None or recovery.unit == "exact")
    commonest = np.sort(seen.detected)[::-1][: min(MOST_GENES, len(seen.detected) // 2 + 1)]
    if is_exact and commonest.mean() < _TOO_SPARSE * len(seen.totals):
        return False
    check = partial(is_smoothed, expression.logged(), seen)
    with one_blas_thread():
        return expression.kind.borrowed or reused(check, "smoothed", expression.layer, expression.scale)


def _independent_values(adata: AnnData, borrowed_layer: str | None, named: Mask) -> Expression | None:
    for layer in (name for name in candidate_layers(adata) if name != borrowed_layer):
        with suppress(InputError):  # nobody asked for this one
            if not _is_borrowed(found := read_expression(adata, layer, None, named=named)):
                return found
    return None


def timed_design(adata: AnnData, formula: Formula | None, argument: str, known: Array) -> Design:
    """A design in which only the cells that have a time need a value. The others get zeros."""
    formula = list(formula) if isinstance(formula, np.ndarray) else formula
    if known.all():
        return design(adata.obs, formula, argument)
    part = design(adata.obs[known], formula, argument)
    matrix = np.zeros((len(known), part.matrix.shape[1]))
    matrix[known] = part.matrix
    return replace(part, matrix=matrix)


def _read_adjust(
    adata: AnnData, adjust: Formula | None, fitted: Mapping[str, Any], known: Array
) -> tuple[Design, list[str]]:
    if adjust is None:
        # A fit's adjust="" turns the search for batches off here too.
        adjust = fitted.get("adjust") or fitted.get("batch") or fitted.get("adjust")
    if adjust is not None:
        columns = timed_design(adata, adjust, "adjust", known)
        return columns, list(columns.notes)
    batches = batch_columns(adata.obs if known.all() else adata.obs[known])
    note = f"The tests allow for the batches in {listing(batch.name for batch in batches)}. Set adjust='' to stop that."
    return timed_design(adata, [batch.formula for batch in batches], "adjust", known), [note] if batches else []
