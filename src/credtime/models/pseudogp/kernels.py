"""One sweep of pseudogp's sampler. Every step leaves the posterior of continuous times invariant.

Curves are the cubic B-splines of `curve.spline_basis`, of which four are non-zero at any time.
"""

import math

import numpy as np

from credtime.arrays import Array
from credtime.engine.simd import exp, f32, kernel

JITTER = 0.01  # that the R package adds to each variance
N_WARPS = 3


@kernel
def draw_times(
    points: Array, coefficients: Array, variance: Array, on_grid: Array, time: Array, uniform: Array
) -> float:
    """Propose each time from its distribution over the grid, and correct for the grid by Metropolis, in place.

    ``on_grid`` is the curve as dimensions × states. Returns the log-likelihood with the times summed out.
    """
    n_dims, n_states = on_grid.shape
    row, total = np.empty(n_states, f32), 0.0
    for cell in range(len(points)):
        for s in range(n_states):
            row[s] = f32(-0.5) * ((f32(s) + f32(0.5)) / f32(n_states) - f32(0.5)) ** 2
        for d in range(n_dims):
            x, half_precision = f32(points[cell, d]), f32(0.5 / variance[d])
            for s in range(n_states):
                row[s] -= half_precision * (x - on_grid[d, s]) * (x - on_grid[d, s])
        top, mass = row[0], f32(0)
        for s in range(n_states):
            top = row[s] if row[s] > top else top
        for s in range(n_states):
            row[s] = exp(row[s] - top)
            mass += row[s]
        total += top + math.log(mass / n_states)
        state, left = 0, uniform[cell, 0] * mass
        while state < n_states - 1 and left >= row[state]:
            left -= row[state]
            state += 1
        old, new = time[cell], (state + min(left / row[state], 1 - 1e-9)) / n_states
        gain = _log_joint(points, cell, coefficients, variance, new) - _log_joint(
            points, cell, coefficients, variance, old
        )
        if uniform[cell, 1] * row[state] < math.exp(gain) * row[min(int(old * n_states), n_states - 1)]:
            time[cell] = new
    for d in range(n_dims):
        total -= 0.5 * len(points) * math.log(variance[d])
    return total


@kernel
def draw_curves(
    points: Array,
    time: Array,
    coefficients: Array,
    variance: Array,
    level: Array,
    prior: tuple[Array, Array, Array, Array, float, float],
    uniform: Array,
    normal: Array,
    gamma: Array,
) -> float:
    """Update the variances, then λ's ``level`` and the spacing of the times with the curves integrated out, then those.

    Everything changes in place. Returns the log of prior over posterior for the new curves, plus λ's log prior.
    """
    precisions, log_dets, roughness, source, shape, rate = prior
    n_dims, size = coefficients.shape
    gram, sums = _statistics(points, time, size)
    root, solved, evidence = np.empty((size, size)), np.empty(size), np.empty(n_dims)
    score = 0.0
    for d in range(n_dims):
        squares = -2 * _fit(gram, sums, coefficients, d)
        for cell in range(len(points)):
            squares += points[cell, d] ** 2
        new = (1 + squares / 2) / gamma[d]  # exact but for the jitter
        if new > JITTER and math.log(uniform[3 * d]) < _jitter_weight(new) - _jitter_weight(variance[d]):
            variance[d] = new
        total, count = rate, shape  # the thesis's γ is integrated out
        for other in range(n_dims):
            if source[other] == source[d]:
                total, count = total + roughness[level[other]], count + 1
        now, to = level[d], level[d] + math.floor(12 * normal[size * n_dims + d] + 0.5)
        evidence[d] = log_dets[now] + _factor(precisions, now, gram, sums, d, variance[d], root, solved)
        if 0 <= to < len(roughness):
            offered = log_dets[to] + _factor(precisions, to, gram, sums, d, variance[d], root, solved)
            change = math.log(roughness[to] / roughness[now]) - count * math.log1p(
                (roughness[to] - roughness[now]) / total
            )
            if math.log(uniform[3 * d + 1]) < offered - evidence[d] + change:
                level[d], evidence[d] = to, offered
        score += math.log(roughness[level[d]]) - count / (count - shape) * math.log(total)
    warped, offers = np.empty(len(time)), np.empty(n_dims)
    for i in range(N_WARPS):
        stride = normal[-1 - i] * 5 * 0.1 ** uniform[-1 - i] / math.sqrt(len(time))
        gain = _warp(time, warped, i + 1, math.exp(stride))
        new_gram, new_sums = _statistics(points, warped, size)
        for d in range(n_dims):
            offers[d] = log_dets[level[d]] + _factor(
                precisions, level[d], new_gram, new_sums, d, variance[d], root, solved
            )
            gain += offers[d] - evidence[d]
        if math.log(uniform[-1 - N_WARPS - i]) < gain:
            gram, sums, evidence, offers = new_gram, new_sums, offers, evidence
            for cell in range(len(time)):
                time[cell] = warped[cell]
    for d in range(n_dims):
        _factor(precisions, level[d], gram, sums, d, variance[d], root, solved)
        for j in range(size - 1, -1, -1):
            value = solved[j] + normal[d * size + j]
            for k in range(j + 1, size):
                value -= root[k, j] * coefficients[d, k]
            coefficients[d, j] = value / root[j, j]
        score += evidence[d] - _fit(gram, sums, coefficients, d) / variance[d]
    return score


