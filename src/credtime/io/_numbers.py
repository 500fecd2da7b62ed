"""Numbers with a decimal point or a decimal comma, and never a guess between the two."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from credtime.arrays import Array
from credtime.errors import InputError

MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "#div/0!", "#value!", "#num!", "#ref!"})

_NUMBER = re.compile(r"[+\-−]?(?:(?:\d+(?:[.,'\s]\d+)*[.,]?|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?)", re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_MARKS = {".": "point", ",": "comma"}


def is_number(text: str) -> bool:
    """Whether the text is a number in any spelling, even one that `NumberReader` refuses."""
    return _NUMBER.fullmatch(text.strip()) is not None


def is_missing(text: str) -> bool:
    return text.strip().casefold() in MISSING


@dataclass
class NumberReader:
    """Reads runs of numbers, and keeps the evidence on what their points and commas mean."""

    where: str
    separator: str
    _first: dict[str, str] = field(default_factory=dict)  # for each mark, the first value that has it
    _decimal: set[str] = field(default_factory=set)  # marks seen where they cannot group thousands

    def read(self, fields: Sequence[str], line: int | None, columns: Sequence[str], *, finite: bool = False) -> Array:
        """Floats, or an error that names the first field that is none. ``columns`` has a heading for each field."""
        try:
            return self._floats(fields, f"line {line}" if line else f"column {columns[0]!r}", finite)
        except ValueError:
            if len(fields) > 1:
                for value, column in zip(fields, columns, strict=True):
                    self.read([value], line, [column], finite=finite)
            place = f"{self.where}, line {line}" if line else self.where
            raise InputError(f"{place}, column {columns[0]!r}: {_complaint(fields[0])}") from None

    def _floats(self, fields: Sequence[str], place: str, finite: bool) -> Array:
        text = "\0".join(fields)
        for mark in _MARKS.keys() - self._decimal:
            if mark in text:
                marked = [value.strip() for value in fields if mark in value]
                self._first.setdefault(mark, f"{marked[0]!r} ({place})")
                if not all(map(_MAY_BE_THOUSANDS.fullmatch, marked)):
                    self._decimal.add(mark)
        if "," in text or "−" in text:
            fields = text.replace(",", ".").replace("−", "-").split("\0")
        if "_" in text:  # Python would take it to group digits
            raise ValueError("not a number")
        values = np.array(fields, np.float64)
        if finite and not (abs(values) < np.finfo(np.float32).max).all():
            raise ValueError("not finite")
        return values

    def confirm(self) -> None:
        """Refuse what was read if a mark may have grouped thousands."""
        advice = "Save the numbers with one decimal mark and no thousands separators."
        if len(self._first) > 1:
            raise InputError(f"{self.where} has both {self._first['.']} and {self._first[',']}. {advice}")
        for mark, value in self._first.items():
            if mark not in self._decimal and (mark == "," or self.separator == ";"):
                raise InputError(
                    f"{self.where}: the {_MARKS[mark]} in {value} may be a decimal mark or a thousands separator. "
                    "Save the file with commas between fields, decimal points and no thousands separators."
                )


def _complaint(value: str) -> str:
    """Why `NumberReader` refuses this value, and what to do."""
    if is_number(value) and re.search(r"\d[.,'\s]\d{3}", value):
        return f"{value!r} has a thousands separator. Save the numbers without them."
    if not value.strip():
        return "the value is missing. Fill it in (0 for not detected); if this is the last line, the file is truncated."
    return f"{value!r} is not a finite number. Replace it, or delete the row if it holds no data."
