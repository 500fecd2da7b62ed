"""The calls that make the results again."""

import inspect
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from credtime import tl
from credtime.report._results import Results
from credtime.store.features import SUFFIX

_MASKED = "not in mask_var"
_MOST_LETTERS = 600  # of one argument, past which the call points to where it is stored


def function_of(record: Mapping[str, Any]) -> str:
    return "project" if record["settings"].get("projected") else str(record["model"]).removesuffix(SUFFIX)


def arguments(key: str, record: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not at their defaults. One that is needed, and was not stored, is ``...``."""
    if not hasattr(tl, function_of(record)):
        return {}
    parameters = inspect.signature(getattr(tl, function_of(record))).parameters
    settings = {**record["settings"], "key_added": key}
    if "tree" in settings:
        settings["tree"] = json.loads(settings["tree"])
    settings.setdefault("key", settings.get("time_key", key))
    given: dict[str, Any] = {}
    for name, parameter in list(parameters.items())[1:]:
        if name not in settings:
            if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD:
                given[name] = ...
        elif (value := plain(settings[name])) != plain(parameter.default):
            given[name] = value
    return given


def call(results: Results, key: str, record: Mapping[str, Any]) -> str:
    function = function_of(record)
    if not hasattr(tl, function):
        return f"# {key!r} comes from the model {function!r}, which this version of credtime lacks."
    texts = ["adata"]
    for name, value in arguments(key, record).items():
        text = "..." if value is ... else repr(value)
        if len(text) > _MOST_LETTERS or name in record.get("hidden", ()):
            text = "..." if name == "tree" else f"adata.uns[{key!r}]['settings'][{name!r}]"
        texts.append(f"{name}={text}")
    if key in results.tests and "mask_var" not in record["settings"] and is_masked(results, key):
        texts.append(f"mask_var=adata.varm[{key!r}]['status'] != {_MASKED!r}")
    return f"ct.tl.{function}({', '.join(texts)})"


def is_masked(results: Results, key: str) -> bool:
    return bool((results.varm[key]["status"] == _MASKED).any())


def plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value
