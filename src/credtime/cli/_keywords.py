"""From options to the library's keywords. The functions' signatures decide which option applies where."""

import inspect
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from credtime import io, tl
from credtime.cli._options import Model, Test
from credtime.cli._wording import flag
from credtime.errors import InputError, listing
from credtime.inputs.ends import name_of
from credtime.io._files import extension

_FILE_TYPES = (".csv", ".tsv", ".txt", ".xlsx")
_TOKEN = re.compile(r"""\s*"[^"]*"|\s*'[^']*'|[][(),]|[^][(),]+""")


def accepted(function: str) -> Iterable[str]:
    return inspect.signature(getattr(tl, function)).parameters


def share_out(options: Mapping[str, Any], model: str | None, test: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of the model and of the gene test. An option goes to the first that takes it, or is refused."""
    for_model, for_test = {}, {}
    for name, value in options.items():
        if model and name in accepted(model):
            for_model[name] = value
        elif test and (name in accepted(test) or name == "n_groups"):
            for_test[name] = value
        else:
            raise _misplaced(name, model, test)
    return _parsed(for_model), _parsed(for_test)


def named_starts(starts: Sequence[str], model: str, *, has_root: bool) -> dict[str, str]:
    """Each is named as an end is: ``cell_type=Stem`` is Stem. Those that would share a name keep their column."""
    if model != "trajectory":
        raise InputError(f"--start does not apply to --model {model}. It is for --model trajectory.")
    if has_root:
        raise InputError("--root gives one start, and --start one of several. Give every start with --start.")
    if len(set(starts)) < len(starts):
        raise InputError(f"--start names a start twice: {listing(starts)}. Give each once.")
    names = [name_of(start, number) for number, start in enumerate(starts, 1)]
    return {name if names.count(name) == 1 else start: start for name, start in zip(names, starts, strict=True)}


def _misplaced(name: str, model: str | None, test: str | None) -> InputError:
    chosen = [f"--{option} {value}" for option, value in (("model", model), ("test", test)) if value]
    homes = [f"--model {other}" for other in Model if model and name in accepted(other)]
    homes += [f"--test {other}" for other in Test if other != "none" and name in (*accepted(other), "n_groups")]
    return InputError(f"{flag(name)} does not apply to {' with '.join(chosen)}. It is for {', '.join(homes)}.")


def _parsed(keywords: dict[str, Any]) -> dict[str, Any]:
    for name in ("root", "use_rep"):
        if len(keywords.get(name, ())) == 1:
            keywords[name] = keywords[name][0]
    if keywords.get("branches", "").isdecimal():
        keywords["branches"] = int(keywords["branches"])
    elif "," in keywords.get("branches", ""):
        keywords["branches"] = _listed(keywords["branches"])
    if keywords.get("unspliced", "").casefold() in ("none", "false"):
        keywords["unspliced"] = False
    if "tree" in keywords:
        keywords["tree"] = _nested(keywords["tree"])
    if "branch_genes" in keywords:
        keywords["branch_genes"] = dict(map(_named_list, keywords["branch_genes"]))
    if _is_file(keywords.get("mask_var", "")):
        keywords["mask_var"] = io.read_markers(keywords["mask_var"])["genes"]
    if _is_file(keywords.get("genes", "")):
        keywords |= io.read_markers(keywords["genes"])
    elif "genes" in keywords:
        keywords["genes"] = _listed(keywords["genes"])
    return keywords


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _nested(text: str) -> list[Any]:
    """Names in round or square brackets. One that holds a bracket or a comma is put in quotes."""
    lists: list[list[Any]] = [[]]
    for token in map(str.strip, _TOKEN.findall(text.rstrip("; "))):
        if token in ("(", "["):
            lists.append([])
            lists[-2].append(lists[-1])
        elif token in (")", "]"):
            lists.pop()
        elif token not in ("", ","):
            lists[-1].append(token[1:-1] if token[0] == token[-1] in "'\"" else token)
        if not lists:
            break
    if len(lists) != 1:
        raise InputError(f"--tree {text!r} has brackets that do not match. Write it as '((Beta,Delta),Alpha)'.")
    (parts,) = lists
    return parts[0] if len(parts) == 1 and isinstance(parts[0], list) else parts


def _named_list(text: str) -> tuple[str, list[str]]:
    name, _, genes = text.partition("=")
    if not _listed(genes):
        raise InputError(f"--branch-genes {text!r} lists no genes. Write it as BRANCH=GENE,GENE.")
    return name.strip(), _listed(genes)


def _is_file(text: str) -> bool:
    return os.path.isfile(text) or extension(Path(text)) in _FILE_TYPES
