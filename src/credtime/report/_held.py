"""Which of the cells' metadata a page may hold. A report is made to be sent to others."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credtime.errors import InputError
from credtime.inputs.samples import grouping_kind
from credtime.prepare.formula.design import column, columns_read
from credtime.report._parts import counted, in_words
from credtime.report._results import Results
from credtime.store.slots import entries_of

CELL_NAMES = "obs_names"  # among the columns that the user names, this stands for the cells' names

# The settings that name columns: as they are, in a formula, or as "column=value".
COLUMNS = ("labels", "capture_time", "lineage_key", "age", "survival", "sample_key")
FORMULAS = ("covariates", "adjust", "batch")
CELLS = ("root", "ends", "lineage")


@dataclass(frozen=True)
class Held:
    shown: list[str]  # columns that the page has as they are
    coded: dict[str, str]  # columns whose values become "donor 1" and so on, each with that word
    n_left_out: int
    cell_names: bool

    @classmethod
    def of(cls, results: Results, named: Sequence[str]) -> "Held":
        obs = results.adata.obs
        asked = named_columns(obs, named, "columns")
        written = {name for record in results.records.values() for slot, name in entries_of(record) if slot == "obs"}
        theirs = [name for name in obs if name not in written and name != results.key]
        roles: dict[str, set[str]] = {}
        for record in results.records.values():
            for role, name in _columns_used(obs, record["settings"]):
                roles.setdefault(name, set()).add(role)
        held = [name for name in obs if name in asked or (name in theirs and name in roles)]
        coded = {name: word for name in held if name not in asked and (word := _code_word(obs[name], roles[name]))}
        return cls(
            [name for name in held if name not in coded], coded, len(set(theirs) - set(held)), CELL_NAMES in named
        )

    def in_words(self, units: str, option: str) -> str:
        """``option`` is how the reader would name more columns."""
        sentences = [f"Of the {units}' metadata, it holds {in_words([*self.shown, *self.coded], 20) or 'nothing'}."]
        if self.coded:
            word = next(iter(self.coded.values()))
            sentences.append(f"The values of {in_words(self.coded)} are replaced by numbers, as in “{word} 1”.")
        if not self.cell_names:
            sentences.append(f"The {units}' names are replaced by their rows, unless they are plain, as barcodes are.")
        if self.n_left_out:
            sentences.append(f"It leaves out {counted(self.n_left_out, 'more column')}.")
        if self.coded or self.n_left_out:
            sentences.append(f"To show a column as it is, name it in {option}.")
        return " ".join(sentences)


def named_columns(obs: pd.DataFrame, named: Sequence[str], argument: str) -> list[str]:
    return [column(obs, name, argument).name for name in named if name != CELL_NAMES]


def texts_in(setting: Any) -> Iterator[str]:
    """Each text of a setting. A ragged list, or a mapping with awkward keys, is stored as JSON."""
    if isinstance(setting, str) and setting.startswith(("[", "{")):
        with suppress(ValueError):
            setting = json.loads(setting)
    if isinstance(setting, str):
        yield setting
    elif isinstance(setting, Mapping):
        yield from texts_in(list(setting.values()))
    elif isinstance(setting, list) or (isinstance(setting, np.ndarray) and setting.dtype.kind in "OUT"):
        for item in setting:
            yield from texts_in(item)


def _columns_used(obs: pd.DataFrame, settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each setting with a column that it reads. Those that the object has lost since are passed over."""
    for role in (*COLUMNS, *FORMULAS, *CELLS):
        for text in texts_in(settings.get(role)):
            with suppress(InputError):
                if role in FORMULAS:
                    yield from ((role, column(obs, name, role).name) for name in columns_read(obs, text, role))
                elif text and (role in COLUMNS or "=" in text):
                    yield role, column(obs, text if role in COLUMNS else text.partition("=")[0].strip(), role).name


def _code_word(values: pd.Series, roles: set[str]) -> str | None:
    """What to call the groups of a column that may name people: donors, samples, and whatever was only adjusted for."""
    kind = grouping_kind(str(values.name))
    if "sample_key" in roles or kind in ("donor", "sample"):
        return kind or "donor"
    is_measured = values.dtype.kind in "fiub" and kind is None
    return None if is_measured or not roles <= {"adjust", "batch"} else kind or "group"
