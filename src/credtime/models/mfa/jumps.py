"""Metropolis jumps for the cells that fit two distant places, with the genes' coefficients integrated out.

Such a cell pulls each of thousands of genes a little towards itself. Given those genes it then fits its present place
far better than the other, and a plain Gibbs sampler leaves it there for hundreds of sweeps.
"""

from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.models.mfa.cells import Conditional, design_of, moments_at
from credtime.models.mfa.genes import coefficient_conditional, gram_of
from credtime.models.mfa.model import Model, Parameters, Sums
from credtime.numerics.simd import f32, kernel, log1p

_MOST_CELLS = 200
_DISTANT = 0.5  # in time, whose prior has an sd of 1
_FAINTEST_RIVAL = 1e-22  # the weight of the second place, after the cell's own pull


class Torn(NamedTuple):
    """Those cells, and for each its two places, from which jumps are proposed. Arrays are cells × 2."""

    cells: Array
    arm: Array
    centre: Array
    sd: Array

    @classmethod
    def among(cls, cells: Conditional) -> "Torn":
        """By the variational fit, so that the choice does not depend on the chains."""
        weights, centre, sd = (x[:, 0] for x in (cells.weights, cells.centre, cells.sd))
        rows, best = np.arange(len(weights)), weights.argmax(axis=1)
        distant = (np.abs(centre - centre[rows, best, None]) > np.maximum(_DISTANT, 8 * sd)) & (
            cells.log_inside[:, 0] > -1
        )
        rival = weights * distant
        chosen = np.argsort(-rival.max(axis=1), kind="stable")[:_MOST_CELLS]
        chosen = chosen[rival[chosen].max(axis=1) > _FAINTEST_RIVAL]
        places = chosen[:, None], np.column_stack([best[chosen], rival[chosen].argmax(axis=1)])
        return cls(chosen, places[1], centre[places], 1.2 * sd[places])


def jump(
    model: Model,
    at: Parameters,
    sums: Sums,
    torn: Torn,
    observed: tuple[Array, Array],
    states: tuple[Array, Array],
    random: np.random.Generator,
) -> tuple[Array, Array]:
    """The torn cells' new arms and positions, each cells × chains. The coefficients must be drawn next.

    ``observed`` is their values, cells × genes, and which were seen.
    """
    (arm, position), (values, seen), rows = states, observed, np.arange(len(torn.cells))[:, None]
    side = (arm == torn.arm[:, [1]]).astype(np.intp)
    here, there = (rows, side), (rows, 1 - side)
    new_arm, new_position = torn.arm[there], random.normal(torn.centre[there], torn.sd[there])
    gain = _log_prior(model, at, new_arm, new_position) - _log_prior(model, at, arm, position)
    gain += _log_proposal(torn, here, position) - _log_proposal(torn, there, new_position)
    # From a third place there would be no way back.
    needed = np.where(arm == torn.arm[here], -random.standard_exponential(gain.shape) - gain, np.inf)
    designs = np.array([design_of(model, moments_at(model, *place)) for place in (states, (new_arm, new_position))])
    precision, linear = coefficient_conditional(model, at, gram_of(model, sums.seen), sums.products)
    covariance = _inverses(np.moveaxis(precision, 1, 3).copy())
    mean, seen = np.einsum("cijg,cgj->cig", covariance, linear), np.broadcast_to(seen, values.shape)
    values = np.broadcast_to(values, (len(mean), *values.shape))
    by_chain = (
        np.array(x, f32, order="C") for x in (mean, covariance, at.precision, values, np.moveaxis(designs, 2, 0))
    )
    seen = np.ascontiguousarray(seen, f32)
    accepted = np.column_stack([_try_in_turn(seen, *own) for own in zip(*by_chain, needed.T.copy(), strict=True)])
    return np.where(accepted, new_arm, arm), np.where(accepted, new_position, position)


def _log_prior(model: Model, at: Parameters, arm: Array, position: Array) -> Array:
    share = at.log_shares[np.arange(arm.shape[1]), arm - model.has_trunk]
    if model.has_trunk:
        share = np.where(position * model.sides[arm] > 0, share * (arm > 0), -np.inf)
    return share - (position - at.offset) ** 2 / 2


