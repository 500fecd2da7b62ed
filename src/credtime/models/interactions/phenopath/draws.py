"""Joint draws of PhenoPath's pseudotimes: each cell's own doubt, and what it shares with its condition."""

from itertools import islice

import numpy as np
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.engine.grid import midpoints
from credtime.models.interactions.phenopath.fit import Columns, TimePrior
from credtime.models.interactions.phenopath.gibbs import gibbs
from credtime.models.interactions.phenopath.model import Problem, Solution
from credtime.models.interactions.regression import features, residuals
from credtime.runtime.machine import in_parallel

_WARM_UP, _THINNING = 30, 2


def shared_doubt(mean: Array, columns: Columns, prior: TimePrior, n_draws: int) -> Array:
    """Cells × draws of how far the alignment may have shifted and stretched whole conditions and donors."""
    moves = np.hstack([columns.terms[:, :1], columns.shifts, columns.terms * mean[:, None]])
    moves *= np.r_[prior.shift_sd[:, 0], prior.stretch_sd[:, 0]]
    # Even quantiles in a fixed random order: the same for every cell in any company, and of mean zero.
    even = ndtri(midpoints(n_draws))
    return moves @ np.random.default_rng(0).permuted(np.tile(even / even.std(), (moves.shape[1], 1)), axis=1)


def sampled_deviations(
    problem: Problem, solution: Solution, n_chains: int, n_draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Gibbs draws less the variational means, cells × draws, and their log densities, chain × draw.

    Shifts and stretches of whole conditions are taken out: the alignment accounts for them, and they mix slowly.
    """
    mean = solution.times.mean

    def chain(random: np.random.Generator) -> tuple[Array, Array]:
        states = gibbs(problem, mean + 0.3 * random.normal(size=mean.shape), solution.genes, random)
        stop = _WARM_UP + _THINNING * n_draws // n_chains
        kept = [(state.times[:, 0], state.log_density) for state in islice(states, _WARM_UP, stop, _THINNING)]
        return np.array([times for times, _ in kept], np.float32), np.array([height for _, height in kept])

    draws, heights = zip(*in_parallel(chain, rng.spawn(n_chains)), strict=True)
    deviations = np.concatenate(draws).T - mean[:, :1]
    whole = np.hstack([problem.data.nuisance, features(problem.terms, mean)])
    return residuals(whole, deviations), np.array(heights)
