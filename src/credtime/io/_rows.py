"""Text files and workbooks as rows of text, and where the table starts among them."""

import csv
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import median_low
from typing import NamedTuple
from zipfile import ZipFile

from credtime.errors import InputError, listing
from credtime.io._files import (
    MOST_TEXT_BYTES,
    MOST_XLSX_BYTES,
    extension,
    limit_expansion,
    limit_size,
    limit_unpacked_text,
    reading,
    text_lines,
)
from credtime.io._numbers import is_number
from credtime.runtime.progress import log

WORKBOOKS = (".xlsx", ".xlsm")

_FIELDS_FOR_A_ROW = 8
_HEAD = 40  # rows that the layout is told from
_ESCAPED = re.compile(r"^'(?=\s*[=+\-@]|[\t\r])")
_NOT_CONTENT = re.compile(r"```\w*\s*$|\"?sep=.\"?\s*$")  # a pasted code fence, or Excel's hint


class Row(NamedTuple):
    line: int
    fields: list[str]

    @property
    def extent(self) -> int:
        """The number of fields up to the last that holds something."""
        return next((i for i in range(len(self.fields), 0, -1) if self.fields[i - 1].strip()), 0)

    @property
    def filled(self) -> int:
        return sum(bool(field.strip()) for field in self.fields)


@dataclass(frozen=True)
class Table:
    """A header, and rows of the same width. ``head`` previews the first of ``rows``."""

    header: list[str]
    head: list[Row]
    rows: Iterator[Row]
    separator: str
    header_line: int


def name(field: str) -> str:
    """A field as a name: without padding, or the apostrophe that keeps a spreadsheet from running it."""
    return _ESCAPED.sub("", field.strip())


def essence(label: str) -> str:
    """What stays the same when a label is typed twice."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def read_rows(path: Path, separator: str | None = None) -> tuple[Iterator[Row], str]:
    """The rows that hold something, and their separator."""
    if extension(path) in WORKBOOKS:
        limit_size(path, MOST_XLSX_BYTES)
        rows, separator = _sheet_rows(path), ""
    else:
        limit_size(path, MOST_TEXT_BYTES)
        limit_unpacked_text(path)
        separator = separator or separator_of(path)
        rows = _text_rows(path, separator)
    return (row for row in rows if any(map(str.strip, row.fields))), separator


def read_table(path: Path) -> Table:
    """Skip titles, and line the header up with the rows below it."""
    rows, separator = read_rows(path)
    head = list(islice(rows, _HEAD))
    at = _header_position(head)
    if at + 1 >= len(head):
        raise InputError(f"{path} has no rows below a header. Export it again, with names and values.")
    top, head = head[at], head[at + 1 :]
    header = [name(field) for field in top.fields[: top.extent]]
    if _lacks_corner(top, head):
        header.insert(0, "")
    margin = min(next(i for i, f in enumerate(row.fields) if f.strip()) for row in (top, *head))
    margin = 0 if any(header[:margin]) else margin
    cut = _of_width(path, chain(head, rows), margin, len(header))
    head = list(islice(cut, len(head)))
    return Table(header[margin:], head, chain(head, cut), separator, top.line)


def _header_position(head: list[Row]) -> int:
    """The first row that spans the table. Titles, export details and headings over groups of columns do not."""
    if len(head) < 2:
        return 0
    body = head[len(head) // 2 :]
    width, filled = median_low(row.extent for row in body), median_low(row.filled for row in body)
    for at, row in enumerate(head[:-1]):
        before_gap = any(b.line > a.line + 1 and a.extent < width <= b.extent for a, b in pairwise(head[at : at + 6]))
        if _lacks_corner(row, head[at + 1 :]) and not before_gap:
            return at
        if row.extent >= width and row.filled >= filled - 1:
            # If this is data already, then the row above is a faulty header, and is refused as one.
            return at - (at > 0 and _holds_numbers(row) and row.line == head[at - 1].line + 1)
    return 0


def _holds_numbers(row: Row) -> bool:
    return bool(row.fields[0].strip()) and 2 * sum(map(is_number, row.fields[1:])) >= max(row.filled - 1, 1)


def _lacks_corner(top: Row, below: list[Row]) -> bool:
    """R's write.table gives the column of names no heading, so its header is one field short."""
    width = len(top.fields) + 1
    ragged = top.filled < len(top.fields) or any(len(row.fields) != width for row in below)
    return not ragged and any(row.extent == width for row in below)


def _of_width(path: Path, rows: Iterable[Row], margin: int, width: int) -> Iterator[Row]:
    for row in rows:
        if len(row.fields) > width and row.extent > width:
            raise InputError(
                f"{path}, line {row.line}: {row.extent:,} fields, where the header names {width:,}. "
                "Give every column a name, and quote any field that holds the separator."
            )
        exact = not margin and len(row.fields) == width
        yield row if exact else Row(row.line, (row.fields + [""] * (width - len(row.fields)))[margin:width])


def separator_of(path: Path) -> str:
    """The first separator that most lines have. Commas come late, since they may be decimal marks."""
    with reading(path, "a table"):
        lines = list(islice((line for line in text_lines(path) if line.strip()), _HEAD))
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8 (Excel: 'CSV UTF-8').")
    bare = [re.sub(r'"[^"]*"', "_", line).rstrip(" \n") for line in lines]
    # Decimal commas never reach the header, so commas that split every line alike are the separator.
    if len({line.count(",") for line in bare}) == 1 and "," in bare[0] and not re.search("[\t;]", bare[0]):
        return ","
    common = [mark for mark in "\t;, " if 2 * sum(mark in line for line in bare) >= len(bare) > 0]
    return common[0] if common else ","


def _text_rows(path: Path, separator: str) -> Iterator[Row]:
    with reading(path, "a table"):
        lines = ("" if _NOT_CONTENT.match(line) else line.rstrip(" \n") + "\n" for line in text_lines(path))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for fields in reader:
            yield Row(reader.line_num, fields)


def _sheet_rows(path: Path) -> Iterator[Row]:
    import openpyxl

    with reading(path, "an Excel workbook"), path.open("rb") as file:
        n_stored = path.stat().st_size
        limit_expansion(path, sum(part.file_size for part in ZipFile(file).infolist()))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles, which are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs state them wrongly
        # Notes fill one column, and a table several.
        widths = [[sum(v is not None for v in row) for row in islice(sheet.values, _HEAD)] for sheet in sheets]
        tables = [sheet for sheet, filled in zip(sheets, widths, strict=True) if sum(n > 1 for n in filled) > 1]
        tables = tables or [sheet for sheet, filled in zip(sheets, widths, strict=True) if any(filled)]
        if len(tables) > 1:
            raise InputError(
                f"{path} has tables on the sheets {listing(sheet.title for sheet in tables)}. "
                "Save the one to read as a file of its own."
            )
        for sheet in tables:
            if len(sheets) > 1:
                log.info(f"{path.name}: the sheet {sheet.title!r} is read.")
            n_fields = 0
            for line, values in enumerate(sheet.values, 1):
                n_fields += len(values) + _FIELDS_FOR_A_ROW  # gaps between cells and rows take no room in the file
                limit_expansion(path, 4 * n_fields, n_stored)
                yield Row(line, [_cell_text(value) for value in values])


def _cell_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
