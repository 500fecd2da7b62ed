"""Covariates, donors and survival times, as `phenopath` and `cgplvm` take them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.inputs.samples import is_nested, replicate_columns
from credtime.models.interactions.conditions import FEWEST_IN_A_LEVEL, Conditions
from credtime.models.interactions.survival import Survival, TimeUnit, read_survival
from credtime.prepare.formula.design import Design, Formula, design, groups, numbers
from credtime.prepare.formula.replay import describe_design


def read_conditions(
    adata: AnnData,
    formula: Formula | None,
    sample_key: str | None,
    adjust: Formula | None,
    survival: Sequence[str] | None = None,
    age: str | None = None,
    time_unit: TimeUnit | None = None,
    seed: int = 0,
) -> tuple[Conditions, dict[str, Array]]:
    """What the model is told of the covariates, and their columns for `Cells.known`."""
    covariates = _read_covariates(adata, formula)
    described, notes = describe_design(covariates), list(covariates.notes)
    if survival is not None and (isinstance(survival, str) or len(survival) != 2):
        raise InputError(f"survival={survival!r} is not a pair. Give two columns of obs, as (time, event).")
    follow_up = None if survival is None else numbers(adata.obs, survival[0], "survival")
    donors = groups(adata.obs, sample_key, "sample_key") if sample_key else None
    if sample_key is None and (found := _default_donors(adata.obs, covariates.matrix, follow_up)):
        sample_key, donors = found
        notes.append(f"The levels of {sample_key!r} are taken as the replicates. sample_key='' takes the cells.")
    lives: Survival | None = None
    if survival is not None:
        lives = read_survival(adata.obs, survival, age, time_unit, None if donors is None else donors.codes, seed)
        matrix = np.column_stack([covariates.matrix, lives.values])
        covariates = replace(covariates, matrix=matrix, names=(*covariates.names, lives.name))
    _check_covariates(adata, covariates, design(adata.obs, adjust, "adjust"))
    if donors is not None and np.median(np.bincount(donors.codes)) < 2:
        notes.append(f"Most levels of {sample_key!r} have one row, so the rows are taken as the replicates.")
        donors = None
    rows, shown = _compared_values(covariates)
    conditions = Conditions(
        covariates=described,
        shown=shown,
        sample_key=sample_key or None,
        donors=() if donors is None else list(donors.categories),
        survival=lives.state if lives else None,
        compared_rows=rows,
        notes=notes + (lives.notes if lives else []),
        findings=lives.findings if lives else [],
        obs=lives.obs if lives else {},
    )
    donor = np.full(adata.n_obs, -1) if donors is None else donors.codes.astype(np.intp)
    return conditions, {"covariates": covariates.matrix, "donor": donor}


def _read_covariates(adata: AnnData, formula: Formula | None) -> Design:
    """The design. A first level too small to compare the others with gives way to the largest as the reference."""
    covariates, reordered = design(adata.obs, formula, "covariates"), {}
    for name, levels in covariates.levels.items():
        values = groups(adata.obs, name, "covariates")
        sizes = np.bincount(values.codes)
        if sizes[0] < FEWEST_IN_A_LEVEL <= sizes.max():
            largest = levels[sizes.argmax()]
            reordered[name] = values.reorder_categories([largest, *(level for level in levels if level != largest)])
    return design(adata.obs.assign(**reordered), formula, "covariates") if reordered else covariates


def _default_donors(obs: pd.DataFrame, matrix: Array, follow_up: Array | None) -> tuple[str, pd.Categorical] | None:
    """Donors within which a covariate is constant, and the survival time too: their cells are no replicates of it."""
    if follow_up is not None:
        matrix = np.column_stack([matrix, np.nan_to_num(follow_up)])
    for grouping in replicate_columns(obs, matrix) if matrix.size else []:
        constant = [is_nested(grouping.groups.codes, values) for values in matrix.T]
        if any(constant) and (follow_up is None or constant[-1]):
            return grouping.name, grouping.groups
    return None


def _factor_columns(covariates: Design) -> list[Array]:
    """For each factor, the columns that mark its levels. A numeric column with two values is a factor too."""
    found: dict[str, list[int]] = {}
    for j, (name, values) in enumerate(zip(covariates.names, covariates.matrix.T, strict=True)):
        if ((values == values.min()) | (values == values.max())).all() and "]:" not in name:
            found.setdefault(name.split("[T.")[0], []).append(j)
    return [np.array(columns) for columns in found.values()]


def _compared_values(covariates: Design) -> tuple[Array, dict[str, Any]]:
    """For each term, two rows of covariates between which to show its effect, and what the plots need of them."""
    matrix, names = covariates.matrix, covariates.names
    rows = np.tile(matrix.mean(axis=0), (len(names), 2, 1))
    terms = np.arange(len(names))
    rows[terms, :, terms] = np.quantile(matrix, [0.1, 0.9], axis=0).T
    family = np.full(len(names), -1)
    for columns in _factor_columns(covariates):
        family[columns] = columns[0]
        for j in columns:
            rows[j][:, columns] = matrix[:, columns].min(axis=0)
            rows[j, 1, j] = matrix[:, j].max()
    labels = [[f"{name} = {value:.3g}" for value in rows[j, :, j]] for j, name in enumerate(names)]
    for j, name in enumerate(names):
        factor, _, level = name.partition("[T.")
        if factor in covariates.levels and family[j] >= 0:
            labels[j] = [covariates.levels[factor][0], level[:-1]]
    return rows, {"terms": list(names), "labels": labels, "family": family, "values": rows[terms, :, terms]}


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
