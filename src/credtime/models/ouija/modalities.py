"""Markers that were measured in another way than the genes, such as proteins (thesis chapter 6).

All modalities share each cell's time. Each has its own kind of noise, its own depth and its own pooled priors.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.models.ouija.model import Family

FEWEST_FOR_DEPTH = 10
_DROPOUTS = 0.05  # the share of zeros from which they are a kind of value of their own


class Measured(NamedTuple):
    """Where one further modality is found, and how it is read. It holds nothing by cell."""

    name: str
    table: str  # its key in ``obsm``, or "" for features of the main matrix
    features: Sequence[str]  # all of them, which give the depth
    markers: Array  # positions among those
    family: Family
    typical_depth: float  # 0 where the depth is not known

    @classmethod
    def of(cls, name: str, table: str, features: Sequence[str], markers: Array, values: Array) -> "Measured":
        """From the values of all its features in all cells."""
        if values.min() >= 0 and np.array_equal(values, np.rint(values)):
            depth = float(np.median(_depth(values))) if len(features) >= FEWEST_FOR_DEPTH else 0.0
            return cls(name, table, features, markers, "counts", depth)
        has_dropouts = values.min() >= 0 and np.mean(values[:, markers] == 0) > _DROPOUTS
        return cls(name, table, features, markers, "hurdle" if has_dropouts else "continuous", 0.0)

    def by_cell(self, values: Array) -> Array:
        """The markers' values, and then the cell's depth."""
        size = _depth(values) / self.typical_depth if self.typical_depth else np.ones(len(values))
        return np.column_stack([values[:, self.markers], size]).astype(np.float32)


def _depth(counts: Array) -> Array:
    """The geometric mean, as in a centred log ratio. A total would follow the few most abundant proteins."""
    return np.exp(np.log1p(counts).mean(axis=1))
