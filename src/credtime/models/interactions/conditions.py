"""What `phenopath` and `cgplvm` share: covariates and donors, the scaling of the genes, and the gene table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine import calibration
from credtime.engine.contract import Hints, State
from credtime.errors import InputError, listing
from credtime.fit import Finding
from credtime.models.interactions.alignment import shared_range
from credtime.models.interactions.regression import Likelihood, Moments, over_noise, regressed
from credtime.models.interactions.survival import stored_survival
from credtime.numerics.whitening import whitening
from credtime.prepare.cells import Cells
from credtime.prepare.formula.replay import replay
from credtime.prepare.formula.transforms import as_groups, with_missing
from credtime.prepare.genes import GeneChoice
from credtime.prepare.recipe import Preparation, Prepared
from credtime.prepare.standardised import Scaling, Slab, Standardised, standardise
from credtime.runtime.machine import require_memory

FEWEST_IN_A_LEVEL = 5  # with fewer, a level's slope is too vague to test, and blurs the common one
ADVICE = {"root_inside": "Name more early cells, choose genes with mask_var=, or name the other trend in adjust=."}

PREPARATION = Preparation(
    genes=GeneChoice(most=None, most_of_mask=None, fewest_cells=5, by_name=True),
    n_sample=calibration.N_CELLS,
    components=False,
)

_CELLS_FOR_A_START = 4_000
_FEWEST_SHARED = 30


@dataclass(frozen=True)
class Conditions:
    """The covariates and donors of a fit. Their values by cell are `Cells.known`'s ``covariates`` and ``donor``."""

    covariates: State  # the stored design, without survival
    shown: State  # the names of the terms, and what the plots need of them
    sample_key: str | None
    donors: Sequence[str]
    survival: State | None
    # The rest is for the first fit alone.
    compared_rows: Array = field(default_factory=lambda: np.zeros(0))  # for each term, a low and a high row
    notes: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    obs: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def from_state(cls, state: State) -> Self:
        donors = list(state["donors"]["names"]) if "donors" in state else []
        return cls(state["covariates"], state["shown"], state.get("sample_key"), donors, state.get("survival"))

    def to_state(self) -> dict[str, Any]:
        return {"covariates": self.covariates, "sample_key": self.sample_key, "survival": self.survival}

    @property
    def settings(self) -> dict[str, Any]:
        return {"covariates": self.covariates["formula"] or None, "sample_key": self.sample_key}

    def read(self, obs: pd.DataFrame) -> dict[str, Array]:
        """The columns of new cells, which must all have the covariates. An unknown donor is -1."""
        matrix = replay(obs, self.covariates, "covariates")
        if (bad := np.isnan(matrix).any(axis=1)).any():
            raise InputError(
                f"covariates: cells {listing(obs.index[bad], 5)} have no value, or a level that the fit never saw, "
                f"in {self.covariates['formula']!r}. Its levels are {listing(self.covariates['levels'])}."
            )
        if self.survival is not None:
            matrix = np.column_stack([matrix, stored_survival(obs, self.survival)])
        donor = np.full(len(obs), -1)
        if self.donors and self.sample_key in obs:
            donor = pd.Index(self.donors).get_indexer(np.asarray(with_missing(as_groups(obs[self.sample_key]))))
        return {"covariates": matrix, "donor": donor}

    def replicates(self, cells: Cells) -> Array | None:
        return cells.known["donor"] if self.donors else None

    def comparable(self, cells: Cells, time: Array) -> tuple[Array, list[Finding]]:
        """The cells on which to compare the conditions: all, unless one of them lacks a part of the trajectory."""
        family = self.shown["family"]
        factors = [
            _level_codes(cells.known["covariates"][:, family == first]) for first in np.unique(family[family >= 0])
        ]
        replicated, shared = np.ones((2, len(time)), bool)
        for levels in factors:
            replicated &= np.bincount(levels)[levels] >= FEWEST_IN_A_LEVEL
            shared &= shared_range(time, levels)
        replicated |= replicated.mean() < 0.5
        if shared.all():
            return replicated, []
        counts = [(np.bincount(levels, replicated & shared), np.bincount(levels, replicated)) for levels in factors]
        if any((left < np.minimum(size, _FEWEST_SHARED)).any() for left, size in counts):
            message = (
                "The conditions share too little of the trajectory to be compared there alone, so an interaction may "
                "only mean that a gene's course is curved. For a time course, phenopath's capture_time= compares them "
                "at equal times."
            )
            return replicated, [Finding("caution", "no_shared_range", message)]
        message = (
            "The conditions do not all span the trajectory. They are compared on the shared range, from "
            f"{time[shared].min():.2f} to {time[shared].max():.2f}, which holds {shared.sum():,} of the {len(time):,} "
            "cells."
        )
        return replicated & shared, [Finding("note", "shared_range", message)]


