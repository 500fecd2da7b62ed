"""The checks that only a trajectory has."""

import numpy as np

from credtime.engine.graph import WIDE_GAP
from credtime.fit import Finding
from credtime.machine import in_parallel
from credtime.models.trajectory.folds import Fold
from credtime.models.trajectory.lineages import find_tree

_FORK_CELLS = 1000
_PLAIN_FORK = 5.5  # noise sd: a warning that nobody asked for needs more than a lineage that somebody did


def check_gap(folds: list[Fold]) -> tuple[dict[str, float], list[Finding]]:
    gap = float(np.median([fold.gap for fold in folds]))
    message = (
        f"The cells form separate islands, with a gap of {gap:.1f} times the usual distance between neighbours. "
        "The order across the gap is a guess. Remove unrelated cell types, or set adjust= if the islands are batches."
    )
    return {"gap": gap}, [Finding("caution", "gap", message)] * (gap > WIDE_GAP)


def check_fork(folds: list[Fold]) -> list[Finding]:
    """Was one lineage fitted to a fork? Looks for a second, on fewer cells and folds."""

    def forks(fold: Fold) -> bool:
        keep = np.union1d(np.arange(min(len(fold.start), _FORK_CELLS)), fold.cloud.anchors[:20])
        return find_tree(fold.cloud.take(keep), fold.start[keep], 2, [], support=_PLAIN_FORK)[0].lineages.shape[1] > 1

    votes = list(in_parallel(forks, folds[:2]))
    if votes[0] != votes[1]:
        votes = [forks(folds[2])]
    message = (
        "One lineage was fitted, but the cells seem to fork. Times on different branches may not be comparable. "
        "Set branches='auto' (--branches auto)."
    )
    return [Finding("caution", "fork", message)] * votes[0]
