"""The genes from which a score was computed, as the noise that they share with it gives them away.

A score is not held out of the fit, and it follows its control genes and the cells' totals. So it counts as changing
only if the genes that it is made of do, under their own test.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.genes.core.columns import Columns
from credtime.genes.core.data import logged_values
from credtime.genes.core.null import simes
from credtime.numerics.pca import krylov_axes
from credtime.numerics.ranks import ranks
from credtime.numerics.whitening import orthonormal
from credtime.prepare.sampling import as_mask, by_name
from credtime.prepare.values.expression import Expression
from credtime.runtime.blocks import dense

_MOST_GENES, _MOST_SOURCES, _COMPONENTS = 8000, 50, 20
_COMPUTED = 0.3  # the share of a feature's noise that is its genes'


def find_sources(expression: Expression, features: Array, time: Array, sample: Array, seed: int) -> list[Array]:
    """For each column of ``features``, the positions of its genes. None, if it was measured on its own."""
    cells, detected = as_mask(sample, len(time)), expression.survey.detected
    genes = by_name(expression.genes)
    genes = genes[expression.survey.varies[genes]]
    genes = np.sort(genes[np.argsort(-detected[genes], kind="stable")[:_MOST_GENES]])
    if not len(genes):
        return [genes] * features.shape[1]
    values = _standardised(np.array(dense(logged_values(expression, genes, expression.size, cells).load())))
    known = [spline_basis(ranks(time[cells]), 6), np.log(expression.relative_depth[cells, None])]
    if size := min(_COMPONENTS, min(values.shape) // 10):
        known.append(values @ krylov_axes(lambda block: block @ values.T @ values, len(genes), size, seed)[1])
    signal = orthonormal(np.hstack(known)).astype(np.float32)
    noise = _standardised(np.ma.masked_invalid(features[cells]))
    values, noise = (_standardised(x - signal @ (signal.T @ x)) for x in (values, noise))

    n_cells = len(values)
    products, by_chance = noise.T @ values, np.square(noise).T @ np.square(values)
    # For a sum of genes the squared correlations add up to 1, once their own noise is taken off.
    share = ((products**2 - by_chance).sum(axis=1) - len(genes) * signal.shape[1]) / n_cells**2
    is_computed = share + np.sqrt(2 * len(genes)) / n_cells > _COMPUTED
    clear, found = -ndtri(0.005 / len(genes)), []
    for computed, z in zip(is_computed, np.abs(products) / np.sqrt(by_chance + 1e-12), strict=True):
        best = np.argsort(-z)[: _MOST_SOURCES * computed]
        found.append(genes[best[z[best] >= min(clear, z.max())]])
    return found


def _standardised(values: Array) -> Array:
    """A masked value becomes the mean."""
    values = np.ma.filled(values - values.mean(axis=0), 0).astype(np.float32, copy=False)
    return values / np.maximum(np.sqrt(np.einsum("cg,cg->g", values, values) / len(values)), np.float32(1e-20))


def vouched(found: Columns, of_genes: Columns, members: Sequence[Array]) -> Columns:
    """No p-value of a score is smaller than that of its ``members``, which are rows of ``of_genes``, taken together."""
    raised = {name: values.copy() for name, values in found.items() if name.startswith("pval")}
    for name, pvalues in raised.items():
        for feature, rows in enumerate(members):
            if len(rows):
                joint = simes(of_genes[name][rows].T) if name in of_genes else np.ones(1)
                pvalues[feature] = np.maximum(pvalues[feature], np.nan_to_num(joint, nan=1))
    return found | raised
