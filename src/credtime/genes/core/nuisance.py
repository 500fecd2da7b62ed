"""The effects of batches and other nuisance columns, measured only between cells of like time and lineage.

A cell's mean is its bin's times 1 + zᵀγ for counts, and its bin's plus zᵀγ for logs. The effects γ of ``adjust`` have
a prior whose width is learned from all genes. So a batch that does nothing costs no power, even where it is the time
point, and one that does something is removed, with its doubt carried into every test.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.bins import Bins
from credtime.genes.core.null import posterior_over_grid
from credtime.genes.core.stacks import inverse, solve, weighted_sums
from credtime.numerics.groups import group_means, members
from credtime.numerics.limits import tiles
from credtime.numerics.whitening import whitened, whitening

# The variance of one batch's effect on a gene's log mean. Without evidence it is next to nothing.
_VARIANCES = np.geomspace(0.003, 2, 15) ** 2
_FIRST_GUESS = 0.5 ** np.arange(len(_VARIANCES))
_SMALLEST_FACTOR = 0.02
_MOST_ADJUSTED = 40


class NuisanceMoments(NamedTuple):
    mean: Array  # bins × columns
    scatter: Array  # bins × columns × columns, around those means
    weight: Array  # bins
    n_adjusted: int
    residual_df: int  # cells less bins


@dataclass(frozen=True)
class Nuisance:
    """Centred columns: first those of ``adjust``, whose effects have one prior, and then those known to matter."""

    columns: Array  # cells × columns
    n_adjusted: int

    @classmethod
    def of(cls, adjust: Array, bin_of_cell: Array) -> "Nuisance":
        """Of very many columns, the combinations that differ most between the bins. The rest are as good as noise."""
        inside = np.flatnonzero(bin_of_cell >= 0)
        if not len(inside) or not adjust.shape[1]:
            return cls(np.zeros((len(adjust), 0), np.float32), 0)
        centre, weights = _on_one_scale(adjust if len(inside) == len(adjust) else adjust[inside])
        if weights.shape[1] > _MOST_ADJUSTED:
            means = (group_means(adjust, bin_of_cell + 1)[1:] - centre) @ weights
            between = means.T @ (np.bincount(bin_of_cell[inside])[:, None] * means)
            weights = weights @ np.linalg.eigh(between)[1][:, -_MOST_ADJUSTED:]
        parts = [((adjust[rows] - centre) @ weights).astype(np.float32) for rows in tiles(*adjust.shape)]
        return cls(np.vstack(parts), weights.shape[1])

    def with_known(self, columns: Array) -> "Nuisance":
        return Nuisance(np.hstack([self.columns, whitened(columns).astype(np.float32)]), self.n_adjusted)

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
        means = group_means(self.adjusted, sample)
        total = self.adjusted.T.astype(float) @ self.adjusted
        within, directions = np.linalg.eigh(total - means.T @ (np.bincount(sample)[:, None] * means))
        varies = within > 0.01 * np.diag(directions.T @ total @ directions)
        varying = self.adjusted @ directions[:, varies].astype(np.float32)
        return Nuisance(np.hstack([varying, self.known]), varying.shape[1]), means @ directions[:, ~varies]

    def moments(self, bin_of_cell: Array, bins: Bins, weight: Array) -> NuisanceMoments:
        size = self.columns.shape[1]
        n_bins = len(bins)
        mean = np.zeros((n_bins, size))
        scatter = np.zeros((n_bins, size, size))
        for number, cells in enumerate(members(bin_of_cell, n_bins) if size else ()):
            weights = weight[cells]
            columns = self.columns.take(cells, axis=0)
            mean[number] = weights @ columns / weights.sum()
            centred = columns - mean[number]
            scatter[number] = centred.T @ (weights[:, None] * centred)
        total = np.bincount(bin_of_cell + 1, weight, n_bins + 1)[1:]
        return NuisanceMoments(mean, scatter, total, self.n_adjusted, int(bins.n_cells.sum()) - n_bins)


class BinSums(NamedTuple):
    """Genes × bins, but for the last two."""

    total: Array  # of the weighted values
    squares: Array  # around the bin's mean
    slope: Array  # how far that mean moves with zᵀγ
    products: Array  # genes × columns: of the weighted values with the nuisance
    seen: Array  # genes: the share of the cells in which each is not zero


class NuisanceEffects(NamedTuple):
    """A row for each gene."""

    coefficients: Array
    covariance: Array
    unexplained: Array  # the share of the variance within bins that is left
    shrinkage: Array  # the prior of an adjusted column, as a number of cells in which it had no effect

    def factor(self, nuisance: Array) -> Array:
        """Genes × bins: what the nuisance multiplies counts by."""
        return np.maximum(1 + self.coefficients @ nuisance.T, _SMALLEST_FACTOR)


def estimate_effects(moments: NuisanceMoments, sums: BinSums, multiplies: bool) -> NuisanceEffects:
    """The posterior of γ, which has no units where the nuisance ``multiplies``."""
    score = sums.products - sums.total @ moments.mean
    n_genes, size = score.shape
    effects = NuisanceEffects(np.zeros(score.shape), np.zeros((n_genes, size, size)), *np.ones((2, n_genes)))
    if not size or moments.residual_df < 3:
        return effects
    total = moments.weight.sum()
    amount = np.maximum(sums.slope @ moments.weight / total, 1e-12)
    n_cells = moments.residual_df + len(moments.weight)
    # The variance of the score over its information.
    noise = np.maximum(sums.squares.sum(axis=1), 1e-60) / (amount * total) * n_cells / moments.residual_df
    # As if each gene were flat, all share one matrix of information, up to a factor.
    explained = np.square(score @ whitening(moments.scatter.sum(axis=0) + 1e-7 * total * np.eye(size))).sum(axis=1)
    left = (moments.residual_df - explained / (amount * noise)) / max(moments.residual_df - size, 1)
    unexplained = np.clip(left, 0.01, 2) if moments.residual_df >= size + 3 else np.ones(n_genes)
    noise *= unexplained
    # A batch scales counts. Beside its noise, that moves a gene's logs as the root of how often it is seen.
    unit = np.ones(n_genes) if multiplies else noise / amount * np.maximum(sums.seen, 1 / n_cells)
    prior = np.full((n_genes, size), _VARIANCES[-1])
    if moments.n_adjusted:
        by_bin = sums.squares * unexplained[:, None] / moments.weight * n_cells / moments.residual_df
        own = _prior_variance(moments, sums.slope, score, by_bin, unit)
        # Too wide a prior costs a little power, and too narrow a one gives false hits.
        prior[:, : moments.n_adjusted] = 2 * np.maximum(own, np.median(own))[:, None]
    ridge = noise[:, None] / (prior * unit[:, None])
    for _ in range(4 if multiplies else 1):
        base = sums.slope / effects.factor(moments.mean) if multiplies else sums.slope
        information = weighted_sums(base, moments.scatter)
        np.einsum("gii->gi", information)[...] += ridge
        effects = effects._replace(coefficients=solve(information, score))
    covariance = inverse(information) * noise[:, None, None]
    return NuisanceEffects(effects.coefficients, covariance, unexplained, ridge[:, 0] / amount)


def _on_one_scale(columns: Array) -> tuple[Array, Array]:
    """The columns' means, and a matrix after which their effects are alike: of a level, or across a number's range."""
    mean, low, high = columns.mean(axis=0), columns.min(axis=0), columns.max(axis=0)
    variance = sum(np.square(columns[rows] - mean).sum(axis=0) for rows in tiles(*columns.shape)) / len(columns)
    varies = high - low > 1e-9 * np.maximum(high, -low)
    is_level = (low == 0) & (high == 1) & np.isclose(variance, mean * (1 - mean))
    scaled = np.diag(np.where(is_level, 1, 1 / np.maximum(2 * np.sqrt(variance), 1e-30)))[:, varies]
    # The reference level has an effect of its own, which every other level's coefficient carries.
    marks = is_level[varies]
    count = max(is_level.sum(), 1)
    return mean, scaled @ (np.eye(len(marks)) + np.outer(marks, marks) * (np.sqrt(count + 1) - 1) / count)


def _prior_variance(moments: NuisanceMoments, slope: Array, score: Array, noise: Array, unit: Array) -> Array:
    """The variance of each gene's effects of the adjusted columns, from its own evidence and that of all genes."""
    shared = moments.scatter.sum(axis=0)
    count = moments.n_adjusted
    apart_from_known = np.vstack([np.eye(count), -np.linalg.pinv(shared[count:, count:]) @ shared[count:, :count]])
    strength, directions = np.linalg.eigh(apart_from_known.T @ shared @ apart_from_known)
    directions = apart_from_known @ directions[:, strength > 1e-7 * moments.weight.sum()]  # that vary within bins
    by_bin = np.maximum(np.einsum("ij,bij->bj", directions, moments.scatter @ directions), 0)  # despite rounding
    total = noise @ by_bin + _VARIANCES[:, None, None] * unit[:, None] * (slope @ by_bin) ** 2 + 1e-60
    log_likelihood = -0.5 * (np.log(total) + (score @ directions) ** 2 / total).sum(axis=2).T
    # Where genes tell little, the mean of the variance would be that of the few with the largest.
    return (posterior_over_grid(log_likelihood, _FIRST_GUESS) @ np.sqrt(_VARIANCES)) ** 2
