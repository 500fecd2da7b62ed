"""The lineages that a user asks `trajectory` for, and the labels that name them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import as_names
from credtime.arrays import Array
from credtime.engine.contract import Hints
from credtime.errors import InputError, listing
from credtime.inputs.cells import CellSpec, find_cells
from credtime.inputs.genes import match_genes
from credtime.inputs.samples import grouping_kind
from credtime.labels import storable_name
from credtime.models.trajectory.plan import MOST_LINEAGES
from credtime.prepare.formula.design import column
from credtime.prepare.values.expression import Expression

Ends: TypeAlias = str | Sequence[CellSpec] | Mapping[str, CellSpec]


def check_branches(branches: int | str, n_ends: int, *, cycle: bool | None, monotone: bool) -> None:
    if branches != "auto" and not (isinstance(branches, int | np.integer) and 1 <= branches <= MOST_LINEAGES):
        raise InputError(f"branches={branches!r} is neither 'auto' nor a whole number from 1 to {MOST_LINEAGES}.")
    if n_ends > (MOST_LINEAGES if branches in (1, "auto") else int(branches)):
        raise InputError(f"ends names {n_ends} end states, and branches={branches!r}. Give fewer ends.")
    if cycle and monotone:
        raise InputError("A cycle cannot be monotone. Set only one of cycle= and monotone=.")
    if (cycle or monotone) and (n_ends > 1 or branches not in (1, "auto")):
        raise InputError("cycle= and monotone= are for one lineage. Leave out branches= and ends=.")


def with_ends(adata: AnnData, hints: Hints, ends: Ends | None, expression: Expression | None) -> Hints:
    """The hints with a mask of each named end's cells, and any genes that pointed at them."""
    cells = {name: find_cells(adata, spec, "ends", expression) for name, spec in _by_name(ends).items()}
    for name, mask in cells.items():
        if hints.root is not None and _mostly_the_same(mask, hints.root):
            raise InputError(f"ends: {name!r} is the same cells as the root. Name cells where a lineage finishes.")
    for first, second in combinations(cells, 2):
        if _mostly_the_same(cells[first], cells[second]):
            raise InputError(f"ends: {first!r} and {second!r} are one end: they name the same cells. Leave one out.")
    markers = match_genes(adata.var, _words_of(_by_name(ends).values()))
    return replace(hints, ends=cells, genes=np.union1d(hints.genes, markers[markers >= 0]))


def label_column(adata: AnnData, labels: str | None, root: CellSpec | None, ends: Ends | None) -> str | None:
    """The column that names lineages: the one given, or else the first with text that ``root`` or ``ends`` uses."""
    if labels is not None:
        return str(column(adata.obs, labels, "labels").name)
    specs = _words_of([*([] if root is None else [root]), *_by_name(ends).values()])
    typed = [spec.split("=", 1)[0].strip() for spec in specs if "=" in spec[1:]]
    known = {str(name).casefold() for name in adata.obs}
    used = [column(adata.obs, name, "root") for name in typed if name.casefold() in known]
    return next((str(values.name) for values in used if _holds_words(values)), None)


def _words_of(specs: Iterable[CellSpec]) -> list[str]:
    return [name for spec in specs for name in as_names(spec)[:100]]


def _holds_words(values: pd.Series) -> bool:
    """Numbered clusters would make poor names, and so would donors and samples."""
    if grouping_kind(str(values.name)) in ("donor", "sample"):
        return False
    return values.dtype.kind == "O" and values.dropna()[:1000].astype(str).str.match(r"[^\W\d]").any()


def _mostly_the_same(cells: Array, others: Array) -> bool:
    return bool((cells & others).sum() > min(cells.sum(), others.sum()) / 2)


def _name_of(spec: CellSpec, number: int) -> str:
    """``"cell_type=Beta"`` names its lineage Beta."""
    return spec.split("=", 1)[-1].strip() if isinstance(spec, str) else f"lineage_{number}"


def _by_name(ends: Ends | None) -> dict[str, CellSpec]:
    if isinstance(ends, Mapping):
        pairs = [(str(name), spec) for name, spec in ends.items()]
    else:
        specs = [] if ends is None else [ends] if isinstance(ends, str) else list(ends)
        pairs = [(_name_of(spec, number), spec) for number, spec in enumerate(specs, 1)]
    named = {storable_name(name): spec for name, spec in pairs}
    if len(named) < len(pairs):
        raise InputError(f"ends has a name twice: {listing(name for name, _ in pairs)}. Give a mapping of names.")
    return named
