"""What the user says of the cells' order."""

from collections.abc import Mapping

import numpy as np
from anndata import AnnData

from credtime.arguments import as_names
from credtime.engine.contract import Hints
from credtime.errors import InputError
from credtime.inputs.cells import CellSpec, find_cells
from credtime.inputs.columns import read_capture
from credtime.inputs.genes import match_genes
from credtime.prepare.values.expression import Expression

_MOST_PARTS = 6  # the parts of a root as short as this are checked against each other


def read_hints(
    adata: AnnData, expression: Expression | None, root: CellSpec | None, capture_time: str | None = None
) -> Hints:
    capture = None if capture_time is None else read_capture(adata, capture_time)
    if root is None:
        return Hints(capture=capture)
    if isinstance(root, Mapping):
        raise InputError("root= names several starts, and only ct.tl.trajectory fits those. Give one, or a list.")
    cells, names = find_cells(adata, root, "root", expression), as_names(root)
    markers = match_genes(adata.var, names[:100])
    is_short_list = 1 < len(names) <= _MOST_PARTS and all(isinstance(part, str) for part in root)
    parts = names if is_short_list else []
    root_parts = {part: np.flatnonzero(find_cells(adata, part, "root", expression)) for part in parts}
    return Hints(root=cells, capture=capture, genes=markers[markers >= 0], root_parts=root_parts)
