"""What a page is made of: sections with figures and tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.report._glossary import describe_column
from credtime.report._packs import packed_column

_MOST_ROWS = 80_000
_GENES = ("gene", "id", "marker")  # columns with one gene to a row


class Gene(NamedTuple):
    """A gene that is named in the text, where it can be clicked."""

    name: str
    position: int


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    content: Mapping[str, Any]  # Plotly's traces and layout, or the genes of a heat map: see script/figures.js
    height: int = 340
    width: Literal["narrow", "usual", "wide"] = "usual"
    split: str | None = None  # the grouping of cells that shows its genes, if not as in the section's table

    @property
    def genes(self) -> list[int]:
        """Those that can be clicked."""
        lists = [trace.get("customdata", ()) for trace in self.content.get("traces", ())]
        lists.append(self.content.get("heatmap", {}).get("genes", ()))
        return [int(position) for positions in lists for position in positions]


@dataclass(frozen=True)
class Listing:
    """A table, best rows first. Its index is not shown."""

    name: str
    table: pd.DataFrame
    subject: str  # whose glossary explains the columns
    genes: Array | None = None  # the position in ``var`` of each row's gene
    split: str | pd.Series | None = None  # the label of the grouping of cells that shows the rows, or each row
    note: str = ""
    picks: bool = False  # a click on a row picks its condition
    follows: bool = False  # it shows the rows of the picked condition

    @classmethod
    def of_the_best(
        cls,
        name: str,
        table: pd.DataFrame,
        subject: str,
        genes: Array | None = None,
        split: str | pd.Series | None = None,
        *,
        follows: bool = False,
    ) -> "Listing":
        """For a table with many rows to a gene or a set, which could outgrow the page."""
        note = f"This page has the best {_MOST_ROWS:,} of {len(table):,} rows. The stored result has all."
        note = note if len(table) > _MOST_ROWS else ""
        genes = None if genes is None else genes[:_MOST_ROWS]
        split = split.iloc[:_MOST_ROWS] if isinstance(split, pd.Series) else split
        return cls(name, table.iloc[:_MOST_ROWS], subject, genes, split, note, follows=follows)

    def split_of(self, position: int) -> str | None:
        """That of the gene's first row."""
        if self.split is None or isinstance(self.split, str):
            return self.split
        labels = self.split[np.asarray(self.genes == position)].dropna()
        return str(labels.iloc[0]) if len(labels) else None

    @cached_property
    def columns(self) -> list[dict[str, Any]]:
        """Their headings and meanings. The two ends of an interval are shown beside the estimate."""
        names = [str(name) for name in self.table]
        ends = {name: pair for name in names if set(pair := _ends(name, names)) <= set(names)}
        hidden = {end for pair in ends.values() for end in pair}
        hidden |= {name for name in names[1:] if self.table[name].isna().all()}
        hidden |= {"held_out"} if "held_out" in names and self.table["held_out"].all() else set()
        return [
            describe_column(self.subject, name)._asdict()
            | {"name": name, "ends": ends.get(name), "hidden": name in hidden}
            | {"isName": at == 0 and name.startswith("gene"), "isGene": name in _GENES, "listsGenes": name == "genes"}
            for at, name in enumerate(names)
        ]

    def content(self) -> dict[str, Any]:
        values = (packed_column(column) for _, column in self.table.items())
        columns = [heading | packed for heading, packed in zip(self.columns, values, strict=True)]
        splits = pd.Series(self.split, self.table.index, object) if isinstance(self.split, str) else self.split
        links = {"genes": self.genes, "splits": None if splits is None else packed_column(splits)}
        return {"columns": columns, "picks": self.picks, "follows": self.follows} | links


@dataclass(frozen=True)
class Card:
    """What one lineage is."""

    name: str
    colour: str
    sentences: Sequence[str]
    drivers: Sequence[Gene]


@dataclass(frozen=True)
class Section:
    title: str
    finding: str  # also listed at the top of the page; empty for a section that only checks the fit
    explanation: str = ""
    figures: Sequence[Figure] = ()
    tables: Sequence[Listing] = ()
    leading: Mapping[str, Sequence[Gene]] = field(default_factory=dict)  # the best genes, under a label
    cards: Sequence[Card] = ()
    conditions: Mapping[str, str] = field(default_factory=dict)  # of a screen, with their texts in its menu

    def split_of(self, position: int) -> str | None:
        """Wherever in the section a gene is clicked, it is shown as its row of the first table of genes shows it."""
        table = next((table for table in self.tables if table.genes is not None), next(iter(self.tables), None))
        return None if table is None else table.split_of(position)

    def content_of(self, figure: Figure) -> dict[str, Any]:
        splits = {position: figure.split or self.split_of(position) for position in figure.genes}
        return {**figure.content, "splits": splits}


def _ends(name: str, names: Sequence[str]) -> tuple[str, str]:
    return ("lower", "upper") if name == "effect" and "lower" in names else (f"{name}_lower", f"{name}_upper")


def with_intervals(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Those of these columns that the table has, each with the ends of its interval."""
    return table[[name + end for name in names for end in ("", "_lower", "_upper") if name + end in table]]


def in_words(names: Iterable[object], most: int = 12) -> str:
    """Such as "A, B and C"."""
    texts = [str(name) for name in names]
    if len(texts) > most:
        texts = [*texts[: most - 1], f"{len(texts) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
