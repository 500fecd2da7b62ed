"""A time that another tool fitted to these genes, made fit for testing them.

Such a time follows each gene's noise a little, which makes p-values too small. So each fold of genes is tested against
the time as the other genes' principal components predict it.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.blocks import Block, Blocks, dense
from credtime.data.expression import Expression
from credtime.data.genes import assign_folds, most_variable
from credtime.data.pca import gene_weights, leading_axes
from credtime.data.ranks import ranks
from credtime.data.sampling import subsample
from credtime.genes.data import logged_values

FEWEST_GENES = 3

_MOST_CELLS, _MOST_GENES = 3000, 2000
_N_COMPONENTS = 20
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


def predicted_times(
    expression: Expression, sample: Sample, time: Array, periodic: bool, seed: int
) -> tuple[Array, Array]:
    """Cells × folds of times with the distribution of ``time``, which is NaN or from 0 to 1, and every gene's fold."""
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
    result, ordered = np.full(predicted.shape, np.nan), np.sort(time[inside])
    for column, values in zip(result.T, predicted[inside].T, strict=True):
        column[np.flatnonzero(inside)[np.argsort(values)]] = ordered
    return result, fold_of_gene


def _fold_loadings(centred: Array, fold: Array, seed: int) -> list[Array]:
    """For each fold, genes × components of the other genes, from the smaller of the two Gram matrices."""
    size, others = int(np.clip(len(centred) // 10, 1, _N_COMPONENTS)), fold != np.unique(fold)[:, None]
    if len(centred) < centred.shape[1]:
        grams = [part @ part.T for part in (centred[:, ~kept] for kept in others)]
        whole = sum(grams)
        axes = (leading_axes(whole - gram, size, seed).astype(np.float32) for gram in grams)
        return [centred.T @ of_cells * kept[:, None] for of_cells, kept in zip(axes, others, strict=True)]
    whole = centred.T @ centred
    return [
        leading_axes(whole * kept * kept[:, None], size, seed).astype(np.float32) * kept[:, None] for kept in others
    ]


def _product(weights: Array, block: Block) -> Array:
    return np.asarray(block @ weights)


def looks_fitted(sample: Sample, time: Array, predicted: Array, fold_of_gene: Array) -> bool:
    """Whether to test against the prediction: where that costs nothing, or where the time bears the mark of a fit.

    A measured time knows more than the other genes do, and some genes follow it far more than the rest. A time that was
    fitted to noise is followed a little by every gene.
    """
    n_cells, n_genes = sample.centred.shape
    spread = sample.centred.std(axis=0)
    varies = np.flatnonzero(spread > 0)
    times = np.column_stack([ranks(column) for column in (time[sample.cells], *predicted[sample.cells].T)]) - 0.5
    z = (times / np.linalg.norm(times, axis=0)).astype(np.float32).T @ sample.centred[:, varies] / spread[varies]
    given, held_out = z[0], z[1 + fold_of_gene[sample.genes[varies]], np.arange(len(varies))]
    excess = np.mean(given**2) - 1
    if excess < 3 * np.sqrt(2 / n_genes):  # whatever the time is, it inflates nothing
        return False
    if np.mean(held_out**2) - 1 >= _AS_GOOD * excess:
        return True
    # A fit leans most on the genes that vary most, so each is set beside its like.
    alike = np.array_split(given[np.argsort(spread[varies])], max(min(len(varies) // 40, 5), 1))
    scaled = np.concatenate([part / np.sqrt(np.mean(part**2) + 1e-12) for part in alike])
    none_stands_out = 2 / np.pi / np.abs(scaled).mean() ** 2 < 1 + 1.8 / np.sqrt(n_genes)  # 1 if they are normal
    return bool(none_stands_out and excess * n_genes / n_cells < (1 + np.sqrt(n_genes / n_cells)) ** 2)
