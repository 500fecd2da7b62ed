"""Taking donors, cells' names and other private text out of settings, terms and notes."""

import re
import shlex
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.inputs.samples import grouping_kind
from credtime.report._held import Held
from credtime.report._packs import as_labels
from credtime.symbols import gene_symbols

HIDDEN = "(hidden)"

_PLAIN_NAME = re.compile(r"[ACGTN]{8,}(?:[-_.]\d{1,3})*|cell[-_ ]?\d+", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1).)*)\1(?!\w)""")
_LEVEL = re.compile(r"(?P<variable>[^:\[\]]+)\[(?P<contrast>T\.)?(?P<level>.*?)\](?=:|$)")
_LABEL = re.compile(r"""(?P<before>obs\[(['"])(?P<column>(?:\\.|(?!\2).)*)\2\] == )(['"])(?:\\.|(?!\4).)*\4""")
_NAMED_CELL = re.compile(r"\(cell (.+)\)$")
_FOLDERS = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:|~|\.\.?)?[/\\](?:[^/\\'"]*[^/\\'"\s][/\\])+""")
_OUR_WORDS = "column value X raw counts linear log auto C T I or missing ends candidates edges clock"


class Redactor:
    """Our messages put the user's text in quotes. What is quoted stays only if the page holds it anyway."""

    def __init__(self, adata: AnnData, held: Held) -> None:
        self.adata, self.held = adata, held
        self.codes = {name: _codes(adata.obs[name], word) for name, word in held.coded.items()}
        self.replaced: dict[str, str] = {}  # the roots, ends and lineages that were changed
        self.known = set(_OUR_WORDS.split())
        self.allow([*adata.obs, *adata.var, *adata.obsm, *adata.layers, *adata.uns])
        for values in (adata.obs[name] for name in held.shown):
            self.allow(() if values.dtype.kind == "f" else values.unique())

    def allow(self, texts: Iterable[object]) -> None:
        for text in map(str, texts):
            self.known.update([text, *_words(text)])

    def coded(self, name: str) -> pd.Categorical:
        return as_labels(self.adata.obs[name]).rename_categories(self.codes[name])

    def private_column(self, text: str) -> str | None:
        """The column of donors that a name or a formula reads, even if the object has lost it."""
        for name in self.codes:
            if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE):
                return name
        present = {str(name).casefold() for name in self.adata.obs}
        names = re.findall(r"[\w.]+", _QUOTED.sub("", text))
        lost = (name for name in names if name.casefold() not in present and text.casefold() not in present)
        return next((name for name in lost if grouping_kind(name) in ("donor", "sample")), None)

    def code(self, name: str, value: str) -> str:
        """A value that no cell has any more gets the next number."""
        codes = self.codes.setdefault(name, {})
        spelt = next((known for known in codes if known.casefold() == value.casefold()), value)
        word = self.held.coded.get(name) or grouping_kind(name)
        return codes.get(value) or codes.setdefault(spelt, f"{word} {len(codes) + 1}")

    def cell(self, name: str, row: int | None = None) -> str:
        if self.held.cell_names or _PLAIN_NAME.fullmatch(name):
            return name
        row = self._rows.get(name) if row is None else row
        return HIDDEN if row is None else f"row {row + 1}"

    def cells(self, text: str) -> str:
        """A root or an end: ``"column=value"``, a gene or a cell."""
        name, is_label, value = (part.strip() for part in text.partition("="))
        if is_label and (name in self.adata.obs or text not in self._rows):
            private = self.private_column(name)
            safe = text if private is None else f"{name}={self.code(private, value)}"
        else:
            safe = text if text.casefold() in self._genes else self.cell(text)
        if safe != text:
            self.replaced[text] = safe
        return safe

    def formula(self, text: str) -> str:
        """As in ``C(patient, "Smith")``."""
        private = self.private_column(text)
        return text if private is None else _QUOTED.sub(lambda found: repr(self.code(private, found[2])), text)

    def term(self, text: str) -> str:
        """As in ``patient[T.Smith]``."""

        def level(found: re.Match[str]) -> str:
            private = self.private_column(found["variable"])
            if private is None:
                return found[0]
            return f"{self.formula(found['variable'])}[{found['contrast'] or ''}{self.code(private, found['level'])}]"

        return _LEVEL.sub(level, text) if "[" in text else self.formula(text)

    def command(self, text: str) -> str:
        return shlex.join(self.replaced.get(word) or self.formula(word) for word in shlex.split(text))

    def sentence(self, text: str) -> str:
        """A note, a finding or an error."""

        def quoted(found: re.Match[str]) -> str:
            is_argument = found.string[: found.start()].endswith(("=", "["))
            safe = self._quotation(found[2], private, is_argument)
            return found[0] if safe == found[2] else HIDDEN if safe == HIDDEN else repr(safe)

        private = max((name for name in self.codes if name in text), key=len, default=None)
        return _QUOTED.sub(quoted, _LABEL.sub(self._label, _FOLDERS.sub("", text)))

    def _label(self, found: re.Match[str]) -> str:
        """A value such as '1' may be known from elsewhere, and still tell of a column that the page does not hold."""
        is_held = found["column"] in map(str, (*self.held.shown, *self.codes))
        return found[0] if is_held else f"{found['before']}{HIDDEN}"

    def _quotation(self, text: str, private: str | None, is_argument: bool) -> str:
        if text in self.replaced:
            return self.replaced[text]
        if private is not None and text in self.codes[private]:
            return self.codes[private][text]
        if found := _NAMED_CELL.search(text):
            return f"{self._quotation(text[: found.start()].strip(), None, False)} (cell {self.cell(found[1])})"
        if (safe := self.term(text)) != text or is_argument:
            return safe
        if text in self.known or text.casefold() in self._genes:
            return text
        if text in self._rows or any(text in codes for codes in self.codes.values()):
            return self.cell(text) if text in self._rows else HIDDEN
        is_known = all(word in self.known or word.casefold() in self._genes for word in _words(text))
        return text if is_known else HIDDEN

    @cached_property
    def _genes(self) -> set[str]:
        tables = [self.adata.var] + ([] if self.adata.raw is None else [self.adata.raw.var])
        return {str(name).casefold() for var in tables for names in (var.index, gene_symbols(var)) for name in names}

    @cached_property
    def _rows(self) -> pd.Series:
        names = self.adata.obs_names
        rows = pd.Series(np.arange(len(names)), names)
        return rows if names.is_unique else rows[~names.duplicated()]


def _codes(values: pd.Series, word: str) -> dict[str, str]:
    """Numbered in the order of the column's categories, so that whoever has the data can tell which is which."""
    return {label: f"{word} {number}" for number, label in enumerate(as_labels(values).categories, 1)}


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)
