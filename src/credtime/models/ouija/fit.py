"""The posterior of Ouija's curves: many starts, and then chains from the best."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from credtime.arrays import Array
from credtime.engine.grid import MOST_STATES, midpoints, states_for
from credtime.engine.sampling import hmc
from credtime.engine.sampling.optimise import (
    Density,
    Gaussian,
    Mode,
    laplace,
    laplace_in_blocks,
    lbfgs,
    multistart_lbfgs,
)
from credtime.engine.sampling.orders import (
    Search,
    compare_orders,
    facing_like,
    first_guesses,
    moments,
)
from credtime.models.ouija import gibbs
from credtime.models.ouija.curves import BASELINE, HEIGHT, ONSET, RATE, RATE_UNIT, mirrored
from credtime.models.ouija.discrepancy import Discrepancy
from credtime.models.ouija.model import Markers
from credtime.models.ouija.prior import Beliefs, Prior
from credtime.runtime.machine import threads_if
from credtime.runtime.progress import step

N_CHAINS = 4
# More markers fix each cell's time well enough for Gibbs sampling, whose steps do not shrink with their number.
MOST_GENES_FOR_HMC = 50

_SEARCH_CELLS = 384
_MOST_STATES_TO_LEARN = 64
# By the most cells × genes. With few, a gradient is cheap and the posterior far from Gaussian.
_EFFORTS = {
    3_000: hmc.Effort(50, 125, 30),
    8_000: hmc.Effort(40, 100, 24),
    35_000: hmc.Effort(25, 45, 14),
    np.inf: hmc.Effort(20, 40, 10),
}
_WORTH_THREADS = 12_000  # cells × genes


@dataclass(frozen=True)
class Curves:
    values: Array  # chain × draw × row × gene
    n_states: int  # enough to place a cell
    search: Search
    statistics: dict[str, Array]  # chain × draw, under ArviZ's names
    discrepancy: Discrepancy | None = None


def cells_to_learn_from(n_genes: int) -> int:
    """Enough that the curves add next to nothing to the doubt about a cell."""
    return int(np.clip(50_000 // n_genes, 1_024, 2_500))


def fit_curves(markers: Markers, beliefs: Beliefs, rng: np.random.Generator) -> Curves:
    """Sample the curves. The cells must be in random order, because the first ones serve as a subsample."""
    prior, few = Prior.of(markers.modalities, markers.transient, beliefs), markers.take(slice(_SEARCH_CELLS))
    with step("Searching for the best order"):
        mode, search = _search(few, prior, beliefs, rng)
    best = prior.values(mode.position)
    spread = _narrowest(few, best)
    sample = _by_hmc if len(markers.transient) <= MOST_GENES_FOR_HMC else _by_gibbs
    with step("Sampling the curves"), threads_if(markers.y.size > _WORTH_THREADS):
        n_states = 32 if 2 * spread > 1 / 32 else _MOST_STATES_TO_LEARN
        draws, statistics = sample(replace(markers, n_states=n_states), prior, mode.position, rng)
    values = np.array([[prior.values(free) for free in chain] for chain in draws])
    if not beliefs.set_direction:
        values = facing_like(values, best, partial(mirrored, transient=markers.transient))
    markers = replace(markers, n_states=states_for(0.75 * spread))
    some = np.concatenate(values[:, :: values.shape[1] // 4])
    discrepancy = None if prior.published else Discrepancy.of(np.mean([markers.weights(x) for x in some], axis=0))
    return Curves(values, markers.n_states, search, statistics, discrepancy)


def best_curves(markers: Markers, beliefs: Beliefs, rng: np.random.Generator) -> Curves:
    """The mode alone, as one draw: enough for the cells' mean times."""
    prior, few = Prior.of(markers.modalities, markers.transient, beliefs), markers.take(slice(_SEARCH_CELLS))
    mode, search = _search(few, prior, beliefs, rng)
    density = partial(prior.log_density, markers)
    best = prior.values(_mode(density, laplace_in_blocks(density, mode.position, gibbs.blocks_of(markers, prior), rng)))
    return Curves(best[None, None], states_for(0.75 * _narrowest(few, best)), search, {})


