"""Tests of a regression coefficient for every gene, which hold under heavy tails, outliers and donors.

Variances are sandwiches with the small-sample correction and the degrees of freedom of Bell and McCaffrey (2002).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma, stdtr

from credtime.arrays import Array
from credtime.genes.core.samples import CELLS_FOR_A_DONOR
from credtime.numerics.limits import tiles
from credtime.numerics.whitening import whitening
from credtime.prepare.standardised import Slab, Standardised
from credtime.runtime.kernel import kernel


class Errors(NamedTuple):
    variance: Array  # genes × contrasts
    degrees: Array  # of freedom, for each contrast; 0 where it cannot be tested


class Regression(NamedTuple):
    coefficients: Array  # genes × columns
    noise: Array  # roughly, the residual variance of each gene
    covariance: Array  # of the coefficients, for independent noise of variance 1
    errors: Callable[[Array], Errors]  # the robust variance of contrasts × columns


def regress(data: Standardised, design: Array, others: Array, keep: Array, donors: Array | None) -> Regression:
    """Regress each gene on ``design`` and ``others`` over the kept cells, and give the coefficients of ``design``.

    Each donor has its own intercept, and the donors count about equally however many cells they gave.
    """
    columns = np.hstack([design, others])
    weight = np.ones(len(keep))
    if donors is not None:
        sizes = np.bincount(donors, keep)
        for column in columns.T:
            column -= (np.bincount(donors, column * keep) / np.maximum(sizes, 1))[donors]
        weight = 1 / np.sqrt(sizes + CELLS_FOR_A_DONOR)[donors]
    columns *= (weight * keep)[:, None]
    whiten = whitening(columns.T @ columns)
    basis = columns @ whiten
    solve = whiten[: design.shape[1]]
    weighted = basis * weight[:, None]
    if donors is None:
        projection = data.transposed_times(basis).T
        sandwich = partial(_by_cell, data, basis, projection, keep)
    else:
        sums = data.sum(partial(_donor_sums, len(sizes)), weighted, donors)
        projection = sums.sum(axis=0)
        sandwich = partial(_by_donor, basis, sums, donors, data.scaling.sd)
    noise = np.maximum(1 - np.sum(projection**2, axis=0) / np.sum(weight**2), 1e-6)
    covariance = solve @ (weighted.T @ weighted) @ solve.T
    lost = np.eye(len(whiten))[: len(solve)] - solve @ basis.T @ columns  # what collinear columns leave unknown

    def errors(contrasts: Array) -> Errors:
        variance, degrees = sandwich(contrasts @ solve)
        if donors is not None:  # donors that agree by chance are no surer than their cells
            variance = np.maximum(variance, noise[:, None] * np.diag(contrasts @ covariance @ contrasts.T) / 2)
        return Errors(variance, degrees * (np.abs(contrasts @ lost).max(axis=1) < 1e-3))

    return Regression((solve @ projection).T, noise, covariance, errors)


def two_sided(effect: Array, variance: Array, degrees: Array) -> Array:
    """The p-values of Student's t, or NaN where there is not a degree of freedom."""
    statistic = np.abs(effect) / np.sqrt(np.maximum(variance, 1e-300))
    return np.where(degrees > 0.99, 2 * stdtr(np.maximum(degrees, 1), -statistic), np.nan)


def _by_cell(data: Standardised, basis: Array, projection: Array, keep: Array, contrasts: Array) -> Errors:
    room = np.maximum(1 - np.einsum("nk,nk->n", basis, basis), 1e-12)
    squares = (basis @ contrasts.T) ** 2
    plain = np.sum(contrasts**2, axis=1)
    alone = room < 1e-6  # such a cell is fitted exactly, and so has no residual to learn from
    weights = squares * (~alone / room)[:, None]
    sums = data.sum(partial(_weighted_squares, projection.astype(np.float32)), basis, np.column_stack([weights, keep]))
    noise = np.maximum(sums[-1], 1e-9) / max(keep.sum() - basis.shape[1], 1)
    spread = [(w**2) @ (2 * room - 1) + np.sum(((basis.T * w) @ basis) ** 2) for w in weights.T]
    degrees = plain**2 / np.maximum(spread, 1e-300) * (squares[alone].sum(axis=0) < 1e-3 * plain)
    degrees *= degrees >= 2  # no gene could pass such a test, and it would only dilute the others
    # A gene that is zero throughout a small group has no residuals there, so the sandwich alone would be too sure.
    return Errors(np.maximum(sums[:-1].T, noise[:, None] * plain), degrees)


