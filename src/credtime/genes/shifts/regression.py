"""Regressions of one outcome on any covariates, with donors or cells as the replicates."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtr, stdtrit

from credtime.arrays import Array
from credtime.genes.core.samples import Samples
from credtime.genes.shifts.scatter import EXCESSES
from credtime.numerics.groups import group_means, group_sums

_AMPLY = 0.8  # the chance that the true excess is smaller. One that is too small lets a large donor speak for all


class Shift(NamedTuple):
    effect: float
    lower: float
    upper: float
    pval: float
    n_samples: int
    mean_control: float  # where every term that is 0 or 1 is 0


def shifts(values: Array, covariates: Array, samples: Samples | None, cells: Array, is_share: bool) -> list[Shift]:
    """Each term's effect on the first column of ``values``. The others are its draws, which widen the interval.

    ``values`` has the masked ``cells``.
    """
    tested = covariates[cells]
    if not len(tested):
        return [Shift(np.nan, np.nan, np.nan, np.nan, 0, np.nan)] * tested.shape[1]
    is_level = ((tested == 0) | (tested == 1)).all(axis=0)
    block, weight, least = np.zeros(len(tested), np.intp), np.ones(len(tested)), None
    if samples is not None:
        present, sample, count = np.unique(samples.of_cell[cells], return_inverse=True, return_counts=True)
        means, tested, block = group_means(values, sample), group_means(tested, sample), samples.blocks(present)
        spread = np.var(values[:, 0] if is_share else values[:, 0] - means[sample, 0], dtype=float)
        values, weight = means, _weights(means[:, 0], tested, block, count, spread)
        # Samples that all have none of a few expected cells, or that are small beside others, agree only by chance.
        least = spread * (1 / count - (0 if is_share else 1 / count.max()))
    found = [_coefficient(values, tested, j, block, weight, least) for j in range(tested.shape[1])]
    effect, error, df = np.array(found).T
    half, pvalue = error * stdtrit(df, 0.975), 2 * stdtr(df, -np.abs(effect) / np.maximum(error, 1e-300))
    control = np.average(values[:, 0] - tested @ np.nan_to_num(effect * is_level), weights=weight)
    rows = zip(effect, effect - half, effect + half, pvalue, strict=True)
    return [Shift(*row, len(values), control) for row in rows]


def _weights(values: Array, tested: Array, block: Array, n_cells: Array, spread: float) -> Array:
    """1 / (1 / cells + excess), with an excess that amply accounts for the samples' scatter."""
    for excess in EXCESSES:
        weight = n_cells / (1 + excess * n_cells)
        residuals, rank = _residuals(values[:, None], tested, block, weight)
        if np.square(residuals).sum() <= spread * chdtri(max(len(values) - rank, 1), _AMPLY):
            break
    return weight


def _residuals(outcomes: Array, others: Array, block: Array, weight: Array) -> tuple[Array, int]:
    """Times the root of the weight, beside ``others`` and each block's intercept. Also the rank of those."""
    both = np.hstack([outcomes, others])
    both = both - (group_sums(both * weight[:, None], block) / np.bincount(block, weight)[:, None])[block]
    outcomes, others = np.split(both * np.sqrt(weight)[:, None], [outcomes.shape[1]], axis=1)
    others = others[:, np.abs(others).max(axis=0) > 1e-9]
    solution, _, rank, _ = np.linalg.lstsq(others, outcomes)
    return outcomes - others @ solution, int(rank + block.max() + 1)


def _coefficient(
    values: Array, tested: Array, term: int, block: Array, weight: Array, least: Array | None
) -> tuple[float, float, float]:
    """A term's coefficient, its standard error and the degrees of freedom.

    ``least`` is the least variance that each sample can have, or None where the rows are cells.
    """
    column = tested[:, term]
    both, rank = _residuals(np.column_stack([column, values[:, 0]]), np.delete(tested, term, axis=1), block, weight)
    own, outcome = both.T
    df = float(len(own) - rank - 1)
    if df < 1 or own @ own <= 1e-12 * (weight @ column**2):
        return np.nan, np.nan, np.nan
    influence = own / (own @ own)
    effects = (influence * np.sqrt(weight)) @ values
    residuals = outcome - effects[0] * own
    variance = residuals @ residuals / df * (influence @ influence)
    if least is None:  # conditions may differ in spread too, and cells are many enough to tell
        variance = max(variance, (influence * residuals) @ (influence * residuals) * len(own) / df)
    else:
        variance = max(variance, influence**2 @ (weight * least))
    return effects[0], np.sqrt(variance + (effects[1:].var() if len(effects) > 1 else 0)), df
