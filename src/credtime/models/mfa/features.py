"""The data as the model reads it, with or without zero inflation.

With zero inflation a gene gives two features: its value, which is missing where it is zero, and whether it was seen.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.models.mfa.nuisance import Damping
from credtime.prepare.standardised import Scaling, Slab, Standardised, standardise
from credtime.runtime.blocks import Block, Blocks, csr, nonzeros
from credtime.runtime.machine import require_memory


@dataclass(frozen=True)
class Features:
    """Standardised features. With zero inflation, the values come first and the detections after them."""

    values: Standardised
    batches: Array  # cells × the columns of ``adjust``
    squares: Array  # Σy² of each feature
    positive: Scaling | None = None  # of the values that are not zero, with zero inflation
    detections: bool = True  # false where only the values inform the fit, as published
    damping: Damping | None = None

    @property
    def masked(self) -> bool:
        return self.positive is not None

    @property
    def n_fitted(self) -> int:
        n_features = self.values.shape[1]
        return n_features // 2 if self.masked and not self.detections else n_features

    @cached_property
    def batch_sums(self) -> tuple[Array, Array]:
        """XᵀX over the cells that have each feature, as (1 or features) × columns × columns, and YᵀX."""
        n_columns = self.batches.shape[1]
        if self.masked:
            size = 200.0 * self.n_fitted * n_columns**2
            require_memory(size, "Adjusting with zero_inflated=True", "Use fewer levels in adjust=, or drop one.")
        products, gram = self.values.sum(partial(_batch_sums, self.masked), self.batches)
        products = products if self.damping is None else self.damping.products(products[None])[0]
        return gram[: self.n_fitted], products[: self.n_fitted]

    def damped(self, damping: Damping | None) -> "Features":
        """These features, not yet damped, with the nuisance directions shrunk."""
        if damping is None or not damping.read.size:
            return self
        return replace(self, squares=self.squares + self.values.sum(damping.change_in_squares), damping=damping)

    def in_memory(self, keep: Array) -> "Features":
        """A few cells, not yet damped, as one dense block for many quick passes."""
        block = self.values.rows(keep).stack(Slab.dense)
        values = replace(self.values, values=_whole(block), nuisance=self.values.nuisance[keep])
        squares = np.einsum("ij,ij->j", block, block, dtype=float)
        squares = np.where(squares > 0, squares, self.squares * keep.mean())
        return replace(self, values=values, batches=self.batches[keep], squares=squares)

    def of_cells(self, cells: Array) -> "Features":
        """Some of the cells in memory, to be summed over."""
        block, nuisance = self._block[cells], self.values.nuisance[cells]
        values = replace(self.values, values=_whole(block), nuisance=nuisance)
        return replace(self, values=values, batches=self.batches[cells])

    @cached_property
    def _block(self) -> Array:
        return self.values.stack(Slab.dense)

    def dense(self, shifts: Array) -> tuple[Array, Array]:
        """The fitted features of cells in memory, damped and less the batches' ``shifts``, and which were seen.

        Where the shifts lead with the chain, so do the values.
        """
        values = self._block
        seen = np.ones((1, values.shape[1]), bool)
        if self.masked:
            detected = values[:, values.shape[1] // 2 :] >= 0  # a gene that is always seen has zeros here
            seen = np.hstack([detected, np.ones_like(detected)])
        values = values if self.damping is None else self.damping.applied(values)
        values, seen = values[:, : self.n_fitted], seen[:, : self.n_fitted]
        if shifts.size:
            values = values - seen * (self.batches @ shifts.swapaxes(-1, -2)).astype(np.float32)
        return np.broadcast_to(values, (*shifts.shape[:-2], *values.shape[-2:])), seen


def learn_features(logged: Blocks, batches: Array, *, zero_inflated: bool, detections: bool = True) -> Features:
    n_cells, n_genes = logged.shape
    if not zero_inflated:
        return Features(standardise(logged), batches, np.full(n_genes, float(n_cells)))
    logged = logged.cached()
    counts, sums, squares = logged.sum(_positive_moments)
    mean = sums / np.maximum(counts, 1)
    left = squares - mean * sums
    positive = Scaling(
        mean[None], np.sqrt(np.where(left > 1e-5 * squares, left, 0) / np.maximum(counts, 1)), np.zeros(0)
    )
    both = replace(logged.then(partial(with_detections, positive)), n_genes=2 * n_genes, n_values=2 * logged.n_values)
    # The values are standardised already, and must stay 0 where they are missing.
    share = counts / n_cells
    shift, sd = np.r_[np.zeros(n_genes), share], np.r_[np.ones(n_genes), np.sqrt(share * (1 - share))]
    data = standardise(both, None, Scaling(shift[None], sd, np.zeros(0)))
    return Features(data, batches, np.r_[counts, np.full(n_genes, n_cells)], positive, detections)


def with_detections(positive: Scaling, block: Block) -> Block:
    """Each value that is not zero, standardised among those, and then a one for each."""
    indptr, indices, data = nonzeros(block)
    values = (data - positive.mean[indices]) * positive.inverse_sd[indices]
    both = sparse.hstack([csr(indptr, indices, x, block.shape[1]) for x in (values, np.ones_like(data))], format="csr")
    return csr(both.indptr, both.indices, both.data, both.shape[1])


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
    expected = slab.scaling.mean[n_genes:] @ of_values + by_presence[n_genes:].sum(axis=0)
    return product[:, :n_columns], product[:, n_columns:] + expected


def transposed_times(slab: Slab, design: Array, moments: Array, masked: bool) -> tuple[Array, Array]:
    """Yᵀ @ ``design``, and ``moments`` summed over the cells that have each feature."""
    total = moments.sum(axis=0, keepdims=True)
    if not masked:
        return slab.transposed_times(design), total
    n_genes, n_columns = len(slab.scaling.sd) // 2, design.shape[1]
    product = slab.transposed_times(np.hstack([design, moments]))
    seen = slab.scaling.sd[n_genes:, None] * product[n_genes:, n_columns:] + slab.scaling.mean[n_genes:, None] * total
    return product[:, :n_columns], np.vstack([seen, np.repeat(total, n_genes, axis=0)])


def _batch_sums(masked: bool, slab: Slab, batches: Array) -> tuple[Array, Array]:
    if not masked:
        return slab.transposed_times(batches), (batches.T @ batches)[None]
    rows = [transposed_times(slab, batches[:, :0], batches * column[:, None], masked)[1] for column in batches.T]
    return slab.transposed_times(batches), np.stack(rows, axis=1)


def _whole(block: Block) -> Blocks:
    return Blocks([partial(np.asarray, block)], np.array([0, len(block)]), block.shape[1], block.size)


def _positive_moments(block: Block) -> Array:
    _, indices, data = nonzeros(block)
    return np.array([np.bincount(indices, data.astype(float) ** power, block.shape[1]) for power in range(3)])
