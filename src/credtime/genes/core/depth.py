"""Depth that follows neither time nor condition, as the genes that do not change measure it.

When some genes rise, they take a larger share of a cell's total, and more genes are detected. Every steady gene then
shows the same false trend. So each function here fits that trend over the genes, by `trimmed_fit`.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyvander
from scipy import sparse

from credtime.arrays import Array
from credtime.genes.core.bins import FEW_BINS, MOST_BINS, cut
from credtime.genes.core.columns import Columns
from credtime.genes.core.families import FAMILIES
from credtime.genes.core.nuisance import Nuisance
from credtime.genes.core.passes import Genes, Slots, slot_sums
from credtime.genes.core.pseudobulk import Pseudobulk, Values, for_each_gene
from credtime.genes.core.samples import CELLS_FOR_A_DONOR
from credtime.genes.core.times import Times
from credtime.numerics.groups import members
from credtime.numerics.trimmed import trimmed_fit
from credtime.numerics.whitening import orthonormal
from credtime.prepare.values.expression import FEWEST_GENES_FOR_DEPTH, Expression
from credtime.runtime.blocks import Block, Blocks, csr, dense

_CELLS_IN_A_STRETCH = 100  # of time, within which conditions are compared
_GIANT, _MOST_GIANTS = 0.25, 10  # of a typical total, in some cell


def size_without_giants(expression: Expression) -> Array:
    """Size factors that leave out the few genes, such as hormones, which can be much of a cell's total."""
    high = expression.survey.high
    giants = np.flatnonzero(high > max(_GIANT * expression.depth, np.sort(high)[::-1][: _MOST_GIANTS + 1][-1]))
    if not expression.depth or not len(giants):
        return expression.size
    rest = expression.survey.totals - expression.values.columns(giants).stack(_totals)
    typical = max(float(np.median(rest)), 1e-30)
    return np.where(rest > 0.01 * typical, rest / typical, expression.size)


def _totals(block: Block) -> Array:
    return block @ np.ones(block.shape[1])


def steady_size(counts: Blocks, size: Array, times: Times, nuisance: Nuisance, condition: Array, used: Array) -> Array:
    """Correct ``size`` by a curve along time for each group of cells and ``condition``. ``times`` has one fold.

    The curves are learnt from the masked cells.
    """
    n_genes = counts.n_genes
    few = replace(times, time=times.time[used], group=times.group[used], fold_of_gene=np.zeros(n_genes, np.intp))
    most = int(np.clip(np.sqrt(used.sum() / (condition.max() + 1)) / 3, 4, MOST_BINS))
    values = Values(counts.rows(used), FAMILIES["nb"], size[used], np.zeros(n_genes), np.arange(n_genes))
    nuisance = replace(nuisance, columns=nuisance.columns[used])
    found = for_each_gene(_profiles, values, few, nuisance, sample=condition[used], most_bins=most)
    common = found["detected"] >= min(30, used.sum() / 2)
    if np.count_nonzero(common) < FEWEST_GENES_FOR_DEPTH / 2:
        return size
    _, bins = cut(few, 0, most, nuisance.fewest_cells, condition[used])
    mean, profile = found["mean"][common], found["profile"][common]
    # A mean of a few cells is skewed, and genes that were chosen for agreeing there would all be low.
    say = np.sqrt(bins.n_cells / (bins.n_cells + CELLS_FOR_A_DONOR * condition.any()))
    trend = trimmed_fit(mean, profile * say)[0][0] / np.sqrt(bins.n_cells) / say

    factor = np.ones(len(size))
    by_group = members(times.group[:, 0], len(times.on_lineage))
    period = 1 if times.periodic else None
    for number, sample in set(zip(bins.group.tolist(), bins.sample.tolist(), strict=True)):
        cells = by_group[number][condition[by_group[number]] == sample]
        rows = (bins.group == number) & (bins.sample == sample)
        factor[cells] = np.interp(times.time[cells, 0], bins.time[rows], trend[rows], period=period)
    return size * np.clip(factor, 0.05, 20)


def _profiles(bulk: Pseudobulk) -> Columns:
    """Each gene's mean in units of one cell's noise, and each bin's mean in units of its own."""
    mean, _ = bulk.overall
    within = bulk.within @ (1 / bulk.precision.inverse_count[0]) ** 2 / bulk.n_cells
    sd = np.sqrt(within[:, None] + 1e-6 * mean**2 + 1e-30)
    profile = bulk.mean / sd * np.sqrt(bulk.bins.n_cells)
    return {"mean": mean / sd, "profile": profile, "detected": bulk.detected.sum(axis=1)}