def _by_hmc(markers: Markers, prior: Prior, start: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
    density = partial(prior.log_density, markers)
    fitted = laplace(density, _mode(density, laplace(density, start)))
    effort = next(effort for most, effort in _EFFORTS.items() if markers.y.size <= most)
    chains = hmc.sample(density, fitted, N_CHAINS, effort, rng)
    statistics = {"lp": chains.log_density, "diverging": chains.diverging, "acceptance_rate": chains.acceptance}
    return chains.draws, statistics | {"step_size": chains.step_size}


def _by_gibbs(markers: Markers, prior: Prior, start: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
    density, blocks = partial(prior.log_density, markers), gibbs.blocks_of(markers, prior)
    centre = _mode(density, laplace_in_blocks(density, start, blocks, rng))
    n_draws = int(np.clip(2e7 / markers.y.size, 40, 125))
    draws, log_densities = gibbs.sample(
        markers, prior, laplace_in_blocks(density, centre, blocks, rng), N_CHAINS, n_draws, rng
    )
    return draws, {"lp": log_densities}


def _mode(density: Density, rough: Gaussian) -> Array:
    """The mode, found in the coordinates of a Gaussian that was fitted near it."""
    return rough(lbfgs(rough.pull_back(density), np.zeros(len(rough.centre)), steps=60, gain=0.02).position)


def _search(markers: Markers, prior: Prior, beliefs: Beliefs, rng: np.random.Generator) -> tuple[Mode, Search]:
    narrow_peaks = prior.published and markers.transient.any()
    markers = replace(markers, n_states=64 if narrow_peaks else 32)
    n_starts = int(np.clip(2000 / markers.y.shape[1], 8, 24))
    guesses = first_guesses(markers.logs, n_starts, rng)
    starts = [prior.nearest(_start(markers, prior, beliefs, time, i, rng)) for i, time in enumerate(guesses)]
    with threads_if(markers.y.size > _WORTH_THREADS):
        modes = multistart_lbfgs(partial(prior.log_density, markers), starts, n_starts // 4, 20)
    times = [_times(markers, prior.values(mode.position)) for mode in modes]
    return modes[0], compare_orders(times, [mode.log_density for mode in modes], directed=beliefs.set_direction)


def _start(
    markers: Markers, prior: Prior, beliefs: Beliefs, time: Array, number: int, rng: np.random.Generator
) -> Array:
    """Curves for a guess of the times: for each gene, the best of a few onsets and directions."""
    levels, transient = markers.levels, markers.transient
    stated = np.nan_to_num(beliefs.strength[:, 0])
    centred = levels - levels.mean(axis=0)
    agreement = np.sign(stated) @ np.sign((time - 0.5) @ centred)
    if agreement < 0 or (agreement == 0 and number % 2):
        time = 1 - time
    onsets = np.linspace(0.15, 0.85, 8)
    since = time[:, None] - onsets
    shapes = np.stack([special.expit(12 * since), np.exp(-50 * since**2)])
    shapes -= shapes.mean(axis=1, keepdims=True)
    switch, peak = (shapes / (np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-9)).swapaxes(1, 2) @ centred
    best = np.where(transient, peak, np.abs(switch)).argmax(axis=0)
    direction = np.sign(switch[best, np.arange(len(best))])
    onset, slope = onsets[best], 10 * direction
    if number % 3 == 2:  # some starts trust the priors, and are left to chance where those say nothing
        expected = beliefs.switch_time[:, 0]
        onset = np.where(np.isnan(expected), rng.uniform(0.2, 0.8, len(best)), expected)
        slope = np.where(stated == 0, slope, stated)
    values = prior.fixed.copy()
    values[RATE] = np.where(transient, np.log(30 if prior.published else 5), slope / RATE_UNIT)
    values[ONSET] = special.logit(np.clip(onset, 0.05, 0.95))
    values[HEIGHT] = 0.2
    if not prior.published:
        values[BASELINE] = np.log(np.maximum(np.quantile(levels, 0.1, axis=0), 0.1))
        values[HEIGHT] = np.log(np.maximum(np.quantile(levels, 0.9, axis=0) - np.exp(values[BASELINE]), 0.2))
    return values


def _times(markers: Markers, values: Array) -> Array:
    return markers.weights(values) @ midpoints(markers.n_states)


def _narrowest(markers: Markers, values: Array) -> float:
    """The finest detail in time: the sd of the sharper cells' posteriors, or the width of the steepest curve."""
    sd = moments(replace(markers, n_states=MOST_STATES).weights(values))[1]
    with np.errstate(divide="ignore"):
        rate = RATE_UNIT * np.where(markers.transient, np.exp(values[RATE]), np.abs(values[RATE]))
        feature = np.where(markers.transient, 0.5 / np.sqrt(2 * rate), 0.7 / rate)
    return float(min(np.quantile(sd, 0.1), feature.min()))
