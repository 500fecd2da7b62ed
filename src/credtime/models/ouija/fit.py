"""The posterior of Ouija's curves: many starts, then NUTS, or a Gaussian where that is checked and far cheaper."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from credtime.arrays import Array
from credtime.engine import nuts
from credtime.engine.grid import midpoints
from credtime.engine.optimise import Gaussian, Peak, climb, climb_many, draw_checked, laplace
from credtime.engine.orders import MOST_STATES, Search, compare_orders, first_guesses, moments, states_for
from credtime.models.ouija.kernels import BASELINE, HEIGHT, ONSET, RATE, RATE_UNIT
from credtime.models.ouija.model import Markers, mirrored
from credtime.models.ouija.prior import Beliefs, Prior
from credtime.progress import step

N_CHAINS = 4

_SEARCH_CELLS = 384
_SEARCH_STATES = 24
_WORST_MISFIT = 0.25
# The work of one gradient is cells × genes × states.
_SMALL_WORK = 3e5
_MOST_NUTS_WORK = 2e6
_FEWEST_NUTS_CELLS = 1024


@dataclass(frozen=True)
class Curves:
    values: Array  # chain × draw × row × gene
    n_states: int  # enough to place a cell
    n_cells: int  # that were learnt from
    search: Search
    divergences: int = 0
    misfit: float | None = None  # of the Gaussian, where that was used


def fit_curves(markers: Markers, beliefs: Beliefs, rng: np.random.Generator) -> Curves:
    """Sample the curves. The cells must be in random order, because the first ones serve as a subsample."""
    prior = Prior.of(markers.family, markers.transient, beliefs)
    with step("Searching for the best order"):
        peak, search = _search(markers.take(slice(_SEARCH_CELLS)), prior, beliefs, rng)
    with step("Sampling the curves"):
        spread = _narrowest(markers.take(slice(_SEARCH_CELLS)), prior.values(peak.position))
        markers = replace(markers, n_states=states_for(1.5 * spread))
        values, n_cells, divergences, misfit = _sample(markers, prior, peak.position, rng)
    if not beliefs.set_direction:  # with little signal, a chain can cross to the mirror image
        best = prior.values(peak.position)
        backwards = (values * (best - mirrored(best, markers.transient))).sum(axis=(2, 3)) < 0
        values[backwards] = mirrored(values[backwards], markers.transient)
    return Curves(values, states_for(0.75 * spread), n_cells, search, divergences, misfit)


def _sample(
    markers: Markers, prior: Prior, position: Array, rng: np.random.Generator
) -> tuple[Array, int, int, float | None]:
    n_cells, n_genes = markers.y.shape
    work = n_genes * markers.n_states
    if n_cells * work > _SMALL_WORK:
        ordered, fitted = _settle(markers, prior, position, rng)
        draws, misfit = draw_checked(partial(prior.log_density, ordered), fitted, 400, rng)
        if misfit < _WORST_MISFIT:
            return _values(prior, draws.reshape(N_CHAINS, -1, len(position))), n_cells, 0, misfit
    n_cells = min(n_cells, max(int(_MOST_NUTS_WORK / work), _FEWEST_NUTS_CELLS))
    if n_cells * work <= _SMALL_WORK or n_cells < len(markers.y):
        ordered, fitted = _settle(markers.take(slice(n_cells)), prior, position, rng)
    if n_cells * work <= _SMALL_WORK:  # the mended models have the narrower corners, and need shorter steps
        effort = nuts.Effort(50, 125, 6, 0.8 if prior.published else 0.9)
    else:
        effort = nuts.Effort(40, 60, 5) if n_cells * work <= _MOST_NUTS_WORK else nuts.Effort(25, 25, 4)
    starts = list(0.5 * rng.standard_normal((N_CHAINS, len(position))))
    density = fitted.pull_back(partial(prior.log_density, ordered))
    chains = nuts.sample(density, starts, effort, int(rng.integers(2**62)))
    return _values(prior, fitted(chains.draws)), n_cells, chains.divergences, None


def _values(prior: Prior, draws: Array) -> Array:
    return np.array([[prior.values(free) for free in chain] for chain in draws])


def _settle(markers: Markers, prior: Prior, position: Array, rng: np.random.Generator) -> tuple[Markers, Gaussian]:
    """The cells in order of time, which speeds the gradient, and the Gaussian at their peak."""
    ordered = markers.take(np.argsort(_times(markers, prior.values(position)), kind="stable"))
    density = partial(prior.log_density, ordered)
    table = np.flatnonzero(prior.gene >= 0).reshape(-1, markers.y.shape[1]).T
    fitted = laplace(density, position, table, rng)
    for _ in range(3):
        before = density(fitted.centre)[0]
        top = climb(fitted.pull_back(density), np.zeros(len(position)), steps=60, gain=0.02)
        if top.height < before + 2:
            return ordered, replace(fitted, centre=fitted(top.position))
        fitted = laplace(density, fitted(top.position), table, rng)
    return ordered, fitted


def _search(markers: Markers, prior: Prior, beliefs: Beliefs, rng: np.random.Generator) -> tuple[Peak, Search]:
    narrow_peaks = prior.published and markers.transient.any()
    markers = replace(markers, n_states=2 * _SEARCH_STATES if narrow_peaks else _SEARCH_STATES)
    n_starts = int(np.clip(2000 / markers.y.shape[1], 8, 24))
    logs = np.log1p(markers.levels / 0.5)
    guesses = first_guesses(logs, n_starts, rng)
    starts = [prior.nearest(_start(markers, prior, beliefs, time, i, rng)) for i, time in enumerate(guesses)]
    peaks = climb_many(partial(prior.log_density, markers), starts, n_starts // 4, 20)
    times = [_times(markers, prior.values(peak.position)) for peak in peaks]
    return peaks[0], compare_orders(times, [peak.height for peak in peaks], directed=beliefs.set_direction)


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
