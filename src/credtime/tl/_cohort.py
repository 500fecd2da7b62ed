"""What `phenopath` and `cgplvm` read alike: genes, covariates and donors, at the fit and again for new cells."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.blocks import Blocks
from credtime.data.design import Design, Formula, design, groups
from credtime.data.expression import Expression
from credtime.data.genes import describe_expression
from credtime.data.replay import recipe, replay
from credtime.data.sampling import subsample
from credtime.data.standardised import Scaling, Standardised, standardise
from credtime.errors import InputError, listing
from credtime.fit import Finding
from credtime.genes.study import whitening
from credtime.inputs.cells import Cells, find_cells
from credtime.inputs.expression import read_expression
from credtime.inputs.genes import Mask, read_mask
from credtime.inputs.reference import read_new_cells
from credtime.machine import require_memory
from credtime.models.alignment import shared_range
from credtime.models.phenopath.model import Reading
from credtime.tl._survival import stored_survival

FDR = 0.05

_CELLS_FOR_A_START = 4_000
_FEWEST_DETECTED = 5
_FEWEST_SHARED = 30
_FEWEST_IN_A_LEVEL = 5  # with fewer, a level's slope is too vague to test, and blurs the common one
_LIKE_A_DONOR = re.compile(r"donor|patient|subject|individual|sample|mouse|animal|replicate|orig.ident", re.IGNORECASE)


@dataclass(frozen=True)
class Cohort:
    expression: Expression
    status: Array  # of every gene
    covariates: Design
    adjust: Design
    donors: pd.Categorical | None
    root: Array | None
    settings: dict[str, Any]
    notes: list[str]
    findings: list[Finding]

    @property
    def genes(self) -> Array:
        return np.flatnonzero(self.status == "ok")

    @property
    def logged(self) -> Blocks:
        return self.expression.logged(self.genes)

    @property
    def donor_codes(self) -> Array | None:
        return None if self.donors is None else self.donors.codes.astype(np.intp)

    def standardised(self, main: Array) -> tuple[Standardised, dict[str, Any]]:
        """Y, and the state that `restandardise` needs. The nuisance is 1, ``adjust``, ``main`` and then the donors."""
        n_cells, n_donors = len(main), 0 if self.donors is None else len(self.donors.categories)
        require_memory(
            32.0 * n_cells * (self.adjust.matrix.shape[1] + main.shape[1] + n_donors),
            "The covariates",
            "Use fewer levels.",
        )
        spread = self.adjust.matrix.std(axis=0)
        columns = np.hstack([self.adjust.matrix / spread, main])
        state = {"covariates": recipe(self.covariates), "adjust": recipe(self.adjust), "adjust_sd": spread}
        if self.donors is not None:
            known, members = np.column_stack([np.ones(n_cells), columns]), np.eye(n_donors)[self.donors.codes]
            overlap = np.linalg.lstsq(known.T @ known, known.T @ members)[0]
            members -= known @ overlap  # so that the covariates keep their main effects
            gram = members.T @ members / n_cells
            whiten = whitening(gram) if gram.max() > 1e-9 else np.zeros((n_donors, 0))
            columns = np.hstack([columns, members @ whiten])
            state["donors"] = {"names": list(self.donors.categories), "own": whiten, "shared": overlap @ whiten}
        data = standardise(self.logged, columns)
        described = describe_expression(self.expression, self.genes)
        return data, state | {"scaling": vars(data.scaling), "expression": described}

    def some_cells(self, data: Standardised, seed: int) -> tuple[Standardised, Array]:
        """Enough cells to find the trajectory, in memory and on their own scaling, and their mask."""
        if data.shape[0] <= 1.5 * _CELLS_FOR_A_START:
            return data, np.ones(data.shape[0], bool)
        keep = subsample(self.expression.cells, _CELLS_FOR_A_START, seed)
        return standardise(data.rows(keep).values, data.nuisance[keep, 1:]), keep

    def comparable(self, time: Array) -> tuple[Array, list[Finding]]:
        """The cells on which to compare the conditions: all, unless one of them lacks a stretch of the trajectory."""
        factors = [_level_codes(self.covariates.matrix, columns) for columns in factor_columns(self.covariates)]
        replicated, shared = np.ones((2, len(time)), bool)
        for levels in factors:
            replicated &= np.bincount(levels)[levels] >= _FEWEST_IN_A_LEVEL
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

    def table(self, columns: Mapping[str, Array], data: Standardised, rows_each: int = 1) -> pd.DataFrame:
        """Give every input gene its rows. ``columns`` are used genes × ``rows_each``, and include ``pval``."""
        status = np.repeat(self.status[:, None], rows_each, axis=1)
        flat = data.scaling.sd[:, None] == 0
        status[self.genes] = np.where(
            flat,
            "explained by covariates",
            np.where(np.isnan(columns["pval"]).reshape(-1, rows_each), "too few replicates", "ok"),
        )
        full = {}
        for name, values in columns.items():
            full[name] = np.full(status.shape, False if values.dtype == bool else np.nan)
            full[name][self.genes] = values.reshape(-1, rows_each)
        full |= {"status": status, "used": np.repeat(self.status == "ok", rows_each)}
        return pd.DataFrame({name: v.ravel() for name, v in full.items()}, self.expression.genes.repeat(rows_each))


def read_covariates(adata: AnnData, formula: Formula | None) -> Design:
    """The design. A first level too small to compare the others with gives way to the largest as the reference."""
    covariates, reordered = design(adata.obs, formula, "covariates"), {}
    for name, levels in covariates.levels.items():
        values = groups(adata.obs, name, "covariates")
        sizes = np.bincount(values.codes)
        if sizes[0] < _FEWEST_IN_A_LEVEL <= sizes.max():
            largest = levels[sizes.argmax()]
            reordered[name] = values.reorder_categories([largest, *(level for level in levels if level != largest)])
    return design(adata.obs.assign(**reordered), formula, "covariates") if reordered else covariates


def read_donors(adata: AnnData, sample_key: str | None) -> pd.Categorical | None:
    return None if sample_key is None else groups(adata.obs, sample_key, "sample_key")


def read_cohort(
    adata: AnnData,
    covariates: Design,
    sample_key: str | None,
    root: Cells | None,
    layer: str | None,
    mask_var: Mask,
    adjust: Formula | None,
    scale: Scale | None,
) -> Cohort:
    nuisance, donors = design(adata.obs, adjust, "adjust"), read_donors(adata, sample_key)
    _check_covariates(adata, covariates, nuisance)
    mask, notes = read_mask(adata, mask_var, highly_variable=True)
    expression = read_expression(adata, layer, scale)
    status = np.full(adata.n_vars, "ok", object)
    status[expression.survey.detected < _FEWEST_DETECTED] = "too few cells"
    status[~expression.survey.varies] = "constant"
    status[expression.survey.detected == 0] = "all zero"
    if mask is not None:
        status[~mask] = "not in mask_var"
    if (n_genes := np.sum(status == "ok")) < 3:
        raise InputError(
            f"Only {n_genes} of the chosen genes vary and are seen in {_FEWEST_DETECTED} cells, and at least 3 are "
            "needed. Check layer= and mask_var=."
        )
    findings = _forgotten_donors(adata.obs, covariates) if donors is None else []
    if donors is not None and np.median(np.bincount(donors.codes)) < 2:
        notes.append(f"Most levels of {sample_key!r} have one row, so the rows are taken as the replicates.")
        donors = None
    settings = {"covariates": covariates.formula or None, "sample_key": sample_key, "root": root}
    settings |= {"layer": expression.layer, "scale": expression.scale, "adjust": nuisance.formula or None}
    start = None if root is None else find_cells(adata, root, "root", expression)
    notes = [*expression.notes, *notes, *covariates.notes, *nuisance.notes]
    return Cohort(expression, status, covariates, nuisance, donors, start, settings, notes, findings)


def factor_columns(covariates: Design) -> list[Array]:
    """For each factor, the columns that mark its levels. A numeric column with two values is a factor too."""
    found: dict[str, list[int]] = {}
    for j, (name, values) in enumerate(zip(covariates.names, covariates.matrix.T, strict=True)):
        if ((values == values.min()) | (values == values.max())).all() and "]:" not in name:
            found.setdefault(name.split("[T.")[0], []).append(j)
    return [np.array(columns) for columns in found.values()]


def compared_values(covariates: Design) -> tuple[Array, dict[str, Any]]:
    """For each term, two rows of covariates between which to show its effect, and what the plots need of them."""
    matrix, names = covariates.matrix, covariates.names
    rows, terms = np.tile(matrix.mean(axis=0), (len(names), 2, 1)), np.arange(len(names))
    rows[terms, :, terms] = np.quantile(matrix, [0.1, 0.9], axis=0).T
    family = np.full(len(names), -1)
    for columns in factor_columns(covariates):
        family[columns] = columns[0]
        for j in columns:
            rows[j][:, columns], rows[j, 1, j] = matrix[:, columns].min(axis=0), matrix[:, j].max()
    labels = [[f"{name} = {value:.3g}" for value in rows[j, :, j]] for j, name in enumerate(names)]
    for j, name in enumerate(names):
        factor, _, level = name.partition("[T.")
        if factor in covariates.levels and family[j] >= 0:
            labels[j] = [covariates.levels[factor][0], level[:-1]]
    return rows, {"terms": list(names), "labels": labels, "family": family, "values": rows[terms, :, terms]}


def stored_covariates(adata: AnnData, record: Mapping[str, Any]) -> Array:
    """The columns of the fit's ``covariates`` for new cells, which must all have them."""
    matrix = replay(adata.obs, record["state"]["covariates"], "covariates")
    if (bad := np.isnan(matrix).any(axis=1)).any():
        raise InputError(
            f"covariates: cells {listing(adata.obs_names[bad], 5)} have no value, or a level that the fit never saw, "
            f"in {record['settings']['covariates']!r}. Its levels are "
            f"{listing(record['state']['covariates']['levels'])}."
        )
    survival = record["state"].get("survival")
    return matrix if survival is None else np.column_stack([matrix, stored_survival(adata, survival)])


