"""How many genes follow a direction in the cells' coordinates.

Where the cells are little more than a Gaussian cloud, neither the graph nor the likelihood can tell the trajectory
from a nuisance module. The genes can: a process moves many a little, and a module a few a lot.
"""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array

_TRIALS = 5


@dataclass(frozen=True)
class Breadth:
    unit: Array  # cells × principal axes, at unit variance
    correlation: Array  # genes × principal axes

    @classmethod
    def of(cls, points: Array, genes: Array) -> "Breadth":
        unit = (points / points.std(axis=0)).astype(np.float32)
        return cls(unit, genes.T @ unit / (len(unit) * genes.std(axis=0)[:, None] + 1e-12))

    def broadest(self) -> Array:
        """Scores on the axis with the largest sum of absolute correlations: Thurstone's first centroid factor."""
        return self.unit @ _centroid(self.correlation)


def _centroid(correlation: Array) -> Array:
    trials = np.eye(correlation.shape[1])[:, :_TRIALS]
    for _ in range(15):
        trials = correlation.T @ np.sign(correlation @ trials)
        trials /= np.linalg.norm(trials, axis=0) + 1e-30
    return trials[:, np.abs(correlation @ trials).sum(axis=0).argmax()]
