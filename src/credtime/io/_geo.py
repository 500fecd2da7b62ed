"""A GEO series matrix: lines that start with '!' describe the samples, and a table of probes follows."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.errors import InputError
from credtime.io._files import extension
from credtime.io._metadata import Metadata
from credtime.io._numbers import NumberReader, is_missing
from credtime.io._rows import WORKBOOKS, Row, name, read_rows
from credtime.runtime.progress import log

_DESCRIPTIONS = {"!sample_title": "title", "!sample_source_name_ch1": "source_name"}


def is_series_matrix(path: Path) -> bool:
    first = next(read_rows(path)[0], None) if extension(path) not in WORKBOOKS else None
    return first is not None and first.fields[0].lower().startswith(("!series_", "!sample_"))


def read_series_matrix(path: Path) -> AnnData:
    rows, separator = read_rows(path)
    numbers = NumberReader(str(path), separator)
    described: list[Row] = []
    samples: list[str] = []
    probes, values = [], []
    for row in rows:
        if row.fields[0].startswith("!"):
            described.append(row)
        elif not samples:
            samples = [name(field) for field in row.fields[1 : row.extent]]
        else:
            fields = (row.fields[1:] + [""] * len(samples))[: len(samples)]
            probes.append(name(row.fields[0]))
            values.append(numbers.read(["nan" if is_missing(field) else field for field in fields], row.line, samples))
    numbers.confirm()
    if described[-1].fields[0].strip() != "!series_matrix_table_end":
        raise InputError(f"{path} lacks its last line, '!series_matrix_table_end', so it is truncated. Fetch it again.")
    complete = np.array([np.isfinite(probe).all() for probe in values], bool)
    if not complete.any():
        raise InputError(
            f"{path} describes the samples, but has no complete row of values. Sequencing studies keep theirs among "
            "the series' supplementary files: read one of those."
        )
    if not complete.all():
        log.warning(f"{path.name}: {(~complete).sum():,} probes are left out, since they have missing values.")
    var = pd.DataFrame(index=pd.Index(probes, dtype=object)[complete])
    matrix = np.ascontiguousarray(np.array(values, np.float32)[complete].T)
    return AnnData(matrix, _describe(path, described, samples), var)


def _describe(path: Path, described: list[Row], samples: list[str]) -> pd.DataFrame:
    """A characteristic reads 'name: value'. One line may hold different ones, where some samples lack one."""
    columns = {"": np.array(samples, object)}
    for _, (kind, *fields) in described:
        kind = kind.strip().lower()
        for at, field in enumerate(fields[: len(samples)]):
            if kind in _DESCRIPTIONS:
                heading, text = _DESCRIPTIONS[kind], field
            elif kind == "!sample_characteristics_ch1" and ":" in field:
                heading, text = field.split(":", 1)
            else:
                continue
            columns.setdefault(heading.strip(), np.full(len(samples), "", object))[at] = text
    return Metadata(path, list(columns), list(columns.values()), "\t").for_cells(pd.Index(samples, dtype=object))
