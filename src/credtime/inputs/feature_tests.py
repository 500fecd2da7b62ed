"""Scores, activities, proteins or any other numbers, tested in place of the genes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import listing
from credtime.genes.core.data import GeneData, Sources
from credtime.genes.core.nuisance import Nuisance
from credtime.genes.sources import find_sources
from credtime.inputs.gene_tests import GeneInputs
from credtime.inputs.lineages import Placed
from credtime.inputs.numbers import Numbers, read_numbers
from credtime.prepare.sampling import SAMPLE_CELLS, cell_keys
from credtime.prepare.values.expression import Expression
from credtime.prepare.values.kinds import Kind
from credtime.prepare.values.survey import survey
from credtime.runtime.blocks import Blocks
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step
from credtime.timing import Timing


@dataclass(frozen=True)
class FeatureInputs(GeneInputs):
    """``expression`` holds the features. The ``timing`` keeps the genes' folds."""

    of_genes: GeneInputs  # that some feature was computed from
    members: list[Array]  # each feature's, among those
    is_missing: Array  # cells × features

    @property
    def measured_values(self) -> Expression:
        return self.of_genes.expression

    def along(self, timing: Timing, moved: Array) -> "FeatureInputs":
        return replace(self, timing=timing, moved=moved, of_genes=self.of_genes.along(timing, moved))

    def prepare(self, placed: Placed, **about: Any) -> GeneData:
        """Features that lack the same cells are a fold."""
        genes = self.of_genes.prepare(placed, **about)
        patterns = [column.tobytes() for column in np.packbits(self.is_missing, axis=0).T]
        _, first, fold = np.unique(np.array(patterns, object), return_index=True, return_inverse=True)
        pooled = replace(
            placed.pooled, order=genes.times.order, draws=placed.by_fold.draws if len(first) == 1 else None
        )
        times = replace(pooled, time=np.repeat(pooled.time, len(first), axis=1), fold_of_gene=fold, one_clock=True)
        times = times.without(self.is_missing[:, first])
        nuisance = Nuisance(np.ascontiguousarray(genes.nuisance.adjusted), genes.nuisance.n_adjusted)
        borrowed = genes.borrowed.any() & np.array([len(rows) > 0 for rows in self.members])
        size, sources = np.ones(len(times.time)), Sources(genes, self.members)
        return GeneData(self.expression, self.genes, size, times, times, nuisance, None, pooled, borrowed, sources)


def read_feature_inputs(adata: AnnData, genes: GeneInputs, features: Numbers) -> FeatureInputs:
    table, timing = read_numbers(adata, features, "features"), genes.timing
    order = cell_keys(adata.obs_names, genes.seed).argsort()
    sample = order[timing.known[order]][:SAMPLE_CELLS]
    with step("Looking for the genes behind the features"), one_blas_thread():
        found = find_sources(genes.expression, table.to_numpy(), timing.time, sample, genes.seed)
    used = np.unique(np.concatenate([genes.genes[:1], *found]))
    if computed := [name for name, rows in zip(table, found, strict=True) if len(rows)]:
        genes.notes.append(
            f"Taken as computed from genes, and so as changing only where those genes do: {listing(computed)}."
        )
    genes.settings["features"] = features if isinstance(features, str) else list(features)
    held_out = np.array([timing.held_out[rows].all() for rows in found])
    own: dict[str, Any] = {"expression": _as_expression(table, adata.obs_names), "genes": np.arange(len(found))}
    own["timing"] = replace(timing, held_out=held_out)
    return FeatureInputs(
        **vars(genes) | own,
        of_genes=replace(genes, genes=used),
        members=[used.searchsorted(rows) for rows in found],
        is_missing=table.isna().to_numpy(),
    )


def _as_expression(table: pd.DataFrame, cells: pd.Index) -> Expression:
    """The numbers are fitted as they are, like logs."""
    values = Blocks.of(np.ascontiguousarray(table.fillna(table.min()).fillna(0), np.float32))
    return Expression(
        values=values,
        unrounded=None,
        cells=cells,
        var=pd.DataFrame(index=table.columns),
        layer="features",
        scale="log",
        survey=survey(values),
        depth=0,
        notes=(),
        kind=Kind("features", "log"),
        left_out=np.zeros(table.shape[1], bool),
        detection=0,
        depth_column=None,
    )
