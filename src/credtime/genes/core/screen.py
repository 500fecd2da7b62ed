"""Any number of conditions against a control: which cells are whose, and what the replicates are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credtime.arrays import Array

FEWEST_IN_A_CONDITION = 10


@dataclass(frozen=True)
class Screen:
    """A sample is the cells of one replicate under one label. Numbers follow the names, not the order of the cells."""

    names: tuple[str, ...]  # of the conditions; the first is the control
    sample: Array  # cells; −1 for a cell with no condition
    condition_of_sample: Array  # in rising order, so the control's samples come first
    label_of_sample: Array  # the same, but that each of several control labels has a number of its own
    replicate_of_sample: Array  # the donor or guide; all 0 where there are none
    is_moved: Array | None = None  # the cells in a new state, which count at the place that they left from

    @cached_property
    def condition(self) -> Array:
        """Of each cell: 0 for the control, and −1 for none."""
        return np.append(self.condition_of_sample, -1)[self.sample]

    @property
    def has_replicates(self) -> bool:
        """Whether some condition has two samples, so that their scatter can be measured."""
        return len(self.condition_of_sample) > len(self.names)

    @property
    def is_paired(self) -> bool:
        """Whether replicates are shared between the control and the conditions, as donors may be and guides are not."""
        of_control = self.condition_of_sample == 0
        shared = np.intersect1d(self.replicate_of_sample[of_control], self.replicate_of_sample[~of_control])
        return len(shared) > 1
