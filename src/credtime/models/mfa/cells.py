"""A cell's arm and position given the genes: a mixture of normals, cut at the split where there is a trunk.

Position is integrated out of the choice of arm, so that the two move together.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from credtime.arrays import Array
from credtime.engine import grid
from credtime.models.mfa import features
from credtime.models.mfa.model import Loadings, Model, Sums
from credtime.prepare.standardised import Slab

_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_STEPS = 64
_REACH = 6.0  # posterior sds


@dataclass(frozen=True)
class Conditional:
    """Arrays of cells × chains × arms. ``centre`` and ``sd`` are those of each normal before it is cut."""

    model: Model
    weights: Array
    centre: Array
    sd: Array
    log_inside: Array  # the share of that normal on the arm's own side of the split

    @classmethod
    def of(cls, model: Model, terms: Array, log_shares: Array) -> "Conditional":
        """From `log_density_terms`."""
        sd = terms[:, :, 0] ** -0.5
        score = terms[:, :, 1] * sd
        log_inside = log_ndtr(score * model.sides) if model.has_trunk else np.zeros_like(sd)
        log_weights = 0.5 * score**2 + np.log(sd) + (log_inside if model.has_trunk else terms[:, :, 2])
        log_weights[:, :, model.lineages] += log_shares
        weights = grid.normalise(log_weights.reshape(-1, model.n_arms))[0].reshape(sd.shape)
        return cls(model, weights, score * sd, sd, log_inside)

    def draw(self, levels: Array) -> tuple[Array, Array]:
        """An arm and a position for each cell and chain, from uniform ``levels`` of cells × chains × 2."""
        arm = np.sum(np.cumsum(self.weights[:, :, :-1], axis=2) < levels[:, :, :1], axis=2)
        flat = arm + self.model.n_arms * np.arange(arm.size).reshape(arm.shape)
        noise = ndtri_exp(np.log1p(-levels[:, :, 1]) + self.log_inside.take(flat))
        return arm, self.centre.take(flat) - self.model.sides[arm] * self.sd.take(flat) * noise

    def moments(self) -> Array:
        """E[s²], E[s] and E[1] over each arm, as cells × chains × 3 × arms."""
        shift = np.zeros_like(self.sd)
        if self.model.has_trunk:
            hazard = np.exp(-0.5 * (self.centre / self.sd) ** 2 - _LOG_ROOT_2PI - self.log_inside)
            shift = self.model.sides * self.sd * hazard
        mean = self.centre + shift
        square = np.maximum(self.sd**2 + self.centre * mean, mean**2)
        return np.stack([self.weights * square, self.weights * mean, self.weights], axis=2)

    def on_grid(self) -> tuple[Array, Array, Array, Array]:
        """For one chain: each cell's mean position, and the start, step and weights of a grid of its own."""
        square, mean, _ = self.moments()[:, 0].sum(axis=2).T
        step = 2 * _REACH * np.sqrt(np.maximum(square - mean**2, 1e-12)) / _STEPS
        start = mean - step * _STEPS / 2
        # A step's edge is put at the split, where the density jumps.
        start -= start % step
        points = (start[:, None] + step[:, None] * (np.arange(_STEPS) + 0.5)).astype(np.float32)
        heights = np.log(self.weights / self.sd) - self.log_inside
        density = np.zeros(points.shape, np.float32)
        for arm, side in enumerate(self.model.sides):
            height, centre, sd = (x[:, 0, arm, None].astype(np.float32) for x in (heights, self.centre, self.sd))
            part = np.exp(np.clip(height - 0.5 * np.square((points - centre) / sd), -60, 60))
            density += part * (points * np.float32(side) > 0) if self.model.has_trunk else part
        return mean, start, step, density / density.sum(axis=1, keepdims=True)


def log_density_terms(loadings: Loadings, masked: bool, slab: Slab) -> Array:
    """a, b and c in log p(y, s | arm) = −a s²/2 + b s + c, as cells × chains × terms × arms."""
    n_chains, n_genes, n_terms, n_arms = loadings.by_presence.shape
    on_value, on_presence = (x.swapaxes(0, 1).reshape(n_genes, -1) for x in (loadings.by_value, loadings.by_presence))
    by_value, by_presence = features.times(slab, on_value, on_presence, masked)
    terms = np.empty((len(by_value), n_chains, n_terms, n_arms))
    terms[:] = by_presence.reshape(-1, n_chains, n_terms, n_arms)
    terms[:, :, 0] = 1 + np.maximum(terms[:, :, 0], 0)
    terms[:, :, 1] += loadings.offset[:, None]
    terms[:, :, 1:] += by_value.reshape(terms[:, :, 1:].shape)
    return terms


def moments_at(model: Model, arm: Array, position: Array) -> Array:
    """`Conditional.moments` of cells whose states, cells × chains, are known."""
    powers = np.stack([position**2, position, np.ones_like(position)], axis=2)
    return powers[:, :, :, None] * (arm[:, :, None, None] == np.arange(model.n_arms))


def design_of(model: Model, moments: Array) -> Array:
    """What multiplies a gene's coefficients, as cells × chains × coefficients."""
    present = moments[:, :, 2].sum(axis=2, keepdims=True) if model.has_trunk else moments[:, :, 2]
    return np.concatenate([present, moments[:, :, 1]], axis=2)


def sums_of(model: Model, n_features: int, masked: bool, slab: Slab, moments: Array) -> Sums:
    """Add the cells' moments up against their expression."""
    (n_cells, n_chains, _, n_arms), design = moments.shape, design_of(model, moments)
    flat = design.reshape(n_cells, n_chains * design.shape[2])
    products, seen = features.transposed_times(slab, flat, moments.reshape(n_cells, n_chains * 3 * n_arms), masked)
    seen, products = seen[:n_features], products[:n_features]
    return Sums(
        moments.sum(axis=0),
        seen.reshape(len(seen), n_chains, 3, n_arms).swapaxes(0, 1),
        products.reshape(n_features, n_chains, -1).swapaxes(0, 1),
    )


def fates_of(model: Model, weights: Array, log_shares: Array) -> Array:
    """The chance of each lineage. A cell on the trunk has not chosen, and gets the lineages' shares of all cells."""
    if not model.has_trunk:
        return weights
    shares = np.exp(log_shares)
    return weights[..., 1:] + weights[..., :1] * shares / shares.sum(axis=-1, keepdims=True)
