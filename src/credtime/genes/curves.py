"""Smooth curves along each lineage, with bands, and what they look like in a few numbers."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.genes.core.columns import ONE_TIME, TOO_FEW_CELLS, Columns, only_tested, side_by_side
from credtime.genes.core.null import Z_95
from credtime.genes.core.pseudobulk import Pseudobulk
from credtime.genes.core.regression import regress
from credtime.genes.core.stacks import (
    applied,
    inverse,
    product,
    quadratic_form,
    scaled,
    solve_with_determinant,
    weighted_grams,
    weighted_sums,
)
from credtime.genes.core.times import Times

GRID = np.linspace(0, 1, 51)  # from the start of a lineage to its end

_STIFFNESS = np.geomspace(0.1, 3e3, 7)
_MONOTONE = 0.6  # the share of a curve's range that its ends must be apart


class Curve(NamedTuple):
    """Genes × `GRID`, on the scale of the predictor."""

    value: Array
    variance: Array
    peak: Array  # genes: positions on the grid
    trough: Array
    range_sd: Array  # of the value at the peak less that at the trough
    spread: Array


def basis_size(n_cells: int) -> int:
    return int(np.clip(n_cells**0.25, 8, 12))


def roughness(size: int, periodic: bool) -> Array:
    """A penalty on the bends of a spline's coefficients and, much less, on their steps."""
    steps = np.roll(np.eye(size), 1, axis=1) - np.eye(size)
    bends = steps @ steps
    if not periodic:
        steps = steps[:-1]
        bends = bends[:-2]
    return bends.T @ bends + 0.05 * steps.T @ steps


def lineage_curves(times: Times, bulk: Pseudobulk) -> Columns:
    """Genes × lineages of each curve (``value`` and ``variance`` on `GRID`) and of its summary."""
    results = []
    for lineage, on_lineage in enumerate(times.on_lineage.T):
        part = bulk.rows(on_lineage[bulk.bins.group])
        status = part.status()
        columns = {}
        if not np.isin(status, [TOO_FEW_CELLS, ONE_TIME]).any():
            curve = fit_curve(times, part, lineage)
            columns = {"value": curve.value.astype(np.float32), "variance": curve.variance.astype(np.float32)}
            # A gene that is absent from a lineage has no trend on it, but its curve is worth drawing.
            columns |= only_tested(_summary(times, lineage, curve, bulk.family.log_link), status)
        results.append(columns | {"status": status})
    return side_by_side(results)


def fit_curve(times: Times, bulk: Pseudobulk, lineage: int) -> Curve:
    """A penalised spline over a lineage's bins. Each gene's smoothness is the one of highest marginal likelihood."""
    start, end = times.fold_ranges[bulk.fold, lineage]
    place = np.clip((bulk.bins.time - start) / (end - start), 0, 1)
    on_a_tree = bool(np.ptp(bulk.bins.group))
    size = basis_size(bulk.n_cells) + 2 * on_a_tree
    basis = spline_basis(np.concatenate([place, GRID]), size, periodic=times.periodic)
    design, on_grid = np.split(basis, [len(place)])
    design[:, 0] = on_grid[:, 0] = 1  # the intercept stands for the first
    rough = roughness(size, times.periodic)
    rough[0] = rough[:, 0] = 0
    fit = regress(bulk, design, rough * _STIFFNESS[0], n_free=min(size, len(place)) - 1)
    # Around that fit the likelihood is close to Gaussian, so other penalties need no further steps.
    unit = np.ones(fit.spread.shape) if bulk.family.log_link else fit.spread * np.sqrt(fit.excess)
    weight = fit.residuals.weight / fit.excess * unit**2
    score = fit.residuals.score / fit.excess * unit
    information = weighted_grams(weight, design)
    moments = weighted_sums(weight * fit.predictor / unit + score, design)
    stiffness = _best_stiffness(information, moments, rough)
    covariance = inverse(information + scaled(rough, stiffness))
    value = applied(covariance, moments) @ on_grid.T * unit
    # Where the cells scatter more than the model says, as around an outlier, their own residuals count.
    observed = weighted_grams(fit.residuals.observed * (unit / fit.excess) ** 2, design)
    sandwich = product(product(covariance, observed), covariance)
    products = (on_grid[:, :, None] * on_grid[:, None]).reshape(len(GRID), -1)
    variance = np.maximum(*(np.abs(x.reshape(len(value), -1) @ products.T) for x in (covariance, sandwich))) * unit**2
    if times.draws is not None:
        shifts, _ = times.draw_errors(bulk.fold, start + GRID * (end - start))
        moved = gaussian_filter1d((shifts**2).mean(axis=1), 3)
        variance += np.gradient(value, GRID[1] * (end - start), axis=1) ** 2 * moved

    peak, trough = value.argmax(axis=1), value.argmin(axis=1)
    across = on_grid[peak] - on_grid[trough]
    influence = weight * (applied(covariance, across) @ design.T)
    range_variance = np.maximum(*(quadratic_form(x, across) for x in (covariance, sandwich))) * unit[:, 0] ** 2
    range_variance += bulk.nuisance_variance(influence)
    spread = fit.spread if bulk.family.log_link else unit**2
    return Curve(value, variance, peak, trough, np.sqrt(np.abs(range_variance)), spread[:, 0])


def bands(value: Array, variance: Array) -> tuple[Array, Array, Array]:
    """The curve with the lower and upper ends of its 95% band."""
    half = np.float32(Z_95) * np.sqrt(variance)
    return value, value - half, value + half


def _best_stiffness(information: Array, moments: Array, rough: Array) -> Array:
    return _STIFFNESS[
        np.argmax([_evidence(information, moments, rough, stiffness) for stiffness in _STIFFNESS], axis=0)
    ]


def _evidence(information: Array, moments: Array, rough: Array, stiffness: float) -> Array:
    """Twice the log marginal likelihood, but for a constant. The intercept has no prior."""
    coefficients, pivots = solve_with_determinant(information + stiffness * rough, moments)
    return (
        np.einsum("gi,gi->g", coefficients, moments)
        - np.log(np.abs(pivots) / stiffness).sum(axis=1)
        - np.log(stiffness)
    )


def _summary(times: Times, lineage: int, curve: Curve, log_link: bool) -> Columns:
    genes = np.arange(len(curve.value))
    first, last = times.ranges[lineage]
    top, bottom = curve.value[genes, curve.peak], curve.value[genes, curve.trough]
    start = curve.value[:, 0]
    end = curve.value[:, -1]
    turning = np.where(top + bottom > start + end, "peak", "dip")
    monotone = np.abs(end - start) >= _MONOTONE * (top - bottom)
    direction = np.where(monotone, np.where(end > start, "up", "down"), turning).astype(object)
    return {
        "effect": top - bottom,
        "down": curve.range_sd,
        "up": curve.range_sd,
        "top": top,
        "direction": np.full(len(genes), "periodic", object) if times.periodic else direction,
        "peak_time": times.in_units(first + GRID[curve.peak] * (last - first)),
        "dispersion" if log_link else "sigma2": curve.spread,
    }
