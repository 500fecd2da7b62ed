"""The ends that most gene folds find, each by itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.models.trajectory.ends import End, Search


@dataclass(frozen=True)
class Candidate:
    """An end, and what each fold makes of it."""

    last: Array  # its last cells
    found: list[End | None]  # in each fold
    name: str | None = None  # the user's

    @property
    def support(self) -> float:
        return float(np.mean([end is not None for end in self.found]))

    @property
    def clarity(self) -> float:
        return float(np.median([end.clarity for end in self.found if end is not None]))

    @property
    def size(self) -> float:
        return float(np.median([len(end.cells) for end in self.found if end is not None]))

    @property
    def gain(self) -> float:
        return sum(end.gain for end in self.found if end is not None)


def gather_ends(searches: Sequence[Search], n_cells: int) -> list[Candidate]:
    """Every end of any fold, once, the best supported first.

    Two folds have found the same end if each has the other's last cells on its own states.
    """
    ends = [end for search in searches for end in search.ends]
    fold = np.repeat(np.arange(len(searches)), [len(search.ends) for search in searches])
    holds = _shares_held([end.last for end in ends], ends, n_cells)
    alike = np.minimum(holds, holds.T) + np.eye(len(ends))
    candidates, free = [], np.ones(len(ends), bool)
    while free.any():
        matches = (alike > 0.4) & free & free[:, None]
        leader = int((matches * (1 + alike / len(ends))).sum(axis=1).argmax())
        found: list[End | None] = [None] * len(searches)
        for other in sorted(np.flatnonzero(matches[leader]), key=lambda other: -alike[leader, other]):
            if found[fold[other]] is None:
                found[fold[other]], free[other] = ends[other], False
        candidates.append(Candidate(_commonest([end.last for end in found if end is not None], n_cells), found))
    return sorted(candidates, key=lambda each: (-each.support, -each.gain))


def named_end(name: str, cells: Array, candidates: Sequence[Candidate], n_cells: int) -> tuple[Candidate, list[int]]:
    """The user's end, and the positions of the candidates that it stands for."""
    inside = np.isin(np.arange(n_cells), cells)
    same = []
    for position, each in enumerate(candidates):
        holds = _shares_held([cells], [end for end in each.found if end is not None], n_cells).mean()
        if max(holds, inside[each.last].mean()) > 0.5:
            same.append(position)
    found: list[End | None] = candidates[same[0]].found if same else [None] * len(candidates[0].found)
    return Candidate(cells, found, name), same


def _shares_held(groups: Sequence[Array], ends: Sequence[End], n_cells: int) -> Array:
    """Groups × ends: the share of the group's cells that lie on the end's own states."""
    own = np.zeros((n_cells, len(ends)), bool)
    for column, end in enumerate(ends):
        own[end.cells, column] = True
    return np.array([own[cells].sum(axis=0) / max(len(cells), 1) for cells in groups])


def _commonest(groups: Sequence[Array], n_cells: int) -> Array:
    votes = np.bincount(np.concatenate(groups), minlength=n_cells)
    return np.argsort(-votes, kind="stable")[: max(int(np.median([len(group) for group in groups])), 1)]
