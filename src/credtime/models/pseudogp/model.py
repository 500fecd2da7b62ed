"""pseudogp (Campbell 2017, eq. 28): a Gaussian process through an embedding, along a hidden time.

    x[cell, d] ~ N(f_d(t[cell]), σ²_d + 0.01)     f_d ~ GP(0, exp(−λ_d (t − t′)²))     t ~ N(0.5, 1) on [0, 1]
    σ²_d ~ InvGamma(1, 1)                         λ_d ~ Exponential(γ)                 γ ~ Gamma(shape, rate)

Each embedding has its own γ. The process is projected onto splines, which makes a sweep linear in the cells. With
``monotone``, the prior is cut to splines whose coefficients are in order.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.engine.grid import MOST_STATES, gaussian_log_likelihood, midpoints, normalise, states_for
from credtime.engine.sampling.orders import (
    Search,
    along_graph,
    compare_orders,
    facing_like,
    first_guesses,
    moments,
    time_prior,
)
from credtime.models.pseudogp import kernels
from credtime.numerics.pca import principal_scores
from credtime.numerics.ranks import ranks
from credtime.runtime.machine import in_parallel
from credtime.runtime.progress import step

N_CHAINS = 4
N_SPLINES = 14
ROUGHNESS = np.geomspace(2e-3, 200, 144)  # the values that λ may take

_SEARCH_CELLS = 400
_NEIGHBOURS = 7
_N_STARTS = 8
_FOLLOWS_AXIS = 0.85
_DECISIVE = 0.25  # log units a cell, by which a winding order must beat a plainer one


@dataclass(frozen=True)
class Model:
    points: Array  # cells × dimensions, standardised
    source: Array  # the embedding of each dimension
    smoothing: tuple[float, float]
    monotone: bool = False
    n_states: int = 32


@dataclass(frozen=True)
class Curves:
    draws: Array  # chain × draw × dimension × (the splines' coefficients, the variance, λ)
    n_states: int  # enough to place a cell
    search: Search
    log_density: Array  # chain × draw


class Chain(NamedTuple):
    curves: Array
    log_density: Array  # of each draw of the curves, with the times summed out
    score: float  # by which chains in different modes compare


def fit_curves(model: Model, axis: Array, rng: np.random.Generator) -> Curves:
    """Sample the curves, in the mode whose order is nearest to ``axis`` unless another is decisively better.

    The cells must be in random order, because the first ones serve as a subsample.
    """
    few = replace(model, points=model.points[:_SEARCH_CELLS])
    with step("Searching for the best order"):
        best, search = _search(few, axis[:_SEARCH_CELLS], rng)
    spread = float(np.quantile(moments(weights(few.points, MOST_STATES, best))[1], 0.1))
    model = replace(model, n_states=states_for(2 * spread))
    start = weights(model.points, model.n_states, best).argmax(axis=1)
    run = partial(sample, model, midpoints(model.n_states)[start], burn=120, draws=125, thin=4)
    with step("Sampling the curves"):
        chains = list(in_parallel(run, rng.spawn(N_CHAINS)))
    draws = facing_like(np.array([chain.curves for chain in chains]), best, mirrored)
    return Curves(draws, states_for(0.6 * spread), search, np.array([chain.log_density for chain in chains]))


def sample(model: Model, time: Array, rng: np.random.Generator, *, burn: int, draws: int, thin: int) -> Chain:
    """One chain from these times."""
    points, time = np.ascontiguousarray(model.points, float), time.copy()
    (n_cells, n_dims), basis, n_sweeps = points.shape, _basis(model.n_states), burn + draws * thin
    shape, rate = map(float, model.smoothing)
    prior = kernels.Prior(*_processes(), ROUGHNESS, model.source.astype(np.int64), shape, rate, bool(model.monotone))
    noise = kernels.Noise.draw(n_sweeps, n_cells, n_dims, N_SPLINES, rng)
    # Straight lines, which are monotone.
    coefficients = np.outer(np.where((time - time.mean()) @ points < 0, -1, 1), np.linspace(-1, 1, N_SPLINES))
    variance, level = np.ones(n_dims), np.full(n_dims, np.searchsorted(ROUGHNESS, 2.0))
    kept, (scores, likelihoods) = np.empty((n_sweeps, n_dims, N_SPLINES + 2)), np.zeros((2, n_sweeps))
    for i in range(n_sweeps):
        scores[i] = kernels.draw_curves(points, time, coefficients, variance, level, prior, noise, i)
        if i >= min(5, burn):  # the first sweeps only fit the curves to the given times
            on_grid = (coefficients @ basis.T).astype(np.float32)
            likelihoods[i] = kernels.draw_times(points, coefficients, variance, on_grid, time, rng.random((n_cells, 2)))
        kept[i, :, :-2], kept[i, :, -2], kept[i, :, -1] = coefficients, variance, level
    chosen = slice(burn + thin - 1, None, thin)
    kept, levels = kept[chosen], kept[chosen, :, -1].astype(np.int64)
    kept[:, :, -1] = ROUGHNESS[levels]
    return Chain(
        kept, likelihoods[chosen] + _log_prior(prior, kept, levels), float((scores + likelihoods)[burn:].mean())
    )


def _log_prior(prior: kernels.Prior, draws: Array, levels: Array) -> Array:
    curves, variance = draws[..., :-2], draws[..., -2] - kernels.JITTER
    total = prior.log_dets[levels] - np.einsum("ndi,ndij,ndj->nd", curves, prior.precisions[levels], curves) / 2
    total -= 2 * np.log(variance) + 1 / variance
    return total.sum(axis=1) + [kernels.log_roughness_prior(prior, level) for level in levels]


def weights(points: Array, n_states: int, curve: Array) -> Array:
    """p(state | cell), cells × states."""
    means = _basis(n_states) @ curve[:, :-2].T
    log_joint = gaussian_log_likelihood(points.astype(np.float32, copy=False), means, np.diag(curve[:, -2]))
    log_joint += time_prior(n_states)
    return normalise(log_joint)[0]


def mean_curves(draws: Array, time: Array) -> Array:
    """draws × times × dimensions."""
    return spline_basis(time, N_SPLINES) @ draws[..., :-2].swapaxes(-1, -2)


def mirrored(draws: Array) -> Array:
    """The same curves with time running backwards."""
    return np.concatenate([draws[..., -3::-1], draws[..., -2:]], axis=-1)


def first_axis(embedding: Array) -> Array:
    """Cells along an embedding's longest axis, or along its first column where no axis is clearly the longest."""
    return principal_scores(embedding * np.r_[1.03, np.ones(embedding.shape[1] - 1)], 1)[:, 0]


