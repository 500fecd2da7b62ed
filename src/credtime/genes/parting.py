"""When a gene starts to be higher on one side than on the others."""

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.null import Z_95
from credtime.genes.levels import Levels
from credtime.genes.stages import Stages

_STARTS = np.linspace(-0.2, 0.95, 24)  # along a side's own stretch, which may begin after a gene has parted
_LENGTHS = np.array([0.1, 0.25, 0.5, 1.2])
_SURE = 3.0  # standard errors, for a look after every step
_MISFIT = 0.1  # of a gap: no rise has just the shape of a ramp


def onsets(levels: Levels, stages: Stages, blur: float) -> Array:
    """(Onset, lower, upper) × genes. ``blur`` is the sd of a cell's time.

    The onset is the posterior median of the foot of a ramp, fitted to the gap up to its peak. The upper limit is a time
    by which the cells themselves show the gap.
    """
    both, variances = levels.stabilised(stages.steps)
    gap, variance = both[:, 0] - both[:, 1], variances.sum(axis=1)
    edges = stages.step_times
    time = levels.bulk.bins.time @ stages.steps[:, 0]
    length = max(edges[-1] - edges[0], 1e-9)
    peak = (gap - np.sqrt(variance)).argmax(axis=1)
    rising = np.arange(len(time)) <= peak[:, None]
    height = gap[np.arange(len(gap)), peak, None]
    weight = rising / (variance + (_MISFIT * height) ** 2)
    lower, middle, upper = edges[0] + length * _foot(gap, weight, (time - edges[0]) / length)

    shown = edges[1:][np.minimum(_first_sure(gap, variance), peak)]
    own = stages.own
    first_seen = own.time[(levels.bulk.detected[:, own.rows] > 0).argmax(axis=1)]
    onset = np.clip(np.maximum(middle, first_seen), edges[0], np.maximum(shown, first_seen))
    return np.array([onset, np.minimum(lower, onset) - Z_95 * blur, np.maximum(np.maximum(upper, shown), onset)])


def _foot(gap: Array, weight: Array, place: Array) -> Array:
    """(2.5%, 50%, 97.5%) × genes of the place at which a straight or a bent ramp leaves zero."""
    ramps = np.clip((place - _STARTS[:, None]) / _LENGTHS[:, None, None], 0, 1)
    ramps = np.concatenate([ramps, ramps**2]).reshape(-1, len(place)).T.astype(np.float32)
    products = np.maximum((gap * weight).astype(np.float32) @ ramps, 0)
    explained = products * (products / (weight.astype(np.float32) @ ramps**2 + np.float32(1e-30)))
    likelihood = np.exp(np.maximum(explained - explained.max(axis=1, keepdims=True), -60) / 2)
    below = likelihood.reshape(len(gap), -1, len(_STARTS)).sum(axis=1).cumsum(axis=1)
    at = [(below >= share * below[:, -1:]).argmax(axis=1) for share in (0.025, 0.5, 0.975)]
    return _STARTS[np.array(at)] + np.array([[-1], [0], [1]]) * (_STARTS[1] - _STARTS[0])


def _first_sure(gap: Array, variance: Array) -> Array:
    """The first step that is clearly above zero, alone or with all before it. The last, if none is."""
    is_sure = (gap > _SURE * np.sqrt(variance)) | (gap.cumsum(axis=1) > _SURE * np.sqrt(variance.cumsum(axis=1)))
    is_sure[:, -1] = True
    return is_sure.argmax(axis=1)
