"""Find modules: genes that come and go together whatever the process is doing, as with stress or sex.

A module is a factor above the noise that is no part of the process. Before there is a time, its mark is independence:
the components of a curve or a tree, down to the smallest fate, each depend on some other. Left in, a large one doubles
or smears the trajectory. Once there is a time, its mark is that time explains little of it.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph
from scipy.special import chdtri

from credtime.arrays import Array
from credtime.numerics.pca import CLEAR_OF_NOISE, CLEAR_SCORE, Spectrum, krylov_axes, noise_ceiling, varimax
from credtime.numerics.trimmed import trimmed_fit
from credtime.numerics.whitening import extended, with_intercept
from credtime.prepare.genes import FEWEST_GENES
from credtime.prepare.nuisance.paths import (
    CURVE,
    FLAT_TOPPED,
    FOLLOWS,
    N_FACTORS,
    dependence,
    independent_sources,
    knn_r2,
)
from credtime.prepare.sampling import FEWEST_CELLS

_LARGEST_LEAK = 0.2  # the share of a module's variance that time may explain
_INDEPENDENT = 0.02  # `dependence`
_CONFINED = 0.75  # of the process's variance; the cells with most of a module keep over 0.8
_TWO_STATES, _RARE = 1.6, 12  # the kurtosis of cells that are on or off, and of a few cells apart from the rest


class Sources(NamedTuple):
    """points = activity @ mixing.T"""

    activity: Array  # cells × sources, of unit variance
    mixing: Array  # columns × sources
    is_module: Array


def residual_factors(residuals: Array, seed: int) -> Array:
    """Genes × factors W, orthogonal and the strongest last, of residuals whose covariance is I + W·Wᵀ."""
    n_cells, n_genes = residuals.shape
    squares, axes = krylov_axes(lambda block: block @ residuals.T @ residuals, n_genes, N_FACTORS, seed)
    variance = squares / n_cells
    kept = variance > CLEAR_OF_NOISE * noise_ceiling(n_cells, n_genes)
    return axes[:, kept] * np.sqrt(variance[kept] - 1)


def find_modules(points: Array) -> Sources:
    """The independent sources of centred principal components, and which of them are no part of the process.

    Sources that depend on one another form a block, which stays or goes whole: a strong module has several.
    """
    if points.shape[1] < 3 or len(points) < FEWEST_CELLS:
        return Sources(points[:, :0], np.zeros((points.shape[1], 0), points.dtype), np.zeros(0, bool))
    sources = independent_sources(points)
    mixing = points.T @ sources / len(points)
    variance = np.square(mixing).sum(axis=0)
    kurtosis = np.mean(sources**4, axis=0)
    ties = dependence(sources)
    block = csgraph.connected_components(ties > _INDEPENDENT, directed=False)[1]

    def in_block_with(marked: Array) -> Array:
        return np.isin(block, block[marked])

    is_bent = ties.max(axis=1) > CURVE
    if not is_bent.any():  # then any source may be all the process there is
        return Sources(sources, mixing, is_bent)
    is_switch = (kurtosis < _TWO_STATES) & (ties.max(axis=1) <= _INDEPENDENT)
    is_flat = (kurtosis < FLAT_TOPPED) & ~is_switch  # as a straight trajectory is, which depends on nothing
    if (is_flat & is_bent).any():
        process = in_block_with(is_flat & is_bent)
        is_module = ~in_block_with(is_flat)
    else:  # a tree, whose faint fates hardly depend on the rest
        process = block == np.bincount(block, variance * in_block_with(is_bent)).argmax()
        is_large = variance > variance[process].max() / 2
        is_module = ~process & ~in_block_with(is_flat) & in_block_with(is_switch | is_large)
    is_module &= in_block_with(kurtosis < _RARE) & ~in_block_with(variance > 2 * variance[process].sum())
    of_process = sources[:, process] * np.sqrt(variance[process])
    is_tied = np.zeros(len(block), bool)
    for at in np.flatnonzero(is_module & ~is_switch):
        is_tied[at] = _is_tied(sources[:, at], of_process)
    return Sources(sources, mixing, is_module & ~in_block_with(is_tied))


def _is_tied(source: Array, process: Array) -> bool:
    """Whether it depends on the process as a whole: as a finer turn of a curve, or a fate that excludes the others."""
    source = source * np.sign(np.sum(source**3))
    highest = process[source >= np.quantile(source, 0.9)]
    return bool(highest.var(axis=0).sum() < _CONFINED * process.var(axis=0).sum()) or knn_r2(source, process) > FOLLOWS


def module_axes(spectrum: Spectrum, points: Array) -> Array:
    """Genes × modules, which the components are to avoid. ``points`` are some cells on the spectrum's axes."""
    points = points[:, :N_FACTORS]
    _, mixing, is_module = find_modules(points - points.mean(axis=0))
    return spectrum.axes[:, :N_FACTORS] @ mixing[:, is_module]


def leaked_modules(values: Array, known: Array, signal: Array, seed: int) -> Array:
    """Genes × modules: weights that read the activity of each module which has leaked into a fitted ``signal``.

    Holding a gene out does not help when its partners stay in: the fitted time picks up a little of their shared
    activity, and with many cells that little is significant. A factor of the residuals is such a module if time
    explains little of it. It is read from the genes that follow time only as far as their loadings predict.
    ``values`` is overwritten.
    """
    n_cells = len(values)
    known = with_intercept(known)
    design = (extended(known, signal) / np.sqrt(n_cells)).astype(np.float32)
    effects = design.T @ values
    values -= design @ effects
    squares = np.einsum("cg,cg->g", values, values)
    varies = squares > 1e-8 * np.einsum("jg,jg->g", effects, effects)
    inverse_sd = varies * np.sqrt(max(n_cells - design.shape[1], 1) / np.maximum(squares, 1e-30))
    values *= inverse_sd
    effects = (effects[known.shape[1] :] * inverse_sd).T
    # Shallow cells are noisier, and would have factors of their own.
    values /= np.sqrt(np.einsum("cg,cg->c", values, values) / max(varies.sum(), 1) + 1e-30)[:, None]
    loadings = residual_factors(values, seed)
    loadings = loadings @ varimax(loadings)  # modules of like size come out of a PCA mixed

    size = np.abs(loadings)
    is_member = (size == size.max(axis=1, keepdims=True, initial=0)) & (size > CLEAR_SCORE / np.sqrt(n_cells))
    # Through the error in their time, changing genes load on a module that has leaked. They change far more than that.
    by_leak = _LARGEST_LEAK / (1 - _LARGEST_LEAK) * n_cells * loadings**2
    is_member &= np.square(effects).sum(axis=1, keepdims=True) < by_leak + chdtri(effects.shape[1], 0.01)
    weights = np.zeros(loadings.shape, np.float32)
    for module, genes in enumerate(map(np.flatnonzero, is_member.T)):
        if len(genes) > FEWEST_GENES and effects.size:
            leak, steady = trimmed_fit(loadings[genes, module, None], effects[genes])
            explained = np.sum(leak**2)
            if steady.sum() > FEWEST_GENES and explained < _LARGEST_LEAK * (n_cells + explained):
                weights[genes, module] = steady * loadings[genes, module] * inverse_sd[genes]
    return weights[:, weights.any(axis=0)]
