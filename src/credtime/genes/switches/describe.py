"""Each gene's switch, with its intervals, in the user's units."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import logit

from credtime.arrays import Array
from credtime.engine.grid import midpoints
from credtime.genes.core.columns import Columns, joined
from credtime.genes.core.data import GeneData
from credtime.genes.core.null import Z_95
from credtime.genes.core.times import N_DRAWS
from credtime.genes.switches.dictionary import Dictionary
from credtime.genes.switches.onset import Spread, at_median_slope, extremes, fit_spread
from credtime.genes.switches.sigmoid import STEEPEST, Form, Problem, Sigmoids
from credtime.genes.switches.sums import Track
from credtime.prepare.nuisance.depth import mean_thinned_log
from credtime.runtime.machine import in_parallel

_UNCANCELLED = 0.15
_LARGEST_FOLD = 25  # a gene that is wholly off has no midpoint as a logarithm
_LOGISTIC_SD = np.pi / np.sqrt(3)
_EDGE = 0.02  # of the range of time
_MEANS = np.geomspace(1e-4, 1e7, 220)

Fitter: TypeAlias = Callable[[Dictionary, Track, Array], tuple[Sigmoids, Spread, Columns]]


def fit_switches(data: GeneData, tracks: Sequence[Track], form: Form, fitter: Fitter, seed: int) -> Columns:
    """Fit and describe each gene's sigmoid. ``fitter`` takes the positions of some of a track's genes."""

    def of_chunk(dictionary: Dictionary, track: Track, genes: Array) -> tuple[Array, Columns]:
        fit, spread, noise = fitter(dictionary, track, genes)
        change = _change(data, track.n_cells, fit, spread, form, noise.get("on_for", 0.5))
        if "on_for" in noise:
            noise["on_for"] = noise["on_for"] * data.times.span
        return genes, change | _describe(data, track, fit, spread, form, data.keys[genes] + np.uint64(seed)) | noise

    def of_track(track: Track) -> list[tuple[Array, Columns]]:
        dictionary = Dictionary.of(track.knots, form).normalised(Problem.of(track, track.sums(track.genes[:1]), form))
        return list(in_parallel(partial(of_chunk, dictionary, track), track.chunks()))

    return joined(len(data.genes), [part for parts in in_parallel(of_track, tracks) for part in parts])


def fit_gaussian(dictionary: Dictionary, track: Track, genes: Array) -> tuple[Sigmoids, Spread, Columns]:
    problem = Problem.of(track, track.sums(genes), dictionary.form)
    scores = dictionary.scores(problem)
    best = dictionary.polished(problem, scores)
    spread = fit_spread(problem, best, dictionary.on_grid(scores, best), best.squares / max(track.residual_df - 3, 1))
    fit = at_median_slope(problem, best, spread)
    variance = fit.squares / max(track.n_cells, 1)
    return fit, spread, {"sigma2": variance, "loglik": -track.n_cells / 2 * (np.log(2 * np.pi * variance) + 1)}


def _change(data: GeneData, n_cells: int, fit: Sigmoids, spread: Spread, form: Form, duty: Array | float) -> Columns:
    """From the first cells to the last, or on a cycle from off to on: a log fold change, unless the values are logs."""
    first, last = fit.at(extremes(fit, form, duty), form.periodic, duty).T
    low, high = np.minimum(first, last), np.maximum(first, last)
    sign = np.where((last >= first) | form.periodic, 1, -1)
    if data.scale == "log":
        return {"effect": high - low, "down": spread.change_sd, "up": spread.change_sd, "top": high, "sign": sign}
    step = np.array([-1, 0, 1])[:, None] * Z_95 * spread.change_sd / np.sqrt(2)
    low, high = (np.log(np.maximum(np.interp(x + step, _logged(data), _MEANS), 2 / n_cells)) for x in (low, high))
    down, up = np.hypot(high[1] - high[0], low[2] - low[1]), np.hypot(high[2] - high[1], low[1] - low[0])
    return {"effect": high[1] - low[1], "down": down / Z_95, "up": up / Z_95, "top": high[1], "sign": sign}


def _describe(data: GeneData, track: Track, fit: Sigmoids, spread: Spread, form: Form, keys: Array) -> Columns:
    """The columns of the table, and under ``"draws"`` joint draws of the switch times."""
    times = data.times
    onset = fit.onset
    steepness = np.abs(fit.slope)
    origin = times.origin + times.span * track.start
    span = times.span * track.length
    below = np.maximum(onset - spread.onset[:, 0], 0)
    above = np.maximum(spread.onset[:, 1] - onset, 0)
    gentlest, steepest = np.minimum(spread.slope[:, 0], steepness), np.maximum(spread.slope[:, 1], steepness)
    draws = _shuffled(spread.onset[:, 2:], keys)
    earliest = latest = np.zeros(len(onset))
    if data.scale != "log" and form.baseline and not form.periodic:
        earliest, latest = _midpoint_range(data, fit)
        draws += np.where(fit.height > 0, earliest, latest)[:, None]
        # From logs to counts: in one draw, the scale is the same for every gene.
        draws += np.outer(np.sign(fit.height) * (latest - earliest), midpoints(N_DRAWS))
    if times.draws is not None:
        shifts, blur = (x / track.length for x in times.draw_errors(track.fold, track.start + track.length * onset))
        # Where cells thin out, errors in their times do not cancel, and carry the switch a part of their size.
        moved = Z_95**2 * ((shifts**2).mean(axis=1) + (_UNCANCELLED * blur) ** 2)
        below, above = np.sqrt(below**2 + moved), np.sqrt(above**2 + moved)
        draws += shifts
        # Error in the cells' times flattens a switch, so the true one may be steeper than any that fits.
        width = np.maximum(steepest**-2.0 - (blur / _LOGISTIC_SD) ** 2, STEEPEST**-2.0)
        steepest = np.maximum(width**-0.5, steepest)
    lower = onset + earliest - below
    upper = onset + latest + above
    if form.periodic:  # report the switch that turns the gene on
        turned = (onset + 0.5 * (fit.height < 0)) % 1 - onset
        onset = onset + turned
        lower = lower + turned
        upper = upper + turned
        draws = draws + turned[:, None]
    elif form.baseline:
        lower = np.maximum(lower, 0)
        upper = np.minimum(upper, 1)
    flipped = (fit.height < 0) & form.baseline
    sign = np.sign(fit.slope) * np.where(flipped & (not form.periodic), -1, 1) / span
    return {
        "t0": origin + span * onset,
        "t0_lower": origin + span * lower,
        "t0_upper": origin + span * upper,
        "t0_outside": (np.abs(onset - 0.5) > 0.5 - _EDGE) & (not form.periodic),
        "k": sign * steepness,
        "k_lower": np.minimum(sign * gentlest, sign * steepest),
        "k_upper": np.maximum(sign * gentlest, sign * steepest),
        "k_median": sign * spread.slope[:, 2],
        "mu0": np.where(flipped, -fit.height, fit.height) / 2,
        "baseline": fit.baseline + fit.height * flipped,
        "draws": origin + span * draws,
    }


def _shuffled(draws: Array, keys: Array) -> Array:
    """Each row in an order of its own, which follows from its key."""
    lots = pd.util.hash_array((keys[:, None] + np.arange(draws.shape[1], dtype=np.uint64)).ravel())
    return np.take_along_axis(draws, lots.reshape(draws.shape).argsort(axis=1), axis=1)


def _logged(data: GeneData) -> Array:
    """The mean of the logged values at each of `_MEANS`."""
    return mean_thinned_log(_MEANS) if data.thinned else np.log1p(_MEANS)


def _midpoint_range(data: GeneData, fit: Sigmoids) -> tuple[Array, Array]:
    """How much earlier and later than the onset the mean is half way, as a logarithm and as a count.

    A logged count is a log where counts are high and is nearly linear where they are low, and nothing in the data says
    on which scale a gene's course is symmetric.
    """
    means = _MEANS
    logged = _logged(data)
    low, high = np.minimum(fit.baseline, fit.baseline + fit.height), np.maximum(fit.baseline, fit.baseline + fit.height)
    top = np.interp(high, logged, means)
    bottom = np.maximum(np.interp(low, logged, means), top / _LARGEST_FOLD)
    levels = np.interp(np.log([bottom, np.sqrt(bottom * top), (bottom + top) / 2, top]), np.log(means), logged)
    share = np.clip((levels[1:3] - levels[0] + 1e-12) / (levels[3] - levels[0] + 2e-12), 0.05, 0.95)
    shifts = logit(share) * np.sign(fit.height) / fit.slope
    return np.minimum(shifts.min(axis=0), 0), np.maximum(shifts.max(axis=0), 0)


def switch_curves(table: pd.DataFrame, time: Array, period: float | None) -> Array:
    """Genes × times: the mean that the rows of a table stand for."""
    unit = period or 1.0
    onset, slope, half, baseline = (table[name].to_numpy(float) for name in ("t0", "k", "mu0", "baseline"))
    duty = table["on_for"].to_numpy(float) / unit if "on_for" in table else 0.5
    return Sigmoids(onset / unit, slope * unit, 2 * half, baseline, slope).at(time / unit, bool(period), duty)
