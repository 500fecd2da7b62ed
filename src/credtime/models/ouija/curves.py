"""Ouija's curves (Campbell 2017, chapter 3): each marker switches or peaks once along a hidden time.

    switch:  mean = baseline + height · expit(k · (t − t0))
    peak:    mean = baseline + height · exp(−10 b · (t − t0)²)

``values`` is rows × genes, unconstrained, with the rows named below. Means are in units of a gene's typical value.
"""

import math

import numpy as np

from credtime.arrays import Array
from credtime.numerics.simd import kernel

# log height, strength / 10 (for a peak, log sharpness), logit of the switch time, log baseline, log noise,
# the intercept and slope of the dropout's logit, and the log of the variance at a mean of zero
HEIGHT, RATE, ONSET, BASELINE, NOISE, DROP, DROP_SLOPE, FLOOR = range(8)
N_ROWS = 8
RATE_UNIT = 10.0


@kernel
def curves(values: Array, transient: Array, time: Array) -> tuple[Array, Array]:
    """The mean, and the share of its height that it has reached, each as genes × times."""
    mean, reached = np.empty((values.shape[1], len(time))), np.empty((values.shape[1], len(time)))
    for g in range(values.shape[1]):
        height, rate, onset, baseline = _constrained(values, transient, g)
        for s in range(len(time)):
            since = time[s] - onset
            reached[g, s] = math.exp(-rate * since * since) if transient[g] else 1 / (1 + math.exp(-rate * since))
            mean[g, s] = baseline + height * reached[g, s]
    return mean, reached


@kernel
def add_curve_gradient(
    values: Array, transient: Array, time: Array, reached: Array, by_mean: Array, gradient: Array
) -> None:
    """Carry a gradient by the means, genes × times, back to the first four rows of ``values``."""
    for g in range(values.shape[1]):
        height, rate, onset, baseline = _constrained(values, transient, g)
        by_height = by_rate = by_onset = by_baseline = 0.0
        for s in range(len(time)):
            since, pull = time[s] - onset, by_mean[g, s] * height * reached[g, s]
            by_baseline += by_mean[g, s]
            by_height += pull
            if transient[g]:
                by_rate -= pull * rate * since * since
                by_onset += 2 * pull * rate * since
            else:
                by_rate += pull * (1 - reached[g, s]) * RATE_UNIT * since
                by_onset -= pull * (1 - reached[g, s]) * rate
        gradient[HEIGHT, g] += by_height
        gradient[RATE, g] += by_rate
        gradient[ONSET, g] += by_onset * onset * (1 - onset)
        gradient[BASELINE, g] += by_baseline * baseline


@kernel
def _constrained(values: Array, transient: Array, g: int) -> tuple[float, float, float, float]:
    rate = RATE_UNIT * (math.exp(values[RATE, g]) if transient[g] else values[RATE, g])
    return math.exp(values[HEIGHT, g]), rate, 1 / (1 + math.exp(-values[ONSET, g])), math.exp(values[BASELINE, g])


def mean_curves(values: Array, transient: Array, time: Array) -> Array:
    """times × genes."""
    return curves(np.ascontiguousarray(values, float), transient, np.ascontiguousarray(time, float))[0].T


def mirrored(values: Array, transient: Array) -> Array:
    """The same curves with time running backwards, for one set of values or many."""
    result = values.copy()
    result[..., ONSET, :] *= -1
    result[..., RATE, :] *= np.where(transient, 1, -1)
    return result
