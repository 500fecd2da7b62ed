"""Whether a fitted lineage is one: it must hold cells, and end far from every other part of the fork.

Likelihood cannot tell, since a spare arm always helps, by covering a bend or one side of a module. But a fork opens
with time, and those do not. So distance is measured against how much the earliest cells already vary.
"""

import numpy as np

from credtime.arrays import Array
from credtime.models.lineages import SUPPORTED
from credtime.models.mfa.model import Model

_SMALLEST_SHARE = 0.02
_FEWEST_CELLS = 5
_EARLY = 0.25
_TIP = 0.1
_STRETCHES = 12


def separation(model: Model, scores: Array, arm: Array, position: Array) -> Array:
    """For each lineage, the noise sds from its last cells to the nearest stretch of another arm; 0 if it is empty."""
    order = np.argsort(position, kind="stable")
    points = scores @ _whitening(scores, position, order[: max(int(_EARLY * len(order)), 10)])
    members = [order[arm[order] == a] for a in range(model.n_arms)]
    result = np.zeros(model.n_arms)
    for a, own in enumerate(members):
        others = [part for b, cells in enumerate(members) if b != a for part in _stretches(cells)]
        if len(own) >= max(_SMALLEST_SHARE * len(arm), _FEWEST_CELLS) and others:
            tip = own[-max(int(_TIP * len(own)), _FEWEST_CELLS) :]
            result[a] = min(_distance(points[tip], points[part]) for part in others)
    return result[model.lineages]


def is_supported(gaps: Array) -> Array:
    return (gaps >= SUPPORTED) | (len(gaps) == 1)


def _stretches(cells: Array) -> list[Array]:
    count = min(len(cells) // _FEWEST_CELLS, _STRETCHES)
    return np.array_split(cells, count) if count else []


def _distance(first: Array, second: Array) -> float:
    """Between the centres, less what noise alone would put there."""
    chance = first.shape[1] * (1 / len(first) + 1 / len(second))
    return float(np.sqrt(max(np.sum((first.mean(axis=0) - second.mean(axis=0)) ** 2) - chance, 0)))


def _whitening(scores: Array, position: Array, early: Array) -> Array:
    """To the scale of the early cells' spread around their own trend."""
    trend = np.column_stack([np.ones(len(early)), position[early]])
    residuals = scores[early] - trend @ np.linalg.lstsq(trend, scores[early], rcond=None)[0]
    variance, axes = np.linalg.eigh(residuals.T @ residuals / len(early))
    # The trend takes the noise of its own direction with it, and few cells understate the smallest variances.
    return axes / np.sqrt(np.maximum(variance, max(np.median(variance), 1e-6 * scores.var(axis=0).sum(), 1e-12)))
