"""Ouija's likelihood, with each cell's time summed out on a grid.

The markers come in modalities, such as RNA and protein. All share the time, and each has a noise of its own. Except in
the published model, a few cells fail, and are zero in every marker whatever their time.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from credtime.arrays import Array
from credtime.engine.grid import midpoints
from credtime.engine.sampling.orders import time_prior
from credtime.models.ouija.counts import Counts, draw_counts
from credtime.models.ouija.curves import add_curve_gradient, curves, mean_curves
from credtime.models.ouija.student import Student, draw_student
from credtime.numerics.simd import exp, f32, kernel

Family: TypeAlias = Literal["published", "hurdle", "counts", "continuous"]

FAILED_SHARE = 0.04

_FAILED_ODDS = math.log(FAILED_SHARE / (1 - FAILED_SHARE))


class Modality(NamedTuple):
    family: Family
    genes: Array  # positions in the panel


@dataclass(frozen=True)
class Markers:
    """The cells' values of a panel, and the likelihood of curves given as ``values``, rows × genes."""

    modalities: tuple[Modality, ...]
    transient: Array  # genes
    y: Array  # cells × genes, float32: counts, or else values over the gene's typical one
    exposure: Array  # cells × genes, float32: the expected count where the curve is 1, and 1 for what is no count
    n_states: int = 32

    def take(self, cells: Array | slice) -> "Markers":
        return replace(self, y=self.y[cells], exposure=self.exposure[cells])

    def columns(self, order: Array) -> "Markers":
        """With the genes in another order within each modality."""
        y, exposure = (values.take(order, axis=1) for values in (self.y, self.exposure))
        return replace(self, transient=self.transient[order], y=y, exposure=exposure)

    @property
    def levels(self) -> Array:
        """The values on the scale of the curves."""
        return self.y / self.exposure

    @property
    def logs(self) -> Array:
        """The same with an even noise, roughly."""
        return np.log1p(np.maximum(self.levels, 0) / 0.5)

    def weights(self, values: Array, power: float = 1.0) -> Array:
        """p(state | cell), cells × states, with the likelihood raised to ``power``."""
        weights = self._weights_unless_failed(values, power)
        if self._blank.any():  # a failed cell could be anywhere
            failed = np.maximum(1 - weights[self._blank].sum(axis=1, keepdims=True), 0)
            weights[self._blank] += failed * np.exp(_grid(self.n_states)[1])
        return weights

    def replicated(self, values: Array, time: Array, rng: np.random.Generator) -> "Markers":
        """New values for the same cells, from the model with these curves and times."""
        mean = self.exposure * mean_curves(values, self.transient, time)
        return replace(self, y=observe(self.modalities, values, mean, rng, self._blank).astype(f32))

    def draw_states(self, values: Array, rng: np.random.Generator) -> Array:
        """A state for each cell, or ``n_states`` for one that failed."""
        below = np.cumsum(self._weights_unless_failed(values, 1.0), axis=1) < rng.random((len(self.y), 1))
        return np.minimum(below.sum(axis=1), self.n_states - 1 + self._blank).astype(np.uint32)

    def log_likelihood(self, values: Array) -> tuple[float, Array]:
        """With the times summed out and up to a constant, and its gradient by ``values``."""
        time, log_prior = _grid(self.n_states)
        mean, reached = curves(values, self.transient, time)
        weights, by_mean, gradient = (
            np.zeros((len(self.y), len(time)), f32),
            np.zeros(mean.shape),
            np.zeros_like(values),
        )
        tables = [noise.add_log_likelihood(values, mean, weights, keep=True) for noise in self._noises]
        total = _normalise(weights, log_prior, self._blank)
        for noise, own in zip(self._noises, tables, strict=True):
            total += noise.add_gradient(values, mean, own, weights, by_mean, gradient)
        add_curve_gradient(values, self.transient, time, reached, by_mean, gradient)
        return total, gradient

    def by_gene(self, values: Array, state: Array) -> Array:
        """Each gene's log-likelihood, for states from `draw_states`."""
        mean, totals = curves(values, self.transient, _grid(self.n_states)[0])[0], np.zeros(values.shape[1])
        for noise in self._noises:
            noise.add_by_gene(values, mean, state, totals)
        return totals

    def _weights_unless_failed(self, values: Array, power: float) -> Array:
        time, log_prior = _grid(self.n_states)
        mean, weights = curves(values, self.transient, time)[0], np.zeros((len(self.y), len(time)), f32)
        for noise in self._noises:
            noise.add_log_likelihood(values, mean, weights, keep=False)
        if power != 1:
            weights *= f32(power)
        _normalise(weights, log_prior, self._blank)
        return weights

    @cached_property
    def _noises(self) -> list[Counts | Student]:
        return [
            Counts(genes, self.y[:, genes], self.exposure[:, genes])
            if family == "counts"
            else Student(genes, self.y[:, genes], family)
            for family, genes in self.modalities
        ]

    @cached_property
    def _blank(self) -> Array:
        return (np.count_nonzero(self.y, axis=1) == 0) & _can_fail(self.modalities)