@dataclass(frozen=True)
class Standardiser:
    """Makes Y. The nuisance columns are a one, ``adjust``, the covariates' main effects, and then the donors."""

    scaling: Scaling
    adjust_sd: Array
    donors: State | None  # each donor's ``own`` columns, and what they have ``shared`` with the columns before them

    @classmethod
    def learn(cls, cells: Cells, main: Array, donor_names: Sequence[str]) -> tuple[Self, Standardised]:
        n_cells, n_donors = len(cells), len(donor_names)
        n_columns = cells.design.shape[1] + main.shape[1] + n_donors
        require_memory(32.0 * n_cells * n_columns, "The covariates", "Use fewer levels.")
        spread = cells.design.std(axis=0, dtype=float)
        spread[spread == 0] = 1  # a batch that a sample of the cells lacks
        donors = None
        if n_donors:
            known = np.column_stack([np.ones(n_cells), cells.design / spread, main])
            members = np.eye(n_donors)[cells.known["donor"]]
            overlap = regressed(known, members)
            members -= known @ overlap  # so that the covariates keep their main effects
            gram = members.T @ members / n_cells
            whiten = whitening(gram) if gram.max() > 1e-9 else np.zeros((n_donors, 0))
            donors = {"names": list(donor_names), "own": whiten, "shared": overlap @ whiten}
        data = standardise(cells.blocks, _nuisance(cells, main, spread, donors))
        return cls(data.scaling, spread, donors), data

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(Scaling(**state["scaling"]), state["adjust_sd"], state.get("donors"))

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"scaling": vars(self.scaling)}

    def slab(self, cells: Cells, main: Array, present: Array) -> Slab:
        """Y of cells in memory, which have these of the fit's genes. An unknown donor is taken as the average one."""
        return self.scaling.of_genes(present).slab(cells.matrix, _nuisance(cells, main, self.adjust_sd, self.donors))


@dataclass(frozen=True)
class GeneEffects:
    """What is kept of the genes' posterior."""

    coefficients: Array
    precision: Array
    information: Array
    explained: Array
    modules: Array  # genes × factors of the noise

    @classmethod
    def from_state(cls, state: State) -> Self:
        modules = state.get("modules", np.zeros((len(state["precision"]), 0)))
        return cls(state["coefficients"], state["precision"], state["information"], state["explained"], modules)

    def likelihood(self, present: Array) -> Likelihood:
        """For cells that have only these of the fit's genes."""
        doubt = self.information - self.coefficients.T @ over_noise(self.coefficients, self.precision, self.modules)
        weights = over_noise(self.coefficients[present], self.precision[present], self.modules[present])
        information = self.coefficients[present].T @ weights + doubt * present.mean()
        return Likelihood(weights, information, self.explained @ information)


@dataclass(frozen=True)
class Starters:
    """Enough cells to find the trajectory, on their own scaling."""

    cells: Cells
    data: Standardised
    rows: Any  # their positions among all cells, or a slice of all
    root: Array | None
    counts: bool  # the values are the logs of counts

    @classmethod
    def of(cls, cells: Cells, data: Standardised, hints: Hints, *, counts: bool) -> Self:
        if len(cells) <= 1.5 * _CELLS_FOR_A_START:
            return cls(cells, data, slice(None), hints.root, counts)
        rows = cells.some(_CELLS_FOR_A_START, hints.named)
        few = cells.take(rows)
        return cls(few, standardise(few.blocks, data.nuisance[rows, 1:]), rows, hints.take(rows).root, counts)

    @property
    def are_all(self) -> bool:
        return isinstance(self.rows, slice)


def full_table(prepared: Prepared, columns: Mapping[str, Array], sd: Array, rows_each: int = 1) -> pd.DataFrame:
    """Give every input gene its rows. ``columns`` are used genes × ``rows_each``, and include ``pval``."""
    status = np.repeat(prepared.status[:, None], rows_each, axis=1)
    tested = np.where(np.isnan(columns["pval"]).reshape(-1, rows_each), "too few replicates", "ok")
    status[prepared.used] = np.where(sd[:, None] == 0, "explained by covariates", tested)
    full = {}
    for name, values in columns.items():
        full[name] = np.full(status.shape, False if values.dtype == bool else np.nan)
        full[name][prepared.used] = values.reshape(-1, rows_each)
    full |= {"status": status, "used": np.repeat(prepared.status == "ok", rows_each)}
    names = prepared.data.gene_names.repeat(rows_each)
    return pd.DataFrame({name: values.ravel() for name, values in full.items()}, names)


def signal_findings(
    data: Standardised, moments: Moments, coefficients: Array, n_dimensions: int, n_slopes: int
) -> tuple[float, list[Finding]]:
    """The share of the variance that the trajectory explains, and a finding where noise would give as much."""
    n_genes = max(int(np.count_nonzero(data.scaling.sd)), 1)
    explained = float(np.sum(coefficients * moments.cross)) / (moments.n_cells * n_genes)
    chance = (np.sqrt(n_dimensions / n_genes) + np.sqrt(n_slopes / moments.degrees)) ** 2  # Marchenko and Pastur
    if explained >= min(chance, 0.3):
        return explained, []
    message = (
        f"The trajectory explains {explained:.1%} of the variance, no more than it would in pure noise. The order may "
        "mean nothing: check layer= and mask_var=."
    )
    return explained, [Finding("unreliable", "no_signal", message)]


def verdict_on_tests(genes: pd.DataFrame) -> list[Finding]:
    untested = genes["status"].to_numpy() == "too few replicates"
    if not untested.any():
        return []
    what = listing(genes["term"][untested].unique()) if "term" in genes else "the covariates"
    message = f"There are too few replicates to test the interactions of {what}. Merge small levels, or add donors."
    return [Finding("caution", "too_few_replicates", message)]


def _nuisance(cells: Cells, main: Array, adjust_sd: Array, donors: State | None) -> Array:
    columns = np.hstack([cells.design / adjust_sd, main])
    if donors is None:
        return columns
    codes = cells.known["donor"]
    own = donors["own"][codes] - donors["shared"][0] - columns @ donors["shared"][1:]
    return np.hstack([columns, own * (codes >= 0)[:, None]])


def _level_codes(columns: Array) -> Array:
    marks = columns > columns.min(axis=0)
    return np.where(marks.any(axis=1), marks.argmax(axis=1) + 1, 0)
