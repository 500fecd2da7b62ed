"""Damped Newton steps on a sigmoid's onset and slope, with its height solved for at each step."""

import math
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.numerics.limits import MOST_ROUNDS
from credtime.runtime.kernel import kernel, subroutine

_DEEPEST = -10.0  # a logit below which the sigmoid is an exponential, and going on only inflates its height


class Polished(NamedTuple):
    """A row for each gene. s is its sigmoid, and u and v the derivatives of s in the logit and in the slope."""

    onset: Array
    slope: Array
    explained: Array
    height: Array
    total: Array  # of s over the cells
    gram: Array  # genes × (ss, su, sv, uu, uv, vv), with the nuisance taken out


def polish(
    knots: Array,
    sums: Array,
    bands: Array,
    overlap: Array,
    starts: Array,
    limits: Array,
    periodic: bool,
    tolerance: Array,
) -> Polished:
    """Maximise (s·sums)² / (sᵀ·gram·s − |overlap·s|²) for each gene.

    Args:
        knots: The times at which the sigmoid s is evaluated.
        sums: Genes × knots.
        bands: (1 or genes) × (1 or 2) × knots: the diagonal of the Gram matrix, and any band beside it.
        overlap: (1 or genes) × columns × knots.
        starts: Genes × starts × (onset, slope). A NaN ends a gene's list.
        limits: Genes × the lowest and highest onset, then slope.
        periodic: Whether time is a phase.
        tolerance: For each gene, the gain at which to stop.
    """
    angle = 2 * np.pi * knots
    axis = np.array([np.sin(angle), np.cos(angle)] if periodic else [knots, np.ones(len(knots))])
    best = np.zeros((len(sums), 11))
    n_starts = np.count_nonzero(np.isfinite(starts[..., 0]), axis=1)
    sums, bands, overlap, starts = (np.ascontiguousarray(x, float) for x in (sums, bands, overlap, starts))
    work = np.zeros((3, len(knots) + 1))
    _polish(axis, sums, bands, overlap, starts, n_starts, limits, tolerance, bool(periodic), work, best)
    onset, slope, explained, height, total = best.T[:5]
    return Polished(onset, slope, explained, height, total, best[:, 5:])


@kernel(fastmath=True)
def _polish(
    axis: Array,
    sums: Array,
    bands: Array,
    overlap: Array,
    starts: Array,
    n_starts: Array,
    limits: Array,
    tolerance: Array,
    periodic: bool,
    work: Array,
    best: Array,
) -> None:
    for gene in range(len(sums)):
        record = -1.0
        earliest, latest, gentlest, steepest = limits[gene, 0], limits[gene, 1], limits[gene, 2], limits[gene, 3]
        for start in range(n_starts[gene]):
            onset, slope = new_onset, new_slope = starts[gene, start, 0], starts[gene, start, 1]
            explained, reach, pivot, logit, a, b, gain = -1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for _ in range(MOST_ROUNDS):
                _set_curve(axis, new_onset, new_slope, periodic, work)
                ys, yu, yv, total, ss, su, sv, uu, uv, vv = _products(sums, bands, overlap, gene, work)
                height = ys / ss
                if height * ys <= explained:
                    reach /= 4
                else:
                    onset, slope, explained, reach = new_onset, new_slope, height * ys, _clip(2 * reach, 0.0, 1.0)
                    if explained > record:
                        record, found = explained, (onset, slope, explained, height, total, ss, su, sv, uu, uv, vv)
                        for j in range(len(found)):
                            best[gene, j] = found[j]
                    # Step a is in the logit at a pivot among the cells, and b in the slope: valleys are straight so.
                    pivot, steep = onset if periodic else _clip(onset, 0.0, 1.0), abs(slope)
                    logit, most = slope * (pivot - onset), _clip(steep, 0.5, 1e300)
                    least_a = _clip((onset - latest) * steep, _clip(_DEEPEST - logit, -3.0, 0.0), 1e300)
                    most_a = _clip((onset - earliest) * steep, -1e300, 3.0)
                    least_b, most_b = (
                        _clip(gentlest - slope, -0.7 * most, 1e300),
                        _clip(steepest - slope, -1e300, 2 * most),
                    )
                    # Half the gradient, and the Gauss–Newton matrix.
                    pull_a, pull_b, square = height * (yu - height * su), height * (yv - height * sv), height * height
                    aa, bb = square * (uu - su * su / ss) + 1e-100, square * (vv - sv * sv / ss) + 1e-100
                    ab = square * (uv - su * sv / ss)
                    b = _clip(
                        (aa * pull_b - ab * pull_a) / _clip(aa * bb - ab * ab, 1e-9 * aa * bb, 1e300), least_b, most_b
                    )
                    a = _clip((pull_a - ab * b) / aa, least_a, most_a)
                    b = _clip((pull_b - ab * a) / bb, least_b, most_b)
                    gain = a * pull_a + b * pull_b
                if reach * gain <= tolerance[gene]:
                    break
                new_slope = slope + reach * b if abs(slope + reach * b) > 1e-3 else 1e-3
                new_onset = _clip(pivot - (logit + reach * a) / new_slope, earliest, latest)


