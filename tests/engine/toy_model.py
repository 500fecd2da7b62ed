"""The least that a model can be: all of it is here, and one line registers it."""

from dataclasses import dataclass, replace

import numpy as np

from credtime.engine.contract import Fitted, Model
from credtime.engine.posterior import Normal
from credtime.runtime.blocks import dense


@dataclass(frozen=True)
class FittedAxis(Fitted):
    genes_seen: np.ndarray
    mean: np.ndarray
    axis: np.ndarray
    noise: float

    def posterior(self, cells):
        yield Normal((dense(cells.matrix) - self.mean) @ self.axis, np.full(len(cells), self.noise))

    def reversed(self):
        return replace(self, axis=-self.axis)

    def to_state(self):
        return dict(vars(self))


@dataclass(frozen=True)
class Axis(Model):
    """Order cells along the first principal component."""

    caution: float = 1.0

    def fit(self, cells, hints, rng):
        values = dense(cells.matrix)
        _, strength, axes = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
        noise = self.caution * np.median(strength) / np.sqrt(len(cells))
        return FittedAxis(cells.visible, values.mean(axis=0), axes[0], noise)

    @classmethod
    def restore(cls, state):
        return FittedAxis(state["genes_seen"], state["mean"], state["axis"], state["noise"])
