"""From an AnnData and a gene test's arguments to a `Study`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.blocks import Blocks
from credtime.data.design import Design, Formula, column, design
from credtime.data.expression import FEWEST_GENES_FOR_DEPTH, Expression
from credtime.data.ranks import ranks
from credtime.data.sampling import Seed, as_seed
from credtime.engine.curve import spline_basis
from credtime.errors import InputError, listing
from credtime.genes.depth import steady_size, thinned_log
from credtime.genes.modules import MOST_GENES, module_activity
from credtime.genes.study import Study, with_intercept
from credtime.inputs.expression import FEWEST_CELLS, read_as_fitted, require_cells
from credtime.inputs.genes import Mask, read_mask
from credtime.progress import step
from credtime.results.stored import find_record
from credtime.results.timing import read_timing
from credtime.timing import Timing

_CELLS_FOR_DEPTH, _THINNEST = 30_000, 4
_UNDECIDED = 1 / 3  # a cell counts for each lineage that is at least this likely, relative to its likeliest


@dataclass(frozen=True)
class Request:
    """The checked arguments that all gene tests share."""

    expression: Expression
    timing: Timing
    genes: Array  # positions of the genes to test
    adjust: Design
    seed: int
    settings: dict[str, Any]
    notes: list[str]

    def study(
        self, member: Array, *, group: Array | None = None, fates: Array | None = None, published: bool = False
    ) -> Study:
        """Prepare the cells marked in ``member`` (cells × folds).

        Each ``group`` of cells gets its own trend of depth. ``fates`` are under test too, so that what follows them is
        no nuisance. The ``published`` model allows for nothing but ``adjust``.
        """
        expression, timing = self.expression, self.timing
        member = member & timing.known[:, None]
        reach = timing.by_fold[member]
        origin, span = (float(reach.min()), float(np.ptp(reach)) or 1.0) if len(reach) else (0.0, 1.0)
        if timing.period:
            origin, span = 0.0, float(timing.period)
        time, nuisance = np.where(member.any(axis=1), timing.time, np.nan), self.adjust.matrix
        # The steady genes share their trend, so a part of a large data set is enough to measure it.
        rough = np.isfinite(time).sum() // _CELLS_FOR_DEPTH + 1
        size = self._size(time, group, nuisance, rough)
        # Only a fitted time can pick up a module. Conditions are not fitted, and what follows them is signal.
        if timing.draws is not None and not published and (group is None or fates is not None):
            with step("Looking for nuisance modules"):
                nuisance = np.hstack([nuisance, self._modules(member.mean(axis=1) >= 0.5, size, fates)])
        if rough > _THINNEST or nuisance.shape[1] > self.adjust.matrix.shape[1]:
            size = self._size(time, group, nuisance, min(rough, _THINNEST))
        return Study(
            values=expression.values.columns(self.genes),
            logged=self._logged(self.genes, size),
            thinned=self.thinned,
            scale=expression.scale,
            size=size,
            floor=expression.survey.low[self.genes] * (expression.scale == "log"),
            time=np.where(member, (timing.by_fold.astype(float) - origin) / span, np.nan),
            fold_of_gene=timing.fold_of_gene[self.genes],
            nuisance=with_intercept(nuisance),
            origin=origin,
            span=span,
            periodic=bool(timing.period),
            draws=timing.draws,
        )

    @property
    def thinned(self) -> bool:
        """Whether the values are counts at a known depth, which get `thinned_log`."""
        return bool(self.expression.scale == "counts" and self.expression.depth and self.expression.survey.whole)

    def _logged(self, genes: Array, size: Array) -> Blocks:
        if self.thinned:
            return self.expression.values.columns(genes).then(thinned_log, size)
        return self.expression.logged(genes, size)

    def _size(self, time: Array, group: Array | None, nuisance: Array, stride: int) -> Array:
        """Relative to a typical cell, or for thinning to a shallow one."""
        size, inside = self.expression.size, np.isfinite(time)
        if not self.expression.depth or inside.sum() < FEWEST_CELLS:
            return size
        with step("Finding the steady genes"):
            size = steady_size(self.expression.values, size, time, group, nuisance, stride)
        return size / np.quantile(size[inside], 0.15) if self.thinned else size

    def _modules(self, cells: Array, size: Array, fates: Array | None) -> Array:
        detected = self.expression.survey.detected
        genes = np.sort(np.argsort(-detected, kind="stable")[: min(MOST_GENES, np.count_nonzero(detected >= 20))])
        if len(genes) < FEWEST_GENES_FOR_DEPTH or cells.sum() < 100:
            return np.zeros((len(cells), 0))
        signal = spline_basis(ranks(self.timing.time[cells]), 8, periodic=bool(self.timing.period))
        if fates is not None:
            signal = np.hstack([signal * fate[:, None] for fate in fates[cells].T])
        activity = module_activity(self._logged(genes, size), cells, self.adjust.matrix, signal, self.seed)
        if activity.shape[1]:
            self.notes.append(f"The tests allow for {activity.shape[1]} module(s) of genes that vary apart from time.")
        return activity


def read_request(
    adata: AnnData,
    time_key: str,
    layer: str | None,
    scale: Scale | None,
    mask_var: Mask,
    adjust: Formula | None,
    rng: Seed,
) -> Request:
    """Read the times and the expression. What is not given is inherited from the fit under ``time_key``."""
    require_cells(adata)
    seed, timing = as_seed(rng), read_timing(adata, time_key)
    known = timing.known
    if known.sum() < FEWEST_CELLS:
        raise InputError(f"time_key: only {known.sum()} cells have a time in {time_key!r}; {FEWEST_CELLS} are needed.")
    fitted: Mapping[str, Any] = (find_record(adata, time_key) or {}).get("settings", {})
    if adjust is None:
        adjust = fitted.get("adjust") or fitted.get("batch")
    nuisance = timed_design(adata, adjust, "adjust", known)
    mask, _ = read_mask(adata, mask_var, highly_variable=False)
    expression = read_as_fitted(adata, fitted, layer, scale, named=mask_var)
    genes = np.arange(adata.n_vars) if mask is None else np.flatnonzero(mask)
    notes = [*expression.notes, *nuisance.notes]
    if not known.all():
        notes.append(f"{(~known).sum():,} cells have no finite time in {time_key!r}, and are left out.")
    if seen := np.count_nonzero(~timing.held_out[genes]):
        notes.append(
            f"{seen:,} genes are not known to be held out of {time_key!r}. If that time was fitted to them, their "
            "p-values are too small; ct.tl.trajectory avoids this."
        )
    settings: dict[str, Any] = {"time_key": time_key, "layer": expression.layer, "scale": expression.scale, "rng": seed}
    settings |= {"adjust": nuisance.formula or None, "period": timing.period}
    return Request(expression, timing, genes, nuisance, seed, settings, notes)


def timed_design(adata: AnnData, formula: Formula | None, argument: str, known: Array) -> Design:
    """A design in which only the cells that have a time need a value. The others get zeros."""
    formula = list(formula) if isinstance(formula, np.ndarray) else formula
    if known.all():
        return design(adata.obs, formula, argument)
    part = design(adata.obs[known], formula, argument)
    matrix = np.zeros((len(known), part.matrix.shape[1]))
    matrix[known] = part.matrix
    return replace(part, matrix=matrix)


def read_lineages(adata: AnnData, timing: Timing, lineage: str | int | None) -> dict[str, Array]:
    """The cells × folds on the named lineage, or on each of a tree's. A line has one, with no name."""
    shape = timing.by_fold.shape
    members = lineage_members(timing) if len(timing.lineages) > 1 else {}
    if lineage is None:
        return members or {"": np.ones(shape, bool)}
    if str(lineage) in timing.lineages:
        return {str(lineage): members.get(str(lineage), np.ones(shape, bool))}
    if isinstance(lineage, int | np.integer) and 0 <= lineage < len(members):
        return {timing.lineages[lineage]: members[timing.lineages[lineage]]}
    name, is_column, wanted = str(lineage).partition("=")
    if not is_column:
        raise InputError(
            f"lineage={lineage!r} is not one of the fit's lineages: {listing(timing.lineages)}. "
            "Name one, or choose cells with 'column=value' or 'column=value,value'."
        )
    labels = column(adata.obs, name.strip(), "lineage").astype(str)
    values = [wanted.strip()] if (labels == wanted.strip()).any() else [value.strip() for value in wanted.split(",")]
    if absent := [value for value in values if not (labels == value).any()]:
        raise InputError(
            f"lineage: no cell has {listing(absent)} in {name!r}, which holds {listing(pd.unique(labels))}."
        )
    return {str(lineage): np.broadcast_to(labels.isin(values).to_numpy()[:, None], shape)}


def lineage_members(timing: Timing) -> dict[str, Array]:
    """Cells × folds for each lineage, from the held-out fates. Undecided cells count for every lineage."""
    assert timing.fates_by_fold is not None
    fates = np.nan_to_num(timing.fates_by_fold)
    member = np.zeros(fates.shape, bool)
    # On the trunk, fates may be even or may follow the lineages' sizes.
    for odds in (fates, fates / np.maximum(fates.mean(axis=0), 0.02)):
        member |= odds >= _UNDECIDED * odds.max(axis=2, keepdims=True)
    return {name: member[..., i] for i, name in enumerate(timing.lineages)}
