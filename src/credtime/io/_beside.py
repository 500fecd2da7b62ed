"""Which of the lists beside a Matrix Market file are its own, in a folder that may hold many samples."""

import re
from collections import Counter
from os.path import commonprefix
from pathlib import Path

from credtime.errors import InputError, listing
from credtime.io._files import extension

# Words in the lists' file names, the surest first.
CELL_WORDS = ("barcode", "cell", "obs", "sample", "meta")
GENE_WORDS = ("feature", "gene", "var")

_LIST_TYPES = (".tsv", ".csv", ".txt", ".mtx_rows", ".mtx_cols")
_CONTENT = re.compile(r"((?:barcode|feature|gene|cell|count)s?|matrix|mtx)")
_GAP = re.compile(r"[_.\s]+|\b-\b")  # the sign of 'CD34-_matrix' belongs to the sample


def list_beside(matrix: Path, words: tuple[str, ...]) -> Path | None:
    """The list that has one of these words in its name, and the matrix's sample or none."""
    files = sorted(path for path in matrix.parent.iterdir() if path.name[0] != ".")
    own = _sample(matrix)
    others = [_sample(path) for path in files if extension(path) == ".mtx"]
    found: dict[Path, tuple[int, ...]] = {}
    for path in files:
        rank = _rank(path, matrix, words) if extension(path) in _LIST_TYPES else None
        sample = _sample(path)
        if rank is not None and not _is_of_another(sample, own, others):
            shared = len(set(sample) & set(own))
            found[path] = (-shared, rank, len(set(sample)) - shared, sample != own)
    best = [path for path, order in found.items() if order == min(found.values())]
    if any(_differ_in_number(_sample(best[0]), _sample(path)) for path in best):
        raise InputError(
            f"{matrix}: nothing tells which of {listing(path.name for path in best)} belongs to it. "
            "Put each sample's files in a folder of their own."
        )
    return min(best, key=lambda path: len(path.name), default=None)


def _words(path: Path) -> list[str]:
    name = re.sub(r"(\.(tsv|csv|txt))?(\.gz)?$", "", path.name.lower())
    return [word for word in _GAP.split(_CONTENT.sub(r"_\1_", name)) if word]


def _sample(path: Path) -> list[str]:
    """The words of the name that do not say what the file holds."""
    return [word for word in _words(path) if not _CONTENT.fullmatch(word)]


def _rank(path: Path, matrix: Path, words: tuple[str, ...]) -> int | None:
    """The first of the words in the name. What it shares with the matrix's, as in 'cells_x_genes', counts last."""
    unshared = " ".join(Counter(_words(path)) - Counter(_words(matrix)))
    after_prefix = path.name.removeprefix(re.sub(r"[^\W_]+$", "", commonprefix([matrix.name, path.name])))  # noqa: RUF071
    says_which = any(word in unshared for word in (*CELL_WORDS, *GENE_WORDS, *words))
    text = unshared if says_which else after_prefix.lower()
    if words == CELL_WORDS and re.search("gene|feature", text):
        return None
    return next((rank for rank, word in enumerate(words) if word in text), None)


def _is_of_another(sample: list[str], own: list[str], others: list[list[str]]) -> bool:
    foreign = set(sample) - set(own)
    fits_another = any(foreign & set(other) and len(set(sample) - set(other)) < len(foreign) for other in others)
    return fits_another or _differ_in_number(sample, own)


def _differ_in_number(one: list[str], other: list[str]) -> bool:
    """As 'd0' and 'd7' do, or 'GSM1' and 'GSM2'."""
    first, second = (
        {re.sub(r"\d+", "#", word) for word in set(these) - set(those)} for these, those in ((one, other), (other, one))
    )
    return bool(first & second)