def _log_proposal(torn: Torn, place: tuple[Array, Array], position: Array) -> Array:
    return -(((position - torn.centre[place]) / torn.sd[place]) ** 2) / 2 - np.log(torn.sd[place])


def _inverses(matrices: Array) -> Array:
    """Of chains × rows × columns × genes, by the sweep operator. LAPACK would pay its overhead once for each gene."""
    for j in range(matrices.shape[1]):
        row, pivot = matrices[:, j] / matrices[:, j, j, None], -1 / matrices[:, j, j]
        matrices -= matrices[:, :, j, None] * row[:, None]
        matrices[:, j], matrices[:, :, j], matrices[:, j, j] = row, row, pivot
    return -matrices


@kernel
def _try_in_turn(
    seen: Array, mean: Array, covariance: Array, precision: Array, values: Array, designs: Array, needed: Array
) -> Array:
    """For one chain: move each cell within the coefficients' posterior, if the new place gains enough."""
    size, n_genes = mean.shape
    accepted, weight = np.zeros(len(needed), np.bool_), np.empty(n_genes, f32)
    reach, error, spread = np.empty((2, size, n_genes), f32), np.empty((2, n_genes), f32), np.empty((3, n_genes), f32)
    for cell in range(len(needed)):
        for to in range(2):
            _predict(mean, covariance, designs[to, cell], values[cell], reach[to], spread[to], error[to])
        for g in range(n_genes):
            weight[g], spread[2, g] = precision[g] * seen[cell, g], 0
        for i in range(size):
            factor = designs[1, cell, i]
            for g in range(n_genes):
                spread[2, g] += reach[0, i, g] * factor
        accepted[cell] = _gain(spread, error, weight) > needed[cell]
        if accepted[cell]:
            _observe(mean, covariance, reach[0], spread[0], error[0], weight, f32(-1))
            _predict(mean, covariance, designs[1, cell], values[cell], reach[1], spread[1], error[1])
            _observe(mean, covariance, reach[1], spread[1], error[1], weight, f32(1))
    return accepted


@kernel
def _predict(
    mean: Array, covariance: Array, design: Array, y: Array, reach: Array, spread: Array, error: Array
) -> None:
    """Fill in covariance @ design, the variance of the fitted value, and its error."""
    for g in range(len(y)):
        spread[g], error[g] = 0, y[g]
    for i in range(len(design)):
        for g in range(len(y)):
            reach[i, g] = 0
        for j in range(len(design)):
            factor = design[j]
            if factor != 0:
                for g in range(len(y)):
                    reach[i, g] += covariance[i, j, g] * factor
        factor = design[i]
        if factor != 0:
            for g in range(len(y)):
                spread[g] += reach[i, g] * factor
                error[g] -= mean[i, g] * factor


@kernel
def _observe(
    mean: Array, covariance: Array, reach: Array, spread: Array, error: Array, weight: Array, sign: f32
) -> None:
    """Sherman and Morrison's update, which overwrites ``spread``."""
    for g in range(len(weight)):
        spread[g] = sign * weight[g] / (f32(1) + sign * weight[g] * spread[g])
    for i in range(len(mean)):
        for g in range(len(weight)):
            mean[i, g] += reach[i, g] * spread[g] * error[g]
        for j in range(len(mean)):
            for g in range(len(weight)):
                covariance[i, j, g] -= reach[i, g] * spread[g] * reach[j, g]


@kernel
def _gain(spread: Array, error: Array, weight: Array) -> float:
    """The log predictive density at the new place over that at the old, with the cell itself left out of the genes.

    ``spread`` has the variances of the fitted value at the two places, and then their covariance.
    """
    total = f32(0)
    for g in range(len(weight)):
        inflation = f32(1) / max(f32(1) - weight[g] * spread[0, g], f32(1e-6))
        pull = weight[g] * inflation * spread[2, g]
        share = max(weight[g] * (spread[1, g] + pull * spread[2, g]), f32(0))
        new_error = error[1, g] + pull * error[0, g]
        total += weight[g] * (inflation * error[0, g] * error[0, g] - new_error * new_error / (f32(1) + share))
        total += log1p(max(inflation - f32(1), f32(0))) - log1p(share)
    return float(total) / 2
