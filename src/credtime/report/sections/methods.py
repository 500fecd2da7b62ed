"""How the result was made, in words for a paper. The sentences for each model and option are in glossary.toml."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from credtime import __version__
from credtime.genes.core.null import LEVEL
from credtime.labels import CLOCK, unquoted
from credtime.report._glossary import describe_method, usual_order
from credtime.report._held import CELLS
from credtime.report._parts import counted, in_words
from credtime.report._results import Results
from credtime.report._shape import shape_in_words
from credtime.report.sections.calls import arguments, call, is_masked, plain
from credtime.report.sections.conditions import references_of
from credtime.report.sections.gene_sets import among
from credtime.store.arrows import read_direction
from credtime.store.features import SUFFIX
from credtime.store.gene_tables import is_untested
from credtime.store.responses import is_of_a_screen

_THESIS = "Campbell KR (2017). Probabilistic modelling of genomic trajectories. DPhil thesis, University of Oxford."
_FDR = (
    "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach to "
    "multiple testing. Journal of the Royal Statistical Society B 57:289-300."
)
_VALUES = {"counts": "counts", "linear": "linear expression values", "log": "log expression values"}
_SAID_APART = ("key", "time_key", "key_added", "rng", "layer", "scale", "reference", "tree", "sample_key", "measured")
_IN_STATE = ("family", "dimensions")  # choices that a model makes for itself
_MOST_NAMES, _MOST_CELLS = 40, 6


@dataclass(frozen=True)
class Methods:
    paragraphs: list[str]  # the fit, then what was tested on it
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

    def cite(reference: str) -> str:
        if reference not in references:
            references.append(reference)
        return f"[{references.index(reference) + 1}]"

    models = usual_order("methods", (record["model"] for record in results.records.values()))
    in_order = sorted(results.records.items(), key=lambda item: models.index(item[1]["model"]))
    of_fit = [_opening(results, versions["credtime"])]
    of_tests: list[str] = []
    for key, record in in_order:
        method = describe_method(record["model"])
        kind = "screen" if is_of_a_screen(record) else "conditions" if key in results.condition_tests else "sentence"
        sentence = method.get(kind, method.get("sentence", ""))
        sentence = results.reworded(sentence) + (f" {cite(method['reference'])}." if "reference" in method else "")
        if record is results.fit:
            of_fit += [*_preparation(results), sentence, *_options(results, key), *_outcome(results)]
            of_tests += _interaction_tests(results)
        else:
            is_said = record["model"] == "enrichment" and sentence in of_tests  # each then says what it tested
            of_tests += [*([] if is_said else [sentence]), *_scope(results, key), *_options(results, key)]
    of_tests += _common_to_the_tests(results)
    if of_tests and any("qval" in _table_of(results, key) for key in results.records):
        of_tests.append(f"The false discovery rate was controlled at {LEVEL:.0%} {cite(_FDR)}.")
    seeds = dict.fromkeys(str(record["settings"]["rng"]) for _, record in in_order if "rng" in record["settings"])
    if seeds:
        of_fit.append(f"The random {'seed was' if len(seeds) == 1 else 'seeds were, in turn,'} {in_words(seeds)}.")
    commands = dict.fromkeys(str(r["command"]) for r in results.records.values() if "command" in r)
    return Methods(
        [" ".join(filter(None, sentences)) for sentences in (of_fit, of_tests) if sentences],
        references,
        "\n".join(commands) or None,
        "\n".join(["import credtime as ct", "", *(call(results, key, record) for key, record in in_order)]),
        in_words(f"{name} {versions[name]}" for name in sorted(versions, key=lambda name: name != "credtime")),
    )


def _opening(results: Results, version: str) -> str:
    scale = results.setting("scale") if results.fit is None else results.settings.get("scale")
    values = _VALUES.get(str(scale), "an embedding")
    data = counted(results.adata.n_obs, results.unit)
    data += f" and {counted(results.adata.n_vars, 'gene')}" if scale else ""
    data += f" (the matrix {layer})" if scale and (layer := results.setting("layer")) not in (None, "X") else ""
    tool = f"credtime {version} [1], which builds on the models of Campbell [2]"
    if results.fit is None:
        return f"We analysed {values} of {data} along the times in {results.key} with {tool}."
    if results.is_projected:
        return f"We placed {data} on a reference trajectory with {tool}. The reference was fitted as follows."
    return f"We inferred a trajectory from {values} of {data} with {tool}."


def _preparation(results: Results) -> Iterator[str]:
    fit, method = results.records[results.key], describe_method(str(results.model))
    if scale := results.settings.get("scale"):
        if scale != "log" and fit["state"].get("family") != "counts":
            yield results.reworded("Values were divided by each cell's size factor and transformed as log(1 + x).")
        genes = fit["genes"] if "genes" in fit else results.fitted_genes()
        if n_used := genes.index[genes["used"].isin([True])].nunique():
            yield f"The fit used {counted(n_used, 'gene')}."
    yield from (_as_prose(note) for note in fit["notes"] if "set aside" in note)
    if results.own("belonging") is not None and not results.settings.get("place_all"):
        yield results.reworded(method.get("selection", ""))
    if "candidates" in fit:  # a loop is not searched, and a fit of an earlier format had another search
        yield results.reworded(method.get("search", ""))


def _options(results: Results, key: str) -> Iterator[str]:
    """Every argument that is not at its default is named, whether or not the glossary has a sentence for it."""
    record = results.records[key]
    known = describe_method("any")["options"] | describe_method(record["model"].removesuffix(SUFFIX)).get("options", {})
    if record is not results.fit:
        known |= describe_method("any test")["options"]
    given = arguments(key, record)
    facts = {name: record.get("state", {}).get(name) for name in _IN_STATE} | dict(record["settings"])
    for name in dict.fromkeys([*known, *given]):
        sentence = known.get(name)
        if isinstance(sentence, Mapping):  # one for each choice, the default too
            yield results.reworded(sentence.get(str(facts.get(name)).lower(), ""))
        elif sentence is not None and (value := plain(facts.get(name))):
            yield results.reworded(sentence).replace(
                "*", _value_in_words(value, _MOST_CELLS if name in CELLS else _MOST_NAMES)
            )
        elif sentence is None and name not in _SAID_APART and given[name] is not ...:
            yield f"The option {name} was {_value_in_words(given[name])}."
    if "tree" in given:
        yield f"Which lineages are sisters was given: {'; '.join(_sisters(given['tree']))}."
    if "covariates" in record["settings"] or "survival" in record["settings"]:
        yield from (f"The reference for {name} was {level}." for name, level in references_of(record).items())
        yield _replicates(results, record["settings"].get("sample_key"))


def _replicates(results: Results, donors: str | None) -> str:
    if not donors:
        return f"Each {results.unit} was a replicate."
    count = f"{results.adata.obs[donors][results.timing.known].nunique():,} " if donors in results.adata.obs else ""
    return f"The replicates were the {count}values of {donors}."


def _outcome(results: Results) -> Iterator[str]:
    fit = results.records[results.key]
    measures = fit["diagnostics"]["measures"]
    if "rhat_max" in measures and "ess_min" in measures:
        n_draws = np.asarray(results.timing.draws).shape[1]
        chains = f"{counted(int(fit['n_chains']), 'chain')}, with {n_draws:,} draws of each time"
        yield (
            f"The posterior was sampled in {chains}. Their largest R-hat was {measures['rhat_max']:.2f} "
            f"and their smallest effective sample size {measures['ess_min']:,.0f}."
        )
    if measures.get("widening", 1) > 1:
        widened = "The 95% intervals were widened to the error measured between two halves of the genes"
        yield f"{widened}, typically by a factor of {measures['widening']:.2g}."
    if results.own("belonging") is not None and not results.settings.get("place_all"):
        count = results.outside.sum()
        left = f"This left {counted(count, 'cell')} outside, with no time and no part in any test."
        yield results.reworded(describe_method("trajectory")["belonging"])
        yield results.reworded(left if count else "No cell was left outside.")
    if read_direction(results.adata, results.key) is not None and not results.keys("direction"):
        yield describe_method("direction")["sentence"]
    if results.own(CLOCK) is not None:
        yield results.reworded(describe_method("trajectory")["ages"])
    if results.timing.lineages or fit["diagnostics"].get("shape"):
        found = "that there is no trajectory" if results.shape == "none" else shape_in_words(results, _MOST_NAMES)
        yield f"The result was {found}."
    yield f"The software's checks rated the fit “{results.verdict}”."
    findings = () if results.diagnostics is None else results.diagnostics.findings
    yield from (_as_prose(results.reworded(finding.message)) for finding in findings if finding.level != "note")


def _interaction_tests(results: Results) -> Iterator[str]:
    method = describe_method(str(results.model))
    if "test" not in method or results.is_projected or "qval" not in (genes := results.fitted_genes()):
        return
    if count := genes.index[genes["qval"].notna()].nunique():
        has_donors = "donors" in results.records[results.key]["state"]
        yield method["test"]
        yield method.get("with_donors" if has_donors else "without_donors", "")
        yield f"This test covered {counted(count, 'gene')}."


def _table_of(results: Results, key: str) -> Any:
    record = results.records[key]
    return results.varm[key] if key in results.tests else record.get("table", record.get("genes", ()))


def _scope(results: Results, key: str) -> Iterator[str]:
    """What one result was run on."""
    record, table = results.following[key], _table_of(results, key)
    if record["model"] == "enrichment":
        settings = record["settings"]
        library = f"of {settings['gene_sets']}" if "gene_sets" in settings else "of a supplied list"
        fewest, most = settings["sizes"]
        background = f", on a background of {record['n_background']:,} genes" if "n_background" in record else ""
        yield (
            f"In the {among(results, key)}, we tested the {counted(table['gene_set'].nunique(), 'set')} {library} "
            f"with {fewest:,} to {most:,} tested genes{background}."
        )
    elif key in results.tests or record["model"] == "drivers":
        tested = table[table["pval"].notna()]
        count = tested["gene"].nunique() if "gene" in tested else len(tested)
        chosen = " from a given list" if key in results.tests and is_masked(results, key) else ""
        if is_untested(table):
            yield "The values were smoothed, imputed or integrated, so genes were ranked and given no p-values."
        else:
            lineages = len(record["state"]["lineages"])
            where = f", on {counted(lineages, results.lineage_word)}" if lineages > 1 else ""
            yield f"This test covered {counted(count, 'gene')}{chosen}{where}."


def _common_to_the_tests(results: Results) -> Iterator[str]:
    tables = [_table_of(results, key) for key in (*results.tests, *results.keys("drivers"))]
    if not tables:
        return
    yield results.reworded("Genes that were constant, or seen in too few cells, were not tested.")
    held_out = np.concatenate([table["held_out"][table["pval"].notna()].to_numpy(bool) for table in tables])
    sources = describe_method("any test")["time_source"]
    if results.fit is None:
        yield sources.get(results.setting("time_source"), "")
    elif len(held_out):
        yield sources["fit" if held_out.mean() > 0.99 else "seen"]
    if any("module" in str(note) for record in results.following.values() for note in record["notes"]):
        yield "The tests allowed for modules of genes that vary together apart from time."


def _sisters(tree: list[Any]) -> Iterator[str]:
    def joined(part: Any) -> str:
        return " + ".join(map(joined, part)) if isinstance(part, list) else str(part)

    for part in tree:
        yield from _sisters(part) if isinstance(part, list) else ()
    yield in_words(map(joined, tree), _MOST_NAMES)


def _value_in_words(value: Any, most: int = _MOST_NAMES) -> str:
    if isinstance(value, str) and value.startswith(("[", "{")):  # as a ragged list is stored
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, Mapping):
        return in_words((f"{name} ({_value_in_words(item, most)})" for name, item in value.items()), _MOST_NAMES)
    if isinstance(value, list):
        if value and all(isinstance(item, bool) for item in value):
            return f"a selection of {sum(value):,}"
        return in_words((_value_in_words(item, most) for item in value), most)
    return f"{value:g}" if isinstance(value, float) else str(value)


def _as_prose(note: str) -> str:
    """A note's first sentence, without the advice that follows."""
    return unquoted(re.split(r"(?<=\.) (?=[A-Z])", note)[0])
