"""``control=``: the conditions of a screen, its control and its replicates."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import as_names
from credtime.arrays import Array
from credtime.errors import InputError, listing, nearest
from credtime.genes.core.screen import Screen
from credtime.inputs.samples import Grouping, is_nested, nested_columns, replicate_columns
from credtime.prepare.formula.design import Formula, column, columns_read, groups
from credtime.prepare.formula.transforms import as_groups

Control: TypeAlias = str | float | Sequence[str | float]

_NO_LABEL = ("", "na", "n/a", "<na>", "nan", "none", "unassigned")


@dataclass(frozen=True)
class ScreenInputs:
    screen: Screen
    settings: dict[str, Any]  # covariates, control and sample_key, as they were understood
    notes: list[str]


def read_screen(
    adata: AnnData, covariates: Formula | None, control: Control, sample_key: str | None, time: Array
) -> ScreenInputs:
    """Without a ``sample_key``, donors or guides are looked for. A cell with no time keeps its condition."""
    values = _condition_column(adata.obs, covariates)
    name = str(values.name)
    labels = as_groups(values)
    controls = _control_labels(list(labels.categories), control, name)
    others = [x for x in labels.categories if x not in controls and x.strip().casefold() not in _NO_LABEL]
    if not others:
        raise InputError(f"covariates: column {name!r} holds only the control, {listing(controls)}. Name another.")
    label = labels.set_categories([*controls, *others]).codes.astype(np.intp)
    assigned = label >= 0
    condition = np.maximum(label[assigned] - len(controls) + 1, 0)
    obs = adata.obs if assigned.all() else adata.obs[assigned]
    notes = [] if assigned.all() else [f"{(~assigned).sum():,} cells have no condition in {name!r}, and are left out."]
    if sample_key is None and (found := _usual_replicates(obs, name, label[assigned], time[assigned])):
        sample_key, replicate = found.name, found.groups
        notes.append(f"The groups in {sample_key!r} are the replicates. Set sample_key='' to count cells instead.")
    elif sample_key:
        replicate = groups(obs, sample_key, "sample_key")
    else:
        replicate = pd.Categorical(np.zeros(len(obs), int))
    n_replicates = len(replicate.categories)
    sample = np.full(adata.n_obs, -1)
    pairs, first, sample[assigned] = np.unique(
        label[assigned] * n_replicates + replicate.codes, return_index=True, return_inverse=True
    )
    screen = Screen((", ".join(controls), *others), sample, condition[first], *np.divmod(pairs, n_replicates))
    if sample_key and not screen.has_replicates:
        raise InputError(
            f"Every condition in {name!r} has one replicate in {sample_key!r}, so a difference could be that "
            "replicate's own. Add replicates, or set sample_key='' to count cells, for a result that holds for these "
            "samples only."
        )
    if not sample_key:
        notes.append(_what_is_covered(controls))
    settings = {"covariates": name, "control": controls, "sample_key": sample_key or None}
    return ScreenInputs(screen, settings, notes)


def _condition_column(obs: pd.DataFrame, covariates: Formula | None) -> pd.Series:
    named = as_names(covariates)
    if len(named) == 1 and named[0].casefold() in {str(name).casefold() for name in obs}:
        return column(obs, named[0], "covariates")
    read = list(dict.fromkeys(columns_read(obs, covariates, "covariates")))
    if len(read) != 1:
        raise InputError(
            f"With control=, covariates names the one column of obs that holds the conditions; found {listing(read)}. "
            "Name donors or guides with sample_key=, and join two columns into one to compare their combinations."
        )
    return column(obs, read[0], "covariates")


def _control_labels(labels: list[str], control: Control, name: str) -> list[str]:
    """Each is a label, in any letter case, or a pattern such as ``"NT*"``."""
    found: set[str] = set()
    for given in list(control) if pd.api.types.is_list_like(control) else [control]:  # type: ignore[arg-type]
        wanted = str(given)
        matches = [label for label in labels if label == wanted]
        matches = matches or [label for label in labels if label.casefold() == wanted.casefold().removesuffix(".0")]
        matches = matches or [label for label in labels if fnmatchcase(label, wanted)]
        if not matches:
            raise InputError(
                f"control={wanted!r} is not a value of the column {name!r}. Nearest: {nearest(wanted, labels)}. "
                "Several controls go in a list, or in a pattern such as 'NT*'."
            )
        found.update(matches)
    if not found:
        raise InputError(f"control is empty. Name one or more values of the column {name!r}: {listing(labels, 6)}.")
    return [label for label in labels if label in found]


def _usual_replicates(obs: pd.DataFrame, name: str, label: Array, time: Array) -> Grouping | None:
    """Replicates within a condition, such as its guides, come before those that all conditions share."""
    named = [grouping for grouping in replicate_columns(obs, label[:, None], label.max()) if grouping.name != name]
    within = [grouping for grouping in named if is_nested(grouping.groups.codes, label)]
    # A column that splits only the treated cells, such as their dose, is no replicate.
    unnamed = (g for g in nested_columns(obs, label, time, label.max() + 2) if _splits_most(g, label))
    return next(chain(within, unnamed, named), None)


def _splits_most(grouping: Grouping, label: Array) -> bool:
    """Whether it divides the control, or else most of the conditions."""
    divided = pd.Series(grouping.groups.codes).groupby(label).nunique() > 1
    return bool(divided.iloc[0] or divided.mean() > 1 / 2)


def _what_is_covered(controls: list[str]) -> str:
    if len(controls) > 1:
        return f"Each condition is one sample, and is judged by how much the {len(controls)} controls differ."
    return (
        "Cells are the replicates, so p-values cover the sampling of cells, and not what a guide or a dish adds by "
        "itself. To cover that, name guides or donors with sample_key=, or give several controls."
    )
