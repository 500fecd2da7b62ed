"""Bring a record of an earlier format up to today's. The AnnData that holds it is left as it is."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from credtime.prepare.genes import assign_folds
from credtime.prepare.standardised import Scaling
from credtime.store.fingerprint import fingerprint
from credtime.store.old_trajectory import edges_of_format_2, trajectory_of_format_1

FORMAT_VERSION = 3

Record: TypeAlias = Mapping[str, Any]


def migrated(record: Record) -> Record:
    for version in range(int(record["format_version"]), FORMAT_VERSION):
        for step in STEPS[version]:
            record = step(record)
        record = {**record, "format_version": version + 1}
    return record


def _uncounted(record: Record) -> Record:
    """Format 1 does not say how many cells were fitted."""
    return {**record, "n_cells": None}


def _plain_recipe(record: Record) -> Record:
    """Format 1 keeps the genes and the nuisance design of the other models among their own state."""
    if record["model"] not in ("ouija", "mfa", "phenopath", "cgplvm"):
        return record
    state = dict(record["state"])
    expression = state.pop("expression")
    names = pd.Index(expression["genes"])
    recipe = {
        "adjust": state.pop("adjust"),
        "expression": expression,
        "gene_folds": assign_folds(names, np.arange(len(names)), int(record["settings"]["rng"])),
        "gene_means": np.zeros(len(names), np.float32),
        "keep_counts": state.get("family") == "counts",
        "maps": {},
        "given": [],
    }
    return {**record, "state": state | {"recipe": recipe}}


def _pseudogp_recipe(record: Record) -> Record:
    """Format 1's `pseudogp` has no recipe, and names the columns of its embeddings itself."""
    if record["model"] != "pseudogp":
        return record
    state = dict(record["state"])
    given = [str(key) for key in state.pop("embeddings")]
    column = state.pop("column")
    recipe = {
        "adjust": {"formula": "", "names": [], "centre": np.zeros(0)},
        "gene_folds": np.zeros(0, np.int64),
        "gene_means": np.zeros(0, np.float32),
        "maps": {},
        "given": given,
        "columns": {key: column[state["source"] == source] for source, key in enumerate(given)},
    }
    return {**record, "state": state | {"recipe": recipe}}


def _centred_conditions(record: Record) -> Record:
    """Format 1's `phenopath` and `cgplvm` read the nuisance columns before they are centred."""
    if record["model"] not in ("phenopath", "cgplvm"):
        return record
    state = dict(record["state"]) | {name: record["settings"].get(name) for name in ("sample_key", "capture_time")}
    moved = np.zeros(len(state["scaling"]["centre"]))
    moved[: len(state["adjust_sd"])] = state["recipe"]["adjust"]["centre"] / state["adjust_sd"]
    state["scaling"] = {**state["scaling"], "centre": state["scaling"]["centre"] - moved}
    if "donors" in state:
        shared = np.array(state["donors"]["shared"])
        shared[0] += moved[: len(shared) - 1] @ shared[1:]
        state["donors"] = {**state["donors"], "shared": shared}
    return {**record, "state": state}


def _mfa_batches(record: Record) -> Record:
    """Format 1's `mfa` takes the nuisance columns out of each gene before the loadings read it."""
    if record["model"] != "mfa":
        return record
    state, loadings = dict(record["state"]), record["state"]["loadings"]
    shifts = {}
    for name in {"scaling", "positive"} & state.keys():
        scaling = Scaling(**state[name])
        shifts[name] = (scaling.shift[1:] * scaling.inverse_sd).T
        state[name] = {"shift": scaling.shift[:1], "sd": scaling.sd, "centre": np.zeros(0)}
    if "positive" in shifts:
        shifts["scaling"][: len(shifts["positive"])] = shifts["positive"]
    by_value = loadings["by_value"]
    state["loadings"] = {
        **loadings,
        "by_batch": by_value[..., None] * shifts["scaling"][: by_value.shape[1], None, None],
    }
    return {**record, "state": state | {"signs": np.zeros((0, 1 + len(state["lineages"])))}}


def _ouija_modalities(record: Record) -> Record:
    """Format 1's `ouija` has one modality, and does not widen its intervals."""
    if record["model"] != "ouija":
        return record
    state = dict(record["state"])
    old = state.pop("panel")
    panel = {"family": state["family"], "unit": old["unit"], "effect": old["effect"]}
    return {**record, "state": state | {"panels": {"0": panel}, "modalities": {}, "widening": 1.0}}


def _unmarked(record: Record) -> Record:
    """Format 2 has no id, and marks neither cells nor genes. Its id is made from numbers that no other step changes."""
    own = record["diagnostics"]["measures"] if "n_chains" in record else record.get("state", {})
    empty = ["state/recipe/maps"] * ("n_chains" in record) + ["state/modalities"] * (record["model"] == "ouija")
    return {**record, "id": fingerprint(own), "unmarked": True, "empty": empty}


# From each format to the next, in this order. A step is given every record, and returns a new one or the same.
STEPS: Mapping[int, list[Callable[[Record], Record]]] = {
    1: [
        _uncounted,
        trajectory_of_format_1,
        _plain_recipe,
        _pseudogp_recipe,
        _centred_conditions,
        _mfa_batches,
        _ouija_modalities,
    ],
    2: [_unmarked, edges_of_format_2],
}
