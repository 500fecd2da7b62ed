"""Formulas over the cells' metadata, as numeric columns."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import InputError, listing, nearest

Formula: TypeAlias = str | Sequence[str]

MOST_COLUMNS = 1_000


@dataclass(frozen=True)
class Design:
    """The columns of a formula, without the intercept and not centred."""

    formula: str  # "" for none
    matrix: Array  # cells × columns, of full rank beside an intercept
    names: tuple[str, ...]
    levels: Mapping[str, list[str]]  # of each categorical variable, the reference first
    notes: tuple[str, ...]


def column(obs: pd.DataFrame, name: str, argument: str) -> pd.Series:
    """A metadata column, by its name in any letter case."""
    found = [name] if name in obs else [c for c in obs if str(c).casefold() == str(name).casefold()]
    if len(found) != 1:
        hint = f"Nearest: {nearest(name, obs)}." if obs.shape[1] else "There are none: add them, or give --obs FILE."
        raise InputError(f"{argument}: {name!r} is not a column of the cells' metadata (obs). {hint}")
    return obs[found[0]]


def groups(obs: pd.DataFrame, name: str, argument: str) -> pd.Categorical:
    """A metadata column as categories, each of which has cells."""
    return _categories(_complete(column(obs, name, argument), argument))


def design(obs: pd.DataFrame, formula: Formula | None, argument: str) -> Design:
    """Evaluate ``"batch + age"``, ``"~ dose * sex"``, a column's name or a list of names."""
    if formula is None or not len(formula):
        return Design("", np.zeros((len(obs), 0)), (), {}, ())
    terms = [formula] if isinstance(formula, str) else formula
    text = " + ".join(f"`{t}`" if t in obs and not t.isidentifier() else t.strip().lstrip("~").strip() for t in terms)
    table, levels = _evaluate(obs, text, argument)
    matrix = np.asarray(table, float)
    if not np.isfinite(matrix).all():
        raise InputError(f"{argument}={formula!r} gives NaN or infinite values. Check its logarithms and divisions.")
    keep = _independent(matrix)
    notes = [f"{argument}: the reference level of {name} is {values[0]!r}." for name, values in levels.items()]
    if not keep.all():
        notes.append(f"{argument}: dropped {listing(table.columns[~keep])} as constant or explained by other terms.")
    return Design(text, matrix[:, keep], tuple(map(str, table.columns[keep])), levels, tuple(notes))


def _evaluate(obs: pd.DataFrame, formula: str, argument: str) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """A formula's columns and its variables' levels."""
    import formulaic
    from formulaic.errors import FormulaicError

    try:
        parsed = formulaic.Formula(f"{formula} + 1")
        data = {str(name): _variable(column(obs, name, argument), argument) for name in parsed.required_variables}
        levels = {k: [str(c) for c in v.categories] for k, v in sorted(data.items()) if isinstance(v, pd.Categorical)}
        _limit_columns(levels, argument)
        with warnings.catch_warnings(action="ignore"):  # values that are not finite are dealt with by the caller
            table = parsed.get_model_matrix(pd.DataFrame(data, index=range(len(obs))), na_action="ignore", context={})
    except (FormulaicError, SyntaxError) as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()[0]
        raise InputError(f"{argument}={formula!r} is not a formula such as 'batch + age': {reason}") from error
    if not hasattr(table, "columns"):
        raise InputError(f"{argument}={formula!r} has two sides. Give only the right one, such as 'batch + age'.")
    return table.drop(columns="Intercept"), levels


def _complete(values: pd.Series, argument: str) -> pd.Series:
    missing = values.isna().to_numpy()
    if missing.any():
        raise InputError(
            f"{argument}: column {values.name!r} has no value for {missing.sum():,} cells, the first being "
            f"{values.index[missing][0]!r}. Fill them in, or leave those cells out."
        )
    return values


def _categories(values: pd.Series) -> pd.Categorical:
    categories = pd.Categorical(values).remove_unused_categories()
    return categories.rename_categories([str(c) for c in categories.categories])


def _variable(values: pd.Series, argument: str) -> Array | pd.Categorical:
    values = _complete(values, argument)
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        return values.to_numpy(float)
    return _categories(values)


def _limit_columns(levels: Mapping[str, list[str]], argument: str) -> None:
    for name, values in levels.items():
        if len(values) > MOST_COLUMNS:
            raise InputError(
                f"{argument}: column {name!r} has {len(values):,} levels, and the limit is {MOST_COLUMNS:,}. "
                "If it holds numbers, store it as numbers; otherwise use a coarser grouping."
            )


def _independent(matrix: Array) -> Array:
    """Which columns add to an intercept and the columns before them."""
    centred = matrix - matrix.mean(axis=0)
    gram = centred.T @ centred
    floor = 1e-9 * np.diag(gram) + 1e-24 * np.einsum("ij,ij->j", matrix, matrix)
    keep = np.zeros(len(gram), bool)
    for j in range(len(gram)):
        if gram[j, j] > floor[j]:
            keep[j] = True
            gram[j:, j:] -= np.outer(gram[j:, j], gram[j, j:] / gram[j, j])
    return keep
