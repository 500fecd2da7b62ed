"""Tell the user what shape was found: its names, its tables, and how far to trust them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Hints
from credtime.models.trajectory.edges import Labels, edge_table, route_names, split_table, tree_table
from credtime.models.trajectory.names import Names, labels_of, name_groups
from credtime.models.trajectory.plan import Plan, Terminal
from credtime.models.trajectory.states import squared_norms
from credtime.prepare.cells import Cells


class Account:
    def __init__(self, plan: Plan, cells: Cells, hints: Hints, names: Names) -> None:
        self.plan = plan
        # The start is named too, as one more end of the data.
        start = plan.starts[0].last
        around = np.argsort(squared_norms(plan.points - plan.points[start].mean(axis=0)))[:10]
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
        ends = self.ends.assign(share=np.bincount(skeleton.route_ends, shares), support=_each(plan.ends, "support"))
        candidates = self.left_out.assign(share=_each(plan.left_out, "share"), support=_each(plan.left_out, "support"))
        numbers = np.arange(1, max(*plan.counts, len(lineages)) + 1)
        by_number = {"lineages": numbers, "support": np.equal.outer(numbers, plan.counts).mean(axis=1)}
        found = {
            "lineages": lineages,
            "edges": edges,
            "ends": ends.rename_axis("lineage"),
            "candidates": candidates.rename_axis("candidate"),
            "support": pd.DataFrame(by_number, numbers.astype(str)),
        }
        if skeleton.shape in ("line", "tree"):
            found["tree"] = tree_table(edges)
        if skeleton.shape == "tree":
            found["splits"] = split_table(found["tree"], lineages)
        if len(skeleton.routes) > len(lineages):
            found |= {"routes": route_names(skeleton, self.labels), "route_ends": skeleton.route_ends}
        if skeleton.shape == "forest":
            part_of_start = skeleton.parts[[skeleton.leaving(start)[0] for start in skeleton.starts]]
            starts = np.array(self.labels.starts)
            found["parts"] = [" + ".join(starts[part_of_start == part]) for part in skeleton.parts]
        return found


def _each(items: Sequence[Any], attribute: str) -> Array:
    return np.array([getattr(item, attribute) for item in items], float)
