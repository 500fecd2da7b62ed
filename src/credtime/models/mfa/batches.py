"""Batches inside the model, eq. 67: y = α x + c + k s + noise, with α ~ N(0, `Model.batch_variance`).

The shifts α are updated in turn with the lines, so a batch that holds mostly late cells keeps its lateness.
"""

import numpy as np

from credtime.arrays import Array
from credtime.models.mfa.features import Features
from credtime.models.mfa.genes import Chance, gaussian, normal
from credtime.models.mfa.model import Model, Parameters, Sums


def shift_conditional(at: Parameters, data: Features, sums: Sums) -> tuple[Array, Array]:
    """The precision of the shifts less their prior's, over τ; and their precision × mean."""
    gram, products = data.batch_sums
    left = products - (at.coefficients[:, :, None] @ sums.batches)[:, :, 0]
    return gram, at.precision[:, :, None] * left


def update_shifts(model: Model, at: Parameters, data: Features, sums: Sums, random: Chance) -> Parameters:
    if not at.shifts.size:
        return at
    gram, linear = shift_conditional(at, data, sums)
    if data.masked:
        precision = at.precision[:, :, None, None] * gram + np.eye(gram.shape[1]) / model.batch_variance
        shifts, outer = gaussian(precision, linear, random)
        doubt = np.sum(gram * (outer - shifts[..., None] * shifts[..., None, :]), axis=(2, 3))
        return at._replace(shifts=shifts, shift_doubt=doubt)
    strength, axes = np.linalg.eigh(gram[0])  # all genes share it, so on its axes every shift stands alone
    variance = 1 / (at.precision[:, :, None] * strength + 1 / model.batch_variance)
    doubt = variance @ strength if random is None else np.zeros(at.precision.shape)
    return at._replace(shifts=normal(linear @ axes * variance, variance, random) @ axes.T, shift_doubt=doubt)


def without_shifts(at: Parameters, data: Features, sums: Sums) -> tuple[Sums, Array]:
    """The sums and each feature's Σy², for y − α x."""
    squares = data.squares[: data.n_fitted]
    if not at.shifts.size:
        return sums, squares
    gram, products = data.batch_sums
    explained = np.sum(at.shifts * (2 * products - (gram @ at.shifts[..., None])[..., 0]), axis=2)
    net = sums.products - (sums.batches @ at.shifts[..., None])[..., 0]
    return sums._replace(products=net), squares - explained + at.shift_doubt
