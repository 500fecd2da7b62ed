"""A table of expression values, with genes in its rows or in its columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.io._channels import are_markers, is_cytometry
from credtime.io._files import require_room
from credtime.io._metadata import typed_column
from credtime.io._names import describes_cells, describes_genes, gene_likeness, measures_cells
from credtime.io._numbers import NumberReader, is_missing, is_number
from credtime.io._orientation import Clues, genes_are_in_rows
from credtime.io._rows import Table, name, read_table
from credtime.runtime.progress import log

MOST_VALUES = 500_000_000

_NAME_HEADING = re.compile(r"|x|unnamed: 0|index|(.*[\W_])?(id|name|barcode)s?|(gene|cell|sample|feature|entrez)\D*")
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
_FEATURE_COUNTS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
_DATE = re.compile(r"\d{1,2}-(Mar|Sep|Oct|Dec)(-\d+)?|\d{4}-\d\d-\d\d")
_PLAIN_WORDS = re.compile(r"[a-z][a-z_. ]{6,}")  # symbols that long have capitals or digits
_BLOCK_BYTES = 2**25
_SAMPLED_CELLS = 500
_MOST_ODD = 0.1  # of the columns


@dataclass
class _Body:
    """What lies below the header."""

    values: list[Array]  # runs of rows
    text: list[list[str]]  # for each column of text, its fields
    label_rows: dict[str, list[str]]  # rows of text that describe the cells


def read_expression_table(path: Path, clues: Clues) -> AnnData:
    table = read_table(path)
    names_at, labels_at = _text_columns(path, table)
    values_at = [i for i in range(len(table.header)) if i != names_at and i not in labels_at]
    columns = [table.header[i] for i in values_at]
    _check_header(path, columns)
    text_at = [*([] if names_at is None else [names_at]), *labels_at]
    body = _read_regular(path, table, values_at, text_at) or _read_by_row(path, table, values_at, text_at)
    n_rows = sum(map(len, body.values))
    if not n_rows:
        raise InputError(f"{path} has no row of numbers. Give a table of cells and genes, with names on both sides.")
    require_room(path, 4.0 * n_rows * len(columns))
    rows = body.text[0] if names_at is not None else [str(i + 1) for i in range(n_rows)]
    for kind, last in (("row", rows[-1]), ("column", columns[-1])):
        if last.casefold().rstrip(":") in _SUMMARIES:
            raise InputError(f"{path}: the last {kind}, {last!r}, is a summary and not a cell or a gene. Delete it.")
    labels = {table.header[i] or f"column_{i + 1}": body.text[text_at.index(i)] for i in labels_at}
    by_row, by_column = _labels(path, table, labels, rows), _labels(path, table, body.label_rows, columns)
    heading = "" if names_at is None else table.header[names_at]
    if genes_are_in_rows(path, rows, columns, heading, clues):
        values = np.empty((len(columns), n_rows), np.float32)  # in the order of cells, which a transpose is not
        np.concatenate([run.T for run in body.values], axis=1, out=values)
        adata = _without_annotations(values, by_column, by_row)
    else:
        adata = _without_annotations(np.concatenate(body.values), by_row, by_column)
    if kept := [*adata.obs, *adata.var]:
        log.info(f"{path.name}: {listing(kept)} are kept as annotations, and are not taken for expression.")
    if dates := [gene for gene in adata.var_names if _DATE.fullmatch(gene)]:
        log.warning(f"{path.name}: a spreadsheet seems to have turned genes into the dates {listing(dates, 4)}.")
    return adata


def _labels(path: Path, table: Table, labels: dict[str, list[str]], names: list[str]) -> pd.DataFrame:
    typed = {
        title: typed_column(path, table.separator, title, np.array(text, object)) for title, text in labels.items()
    }
    return pd.DataFrame(typed, pd.Index(names, dtype=object))


def _without_annotations(values: Array, obs: pd.DataFrame, var: pd.DataFrame) -> AnnData:
    """A gene's length is no cell, and a cell's day is no gene."""
    cells = np.array([not describes_genes(label) for label in obs.index])
    genes = _are_features(var.index, values[np.flatnonzero(cells)[:: len(cells) // _SAMPLED_CELLS + 1]])
    if not cells.any() or not genes.any() or (cells.all() and genes.all()):
        return AnnData(values, obs, var)
    for at in np.flatnonzero(~genes):
        obs[var.index[at]] = _as_typed(values[:, at])
    for at in np.flatnonzero(~cells):
        var[obs.index[at]] = _as_typed(values[at])
    return AnnData(values[np.ix_(cells, genes)], obs[cells], var[genes])


def _are_features(names: pd.Index, sample: Array) -> Array:
    """No list of headings is complete, so a few columns that are unlike all the others are set apart as well."""
    genes = np.array([not describes_cells(label) for label in names])
    if is_cytometry(names):
        genes &= are_markers(names, [""] * len(names))

    def set_apart(odd: Array, most: float) -> None:
        if (odd & genes).sum() < most * genes.sum():
            genes[odd] = False

    set_apart(np.array(list(map(measures_cells, names))), 0.5)
    set_apart(np.array([bool(_PLAIN_WORDS.fullmatch(label)) for label in names]) & sample.all(axis=0), _MOST_ODD)
    fractional = (sample != np.rint(sample)).sum(axis=0) / max(len(sample), 1)
    # Estimated counts would have both kinds of number in one gene.
    is_clear = ((fractional == 0) | (fractional > 0.5))[genes].all()
    if is_clear and (fractional[genes] > 0).sum() < _MOST_ODD * genes.sum():
        genes[[at for at in np.flatnonzero(fractional) if gene_likeness(names[at]) <= 0]] = False
    return genes


def _as_typed(values: Array) -> Array:
    """The shortest decimals that give these single-precision numbers, so that a dose of 0.1 is 0.1."""
    return values.astype(np.int64) if (values % 1 == 0).all() else values.astype(str).astype(float)


def _text_columns(path: Path, table: Table) -> tuple[int | None, list[int]]:
    """The position of the rows' names, if they have any, and those of further labels."""
    if table.header[: len(_FEATURE_COUNTS)] == _FEATURE_COUNTS:
        return 0, list(range(1, len(_FEATURE_COUNTS)))
    last = table.head[-1].fields
    suspects = [i for i, value in enumerate(last) if not is_number(value)]
    seen = {i: [row.fields[i] for row in table.head] for i in suspects}
    text = [i for i in suspects if not any(map(is_number, seen[i])) and not all(map(is_missing, seen[i]))]
    # By their headings, since an annotation may have gaps, or mix numbers with text as chromosomes do.
    # GC is also a gene.
    of_genes = [i for i, title in enumerate(table.header) if describes_genes(title) and title.upper() != "GC"]
    of_cells = [i for i, title in enumerate(table.header) if describes_cells(title)]
    rows = [row for row in table.head if not describes_cells(row.fields[0])]
    labels = sorted({*text, *of_genes, *(i for i in of_cells if not all(is_number(r.fields[i]) for r in rows))})
    first = [row.fields[0].strip() for row in table.head]
    if _NAME_HEADING.fullmatch(table.header[0].casefold()) or 2 * sum(map(is_number, first)) <= len(first):
        return 0, [i for i in labels if i]
    if text:
        return text[0], [i for i in labels if i != text[0]]
    if len(set(first)) == len(first) and all(map(str.isdigit, first)) and 0 not in labels:
        raise InputError(
            f"{path}: the first column, {table.header[0]!r}, may hold names or values. "
            "If it holds names, head it 'id'; if not, add a first column of names."
        )
    return None, labels


