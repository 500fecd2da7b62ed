"""Many genes regressed on one design over their bins, and score tests of columns that the design left out."""

from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.families import Moments, Precision
from credtime.genes.core.null import score_tail
from credtime.genes.core.pseudobulk import Pseudobulk
from credtime.genes.core.stacks import applied, eigenvalues, product, scaled, solve, weighted_grams, weighted_sums
from credtime.numerics.limits import MOST_ROUNDS

_LONGEST_STEP = 3.0  # in the predictor of any bin
_CLOSE = 0.05  # in twice the log-likelihood


class Residuals(NamedTuple):
    """Genes × bins, at some predictor."""

    score: Array  # the derivative of the quasi-likelihood in the predictor
    weight: Array  # the variance of that score under the model
    observed: Array  # and from each cell's own squared residual

    @classmethod
    def at(cls, bulk: Pseudobulk, moments: Moments) -> "Residuals":
        gain = moments.slope / moments.variance
        observed = bulk.squared_error(moments.mean)
        score = bulk.mean - moments.mean
        observed *= gain
        observed *= gain
        score *= gain
        return cls(score, gain * moments.slope, observed)

    def excess(self, n_cells: int, n_columns: float) -> Array:
        """Genes × 1: the squared residuals over their expectation, after a fit of this many columns."""
        ratio = self.observed.sum(axis=1, keepdims=True) / self.weight.sum(axis=1, keepdims=True)
        return np.maximum(ratio, 1e-12) * n_cells / max(n_cells - n_columns, 1)


class Regression(NamedTuple):
    """A row for each gene."""

    coefficients: Array
    predictor: Array  # genes × bins, or genes × 1 where it is flat
    spread: Array
    excess: Array  # near 1, unless the spread is at a limit
    residuals: Residuals

    def updated(self, genes: Array, part: "Regression") -> "Regression":
        """With these genes' rows overwritten."""
        for mine, theirs in zip((*self[:-1], *self.residuals), (*part[:-1], *part.residuals), strict=True):
            mine[genes] = theirs
        return self


def regress(bulk: Pseudobulk, design: Array, penalty: Array | None = None, n_free: float | None = None) -> Regression:
    """Quasi-likelihood by Fisher scoring. The first column is the intercept.

    ``penalty`` is a prior precision for the coefficients, in units of the noise's sd unless the link is a log. By
    default a weak one keeps them finite. ``n_free`` is the degrees of freedom that the fit uses up.
    """
    family = bulk.family
    n_columns = design.shape[1]
    n_free = n_columns if n_free is None else n_free
    if penalty is None:
        penalty = np.diag(np.r_[0, np.full(n_columns - 1, 1e-6 if family.linear else 0.05)])
    mean, variance = bulk.overall
    spread = family.first_spread(mean, variance)
    coefficients = np.zeros((len(mean), n_columns))
    unit = np.ones(spread.shape) if family.log_link else spread
    coefficients[:, :1] = family.link(mean, spread, Precision(*(np.full((1, 1), 1 / bulk.n_cells),) * 2))
    fit, moments = _evaluated(bulk, design, coefficients, spread, n_free)
    if family.linear and n_columns == 1:
        return fit
    whole = fit
    genes = np.arange(len(mean))
    for step in range(1 if family.linear else MOST_ROUNDS):
        gradient = weighted_sums(fit.residuals.score, design) - fit.coefficients @ penalty / unit**2
        information = weighted_grams(fit.residuals.weight, design)
        information += scaled(penalty, unit[:, 0] ** -2)
        change = solve(information, gradient)
        spread = fit.spread
        # A gene that has settled stays, so that its result does not depend on the genes beside it.
        moving = ((change * gradient).sum(axis=1) > _CLOSE) | (step < 2)
        if not moving.any():
            break
        if not family.linear:
            length = np.abs(np.dot(design, change.T)).max(axis=0)[:, None] / unit
            change *= np.minimum(_LONGEST_STEP / np.maximum(length, 1e-9), 1)
            spread = family.next_spread(spread, fit.excess, moments, bulk.precision)
        bulk = bulk.of_genes(moving)
        genes = genes[moving]
        unit = unit[moving]
        fit, moments = _evaluated(bulk, design, (fit.coefficients + change)[moving], spread[moving], n_free)
        whole = fit if len(genes) == len(mean) else whole.updated(genes, fit)
    return whole


def _evaluated(
    bulk: Pseudobulk, design: Array, coefficients: Array, spread: Array, n_free: float
) -> tuple[Regression, Moments]:
    predictor = coefficients if design.shape[1] == 1 else coefficients @ design.T
    moments = bulk.family.moments(predictor, spread, bulk.precision)
    residuals = Residuals.at(bulk, moments)
    return Regression(coefficients, predictor, spread, residuals.excess(bulk.n_cells, n_free), residuals), moments


def score_test(bulk: Pseudobulk, contrasts: Array) -> tuple[Array, Array]:
    """Test whether genes are flat, by the sum of the squared scores of ``contrasts``. Returns p and the statistic.

    The statistic's null mean comes from each cell's own residual, which keeps a few cells from making a gene
    significant.
    """
    flat = regress(bulk, np.ones((len(bulk.bins), 1)))
    score, weight, observed = flat.residuals
    centre = weighted_sums(weight, contrasts) / weight.sum(axis=1, keepdims=True)
    scores = weighted_sums(score, contrasts) - score.sum(axis=1, keepdims=True) * centre
    modelled = _centred_grams(weight, contrasts, centre)
    seen = _centred_grams(observed, contrasts, centre) * (bulk.n_cells / (bulk.n_cells - 1))
    model_total, total = (np.maximum(np.einsum("gii->g", x), 1e-100) for x in (modelled, seen))
    # The shape of the covariance can be read from the cells only where many carry the gene.
    carriers = bulk.detected.sum(axis=1)
    share_seen = carriers / (carriers + 200)
    covariance = modelled * (total * (1 - share_seen) / model_total)[:, None, None]
    covariance += seen * share_seen[:, None, None]
    if bulk.nuisance.shape[1]:
        scores, covariance = _allow_for_nuisance(bulk, weight, contrasts, centre, scores, covariance)
    statistic = (scores**2).sum(axis=1) / total
    weights = eigenvalues(covariance) / total[:, None]
    return score_tail(statistic, weights, bulk.n_cells - 1), statistic


def _centred_grams(weights: Array, columns: Array, centre: Array) -> Array:
    """`weighted_grams` of the columns less each gene's ``centre``."""
    half = weighted_sums(weights, columns) - weights.sum(axis=1, keepdims=True) * centre / 2
    grams = weighted_grams(weights, columns)
    cross = half[:, :, None] * centre[:, None]
    grams -= cross
    grams -= cross.mT
    return grams


def _allow_for_nuisance(
    bulk: Pseudobulk, weight: Array, contrasts: Array, centre: Array, scores: Array, covariance: Array
) -> tuple[Array, Array]:
    """Add the doubt about the nuisance's effects, and give less weight to the directions that it blurs."""
    moved = weighted_grams(weight, contrasts, bulk.nuisance)
    moved -= centre[:, :, None] * weighted_sums(weight, bulk.nuisance)[:, None]
    kept = solve(covariance + product(product(moved, bulk.effects.covariance), moved.mT), covariance).mT
    return applied(kept, scores), product(kept, covariance)
