"""A time that another tool fitted to these genes, made fit for testing them.

Such a time follows each gene's noise a little, which makes p-values too small. So each fold of genes is tested against
the time as the other genes' principal components predict it, unless the path is too strong for one gene to matter.
"""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import chdtri, expit

from credtime.arrays import Array
from credtime.genes.core.data import logged_values
from credtime.genes.core.times import Times
from credtime.numerics.groups import group_means
from credtime.numerics.pca import CLEAR_SCORE, gene_weights, krylov_axes, noise_edge
from credtime.numerics.products import product
from credtime.numerics.ranks import ranks
from credtime.prepare.coordinates import N_COMPONENTS
from credtime.prepare.genes import FEWEST_GENES, MOST_GENES, assign_folds, most_variable
from credtime.prepare.sampling import as_mask, by_name
from credtime.prepare.values.expression import Expression
from credtime.runtime.blocks import Blocks, dense
from credtime.runtime.machine import in_parallel

_FEWEST_CELLS = 20
_CELLS_FOR_A_GLANCE = 500
_STRONG = 15  # times the noise along the path. A gene's own say then adds under 7% to the variance of its score
_ODDS_AGAINST = 2  # the log odds that a gene does not follow the time
_OWN_NOISE = 15  # standard errors of the evidence


class Sample(NamedTuple):
    """Some of the cells, by the most variable genes."""

    cells: Array  # a mask
    genes: Array
    logged: Blocks  # of all cells
    centred: Array  # cells × genes, times `weight`
    mean: Array
    weight: Array
    sd: Array  # of `centred`

    @classmethod
    def of(cls, expression: Expression, positions: Array, seed: int) -> "Sample":
        cells = as_mask(positions, len(expression.cells))
        genes = by_name(expression.genes)
        genes = genes[expression.survey.varies[genes]]
        values = logged_values(expression, genes, expression.size, cells).cached()
        if len(genes) > MOST_GENES:
            chosen = most_variable(values, expression.genes[genes], MOST_GENES, seed)
            genes = genes[chosen]
            values = values.columns(chosen)
        centred = dense(values.load())
        mean = centred.mean(axis=0)
        centred = centred - mean
        sd = _root_mean_square(centred)
        weight = gene_weights(sd**2).astype(np.float32)
        centred *= weight
        return cls(cells, genes, logged_values(expression, genes, expression.size), centred, mean, weight, sd * weight)

    def is_strong(self, time: Array, margin: float = 1) -> bool:
        """Whether so many genes follow the time that none has a say in it."""
        genes_per_cell = len(self.genes) / len(self.centred)
        excess = np.mean(self.z_scores(time[:, None]) ** 2) - 1
        return bool(excess * genes_per_cell > margin * (_STRONG + 2 * np.sqrt(genes_per_cell)))

    def among(self, cells: Array) -> "Sample":
        """With only the cells of this mask."""
        centred = self.centred[cells[self.cells]]
        shift = centred.mean(axis=0)
        centred -= shift
        mean = self.mean + shift / self.weight
        sd = _root_mean_square(centred)
        return self._replace(cells=self.cells & cells, centred=centred, mean=mean, sd=sd)

    def z_scores(self, times: Array) -> Array:
        """Columns of ``times``, which has all cells, × genes: how far each gene follows the ranks of each."""
        centred = np.array([ranks(column) for column in times[self.cells].T], np.float32) - np.float32(0.5)
        return centred @ self.centred / (np.outer(np.linalg.norm(centred, axis=1), self.sd) + 1e-30)


def _root_mean_square(values: Array) -> Array:
    return np.sqrt(np.einsum("cg,cg->g", values, values) / len(values))


