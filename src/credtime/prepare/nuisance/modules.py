"""Find modules of genes, such as stress or sex, that come and go whatever the process is doing.

A large one doubles or smears the trajectory, which a graph takes for a detour and a tree for a fork. Its mark is
independence: the components of a curve or a tree, down to the smallest fate, each depend on some other.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from credtime.arrays import Array
from credtime.numerics.pca import CLEAR_OF_NOISE, Spectrum, krylov_axes, noise_ceiling
from credtime.prepare.nuisance.paths import contingency, independent_sources
from credtime.prepare.weighted import Weighted

_CELLS = 3000
_COMPONENTS = 12
_N_BLOCKS = 5
_FEWEST_CELLS = 200
_INDEPENDENT, _LINKED, _TIED, _PLAIN_CURVE = 0.03, 0.06, 0.15, 0.4  # mean square contingency
_LARGE = 0.1  # of the first component's variance; a smaller module does no harm
_EVEN = (1.6, 2.3)  # the kurtosis of cells spread evenly along a line
_RARE = 12  # the kurtosis of a few cells apart from the rest, which are never set aside


class Sources(NamedTuple):
    """points = activity @ mixing.T"""

    activity: Array  # cells × sources, of unit variance
    mixing: Array  # columns × sources
    is_module: Array


def residual_factors(residuals: Array, seed: int) -> Array:
    """Genes × factors W of what a fit leaves, whose covariance is I + W·Wᵀ. The genes' own noise has variance 1."""
    n_cells, n_genes = residuals.shape
    squares, axes = krylov_axes(lambda block: block @ residuals.T @ residuals, n_genes, _COMPONENTS, _N_BLOCKS, seed)
    variance = squares / n_cells
    kept = variance > CLEAR_OF_NOISE * noise_ceiling(n_cells, n_genes)
    return axes[:, kept] * np.sqrt(variance[kept] - 1)


def find_modules(points: Array) -> Sources:
    """The independent sources of centred principal components, and which of them are no part of the process."""
    if points.shape[1] < 3 or len(points) < _FEWEST_CELLS:
        return Sources(points[:, :0], np.zeros((points.shape[1], 0), points.dtype), np.zeros(0, bool))
    sources = independent_sources(points)
    mixing = points.T @ sources / len(points)
    variance, kurtosis = np.square(mixing).sum(axis=0), np.mean(sources**4, axis=0)
    ties = contingency(sources)
    dependence, is_flat = ties.max(axis=1), kurtosis < _EVEN[1]
    if (dependence * is_flat).max() > _PLAIN_CURVE:
        block = csgraph.connected_components(ties > _LINKED, directed=False)[1]
        # A straight trajectory, too, is flat and depends on nothing.
        is_module = ~np.isin(block, block[is_flat & ((kurtosis > _EVEN[0]) | (dependence > _LINKED))])
    else:  # beside mere clusters, a gradient that depends on nothing may well be the process
        is_module = (kurtosis < _EVEN[0]) & (dependence < _INDEPENDENT)
    is_module &= (variance > _LARGE * points[:, 0].var()) & (variance < 2 * variance[dependence > _TIED].sum())
    return Sources(sources, mixing, is_module & (kurtosis < _RARE))


def module_axes(weighted: Weighted, spectrum: Spectrum) -> tuple[Array, Array]:
    """Genes × modules: what follows their activity, and what follows its square, since logs of counts are curved."""
    points = weighted.scores(spectrum.axes[:, :_COMPONENTS], _CELLS)
    activity, mixing, is_module = find_modules(points - points.mean(axis=0))
    of_process = activity[:, ~is_module]
    squares = np.square(activity[:, is_module & (np.mean(activity**4, axis=0) > _EVEN[1])])
    squares -= of_process @ (of_process.T @ squares) / len(points) + squares.mean(axis=0)
    return spectrum.axes[:, : len(mixing)] @ mixing[:, is_module], weighted.along(squares).T / len(points)
