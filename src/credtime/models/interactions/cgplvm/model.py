"""The covariate-adjusted GPLVM of section 5.5 of Campbell (2017), by variational EM with time on a grid.

    y[n, g] = nuisance[n] @ a[g] + f_g(t[n]) + Σ_a terms[n, a] · h_ga(t[n]) + noise

f and h are Gaussian processes on a spline basis, and the covariates' own curved effects are nuisance columns. So the
interaction's kernel is a product k(x, x′)·k(t, t′). The thesis has k(xt, x′t′), which changes with the coding of x
and the origin of t.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

from credtime.arrays import Array, in_parts
from credtime.engine.curve import grid_basis, spline_basis
from credtime.engine.grid import midpoints, normalise, quantiles
from credtime.models.interactions.regression import (
    NOISE_RATE,
    NOISE_SHAPE,
    Axes,
    Likelihood,
    Moments,
    features,
    module_loadings,
    moments_at,
    moments_of,
    over_noise,
    within,
)
from credtime.prepare.standardised import Slab, Standardised

N_SPLINES = 14

# Each gene's kernel has an amplitude, against its noise, and a ratio of the interaction's amplitude to that.
_AMPLITUDES = np.geomspace(1e-4, 1e4, 17)
_RATIOS = np.array([0, 0.003, 0.03, 0.3, 3, 100])
_LOG_PRIOR = np.log([0.75, *[0.05] * 5])
_LENGTHS = (1.0, 0.6, 0.4, 0.27, 0.18, 0.12)
_DECAYS = (0.01, 0.1, 0.5)
_CELLS_AT_ONCE = 4096


class Kernel(NamedTuple):
    """What the genes' kernels share."""

    length: float = 0.4  # of f, on a time from 0 to 1
    interaction_length: float = 0.6
    decay: float = 0.1  # the variance of each further bend of the interaction in a covariate, against the last

    def roots(self, bends: Array) -> tuple[Array, Array]:
        """Square roots of the prior covariances of f and of h, on the splines."""
        weights = np.diag(np.sqrt(self.decay**bends))
        return _root(self.length), np.kron(weights, _root(self.interaction_length))


class Curves(NamedTuple):
    coefficients: Array  # genes × (terms · splines)
    precision: Array  # of the noise
    spread: Array  # Σ precision[g] · Cov(coefficients[g])
    amplitude: Array  # genes × 2: the prior variances of f and of h, against the noise
    log_bayes_factor: Array  # for an interaction against none
    evidence: float


class Problem(NamedTuple):
    data: Standardised
    terms: Array  # a one, then functions of the covariates at mean 0 and variance 1
    bends: Array  # for each of those functions: 0 if straight, 1 if quadratic, 2 if cubic
    axes: Axes | None = None  # without them, the modules stay as they are

    def sweep(self, likelihood: Likelihood, n_steps: int) -> tuple[Moments, float]:
        """The moments under each cell's posterior, and the cells' divergence from their even prior."""
        *sums, divergence = self.data.sum(partial(_sweep, likelihood, n_steps), self.terms)
        return moments_of(self.data.nuisance, *sums), float(divergence)


class Solution(NamedTuple):
    moments: Moments
    curves: Curves
    kernel: Kernel
    axes: Array | None  # genes × directions, through which cells are read
    modules: Array  # genes × modules
    bound: list[float]

    @property
    def likelihood(self) -> Likelihood:
        curves = self.curves
        seen, share = curves.coefficients, 1.0
        if self.axes is not None:
            seen, share = within(self.axes, seen, curves.precision), self.axes.shape[1] / len(seen)
        weights = over_noise(seen, curves.precision, self.modules)
        information = seen.T @ weights + share * curves.spread
        return Likelihood(weights, information, self.moments.explained @ information)


