"""The lineages that a user asks `trajectory` for, and the labels that name them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.engine.contract import Hints
from credtime.errors import InputError, listing
from credtime.inputs.cells import CellSpec, find_cells, marker_genes, words_of
from credtime.inputs.samples import grouping_kind
from credtime.labels import MOST_LINEAGES, storable_name
from credtime.prepare.formula.design import column
from credtime.prepare.values.expression import Expression

Root: TypeAlias = CellSpec | Mapping[str, CellSpec]
Kinship: TypeAlias = Sequence["str | Kinship"]
Ends: TypeAlias = str | Sequence[CellSpec] | Mapping[str, CellSpec]


def as_ends(ends: Ends | pd.Series | pd.DataFrame | None) -> Ends | None:
    """Rows of a fit's tables of ends and candidates, or their column ``cell``, are a mapping from their names."""
    if isinstance(ends, pd.DataFrame):
        if "cell" not in ends:
            raise InputError("ends is a table with no column 'cell'. Give rows of a fit's 'ends' and 'candidates'.")
        ends = ends["cell"]
    if ends is None or isinstance(ends, str | Mapping):
        return ends
    if np.isscalar(ends) or pd.api.types.infer_dtype(ends) == "boolean":  # one end
        return [ends]  # type: ignore[list-item]
    if not isinstance(ends, pd.Series) or ends.index.inferred_type not in ("string", "categorical"):
        return list(ends)
    cells = defaultdict(list)
    for name, cell in ends.items():
        cells[str(name)].append(cell)  # rows that share a name are one lineage
    return {name: own[0] if len(own) == 1 else own for name, own in cells.items()}


def check_branches(branches: int | str, n_ends: int, n_starts: int, *, cycle: bool | None, monotone: bool) -> None:
    if branches != "auto" and not (isinstance(branches, int | np.integer) and 1 <= branches <= MOST_LINEAGES):
        raise InputError(f"branches={branches!r} is neither 'auto' nor a whole number from 1 to {MOST_LINEAGES}.")
    if branches not in (1, "auto") and n_ends > int(branches):
        raise InputError(f"ends names {n_ends} end states, and branches={branches!r}. Give fewer ends.")
    if n_starts > 1 and (cycle or monotone or branches == 1):
        raise InputError("There are several starts, and cycle=True, monotone= and branches=1 fit one path. Give one.")
    if cycle and monotone:
        raise InputError("A cycle cannot be monotone. Set only one of cycle= and monotone=.")
    if (cycle or monotone) and (n_ends > 1 or branches not in (1, "auto")):
        raise InputError("cycle= and monotone= are for one lineage. Leave out branches= and ends=.")


def with_starts(adata: AnnData, hints: Hints, starts: Mapping[str, CellSpec], expression: Expression | None) -> Hints:
    """The hints with a mask of each named start's cells, which together are the root."""
    if not starts:
        raise InputError("root is empty. Give a cell's name, 'column=value' or a marker gene for each start.")
    cells, markers = _named_cells(adata, starts, "root", expression)
    return replace(hints, root=np.any(list(cells.values()), axis=0), starts=cells, genes=markers)


def with_ends(adata: AnnData, hints: Hints, ends: Ends | None, expression: Expression | None) -> Hints:
    """The hints with a mask of each named end's cells, and any genes that pointed at them."""
    cells, markers = _named_cells(adata, ends, "ends", expression)
    for name, mask in cells.items():
        if name in hints.starts:
            raise InputError(f"ends: {name!r} is also the name of a start. Give one of them another name.")
        if any(_mostly_the_same(mask, start) for start in hints.each_start):
            raise InputError(f"ends: {name!r} is the same cells as the root. Name cells where a lineage finishes.")
    return replace(hints, ends=cells, genes=np.union1d(hints.genes, markers))


