"""Negative binomial noise about Ouija's curves.

With shape r and p = mean / (r + mean), a count y has the log-likelihood y·log p + r·log(1 − p) + log C(y + r − 1, y).
Exposures are rounded to steps of a tenth in the log, which adds 0.001 to the dispersion. The logarithms then fit in a
table with a row for each gene and exposure, and a cell costs one row of it for each count that is not zero.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credtime.arrays import Array
from credtime.engine.simd import f32, kernel, log1p
from credtime.models.ouija.curves import NOISE

EXPOSURE_STEP = 0.1

_LARGEST_ODDS = 1e15


@dataclass(frozen=True)
class Counts:
    """Some genes of a panel. Means and values are those of the whole panel."""

    genes: Array  # their positions in it
    y: Array  # cells × these genes
    exposure: Array  # cells × these genes: the expected count where the curve is 1

    def add_log_likelihood(self, values: Array, mean: Array, joint: Array) -> Array:
        """Add to ``joint``, cells × states, all that depends on the state. Returns what `add_gradient` needs."""
        return _add_log_likelihood(*self._layout, values, mean, joint)

    def add_gradient(
        self, values: Array, mean: Array, tables: Array, weights: Array, by_mean: Array, gradient: Array
    ) -> float:
        """Add the gradient under the cells' ``weights``. Returns the log-likelihood that depends on no state."""
        _add_gradient(*self._layout, values, mean, tables, weights, by_mean, gradient)
        return _add_coefficients(*self._distinct, values, np.zeros(len(mean)), gradient)

    def add_by_gene(self, values: Array, mean: Array, state: Array, totals: Array) -> None:
        """Add each gene's log-likelihood to ``totals``, for cells whose states are known."""
        _add_by_gene(self.genes, *self._by_gene, values, mean, state, totals)
        _add_coefficients(*self._distinct, values, totals, np.zeros((0, 0)))

    @cached_property
    def _steps(self) -> Array:
        return np.rint(np.log(self.exposure, dtype=float) / EXPOSURE_STEP).astype(np.int64)

    @cached_property
    def _layout(self) -> tuple[Array, ...]:
        """Each row's gene and log exposure; the rows of each group of like cells; each cell's group and counts."""
        steps = self._steps - self._steps.min()
        n_genes, span = len(self.genes), steps.max() + 1
        signature = steps @ np.random.default_rng(0).integers(2**62, size=n_genes)
        _, first, group = np.unique(signature, return_index=True, return_inverse=True)
        keys, rows = np.unique(steps[first] + span * np.arange(n_genes), return_inverse=True)
        rows = rows.reshape(len(first), n_genes)
        cell, gene = np.nonzero(self.y)
        starts = np.searchsorted(cell, np.arange(len(self.y) + 1))
        log_exposure = (keys % span + self._steps.min()) * EXPOSURE_STEP
        # Unsigned indices spare numba its check for negative ones.
        indices = (x.astype(np.uint32) for x in (rows, group, starts, rows[group[cell], gene]))
        return self.genes[keys // span], log_exposure, *indices, self.y[cell, gene].astype(f32)

    @cached_property
    def _distinct(self) -> tuple[Array, Array, Array]:
        """Each distinct count above zero, in order: its gene, its value and how often it occurs."""
        found = [np.unique(column[column > 0], return_counts=True) for column in self.y.T]
        counts, times = (np.concatenate(part).astype(float) for part in zip(*found, strict=True))
        return np.repeat(self.genes, [len(distinct) for distinct, _ in found]), counts, times

    @cached_property
    def _by_gene(self) -> tuple[Array, Array]:
        return np.ascontiguousarray(self.y.T, f32), np.ascontiguousarray(np.exp(self._steps.T * EXPOSURE_STEP), f32)


def draw_counts(values: Array, mean: Array, rng: np.random.Generator) -> Array:
    """The mean, cells × genes, already includes the exposure."""
    shape = np.exp(-values[NOISE])
    return rng.poisson(rng.gamma(shape, mean / shape)).astype(float)


@kernel
def _add_log_likelihood(
    gene: Array,
    log_exposure: Array,
    group_rows: Array,
    group: Array,
    starts: Array,
    rows: Array,
    counts: Array,
    values: Array,
    mean: Array,
    joint: Array,
) -> Array:
    """Returns the tables of log p, r·log(1 − p) and the odds p / (1 − p)."""
    n_states = mean.shape[1]
    tables = np.empty((3, len(gene), n_states), f32)
    per_count, at_zero, odds = tables[0], tables[1], tables[2]
    own_odds, shape = np.empty(n_states, f32), f32(0)
    for row in range(len(gene)):
        if row == 0 or gene[row] != gene[row - 1]:
            shape = f32(math.exp(-values[NOISE, gene[row]]))
            for s in range(n_states):
                own_odds[s] = min(max(mean[gene[row], s] / shape, 1 / _LARGEST_ODDS), _LARGEST_ODDS)
        exposure = f32(math.exp(log_exposure[row]))
        for s in range(n_states):
            odds[row, s] = own_odds[s] * exposure
            at_zero[row, s] = -shape * log1p(odds[row, s])
            per_count[row, s] = -log1p(f32(1) / odds[row, s])
    blank = np.zeros((len(group_rows), n_states), f32)
    for i in range(len(group_rows)):
        for row in group_rows[i]:
            for s in range(n_states):
                blank[i, s] += at_zero[row, s]
    for cell in range(len(group)):
        own = group[cell]
        for s in range(n_states):
            joint[cell, s] += blank[own, s]
        for i in range(starts[cell], starts[cell + 1]):
            row, count = rows[i], counts[i]
            for s in range(n_states):
                joint[cell, s] += count * per_count[row, s]
    return tables


@kernel
def _add_gradient(
    gene: Array,
    log_exposure: Array,
    group_rows: Array,
    group: Array,
    starts: Array,
    rows: Array,
    counts: Array,
    values: Array,
    mean: Array,
    tables: Array,
    weights: Array,
    by_mean: Array,
    gradient: Array,
) -> None:
    n_states, at_zero, odds = mean.shape[1], tables[1], tables[2]
    in_group = np.zeros((len(group_rows), n_states), f32)
    summed, cells = np.zeros(odds.shape, f32), np.zeros(odds.shape, f32)
    for cell in range(len(group)):
        own = group[cell]
        for s in range(n_states):
            in_group[own, s] += weights[cell, s]
        for i in range(starts[cell], starts[cell + 1]):
            row, count = rows[i], counts[i]
            for s in range(n_states):
                summed[row, s] += count * weights[cell, s]
    for i in range(len(group_rows)):
        for row in group_rows[i]:
            for s in range(n_states):
                cells[row, s] += in_group[i, s]
    by_log_mean, by_noise, shape = np.zeros(n_states, f32), np.zeros(n_states, f32), f32(0)
    for row in range(len(gene)):
        g = gene[row]
        if row == 0 or g != gene[row - 1]:
            shape = f32(math.exp(-values[NOISE, g]))
        for s in range(n_states):
            pull = (summed[row, s] - cells[row, s] * shape * odds[row, s]) / (f32(1) + odds[row, s])
            by_log_mean[s] += pull
            by_noise[s] += pull - cells[row, s] * at_zero[row, s]
        if row == len(gene) - 1 or g != gene[row + 1]:
            for s in range(n_states):
                by_mean[g, s] += by_log_mean[s] / mean[g, s]
                gradient[NOISE, g] += by_noise[s]
                by_log_mean[s] = by_noise[s] = 0


@kernel
def _add_coefficients(gene: Array, count: Array, times: Array, values: Array, totals: Array, gradient: Array) -> float:
    """Add Σ log Γ(y + r) / Γ(r) to each gene's total, and its gradient unless that is empty. Returns their sum."""
    total = shape = log_gamma = digamma = 0.0
    for i in range(len(gene)):
        if i == 0 or gene[i] != gene[i - 1]:
            shape = min(math.exp(-values[NOISE, gene[i]]), 1e8)  # beyond which the differences lose their digits
            log_gamma, digamma = _gamma_functions(shape)
        own_log_gamma, own_digamma = _gamma_functions(shape + count[i])
        total += times[i] * (own_log_gamma - log_gamma)
        totals[gene[i]] += times[i] * (own_log_gamma - log_gamma)
        if len(gradient):
            gradient[NOISE, gene[i]] -= times[i] * shape * (own_digamma - digamma)
    return total


@kernel
def _gamma_functions(x: float) -> tuple[float, float]:
    """log Γ(x) less a constant, and its derivative, by Stirling's series. numba has no digamma."""
    product, reciprocals = 1.0, 0.0
    while x < 6:
        product, reciprocals, x = product * x, reciprocals + 1 / x, x + 1
    log, q = math.log(x), 1 / (x * x)
    log_gamma = (x - 0.5) * log - x + (1 / 12 - q * (1 / 360 - q / 1260)) / x
    digamma = log - 0.5 / x - q * (1 / 12 - q * (1 / 120 - q / 252))
    return log_gamma - (math.log(product) if reciprocals else 0.0), digamma - reciprocals


@kernel
def _add_by_gene(
    genes: Array, y: Array, exposure: Array, values: Array, mean: Array, state: Array, totals: Array
) -> None:
    odds = np.empty(len(state), f32)
    for j, g in enumerate(genes):
        shape = f32(math.exp(-values[NOISE, g]))
        for cell in range(len(state)):
            odds[cell] = mean[g, state[cell]] if state[cell] < mean.shape[1] else 0
        total = 0.0
        for cell in range(len(state)):
            own = min(max(odds[cell] / shape, f32(1 / _LARGEST_ODDS)), f32(_LARGEST_ODDS)) * exposure[j, cell]
            total -= y[j, cell] * log1p(f32(1) / own) + shape * log1p(own)
        totals[g] += total
