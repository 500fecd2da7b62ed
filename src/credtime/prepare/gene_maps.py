"""From genes to each fold's components: take out depth and batches, set a cycle aside, and keep what varies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.numerics.pca import MOST_COMPONENTS, fold_loadings
from credtime.prepare.cells import Cells
from credtime.prepare.coordinates import N_COMPONENTS, LinearMap
from credtime.prepare.nuisance.batches import Effects, learn_effects
from credtime.prepare.nuisance.cycle import find_cycle
from credtime.prepare.nuisance.modules import module_axes
from credtime.prepare.sampling import SAMPLE_CELLS
from credtime.prepare.weighted import Weighted

_CROWDED = 1.25  # where the signals crowd this close to the noise, as those of many rare fates do, more lie under it
_SPARE = 10  # components beyond those above the noise, so that the last ones show its level


@dataclass(frozen=True)
class Ring:
    """A cycle that the genes show."""

    genes: list[str]  # the clearest first
    depth: float  # of its hole in standard errors; under `cycle.PLAIN_HOLE`, it is known only by its genes' names
    beside: bool  # the other genes hold a process of their own
    set_aside: bool  # the coordinates are made without its genes


@dataclass(frozen=True)
class GeneMaps:
    maps: list[LinearMap]  # for each fold
    size: int  # the components that are worth keeping
    effects: Effects | None = None
    ring: Ring | None = None
    n_signals: int = 0  # the components that stand above the noise
    module_genes: Sequence[str] = ()  # the leading gene of each module that is set aside


def learn_gene_maps(
    cells: Cells, depth_effect: Array, names: pd.Index, seed: int, *, asked: bool, closed: bool
) -> GeneMaps:
    """``cells`` are in random order. ``asked`` is as for `learn_effects`."""
    side = cells.side
    side_mean = cells.side.mean(axis=0)
    side -= side_mean
    effect = np.zeros((side.shape[1], len(names)), np.float32)
    effect[:2] = depth_effect
    weighted = Weighted.of(cells.matrix, side[:, :2], effect[:2])
    effects = None
    if cells.design.size and np.ptp(side[:, 2:], axis=0).any():
        effects = learn_effects(weighted, side[:, 2:], seed, asked=asked)
        weighted = weighted.less(side[:, 2:], effects.by_column)
        effect[2:] = effects.by_column / weighted.gene_weights

    def mapping(axes: Array) -> LinearMap:
        loadings = weighted.gene_weights[:, None] * axes
        return LinearMap(loadings, -effect @ loadings, (side_mean @ effect - weighted.mean) @ loadings)

    spectrum = weighted.spectrum(seed)
    kept = np.ones(len(names), bool)
    points = weighted.scores(spectrum.axes, SAMPLE_CELLS)
    cycle = find_cycle(weighted, spectrum, points, names, seed)
    if cycle is not None and cycle.rest is not None and not closed:
        kept[cycle.genes] = False
        spectrum = cycle.rest
        points = weighted.scores(spectrum.axes, SAMPLE_CELLS)
    modules = module_axes(spectrum, points)
    n_signals = len(spectrum.variance)
    if n_signals > _SPARE and np.median(spectrum.variance) < _CROWDED * spectrum.noise:
        n_signals = MOST_COMPONENTS
    size = int(np.clip(n_signals + _SPARE, N_COMPONENTS, MOST_COMPONENTS))
    masks = [kept & (cells.gene_folds != fold) for fold in range(cells.n_folds)]
    axes = fold_loadings(weighted.covariance, masks, min(size, max(len(weighted) // 4, 2)), seed, modules, spectrum.gap)
    ring = None
    if cycle is not None:
        ring = Ring(list(names[cycle.genes]), cycle.depth, beside=cycle.rest is not None, set_aside=not kept.all())
    maps = list(map(mapping, axes))
    leaders = list(dict.fromkeys(names[np.abs(modules).argmax(axis=0)]))
    return GeneMaps(maps, size, effects, ring, len(spectrum.variance), leaders)