def begin(problem: Problem, time: Array, kernel: Kernel | None = None) -> Solution:
    moments, kernel = (
        moments_at(problem.data, features(problem.terms, spline_basis(time, N_SPLINES))),
        kernel or Kernel(),
    )
    curves = fit_curves(moments, kernel, problem.bends)
    return _with_modules(problem, Solution(moments, curves, kernel, None, np.zeros((len(curves.precision), 0)), []))[0]


def ascend(problem: Problem, solution: Solution, n_steps: int, most: int) -> Solution:
    """EM on a grid of ``n_steps``, with the shared kernel parameters chosen anew every few iterations."""
    for iteration in range(most):
        moments, divergence = problem.sweep(solution.likelihood, n_steps)
        kernel, curves = solution.kernel, fit_curves(moments, solution.kernel, problem.bends)
        if iteration % 10 == min(4, most - 1):
            kernel, curves = _best_kernel(moments, kernel, curves, problem.bends)
        tried, gain = _with_modules(problem, solution._replace(moments=moments, curves=curves, kernel=kernel))
        bound = curves.evidence + gain - divergence
        rise = bound - solution.bound[-1] if iteration else np.inf
        if rise > 0:  # it can fall when a module sinks into the noise
            solution = tried._replace(bound=[*solution.bound, bound])
        if rise <= 0 or (iteration > 4 and rise < 2e-4 * moments.n_cells):
            break
    return solution


def _with_modules(problem: Problem, solution: Solution) -> tuple[Solution, float]:
    if problem.axes is None:
        return solution, 0.0
    curves = solution.curves
    modules, gain = module_loadings(problem.axes, solution.moments, curves.coefficients, curves.precision)
    return solution._replace(axes=problem.axes.weights, modules=modules), gain


def fit_curves(moments: Moments, kernel: Kernel, bends: Array, *, lenient: bool = False) -> Curves:
    """Each gene's best kernel, and its curves. One eigendecomposition for each ratio serves them all.

    If ``lenient``, a gene gets an interaction wherever the Bayes factor favours one, whatever the prior odds.
    """
    main, interaction = kernel.roots(bends)
    shape = NOISE_SHAPE + moments.degrees / 2
    bases, rates, evidence = [], [], []
    for ratio in _RATIOS:
        root = block_diag(main, np.sqrt(ratio) * interaction)
        values, vectors = np.linalg.eigh(root.T @ moments.gram @ root)
        basis, values = root @ vectors, np.maximum(values, 0)[:, None]
        variance = _AMPLITUDES / (1 + values * _AMPLITUDES)  # of each direction, for each amplitude
        rate = NOISE_RATE + np.maximum(moments.n_cells - (moments.cross @ basis) ** 2 @ variance, 0) / 2
        evidence.append(-shape * np.log(rate) - np.log1p(values * _AMPLITUDES).sum(axis=0) / 2)
        bases.append((basis, variance))
        rates.append(rate)
    table = np.stack(evidence, axis=1) + _LOG_PRIOR[:, None]  # genes × ratios × amplitudes
    top = table.max(axis=2)
    by_ratio = top + np.log(np.exp(table - top[:, :, None]).sum(axis=2))
    odds = logsumexp(by_ratio[:, 1:], axis=1) - by_ratio[:, 0] - (logsumexp(_LOG_PRIOR[1:]) - _LOG_PRIOR[0])
    if lenient:
        table[odds > 0, 0] = -np.inf
    n_genes, size = moments.cross.shape
    which, level = np.divmod(table.reshape(n_genes, -1).argmax(axis=1), len(_AMPLITUDES))
    coefficients, spread, precision = np.empty((n_genes, size)), np.zeros((size, size)), np.empty(n_genes)
    for i, (basis, variance) in enumerate(bases):
        genes = np.flatnonzero(which == i)
        own = variance[:, level[genes]]
        coefficients[genes] = (moments.cross[genes] @ basis * own.T) @ basis.T
        spread += (basis * own.sum(axis=1)) @ basis.T
        precision[genes] = shape / rates[i][genes, level[genes]]
    amplitude = _AMPLITUDES[level, None] * np.column_stack([np.ones(n_genes), _RATIOS[which]])
    return Curves(coefficients, precision, spread, amplitude, odds, float(top.max(axis=1).sum()))


