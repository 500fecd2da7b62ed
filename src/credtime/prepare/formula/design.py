"""Formulas over the cells' metadata, as numeric columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from math import prod
from typing import TypeAlias

import numpy as np
import pandas as pd

from credtime.arguments import as_names
from credtime.arrays import Array
from credtime.errors import InputError, listing, nearest
from credtime.prepare.formula.grammar import MOST_COLUMNS, Node, Term, Variable, parse, quote
from credtime.prepare.formula.transforms import Evaluator, as_groups, as_numbers

Formula: TypeAlias = str | Sequence[str]


@dataclass(frozen=True)
class Design:
    """The columns of a formula, without the intercept and not centred."""

    formula: str  # "" for none
    matrix: Array  # cells × columns, of full rank beside an intercept
    names: tuple[str, ...]
    levels: Mapping[str, list[str]]  # of each column of obs that is used as a factor, the reference first
    notes: tuple[str, ...]
    trees: tuple[Node, ...] = ()  # how each column is made from a cell's metadata
    factors: Mapping[Node, list[str]] = field(default_factory=dict)  # the levels of each factor in the trees


def column(obs: pd.DataFrame, name: str, argument: str) -> pd.Series:
    """A metadata column, by its name in any letter case."""
    found = [c for c in obs if str(c) == str(name)] or [c for c in obs if str(c).casefold() == str(name).casefold()]
    if len(found) > 1:
        raise InputError(f"{argument}: several columns of the cells' metadata are named {name!r}. Rename them.")
    if not found:
        hint = f"Nearest: {nearest(name, obs)}." if obs.shape[1] else "There are none: add them, or give --obs FILE."
        raise InputError(f"{argument}: {name!r} is not a column of the cells' metadata (obs). {hint}")
    return obs[found[0]]


def numbers(obs: pd.DataFrame, name: str, argument: str) -> Array:
    """A metadata column as floats, with NaN where a value is missing."""
    return as_numbers(column(obs, name, argument), argument)


def groups(obs: pd.DataFrame, name: str, argument: str) -> pd.Categorical:
    """A metadata column as categories, each of which has cells."""
    return as_groups(_complete(column(obs, name, argument), argument))


def design(obs: pd.DataFrame, formula: Formula | None, argument: str) -> Design:
    """The columns of ``"batch + age"``, ``"~ dose * sex"``, a column's name or a list of these."""
    text = _text(obs, formula)
    names = [str(name) for name in obs]
    if not text:
        return Design("", np.zeros((len(obs), 0)), (), {}, ())
    terms = parse(text, names, argument)
    evaluator = Evaluator(cache(lambda name: column(obs, name, argument)), argument)
    with np.errstate(all="ignore"):  # values that are not finite are refused below
        learned = {variable: evaluator.learn(variable.node) for term in terms for variable in term}
        for name in (name for node in learned.values() for name in columns_in(node, needed=True)):
            _complete(evaluator.read(name), argument)
        factors = {node: _levels(evaluator, node, v.label) for v, node in learned.items() if evaluator.is_factor(node)}
        trees = _columns(terms, learned, factors, evaluator)
        matrix = _matrix(trees, evaluator, obs.index)
    keep = _independent(matrix)
    levels = {own: found for node, found in factors.items() if (own := _plain_column(node))}
    notes = [f"{argument}: the reference level of {name} is {found[0]!r}." for name, found in sorted(levels.items())]
    if dropped := [name for (name, _), kept in zip(trees, keep, strict=True) if not kept]:
        notes.append(f"{argument}: dropped {listing(dropped)} as constant or explained by other terms.")
    trees = [trees[j] for j in np.flatnonzero(keep)]
    kept_names, kept_trees = tuple(name for name, _ in trees), tuple(tree for _, tree in trees)
    return Design(text, matrix[:, keep], kept_names, levels, tuple(notes), kept_trees, factors)


def columns_read(obs: pd.DataFrame, formula: Formula | None, argument: str) -> list[str]:
    """The names of the columns of obs that a formula reads."""
    terms = parse(text, [str(name) for name in obs], argument) if (text := _text(obs, formula)) else []
    return [name for term in terms for variable in term for name in columns_in(variable.node)]


