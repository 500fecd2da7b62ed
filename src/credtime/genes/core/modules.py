"""Groups of genes that vary together, apart from time, and that have leaked into a fitted time.

Holding a gene out does not help when its partners stay in: the fitted time picks up a little of their shared activity,
and with many cells that little is significant. So each such module's activity is measured and allowed for.

The modules are found in the residuals from time. A module is a nuisance if time explains little of it, and its genes
follow time only as far as their loadings predict. Its activity is then read from those genes alone.
"""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from scipy.special import chdtri

from credtime.arrays import Array
from credtime.numerics.pca import krylov_axes, noise_ceiling
from credtime.numerics.products import product
from credtime.numerics.whitening import extended, with_intercept
from credtime.prepare.nuisance.cycle import varimax
from credtime.prepare.sampling import every_nth
from credtime.runtime.blocks import Blocks, dense
from credtime.runtime.machine import in_parallel

MOST_CELLS = 4000

_MOST_MODULES = 16
_VALUES_IN_A_TILE = 2**20
_CELLS_FOR_A_GRAM = 500
_N_BLOCKS = 4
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
    part = every_nth(cells, int(cells.sum()) // MOST_CELLS + 1)
    known = with_intercept(nuisance[part])
    design = (extended(known, signal(part)) / np.sqrt(len(known))).astype(np.float32)
    values = np.concatenate(list(logged(genes, cells=part).map(dense)))
    tiles = np.array_split(values, values.size // _VALUES_IN_A_TILE + 1, axis=1)
    by_tile = list(in_parallel(partial(_to_residuals, design), tiles))
    effects, inverse = map(np.concatenate, zip(*by_tile, strict=True))
    loadings = _loadings(tiles, seed)
    if loadings.shape[1] > 1:  # modules of like size come out of a PCA mixed
        loadings = loadings @ varimax(loadings)
    effects = effects[:, known.shape[1] :] * inverse[:, None]
    main = np.abs(loadings).argmax(axis=1) if loadings.size else np.zeros(0)
    weights = [
        _steady_weights(loading * (main == module), effects, len(design)) for module, loading in enumerate(loadings.T)
    ]
    weights = [(weight * inverse).astype(np.float32) for weight in weights if weight.any()]
    if not weights:
        return np.zeros((len(cells), 0))
    used = np.flatnonzero(np.any(weights, axis=0))
    return logged(genes[used]).stack(partial(product, matrix=np.column_stack(weights)[used]))


def _to_residuals(design: Array, values: Array) -> tuple[Array, Array]:
    """Overwrite cells × genes with residuals of variance 1. Returns genes × effects, and one over each gene's sd."""
    effects = design.T @ values
    values -= design @ effects
    squares = np.einsum("cg,cg->g", values, values)
    varies = squares > 1e-8 * np.einsum("jg,jg->g", effects, effects)
    inverse = np.where(varies, np.sqrt(max(len(design) - design.shape[1], 1) / np.maximum(squares, 1e-30)), 0)
    values *= inverse
    return effects.T, inverse


def _loadings(tiles: list[Array], seed: int) -> Array:
    """Genes × factors, for the principal components of the residuals that stand above what noise would give."""
    n_cells, n_genes = len(tiles[0]), sum(tile.shape[1] for tile in tiles)
    gram = tiles[0] @ tiles[0].T if len(tiles) == 1 and n_cells <= _CELLS_FOR_A_GRAM else None

    def times_gram(block: Array) -> Array:
        if gram is not None:
            return block @ gram
        return reduce(np.add, in_parallel(lambda tile: block @ tile @ tile.T, tiles))

    squares, axes = krylov_axes(times_gram, n_cells, _MOST_MODULES, _N_BLOCKS, seed)
    # The space is shallow, so its variances are low. One more product brings them, and the loadings, closer.
    axes = axes[:, squares > n_cells * noise_ceiling(n_cells, n_genes)].astype(np.float32)
    loadings = np.hstack([axes.T @ tile for tile in tiles]).T.astype(float)
    variance = np.square(loadings).sum(axis=0) / n_cells
    kept = variance > 1.35 * noise_ceiling(n_cells, n_genes)
    return loadings[:, kept] * np.sqrt((1 - 1 / variance[kept]) / n_cells)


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
    squares, limit, steady = (effects**2).sum(axis=1), chdtri(effects.shape[1], 0.01), np.zeros(len(loading))
    for _ in range(8):
        misfit = squares + loading * (loading * (leak @ leak) - 2 * effects @ leak)
        steady, before = loading * (misfit < limit), steady
        if np.count_nonzero(steady) < _FEWEST_MEMBERS:
            return weights
        if np.array_equal(steady, before):
            break
        leak = steady @ effects / (steady @ steady)
    barely_follows_time = leak @ leak < _LARGEST_LEAK * (n_cells + leak @ leak)
    if barely_follows_time and steady @ steady > max(loading @ loading / 2, whole / 20):
        weights[members] = steady / np.maximum(1 - steady**2, 0.3)
    return weights
