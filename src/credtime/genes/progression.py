"""Regressions of where the cells lie, and not of what they express."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from credtime.arrays import Array
from credtime.genes.core.samples import CELLS_FOR_A_DONOR, Samples
from credtime.numerics.groups import group_means, indicator
from credtime.runtime.blocks import dense


class Shift(NamedTuple):
    effect: float
    lower: float
    upper: float
    pval: float
    n_samples: int


def shifts(values: Array, cells: Array, covariates: Array, samples: Samples | None) -> list[Shift]:
    """Each term's effect on the first column of ``values``. The others are its draws, which widen the interval."""
    values, tested = values[cells], covariates[cells]
    null = np.ones((len(tested), 1))
    weight = np.ones(len(tested))
    if samples is not None and cells.any():
        present, sample, count = np.unique(samples.of_cell[cells], return_inverse=True, return_counts=True)
        values, tested = group_means(values, sample), group_means(tested, sample)
        null = dense(indicator(samples.blocks(present)))
        weight = count / (count + CELLS_FOR_A_DONOR)
    found = []
    for j in range(tested.shape[1]):
        others = np.hstack([null, np.delete(tested, j, axis=1)])
        effect, error, df = _coefficient(values, tested[:, j], others, weight, by_cell=samples is None)
        half = error * stdtrit(df, 0.975)
        pvalue = 2 * stdtr(df, -abs(effect) / max(error, 1e-300))
        found.append(Shift(effect, effect - half, effect + half, pvalue, len(values)))
    return found


def _coefficient(
    values: Array, column: Array, others: Array, weight: Array, by_cell: bool
) -> tuple[float, float, float]:
    """The coefficient of ``column`` beside ``others``, its standard error and the degrees of freedom."""
    root = np.sqrt(weight)
    both = np.column_stack([column, values[:, 0]]) * root[:, None]
    solution, _, rank, _ = np.linalg.lstsq(others * root[:, None], both)
    own, outcome = (both - others * root[:, None] @ solution).T
    df = float(len(own) - rank - 1)
    if df < 1 or own @ own <= 1e-12 * (both[:, 0] @ both[:, 0]):
        return np.nan, np.nan, np.nan
    influence = own / (own @ own)
    effects = (influence * root) @ values
    residuals = outcome - effects[0] * own
    variance = residuals @ residuals / df * (influence @ influence)
    if by_cell:  # conditions may differ in spread too, and cells are many enough to tell
        variance = max(variance, (influence * residuals) @ (influence * residuals) * len(own) / df)
    return effects[0], np.sqrt(variance + (effects[1:].var() if len(effects) > 1 else 0)), df
