"""Times as gene tests and plots read them, whether from a fit or from a user's column."""

from dataclasses import dataclass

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
