"""Tell the user what shape was found: its names, its tables, and how far to trust them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Hints
from credtime.errors import listing
from credtime.labels import ROOT, distinct_names
from credtime.models.trajectory.edges import Labels, edge_table, route_names, split_table, tree_table
from credtime.models.trajectory.plan import CELLS_OF_A_START, Plan, Terminal
from credtime.numerics.distances import rows_near
from credtime.prepare.cells import Cells
from credtime.runtime.blocks import dense

_BACKGROUND_CELLS = 1000


@dataclass(frozen=True)
class Names:
    """Of the sample's cells, and the symbols of the recipe's genes."""

    cells: pd.Index = field(default_factory=lambda: pd.Index([]))
    genes: pd.Index = field(default_factory=lambda: pd.Index([]))


class Account:
    def __init__(self, plan: Plan, cells: Cells, hints: Hints, names: Names) -> None:
        self.plan = plan
        # The start is named too, as one more end of the data.
        start = plan.starts[0].last
        around = rows_near(plan.points, plan.points[start].mean(axis=0), CELLS_OF_A_START)
        tips = [*plan.ends, Terminal(start if len(start) > 5 else around, np.inf)]
        wanted = labels_of([*tips, *plan.left_out], hints.labels)
        groups, others = ([end.last for end in each] for each in (tips, plan.left_out))
        every = name_groups(groups, others, wanted, cells, plan.points, hints, names)
        n_ends = len(plan.ends)
        self.ends, self.start, self.left_out = every[:n_ends], every[n_ends : n_ends + 1], every[n_ends + 1 :]
        self.labels = Labels([str(each.name) for each in plan.starts], list(self.ends.index))

    def tables(self, node_times: Array, shares: Array) -> dict[str, Any]:
        """``shares`` are those of the cells that take each route."""
        plan, skeleton, lineages = self.plan, self.plan.skeleton, self.labels.lineages
        edges = edge_table(skeleton, self.labels, plan.support, node_times)
        ends = self.ends.assign(
            share=np.bincount(skeleton.route_ends, shares), support=[end.support for end in plan.ends]
        )
        share, support = np.reshape([(end.share, end.support) for end in plan.left_out], (-1, 2)).T
        candidates = self.left_out.assign(share=share, support=support)
        numbers = np.arange(1, max(*plan.counts, len(lineages)) + 1)
        counts = {"lineages": numbers, "support": np.equal.outer(numbers, plan.counts).mean(axis=1)}
        found = {
            "lineages": lineages,
            "edges": edges,
            "ends": ends.rename_axis("lineage"),
            "candidates": candidates.rename_axis("candidate"),
            "support": pd.DataFrame(counts, numbers.astype(str)),
        }
        if skeleton.shape in ("line", "tree"):
            found["tree"] = tree_table(edges)
        if skeleton.shape == "tree":
            found["splits"] = split_table(found["tree"], lineages)
        if len(skeleton.routes) > len(lineages):
            found |= {"routes": route_names(skeleton, self.labels), "route_ends": skeleton.route_ends}
        if skeleton.shape == "forest":
            part_of_start = skeleton.parts_at(skeleton.starts)
            starts = np.array(self.labels.starts)
            found["parts"] = [" + ".join(starts[part_of_start == part]) for part in skeleton.parts]
        return found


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


def with_cells(named: pd.DataFrame) -> str:
    """The groups of `name_groups`, for a message."""
    return listing(f"{name} (cell {cell})" for name, cell in named["cell"].items())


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
