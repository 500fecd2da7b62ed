"""Ouija's priors, and the free parameters behind the rows of its curves."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from credtime.arrays import Array
from credtime.engine.simd import kernel
from credtime.models.ouija.kernels import (
    BASELINE,
    DROP,
    DROP_SLOPE,
    FLOOR,
    HEIGHT,
    N_ROWS,
    NOISE,
    ONSET,
    RATE,
    RATE_UNIT,
)
from credtime.models.ouija.model import Family, Markers

# A parameter's prior is normal on itself, on its expit or on its exponential, or else Gamma on its exponential.
_NORMAL, _UNIT, _POSITIVE, _GAMMA = range(4)
_ALL_GENES = -1

# row: the mean and sd of the part that all genes share, and the sd of each gene's departure from it
_POOLED = {
    "hurdle": {
        HEIGHT: (0.0, 0.0, 0.5),
        BASELINE: (-3.0, 1.5, 1.0),
        NOISE: (-2.0, 1.5, 0.0),
        DROP: (0.0, 3.0, 0.0),
        DROP_SLOPE: (-2.0, 3.0, 0.0),
        FLOOR: (-4.5, 1.5, 0.0),
    },
    "counts": {HEIGHT: (0.0, 0.0, 1.0), BASELINE: (-3.0, 1.5, 1.5), NOISE: (-1.0, 1.5, 0.7)},
}
_UNKNOWN_STRENGTH = 15.0


@dataclass(frozen=True)
class Beliefs:
    """What the user knows of each gene, as genes × (mean, sd), with NaN where nothing was said."""

    strength: Array
    switch_time: Array

    @property
    def set_direction(self) -> bool:
        return bool((np.abs(self.strength[:, 0]) > 0).any() or (np.abs(self.switch_time[:, 0] - 0.5) > 0).any())


@dataclass(frozen=True)
class Prior:
    """Each free parameter adds to one row of the curves' values, for one gene or for all."""

    row: Array
    gene: Array
    kind: Array
    first: Array  # the mean, or Gamma's shape
    second: Array  # the sd, or Gamma's rate
    fixed: Array  # rows × genes, to which the parameters add
    published: bool

    @classmethod
    def of(cls, family: Family, transient: Array, beliefs: Beliefs) -> "Prior":
        published, genes = family == "published", np.arange(len(transient))
        shared = np.array([_ALL_GENES])
        strength, strength_sd = np.nan_to_num(beliefs.strength[:, 0]), beliefs.strength[:, 1]
        usual = np.where(strength == 0, _UNKNOWN_STRENGTH, np.maximum(5, np.abs(strength) / 2))
        strength_sd = np.where(np.isnan(strength_sd), 5 if published else usual, strength_sd)
        onset, onset_sd = beliefs.switch_time.T
        narrow = transient if published else ~np.isnan(onset)
        onset_sd = np.where(np.isnan(onset_sd), np.where(narrow, 0.1, 1), onset_sd)
        sharpness: tuple = (_POSITIVE, 50, 10) if published else (_NORMAL, math.log(5), 1)
        switch: tuple = (_NORMAL, strength / RATE_UNIT, strength_sd / RATE_UNIT)
        groups: list[tuple] = [
            (RATE, genes, *(np.where(transient, a, b) for a, b in zip(sharpness, switch, strict=True))),
            (ONSET, genes, _UNIT, np.nan_to_num(onset, nan=0.5), onset_sd),
        ]
        fixed = np.zeros((N_ROWS, len(genes)))
        if published:
            fixed[[HEIGHT, BASELINE, FLOOR]] = np.log([2, 1e-30, 0.01])[:, None]
            groups += [
                (HEIGHT, genes, _GAMMA, 0, 0.5),  # the shape is unknown, and handled in `log_density`
                (NOISE, shared, _GAMMA, 12, 4),
                (DROP, shared, _NORMAL, 0, 0.1),
                (DROP_SLOPE, shared, _NORMAL, 0, 0.1),
                (N_ROWS, shared, _GAMMA, 1, 0),  # that shape, doubled: flat, and in no row
            ]
        for row, (mean, shared_sd, own_sd) in _POOLED.get(family, {}).items():
            fixed[row] = mean
            groups += [(row, who, _NORMAL, 0, sd) for who, sd in ((genes, own_sd), (shared, shared_sd)) if sd]
        columns = np.concatenate([np.broadcast_arrays(*group) for group in groups], axis=1).astype(float)
        row, gene, kind = columns[:3].astype(np.int64)
        return cls(row, gene, kind, columns[3].copy(), columns[4].copy(), fixed, published)

    def values(self, free: Array) -> Array:
        """rows × genes."""
        return _spread(free, self.row, self.gene, self.fixed)

    def nearest(self, values: Array) -> Array:
        """Free parameters that give these values, as far as the model allows."""
        wanted = np.vstack([values - self.fixed, np.zeros(values.shape[1])])
        is_shared = self.gene == _ALL_GENES
        common = np.where(np.isin(np.arange(N_ROWS + 1), self.row[is_shared]), wanted.mean(axis=1), 0)[self.row]
        return np.where(is_shared, common, wanted[self.row, self.gene] - common)

    def log_density(self, markers: Markers, free: Array) -> tuple[float, Array]:
        """The log posterior of the free parameters, up to a constant, and its gradient."""
        if not np.abs(free).max() < 60:  # nothing of use lies so far out, and the kernels would overflow
            return -np.inf, np.zeros(len(free))
        likelihood, by_value = markers.log_likelihood(self.values(free))
        prior, gradient = _add_prior(free, by_value, self.row, self.gene, self.kind, self.first, self.second)
        if self.published:
            n = by_value.shape[1]
            shape, heights = math.exp(free[-1]) / 2, slice(2 * n, 3 * n)
            logs = free[heights].sum() - n * math.log(2)
            prior += shape * logs - n * math.lgamma(shape)
            gradient[heights] += shape
            gradient[-1] += shape * (logs - n * special.digamma(shape))
        return (likelihood + prior, gradient) if math.isfinite(likelihood) else (-np.inf, np.zeros(len(free)))


@kernel
def _spread(free: Array, row: Array, gene: Array, fixed: Array) -> Array:
    values = fixed.copy()
    for i in range(len(free)):
        if row[i] < N_ROWS:
            for g in range(max(gene[i], 0), fixed.shape[1] if gene[i] == _ALL_GENES else gene[i] + 1):
                values[row[i], g] += free[i]
    return values


@kernel
def _add_prior(
    free: Array, by_value: Array, row: Array, gene: Array, kind: Array, first: Array, second: Array
) -> tuple[float, Array]:
    total, gradient = 0.0, np.empty(len(free))
    for i in range(len(free)):
        x = free[i]
        if kind[i] == _GAMMA:
            total += first[i] * x - second[i] * math.exp(x)
            gradient[i] = first[i] - second[i] * math.exp(x)
        else:
            value, slope, bend = x, 1.0, 0.0  # bend is the derivative of the log Jacobian
            if kind[i] == _UNIT:
                value = 1 / (1 + math.exp(-x))
                slope, bend = value / (1 + math.exp(x)), 1 - 2 * value
            elif kind[i] == _POSITIVE:
                value, slope, bend = math.exp(x), math.exp(x), 1.0
            z = (value - first[i]) / second[i]
            total += math.log(slope) - 0.5 * z * z
            gradient[i] = bend - z / second[i] * slope
        if row[i] < N_ROWS:
            for g in range(max(gene[i], 0), by_value.shape[1] if gene[i] == _ALL_GENES else gene[i] + 1):
                gradient[i] += by_value[row[i], g]
    return total, gradient
