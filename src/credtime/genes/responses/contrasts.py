"""Each condition less the control, window by window, and the test of that gap in every look."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from credtime.arrays import Array
from credtime.genes.core.columns import Columns
from credtime.genes.core.null import SMALLEST_P
from credtime.genes.core.screen import Screen
from credtime.genes.responses.scatter import Means, scatter
from credtime.genes.responses.scores import TINY, Scores
from credtime.genes.responses.tails import Side, normal_scores
from credtime.genes.responses.windows import Windows
from credtime.numerics.groups import group_sums, renumbered

_FEWEST_CELLS = 3  # on each side of a look


class Added(NamedTuple):
    """Conditions × genes, the control first: what replicates add to the variance of a mean."""

    variance: Array
    doubt: Array  # the sd of that
    excess: Array  # what the whole variance is then multiplied by


def compare(scores: Scores, screen: Screen, windows: Windows, n_cells: Array, known: Array, counts: bool) -> Columns:
    """Conditions × genes. ``n_cells`` is windows × conditions, and ``known`` a variance that every gap has.

    ``look`` is the surest one, and −1 where there is none. ``error`` is the effect's, given that look.
    """
    summed = Scores(*(np.stack([group_sums(part, screen.condition_of_sample) for part in x]) for x in scores))
    sides = _matched(summed)
    in_both = n_cells[:, 1:] * (n_cells[:, :1] > 0), n_cells[:, :1] * (n_cells[:, 1:] > 0)
    is_open = np.minimum(*(windows.looks @ x for x in in_both)) >= _FEWEST_CELLS
    z = np.zeros((len(windows.looks), *known.shape), np.float32)
    for number, look in enumerate(windows.looks > 0):
        added = _of_replicates(Means(*(x[look].sum(axis=0) for x in scores[:4])), screen, counts)
        sums = [Means(*(x[look].sum(axis=0) for x in side[:4])) for side in sides]
        # Only the first look has a p-value of its own. In the others, a small gap gives one near 1 either way.
        z[number] = normal_scores(*_compared(sums, added, known, counts), counts, exact_from=1.5 if number else 0.5)
    # A look at which a condition has no cells gives up its share of the level.
    share = windows.share[:, None] * is_open
    share /= np.maximum(share.sum(axis=0), TINY)
    merit = np.where(is_open, np.log(share + TINY), -np.inf).astype(np.float32)[..., None] + z * z / 2
    best = merit.argmax(axis=0)
    own_z = np.take_along_axis(z, best[None], axis=0)[0].astype(float)
    own_share = np.take_along_axis(share.T, best, axis=1) + TINY
    effect, error = _effect(sides, np.moveaxis(windows.looks[best], 2, 0), own_z, counts)
    level, level_error = _effect(sides, np.ones((len(windows), 1, 1), np.float32), z[0], counts)
    with np.errstate(divide="ignore"):
        pvalues = -np.expm1(np.log1p(-2 * ndtr(-own_z)) / own_share)  # Šidák
    return {
        "pval": np.maximum(pvalues, SMALLEST_P),
        "pval_level": np.maximum(2 * ndtr(-z[0].astype(float)), SMALLEST_P),
        "look": np.where(is_open[0, :, None], best, -1),
        "share": own_share,
        "share_of_place": np.take_along_axis(share.T @ (windows.lineage == windows.lineage[:, None]), best, axis=1),
        "effect": effect,
        "error": error,
        "effect_level": level,
        "error_level": level_error,
    }


def _matched(summed: Scores) -> list[Scores]:
    """The conditions, and for each the control, with the same weight in each window: that of their difference."""
    own, control = Scores(*(x[:, 1:] for x in summed)), Scores(*(x[:, :1] for x in summed))
    both = own.weight + control.weight + TINY
    sides = []
    for side, part in ((own, control.weight / both), (control, own.weight / both)):
        powers = part, part, part * part, part * part * part, part > 0
        sides.append(Scores(*(x * power for x, power in zip(side, powers, strict=True))))
    return sides


def _of_replicates(samples: Means, screen: Screen, counts: bool) -> Added:
    """First the scatter of each label's replicates, and then what more the control's labels show."""
    label, condition = screen.label_of_sample, screen.condition_of_sample
    weight = group_sums(samples.weight, condition) + TINY
    added = Added(np.zeros_like(weight), np.zeros_like(weight), np.ones_like(weight))
    n_controls = int(label[condition == 0].max()) + 1
    if len(label) > label.max() + 1:
        found = scatter(samples, label, renumbered(screen.replicate_of_sample) if screen.is_paired else None, counts)
        one_over_n = group_sums(samples.weight**2, condition) / weight**2
        excess = found.excess[n_controls - 1 :]
        excess[0] = found.excess[:n_controls].mean(axis=0)
        added = Added(one_over_n * found.between, one_over_n * found.doubt, excess)
        samples = samples._replace(variance=samples.variance + samples.weight**2 * found.between)
    if n_controls > 1:
        controls = Means(*(x[condition == 0] for x in samples)).summed(label[condition == 0])
        found = scatter(controls, np.zeros(n_controls, np.intp), None, counts)
        one_over_n = np.ones_like(weight)
        one_over_n[0] = np.square(controls.weight).sum(axis=0) / weight[0] ** 2
        variance, doubt = added.variance + one_over_n * found.between, np.hypot(added.doubt, one_over_n * found.doubt)
        added = Added(variance, doubt, added.excess)
    return added


def _compared(sums: list[Means], added: Added, known: Array, counts: bool) -> tuple[Side, Side, Array]:
    """The conditions, the control, and the doubt about their variance."""
    inverse = (sums[0].weight > 1e-6) / (sums[0].weight + TINY)
    means = [side.total * inverse for side in sums]
    # Where both are higher than the rest of the screen, so is their noise.
    level = np.maximum(1 + np.minimum(*means) * counts, 1)
    sides = []
    for side, mean, rows, more in zip(sums, means, (slice(1, None), slice(1)), (0, known), strict=True):
        variance, extra = side.variance * inverse * inverse, added.variance[rows] + more
        third = side.third * inverse * inverse * inverse + counts * 3 * extra * (extra + variance)  # as if log-normal
        factor = level * level * added.excess[rows]
        sides.append(Side(mean, (variance + extra) * factor, third * factor * level * added.excess[rows]))
    return sides[0], sides[1], (added.doubt[1:] + added.doubt[:1]) * level * level


def _effect(sides: list[Scores], looked: Array, z: Array, counts: bool) -> tuple[Array, Array]:
    """The gap in these windows, for counts in natural logs, and the error that agrees with its test."""
    weight = (sides[0].weight * looked).sum(axis=0) + TINY
    means = [(side.total * looked).sum(axis=0) / weight for side in sides]
    variances = [(side.variance * looked).sum(axis=0) / weight**2 for side in sides]
    if counts:  # a side that has no counts is given half of one, but no more than the other has
        ratios = [np.maximum(1 + mean, 1e-3) for mean in means]
        halves = [0.5 / ((side.expected * looked).sum(axis=0) + TINY) for side in sides]
        ratios = [np.maximum(x, np.minimum(half, y)) for x, y, half in zip(ratios, ratios[::-1], halves, strict=True)]
        means = [np.log(ratio) for ratio in ratios]
        variances = [variance / ratio for variance, ratio in zip(variances, ratios, strict=True)]
    effect = means[0] - means[1]
    error = np.maximum(np.sqrt(variances[0] + variances[1]), np.abs(effect) / np.maximum(z, 1))
    return effect, np.maximum(error, 1e-6)