def _check_header(path: Path, columns: Sequence[str]) -> None:
    if not columns:
        raise InputError(f"{path} has no column of numbers. Give a table of cells and genes, with names on both sides.")
    if all(map(is_number, columns)) and (len(set(columns)) < len(columns) or not all(map(str.isdigit, columns))):
        raise InputError(f"{path} starts with the values {listing(columns, 3)}. Add a header that names the columns.")
    if "" in columns:
        raise InputError(f"{path}: column {columns.index('') + 1} of the values has no name. Use one full header row.")


def _read_regular(path: Path, table: Table, values_at: list[int], text_at: list[int]) -> _Body | None:
    """Arrow's reading of a table as programs write it, or None if anything in it needs a closer look."""
    import pyarrow as pa
    from pyarrow import csv

    if table.separator not in (",", "\t", " "):  # after semicolons, a point may group thousands
        return None
    names = [str(i) for i in range(len(table.header))]
    types = dict.fromkeys(names, pa.float32()) | {names[i]: pa.string() for i in text_at}
    layout = csv.ReadOptions(skip_rows=table.header_line, column_names=names, block_size=_BLOCK_BYTES)
    dialect = csv.ParseOptions(delimiter=table.separator)
    conversion = csv.ConvertOptions(column_types=types, null_values=[])
    body = _Body([], [[] for _ in text_at], {})
    try:
        with csv.open_csv(path, layout, dialect, conversion) as batches:
            for batch in batches:
                body.values.append(np.array(batch.select(values_at).to_tensor().to_numpy()))
                _limit_values(path, sum(run.size for run in body.values))
                for column, at in zip(body.text, text_at, strict=True):
                    column += map(name, batch[at].to_pylist())
    except (pa.ArrowException, OSError):
        return None
    quoted = any(field.startswith('"') for column in body.text for field in column)  # after padding, Arrow keeps quotes
    named = not body.text or all(body.text[0])
    return body if named and not quoted and all(np.isfinite(run).all() for run in body.values) else None


def _read_by_row(path: Path, table: Table, values_at: list[int], text_at: list[int]) -> _Body:
    """Reads what people and spreadsheets save, and names the line of a fault."""
    numbers = NumberReader(str(path), table.separator)
    columns = [table.header[i] for i in values_at]
    body = _Body([], [[] for _ in text_at], {})
    for line, fields in table.rows:
        text, values = [name(fields[at]) for at in text_at], [fields[at] for at in values_at]
        if text and describes_cells(text[0]) and not all(map(is_number, values)):
            body.label_rows[text[0]] = values
            continue
        body.values.append(numbers.read(values, line, columns, finite=True).astype(np.float32)[None])
        if text and not text[0]:
            raise InputError(f"{path}, line {line}: the row has no name. Name it, or delete it if it is a total.")
        for column, field in zip(body.text, text, strict=True):
            column.append(field)
        _limit_values(path, len(body.values) * len(columns))
    numbers.confirm()
    return body


def _limit_values(path: Path, n_values: int) -> None:
    if n_values > MOST_VALUES:
        raise InputError(f"{path} has over {MOST_VALUES:,} values, the limit for a table. Save it as h5ad.")
