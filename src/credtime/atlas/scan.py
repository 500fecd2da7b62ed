"""One pass over all the cells: how strange each is, and the values of those that the sample explains badly."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.atlas.belonging import STRANGE, Belonging, strangeness
from credtime.numerics.neighbours import closest
from credtime.prepare.cells import Cells
from credtime.runtime.blocks import Block
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step

_SUSPECTS = 1500
_NOTABLE = 1.5  # sd. A rare state is seen in what its cells share, before any one of them is strange


@dataclass(frozen=True)
class Scan:
    measures: Array  # cells × 2, as `Belonging.measures` gives them
    suspects: Array  # positions of the strangest cells
    values: Block  # theirs
    genes: Array  # the positions of its columns among the recipe's

    @classmethod
    def of(cls, cells: Cells, belonging: Belonging, favour: Array | None = None) -> "Scan":
        """``favour`` has a chance for each group, with which its cells are suspects however well they are explained."""
        favour = np.zeros(len(belonging.centres)) if favour is None else favour
        work = partial(_scan_block, belonging, favour, min(4 * _SUSPECTS / len(cells), 1))
        with step("Finding the cells that belong"), one_blas_thread():
            measures, rows, values, urgency = zip(*_first_fold(cells).map(work), strict=True)
        suspects = np.concatenate(rows)
        kept = np.lexsort((cells.keys[suspects], -np.concatenate(urgency)))[:_SUSPECTS]
        return cls(np.vstack(measures), suspects[kept], sparse.vstack(values, "csr")[kept], cells.genes)


def nearest_labels(cells: Cells, points: Array, labels: Array) -> Array:
    """For every cell, the label of the nearest of these points in the first fold's coordinates."""
    return labels[np.concatenate(list(_first_fold(cells).map(partial(_nearest_point, points))))]


def _first_fold(cells: Cells) -> Cells:
    return replace(cells, maps=cells.maps[:1])


def _nearest_point(points: Array, cells: Cells) -> Array:
    return closest(cells.coordinates[0], points)


def _scan_block(belonging: Belonging, favour: Array, share: float, cells: Cells) -> tuple[Array, ...]:
    measures, group = belonging.measures(cells)
    urgency = strangeness(measures) + STRANGE * (cells.keys / 2.0**64 < favour[group])
    rows = np.argsort(-urgency, kind="stable")[: max(int(share * len(cells)), _SUSPECTS // 5)]
    rows = rows[urgency[rows] > _NOTABLE]
    return measures, cells.position[rows], sparse.csr_array(cells.matrix[rows]), urgency[rows]
