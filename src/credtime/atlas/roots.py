"""A root must be a cell of the process."""

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.atlas.belonging import FEWEST_CELLS, STRAY, Belonging, strangeness
from credtime.engine.contract import Hints
from credtime.errors import InputError, listing
from credtime.prepare.cells import Cells
from credtime.runtime.blocks import dense

_OTHERS = 500  # cells with which it is compared
_ASTRAY = 2.1  # for the sum of two measures, each of which is 1 in the strangest cells that belong
_ALONE = 0.75  # of the way to the nearest group: a cell with no other so near has no company


def require_company(sample: Cells, belonging: Belonging, hints: Hints, names: pd.Index) -> None:
    """A first cell may be odd in a few genes. A stray one is alone, and far odder or unlike its group in most."""
    for cells in hints.each_start:
        is_root = cells[sample.position]
        if cells.sum() >= FEWEST_CELLS or not len(sample.genes):
            continue
        root, others = sample.take(is_root), sample.take(np.flatnonzero(~is_root)[:_OTHERS])
        least, typical = np.quantile(_likeness(others, belonging), [0.005, 0.5])
        unlike = (typical - _likeness(root, belonging).max()) / (typical - least + 1e-9)
        odd = strangeness(belonging.measures(root)[0]).min() / STRAY
        points = sample.coordinates[0][:, : belonging.centres.shape[1]]
        to_cell, to_group = (_least_distance(points[is_root], each) for each in (points[~is_root], belonging.centres))
        if max(odd, 0) + unlike > _ASTRAY and to_cell > _ALONE * to_group:
            raise InputError(
                f"root: {listing(names[cells])} is a stray cell, unlike all the others, so no path leads from it. "
                "Give a typical early cell, 'column=value' or a gene, or set place_all=True."
            )


def _least_distance(points: Array, others: Array) -> float:
    return float(np.linalg.norm(points[:, None] - others, axis=2).min())


def _likeness(cells: Cells, belonging: Belonging) -> Array:
    """The correlation of each cell's genes with the mean of the half of its group that it is not in."""
    profiles = dense(cells.matrix), belonging.means[belonging.other_half(cells)]
    own, expected = (each - each.mean(axis=1, keepdims=True) for each in profiles)
    return np.sum(own * expected, axis=1) / (np.linalg.norm(own, axis=1) * np.linalg.norm(expected, axis=1) + 1e-30)
