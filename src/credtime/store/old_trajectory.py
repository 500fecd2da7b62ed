"""Bring a `trajectory` of format 1 up to format 2."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from credtime.arrays import Array

_MAP = ("from_genes", "from_side", "offset")
_DEPTH_COLUMNS = 2  # which come before the nuisance design among a map's side columns
_FATE_POWER = 1.7


def trajectory_of_format_1(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Format 1 keeps each fold's map beside its curve, and has no table of the tree."""
    if record["model"] != "trajectory":
        return record
    state = dict(record["state"])
    folds = [state["folds"][str(fold)] for fold in range(len(state["folds"]))]
    maps = [_map(fold) for fold in folds]
    # A fold's own genes have no weight in its map.
    gene_folds = np.argmin([np.abs(each["from_genes"]).sum(axis=1) for each in maps], axis=0)
    recipe = {"maps": _numbered(maps), "gene_folds": gene_folds, "gene_means": np.zeros(0, np.float32)}
    recipe |= {name: state.pop(name) for name in ("adjust", "given", "expression", "gene_means") if name in state}
    fits, tables = [_fit(fold) for fold in folds], {}
    if len(state["lineages"]) > 1:
        tables["tree"], branchings = _tree(state, folds)
        fits = [fit | {"branching": branching} for fit, branching in zip(fits, branchings, strict=True)]
    shape = "loop" if state["closed"] else "tree" if tables else "line"
    if "no_trajectory" in list(record["diagnostics"]["findings"]["code"]):
        shape = "none"
    state |= {"recipe": recipe, "folds": _numbered(fits), "fate_power": _FATE_POWER, **tables}
    return {**record, **tables, "state": state, "diagnostics": {**record["diagnostics"], "shape": shape}}


def _numbered(folds: list[dict[str, Any]]) -> dict[str, Any]:
    return {str(number): fold for number, fold in enumerate(folds)}


def _map(fold: Mapping[str, Any]) -> dict[str, Any]:
    """The curve's own shift for the nuisance design becomes part of the map."""
    from_side = np.array(fold["from_side"])
    from_side[_DEPTH_COLUMNS : _DEPTH_COLUMNS + len(fold["shift"])] -= fold["shift"][:, : from_side.shape[1]]
    return {name: fold[name] for name in _MAP} | {"from_side": from_side}


def _fit(fold: Mapping[str, Any]) -> dict[str, Any]:
    fit = {name: fold[name] for name in ("means", "covariance", "prior", "edges")}
    return fit | {"noise_scale": fold["loudness"][fold["step"]], "power": fold["trust"], "size": len(fold["offset"])}


def _tree(state: Mapping[str, Any], folds: list[Mapping[str, Any]]) -> tuple[Any, list[dict[str, Array]]]:
    from credtime.models.trajectory.segments import segment_lineages, segment_of_states, segment_table
    from credtime.models.trajectory.states import States
    from credtime.models.trajectory.tree import Tree

    trees, times = [], []
    for fold in folds:
        routes, parent = [np.flatnonzero(on) for on in fold["lineages"].T], np.full(len(fold["prior"]), -1)
        for route in routes:
            parent[route[1:]] = route[:-1]
        states = States(fold["means"], fold["covariance"], fold["prior"])
        trees.append(Tree(states, parent, np.array([route[-1] for route in routes])))
        times.append(((fold["edges"][:-1] + fold["edges"][1:]) / 2)[fold["step"]])
    names = [str(name) for name in state["lineages"]]
    support = state["support"].query(f"lineages >= {len(names)}")["support"].sum()
    table = segment_table(names, np.full(len(names), support), trees, times)
    branchings = []
    for fold, tree in zip(folds, trees, strict=True):
        size = fold["prior"] @ tree.own
        odds = tree.on * np.maximum(size, size.max() / 3) ** (1 / _FATE_POWER)
        branching = {
            "when": np.eye(len(fold["edges"]) - 1, dtype=np.float32)[fold["step"]],
            "bound": odds / odds.sum(axis=1, keepdims=True),
            "leanings": np.zeros((1 + len(fold["offset"]), len(names)), np.float32),
            "segment": segment_of_states(tree, segment_lineages(table, names)),
        }
        branchings.append(branching)
    return table, branchings
