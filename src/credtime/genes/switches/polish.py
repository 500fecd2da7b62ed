"""Damped Newton steps on a sigmoid's onset and slope, with its height solved for at each step."""

import numba
import numpy as np

from credtime.arrays import Array

_MOST_STEPS = 30
_DEEPEST = -10.0  # a logit below which the sigmoid is an exponential, and going on only inflates its height
_HOPELESS = 250  # in tolerances, which is half a unit of log-likelihood

_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


def polish(
    knots: Array,
    sums: Array,
    bands: Array,
    overlap: Array,
    starts: Array,
    limits: Array,
    periodic: bool,
    tolerance: Array,
) -> Array:
    """Maximise (s·sums)² / (sᵀ·gram·s − |overlap·s|²) for each gene.

    Args:
        knots: The times at which the sigmoid s is evaluated.
        sums: Genes × knots.
        bands: (1 or genes) × (1 or 2) × knots: the diagonal of the Gram matrix, and any band beside it.
        overlap: (1 or genes) × columns × knots.
        starts: Genes × starts × (onset, slope).
        limits: (1 or genes) × the lowest and highest onset, then slope.
        periodic: Whether time is a phase.
        tolerance: For each gene, the gain at which to stop.

    Returns:
        Genes × (onset, slope, height, the maximum, the sum of s over the cells).
    """
    angle = 2 * np.pi * knots
    axis = np.array([np.sin(angle), np.cos(angle)] if periodic else [knots, np.ones(len(knots))])
    best, work = np.zeros((len(sums), 5)), np.zeros((3, len(knots) + 1))
    sums, bands, overlap, starts = (np.ascontiguousarray(x, float) for x in (sums, bands, overlap, starts))
    _polish(axis, sums, bands, overlap, starts, limits, tolerance, bool(periodic), work, np.zeros((2, 8)), best)
    return best


@_kernel
def _polish(
    axis: Array,
    sums: Array,
    bands: Array,
    overlaps: Array,
    starts: Array,
    all_limits: Array,
    tolerance: Array,
    periodic: bool,
    work: Array,
    states: Array,
    best: Array,
) -> None:
    here, trial = states[0], states[1]
    for gene in range(len(sums)):
        band, overlap = bands[gene % len(bands)], overlaps[gene % len(overlaps)]
        limits = all_limits[gene % len(all_limits)]
        best[gene, 3] = -1.0
        for start in range(starts.shape[1]):
            onset, slope = new_onset, new_slope = starts[gene, start, 0], starts[gene, start, 1]
            here[0], reach = -1.0, 1.0
            for _ in range(_MOST_STEPS):
                _evaluate(axis, sums[gene], band, overlap, new_onset, new_slope, periodic, work, trial)
                if trial[0] > here[0]:
                    here, trial, onset, slope, reach = trial, here, new_onset, new_slope, min(2 * reach, 1.0)
                else:
                    reach /= 4
                # Step a is in the logit at a pivot among the cells, and b in the slope: valleys are straight in these.
                pivot, steep = onset if periodic else min(max(onset, 0.0), 1.0), abs(slope)
                logit, most = slope * (pivot - onset), max(steep, 0.5)
                least_a = max((onset - limits[1]) * steep, min(_DEEPEST - logit, 0.0), -3.0)
                most_a = min((onset - limits[0]) * steep, 3.0)
                least_b, most_b = max(limits[2] - slope, -0.7 * most), min(limits[3] - slope, 2 * most)
                pull_a, pull_b, aa, ab, bb = here[3], here[4], here[5] + 1e-100, here[6], here[7] + 1e-100
                b = min(max((aa * pull_b - ab * pull_a) / max(aa * bb - ab * ab, 1e-9 * aa * bb), least_b), most_b)
                a = min(max((pull_a - ab * b) / aa, least_a), most_a)
                b = min(max((pull_b - ab * a) / bb, least_b), most_b)
                gain = reach * (a * pull_a + b * pull_b)
                if not gain > tolerance[gene] or here[0] + 4 * gain + _HOPELESS * tolerance[gene] < best[gene, 3]:
                    break
                new_slope = slope + reach * b if abs(slope + reach * b) > 1e-3 else 1e-3
                new_onset = min(max(pivot - (logit + reach * a) / new_slope, limits[0]), limits[1])
            if here[0] > best[gene, 3]:
                best[gene, 0], best[gene, 1], best[gene, 2] = onset, slope, here[1]
                best[gene, 3], best[gene, 4] = here[0], here[2]


