"""Score tests of columns that a regression left out, with cells as the replicates."""

from functools import partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.families import Family
from credtime.genes.null import score_tail
from credtime.genes.regression import Fitted, Regression, pairs, predict, single, steadied, unpack


class Scores(NamedTuple):
    """For each gene, the scores of the columns once the null design is allowed for."""

    scores: Array
    modelled: Array  # their covariance under the noise model, scaled to the residuals
    observed: Array  # and from each cell's own squared score
    carriers: Array  # about how many cells carry the gene's variance
    residual_df: int

    def combined(self, weights: Array) -> "Scores":
        """The same for the columns times ``weights``."""
        modelled, observed = (weights.T @ matrix @ weights for matrix in (self.modelled, self.observed))
        return self._replace(scores=self.scores @ weights, modelled=modelled, observed=observed)

    def pvalues(self) -> Array:
        """Test the sum of the squared scores.

        Its null mean is the observed trace, which keeps a few cells from making a gene significant. A floor from the
        modelled trace does the same for a stretch in which a sparse gene happens not to be seen.
        """
        modelled, observed = (np.maximum(np.einsum("gii->g", x), 1e-30) for x in (self.modelled, self.observed))
        trust = self.carriers / (self.carriers + 50)
        blend = (
            self.modelled * ((1 - trust) / modelled)[:, None, None] + self.observed * (trust / observed)[:, None, None]
        )
        statistic = (self.scores**2).sum(axis=1) / np.maximum(0.8 * modelled, observed)
        return score_tail(statistic, np.linalg.eigvalsh(blend), self.residual_df)


def score_columns(regression: Regression, null: Array, fitted: Fitted, columns: Array) -> Scores:
    """Score ``columns`` at the fit of the ``null`` design."""
    n_cells, n_null = null.shape
    # Taking the null design out first keeps single precision from having to cancel it later.
    design = np.hstack([null, columns - null @ np.linalg.lstsq(null.T @ null, null.T @ columns)[0]])
    work = partial(_score_sums, regression.family, *single(fitted.coefficients, fitted.spread))
    gradient, modelled, observed, fourth = regression.sum(work, design.astype(np.float32))
    modelled, observed = unpack(modelled, design.shape[1]), unpack(observed, design.shape[1])
    explained = np.linalg.solve(steadied(modelled[:, :n_null, :n_null]), modelled[:, :n_null, n_null:])
    rest = np.concatenate(
        [-explained, np.broadcast_to(np.eye(columns.shape[1]), (len(explained), *columns.shape[1:] * 2))], 1
    )
    residual_df = max(n_cells - n_null, 1)
    squares, inflation = observed[:, 0, 0], n_cells / residual_df
    dispersion = squares / np.maximum(modelled[:, 0, 0], 1e-30) * inflation
    return Scores(
        (gradient[:, None] @ rest)[:, 0],
        rest.mT @ modelled @ rest * dispersion[:, None, None],
        rest.mT @ observed @ rest * inflation,
        squares**2 / np.maximum(fourth, 1e-30),
        residual_df,
    )


def _score_sums(
    family: Family, coefficients: Array, spread: Array, values: Array, offset: Array, design: Array
) -> tuple[Array, ...]:
    score, weight = family.terms(values, predict(design, coefficients, offset), spread, expected=True)
    squares, products = score * score, pairs(design)
    return score.T @ design, products @ weight, products @ squares, np.einsum("cg,cg->g", squares, squares, dtype=float)
