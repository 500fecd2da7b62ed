"""The effects of batches and other nuisance columns, measured only between cells of like time and lineage.

A cell's mean is its bin's times 1 + zᵀγ for counts, and its bin's plus zᵀγ for logs. The effects γ of ``adjust`` have
a prior whose width is learned from all genes. So a batch that does nothing costs no power, even where it is the time
point, and one that does something is removed, with its doubt carried into every test.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.algebra import solve, standardised, steadied, whitening
from credtime.genes.samples import means_by
from credtime.genes.variances import posterior_over_grid

# The variance that all adjusted columns together may give a gene's log mean. Without evidence it is nothing.
_VARIANCES = np.geomspace(0.003, 2, 15) ** 2
_FIRST_GUESS = 0.2 ** np.arange(len(_VARIANCES))
_MODULE_VARIANCE = 4.0
_SMALLEST_FACTOR = 0.02
_MOST_ADJUSTED = 40
_CELLS_FOR_SCALING = 50_000


class NuisanceMoments(NamedTuple):
    mean: Array  # bins × columns
    scatter: Array  # bins × columns × columns, around those means
    weight: Array  # bins
    n_adjusted: int
    residual_df: int  # cells less bins


@dataclass(frozen=True)
class Nuisance:
    """Standardised columns: first those of ``adjust``, which may have no effect, and then those that are known to."""

    columns: Array  # cells × columns
    n_adjusted: int

    @classmethod
    def of(cls, adjust: Array, bin_of_cell: Array) -> "Nuisance":
        """Of very many columns, the combinations that differ most between the bins. The rest are as good as noise."""
        inside = np.flatnonzero(bin_of_cell >= 0)
        if not len(inside) or not adjust.shape[1]:
            return cls(np.zeros((len(adjust), 0), np.float32), 0)
        some = adjust[inside[:: len(inside) // _CELLS_FOR_SCALING + 1]]
        centre, unit = (
            some.mean(axis=0),
            np.maximum(some.std(axis=0), 1e-9 * np.abs(some).max(axis=0, initial=0) + 1e-30),
        )
        scaled = (some - centre) / unit
        weights = whitening(scaled.T @ scaled / len(some)) / unit[:, None]
        if weights.shape[1] > _MOST_ADJUSTED:
            means = (means_by(bin_of_cell + 1, adjust)[1:] - centre) @ weights
            between = means.T @ (np.bincount(bin_of_cell[inside])[:, None] * means)
            weights = weights @ np.linalg.eigh(between)[1][:, -_MOST_ADJUSTED:]
        parts = np.array_split(adjust, len(adjust) // _CELLS_FOR_SCALING + 1)
        return cls(np.vstack([((part - centre) @ weights).astype(np.float32) for part in parts]), weights.shape[1])

    def with_known(self, columns: Array) -> "Nuisance":
        return Nuisance(np.hstack([self.columns, standardised(columns).astype(np.float32)]), self.n_adjusted)

    @property
    def fewest_cells(self) -> int:
        """In a bin, within which the nuisance is measured."""
        return 4 if self.columns.shape[1] else 1

    @property
    def adjusted(self) -> Array:
        return self.columns[:, : self.n_adjusted]

    @property
    def known(self) -> Array:
        return self.columns[:, self.n_adjusted :]

    def split_by(self, sample: Array) -> tuple["Nuisance", Array]:
        """The part that varies within samples, and samples × columns of the part that does not."""
        means = means_by(sample, self.adjusted)
        share, directions = np.linalg.eigh(means.T @ (np.bincount(sample)[:, None] * means) / len(sample))
        varying = self.adjusted @ directions[:, share <= 0.99].astype(np.float32)
        return Nuisance(np.hstack([varying, self.known]), varying.shape[1]), means @ directions[:, share > 0.99]

    def moments(self, bin_of_cell: Array, n_bins: int, weight: Array) -> NuisanceMoments:
        size = self.columns.shape[1]
        mean, scatter = np.zeros((n_bins, size)), np.zeros((n_bins, size, size))
        if size:
            order = np.argsort(bin_of_cell, kind="stable")
            for number, span in enumerate(pairwise(np.searchsorted(bin_of_cell[order], np.arange(n_bins + 1)))):
                cells = order[slice(*span)]
                mean[number] = weight[cells] @ self.columns[cells] / weight[cells].sum()
                centred = self.columns[cells] - mean[number]
                scatter[number] = centred.T @ (weight[cells, None] * centred)
        total = np.bincount(bin_of_cell + 1, weight, n_bins + 1)[1:]
        return NuisanceMoments(mean, scatter, total, self.n_adjusted, np.count_nonzero(bin_of_cell >= 0) - n_bins)


class NuisanceEffects(NamedTuple):
    """A row for each gene."""

    coefficients: Array
    covariance: Array
    unexplained: Array  # the share of the variance within bins that is left
    shrinkage: Array  # the prior of an adjusted column, as a number of cells in which it had no effect

    def factor(self, nuisance: Array) -> Array:
        """Genes × bins: what the nuisance multiplies counts by."""
        return np.maximum(1 + self.coefficients @ nuisance.T, _SMALLEST_FACTOR)


def estimate_effects(
    moments: NuisanceMoments, score: Array, slope: Array, squares: Array, multiplies: bool
) -> NuisanceEffects:
    """The posterior of γ.

    Args:
        moments: Of the nuisance, in each bin.
        score: Genes × columns: the products of the values with the columns, each centred within its bin.
        slope: Genes × bins: how far the bin's mean moves with zᵀγ.
        squares: Each gene's sum of squares within the bins.
        multiplies: Whether the nuisance acts as a factor, so that γ has no units.
    """
    n_genes, size = score.shape
    effects = NuisanceEffects(np.zeros(score.shape), np.zeros((n_genes, size, size)), *np.ones((2, n_genes)))
    if not size or moments.residual_df < 3:
        return effects
    # As if each gene were flat, all share one matrix of information, up to a factor.
    shared, total = moments.scatter.sum(axis=0), moments.weight.sum()
    amount = np.maximum(slope @ moments.weight / total, 1e-12)
    n_cells = moments.residual_df + len(moments.weight)
    noise = np.maximum(squares, 1e-60) / (amount * total) * n_cells / moments.residual_df  # var(score) / information
    whitened, _ = _whitened(shared, score, total)
    explained = (whitened**2).sum(axis=1) / (amount * noise * moments.residual_df)
    left_df = moments.residual_df - whitened.shape[1]
    unexplained = np.clip((1 - explained) * moments.residual_df / left_df, 0.01, 2) if left_df >= 3 else 1 + 0 * noise
    noise *= unexplained
    unit = np.ones(n_genes) if multiplies else noise / amount
    prior = np.full((n_genes, size), _MODULE_VARIANCE)
    prior[:, : moments.n_adjusted] = _prior_variance(moments, score, amount, noise, unit)[:, None]
    ridge = noise[:, None] / (prior * unit[:, None])
    for _ in range(4 if multiplies else 1):
        base = slope / effects.factor(moments.mean) if multiplies else slope
        information = (base @ moments.scatter.reshape(len(moments.weight), -1)).reshape(n_genes, size, size)
        information = steadied(information + ridge[:, :, None] * np.eye(size))
        effects = effects._replace(coefficients=solve(information, score))
    covariance = np.linalg.inv(information) * noise[:, None, None]
    return NuisanceEffects(effects.coefficients, covariance, unexplained, ridge[:, 0] / amount)


def _prior_variance(moments: NuisanceMoments, score: Array, amount: Array, noise: Array, unit: Array) -> Array:
    """The variance of each gene's effects of the adjusted columns, from its own evidence and that of all genes."""
    shared, count = moments.scatter.sum(axis=0), moments.n_adjusted
    if not count:
        return np.ones(len(score))
    by_known = np.linalg.pinv(shared[count:, count:], hermitian=True) @ shared[count:, :count]
    information = shared[:count, :count] - shared[:count, count:] @ by_known
    whitened, strength = _whitened(information, score[:, :count] - score[:, count:] @ by_known, moments.weight.sum())
    squares, grid = whitened**2 / (amount * noise)[:, None], _VARIANCES / count
    inflation = 1 + grid[:, None, None] * np.outer(unit * amount / noise, strength)
    log_likelihood = -0.5 * (np.log(inflation) + squares / inflation).sum(axis=2).T
    return posterior_over_grid(log_likelihood, _FIRST_GUESS) @ grid


def _whitened(information: Array, score: Array, total_weight: float) -> tuple[Array, Array]:
    """The scores along the directions that vary within bins, each of information 1, and their true information."""
    strength, directions = np.linalg.eigh(information)
    varies = strength > 1e-6 * total_weight
    return score @ directions[:, varies] / np.sqrt(strength[varies]), strength[varies]
