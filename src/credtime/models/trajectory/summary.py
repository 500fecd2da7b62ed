"""The account of the lineages that were found."""

from typing import Any

import numpy as np
import pandas as pd

from credtime.errors import listing
from credtime.fit import Finding
from credtime.models.trajectory.folds import Fold
from credtime.models.trajectory.tree import splits


def describe_lineages(
    folds: list[Fold], branches: int | str, count: int, ends: list[str]
) -> tuple[list[str], dict[str, Any], list[Finding]]:
    """The lineages' names, tables of their splits and of the support for each number, and what to tell the user."""
    size, kept = folds[0].track.lineages.shape[1], [ends[i] for i in folds[0].named]
    names = [*kept, *(f"lineage_{i + 1}" for i in range(len(kept), size))]
    if count == 1:
        return [], {"lineages": []}, []
    state: dict[str, Any] = {"lineages": names}
    support = np.bincount([fold.found for fold in folds], minlength=count + 1)[1:] / len(folds)
    state["support"] = pd.DataFrame({"lineages": 1 + np.arange(count), "support": support}, index=_text(range(count)))
    votes = ", ".join(f"{i + 1} in {share:.0%}" for i, share in enumerate(support) if share)
    message = f"The data supports {size} lineage{'s' * (size > 1)}. The gene folds found {votes}."
    lost = [name for name in ends if name not in kept] if len(ends) > 1 else []
    short = branches != "auto" and size < count
    if short:
        message += f" The other {count - size} asked for held too few cells or never parted, and are left out."
    if lost:
        message += f" No lineage of its own leads to {listing(lost)}."
    divided = support[size - 1] < 0.5
    if divided:
        message += " Most folds found another number, so it is uncertain. Naming the end states (ends=) settles it."
    doubtful = short or bool(lost) or divided
    if size > 1:
        state["splits"] = _split_table(folds, names)
    return names, state, [Finding("caution" if doubtful else "note", "unsupported" if short else "lineages", message)]


def _text(numbers: range) -> list[str]:
    return [str(number + 1) for number in numbers]


def _split_table(folds: list[Fold], names: list[str]) -> pd.DataFrame:
    parents, times, earliest, latest = (np.array(part) for part in zip(*(splits(f.track) for f in folds), strict=True))
    table = {
        "parent": [names[np.bincount(column).argmax()] for column in parents.T],
        "time": times.mean(axis=0),
        "lower": earliest.min(axis=0),
        "upper": latest.max(axis=0),
    }
    return pd.DataFrame(table, index=names)
