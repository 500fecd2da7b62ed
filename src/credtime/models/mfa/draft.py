"""A variational fit to cells in memory, which settles the lineages, the nuisance directions and the priors."""

from dataclasses import dataclass, replace

import numpy as np

from credtime.arrays import Array
from credtime.data.ranks import ranks
from credtime.data.standardised import Slab
from credtime.engine.curve import spline_basis
from credtime.models.mfa.cells import moments_at
from credtime.models.mfa.engines import Optimum, conditional, fit_genes, loadings_on, optimise
from credtime.models.mfa.features import Features
from credtime.models.mfa.model import Anchor, Model
from credtime.models.mfa.nuisance import Damping
from credtime.models.mfa.start import around_root, bent_line, positions, principal_scores, star
from credtime.models.mfa.support import Support, support

LATE_ROOT = 0.3  # the share of cells before the root at which it no longer counts as a start

_DAMPING_ROUNDS = 3
_PASSES_A_ROUND = 5
_MOST_PASSES = 60
_ANCHOR_WEIGHT = 0.5  # of all cells together
_SPLINES = 10
_BENDS = 1.25  # straight arms understate a time's error by about this factor, on simulated curves


@dataclass(frozen=True)
class Draft:
    """``data`` is damped as the fit saw it."""

    optimum: Optimum
    data: Features
    moments: Array  # of the cells
    support: Support
    strength: float  # the first component's variance, over the most that pure noise would give

    @property
    def position(self) -> Array:
        return self.moments[:, 0, 1].sum(axis=1)


def draft(model: Model, data: Features, root: Array | None, seed: int) -> Draft:
    """Fit as many of the model's lineages as the data supports. The published model keeps them all."""
    scores = principal_scores(data, seed)
    near = None if root is None else around_root(scores, root)
    while True:
        fit = _fit(model, data, scores, near, seed, anchored=False)
        if model.has_trunk and near is not None and np.median(ranks(fit.position)[near]) > LATE_ROOT:
            # The trunk has wandered off to other cells. Holding it costs accuracy, so that is done only now.
            fit = _fit(model, data, scores, near, seed, anchored=True)
        if not model.has_trunk or fit.support.holds.all():
            return fit
        model = replace(model, branches=model.branches - 1)


def widening(fit: Draft) -> float:
    """How much larger a time's error is than the model says.

    The sandwich estimate counts noise that grows where a gene is on, which the model takes to be constant.
    """
    model, at, data = fit.optimum.model, fit.optimum.at, fit.data
    if not model.has_trunk:
        return 1.0
    values = data.values.stack(Slab.dense)
    seen = values != 0 if data.masked else np.ones((1, values.shape[1]), bool)
    values = values if data.damping is None else data.damping.applied(values)
    intercept, slopes = np.split(at.coefficients[0].astype(np.float32), [1], axis=1)
    squares = np.square(values - intercept.T - fit.moments[:, 0, 1].astype(np.float32) @ slopes.T) * seen
    weights = (at.precision[0, :, None] * slopes).astype(np.float32)
    information = seen @ (weights * slopes)
    found, expected = (
        np.sum(fit.moments[:, 0, 2] * x / (1 + information)) for x in (squares @ weights**2, information)
    )
    return _BENDS * float(np.sqrt(max(found / (expected + 1e-12), 1)))


def _fit(model: Model, plain: Features, scores: Array, near: Array | None, seed: int, *, anchored: bool) -> Draft:
    random = np.random.default_rng(seed)
    values, data = plain.values.stack(Slab.dense), plain
    root = None if near is None else scores[near].mean(axis=0)
    rays = (
        bent_line(scores, near)
        if near is not None and model.branches == 1
        else star(scores, model.branches, root, random)
    )
    arm, position = positions(model, *rays, random)
    moments = moments_at(model, arm[:, None], position[:, None])
    model, at = fit_genes(model, data, moments, learn=True)
    rounds = _DAMPING_ROUNDS if model.has_trunk and not plain.masked else 0
    for left in range(rounds, -1, -1):
        if rounds:
            data = plain.damped(Damping.of(values, _curves(moments), at.precision[0], random))
        if anchored and root is not None:
            profile = (np.linalg.pinv(scores).T @ root) @ values  # from the components, which hold less noise
            profile = profile if data.damping is None else data.damping.applied(profile)
            model = replace(model, anchor=Anchor(profile, _ANCHOR_WEIGHT * len(values)))
        model, at = fit_genes(model, data, moments, learn=True)
        optimum = optimise(model, data, at, _PASSES_A_ROUND if left else _MOST_PASSES, learn=True)
        model, at = optimum.model, optimum.at
        moments = conditional(model, data, loadings_on(model, data, at)).moments()
    found = support(model, scores, moments[:, 0, 2].argmax(axis=1), moments[:, 0, 1].sum(axis=1), near)
    variance = np.einsum("ij,ij->j", values, values, dtype=float) / len(values)
    edge = (np.sqrt(variance.max()) + np.sqrt(variance.sum() / len(values))) ** 2  # Marchenko and Pastur
    return Draft(optimum, data, moments, found, float(scores[:, 0].var() / edge))


def _curves(moments: Array) -> Array:
    """A basis for any smooth course along each arm, so that a bend is not taken for a nuisance."""
    splines = spline_basis(ranks(moments[:, 0, 1].sum(axis=1)), int(np.clip(len(moments) // 20, 4, _SPLINES)))
    return (moments[:, 0, 2, :, None] * splines[:, None]).reshape(len(moments), -1)
