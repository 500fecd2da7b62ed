"""How the result was made: a paragraph for a paper, and the calls that make it again."""

import inspect
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from credtime import __version__, tl
from credtime.genes.core.null import LEVEL
from credtime.models.registry import Trait
from credtime.report._glossary import describe_method, usual_order
from credtime.report._parts import counted, in_words
from credtime.report._results import Results
from credtime.report._shape import shape_in_words
from credtime.report.sections.finding import reworded
from credtime.store.features import SUFFIX

_THESIS = "Campbell KR (2017). Probabilistic modelling of genomic trajectories. DPhil thesis, University of Oxford."
_FDR = (
    "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach to "
    "multiple testing. Journal of the Royal Statistical Society B 57:289-300."
)
_VALUES = {"counts": "counts", "linear": "linear expression values", "log": "log expression values"}
_MASKED = "not in mask_var"
_MOST_LETTERS = 600  # of one argument, past which the call points to where it is stored


@dataclass(frozen=True)
class Methods:
    paragraph: str
    references: list[str]
    command: str | None
    calls: str
    versions: str
    version: str = __version__

    @property
    def date(self) -> str:
        return date.today().isoformat()


def methods(results: Results) -> Methods:
    first = next(iter(results.records.values()), {})
    versions = dict(first.get("versions", {"credtime": __version__}))
    references = [
        f"The credtime developers. credtime {versions['credtime']}: single-cell pseudotime with intervals and p-values "
        "that hold. Software.",
        _THESIS,
    ]
    sentences = [_opening(results, versions["credtime"])]
    models = usual_order("methods", (record["model"] for record in results.records.values()))
    for model in models:
        method = describe_method(model)
        if "search" in method and results.fit is not None and _was_searched(results.fit):
            sentences.append(reworded(results, method["search"]))
        sentences.append(reworded(results, method.get("sentence", "")))
        if "reference" in method:
            references.append(method["reference"])
            sentences[-1] += f" [{len(references)}]."
        if model == results.model:
            sentences += _about_the_fit(results)
    if results.tests or results.keys("drivers") or results.has(Trait.INTERACTIONS):
        references.append(_FDR)
        sentences += _about_the_tests(results)
        sentences.append(f"The false discovery rate was controlled at {LEVEL:.0%} [{len(references)}].")
    commands = dict.fromkeys(str(r["command"]) for r in results.records.values() if "command" in r)
    in_order = sorted(results.records.items(), key=lambda item: models.index(item[1]["model"]))
    calls = ["import credtime as ct", "", *(_call(results, key, record) for key, record in in_order)]
    return Methods(
        " ".join(filter(None, sentences)),
        references,
        "\n".join(commands) or None,
        "\n".join(calls),
        in_words(f"{name} {versions[name]}" for name in sorted(versions, key=lambda name: name != "credtime")),
    )


def _was_searched(fit: Mapping[str, Any]) -> bool:
    """A loop is not, and a fit of an earlier format had another search."""
    return "candidates" in fit


def _opening(results: Results, version: str) -> str:
    values = _VALUES.get(results.setting("scale"), "an embedding")
    data = f"{results.adata.n_obs:,} {results.units}"
    data += f" and {results.adata.n_vars:,} genes" if results.setting("scale") else ""
    tool = f"credtime {version} [1], which builds on the models of Campbell [2]"
    if results.fit is None:
        return f"We analysed {values} of {data} along the times in {results.key} with {tool}."
    if results.is_projected:
        return f"We placed {data} on a reference trajectory with {tool}."
    return f"We inferred a trajectory from {values} of {data} with {tool}."


