"""The common treatments of depth and batches, for the models that read standardised genes."""

import math

import numpy as np

from credtime.arrays import Array
from credtime.prepare.cells import Cells
from credtime.prepare.nuisance.batches import learn_effects
from credtime.prepare.nuisance.depth import depth_columns, depth_effect
from credtime.prepare.standardised import Scaling, Slab, Standardised, standardise
from credtime.prepare.weighted import Weighted
from credtime.runtime.blocks import Blocks

_MOST_FEATURES = 2000  # on which batches are told from states
_COMPONENTS = 10  # that carry those states to the other features
_CELLS_FOR_DEPTH = 1000


def depth_shift(cells: Cells, scaling: Scaling, axes: Array) -> Array:
    """How far sequencing alone moves the scores of counted cells in memory on ``axes``, genes × directions."""
    columns = depth_columns(cells.size)
    if not np.ptp(cells.size):
        return np.zeros((len(cells), axes.shape[1]))
    some = cells.take(cells.some(_CELLS_FOR_DEPTH))
    return (columns - columns.mean(axis=0)) @ (depth_effect(some.matrix, some.size) * scaling.inverse_sd @ axes)


def batch_shift(data: Standardised, design: Array) -> Array:
    """Columns × features: the differences that go with the design, less those between the states of cells in memory."""
    design = (design - design.mean(axis=0)).astype(np.float32)
    stride = math.ceil(data.shape[1] / _MOST_FEATURES)
    some = data.columns(np.arange(0, data.shape[1], stride)).stack(Slab.dense)
    weighted = Weighted.of(some)
    shift = learn_effects(weighted, design, 0, asked=True).by_column / weighted.gene_weights
    if stride == 1:
        return shift
    return shift_beside(data, design, standardise(Blocks.of(some - design @ shift)).leading(_COMPONENTS, 0))


def shift_beside(data: Standardised, design: Array, state: Array) -> Array:
    """Once the cells' ``state`` is known, least squares tells a batch's effect from its stage."""
    columns = np.hstack([design, state, np.ones((len(design), 1))])
    return np.linalg.lstsq(columns.T @ columns, data.transposed_times(columns).T, 1e-9)[0][: design.shape[1]]
