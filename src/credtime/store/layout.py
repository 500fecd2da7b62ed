"""Where to draw a stored tree and its cells: over time, and on a map that pulls the lineages apart."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.prepare.sampling import name_hash
from credtime.store.records import find_record, read_record
from credtime.store.slots import own_entry, own_fates

_BEND = 0.06  # the time over which a segment moves from its parent's height to its own
_THICKNESS = 0.11  # sd of the cells about their segment, where lineages are 1 apart
_FAN = 2.6  # radians between the outermost lineages on the map
_SHORTEST = 0.25  # of a segment on the map, where all time is 1
_MAP_SCATTER = 0.022


class TreeLayout(NamedTuple):
    """Time runs along x. The lineages end at the heights 0, -1, -2 and so on."""

    curves: dict[str, Array]  # for each segment, steps × (time, height)
    tips: dict[str, Array]  # for each lineage, the time and height of its end
    points: Array  # the cells × (time, height)


def has_tree(adata: AnnData, key: str) -> bool:
    return len((find_record(adata, key) or {}).get("tree", ())) > 1 and own_fates(adata, key) is not None


def tree_layout(adata: AnnData, key: str, cells: Array) -> TreeLayout:
    """The tree over time, with the cells at these positions."""
    record = read_record(adata, key)
    if "tree" not in record or own_fates(adata, key) is None:
        raise InputError(
            f"The fit under {key!r} has no tree: it is a loop, or was made with branches=1. Use ct.pl.trajectory."
        )
    tree, time = record["tree"], adata.obs[key].to_numpy()[cells]
    height = _heights(tree)

    def along(segment: str, when: Array) -> Array:
        parent, start, end = tree.loc[segment, ["parent", "start", "end"]]
        if not parent:
            return np.full(len(when), height[segment])
        moved = np.clip((when - start) / max(min(_BEND, end - start), 1e-6), 0, 1)
        return along(parent, when) + (height[segment] - height[parent]) * moved**2 * (3 - 2 * moved)

    curves = {}
    for segment, row in tree.iterrows():
        when = np.union1d(np.linspace(row["start"], min(row["start"] + _BEND, row["end"]), 12), row["end"])
        curves[segment] = np.column_stack([when, along(segment, when)])
    segments, heights = _segments(adata, key, tree, cells), np.zeros(len(cells))
    for segment in tree.index:
        heights[segments == segment] = along(segment, time[segments == segment])
    tips = {name: np.array([tree.at[name, "end"], height[name]]) for name in adata.obsm[f"{key}_fates"]}
    return TreeLayout(curves, tips, np.column_stack([time, heights + _THICKNESS * _scatter(adata, cells)[:, 0]]))


def tree_map(adata: AnnData, key: str, cells: Array) -> Array:
    """Cells × 2. The tree is spread like a fan, and each cell lies between its lineages' paths as its fates say."""
    tree, fates = read_record(adata, key)["tree"], adata.obsm[f"{key}_fates"].iloc[cells]
    time, height = adata.obs[key].to_numpy()[cells], _heights(tree)
    angle = _FAN * (0.5 + height / (fates.shape[1] - 1)) * (1 - 0.8 / fates.shape[1])
    points = _MAP_SCATTER * _scatter(adata, cells)
    for name in fates:
        for segment in _way_to(tree, name):
            start, end = tree.loc[segment, ["start", "end"]]
            length = max(end - start, _SHORTEST * (segment == name))
            gone = np.clip((time - start) / max(end - start, 1e-6), 0, 1.1 if segment == name else 1)
            points += np.outer(fates[name] * gone * length, [np.cos(angle[segment]), np.sin(angle[segment])])
    return points


def _way_to(tree: pd.DataFrame, segment: str) -> list[str]:
    parent = tree.at[segment, "parent"]
    return [*(_way_to(tree, parent) if parent else []), segment]


def _heights(tree: pd.DataFrame) -> pd.Series:
    """Rows come parents first and in the order of drawing, so no two segments cross."""
    is_tip = ~tree.index.isin(tree["parent"])
    height = pd.Series(1.0 - np.cumsum(is_tip), tree.index)
    for segment in tree.index[~is_tip][::-1]:
        children = height[tree["parent"] == segment]
        height[segment] = (children.min() + children.max()) / 2
    return height


def _segments(adata: AnnData, key: str, tree: pd.DataFrame, cells: Array) -> Array:
    """Format 1 stores none, and the user may have relabelled them. A cell is then drawn along its likeliest lineage."""
    fates, stored = own_fates(adata, key), own_entry(adata, key, "obs", "segment")
    likeliest = fates.columns.to_numpy(object)[fates.to_numpy()[cells].argmax(axis=1)]
    if stored is None:
        return likeliest
    return np.where(stored.iloc[cells].isin(tree.index), stored.iloc[cells].to_numpy(object), likeliest)


def _scatter(adata: AnnData, cells: Array) -> Array:
    """Two normal numbers for each cell, which follow from its name, so that it has its place in any subset."""
    uniform = [(name_hash(adata.obs_names[cells], seed) >> np.uint64(40)) / 2**24 for seed in (1, 2)]
    return ndtri(np.column_stack(uniform).clip(0.003, 0.997))
