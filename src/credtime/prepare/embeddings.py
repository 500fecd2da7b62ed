"""Gene folds for a user's embeddings.

An embedding made from the genes has seen every fold. Each fold therefore gets its own prediction of it, from the
components of the other genes. An embedding that was measured apart from the genes is used as it is.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.numerics.neighbours import nearest
from credtime.numerics.pca import CLEAR_SCORE, principal_scores
from credtime.numerics.whitening import orthonormal, residuals
from credtime.prepare.coordinates import N_COMPONENTS, LinearMap, all_points, principal
from credtime.prepare.formula.grammar import quote
from credtime.prepare.nuisance.batches import effects_on_points
from credtime.prepare.nuisance.paths import N_LEADING, N_NEIGHBOURS

INTEGRATED = re.compile(r"harmony|scvi|scanvi|scanorama|integrat|mnn|liger|corrected|rpca|seurat", re.I)
_OTHER_ASSAY = re.compile(r"atac|lsi|adt|prot|cite|spatial|imag|morph", re.I)
_MAP = 3  # of a map with so few axes, the genes around each place on it are predicted
_EXPLAINED = 0.3  # the share of an axis's variance that counts as a good part
_LEAK = 0.6  # held-out genes explain nearly all that is left of a derived embedding, and about a fifth of another


def embedding_maps(
    components: list[LinearMap],
    logged: Array,
    side: Array,
    fold: Array,
    nuisance: Array,
    embeddings: dict[str, Array],
    n_signals: int,
    seed: int,
    *,
    asked: bool,
) -> tuple[list[LinearMap], list[bool]]:
    """Maps to the embeddings, each given by its side columns, and whether each was made from the genes.

    The genes have ``n_signals`` components that stand above the noise.
    """
    pick = np.eye(side.shape[1])
    blank = LinearMap(np.zeros((logged.shape[1], side.shape[1])), pick, -side.mean(axis=0))
    predictors = [p.astype(np.float64) for p in all_points(components, logged, side)]
    parts = []
    derived = []
    held_out = logged[:, fold == 0]
    for name, columns in embeddings.items():
        given = _without_nuisance(blank.times(pick[:, columns]), side, nuisance, seed, asked=asked)
        given, target = principal(given, given(logged, side))
        # One with a column for each feature sums nothing up: the features are themselves components.
        derived.append(
            fold.size > len(columns)
            and _is_derived(name, side[:, columns], predictors[0], held_out, has_signal=n_signals > 0)
        )
        if not derived[-1]:
            parts.append([given] * len(components))
        elif n_signals:
            if target.shape[1] <= _MAP:  # so bent that no linear prediction would keep its branches apart
                target = np.ascontiguousarray(target, np.float32)
                target = predictors[0][nearest(target, target, min(N_NEIGHBOURS, len(target)))].mean(axis=1)
                target -= target.mean(axis=0)
            parts.append([_predict(base, x, target) for base, x in zip(components, predictors, strict=True)])
        else:  # there is nothing to predict but the held-out genes themselves
            parts.append(components)
    return [LinearMap.joined(list(row)) for row in zip(*parts, strict=True)], derived


def is_predictable(embedding: Array, components: Array) -> bool:
    """Whether the leading axes of an embedding are, in good part, a linear function of these components."""
    target = principal_scores(embedding, N_LEADING)
    freedom = max(len(target) - components.shape[1] - 1, 1)
    rest = np.square(residuals(target, components)).sum() / freedom
    return bool(rest < (1 - _EXPLAINED) * np.square(target).sum() / len(target))


def removed_batch(obs: pd.DataFrame, components: Array, embedding: Array) -> str | None:
    """The column whose groups differ in the genes' components, and which integration has mostly evened out."""
    before, after = (orthonormal(principal_scores(x, N_COMPONENTS)) for x in (components, embedding))
    removed = {}
    for name, values in obs.items():
        codes, labels = pd.factorize(values) if values.dtype.kind in "Obiu" else (np.zeros(0), [])
        if 2 <= len(labels) <= len(obs) / 10 and not values.isna().any():
            size = np.bincount(codes)
            # The number of whole axes that the groups explain, beyond chance.
            was, now = (
                sum(np.bincount(codes, axis) ** 2 @ (1 / size) - (len(size) - 1) / len(obs) for axis in x.T)
                for x in (before, after)
            )
            if was > _EXPLAINED and now < was / 2:
                name = quote(str(name))
                removed[f"C({name})" if values.dtype.kind in "iu" else name] = was - now
    return max(removed, key=removed.__getitem__, default=None)


def _without_nuisance(mapping: LinearMap, side: Array, nuisance: Array, seed: int, *, asked: bool) -> LinearMap:
    centred = side - side.mean(axis=0)
    if not np.ptp(centred[:, nuisance], axis=0).any():
        return mapping
    effect = np.zeros_like(mapping.from_side)
    effect[nuisance] = effects_on_points(side @ mapping.from_side, centred[:, nuisance], seed, asked=asked).by_column
    return replace(mapping, from_side=mapping.from_side - effect, offset=mapping.offset + side.mean(axis=0) @ effect)


def _predict(base: LinearMap, predictors: Array, target: Array) -> LinearMap:
    mean = predictors.mean(axis=0)
    return replace(base, offset=base.offset - mean).times(np.linalg.lstsq(predictors - mean, target)[0])


def _is_derived(name: str, columns: Array, predictors: Array, held_out: Array, *, has_signal: bool) -> bool:
    """Whether to replace an embedding by its prediction, as is safe wherever the genes predict it.

    A nonlinear map of the genes looks just like a second measurement of their process. So only a single column, or
    the name of another assay, is spared. What is spared never counts as held out.
    """
    may_be_measured = has_signal and (columns.shape[1] == 1 or _OTHER_ASSAY.search(name))
    parts = [columns, *columns.T[:N_LEADING, :, None]]  # in a diffusion map, only the first few follow the process
    if not may_be_measured and any(np.ptp(part) and is_predictable(part, predictors) for part in parts):
        return True
    rest = residuals(principal_scores(columns, N_LEADING), predictors)
    genes = residuals(held_out, predictors)
    rest, genes = (x / (np.linalg.norm(x, axis=0) + 1e-30) for x in (rest, genes))
    freedom = max(len(rest) - predictors.shape[1] - 1, 1)
    excess = freedom * np.square(genes.T @ rest) - 1
    beyond_chance = excess.mean() > CLEAR_SCORE * np.sqrt(2 / excess.size)
    return bool(beyond_chance and excess.mean() * len(excess) / freedom > _LEAK)
