"""The ``covariates`` of a comparison, and the donors that are its replicates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.genes.analyses import Question
from credtime.genes.core.samples import Samples
from credtime.genes.core.screen import Screen
from credtime.inputs.gene_tests import timed_design
from credtime.inputs.samples import Grouping, groupings, is_nested, named_control, nested_columns, replicate_columns
from credtime.inputs.screens import ScreenInputs
from credtime.numerics.groups import group_means, indicator, renumbered
from credtime.prepare.formula.design import Design, Formula, columns_read, design, groups
from credtime.prepare.formula.transforms import as_groups
from credtime.prepare.values.expression import Expression
from credtime.runtime.blocks import dense

_MOST_CONDITIONS = 12
_MOST_SAMPLES = 2_000
_USUAL_SAMPLES, _LEVELS = 100, 4  # into which continuous covariates are cut: in all, and each within a donor
_MOST_TERMS = 100
_FEWEST_PAIRED = 3
_FEWEST_DONORS_AS_TIMES = 6


@dataclass(frozen=True)
class Comparison:
    """What is compared, and what the replicates are."""

    covariates: Design
    known: Array  # the cells that have a time
    donor: Array | None  # a number for each cell
    sample_key: str | None
    notes: list[str]
    against_control: ScreenInputs | None = None  # which then has the conditions and the replicates
    with_new_states: Screen | None = None

    @property
    def settings(self) -> dict[str, Any]:
        if self.against_control:
            return self.against_control.settings
        return {"covariates": self.covariates.formula or None, "sample_key": self.sample_key}

    @property
    def n_donors(self) -> int:
        return 0 if self.donor is None else int(self.donor.max()) + 1

    @property
    def matrix(self) -> Array | None:
        return self.covariates.matrix if self.covariates.formula or self.against_control else None

    @property
    def condition(self) -> Array | None:
        """A number for each cell, where the covariates take only a few values."""
        codes = _distinct_rows(self.covariates.matrix, self.known)
        return codes if self.covariates.formula and codes.max() < _MOST_CONDITIONS else None

    def depth_groups(self, expression: Expression) -> Array | None:
        """The cells that share a trend of depth. A screen's counts are evened later, however many its conditions."""
        if self.against_control:
            condition = self.against_control.screen.condition + 1
            depth = group_means(expression.relative_depth[:, None], condition)[condition]
            return renumbered(_rounded(depth, self.known, _MOST_CONDITIONS)[:, 0]) if expression.detection else None
        if self.matrix is None or self.condition is not None:
            return self.condition
        return _distinct_rows(_rounded(self.matrix[:, :1], self.known, _LEVELS), self.known)

    @property
    def libraries(self) -> Array | None:
        """Each cell's sample, where samples are whole sets of cells that may have been read apart; −1 for none."""
        if self.against_control:
            return self.against_control.screen.sample
        is_of_samples = self.condition is not None or (self.covariates.formula and self.donor is not None)
        return np.where(self.known, self.samples().of_cell, -1) if is_of_samples else None

    def screen(self, obs: pd.DataFrame) -> Screen | None:
        """The conditions against their control. Without ``control=``, a label must say which that is."""
        if self.against_control:
            return self.against_control.screen
        for name in self.covariates.levels:
            labels = as_groups(obs[name])
            if (control := named_control(labels.categories)) is not None:
                names = [labels.categories[control], *labels.categories.delete(control)]
                each = np.arange(len(names))
                return Screen(tuple(names), labels.set_categories(names).codes.astype(np.intp), each, each, 0 * each)
        return None

    def samples(self) -> Samples:
        """A sample is the cells of one donor with the same covariates. Continuous ones are cut into a few levels."""
        matrix, known = self.covariates.matrix, self.known
        by_donor = [] if self.donor is None else [self.donor]
        of_cell = _distinct_rows(np.column_stack([*by_donor, matrix]), known)
        if of_cell.max() >= _MOST_CONDITIONS * max(self.n_donors, 1):
            most_levels = _MOST_CONDITIONS if self.donor is None else _LEVELS
            levels = int(np.clip(_USUAL_SAMPLES ** (1 / matrix.shape[1]), 2, most_levels))
            of_cell = _distinct_rows(np.column_stack([*by_donor, _rounded(matrix, known, levels)]), known)
        if of_cell.max() >= _MOST_SAMPLES:
            raise InputError(
                f"sample_key={self.sample_key!r} with covariates={self.covariates.formula!r} makes "
                f"{of_cell.max() + 1:,} samples. Name a column of donors, and covariates that take few values in each."
            )
        donor = None if self.donor is None else group_means(self.donor[known, None], of_cell[known])[:, 0].round()
        return Samples(of_cell, group_means(matrix[known], of_cell[known]), donor)

    def question(self, least: float) -> Question:
        count = self.n_donors
        donors = None if self.donor is None else Samples(self.donor, np.zeros((count, 0)), np.arange(count))
        conditions = self.samples() if self.covariates.formula else None
        return Question(least, donors, conditions, self.condition, self.covariates.names, self.with_new_states)


