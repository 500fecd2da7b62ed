"""Switches on a cycle, where a gene comes on, stays on for some share of the turn and goes off again."""

import numpy as np

from credtime.arrays import Array
from credtime.engine.grid import midpoints, quantiles
from credtime.genes.core.columns import Columns
from credtime.genes.core.null import LEVEL
from credtime.genes.core.times import N_DRAWS
from credtime.genes.switches.dictionary import Dictionary
from credtime.genes.switches.onset import Spread
from credtime.genes.switches.sigmoid import GENTLEST, STEEPEST, Problem, Sigmoids, unit_sigmoids
from credtime.genes.switches.sums import Track

_SLOPES, _DUTIES, _ONSETS = np.geomspace(10, 240, 6), np.arange(2, 15) / 16, midpoints(48)
_LEAST_LOGIT = 1.5
_LEVELS = np.array([LEVEL / 2, 1 - LEVEL / 2])


def fit_ring(dictionary: Dictionary, track: Track, genes: Array) -> tuple[Sigmoids, Spread, Columns]:
    """The best curve of the median slope on a grid, over which the posterior is flat."""
    problem = Problem.of(track, track.sums(genes), dictionary.form)
    slope, duty, onset = (x.ravel() for x in np.meshgrid(_SLOPES, _DUTIES, _ONSETS, indexing="ij"))
    curves = unit_sigmoids(track.knots, onset, slope, True, duty)
    # Only in a curve that gets well on and well off is the onset half way.
    curves[slope * np.tan(np.pi * np.minimum(duty, 1 - duty) / 2) < 2 * np.pi * _LEAST_LOGIT] = 0
    diagonal, beside = problem.bands[0]
    norms = curves**2 @ diagonal + 2 * (curves * np.roll(curves, -1, axis=1)) @ beside
    norms = np.sqrt(np.maximum(norms - np.square(curves @ problem.overlap[0].T).sum(axis=1), 1e-6))
    scores = np.maximum(problem.sums.astype(np.float32) @ (curves.T / norms).astype(np.float32), 0)
    explained = scores**2
    most = explained.max(axis=1, keepdims=True)
    variance = np.maximum(problem.squares[:, None] - most, 1e-6 * most + 1e-30) / max(track.residual_df - 4, 1)
    weight = np.exp(np.maximum((explained - most) / (2 * variance).astype(np.float32), -60))
    weight *= curves.any(axis=1)
    weight = weight.reshape(len(genes), len(_SLOPES), len(_DUTIES), len(_ONSETS))

    rows = np.arange(len(genes))
    steps = _quantiles(weight.sum(axis=(2, 3)), np.append(_LEVELS, 0.5))
    median = np.minimum(steps[:, 2].astype(int), len(_SLOPES) - 1)
    of_median = explained.reshape(len(genes), len(_SLOPES), -1)[rows, median]
    best = median * of_median.shape[1] + of_median.argmax(axis=1)
    height = scores[rows, best] / norms[best]
    baseline = (problem.total - height * (curves @ problem.weights[0])[best]) / problem.n_cells
    squares = np.maximum(problem.squares - explained[rows, best], 1e-30)
    fit = Sigmoids(onset[best], slope[best], height, baseline, squares)

    # The circle is cut opposite the estimate. The grid's steps, of the onset and of the duty, add to the doubt.
    start = best % len(_ONSETS) - len(_ONSETS) // 2
    by_onset = np.take_along_axis(weight.sum(axis=(1, 2)), (start[:, None] + np.arange(len(_ONSETS))) % len(_ONSETS), 1)
    onsets = (start[:, None] + _quantiles(by_onset, np.append(_LEVELS, midpoints(N_DRAWS)))) / len(_ONSETS)
    onsets[:, :2] += np.array([-1, 1]) / len(_ONSETS)
    limits = np.append(np.append(GENTLEST, _SLOPES), STEEPEST)
    slopes = np.column_stack([limits[steps[:, 0].astype(int)], limits[np.ceil(steps[:, 1]).astype(int) + 1], fit.slope])
    # As if the shape were known, and half as much again since it is not.
    change_sd = 1.5 * np.ptp(curves, axis=1)[best] * np.sqrt(variance[:, 0]) / norms[best]
    noise = squares / max(track.n_cells, 1)
    columns = {"on_for": duty[best], "sigma2": noise, "loglik": -track.n_cells / 2 * (np.log(2 * np.pi * noise) + 1)}
    return fit, Spread(onsets, slopes, change_sd, fit.onset), columns


def _quantiles(weight: Array, levels: Array) -> Array:
    return quantiles(weight / weight.sum(axis=1, keepdims=True), np.tile(levels, (len(weight), 1)))
