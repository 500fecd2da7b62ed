"""The copy of the results from which a page is made. What is not in it cannot reach the page."""

import re
import shlex
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.labels import names_in, storable_name
from credtime.report._held import CELLS, FORMULAS, Held, texts_in
from credtime.report._redaction import HIDDEN, Redactor
from credtime.report._results import Results
from credtime.store.identity import candidates_of, lineages_of, starts_of
from credtime.store.migration import Record
from credtime.store.renaming import rename_in_results, rename_lineages, renamed_kinship
from credtime.store.responses import is_of_a_screen
from credtime.store.slots import entries_of, is_ours, resting_on
from credtime.store.text import rewritten


@dataclass(frozen=True)
class Shared:
    results: Results
    held: Held
    redactor: Redactor  # for text that is not stored: the cells' names, and a command's own notes

    @classmethod
    def of(cls, results: Results, columns: Sequence[str] = ()) -> "Shared":
        """``columns`` are those that the user has named."""
        held = Held.of(results, columns)
        redactor = Redactor(results.adata, held)
        copy = _without_other_columns(results, redactor)
        _hide_lineages(copy, results, redactor)
        for key in results.following:
            _hide_compared(copy, key, redactor)
            _hide_conditions(copy, key, redactor)
        for key in list(copy.uns):
            copy.uns[key] = _with_safe_settings(copy.uns[key], redactor)
        _hide_terms(copy, redactor)
        for key in list(copy.uns):
            copy.uns[key] = rewritten(copy.uns[key], ("notes", "message"), redactor.sentence)
        outdated = {key: redactor.sentence(why) for key, why in results.outdated.items()}
        safe = Results.of(copy, results.time_key, results.leading, results.named_unit)
        safe = replace(safe, source=results.source, outdated=outdated, metadata=(*held.shown, *held.coded))
        return cls(safe, held, redactor)


def _without_other_columns(results: Results, redactor: Redactor) -> AnnData:
    """It has no matrices, and shares all its arrays with the original."""
    adata = results.adata
    records = {key: adata.uns[key] for key in (results.key, *results.following) if is_ours(adata.uns.get(key))}
    written = {entry for record in records.values() for entry in entries_of(record)}
    kept = [name for name in adata.obs if name in (results.key, *redactor.held.shown) or ("obs", name) in written]
    columns = {name: adata.obs[name].array for name in kept} | {name: redactor.coded(name) for name in redactor.codes}
    obs = pd.DataFrame(columns, adata.obs_names, copy=False)
    varm = {name: values for name, values in adata.varm.items() if ("varm", name) in written}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of repeated names
        return AnnData(obs=obs, var=adata.var, obsm=dict(adata.obsm), varm=varm, uns=records)


def _hide_lineages(copy: AnnData, results: Results, redactor: Redactor) -> None:
    """A lineage, a start or a candidate may be named after a donor, or after the cell that was given for it."""
    if results.fit is None:
        return
    specs = texts_in([results.settings.get("root"), results.settings.get("ends")])
    hidden = [text for text in specs if redactor.cells(text) != text]
    private = {storable_name(name) for text in hidden for name in (text, text.split("=", 1)[-1].strip())}
    lineages, candidates = lineages_of(results.fit), {name: name for name in candidates_of(results.fit)}
    if redactor.private_column(str(results.settings.get("labels", ""))):
        private |= set(lineages)
        candidates = {name: f"candidate {number}" for number, name in enumerate(candidates, 1)}
    names: dict[str, str] = {}
    for word, own in (("lineage", lineages), ("start", starts_of(results.fit))):
        names |= {name: f"{word} {number}" if name in private else name for number, name in enumerate(own, 1)}
    if private & set(names):
        rename_lineages(copy, results.key, names, candidates)
    names |= candidates
    redactor.replaced |= {old: new for old, new in names.items() if old != new}
    redactor.allow(names.values())