def _search(model: Model, axis: Array, rng: np.random.Generator) -> tuple[Array, Search]:
    guesses = [ranks(axis), ranks(along_graph(model.points, _NEIGHBOURS))]
    guesses += first_guesses(model.points, _N_STARTS - 2, rng)
    jobs = list(zip(guesses, rng.spawn(len(guesses)), strict=True))
    runs = list(in_parallel(lambda job: sample(model, *job, burn=40, draws=30, thin=1), jobs))
    scores, curves = np.array([run.score for run in runs]), [run.curves.mean(axis=0) for run in runs]
    times = np.array([ranks(moments(weights(model.points, 64, curve))[0]) for curve in curves])
    # The likelihood rewards a curve that doubles back through a side cluster, so one along the axis gets a lead.
    agreement = np.abs(np.corrcoef(guesses[0], times)[0, 1:])
    plain = (agreement > _FOLLOWS_AXIS) & (scores > scores.max() - _DECISIVE * len(axis))
    best = int(np.argmax(agreement * plain if plain.any() else scores))
    order = [best, *(i for i in np.argsort(-scores) if i != best)]
    return curves[best], compare_orders(list(times[order]), list(scores[order]), directed=False)


@cache
def _basis(n_states: int) -> Array:
    return spline_basis(midpoints(n_states), N_SPLINES)


@cache
def _processes() -> tuple[Array, Array]:
    """For each λ, the precision of the coefficients of the spline nearest to the process, and half its log det."""
    time = np.linspace(0, 1, 4 * N_SPLINES)
    project = np.linalg.pinv(spline_basis(time, N_SPLINES))
    covariance = project @ np.exp(-ROUGHNESS[:, None, None] * np.subtract.outer(time, time) ** 2) @ project.T
    precisions = np.linalg.inv(covariance + 1e-6 * np.eye(N_SPLINES))
    precisions = (precisions + precisions.swapaxes(1, 2)) / 2
    return precisions, 0.5 * np.linalg.slogdet(precisions)[1]