@subroutine(fastmath=True)
def _clip(value: float, low: float, high: float) -> float:
    value = value if value > low else low
    return value if value < high else high


@subroutine(fastmath=True)
def _set_curve(axis: Array, onset: float, slope: float, periodic: bool, work: Array) -> None:
    """Write s, u and v to the rows of ``work``."""
    p, q, dp, dq, beyond = 1.0, -onset, 0.0, 1.0, onset - _clip(onset, 0.0, 1.0)
    if periodic:
        dp, dq = math.sin(2 * np.pi * onset), math.cos(2 * np.pi * onset)
        p, q, beyond = dq / (2 * np.pi), -dp / (2 * np.pi), 0.0
    for i in range(axis.shape[1]):
        since = p * axis[0, i] + q * axis[1, i]
        # exp(−logit) as a short series to the 64th power, because a call to exp would not be vectorised.
        x = _clip(-slope * since, -36.0, 36.0) / 64
        e = (1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x / 5040))))))) ** 64
        value = 1 / (1 + e)
        work[0, i], work[1, i] = value, value * value * e * (dp * axis[0, i] + dq * axis[1, i])
        work[2, i] = value * value * e * (since + beyond)


@subroutine(fastmath=True)
def _products(sums: Array, bands: Array, overlap: Array, gene: int, work: Array) -> tuple[float, ...]:
    """Of the gene's sums y with s, u and v; Σs; and the Gram matrix. Where the nuisance leaves nothing, ss is huge."""
    n, row, of_overlap = sums.shape[1], gene if len(bands) > 1 else 0, gene if len(overlap) > 1 else 0
    ys = yu = yv = ss = su = sv = uu = uv = vv = total = 0.0
    for i in range(n):
        s, u, v, y, w = work[0, i], work[1, i], work[2, i], sums[gene, i], bands[row, 0, i]
        ys, yu, yv, total = ys + y * s, yu + y * u, yv + y * v, total + w * s
        ss, su, sv, uu, uv, vv = (
            ss + w * s * s,
            su + w * s * u,
            sv + w * s * v,
            uu + w * u * u,
            uv + w * u * v,
            vv + w * v * v,
        )
    for i in range(n * (bands.shape[1] - 1)):
        s, u, v, w = work[0, i], work[1, i], work[2, i], bands[row, 1, i]
        hs, hu, hv = w * work[0, i + 1], w * work[1, i + 1], w * work[2, i + 1]
        ss, uu, vv, total = ss + 2 * s * hs, uu + 2 * u * hu, vv + 2 * v * hv, total + hs + w * s
        su, sv, uv = su + s * hu + u * hs, sv + s * hv + v * hs, uv + u * hv + v * hu
    least = 1e-9 * ss + 1e-18
    for j in range(overlap.shape[1]):
        zs = zu = zv = 0.0
        for i in range(n):
            z = overlap[of_overlap, j, i]
            zs, zu, zv = zs + z * work[0, i], zu + z * work[1, i], zv + z * work[2, i]
        ss, su, sv, uu, uv, vv = ss - zs * zs, su - zs * zu, sv - zs * zv, uu - zu * zu, uv - zu * zv, vv - zv * zv
    return ys, yu, yv, total, ss if ss > least else 1e100, su, sv, uu, uv, vv
