"""Tell the user what shape was found: the lineages' names, their tables, and how far to trust them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Hints
from credtime.errors import listing
from credtime.fit import ARBITRARY_DIRECTION, Diagnostics
from credtime.models.trajectory import checks
from credtime.models.trajectory.branching import FoundTree
from credtime.models.trajectory.fates import path_shares
from credtime.models.trajectory.line_start import root_cells
from credtime.models.trajectory.names import Names, name_groups
from credtime.models.trajectory.plan import Plan
from credtime.models.trajectory.segments import line_table, segment_table, split_table
from credtime.models.trajectory.shape import check_islands
from credtime.models.trajectory.tree import Tree
from credtime.prepare.cells import Cells


class Account:
    """``stand_in`` says that the root is not the user's."""

    def __init__(self, plan: Plan, cells: Cells, hints: Hints, names: Names, *, stand_in: bool) -> None:
        self.plan, self.needs_a_root = plan, stand_in and not hints.ends
        self.vouched = bool(hints.ends) or hints.capture is not None or plan.branches == 1
        # The start is named too, as one more end of the data.
        tips = [end.last for end in plan.ends] + [_around(plan, root_cells(hints))]
        places = plan.searches[0].skeleton.smoothed
        every = name_groups(tips, [end.last for end in plan.left_out], cells, places, hints, names)
        n_ends = len(plan.ends)
        self.ends, self.start, self.left_out = every[:n_ends], every[n_ends : n_ends + 1], every[n_ends + 1 :]
        self.lineages, self.support = list(self.ends.index), np.array([end.support for end in plan.ends])

    def of_line(self) -> tuple[dict[str, Any], Diagnostics]:
        support = float(np.mean([search.n_clear <= 1 for search in self.plan.searches]))
        return self._tables(line_table(self.lineages[0], support), np.ones(1)), self._diagnostics([], support)

    def of_tree(self, found: Sequence[FoundTree]) -> tuple[dict[str, Any], Diagnostics]:
        checks.require_own_cells(found, self.plan.ends)
        trees = [each.tree for each in found]
        table = segment_table(self.lineages, self.support, trees, [each.rising_time for each in found])
        tables = self._tables(table, np.mean([path_shares(tree)[0] for tree in trees], axis=0))
        support = min((end.support for end in self.plan.ends if end.name is None), default=1.0)
        return tables | {"splits": split_table(table, self.lineages)}, self._diagnostics(trees, support)

    def _tables(self, tree: pd.DataFrame, shares: Array) -> dict[str, Any]:
        counts = [len(search.ends) for search in self.plan.searches]
        numbers = np.arange(1, max(*counts, len(self.lineages)) + 1)
        support = pd.DataFrame(
            {"lineages": numbers, "support": np.equal.outer(numbers, counts).mean(axis=1)}, numbers.astype(str)
        )
        ends = self.ends.assign(share=shares, support=self.support).rename_axis("lineage")
        return {"lineages": self.lineages, "tree": tree, "ends": ends, "support": support}

    def _diagnostics(self, trees: Sequence[Tree], support: float) -> Diagnostics:
        findings = checks.check_lineages(self.plan, self.lineages, list(self.left_out.index))
        if self.needs_a_root:
            ends = pd.concat([self.start, self.ends])
            candidates = listing((f"{name} (cell {cell})" for name, cell in ends["cell"].items()))
            message = f"{ARBITRARY_DIRECTION.message} The data's ends are candidates: {candidates}. The first was used."
            findings.append(ARBITRARY_DIRECTION._replace(message=message))
        islands = check_islands([search.islands for search in self.plan.searches], trees, self.vouched)
        return Diagnostics(findings, {"shape_support": support}) + islands


def _around(plan: Plan, root: Array) -> Array:
    group = plan.searches[0].skeleton.group
    return root if len(root) > 5 else np.flatnonzero(np.isin(group, group[root]))
