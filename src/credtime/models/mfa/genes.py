"""Everything but the cells, given their sums.

Each update is written once. With a random generator it draws from the full conditional, which is a Gibbs step.
Without one it takes the conditional's expectation, which is a step of mean-field variational inference.
"""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import digamma, gammaincinv

from credtime.arrays import Array
from credtime.models.mfa.model import SIGN_PRECISION, Model, Parameters, Sums

Chance: TypeAlias = np.random.Generator | None  # None asks for expectations in place of draws

_SMALLEST_RATE = 1e-4
_ROOT_TIME = -2.0  # later than 2% of cells, under the prior
_SHORTEST_TRUNK = -0.3


def first_guess(model: Model, n_genes: int) -> Parameters:
    size = model.n_intercepts + model.n_arms
    return Parameters(
        coefficients=np.zeros((1, n_genes, size)),
        squares=np.zeros((1, n_genes, size, size)),
        precision=np.ones((1, n_genes)),
        tie=np.ones((1, n_genes)),
        level=np.zeros(1),
        offset=np.zeros(1),
        log_shares=np.full((1, model.branches), -np.log(model.branches)),
    )


def update_genes(model: Model, at: Parameters, sums: Sums, squares: Array, random: Chance) -> Parameters:
    """Each gene's coefficients as one block, then its precision, its tie and the common level."""
    gram = gram_of(model, sums.seen)
    coefficients, outer = gaussian(*coefficient_conditional(model, at, gram, sums.products), random)
    at = at._replace(coefficients=coefficients, squares=outer)
    precision = _gamma(*precision_conditional(model, at, gram, sums, squares), random)
    mean, variance = shared_slope_conditional(model, at)
    if random is None:
        spread = _expected_spread(model, at, variance)
    else:
        shared = normal(mean, variance, random)
        spread = np.sum((coefficients[:, :, model.lineages] - shared[:, :, None]) ** 2, axis=2)
    tie = _gamma(*tie_conditional(model, spread), random)
    return at._replace(precision=precision, tie=tie, level=normal(*level_conditional(model, at), random))


def update_population(model: Model, at: Parameters, cells: Array, random: Chance) -> Parameters:
    """The lineages' shares, and where the split lies among the cells."""
    counts = share_conditional(model, cells)
    if random is None:
        log_shares = digamma(counts) - digamma(counts.sum(axis=1, keepdims=True))
    else:  # by inversion, so that the stream of random numbers does not depend on the counts
        shares = np.maximum(gammaincinv(counts, random.random(counts.shape)), 1e-300)
        log_shares = np.log(shares / shares.sum(axis=1, keepdims=True))
    offset = normal(*offset_conditional(cells), random) if model.has_trunk else at.offset
    return at._replace(log_shares=log_shares, offset=offset)


def learn_priors(model: Model, at: Parameters) -> Model:
    """Set the widths of the slopes' priors by empirical Bayes, from one variational fit.

    Fixed widths do not suit thousands of weak genes: time would be squeezed until their slopes fitted the prior.
    """
    n_genes = at.tie.shape[1]
    if model.learns_rate and model.branches > 1:
        model = replace(model, rate=max(model.shape / float(at.tie.mean()), _SMALLEST_RATE))
    if not model.has_trunk:
        return model
    if model.anchor is not None:
        position = min(_ROOT_TIME + float(at.offset[0]), _SHORTEST_TRUNK)
        model = replace(model, anchor=model.anchor._replace(position=position))
    variance = shared_slope_conditional(model, at)[1]
    together = at.squares[:, :, model.lineages, model.lineages].sum(axis=(2, 3))
    shared = np.sum((at.tie * variance) ** 2 * together + variance)
    trunk = at.squares[:, :, 1, 1].sum()
    return replace(model, shared=float((n_genes + 1) / (shared + 0.1)), trunk=float((n_genes + 1) / (trunk + 0.1)))


