"""The ``covariates`` and ``sample_key`` of a gene test: reading them, and running the tests that they ask for."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.data.design import Design, Formula, groups
from credtime.errors import InputError
from credtime.genes.axis import Shape
from credtime.genes.compare import Samples, condition_tests, pairing
from credtime.genes.donors import sample_means
from credtime.genes.families import Family
from credtime.genes.regression import Regression
from credtime.genes.study import Columns, Study, standardised, with_intercept
from credtime.genes.sums import TESTED, bin_genes, statuses
from credtime.inputs.expression import FEWEST_CELLS
from credtime.tl._gene_table import with_status
from credtime.tl._study import Request, timed_design

_MOST_CONDITIONS = 12
_MOST_SAMPLES = 2_000
_MOST_TERMS = 30
_FEW_DONORS = "too few donors"


@dataclass(frozen=True)
class Comparison:
    """What is compared, and what the replicates are."""

    covariates: Design
    condition: Array | None  # a number for each cell, where the covariates take only a few values
    samples: Samples | None
    sample_key: str | None

    @property
    def settings(self) -> dict[str, str | None]:
        return {"covariates": self.covariates.formula or None, "sample_key": self.sample_key}

    @property
    def group(self) -> Array | None:
        """The cells that share a trend of depth, or None where nothing is compared."""
        if not self.covariates.formula or self.condition is not None:
            return self.condition
        first = self.covariates.matrix[:, 0]
        return np.searchsorted(np.quantile(first, [0.25, 0.5, 0.75]), first)

    def with_levels(self, study: Study) -> Study:
        """For the curve that the conditions share: a shift between them is then not taken for a change in time."""
        if not self.covariates.formula:
            return study
        return replace(study, nuisance=with_intercept(study.nuisance, self.covariates.matrix))

    def finish(self, columns: Columns, study: Study, family: Family, shape: Shape, notes: list[str]) -> Columns:
        """With covariates, ``pval`` becomes the test of a difference, and the test of time moves to ``pval_time``."""
        if self.covariates.formula:
            study = self._on_shared_range(study, notes)
            status = statuses(bin_genes(study))
            inside = np.isfinite(study.time).any(axis=1)
            if not inside.any() or not standardised(self.covariates.matrix[inside]).shape[1]:
                status[:] = "conditions share no stretch of time"
            status = np.where(columns["status"] == TESTED, status, columns["status"])
            n_columns = study.nuisance.shape[1] + 14 + 5 * self.covariates.matrix.shape[1]
            parts = [
                (part.genes, condition_tests(study, part, shape, self.covariates.matrix, self.samples))
                for part in Regression.each(study, family, status == TESTED, n_columns)
            ]
            columns = columns | {"pval_time": columns["pval"]} | with_status(status, parts)
        columns["status"][np.isnan(columns["pval"]) & (columns["status"] == TESTED)] = _FEW_DONORS
        return columns

    def _on_shared_range(self, study: Study, notes: list[str]) -> Study:
        if self.condition is None or study.periodic:
            return study
        times = pd.DataFrame(study.time).mean(axis=1).dropna()
        by_condition = times.groupby(self.condition[times.index])
        sizeable = by_condition.size() >= min(FEWEST_CELLS, by_condition.size().max())
        # A condition's few stray cells do not extend its range.
        first = by_condition.quantile(0.005, interpolation="lower")[sizeable].max()
        last = by_condition.quantile(0.995, interpolation="higher")[sizeable].min()
        shared = np.zeros(len(study.time), bool)
        shared[times.index[times.between(first, last)]] = True
        start, end = study.in_units(np.array([first, last]))
        notes.append(
            f"The conditions are compared on the times that they share, {start:.3g} to {end:.3g}, which hold "
            f"{shared.sum():,} of {len(times):,} cells."
            if shared.any()
            else "The conditions share no stretch of time, so their curves cannot be compared. Try ct.tl.progression."
        )
        return replace(study, time=np.where(shared[:, None], study.time, np.nan))


def read_comparison(adata: AnnData, request: Request, covariates: Formula | None, sample_key: str | None) -> Comparison:
    known = request.timing.known
    terms = read_covariates(adata, covariates, known)
    request.notes.extend(terms.notes)
    condition = distinct_rows(terms.matrix)
    few = bool(terms.formula) and condition.max() < _MOST_CONDITIONS
    samples = None if sample_key is None else read_samples(adata, sample_key, terms, known)
    if samples is None and terms.formula:
        request.notes.append(
            "Cells are the replicates. If conditions differ by donor, name the donors with sample_key=."
        )
    return Comparison(terms, condition if few else None, samples, sample_key)


def read_covariates(adata: AnnData, covariates: Formula | None, known: Array) -> Design:
    terms = timed_design(adata, covariates, "covariates", known)
    if terms.formula and not 0 < terms.matrix.shape[1] <= _MOST_TERMS:
        raise InputError(
            f"covariates={covariates!r} gives {terms.matrix.shape[1]} columns that vary between cells, and 1 to "
            f"{_MOST_TERMS} can be compared. Name conditions here, and donors with sample_key=."
        )
    return terms


def read_samples(adata: AnnData, sample_key: str, terms: Design, known: Array, fewest: int = 2) -> Samples:
    """Donors and samples, of which there must be enough to leave a degree of freedom."""
    donor = np.zeros(adata.n_obs, np.intp)
    donor[known] = groups(adata.obs[known], sample_key, "sample_key").codes
    sample = np.zeros(adata.n_obs, np.intp)
    sample[known] = distinct_rows(np.column_stack([donor, terms.matrix])[known])
    n_donors, n_samples = donor.max() + 1, sample.max() + 1
    if n_samples > _MOST_SAMPLES or (n_samples > 4 * n_donors and n_samples > known.sum() / 2 and n_samples > 200):
        raise InputError(
            f"sample_key={sample_key!r} with covariates={terms.formula!r} makes {n_samples:,} samples. Name a column "
            "of donors, and covariates that take few values within each."
        )
    tested = sample_means(terms.matrix[known], sample[known])
    null = pairing(sample_means(donor[known, None], sample[known])[:, 0].round(), tested)
    if n_donors < fewest or n_samples <= np.linalg.matrix_rank(np.hstack([null, tested])):
        raise InputError(
            f"sample_key={sample_key!r} has {n_donors} donor(s), too few to be the replicates: some condition needs "
            "at least two. Without sample_key, cells are the replicates, and the result holds for these donors only."
        )
    return Samples(donor, sample)


def distinct_rows(matrix: Array) -> Array:
    """A number from 0 for each row, the same for equal rows."""
    if not matrix.shape[1]:
        return np.zeros(len(matrix), np.intp)
    return pd.DataFrame(matrix).groupby(list(range(matrix.shape[1]))).ngroup().to_numpy()