def summaries(likelihood: Likelihood, n_steps: int, levels: Array, slab: Slab, terms: Array) -> Array:
    """Each cell's posterior mean, and then its quantiles at ``levels``."""
    result = np.empty((len(terms), 1 + len(levels)), np.float32)
    for cells, weights in posteriors(likelihood, n_steps, slab, terms):
        result[cells, 0] = weights @ midpoints(n_steps)
        if len(levels):
            result[cells, 1:] = quantiles(weights, np.tile(levels, (len(weights), 1))) / n_steps
    return result


def posteriors(
    likelihood: Likelihood, n_steps: int, slab: Slab, terms: Array, wider: Array | None = None
) -> Iterator[tuple[slice, Array]]:
    """The posterior over the grid, a few cells at a time. ``wider`` multiplies the noise of each cell."""
    basis, n_terms = grid_basis(n_steps, N_SPLINES), terms.shape[1]
    pull = (slab.times(likelihood.weights) + slab.nuisance @ likelihood.offset).reshape(-1, n_terms, N_SPLINES)
    information = likelihood.information.reshape(n_terms, N_SPLINES, n_terms, N_SPLINES)
    squares = np.einsum("aibt,ti->abt", information @ basis.T, basis).reshape(-1, n_steps)
    for cells in in_parts(len(terms), _CELLS_AT_ONCE):
        known = np.hstack([np.einsum("nai,na->ni", pull[cells], terms[cells]), features(terms[cells], terms[cells])])
        if wider is not None:
            known /= wider[cells, None] ** 2
        yield cells, normalise(known @ np.vstack([basis.T, -squares / 2]))[0]


def _sweep(likelihood: Likelihood, n_steps: int, slab: Slab, terms: Array) -> tuple[Array, Array, Array, Array]:
    basis, n_terms = grid_basis(n_steps, N_SPLINES), terms.shape[1]
    expected, occupancy = np.empty((len(terms), N_SPLINES)), np.zeros((n_terms**2, n_steps))
    divergence = len(terms) * np.log(n_steps)
    for cells, weights in posteriors(likelihood, n_steps, slab, terms):
        expected[cells] = weights @ basis
        occupancy += features(terms[cells], terms[cells]).T @ weights
        divergence += np.vdot(weights, np.log(weights))
    gram = (occupancy @ features(basis, basis)).reshape(n_terms, n_terms, N_SPLINES, N_SPLINES).transpose(0, 2, 1, 3)
    design = features(terms, expected)
    return slab.transposed_times(design), gram.reshape(design.shape[1], -1), slab.nuisance.T @ design, divergence


def _best_kernel(moments: Moments, kernel: Kernel, curves: Curves, bends: Array) -> tuple[Kernel, Curves]:
    """Move each shared parameter to a neighbouring value where that raises the evidence."""
    choices = {"length": _LENGTHS, "interaction_length": _LENGTHS, "decay": _DECAYS if bends.any() else ()}
    for name, values in choices.items():
        at = values.index(getattr(kernel, name)) if values else 0
        for value in values[max(at - 1, 0) : at] + values[at + 1 : at + 2]:
            other = kernel._replace(**{name: value})
            if (tried := fit_curves(moments, other, bends)).evidence > curves.evidence:
                kernel, curves = other, tried
    return kernel, curves


@cache
def _root(length: float) -> Array:
    """The squared exponential kernel less its constant, at unit variance, as spline coefficients × directions."""
    grid = midpoints(100)
    kernel = np.exp(-0.5 * ((grid[:, None] - grid) / length) ** 2)
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(kernel / np.trace(kernel))
    kept = values > 1e-6
    return np.linalg.lstsq(grid_basis(100, N_SPLINES), vectors[:, kept] * np.sqrt(100 * values[kept]))[0]