def _weighted_squares(projection: Array, slab: Slab, basis: Array, weights: Array) -> Array:
    sums = np.zeros((weights.shape[1], projection.shape[1]))
    basis = basis.astype(np.float32)
    weights = weights.astype(np.float32)
    for cells in tiles(*slab.block.shape):
        residuals = basis[cells] @ projection
        residuals -= slab.dense(cells)
        sums += weights[cells].T @ np.square(residuals, out=residuals)
    return sums


def _by_donor(basis: Array, sums: Array, donors: Array, sd: Array, contrasts: Array) -> Errors:
    members = np.split(np.argsort(donors, kind="stable"), np.cumsum(np.bincount(donors))[:-1])
    grams = np.array([basis[cells].T @ basis[cells] for cells in members])
    leverage, vectors = np.linalg.eigh(grams)
    along = vectors.transpose(0, 2, 1) @ contrasts.T  # donors × basis × contrasts
    alone = leverage > 1 - 1e-6
    corrected = vectors @ (along * (~alone / np.sqrt(np.maximum(1 - leverage, 1e-6)))[:, :, None])
    scores = corrected.transpose(0, 2, 1) @ (sums - grams @ sums.sum(axis=0))
    carried = (grams @ corrected).transpose(2, 0, 1)  # contrasts × donors × basis
    own = np.einsum("dkc,cdk->cd", corrected, carried)
    spread = own[:, :, None] * np.eye(len(sums)) - carried @ carried.transpose(0, 2, 1)
    degrees = np.einsum("cdd->c", spread) ** 2 / np.maximum(np.sum(spread**2, axis=(1, 2)), 1e-300)
    # Where one donor stands alone for a condition, the other donors' spread has to stand in for its own.
    seen = np.einsum("cdd->c", spread) / np.maximum(np.sum(contrasts**2, axis=1), 1e-300)
    degrees *= seen > 1e-3
    variance = np.sum(scores**2, axis=0).T / np.maximum(seen, 1e-3)
    for j in np.flatnonzero(degrees > 0.99):
        variance[:, j], degrees[j] = _moderate(variance[:, j], degrees[j], sd)
    return Errors(variance, degrees)


def _moderate(variance: Array, degrees: float, sd: Array) -> tuple[Array, float]:
    """Draw the variances towards their trend in the genes' spread, by the moments of Smyth (2004)."""
    real = (variance > 0) & (sd > 0)
    if real.sum() < 20:
        return variance, degrees
    trend = np.column_stack([np.ones(len(sd)), np.log(np.where(real, sd, 1))])
    logs = np.log(variance[real]) - digamma(degrees / 2) + np.log(degrees / 2)
    expected = trend @ np.linalg.lstsq(trend[real], logs)[0]
    excess = np.var(logs - expected[real], ddof=2) - polygamma(1, degrees / 2)
    choices = np.geomspace(2 * degrees, 0.1, 50)  # genes are correlated, so they look more alike than they are
    borrowed = float(np.interp(excess, polygamma(1, choices / 2), choices))
    prior = np.exp(expected + digamma(borrowed / 2) - np.log(borrowed / 2))
    return (degrees * variance + borrowed * prior) / (degrees + borrowed), degrees + borrowed


def _donor_sums(n_donors: int, slab: Slab, basis: Array, donors: Array) -> Array:
    sums = np.zeros((n_donors, basis.shape[1], slab.block.shape[1]))
    for cells in tiles(*slab.block.shape):
        _add_donor_sums(slab.dense(cells), np.ascontiguousarray(basis[cells]), donors[cells].astype(np.int64), sums)
    return sums


@kernel(fastmath={"contract"})
def _add_donor_sums(values: Array, basis: Array, donors: Array, sums: Array) -> None:
    for cell in range(len(values)):
        for k in range(basis.shape[1]):
            weight, row = basis[cell, k], sums[donors[cell], k]
            for gene in range(values.shape[1]):
                row[gene] += weight * values[cell, gene]
