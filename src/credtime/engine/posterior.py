"""The forms that p(time | cell) takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from scipy.special import ndtri

from credtime.arrays import Array
from credtime.engine.grid import middles, quantiles
from credtime.numerics.circle import on_circle, phase


class Posterior(Protocol):
    """Each cell's distribution over time, given one version of the curves."""

    @property
    def fates(self) -> Array | None:
        """Cells × lineages."""

    @property
    def extras(self) -> Mapping[str, Array]:
        """Anything else by cell. Each is averaged over the versions that give it."""

    def mean(self) -> Array: ...

    def quantiles(self, levels: Array) -> Array:
        """The times at ``levels``, which are cells × draws."""


@dataclass(frozen=True)
class OnGrid:
    """A weight for each step of time, spread evenly within the step."""

    weights: Array  # cells × steps, float32
    edges: Array  # the time at which each step starts, and the last ends
    fates: Array | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)
    closed: bool = False

    def mean(self) -> Array:
        if self.closed:
            return phase(self.weights @ on_circle(middles(self.edges)))
        return self.weights @ middles(self.edges).astype(self.weights.dtype)

    def quantiles(self, levels: Array) -> Array:
        return quantiles(self.weights, levels, self.edges)


@dataclass(frozen=True)
class OnOwnGrid:
    """As `OnGrid`, with even steps that each cell has for itself, so that a sharp posterior needs few."""

    centre: Array  # the mean
    first: Array  # where the first step starts, from the mean
    step: Array
    weights: Array
    fates: Array | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)

    def mean(self) -> Array:
        return self.centre

    def quantiles(self, levels: Array) -> Array:
        return (self.centre + self.first)[:, None] + self.step[:, None] * quantiles(self.weights, levels)


@dataclass(frozen=True)
class Normal:
    centre: Array
    sd: Array
    fates: Array | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)

    def mean(self) -> Array:
        return self.centre

    def quantiles(self, levels: Array) -> Array:
        return self.centre[:, None] + self.sd[:, None] * ndtri(levels)
