"""Where to draw what unspliced counts say of each segment: on the tree over time, and on a map."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.genes.core.null import LEVEL
from credtime.store.layout import TreeLayout
from credtime.store.palette import GREY, INK, VERMILION
from credtime.store.plane import Plane
from credtime.store.records import find_record
from credtime.store.slots import fit_key, own_entry, resting_on

_FEWEST_CELLS = 10  # on the map, to tell where a segment runs
_LENGTH = 0.07  # of the picture
_ABOVE = 0.36  # the segment, where lanes are 1 apart


class Arrow(NamedTuple):
    tail: Array
    head: Array
    colour: str
    label: str


def read_direction(adata: AnnData, key: str) -> pd.DataFrame | None:
    """The table of `ct.tl.direction` on these times, or else that of their fit."""
    key = fit_key(adata, key)
    fit = find_record(adata, key) or {}
    records = (find_record(adata, name) or {} for name in resting_on(adata, key))
    tests = [each for each in records if each["model"] == "direction" and each.get("rests_on") == fit.get("id")]
    return tests[-1]["table"] if tests else fit.get("direction")


def tree_arrows(adata: AnnData, key: str, layout: TreeLayout) -> list[Arrow]:
    """Above the middle of each segment."""
    curves = dict(zip(layout.graph.segments, layout.curves, strict=True))
    span = np.ptp(layout.graph.edges[["start", "end"]].to_numpy())
    arrows = []
    for name, row in _tested(adata, key).iterrows():
        if name in curves:
            middle = np.median(curves[name], axis=0)[0], curves[name][len(curves[name]) // 2, 1] + _ABOVE
            arrows.append(_arrow(row, np.array(middle), np.array([_LENGTH * span, 0])))
    return arrows


def map_arrows(adata: AnnData, key: str, plane: Plane) -> list[Arrow]:
    """Among each segment's middle cells, from the earlier of them to the later."""
    table = _tested(adata, key)
    segment = own_entry(adata, fit_key(adata, key), "obs", "segment")
    time, arrows = adata.obs[key].to_numpy()[plane.cells], []
    for name, row in table.iterrows():
        is_own = len(table) == 1 if segment is None else (segment == name).to_numpy()[plane.cells]
        cells = np.flatnonzero(np.isfinite(time) & is_own)
        if len(cells) >= _FEWEST_CELLS:
            sixths = np.array_split(plane.points[cells[np.argsort(time[cells])]], 6)
            earlier = sixths[2].mean(axis=0)
            later = sixths[3].mean(axis=0)
            size = np.ptp(plane.points, axis=0)
            step = (later - earlier) * _LENGTH / (np.linalg.norm((later - earlier) / size) + 1e-30)
            aside = 0.9 * (step / size)[::-1] * [-1, 1] * size  # or the curve would hide it
            arrows.append(_arrow(row, (earlier + later) / 2 + aside, step))
    return arrows


def _tested(adata: AnnData, key: str) -> pd.DataFrame:
    table = read_direction(adata, key)
    return pd.DataFrame() if table is None else table[table["genes"] > 0].set_index("segment")


def _arrow(row: pd.Series, middle: Array, step: Array) -> Arrow:
    """It points the way of the majority. Grey is no evidence, and red is evidence against the fit."""
    is_forward, is_clear = row["forward"] >= 0.5, row["pval"] < LEVEL
    half = step / 2 if is_forward else -step / 2
    label = f"{max(row['forward'], 1 - row['forward']):.0%}" + (f", p = {row['pval']:.1g}" if is_clear else "")
    return Arrow(middle - half, middle + half, GREY if not is_clear else INK if is_forward else VERMILION, label)