def restandardise(
    adata: AnnData, record: Mapping[str, Any], layer: str | None, main: Array
) -> tuple[Standardised, Array]:
    """Y for new cells on the fit's scaling, and which of the fit's genes it has.

    A batch or donor that the fit never saw is taken as the average one.
    """
    state, settings = record["state"], record["settings"]
    new = read_new_cells(adata, state["expression"], layer, spare=0.5)
    present = new.position >= 0
    shift, sd, centre = (state["scaling"][name] for name in ("shift", "sd", "centre"))
    adjust = replay(adata.obs, state["adjust"], "adjust", batches=True) / state["adjust_sd"]
    columns = np.hstack([np.where(np.isnan(adjust), centre[: adjust.shape[1]], adjust), main])
    if "donors" in state:
        donors, key = state["donors"], settings["sample_key"]
        names = adata.obs[key].astype(str) if key in adata.obs else [None] * adata.n_obs
        codes = pd.Index(donors["names"]).get_indexer(names)
        own = donors["own"][codes] - donors["shared"][0] - columns @ donors["shared"][1:]
        columns = np.hstack([columns, own * (codes >= 0)[:, None]])
    logged = new.expression.logged(new.position[present])
    return standardise(logged, columns, Scaling(shift[:, present], sd[present], centre)), present


