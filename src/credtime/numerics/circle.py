"""Times on a loop, which run from 0 to 1 and then start again."""

import numpy as np

from credtime.arrays import Array


def on_circle(time: Array) -> Array:
    """As complex numbers of length 1, which can be averaged."""
    return np.exp(2j * np.pi * time.astype(np.float64))


def phase(point: Array) -> Array:
    """The inverse of `on_circle`, on [0, 1)."""
    return np.angle(point) / (2 * np.pi) % 1


def wrapped(difference: Array) -> Array:
    """A difference between two times, taken the shorter way round: from −0.5 to 0.5."""
    return (difference + 0.5) % 1 - 0.5
