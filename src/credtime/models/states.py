"""Metastable states (Campbell 2017, section 3.7): groups of cells that are ordered among each other but not within.

The thesis fits a Gaussian mixture to the first component of the consistency matrix, p(t_i < t_j). That component
piles up at both ends even where time runs evenly. A column's mean, the cell's expected rank, does not, and needs no
cells × cells matrix.
"""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np

from credtime.arrays import Array

MOST_STATES = 9

_MOST_CELLS = 2_000
_MOST_DRAWS = 200
_FEWEST_IN_STATE = 5
_BLUR = 0.015**2  # the least variance of a component, in ranks from 0 to 1
_DEEP_VALLEY = 0.25  # the density between two states, over that at the lower of their peaks


def expected_ranks(draws: Array) -> Array:
    """For cells × draws, the share of cells that come before each, averaged over the draws."""
    landmarks = np.linspace(0, len(draws) - 1, min(len(draws), _MOST_CELLS)).astype(int)
    # Spread along time, so that the landmarks' ranks stand for everyone's.
    landmarks = np.argsort(draws.mean(axis=1), kind="stable")[landmarks]
    n_draws = int(np.clip(2e7 / len(draws), 40, _MOST_DRAWS))
    columns = np.unique(np.linspace(0, draws.shape[1] - 1, n_draws).astype(int))
    total = np.zeros(len(draws))
    for column in columns:
        times, ties = np.unique(draws[landmarks, column], return_counts=True)
        total += np.interp(draws[:, column], times, np.cumsum(ties) - ties / 2)
    return total / (len(columns) * len(landmarks))


def boundaries(ranks: Array, n_states: int | None) -> Array:
    """The expected ranks at which one state ends and the next begins."""
    from scipy.signal import find_peaks

    sample = np.quantile(ranks, np.linspace(0, 1, min(len(ranks), _MOST_CELLS)), method="nearest")
    most = min(MOST_STATES, len(sample) // _FEWEST_IN_STATE, len(np.unique(sample)))
    sizes = [n_states] if n_states else range(1, most + 1)
    mixture = min((_mixture(sample, size) for size in sizes), key=lambda fit: fit.bic(sample[:, None]))
    grid = np.linspace(sample[0], sample[-1], 1000)
    if n_states:
        later = np.cumsum(mixture.predict_proba(grid[:, None])[:, np.argsort(-mixture.means_[:, 0])], axis=1)[:, :-1]
        centres = np.sort(mixture.means_[:, 0])
        between = (grid[:, None] >= centres[-2::-1]) & (grid[:, None] <= centres[:0:-1])
        return np.sort(grid[np.where(between, np.abs(later - 0.5), 1).argmin(axis=0)])
    # A mixture spends several components on one flat stretch, so states are parted only at valleys of its density.
    cuts = [-np.inf]
    for cut in grid[find_peaks(-mixture.score_samples(grid[:, None]), prominence=-np.log(_DEEP_VALLEY))[0]]:
        if min(np.sum((sample > cuts[-1]) & (sample <= cut)), np.sum(sample > cut)) >= _FEWEST_IN_STATE:
            cuts.append(cut)
    return np.array(cuts[1:])


def _mixture(sample: Array, size: int) -> Any:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    # Random numbers would be of no use in one dimension: start from the best split into runs.
    runs = np.split(sample, _split_points(sample, size))
    start = {
        "weights_init": np.array([len(run) / len(sample) for run in runs]),
        "means_init": np.array([[run.mean()] for run in runs]),
        "precisions_init": np.array([1 / (run.var() + _BLUR) for run in runs]),
    }
    mixture = GaussianMixture(size, covariance_type="spherical", reg_covar=_BLUR, init_params="random", random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return mixture.set_params(**start).fit(sample[:, None])


def _split_points(ordered: Array, size: int) -> list[int]:
    """Split sorted values, each time where that removes the most variance."""
    points = [0, len(ordered)]
    for _ in range(size - 1):
        gain = np.full(len(ordered), -1.0)
        for start, stop in pairwise(points):
            run, left = ordered[start:stop], np.arange(1, stop - start)
            gain[start + 1 : stop] = np.cumsum(run - run.mean())[:-1] ** 2 * len(run) / (left * (len(run) - left))
        points = sorted([*points, int(gain.argmax())])
    return points[1:-1]
