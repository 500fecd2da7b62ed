"""Bring a `trajectory` of an earlier format up to the next."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import by_number, in_order
from credtime.engine.grid import middles
from credtime.labels import ROOT, TRUNK, segment_name
from credtime.models.trajectory.edges import single_edge

_MAP = ("from_genes", "from_side", "offset")
_DEPTH_COLUMNS = 2  # which come before the nuisance design among a map's side columns
_FATE_POWER = 1.7


def trajectory_of_format_1(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Format 1 keeps each fold's map beside its curve, and has no table of the tree."""
    if record["model"] != "trajectory":
        return record
    state = dict(record["state"])
    folds = in_order(state["folds"])
    maps = [_map(fold) for fold in folds]
    # A fold's own genes have no weight in its map.
    gene_folds = np.argmin([np.abs(each["from_genes"]).sum(axis=1) for each in maps], axis=0)
    recipe = {"maps": by_number(maps), "gene_folds": gene_folds, "gene_means": np.zeros(0, np.float32)}
    recipe |= {name: state.pop(name) for name in ("adjust", "given", "expression", "gene_means") if name in state}
    fits, tables = [_fit(fold) for fold in folds], {}
    if len(state["lineages"]) > 1:
        tables["tree"], branchings = _tree(state, folds)
        fits = [fit | {"branching": branching} for fit, branching in zip(fits, branchings, strict=True)]
    shape = "loop" if state["closed"] else "tree" if tables else "line"
    if "no_trajectory" in list(record["diagnostics"]["findings"]["code"]):
        shape = "none"
    state |= {"recipe": recipe, "folds": by_number(fits), "fate_power": _FATE_POWER, **tables}
    return {**record, **tables, "state": state, "diagnostics": {**record["diagnostics"], "shape": shape}}


def _map(fold: Mapping[str, Any]) -> dict[str, Any]:
    """The curve's own shift for the nuisance design becomes part of the map."""
    from_side = np.array(fold["from_side"])
    from_side[_DEPTH_COLUMNS : _DEPTH_COLUMNS + len(fold["shift"])] -= fold["shift"][:, : from_side.shape[1]]
    return {name: fold[name] for name in _MAP} | {"from_side": from_side}


def _fit(fold: Mapping[str, Any]) -> dict[str, Any]:
    fit = {name: fold[name] for name in ("means", "covariance", "prior", "edges")}
    return fit | {"noise_scale": fold["loudness"][fold["step"]], "power": fold["trust"], "size": len(fold["offset"])}


def _tree(state: Mapping[str, Any], folds: list[Mapping[str, Any]]) -> tuple[pd.DataFrame, list[dict[str, Array]]]:
    """The segments are the groups of lineages that share states in the first fold, and the forks are the splits."""
    names = np.array([str(name) for name in state["lineages"]])
    splits = state["splits"]
    support = state["support"].query(f"lineages >= {len(names)}")["support"].sum()
    groups = np.array(sorted({tuple(on) for on in folds[0]["lineages"]} | {(True,) * len(names)}, reverse=True))
    time = middles(folds[0]["edges"])[folds[0]["step"]]
    rows: dict[str, dict[str, Any]] = {}
    for number, group in enumerate(groups):
        name = segment_name(list(names[group]), [*rows, *names]) if number else TRUNK
        above = [segment for segment, other in zip(rows, groups, strict=False) if other[group].all()]
        start, lower, upper = [rows[above[-1]]["end"] if above else 0.0] * 3
        end = max(time[(folds[0]["lineages"] == group).all(axis=1)].max(initial=0), start)
        if group.sum() == 1 and name in splits.index:
            lower = min(splits.at[name, "lower"], start)
            upper = max(splits.at[name, "upper"], start)
        rows[name] = {"parent": above[-1] if above else "", "lineages": ", ".join(names[group]), "start": start}
        rows[name] |= {"end": end, "start_lower": lower, "start_upper": upper, "support": support if above else 1.0}
    branchings = []
    for fold in folds:
        on = fold["lineages"]
        size = fold["prior"] @ (on & (on.sum(axis=1, keepdims=True) == 1))
        odds = on * np.maximum(size, size.max() / 3) ** (1 / _FATE_POWER)
        branching = {
            "when": np.eye(len(fold["edges"]) - 1, dtype=np.float32)[fold["step"]],
            "bound": odds / odds.sum(axis=1, keepdims=True),
            "leanings": np.zeros((1 + len(fold["offset"]), len(names)), np.float32),
            "segment": np.where(on.astype(int) @ ~groups.T > 0, np.inf, groups.sum(axis=1)).argmin(axis=1),
        }
        branchings.append(branching)
    return pd.DataFrame.from_dict(rows, "index").rename_axis("segment"), branchings


def edges_of_format_2(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Format 2 has a table only for a tree or a line, and names no nodes."""
    if record["model"] != "trajectory":
        return record
    if "tree" not in record:
        edges = single_edge(closed=bool(record["state"]["closed"]))
    else:
        tree = record["tree"].reset_index(names="segment").astype({"segment": str, "parent": str, "lineages": str})
        forks = {name: f"fork {number}" for number, name in enumerate(tree["parent"].unique()[1:], 1)}
        nodes = {"": ROOT} | dict(zip(tree["segment"], tree["segment"], strict=True)) | forks
        edges = pd.DataFrame({"from": tree["parent"].map(nodes), "to": tree["segment"].map(nodes)})
        edges = edges.join(tree.drop(columns="parent")).rename(index=str)
        edges.insert(4, "routes", edges["lineages"])
    return {**record, "edges": edges, "state": {**record["state"], "edges": edges}}
