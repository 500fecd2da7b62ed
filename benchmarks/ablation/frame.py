"""Score inputs with and without each rule, and set the difference beside the noise of seeds."""

import hashlib
import importlib
import pickle
import pkgutil
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import credtime
from benchmarks.ablation.switches import Switch, switched

Scores = Mapping[str, float]

SMALLEST_LOSS = 0.005  # measures are shares and correlations, and even where seeds agree, less than this is no loss
SMALLEST_LOSS_ON_ONE = 0.05
CHECKSUM = "checksum"  # no measure: a score may hold this number, so that a change too small to score still shows


class Loss(float):
    """A score of which less is better."""


@dataclass(frozen=True)
class Input:
    name: str  # "suite/input". Scores are averaged within a suite
    build: Callable[[int], Any]  # the data for a seed
    score: Callable[[Any, int], Scores]  # it must leave the data as it is
    components: Callable[[Any, int], np.ndarray] | None = None  # what `Recipe.learn` makes of the data


@dataclass(frozen=True)
class Rule:
    name: str  # "part: what the rule does"
    switches: Sequence[Switch]
    on: str  # a pattern for the start of the names of the inputs that it can touch
    in_recipe: bool = False  # it acts through the components, so the fit is spared where those stay the same


def together(name: str, rules: Sequence[Rule], pattern: str) -> Rule:
    """The rules whose names match, as one: each may seem idle only because another stands in for it."""
    group = [rule for rule in rules if re.search(pattern, rule.name)]
    switches = [switch for rule in group for switch in rule.switches]
    on = "|".join(dict.fromkeys(rule.on for rule in group))
    return Rule(name, switches, on, all(rule.in_recipe for rule in group))


def listed(name: str) -> list[Any]:
    """The ``RULES`` or the ``INPUTS`` of all files in this package."""
    files = [file.name for file in pkgutil.iter_modules([str(Path(__file__).parent)]) if file.name != "__main__"]
    return [each for file in files for each in getattr(importlib.import_module(f"{__package__}.{file}"), name, [])]


def measure(rules: Sequence[Rule], inputs: Sequence[Input], n_seeds: int) -> pd.DataFrame:
    """A row for each rule, input, seed and measure, with the score ``on`` and ``off``."""
    for rule in rules:
        with switched(rule.switches):  # fails now if the code has moved on
            pass
    rows = []
    for each in inputs:
        wanted = [rule for rule in rules if re.match(rule.on, each.name)]
        for seed in range(n_seeds):
            trial, results = _Trial(each, seed), {}
            for rule in wanted:
                results[rule.name] = trial.scores(rule)
                rows += _rows(rule, each, seed, trial.scores(None), results[rule.name])
            # Where a rule that is not cheap to check left the first seed's scores as they were, it is idle.
            wanted = [r for r in wanted if seed or r.in_recipe or not _same(results[r.name], trial.scores(None))]
    return pd.DataFrame(rows, columns=["rule", "suite", "input", "seed", "measure", "sign", "on", "off"])


def compared(rows: pd.DataFrame) -> pd.DataFrame:
    """For each rule, suite and measure, the mean over the inputs that the rule touches, and its standard error."""
    by_input = _by_input(rows)
    groups = by_input.groupby(["rule", "suite", "measure"], sort=False)
    table = groups[["on", "off", "loss"]].mean().assign(inputs=groups.size())
    table["noise"] = np.sqrt(groups["variance"].sum()) / table["inputs"]
    return table.reset_index()