def stored_reading(state: Mapping[str, Any], present: Array) -> Reading:
    """What places a cell that has only these of the fit's genes."""
    coefficients = state["coefficients"]
    weights = state["precision"][:, None] * coefficients
    doubt = (state["information"] - coefficients.T @ weights) * present.mean()
    information = coefficients[present].T @ weights[present] + doubt
    return Reading(weights[present], information, state["explained"] @ information)


def _level_codes(matrix: Array, columns: Array) -> Array:
    marks = matrix[:, columns] > matrix[:, columns].min(axis=0)
    return np.where(marks.any(axis=1), marks.argmax(axis=1) + 1, 0)


def _check_covariates(adata: AnnData, covariates: Design, adjust: Design) -> None:
    if not covariates.formula and not covariates.names:
        raise InputError(f"covariates= is needed: a formula over the columns of obs, which are {listing(adata.obs)}.")
    if not covariates.names:
        raise InputError(
            f"covariates={covariates.formula!r} has the same value in all {adata.n_obs:,} rows. Name a column that "
            "varies."
        )
    for name, levels in covariates.levels.items():
        if len(levels) > adata.n_obs / 2:
            raise InputError(
                f"covariates: column {name!r} has {len(levels):,} levels for {adata.n_obs:,} rows "
                f"({listing(levels, 3)}), so it names samples and not conditions. If it holds numbers, store it as "
                "numbers."
            )
    if adjust.names:
        known, centred = (matrix - matrix.mean(axis=0) for matrix in (adjust.matrix, covariates.matrix))
        left = centred - known @ np.linalg.lstsq(known, centred)[0]
        own = np.abs(np.diag(np.linalg.qr(left / np.linalg.norm(centred, axis=0), mode="r")))
        if own.min() < 1e-5:
            raise InputError(
                f"covariates: {covariates.names[own.argmin()]!r} is fixed by adjust={adjust.formula!r}, so its effect "
                "cannot be told apart. Leave it out of adjust, and name samples or batches within a condition with "
                "sample_key=."
            )


def _forgotten_donors(obs: pd.DataFrame, covariates: Design) -> list[Finding]:
    for name in filter(_LIKE_A_DONOR.search, map(str, obs)):
        codes, labels = pd.factorize(obs.get(name, pd.Series()), use_na_sentinel=False)
        if 2 < len(labels) <= len(obs) / 3 and name not in covariates.levels:
            first = np.unique(codes, return_index=True)[1]
            if (covariates.matrix == covariates.matrix[first][codes]).all(axis=0).any():
                message = (
                    f"A covariate is the same for all cells of each {name!r}, but the cells were counted as "
                    f"independent replicates, which gives false hits. Set sample_key={name!r} (--sample-key)."
                )
                return [Finding("caution", "no_sample_key", message)]
    return []
