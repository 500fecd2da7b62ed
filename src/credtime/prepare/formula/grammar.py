"""Read a formula into terms. The grammar is closed: no text ever reaches Python's own parser."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from credtime.errors import InputError

Node: TypeAlias = tuple[Any, ...]  # ("column", name), ("value", number or text), or (operation, *nodes)

MOST_COLUMNS = 1_000  # and so terms, each of which has one or more
_DEEPEST = 30

_QUOTED = re.compile(r"`((?:[^`]|``)*)`")
_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.])")
_TEXT = re.compile(r"'[^']*'|\"[^\"]*\"")
_WORD = re.compile(r"[\w.]+")
_SIGN = re.compile(r"\*\*|[<>=!]=|\S")
_NAME_ENDS = re.compile(r"\s*(?:$|[-+*/:^<>=!,)}~])")
_ARITHMETIC = (("==", "!=", "<", "<=", ">", ">="), ("+", "-"), ("*", "/"))  # the loosest first


@dataclass(frozen=True)
class Variable:
    """A column, or a transform of columns."""

    node: Node
    label: str = field(compare=False)


Term: TypeAlias = tuple[Variable, ...]  # their product


class _Token(NamedTuple):
    kind: str  # "name", "function", "value", "sign" or "end"
    value: Any
    start: int
    stop: int


def quote(name: str) -> str:
    """A column's name as it is written in a formula."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else "`" + name.replace("`", "``") + "`"


def parse(text: str, columns: Iterable[str], argument: str) -> list[Term]:
    """The terms of a formula in Wilkinson's notation, main effects first. The ``columns`` need no quotes."""
    parser = _Parser(text, list(_tokens(text, columns)), argument)
    parser.take("~")
    terms = parser.sum()
    if parser.take("~"):
        raise InputError(f"{argument}={text!r} has two sides. Give only the right one, such as 'batch + age'.")
    if parser.next.kind != "end":
        raise parser.refusal("an operator")
    return sorted(terms, key=len)


def _tokens(text: str, columns: Iterable[str]) -> Iterator[_Token]:
    longest_first = sorted((name for name in columns if name.strip()), key=len, reverse=True)
    at = 0
    while rest := text[at:].lstrip():
        start = len(text) - len(rest)
        kind, value, length = _first_token(rest, longest_first)
        at = start + length
        yield _Token(kind, value, start, at)
    yield _Token("end", None, len(text), len(text))


def _first_token(text: str, columns: list[str]) -> tuple[str, Any, int]:
    if found := _QUOTED.match(text):
        return "name", found[1].replace("``", "`"), found.end()
    number = _NUMBER.match(text)
    for name in columns:
        typed = text[: len(name)]
        is_number = number is not None and number.end() >= len(name)
        if typed.casefold() == name.casefold() and _NAME_ENDS.match(text, len(name)) and not is_number:
            return "name", typed if typed in columns else name, len(name)
    if number:
        return "value", float(number[0]), number.end()
    if found := _TEXT.match(text):
        return "value", found[0][1:-1], found.end()
    if found := _WORD.match(text):
        return "function" if text[found.end() :].lstrip().startswith("(") else "name", found[0], found.end()
    sign = _SIGN.findall(text[:2])[0]
    return "sign", sign, len(sign)