def verdicts(rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """For each rule, the surest loss without it: of a suite, or else of one input.

    It counts from two standard errors, or for one input, of which there are many, from four.
    """
    suites, inputs = compared(rows), _by_input(rows)
    suites["sureness"] = suites["loss"] / np.maximum(2 * suites["noise"], SMALLEST_LOSS)
    inputs["noise"] = np.sqrt(inputs["variance"])
    inputs["sureness"] = inputs["loss"] / np.maximum(4 * inputs["noise"], SMALLEST_LOSS_ON_ONE)
    for name, own in rows.groupby("rule", sort=False):
        of_suites, of_inputs = (x[x["rule"] == name].sort_values("sureness") for x in (suites, inputs))
        row = {"rule": name, "touched": f"{of_inputs['input'].nunique()} of {own['input'].nunique()}"}
        if not len(of_suites):
            yield row | {"verdict": "idle"}
            continue
        worst, where = of_suites.iloc[-1], "suite"
        if worst["sureness"] <= 1 < of_inputs["sureness"].iloc[-1]:
            worst, where = of_inputs.iloc[-1], "input"
        row |= {"verdict": "needed" if worst["sureness"] > 1 else "noise", "where": worst[where]}
        row |= worst[["measure", "on", "off", "noise"]].to_dict()
        best = of_suites.iloc[0]
        gain = f"{best['suite']} {best['measure']} {best['on']:.3f} → {best['off']:.3f}"
        yield row | {"better without": gain if best["sureness"] < -1 else ""}


def _by_input(rows: pd.DataFrame) -> pd.DataFrame:
    """The means over seeds of the inputs that a rule touches, and the variance that seeds give their difference."""
    rows = rows.dropna(subset=["on", "off"])
    touched = (rows["on"] != rows["off"]).groupby([rows["rule"], rows["input"]]).transform("any")
    rows = rows[touched].assign(loss=lambda rows: rows["sign"] * (rows["on"] - rows["off"]))
    groups = rows.groupby(["rule", "suite", "input", "measure"], sort=False)
    table = groups[["on", "off", "loss"]].mean()
    table["variance"] = groups["loss"].var().fillna(0) / groups.size()
    return table.reset_index()


def _rows(rule: Rule, each: Input, seed: int, on: Scores, off: Scores) -> list[tuple[Any, ...]]:
    start = rule.name, each.name.partition("/")[0], each.name, seed
    signs = {name: -1 if isinstance(score, Loss) else 1 for name, score in on.items() if name != CHECKSUM}
    return [(*start, name, sign, on[name], off.get(name, np.nan)) for name, sign in signs.items()]


def _same(first: Scores, second: Scores) -> bool:
    return pd.Series(first, dtype=float).equals(pd.Series(second, dtype=float))


class _Trial:
    """One input at one seed. Its data is built only if a score is not yet in the cache."""

    def __init__(self, each: Input, seed: int) -> None:
        self.input, self.seed, self.data = each, seed, cache(partial(each.build, seed))

    def scores(self, rule: Rule | None) -> Scores:
        switches = [] if rule is None else list(rule.switches)
        if rule and rule.in_recipe and self.input.components and self._digest(switches) == self._digest([]):
            switches = []
        return self._cached(self._score, switches)

    def _digest(self, switches: list[Switch]) -> str:
        return self._cached(self._components, switches)

    def _components(self, data: Any) -> str:
        try:
            return hashlib.sha256(np.ascontiguousarray(self.input.components(data, self.seed))).hexdigest()
        except credtime.InputError as error:
            return str(error)

    def _score(self, data: Any) -> Scores:
        try:
            return {**self.input.score(data, self.seed), "accepted": 1.0}
        except (credtime.InputError, np.linalg.LinAlgError):
            return {"accepted": 0.0}

    def _cached(self, work: Callable[[Any], Any], switches: list[Switch]) -> Any:
        key = repr((work.__name__, self.input.name, self.seed, switches))
        path = _cache_folder() / hashlib.sha256(key.encode()).hexdigest()
        if not path.exists():
            data = self.data()
            with switched(switches):
                path.write_bytes(pickle.dumps(work(data)))
        return pickle.loads(path.read_bytes())


@cache
def _cache_folder() -> Path:
    """One for each state of the product, and of the files that make inputs."""
    benchmarks = [path for path in Path(__file__).parents[1].rglob("*.py") if "\nRULES" not in path.read_text()]
    files = sorted([*Path(credtime.__file__).parent.rglob("*.py"), *benchmarks])
    state = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
    folder = Path(tempfile.gettempdir()) / "credtime-benchmarks" / f"ablation-{state}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
