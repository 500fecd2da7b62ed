"""Settle which lineages to fit, from the folds' searches and what the user asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from credtime.engine.contract import Hints
from credtime.models.trajectory.consensus import Candidate, gather_ends, named_end
from credtime.models.trajectory.ends import Search, find_ends
from credtime.prepare.cells import Cells

MOST_LINEAGES = 64
_ASKED_FOR = 0.8  # the clarity that is enough for a lineage when the user gives their number


@dataclass(frozen=True)
class Plan:
    branches: int | str  # as the user gave it
    searches: list[Search]  # one for each fold
    ends: list[Candidate]  # those to fit: the named ones, and then the larger
    left_out: list[Candidate]


def agree_on_ends(folds: Sequence[Cells], hints: Hints, branches: int | str) -> Plan:
    """With named ends, others are added only up to a number that the user gives."""
    assert hints.root is not None
    root, n_cells, asked = hints.root, len(folds[0]), 0 if branches == "auto" else int(branches)
    most = max(asked, len(hints.ends)) or MOST_LINEAGES
    limit, strictness = MOST_LINEAGES if hints.ends else most, _ASKED_FOR if asked > 1 else 1
    searches = find_ends([cells.points for cells in folds], root, limit, strictness)
    candidates = gather_ends(searches, n_cells)
    named, taken = [], set()
    for name, cells in hints.ends.items():
        end, same = named_end(name, np.flatnonzero(cells), candidates, n_cells)
        named.append(end)
        taken.update(same)
    others = [each for position, each in enumerate(candidates) if position not in taken]
    count = min(sum(each.support > 0.5 for each in others), most - len(named))
    count = count if named else max(count, 1)
    return Plan(branches, searches, named + sorted(others[:count], key=lambda each: -each.size), others[count:])
