"""Hamiltonian Monte Carlo for a density of up to a few hundred parameters, given a Gaussian that roughly fits it.

Paths are run in that Gaussian's coordinates, where a quarter turn gives an independent draw. Their length is therefore
known in advance, and the warm-up only has to adapt the mass matrix and find a step.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.engine.sampling.optimise import Density, Gaussian
from credtime.runtime.machine import in_parallel

_TARGET_ACCEPTANCE = 0.72
_DIVERGENT_ERROR = 1000.0  # in energy, as in Stan
_DURATION = (1.5, 5.0)  # of a path: longer for what the Gaussian makes too narrow, and varied against resonance
_WARM_UP_SHARES = (0.35, 0.4, 0.25)


class Effort(NamedTuple):
    """For each chain."""

    warm_up: int
    draws: int
    most_steps: int  # of one path


class Chains(NamedTuple):
    """Each array leads with chain × draw."""

    draws: Array
    gradients: Array
    log_density: Array
    acceptance: Array
    diverging: Array
    step_size: Array


def sample(density: Density, fitted: Gaussian, n_chains: int, effort: Effort, rng: np.random.Generator) -> Chains:
    """Chains that start at draws from ``fitted``, and share what they learn in the warm-up."""
    size = len(fitted.centre)
    positions = fitted(0.5 * rng.standard_normal((n_chains, size)))
    scale, step_size = fitted.scale, 0.5 * size**-0.25

    def run(n_draws: int, *, tune: bool) -> Chains:
        work = partial(_chain, density, scale, step_size, n_draws, effort.most_steps, tune)
        chains = in_parallel(work, list(zip(positions, rng.spawn(n_chains), strict=True)))
        return Chains(*map(np.array, zip(*chains, strict=True)))

    for stage, share in enumerate(_WARM_UP_SHARES, 1):
        chains = run(max(round(share * effort.warm_up), 4), tune=True)
        settled = slice(chains.draws.shape[1] // 4, None)
        positions = chains.draws[:, -1]
        step_size = float(np.exp(np.log(chains.step_size[:, settled]).mean()))
        if stage < len(_WARM_UP_SHARES):
            scale = _adapted_mass_matrix(
                scale, *(x[:, settled].reshape(-1, size) for x in (chains.draws, chains.gradients))
            )
    return run(effort.draws, tune=False)


def _chain(
    density: Density,
    scale: Array,
    step_size: float,
    n_draws: int,
    most_steps: int,
    tune: bool,
    job: tuple[Array, np.random.Generator],
) -> Chains:
    position, rng = job
    log_density, gradient = density(position)
    rows = []
    for i in range(n_draws):
        step = step_size * rng.uniform(0.6, 1.2)  # the shorter ones get a chain out of narrow corners
        n_steps = min(math.ceil(rng.uniform(*_DURATION) / step), most_steps)
        end, end_log_density, end_gradient, error = _path(
            density, step * scale, position, log_density, gradient, n_steps, rng
        )
        acceptance = math.exp(-max(error, 0))
        if rng.random() < acceptance:
            position, log_density, gradient = end, end_log_density, end_gradient
        rows.append((position, gradient, log_density, acceptance, error > _DIVERGENT_ERROR, step_size))
        if tune:
            step_size *= math.exp(1.5 * (acceptance - _TARGET_ACCEPTANCE) / math.sqrt(1 + i))
    return Chains(*map(np.array, zip(*rows, strict=True)))


def _path(
    density: Density,
    stride: Array,
    position: Array,
    log_density: float,
    gradient: Array,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[Array, float, Array, float]:
    """Leapfrog from a fresh momentum. Returns the end, its log density and gradient, and the energy gained."""
    momentum = rng.standard_normal(len(position))
    energy = 0.5 * momentum @ momentum - log_density
    momentum += 0.5 * gradient @ stride
    for _ in range(n_steps):
        position = position + stride @ momentum
        log_density, gradient = density(position)
        if not -log_density - energy < _DIVERGENT_ERROR:
            return position, log_density, gradient, math.inf
        momentum += gradient @ stride
    momentum -= 0.5 * gradient @ stride
    error = float(0.5 * momentum @ momentum - log_density - energy)
    return position, log_density, gradient, error if math.isfinite(error) else math.inf


def _adapted_mass_matrix(scale: Array, draws: Array, gradients: Array) -> Array:
    """As the root of its inverse: the scale that gives draws and gradients one covariance, as in a standard normal.

    Both covariances are shrunk towards their value under the old scale, which rules where the draws are too few.
    """
    size = len(scale)
    whitened = np.linalg.solve(scale, (draws - draws.mean(axis=0)).T).T, (gradients - gradients.mean(axis=0)) @ scale
    spread, steepness = (x.T @ x + 0.2 * size * np.eye(size) for x in whitened)
    root = np.linalg.cholesky(steepness)
    values, vectors = np.linalg.eigh(root.T @ spread @ root)
    return scale @ np.linalg.solve(root.T, vectors * values**0.25)
