"""A table of the cells' metadata, matched to them by name."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.io._numbers import NumberReader, is_missing, is_number
from credtime.io._rows import essence, name, read_table
from credtime.numerics.lookup import first_positions
from credtime.runtime.progress import log

_PUNCTUATION = re.compile(r"\W")
_LEADING_ZERO = re.compile(r"0\d")


def without_r_changes(text: str) -> str:
    """A name without what R's make.names changes: 'AAAC-1' and 'AAAC.1' are alike, as are '1a' and 'X1a'."""
    text = _PUNCTUATION.sub(".", text)
    return text[1:] if text[:1] == "X" and text[1:2].isdigit() else text


@dataclass(frozen=True)
class Metadata:
    path: Path
    header: list[str]
    columns: list[Array]  # of text
    separator: str

    @classmethod
    def read(cls, path: Path) -> "Metadata":
        table = read_table(path)
        if twice := [heading for heading, n in Counter(table.header).items() if n > 1 and heading]:
            raise InputError(f"{path} has several columns named {listing(twice)}. Give each its own name.")
        fields = np.array([row.fields for row in table.rows], object)
        return cls(path, table.header, list(fields.T), table.separator)

    def possible_names(self) -> list[str]:
        """The text of the first column, and of any other that could name cells."""
        others = [c for c in self.columns[1:] if not is_number(c[0]) and len(set(c)) > len(c) / 2]
        return [name(text) for column in (self.columns[0], *others) for text in column]

    def for_cells(self, cells: pd.Index) -> pd.DataFrame:
        """A row for each cell, in their order. Only the rows of these cells decide a column's type."""
        key, rows = self._match(cells)
        if (rows < 0).any():
            log.warning(
                f"{self.path.name} has no row for {(rows < 0).sum():,} of the {len(cells):,} cells, such as "
                f"{listing(cells[rows < 0][:3])}. Their metadata is left empty."
            )
        named = [(at, heading) for at, heading in enumerate(self.header) if at != key and heading]
        fields = {heading: np.where(rows < 0, "", self.columns[at][rows]) for at, heading in named}
        typed = {heading: typed_column(self.path, self.separator, heading, text) for heading, text in fields.items()}
        return pd.DataFrame(typed, index=cells)

    def _match(self, cells: pd.Index) -> tuple[int, Array]:
        """The column that names most cells, and each cell's row or -1."""
        best, rows, labels = 0, np.full(len(cells), -1), pd.Index([])
        for spell in (name, _loosely):
            wanted = pd.Index([spell(cell) for cell in cells], dtype=object)
            if wanted.nunique() < cells.nunique():  # this spelling would merge cells
                continue
            for at, column in enumerate(self.columns):
                if at and len(set(column[:1000])) <= len(column[:1000]) / 2:  # labels, and no names
                    continue
                names = pd.Index([spell(text) for text in column], dtype=object)
                if names.equals(wanted):
                    return at, np.arange(len(cells))
                found = first_positions(names, wanted)
                if (found >= 0).sum() > (rows >= 0).sum():
                    best, rows, labels = at, found, names
            if (rows >= 0).all():
                break
        if (rows < 0).all():
            raise InputError(
                f"{self.path}: no column names the cells. The cells are {listing(cells[:3])}, and the first column "
                f"holds {listing(self.columns[0][:3])}. Add a column with the cells' names."
            )
        self._refuse_conflicts(labels, labels[rows[rows >= 0]])
        return best, rows

    def _refuse_conflicts(self, labels: pd.Index, used: pd.Index) -> None:
        repeated = np.flatnonzero(labels.duplicated(keep=False) & labels.isin(used))
        distinct = pd.DataFrame([column[repeated] for column in self.columns], columns=labels[repeated]).T
        names = distinct.drop_duplicates().index
        conflicts = names[names.duplicated()]
        if len(conflicts):
            raise InputError(f"{self.path} has rows that differ for the cell {conflicts[0]!r}. Keep one row a cell.")


def typed_column(path: Path, separator: str, heading: str, column: Array) -> Any:
    """Fields of text as numbers, as true and false, or as labels."""
    codes, found = pd.factorize(column)
    known = np.array([not is_missing(text) for text in found])
    levels = [name(text) for text in found[known]]
    codes = np.where(known, np.cumsum(known) - 1, -1)[codes]
    numeric = [is_number(text) for text in levels]
    if all(numeric) and not any(map(_is_label, levels)):
        return _numbers(NumberReader(str(path), separator), heading, levels, codes)
    if {text.casefold() for text in levels} <= {"true", "false"} and known.all():
        return np.array([text.casefold() == "true" for text in levels])[codes]
    if len(levels) > sum(numeric) > len(levels) / 2:
        odd = [text for text, fine in zip(levels, numeric, strict=True) if not fine]
        log.warning(f"{path.name}: column {heading!r} is read as labels, since it holds {listing(odd, 3)}.")
    spellings = pd.Series(sorted(set(levels)), dtype=object)
    if len(alike := spellings[spellings.map(essence).duplicated(keep=False)]):
        log.warning(f"{path.name}: in column {heading!r}, {listing(alike, 4)} count as different labels.")
    return pd.Categorical(np.array([*levels, None], object)[codes])


def _numbers(numbers: NumberReader, heading: str, levels: list[str], codes: Array) -> Array:
    values = numbers.read(levels, None, [heading] * max(len(levels), 1))
    numbers.confirm()
    if (codes >= 0).all() and all(text.lstrip("+-").isdigit() for text in levels):
        return values.astype(np.int64)[codes]
    return np.append(values, np.nan)[codes]


def _loosely(text: str) -> str:
    """Seurat may also drop the '-1' that Cell Ranger puts after every barcode."""
    return re.sub(r"(?<=[ACGT]{8})\.1$", "", without_r_changes(name(text)))


def _is_label(number: str) -> bool:
    """Digits that would not survive as a number: '007', a long id, or a date or version such as '1.2.2024'."""
    too_long = number.isdigit() and len(number) > 15
    return too_long or bool(_LEADING_ZERO.match(number) or re.match(r"\d+[.,]\d{1,2}[.,]|\d+\s\d{1,2}\b", number))