def times_for_tests(expression: Expression, times: Times, condition: Array, fitted: bool, seed: int) -> Times | None:
    """Times that no gene has a say in, with a fold for every gene of ``expression`` unless they are ``times`` itself.

    None where the time is best taken as measured, which it never is if it is known to be ``fitted``.
    """
    if np.count_nonzero(expression.survey.varies) < FEWEST_GENES or times.inside.sum() < _FEWEST_CELLS:
        return None
    time = np.where(times.inside, times.time[:, 0], np.nan)
    has_many = times.inside.sum() > 3 * _CELLS_FOR_A_GLANCE
    if has_many and Sample.of(expression, times.some_cells(most=_CELLS_FOR_A_GLANCE), seed).is_strong(time, margin=1.5):
        return times
    sample = Sample.of(expression, times.some_cells(), seed)
    if sample.is_strong(time):
        return times
    found = _predicted_if_needed(
        expression, sample, time, condition, "fitted" if fitted else "unknown", times.periodic, seed
    )
    if found is None:
        return times if fitted else None
    group = np.repeat(times.group, found[0].shape[1], axis=1)
    return replace(times, time=found[0], group=group, fold_of_gene=found[1], draws=None)


def lineages_for_tests(expression: Expression, times: Times, seed: int) -> Times | None:
    """Lineages that no gene has a say in, with a fold for every gene. None where the given ones will do.

    Where two may have been told apart by noise, as clusters can be, their cells are dealt again by the other genes.
    """
    own = np.append(np.where(times.own.any(axis=1), times.own.argmax(axis=1), -1), -1)[times.group[:, 0]]
    if np.count_nonzero(expression.survey.varies) < FEWEST_GENES or np.sum(own >= 0) < _FEWEST_CELLS:
        return None
    sample = Sample.of(expression, times.without(own[:, None] < 0).some_cells(), seed)
    dealt = None
    for pair in _nearest_pairs(sample, own):
        side = np.where(np.isin(own, pair), own == pair[1], np.nan)
        part = sample.among(np.isfinite(side))
        if part.cells.sum() < _FEWEST_CELLS or part.is_strong(side):
            continue
        if found := _predicted_if_needed(expression, part, side, np.zeros(len(own)), "labels", False, seed):
            sides, fold = found
            if dealt is None:
                time, group = (np.repeat(x, sides.shape[1], axis=1) for x in (times.time, times.group))
                dealt = replace(times, time=time, group=group, fold_of_gene=fold)
            for number, lineage in enumerate(pair):
                dealt.group[sides == number] = times.own[:, lineage].argmax()
    return dealt


def _nearest_pairs(sample: Sample, own: Array) -> list[tuple[int, int]]:
    """Pairs of lineages, the most alike first, each lineage being in one at most."""
    present, codes = np.unique(own[sample.cells], return_inverse=True)
    pairs: list[tuple[int, int]] = []
    distances = pdist(group_means(sample.centred, codes))
    for first, second in np.array(list(combinations(present, 2)))[np.argsort(distances)].tolist():
        if not any(first in pair or second in pair for pair in pairs):
            pairs.append((first, second))
    return pairs


def _predicted_if_needed(
    expression: Expression,
    sample: Sample,
    time: Array,
    condition: Array,
    origin: Literal["fitted", "unknown", "labels"],
    periodic: bool,
    seed: int,
) -> tuple[Array, Array] | None:
    """The prediction, unless the time is best taken as it is. ``"labels"`` are redealt only if they may be noise."""
    scores = sample.z_scores(time[:, None])[0]
    evidence = np.mean(scores**2) - 1
    chance = np.sqrt(2 / len(scores))
    predicted, fold = _predicted(expression, sample, time, condition, periodic, seed)
    # A measured time knows more than the other genes do. In noise, genes know nothing of each other.
    left = np.mean(sample.z_scores(predicted)[fold[sample.genes], np.arange(len(scores))] ** 2) - 1
    if not periodic:
        agreement = np.corrcoef([ranks(x[sample.cells]) for x in (time, predicted.mean(axis=1), *predicted.T)])[0, 1:]
        # A time that has nothing to do with the genes is predicted by whichever programme it resembles by chance.
        by_chance = CLEAR_SCORE / np.sqrt(len(sample.centred))
        if left > evidence and (origin != "fitted" or agreement[0] < by_chance):
            return None
        # Of the evidence for a measured time, a prediction keeps the share that it has of its variance. The rest of
        # that for a fitted time was each gene's own noise.
        share = np.mean(agreement[1:] ** 2)
        if origin == "unknown" and left < share * (evidence - _OWN_NOISE * chance):
            return predicted, fold
    could_be_noise = left < 0.5 + CLEAR_SCORE * chance and _none_stands_out(scores, sample.weight)
    return (predicted, fold) if origin == "fitted" or could_be_noise else None


