"""Bins pooled further: into the end of a lineage, or into a sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.families import Precision
from credtime.genes.core.pseudobulk import Pseudobulk


@dataclass(frozen=True)
class Pools:
    """Results are genes × pools, and 0 for an empty pool."""

    bulk: Pseudobulk
    member: Any  # bins × pools of 0 and 1, dense or sparse
    weight: Array | None = None  # genes × bins; by default each bin counts by its depth

    @cached_property
    def _weight(self) -> Array:
        return 1 / self.bulk.precision.inverse_depth if self.weight is None else self.weight

    @cached_property
    def _total(self) -> Array:
        return np.maximum(self._weight @ self.member, 1e-30)

    def average(self, values: Array) -> Array:
        return (self._weight * values) @ self.member / self._total

    def variance(self, of_bins: Array) -> Array:
        """Of such an average, from the variances of the bins."""
        return (self._weight**2 * of_bins) @ self.member / self._total**2

    @cached_property
    def precision(self) -> Precision:
        return Precision(*(np.maximum(self.variance(x), 1e-30) for x in self.bulk.precision))

    @cached_property
    def n_cells(self) -> Array:
        return self.bulk.bins.n_cells @ self.member

    @property
    def nuisance(self) -> Array:
        """Pools × columns."""
        return ((self.bulk.nuisance.T * self.bulk.bins.n_cells) @ self.member / np.maximum(self.n_cells, 1)).T
