"""The fixed list of what a formula can do to a column.

`learn` turns a transform that looks at all cells, such as ``scale`` or a spline, into arithmetic on one cell with
the constants written in. A stored design is a list of such trees, so it gives new cells the same columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.prepare.formula.grammar import Node

MISSING = "(missing)"  # the level that or_missing gives to cells with no value

_MOST_CURVES = 50
_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")},
    "I": np.positive,
    "negative": np.negative,
}
_OPERATORS: dict[str, Any] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal,
}  # fmt: skip
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_CURVES = ("poly", "bs", "cr", "cc")
_ALLOWED = "C, I, log, log2, log10, log1p, exp, sqrt, abs, sin, cos, center, scale, poly, bs, cr, cc and or_missing"


@dataclass(frozen=True)
class Evaluator:
    """Works out the values of a formula's trees, on the columns that ``read`` finds."""

    read: Callable[[str], pd.Series]
    argument: str
    _groups: dict[Node, pd.Categorical] = field(default_factory=dict)

    def is_factor(self, node: Node) -> bool:
        match node:
            case ("column", name):
                return self.read(name).dtype.kind not in "fiu"
            case ("I", inner):
                return self.is_factor(inner)
        return node[0] in ("C", "or_missing", *_COMPARISONS)

    def groups(self, node: Node) -> pd.Categorical:
        """The tree's values as categories named by text, the reference first."""
        if node not in self._groups:
            self._groups[node] = self._find_groups(node)
        return self._groups[node]

    def numbers(self, node: Node) -> Any:
        match node:
            case ("value", float(number)):
                return number
            case ("column", str(name)):
                return as_numbers(self.read(name), self.argument)
            case ("is", inner, ("value", level)):
                found = self.groups(inner)
                return np.append(is_level(found.categories, level), np.nan)[found.codes]
            case ("==" | "!=" as sign, inner, ("value", str(level))):
                is_equal = self.numbers(("is", inner, ("value", level)))
                return is_equal if sign == "==" else 1 - is_equal
            case ("curve", inner, ("value", breaks), ("value", coefficients)):
                from scipy.interpolate import PPoly

                inside = np.clip(self.numbers(inner), breaks[0], breaks[-1])  # new cells may lie past the ends
                return PPoly(np.array(coefficients), np.array(breaks))(inside)
            case (name, inner) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self.numbers(inner))
            case (sign, left, right) if sign in _OPERATORS:
                return _OPERATORS[sign](self.numbers(left), self.numbers(right)).astype(float)
        raise self._refusal(node)

    def learn(self, node: Node) -> Node:
        """The tree with what it needs to know of all cells written in."""
        match node:
            case ("column" | "value", _):
                return node
            case ("Q", ("value", str(name))):
                return ("column", name)
            case ("C", inner, reference):
                while len(reference) > 1 and reference[0] in ("=", "Treatment", "contr.treatment"):
                    reference = reference[-1]
                levels = self.groups(inner := self.learn(inner)).categories
                if reference[0] != "value" or not is_level(levels, reference[1]).any():
                    raise InputError(f"{self.argument}: in C(column, reference), name one of {listing(levels)}.")
                return ("C", inner, reference)
            case ("center" | "scale" | "standardize" as name, inner):
                inner = self.learn(inner)
                values = self.numbers(inner)
                centred = ("-", inner, ("value", float(np.mean(values))))
                return centred if name == "center" else ("/", centred, ("value", float(np.std(values, ddof=1)) or 1.0))
        return (node[0], *map(self.learn, node[1:]))

    def curves(self, node: Node) -> list[Node] | None:
        """The columns of a polynomial or a spline, or None for any other tree."""
        if node[0] not in _CURVES:
            return None
        name, inner, *rest = node
        options = {"df": 3.0 if name == "bs" else 4.0, "degree": 1.0 if name == "poly" else 3.0}
        unnamed = "degree" if name == "poly" else "df"
        for option in rest:
            key, value = (option[1][1], option[2]) if option[0] == "=" else (unnamed, option)
            if key not in options or value[0] != "value" or value[1] not in range(1, _MOST_CURVES + 1):
                raise InputError(f"{self.argument}: {name} takes df= and degree=, each from 1 to {_MOST_CURVES}.")
            options[key] = value[1]
        values = np.atleast_1d(self.numbers(inner))
        if not np.isfinite(values).all() or np.ptp(values) == 0:
            return [inner]  # refused or dropped like any such column
        pieces = _basis(name, values, int(options["df"]), int(options["degree"]))
        return [("curve", inner, ("value", tuple(p.x)), ("value", tuple(map(tuple, p.c)))) for p in pieces]

    def _find_groups(self, node: Node) -> pd.Categorical:
        match node:
            case ("column", str(name)):
                return as_groups(self.read(name))
            case ("C" | "I", inner):
                return self.groups(inner)
            case ("or_missing", inner):
                return with_missing(self.groups(inner))
            case ("C", inner, ("value", reference)):
                found = self.groups(inner)
                first = is_level(found.categories, reference)
                return found.reorder_categories([*found.categories[first], *found.categories[~first]])
        values = np.atleast_1d(self.numbers(node))
        return as_groups(pd.Series(values == 1 if node[0] in _COMPARISONS else values))

    def _refusal(self, node: Node) -> InputError:
        found = repr(node[1]) if node[0] == "value" else f"this use of {node[0]!r}"
        return InputError(
            f"{self.argument}: {found} is not evaluated. A formula may use columns, arithmetic, {_ALLOWED}. "
            "Put other values in a column of obs."
        )


