"""Each cell averaged with its neighbours, which shows the shape that noise hides."""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.numerics.neighbours import nearest

FEWEST_NEIGHBOURS = 4
_NEIGHBOURS = 12
_CELLS_PER_NEIGHBOUR = 25  # in a small sample, neighbourhoods shrink
_SPECTRUM = 20  # with this many components, the last ones are noise


@dataclass(frozen=True)
class Neighbourhoods:
    scale: Array  # shrinks each component to the variance that it has beyond the noise
    before: Array  # cells × k: the neighbours before smoothing, which leave no hole that the cells do not have
    after: Array  # the same after one round of it
    smoothed: Array  # each cell's mean over its neighbours' neighbours
    noise: Array  # each cell's squared distance from there, once scaled

    @classmethod
    def of(cls, points: Array) -> "Neighbourhoods":
        """``points`` are principal components."""
        scale = _signal_scale(points.var(axis=0))
        k = int(np.clip(len(points) // _CELLS_PER_NEIGHBOUR, FEWEST_NEIGHBOURS, _NEIGHBOURS))
        before = nearest(points * scale, points * scale, k)
        once = means_over(points, before)
        after = nearest(once * scale, once * scale, k)
        smoothed = means_over(once, after)
        return cls(scale, before, after, smoothed, np.square((points - smoothed) * scale).sum(axis=1))

    @property
    def places(self) -> Array:
        """The smoothed cells, scaled."""
        return self.smoothed * self.scale


def means_over(values: Array, neighbours: Array) -> Array:
    return values.take(neighbours.T, axis=0).mean(axis=0)


def _signal_scale(variance: Array) -> Array:
    noise = variance[-5] if len(variance) >= _SPECTRUM else variance[-1] / 2
    return np.sqrt(np.clip(1 - noise / (variance + 1e-30), 0, 1)).astype(np.float32)