def _hide_compared(copy: AnnData, key: str, redactor: Redactor) -> None:
    """A gene test may have been given donors as its lineages."""
    record = copy.uns[key]
    column = redactor.private_column(str(record["settings"].get("lineage_key", "")))
    if column is None:
        return
    labels = list(redactor.codes.get(column, ()))
    lost = [name for name in record["state"]["lineages"] if ", ".join(names_in(name, labels)) != name]
    codes = {label: redactor.code(column, label) for label in (*labels, *lost)}
    rename_in_results(copy, [key, *resting_on(copy, key)], codes)
    redactor.replaced |= codes
    redactor.allow(codes.values())


def _hide_conditions(copy: AnnData, key: str, redactor: Redactor) -> None:
    """Each donor may have been compared with a control. Gene sets name the conditions in their selections."""
    record = copy.uns[key]
    column = redactor.private_column(record["settings"]["covariates"]) if is_of_a_screen(record) else None
    if column is None:
        return
    code = partial(redactor.code, column)

    def selection(text: str) -> str:
        name, _, way = text.rpartition(" ")
        return text if text == "significant" else f"{code(name)} {way}" if way in ("up", "down") else code(text)

    copy.uns[key] = rewritten(record, ("condition", "control"), code)
    for name in resting_on(copy, key):
        copy.uns[name] = rewritten(copy.uns[name], ("selection",), selection)
        copy.uns[name]["settings"] = rewritten(copy.uns[name]["settings"], ("genes",), selection)
    words = shlex.split(str(record.get("command", "")))
    for option, word in pairwise([*words, ""]):
        if option.startswith("--control"):
            redactor.replaced |= {word: HIDDEN} if option == "--control" else {option: HIDDEN}


def _with_safe_settings(record: Record, redactor: Redactor) -> Record:
    """``hidden`` lists the settings that are no longer what was given."""
    settings, hidden = dict(record["settings"]), []
    lineages = dict(redactor.replaced)  # before a cell's name comes to stand for its row
    for name in (name for name in (*CELLS, *FORMULAS) if name in settings):
        given = list(texts_in(settings[name]))
        if name == "lineage" and "=" not in str(settings[name]):  # one of the fit's
            continue
        safe = list(map(redactor.cells if name in CELLS else redactor.formula, given))
        redactor.allow(safe if name in FORMULAS else [text for text in safe if "=" in text])
        if safe != given:
            settings[name] = safe[0] if len(safe) == 1 else np.array(safe, object)
            hidden.append(name)
    if "tree" in settings and "ends" in hidden:
        settings["tree"] = renamed_kinship(settings["tree"], lineages)
        hidden.append("tree")
        if "--tree" in (words := shlex.split(str(record.get("command", "")))):
            redactor.replaced[words[words.index("--tree") + 1]] = HIDDEN
    record = rewritten({**record, "settings": settings, "hidden": hidden}, ("cell",), redactor.cell)
    return rewritten(record, ("command",), redactor.command)


def _hide_terms(copy: AnnData, redactor: Redactor) -> None:
    """Where donors were compared, terms and the descriptions of patterns name them."""
    levels: dict[str, str] = {}
    for key, record in copy.uns.items():
        if shown := record.get("state", {}).get("shown"):
            labels = np.array(shown["labels"], object)
            for row, term in zip(labels, shown["terms"], strict=True):
                if name := redactor.private_column(term.partition("[")[0]):
                    levels |= {label: redactor.code(name, label) for label in row}
                    row[:] = [levels[label] for label in row]
            copy.uns[key] = {**record, "state": {**record["state"], "shown": {**shown, "labels": labels}}}
    either = "|".join(map(re.escape, sorted(levels, key=len, reverse=True)))
    pattern = re.compile(rf"(?<=in )(?:{either})(?=[,;]|$)")

    def described(text: str) -> str:
        return pattern.sub(lambda found: levels[found[0]], text) if levels else text

    def safe(value: Any) -> Any:
        value = rewritten(value, ("term", "terms"), redactor.term)
        return rewritten(value, ("description", "descriptions"), described)

    copy.uns, copy.varm = safe(copy.uns), safe(dict(copy.varm))
