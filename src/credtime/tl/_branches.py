"""The lineages that a user asks `trajectory` for."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from anndata import AnnData

from credtime.arrays import Array
from credtime.data.expression import Expression
from credtime.errors import InputError, listing
from credtime.inputs.cells import Cells, find_cells
from credtime.models.trajectory.lineages import AUTO_LINEAGES, MOST_LINEAGES

Ends: TypeAlias = str | Sequence[Cells] | Mapping[str, Cells]


def read_branches(
    adata: AnnData,
    branches: int | str,
    ends: Ends | None,
    root: Array | None,
    expression: Expression | None,
    *,
    one_line: bool,
) -> tuple[int, dict[str, Array]]:
    """The most lineages to fit, and the cells of each named end."""
    if branches != "auto" and not (isinstance(branches, int | np.integer) and 1 <= branches <= MOST_LINEAGES):
        raise InputError(f"branches={branches!r} is neither 'auto' nor a whole number from 1 to {MOST_LINEAGES}.")
    cells = {name: find_cells(adata, spec, "ends", expression) for name, spec in _by_name(ends).items()}
    if len(cells) > (MOST_LINEAGES if branches in (1, "auto") else int(branches)):
        raise InputError(f"ends names {len(cells)} end states, and branches={branches!r}. Give fewer ends.")
    for name, mask in cells.items():
        if root is not None and np.array_equal(mask, root):
            raise InputError(f"ends: {name!r} is the same cells as the root. Name cells where a lineage finishes.")
    count = max(AUTO_LINEAGES if branches == "auto" else int(branches), len(cells))
    if count > 1 and one_line:
        raise InputError("cycle= and monotone= are for one lineage. Leave out branches= and ends=.")
    return count, cells


def _by_name(ends: Ends | None) -> dict[str, Cells]:
    if isinstance(ends, Mapping):
        pairs = [(str(name), spec) for name, spec in ends.items()]
    else:
        specs = [] if ends is None else [ends] if isinstance(ends, str) else list(ends)
        pairs = [
            (s.split("=", 1)[-1].strip() if isinstance(s, str) else f"lineage_{i}", s) for i, s in enumerate(specs, 1)
        ]
    named = {name.replace("/", "_"): spec for name, spec in pairs}  # h5ad takes a slash for a path
    if len(named) < len(pairs):
        raise InputError(f"ends has a name twice: {listing(name for name, _ in pairs)}. Give a mapping of names.")
    return named
