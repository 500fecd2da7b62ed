"""Ouija's priors, and the free parameters behind the rows of its curves.

A switch whose direction is not known is *unsigned*. Its parameters are the logs of its early and late levels and of its
steepness. It then turns from rising to falling by passing through a flat line, where a signed slope would have to pass
through zero with its height and switch time undefined, which no sampler does well.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from credtime.arrays import Array
from credtime.models.ouija.curves import (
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
from credtime.models.ouija.model import Markers, Modality
from credtime.numerics.simd import kernel

# A parameter's prior is normal on itself, on its expit or on its exponential, or else Gamma on its exponential.
_NORMAL, _UNIT, _POSITIVE, _GAMMA = range(4)

# row: the mean and sd of the part that a modality's genes share, and the sd of each gene's departure from it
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
    "continuous": {HEIGHT: (0.0, 0.0, 0.7), BASELINE: (-1.0, 0.0, 1.0), NOISE: (-40.0, 0, 0), FLOOR: (-2.5, 1.5, 1.0)},
}
_EARLY, _LATE = BASELINE, HEIGHT  # the rows that an unsigned switch's levels take
# Their sum is Gamma(shape, rate), and the early one's share of it Beta(a, a). Logs that are on vary less than counts.
_LEVELS = {"hurdle": (5.0, 4.5, 0.4), "counts": (1.4, 0.7, 0.7), "continuous": (3.0, 1.5, 0.7)}
_LOG_STEEPNESS = (0.0, 0.7)  # |k| is about 10, and between 2.5 and 40
_FURTHEST = 60.0  # nothing of use lies beyond, and the kernels would overflow


@dataclass(frozen=True)
class Beliefs:
    """What the user knows of each gene, as genes × (mean, sd), with NaN where nothing was said."""

    strength: Array
    switch_time: Array

    def take(self, genes: Array) -> "Beliefs":
        return Beliefs(self.strength[genes], self.switch_time[genes])

    @property
    def set_direction(self) -> bool:
        return bool((np.abs(self.strength[:, 0]) > 0).any() or (np.abs(self.switch_time[:, 0] - 0.5) > 0).any())


class _Group(NamedTuple):
    """Parameters that add to one row: one for each of ``genes``, or one that they share."""

    row: int
    genes: Array
    shared: bool
    kind: Array | int
    first: Array | float  # the mean, or Gamma's shape
    second: Array | float  # the sd, or Gamma's rate

    @property
    def size(self) -> int:
        return 1 if self.shared else len(self.genes)


@dataclass(frozen=True)
class Prior:
    """Each free parameter adds to one row of the curves' values, for one gene or for all of a modality."""

    row: Array
    gene: Array  # −1 for a parameter that genes share
    kind: Array
    first: Array
    second: Array
    source: Array  # free[source] is added to the flattened values at `target`
    target: Array
    fixed: Array  # rows × genes, to which the parameters add
    unsigned: Array  # the positions of those genes
    surplus_shape: Array  # of the sum of their levels, beyond that of two independent Gammas
    published: bool

    @classmethod
    def of(cls, modalities: tuple[Modality, ...], transient: Array, beliefs: Beliefs) -> "Prior":
        published, n_genes = modalities[0].family == "published", len(transient)
        unsigned = np.flatnonzero(np.isnan(beliefs.strength[:, 0]) & ~transient & (not published))
        groups, fixed = _timing_groups(transient, unsigned, beliefs, published), np.zeros((N_ROWS, n_genes))
        levels = np.zeros((n_genes, 3))
        for family, members in modalities:
            levels[members] = _LEVELS.get(family, 0)
        shape, rate, share = levels[unsigned].T
        groups += [_Group(row, unsigned, False, _GAMMA, share, rate) for row in (_EARLY, _LATE)]
        if published:
            fixed[[HEIGHT, BASELINE, FLOOR]] = np.log([2, 1e-30, 0.01])[:, None]
            groups += _published_groups(np.arange(n_genes))
        for family, members in modalities:
            for row, (mean, shared_sd, own_sd) in _POOLED.get(family, {}).items():
                genes = np.setdiff1d(members, unsigned) if row in (_EARLY, _LATE) else members
                fixed[row, genes] = mean
                parts = {False: own_sd, True: shared_sd} if len(genes) else {}
                groups += [_Group(row, genes, shared, _NORMAL, 0, sd) for shared, sd in parts.items() if sd]

        def joined(entries: list, dtype: type) -> Array:
            return np.concatenate(
                [np.broadcast_to(x, g.size) for x, g in zip(entries, groups, strict=True)], dtype=dtype
            )

        firsts = np.cumsum([0, *(group.size for group in groups)])
        sources = [first + np.arange(len(g.genes)) * (not g.shared) for first, g in zip(firsts, groups, strict=False)]
        return cls(
            row=joined([group.row for group in groups], np.int64),
            gene=joined([-1 if group.shared else group.genes for group in groups], np.int64),
            kind=joined([group.kind for group in groups], np.int64),
            first=joined([group.first for group in groups], float),
            second=joined([group.second for group in groups], float),
            source=np.concatenate(sources),
            target=np.concatenate([group.row * n_genes + group.genes for group in groups]),
            fixed=fixed,
            unsigned=unsigned,
            surplus_shape=shape - 2 * share,
            published=published,
        )

    def values(self, free: Array) -> Array:
        """rows × genes."""
        return _spread(free, self.source, self.target, self.fixed, self.unsigned)

    def nearest(self, values: Array) -> Array:
        """Free parameters that give these values, as far as the model allows."""
        free, values = np.zeros(len(self.row)), values.copy()
        low, rate = values[[BASELINE, RATE]][:, self.unsigned]
        high = np.logaddexp(low, values[HEIGHT, self.unsigned])
        values[[[_EARLY], [_LATE]], self.unsigned] = np.where(rate > 0, [low, high], [high, low])
        values[RATE, self.unsigned] = np.log(np.abs(rate) + 1e-9)
        for part in (self.gene < 0, self.gene >= 0):
            missing = (values - _spread(free, self.source, self.target, self.fixed, self.unsigned[:0])).ravel()[
                self.target
            ]
            free += part * np.bincount(self.source, missing, len(free)) / np.maximum(self.n_targets, 1)
        return free

    @cached_property
    def n_targets(self) -> Array:
        return np.bincount(self.source, minlength=len(self.row))

    def terms(self, free: Array) -> tuple[Array, Array]:
        """The log prior of each parameter given the shared ones, and the gradient of their sum."""
        terms, gradient = _log_prior(free, self.kind, self.first, self.second)
        _add_level_sums(free, 2 * self.fixed.shape[1], self.surplus_shape, terms, gradient)
        if self.published:  # the heights' Gamma has the last parameter as the log of twice its shape
            n_genes, shape = self.fixed.shape[1], math.exp(free[-1]) / 2
            heights = slice(2 * n_genes, 3 * n_genes)
            logs = free[heights] - math.log(2)
            terms[heights] += shape * logs - math.lgamma(shape)
            gradient[heights] += shape
            gradient[-1] += shape * (logs.sum() - n_genes * special.digamma(shape))
        return terms, gradient

    def log_density(self, markers: Markers, free: Array) -> tuple[float, Array]:
        """The log posterior of the free parameters, up to a constant, and its gradient."""
        if _is_near(free):
            values, (terms, gradient) = self.values(free), self.terms(free)
            likelihood, by_value = markers.log_likelihood(values)
            total = likelihood + _gather(terms, gradient, values, by_value, self.source, self.target, self.unsigned)
            if math.isfinite(total):
                return total, gradient
        return -np.inf, np.zeros(len(free))


