"""Tests of a regression coefficient for every gene, which hold under heavy tails, outliers and donors.

Variances are sandwiches with the small-sample correction and the degrees of freedom of Bell and McCaffrey (2002).
"""

from functools import partial
from typing import NamedTuple

import numba
import numpy as np
from scipy.special import digamma, polygamma, stdtr

from credtime.arrays import Array
from credtime.prepare.standardised import Slab, Standardised

_VALUES_AT_ONCE = 2**16
_CELLS_FOR_A_DONOR = 20  # a donor with this many cells counts half as much as one with very many
_MOST_BORROWED = 20.0  # degrees of freedom; genes are correlated, so their variances look more alike than they are


class Regression(NamedTuple):
    coefficients: Array  # genes × columns
    variance: Array  # genes × columns, robust
    degrees: Array  # of freedom, for each column; 0 where it cannot be tested
    noise: Array  # the residual variance of each gene
    covariance: Array  # of the coefficients, for independent noise of variance 1

    @property
    def inflation(self) -> Array:
        """The robust variance over that for independent, equal noise."""
        return self.variance / np.maximum(self.noise[:, None] * np.diag(self.covariance), 1e-300)


def regress(data: Standardised, design: Array, others: Array, keep: Array, donors: Array | None) -> Regression:
    """Regress each gene on ``design`` and ``others`` over the kept cells, and give the coefficients of ``design``."""
    if donors is None:
        return _by_cell(data, design, others, keep)
    return _by_donor(data, design, others, keep, donors)


def two_sided(effect: Array, variance: Array, degrees: Array) -> Array:
    """The p-values of Student's t, or NaN where there is not a degree of freedom."""
    statistic = np.abs(effect) / np.sqrt(np.maximum(variance, 1e-300))
    return np.where(degrees >= 1, 2 * stdtr(np.maximum(degrees, 1), -statistic), np.nan)


def _orthonormal(columns: Array) -> tuple[Array, Array]:
    """An orthonormal basis, and the matrix that takes the columns to it."""
    gram = columns.T @ columns
    size = np.sqrt(np.maximum(np.diag(gram), 1e-12))
    values, vectors = np.linalg.eigh(gram / np.outer(size, size))
    real = values > 1e-9
    whiten = vectors[:, real] / np.sqrt(values[real]) / size[:, None]
    return columns @ whiten, whiten


def _estimable(columns: Array, basis: Array, contrasts: Array) -> Array:
    """Which of the first columns add to all the others."""
    return np.abs(np.einsum("ck,kc->c", contrasts, basis.T @ columns[:, : len(contrasts)]) - 1) < 1e-4


def _by_cell(data: Standardised, design: Array, others: Array, keep: Array) -> Regression:
    columns = np.hstack([design, others]) * keep[:, None]
    basis, whiten = _orthonormal(columns)
    contrasts = whiten[: design.shape[1]]
    room = np.maximum(1 - np.einsum("nk,nk->n", basis, basis), 1e-8)
    weights = (basis @ contrasts.T) ** 2 / room[:, None]
    projection = data.transposed_times(basis)
    sums = data.sum(
        partial(_weighted_squares, projection.T.astype(np.float32)), basis, np.column_stack([weights, keep])
    )
    noise = np.maximum(sums[-1], 1e-9) / max(keep.sum() - basis.shape[1], 1)
    covariance = contrasts @ contrasts.T
    # A gene that is zero throughout a small group has no residuals there, so the sandwich alone would be too sure.
    variance = np.maximum(sums[:-1].T, noise[:, None] * np.diag(covariance))
    squares = [(w**2) @ (2 * room - 1) + np.sum(((basis.T * w) @ basis) ** 2) for w in weights.T]
    degrees = np.diag(covariance) ** 2 / np.maximum(squares, 1e-300)
    testable = _estimable(columns, basis, contrasts) & (weights[room < 1e-6].sum(axis=0) < np.diag(covariance))
    return Regression(projection @ contrasts.T, variance, degrees * testable, noise, covariance)


def _weighted_squares(projection: Array, slab: Slab, basis: Array, weights: Array) -> Array:
    sums = np.zeros((weights.shape[1], projection.shape[1]))
    basis, weights = basis.astype(np.float32), weights.astype(np.float32)
    for cells in _chunks(slab):
        residuals = basis[cells] @ projection
        residuals -= slab.dense(cells)
        sums += weights[cells].T @ np.square(residuals, out=residuals)
    return sums