@kernel
def _splines(time: float, size: int) -> tuple[int, tuple[float, float, float, float]]:
    first = min(int(time * (size - 3)), size - 4)
    u = time * (size - 3) - first
    v = 1 - u
    return first, (v * v * v / 6, 2 / 3 - u * u * (1 - u / 2), 2 / 3 - v * v * (1 - v / 2), u * u * u / 6)


@kernel
def _log_joint(points: Array, cell: int, coefficients: Array, variance: Array, time: float) -> float:
    first, basis = _splines(time, coefficients.shape[1])
    total = (time - 0.5) ** 2
    for d in range(len(variance)):
        residual = points[cell, d]
        for j in range(4):
            residual -= basis[j] * coefficients[d, first + j]
        total += residual * residual / variance[d]
    return -0.5 * total


@kernel
def _statistics(points: Array, time: Array, size: int) -> tuple[Array, Array]:
    """The lower triangle of BᵀB, and pointsᵀB."""
    gram, sums = np.zeros((size, size)), np.zeros((points.shape[1], size))
    for cell in range(len(time)):
        first, basis = _splines(time[cell], size)
        for j in range(4):
            for k in range(j + 1):
                gram[first + j, first + k] += basis[j] * basis[k]
            for d in range(points.shape[1]):
                sums[d, first + j] += basis[j] * points[cell, d]
    return gram, sums


@kernel
def _fit(gram: Array, sums: Array, coefficients: Array, d: int) -> float:
    """Half of the sum of squares that a curve removes."""
    total = 0.0
    for j in range(len(gram)):
        pull = sums[d, j] - 0.5 * gram[j, j] * coefficients[d, j]
        for k in range(max(j - 3, 0), j):
            pull -= gram[j, k] * coefficients[d, k]
        total += pull * coefficients[d, j]
    return total


@kernel
def _factor(
    precisions: Array, level: int, gram: Array, sums: Array, d: int, variance: float, root: Array, solved: Array
) -> float:
    """Fill in the Cholesky factor of a curve's posterior precision, and root⁻¹ · moments. Returns its log evidence."""
    squares, determinant = 0.0, 1.0
    for j in range(len(gram)):
        for k in range(j + 1):
            value = precisions[level, j, k] + gram[j, k] / variance
            for m in range(k):
                value -= root[j, m] * root[k, m]
            root[j, k] = value / root[k, k] if k < j else math.sqrt(value)
        value = sums[d, j] / variance
        for m in range(j):
            value -= root[j, m] * solved[m]
        solved[j] = value / root[j, j]
        squares, determinant = squares + solved[j] ** 2, determinant * root[j, j]
    return 0.5 * squares - math.log(determinant)


@kernel
def _jitter_weight(variance: float) -> float:
    """The log of InvGamma(1, 1) at variance − jitter, over the same at the variance."""
    return 2 * math.log(variance / (variance - JITTER)) + 1 / variance - 1 / (variance - JITTER)


@kernel
def _warp(time: Array, warped: Array, n_pieces: int, factor: float) -> float:
    """Multiply the odds of each time within its piece of [0, 1], by ``factor`` and its inverse in turn.

    Drawing the cells one by one moves them all together only slowly, and this does so at once. Returns the log of
    the Jacobian and of the ratio of priors.
    """
    gain, jacobian = 0.0, 1.0
    for cell in range(len(time)):
        piece = min(int(time[cell] * n_pieces), n_pieces - 1)
        u, odds = time[cell] * n_pieces - piece, 1 / factor if piece % 2 else factor
        shrink = 1 / (1 + u * (odds - 1))
        warped[cell] = (piece + u * odds * shrink) / n_pieces
        gain += 0.5 * ((time[cell] - 0.5) ** 2 - (warped[cell] - 0.5) ** 2)
        jacobian *= odds * shrink * shrink
        if cell % 32 == 31:
            gain, jacobian = gain + math.log(jacobian), 1.0
    return gain + math.log(jacobian)