def log_density(model: Model, at: Parameters, sums: Sums, squares: Array) -> Array:
    """Of each chain's draw of everything, up to a constant, with θ integrated out."""
    shape, rate = precision_conditional(model, at, gram_of(model, sums.seen), sums, squares)
    by_gene = (shape - 1) * np.log(at.precision) - rate * at.precision
    by_gene += (model.shape - 1 + model.branches / 2) * np.log(at.tie) - model.rate * at.tie
    by_gene -= np.log(model.shared + model.branches * at.tie) / 2
    total = by_gene.sum(axis=1) + np.einsum("cgi,cgi->c", prior_linear(model, at), at.coefficients)
    total -= np.einsum("cgij,cgij->c", prior_precision(model, at.tie), at.squares) / 2
    total -= (1 + model.n_intercepts * at.tie.shape[1]) * at.level**2 / 2
    square, first, count = sums.cells.sum(axis=2).T
    total += at.offset * first - (square + (count + 1) * at.offset**2) / 2
    return total + np.sum((share_conditional(model, sums.cells) - 1) * at.log_shares, axis=1)


def gram_of(model: Model, seen: Array) -> Array:
    """designᵀ @ design, from the sums by arm."""
    size = model.n_intercepts + model.n_arms
    c, k = model.intercept_of, np.arange(model.n_intercepts, size)
    gram = np.zeros((*seen.shape[:2], size, size))
    gram[:, :, k, k] = np.maximum(seen[:, :, 0], 0)  # for a gene never seen on an arm, rounding can leave less
    gram[:, :, c, k] = gram[:, :, k, c] = seen[:, :, 1]
    gram[:, :, c, c] = seen[:, :, 2].sum(axis=2, keepdims=True) if model.has_trunk else seen[:, :, 2]
    return gram


def prior_precision(model: Model, tie: Array) -> Array:
    """Of each gene's coefficients, with θ integrated out so that the slopes can move together."""
    size = model.n_intercepts + model.n_arms
    lineage = np.arange(size) >= size - model.branches
    fixed = np.where(np.arange(size) < model.n_intercepts, 1, model.trunk) * ~lineage
    patterns = np.array([np.diag(fixed), np.diag(lineage), np.outer(lineage, lineage)], float)
    if model.anchor is not None:
        patterns[0, :2, :2] += model.anchor.weight * np.outer([1, model.anchor.position], [1, model.anchor.position])
    factors = np.stack([np.ones_like(tie), tie, -(tie**2) / (model.shared + model.branches * tie)], axis=2)
    precision = (factors.reshape(-1, 3) @ patterns.reshape(3, -1)).reshape(*tie.shape, size, size)
    if model.signs is not None:
        slopes = np.arange(model.n_intercepts, size)
        precision[:, :, slopes, slopes] += SIGN_PRECISION * ~np.isnan(model.signs)
    return precision


def prior_linear(model: Model, at: Parameters) -> Array:
    """The prior's precision × its mean."""
    linear = np.zeros(at.coefficients.shape)
    linear[:, :, : model.n_intercepts] = at.level[:, None, None]
    if model.anchor is not None:
        linear[:, :, :2] += model.anchor.weight * np.outer(model.anchor.profile, [1, model.anchor.position])
    if model.signs is not None:
        linear[:, :, model.slopes] += SIGN_PRECISION * np.nan_to_num(model.signs)
    return linear


def coefficient_conditional(model: Model, at: Parameters, gram: Array, products: Array) -> tuple[Array, Array]:
    """Precision, and precision × mean. Unlike eq. 122 and 124, this keeps the prior means."""
    precision = prior_precision(model, at.tie)
    precision += at.precision[:, :, None, None] * gram
    return precision, prior_linear(model, at) + at.precision[:, :, None] * products