def _chunks(slab: Slab) -> list[slice]:
    n_cells, n_genes = slab.block.shape
    size = max(_VALUES_AT_ONCE // n_genes, 32)
    return [slice(start, start + size) for start in range(0, n_cells, size)]


def _by_donor(data: Standardised, design: Array, others: Array, keep: Array, donors: Array) -> Regression:
    """Each donor has its own intercept, and the donors count about equally however many cells they gave."""
    n_donors = int(donors.max()) + 1
    sizes = np.bincount(donors, keep, n_donors)
    columns = np.hstack([design, others])
    for column in columns.T:
        column -= (np.bincount(donors, column * keep, n_donors) / np.maximum(sizes, 1))[donors]
    columns[np.abs(columns) < 1e-10] = 0
    root_weight = keep / np.sqrt(sizes + _CELLS_FOR_A_DONOR)[donors]
    columns *= root_weight[:, None]
    basis, whiten = _orthonormal(columns)
    contrasts = whiten[: design.shape[1]]
    sums = data.sum(partial(_donor_sums, n_donors), basis * root_weight[:, None], donors)
    projection = sums.sum(axis=0)
    members = np.split(np.argsort(donors, kind="stable"), np.cumsum(np.bincount(donors))[:-1])
    grams = np.array([basis[cells].T @ basis[cells] for cells in members])
    leverage, vectors = np.linalg.eigh(grams)
    along = vectors.transpose(0, 2, 1) @ contrasts.T  # donors × basis × contrasts
    alone = leverage > 1 - 1e-6
    corrected = vectors @ (along * (~alone / np.sqrt(np.maximum(1 - leverage, 1e-6)))[:, :, None])
    scores = corrected.transpose(0, 2, 1) @ (sums - grams @ projection)
    carried = (grams @ corrected).transpose(2, 0, 1)  # contrasts × donors × basis
    own = np.einsum("dkc,cdk->cd", corrected, carried)
    spread = own[:, :, None] * np.eye(n_donors) - carried @ carried.transpose(0, 2, 1)
    degrees = np.einsum("cdd->c", spread) ** 2 / np.maximum(np.sum(spread**2, axis=(1, 2)), 1e-300)
    # Where one donor stands alone for a condition, the other donors' spread has to stand in for its own.
    seen = np.einsum("cdd->c", spread) / np.maximum(np.sum(contrasts**2, axis=1), 1e-300)
    degrees *= _estimable(columns, basis, contrasts) & (seen > 1e-3)
    variance = np.sum(scores**2, axis=0).T / np.maximum(seen, 1e-3)
    for j in np.flatnonzero(degrees >= 1 - 1e-6):
        variance[:, j], degrees[j] = _moderate(variance[:, j], max(degrees[j], 1), data.scaling.sd)
    plain = (basis * root_weight[:, None]) @ contrasts.T
    covariance = plain.T @ plain
    noise = np.maximum(1 - np.sum(projection**2, axis=0) / np.sum(root_weight**2), 1e-6)
    variance = np.maximum(variance, 0.5 * noise[:, None] * np.diag(covariance))
    return Regression(projection.T @ contrasts.T, variance, degrees, noise, covariance)


def _moderate(variance: Array, degrees: float, sd: Array) -> tuple[Array, float]:
    """Draw the variances towards their trend in the genes' spread, by the moments of Smyth (2004)."""
    real = (variance > 0) & (sd > 0)
    if real.sum() < 20:
        return variance, degrees
    trend = np.column_stack([np.ones(len(sd)), np.log(np.where(real, sd, 1))])
    logs = np.log(variance[real]) - digamma(degrees / 2) + np.log(degrees / 2)
    expected = trend @ np.linalg.lstsq(trend[real], logs)[0]
    excess = np.var(logs - expected[real], ddof=2) - polygamma(1, degrees / 2)
    choices = np.geomspace(min(_MOST_BORROWED, 2 * degrees), 0.1, 50)
    borrowed = float(np.interp(excess, polygamma(1, choices / 2), choices))
    prior = np.exp(expected + digamma(borrowed / 2) - np.log(borrowed / 2))
    return (degrees * variance + borrowed * prior) / (degrees + borrowed), degrees + borrowed


def _donor_sums(n_donors: int, slab: Slab, basis: Array, donors: Array) -> Array:
    sums = np.zeros((n_donors, basis.shape[1], slab.block.shape[1]))
    for cells in _chunks(slab):
        _add_donor_sums(slab.dense(cells), np.ascontiguousarray(basis[cells]), donors[cells].astype(np.int64), sums)
    return sums


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _add_donor_sums(values: Array, basis: Array, donors: Array, sums: Array) -> None:
    for cell in range(len(values)):
        for k in range(basis.shape[1]):
            weight, row = basis[cell, k], sums[donors[cell], k]
            for gene in range(values.shape[1]):
                row[gene] += weight * values[cell, gene]
