"""Ouija's likelihood with each cell's time summed out on a grid, and its gradient.

Three steps go forward: parameters → mean curves → tables of the noise → cells. Their adjoints come back.
``values`` is rows × genes, unconstrained, with the rows named below. Means are in units of a gene's typical
non-zero value. Cells come in tiles, as tiles × genes × width, so that every inner loop is long and runs over cells.
"""

import math

import numpy as np

from credtime.arrays import Array
from credtime.engine.simd import exp, f32, kernel, log1p

# log height, strength / 10 (for a peak, log sharpness), logit of the switch time, log baseline, log noise,
# the intercept and slope of the dropout's logit, and the log of the variance at a mean of zero
HEIGHT, RATE, ONSET, BASELINE, NOISE, DROP, DROP_SLOPE, FLOOR = range(8)
N_ROWS = 8
RATE_UNIT = 10.0
DEGREES = 10

_POWER = (DEGREES + 1) / 2
_LOG_PEAK = math.lgamma(_POWER) - math.lgamma(DEGREES / 2) - 0.5 * math.log(math.pi)
_FACTORS_PER_LOG = 6  # more could overflow a float32
_NEGLIGIBLE = 1e-6


@kernel
def curves(values: Array, transient: Array, time: Array) -> Array:
    """genes × 5 × times: the mean, and its derivative by each of the first four rows."""
    out = np.empty((values.shape[1], 5, len(time)))
    for g in range(values.shape[1]):
        height, baseline = math.exp(values[HEIGHT, g]), math.exp(values[BASELINE, g])
        onset = 1 / (1 + math.exp(-values[ONSET, g]))
        rate = RATE_UNIT * (math.exp(values[RATE, g]) if transient[g] else values[RATE, g])
        for s in range(len(time)):
            since = time[s] - onset
            if transient[g]:
                rise = height * math.exp(-rate * since * since)
                by_rate, by_onset = -rise * rate * since * since, 2 * rise * rate * since
            else:
                share = 1 / (1 + math.exp(-rate * since))
                rise = height * share
                by_rate, by_onset = rise * (1 - share) * RATE_UNIT * since, -rise * (1 - share) * rate
            out[g, 0, s], out[g, 1, s], out[g, 2, s] = baseline + rise, rise, by_rate
            out[g, 3, s], out[g, 4, s] = by_onset * onset * (1 - onset), baseline
    return out


@kernel
def student_tables(values: Array, curve: Array, published: bool) -> tuple[Array, Array, Array]:
    """What a cell needs at each state, what the adjoint needs, and the log-likelihood of a cell with only zeros."""
    n_genes, _, n_states = curve.shape
    tables, kept = np.empty((n_genes, 3, n_states), f32), np.empty((n_genes, 3, n_states))
    empty = np.empty(n_states)
    for s in range(n_states):
        empty[s] = 0
    for g in range(n_genes):
        scale, floor = published + math.exp(values[NOISE, g]), math.exp(values[FLOOR, g])
        for s in range(n_states):
            mean = curve[g, 0, s]
            inverse = 1 / math.sqrt(DEGREES * (scale * mean + floor))
            odds = math.exp(min(max(values[DROP, g] + values[DROP_SLOPE, g] * mean, -200.0), 200.0))
            dropped = odds / (1 + odds)
            v = 1 / (1 + (mean * inverse) ** 2)
            peak, at_zero = math.exp(_LOG_PEAK) * inverse / (1 + odds), v**5 * math.sqrt(v)
            if published:  # the density at zero is added to the probability of a dropout
                zero = dropped + peak * at_zero
                extra = peak * at_zero / zero
            else:  # the density is cut at zero; Student's distribution function is a polynomial for even degrees
                series = 1 + v * (1 / 2 + v * (3 / 8 + v * (5 / 16 + v * 35 / 128)))
                above = 0.5 + 0.5 * mean * inverse * math.sqrt(v) * series
                zero, peak, extra = dropped, peak / above, math.exp(_LOG_PEAK) * at_zero / above
            tables[g, 0, s], tables[g, 1, s], tables[g, 2, s] = math.log(peak / zero), mean, inverse
            kept[g, 0, s], kept[g, 1, s], kept[g, 2, s] = dropped, inverse, extra
            empty[s] += math.log(zero)
    return tables, kept, empty


@kernel
def student_cells(y: Array, failed: Array, tables: Array, start: Array, weights: Array, sums: Array) -> float:
    """The log-likelihood of the cells. Fills ``weights``, cells × states, or else adds to the adjoint's ``sums``.

    The last row of ``sums`` is the occupancy of each state.
    """
    n_tiles, n_genes, width = y.shape
    joint, product = np.empty((len(start), width), f32), np.empty(width, f32)
    total = 0.0
    for tile in range(n_tiles):
        for s in range(len(start)):
            for c in range(width):
                joint[s, c], product[c] = start[s], 1
            for g in range(n_genes):
                gain, mean, inverse = tables[g, 0, s], tables[g, 1, s], tables[g, 2, s]
                for c in range(width):
                    seen = f32(1) if y[tile, g, c] > 0 else f32(0)
                    z = seen * (y[tile, g, c] - mean) * inverse
                    joint[s, c] += seen * gain
                    product[c] *= f32(1) + z * z
                if (g + 1) % _FACTORS_PER_LOG == 0 or g == n_genes - 1:
                    for c in range(width):
                        joint[s, c] -= f32(_POWER) * log1p(product[c] - f32(1))
                        product[c] = 1
        total += _weigh(joint, tile * width, failed, weights)
        for s in range(len(start) if len(sums) else 0):
            for g in range(n_genes if _occupy(joint, s, sums) else 0):
                mean, inverse = tables[g, 1, s], tables[g, 2, s]
                count = pull = spread = f32(0)
                for c in range(width):
                    weight = joint[s, c] * (f32(1) if y[tile, g, c] > 0 else f32(0))
                    z = (y[tile, g, c] - mean) * inverse
                    term = weight * z / (f32(1) + z * z)
                    count, pull, spread = count + weight, pull + term, spread + term * z
                sums[g, 0, s] += count
                sums[g, 1, s] += pull
                sums[g, 2, s] += spread
    return total


