"""The lineages that a user asks `trajectory` for, and the account of those that it found."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.data.expression import Expression
from credtime.errors import InputError, listing
from credtime.fit import Finding
from credtime.inputs.cells import Cells, find_cells
from credtime.models.trajectory.folds import Fold
from credtime.models.trajectory.lineages import AUTO_LINEAGES, MOST_LINEAGES
from credtime.models.trajectory.tree import splits

Ends: TypeAlias = str | Sequence[Cells] | Mapping[str, Cells]


def read_branches(
    adata: AnnData,
    branches: int | str,
    ends: Ends | None,
    root: Array | None,
    expression: Expression | None,
    *,
    one_line: bool,
) -> tuple[int, dict[str, Array]]:
    """The most lineages to fit, and the cells of each named end."""
    if branches != "auto" and not (isinstance(branches, int | np.integer) and 1 <= branches <= MOST_LINEAGES):
        raise InputError(f"branches={branches!r} is neither 'auto' nor a whole number from 1 to {MOST_LINEAGES}.")
    cells = {name: find_cells(adata, spec, "ends", expression) for name, spec in _by_name(ends).items()}
    if len(cells) > (MOST_LINEAGES if branches in (1, "auto") else int(branches)):
        raise InputError(f"ends names {len(cells)} end states, and branches={branches!r}. Give fewer ends.")
    for name, mask in cells.items():
        if root is not None and np.array_equal(mask, root):
            raise InputError(f"ends: {name!r} is the same cells as the root. Name cells where a lineage finishes.")
    count = max(AUTO_LINEAGES if branches == "auto" else int(branches), len(cells))
    if count > 1 and one_line:
        raise InputError("cycle= and monotone= are for one lineage. Leave out branches= and ends=.")
    return count, cells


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


def _by_name(ends: Ends | None) -> dict[str, Cells]:
    if isinstance(ends, Mapping):
        pairs = [(str(name), spec) for name, spec in ends.items()]
    else:
        specs = [] if ends is None else [ends] if isinstance(ends, str) else list(ends)
        pairs = [
            (s.split("=", 1)[-1].strip() if isinstance(s, str) else f"lineage_{i}", s) for i, s in enumerate(specs, 1)
        ]
    named = {name.replace("/", "_"): spec for name, spec in pairs}  # h5ad takes a slash for a path
    if len(named) < len(pairs):
        raise InputError(f"ends has a name twice: {listing(name for name, _ in pairs)}. Give a mapping of names.")
    return named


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
