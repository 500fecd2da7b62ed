"""Store a design as data, and make its columns for new cells."""

import json
import re
from collections.abc import Mapping
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.prepare.formula.design import Design, column, columns_in, multiplied
from credtime.prepare.formula.grammar import Node, Variable, parse
from credtime.prepare.formula.transforms import Evaluator, is_level

_MOST_FACTORS = 6  # in one term of a format 1 design


def describe_design(design: Design) -> dict[str, Any]:
    """What `replay` needs, in a form that h5ad can store. The formula is kept only to be shown."""
    return {
        "formula": design.formula,
        "names": list(design.names),
        "centre": design.matrix.mean(axis=0),
        "trees": json.dumps({"columns": design.trees, "factors": list(design.factors.items())}),
        "levels": [level for levels in design.levels.values() for level in levels],
    }


def replay(obs: pd.DataFrame, stored: Mapping[str, Any], argument: str, *, batches: bool = False) -> Array:
    """The stored columns, with NaN where a cell has no value, or a level which the fit never saw.

    Where the factors are ``batches``, cells that lack such a column are from a batch of their own.
    """
    if not len(stored["names"]):
        return np.zeros((len(obs), 0))
    trees, factors = _stored_trees(stored, argument)
    optional = {name.casefold() for factor in factors for name in columns_in(factor)} if batches else set()
    absent = optional - {str(name).casefold() for name in obs}

    @cache
    def read(name: str) -> pd.Series:
        return pd.Series(np.nan, obs.index) if name.casefold() in absent else column(obs, name, argument)

    table = Evaluator(read, argument)
    matrix = np.empty((len(obs), len(trees)))
    with np.errstate(all="ignore"):
        for j, tree in enumerate(trees):
            matrix[:, j] = table.numbers(tree)
        for factor, levels in factors.items():
            found = table.groups(factor)
            known = np.array([is_level(pd.Index(levels), level).any() for level in found.categories] + [False])
            matrix[np.ix_(~known[found.codes], [_holds(tree, factor) for tree in trees])] = np.nan
    return np.where(np.isfinite(matrix), matrix, np.nan)


def replay_or_average(obs: pd.DataFrame, stored: Mapping[str, Any], argument: str) -> Array:
    """As `replay`, but a cell from a batch that the fit never saw is given the average of the others."""
    matrix = replay(obs, stored, argument, batches=True)
    return np.where(np.isnan(matrix), stored["centre"], matrix)


def columns_replayed(stored: Mapping[str, Any], argument: str) -> list[str]:
    """The names of the columns of obs that `replay` reads."""
    trees = _stored_trees(stored, argument)[0] if len(stored["names"]) else []
    return [name for tree in trees for name in columns_in(tree)]


def _stored_trees(stored: Mapping[str, Any], argument: str) -> tuple[list[Node], dict[Node, list[str]]]:
    return _read_trees(stored, argument) if "trees" in stored else _trees_of_format_1(stored, argument)


def _holds(tree: Node, part: Node) -> bool:
    return tree == part or (tree[0] not in ("column", "value") and any(_holds(node, part) for node in tree[1:]))


def _read_trees(stored: Mapping[str, Any], argument: str) -> tuple[list[Node], dict[Node, list[str]]]:
    try:
        trees = json.loads(stored["trees"])
        return list(map(_nested, trees["columns"])), {_nested(node): levels for node, levels in trees["factors"]}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{argument}: the stored design is damaged. Fit again.") from error


def _nested(value: Any) -> Any:
    return tuple(map(_nested, value)) if isinstance(value, list) else value


def _trees_of_format_1(stored: Mapping[str, Any], argument: str) -> tuple[list[Node], dict[Node, list[str]]]:
    """Format 1 kept the formula and the columns' names, such as ``dose:sex[T.m]``. Pair each name with its term."""
    whole = parse(str(stored["formula"]), (), argument)
    # An interaction of factors brought columns for its parts as well.
    terms = [
        part
        for size in range(1, _MOST_FACTORS + 1)
        for term in whole
        for part in combinations(term[:_MOST_FACTORS], size)
    ]
    patterns = [re.compile(":".join(map(_name_pattern, term))) for term in terms]
    trees = []
    for name in map(str, stored["names"]):
        matches = [(term, found) for term, p in zip(terms, patterns, strict=True) if (found := p.fullmatch(name))]
        if not matches:
            raise InputError(f"{argument}: the stored column {name!r} is not evaluated. Fit again.")
        term, found = matches[-1]  # the longest, since a level may hold any text
        parts = zip(term, found.groups(), strict=True)
        trees.append(multiplied([v.node if at is None else ("is", v.node, ("value", at)) for v, at in parts]))
    levels: dict[str, list[str]] = {}
    for name, level in zip(stored["factors"], stored["levels"], strict=True):
        levels.setdefault(str(name), []).append(str(level))
    nodes = [variable.node for term in terms for variable in term]
    plain = {node: node[1] if node[0] == "C" else node for node in nodes}
    return trees, {
        node: levels[inner[1]] for node, inner in plain.items() if inner[0] == "column" and inner[1] in levels
    }


def _name_pattern(variable: Variable) -> str:
    """Names differ from the formula in spaces and quotes."""
    filler = r"[\s`'\"{}]*"
    letters = [re.escape(letter) for letter in re.sub(filler, "", variable.label)]
    return filler.join(["", *letters, r"(?:\[(?:T\.)?(.*)\])?"])