def _text(obs: pd.DataFrame, formula: Formula | None) -> str:
    names = [str(name) for name in obs]
    parts = (quote(part) if part in names else part.strip().lstrip("~").strip() for part in as_names(formula))
    return " + ".join(filter(None, parts))


def columns_in(node: Node, *, needed: bool = False) -> list[str]:
    """The columns of obs that a tree reads, or only those in which every cell needs a value."""
    if node[0] == "column":
        return [node[1]]
    if node[0] == "value" or (needed and node[0] == "or_missing"):
        return []
    return [name for part in node[1:] for name in columns_in(part, needed=needed)]


def multiplied(nodes: Sequence[Node]) -> Node:
    return nodes[0] if len(nodes) == 1 else ("*", multiplied(nodes[:-1]), nodes[-1])


def _columns(
    terms: list[Term], learned: Mapping[Variable, Node], factors: Mapping[Node, list[str]], evaluator: Evaluator
) -> list[tuple[str, Node]]:
    """The name and the tree of each column, in treatment coding."""
    present = [set(), *map(set, terms)]
    found: list[tuple[str, Node]] = []
    for term in terms:
        choices = []
        for variable in term:
            node = learned[variable]
            label = variable.label
            if node in factors:
                # The reference level needs no column where the rest of the term is in the formula by itself.
                has_reference = set(term) - {variable} in present
                mark, levels = ("T.", factors[node][1:]) if has_reference else ("", factors[node])
                choices.append([(f"{label}[{mark}{level}]", ("is", node, ("value", level))) for level in levels])
            elif curves := evaluator.curves(node):
                choices.append([(f"{label}[{i + 1}]", curve) for i, curve in enumerate(curves)])
            else:
                choices.append([(label, node)])
        if len(found) + prod(map(len, choices)) > 2 * MOST_COLUMNS:
            raise InputError(f"{evaluator.argument} makes over {2 * MOST_COLUMNS:,} columns. Use coarser groupings.")
        for reverse in product(*choices[::-1]):  # the first variable changes fastest, as in R
            names, nodes = zip(*reverse[::-1], strict=True)
            found.append((":".join(names), multiplied(nodes)))
    return found


def _matrix(trees: list[tuple[str, Node]], evaluator: Evaluator, cells: pd.Index) -> Array:
    matrix = np.empty((len(cells), len(trees)))
    for j, (name, tree) in enumerate(trees):
        matrix[:, j] = evaluator.numbers(tree)
        if len(bad := cells[~np.isfinite(matrix[:, j])]):
            raise InputError(
                f"{evaluator.argument}: {name!r} is NaN or infinite for {len(bad):,} cells, the first being "
                f"{str(bad[0])!r}. Check its logarithms and divisions."
            )
    return matrix


def _levels(evaluator: Evaluator, node: Node, label: str) -> list[str]:
    levels = list(evaluator.groups(node).categories)
    if len(levels) > MOST_COLUMNS:
        raise InputError(
            f"{evaluator.argument}: column {label!r} has {len(levels):,} levels, and the limit is {MOST_COLUMNS:,}. "
            "If it holds numbers, store it as numbers; otherwise use a coarser grouping."
        )
    return levels


def _plain_column(node: Node) -> str | None:
    """The column whose own values are this factor's levels, if there is one."""
    if node[0] in ("C", "I"):
        return _plain_column(node[1])
    return node[1] if node[0] == "column" else None


def _complete(values: pd.Series, argument: str) -> pd.Series:
    faults = {"no value": values.isna().to_numpy()}
    if values.dtype.kind == "f":
        faults["an infinite value"] = np.isinf(values.to_numpy(float, na_value=np.nan))
    for fault, cells in faults.items():
        if cells.any():
            raise InputError(
                f"{argument}: column {values.name!r} has {fault} for {cells.sum():,} cells, the first being "
                f"{str(values.index[cells][0])!r}. Fill them in, or leave those cells out."
            )
    return values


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