def steady_detection(values: Array, signal: Array, log_depth: Array) -> Array:
    """How far ``log_depth`` must move along each column of ``signal`` for most genes to follow it and nothing else.

    Without counts, depth shows only as the genes detected. Its error leaves a false effect of the signal on every flat
    gene, in proportion to the gene's slope on depth.
    """
    centred = signal - signal.mean(axis=0)
    basis = orthonormal(centred)
    depth = log_depth - log_depth.mean()
    own = depth - basis @ (basis.T @ depth)
    values = values - values.mean(axis=0)
    products = (np.column_stack([own, basis]).astype(np.float32).T @ values).astype(float)
    slopes = products[0] / (own @ own + 1e-12)
    totals = products[1:]
    left = np.einsum("cg,cg->g", values, values) - np.square(totals).sum(axis=0) - slopes**2 * (own @ own)
    sd = np.sqrt(np.maximum(left, 1e-12) / len(values))
    effects = totals - np.outer(basis.T @ depth, slopes)
    shift = trimmed_fit((slopes / sd)[:, None], (effects / sd).T)[0][0]
    return np.linalg.lstsq(centred, basis @ shift, rcond=1e-6)[0]


def steady_drift(values: Array, signal: Array, lowest: Array) -> Array:
    """The course along the columns of ``signal`` that flat genes' residuals share, for each unit of their ``lowest``.

    When the total rises, a Pearson residual falls by the root of the expected count, and a zero lies that far down.
    """
    centred = signal - signal.mean(axis=0)
    basis = orthonormal(centred)
    effects = basis.T.astype(np.float32) @ values
    sd = np.sqrt(np.maximum(values.var(axis=0) - np.square(effects).sum(axis=0) / len(values), 1e-12))
    shift = trimmed_fit((lowest / sd)[:, None], (effects / sd).T)[0][0]
    return np.linalg.lstsq(centred, basis @ shift, rcond=1e-6)[0]


def less_drift(lowest: Array, block: Block, drift: Array) -> Block:
    return dense(block) - np.outer(drift, lowest).astype(np.float32)


class Gains(NamedTuple):
    """The means that depth alone would give, relative to those of all conditions at the same time."""

    slot: Array  # cells: a number for their stretch of time and their condition
    factor: Array  # slots × genes
    floor: Array  # each gene's level where it is not detected, which no gain moves

    def evened(self, logged: Blocks, genes: Array) -> Blocks:
        """``logged`` has the genes at these positions."""
        floor = self.floor[genes]
        return _less(_less(logged, floor).then(partial(_divided, self.factor[:, genes]), self.slot), -floor)


def depth_gains(logged: Blocks, pooled: Times, condition: Array, floor: Array, common: Array) -> Gains:
    """For conditions without counts, learned from the ``common`` genes.

    A cell that detects more genes may be another kind of cell, so a gene's own slope on detection does not say what
    sequencing does to it. But sequencing acts alike on genes that are seen as often, and as high.
    """
    stretch, stretches = cut(pooled, 0, FEW_BINS, _CELLS_IN_A_STRETCH)
    shape = len(stretches), int(condition.max()) + 1
    slot = np.where(stretch >= 0, stretch * shape[1] + condition, -1)
    n_cells = np.bincount(slot[slot >= 0], minlength=np.prod(shape)).reshape(shape)
    genes = Genes(*np.zeros((2, logged.n_genes), int))
    summed = slot_sums(_less(logged, floor), genes, n_cells.size, _slots, slot, np.zeros((len(slot), 0)), counting=True)
    sums = summed.sums.reshape(*shape, -1, 4)
    total, _, squares, seen = np.moveaxis(sums.sum(axis=1), 2, 0) + 1e-30  # stretches × genes
    traits = _traits(seen / stretches.n_cells[:, None], total / seen, squares / seen)
    precision = (seen >= 1) / np.maximum(squares / total**2 - 1 / stretches.n_cells[:, None], 1e-12)
    factor = np.ones(sums.shape[:3], np.float32)
    for number, share in enumerate((n_cells / stretches.n_cells[:, None]).T[..., None]):
        excess = sums[:, number, :, 0] / (share * total + 1e-60) - 1
        # A gene that differs may show it only over all stretches, so it is one row.
        weight = precision * share / np.maximum(1 - share, 1e-9) * (share < 1)
        weight /= np.sqrt(weight.sum(axis=0) + 1e-30)
        design = np.einsum("sg,sgt->gt", weight, traits)[common]
        coefficients = trimmed_fit(design, (weight * excess).sum(axis=0)[common, None])[0][:, 0]
        factor[:, number] = np.clip(1 + traits @ coefficients, 0.1, 10)
    return Gains(slot, factor.reshape(-1, logged.n_genes), floor)


def _traits(share: Array, height: Array, square: Array) -> Array:
    """From the share of values that are not zero, and the mean and the mean square of those."""
    powers = polyvander(share, 3)
    spread = np.sqrt(np.maximum(square - height**2, 0))
    few = powers[..., : share.shape[1] // (2 * FEWEST_GENES_FOR_DEPTH) + 1]
    return np.concatenate([powers, few / (np.abs(height[..., None]) + 1), few * spread[..., None]], axis=2)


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
