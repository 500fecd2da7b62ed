"""Kinds of noise for the regressions. Arrays are cells × genes, and ``spread`` has one value for each gene."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import erfcx, ndtri

from credtime.arrays import Array

FamilyName: TypeAlias = Literal["nb", "gaussian", "tobit"]


class Terms(NamedTuple):
    """The log-likelihood's first derivative in the linear predictor, and minus its second."""

    score: Array
    weight: Array


class Step(NamedTuple):
    coefficients: Array  # the change
    spread: Array  # the new value
    gain: Array  # about twice the log-likelihood gained


class Gaussian:
    """Constant variance, which the tests estimate from the residuals. It has no spread to fit."""

    log_link = False
    exact = True  # one Newton step reaches the optimum

    def start(self, mean: Array, variance: Array, seen: Array) -> tuple[Array, Array]:
        """The intercept and the spread, from each gene's moments and its share of non-zeros."""
        return mean, np.ones(len(mean))

    def terms(self, values: Array, predictor: Array, spread: Array, *, expected: bool = False) -> Terms:
        """``predictor`` may be overwritten. With ``expected``, the weight is the variance of the score."""
        return Terms(values - predictor, np.ones_like(values))

    def spread_sums(self, values: Array, terms: Terms, design: Array) -> Array:
        """Genes × whatever `step` needs."""
        return np.zeros((values.shape[1], 0))

    def step(self, gradient: Array, hessian: Array, sums: Array, spread: Array) -> Step:
        change = solve(hessian, gradient)
        return Step(change, spread, (change * gradient).sum(axis=1))


class NonZero(Gaussian):
    """Gaussian noise on the values that are not zero."""

    def terms(self, values: Array, predictor: Array, spread: Array, *, expected: bool = False) -> Terms:
        seen = (values != 0).astype(values.dtype)
        return Terms((values - predictor) * seen, seen)


class NegativeBinomial(Gaussian):
    """Variance μ + spread·μ², with a log link. The spread makes the squared scores add up to their weights."""

    log_link, exact = True, False

    def start(self, mean: Array, variance: Array, seen: Array) -> tuple[Array, Array]:
        mean = np.maximum(mean, 1e-9)
        return np.log(mean), np.clip((variance - mean) / mean**2, 0, 100)

    def terms(self, values: Array, predictor: Array, spread: Array, *, expected: bool = False) -> Terms:
        mean = np.exp(np.clip(predictor, -25, 25, out=predictor), out=predictor)
        damping = mean * spread
        damping += 1
        np.reciprocal(damping, out=damping)
        score = values - mean
        score *= damping
        return Terms(score, np.multiply(mean, damping, out=mean))

    def spread_sums(self, values: Array, terms: Terms, design: Array) -> Array:
        return np.column_stack([column_sums(*pair) for pair in ([terms.score] * 2, [terms.weight] * 2, [terms.weight])])

    def step(self, gradient: Array, hessian: Array, sums: Array, spread: Array) -> Step:
        change, _, gain = super().step(gradient, hessian, sums, spread)
        scores, squares, weights = sums.T
        # Far from the optimum, misfit would pass for noise, so the spread rises slowly.
        new = np.clip(
            spread + (scores - weights) / np.maximum(squares, 1e-30), spread / 4, np.minimum(3 * spread + 1, 1e3)
        )
        return Step(change, new, gain + (new - spread) ** 2 * squares / 50)


class Tobit(Gaussian):
    """Gaussian noise, censored at zero (eq. 17 of Campbell, 2017).

    The predictor is the hidden mean over the standard deviation, and the spread is one over the standard deviation.
    In these the log-likelihood is concave.
    """

    exact = False

    def start(self, mean: Array, variance: Array, seen: Array) -> tuple[Array, Array]:
        probit = ndtri(np.clip(seen, 1e-7, 0.9))
        censored = (probit * seen + _density(probit)) / np.maximum(mean, 1e-12)
        spread = np.where(seen < 0.9, censored, np.maximum(variance, 1e-12) ** -0.5)
        return np.where(seen < 0.9, probit, mean * spread), np.maximum(spread, 1e-9)

    def terms(self, values: Array, predictor: Array, spread: Array, *, expected: bool = False) -> Terms:
        seen, near = values > 0, np.clip(predictor, -8, 30)
        hazard = np.float32(np.sqrt(2 / np.pi)) / erfcx(near * np.float32(np.sqrt(0.5)))
        score = np.where(seen, values * spread - predictor, -hazard)
        if expected:
            density = _density(np.minimum(near, 8))
            return Terms(score, np.maximum(1 - density / hazard + density * (hazard - near), 0))
        return Terms(score, np.where(seen, 1, np.clip(hazard * (hazard - near), 0, 1)))

    def spread_sums(self, values: Array, terms: Terms, design: Array) -> Array:
        sums = np.count_nonzero(values, axis=0), column_sums(values, terms.score), column_sums(values, values)
        return np.column_stack([*sums, values.T @ design])

    def step(self, gradient: Array, hessian: Array, sums: Array, spread: Array) -> Step:
        seen, with_score, squares, border = *sums[:, :3].T, sums[:, 3:]
        alone, drag = solve(hessian, gradient), solve(hessian, border)
        pull = seen / spread - with_score + (border * alone).sum(axis=1)
        curvature = seen / spread**2 + np.maximum(squares - (border * drag).sum(axis=1), 0) + 1e-30
        move = np.clip(pull / curvature, -spread / 2, spread)
        return Step(alone + drag * move[:, None], spread + move, (alone * gradient).sum(axis=1) + move * pull)


Family: TypeAlias = Gaussian
FAMILIES: dict[str, Family] = {"nb": NegativeBinomial(), "gaussian": Gaussian(), "tobit": Tobit()}


def solve(matrices: Array, vectors: Array) -> Array:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def column_sums(values: Array, times: Array | None = None) -> Array:
    """Of ``values``, or of its product with ``times``."""
    return np.ones(len(values), values.dtype) @ values if times is None else np.einsum("cg,cg->g", values, times)


def _density(z: Array) -> Array:
    return np.exp(-z * z / 2) * np.float32(1 / np.sqrt(2 * np.pi))
