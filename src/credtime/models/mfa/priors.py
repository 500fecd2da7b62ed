"""What the user knows of genes on branches (thesis 4.3): it tells the trunk and each lineage from the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from credtime.arrays import Array
from credtime.models.mfa.model import Model


@dataclass(frozen=True)
class BranchGenes:
    lineages: Sequence[str]  # the names of as many as may be fitted
    signs: Array  # features × (trunk, then lineages): 1 rises with time, −1 falls, 0 is flat, NaN was not said

    @property
    def is_stated(self) -> Array:
        """For each feature."""
        return np.isfinite(self.signs).sum(axis=1) > 0

    @property
    def settles_the_trunk(self) -> bool:
        """Whether they say which end is the start: of the trunk itself, or of two lineages."""
        has_genes = np.nansum(np.abs(self.signs), axis=0) > 0
        return bool(has_genes[0] or has_genes[1:].sum() >= min(2, len(self.lineages)))

    def assign(self, model: Model, values: Array, ray: Array, distance: Array, *, rooted: bool) -> tuple[Model, Array]:
        """Give each ray of a star the part that suits its genes best. Returns the model and each cell's new arm.

        Ray 0 stays the trunk where it leads to the root, or where the genes do not say otherwise.
        """
        rays = np.arange(model.branches + 1)
        if not self.is_stated.any():
            return replace(model, names=tuple(self.lineages[: model.branches])), ray
        along = distance[:, None] * (ray[:, None] == rays) / (distance.std() + 1e-12)
        outwards = np.linalg.lstsq(np.column_stack([along, np.ones(len(ray))]), values[:, self.is_stated])[0][:-1]
        signs = self.signs[self.is_stated] * np.r_[-1, np.ones(len(self.lineages))]  # time runs inwards on the trunk
        fit = outwards @ np.nan_to_num(signs) - np.abs(outwards) @ (signs == 0)
        fit -= 1e-6 * np.arange(fit.shape[1])  # of names that are alike, the first
        fit[:, 0] += 1e6  # some ray must be the trunk
        fit[0, 0] += 1e6 if rooted else 1e-3
        part = linear_sum_assignment(fit, maximize=True)[1]
        parts = np.sort(part)
        names = tuple(self.lineages[i - 1] for i in parts[1:])
        signs = self.signs[:, parts if model.has_trunk else parts[1:]]
        return replace(model, names=names, signs=signs), np.searchsorted(parts, part)[ray]
