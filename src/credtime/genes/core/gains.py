"""Conditions that differ in depth, where the values are logs or residuals from which no counts can be had.

A cell that detects more genes may be another kind of cell, so a gene's own slope on detection does not say what
sequencing does to it. But sequencing acts alike on genes that are seen as often, and as high. So a condition's means
are regressed on those traits over all genes, and each gene is divided by the gain that they predict.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.genes.core.bins import cut
from credtime.genes.core.passes import Genes, Slots, slot_sums
from credtime.genes.core.times import Times
from credtime.runtime.blocks import Block, Blocks, csr, dense

_N_STRETCHES, _CELLS_IN_A_STRETCH = 12, 100  # of time, within which conditions are compared
_N_POWERS, _GENES_FOR_A_POWER = 4, 100  # of the share of cells that detect a gene
_MOST_GENES = 3000  # to learn from
_ROUNDS = 6


class Gains(NamedTuple):
    """The means that depth alone would give, relative to those of all conditions at the same time."""

    slot: Array  # cells: a number for their stretch of time and their condition
    factor: Array  # slots × genes
    floor: Array  # each gene's level where it is not detected, which no gain moves

    def evened(self, logged: Blocks, genes: Array) -> Blocks:
        """``logged`` has the genes at these positions."""
        floor = self.floor[genes]
        return _less(_less(logged, floor).then(partial(_divided, self.factor[:, genes]), self.slot), -floor)


def depth_gains(logged: Blocks, pooled: Times, condition: Array, floor: Array) -> Gains:
    logged = _less(logged, floor)
    (stretch, stretches), n_conditions = cut(pooled, 0, _N_STRETCHES, _CELLS_IN_A_STRETCH), int(condition.max()) + 1
    slot, one_class = np.where(stretch >= 0, stretch * n_conditions + condition, -1), np.zeros(logged.n_genes, int)
    shape, no_columns = (len(stretches), n_conditions), np.zeros((len(slot), 0))
    pass_ = slot_sums(logged, Genes(one_class, one_class), shape[0] * shape[1], _slots, slot, no_columns, counting=True)
    sums = pass_.sums.reshape(*shape, -1, 4)
    n_cells = np.bincount(slot[slot >= 0], minlength=shape[0] * shape[1]).reshape(shape)
    total, _, squares, seen = np.moveaxis(sums.sum(axis=1), 2, 0) + 1e-30  # stretches × genes
    traits = _traits(seen / stretches.n_cells[:, None], total / seen, squares / seen)
    precision = (seen >= 1) / np.maximum(squares / total**2 - 1 / stretches.n_cells[:, None], 1e-12)
    precision = np.minimum(precision, np.quantile(precision, 0.9, axis=1, keepdims=True))  # no few genes decide
    some, factor = np.flatnonzero(precision.any(axis=0)), np.ones(sums.shape[:3], np.float32)
    some = some[:: len(some) // _MOST_GENES + 1]
    for number, share in enumerate((n_cells / stretches.n_cells[:, None]).T[..., None]):
        excess = sums[:, number, :, 0] / (share * total + 1e-60) - 1
        weight = precision * share / np.maximum(1 - share, 1e-9) * (share < 1)
        fitted = traits @ _robust_coefficients(excess[:, some], traits[:, some], weight[:, some])
        factor[:, number] = np.clip(1 + fitted, 0.1, 10)
    return Gains(slot, factor.reshape(-1, logged.n_genes), floor)


def _traits(share: Array, height: Array, square: Array) -> Array:
    """From the share of values that are not zero, and the mean and the mean square of those."""
    powers, spread = share[..., None] ** np.arange(_N_POWERS), np.sqrt(np.maximum(square - height**2, 0))
    few = powers[..., : share.shape[1] // _GENES_FOR_A_POWER + 1]
    return np.concatenate([powers, few / (np.abs(height[..., None]) + 1), few * spread[..., None]], axis=2)


def _robust_coefficients(excess: Array, traits: Array, precision: Array) -> Array:
    """Least squares over stretches × genes, in which the genes that do differ count less and less."""
    root, of_gene = np.sqrt(precision), np.ones(excess.shape[1])
    for _ in range(_ROUNDS):
        design = (traits * (root * of_gene)[..., None]).reshape(-1, traits.shape[2])
        coefficients = np.linalg.lstsq(design, (excess * root * of_gene).ravel())[0]
        misfit = np.abs((precision * (excess - traits @ coefficients)).sum(axis=0)) / np.sqrt(
            precision.sum(axis=0) + 1e-30
        )
        of_gene = 1 / np.hypot(1, misfit / (3 * np.median(misfit) + 1e-30))
    return coefficients


def _less(logged: Blocks, floor: Array) -> Blocks:
    return logged.then(partial(_shifted, floor)) if floor.any() else logged


def _shifted(floor: Array, block: Block) -> Block:
    return dense(block) - floor


def _slots(slot: Array, columns: Array) -> Slots:
    return Slots(slot[:, None], np.ones((len(slot), 1, 4)), columns)


def _divided(gains: Array, block: Block, slot: Array) -> Block:
    if not sparse.issparse(block):
        return block / gains[slot]
    of_value = gains[np.repeat(slot, np.diff(block.indptr)), block.indices]
    return csr(block.indptr, block.indices, block.data / of_value, block.shape[1])