@_kernel
def _evaluate(
    axis: Array,
    sums: Array,
    band: Array,
    overlap: Array,
    onset: float,
    slope: float,
    periodic: bool,
    work: Array,
    state: Array,
) -> None:
    """Write the objective, the height, Σs, half the gradient and the Gauss–Newton matrix to ``state``."""
    n = len(sums)
    s, u, v = work[0], work[1], work[2]  # the curve, and its derivatives in the logit and in the slope
    p, q, dp, dq, beyond = 1.0, -onset, 0.0, 1.0, onset - min(max(onset, 0.0), 1.0)
    if periodic:
        dp, dq = np.sin(2 * np.pi * onset), np.cos(2 * np.pi * onset)
        p, q, beyond = dq / (2 * np.pi), -dp / (2 * np.pi), 0.0
    for i in range(n):
        since = p * axis[0, i] + q * axis[1, i]
        # exp(−logit) as a short series to the 64th power, because a call to exp would not be vectorised.
        x = min(max(-slope * since, -36.0), 36.0) / 64
        e = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x / 5040))))))
        e *= e
        e *= e
        e *= e
        e *= e
        e *= e
        e *= e
        value = 1 / (1 + e)
        s[i], u[i] = value, value * value * e * (dp * axis[0, i] + dq * axis[1, i])
        v[i] = value * value * e * (since + beyond)
    ys = yu = yv = ss = su = sv = uu = uv = vv = total = 0.0
    for i in range(n):
        ds, du = band[0, i] * s[i], band[0, i] * u[i]
        ys, yu, yv, total = ys + sums[i] * s[i], yu + sums[i] * u[i], yv + sums[i] * v[i], total + ds
        ss, su, sv = ss + ds * s[i], su + ds * u[i], sv + ds * v[i]
        uu, uv, vv = uu + du * u[i], uv + du * v[i], vv + band[0, i] * v[i] * v[i]
    for i in range(n * (len(band) - 1)):
        o = band[1, i]
        hs, hu, hv = o * s[i + 1], o * u[i + 1], o * v[i + 1]
        ss, uu, vv, total = ss + 2 * s[i] * hs, uu + 2 * u[i] * hu, vv + 2 * v[i] * hv, total + hs + o * s[i]
        su, sv, uv = su + s[i] * hu + u[i] * hs, sv + s[i] * hv + v[i] * hs, uv + u[i] * hv + v[i] * hu
    least = 1e-9 * ss + 1e-18
    for j in range(len(overlap)):
        zs = zu = zv = 0.0
        for i in range(n):
            zs, zu, zv = zs + overlap[j, i] * s[i], zu + overlap[j, i] * u[i], zv + overlap[j, i] * v[i]
        ss, su, sv, uu, uv, vv = ss - zs * zs, su - zs * zu, sv - zs * zv, uu - zu * zu, uv - zu * zv, vv - zv * zv
    inverse = 1 / ss if ss > least else 0.0
    height = ys * inverse
    state[0], state[1], state[2] = height * ys, height, total
    state[3], state[4] = height * (yu - height * su), height * (yv - height * sv)
    state[5], state[7] = height**2 * (uu - su * su * inverse), height**2 * (vv - sv * sv * inverse)
    state[6] = height**2 * (uv - su * sv * inverse)