def _none_stands_out(scores: Array, weight: Array) -> bool:
    """Whether the z-scores are normal, if wide: a time that was fitted to noise is followed a little by every gene."""
    # A fit leans most on the genes that vary most, so each is set beside its like.
    alike = np.array_split(scores[np.argsort(weight)], max(min(len(scores) // 40, 5), 1))
    scaled = np.concatenate([part / np.sqrt(np.mean(part**2) + 1e-12) for part in alike])
    return bool(2 / np.pi / np.abs(scaled).mean() ** 2 < 1 + 1.8 / np.sqrt(len(scores)))


def _predicted(
    expression: Expression, sample: Sample, time: Array, condition: Array, periodic: bool, seed: int
) -> tuple[Array, Array]:
    """Cells × folds of times that each ``condition`` has in ``time``, put in a new order, and every gene's fold."""
    fold_of_gene = assign_folds(expression.genes, sample.genes, seed)
    inside = np.isfinite(time)
    fold = fold_of_gene[sample.genes]
    angle = 2 * np.pi * time[sample.cells]
    target = np.column_stack([np.cos(angle), np.sin(angle)]) if periodic else ranks(angle)[:, None]
    target = target - target.mean(axis=0)
    weights, own_parts = zip(
        *in_parallel(partial(_gene_weights, sample, target, seed), list(fold != np.unique(fold)[:, None])), strict=True
    )
    joint = np.hstack(weights)
    predicted = sample.logged.stack(partial(product, matrix=joint)) - sample.mean @ joint
    predicted[sample.cells] -= np.hstack(own_parts)
    if periodic:
        return np.arctan2(predicted[:, 1::2], predicted[:, ::2]) / (2 * np.pi) % 1, fold_of_gene
    result = np.full(predicted.shape, np.nan)
    for cells in (np.flatnonzero(inside & (condition == one)) for one in np.unique(condition)):
        for column, values in zip(result.T, predicted[cells].T, strict=True):
            column[cells[np.argsort(values)]] = np.sort(time[cells])
    return result, fold_of_gene


def _gene_weights(sample: Sample, target: Array, seed: int, genes: Array) -> tuple[Array, Array]:
    """Genes × columns that predict the ``target`` from the masked ``genes``, and each cell's own say in its prediction.

    Their components give a rough prediction. Each gene then counts by its slope on that, and by how surely it has one.
    A cell is left out of both steps, or its noise would pass for the signal of a weak process.
    """
    values = sample.centred.compress(genes, axis=1)
    size = int(np.clip(len(values) // 10, 1, N_COMPONENTS))
    variance = sample.sd[genes] ** 2 + 1e-18
    squares, axes = krylov_axes(lambda block: block @ values.T @ values, values.shape[1], size, seed)
    squares = np.maximum(squares, 1e-6 * squares.max() + 1e-18)
    scores = values @ axes.astype(np.float32)
    # A component that noise alone would give only repeats the noise in the target.
    reliability = np.sqrt(np.maximum(1 - len(values) * noise_edge(variance, len(values)) / squares, 0.01))
    rough = scores @ ((reliability / squares)[:, None] * (scores.T @ target))
    leverage = np.square(scores) @ (reliability / squares)[:, None]
    rough -= leverage / np.maximum(1 - leverage, 0.05) * (target - rough)
    rough = (rough / (np.linalg.norm(rough) + 1e-30)).astype(np.float32)
    slopes = values.T @ rough
    evidence = np.square(slopes).sum(axis=1) / variance
    follows = expit(evidence / (np.median(evidence) + 1e-30) * chdtri(1, 0.5) / 2 - _ODDS_AGAINST)
    weights = np.zeros((len(genes), target.shape[1]), np.float32)
    weights[genes] = slopes * (follows / variance * sample.weight[genes])[:, None]
    return weights, np.square(values) @ (follows / variance)[:, None] * rough
