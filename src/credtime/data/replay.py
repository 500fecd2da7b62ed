"""The columns of a stored formula for new cells. A stored formula may come from anyone, so it is checked first."""

import ast
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.data.design import Design, column, groups
from credtime.errors import InputError, listing

# Each of these acts on one cell at a time, so a cell's columns do not depend on its company.
_MATHEMATICS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
_FUNCTIONS = {"C", "I", *_MATHEMATICS, *(f"np.{name}" for name in _MATHEMATICS)}
_OVER_CELLS = {"bs", "cr", "cc", "poly", "center", "scale"}
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.Load, ast.Name)


def recipe(design: Design) -> dict[str, Any]:
    """What `replay` needs, in a form that h5ad can store."""
    return {
        "formula": design.formula,
        "names": list(design.names),
        "centre": design.matrix.mean(axis=0),
        "factors": [name for name, levels in design.levels.items() for _ in levels],
        "levels": [level for levels in design.levels.values() for level in levels],
    }


def replay(obs: pd.DataFrame, stored: Mapping[str, Any], argument: str) -> Array:
    """The stored columns, with NaN in the rows of cells that have a level which the fit never saw."""
    if not len(stored["names"]):
        return np.zeros((len(obs), 0))
    formula = plain_formula(str(stored["formula"]), argument)
    data: dict[str, Any] = {}
    unseen = np.zeros(len(obs), bool)
    for name in map(str, formula.required_variables):
        levels = [str(level) for of, level in zip(stored["factors"], stored["levels"], strict=True) if of == name]
        if levels:
            codes = pd.Index(levels).get_indexer(np.asarray(groups(obs, name, argument)))
            data[name] = pd.Categorical.from_codes(np.maximum(codes, 0), levels)
            unseen |= codes < 0
        else:
            data[name] = pd.to_numeric(column(obs, name, argument).astype(object), errors="coerce").to_numpy(float)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        table = formula.get_model_matrix(pd.DataFrame(data), ensure_full_rank=False, na_action="ignore", context={})
    names = [str(name).replace("[T.", "[") for name in stored["names"]]
    matrix = np.array(table.reindex(columns=names, fill_value=0), float)
    matrix[unseen | ~np.isfinite(matrix).all(axis=1)] = np.nan
    return matrix


def replay_or_average(obs: pd.DataFrame, stored: Mapping[str, Any], argument: str) -> Array:
    """As `replay`, but a cell from a batch that the fit never saw is given the average of the others."""
    matrix = replay(obs, stored, argument)
    return np.where(np.isnan(matrix), stored["centre"], matrix)


def plain_formula(text: str, argument: str, *, same_cells: bool = False) -> Any:
    """Parse a formula without running it, and refuse all but columns, arithmetic and a few functions.

    For the ``same_cells`` as the fit's, splines and scaling are allowed too.
    """
    functions = _FUNCTIONS | (_OVER_CELLS if same_cells else set())
    import formulaic
    from formulaic.errors import FormulaicError

    try:
        formula = formulaic.SimpleFormula(formulaic.parser.DefaultFormulaParser().get_terms(f"{text} + 1").root)
        code = [factor.expr for term in formula for factor in term.factors if factor.eval_method.value == "python"]
        refused = [
            part for part in code if not _is_plain(ast.parse(part.replace("`", ""), mode="eval").body, functions)
        ]
    except (FormulaicError, SyntaxError, AttributeError):
        refused = [text]
    if refused:
        raise InputError(
            f"{argument}: the stored formula has {listing(refused, 3)}, which is not evaluated. A stored formula may "
            f"use only columns, arithmetic, C, I and {', '.join(_MATHEMATICS)}. Put the values in a column and fit "
            "again."
        )
    return formula


def _is_plain(node: ast.AST, functions: set[str]) -> bool:
    if isinstance(node, ast.Call):
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        return ast.unparse(node.func) in functions and all(_is_plain(part, functions) for part in arguments)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float | str)
    if isinstance(node, ast.BinOp) and not any(isinstance(part, ast.Name) for part in ast.walk(node)):
        return isinstance(node.op, ast.Div)  # arithmetic on constants alone, such as 9**9**9, need never end
    return isinstance(node, _ARITHMETIC) and all(_is_plain(part, functions) for part in ast.iter_child_nodes(node))
