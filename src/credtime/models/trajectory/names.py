"""Name each lineage after its last cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.blocks import dense
from credtime.data.cells import Cells

_TAKEN = ("", "trunk", "undecided")
_BACKGROUND_CELLS = 1000


def best_markers(cells: Cells, groups: Sequence[Array]) -> Array:
    """For each group, the position of the gene that is most above its level in any other group and in the rest."""
    levels = np.array(
        [dense(cells.matrix[rows]).mean(axis=0) for rows in (*groups, np.arange(len(cells))[:_BACKGROUND_CELLS])]
    )
    lead = [levels[i] - np.delete(levels, i, axis=0).max(axis=0) for i in range(len(groups))]
    return cells.genes[np.argmax(lead, axis=1)]


def commonest_label(labels: Array) -> str | None:
    counts = pd.Series(labels).dropna().astype(str).value_counts()
    return None if counts.empty else str(counts.index[0])


def distinct_names(wanted: Sequence[str | None], markers: Sequence[str | None]) -> list[str]:
    """Each lineage's wanted name or, with none, its marker. The first keeps a name that several want."""
    names: list[str] = []
    for number, (label, marker) in enumerate(zip(wanted, markers, strict=True), 1):
        plain = label or marker or f"lineage_{number}"
        options = [plain, *([f"{label}_{marker}"] if label and marker else []), f"{plain}_{number}"]
        stored = (option.replace("/", "_") for option in options)  # h5ad takes a slash for a path
        names.append(next(name for name in stored if name not in (*names, *_TAKEN)))
    return names
