"""One sweep of pseudogp's sampler. Every step leaves the posterior of continuous times invariant.

Curves are the cubic B-splines of `curve.spline_basis`, of which four are non-zero at any time.
"""

import math
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.models.pseudogp.monotone import bounce, fill_curve, fill_whitened, is_monotone, turn_over
from credtime.numerics.simd import exp, f32, kernel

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


class Prior(NamedTuple):
    precisions: Array  # of a curve's coefficients, for each value of λ
    log_dets: Array  # half the log determinant of each
    roughness: Array  # those values
    source: Array  # the embedding of each dimension
    shape: float  # of γ
    rate: float
    monotone: bool


class Noise(NamedTuple):
    """A chain's random numbers, as sweeps × dimensions or sweeps × warps."""

    gamma: Array
    uniform: Array  # to accept the variance, λ, and a change of direction
    normal: Array  # for the coefficients, and then for the step in λ
    warps: Array  # a normal and a uniform number for the stride, and a uniform one to accept it

    @classmethod
    def draw(cls, n_sweeps: int, n_cells: int, n_dims: int, size: int, rng: np.random.Generator) -> "Noise":
        warps = 1 - rng.random((n_sweeps, N_WARPS, 3))
        warps[:, :, 0] = rng.standard_normal((n_sweeps, N_WARPS))
        gamma, uniform = rng.standard_gamma(n_cells / 2 + 1, (n_sweeps, n_dims)), 1 - rng.random((n_sweeps, n_dims, 3))
        return cls(gamma, uniform, rng.standard_normal((n_sweeps, n_dims, size + 1)), warps)


@kernel
def draw_curves(
    points: Array, time: Array, coefficients: Array, variance: Array, level: Array, prior: Prior, noise: Noise, i: int
) -> float:
    """Update the variances, then λ's ``level`` and the spacing of the times with the curves integrated out, then those.

    Under the constraint, a curve follows each move with its whitened part z held, and the move is refused if that
    makes it turn. Everything changes in place, at sweep ``i``.
    Returns the log of prior over posterior for the new curves, plus λ's log prior.
    """
    n_dims, size = coefficients.shape
    gram, sums = _statistics(points, time, size)
    root, solved, z = np.empty((size, size)), np.empty(size), np.empty((n_dims, size))
    evidence, offers, score = np.empty(n_dims), np.empty(n_dims), 0.0
    for d in range(n_dims):
        squares = -2 * _fit(gram, sums, coefficients, d)
        for cell in range(len(points)):
            squares += points[cell, d] ** 2
        new = (1 + squares / 2) / noise.gamma[i, d]  # exact but for the jitter
        if new > JITTER and math.log(noise.uniform[i, d, 0]) < _jitter_weight(new) - _jitter_weight(variance[d]):
            variance[d] = new
        evidence[d] = _factor(prior, level[d], gram, sums, d, variance[d], root, solved)
        fill_whitened(root, solved, coefficients[d], z[d])
        to = level[d] + math.floor(12 * noise.normal[i, d, size] + 0.5)
        if 0 <= to < len(prior.roughness):
            offered = _factor(prior, to, gram, sums, d, variance[d], root, solved)
            gain = offered - evidence[d] + _roughness_gain(prior, level, d, to)
            if math.log(noise.uniform[i, d, 1]) < gain and (not prior.monotone or is_monotone(root, solved, z[d])):
                level[d], evidence[d] = to, offered
    warped = np.empty(len(time))
    for warp in range(N_WARPS):
        stride = noise.warps[i, warp, 0] * 5 * 0.1 ** noise.warps[i, warp, 1] / math.sqrt(len(time))
        gain = _warp(time, warped, warp + 1, math.exp(stride))
        new_gram, new_sums = _statistics(points, warped, size)
        allowed = True
        for d in range(n_dims):
            offers[d] = _factor(prior, level[d], new_gram, new_sums, d, variance[d], root, solved)
            gain += offers[d] - evidence[d]
            allowed = allowed and (not prior.monotone or is_monotone(root, solved, z[d]))
        if allowed and math.log(noise.warps[i, warp, 2]) < gain:
            gram, sums, evidence, offers = new_gram, new_sums, offers, evidence
            for cell in range(len(time)):
                time[cell] = warped[cell]
    for d in range(n_dims):
        _factor(prior, level[d], gram, sums, d, variance[d], root, solved)
        fresh = noise.normal[i, d, :size]
        if prior.monotone:
            turn_over(root, solved, z[d], noise.uniform[i, d, 2])
            bounce(root, solved, z[d], fresh)
        fill_curve(root, solved, z[d] if prior.monotone else fresh, coefficients[d])
        score += evidence[d] - _fit(gram, sums, coefficients, d) / variance[d]
    return score + log_roughness_prior(prior, level)


@kernel
def log_roughness_prior(prior: Prior, level: Array) -> float:
    """Of every λ, each on its grid of even steps in the log, with the thesis's γ integrated out."""
    total = 0.0
    for source in range(prior.source[-1] + 1):
        summed, count = prior.rate, prior.shape
        for d in range(len(level)):
            if prior.source[d] == source:
                total += math.log(prior.roughness[level[d]])
                summed, count = summed + prior.roughness[level[d]], count + 1
        total -= count * math.log(summed)
    return total


@kernel
def _roughness_gain(prior: Prior, level: Array, d: int, to: int) -> float:
    moved = level.copy()
    moved[d] = to
    return log_roughness_prior(prior, moved) - log_roughness_prior(prior, level)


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
    prior: Prior, level: int, gram: Array, sums: Array, d: int, variance: float, root: Array, solved: Array
) -> float:
    """Fill in the Cholesky factor of a curve's posterior precision, and root⁻¹ · moments. Returns its log evidence."""
    squares, determinant = 0.0, 1.0
    for j in range(len(gram)):
        for k in range(j + 1):
            value = prior.precisions[level, j, k] + gram[j, k] / variance
            for m in range(k):
                value -= root[j, m] * root[k, m]
            root[j, k] = value / root[k, k] if k < j else math.sqrt(value)
        value = sums[d, j] / variance
        for m in range(j):
            value -= root[j, m] * solved[m]
        solved[j] = value / root[j, j]
        squares, determinant = squares + solved[j] ** 2, determinant * root[j, j]
    return prior.log_dets[level] + 0.5 * squares - math.log(determinant)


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
