"""PhenoPath's gene table, in the units of the data."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from credtime.arrays import Array
from credtime.genes.core.null import LEVEL, benjamini_hochberg
from credtime.models.interactions.conditions import Conditions, full_table
from credtime.models.interactions.phenopath.fit import AlignedFit, Tests, nuisance_coefficients
from credtime.models.interactions.phenopath.model import Problem
from credtime.models.interactions.regression import least_squares
from credtime.numerics.groups import members
from credtime.prepare.recipe import Prepared

_THREE_SD = 2 * ndtr(-3)


def interaction_table(
    prepared: Prepared, conditions: Conditions, fit: AlignedFit, tests: Tests, term_sd: Array
) -> pd.DataFrame:
    """A row for each gene, term and dimension."""
    problem, solution, prior, _ = fit
    donors = conditions.replicates(prepared.cells)
    data, genes, explained = problem.data, solution.genes, solution.moments.explained
    n_terms, width = len(term_sd), solution.times.mean.shape[1]
    first = 1 + prepared.cells.design.shape[1]
    own = np.repeat(first + np.arange(n_terms), width)  # each row's main effect among the nuisance columns
    nuisance = nuisance_coefficients(data, explained, genes.coefficients)
    alpha, beta, slope = nuisance[own].T, genes.coefficients[:, width:], np.tile(genes.coefficients[:, :width], n_terms)
    _, noise, covariance = least_squares(solution.moments)
    scatter = noise[:, None] * np.maximum(tests.inflation, 1)
    beta_variance = scatter * np.diag(covariance)[width:] + (slope * prior.stretch_sd[1:].ravel()) ** 2
    plain = np.diag(problem.nuisance_inverse + explained @ covariance @ explained.T)[own]
    alpha_variance = noise[:, None] * plain + (slope * prior.shift_sd[1 : 1 + n_terms].ravel()) ** 2
    if donors is not None:
        alpha_variance += _between_donors(problem, donors, nuisance, first + n_terms)[:, own]
    together = -noise[:, None] * (explained @ covariance)[own, width + np.arange(len(own))]
    lower, upper = ratio_interval(-alpha, beta, alpha_variance, beta_variance, -together)
    real = data.scaling.sd[:, None] > 0
    pvalues = np.where(real, tests.pvalues, np.nan)
    qvalues = benjamini_hochberg(pvalues.ravel()).reshape(pvalues.shape)
    # The thesis's rule of three standard deviations would leave a handful of donors with no power at all.
    strict = pvalues < _THREE_SD if donors is None else True
    unit = data.scaling.sd[:, None] / np.repeat(term_sd, width)
    columns = {
        "alpha": np.where(real, alpha * unit, data.scaling.shift[own].T / np.repeat(term_sd, width)),
        "lambda": slope * data.scaling.sd[:, None],
        "beta": beta * unit,
        "beta_sd": np.sqrt(beta_variance) * unit,
        "pval": pvalues,
        "qval": qvalues,
        "significant": (qvalues <= LEVEL) & strict,
        "crossover": np.divide(-alpha, beta, out=np.full(beta.shape, np.nan), where=beta != 0),
        "crossover_lower": lower,
        "crossover_upper": upper,
    }
    table = full_table(prepared, columns, data.scaling.sd, len(own))
    repeats = len(prepared.status)
    table.insert(0, "term", np.tile(np.repeat(np.array(conditions.shown["terms"], object), width), repeats))
    table.insert(1, "dimension", np.tile(np.arange(width), repeats * n_terms))
    return table


def ratio_interval(
    top: Array, bottom: Array, top_variance: Array, bottom_variance: Array, covariance: Array
) -> tuple[Array, Array]:
    """Fieller's 95% interval of top / bottom. It is the whole line where the bottom may be zero."""
    reach = ndtri(0.975) ** 2
    a, b, c = bottom**2 - reach * bottom_variance, top * bottom - reach * covariance, top**2 - reach * top_variance
    bounded = a > 0
    root, a = np.sqrt(np.maximum(b**2 - a * c, 0)), np.where(bounded, a, 1)
    return np.where(bounded, (b - root) / a, -np.inf), np.where(bounded, (b + root) / a, np.inf)


def _between_donors(problem: Problem, donors: Array, nuisance: Array, n_known: int) -> Array:
    """The variance that the donors' own offsets give the other nuisance coefficients, genes × columns."""
    known, offsets = np.split(problem.data.nuisance, [n_known], axis=1)
    influence = known @ problem.nuisance_inverse[:n_known, :n_known]
    of_donors = members(donors, donors.max() + 1)
    squares = sum((influence[cells].T @ offsets[cells] @ nuisance[n_known:]) ** 2 for cells in of_donors)
    return np.transpose(squares) * len(of_donors) / max(offsets.shape[1], 1)
