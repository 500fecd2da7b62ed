"""A time that another tool fitted to these genes, made fit for testing them.

Such a time follows each gene's noise a little, which makes p-values too small. So each fold of genes is tested against
the time as the other genes' principal components predict it, unless the path is too strong for one gene to matter.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.blocks import Block, Blocks, dense
from credtime.data.expression import Expression
from credtime.data.genes import assign_folds, most_variable
from credtime.data.pca import fold_loadings, gene_weights, leading_axes
from credtime.data.ranks import ranks
from credtime.data.sampling import subsample
from credtime.genes.data import logged_values
from credtime.genes.times import Times

_FEWEST_GENES, _FEWEST_CELLS = 3, 20
_MOST_CELLS, _MOST_GENES = 3000, 2000
_N_COMPONENTS = 20
_STRONG = 15  # times the noise along the path. A gene's own say then adds under 7% to the variance of its score
_AS_GOOD = 0.93  # the share of the genes' evidence that a prediction must keep to cost nothing


class Sample(NamedTuple):
    """Some of the cells, by the most variable genes."""

    cells: Array  # a mask
    genes: Array
    logged: Blocks  # of all cells
    centred: Array  # cells × genes, times `weight`
    mean: Array
    weight: Array

    @classmethod
    def of(cls, expression: Expression, inside: Array, seed: int) -> "Sample":
        cells = inside.copy()
        if inside.sum() > _MOST_CELLS:
            cells[inside] = subsample(expression.cells[inside], _MOST_CELLS, seed)
        genes = np.flatnonzero(expression.survey.varies)
        values = logged_values(expression, genes, expression.size).rows(cells).cached()
        if len(genes) > _MOST_GENES:
            chosen = most_variable(values, expression.genes[genes], _MOST_GENES, seed)
            genes, values = genes[chosen], values.columns(chosen)
        centred = dense(values.load())
        mean = centred.mean(axis=0)
        centred = centred - mean
        weight = gene_weights(np.einsum("cg,cg->g", centred, centred) / len(centred)).astype(np.float32)
        centred *= weight
        return cls(cells, genes, logged_values(expression, genes, expression.size), centred, mean, weight)

    def z_scores(self, times: Array) -> Array:
        """Columns of ``times``, which has all cells, × genes: how far each gene follows the ranks of each."""
        centred = np.array([ranks(column) for column in times[self.cells].T], np.float32) - np.float32(0.5)
        spread = np.sqrt(np.einsum("cg,cg->g", self.centred, self.centred) / len(self.centred))
        return centred @ self.centred / (np.outer(np.linalg.norm(centred, axis=1), spread) + 1e-30)


def times_for_tests(expression: Expression, times: Times, condition: Array, fitted: bool, seed: int) -> Times | None:
    """Times that no gene has a say in, with a fold for every gene of ``expression`` unless they are ``times`` itself.

    None where the time is best taken as measured, which it never is if it is known to be ``fitted``.
    """
    if np.count_nonzero(expression.survey.varies) < _FEWEST_GENES or times.inside.sum() < _FEWEST_CELLS:
        return None
    sample, time = Sample.of(expression, times.inside, seed), np.where(times.inside, times.time[:, 0], np.nan)
    scores, genes_per_cell = sample.z_scores(time[:, None])[0], len(sample.genes) / sample.cells.sum()
    excess = np.mean(scores**2) - 1
    if excess * genes_per_cell > _STRONG + 2 * np.sqrt(genes_per_cell):
        return times
    if not fitted and excess < 3 * np.sqrt(2 / len(scores)):  # whatever the time is, it inflates nothing
        return None
    predicted, fold = _predicted(expression, sample, time, condition, times.periodic, seed)
    held_out = sample.z_scores(predicted)[fold[sample.genes], np.arange(len(scores))]
    # A measured time knows more than the other genes do. In noise, genes know nothing of each other.
    left = np.mean(held_out**2) - 1
    could_be_noise = left < 0.5 + 4 * np.sqrt(2 / len(scores)) and _none_stands_out(scores, sample.weight)
    if not (fitted or left >= _AS_GOOD * excess or could_be_noise):
        return None
    group = np.repeat(times.group, predicted.shape[1], axis=1)
    return replace(times, time=predicted, group=group, fold_of_gene=fold, draws=None)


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
    fold_of_gene, inside = assign_folds(expression.genes, sample.genes, seed), np.isfinite(time)
    fold, angle = fold_of_gene[sample.genes], 2 * np.pi * time[sample.cells]
    target = np.column_stack([np.cos(angle), np.sin(angle)]) if periodic else ranks(angle)[:, None]
    target = target - target.mean(axis=0)
    weights, own_part = [], []
    for loadings in _fold_loadings(sample.centred, fold, seed):
        components, upper = np.linalg.qr((sample.centred @ loadings).astype(float))
        explained = components.T @ target
        weights.append(loadings @ np.linalg.solve(upper, explained) * sample.weight[:, None])
        # A cell's own time would otherwise reach its prediction through the coefficients.
        leverage = (components**2).sum(axis=1, keepdims=True)
        own_part.append(leverage / np.maximum(1 - leverage, 0.05) * (target - components @ explained))
    joint = np.hstack(weights).astype(np.float32)
    predicted = sample.logged.stack(partial(_product, joint)) - sample.mean @ joint
    predicted[sample.cells] -= np.hstack(own_part)
    if periodic:
        return np.arctan2(predicted[:, 1::2], predicted[:, ::2]) / (2 * np.pi) % 1, fold_of_gene
    result = np.full(predicted.shape, np.nan)
    for cells in (np.flatnonzero(inside & (condition == one)) for one in np.unique(condition)):
        for column, values in zip(result.T, predicted[cells].T, strict=True):
            column[cells[np.argsort(values)]] = np.sort(time[cells])
    return result, fold_of_gene


def _fold_loadings(centred: Array, fold: Array, seed: int) -> list[Array]:
    """For each fold, genes × components of the other genes, from the smaller of the two Gram matrices."""
    size, others = int(np.clip(len(centred) // 10, 1, _N_COMPONENTS)), fold != np.unique(fold)[:, None]
    if len(centred) < centred.shape[1]:
        grams = [part @ part.T for part in (centred[:, ~kept] for kept in others)]
        whole = sum(grams)
        axes = (leading_axes(whole - gram, size, seed).astype(np.float32) for gram in grams)
        return [centred.T @ of_cells * kept[:, None] for of_cells, kept in zip(axes, others, strict=True)]
    return fold_loadings(centred.T @ centred, list(others), size, seed)


def _product(weights: Array, block: Block) -> Array:
    return np.asarray(block @ weights)
