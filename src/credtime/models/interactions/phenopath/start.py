"""Where PhenoPath starts, and the modules that keep it from sliding onto a stronger trend."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from credtime.arrays import Array
from credtime.models.interactions.conditions import Starters
from credtime.models.interactions.phenopath.fit import Columns
from credtime.models.interactions.process import N_AXES, Trends, find_process, has_room_for_modules
from credtime.models.interactions.regression import (
    Axes,
    features,
    least_squares,
    module_loadings,
    moments_at,
    regressed,
)
from credtime.numerics.ranks import ranks

_RIVALS = 3


class Start(NamedTuple):
    times: Array  # cells × dimensions
    rivals: Array  # scores on the next strongest trends
    modules: Axes | None


def leading_start(few: Starters, columns: Columns, n_dimensions: int, seed: int) -> Start:
    """The capture time and then the leading PCs, as in the thesis."""
    capture = columns.capture
    count = min(n_dimensions - capture.shape[1] + _RIVALS, min(few.data.shape) - 1)
    scores = np.hstack([capture, few.data.leading(count, seed, capture if capture.size else None, spare=_RIVALS)])
    return Start(scores[:, :n_dimensions], scores[:, n_dimensions:], None)


def among_trends(start: Start, few: Starters, columns: Columns, seed: int) -> Start:
    """Where other trends come near the first PC, start from the process, and take the others as modules."""
    data, scores = few.data, np.hstack([start.times, start.rivals])
    if not has_room_for_modules(data) or not Trends.of(data, scores).is_contested(columns.terms, few.root):
        return start
    trends = Trends.of(data, data.leading(N_AXES, seed))
    # On a straight line, so that no module lies along the direction from which time is read.
    time = trends.scores @ regressed(trends.scores, find_process(trends, few, seed).time)
    time /= time.std()
    bends = legvander(2 * ranks(time) - 1, 3)[:, 2:]
    moments = moments_at(data, features(columns.terms, np.column_stack([time, bends])))
    coefficients, noise, _ = least_squares(moments)
    modules = module_loadings(Axes.of(data, trends.loadings), moments, coefficients, 1 / noise)[0]
    return Start(time[:, None], scores, Axes.along(data, modules / noise[:, None]))
