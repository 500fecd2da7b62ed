"""Moves along the directions that the likelihood cannot see.

Stretching an arm's positions while shrinking its slopes changes no fitted value, and nor does sliding a published
lineage along itself. Updates of cells and genes in turn would creep along these ridges for hundreds of sweeps.
"""

from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.models.mfa.genes import Chance, normal, prior_linear, prior_precision
from credtime.models.mfa.model import Model, Parameters

_LONGEST_STEP = 0.5


class Ridge(NamedTuple):
    """The log density of each arm's log stretch x, Jacobian included."""

    cells: Array
    offset: Array
    energy: Array  # chains × arms × arms: the slopes' log prior is uᵀ·force − uᵀ·energy·u / 2, with u = exp(−x)
    force: Array
    n_genes: int

    @classmethod
    def of(cls, model: Model, at: Parameters, cells: Array) -> "Ridge":
        energy = np.einsum("cgij,cgij->cij", prior_precision(model, at.tie), at.squares)
        force = np.sum(prior_linear(model, at) * at.coefficients, axis=1) - energy[:, : model.n_intercepts].sum(axis=1)
        slopes = model.slopes
        return cls(cells, at.offset[:, None], energy[:, slopes, slopes], force[:, slopes], at.tie.shape[1])

    def at(self, x: Array) -> tuple[Array, Array, Array]:
        """The log density, where Newton's method goes from x, and a positive curvature."""
        stretch = np.exp(x)
        square, linear = self.cells[:, 0] * stretch**2, self.cells[:, 1] * stretch * self.offset
        energy = self.energy / (stretch[:, :, None] * stretch[:, None])
        force, surplus = self.force / stretch, self.cells[:, 2] - self.n_genes
        pull = energy.sum(axis=2) - force
        density = np.sum(surplus * x - square / 2 + linear + (force - pull) / 2, axis=1)
        curvature = energy + np.maximum(2 * square - linear + pull, 1)[:, None] * np.eye(x.shape[1])
        step = np.linalg.solve(curvature, (surplus - square + linear + pull)[:, :, None])[:, :, 0]
        return density, x + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP), curvature


def rescale(model: Model, at: Parameters, cells: Array, random: Chance) -> tuple[Parameters, Array]:
    """One Newton step, or a Metropolis step proposed around it. Returns the parameters and the cells' sums."""
    ridge = Ridge.of(model, at, cells)
    here = np.zeros(cells[:, 0].shape)
    density, x, curvature = ridge.at(here)
    if random is not None:
        root = np.linalg.cholesky(curvature).swapaxes(1, 2)
        forth = x
        x = forth + np.linalg.solve(root, random.standard_normal(x.shape)[:, :, None])[:, :, 0]
        new_density, back, new_curvature = ridge.at(x)
        odds = new_density - density + _log_normal(back, new_curvature) - _log_normal(x - forth, curvature)
        x = np.where((odds > -random.standard_exponential(len(x)))[:, None], x, here)
    shrink = np.exp(-np.hstack([np.zeros((len(x), model.n_intercepts)), x]))[:, None]
    squares = at.squares * (shrink[..., None] * shrink[..., None, :])
    at = at._replace(coefficients=at.coefficients * shrink, squares=squares)
    return at, cells * np.exp(x[:, None] * np.array([[2], [1], [0]]))


def slide_conditional(model: Model, at: Parameters, cells: Array) -> tuple[Array, Array]:
    """Mean and variance of the shift e of each published lineage: s becomes s + e, and c becomes c − k·e."""
    c, k = model.intercept_of, model.intercept_of + model.branches
    variance = 1 / (cells[:, 2] + at.squares[:, :, k, k].sum(axis=1))
    pull = at.squares[:, :, c, k].sum(axis=1) - at.level[:, None] * at.coefficients[:, :, k].sum(axis=1)
    return (pull - cells[:, 1]) * variance, variance


def slide(model: Model, at: Parameters, cells: Array, random: Chance) -> tuple[Parameters, Array]:
    """An exact update of those shifts."""
    shift = normal(*slide_conditional(model, at, cells), random)
    change = np.tile(np.eye(2 * model.branches), (len(shift), 1, 1))
    change[:, model.intercept_of + model.branches, model.intercept_of] = -shift
    squares = np.einsum("cgij,cik,cjl->cgkl", at.squares, change, change, optimize=True)
    square, total, count = cells.swapaxes(0, 1)
    cells = np.stack([square + shift * (2 * total + shift * count), total + shift * count, count], axis=1)
    return at._replace(coefficients=at.coefficients @ change, squares=squares), cells


def _log_normal(error: Array, precision: Array) -> Array:
    return 0.5 * (np.linalg.slogdet(precision)[1] - np.einsum("ci,cij,cj->c", error, precision, error))