def precision_conditional(model: Model, at: Parameters, gram: Array, sums: Sums, squares: Array) -> tuple[Array, Array]:
    """Shape and rate, eq. 128."""
    fitted = np.einsum("cgij,cgij->cg", at.squares, np.broadcast_to(gram, at.squares.shape))
    left = squares - 2 * np.einsum("cgi,cgi->cg", at.coefficients, sums.products) + fitted
    # The count is whole. Rounding keeps the shape, and with it the stream of random numbers, free of rounding error.
    counts = np.rint(sums.seen[:, :, 2].sum(axis=2))
    return model.noise[0] + counts / 2, model.noise[1] + np.maximum(left, 0) / 2


def shared_slope_conditional(model: Model, at: Parameters) -> tuple[Array, Array]:
    """Mean and variance of θ, eq. 132."""
    variance = 1 / (model.shared + model.branches * at.tie)
    return at.tie * variance * at.coefficients[:, :, model.lineages].sum(axis=2), variance


def tie_conditional(model: Model, spread: Array) -> tuple[float, Array]:
    """Shape and rate from Σ(k − θ)², eq. 133."""
    return model.shape + model.branches / 2, model.rate + spread / 2


def level_conditional(model: Model, at: Parameters) -> tuple[Array, Array]:
    """Mean and variance, eq. 130."""
    intercepts = at.coefficients[:, :, : model.n_intercepts]
    return intercepts.sum(axis=(1, 2)) / (1 + intercepts[0].size), np.array(1 / (1 + intercepts[0].size))


def share_conditional(model: Model, cells: Array) -> Array:
    """The Dirichlet's parameters, eq. 125. Cells on the trunk say nothing about them."""
    return 1 / model.branches + cells[:, 2, model.lineages]


def offset_conditional(cells: Array) -> tuple[Array, Array]:
    """Mean and variance, under a standard normal prior."""
    variance = 1 / (1 + cells[:, 2].sum(axis=1))
    return cells[:, 1].sum(axis=1) * variance, variance


def _expected_spread(model: Model, at: Parameters, variance: Array) -> Array:
    block = at.squares[:, :, model.lineages, model.lineages]
    pull = at.tie * variance  # θ's mean is this much of Σk
    together = (model.branches * pull**2 - 2 * pull) * block.sum(axis=(2, 3))
    return np.einsum("cgii->cg", block) + together + model.branches * variance


def normal(mean: Array, variance: Array, random: Chance) -> Array:
    """A draw, or the expectation."""
    return mean if random is None else mean + np.sqrt(variance) * random.standard_normal(mean.shape)


def _gamma(shape: Array | float, rate: Array, random: Chance) -> Array:
    return (shape if random is None else random.standard_gamma(shape, rate.shape)) / rate


def gaussian(precision: Array, linear: Array, random: Chance) -> tuple[Array, Array]:
    """Many small normals at once: a draw and its outer product, or the expectations of both."""
    if random is None:
        covariance = np.linalg.inv(precision)
        mean = np.einsum("cgij,cgj->cgi", covariance, linear)
        return mean, covariance + mean[..., None] * mean[..., None, :]
    # Cholesky and substitution with the genes on the inner axis: LAPACK would pay its overhead once for each gene.
    root, x = np.moveaxis(precision, (2, 3), (0, 1)).copy(), np.moveaxis(linear, 2, 0).copy()
    for j in range(len(x)):
        root[j:, j] /= np.sqrt(root[j, j])
        root[j + 1 :, j + 1 :] -= root[j + 1 :, j, None] * root[j + 1 :, j]
        x[j] /= root[j, j]
        x[j + 1 :] -= root[j + 1 :, j] * x[j]
    x += random.standard_normal(x.shape)
    for j in reversed(range(len(x))):
        x[j] /= root[j, j]
        x[:j] -= root[j, :j] * x[j]
    return np.moveaxis(x, 0, 2), np.moveaxis(x[:, None] * x, (0, 1), (2, 3))