def _about_the_fit(results: Results) -> list[str]:
    settings, sentences = results.settings, []
    if isinstance(settings.get("root"), str):
        sentences.append(f"The root was {settings['root']}.")
    if isinstance(starts := settings.get("root"), Mapping):
        named = (f"{name} ({cells})" if isinstance(cells, str) else name for name, cells in starts.items())
        sentences.append(f"The starts were {in_words(named, 40)}.")
    if "tree" in settings:
        kinship = _newick(json.loads(settings["tree"]))
        sentences.append(f"The lineages' kinship was not inferred where it was given, as {kinship}.")
    if results.own("belonging") is not None:
        sentences.append(_about_belonging(results))
    if "covariates" in settings:
        sentences.append(f"The covariates were {settings['covariates']}.")
    if "survival" in settings:
        sentences.append("Log survival time was a covariate, with censored times imputed from a Weibull model.")
    if adjusted := settings.get("adjust") or settings.get("batch"):
        sentences.append(f"The fit was adjusted for {adjusted}.")
    # Without the advice that follows a note's first sentence.
    sentences += [
        re.split(r"(?<=\.) (?=[A-Z])", note)[0] for note in results.records[results.key]["notes"] if "set aside" in note
    ]
    if results.timing.lineages or results.records[results.key]["diagnostics"].get("shape"):
        found = "that there is no trajectory" if results.shape == "none" else shape_in_words(results, 40)
        sentences.append(f"The result was {found}.")
    return [*sentences, f"The software's checks rated the fit “{results.verdict}”."]


def _newick(tree: Any) -> str:
    return f"({', '.join(map(_newick, tree))})" if isinstance(tree, list) else str(tree)


def _about_belonging(results: Results) -> str:
    if results.settings.get("place_all"):
        return f"Every {results.unit} was given a time, however well it belonged."
    method = describe_method("trajectory")
    sentences = [method["belonging"]] if results.is_projected else [method["selection"], method["belonging"]]
    count = results.outside.sum()
    outcome = f"This left {counted(count, 'cell')} outside, with no time and no part in any test."
    return reworded(results, " ".join([*sentences, outcome if count else "No cell was left outside."]))


def _about_the_tests(results: Results) -> list[str]:
    sentences, tables = [], [results.varm[key] for key in results.tests]
    if tables and all(table["held_out"][table["pval"].notna()].mean() > 0.99 for table in tables):
        sentences.append("Genes were tested against times that were fitted without them.")
    compared = [r["settings"] for r in results.following.values() if "covariates" in r["settings"]]
    if compared:
        replicates = compared[0].get("sample_key") or f"each {results.unit}"
        sentences.append(f"Conditions ({compared[0]['covariates']}) were compared with {replicates} as the replicate.")
    return sentences


def _call(results: Results, key: str, record: Mapping[str, Any]) -> str:
    """The call with every argument that is not at its default. One that was not stored is left as "..."."""
    name = "project" if record["settings"].get("projected") else str(record["model"]).removesuffix(SUFFIX)
    if not hasattr(tl, name):
        return f"# {key!r} comes from the model {name!r}, which this version of credtime lacks."
    parameters = inspect.signature(getattr(tl, name)).parameters
    settings = {**record["settings"], "key_added": key}
    if "tree" in settings:
        settings["tree"] = json.loads(settings["tree"])
    settings.setdefault("key", settings.get("time_key", key))
    arguments = ["adata"]
    for argument, parameter in list(parameters.items())[1:]:
        if argument not in settings:
            if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD:
                arguments.append(f"{argument}=...")
        elif (value := _plain(settings[argument])) != _plain(parameter.default):
            is_pointed_to = len(repr(value)) > _MOST_LETTERS or argument in record.get("hidden", ())
            stored = "..." if argument == "tree" else f"adata.uns[{key!r}]['settings'][{argument!r}]"
            arguments.append(f"{argument}={stored if is_pointed_to else repr(value)}")
    if key in results.tests and "mask_var" not in settings and (results.varm[key]["status"] == _MASKED).any():
        arguments.append(f"mask_var=adata.varm[{key!r}]['status'] != {_MASKED!r}")
    return f"ct.tl.{name}({', '.join(arguments)})"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value
