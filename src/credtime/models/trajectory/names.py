"""Name each lineage after its last cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Hints
from credtime.labels import ROOT, distinct_names
from credtime.models.trajectory.plan import Terminal
from credtime.prepare.cells import Cells
from credtime.runtime.blocks import dense

_BACKGROUND_CELLS = 1000


@dataclass(frozen=True)
class Names:
    """Of the sample's cells, and the symbols of the recipe's genes."""

    cells: pd.Index = field(default_factory=lambda: pd.Index([]))
    genes: pd.Index = field(default_factory=lambda: pd.Index([]))


def name_groups(
    tips: list[Array],
    others: list[Array],
    wanted: Sequence[str],
    cells: Cells,
    places: Array,
    hints: Hints,
    names: Names,
) -> pd.DataFrame:
    """A typical cell and a marker for each group of cells, indexed by a name that is close to the ``wanted``.

    A marker sets its group apart from the ``tips``, of which the ``others`` may be mere copies.
    """
    groups = tips + others
    markers = list(names.genes[_best_markers(cells, groups, len(tips))]) if len(cells.genes) else [""] * len(groups)
    typical = [group[np.square(places[group] - places[group].mean(axis=0)).sum(axis=1).argmin()] for group in groups]
    # An edge that leads to a start's name leads back there.
    distinct = distinct_names(wanted, markers, taken=list(hints.starts) or [ROOT])
    return pd.DataFrame({"cell": names.cells[typical], "marker": markers}, distinct)


def _best_markers(cells: Cells, groups: Sequence[Array], n_rivals: int) -> Array:
    """For each group, the gene that is most above its level in each of the first groups, and in cells at large."""
    levels = np.array([dense(cells.matrix[rows]).mean(axis=0) for rows in groups])
    at_large = dense(cells.matrix[:_BACKGROUND_CELLS]).mean(axis=0)
    best = []
    for group, level in enumerate(levels):
        rivals = levels[:n_rivals][np.arange(n_rivals) != group]
        best.append(np.argmax(level - np.vstack([rivals, at_large]).max(axis=0)))
    return cells.genes[best]


def labels_of(ends: Sequence[Terminal], labels: Array | None) -> list[str]:
    """The commonest of each one's last cells. If an earlier end has that, one that is mostly found on its own arm."""
    if labels is None:
        return [end.name or "" for end in ends]
    known = pd.Series(labels).dropna().astype(str)
    found: list[str] = []
    for end in ends:
        options = list(known.reindex(end.last).value_counts().index[:1])
        if set(options) <= set(found) and end.arm is not None:
            counts = known.reindex(end.arm).value_counts()
            shares = (counts / (known.value_counts()[counts.index] + 5)).sort_values(ascending=False)
            options = [*shares.index[shares > 0.5].difference(found, sort=False), *options]
        found.append(end.name or next(iter(options), ""))
    return found
