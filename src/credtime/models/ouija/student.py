"""Student's t noise about Ouija's curves, with a squared scale of noise × mean + floor.

- ``"published"``: a zero has the probability of a dropout plus Student's density at zero, and the noise exceeds 1.
- ``"hurdle"``: a zero is a dropout, and every other value follows the density cut at zero.
- ``"continuous"``: values of either sign with no dropout, such as proteins after a centred log ratio.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from credtime.arrays import Array
from credtime.models.ouija.curves import DROP, DROP_SLOPE, FLOOR, NOISE
from credtime.numerics.simd import f32, kernel, log1p

DEGREES = 10

_VARIANTS = ("published", "hurdle", "continuous")
_PUBLISHED, _HURDLE, _CONTINUOUS = range(3)
_POWER = (DEGREES + 1) / 2
_PEAK = math.exp(math.lgamma(_POWER) - math.lgamma(DEGREES / 2)) / math.sqrt(math.pi)
_FACTORS_PER_LOG = 6  # more could overflow a float32
# What is tabulated for each gene and state: the log-likelihood of a zero, that of a value at the mean less that of a
# zero, the mean, 1 / (scale · √degrees), the chance of a dropout, and the variant's own term of the gradient.
_ZERO, _GAIN, _MEAN, _INVERSE, _DROPPED, _EXTRA = range(6)


@dataclass(frozen=True)
class Student:
    """Some genes of a panel, with the methods of `Counts`."""

    genes: Array
    y: Array
    family: str

    def add_log_likelihood(self, values: Array, mean: Array, joint: Array, *, keep: bool) -> Array:
        """The tables are small, and are kept either way."""
        tables = _tables(self._variant, self.genes, values, mean)
        _add_log_likelihood(*self._seen, tables, joint)
        return tables

    def add_gradient(
        self, values: Array, mean: Array, tables: Array, weights: Array, by_mean: Array, gradient: Array
    ) -> float:
        sums, occupancy = _weighted_sums(*self._seen, tables, weights)
        _add_gradient(self._variant, self.genes, values, tables, sums, occupancy, by_mean, gradient)
        return 0.0

    def add_by_gene(self, values: Array, mean: Array, state: Array, totals: Array) -> None:
        totals[self.genes] += _by_gene(*self._seen, _tables(self._variant, self.genes, values, mean), state)

    @cached_property
    def _variant(self) -> int:
        return _VARIANTS.index(self.family)

    @cached_property
    def _seen(self) -> tuple[Array, Array, Array]:
        """The values that did not drop out, as compressed rows."""
        cell, gene = np.nonzero((self.y > 0) | (self.family == "continuous"))
        starts = np.searchsorted(cell, np.arange(len(self.y) + 1))
        return starts.astype(np.uint32), gene.astype(np.uint32), self.y[cell, gene].astype(f32)


def draw_student(family: str, values: Array, mean: Array, rng: np.random.Generator) -> Array:
    """Noisy values about ``mean``, cells × genes."""
    scale = np.sqrt(((family == "published") + np.exp(values[NOISE])) * mean + np.exp(values[FLOOR]))
    lowest = special.stdtr(DEGREES, -mean / scale) if family == "hurdle" else 0.0
    seen = mean + scale * special.stdtrit(DEGREES, rng.uniform(lowest, 1, mean.shape))
    if family == "continuous":
        return seen
    dropped = rng.random(mean.shape) < special.expit(values[DROP] + values[DROP_SLOPE] * mean)
    return np.where(dropped, 0, np.maximum(seen, 0))


@kernel
def _tables(variant: int, genes: Array, values: Array, means: Array) -> Array:
    tables = np.empty((6, len(genes), means.shape[1]), f32)
    for j, g in enumerate(genes):
        noise, floor = (variant == _PUBLISHED) + math.exp(values[NOISE, g]), math.exp(values[FLOOR, g])
        for s in range(means.shape[1]):
            mean = means[g, s]
            inverse = 1 / math.sqrt(DEGREES * (noise * mean + floor))
            zero, peak, dropped, extra = 1.0, _PEAK * inverse, 0.0, 0.0
            if variant != _CONTINUOUS:
                odds = math.exp(min(max(values[DROP, g] + values[DROP_SLOPE, g] * mean, -200.0), 200.0))
                dropped, peak = odds / (1 + odds), peak / (1 + odds)
                v = 1 / (1 + (mean * inverse) ** 2)
                at_zero = v**5 * math.sqrt(v)
                if variant == _PUBLISHED:
                    zero = dropped + peak * at_zero
                    extra = peak * at_zero / zero
                else:  # for even degrees, Student's distribution function is a polynomial
                    series = 1 + v * (1 / 2 + v * (3 / 8 + v * (5 / 16 + v * 35 / 128)))
                    above = 0.5 + 0.5 * mean * inverse * math.sqrt(v) * series
                    zero, peak, extra = dropped, peak / above, _PEAK * at_zero / above
            tables[_ZERO, j, s], tables[_GAIN, j, s] = math.log(zero), math.log(peak / zero)
            tables[_MEAN, j, s], tables[_INVERSE, j, s] = mean, inverse
            tables[_DROPPED, j, s], tables[_EXTRA, j, s] = dropped, extra
    return tables


@kernel
def _add_log_likelihood(starts: Array, gene: Array, y: Array, tables: Array, joint: Array) -> None:
    gain, mean, inverse, n_states = tables[_GAIN], tables[_MEAN], tables[_INVERSE], joint.shape[1]
    blank, product = np.zeros(n_states, f32), np.ones(n_states, f32)
    for g in range(len(gain)):
        for s in range(n_states):
            blank[s] += tables[_ZERO, g, s]
    for cell in range(len(joint)):
        for s in range(n_states):
            joint[cell, s] += blank[s]
        for i in range(starts[cell], starts[cell + 1]):
            g, value = gene[i], y[i]
            for s in range(n_states):
                z = (value - mean[g, s]) * inverse[g, s]
                joint[cell, s] += gain[g, s]
                product[s] *= f32(1) + z * z
            if (starts[cell + 1] - i) % _FACTORS_PER_LOG == 1:
                for s in range(n_states):
                    joint[cell, s] -= f32(_POWER) * log1p(product[s] - f32(1))
                    product[s] = 1


@kernel
def _weighted_sums(starts: Array, gene: Array, y: Array, tables: Array, weights: Array) -> tuple[Array, Array]:
    """Over the values seen, the weighted sums of 1, z / (1 + z²) and z² / (1 + z²). Also the cells at each state."""
    mean, inverse, n_states = tables[_MEAN], tables[_INVERSE], weights.shape[1]
    sums, occupancy = np.zeros((3, len(mean), n_states), f32), np.zeros(n_states, f32)
    seen, pull, spread = sums[0], sums[1], sums[2]
    for cell in range(len(weights)):
        for s in range(n_states):
            occupancy[s] += weights[cell, s]
        for i in range(starts[cell], starts[cell + 1]):
            g, value = gene[i], y[i]
            for s in range(n_states):
                z = (value - mean[g, s]) * inverse[g, s]
                term = weights[cell, s] * z / (f32(1) + z * z)
                seen[g, s] += weights[cell, s]
                pull[g, s] += term
                spread[g, s] += term * z
    return sums, occupancy


@kernel
def _add_gradient(
    variant: int,
    genes: Array,
    values: Array,
    tables: Array,
    sums: Array,
    occupancy: Array,
    by_mean: Array,
    gradient: Array,
) -> None:
    for j, g in enumerate(genes):
        noise, floor = math.exp(values[NOISE, g]), math.exp(values[FLOOR, g])
        for s in range(len(occupancy)):
            mean, inverse = np.float64(tables[_MEAN, j, s]), np.float64(tables[_INVERSE, j, s])
            dropped, extra = np.float64(tables[_DROPPED, j, s]), np.float64(tables[_EXTRA, j, s])
            seen, pull, spread = np.float64(sums[0, j, s]), np.float64(sums[1, j, s]), np.float64(sums[2, j, s])
            zeros, x, cut = occupancy[s] - seen, mean * inverse, seen * extra
            if variant == _PUBLISHED:  # nothing is cut, and a share of the zeros counts as values that were seen
                moved, cut = zeros * extra, np.float64(0)
                seen, zeros = seen + moved, zeros - moved
                pull, spread = pull - moved * x / (1 + x * x), spread + moved * x * x / (1 + x * x)
            by_logit = 0.0 if variant == _CONTINUOUS else zeros * (1 - dropped) - seen * dropped
            by_variance = (_POWER * spread - 0.5 * seen + 0.5 * cut * x) * DEGREES * inverse * inverse
            by_mean[g, s] += (2 * _POWER * pull - cut) * inverse + by_logit * values[DROP_SLOPE, g]
            by_mean[g, s] += by_variance * ((variant == _PUBLISHED) + noise)
            gradient[NOISE, g] += by_variance * mean * noise
            gradient[DROP, g] += by_logit
            gradient[DROP_SLOPE, g] += by_logit * mean
            gradient[FLOOR, g] += by_variance * floor


@kernel
def _by_gene(starts: Array, gene: Array, y: Array, tables: Array, state: Array) -> Array:
    totals, product = np.zeros(tables.shape[1]), np.ones(tables.shape[1])
    occupancy = np.zeros(tables.shape[2] + 1)  # the last is for cells that failed
    for cell in range(len(state)):
        s = state[cell]
        occupancy[s] += 1
        for i in range(starts[cell], starts[cell + 1]):
            g = gene[i]
            z = (y[i] - tables[_MEAN, g, s]) * tables[_INVERSE, g, s]
            totals[g] += tables[_GAIN, g, s]
            product[g] *= 1 + z * z
        if (len(state) - cell) % (6 * _FACTORS_PER_LOG) == 1:  # a float64 has room for more
            for g in range(len(totals)):
                totals[g] -= _POWER * math.log(product[g])
                product[g] = 1
    for g in range(len(totals)):
        for s in range(tables.shape[2]):
            totals[g] += occupancy[s] * tables[_ZERO, g, s]
    return totals
