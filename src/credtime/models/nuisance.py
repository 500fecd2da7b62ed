"""The common treatments of depth, cycles, modules and batches, for the models that read standardised genes."""

import math

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.numerics.pca import fold_loadings
from credtime.numerics.whitening import residuals
from credtime.prepare.cells import Cells
from credtime.prepare.nuisance.batches import learn_effects
from credtime.prepare.nuisance.cycle import find_cycle
from credtime.prepare.nuisance.depth import depth_columns, depth_effect
from credtime.prepare.nuisance.modules import module_axes
from credtime.prepare.sampling import SAMPLE_CELLS
from credtime.prepare.standardised import Scaling, Slab, Standardised, standardise
from credtime.prepare.weighted import Weighted
from credtime.runtime.blocks import Blocks

_MOST_CELLS, _MOST_FEATURES = 2000, 1000  # on which nuisance is told from states
_COMPONENTS = 10


def components_beside_cycle(data: Standardised, cells: Cells, seed: int, *, counts: bool) -> Array | None:
    """Where a cycle runs beside the process, the components that `trajectory` would make: without it, depth or modules.

    They weigh genes otherwise than these models do, and so make a worse start where there is no cycle.
    ``data`` is of these ``cells``. With ``counts``, it holds their logs.
    """
    features = np.sort(np.argsort(-data.scaling.sd, kind="stable")[:_MOST_FEATURES])
    data, rows = data.columns(features), cells.some(_MOST_CELLS)
    values = data.rows(np.isin(np.arange(len(cells)), rows)).stack(Slab.dense)[rows.argsort().argsort()]
    depth = residuals(depth_columns(cells.size), data.nuisance)
    effect = np.zeros((depth.shape[1], len(features)))
    if counts:
        some = cells.take(rows)
        effect = depth_effect(some.matrix, some.size)[:, features] * data.scaling.inverse_sd
    weighted = Weighted.of(values, depth[rows], effect)
    spectrum = weighted.spectrum(seed)
    cycle = find_cycle(
        weighted, spectrum, weighted.scores(spectrum.axes, SAMPLE_CELLS), pd.RangeIndex(len(features)), seed
    )
    if cycle is None or cycle.rest is None:
        return None
    kept = ~np.isin(np.arange(len(features)), cycle.genes)
    modules = module_axes(cycle.rest, weighted.scores(cycle.rest.axes, SAMPLE_CELLS))
    size = int(np.clip(len(cycle.rest.variance), 2, _COMPONENTS))
    axes = fold_loadings(weighted.covariance, [kept], size, seed, modules)[0]
    scores = data.times(axes) - depth @ (effect @ axes)
    return scores - scores.mean(axis=0)


def depth_shift(cells: Cells, scaling: Scaling, axes: Array) -> Array:
    """How far sequencing alone moves the scores of counted cells in memory on ``axes``, genes × directions."""
    columns = depth_columns(cells.size)
    if not np.ptp(cells.size):
        return np.zeros((len(cells), axes.shape[1]))
    some = cells.take(cells.some(_MOST_CELLS // 2))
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
