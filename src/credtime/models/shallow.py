"""A shallow cell says less about its time than a deep one, though the genes' noise is fitted to all cells alike."""

import numpy as np

from credtime.arrays import Array
from credtime.data.coordinates import depth_columns
from credtime.data.standardised import Standardised

_PROBES = 8
_FLATTER = 1.5  # besides being noisier, the logs of few counts move less with time
_POISSON = 0.5  # the power where all noise is that of counting


def depth_power(data: Standardised, size: Array, information: Array, rng: np.random.Generator) -> float:
    """The power of depth with which the error of a cell's time falls. ``information`` is what each gene tells of time.

    Genes added up with random signs lose their signal and keep their noise.
    """
    log_size = depth_columns(size)[:, 0]
    if not np.ptp(log_size):
        return 0.0
    probes = data.times(np.sqrt(information)[:, None] * rng.choice([-1.0, 1.0], (len(information), _PROBES)))
    log_sd, centred = np.log(np.mean(probes**2, axis=1) + 1e-30) / 2, log_size - log_size.mean()
    return float(np.clip(-_FLATTER * (centred @ log_sd) / (centred @ centred + 1), 0, _POISSON))


def by_depth(size: Array, power: float) -> Array:
    """The factor on each cell's error."""
    return np.exp(-power * depth_columns(size)[:, 0])