def read_comparison(adata: AnnData, covariates: Formula | None, sample_key: str | None, time: Array) -> Comparison:
    """Without a ``sample_key``, a column that names donors is looked for. ``""`` makes cells the replicates."""
    known = np.isfinite(time)
    obs = adata.obs if known.all() else adata.obs[known]
    terms = timed_design(adata, covariates, "covariates", known)
    if terms.formula and not 0 < terms.matrix.shape[1] <= _MOST_TERMS:
        raise InputError(
            f"covariates={covariates!r} gives {terms.matrix.shape[1]} columns that vary between cells, and 1 to "
            f"{_MOST_TERMS} can be compared. Name conditions here, and donors with sample_key=. With control=, any "
            "number of conditions are each compared with that one."
        )
    labels = groups(obs, sample_key, "sample_key") if sample_key else None
    notes = [*terms.notes, *_shared_times(terms, time, known)]
    if any(len(levels) > 2 for levels in terms.levels.values()):
        notes.append("All the conditions are tested together. To have rows for each, name one as control=.")
    if sample_key is None and (found := _usual_replicates(obs, terms, known, time[known])):
        sample_key, labels = found.name, found.groups
        notes.append(f"The groups in {found.name!r} are the replicates. Set sample_key='' to count cells instead.")
    if labels is None:
        note = "Cells are the replicates. If conditions differ by donor, name the donors with sample_key=."
        return Comparison(terms, known, None, None, [*notes, note] if terms.formula else notes)
    donor = np.zeros(adata.n_obs, np.intp)
    donor[known] = renumbered(labels.codes)
    comparison = Comparison(terms, known, donor, sample_key, notes)
    _require_replicates(comparison, obs)
    return comparison


def against_control(read: ScreenInputs, obs: pd.DataFrame, time: Array) -> Comparison:
    """The curve that all cells share is then fitted with no covariates."""
    return Comparison(design(obs, None, "covariates"), np.isfinite(time), None, None, read.notes, read)


def _shared_times(terms: Design, time: Array, known: Array) -> list[str]:
    """A note, if the conditions do not all span the same times."""
    condition = _distinct_rows(terms.matrix, known)[known]
    if not 0 < condition.max() < _MOST_CONDITIONS:
        return []
    ranges = pd.Series(time[known]).groupby(condition).agg(["min", "max"])
    start, end = np.sort(ranges["min"])[1], np.sort(ranges["max"])[-2]
    if start > end:
        return ["The conditions share no stretch of time, so genes cannot be compared between them."]
    n_shared = np.count_nonzero((start <= time) & (time <= end))
    note = f"Genes are compared on the times that conditions share, {start:.3g} to {end:.3g}, with {n_shared:,} cells."
    return [note] if n_shared < 0.97 * known.sum() else []


def _usual_replicates(obs: pd.DataFrame, terms: Design, known: Array, time: Array) -> Grouping | None:
    """The column whose name and layout say that it holds the replicates, if there is one."""
    candidates = [grouping for grouping in groupings(obs) if grouping.name not in terms.levels]
    if not terms.formula:  # a time that is each donor's own, such as an age, is a condition too
        donors = (g for g in candidates if g.kind == "donor" and g.n_groups >= _FEWEST_DONORS_AS_TIMES)
        return next((grouping for grouping in donors if is_nested(grouping.groups.codes, time)), None)
    condition, names = _distinct_rows(terms.matrix, known)[known], {grouping.name for grouping in candidates}
    for grouping in replicate_columns(obs, terms.matrix[known]):
        if grouping.name in names and (
            grouping.n_groups >= _FEWEST_PAIRED or is_nested(grouping.groups.codes, condition)
        ):
            return grouping
    # Where each donor has a value of its own, such as an age, there are no more donors than conditions.
    fewest = min(condition.max() + 2, max(len(terms.names) + 2, _FEWEST_DONORS_AS_TIMES))
    for grouping in nested_columns(obs, condition, time, fewest):
        counts = (_donors_of_levels(grouping.groups.codes, obs[name]) for name in terms.levels)
        if grouping.name not in columns_read(obs, terms.formula, "covariates") and all(n.min() > 1 for n in counts):
            return grouping
    # One donor for each condition is no reason to count cells: it is refused.
    alone = (g for g in candidates if g.kind == "donor" and g.name not in terms.formula)
    return next((grouping for grouping in alone if is_nested(grouping.groups.codes, condition)), None)


def _require_replicates(comparison: Comparison, obs: pd.DataFrame) -> None:
    assert comparison.donor is not None
    donor, key, samples = comparison.donor[comparison.known], comparison.sample_key, comparison.samples()
    advice = (
        "A difference could then be that donor's own. Add donors, or set sample_key='' to count cells as the "
        "replicates, for a result that holds for these donors only."
    )
    for name in comparison.covariates.levels:
        n_donors = _donors_of_levels(donor, obs[name])
        if n_donors.min() < 2:
            raise InputError(
                f"The condition {listing(n_donors.index[n_donors < 2])} in {name!r} has one donor in {key!r}, which is "
                f"too few. {advice}"
            )
    intercepts = dense(indicator(samples.blocks(np.arange(len(samples.covariates)))))
    if donor.max() < 1 or len(intercepts) <= np.linalg.matrix_rank(np.hstack([intercepts, samples.covariates])):
        raise InputError(f"sample_key={key!r} has {donor.max() + 1} donor(s), too few to be the replicates. {advice}")


def _donors_of_levels(donor: Array, levels: pd.Series) -> pd.Series:
    return pd.Series(donor).groupby(levels.astype(str).to_numpy()).nunique()


def _rounded(matrix: Array, known: Array, levels: int) -> Array:
    """Each column that takes more values than ``levels``, as the number of its quantile."""
    columns = []
    for values in matrix.T:
        edges = np.quantile(values[known], np.arange(1, levels) / levels)
        columns.append(values if len(pd.unique(values[known])) <= levels else np.searchsorted(edges, values))
    return np.column_stack(columns)


def _distinct_rows(matrix: Array, known: Array) -> Array:
    """A number from 0 for each ``known`` row, the same for equal rows. The others get 0."""
    codes = np.zeros(len(matrix), np.intp)
    if matrix.shape[1]:
        codes[known] = pd.DataFrame(matrix[known]).groupby(list(range(matrix.shape[1]))).ngroup()
    return codes