def observe(
    modalities: tuple[Modality, ...], values: Array, mean: Array, rng: np.random.Generator, failed: Array | None = None
) -> Array:
    """Noisy values about ``mean``, cells × genes. For counts, the mean already includes the exposure.

    ``failed`` marks the cells that fail, in place of chance.
    """
    y = np.empty(mean.shape)
    for family, genes in modalities:
        own = values[:, genes], mean[:, genes], rng
        y[:, genes] = draw_counts(*own) if family == "counts" else draw_student(family, *own)
    y[rng.random(len(y)) < FAILED_SHARE * _can_fail(modalities) if failed is None else failed] = 0
    return y


def _can_fail(modalities: tuple[Modality, ...]) -> bool:
    return all(family in ("hurdle", "counts") for family, _ in modalities)


@cache
def _grid(n_states: int) -> tuple[Array, Array]:
    return midpoints(n_states), time_prior(n_states)


@kernel
def _normalise(joint: Array, log_prior: Array, blank: Array) -> float:
    """Turn log p(cell | state) into p(state | cell) in place, and return the log-likelihood of all the cells.

    A ``blank`` cell has one further state, that it failed, so its weights sum to less than 1.
    """
    n_cells, n_states = joint.shape
    failed, total, product = np.zeros(n_cells, f32), 0.0, 1.0
    for cell in range(n_cells):
        lowest = np.uint32(0xFFFFFFFF)  # the bits of negative floats order them, and integers' minima vectorise
        for s in range(n_states):
            joint[cell, s] += log_prior[s]
            lowest = min(lowest, _descending(joint[cell, s]))
        top = _from_descending(np.uint32(lowest))
        if blank[cell]:
            top = max(top, f32(_FAILED_ODDS))
            failed[cell] = exp(f32(_FAILED_ODDS) - top)
        for s in range(n_states):
            joint[cell, s] -= top
        total += float(top)
    flat = joint.reshape(-1)
    for i in range(len(flat)):
        flat[i] = exp(flat[i])
    for cell in range(n_cells):
        mass = failed[cell]
        for s in range(n_states):
            mass += joint[cell, s]
        for s in range(n_states):
            joint[cell, s] *= f32(1) / mass
        product *= mass
        if cell % 64 == 63:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@kernel
def _descending(x: np.float32) -> np.uint32:
    """An integer that falls as x rises."""
    bits = f32(x).view(np.uint32)
    return np.uint32(bits if bits >> 31 else bits ^ 0x7FFFFFFF)


@kernel
def _from_descending(key: np.uint32) -> np.float32:
    return np.uint32(key if key >> 31 else key ^ 0x7FFFFFFF).view(f32)
