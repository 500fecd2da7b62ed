"""Every condition against the control, in every outcome at once, from each sample's sums."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, xlogy

from credtime.arrays import Array
from credtime.genes.core.null import SMALLEST_P, Z_95, posterior_over_grid
from credtime.genes.core.samples import CELLS_FOR_A_DONOR
from credtime.genes.core.screen import Screen
from credtime.genes.shifts.outcomes import Sums
from credtime.genes.shifts.scatter import EXCESSES, Scatter, replicate_effects, scatter_of_controls, scatter_of_samples
from credtime.numerics.groups import group_sums, renumbered

_TINY = 1e-12
_CONTINUITY = 0.25  # of a cell, which brings the likelihood ratio's p-value close to the exact mid-p
_PRIOR_SD = np.r_[0, np.geomspace(0.01, 4, 17)]  # of the effects, in sd of one cell


class Contrasts(NamedTuple):
    """Conditions, without the control, × outcomes."""

    mean: Array
    mean_control: Array  # in the condition's own replicates, and at its depth
    lower: Array  # of the difference
    upper: Array
    pval: Array
    variance: Array  # of the difference
    cell_variance: Array
    n_cells: Array
    n_samples: Array


def compare(sums: Sums, offset: Array, is_share: Array, screen: Screen) -> Contrasts:
    """``offset`` is samples × outcomes: what each would differ by with no effect of its condition."""
    condition, label = screen.condition_of_sample, screen.label_of_sample
    n_cells = group_sums(sums.n_cells, condition)
    values = _ratio(sums.total, sums.n_cells)
    pooled = _ratio(group_sums(sums.total, condition), n_cells)
    spread = np.maximum(_ratio(group_sums(sums.squares, condition), n_cells) - pooled**2, 0)
    within, between = _scatters(values - offset, sums.n_cells, spread, is_share, screen)

    weight = sums.n_cells / (1 + within.excess * sums.n_cells)
    weight /= 1 + between.excess * group_sums(weight, label)[label]
    added = np.zeros(n_cells.shape)
    if screen.is_paired:
        effects, added = replicate_effects(values - offset, weight, condition, screen.replicate_of_sample)
        offset = offset + effects
    share = _ratio(weight, group_sums(weight, condition)[condition])
    mean, expected = (group_sums(share * each, condition) for each in (values, offset))
    control = mean[0] + expected[1:] - expected[0]
    control = np.where(is_share, control.clip(0, 1), control)

    # The variance of each condition's mean, in that of one cell, is sampling + excess × samples + excess × labels.
    sampling = group_sums(_ratio(share**2, sums.n_cells), condition)
    of_label = condition[np.unique(label, return_index=True)[1]]
    of_samples, of_labels = group_sums(share**2, condition), group_sums(group_sums(share, label) ** 2, of_label)
    inflation = np.vstack([np.ones(len(is_share)), within.inflation[of_label > 0]])
    typical = inflation * (sampling + of_samples * within.excess) + of_labels * between.excess
    own, others = np.maximum(typical[1:], _TINY), np.maximum(typical[0] + added[1:], _TINY)

    # Under the null the two have one spread. A condition that has more is given its own.
    both = n_cells[1:] + n_cells[0]
    common = _ratio(n_cells[1:] * (spread[1:] + (pooled[1:] - pooled[0]) ** 2 * _ratio(n_cells[0], both)), both)
    common += _ratio(n_cells[0] * spread[0], both)
    variance = np.maximum(common, spread[1:]) * own + np.maximum(common, spread[0]) * others
    mean, difference = mean[1:], mean[1:] - control
    z = np.abs(difference) / np.sqrt(np.maximum(variance, _TINY**2))
    shares = mean[:, is_share], 1 / own[:, is_share], control[:, is_share], 1 / others[:, is_share]
    z[:, is_share] = share_z(*shares)

    slopes = (inflation * of_samples)[1:] + of_samples[0], of_labels[1:] + of_labels[0]
    pval, widening = _over_excesses(z, [slope / (own + others) for slope in slopes], within, between)
    below = above = Z_95 * np.sqrt(widening * variance)
    below, above = below.copy(), above.copy()
    below[:, is_share], above[:, is_share] = _share_margins(*shares, Z_95**2 * widening[:, is_share])
    n_samples = group_sums((sums.n_cells > 0) * 1.0, condition)[1:]
    interval = difference - below, difference + above
    return Contrasts(mean, control, *interval, pval, widening * variance, common, n_cells[1:], n_samples)


def _scatters(values: Array, n_cells: Array, spread: Array, is_share: Array, screen: Screen) -> tuple[Scatter, Scatter]:
    """That of the samples within a label, and that of the control's labels."""
    condition, label = screen.condition_of_sample, screen.label_of_sample
    sizes = group_sums(n_cells, condition)
    usual = _ratio((sizes * spread).sum(axis=0), sizes.sum(axis=0))
    # A share's variance follows from its mean. That of times is too noisy in a few cells to stand alone.
    moderated = (sizes * spread + CELLS_FOR_A_DONOR * usual) / (sizes + CELLS_FOR_A_DONOR)
    unit = np.where(is_share, spread, moderated)[condition]
    spent = 0
    if screen.is_paired:
        weight = n_cells / (1 + n_cells / CELLS_FOR_A_DONOR)
        effects = replicate_effects(values, weight, label, screen.replicate_of_sample)[0]
        values = values - effects * np.where(is_share, np.minimum(_ratio(unit, usual), 1), 1)  # none of nothing
        spent = int(renumbered(screen.replicate_of_sample).max())
    is_control = condition[np.unique(label, return_index=True)[1]] == 0
    within = scatter_of_samples(_ratio(values, np.sqrt(unit)), n_cells * (unit > _TINY), label, is_control, spent)
    weight = n_cells / (1 + within.excess * n_cells)
    totals = group_sums(weight, label)
    means = _ratio(group_sums(weight * values, label), totals * np.sqrt(np.where(spread[0] > 0, spread[0], usual)))
    return within, scatter_of_controls(means, totals, is_control)


