"""Ouija (Campbell 2017, chapter 3): each marker switches or peaks once along a hidden time.

    switch:  mean = baseline + height · expit(k · (t − t0))
    peak:    mean = baseline + height · exp(−10 b · (t − t0)²)

The published model has no baseline, and adds Student's density at zero to the probability of a dropout. The mended
one is a true hurdle, and allows for cells in which the whole panel failed. Counts are negative binomial about the
same curves.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from credtime.arrays import Array
from credtime.engine.grid import midpoints
from credtime.engine.orders import time_prior
from credtime.models.ouija import kernels
from credtime.models.ouija.kernels import DEGREES, DROP, DROP_SLOPE, FLOOR, NOISE, ONSET, RATE

Family: TypeAlias = Literal["published", "hurdle", "counts"]

FAILED_SHARE = 0.04  # of cells that are zero in every marker, whatever their time

_TILE = 128
_NO_WEIGHTS, _NO_SUMS = np.empty((0, 0), np.float32), np.empty((0, 0, 0))


@dataclass(frozen=True)
class Markers:
    """The cells' values of a panel, and the likelihood of curves given as ``values``, rows × genes."""

    family: Family
    transient: Array  # genes
    y: Array  # cells × genes, float32: counts, or logs over the gene's mean non-zero value
    exposure: Array | None = None  # cells × genes, float32: the expected count where the curve is 1
    n_states: int = 32

    def take(self, cells: Array | slice) -> "Markers":
        return replace(self, y=self.y[cells], exposure=None if self.exposure is None else self.exposure[cells])

    @property
    def levels(self) -> Array:
        """The values on the scale of the curves."""
        return self.y if self.exposure is None else self.y / self.exposure

    def weights(self, values: Array) -> Array:
        """p(state | cell), cells × states."""
        weights = np.empty((len(self.y), self.n_states), np.float32)
        self._sweep(values, kernels.curves(values, self.transient, _grid(self.n_states)[0]), weights, _NO_SUMS)
        if len(self._blank):  # a failed cell could be anywhere
            failed = np.maximum(1 - weights[self._blank].sum(axis=1, keepdims=True), 0)
            weights[self._blank] += failed * np.exp(_grid(self.n_states)[1])
        return weights

    def log_likelihood(self, values: Array) -> tuple[float, Array]:
        """With the times summed out, and its gradient by ``values``."""
        curve = kernels.curves(values, self.transient, _grid(self.n_states)[0])
        sums = np.zeros((len(curve) + 1, 3, self.n_states))
        total, kept = self._sweep(values, curve, _NO_WEIGHTS, sums)
        if self.family != "counts":
            return total, kernels.student_adjoint(values, curve, kept, sums, self.family == "published")
        gene, count, times = self._distinct_counts
        shape = np.exp(-values[NOISE])
        r = shape[gene]
        total -= times @ (special.betaln(count, r) + np.log(count))
        by_shape = np.bincount(gene, times * (special.digamma(count + r) - special.digamma(r)), len(shape))
        by_mean, logs = sums[:-1, :2].sum(axis=2).T
        gradient = np.zeros(values.shape)
        gradient[:4] = np.einsum("gs,gks->kg", sums[:-1, 0] / curve[:, 0], curve[:, 1:])
        gradient[NOISE] = by_mean + shape * (logs - by_shape)
        return total, gradient

    def _sweep(self, values: Array, curve: Array, weights: Array, sums: Array) -> tuple[float, Array]:
        start = _grid(self.n_states)[1]
        if self.family == "counts":
            shape = np.minimum(np.exp(-values[NOISE]), 1e25)[:, None]
            odds, tables = np.minimum(shape / curve[:, 0], 1e25), np.empty((len(curve), 3, self.n_states), np.float32)
            tables[:, 0], tables[:, 1], tables[:, 2] = shape, odds, np.log(odds)
            y, rarity, log_rarity = self._tiles
            return kernels.count_cells(y, rarity, log_rarity, self._failed, tables, start, weights, sums), odds
        tables, kept, empty = kernels.student_tables(values, curve, self.family == "published")
        start = start + empty.astype(np.float32)
        return kernels.student_cells(self._tiles[0], self._failed, tables, start, weights, sums), kept

    @cached_property
    def _blank(self) -> Array:
        return np.flatnonzero(~self.y.any(axis=1) & (self.family != "published"))

    @cached_property
    def _failed(self) -> Array:
        log_odds = np.full(len(self.y), -np.inf, np.float32)
        log_odds[self._blank] = special.logit(FAILED_SHARE)
        return log_odds

    @cached_property
    def _tiles(self) -> list[Array]:
        n_cells, n_genes = self.y.shape
        width = max(-(-n_cells // 64), 1) * 64 if n_cells <= 3 * _TILE else _TILE
        arrays = [self.y] if self.exposure is None else [self.y, 1 / self.exposure, -np.log(self.exposure)]
        padded = [np.pad(x, ((0, -n_cells % width), (0, 0))) for x in arrays]
        return [np.ascontiguousarray(x.reshape(-1, width, n_genes).transpose(0, 2, 1), np.float32) for x in padded]

    @cached_property
    def _distinct_counts(self) -> tuple[Array, Array, Array]:
        """Each distinct non-zero count, as its gene, its value and how often it occurs."""
        found = [np.unique(column[column > 0], return_counts=True) for column in self.y.T]
        counts, times = (np.concatenate(part).astype(float) for part in zip(*found, strict=True))
        return np.repeat(np.arange(len(found)), [len(distinct) for distinct, _ in found]), counts, times


def mean_curves(values: Array, transient: Array, time: Array) -> Array:
    """times × genes."""
    return kernels.curves(np.ascontiguousarray(values, float), transient, np.ascontiguousarray(time, float))[:, 0].T


def mirrored(values: Array, transient: Array) -> Array:
    """The same curves with time running backwards, for one set of values or many."""
    result = values.copy()
    result[..., ONSET, :] *= -1
    result[..., RATE, :] *= np.where(transient, 1, -1)
    return result


def observe(family: Family, values: Array, mean: Array, rng: np.random.Generator) -> Array:
    """Noisy values about ``mean``, cells × genes. For counts, the mean already includes the exposure."""
    failed = rng.random((len(mean), 1)) < FAILED_SHARE * (family != "published")
    if family == "counts":
        shape = np.exp(-values[NOISE])
        return np.where(failed, 0.0, rng.poisson(rng.gamma(shape, mean / shape)))
    sd = np.sqrt(((family == "published") + np.exp(values[NOISE])) * mean + np.exp(values[FLOOR]))
    lowest = special.stdtr(DEGREES, -mean / sd) if family == "hurdle" else 0.0
    seen = mean + sd * special.stdtrit(DEGREES, rng.uniform(lowest, 1, mean.shape))
    dropped = rng.random(mean.shape) < special.expit(values[DROP] + values[DROP_SLOPE] * mean)
    return np.where(dropped | failed, 0, np.maximum(seen, 0))


@cache
def _grid(n_states: int) -> tuple[Array, Array]:
    return midpoints(n_states), time_prior(n_states)
