"""What the user says of the cells' order."""

from collections.abc import Mapping

import numpy as np
from anndata import AnnData

from credtime.arguments import as_names
from credtime.arrays import Array
from credtime.engine.contract import Hints
from credtime.errors import InputError, warn
from credtime.genes.leads import Layers
from credtime.inputs.cells import CellSpec, find_cells, marker_genes
from credtime.inputs.columns import read_capture, read_times
from credtime.inputs.expression import FEWEST_CELLS
from credtime.inputs.splicing import UnusableLayer, has_young_rna, read_layers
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
    is_short_list = 1 < len(names) <= _MOST_PARTS and all(isinstance(part, str) for part in root)
    parts = names if is_short_list else []
    root_parts = {part: np.flatnonzero(find_cells(adata, part, "root", expression)) for part in parts}
    return Hints(root=cells, capture=capture, genes=marker_genes(adata, [root]), root_parts=root_parts)


def read_clues(
    adata: AnnData, capture_time: str | None, unspliced: str | bool
) -> tuple[Array | None, Layers | None, list[str]]:
    """The capture times and the layers that tell `trajectory` the direction. What cannot serve is warned of."""
    capture, layers, unused = None, None, []
    if capture_time is not None:
        capture = read_times(adata, capture_time, "capture_time")
        capture = np.where(np.isfinite(capture), capture, np.nan)
        if fault := _fault_of_times(capture[np.isfinite(capture)]):
            unused.append(f"capture_time: column {capture_time!r} {fault}. The fit goes on without it.")
            capture = None
    if not isinstance(unspliced, str | bool | np.bool_):
        raise InputError(f"unspliced={unspliced!r} is not the name of a layer, True or False.")
    if isinstance(unspliced, str) or (unspliced and has_young_rna(adata)):
        try:
            layers = read_layers(adata, unspliced if isinstance(unspliced, str) else None)
        except UnusableLayer as error:
            unused.append(f"{error} The fit goes on without unspliced counts.")
    for message in unused:
        warn(message)
    return capture, layers, unused


def _fault_of_times(known: Array) -> str:
    if len(known) and known.min() == known.max():
        return f"has the single time {known[0]:g}, and two or more are needed"
    return f"has a time for {len(known)} cells, and {FEWEST_CELLS} are needed" if len(known) < FEWEST_CELLS else ""
