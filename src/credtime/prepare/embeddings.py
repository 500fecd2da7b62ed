"""Gene folds for a user's embeddings.

An embedding made from the genes has seen every fold. Each fold therefore gets its own prediction of it, from the
components of the other genes. An embedding that was measured apart from the genes is used as it is.
"""

from dataclasses import replace

import numpy as np

from credtime.arrays import Array
from credtime.prepare.coordinates import View, all_points, principal

_WELL_PREDICTED = 0.8
_LEAK = 0.05


def embedding_views(
    components: list[View], logged: Array, side: Array, fold: Array, nuisance: Array, embeddings: list[Array]
) -> tuple[list[View], list[bool]]:
    """Views of the embeddings, each given by its side columns, and whether each was made from the genes."""
    blank = View(np.zeros((logged.shape[1], side.shape[1])), np.eye(side.shape[1]), -side.mean(axis=0))
    pick = np.eye(side.shape[1])
    bases = [View.joined([view, blank.times(pick[:, nuisance])]) for view in components]
    predictors = [p.astype(np.float64) for p in all_points(bases, logged, side)]
    parts, derived = [], []
    for columns in embeddings:
        given = blank.times(pick[:, columns])
        given = _without_nuisance(given, side, nuisance)
        given = principal(given, given(logged, side))
        target = given(logged, side)
        derived.append(bool(fold.size) and _is_derived(target, predictors[0], logged[:, fold == 0]))
        parts.append(
            [_predict(base, x, target) if derived[-1] else given for base, x in zip(bases, predictors, strict=True)]
        )
    return [View.joined(list(row)) for row in zip(*parts, strict=True)], derived


def is_predictable(embedding: Array, components: Array) -> bool:
    """Whether an embedding is mostly a linear function of these components."""
    target = embedding - embedding.mean(axis=0)
    return bool(np.square(_residuals(target, components)).sum() < 0.5 * np.square(target).sum())


def _without_nuisance(view: View, side: Array, nuisance: Array) -> View:
    centred = side - side.mean(axis=0, dtype=np.float64)
    effect = np.zeros_like(view.from_side)
    effect[nuisance] = np.linalg.lstsq(centred[:, nuisance], centred @ view.from_side)[0]
    return replace(view, from_side=view.from_side - effect, offset=view.offset + side.mean(axis=0) @ effect)


def _predict(base: View, predictors: Array, target: Array) -> View:
    mean = predictors.mean(axis=0)
    return replace(base, offset=base.offset - mean).times(np.linalg.lstsq(predictors - mean, target)[0])


def _residuals(values: Array, predictors: Array) -> Array:
    span = np.linalg.qr(np.column_stack([np.ones(len(values)), predictors]))[0]
    return values - span @ (span.T @ values)


def _is_derived(target: Array, predictors: Array, held_out: Array) -> bool:
    """Whether the genes predict the embedding well, or the held-out genes explain what the others leave."""
    target = target[:, :10]
    rest, genes = _residuals(target, predictors), _residuals(held_out, predictors)
    freedom = max(len(rest) - predictors.shape[1] - 1, 1)
    if np.square(rest).sum() / freedom <= (1 - _WELL_PREDICTED) * np.square(target).sum() / len(rest):
        return True
    rest, genes = (x / (np.linalg.norm(x, axis=0) + 1e-30) for x in (rest, genes))
    excess = freedom * np.square(genes.T @ rest) - 1
    beyond_chance = excess.mean() > 4 * np.sqrt(2 / excess.size)
    return bool(beyond_chance and excess.mean() * len(excess) / freedom > _LEAK)
