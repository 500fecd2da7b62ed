"""A table of expression values, with genes in its rows or in its columns."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.io._numbers import NumberReader, complaint, is_missing, is_number
from credtime.io._orientation import Clues, genes_are_in_rows
from credtime.io._rows import Row, Table, name, read_table
from credtime.machine import require_memory
from credtime.progress import log

MOST_VALUES = 500_000_000

_NAME_HEADING = re.compile(r"|x|unnamed: 0|index|(.*[\W_])?(id|name|barcode)s?|(gene|cell|sample|feature|entrez)\D*")
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
_FEATURE_COUNTS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
_DATE = re.compile(r"\d{1,2}-(Mar|Sep|Oct|Dec)(-\d+)?|\d{4}-\d\d-\d\d")


def read_expression_table(path: Path, clues: Clues) -> AnnData:
    table = read_table(path)
    names_at, labels_at = _text_columns(path, table)
    values_at = [i for i in range(len(table.header)) if i != names_at and i not in labels_at]
    columns = [table.header[i] for i in values_at]
    _check_header(path, columns)
    text_at = [*([] if names_at is None else [names_at]), *labels_at]
    values, text = _read_values(path, table, values_at, text_at)
    rows = text[0] if names_at is not None else [str(i + 1) for i in range(len(values))]
    for kind, last in (("row", rows[-1]), ("column", columns[-1])):
        if last.casefold().rstrip(":") in _SUMMARIES:
            raise InputError(f"{path}: the last {kind}, {last!r}, is a summary and not a cell or a gene. Delete it.")
    labels = {table.header[i] or f"column_{i + 1}": pd.Categorical(text[text_at.index(i)]) for i in labels_at}
    by_row = pd.DataFrame(labels, index=pd.Index(rows, dtype=object))
    by_column = pd.DataFrame(index=pd.Index(columns, dtype=object))
    if labels:
        log.info(f"{path.name}: the columns {listing(labels)} are kept as labels of the rows.")
    heading = "" if names_at is None else table.header[names_at]
    if genes_are_in_rows(path, rows, columns, heading, clues):
        adata = AnnData(np.stack(values, axis=1), by_column, by_row)
    else:
        adata = AnnData(np.stack(values), by_row, by_column)
    if dates := [gene for gene in adata.var_names if _DATE.fullmatch(gene)]:
        log.warning(f"{path.name}: a spreadsheet seems to have turned genes into the dates {listing(dates, 4)}.")
    return adata


def _text_columns(path: Path, table: Table) -> tuple[int | None, list[int]]:
    """The position of the rows' names, if they have any, and those of further labels."""
    if table.header[: len(_FEATURE_COUNTS)] == _FEATURE_COUNTS:
        return 0, list(range(1, len(_FEATURE_COUNTS)))
    last = table.head[-1].fields
    suspects = [i for i, value in enumerate(last) if not is_number(value)]
    seen = {i: [row.fields[i] for row in table.head] for i in suspects}
    text = [i for i in suspects if not any(map(is_number, seen[i])) and not all(map(is_missing, seen[i]))]
    first = [row.fields[0].strip() for row in table.head]
    if _NAME_HEADING.fullmatch(table.header[0].casefold()) or 2 * sum(map(is_number, first)) <= len(first):
        return 0, [i for i in text if i]
    if text:
        return text[0], text[1:]
    if len(set(first)) == len(first) and all(map(str.isdigit, first)):
        raise InputError(
            f"{path}: the first column, {table.header[0]!r}, may hold names or values. "
            "If it holds names, head it 'id'; if not, add a first column of names."
        )
    return None, []


def _check_header(path: Path, columns: Sequence[str]) -> None:
    if not columns:
        raise InputError(f"{path} has no column of numbers. Give a table of cells and genes, with names on both sides.")
    if all(map(is_number, columns)) and (len(set(columns)) < len(columns) or not all(map(str.isdigit, columns))):
        raise InputError(f"{path} starts with the values {listing(columns, 3)}. Add a header that names the columns.")
    if "" in columns:
        raise InputError(f"{path}: column {columns.index('') + 1} of the values has no name. Use one full header row.")


def _read_values(
    path: Path, table: Table, values_at: list[int], text_at: list[int]
) -> tuple[list[Array], list[list[str]]]:
    numbers = NumberReader(str(path), table.separator)
    values: list[Array] = []
    text: list[list[str]] = [[] for _ in text_at]
    for line, fields in table.rows:
        for column, at in zip(text, text_at, strict=True):
            column.append(name(fields[at]))
        fields = list(fields)
        for at in sorted(text_at, reverse=True):
            del fields[at]
        try:
            row = numbers.read(fields, f"line {line}").astype(np.float32)
        except ValueError:
            row = None
        if row is None or not np.isfinite(row).all():
            raise _bad_value(path, Row(line, fields), [table.header[i] for i in values_at])
        if text and not text[0][-1]:
            raise InputError(f"{path}, line {line}: the row has no name. Name it, or delete it if it is a total.")
        values.append(row)
        if len(values) * len(row) > MOST_VALUES:
            raise InputError(f"{path} has over {MOST_VALUES:,} values, the limit for a table. Save it as h5ad.")
    numbers.confirm()
    require_memory(4.0 * len(values) * len(values_at), f"Reading {path}", "Save it as h5ad, which can stay on disk.")
    return values, text


def _bad_value(path: Path, row: Row, columns: Sequence[str]) -> InputError:
    def readable(value: str) -> bool:
        try:
            return bool(abs(NumberReader("", "").read([value], "")[0]) < np.finfo(np.float32).max)
        except ValueError:
            return False

    at = next(i for i, value in enumerate(row.fields) if not readable(value))
    return InputError(f"{path}, line {row.line}, column {columns[at]!r}: {complaint(row.fields[at])}")
