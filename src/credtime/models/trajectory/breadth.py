"""How many genes follow a direction in the cells' coordinates.

Where the cells are little more than a Gaussian cloud, neither the graph nor the likelihood can tell the trajectory
from a nuisance module. The genes can: a process moves many a little, and a module a few a lot.
"""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.numerics.limits import MOST_ROUNDS
from credtime.numerics.ranks import ranks
from credtime.numerics.whitening import orthonormal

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
        axes = np.eye(self.correlation.shape[1])[:, :_TRIALS]
        for _ in range(MOST_ROUNDS):
            axes = self.correlation.T @ np.sign(self.correlation @ axes)
            axes /= np.linalg.norm(axes, axis=0) + 1e-30
        return self.unit @ axes[:, np.abs(self.correlation @ axes).sum(axis=0).argmax()]

    def along(self, time: Array) -> float:
        """In proportion to the genes' mean multiple correlation with a cubic in this order."""
        basis = orthonormal(spline_basis(ranks(time), 4))
        return float(np.linalg.norm(self.correlation @ (self.unit.T @ basis), axis=1).mean())
