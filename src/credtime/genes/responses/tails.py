"""How unlikely a gap between two means is, where each may rest on a few counts and be far from normal."""

import math
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.numerics.limits import MOST_ROUNDS
from credtime.runtime.kernel import kernel, subroutine


class Side(NamedTuple):
    """A mean, and its cumulants under the null."""

    mean: Array
    variance: Array
    third: Array


def normal_scores(first: Side, second: Side, doubt: Array, are_counts: bool, exact_from: float = 0.5) -> Array:
    """The z with the tail of each gap. ``doubt`` is the sd with which the sum of the variances is known.

    The higher mean is taken as a shifted gamma variable. For counts, which are 0 at a mean of −1, the lower is a
    multiple of a Poisson variable: no sum of positive terms has a longer lower tail. The saddlepoint joins them.
    A gap of under ``exact_from`` sd is left as it is.
    """
    scores = np.zeros(first.mean.shape, np.float32)
    flat = (np.ascontiguousarray(x, np.float32).ravel() for x in (*first, *second, doubt))
    _fill(*flat, are_counts, exact_from, scores.ravel())
    return scores


@kernel()
def _fill(
    mean: Array,
    variance: Array,
    third: Array,
    other_mean: Array,
    other_variance: Array,
    other_third: Array,
    doubt: Array,
    are_counts: bool,
    exact_from: float,
    scores: Array,
) -> None:
    for i in range(len(scores)):
        total = np.float64(variance[i]) + other_variance[i]
        if not total > 0:
            continue
        sd = math.sqrt(total)
        gap = (mean[i] - other_mean[i]) / sd
        z = abs(gap)
        if z > exact_from:
            high, high_third, low_third, low_mean = variance[i], third[i], other_third[i], other_mean[i]
            if gap < 0:
                high, high_third, low_third, low_mean = other_variance[i], other_third[i], third[i], mean[i]
            low = max(total - high, 0.0)
            if low_third < 0:  # both long tails point the same way
                high, high_third, low = total, max(high_third, 0.0) - low_third, 0.0
            jump = min(low / max(1.0 + low_mean, 1.0), low_third / (low + 1e-30)) if are_counts else 0.0
            z = _saddlepoint(z, high / total, high_third / (2 * high + 1e-30) / sd, jump / sd)
            df = max(2 * (total / (doubt[i] + 1e-30)) ** 2, 1.0)
            z = math.sqrt((df - 0.5) * math.log1p(z * z / df))  # Wallace's normal score of a t variable
        scores[i] = z


@subroutine()
def _saddlepoint(gap: float, high: float, scale: float, jump: float) -> float:
    """For a gamma variable of variance ``high`` and this ``scale``, less a Poisson one of variance 1 − ``high``."""
    scale, jump, high = max(scale, 1e-4), max(jump, 1e-4), min(max(high, 1e-9), 1.0)
    low, u, t, fall = 1 - high, gap, 0.0, 0.0  # u = t / (1 − scale × t), in which K′ is concave
    for _ in range(MOST_ROUNDS):
        t = u / (1 + scale * u)
        fall = math.expm1(-jump * t)
        miss = gap - high * u + low * fall / jump
        if miss < 1e-4 * gap:
            break
        u += miss / (high + low * (1 + fall) / (1 + scale * u) ** 2)
    cumulant = high * (math.log1p(scale * u) - scale * t) / scale**2 + low * (fall + jump * t) / jump**2
    root = math.sqrt(max(2 * (t * gap - cumulant), 1e-12))
    wald = t * math.sqrt(high * (1 + scale * u) ** 2 + low * (1 + fall))
    # Barndorff-Nielsen's correction overshoots upwards where a sum has few terms.
    return max(root + min(math.log(wald / root), 0.0) / root, 0.0)
