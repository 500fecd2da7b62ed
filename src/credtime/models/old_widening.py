"""How fits of formats 1 and 2, which have no `Calibration`, widen the intervals of the cells that they place."""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.engine.contract import State
from credtime.prepare.nuisance.depth import depth_columns


@dataclass(frozen=True)
class OldWidening:
    factor: float = 1.0
    depth_power: float = 0.0

    @classmethod
    def from_state(cls, state: State) -> "OldWidening":
        factor = state.get("crowding", state).get("widening", 1)
        return cls(float(factor), float(state.get("depth_power", 0)))

    def at(self, size: Array) -> Array:
        """The factor on the error of cells of these depths."""
        return self.factor * np.exp(-self.depth_power * depth_columns(size)[:, 0])
