"""Joint draws of PhenoPath's pseudotimes: each cell's own doubt, and what it shares with its condition."""

from itertools import islice

import numpy as np
from scipy.special import ndtri

from credtime.arrays import Array
from credtime.fit import Placement
from credtime.machine import in_parallel
from credtime.models.phenopath.fit import Columns, TimePrior
from credtime.models.phenopath.gibbs import gibbs
from credtime.models.phenopath.model import Problem, Solution, Times, features

_CELLS_AT_ONCE = 8192
_WARM_UP, _THINNING = 30, 2


def placement(
    times: Times,
    columns: Columns,
    prior: TimePrior,
    n_draws: int,
    seed: int,
    deviations: Array | None = None,
    n_chains: int = 1,
) -> Placement:
    """The first dimension. Each cell's own doubt is Gaussian, unless sampled ``deviations`` from its mean are given."""
    mean, own = times.mean[:, 0], np.sqrt(times.variance[:, 0])
    random = np.random.default_rng(seed)
    shared = np.hstack([columns.terms[:, :1], columns.shifts, columns.terms * mean[:, None]])
    shared *= np.r_[prior.shift_sd[:, 0], prior.stretch_sd[:, 0]]
    common = random.standard_normal((shared.shape[1], n_draws), np.float32)
    draws = np.empty((len(mean), n_draws), np.float32)
    spans = [slice(start, start + _CELLS_AT_ONCE) for start in range(0, len(mean), _CELLS_AT_ONCE)]

    def fill(job: tuple[slice, np.random.Generator]) -> None:
        cells, stream = job
        part = stream.standard_normal(dtype=np.float32, out=draws[cells])
        part[:] = part * own[cells, None].astype(np.float32) if deviations is None else deviations[cells]
        part += shared[cells].astype(np.float32) @ common + mean[cells, None].astype(np.float32)

    list(in_parallel(fill, list(zip(spans, random.spawn(len(spans)), strict=True))))
    if deviations is not None:
        return Placement.from_draws(draws, n_chains)
    reach = ndtri(0.975) * np.sqrt(own**2 + np.sum(shared**2, axis=1))
    return Placement(mean, mean - reach, mean + reach, draws, n_chains)


def sampled_deviations(problem: Problem, solution: Solution, n_chains: int, n_draws: int, seed: int) -> Array:
    """Gibbs draws less the variational means, cells × draws.

    Shifts and stretches of whole conditions are taken out: the alignment accounts for them, and they mix slowly.
    """
    mean = solution.times.mean

    def chain(random: np.random.Generator) -> Array:
        states = gibbs(problem, mean + 0.3 * random.normal(size=mean.shape), solution.genes, random)
        stop = _WARM_UP + _THINNING * n_draws // n_chains
        return np.array([state.times[:, 0] for state in islice(states, _WARM_UP, stop, _THINNING)], np.float32)

    deviations = np.concatenate(list(in_parallel(chain, np.random.default_rng(seed).spawn(n_chains)))).T - mean[:, :1]
    whole = np.hstack([problem.data.nuisance, features(problem.terms, mean)])
    return deviations - whole @ np.linalg.lstsq(whole.T @ whole, whole.T @ deviations)[0]