def _over_excesses(z: Array, slopes: list[Array], within: Scatter, between: Scatter) -> tuple[Array, Array]:
    """The p-value and the relative variance, as means over the posteriors. ``z`` is that at their medians."""
    pval, widening = np.zeros(z.shape), np.zeros(z.shape)
    for i, j in product(*(np.flatnonzero(each.posterior.any(axis=0)) for each in (within, between))):
        chance = within.posterior[:, i] * between.posterior[:, j]
        some = chance > _TINY
        moved = slopes[0][:, some] * (EXCESSES[i] - within.excess[some])
        moved += slopes[1][:, some] * (EXCESSES[j] - between.excess[some])
        factor = np.maximum(1 + moved, _TINY)
        pval[:, some] += chance[some] * 2 * ndtr(-z[:, some] / np.sqrt(factor))
        widening[:, some] += chance[some] * factor
    return pval.clip(SMALLEST_P, 1), widening


def share_z(first: Array, n_first: Array, second: Array, n_second: Array) -> Array:
    """The root of the likelihood ratio statistic of two binomial shares. It holds where a share is a few cells."""
    common = (n_first * first + n_second * second) / (n_first + n_second)
    surplus = n_first * (first - common)
    surplus = np.sign(surplus) * np.maximum(np.abs(surplus) - _CONTINUITY, 0)
    deviance = np.zeros(surplus.shape)
    for expected, sign in (
        (n_first * common, 1),
        (n_first * (1 - common), -1),
        (n_second * common, -1),
        (n_second * (1 - common), 1),
    ):
        observed = np.maximum(expected + sign * surplus, 0)
        deviance += 2 * xlogy(observed, np.where(expected > _TINY, _ratio(observed, expected), 1))
    return np.sqrt(np.maximum(deviance, 0))


def _share_margins(first: Array, n_first: Array, second: Array, n_second: Array, z2: Array) -> tuple[Array, Array]:
    """How far the interval of a difference reaches down and up, from Wilson's for each share (Newcombe 1998)."""

    def margins(share: Array, n_cells: Array) -> tuple[Array, Array]:
        pull = z2 * (0.5 - share) / (n_cells + z2)
        half = np.sqrt(z2 * (np.maximum(n_cells * share * (1 - share), 0) + z2 / 4)) / (n_cells + z2)
        return half - pull, half + pull

    (down, up), (other_down, other_up) = margins(first, n_first), margins(second, n_second)
    return np.hypot(down, other_up), np.hypot(up, other_down)


def shrunk(effect: Array, variance: Array, cell_variance: Array, usual: float) -> Array:
    """The posterior means of like effects, under the mixture of normals about 0 that best explains them all.

    ``usual`` is a first guess at their size, in sd of one cell.
    """
    prior = cell_variance[:, None] * _PRIOR_SD**2
    total = prior + variance[:, None] + _TINY**2
    log_likelihood = -(np.log(total) + effect[:, None] ** 2 / total) / 2
    posterior = posterior_over_grid(log_likelihood, np.exp(-_PRIOR_SD / usual))
    return effect * (posterior * prior / total).sum(axis=1)


def _ratio(above: Array, below: Array) -> Array:
    """0 where there is nothing below."""
    return above / np.where(below > _TINY, below, np.inf)
