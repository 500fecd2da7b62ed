"""The columns of ``obs`` that name donors, samples and batches, found by their conventional names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.numerics.groups import group_means
from credtime.prepare.formula.grammar import MOST_COLUMNS, quote
from credtime.prepare.formula.transforms import as_groups, with_missing

# From the unit that best serves as a replicate to the one that serves worst.
_WORDS = {
    "donor": "donor|patient|subject|individual|indiv|ind|participant|animal|mouse|rat|fish|embryo|cell ?line",
    "sample": "sample|biosample|specimen|orig ?ident|library|replicate|rep|biorep|hash|hashtag|hto",
    "batch": "(?:seq)?batch|plate|lane|run|chip|pool|channel|flow ?cell|experiment|data ?set|study|chemistry",
}
_ENDING = r"s?(?: ?(?:id|ids|name|label|number|num|no|nr|code|key|index|idx|uuid|accession|info|\d))*"
_NAMES = {kind: re.compile(rf"(?:^| )(?:{words}){_ENDING}$") for kind, words in _WORDS.items()}
# "cluster_sample" and "cells_per_batch" end like the name of a grouping, and are something else.
_DERIVED = re.compile(r"\b(?:cluster|leiden|louvain|(?:cell)?type|state|lineage|n|num|per|by|in|is|pct|percent)s?\b")
_CONTROL = re.compile(
    r"(?<![a-z])(?:control|ctrl|ctl|wt|wild.?type|un(?:treated|stim\w*)|mock|vehicle|dmso|sham|healthy|nt|ntc)(?![a-z])",
    re.IGNORECASE,
)
_FEWEST_IN_A_BATCH = 5


@dataclass(frozen=True)
class Grouping:
    """A column that names donors, samples or batches."""

    name: str
    kind: str  # "donor", "sample" or "batch"
    groups: pd.Categorical  # cells with no value form a group of their own
    formula: str  # the term that gives these groups in `design`

    @property
    def n_groups(self) -> int:
        return len(self.groups.categories)


def batch_columns(obs: pd.DataFrame) -> list[Grouping]:
    """What to adjust for by default: the finest groupings, without those that they imply.

    Samples of which just one is a control, such as "ctrl" and "stim", are the conditions of the experiment.
    """
    room = min(MOST_COLUMNS, len(obs) / _FEWEST_IN_A_BATCH)
    chosen: list[Grouping] = []
    for grouping in sorted(groupings(obs), key=lambda grouping: -grouping.n_groups):
        implied = any(is_nested(finer.groups.codes, grouping.groups.codes) for finer in chosen)
        is_condition = grouping.kind == "sample" and named_control(grouping.groups.categories) is not None
        if not implied and not is_condition and grouping.n_groups <= room:
            chosen.append(grouping)
            room -= grouping.n_groups
    return chosen


def named_control(labels: Iterable[str]) -> int | None:
    """The position of the one label that is a usual word for a control."""
    found = [at for at, label in enumerate(labels) if _CONTROL.search(str(label))]
    return found[0] if len(found) == 1 else None


def replicate_columns(obs: pd.DataFrame, covariates: Array, n_terms: int | None = None) -> list[Grouping]:
    """What can serve as the replicates of a design's matrix, best first.

    A column that only restates the condition cannot, and nor can batches that are shared between conditions.
    """
    condition = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(covariates), index=False))[0]
    found = []
    for grouping in groupings(obs):
        codes = grouping.groups.codes
        n_samples = len(pd.unique(condition * grouping.n_groups + codes))
        restates = n_samples <= (n_terms or covariates.shape[1]) + 1
        if not restates and (grouping.kind != "batch" or is_nested(codes, condition)):
            found.append(grouping)
    return sorted(found, key=lambda grouping: (list(_WORDS).index(grouping.kind), -grouping.n_groups))


def nested_columns(obs: pd.DataFrame, condition: Array, time: Array, fewest: int) -> list[Grouping]:
    """Columns of any name that divide each condition into groups of its own, as donors and guides do; finest first.

    So does a label such as "Beta_treated", but its groups lie at different times, where replicates overlap.
    """
    timed = np.isfinite(time)

    def scatter(codes: Array) -> float:
        return float(np.square(time[timed] - group_means(time[timed, None], codes[timed])[codes[timed], 0]).sum())

    found = []
    for name in obs.columns[~obs.columns.duplicated(keep=False)]:
        values = obs[name]
        if not _holds_labels(values) or not fewest <= values.nunique() <= len(obs) / _FEWEST_IN_A_BATCH:
            continue
        grouping = _grouping(str(name), "donor", values)
        codes = grouping.groups.codes.astype(np.intp)
        if is_nested(codes, condition) and scatter(codes) > scatter(condition) / 2:
            found.append(grouping)
    return sorted(found, key=lambda grouping: -grouping.n_groups)


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether cells with the same ``inner`` code always have the same ``outer`` one."""
    outer_of = np.empty(int(inner.max()) + 1, outer.dtype)
    outer_of[inner] = outer
    return bool((outer_of[inner] == outer).all())


def groupings(obs: pd.DataFrame) -> list[Grouping]:
    found = []
    for name in obs.columns[~obs.columns.duplicated(keep=False)]:
        if not (kind := grouping_kind(str(name))) or not _holds_labels(values := obs[name]):
            continue
        grouping = _grouping(str(name), kind, values)
        if 2 <= grouping.n_groups <= len(obs) / 2:
            found.append(grouping)
    return found


def grouping_kind(name: str) -> str | None:
    """``"donor"``, ``"sample"`` or ``"batch"``, if a column of this name holds those."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()
    if _DERIVED.search(words):
        return None
    return next((kind for kind, pattern in _NAMES.items() if pattern.search(words)), None)


def _grouping(name: str, kind: str, values: pd.Series) -> Grouping:
    term = quote(name)
    if values.isna().any():
        term = f"or_missing({term})"
    elif values.dtype.kind in "fiu":
        term = f"C({term})"
    return Grouping(name, kind, with_missing(as_groups(values)), term)


def _holds_labels(values: pd.Series) -> bool:
    if values.dtype.kind == "O" and not isinstance(values.dtype, pd.CategoricalDtype):
        return all(map(pd.api.types.is_scalar, values.iloc[:100]))
    if values.dtype.kind != "f":
        return values.dtype.kind != "b"
    numbers = values.dropna().to_numpy(float)
    return bool(np.isfinite(numbers).all() and (numbers == np.round(numbers)).all())
