"""A Matrix Market file with its lists of cells and genes, as the quantifiers and R's writeMM leave them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from credtime.errors import InputError, listing
from credtime.io._beside import CELL_WORDS, GENE_WORDS, list_beside
from credtime.io._files import extension, limit_expansion, limit_unpacked_text, reading, require_room
from credtime.io._metadata import Metadata
from credtime.io._orientation import Clues, genes_are_in_rows
from credtime.io._rows import name, read_rows, separator_of
from credtime.io._splicing import joined_by_cell
from credtime.io._tenx import genes_only

_CELLS_IN_ROWS = re.compile(r"cells_x_|count_matrix|^dge\.|quants_mat")  # kallisto, Parse (twice) and alevin
_STATE = re.compile(r"(?:cells_x_genes\.)?(spliced|unspliced|mature|nascent|ambiguous)\.mtx")
_HEADING = re.compile(
    r"x|0|v1|index|(\w+[\W_])?(id|name|symbol)s?|(bc|barcode|cell|gene|feature|sample)s?[\W_]?(id|name|barcode|wells)?",
    re.IGNORECASE,
)
_SYMBOL_HEADING = re.compile(r"(gene[\W_]?)?(short_)?(name|symbol)s?|feature_name", re.IGNORECASE)


@dataclass(frozen=True)
class _List:
    path: Path
    header: list[str]  # empty if it has none
    rows: list[list[str]]
    separator: str

    @classmethod
    def read(cls, path: Path) -> "_List":
        limit_unpacked_text(path)
        separator = separator_of(path) if extension(path) == ".csv" else "\t"
        separator = "," if separator == " " else separator  # a name may hold spaces
        rows = [[name(field) for field in row.fields[: row.extent]] for row in read_rows(path, separator)[0]]
        if not rows:
            raise InputError(f"{path} lists no names. Copy it again.")
        headed = [at for at, row in enumerate(rows[:10]) if len(row) >= len(rows[-1]) and _is_header(row)]
        if _is_header(rows[-1]):  # then such words are values, as 'gene' is among the types of features
            headed = headed[:1] if rows[0][0] and _HEADING.fullmatch(rows[0][0]) else []
        header, rows = (rows[headed[0]], rows[headed[0] + 1 :]) if headed else ([], rows)
        if not header and len(rows) > 1 and len(rows[0]) == len(rows[1]) - 1:  # as R's write.table heads a table
            header, rows = ["", *rows[0]], rows[1:]
        if header[:1] == [""] and len(header) > 1 and all(row[0].isdigit() for row in rows):  # R's or pandas' counter
            header, rows = header[1:], [row[1:] for row in rows]
        return cls(path, header, rows, separator)

    @property
    def key(self) -> int:
        """The first column that is headed like names and holds each once."""
        named = (at for at, heading in enumerate(self.header) if not heading or _HEADING.fullmatch(heading))
        return next((at for at in named if self.column(at).is_unique), 0)

    def column(self, at: int) -> pd.Index:
        return pd.Index([row[at] if at < len(row) else "" for row in self.rows], dtype=object)


def _is_header(row: list[str]) -> bool:
    """A one-letter heading counts only on its own: X is also a chromosome."""
    headings = [field for field in row if len(field) > 2 or len(row) == 1]
    return (not row[0] and all(row[1:])) or any(map(_HEADING.fullmatch, headings))


def read_market_folder(folder: Path, clues: Clues) -> AnnData:
    folder = folder / "alevin" if (folder / "alevin").is_dir() else folder
    files = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    matrices = {path.name.removesuffix(".gz"): path for path in files if extension(path) == ".mtx"}
    # STARsolo and kallisto put further matrices beside the main one.
    main: list[str] = [key for key in ("matrix.mtx", "cells_x_genes.total.mtx") if key in matrices] or list(matrices)
    states = {found[1]: path for key, path in matrices.items() if (found := _STATE.fullmatch(key))}
    if len(states) > 1 and states.keys() & {"unspliced", "nascent"} and "matrix.mtx" not in matrices:
        return joined_by_cell({state: read_market(path, clues) for state, path in states.items()}, folder)
    if not main and (h5ad := [path for path in files if extension(path) == ".h5ad"]):
        raise InputError(f"{folder} is a folder with no .mtx file. Name the file to read, such as {h5ad[0]}.")
    if len(main) != 1:
        raise InputError(
            f"{folder} holds {len(matrices)} .mtx files among {listing((path.name for path in files), 6)}. "
            "Name one matrix file, or the folder with the matrix and its lists of cells and genes."
        )
    return read_market(matrices[main[0]], clues)


def read_market(path: Path, clues: Clues) -> AnnData:
    from scipy.io import mminfo, mmread

    cells, genes, genes_in = _lists(path, clues)
    with reading(path, "a Matrix Market file"):
        n_rows, n_columns, n_values = mminfo(path)[:3]
        shapes = {"rows": (len(genes.rows), len(cells.rows)), "columns": (len(cells.rows), len(genes.rows))}
        sides = [side for side, shape in shapes.items() if shape == (n_rows, n_columns)]
        if not sides:
            raise InputError(
                f"{path} is {n_rows:,} × {n_columns:,}, but there are {len(genes.rows):,} features in "
                f"{genes.path.name} and {len(cells.rows):,} cells in {cells.path.name}. Use the files of one run."
            )
        limit_expansion(path, n_values)
        require_room(path, 28.0 * n_values)
        matrix = mmread(path, spmatrix=False)
        side = sides[0] if len(sides) == 1 else genes_in
        matrix = sparse.csr_matrix(matrix.T if side == "rows" else matrix, dtype=np.float32)
    return genes_only(AnnData(matrix, _obs(cells), _var(genes)))


def _lists(matrix: Path, clues: Clues) -> tuple[_List, _List, str]:
    """The cells, the genes, and where a square matrix has its genes."""
    cells, genes = list_beside(matrix, CELL_WORDS), list_beside(matrix, GENE_WORDS)
    has_cells_in_rows = _CELLS_IN_ROWS.search(matrix.name.lower())
    if cells and genes and cells != genes:
        usual = "columns" if has_cells_in_rows else "rows"
        return _List.read(cells), _List.read(genes), clues.genes_in or usual
    rows, columns = list_beside(matrix, ("row",)), list_beside(matrix, ("col",))
    if rows and columns:
        down, across = _List.read(rows), _List.read(columns)
        if (clues.genes_in or not has_cells_in_rows) and genes_are_in_rows(
            matrix, down.column(0), across.column(0), "", clues
        ):
            return across, down, "rows"
        return down, across, "columns"
    missing = "cells, such as barcodes.tsv" if genes else "genes, such as features.tsv or genes.txt"
    raise InputError(f"{matrix} has no list of its own {missing}, beside it. Copy all the files of that sample.")


def _obs(cells: _List) -> pd.DataFrame:
    if len(cells.header) < 2:
        return pd.DataFrame(index=cells.column(0))
    columns = [cells.column(at).to_numpy() for at in range(len(cells.header))]
    return Metadata(cells.path, cells.header, columns, cells.separator).for_cells(cells.column(cells.key))


def _var(genes: _List) -> pd.DataFrame:
    """Indexed by symbol, with the ids in ``gene_ids``."""
    width = max(map(len, genes.rows))
    header = genes.header or ["gene_ids", "name", "feature_types"][:width]
    at = next((at for at, heading in enumerate(header) if _SYMBOL_HEADING.fullmatch(heading)), genes.key)
    names = genes.column(at).where(genes.column(at) != "", genes.column(genes.key))
    ids = next((i for i, heading in enumerate(header) if i != at and heading.lower().endswith("id")), genes.key)
    others = {"gene_ids" if i == ids else heading: i for i, heading in enumerate(header) if i != at}
    var = pd.DataFrame({heading: genes.column(i).to_numpy() for heading, i in others.items()}, names)
    symbols = genes.path.with_name(genes.path.name.replace(".genes.", ".genes.names."))  # kallisto's
    if symbols != genes.path and symbols.is_file() and len(names := _List.read(symbols).column(0)) == len(var):
        return var.assign(gene_ids=var.index).set_axis(names)
    return var
