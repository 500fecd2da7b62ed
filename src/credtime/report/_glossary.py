"""The words for every stored column and measure. They live in glossary.toml."""

import tomllib
from collections.abc import Iterable, Sequence
from functools import cache
from math import inf
from pathlib import Path
from typing import Any, NamedTuple


class Term(NamedTuple):
    label: str
    meaning: str = ""


class Measure(NamedTuple):
    label: str
    meaning: str = ""
    limit: str = ""  # when to worry
    below: float = -inf
    above: float = inf
    codes: Sequence[str] = ()  # of the findings that it stands behind


def describe_column(subject: str, name: str) -> Term:
    """As that kind of table means it, or else as all tables do."""
    columns = _glossary()["columns"]
    entries = columns["all"] | columns.get(subject, {})
    if name in entries:
        return Term(*entries[name])
    stem, _, lineage = name.partition("_")
    if f"{stem}_*" in entries:
        return Term(*(text.replace("*", lineage) for text in entries[f"{stem}_*"]))
    return _unknown(name)


def describe_measure(name: str) -> Measure:
    entry = _glossary()["measures"].get(name, _unknown(name))
    return Measure(*entry[:3], **(entry[3] if len(entry) > 3 else {}))


def describe_method(model: str) -> dict[str, Any]:
    """Its sentence for a paper, those for its ``options``, and any reference."""
    return dict(_glossary()["methods"].get(model, {}))


def usual_order(kind: str, names: Iterable[str]) -> list[str]:
    """Measures or methods as the glossary lists them. A file gives them back in the order of the alphabet."""
    known = list(_glossary()[kind])
    return sorted(dict.fromkeys(names), key=lambda name: known.index(name) if name in known else len(known))


def _unknown(name: str) -> Term:
    return Term(name.replace("_", " ").capitalize())


@cache
def _glossary() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("glossary.toml").read_text("utf-8"))