@dataclass
class _Parser:
    """Recursive descent. `sum` reads terms, and `arithmetic` reads what stands inside a transform."""

    text: str
    tokens: list[_Token]
    argument: str
    at: int = 0
    depth: int = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.at]

    def take(self, *signs: str) -> str | None:
        token = self.next
        if token.kind != "sign" or token.value not in signs:
            return None
        self.at += 1
        self.depth += (token.value in "({") - (token.value in ")}")
        if self.depth > _DEEPEST:
            raise self.refusal("fewer brackets")
        return token.value

    def expect(self, sign: str) -> None:
        if not self.take(sign):
            raise self.refusal(repr(sign))

    def refusal(self, wanted: str) -> InputError:
        rest = self.text[self.next.start :]
        return InputError(
            f"{self.argument}={self.text!r} is not a formula such as 'batch + age': expected {wanted}, and found "
            f"{repr(rest[:30]) if rest else 'the end'}. Check the names of the columns."
        )

    def sum(self) -> list[Term]:
        terms: list[Term] = []
        sign = self.take("+", "-") or "+"
        while True:
            others = self.product()
            removed = [set(term) for term in others]
            terms = self.union(terms, others) if sign == "+" else [t for t in terms if set(t) not in removed]
            if not (sign := self.take("+", "-") or ""):
                return terms

    def product(self) -> list[Term]:
        terms = self.interaction()
        while sign := self.take("*", "/"):
            others = self.interaction()
            if sign == "*":
                terms = self.union(terms, others, self.crossed(terms, others))
            else:  # nested in all that stands to the left
                terms = self.union(terms, self.crossed([sum(terms, ())], others))
        return terms

    def interaction(self) -> list[Term]:
        terms = self.power()
        while self.take(":"):
            terms = self.crossed(terms, self.power())
        return terms

    def power(self) -> list[Term]:
        terms = base = self.group()
        if self.take("**", "^"):
            if self.next.value not in range(1, 10):
                raise self.refusal("a power from 1 to 9")
            for _ in range(int(self.next.value) - 1):
                terms = self.union(terms, self.crossed(terms, base))
            self.at += 1
        return terms

    def group(self) -> list[Term]:
        if self.take("("):
            terms = self.sum()
            self.expect(")")
            return terms
        first = self.next
        if first.kind == "value":
            if first.value not in (0, 1):
                raise self.refusal("a column")
            self.at += 1
            return []  # every model has an intercept
        node = self.operand()
        label = first.value if first.kind == "name" else self.text[first.start : self.tokens[self.at - 1].stop]
        return [(Variable(node, label),)]

    def crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        if len(left) * len(right) > MOST_COLUMNS:
            raise self.refusal(f"at most {MOST_COLUMNS:,} terms")
        return self.union([tuple(dict.fromkeys(a + b)) for a in left for b in right])

    @staticmethod
    def union(*lists: list[Term]) -> list[Term]:
        terms: dict[frozenset[Variable], Term] = {}
        for term in (term for each in lists for term in each):
            terms.setdefault(frozenset(term), term)
        return list(terms.values())

    def arithmetic(self, level: int = 0) -> Node:
        if level == len(_ARITHMETIC):
            negative = self.take("-", "+") == "-"
            node = self.operand()
            if self.take("**", "^"):
                exponent = ("negative", self.operand()) if self.take("-") else self.operand()
                node = ("**", node, exponent)
            return ("negative", node) if negative else node
        node = self.arithmetic(level + 1)
        for _ in range(_DEEPEST):
            if not (sign := self.take(*_ARITHMETIC[level])):
                break
            node = (sign, node, self.arithmetic(level + 1))
        return node

    def operand(self) -> Node:
        if bracket := self.take("(", "{"):
            node = self.arithmetic()
            self.expect(")" if bracket == "(" else "}")
            return node
        token = self.next
        if token.kind in ("sign", "end"):
            raise self.refusal("a column")
        self.at += 1
        if token.kind != "function":
            return ("column" if token.kind == "name" else "value", token.value)
        self.expect("(")
        arguments = [self.parameter()]
        while self.take(","):
            arguments.append(self.parameter())
        self.expect(")")
        return (token.value.removeprefix("np."), *arguments)

    def parameter(self) -> Node:
        token = self.next
        if token.kind == "name" and self.tokens[self.at + 1][:2] == ("sign", "="):
            self.at += 2
            return ("=", ("value", token.value.lower()), self.arithmetic())
        return self.arithmetic()
