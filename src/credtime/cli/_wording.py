"""The library's messages name Python's keywords and functions. Here they become options and commands."""

import inspect
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from credtime.cli import _commands
from credtime.cli._options import YES_OR_NO, Model

_RENAMED = {"rng": "--seed", "key_added": "--key", "genes": "--markers"}
_LISTS = ("genes", "mask_var")  # these may name a file
_KEYWORDS = {name for command in (_commands.run, _commands.genes) for name in inspect.signature(command).parameters}
_QUOTED = r"""'[^']*'|"[^"]*\""""
_ARGUMENT = re.compile(
    rf"""(?<!\w)(?:{_QUOTED})  # the user's own text, which stays as it is
    |(?<![\w.\-/])(?P<keyword>\w+)=(?P<value>{_QUOTED}|\[[^\]]*\]|\([^)]*\)|-?\w+(?:\.\d+)?)?(?:\ \(--[^)]*\))?""",
    re.VERBOSE,
)
_FUNCTIONS = {
    **{f"ct.tl.{model}": f"--model {model}" for model in Model},
    **{f"ct.tl.{test}": f"--test {test}" for test in ("switchde", "trends", "drivers")},
    "Run ct.tl.trajectory": "Use 'credtime run'",
    "ct.tl.project": "'credtime project'",
}
_FUNCTION = re.compile("|".join(map(re.escape, _FUNCTIONS)))
_OUTSIDE = re.compile(r"take adata\[adata\.obs\[.*?\]\.isna\(\)\]\.copy\(\)")


def flag(keyword: str) -> str:
    return _RENAMED.get(keyword, "--" + keyword.replace("_", "-"))


def as_typed(command: str, options: Mapping[str, Any]) -> str:
    """The command that repeats a run. It is stored with the result, so it names no folder and no host."""
    defaults = inspect.signature(getattr(_commands, command)).parameters
    words = ["credtime", command]
    for name, value in options.items():
        if name in ("out", "overwrite", "scheduler") or value == defaults[name].default:
            continue
        for item in value if isinstance(value, list) else [value]:
            parts = item if isinstance(item, tuple) else [item]
            is_path = name in ("source", "obs", "gene_sets", "reference") or (name in _LISTS and os.path.isfile(item))
            texts = [Path(part).absolute().name if is_path else str(part) for part in parts]
            if isinstance(item, bool):
                words.append(flag(name if item else f"no_{name}"))
            else:
                words += texts if name == "source" else [flag(name), *texts]
    return shlex.join(words)


def as_options(message: str) -> str:
    subject, colon, rest = message.partition(": ")
    if colon and subject in _KEYWORDS:
        message = f"{flag(subject)}: {rest}"
    message = _OUTSIDE.sub("take the cells with no time in cells.csv", message)
    message = message.replace("tree=[['Beta', 'Delta'], 'Alpha']", "tree='((Beta,Delta),Alpha)'")
    return _FUNCTION.sub(lambda found: _FUNCTIONS[found[0]], _ARGUMENT.sub(_as_option, message))


def _as_option(found: re.Match[str]) -> str:
    keyword, value = found["keyword"], found["value"]
    if keyword not in _KEYWORDS and keyword not in _RENAMED:
        return found[0]
    if value in (None, "True"):
        return flag(keyword)
    if value == "False" and keyword in YES_OR_NO:
        return flag(f"no_{keyword}")
    if value in ("False", "None"):
        return f"no {flag(keyword)}"
    if value.startswith("[") and keyword in ("branches", "genes"):
        return f"{flag(keyword)} {','.join(re.findall(_QUOTED, value))}"
    if value.startswith("["):
        return " ".join(f"{flag(keyword)} {item}" for item in re.findall(_QUOTED, value)) or flag(keyword)
    return f"{flag(keyword)} {value.strip('()').replace(',', '') if value.startswith('(') else value}"
