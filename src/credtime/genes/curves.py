"""Smooth curves along time, with bands, and what they look like in a few numbers."""

import numpy as np

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.genes.families import Tobit, solve
from credtime.genes.onset import time_errors
from credtime.genes.regression import Fitted, Regression, steadied
from credtime.genes.study import Columns, Study

GRID = np.linspace(0, 1, 51)

_Z = 1.96
_STIFFNESS = np.geomspace(0.3, 3e3, 6)
_MONOTONE = 0.6  # the share of a curve's range that its ends must be apart


def basis_size(n_cells: int) -> int:
    return int(np.clip(n_cells**0.25, 8, 12))


def roughness(size: int, periodic: bool) -> Array:
    """A penalty on the bends of a spline's coefficients and, much less, on their steps."""
    steps = np.roll(np.eye(size), 1, axis=1) - np.eye(size)
    bends = steps @ steps
    if not periodic:
        steps, bends = steps[:-1], bends[:-2]
    return bends.T @ bends + 0.05 * steps.T @ steps


def fit_curves(study: Study, regression: Regression, null: Array, fitted: Fitted) -> Columns:
    """Add a spline to the ``null`` fit. Each gene's smoothness is the one of highest marginal likelihood."""
    time, family = study.time[regression.cells, regression.fold], regression.family
    size, n_null = basis_size(len(time)), null.shape[1]
    basis = spline_basis(time, size, periodic=study.periodic)[:, 1:]  # the intercept stands for the first
    centre, rough = basis.mean(axis=0), roughness(size, study.periodic)[1:, 1:]
    design = np.hstack([null, basis - centre])
    penalty = regression.weak_penalty(design.shape[1])
    penalty[n_null:, n_null:] = rough * (1e-4 if family.exact else _STIFFNESS[0])
    full = regression.fit(design, fitted, penalty, close=2.0)
    # Around that fit the likelihood is close to Gaussian, so other penalties need no further pass over the cells.
    information = steadied(full.information)
    moments = ((information + penalty) @ full.coefficients[..., None])[..., 0]
    information[:, :n_null, :n_null] += penalty[:n_null, :n_null]
    noise = np.maximum(full.dispersion, 1e-30) if family.exact else np.ones(len(moments))
    penalty[:] = 0
    penalty[n_null:, n_null:] = rough * (0.1 if family.exact else 1)
    stiffness = _best_stiffness(information, moments, noise, penalty[n_null:, n_null:])
    covariance = np.linalg.inv(information + stiffness[:, None, None] * penalty)
    on_grid = np.zeros((len(GRID), design.shape[1]))
    on_grid[:, 0], on_grid[:, n_null:] = 1, spline_basis(GRID, size, periodic=study.periodic)[:, 1:] - centre
    curve = (covariance @ moments[..., None])[..., 0] @ on_grid.T
    products = (on_grid[:, :, None] * on_grid[:, None]).reshape(len(GRID), -1)
    variance = np.maximum(covariance.reshape(len(curve), -1) @ products.T, 0) * noise[:, None]
    if study.draws is not None:
        shifts, _ = time_errors(study, regression.fold, GRID)
        variance += np.gradient(curve, GRID, axis=1) ** 2 * (shifts**2).mean(axis=1)
    bands = np.stack([curve, curve - _Z * np.sqrt(variance), curve + _Z * np.sqrt(variance)])
    bands = bands / full.spread[:, None] if isinstance(family, Tobit) else bands
    columns = _summary(study, bands[0], time, 1 / np.log(2) if family.log_link else 1.0)
    bands = np.exp(np.minimum(bands, 50)) if family.log_link else bands + regression.floor[:, None]
    noise_name = "dispersion" if family.log_link else "sigma2"
    columns[noise_name] = full.spread if family.log_link else noise if family.exact else full.spread**-2.0
    return columns | dict(zip(("curve", "lower", "upper"), bands.astype(np.float32), strict=True))


def _best_stiffness(information: Array, moments: Array, noise: Array, rough: Array) -> Array:
    n_null = information.shape[1] - len(rough)
    explained = np.linalg.solve(information[:, :n_null, :n_null], information[:, :n_null, n_null:])
    root = np.linalg.inv(np.linalg.cholesky(rough))
    precision = information[:, n_null:, n_null:] - information[:, n_null:, :n_null] @ explained
    pull = (moments[:, n_null:] - (moments[:, None, :n_null] @ explained)[:, 0]) @ root.T
    precision, evidence = root @ precision @ root.T, []
    for stiffness in _STIFFNESS:
        matrix = precision + stiffness * np.eye(len(rough))
        fit = (pull * solve(matrix, pull)).sum(axis=1) / noise
        evidence.append(fit - np.linalg.slogdet(matrix)[1] + len(rough) * np.log(stiffness))
    return _STIFFNESS[np.argmax(evidence, axis=0)]


def _summary(study: Study, curve: Array, time: Array, unit: float) -> Columns:
    """Judged between the first and last cells, leaving out the few at each end that the curve may chase."""
    first, last = (0, 1) if study.periodic else np.quantile(time, [0.01, 0.99])
    inside = slice(int(first * (len(GRID) - 1) + 0.5), int(last * (len(GRID) - 1) + 0.5) + 1)
    curve = curve[:, inside]
    top, bottom, start, end = curve.max(axis=1), curve.min(axis=1), curve[:, 0], curve[:, -1]
    direction = np.where(top + bottom > start + end, "peak", "dip")
    direction = np.where(
        np.abs(end - start) >= _MONOTONE * (top - bottom), np.where(end > start, "up", "down"), direction
    )
    return {
        "effect": (top - bottom) * unit,
        "direction": np.full(len(curve), "periodic", object) if study.periodic else direction.astype(object),
        "peak_time": study.in_units(GRID[inside][curve.argmax(axis=1)]),
    }