def _timing_groups(transient: Array, unsigned: Array, beliefs: Beliefs, published: bool) -> list[_Group]:
    genes = np.arange(len(transient))
    strength, strength_sd = np.nan_to_num(beliefs.strength[:, 0]), beliefs.strength[:, 1]
    usual_sd = np.where(strength == 0, 15, np.maximum(5, np.abs(strength) / 2))
    strength_sd = np.where(np.isnan(strength_sd), 5 if published else usual_sd, strength_sd)
    onset, onset_sd = beliefs.switch_time.T
    narrow = transient if published else ~np.isnan(onset)
    onset_sd = np.where(np.isnan(onset_sd), np.where(narrow, 0.1, 1), onset_sd)
    sharpness: tuple = (_POSITIVE, 50, 10) if published else (_NORMAL, math.log(5), 1)
    switch: tuple = (_NORMAL, strength / RATE_UNIT, strength_sd / RATE_UNIT)
    kind, mean, sd = (np.where(transient, a, b) for a, b in zip(sharpness, switch, strict=True))
    mean[unsigned], sd[unsigned] = _LOG_STEEPNESS
    return [
        _Group(RATE, genes, False, kind, mean, sd),
        _Group(ONSET, genes, False, _UNIT, np.nan_to_num(onset, nan=0.5), onset_sd),
    ]


