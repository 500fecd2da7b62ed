"""Gene sets and marker panels."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from credtime.errors import InputError, listing
from credtime.io._files import Location, existing, extension
from credtime.io._numbers import NumberReader, is_missing
from credtime.io._rows import Row, essence, name, read_rows
from credtime.runtime.progress import log

_GENE_HEADINGS = ("gene", "genes", "gene_symbol", "symbol", "gene_name", "marker", "markers", "gene_id", "target")
_SET_HEADINGS = ("set", "gene_set", "geneset", "gs_name", "term", "pathway", "source", "name")
_PRIORS = ("strength", "switch_time")
_MARKER_HEADINGS = (*_PRIORS, "strength_sd", "switch_time_sd", "direction", "transient")
_STRENGTHS = {"up": 10.0, "on": 10.0, "+": 10.0, "down": -10.0, "off": -10.0, "-": -10.0, "transient": None}
_YES = dict.fromkeys(("true", "yes", "y", "x", "1", "1.0"), True) | dict.fromkeys(("false", "no", "n", "0", "0.0"))


def read_gene_sets(path: Location) -> dict[str, list[str]]:
    """Read named sets of genes.

    Args:
        path: A GMT file (on each line a name, a description, then genes), also as a spreadsheet saves it; or a
            table with the columns ``set`` and ``gene``. It may be gzipped.

    Returns:
        The genes of each set, in the file's order and without repeats.

    Example:
        >>> sets = ct.io.read_gene_sets("reactome.gmt")
    """
    file = existing(path)
    rows, _ = _rows_of_names(file)
    header = _find_header(rows)
    if header is not None and (set_at := _position(rows[header], _SET_HEADINGS)) is not None:
        gene_at = _position(rows[header], _GENE_HEADINGS) or 0
        sets: dict[str, list[str]] = {}
        titles: dict[str, str] = {}
        for row in rows[header + 1 :]:
            if row.extent <= max(set_at, gene_at) or not row.fields[set_at]:
                raise InputError(f"{file}, line {row.line}: the set or the gene is missing. Give both on every row.")
            title = titles.setdefault(essence(row.fields[set_at]), row.fields[set_at])
            sets.setdefault(title, []).extend(re.split(r"[,;\s]+", row.fields[gene_at]))
    else:
        sets = _sets_by_line(file, rows)
    if not sets:
        raise InputError(f"{file} holds no gene set. Give a GMT file, or a table with the columns 'set' and 'gene'.")
    return {title: [gene for gene in dict.fromkeys(genes) if gene] for title, genes in sets.items()}


def read_markers(path: Location) -> dict[str, Any]:
    """Read a marker panel as the keywords of [`ouija`][credtime.tl.ouija].

    Args:
        path: A list of genes, one a line, or a table with a column ``gene``. Its optional columns are ``direction``
            (up, down or transient), ``strength``, ``strength_sd``, ``switch_time``, ``switch_time_sd`` and
            ``transient`` (yes or no). An empty field keeps the default prior.

    Returns:
        ``genes``, and those of ``strength``, ``switch_time`` and ``transient`` that the file gives.

    Example:
        >>> fit = ct.tl.ouija(adata, **ct.io.read_markers("markers.csv"))
    """
    file = existing(path)
    rows, separator = _rows_of_names(file)
    header = _find_header(rows)
    if header is None:
        if not rows or (len(rows) > 1 and any(row.extent > 1 for row in rows)):
            raise InputError(f"{file} has no column headed 'gene'. Add a header, such as 'gene,strength'.")
        return {"genes": [field for row in rows for field in row.fields if field]}
    headings = [_heading(field) for field in rows[header].fields[: rows[header].extent]]
    gene_heading = headings[_position(rows[header], _GENE_HEADINGS) or 0]
    if unknown := [h for h in headings if h and h != gene_heading and h not in _MARKER_HEADINGS]:
        log.warning(f"{file.name}: {listing(unknown)} is not used. Known columns: {listing(_MARKER_HEADINGS)}.")
    panel: dict[str, Any] = {"genes": [], "strength": {}, "switch_time": {}, "transient": []}
    numbers = NumberReader(str(file), separator)
    body = rows[header + 1 :]
    has_row_names = all(row.extent and len(row.fields) == len(rows[header].fields) + 1 for row in body)  # as from R
    skip = int(has_row_names)
    for row in body:
        if row.extent > len(headings) + skip:
            raise InputError(f"{file}, line {row.line}: more fields than the header names. Check the separators.")
        fields = dict(zip(headings, row.fields[skip:], strict=False))
        _add_marker(panel, fields.pop(gene_heading, ""), fields, numbers, row.line)
    numbers.confirm()
    if not body:
        raise InputError(f"{file} has no rows below its header. List the marker genes.")
    return {keyword: value for keyword, value in panel.items() if value}


def _rows_of_names(file: Path) -> tuple[list[Row], str]:
    rows, separator = read_rows(file)
    return [Row(line, [name(field) for field in fields]) for line, fields in rows], separator


def _add_marker(panel: dict[str, Any], gene: str, fields: dict[str, str], numbers: NumberReader, line: int) -> None:
    where = f"{numbers.where}, line {line}"
    if not gene or gene in panel["genes"]:
        fault = f"{gene!r} again" if gene else "missing"
        raise InputError(f"{where}: the gene is {fault}. Give each gene one row.")
    panel["genes"].append(gene)
    given = {heading: text for heading, text in fields.items() if not is_missing(text)}
    for heading, choices in (("direction", _STRENGTHS), ("transient", _YES)):
        if heading in given and given[heading].casefold() not in choices:
            raise InputError(f"{where}: {heading} is {given[heading]!r}. Use one of {listing(choices)}.")
    direction = given.get("direction", "").casefold()
    if direction == "transient" or _YES.get(given.get("transient", "").casefold()):
        panel["transient"].append(gene)
    elif direction:
        panel["strength"][gene] = _STRENGTHS[direction]
    for prior in _PRIORS:
        headings = [heading for heading in (prior, f"{prior}_sd") if heading in given]
        values = numbers.read([given[heading] for heading in headings], line, headings, finite=True).tolist()
        if prior in given:
            panel[prior][gene] = tuple(values) if len(values) > 1 else values[0]
        elif values:
            raise InputError(f"{where}: {prior}_sd is given without {prior}. Give both, or neither.")
    strength = np.ravel(panel["strength"].get(gene, 0))[0]
    if strength * (_STRENGTHS.get(direction) or 0) < 0:
        raise InputError(f"{where}: the direction is {direction!r}, but the strength has the other sign. Keep one.")


def _sets_by_line(file: Path, rows: list[Row]) -> dict[str, list[str]]:
    rows = [row for row in rows if row.extent > 2 and not row.fields[0].startswith("#")]
    members = {gene for row in rows for gene in row.fields[2:] if gene}
    undescribed = 2 * sum(row.fields[1] in members for row in rows) > len(rows)
    # In a GMT file a description is free text. Elsewhere it is the only sign that the sets run along the rows.
    described = all(is_missing(row.fields[1]) or re.search(r"[\s:/]", row.fields[1]) for row in rows)
    if extension(file) != ".gmt" and not described:
        raise InputError(
            f"{file}: the layout of the gene sets is not clear. Give a table with the columns 'set' and 'gene', "
            "or a .gmt file with a name, a description and then the genes on each line."
        )
    sets: dict[str, list[str]] = {}
    for row in rows:
        genes = row.fields[1 if undescribed else 2 : row.extent]
        if sets.setdefault(row.fields[0], genes) != genes:
            raise InputError(f"{file}, line {row.line}: a second set is named {row.fields[0]!r}. Rename one of them.")
    return sets


def _heading(field: str) -> str:
    return re.sub(r"[\s.\-]+", "_", field.casefold())


def _position(row: Row, headings: tuple[str, ...]) -> int | None:
    present = [_heading(field) for field in row.fields]
    return next((present.index(heading) for heading in headings if heading in present), None)


def _find_header(rows: list[Row]) -> int | None:
    """The widest of the first rows that has a heading for genes: a title may be such a word too."""
    candidates = [at for at, row in enumerate(rows[:20]) if _position(row, _GENE_HEADINGS) is not None]
    return max(candidates, key=lambda at: (rows[at].extent, at), default=None)
