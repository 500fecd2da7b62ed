"""Whether a table has its genes in rows, told from names and never from its shape."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from credtime.errors import InputError, listing
from credtime.io._metadata import plain
from credtime.progress import log

_GENE = re.compile(r"ens[a-z]*g\d{6}|(fbgn|wbgene|at\dg)\d{5}|gene[\W_]?\d|mt-[a-z]|rp[ls]\d+$")
_CELL = re.compile(r"[acgt]{12}|^(cell|sample|gsm|srr|err)[\W_]?\d")
_CLEAR_SHARE = 0.02  # our list of symbols knows about a tenth of a whole transcriptome


@dataclass(frozen=True)
class Clues:
    """What the user said that tells cells from genes."""

    genes_in: str | None = None
    cells: Collection[str] = ()
    genes: Collection[str] = ()
    root: Collection[str] = ()  # names of cells, or else of genes


def genes_are_in_rows(path: Path, rows: Sequence[str], columns: Sequence[str], heading: str, clues: Clues) -> bool:
    if clues.genes_in is not None:
        return clues.genes_in == "rows"

    def lead(names: Collection[str]) -> int:
        """Positive if the names cover a larger share of the rows than of the columns, negative if a smaller."""
        known = set(map(plain, names))
        in_rows, in_columns = (sum(plain(n) in known for n in side) / len(side) for side in (rows, columns))
        return (in_rows > in_columns) - (in_rows < in_columns)

    looks = _gene_likeness(rows) - _gene_likeness(columns)
    says = heading.casefold()
    evidence = {
        "the metadata's names": -lead(clues.cells),
        "the marker genes": lead(clues.genes),
        "the look of the names": looks if abs(looks) > _CLEAR_SHARE else 0,
        f"the heading {heading!r}": says.startswith(("gene", "symbol", "feature", "ensembl"))
        - says.startswith(("cell", "barcode", "sample")),
        "taking the root for a cell": -lead(clues.root),
    }
    for reason, sign in evidence.items():
        if sign:
            side = "rows" if sign > 0 else "columns"
            log.info(f"{path.name}: genes are in {side}, by {reason}. Set genes_in= (--genes-in) if that is wrong.")
            return sign > 0
    raise InputError(
        f"{path}: nothing tells whether the genes are in rows ({listing(rows, 3)}) or in columns "
        f"({listing(columns, 3)}). Set genes_in='rows' or 'columns' (--genes-in rows, --genes-in columns)."
    )


def _gene_likeness(names: Sequence[str]) -> float:
    """The share of names that look like genes, less the share that look like cells."""
    sample = [name.casefold() for name in names[:: len(names) // 5000 + 1]]
    symbols = _symbols()
    return sum((n in symbols or bool(_GENE.match(n))) - bool(_CELL.search(n)) for n in sample) / len(sample)


@cache
def _symbols() -> frozenset[str]:
    from credtime.datasets import myoblasts

    # Short symbols, such as C3, are also the names of wells.
    return frozenset(symbol.casefold() for symbol in myoblasts().var_names if len(symbol) > 3)