def read_clades(tree: Kinship | None, hints: Hints) -> list[list[str]]:
    """The names in each list within ``tree``. A flat list is one clade."""
    if tree is None:
        return []
    example = "as in tree=[['Beta', 'Delta'], 'Alpha']"
    if not hints.ends or len(hints.starts) > 1:
        raise InputError(f"tree= says which of the named ends are sisters, {example}. Give ends=, and one start.")
    clades: list[list[str]] = []

    def names_in(part: Any) -> list[str]:
        if not isinstance(part, list | tuple):
            return [storable_name(str(part))]
        clades.append([name for each in part for name in names_in(each)])
        return clades[-1]

    names = names_in(tree)
    if not isinstance(tree, list | tuple) or not all(clades):
        raise InputError(f"tree={tree!r} is not a list of ends and of lists of them, {example}.")
    if unknown := [name for name in names if name not in hints.ends]:
        raise InputError(f"tree: {listing(unknown)} is not one of the ends, which are {listing(hints.ends)}.")
    if twice := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise InputError(f"tree: {listing(twice)} is named twice. Each end has one place, {example}.")
    return clades[:-1] or clades


def _named_cells(
    adata: AnnData, given: Ends | None, argument: str, expression: Expression | None
) -> tuple[dict[str, Array], Array]:
    specs = _by_name(given, argument)
    cells = {name: find_cells(adata, spec, argument, expression) for name, spec in specs.items()}
    for first, second in combinations(cells, 2):
        if _mostly_the_same(cells[first], cells[second]):
            raise InputError(
                f"{argument}: {first!r} and {second!r} are one {'end' if argument == 'ends' else 'state'}: they name "
                "the same cells. Leave one out."
            )
    return cells, marker_genes(adata, specs.values())


def label_column(adata: AnnData, labels: str | None, root: Root | None, ends: Ends | None) -> str | None:
    """The column that names lineages: the one given, or else the first with text that ``root`` or ``ends`` uses."""
    if labels is not None:
        return str(column(adata.obs, labels, "labels").name)
    starts = root.values() if isinstance(root, Mapping) else [] if root is None else [root]
    specs = words_of([*starts, *_by_name(ends, "ends").values()])
    typed = [spec.split("=", 1)[0].strip() for spec in specs if "=" in spec[1:]]
    known = {str(name).casefold() for name in adata.obs}
    used = [column(adata.obs, name, "root") for name in typed if name.casefold() in known]
    return next((str(values.name) for values in used if _holds_words(values)), None)


def _holds_words(values: pd.Series) -> bool:
    """Numbered clusters would make poor names, and so would donors and samples."""
    if grouping_kind(str(values.name)) in ("donor", "sample"):
        return False
    return values.dtype.kind == "O" and values.dropna()[:1000].astype(str).str.match(r"[^\W\d]").any()


def _mostly_the_same(cells: Array, others: Array) -> bool:
    return bool((cells & others).sum() > min(cells.sum(), others.sum()) / 2)


def name_of(spec: CellSpec, number: int) -> str:
    """``"cell_type=Beta"`` names its lineage Beta."""
    return spec.split("=", 1)[-1].strip() if isinstance(spec, str) else f"lineage_{number}"


def _by_name(ends: Ends | None, argument: str) -> dict[str, CellSpec]:
    if isinstance(ends, Mapping):
        pairs = [(str(name), spec) for name, spec in ends.items()]
    else:
        specs = [] if ends is None else [ends] if isinstance(ends, str) else list(ends)
        pairs = [(name_of(spec, number), spec) for number, spec in enumerate(specs, 1)]
    if len(pairs) > MOST_LINEAGES:
        raise InputError(
            f"{argument} names {len(pairs):,} states, and the limit is {MOST_LINEAGES}. Give the cells of one state "
            "together, as a list or as 'column=value'."
        )
    named = {storable_name(name): spec for name, spec in pairs}
    if len(named) < len(pairs):
        raise InputError(f"{argument} has a name twice: {listing(name for name, _ in pairs)}. Give a mapping of names.")
    return named
