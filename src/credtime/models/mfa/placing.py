"""Every cell's own posterior under fixed loadings: for the variational fit, and for new cells."""

from functools import partial

import numpy as np

from credtime.arrays import Array
from credtime.machine import in_parallel
from credtime.models.mfa.cells import Conditional, fates_of
from credtime.models.mfa.model import Loadings, Model

_CELLS_AT_ONCE = 4096


def place_cells(
    model: Model, terms: Array, loadings: Loadings, widening: float, n_draws: int, seed: int
) -> tuple[Array, Array, Array]:
    """From `log_density_terms`: cells × (mean, 2.5% point, 97.5% point), cells × draws and cells × lineages."""
    summary, fates = np.empty((len(terms), 3)), np.empty((len(terms), model.branches))
    draws = np.empty((len(terms), n_draws), np.float32)
    work = partial(_place, model, terms, loadings, widening, n_draws, seed)
    firsts = range(0, len(terms), _CELLS_AT_ONCE)
    for first, part in zip(firsts, in_parallel(work, firsts), strict=True):
        cells = slice(first, first + _CELLS_AT_ONCE)
        summary[cells], draws[cells], fates[cells] = part
    return summary, draws, fates


def _place(
    model: Model, terms: Array, loadings: Loadings, widening: float, n_draws: int, seed: int, first: int
) -> tuple[Array, Array, Array]:
    cells = Conditional.of(model, terms[first : first + _CELLS_AT_ONCE], loadings.log_shares)
    # One point from each of n equal slices of a cell's distribution, in random order, serves as its draws.
    levels = np.r_[(np.arange(n_draws) + 0.5) / n_draws, 0.025, 0.975]
    order = np.argsort(levels, kind="stable")
    mean, points = cells.quantiles(levels[order])
    time = mean[:, None] - loadings.offset
    points = (time + widening * (points - mean[:, None])).astype(np.float32).take(np.argsort(order), axis=1)
    draws = np.random.default_rng([seed, first]).permuted(points[:, :n_draws], axis=1)
    summary = np.hstack([time, np.minimum(points[:, [-2]], time), np.maximum(points[:, [-1]], time)])
    return summary, draws, fates_of(model, cells.weights, loadings.log_shares)[:, 0]