def as_groups(values: pd.Series) -> pd.Categorical:
    """Categories named by text, each of which has cells."""
    found = pd.Categorical(values)
    found = found.set_categories(found.categories[found.value_counts().to_numpy() > 0])
    names = [str(c).removesuffix(".0") if values.dtype.kind == "f" else str(c) for c in found.categories]
    merged, levels = pd.factorize(np.array(names, object))  # 1 and "1" are one level
    return pd.Categorical.from_codes(np.append(merged, -1)[found.codes], levels)


def as_numbers(values: pd.Series, argument: str) -> Array:
    """Floats, with NaN where a value is missing."""
    numbers = values if values.dtype.kind in "fiub" else pd.to_numeric(values.astype(object), errors="coerce")
    if len(text := values[numbers.isna() & values.notna()]):
        raise InputError(
            f"{argument}: column {values.name!r} holds {listing(text.unique(), 4)}, and not numbers. Convert it."
        )
    return numbers.to_numpy(float, na_value=np.nan)


def with_missing(groups: pd.Categorical) -> pd.Categorical:
    """Cells with no value form one more group."""
    if not groups.isna().any():
        return groups
    return groups.set_categories(groups.categories.union([MISSING], sort=False)).fillna(MISSING)


def is_level(levels: pd.Index, wanted: str | float) -> Array:
    """Which of the levels is meant: by its text, or else by its number, since files turn 1 into 1.0."""
    same = np.asarray(levels == str(wanted))
    return same if same.any() else np.asarray(pd.to_numeric(levels, "coerce") == pd.to_numeric(wanted, "coerce"))


def _basis(name: str, values: Array, df: int, degree: int) -> list[Any]:
    """Piecewise polynomials with knots at quantiles: plain, B-splines, or natural or cyclic cubic splines."""
    from scipy.interpolate import BSpline, CubicSpline, PPoly

    if name == "poly":
        low = values.min()
        span = np.ptp(values)
        powers = np.vander((values - low) / span, degree + 1, increasing=True)
        triangle = np.linalg.qr(powers, mode="r")
        orthonormal = np.linalg.pinv(triangle * np.sign(np.diag(triangle))[:, None])
        orthonormal /= span ** np.arange(degree + 1)[:, None]
        return [PPoly(column[::-1, None], [low, low + span]) for column in orthonormal.T[1:]]
    if name == "bs":
        knots = np.unique(np.quantile(values, np.linspace(0, 1, max(df - degree, 0) + 2)))
        padded = np.pad(knots, degree, "edge")
        return [PPoly.from_spline(BSpline(padded, row, degree)) for row in np.eye(len(knots) + degree - 1)[1:]]
    knots = np.quantile(np.unique(values), np.linspace(0, 1, max(df, 2) + (name == "cc")))
    heights = np.eye(len(knots))[1:] if name == "cr" else np.eye(len(knots))[1:-1]
    return [CubicSpline(knots, row, bc_type="natural" if name == "cr" else "periodic") for row in heights]
