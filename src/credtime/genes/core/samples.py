"""Regressions on samples, each of which gives one estimate for every gene.

A sample is a donor's cells under one condition. An estimate's variance is that of its cells plus one between donors,
which genes learn from each other. Where cells are the replicates, a sample is a condition and has only the first.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtrit

from credtime.arrays import Array
from credtime.genes.core import stacks
from credtime.genes.core.null import SMALLEST_P, posterior_over_grid
from credtime.numerics.groups import group_means, indicator, renumbered

CELLS_FOR_A_DONOR = 20  # a donor with this many cells counts half as much as one with very many

# The candidates for an estimate's variance: a share of what its cells give, plus one between donors.
_OF_CELLS = np.r_[0.5, 0.7, np.ones(19)]
BETWEEN_DONORS = np.r_[0, 0, 0, np.geomspace(0.02, 8, 18)] ** 2


@dataclass(frozen=True)
class Samples:
    """What is compared, and what the replicates are."""

    of_cell: Array  # numbers from 0
    covariates: Array  # samples × terms
    donor: Array | None  # of each sample; None where cells are the replicates

    def blocks(self, present: Array) -> Array:
        """Samples that share an intercept: each donor's where covariates vary inside donors, and otherwise all."""
        if self.donor is None:
            return np.zeros(len(present), np.intp)
        donor = renumbered(self.donor[present])
        tested = self.covariates[present]
        paired = np.abs(tested - group_means(tested, donor)[donor]).max(initial=0) > 1e-6
        return donor if paired else np.zeros_like(donor)


class Estimates(NamedTuple):
    """Genes × samples."""

    value: Array
    variance: Array  # from the noise between cells, under the model
    observed: Array  # and from the cells' own residuals
    nuisance: Array  # samples × columns: how the value moves with the nuisance's effects


class Noise(NamedTuple):
    """What a regression needs to know of each gene."""

    by_donor: bool
    unit: Array  # genes: the size of a large difference between donors
    df: float  # with which the noise between cells is known
    nuisance_covariance: Array


class Coefficients(NamedTuple):
    """Genes × terms. NaN for a term that cannot be estimated."""

    value: Array
    sd: Array
    df: Array  # genes × 1
    pval: Array  # genes: for all terms together

    def half_width(self, level: float) -> Array:
        # A quantile of t takes microseconds, and its logarithm is smooth in one over the degrees of freedom.
        nodes = np.linspace(1 / self.df.max(), 1 / self.df.min(), 48)
        return self.sd * np.exp(np.interp(1 / self.df, nodes, np.log(stdtrit(1 / nodes, 1 - level / 2))))


def regress_samples(
    estimates: Estimates, noise: Noise, block: Array | None, known: Array, tested: Array, required: Array | None = None
) -> Coefficients:
    """Weighted least squares of ``tested``, beside ``known`` and an intercept for each ``block``.

    ``known`` columns are dropped if they leave the donors no freedom, and ``required`` ones never are.
    """
    required = tested[:, :0] if required is None else required
    n_genes, n_samples = estimates.value.shape
    value, sd = np.full((2, n_genes, tested.shape[1]), np.nan)
    design, terms, n_blocks = _usable_columns(block, tested, required, known, noise.by_donor)
    df = n_samples - n_blocks - design.shape[1]
    count = len(terms)
    if not count or df < noise.by_donor:
        return Coefficients(value, sd, np.ones((n_genes, 1)), np.full(n_genes, np.nan))
    # Donors differ, so a sample of many cells weighs at most twice what a typical one does.
    typical = np.median(estimates.variance, axis=1, keepdims=True)
    weight = 1 / (estimates.variance + typical * noise.by_donor)
    columns = np.stack([_within(block, weight, np.broadcast_to(column, weight.shape)) for column in design.T], axis=1)
    outcome = _within(block, weight, estimates.value)
    weighted = columns * weight[:, None]
    inverse = np.ascontiguousarray(stacks.inverse(weighted @ columns.mT))
    influence = inverse @ weighted
    coefficients = influence @ outcome[..., None]
    own = influence[:, :count]
    if noise.by_donor:
        squares = (weight * (outcome - (coefficients.mT @ columns)[:, 0]) ** 2).sum(axis=1)
        # Samples differ in size, so each part of the variance reaches the residuals and the terms in its own measure.
        parts = estimates.variance, np.broadcast_to(noise.unit[:, None] ** 2, weight.shape)
        left = weight * (1 - (influence * columns).sum(axis=1) - _share_of_block(block, weight))
        seen = (
            np.minimum(estimates.variance, 2 * estimates.observed),
            parts[1],
        )  # a sample with no counts cannot scatter
        in_squares = np.column_stack([(left * part).sum(axis=1) / df for part in seen])
        in_terms = np.stack([(own * part[:, None]) @ own.mT for part in parts], axis=1)
        covariance, degrees = _shared_covariance(squares, df, in_squares, in_terms, noise)
    else:
        degrees = np.full(n_genes, noise.df)
        moved = own @ estimates.nuisance
        covariance = (own * np.maximum(estimates.observed, estimates.variance)[:, None]) @ own.mT
        covariance += moved @ noise.nuisance_covariance @ moved.mT
    found = coefficients[:, :count, 0]
    value[:, terms] = found
    sd[:, terms] = np.sqrt(np.einsum("gii->gi", covariance))
    ratio = (found * stacks.solve(covariance, found)).sum(axis=1) / count
    return Coefficients(value, sd, degrees[:, None], np.maximum(fdtrc(count, degrees, np.abs(ratio)), SMALLEST_P))