@kernel
def student_adjoint(values: Array, curve: Array, kept: Array, sums: Array, published: bool) -> Array:
    """The gradient by ``values``."""
    gradient = np.empty(values.shape)
    for g in range(values.shape[1]):
        noise, floor = math.exp(values[NOISE, g]), math.exp(values[FLOOR, g])
        for k in range(N_ROWS):
            gradient[k, g] = 0
        for s in range(curve.shape[2]):
            mean, dropped, inverse, extra = curve[g, 0, s], kept[g, 0, s], kept[g, 1, s], kept[g, 2, s]
            seen, pull, spread = sums[g, 0, s], sums[g, 1, s], sums[g, 2, s]
            zeros, x = sums[-1, 0, s] - seen, mean * inverse
            if published:  # a share of the zeros counts as values that were seen
                moved = zeros * extra
                seen, zeros = seen + moved, zeros - moved
                pull, spread = pull - moved * x / (1 + x * x), spread + moved * x * x / (1 + x * x)
                cut = 0.0
            else:
                cut = seen * extra
            by_logit = zeros * (1 - dropped) - seen * dropped
            by_variance = (_POWER * spread - 0.5 * seen + 0.5 * cut * x) * DEGREES * inverse * inverse
            by_mean = (2 * _POWER * pull - cut) * inverse + by_variance * (published + noise)
            by_mean += by_logit * values[DROP_SLOPE, g]
            for k in range(4):
                gradient[k, g] += by_mean * curve[g, k + 1, s]
            gradient[NOISE, g] += by_variance * mean * noise
            gradient[DROP, g] += by_logit
            gradient[DROP_SLOPE, g] += by_logit * mean
            gradient[FLOOR, g] += by_variance * floor
    return gradient


@kernel
def count_cells(
    y: Array, rarity: Array, log_rarity: Array, failed: Array, tables: Array, start: Array, weights: Array, sums: Array
) -> float:
    """As `student_cells`, for r·log(u) − (y + r)·log(1 + u): a negative binomial without its binomial coefficient.

    Here u = odds · rarity. ``tables`` holds the shape r, the odds r / mean and their log, and ``rarity`` is
    1 / exposure. In this form no large terms cancel, however large the count.
    """
    n_tiles, n_genes, width = y.shape
    joint = np.empty((len(start), width), f32)
    total = 0.0
    for tile in range(n_tiles):
        for s in range(len(start)):
            for c in range(width):
                joint[s, c] = start[s]
            for g in range(n_genes):
                r, odds, log_odds = tables[g, 0, s], tables[g, 1, s], tables[g, 2, s]
                for c in range(width):
                    log_u = log_odds + log_rarity[tile, g, c]
                    joint[s, c] += r * log_u - (y[tile, g, c] + r) * log1p(odds * rarity[tile, g, c])
        total += _weigh(joint, tile * width, failed, weights)
        for s in range(len(start) if len(sums) else 0):
            for g in range(n_genes if _occupy(joint, s, sums) else 0):
                r, odds, log_odds = tables[g, 0, s], tables[g, 1, s], tables[g, 2, s]
                pull = logs = f32(0)
                for c in range(width):
                    u = odds * rarity[tile, g, c]
                    pull += joint[s, c] * (y[tile, g, c] * u - r) / (f32(1) + u)
                    logs += joint[s, c] * (log1p(u) - log_odds - log_rarity[tile, g, c])
                sums[g, 0, s] += pull
                sums[g, 1, s] += logs
    return total


@kernel
def _weigh(joint: Array, first: int, failed: Array, weights: Array) -> float:
    """Normalise a tile's states × cells in place, with no weight for its padding. Returns the log-likelihood.

    ``failed`` is each cell's log-likelihood under one further state, which has no time.
    """
    n_states, width = joint.shape
    top, scale = np.empty(width, f32), np.empty(width, f32)
    for c in range(width):
        top[c] = failed[first + c] if first + c < len(failed) else -np.inf
    for s in range(n_states):
        for c in range(width):
            top[c] = joint[s, c] if joint[s, c] > top[c] else top[c]
    for c in range(width):
        scale[c] = exp(failed[first + c] - top[c]) if first + c < len(failed) else 0
    for s in range(n_states):
        for c in range(width):
            joint[s, c] = exp(joint[s, c] - top[c])
            scale[c] += joint[s, c]
    total = 0.0
    for c in range(width):
        real = f32(1) if first + c < len(failed) else f32(0)
        total += real * (top[c] + log1p(scale[c] - f32(1)))
        scale[c] = real / scale[c]
    for s in range(n_states):
        for c in range(width):
            joint[s, c] *= scale[c]
    for c in range(min(width, len(weights) - first)):
        for s in range(n_states):
            weights[first + c, s] = joint[s, c]
    return total


@kernel
def _occupy(joint: Array, state: int, sums: Array) -> bool:
    """Count a tile's cells at a state. With the cells in order of time, most states have none and are skipped."""
    held = f32(0)
    for c in range(joint.shape[1]):
        held += joint[state, c]
    if held > _NEGLIGIBLE:
        sums[len(sums) - 1, 0, state] += held
    return bool(held > _NEGLIGIBLE)
