"""Groups of genes that vary together, apart from time, and that have leaked into a fitted time.

Holding a gene out does not help when its partners stay in: the fitted time picks up a little of their shared activity,
and with many cells that little is significant. So each such module's activity is measured and allowed for.

The modules are found in the residuals from time. A module is a nuisance if time explains little of it, and its genes
follow time only as far as their loadings predict. Its activity is then read from those genes alone.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import chdtri

from credtime.arrays import Array
from credtime.blocks import Block, Blocks, dense
from credtime.data.cycle import varimax
from credtime.genes.algebra import extended, whitening, with_intercept

_MOST_CELLS = 4000
_MOST_MODULES = 16
_FEWEST_MEMBERS = 4
_LARGEST_LEAK = 0.2  # the share of a module's variance that time may explain


def module_activity(
    logged: Callable[..., Blocks],
    genes: Array,
    cells: Array,
    nuisance: Array,
    signal: Callable[[Array], Array],
    seed: int,
) -> Array:
    """Cells × modules, found among these ``genes`` in the masked ``cells``.

    ``logged(genes, cells=mask)`` gives the values, and ``signal(mask)`` the columns under test.
    """
    stride = -(-np.count_nonzero(cells) // _MOST_CELLS)
    part = np.zeros(len(cells), bool)
    part[np.flatnonzero(cells)[::stride]] = True
    known = with_intercept(nuisance[part])
    design = (extended(known, signal(part)) / np.sqrt(len(known))).astype(np.float32)
    values = dense(logged(genes, cells=part).load())
    effects = design.T @ values
    residuals = design @ -effects
    residuals += values
    spread = np.sqrt(np.einsum("cg,cg->g", residuals, residuals) / max(len(design) - design.shape[1], 1))
    largest = np.maximum(values.max(axis=0), -values.min(axis=0))
    inverse = np.where(spread > 1e-4 * largest, 1 / np.maximum(spread, 1e-30), 0)
    residuals *= inverse
    loadings = _loadings(residuals, np.random.default_rng(seed))
    if loadings.shape[1] > 1:  # modules of like size come out of a PCA mixed
        loadings = loadings @ varimax(loadings)
    effects = (effects[known.shape[1] :] * inverse).T
    main = np.abs(loadings).argmax(axis=1) if loadings.size else np.zeros(0)
    weights = [
        _steady_weights(loading * (main == module), effects, len(design)) for module, loading in enumerate(loadings.T)
    ]
    weights = [(weight * inverse).astype(np.float32) for weight in weights if weight.any()]
    if not weights:
        return np.zeros((len(cells), 0))
    used = np.flatnonzero(np.any(weights, axis=0))
    return logged(genes[used]).stack(partial(_project, np.column_stack(weights)[used]))


def _loadings(residuals: Array, random: np.random.Generator) -> Array:
    """Genes × factors, for the principal components that stand above what noise would give."""
    n_cells, n_genes = residuals.shape
    basis = random.standard_normal((n_genes, min(2 * _MOST_MODULES, n_cells, n_genes)), np.float32)
    for _ in range(4):
        basis = residuals.T @ (residuals @ basis)
        basis = basis @ whitening(basis.T.astype(float) @ basis).astype(np.float32)
    scores = residuals @ basis
    variance, directions = np.linalg.eigh(scores.T.astype(float) @ scores / n_cells)
    kept = np.flatnonzero(variance > 1.35 * (1 + np.sqrt(n_genes / n_cells)) ** 2)[-_MOST_MODULES:]
    return basis @ directions[:, kept] * np.sqrt(variance[kept] - 1)


def _steady_weights(loading: Array, effects: Array, n_cells: int) -> Array:
    """The weight of each gene in a module's activity; all zero unless the module is a nuisance."""
    # Through the error in their time, changing genes load on a module that has leaked. They change far more than that.
    explained_by_leak = _LARGEST_LEAK / (1 - _LARGEST_LEAK) * n_cells * loading**2
    modest = (effects**2).sum(axis=1) < explained_by_leak + 3 * effects.shape[1]
    weights, members = np.zeros(len(loading)), np.flatnonzero(modest & (np.abs(loading) > 4 / np.sqrt(n_cells)))
    whole = loading @ loading
    if len(members) < _FEWEST_MEMBERS or not effects.shape[1]:
        return weights
    loading, effects = loading[members], effects[members]
    strong = np.abs(loading) >= np.median(np.abs(loading))
    leak = np.median(effects[strong] / loading[strong, None], axis=0)
    for _ in range(8):
        misfit = ((effects - np.outer(loading, leak)) ** 2).sum(axis=1)
        steady = loading * (misfit < chdtri(effects.shape[1], 0.01))
        if np.count_nonzero(steady) < _FEWEST_MEMBERS:
            return weights
        leak = steady @ effects / (steady @ steady)
    barely_follows_time = leak @ leak < _LARGEST_LEAK * (n_cells + leak @ leak)
    if barely_follows_time and steady @ steady > max(loading @ loading / 2, whole / 20):
        weights[members] = steady / np.maximum(1 - steady**2, 0.3)
    return weights


def _project(weights: Array, block: Block) -> Array:
    return np.asarray(block @ weights)
