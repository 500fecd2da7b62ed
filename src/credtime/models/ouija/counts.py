"""Negative binomial noise about Ouija's curves.

With shape r and p = mean / (r + mean), a count y has the log-likelihood y·log p + r·log(1 − p) + log C(y + r − 1, y).
Exposures are rounded to steps of a tenth in the log, which adds 0.001 to the dispersion. The logarithms then fit in a
table with a row for each gene and exposure, and a cell costs one row of it for each count that is not zero.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.models.ouija.curves import NOISE
from credtime.numerics.simd import f32, kernel, log1p

EXPOSURE_STEP = 0.1

_LARGEST_ODDS = 1e15


class _Layout(NamedTuple):
    """The table's rows and the counts that are not zero, each in the order of the genes."""

    spans: Array  # where each gene's rows start, and where its counts do
    genes: Array
    exposure: Array  # of each row
    group: Array  # of each cell; those of a group have the same exposures
    group_rows: Array  # genes × groups
    places: Array  # each count's cell, and its row
    counts: Array


@dataclass(frozen=True)
class Counts:
    """Some genes of a panel. Means and values are those of the whole panel."""

    genes: Array  # their positions in it
    y: Array  # cells × these genes
    exposure: Array  # cells × these genes: the expected count where the curve is 1

    def add_log_likelihood(self, values: Array, mean: Array, joint: Array, *, keep: bool) -> Array:
        """Add to ``joint``, cells × states, all that depends on the state.

        With ``keep``, it returns what `add_gradient` needs.
        """
        return _add_log_likelihood(*self._layout, values, mean, joint, keep)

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
    def _layout(self) -> _Layout:
        steps = self._steps - self._steps.min()
        n_genes, span = len(self.genes), steps.max() + 1
        signature = steps @ np.random.default_rng(0).integers(2**62, size=n_genes)
        _, first, group = np.unique(signature, return_index=True, return_inverse=True)
        keys, rows = np.unique(steps[first].T + span * np.arange(n_genes)[:, None], return_inverse=True)
        rows, (gene, cell), edges = rows.reshape(n_genes, len(first)), np.nonzero(self.y.T), np.arange(n_genes + 1)
        # Unsigned indices spare numba its check for negative ones.
        return _Layout(
            spans=np.array([np.searchsorted(keys // span, edges), np.searchsorted(gene, edges)], np.uint32),
            genes=self.genes,
            exposure=np.exp((keys % span + self._steps.min()) * EXPOSURE_STEP).astype(f32),
            group=group.astype(np.uint32),
            group_rows=rows.astype(np.uint32),
            places=np.array([cell, rows[gene, group[cell]]], np.uint32),
            counts=self.y[cell, gene].astype(f32),
        )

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
    spans: Array,
    genes: Array,
    exposure: Array,
    group: Array,
    group_rows: Array,
    places: Array,
    counts: Array,
    values: Array,
    mean: Array,
    joint: Array,
    keep: bool,
) -> Array:
    """A gene at a time, whose rows stay in the cache. Returns the tables of r·log(1 − p) and the odds p / (1 − p)."""
    n_states, n_groups = mean.shape[1], group_rows.shape[1]
    tables = np.empty((2, len(exposure) if keep else n_groups, n_states), f32)
    per_count, blank = np.empty((n_groups, n_states), f32), np.zeros((n_groups, n_states), f32)
    at_zero, odds, own_odds = tables[0], tables[1], np.empty(n_states, f32)
    for j, g in enumerate(genes):
        first, shape = spans[0, j], f32(math.exp(-values[NOISE, g]))
        skipped = np.uint32(0 if keep else first)
        for s in range(n_states):
            own_odds[s] = min(max(mean[g, s] / shape, 1 / _LARGEST_ODDS), _LARGEST_ODDS)
        for row in range(first, spans[0, j + 1]):
            for s in range(n_states):
                exposed = odds[row - skipped, s] = own_odds[s] * exposure[row]
                at_zero[row - skipped, s] = -shape * log1p(exposed)
                per_count[row - first, s] = -log1p(f32(1) / exposed)
        for i in range(n_groups):
            row = group_rows[j, i] - skipped
            for s in range(n_states):
                blank[i, s] += at_zero[row, s]
        for i in range(spans[1, j], spans[1, j + 1]):
            cell, row, count = places[0, i], places[1, i] - first, counts[i]
            for s in range(n_states):
                joint[cell, s] += count * per_count[row, s]
    for cell, own in enumerate(group):
        for s in range(n_states):
            joint[cell, s] += blank[own, s]
    return tables


@kernel
def _add_gradient(
    spans: Array,
    genes: Array,
    exposure: Array,
    group: Array,
    group_rows: Array,
    places: Array,
    counts: Array,
    values: Array,
    mean: Array,
    tables: Array,
    weights: Array,
    by_mean: Array,
    gradient: Array,
) -> None:
    n_states, n_groups, at_zero, odds = mean.shape[1], group_rows.shape[1], tables[0], tables[1]
    in_group = np.zeros((n_groups, n_states), f32)
    for cell, own in enumerate(group):
        for s in range(n_states):
            in_group[own, s] += weights[cell, s]
    # For one gene: the expected counts and cells at each of its rows and states, and then its gradients by state.
    summed, cells = np.zeros((n_groups, n_states), f32), np.zeros((n_groups, n_states), f32)
    by_log_mean, by_noise = np.zeros(n_states, f32), np.zeros(n_states, f32)
    for j, g in enumerate(genes):
        first, shape = spans[0, j], f32(math.exp(-values[NOISE, g]))
        for i in range(spans[1, j], spans[1, j + 1]):
            cell, row, count = places[0, i], places[1, i] - first, counts[i]
            for s in range(n_states):
                summed[row, s] += count * weights[cell, s]
        for i in range(n_groups):
            row = group_rows[j, i] - first
            for s in range(n_states):
                cells[row, s] += in_group[i, s]
        for row in range(first, spans[0, j + 1]):
            own = row - first
            for s in range(n_states):
                pull = (summed[own, s] - cells[own, s] * shape * odds[row, s]) / (f32(1) + odds[row, s])
                by_log_mean[s] += pull
                by_noise[s] += pull - cells[own, s] * at_zero[row, s]
                summed[own, s] = cells[own, s] = 0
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
