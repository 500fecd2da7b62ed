"""How much replicates differ beyond the noise of their cells, which genes learn from each other."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from credtime.arrays import Array
from credtime.genes.core.null import posterior_over_grid
from credtime.genes.core.samples import BETWEEN_DONORS
from credtime.genes.responses.scores import TINY
from credtime.numerics.groups import group_sums

_PRIOR_REPLICATES = 4  # as many as the other groups count for, against a group whose own disagree


class Means(NamedTuple):
    """Samples × genes, as in `Scores`."""

    weight: Array
    total: Array
    variance: Array
    third: Array

    def summed(self, group: Array) -> "Means":
        return Means(*(group_sums(x, group) for x in self))


class Scatter(NamedTuple):
    between: Array  # genes: the variance that each sample has of its own
    doubt: Array  # the sd of that estimate
    excess: Array  # groups × genes: from 1, how much more a group's own samples disagree


def scatter(samples: Means, group: Array, block: Array | None, are_counts: bool) -> Scatter:
    """Of the samples in each ``group``. What those of one ``block`` share, such as a donor's own, does not count."""
    weight = samples.weight + TINY
    total = group_sums(weight, group)
    mean = group_sums(samples.total, group) / total
    share = weight / total[group]
    residual = samples.total / weight - mean[group]
    # The expected square of a residual is of_cells + between × of_samples.
    of_cells = samples.variance / weight**2 * (1 - 2 * share) + (group_sums(samples.variance, group) / total**2)[group]
    of_samples = 1 - 2 * share + group_sums(share**2, group)[group]
    free = 1 - share
    if block is not None:
        in_block = group_sums(weight, block)
        residual -= (group_sums(weight * residual, block) / in_block)[block]
        left = 1 - weight / in_block[block]
        of_cells, of_samples, free = of_cells * left, of_samples * left, free * left
    # A mean of a few counts has long tails, and says little about a variance.
    skewness = samples.third / (samples.variance + TINY)
    trust = (samples.variance > 0) / (1 + 0.75 * skewness**2 / (samples.variance + TINY))
    weight *= trust
    squares, of_cells, of_samples = weight * residual**2, weight * of_cells, weight * of_samples
    free *= trust
    level = np.maximum(1 + mean * are_counts, 1)  # counts scatter more where they are higher
    seen = group_sums(squares, group)
    between, doubt = _shared((seen / np.maximum(level - 1, 1) ** 2).sum(axis=0), of_cells, of_samples, free)
    df = group_sums(free, group)
    expected = group_sums(of_cells + between * of_samples, group)
    beyond_chance = df * (seen / level**2 / (np.abs(expected) + TINY) - 1) - 2 * np.sqrt(2 * df)
    return Scatter(between, doubt, 1 + np.maximum(beyond_chance, 0) / (df + _PRIOR_REPLICATES))


def _shared(squares: Array, of_cells: Array, of_samples: Array, free: Array) -> tuple[Array, Array]:
    """The sum of ``squares`` is taken as a multiple of χ², with the mean and variance that each candidate gives it."""
    grid = np.unique(BETWEEN_DONORS)
    first, second = (np.maximum(x.sum(axis=0, dtype=float), 1e-6)[:, None] for x in (of_cells, of_samples))
    inverse = 1 / np.maximum(free, 1e-4)
    products = (of_cells**2, 2 * of_cells * of_samples, of_samples**2)
    spread = sum(np.einsum("sg,sg->g", x, inverse)[:, None] * grid**power for power, x in enumerate(products))
    scale = first + second * grid
    shape = np.clip(scale**2 / np.maximum(spread, 1e-30), 1e-3, free.sum(axis=0)[:, None] + 1e-3) / 2
    ratio = shape * np.maximum(squares[:, None], 1e-3 * first) / scale
    posterior = posterior_over_grid(shape * np.log(ratio) - ratio - gammaln(shape), np.ones(len(grid)))
    logs = np.log(scale / second)
    centre = (posterior * logs).sum(axis=1)
    sd = np.sqrt((posterior * (logs - centre[:, None]) ** 2).sum(axis=1))
    between = np.maximum(np.exp(centre) - (first / second)[:, 0], 0)
    return between.astype(np.float32), (np.exp(centre) * sd).astype(np.float32)
