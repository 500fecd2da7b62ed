"""Times as gene tests and plots read them, whether from a fit or from a user's column."""

from dataclasses import dataclass, replace

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.graph import Graph


@dataclass(frozen=True)
class Timing:
    """Test gene ``g`` against ``by_fold[:, fold_of_gene[g]]``. Without gene folds there is one fold."""

    time: Array  # cells; not finite where a cell has no time
    by_fold: Array  # cells × folds
    fold_of_gene: Array  # genes
    held_out: Array  # genes: false where the gene helped to fit the time that it is tested against
    draws: Array | None = None  # cells × draws; with several folds, each has an equal run of columns
    lineages: tuple[str, ...] = ()  # where routes merge, the routes: a gene has a course on each
    fates_by_fold: Array | None = None  # cells × folds × lineages
    period: float | None = None  # of a cycle
    graph: Graph | None = None
    absent: tuple[str, ...] = ()  # the lineages whose cells have been left out since the fit

    @property
    def known(self) -> Array:
        return np.isfinite(self.time)

    @property
    def present(self) -> tuple[str, ...]:
        return tuple(name for name in self.lineages if name not in self.absent)

    @property
    def n_folds(self) -> int:
        return int(self.by_fold.shape[1])

    def of_unknown_origin(self) -> "Timing":
        """For times to which every gene may have had a way in, whatever its fold."""
        fates = None if self.fates_by_fold is None else self.fates_by_fold.mean(axis=1, keepdims=True)
        one_fold, none = np.zeros_like(self.fold_of_gene), np.zeros_like(self.held_out)
        return replace(self, by_fold=self.time[:, None], fold_of_gene=one_fold, held_out=none, fates_by_fold=fates)
