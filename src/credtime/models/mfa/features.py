"""The data as the model reads it, with or without zero inflation.

With zero inflation a gene gives two features: its value, which is missing where it is zero, and whether it was seen.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.blocks import Block, Blocks, csr, nonzeros
from credtime.data.standardised import Scaling, Slab, Standardised, standardise
from credtime.machine import require_memory
from credtime.models.mfa.nuisance import Damping

_RIDGE = 1e-7  # so that a batch in which a gene was never seen gets no shift


@dataclass(frozen=True)
class Features:
    """Standardised features. With zero inflation, the values come first and the detections after them."""

    values: Standardised
    squares: Array  # Σy² of each feature
    positive: Scaling | None = None  # of the values that are not zero, with zero inflation
    detections: bool = True  # false where only the values inform the fit, as published
    damping: Damping | None = None

    @property
    def masked(self) -> bool:
        return self.positive is not None

    @property
    def n_fitted(self) -> int:
        return self.values.shape[1] // (1 + (self.masked and not self.detections))

    def damped(self, damping: Damping | None) -> "Features":
        """These features, not yet damped, with the nuisance directions shrunk."""
        if damping is None or not damping.read.size:
            return self
        return replace(self, squares=self.squares + self.values.sum(damping.change_in_squares), damping=damping)

    def in_memory(self, keep: Array) -> "Features":
        """A few cells as one dense block, for many quick passes."""
        block = self.values.rows(keep).stack(Slab.dense)
        values = replace(self.values, values=_whole(block), nuisance=self.values.nuisance[keep])
        squares = np.einsum("ij,ij->j", block, block, dtype=float)
        return replace(self, values=values, squares=np.where(squares > 0, squares, self.squares * keep.mean()))


def features(
    logged: Blocks,
    adjust: Array,
    *,
    zero_inflated: bool = False,
    detections: bool = True,
    scaling: Scaling | None = None,
    positive: Scaling | None = None,
) -> Features:
    """Standardise the genes. With the ``scaling`` and ``positive`` of a fit, nothing is learned from these cells."""
    n_cells, n_genes = logged.shape
    if not zero_inflated:
        return Features(standardise(logged, adjust, scaling), np.full(n_genes, float(n_cells)))
    logged = logged.cached()
    centre = adjust.mean(axis=0) if positive is None else positive.centre
    nuisance = np.column_stack([np.ones(n_cells), adjust - centre])
    positive = positive or _fit_positive(logged, nuisance, centre)
    both = replace(logged.then(partial(_hurdle, positive), nuisance), n_genes=2 * n_genes, n_values=2 * logged.n_values)
    if scaling is None:
        learned = standardise(both, adjust).scaling
        is_value = np.arange(2 * n_genes) < n_genes  # these are standardised already, and must stay 0 where missing
        scaling = Scaling(np.where(is_value, 0, learned.shift), np.where(is_value, 1, learned.sd), centre)
    squares = n_cells * np.r_[scaling.mean[n_genes:], np.ones(n_genes)]
    return Features(standardise(both, adjust, scaling), squares, positive, detections)


def times(slab: Slab, by_value: Array, by_presence: Array, masked: bool) -> tuple[Array, Array]:
    """Y @ ``by_value``, and ``by_presence`` summed over the features that each cell has."""
    if not masked:
        return slab.times(by_value), by_presence.sum(axis=0, keepdims=True)
    # The mask is the detections before they were standardised, so one product serves for both.
    n_genes, n_columns = len(slab.scaling.sd) // 2, by_value.shape[1]
    of_values = by_presence[:n_genes]
    weights = np.zeros((2 * n_genes, n_columns + by_presence.shape[1]))
    weights[: len(by_value), :n_columns] = by_value
    weights[n_genes:, n_columns:] = slab.scaling.sd[n_genes:, None] * of_values
    product = slab.times(weights)
    expected = slab.nuisance @ (slab.scaling.shift[:, n_genes:] @ of_values)
    return product[:, :n_columns], product[:, n_columns:] + expected + by_presence[n_genes:].sum(axis=0)


def transposed_times(slab: Slab, design: Array, moments: Array, masked: bool) -> tuple[Array, Array]:
    """Yᵀ @ ``design``, and ``moments`` summed over the cells that have each feature."""
    total = moments.sum(axis=0, keepdims=True)
    if not masked:
        return slab.transposed_times(design), total
    n_genes, n_columns = len(slab.scaling.sd) // 2, design.shape[1]
    product = slab.transposed_times(np.hstack([design, moments]))
    expected = slab.scaling.shift[:, n_genes:].T @ (slab.nuisance.T @ moments)
    seen = slab.scaling.sd[n_genes:, None] * product[n_genes:, n_columns:] + expected
    return product[:, :n_columns], np.vstack([seen, np.repeat(total, n_genes, axis=0)])


def _whole(block: Block) -> Blocks:
    return Blocks([partial(np.asarray, block)], np.array([0, len(block)]), block.shape[1], block.size)


def _fit_positive(logged: Blocks, nuisance: Array, centre: Array) -> Scaling:
    """Regress each gene on the nuisance columns, over the cells where it is not zero."""
    size = 32.0 * logged.n_genes * nuisance.shape[1] ** 2
    require_memory(size, "Adjusting with zero_inflated=True", "Use fewer levels in adjust=, or no zero inflation.")
    gram, sums, squares = logged.sum(_positive_moments, nuisance)
    counts = np.maximum(gram[:, 0, 0], 1)
    gram = gram + np.diag(np.r_[1e-9, _RIDGE * nuisance[:, 1:].var(axis=0)])
    shift = np.linalg.solve(gram, sums[:, :, None])[:, :, 0]
    left = squares - np.sum(shift * sums, axis=1)
    return Scaling(shift.T, np.sqrt(np.where(left > 1e-5 * squares, left, 0) / counts), centre)


def _positive_moments(block: Block, nuisance: Array) -> tuple[Array, Array, Array]:
    indptr, indices, data = nonzeros(block)
    values, mask = (csr(indptr, indices, x, block.shape[1]).astype(float).T for x in (data, np.ones_like(data)))
    gram = np.stack([mask @ (column[:, None] * nuisance) for column in nuisance.T], axis=1)
    return gram, values @ nuisance, np.bincount(indices, np.square(data, dtype=float), block.shape[1])


def _hurdle(positive: Scaling, block: Block, nuisance: Array) -> Block:
    indptr, indices, data = nonzeros(block)
    left = data.astype(float)
    for column, shift in zip(nuisance.T, positive.shift, strict=True):
        left -= np.repeat(column, np.diff(indptr)) * shift[indices]
    halves = [
        csr(indptr, indices, x, block.shape[1]) for x in (left * positive.inverse_sd[indices], np.ones_like(data))
    ]
    both = sparse.hstack(halves, format="csr")
    return csr(both.indptr, both.indices, both.data, both.shape[1])
