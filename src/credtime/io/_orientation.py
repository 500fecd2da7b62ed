"""Whether a table has its genes in rows, told from names and never from its shape."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from credtime.errors import InputError, listing
from credtime.io._metadata import without_r_changes
from credtime.io._names import gene_likeness
from credtime.runtime.progress import log

_CLEAR_SHARE = 0.02


@dataclass(frozen=True)
class Clues:
    """What the user said that tells cells from genes."""

    genes_in: str | None = None
    cells: Collection[str] = ()
    genes: Collection[str] = ()
    root: Collection[str] = ()  # names of cells, or else of genes

    def refuse_genes_in(self, path: Path) -> None:
        if self.genes_in is not None:
            raise InputError(f"genes_in= is for tables, and the format of {path} fixes it. Leave it out.")


def genes_are_in_rows(
    path: Path, rows: Sequence[str], columns: Sequence[str], heading: str, clues: Clues, *, from_r: bool = False
) -> bool:
    if clues.genes_in is not None:
        return clues.genes_in == "rows"

    def side_of(names: Collection[str]) -> int:
        """Positive if the names cover a larger share of the rows than of the columns, negative if a smaller."""
        known = set(map(without_r_changes, names))
        in_rows, in_columns = (sum(without_r_changes(n) in known for n in side) / len(side) for side in (rows, columns))
        return (in_rows > in_columns) - (in_rows < in_columns)

    looks = _gene_likeness(rows) - _gene_likeness(columns)
    heading_text = heading.casefold()
    evidence = {
        "the metadata's names": -side_of(clues.cells),
        "the marker genes": side_of(clues.genes),
        "the look of the names": looks if abs(looks) > _CLEAR_SHARE else 0,
        f"the heading {heading!r}": heading_text.startswith(("gene", "symbol", "feature", "ensembl"))
        - heading_text.startswith(("cell", "barcode", "sample")),
        "the custom in R": from_r,
        "taking the root for a cell": -side_of(clues.root),
    }
    for reason, sign in evidence.items():
        if sign:
            side = "rows" if sign > 0 else "columns"
            log.info(f"{path.name}: genes are in {side}, by {reason}. Set genes_in= if that is wrong.")
            return sign > 0
    raise InputError(
        f"{path}: nothing tells whether the genes are in rows ({listing(rows, 3)}) or in columns "
        f"({listing(columns, 3)}). Set genes_in='rows' or genes_in='columns'."
    )


def _gene_likeness(names: Sequence[str]) -> float:
    """The share of names that look like genes, less the share that look like cells."""
    sample = names[:: len(names) // 5000 + 1]
    return sum(map(gene_likeness, sample)) / len(sample)