def _published_groups(genes: Array) -> list[_Group]:
    return [
        _Group(HEIGHT, genes, False, _GAMMA, 0, 0.5),  # its shape is unknown, and added in `Prior.terms`
        _Group(NOISE, genes, True, _GAMMA, 12, 4),
        _Group(DROP, genes, True, _NORMAL, 0, 0.1),
        _Group(DROP_SLOPE, genes, True, _NORMAL, 0, 0.1),
        _Group(N_ROWS, genes[:0], True, _GAMMA, 1, 0),  # that shape, doubled: flat, and in no row
    ]


@kernel
def _is_near(free: Array) -> bool:
    total = 0
    for x in free:
        total += abs(x) < _FURTHEST
    return total == len(free)


@kernel
def _spread(free: Array, source: Array, target: Array, fixed: Array, unsigned: Array) -> Array:
    values = fixed.copy()
    flat = values.reshape(-1)
    for i in range(len(source)):
        flat[target[i]] += free[source[i]]
    for g in unsigned:
        early, late = values[_EARLY, g], values[_LATE, g]
        values[BASELINE, g], values[HEIGHT, g] = (
            min(early, late),
            math.log(abs(math.exp(late) - math.exp(early)) + 1e-12),
        )
        values[RATE, g] = math.copysign(math.exp(values[RATE, g]), late - early)
    return values


@kernel
def _gather(
    terms: Array, gradient: Array, values: Array, by_value: Array, source: Array, target: Array, unsigned: Array
) -> float:
    """Add the likelihood's gradient to the prior's, and return the sum of the prior's terms."""
    for g in unsigned:
        through_height = by_value[HEIGHT, g] * math.exp(values[BASELINE, g] - values[HEIGHT, g])
        by_low, by_high = by_value[BASELINE, g] - through_height, by_value[HEIGHT, g] + through_height
        by_value[_EARLY, g], by_value[_LATE, g] = (by_low, by_high) if values[RATE, g] > 0 else (by_high, by_low)
        by_value[RATE, g] *= values[RATE, g]
    flat = by_value.reshape(-1)
    for i in range(len(source)):
        gradient[source[i]] += flat[target[i]]
    return terms.sum()


@kernel
def _add_level_sums(free: Array, start: int, surplus_shape: Array, terms: Array, gradient: Array) -> None:
    """The early levels begin at ``start``, and the late ones follow them."""
    for i, shape in enumerate(surplus_shape):
        early, late = start + i, start + len(surplus_shape) + i
        first, second = math.exp(free[early]), math.exp(free[late])
        terms[early] += shape * math.log(first + second)
        gradient[early] += shape * first / (first + second)
        gradient[late] += shape * second / (first + second)


@kernel
def _log_prior(free: Array, kind: Array, first: Array, second: Array) -> tuple[Array, Array]:
    terms, gradient = np.empty(len(free)), np.empty(len(free))
    for i, x in enumerate(free):
        if kind[i] == _GAMMA:
            terms[i], gradient[i] = first[i] * x - second[i] * math.exp(x), first[i] - second[i] * math.exp(x)
            continue
        value, slope, bend = x, 1.0, 0.0  # bend is the derivative of the log Jacobian
        if kind[i] == _UNIT:
            value = 1 / (1 + math.exp(-x))
            slope, bend = value / (1 + math.exp(x)), 1 - 2 * value
        elif kind[i] == _POSITIVE:
            value, slope, bend = math.exp(x), math.exp(x), 1.0
        z = (value - first[i]) / second[i]
        terms[i], gradient[i] = math.log(slope) - 0.5 * z * z, bend - z / second[i] * slope
    return terms, gradient