def best_of(pvalues: list[Array], weights: Array) -> Array:
    """Šidák's combination, in which each test gets this share of the level. A NaN test gives up its share."""
    table = np.column_stack(pvalues)
    share = np.where(np.isnan(table), np.nan, weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        share /= np.nansum(share, axis=1, keepdims=True)
        return np.fmin.reduce(-np.expm1(np.log1p(-table) / share), axis=1)


def _within(block: Array | None, weight: Array, values: Array) -> Array:
    """Less the weighted mean of each block."""
    if block is None:
        return values
    member = indicator(block)
    return values - ((weight * values) @ member / (weight @ member))[:, block]


def _share_of_block(block: Array | None, weight: Array) -> Array | float:
    return 0.0 if block is None else weight / (weight @ indicator(block))[:, block]


def _usable_columns(
    block: Array | None, tested: Array, required: Array, known: Array, by_donor: bool
) -> tuple[Array, list[int], int]:
    """The columns that add to those before them, which terms those are, and the blocks."""
    both = np.hstack([tested, required, known])
    rest = _within(block, np.ones((1, len(both))), both.T).T.copy()
    kept = []
    for j, column in enumerate(rest.T):
        if column @ column > 1e-10 * (both[:, j] @ both[:, j]):
            kept.append(j)
            rest[:, j + 1 :] -= np.outer(column, column @ rest[:, j + 1 :] / (column @ column))
    terms = [j for j in kept if j < tested.shape[1]]
    n_blocks = 0 if block is None else int(block.max()) + 1
    # Batches that hold one donor each are the donors, whose differences are the noise.
    if by_donor and len(both) - n_blocks - len(kept) < 2:
        kept = [j for j in kept if j < tested.shape[1] + required.shape[1]]
    return both[:, kept], terms, n_blocks


def _shared_covariance(
    squares: Array, df: int, in_squares: Array, in_terms: Array, noise: Noise
) -> tuple[Array, Array]:
    """The terms' covariance, and the degrees of freedom of a t distribution that allows for its error.

    The second axis of ``in_squares`` and ``in_terms`` is for the variance of cells, and for that between donors.
    """
    candidates = np.array([_OF_CELLS, BETWEEN_DONORS])
    expected = np.maximum(in_squares @ candidates, 1e-30)
    log_likelihood = -(df * np.log(expected) + squares[:, None] / expected) / 2
    posterior = posterior_over_grid(log_likelihood, np.ones(len(_OF_CELLS)))
    scales = np.einsum("gpii->gp", in_terms) @ candidates
    logs = np.log(scales)
    doubt = (posterior * (logs - (posterior * logs).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)
    degrees = np.clip(2 / np.maximum(doubt, 1e-9) + 1, df, max(noise.df, df))
    by_precision = posterior / scales
    parts = by_precision @ candidates.T / by_precision.sum(axis=1, keepdims=True)
    return np.einsum("gp,gpij->gij", parts, in_terms), degrees
