"""The effects of batches and other nuisance columns, measured only between cells of like time and lineage.

A cell's mean is its bin's times 1 + zᵀγ for counts, and its bin's plus zᵀγ for logs. The effects γ of ``adjust`` have
a prior whose width is learned from all genes. So a batch that does nothing costs no power, even where it is the time
point, and one that does something is removed, with its doubt carried into every test.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from credtime.arrays import Array
from credtime.genes.core.bins import Bins
from credtime.genes.core.stacks import inverse, solve, weighted_sums
from credtime.genes.core.variances import posterior_over_grid
from credtime.numerics.groups import group_means, members
from credtime.numerics.whitening import whitened, whitening

# The variance of one batch's effect on a gene's log mean. Without evidence it is next to nothing.
_VARIANCES = np.geomspace(0.003, 2, 15) ** 2
_FIRST_GUESS = 0.2 ** np.arange(len(_VARIANCES))
_MODULE_VARIANCE = 4.0
_SMALLEST_FACTOR = 0.02
_N_SHAPES = 4
_MOST_ADJUSTED = 40
_CELLS_FOR_SCALING = 50_000


class NuisanceMoments(NamedTuple):
    mean: Array  # bins × columns
    scatter: Array  # bins × columns × columns, around those means
    weight: Array  # bins
    time: Array  # bins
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
        some = adjust[inside[:: len(inside) // _CELLS_FOR_SCALING + 1]]
        centre, weights = some.mean(axis=0), _on_one_scale(some)
        if weights.shape[1] > _MOST_ADJUSTED:
            means = (group_means(adjust, bin_of_cell + 1)[1:] - centre) @ weights
            between = means.T @ (np.bincount(bin_of_cell[inside])[:, None] * means)
            weights = weights @ np.linalg.eigh(between)[1][:, -_MOST_ADJUSTED:]
        parts = np.array_split(adjust, len(adjust) // _CELLS_FOR_SCALING + 1)
        return cls(np.vstack([((part - centre) @ weights).astype(np.float32) for part in parts]), weights.shape[1])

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
        size, n_bins = self.columns.shape[1], len(bins)
        mean, scatter = np.zeros((n_bins, size)), np.zeros((n_bins, size, size))
        for number, cells in enumerate(members(bin_of_cell, n_bins) if size else ()):
            weights, columns = weight[cells], self.columns.take(cells, axis=0)
            mean[number] = weights @ columns / weights.sum()
            centred = columns - mean[number]
            scatter[number] = centred.T @ (weights[:, None] * centred)
        total = np.bincount(bin_of_cell + 1, weight, n_bins + 1)[1:]
        return NuisanceMoments(mean, scatter, total, bins.time, self.n_adjusted, int(bins.n_cells.sum()) - n_bins)


class BinSums(NamedTuple):
    """Genes × bins, but for the ``products``."""

    total: Array  # of the weighted values
    squares: Array  # around the bin's mean
    slope: Array  # how far that mean moves with zᵀγ
    products: Array  # genes × columns: of the weighted values with the nuisance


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
    slope, squares, score = sums.slope, sums.squares, sums.products - sums.total @ moments.mean
    n_genes, size = score.shape
    effects = NuisanceEffects(np.zeros(score.shape), np.zeros((n_genes, size, size)), *np.ones((2, n_genes)))
    if not size or moments.residual_df < 3:
        return effects
    # As if each gene were flat, all share one matrix of information, up to a factor.
    shared, total = moments.scatter.sum(axis=0), moments.weight.sum()
    amount = np.maximum(slope @ moments.weight / total, 1e-12)
    n_cells = moments.residual_df + len(moments.weight)
    # The variance of the score over its information.
    noise = np.maximum(squares.sum(axis=1), 1e-60) / (amount * total) * n_cells / moments.residual_df
    strength, directions = _varying(shared, total)
    explained = ((score @ directions) ** 2 / strength).sum(axis=1) / (amount * noise * moments.residual_df)
    left_df = moments.residual_df - len(strength)
    unexplained = np.ones_like(noise)
    if left_df >= 3:
        unexplained = np.clip((1 - explained) * moments.residual_df / left_df, 0.01, 2)
    noise *= unexplained
    unit = np.ones(n_genes) if multiplies else noise / amount
    prior = np.full((n_genes, size), _MODULE_VARIANCE)
    if moments.n_adjusted:
        by_bin = squares * (unexplained[:, None] * n_cells / moments.residual_df) / moments.weight
        variance = np.maximum(by_bin, noise[:, None] * (slope + amount[:, None]) / 4)  # a bin can be quiet by chance
        learn = partial(_prior_variance, moments, slope * np.sqrt(unit)[:, None], variance)
        own = learn(score - _due_to_time(moments, sums.total, score, noise * amount))
        # Too wide a prior costs a little power, and too narrow a one gives false hits.
        prior[:, : moments.n_adjusted] = 2 * np.maximum(own, np.median(learn(score)))[:, None]
    ridge = noise[:, None] / (prior * unit[:, None])
    for _ in range(4 if multiplies else 1):
        base = slope / effects.factor(moments.mean) if multiplies else slope
        information = weighted_sums(base, moments.scatter)
        np.einsum("gii->gi", information)[...] += ridge
        effects = effects._replace(coefficients=solve(information, score))
    covariance = inverse(information) * noise[:, None, None]
    return NuisanceEffects(effects.coefficients, covariance, unexplained, ridge[:, 0] / amount)


def _on_one_scale(columns: Array) -> Array:
    """What to multiply the columns by, so that their effects are alike: of a level, or of a number across its range."""
    varies = np.ptp(columns, axis=0) > 1e-9 * np.abs(columns).max(axis=0)
    is_level = varies & ((columns == 0) | (columns == 1)).all(axis=0)
    scaled = np.diag(np.where(is_level, 1, 1 / np.maximum(2 * columns.std(axis=0), 1e-30)))[:, varies]
    # The reference level has an effect of its own, which every other level's coefficient carries.
    marks, count = is_level[varies], max(is_level.sum(), 1)
    return scaled @ (np.eye(len(marks)) + np.outer(marks, marks) * (np.sqrt(count + 1) - 1) / count)


def _due_to_time(moments: NuisanceMoments, total: Array, score: Array, noise: Array) -> Array:
    """The part of each gene's score that its own course predicts, as it does for most genes that change.

    Where time is uncertain, a batch that is a day says more of it, and each changing gene seems to have a batch effect.
    """
    shapes = np.cos(np.pi * moments.time[:, None] * np.arange(1, _N_SHAPES + 1))
    shapes -= moments.weight @ shapes / moments.weight.sum()
    shapes = shapes @ whitening(shapes.T @ (moments.weight[:, None] * shapes))
    strength, directions = _varying(moments.scatter.sum(axis=0), moments.weight.sum())
    course, sd = total @ shapes, np.sqrt(noise)[:, None]
    changing = ((course / sd) ** 2).sum(axis=1) > chdtri(_N_SHAPES, 1e-3)
    if changing.sum() < 3 * _N_SHAPES or not len(strength):
        return np.zeros(score.shape)
    known, seen, weight = (course / sd)[changing], (score / sd)[changing], np.ones((changing.sum(), 1))
    for _ in range(8):  # genes with a batch effect of their own count less and less
        leak = np.linalg.lstsq(known * weight, seen * weight)[0]
        misfit = (((seen - known @ leak) @ directions) ** 2 / strength).mean(axis=1, keepdims=True)
        weight = (1 + misfit / 2) ** -0.5
    return course @ leak


def _prior_variance(moments: NuisanceMoments, slope: Array, variance: Array, score: Array) -> Array:
    """The variance of each gene's effects of the adjusted columns, from its own evidence and that of all genes."""
    shared, count = moments.scatter.sum(axis=0), moments.n_adjusted
    apart_from_known = np.vstack([np.eye(count), -np.linalg.pinv(shared[count:, count:]) @ shared[count:, :count]])
    directions = apart_from_known @ _varying(apart_from_known.T @ shared @ apart_from_known, moments.weight.sum())[1]
    strength = np.einsum("ij,bij->bj", directions, moments.scatter @ directions)
    total = variance @ strength + _VARIANCES[:, None, None] * (slope @ strength) ** 2 + 1e-60
    log_likelihood = -0.5 * (np.log(total) + (score @ directions) ** 2 / total).sum(axis=2).T
    # Where genes tell little, the mean of the variance would be that of the few with the largest.
    return (posterior_over_grid(log_likelihood, _FIRST_GUESS) @ np.sqrt(_VARIANCES)) ** 2


def _varying(information: Array, total_weight: float) -> tuple[Array, Array]:
    """The information along each direction that varies within bins, and those directions."""
    strength, directions = np.linalg.eigh(information)
    return strength[strength > 1e-7 * total_weight], directions[:, strength > 1e-7 * total_weight]
