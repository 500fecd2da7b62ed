"""Weibull survival times, S(t) = exp(−(t / scale)^shape), and what they imply for censored patients.

Censored times are imputed from the Weibull alone. Letting expression inform them too, as the thesis does, turns any
structure in the genes into an apparent effect of survival.
"""

from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.engine.grid import midpoints
from credtime.fit import central_interval

_N_SHAPES = 400
_N_DRAWS = 400


class Weibull(NamedTuple):
    """Draws from the posterior."""

    shape: Array
    scale: Array


class Imputed(NamedTuple):
    log_mean: Array  # E[log t]
    median: Array
    lower: Array
    upper: Array


def fit_weibull(time: Array, event: Array, random: np.random.Generator) -> Weibull:
    """Exact draws. The rate, with its scale-free prior, is integrated out, and log shape ~ N(0, 1) is on a grid."""
    unit = time.max()
    logs, counts = np.unique(np.log(time[time > 0] / unit), return_counts=True)
    n_events, log_events = event.sum(), np.log(time[event] / unit).sum()

    def exposure(shapes: Array) -> Array:
        return np.array([counts @ np.exp(shape * logs) for shape in shapes])

    low, high = -4.0, 4.0
    for _ in range(2):  # the second grid covers only where the first found mass
        grid = np.linspace(low, high, _N_SHAPES)
        density = n_events * (grid - np.log(exposure(np.exp(grid)))) + np.exp(grid) * log_events - grid**2 / 2
        mass = np.flatnonzero(density > density.max() - 15)
        low, high = grid[max(mass[0] - 1, 0)], grid[min(mass[-1] + 1, _N_SHAPES - 1)]
    weights = np.exp(density - density.max())
    shape = np.exp(random.choice(grid, _N_DRAWS, p=weights / weights.sum()))
    log_rate = np.log(random.gamma(n_events, 1 / exposure(shape)))
    return Weibull(shape, unit * np.exp(np.minimum(-log_rate / shape, 200)))


def impute(weibull: Weibull, time: Array, event: Array, limit: Array) -> Imputed:
    """Each true time: as seen for an event, and otherwise a Weibull cut to between ``time`` and ``limit``."""
    result = np.tile(np.where(event, time, 1.0), (4, 1))
    result[0] = np.log(result[0])
    # Patients often share a time and a limit. As complex numbers, the distinct pairs take one sort to find.
    cases, which = np.unique(time[~event] + 1j * np.minimum(limit[~event], 1e300), return_inverse=True)
    levels = midpoints(len(weibull.shape))  # the draws are in random order, so this is a Latin hypercube
    parts = []
    for part in np.array_split(cases, len(cases) // 1024 + 1):
        with np.errstate(over="ignore"):
            start, stop = ((bound[:, None] / weibull.scale) ** weibull.shape for bound in (part.real, part.imag))
        hazard = start - np.log1p(levels * np.expm1(start - stop))
        logs = np.log(weibull.scale) + np.log(hazard + 1e-300) / weibull.shape
        parts.append([logs.mean(axis=1), np.exp(np.median(logs, axis=1)), *np.exp(central_interval(logs))])
    result[:, ~event] = np.concatenate(parts, axis=1)[:, which]
    result[1:] = np.clip(result[1:], time, np.where(event, time, limit))
    return Imputed(*result)


def kaplan_meier(time: Array, event: Array) -> tuple[Array, Array]:
    """The times of the events, and the share surviving just after each."""
    at, deaths = np.unique(time[event], return_counts=True)
    return at, np.cumprod(1 - deaths / (len(time) - np.searchsorted(np.sort(time), at)))
